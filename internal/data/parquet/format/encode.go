package format

import "encoding/binary"

// Append appends the footer, its length and the closing magic.
func (f *File) Append(dst []byte) []byte {
	e := &encoder{buf: dst}
	e.body(func() {
		e.i32(1, 1)
		structs(e, 2, f.Schema, func(el *Element) { e.element(el, el == &f.Schema[0]) })
		e.i64(3, f.Rows)
		structs(e, 4, f.Groups, e.rowGroup)
		e.binary(6, []byte(f.CreatedBy))
		// Readers trust bounds only in columns that declare the order that their type defines.
		structs(e, 7, f.leaves(), func(**Element) { e.nested(1, nil) })
	})
	return append(binary.LittleEndian.AppendUint32(e.buf, uint32(len(e.buf)-len(dst))), Magic...)
}

// leaves lists the columns of values.
func (f *File) leaves() (leaves []*Element) {
	for i := 1; i < len(f.Schema); i++ {
		if el := &f.Schema[i]; el.IsLeaf() {
			leaves = append(leaves, el)
		}
	}
	return leaves
}

func (e *encoder) element(el *Element, root bool) {
	if el.IsLeaf() {
		e.i32(1, int32(el.Type))
		if el.Type == FixedLenByteArray {
			e.i32(2, el.Length)
		}
	}
	if !root {
		e.i32(3, int32(el.Repetition))
	}
	e.binary(4, []byte(el.Name))
	if el.Children > 0 {
		e.i32(5, el.Children)
	}
	l := el.Logical
	if converted, ok := convertedTypes[Logical{Kind: l.Kind, Unit: l.Unit}]; ok {
		e.i32(6, converted)
	}
	if l.Kind == Decimal {
		e.i32(7, l.Scale)
		e.i32(8, l.Precision)
	}
	if el.HasID {
		e.i32(9, el.ID)
	}
	if l.Kind != 0 {
		e.nested(10, func() { e.nested(int(l.Kind), func() { e.logical(l) }) })
	}
}

func (e *encoder) logical(l Logical) {
	switch l.Kind {
	case Decimal:
		e.i32(1, l.Scale)
		e.i32(2, l.Precision)
	case Time, Timestamp:
		e.bool(1, l.UTC)
		e.nested(2, func() { e.nested(int(l.Unit), nil) })
	case Variant:
		const version = 1
		e.field(1, wireByte)
		e.buf = append(e.buf, version)
	case Geometry, Geography:
		if e.binary(1, []byte(l.CRS)); l.Kind == Geography {
			e.i32(2, l.Edges)
		}
	default:
	}
}

func (e *encoder) rowGroup(g *RowGroup) {
	var uncompressed, compressed int64
	for i := range g.Chunks {
		uncompressed += g.Chunks[i].UncompressedSize
		compressed += g.Chunks[i].CompressedSize
	}
	structs(e, 1, g.Chunks, e.chunk)
	e.i64(2, uncompressed)
	e.i64(3, g.Rows)
	if len(g.Sorting) > 0 {
		structs(e, 4, g.Sorting, func(s *SortingColumn) {
			e.i32(1, s.Column)
			e.bool(2, s.Descending)
			e.bool(3, s.NullsFirst)
		})
	}
	e.i64(5, g.Chunks[0].Start())
	e.i64(6, compressed)
}

func (e *encoder) chunk(c *Chunk) {
	e.i64(2, 0) // file_offset is required but deprecated
	e.nested(3, func() { e.chunkMetadata(c) })
	for i, index := range []Span{c.OffsetIndex, c.ColumnIndex} {
		if index.Length > 0 {
			e.i64(4+2*i, index.Offset)
			e.i32(5+2*i, index.Length)
		}
	}
}

func (e *encoder) chunkMetadata(c *Chunk) {
	var encodings []int64
	for bit := range int64(32) {
		if c.Encodings&(1<<bit) != 0 {
			encodings = append(encodings, bit)
		}
	}
	e.i32(1, int32(c.Type))
	list(e, 2, wireI32, encodings, func(v *int64) { e.varint(*v) })
	list(e, 3, wireBinary, c.Path, func(name *string) { e.bytes([]byte(*name)) })
	e.i32(4, int32(c.Codec))
	e.i64(5, c.Values)
	e.i64(6, c.UncompressedSize)
	e.i64(7, c.CompressedSize)
	e.i64(9, c.DataOffset)
	if c.DictionaryOffset > 0 {
		e.i64(11, c.DictionaryOffset)
	}
	if s := c.Stats; s != nil {
		e.nested(12, func() {
			e.i64(3, s.Nulls)
			if s.Min != nil {
				e.binary(5, s.Max)
				e.binary(6, s.Min)
				e.bool(7, s.MaxExact)
				e.bool(8, s.MinExact)
			}
			if s.HasNaNCount {
				e.i64(9, s.NaNs)
			}
		})
	}
	structs(e, 13, c.Pages, func(p *PageCount) {
		e.i32(1, int32(p.Type))
		e.i32(2, int32(p.Encoding))
		e.i32(3, p.Count)
	})
	if c.Bloom.Length > 0 {
		e.i64(14, c.Bloom.Offset)
		e.i32(15, c.Bloom.Length)
	}
}
