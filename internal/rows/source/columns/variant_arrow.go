package columns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/nilas-io/nilas/internal/schema/variant"
)

// appendVariantArrow adds value i of an array of plain values as a variant of the same shape.
func (c *Column) appendVariantArrow(arr arrow.Array, i int) *Error {
	e := c.variant
	e.Reset(e.Bytes[:0])
	e.keys.Reset()
	err := e.addArrow(arr, i)
	if _, isBytes := arr.(interface{ Value(int) []byte }); isBytes {
		err = errNoVariant(arr.DataType()) // A whole value of bytes may as well be meant as JSON.
	}
	if e.metadata = e.keys.AppendMetadata(e.metadata[:0]); err == nil {
		_, _, err = variant.Check(e.metadata, e.Bytes)
	}
	if err != nil {
		return c.refuse([]byte(ValueText(arr, i)), err)
	}
	return c.appendVariant(e.metadata, e.Bytes)
}

func errNoVariant(t arrow.DataType) error {
	return fmt.Errorf("the input's type %s does not convert to a variant; give the whole value as a string of JSON", t)
}

func (e *variantEncoder) addArrow(arr arrow.Array, i int) error {
	if arr.DataType().ID() == arrow.NULL || arr.IsNull(i) {
		e.Primitive(variant.Null, nil)
		return nil
	}
	switch a := arr.(type) {
	case *array.Dictionary:
		return e.addArrow(a.Dictionary(), a.GetValueIndex(i))
	case *extensions.UUIDArray:
		id := a.Value(i)
		e.Primitive(variant.UUID, id[:])
		return nil
	case *array.Struct:
		if _, _, err := variantAt(a, i); !errors.Is(err, errCast) {
			return errors.New("it has a variant inside it; give the whole value as one variant, or as a string of JSON")
		}
		object := e.Begin()
		for n := range a.NumField() {
			if err := e.addMember(a.DataType().(*arrow.StructType).Field(n).Name, a.Field(n), i); err != nil {
				return err
			}
		}
		return e.EndObject(object)
	case *array.Map:
		keys, ok := a.Keys().(interface{ Value(int) string })
		if !ok {
			return errNoVariant(a.DataType())
		}
		object := e.Begin()
		for j, end := a.ValueOffsets(i); j < end; j++ {
			if err := e.addMember(keys.Value(int(j)), a.Items(), int(j)); err != nil {
				return err
			}
		}
		return e.EndObject(object)
	case array.ListLike:
		list := e.Begin()
		for j, end := a.ValueOffsets(i); j < end; j++ {
			start := len(e.Bytes)
			if err := e.addArrow(a.ListValues(), int(j)); err != nil {
				return err
			}
			e.Member(start, nil, 0)
		}
		e.EndArray(list)
		return nil
	}
	return e.addPrimitive(arr, i)
}

func (e *variantEncoder) addMember(name string, arr arrow.Array, i int) error {
	key, id := e.keys.Add([]byte(name))
	start := len(e.Bytes)
	err := e.addArrow(arr, i)
	e.Member(start, key, id)
	return err
}

func (e *variantEncoder) addPrimitive(arr arrow.Array, i int) error {
	var scratch [8]byte
	switch a := arr.(type) {
	case interface{ Value(int) bool }:
		t := variant.False
		if a.Value(i) {
			t = variant.True
		}
		e.Primitive(t, nil)
	case *array.Int64:
		e.Int(a.Value(i))
	case *array.Int32:
		e.Int(int64(a.Value(i)))
	case *array.Int8, *array.Int16, *array.Uint8, *array.Uint16, *array.Uint32, *array.Uint64:
		return e.addNumber([]byte(a.ValueStr(i)))
	case *array.Float32:
		e.Primitive(variant.Float, binary.LittleEndian.AppendUint32(scratch[:0], math.Float32bits(a.Value(i))))
	case *array.Float64:
		e.Double(a.Value(i))
	case *array.Decimal128:
		t := a.DataType().(*arrow.Decimal128Type)
		if t.Scale < 0 || t.Scale > t.Precision || t.Precision < 1 || t.Precision > variant.MaxDigits || !a.Value(i).FitsInPrecision(t.Precision) {
			return errNoVariant(t)
		}
		e.Decimal(a.Value(i), int(t.Precision), int(t.Scale))
	case *array.Date32:
		e.Primitive(variant.Date, binary.LittleEndian.AppendUint32(scratch[:0], uint32(a.Value(i))))
	case *array.Timestamp:
		return e.addTimestamp(int64(a.Value(i)), a.DataType().(*arrow.TimestampType))
	case interface{ Value(int) string }:
		e.Primitive(variant.String, []byte(a.Value(i)))
	case interface{ Value(int) []byte }:
		e.Primitive(variant.Binary, a.Value(i))
	default:
		return errNoVariant(arr.DataType())
	}
	return nil
}

func (e *variantEncoder) addTimestamp(v int64, t *arrow.TimestampType) error {
	local, zoned, factor := variant.TimestampNs, variant.TimestampTzNs, int64(1)
	if t.Unit != arrow.Nanosecond {
		local, zoned, factor = variant.Timestamp, variant.TimestampTz, 1e6/perSecond(t.Unit)
	}
	if v*factor/factor != v {
		return errors.New("it holds a timestamp that is out of range")
	}
	kind := local
	if t.TimeZone != "" {
		kind = zoned
	}
	e.Primitive(kind, binary.LittleEndian.AppendUint64(nil, uint64(v*factor)))
	return nil
}
