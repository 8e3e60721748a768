// Package columns builds batches in the canonical Arrow form of an Iceberg schema, from text, JSON and
// other Arrow arrays. A value either arrives whole or is refused.
package columns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

// Hint is what a look at the data said about one field.
type Hint struct {
	Style literal.Style
	// Inferred means that the field's type was chosen from a sample, and may be too narrow.
	Inferred bool
	// Seen holds the sample's spellings. Expects, if set, reports whether a further spelling would have led to the same
	// type and style.
	Seen    literal.Kinds
	Expects func(literal.Kinds) bool
}

// Error is the refusal of one value.
type Error struct {
	Column string
	// Value is nil where the fault is that there is none.
	Value []byte
	Err   error
	// Surprise means that the value might have fitted if the sample had included it, so a survey may cure the fault.
	Surprise bool
	// Settled means that the column had its type before the input was seen, and that another type may hold the value.
	Settled bool
}

// The faults that callers tell apart.
var (
	ErrUnknown = errors.New("the table has no such column")
	ErrLacking = errors.New("this file lacks it")
	errNull    = errors.New("the value is missing, but the column is required")
	errTwice   = errors.New("the column is given twice")
	errUTF8    = errors.New("the text is not valid UTF-8")
)

// The kinds that schema.Kind lumps together.
const (
	structKind schema.Kind = -1 - iota
	listKind
	mapKind
)

// Column collects the values of one field.
type Column struct {
	kind schema.Kind
	n    int
	// data holds values of a fixed width, one byte for each boolean, or the bytes that offsets divide.
	data     []byte
	offsets  []int32
	nullRuns []nullRun
	width    int
	mark     byte
	zoned    bool
	// length is that of a vector, or 0.
	length int
	// children has a nil for each field of a struct that is not wanted.
	children []*Column
	// eager lists the fields of a struct that never lag behind it. See lags.
	eager   []*Column
	members *members
	// variant is set for the struct that holds a variant.
	variant *variantEncoder

	hint      Hint
	given     *literal.Style
	nullWords []string
	path      string
	field     iceberg.NestedField
	dataType  arrow.DataType
	// constant means that the values come from elsewhere than the rows.
	constant bool
	// byValue accepts a number even if the column's type loses its spelling, as with 007.
	byValue bool
	// anyWKB is Config.AnyWKB.
	anyWKB bool
	// level is the k=v directory that gives a constant column its values, or any other column its missing ones.
	// fallback is the column's write default.
	level    *Constant
	fallback schema.Value
	// retyping is nil unless the values are those of a stored column of another type.
	retyping *retyping
}

func newColumn(f iceberg.NestedField, path string, c *Config) (*Column, error) {
	dataType, err := schema.ArrowType(f.Type)
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", path, err)
	}
	col := &Column{kind: schema.KindOf(f.Type), field: f, path: path, dataType: dataType, zoned: schema.Zoned(f.Type), given: &c.Style, nullWords: c.Null}
	var ok bool
	if col.hint, ok = c.Hints[f.ID]; !ok {
		col.hint.Style = c.Style
	}
	col.byValue = slices.ContainsFunc(c.ByValue, func(name string) bool { return strings.HasPrefix(Fold(path)+".", Fold(name)+".") })
	col.mark, col.anyWKB = col.hint.Style.Mark.Byte(), c.AnyWKB
	nested, ok := f.Type.(iceberg.NestedType)
	if schema.IsVariant(f.Type) {
		nested, ok, col.variant = &iceberg.StructType{FieldList: schema.VariantFields}, true, new(variantEncoder)
	}
	if !ok {
		if fixed, ok := dataType.(arrow.FixedWidthDataType); ok {
			col.width = max(1, fixed.BitWidth()/8)
		} else {
			col.offsets = []int32{0}
		}
		if col.fallback, err = schema.ParseDefault(f.Type, f.WriteDefault); err != nil {
			return nil, fmt.Errorf("default of column %q: %w", path, err)
		}
		return col, nil
	}
	switch f.Type.(type) {
	case *iceberg.ListType:
		col.kind, col.offsets, col.length = listKind, []int32{0}, schema.VectorLength(f)
	case *iceberg.MapType:
		col.kind, col.offsets = mapKind, []int32{0}
	default:
		col.kind, col.members = structKind, newMembers(nested.Fields())
	}
	for _, child := range nested.Fields() {
		next, err := newColumn(child, path+"."+child.Name, c)
		if err != nil {
			return nil, err
		}
		col.children = append(col.children, next)
	}
	col.findEager()
	return col, nil
}

var nanosAdvice = map[schema.Kind]errs.Text{
	schema.Time: errs.Text("; cut the nanoseconds with {InputOptions.TruncateNanos}"),
	schema.Timestamp: errs.Text("; cut the nanoseconds with {InputOptions.TruncateNanos}, or keep them in a timestamp_ns or timestamptz_ns column " +
		"of a table made with {Definition.FormatVersion} 3"),
}

func (c *Column) refuse(value []byte, err error) *Error {
	surprise := c.hint.Inferred && !errors.Is(err, errUTF8) || errors.Is(err, literal.ErrAmbiguous)
	name, settled := schema.TypeName(c.field.Type), !c.hint.Inferred && !errors.Is(err, errUTF8)
	switch {
	case errors.Is(err, literal.ErrSyntax):
		err = fmt.Errorf("it is not a valid %s%s", name, c.advice(value))
	case errors.Is(err, literal.ErrRange):
		err = fmt.Errorf("it is out of range for %s", name)
	case errors.Is(err, literal.ErrInexact):
		err = fmt.Errorf("%s cannot hold all of its digits%s", name, errs.Spell(nanosAdvice[c.kind]))
	}
	settled = settled && !surprise && !schema.IsOpaque(c.field.Type) // An opaque type converts to no other.
	return &Error{Column: c.path, Value: append([]byte{}, value...), Err: err, Surprise: surprise, Settled: settled}
}

// AppendNull adds a null, unless the column is required.
func (c *Column) AppendNull() *Error {
	if c.field.Required {
		return &Error{Column: c.path, Err: errNull}
	}
	c.voidTo(c.n + 1)
	return nil
}

// appendMissing adds what stands for a value that the input does not mention.
func (c *Column) appendMissing() *Error {
	switch {
	case c.level != nil:
		return c.appendLevel()
	case c.fallback != nil:
		c.appendValue(c.fallback)
	case c.kind < 0 && c.field.WriteDefault != nil:
		return &Error{Column: c.path, Err: errors.New("the value is missing, and defaults of nested types are not supported")}
	default:
		return c.AppendNull()
	}
	return nil
}

func (c *Column) appendValue(v schema.Value) {
	switch {
	case c.kind == schema.Decimal:
		c.appendDecimal(schema.AsDecimal(v))
	case c.offsets != nil:
		c.appendBytes(v)
	default:
		c.data = append(c.data, v...)
		c.n++
	}
}

func (c *Column) appendBytes(b []byte) {
	// A short value is copied with what follows it, which takes neither a call nor a branch on its length.
	const short = 64
	if n := len(c.data); len(b) <= short && cap(b) >= short && cap(c.data)-n >= short {
		to, from := (*[short]byte)(c.data[n:n+short]), (*[short]byte)(b[:short])
		*(*[16]byte)(to[:]) = *(*[16]byte)(from[:])
		*(*[16]byte)(to[16:]) = *(*[16]byte)(from[16:])
		*(*[16]byte)(to[32:]) = *(*[16]byte)(from[32:])
		*(*[16]byte)(to[48:]) = *(*[16]byte)(from[48:])
		c.data = c.data[:n+len(b)]
	} else {
		c.data = append(c.data, b...)
	}
	c.offsets = append(c.offsets, int32(len(c.data)))
	c.n++
}

func (c *Column) append64(v int64) {
	c.data = binary.LittleEndian.AppendUint64(c.data, uint64(v))
	c.n++
}

func (c *Column) append32(v int32) {
	c.data = binary.LittleEndian.AppendUint32(c.data, uint32(v))
	c.n++
}

func (c *Column) appendBool(v bool) {
	c.data = append(c.data, 0)
	if v {
		c.data[c.n] = 1
	}
	c.n++
}

func (c *Column) appendInt(v int64) error {
	switch {
	case c.kind == schema.Long:
		c.append64(v)
	case v != int64(int32(v)):
		return literal.ErrRange
	default:
		c.append32(int32(v))
	}
	return nil
}

func (c *Column) appendFloat(v float64) {
	if c.kind == schema.Double {
		c.append64(int64(math.Float64bits(v)))
	} else {
		c.append32(int32(math.Float32bits(float32(v))))
	}
}

func (c *Column) appendDecimal(v decimal128.Num) {
	c.data = binary.LittleEndian.AppendUint64(c.data, v.LowBits())
	c.append64(v.HighBits())
}

// truncate drops all but the first n values, and any part of a value that was refused half-way.
func (c *Column) truncate(n int) {
	c.n = min(c.n, n)
	for len(c.nullRuns) > 0 && int(c.nullRuns[len(c.nullRuns)-1].from) >= c.n {
		c.nullRuns = c.nullRuns[:len(c.nullRuns)-1]
	}
	if last := len(c.nullRuns) - 1; last >= 0 {
		c.nullRuns[last].to = min(c.nullRuns[last].to, int32(c.n))
	}
	end := c.n
	if c.offsets != nil {
		c.offsets = c.offsets[:c.n+1]
		end = int(c.offsets[c.n])
	}
	if c.kind >= 0 {
		c.data = c.data[:end*max(c.width, 1)]
	}
	for _, child := range c.children {
		if child != nil {
			child.truncate(end)
		}
	}
}

// size returns the memory that the column takes if it is to have n values. Nulls that it has yet to add count a quarter
// of their size, which bounds how much one record can add by giving every column a value.
func (c *Column) size(n int) int {
	size := len(c.data) + 4*len(c.offsets) + 8*len(c.nullRuns) + max(n-c.n, 0)*max(c.width, 4)/4
	for _, child := range c.children {
		if child != nil && c.kind == structKind {
			size += child.size(n)
		} else if child != nil {
			size += child.size(child.n)
		}
	}
	return size
}

// finish returns the column's n values as an array, and empties the column. It allocates room for as many again, unless
// most were null.
func (c *Column) finish(n int, empty *blanks) arrow.ArrayData {
	if c.n == 0 && n > 0 && c.kind != structKind && !c.field.Required {
		return empty.of(c, n)
	}
	c.voidTo(n)
	valid, nulls := c.validity()
	buffers := []*memory.Buffer{valid}
	room := func(used int) int {
		if 16*(n-nulls) < n {
			return 0
		}
		return used + used/16
	}
	if c.offsets != nil {
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(c.offsets)))
		c.offsets = make([]int32, 1, 1+room(len(c.offsets)))
	}
	switch {
	case c.kind == schema.Boolean:
		packed := make([]byte, (n+7)/8)
		for i, v := range c.data {
			packed[i/8] |= v << (i % 8)
		}
		buffers, c.data = append(buffers, memory.NewBufferBytes(packed)), c.data[:0]
	case c.kind >= 0:
		// A multiple of 16 keeps even the smallest allocation aligned for any value.
		buffers, c.data = append(buffers, memory.NewBufferBytes(c.data)), make([]byte, 0, room(len(c.data))&^15+16)
	}
	c.n, c.nullRuns = 0, c.nullRuns[:0]
	return array.NewData(c.dataType, n, buffers, c.finishChildren(n, empty), nulls, 0)
}

// finishChildren is finish for the children of a column that has n values.
func (c *Column) finishChildren(n int, empty *blanks) []arrow.ArrayData {
	children := make([]arrow.ArrayData, len(c.children))
	for i, child := range c.children {
		if c.kind != structKind {
			n = child.n
		}
		children[i] = child.finish(n, empty)
	}
	if c.kind == mapKind {
		entries := c.dataType.(*arrow.MapType).Elem()
		return []arrow.ArrayData{array.NewData(entries, n, []*memory.Buffer{nil}, children, 0, 0)}
	}
	return children
}
