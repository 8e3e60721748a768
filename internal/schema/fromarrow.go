package schema

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// FromArrow returns the schema, with fresh ids, of a table for the batches of sc. Narrow and unsigned types are widened,
// a column of nulls is a string, and a fixed-size list of floats is a vector. A duration is a decimal number of seconds,
// and an interval is text.
//
// Iceberg has no decimal of more than 38 digits, no nanosecond time, and no nanosecond timestamp before format
// version 3. These become narrower types, and whoever converts the values must refuse one that would be cut.
func FromArrow(sc *arrow.Schema, formatVersion int) (*iceberg.Schema, error) {
	fields, err := arrowMapping{nanos: formatVersion >= 3, null: iceberg.PrimitiveTypes.String}.fields(sc.Fields(), 0)
	if err != nil {
		return nil, err
	}
	return New(fields)
}

// Declared is FromArrow for one of several files, without ids. Nanoseconds are kept, and a column of nulls has the
// type unknown, since another file may give it a type.
func Declared(fields ...arrow.Field) ([]iceberg.NestedField, error) {
	return arrowMapping{nanos: true, null: iceberg.UnknownType{}}.fields(fields, 0)
}

// arrowMapping says whether timestamps keep nanoseconds, and what Arrow's null type becomes.
type arrowMapping struct {
	nanos bool
	null  iceberg.Type
}

func (m arrowMapping) fields(fields []arrow.Field, depth int) ([]iceberg.NestedField, error) {
	if depth > syntax.MaxDepth {
		return nil, errs.Invalid("nested more than %d levels deep", syntax.MaxDepth)
	}
	out := make([]iceberg.NestedField, len(fields))
	for i, f := range fields {
		t, err := m.typeOf(f.Type, depth)
		if name, _ := f.Metadata.GetValue(extensionNameKey); name == geoArrowName && t == iceberg.PrimitiveTypes.Binary {
			described, _ := f.Metadata.GetValue(extensionMetadataKey)
			t, err = fromGeoArrow(described)
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		out[i] = iceberg.NestedField{Name: f.Name, Type: t, Required: !f.Nullable && f.Type.ID() != arrow.NULL}
		if length := ArrowVectorLength(f.Type); length > 0 {
			out[i].Type = nil
			out[i] = AsVector(out[i], length)
		}
	}
	return out, nil
}

// ArrowVectorLength returns the length of a fixed-size list of floats, or 0.
func ArrowVectorLength(t arrow.DataType) int {
	if extension, ok := t.(arrow.ExtensionType); ok {
		t = extension.StorageType()
	}
	list, ok := t.(*arrow.FixedSizeListType)
	if !ok || list.Len() > MaxVectorLength || list.Elem().ID() != arrow.FLOAT32 && list.Elem().ID() != arrow.FLOAT16 {
		return 0
	}
	return int(list.Len())
}

func (m arrowMapping) typeOf(t arrow.DataType, depth int) (iceberg.Type, error) {
	switch t := t.(type) {
	case arrow.ExtensionType:
		name := t.ExtensionName()
		if name == "arrow.uuid" {
			return iceberg.PrimitiveTypes.UUID, nil
		}
		if extensions.IsVariantExtensionName(name) {
			return iceberg.VariantType{}, nil
		}
		if name == geoArrowName {
			return fromGeoArrow(t.Serialize())
		}
		if strings.HasPrefix(name, "geoarrow.") {
			return nil, errs.Unsupported("the Arrow type %s is not supported: convert the column to %s", name, geoArrowName)
		}
		return m.typeOf(t.StorageType(), depth)
	case *arrow.DictionaryType:
		return m.typeOf(t.ValueType, depth)
	case *arrow.RunEndEncodedType:
		return m.typeOf(t.Encoded(), depth)
	case *arrow.StructType:
		children, err := m.fields(t.Fields(), depth+1)
		return &iceberg.StructType{FieldList: children}, err
	case *arrow.MapType:
		pair, err := m.fields([]arrow.Field{t.KeyField(), t.ItemField()}, depth+1)
		if err != nil {
			return nil, err
		}
		return &iceberg.MapType{KeyType: pair[0].Type, ValueType: pair[1].Type, ValueRequired: pair[1].Required}, nil
	case arrow.ListLikeType:
		element, err := m.fields([]arrow.Field{t.ElemField()}, depth+1)
		if err != nil {
			return nil, err
		}
		return &iceberg.ListType{Element: element[0].Type, ElementRequired: element[0].Required}, nil
	}
	if primitive := m.primitive(t); primitive != nil {
		return primitive, nil
	}
	return nil, errs.Unsupported("Iceberg has no type for the Arrow type %s", t)
}

func (m arrowMapping) primitive(t arrow.DataType) iceberg.Type {
	types := iceberg.PrimitiveTypes
	switch t := t.(type) {
	case *arrow.BooleanType:
		return types.Bool
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Uint8Type, *arrow.Uint16Type:
		return types.Int32
	case *arrow.Int64Type, *arrow.Uint32Type:
		return types.Int64
	case *arrow.Uint64Type:
		return iceberg.DecimalTypeOf(20, 0)
	case *arrow.Float16Type, *arrow.Float32Type:
		return types.Float32
	case *arrow.Float64Type:
		return types.Float64
	case arrow.DecimalType:
		scale := max(int(t.GetScale()), 0)
		precision := scale + max(int(t.GetPrecision())-int(t.GetScale()), 0)
		if precision > maxPrecision {
			// Twenty digits before the point hold any long.
			return iceberg.DecimalTypeOf(maxPrecision, min(scale, max(maxPrecision-(precision-scale), maxPrecision-20)))
		} else if precision >= 1 {
			return iceberg.DecimalTypeOf(precision, scale)
		}
	case *arrow.DurationType:
		return iceberg.DecimalTypeOf(28, 9)
	case *arrow.MonthIntervalType, *arrow.DayTimeIntervalType, *arrow.MonthDayNanoIntervalType:
		return types.String
	case *arrow.NullType:
		return m.null
	case *arrow.Date32Type, *arrow.Date64Type:
		return types.Date
	case *arrow.Time32Type, *arrow.Time64Type:
		return types.Time
	case *arrow.TimestampType:
		plain, zoned := types.Timestamp, types.TimestampTz
		if t.Unit == arrow.Nanosecond && m.nanos {
			plain, zoned = types.TimestampNs, types.TimestampTzNs
		}
		if t.TimeZone != "" {
			return zoned
		}
		return plain
	case *arrow.StringType, *arrow.LargeStringType, *arrow.StringViewType:
		return types.String
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.BinaryViewType:
		return types.Binary
	case *arrow.FixedSizeBinaryType:
		if t.ByteWidth > 0 {
			return iceberg.FixedTypeOf(t.ByteWidth)
		}
	}
	return nil
}

// The keys of a field's metadata that describe an extension type which arrow-go has not been told of.
const (
	extensionNameKey     = "ARROW:extension:name"
	extensionMetadataKey = "ARROW:extension:metadata"
)

// ArrowPeriod stands for pandas' period, which arrow-go does not know. Its values count periods from 1970.
var ArrowPeriod = extensions.NewOpaqueType(arrow.PrimitiveTypes.Int64, "period", "pandas")

// MeantType returns the type of a field, or ArrowPeriod if the field's metadata says that it is one.
func MeantType(f arrow.Field) arrow.DataType {
	if name, _ := f.Metadata.GetValue(extensionNameKey); name == "pandas.period" {
		return ArrowPeriod
	}
	return f.Type
}
