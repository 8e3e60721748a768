package column

import (
	"encoding/binary"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// Leaf is one primitive column. It says how the levels and values of its pages are to be read.
type Leaf struct {
	Element format.Element
	// Width is the size of a value in a page, where a boolean takes a byte. It is 0 if sizes vary.
	Width int
	// MaxDef is the definition level of a value that is not null. MaxRep counts the lists and maps around the leaf.
	MaxDef, MaxRep uint8

	// Type is the values' type in Iceberg, and Kind tells how they compare. A StoredLeaf has neither.
	Type iceberg.Type
	Kind sortkey.Kind
	// Opaque marks bytes that have no order and so get no bounds: WKB, or one of the two parts of a variant. Type is binary.
	Opaque bool

	// The remaining fields are set only in a Layout.
	// ID is the field's. That of a variant belongs to its metadata, and its value has schema.NoID.
	ID int
	// Name is the column's full name in the table, such as "tags.element".
	Name string
	// Field is the position in the schema of the top-level column that holds the leaf, and Path leads from there to it.
	Field int
	Path  []Node
	// Vector marks the elements of a vector, which get neither a dictionary nor bounds.
	Vector bool
	// Key marks a column by which rows are sorted or identified, which has bounds however large its values are.
	Key bool
}

// Node is an element on the way to a leaf.
type Node struct {
	format.Element
	// Child is the node's position in its struct. In a list or map it counts only keys and values.
	Child int
	// Column is the node's full name in the table.
	Column string
}

// StoredLeaf returns the leaf of a column as some file has it.
func StoredLeaf(el format.Element, maxDef, maxRep uint8) *Leaf {
	widths := [...]int{
		format.Boolean: 1, format.Int32: 4, format.Int64: 8, format.Int96: 12, format.Float: 4, format.Double: 8,
		format.ByteArray: 0, format.FixedLenByteArray: int(el.Length),
	}
	return &Leaf{Element: el, Width: widths[el.Type], MaxDef: maxDef, MaxRep: maxRep}
}

// LeafOf returns the leaf in which Nilas keeps the values of a primitive type, or either part of a variant. It returns
// nil if it has none for the type.
func LeafOf(t iceberg.Type, maxDef, maxRep uint8) *Leaf {
	var el format.Element
	if !setType(&el, t) {
		return nil
	}
	l := StoredLeaf(el, maxDef, maxRep)
	if l.Opaque = schema.IsOpaque(t); l.Opaque {
		t = iceberg.PrimitiveTypes.Binary
	}
	if l.Type, l.Kind = t, sortkey.KindOf(t); el.Type == format.Int32 || el.Type == format.Int64 {
		l.Kind = sortkey.Integer
	}
	return l
}

// LengthSize is the size of the prefix that gives the length of a PLAIN value of varying size.
const LengthSize = 4

// Size returns the length of the PLAIN value that starts data.
func (l *Leaf) Size(data []byte) int {
	if l.Width > 0 {
		return l.Width
	}
	return LengthSize + int(binary.LittleEndian.Uint32(data))
}

// Span returns the length of the first count PLAIN values, and whether data holds them.
func (l *Leaf) Span(data []byte, count int) (size int, ok bool) {
	if l.Width > 0 {
		return count * l.Width, count*l.Width <= len(data)
	}
	for range count {
		if size+LengthSize > len(data) {
			return 0, false
		}
		size += LengthSize + int(binary.LittleEndian.Uint32(data[size:]))
	}
	return size, size <= len(data)
}

// Bare strips the length from a PLAIN value.
func (l *Leaf) Bare(plain []byte) []byte {
	if l.Width > 0 {
		return plain
	}
	return plain[LengthSize:]
}

// AppendPrefixed appends a value of varying size in PLAIN.
func AppendPrefixed[T string | []byte](dst []byte, v T) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(v))), v...)
}

// Value returns a bare value in Iceberg's single-value form. Only decimals differ; they are built in scratch.
func (l *Leaf) Value(scratch *[16]byte, bare []byte) schema.Value {
	if l.Element.Logical.Kind != format.Decimal {
		return bare
	}
	v := scratch[:copy(scratch[:], bare)]
	if l.Kind == sortkey.Integer {
		slices.Reverse(v)
	}
	return schema.Widen(l.Type, v)
}
