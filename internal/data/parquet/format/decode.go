package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// TrailerSize is the size of what follows the footer: its length and the closing magic.
const TrailerSize = 8

// ErrEncrypted means that a file's footer or columns are encrypted.
var ErrEncrypted = errors.New("the file is encrypted")

// Length returns how many bytes at the end of a file of the given size Decode needs. tail has at least the trailer.
func Length(tail []byte, size int64) (int64, error) {
	if bytes.HasSuffix(tail, []byte("PARE")) {
		return 0, ErrEncrypted
	}
	if len(tail) < TrailerSize || !bytes.HasSuffix(tail, []byte(Magic)) {
		return 0, errors.New("it does not end as a Parquet file does, so it may have been cut short")
	}
	n := int64(binary.LittleEndian.Uint32(tail[len(tail)-TrailerSize:])) + TrailerSize
	if n > size-int64(len(Magic)) {
		return 0, fmt.Errorf("its footer claims %d of its %d bytes", n-TrailerSize, size)
	}
	return n, nil
}

// Decode reads the footer from the end of a file of the given size. It checks that the schema is a tree, and that
// every chunk with rows has its column's type and lies ahead of the footer. The result does not refer to tail.
func Decode(tail []byte, size int64) (*File, error) {
	n, err := Length(tail, size)
	if err != nil {
		return nil, err
	}
	if n > int64(len(tail)) {
		return nil, fmt.Errorf("the footer needs %d bytes, but %d were read", n, len(tail))
	}
	d := decoderOf(tail[int64(len(tail))-n:len(tail)-TrailerSize], wireStruct)
	f := new(File)
	var typeOrdered []bool
	// seen has a bit for each field. Without the required ones, a footer that ends early would be that of an empty file.
	const required, encrypted = 1<<2 | 1<<3 | 1<<4, 1 << 8
	var seen uint64
	d.fields(func(id int) {
		switch seen |= 1 << uint(id); id {
		case 2:
			d.list(func() { f.Schema = append(f.Schema, d.element()) })
		case 3:
			f.Rows = d.i64()
		case 4:
			d.list(func() { f.Groups = append(f.Groups, d.rowGroup()) })
		case 5:
			f.KeyValues = map[string]string{}
			d.list(func() { d.keyValue(f.KeyValues) })
		case 6:
			f.CreatedBy = string(d.binary())
		case 7:
			d.list(func() { typeOrdered = append(typeOrdered, d.isTypeOrder()) })
		default:
			d.skip()
		}
	})
	if seen&required != required {
		d.fail(errMalformed)
	}
	if d.err != nil {
		return nil, fmt.Errorf("its footer cannot be decoded: %w", d.err)
	}
	if seen&encrypted != 0 {
		return nil, ErrEncrypted
	}
	if err := f.check(size - n); err != nil {
		return nil, err
	}
	f.allowForWriter(typeOrdered, size-n)
	return f, nil
}

func (d *decoder) keyValue(notes map[string]string) {
	var pair [2]string
	d.fields(func(id int) {
		if id == 1 || id == 2 {
			pair[id-1] = string(d.binary())
		} else {
			d.skip()
		}
	})
	notes[pair[0]] = pair[1]
}

func (d *decoder) isTypeOrder() (is bool) {
	d.fields(func(id int) {
		is = id == 1
		d.skip()
	})
	return is
}

func (f *File) check(dataEnd int64) error {
	open := int64(1)
	for _, el := range f.Schema {
		if open == 0 || el.Children < 0 {
			return errors.New("the schema is not a tree")
		}
		open += int64(el.Children) - 1
	}
	if open != 0 {
		return errors.New("the schema is incomplete")
	}
	leaves, rows := f.leaves(), int64(0)
	for _, el := range leaves {
		if el.Type < Boolean || el.Type > FixedLenByteArray || el.Type == FixedLenByteArray && el.Length <= 0 {
			return fmt.Errorf("column %q has no valid physical type", el.Name)
		}
	}
	for i, g := range f.Groups {
		if g.Rows == 0 {
			continue
		}
		if rows += g.Rows; g.Rows < 0 || rows < 0 || len(g.Chunks) != len(leaves) || len(leaves) == 0 {
			return fmt.Errorf("row group %d claims %d rows in %d of %d columns", i, g.Rows, len(g.Chunks), len(leaves))
		}
		for j := range g.Chunks {
			switch c := &g.Chunks[j]; {
			case c.Start() < 0 || c.CompressedSize < 0 || c.CompressedSize > dataEnd-c.Start():
				return fmt.Errorf("column %d of row group %d lies outside the file", j, i)
			case c.Type != leaves[j].Type || c.Values < 0 || c.UncompressedSize < 0:
				return fmt.Errorf("column %d of row group %d does not agree with the schema", j, i)
			}
		}
	}
	// The row groups' counts are the truth: some writers leave the file's own at zero.
	if f.Rows != 0 && f.Rows != rows {
		return fmt.Errorf("the row groups hold %d of the file's %d rows", rows, f.Rows)
	}
	f.Rows = rows
	return nil
}

func (d *decoder) element() (el Element) {
	var old Logical
	typed := false
	d.fields(func(id int) {
		switch id {
		case 1:
			el.Type, typed = Type(d.i32()), true
		case 2:
			el.Length = d.i32()
		case 3:
			el.Repetition = Repetition(d.i32())
		case 4:
			el.Name = string(d.binary())
		case 5:
			el.Children = d.i32()
		case 6:
			old = fromConverted(d.i32())
		case 7:
			old.Scale = d.i32()
		case 8:
			old.Precision = d.i32()
		case 9:
			el.ID, el.HasID = d.i32(), true
		case 10:
			d.fields(func(kind int) { el.Logical = d.logical(Kind(kind)) })
		default:
			d.skip()
		}
	})
	if el.Logical.Kind == 0 {
		el.Logical = old
	}
	el.Empty = el.Children == 0 && !typed
	return el
}

func fromConverted(converted int32) Logical {
	const mapKeyValue, firstUnsigned, firstSigned, lastSigned = 2, 11, 15, 18
	if converted == mapKeyValue {
		return Logical{Kind: Map}
	}
	if converted >= firstUnsigned && converted <= lastSigned {
		return Logical{Kind: Integer, Bits: 8 << ((converted - firstUnsigned) % 4), Unsigned: converted < firstSigned}
	}
	for l, c := range convertedTypes {
		if c == converted {
			// The converted types of times stand for instants.
			l.UTC = l.Unit != 0
			return l
		}
	}
	return Logical{}
}

func (d *decoder) logical(kind Kind) Logical {
	l := Logical{Kind: kind}
	temporal := kind == Time || kind == Timestamp
	d.fields(func(id int) {
		switch {
		case kind == Decimal && id == 1:
			l.Scale = d.i32()
		case kind == Decimal && id == 2:
			l.Precision = d.i32()
		case kind == Integer && id == 1:
			d.expect(wireByte, wireByte)
			l.Bits = int32(d.byte())
		case kind == Integer && id == 2:
			l.Unsigned = !d.bool()
		case (kind == Geometry || kind == Geography) && id == 1:
			l.CRS = string(d.binary())
		case kind == Geography && id == 2:
			l.Edges = d.i32()
		case temporal && id == 1:
			l.UTC = d.bool()
		case temporal && id == 2:
			d.fields(func(unit int) {
				l.Unit = Unit(unit)
				d.skip()
			})
		default:
			d.skip()
		}
	})
	return l
}

func (d *decoder) rowGroup() (g RowGroup) {
	g.Rows = -1 // which is refused, should the field be missing
	d.fields(func(id int) {
		switch id {
		case 1:
			d.list(func() { g.Chunks = append(g.Chunks, d.chunk()) })
		case 3:
			g.Rows = d.i64()
		default:
			d.skip()
		}
	})
	return g
}

// chunk gives a negative size to a chunk that is not described here, or whose pages lie in another file.
func (d *decoder) chunk() (c Chunk) {
	described, external := false, false
	d.fields(func(id int) {
		switch id {
		case 1:
			external = len(d.binary()) > 0
		case 3:
			d.chunkMetadata(&c)
			described = true
		case 4:
			c.OffsetIndex.Offset = d.i64()
		case 5:
			c.OffsetIndex.Length = d.i32()
		case 6:
			c.ColumnIndex.Offset = d.i64()
		case 7:
			c.ColumnIndex.Length = d.i32()
		default:
			d.skip()
		}
	})
	if external || !described {
		c.CompressedSize = -1
	}
	return c
}

func (d *decoder) chunkMetadata(c *Chunk) {
	d.fields(func(id int) {
		switch id {
		case 1:
			c.Type = Type(d.i32())
		case 2:
			d.list(func() { c.Encodings |= 1 << min(uint32(d.i32()), 31) })
		case 4:
			c.Codec = Codec(d.i32())
		case 5:
			c.Values = d.i64()
		case 6:
			c.UncompressedSize = d.i64()
		case 7:
			c.CompressedSize = d.i64()
		case 9:
			c.DataOffset = d.i64()
		case 11:
			c.DictionaryOffset = d.i64()
		case 12:
			c.Stats = d.statistics()
		case 13:
			d.list(func() {
				var p PageCount
				d.integers((*int32)(&p.Type), (*int32)(&p.Encoding), &p.Count)
				c.Pages = append(c.Pages, p)
			})
		case 14:
			c.Bloom.Offset = d.i64()
		case 15:
			// Dremio has written a list of its own under this id.
			if d.wire == wireI32 {
				c.Bloom.Length = d.i32()
			} else {
				d.skip()
			}
		default:
			d.skip()
		}
	})
}

func (d *decoder) statistics() *Statistics {
	s := &Statistics{Nulls: -1}
	var oldMin, oldMax []byte
	d.fields(func(id int) {
		switch id {
		case 1:
			oldMax = d.binary()
		case 2:
			oldMin = d.binary()
		case 3:
			s.Nulls = d.i64()
		case 5:
			s.Max = d.binary()
		case 6:
			s.Min = d.binary()
		case 7:
			s.MaxExact = d.bool()
		case 8:
			s.MinExact = d.bool()
		case 9:
			s.NaNs, s.HasNaNCount = d.i64(), true
		default:
			d.skip()
		}
	})
	if s.Min == nil || s.Max == nil {
		s.Min, s.Max, s.MinExact, s.MaxExact, s.signed = oldMin, oldMax, false, false, true
	}
	if s.Min == nil || s.Max == nil {
		s.Min, s.Max, s.signed = nil, nil, false
	}
	return s
}

// integers reads a struct whose first fields are 32-bit integers, and skips the others.
func (d *decoder) integers(dst ...*int32) {
	d.fields(func(id int) {
		if id >= 1 && id <= len(dst) {
			*dst[id-1] = d.i32()
		} else {
			d.skip()
		}
	})
}
