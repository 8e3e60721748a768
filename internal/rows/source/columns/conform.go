package columns

import (
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// ArrowNames returns the names of a schema's top-level fields.
func ArrowNames(sc *arrow.Schema) []string {
	names := make([]string, sc.NumFields())
	for i := range names {
		names[i] = sc.Field(i).Name
	}
	return names
}

// BindArrow matches the columns of batches to come, for Conform.
func (b *Builder) BindArrow(sc *arrow.Schema) ([]Binding, *Error) {
	bindings, err := b.Bind(ArrowNames(sc), 0)
	for i, binding := range bindings {
		if binding.Unknown != nil {
			return nil, binding.Unknown
		}
		if f := sc.Field(i); binding.Column != nil && hasPeriods(f) {
			return nil, &Error{Column: f.Name, Err: errPeriods}
		} else if binding.Column != nil {
			if fault := binding.Column.checkCRS(f); fault != nil {
				return nil, fault
			}
		}
	}
	return bindings, err
}

// checkCRS applies schema.CheckCRS to the column and to all inside it.
func (c *Column) checkCRS(input arrow.Field) *Error {
	if err := schema.CheckCRS(input, c.field.Type); err != nil {
		return &Error{Column: c.path, Err: err}
	}
	var inner []arrow.Field
	switch t := input.Type.(type) {
	case *arrow.MapType:
		if inner = t.Fields(); c.kind == mapKind {
			inner = []arrow.Field{t.KeyField(), t.ItemField()}
		}
	case arrow.NestedType:
		inner = t.Fields()
	}
	for i, f := range inner {
		var unknown error
		if c.kind == structKind {
			i, unknown = c.members.Find(f.Name)
		}
		if unknown == nil && i >= 0 && i < len(c.children) {
			if fault := c.children[i].checkCRS(f); fault != nil {
				return fault
			}
		}
	}
	return nil
}

var errPeriods = errs.New("it holds pandas periods, which are stored as counts from 1970 and which Iceberg does not have: " +
	"convert them with to_timestamp() or astype(str) before saving, or leave the column out with {InputOptions.Ignore}")

func hasPeriods(f arrow.Field) bool {
	nested, ok := f.Type.(arrow.NestedType)
	return arrow.TypeEqual(schema.MeantType(f), schema.ArrowPeriod) || ok && slices.ContainsFunc(nested.Fields(), hasPeriods)
}

// Conform returns the rows of in as a batch, which borrows in's memory wherever that needs no change. The builder must
// be empty. refused is called for each bad row: if it returns nil the row is left out, and otherwise Conform fails.
func (b *Builder) Conform(in arrow.RecordBatch, bindings []Binding, refused func(row int, err *Error) error) (arrow.RecordBatch, error) {
	rows := int(in.NumRows())
	if ready, ok := conformColumns(in, bindings); ok {
		b.root.n = rows
		return b.batch(ready), nil
	}
	b.Undo(0)
	for row := range rows {
		var fault *Error
		for i := 0; i < len(bindings) && fault == nil; i++ {
			if c := bindings[i].Column; c != nil {
				fault = c.appendArrow(in.Column(i), row)
			} else if c := bindings[i].Constant; c != nil {
				fault = c.confirmArrow(in.Column(i), row)
			}
		}
		if fault == nil {
			b.EndRows(1)
			continue
		}
		b.Undo(b.Rows())
		if err := refused(row, fault); err != nil {
			b.Undo(0)
			return nil, err
		}
	}
	return b.Batch(), nil
}

// conformColumns converts a column at a time, and gives up at the first bad value.
func conformColumns(in arrow.RecordBatch, bindings []Binding) (map[*Column]arrow.ArrayData, bool) {
	ready := map[*Column]arrow.ArrayData{}
	for i, binding := range bindings {
		c, arr := binding.Column, in.Column(i)
		if binding.Constant != nil && !binding.Constant.confirmsAll(arr) {
			return nil, false
		} else if c == nil {
			continue
		}
		if ready[c] = c.adopt(arr); ready[c] != nil {
			continue
		}
		for row := range int(in.NumRows()) {
			if c.appendArrow(arr, row) != nil {
				return nil, false
			}
		}
	}
	return ready, true
}

// adopt returns arr under the column's type if it already has the column's form and only valid values, else nil.
func (c *Column) adopt(arr arrow.Array) arrow.ArrayData {
	data := arr.Data()
	if c.field.Required && arr.NullN() > 0 || arr.Len() == 0 || schema.IsOpaque(c.field.Type) {
		return nil
	}
	if c.kind == listKind {
		return c.adoptList(arr)
	}
	if data.DataType().ID() != c.dataType.ID() {
		return nil
	}
	var children []arrow.ArrayData
	if c.kind >= 0 {
		if !c.hasForm(data.DataType()) || !c.valid(arr) {
			return nil
		}
	} else if children = c.adoptChildren(data); children == nil {
		return nil
	}
	return borrow(data, c.dataType, children, arr.NullN())
}

// hasForm reports whether a primitive type stores values as the column does. Instants are the same in every zone.
func (c *Column) hasForm(t arrow.DataType) bool {
	if instant, ok := t.(*arrow.TimestampType); ok && c.zoned && instant.TimeZone != "" {
		return perSecond(instant.Unit) == c.kind.PerSecond()
	}
	return arrow.TypeEqual(t, c.dataType)
}

// HoldsNanoseconds reports whether the column, or one inside it, is a timestamp in nanoseconds.
func (c *Column) HoldsNanoseconds() bool {
	return c.kind == schema.TimestampNs || slices.ContainsFunc(c.children, (*Column).HoldsNanoseconds)
}

func (c *Column) adoptChildren(data arrow.ArrayData) []arrow.ArrayData {
	entries := data
	if c.kind == mapKind {
		entries = data.Children()[0]
	}
	if len(entries.Children()) != len(c.children) {
		return nil
	}
	children := make([]arrow.ArrayData, len(c.children))
	for i, child := range c.children {
		if c.kind == structKind && data.DataType().(*arrow.StructType).Field(i).Name != child.field.Name {
			return nil
		}
		arr := array.MakeFromData(entries.Children()[i])
		children[i] = child.adopt(arr)
		arr.Release()
		if children[i] == nil {
			return nil
		}
	}
	if c.kind == mapKind {
		return []arrow.ArrayData{borrow(entries, c.dataType.(*arrow.MapType).Elem(), children, 0)}
	}
	return children
}

// borrow shares data's memory without counting a reference, so that nobody has to release the result.
func borrow(data arrow.ArrayData, t arrow.DataType, children []arrow.ArrayData, nulls int) arrow.ArrayData {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i, buf := range data.Buffers() {
		if buf != nil {
			buffers[i] = memory.NewBufferBytes(buf.Bytes())
		}
	}
	return array.NewData(t, data.Len(), buffers, children, nulls, data.Offset())
}

// valid checks what an array's type does not promise.
func (c *Column) valid(arr arrow.Array) bool {
	switch arr := arr.(type) {
	case *array.String:
		text, offsets := arr.ValueBytes(), arr.ValueOffsets()
		for _, offset := range offsets {
			if i := int(offset - offsets[0]); i < len(text) && !utf8.RuneStart(text[i]) {
				return false
			}
		}
		return utf8.Valid(text)
	case *array.Decimal128:
		precision := c.dataType.(*arrow.Decimal128Type).Precision
		for _, v := range arr.Values() {
			if !v.FitsInPrecision(precision) {
				return false
			}
		}
	case *array.Time64:
		for _, v := range arr.Values() {
			if !validTime(int64(v)) {
				return false
			}
		}
	}
	return true
}

func validTime(micros int64) bool { return micros >= 0 && micros < 86400*schema.Time.PerSecond() }
