package columns

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

// families groups the kinds whose values convert into one another.
var families = map[schema.Kind]schema.Kind{
	schema.Int: schema.Long, schema.Long: schema.Long, schema.Float: schema.Long, schema.Double: schema.Long, schema.Decimal: schema.Long,
	schema.Date: schema.Date, schema.Timestamp: schema.Date, schema.TimestampNs: schema.Date,
	schema.UUID: schema.Binary, schema.Fixed: schema.Binary, schema.Binary: schema.Binary,
	schema.Boolean: schema.Boolean, schema.Time: schema.Time, schema.String: schema.String,
}

// Convertible reports whether a Retyper can turn values of one primitive type into another.
func Convertible(from, to iceberg.Type) bool {
	a, fromKnown := families[schema.KindOf(from)]
	b, toKnown := families[schema.KindOf(to)]
	flag := a == schema.Boolean && b == schema.Long || b == schema.Boolean && (schema.KindOf(from) == schema.Int || schema.KindOf(from) == schema.Long)
	return fromKnown && toKnown && (a == b || a == schema.String || b == schema.String || flag)
}

// Retyper converts a stored column to another type. Unlike an input, such a column has no spelling for null, and may not be
// trimmed or rounded. A Retyper is for one goroutine.
type Retyper struct{ column *Column }

// retyping is what a primitive column knows of the one that it is converted from.
type retyping struct {
	from iceberg.Type
	// key is set if no two values may become one.
	key     bool
	scratch []byte
}

// NewRetyper takes two fields of one shape, whose primitive types are equal or Convertible. keys has the ids of the table's
// key columns.
func NewRetyper(from, to iceberg.NestedField, keys []int) (*Retyper, error) {
	c, err := newColumn(to, to.Name, &Config{Style: literal.Style{Mark: literal.Point, MarkGiven: true}})
	if err != nil {
		return nil, err
	}
	c.takeFrom(from.Type, keys)
	return &Retyper{c}, nil
}

func (c *Column) takeFrom(t iceberg.Type, keys []int) {
	for i, child := range schema.Children(t) {
		c.children[i].takeFrom(child.Type, keys)
	}
	if Convertible(t, c.field.Type) && !t.Equals(c.field.Type) {
		c.retyping = &retyping{from: t, key: schema.Narrow([]iceberg.NestedField{c.field}, keys) != nil}
	}
}

// Convert returns a canonical array in the new type. refused is called for each row that would lose something. If it
// returns nil, the row gets a null, or zeros where it must have a value.
func (r *Retyper) Convert(arr arrow.Array, refused func(row int, fault *Error) error) (arrow.Array, error) {
	c := r.column
	for row := range arr.Len() {
		if fault := c.appendArrow(arr, row); fault != nil {
			c.truncate(row)
			if err := refused(row, fault); err != nil {
				c.truncate(0)
				return nil, err
			}
			c.voidTo(row + 1)
		}
	}
	return array.MakeFromData(c.finish(arr.Len(), &blanks{made: map[blank]arrow.ArrayData{}})), nil
}

// appendRetyped adds value i of an array, which is not null.
func (c *Column) appendRetyped(arr arrow.Array, i int) *Error {
	r, name := c.retyping, schema.TypeName
	r.scratch = schema.ValueAt(r.scratch, arr, i)
	err := c.convert(arr, i, r.scratch)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, literal.ErrSyntax):
		err = fmt.Errorf("it is not a valid %s", name(c.field.Type))
	case errors.Is(err, literal.ErrAmbiguous):
		err = errors.New("it can be read in two ways")
	case errors.Is(err, literal.ErrRange):
		err = fmt.Errorf("it is out of range for %s", name(c.field.Type))
	case errors.Is(err, literal.ErrInexact):
		err = fmt.Errorf("%s cannot hold all of its digits", name(c.field.Type))
	}
	return &Error{Column: c.path, Value: []byte(schema.Format(r.from, r.scratch)), Err: err}
}

// convert adds value i of an array, which is v.
func (c *Column) convert(arr arrow.Array, i int, v schema.Value) error {
	from := c.retyping.from
	switch kind := schema.KindOf(from); {
	case kind == schema.String && c.kind != schema.Binary && c.kind != schema.Fixed:
		return c.convertText(v)
	case c.kind == schema.String && kind != schema.Binary && kind != schema.Fixed:
		return c.castBytes([]byte(schema.Format(from, v)))
	case kind == schema.Boolean:
		return c.castInt(int64(v[0]))
	// A float keeps a decimal if it prints as the same number.
	case c.kind == schema.Boolean, kind == schema.Decimal && c.kind.Floating():
		return c.convertText([]byte(schema.Format(from, v)))
	case kind.Floating() && !c.kind.Floating() && schema.AsDouble(v) == 0 && math.Signbit(schema.AsDouble(v)):
		return errors.New("it would lose its sign")
	}
	return c.cast(arr, i)
}

func (c *Column) convertText(text []byte) error {
	if len(text) == 0 {
		return literal.ErrSyntax
	} else if len(literal.Trim(text)) < len(text) {
		return errors.New("it would lose the spaces around it")
	}
	if n := (literal.Number{}); families[c.kind] == schema.Long && n.Read(text, &c.hint.Style) == nil {
		if bytes.IndexByte(text, ',') >= 0 {
			return errors.New("its comma may be a decimal separator")
		}
		if err := n.CheckKept(c.kind, &c.hint.Style); err != nil {
			return err
		}
		if c.kind.Floating() && !n.Fits(8*c.width) {
			return literal.ErrInexact
		}
	}
	if err := c.parse(text, &c.hint.Style); err != nil || !c.retyping.key || schema.KindOf(c.retyping.from) != schema.String {
		return err
	}
	// Of the spellings of a key only one is taken, so that two keys cannot become the same.
	if v, err := schema.ParseValue(c.field.Type, string(text), nil); err != nil || schema.Format(c.field.Type, v) != string(text) {
		return errors.New("a key column converts only from the spelling that scan prints, as two spellings could become one key")
	}
	return nil
}
