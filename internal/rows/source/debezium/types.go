package debezium

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// connectType is a Kafka Connect schema.
type connectType struct {
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	Field      string            `json:"field"`
	Optional   bool              `json:"optional"`
	Default    json.RawMessage   `json:"default"`
	Parameters map[string]string `json:"parameters"`
	Fields     []*connectType    `json:"fields"`
	Items      *connectType      `json:"items"`
	Keys       *connectType      `json:"keys"`
	Values     *connectType      `json:"values"`

	byName map[string]*connectType
}

const (
	decimalName  = "org.apache.kafka.connect.data.Decimal"
	variableName = "io.debezium.data.VariableScaleDecimal"
)

// temporal is a number that counts days since 1970, or parts of a second since midnight or since 1970.
type temporal struct {
	kind      schema.Kind
	perSecond int64
}

const millis, micros, nanos = 1e3, 1e6, 1e9

var temporals = map[string]temporal{
	"io.debezium.time.Date":                   {kind: schema.Date},
	"io.debezium.time.Time":                   {schema.Time, millis},
	"io.debezium.time.MicroTime":              {schema.Time, micros},
	"io.debezium.time.NanoTime":               {schema.Time, nanos},
	"io.debezium.time.Timestamp":              {schema.Timestamp, millis},
	"io.debezium.time.MicroTimestamp":         {schema.Timestamp, micros},
	"io.debezium.time.NanoTimestamp":          {schema.Timestamp, nanos},
	"org.apache.kafka.connect.data.Date":      {kind: schema.Date},
	"org.apache.kafka.connect.data.Time":      {schema.Time, millis},
	"org.apache.kafka.connect.data.Timestamp": {schema.Timestamp, millis},
}

// isoTypes are strings that end in a Z, although they have no zone.
var isoTypes = map[string]iceberg.Type{
	"io.debezium.time.IsoDate":      iceberg.PrimitiveTypes.Date,
	"io.debezium.time.IsoTime":      iceberg.PrimitiveTypes.Time,
	"io.debezium.time.IsoTimestamp": iceberg.PrimitiveTypes.Timestamp,
}

// plainTypes go by a schema's name, or else by its type. A decimal without a fixed scale fits only a string.
var plainTypes = map[string]iceberg.Type{
	"io.debezium.time.ZonedTimestamp": iceberg.PrimitiveTypes.TimestampTz,
	"io.debezium.time.NanoTimestamp":  iceberg.PrimitiveTypes.TimestampNs,
	"io.debezium.data.Uuid":           iceberg.PrimitiveTypes.UUID,
	variableName:                      iceberg.PrimitiveTypes.String,

	"boolean": iceberg.PrimitiveTypes.Bool,
	"int8":    iceberg.PrimitiveTypes.Int32,
	"int16":   iceberg.PrimitiveTypes.Int32,
	"int32":   iceberg.PrimitiveTypes.Int32,
	"int64":   iceberg.PrimitiveTypes.Int64,
	"float":   iceberg.PrimitiveTypes.Float32,
	"float32": iceberg.PrimitiveTypes.Float32,
	"double":  iceberg.PrimitiveTypes.Float64,
	"float64": iceberg.PrimitiveTypes.Float64,
	"string":  iceberg.PrimitiveTypes.String,
	"bytes":   iceberg.PrimitiveTypes.Binary,
}

func parseType(text []byte) (*connectType, error) {
	t := &connectType{}
	err := json.Unmarshal(text, t)
	if err == nil {
		err = t.index()
	}
	if err != nil {
		return nil, fmt.Errorf("its schema is not one of Kafka Connect: %w", err)
	}
	return t, nil
}

func (t *connectType) index() error {
	if t == nil {
		return errors.New("a nested type is missing")
	}
	var inner []*connectType
	switch t.Type {
	case "struct":
		inner = t.Fields
	case "array":
		inner = []*connectType{t.Items}
	case "map":
		inner = []*connectType{t.Keys, t.Values}
	default:
		if plainTypes[t.Type] == nil {
			return fmt.Errorf("the type %q is unknown", t.Type)
		}
	}
	if _, ok := t.scale(); t.Name == decimalName && !ok {
		return fmt.Errorf("a decimal has the scale %q", t.Parameters["scale"])
	}
	t.byName = map[string]*connectType{}
	for _, f := range inner {
		if err := f.index(); err != nil {
			return err
		}
		t.byName[f.Field] = f
	}
	return nil
}

// field returns nil if t is nil or lacks the field.
func (t *connectType) field(name []byte) *connectType {
	if t == nil {
		return nil
	}
	return t.byName[string(name)]
}

// fieldAt is field for a name that is likely to be at a place.
func (t *connectType) fieldAt(place int, name []byte) *connectType {
	if t != nil && place < len(t.Fields) && t.Type == "struct" && t.Fields[place].Field == string(name) {
		return t.Fields[place]
	}
	return t.field(name)
}

// maxScale is beyond any database's, and bounds the zeros that spell a decimal out.
const maxScale = 1 << 15

func (t *connectType) scale() (int, bool) {
	n, err := strconv.Atoi(t.Parameters["scale"])
	return n, err == nil && n >= -maxScale && n <= maxScale
}

// iceberg returns the type of a new column. Ids are left to the caller.
func (t *connectType) iceberg() iceberg.Type {
	if known := cmp.Or(plainTypes[t.Name], isoTypes[t.Name]); known != nil {
		return known
	}
	if as, ok := temporals[t.Name]; ok {
		return map[schema.Kind]iceberg.Type{
			schema.Date: iceberg.PrimitiveTypes.Date, schema.Time: iceberg.PrimitiveTypes.Time, schema.Timestamp: iceberg.PrimitiveTypes.Timestamp,
		}[as.kind]
	}
	switch {
	case t.Name == decimalName:
		scale, _ := t.scale()
		precision, err := strconv.Atoi(t.Parameters["connect.decimal.precision"])
		if err != nil || precision < 1 {
			precision = 38
		}
		if precision, scale = max(precision-min(scale, 0), scale), max(scale, 0); precision > 38 {
			return iceberg.PrimitiveTypes.String
		}
		return iceberg.DecimalTypeOf(precision, scale)
	case t.Type == "array":
		return &iceberg.ListType{Element: t.Items.iceberg()}
	case t.Type == "map":
		return &iceberg.MapType{KeyType: t.Keys.iceberg(), ValueType: t.Values.iceberg()}
	case t.Type == "struct":
		fields := make([]iceberg.NestedField, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = iceberg.NestedField{Name: f.Field, Type: f.iceberg()}
		}
		return &iceberg.StructType{FieldList: fields}
	}
	return plainTypes[t.Type]
}

// describe returns the columns of a row as the source has them: with their NOT NULL, and with their defaults as text.
func (d *Decoder) describe(row *connectType) *iceberg.StructType {
	described, ok := row.iceberg().(*iceberg.StructType)
	if !ok {
		return nil
	}
	for i, from := range row.Fields {
		f := &described.FieldList[i]
		if f.Required = !from.Optional; isNull(from.Default) || schema.KindOf(f.Type) == schema.Other {
			continue
		}
		value, err := d.appendValue(nil, from.Default, from, newTarget(*f, f.Name, nil))
		if text, quoted := unquote(value); quoted {
			value = text
		}
		if kind := schema.KindOf(f.Type); (kind == schema.Timestamp || kind == schema.TimestampNs) && !schema.Zoned(f.Type) {
			value = bytes.TrimSuffix(value, []byte("Z"))
		}
		if err == nil && !isComputed(from.Default, f.Type) {
			f.InitialDefault = string(value)
		}
	}
	return described
}

// isComputed reports whether a default stands for a function such as now(), for which Debezium gives the type's zero.
// The zero of a number or a string is more often meant.
func isComputed(value []byte, t iceberg.Type) bool {
	kinds := []schema.Kind{schema.Date, schema.Time, schema.Timestamp, schema.TimestampNs, schema.UUID}
	return slices.Contains(kinds, schema.KindOf(t)) && isZero(value)
}
