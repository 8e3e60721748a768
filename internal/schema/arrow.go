package schema

import (
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
)

// FieldIDKey is the key of an Arrow field's metadata that holds its Iceberg id.
const FieldIDKey = "PARQUET:field_id"

// FieldID returns the Iceberg id of an Arrow field, if it has one.
func FieldID(f arrow.Field) (int, bool) {
	text, _ := f.Metadata.GetValue(FieldIDKey)
	id, err := strconv.Atoi(text)
	return id, err == nil && id >= 0
}

// ToArrow returns the canonical Arrow form of a schema, which every batch inside Nilas has.
func ToArrow(sc *iceberg.Schema) (*arrow.Schema, error) {
	fields, err := arrowFields(sc.Fields())
	if err != nil {
		return nil, err
	}
	return arrow.NewSchema(fields, nil), nil
}

// ArrowField returns the canonical Arrow form of a field, with ids at every depth.
func ArrowField(f iceberg.NestedField) (arrow.Field, error) {
	t, err := ArrowType(f.Type)
	if err != nil {
		return arrow.Field{}, fmt.Errorf("column %q: %w", f.Name, err)
	}
	id := arrow.NewMetadata([]string{FieldIDKey}, []string{strconv.Itoa(f.ID)})
	return arrow.Field{Name: f.Name, Type: t, Nullable: !f.Required, Metadata: id}, nil
}

func arrowFields(fields []iceberg.NestedField) ([]arrow.Field, error) {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		var err error
		if out[i], err = ArrowField(f); err != nil {
			return nil, err
		}
	}
	return out, nil
}

var arrowTypes = map[Kind]arrow.DataType{
	Boolean: arrow.FixedWidthTypes.Boolean,
	Int:     arrow.PrimitiveTypes.Int32,
	Long:    arrow.PrimitiveTypes.Int64,
	Float:   arrow.PrimitiveTypes.Float32,
	Double:  arrow.PrimitiveTypes.Float64,
	Date:    arrow.FixedWidthTypes.Date32,
	Time:    arrow.FixedWidthTypes.Time64us,
	String:  arrow.BinaryTypes.String,
	UUID:    extensions.NewUUIDType(),
	Binary:  arrow.BinaryTypes.Binary,
}

// ArrowType returns the canonical Arrow form of a type.
func ArrowType(t iceberg.Type) (arrow.DataType, error) {
	switch t := t.(type) {
	case iceberg.DecimalType:
		return &arrow.Decimal128Type{Precision: int32(t.Precision()), Scale: int32(t.Scale())}, nil
	case iceberg.FixedType:
		return &arrow.FixedSizeBinaryType{ByteWidth: t.Len()}, nil
	case iceberg.TimestampType:
		return &arrow.TimestampType{Unit: arrow.Microsecond}, nil
	case iceberg.TimestampTzType:
		return &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}, nil
	case iceberg.TimestampNsType:
		return &arrow.TimestampType{Unit: arrow.Nanosecond}, nil
	case iceberg.TimestampTzNsType:
		return &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}, nil
	case iceberg.VariantType:
		return ArrowVariant, nil
	case iceberg.GeometryType, iceberg.GeographyType, iceberg.UnknownType:
		return arrow.BinaryTypes.Binary, nil
	case iceberg.NestedType:
		children, err := arrowFields(t.Fields())
		if err != nil {
			return nil, err
		}
		switch t.(type) {
		case *iceberg.ListType:
			return arrow.ListOfField(children[0]), nil
		case *iceberg.MapType:
			return arrow.MapOfFields(children[0], children[1]), nil
		}
		return arrow.StructOf(children...), nil
	}
	if dt, ok := arrowTypes[KindOf(t)]; ok {
		return dt, nil
	}
	return nil, errs.Unsupported("the type %v is not supported", t)
}

// ValueAt copies row i of a canonical primitive array into dst. It returns nil for a null.
func ValueAt(dst []byte, arr arrow.Array, i int) Value {
	if arr.IsNull(i) {
		return nil
	}
	switch arr := arr.(type) {
	case *array.Boolean:
		return BoolValue(dst, arr.Value(i))
	case *array.Int32:
		return IntValue(dst, arr.Value(i))
	case *array.Date32:
		return IntValue(dst, int32(arr.Value(i)))
	case *array.Int64:
		return LongValue(dst, arr.Value(i))
	case *array.Time64:
		return LongValue(dst, int64(arr.Value(i)))
	case *array.Timestamp:
		return LongValue(dst, int64(arr.Value(i)))
	case *array.Float32:
		return FloatValue(dst, arr.Value(i))
	case *array.Float64:
		return DoubleValue(dst, arr.Value(i))
	case *array.Decimal128:
		return DecimalValue(dst, arr.Value(i))
	case *array.String:
		return BytesValue(dst, arr.Value(i))
	case *array.Binary:
		return BytesValue(dst, arr.Value(i))
	case *array.FixedSizeBinary:
		return BytesValue(dst, arr.Value(i))
	case array.ExtensionArray:
		return ValueAt(dst, arr.Storage(), i)
	}
	panic(fmt.Sprintf("schema: %s is not a canonical primitive type", arr.DataType()))
}

// AppendValue adds v to the builder of a canonical primitive array. The value must have passed through Widen, and a
// uuid or fixed value must have its full length. A null may be added to any builder.
func AppendValue(b array.Builder, v Value) {
	if v == nil {
		b.AppendNull()
		return
	}
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(AsBool(v))
	case *array.Int32Builder:
		b.Append(int32(AsLong(v)))
	case *array.Date32Builder:
		b.Append(arrow.Date32(AsLong(v)))
	case *array.Int64Builder:
		b.Append(AsLong(v))
	case *array.Time64Builder:
		b.Append(arrow.Time64(AsLong(v)))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(AsLong(v)))
	case *array.Float32Builder:
		b.Append(float32(AsDouble(v)))
	case *array.Float64Builder:
		b.Append(AsDouble(v))
	case *array.Decimal128Builder:
		b.Append(AsDecimal(v))
	case *array.StringBuilder:
		b.BinaryBuilder.Append(v)
	case *array.BinaryBuilder:
		b.Append(v)
	case *array.FixedSizeBinaryBuilder:
		b.Append(v)
	case *extensions.UUIDBuilder:
		b.AppendBytes([16]byte(v))
	default:
		panic(fmt.Sprintf("schema: %s is not a canonical primitive type", b.Type()))
	}
}
