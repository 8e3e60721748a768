package upsert

import (
	"math"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// combiner is the engine that folds each column by a function.
type combiner struct {
	*rules
	mark    func(place []byte) error
	columns []combined

	started, existed bool
	// overflow is the first column whose sum did not fit. It is told at the end, when the key is sure to be known.
	overflow *combined
	cells    []byte
}

type combined struct {
	iceberg.NestedField
	function string
	compare  func(a, b schema.Value) int
	// fallback is the default for a new row.
	fallback schema.Value

	// value is the result so far. Unless it is null, it lies in storage.
	value, storage []byte
}

func newCombiner(r *rules, mark func([]byte) error) (*combiner, error) {
	c := &combiner{rules: r, mark: mark}
	for _, f := range r.fields {
		column := combined{NestedField: f, function: r.function(f), compare: schema.Compare(f.Type)}
		if f.WriteDefault != nil && schema.KindOf(f.Type) != schema.Other {
			var err error
			if column.fallback, err = schema.ParseDefault(f.Type, f.WriteDefault); err != nil {
				return nil, err
			}
		}
		c.columns = append(c.columns, column)
	}
	return c, nil
}

func (c *combiner) add(v *version) error {
	cells := v.cells
	for i := range c.columns {
		var value schema.Value
		value, cells = schema.CutKey(cells)
		if column := &c.columns[i]; !c.started {
			column.set(value)
		} else if !column.fold(value) && c.overflow == nil {
			c.overflow = column
		}
	}
	if c.started = true; v.place == nil {
		return nil
	}
	c.existed = true
	return c.mark(v.place)
}

func (c *combiner) end() (cells []byte, stays bool, _ error) {
	if f := c.overflow; f != nil {
		return nil, false, errs.Invalid("the sum of column %s overflows its type, %s, for the key %s: correct the input, or widen the column with '{nilas alter AlterOptions.WidenColumns}' or {AlterOptions.RetypeColumns}",
			syntax.Quote(f.Name), schema.TypeName(f.Type), c.describe())
	}
	c.cells = c.cells[:0]
	for i := range c.columns {
		column := &c.columns[i]
		v := column.value
		if v == nil && !c.existed {
			v = column.fallback
		}
		if v == nil && column.Required {
			return nil, false, errs.Invalid("the table requires a value in column %s, but the row with the key %s would have none", syntax.Quote(column.Name), c.describe())
		}
		c.cells = schema.AppendKey(c.cells, v)
	}
	c.started, c.existed = false, false
	return c.cells, false, nil
}

// describe shows the current key.
func (c *combiner) describe() string {
	var cells []byte
	for i := range c.columns {
		cells = schema.AppendKey(cells, c.columns[i].value)
	}
	return c.describeRow(cells)
}

func (c *combined) set(v schema.Value) {
	if c.value = nil; v != nil {
		c.storage = schema.BytesValue(c.storage, v)
		c.value = c.storage
	}
}

// fold takes a later value in. It reports false if a sum overflows.
func (c *combined) fold(v schema.Value) bool {
	switch {
	case c.function == props.Last:
		c.set(v)
	case c.function == props.First || v == nil:
	case c.function == props.LastNonNull || c.value == nil,
		c.function == props.Min && c.compare(v, c.value) < 0,
		c.function == props.Max && c.compare(v, c.value) > 0:
		c.set(v)
	case c.function == props.Sum:
		var fits bool
		c.storage, fits = sum(c.Type, c.storage, v)
		c.value = c.storage
		return fits
	}
	return true
}

// sum overwrites a with the sum of two numbers, and reports whether t can hold it.
func sum(t iceberg.Type, a, b schema.Value) (_ schema.Value, fits bool) {
	switch kind := schema.KindOf(t); kind {
	case schema.Int:
		total := schema.AsLong(a) + schema.AsLong(b)
		return schema.IntValue(a, int32(total)), total == int64(int32(total))
	case schema.Long:
		x, y := schema.AsLong(a), schema.AsLong(b)
		return schema.LongValue(a, x+y), (x+y < x) == (y < 0)
	case schema.Decimal:
		x, y := schema.AsDecimal(a), schema.AsDecimal(b)
		total := x.Add(y)
		return schema.DecimalValue(a, total), total.Less(x) == (y.Sign() < 0) && total.FitsInPrecision(int32(t.(iceberg.DecimalType).Precision()))
	default:
		x, y := schema.AsDouble(a), schema.AsDouble(b)
		if kind == schema.Float {
			a = schema.FloatValue(a, float32(x)+float32(y))
		} else {
			a = schema.DoubleValue(a, x+y)
		}
		return a, !math.IsInf(schema.AsDouble(a), 0) || math.IsInf(x, 0) || math.IsInf(y, 0)
	}
}
