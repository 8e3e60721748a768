package columns

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

var errCast = errors.New("no lossless cast")

// appendArrow adds value i of an array of any type that the column can hold without loss.
func (c *Column) appendArrow(arr arrow.Array, i int) *Error {
	switch a := arr.(type) {
	case *array.Null:
		return c.AppendNull()
	case *array.RunEndEncoded:
		return c.appendArrow(a.Values(), a.GetPhysicalIndex(i))
	case array.ExtensionArray:
		if _, isFlag := a.(*extensions.Bool8Array); isFlag && c.variant != nil && a.IsValid(i) {
			return c.appendVariantArrow(a, i) // Its storage would become a number.
		}
		return c.appendArrow(a.Storage(), i)
	}
	if arr.IsNull(i) {
		return c.AppendNull()
	}
	if c.retyping != nil {
		return c.appendRetyped(arr, i)
	}
	if a, ok := arr.(*array.Dictionary); ok {
		return c.appendArrow(a.Dictionary(), a.GetValueIndex(i))
	} else if c.variant != nil {
		return c.castVariant(arr, i)
	}
	switch a := arr.(type) {
	case *array.Struct:
		if c.kind == structKind {
			return c.castStruct(a, i)
		}
	case array.ListLike:
		if c.kind == listKind || c.kind == mapKind && a.DataType().ID() == arrow.MAP {
			return c.castList(a, i)
		}
	}
	err := c.cast(arr, i)
	if err == nil {
		return nil
	}
	if errors.Is(err, errCast) {
		err = fmt.Errorf("the input's type is %s, which does not convert to %s without loss", arr.DataType(), schema.TypeName(c.field.Type))
	}
	return c.refuse([]byte(ValueText(arr, i)), err)
}

// ValueText is ValueStr, except that a time outside the day, such as 24:00:00, does not wrap around.
func ValueText(arr arrow.Array, i int) string {
	var v int64
	text := arr.ValueStr(i)
	switch a := arr.(type) {
	case *array.Time32:
		v = int64(a.Value(i))
	case *array.Time64:
		v = int64(a.Value(i))
	default:
		return text
	}
	unit := arr.DataType().(arrow.TemporalWithUnit).TimeUnit()
	if hours := v / perSecond(unit) / 3600; v >= 0 && hours < 1000 {
		return fmt.Sprintf("%02d%s", hours, text[2:])
	}
	return fmt.Sprintf("%d%s", v, unit)
}

func (c *Column) castStruct(a *array.Struct, i int) *Error {
	m := c.members
	if t := a.DataType().(*arrow.StructType); m.boundType != arrow.DataType(t) {
		m.bound, m.boundType = m.bound[:0], nil
		for _, f := range t.Fields() {
			field, err := m.Find(f.Name)
			if err != nil {
				return c.unknown(f.Name, err)
			}
			m.bound = append(m.bound, field)
		}
		m.boundType = t
	}
	for from, to := range m.bound {
		child := c.children[to]
		if child.n > c.n {
			return &Error{Column: child.path, Err: errTwice}
		}
		child.voidTo(c.n)
		if err := child.appendArrow(a.Field(from), i); err != nil {
			return err
		}
	}
	return c.endStruct()
}

func (c *Column) castList(a array.ListLike, i int) *Error {
	values := [2]arrow.Array{a.ListValues()}
	if entries, ok := a.(*array.Map); ok && c.kind == mapKind {
		values = [2]arrow.Array{entries.Keys(), entries.Items()}
	}
	start, end := a.ValueOffsets(i)
	for j := int(start); j < int(end); j++ {
		for k, child := range c.children {
			if err := child.appendArrow(values[k], j); err != nil {
				return err
			}
		}
	}
	return c.endList()
}

func (c *Column) cast(arr arrow.Array, i int) error {
	switch a := arr.(type) {
	case *array.Boolean:
		if c.kind == schema.Boolean {
			c.appendBool(a.Value(i))
			return nil
		}
	case *array.Int8:
		return c.castInt(int64(a.Value(i)))
	case *array.Int16:
		return c.castInt(int64(a.Value(i)))
	case *array.Int32:
		return c.castInt(int64(a.Value(i)))
	case *array.Int64:
		return c.castInt(a.Value(i))
	case *array.Uint8:
		return c.castInt(int64(a.Value(i)))
	case *array.Uint16:
		return c.castInt(int64(a.Value(i)))
	case *array.Uint32:
		return c.castInt(int64(a.Value(i)))
	case *array.Uint64:
		return c.castExact(strconv.FormatUint(a.Value(i), 10))
	case *array.Float16:
		return c.castFloat(float64(schema.HalfFloat(a.Value(i).Uint16())), 32)
	case *array.Float32:
		return c.castFloat(float64(a.Value(i)), 32)
	case *array.Float64:
		return c.castFloat(a.Value(i), 64)
	case *array.Decimal32:
		return c.castDecimal(big.NewInt(int64(a.Value(i))), a.DataType())
	case *array.Decimal64:
		return c.castDecimal(big.NewInt(int64(a.Value(i))), a.DataType())
	case *array.Decimal128:
		return c.castDecimal(a.Value(i).BigInt(), a.DataType())
	case *array.Decimal256:
		return c.castWide(a.Value(i).BigInt(), a.DataType())
	case *array.Duration:
		return c.castDuration(int64(a.Value(i)), a.DataType().(*arrow.DurationType).Unit)
	case *array.MonthInterval:
		return c.castInterval(int32(a.Value(i)), 0, 0)
	case *array.DayTimeInterval:
		return c.castInterval(0, a.Value(i).Days, int64(a.Value(i).Milliseconds)*1e6)
	case *array.MonthDayNanoInterval:
		return c.castInterval(a.Value(i).Months, a.Value(i).Days, a.Value(i).Nanoseconds)
	case *array.Date32:
		return c.castMoment(literal.At(int64(a.Value(i))*86400, 1, false))
	case *array.Date64:
		return c.castMoment(literal.At(int64(a.Value(i)), 1e3, false))
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		if c.zoned || slices.Contains([]string{"", "UTC", "Etc/UTC", "+00:00"}, t.TimeZone) {
			return c.castMoment(literal.At(int64(a.Value(i)), perSecond(t.Unit), t.TimeZone != ""))
		}
	case *array.Time32:
		return c.castTime(int64(a.Value(i)), a.DataType().(*arrow.Time32Type).Unit)
	case *array.Time64:
		return c.castTime(int64(a.Value(i)), a.DataType().(*arrow.Time64Type).Unit)
	case interface{ Value(int) string }:
		text := a.Value(i)
		return c.castString(unsafe.Slice(unsafe.StringData(text), len(text)))
	case interface{ Value(int) []byte }:
		return c.castBytes(a.Value(i))
	}
	return errCast
}

func perSecond(unit arrow.TimeUnit) int64 { return 1e9 / int64(unit.Multiplier()) }

func (c *Column) castInt(v int64) error {
	switch {
	case c.kind == schema.Int || c.kind == schema.Long:
		return c.appendInt(v)
	case c.kind.Floating() && v < 1<<53 && v > -1<<53:
		return c.castFloat(float64(v), 64)
	}
	return c.castExact(strconv.FormatInt(v, 10))
}

func (c *Column) castFloat(v float64, bits int) error {
	switch {
	case c.kind == schema.Float && float64(float32(v)) != v && !math.IsNaN(v):
		return literal.ErrInexact
	case c.kind.Floating():
		c.appendFloat(v)
		return nil
	case v == math.Trunc(v):
		return c.castExact(strconv.FormatFloat(v, 'f', 0, 64))
	}
	return c.castExact(strconv.FormatFloat(v, 'e', -1, bits))
}

func (c *Column) castDecimal(unscaled *big.Int, t arrow.DataType) error {
	return c.castExact(unscaled.String() + "e" + strconv.Itoa(-int(t.(arrow.DecimalType).GetScale())))
}

// castWide adds a decimal that may have more digits than any of Iceberg's, and so is also taken as text.
func (c *Column) castWide(unscaled *big.Int, t arrow.DataType) error {
	if c.kind == schema.String {
		return c.castBytes([]byte(plainDecimal(unscaled, int(t.(arrow.DecimalType).GetScale()))))
	}
	err := c.castDecimal(unscaled, t)
	if errors.Is(err, literal.ErrRange) || errors.Is(err, literal.ErrInexact) {
		return errs.Errorf("%s cannot hold it; give the column another decimal type, or string, with {Schema}", schema.TypeName(c.field.Type))
	}
	return err
}

// castExact adds the number that text spells, which a float must hold to the last bit.
func (c *Column) castExact(text string) error {
	switch c.kind {
	case schema.Int, schema.Long, schema.Decimal:
		return c.parseNumber([]byte(text), &literal.Plain)
	case schema.Float, schema.Double:
		if n, ok := new(big.Rat).SetString(text); ok {
			if v, exact := n.Float64(); exact {
				return c.castFloat(v, 64)
			}
		}
		return literal.ErrInexact
	default:
		return errCast
	}
}

func (c *Column) castMoment(m literal.Moment) error {
	if c.kind != schema.Date && c.kind != schema.Timestamp && c.kind != schema.TimestampNs {
		return errCast
	}
	return c.appendMoment(&m)
}

func (c *Column) castTime(v int64, unit arrow.TimeUnit) error {
	if c.kind != schema.Time {
		return errCast
	}
	m := literal.At(v, perSecond(unit), false)
	m.Truncate(&c.hint.Style)
	micros, err := m.Local(schema.Time.PerSecond())
	if err == nil && !validTime(micros) {
		err = literal.ErrRange
	}
	if err == nil {
		c.append64(micros)
	}
	return err
}

// castString parses text only for a UUID, a date or a time. It refuses text for a number, since "007" would lose its
// zeros.
func (c *Column) castString(b []byte) error {
	switch c.kind {
	case schema.UUID, schema.Date, schema.Time, schema.Timestamp, schema.TimestampNs:
		return c.parse(b, &c.hint.Style)
	default:
		return c.castBytes(b)
	}
}

func (c *Column) castBytes(b []byte) error {
	switch c.kind {
	case schema.Other:
		if err := c.checkOpaque(b); err != nil {
			return err
		}
		fallthrough
	case schema.String, schema.Binary:
		if c.kind == schema.String && !utf8.Valid(b) {
			return errUTF8
		}
		if len(c.data)+len(b) > math.MaxInt32 {
			return errors.New("the column holds more than 2 GiB in one batch; pass smaller batches")
		}
	case schema.Fixed, schema.UUID:
		if len(b) != c.width {
			return fmt.Errorf("it has %d bytes, and %s has %d", len(b), schema.TypeName(c.field.Type), c.width)
		}
	default:
		return errCast
	}
	c.appendValue(b)
	return nil
}
