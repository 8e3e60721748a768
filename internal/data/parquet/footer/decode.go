package footer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// trailerSize is the footer's length and the closing magic.
const trailerSize = 8

// Length returns how many bytes at the end of a file of the given size Decode needs, from at least the
// last eight.
func Length(tail []byte, size int64) (int64, error) {
	if bytes.HasSuffix(tail, []byte("PARE")) {
		return 0, errors.New("the file is encrypted")
	}
	if len(tail) < trailerSize || !bytes.HasSuffix(tail, []byte(Magic)) {
		return 0, errors.New("not a Parquet file, or truncated: it does not end with a footer")
	}
	n := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:])) + trailerSize
	if n > size-int64(len(Magic)) {
		return 0, fmt.Errorf("damaged footer: it claims %d bytes in a file of %d", n, size)
	}
	return n, nil
}

// Decode reads the footer from the end of a file of the given size. The schema is checked to be a tree,
// and every chunk to lie inside the file.
func Decode(tail []byte, size int64) (*File, error) {
	n, err := Length(tail, size)
	if err != nil {
		return nil, err
	}
	if n > int64(len(tail)) {
		return nil, fmt.Errorf("the footer needs %d bytes, but %d were read", n, len(tail))
	}
	d := &decoder{r: bytes.NewReader(tail[int64(len(tail))-n:]), left: n - trailerSize, wire: wireStruct}
	f := new(File)
	var typeOrdered []bool
	d.fields(func(id int) {
		switch id {
		case 2:
			d.list(func() { f.Schema = append(f.Schema, d.element()) })
		case 3:
			f.Rows = d.i64()
		case 4:
			d.list(func() { f.Groups = append(f.Groups, d.rowGroup()) })
		case 6:
			f.CreatedBy = string(d.binary())
		case 7:
			d.list(func() { typeOrdered = append(typeOrdered, d.isTypeOrder()) })
		default:
			f.Encrypted = f.Encrypted || id == 8
			d.skip()
		}
	})
	if d.err == nil {
		d.err = f.check(size - n)
	}
	if d.err != nil {
		return nil, fmt.Errorf("damaged footer: %w", d.err)
	}
	f.keepBounds(typeOrdered)
	return f, nil
}

func (d *decoder) isTypeOrder() (is bool) {
	d.fields(func(id int) {
		is = id == 1
		d.skip()
	})
	return is
}

// keepBounds drops the bounds of the columns that declare no order, or another than their type's.
func (f *File) keepBounds(typeOrdered []bool) {
	for _, g := range f.Groups {
		for i := range g.Chunks {
			if i < len(typeOrdered) && typeOrdered[i] {
				continue
			}
			c := &g.Chunks[i]
			if c.ColumnIndex = (Span{}); c.Stats != nil {
				c.Stats.Min, c.Stats.Max = nil, nil
			}
		}
	}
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
	leaves, left := f.leaves(), f.Rows
	for i, g := range f.Groups {
		if g.Rows < 0 || g.Rows > left || len(g.Chunks) != leaves {
			return fmt.Errorf("row group %d has %d rows and %d of %d columns", i, g.Rows, len(g.Chunks), leaves)
		}
		left -= g.Rows
		for j := range g.Chunks {
			c := &g.Chunks[j]
			inside := c.Start() >= 0 && c.CompressedSize >= 0 && c.CompressedSize <= dataEnd-c.Start()
			if !c.External && (!inside || c.Values < 0 || c.UncompressedSize < 0) {
				return fmt.Errorf("column %d of row group %d lies outside the file", j, i)
			}
		}
	}
	if left != 0 {
		return fmt.Errorf("the row groups hold %d of the file's %d rows", f.Rows-left, f.Rows)
	}
	return nil
}

func (d *decoder) element() (el Element) {
	var old Logical
	d.fields(func(id int) {
		switch id {
		case 1:
			el.Type = Type(d.i32())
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
	return el
}

func fromConverted(converted int32) Logical {
	const firstUnsigned, firstSigned, lastSigned = 11, 15, 18
	if converted >= firstUnsigned && converted <= lastSigned {
		return Logical{Kind: Integer, Unsigned: converted < firstSigned}
	}
	for l, c := range convertedTypes {
		if c == converted {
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
		case kind == Integer && id == 2:
			l.Unsigned = !d.bool()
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

func (d *decoder) chunk() (c Chunk) {
	d.fields(func(id int) {
		switch id {
		case 1:
			c.External = len(d.binary()) > 0
		case 3:
			d.chunkMetadata(&c)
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
		default:
			d.skip()
		}
	})
}

func (d *decoder) statistics() *Statistics {
	s := &Statistics{Nulls: -1}
	d.fields(func(id int) {
		switch id {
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
	if s.Nulls < 0 {
		return nil
	}
	if s.Min == nil || s.Max == nil {
		s.Min, s.Max = nil, nil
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
