package avro

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
)

// This file says what an Avro type is to a table, and what it is to Kafka Connect.

// maxPrecision is that of Iceberg's decimals.
const maxPrecision = 38

// maxFixed is the longest fixed that becomes a column of that type, in which even a null takes so many bytes.
const maxFixed = 1024

var icebergTypes = map[kind]iceberg.Type{
	nullKind: iceberg.UnknownType{}, booleanKind: iceberg.PrimitiveTypes.Bool,
	intKind: iceberg.PrimitiveTypes.Int32, longKind: iceberg.PrimitiveTypes.Int64,
	floatKind: iceberg.PrimitiveTypes.Float32, doubleKind: iceberg.PrimitiveTypes.Float64,
	bytesKind: iceberg.PrimitiveTypes.Binary, uuidKind: iceberg.PrimitiveTypes.UUID,
	dateKind: iceberg.PrimitiveTypes.Date, timeKind: iceberg.PrimitiveTypes.Time,
	localKind: iceberg.PrimitiveTypes.Timestamp, instantKind: iceberg.PrimitiveTypes.TimestampTz,
}

// iceberg returns the type of a new column. What Iceberg has no type for is text.
func (n *node) iceberg() iceberg.Type {
	switch n = n.value(); {
	case n.connect != nil:
		return n.connect.Iceberg()
	case n.kind == bytesKind && n.Size > 0 && n.Size <= maxFixed:
		return iceberg.FixedTypeOf(n.Size)
	case n.kind == decimalKind && n.Precision <= maxPrecision:
		return iceberg.DecimalTypeOf(n.Precision, n.Scale)
	case n.kind == localKind && n.perSecond == 1e9:
		return iceberg.PrimitiveTypes.TimestampNs
	case n.kind == instantKind && n.perSecond == 1e9:
		return iceberg.PrimitiveTypes.TimestampTzNs
	case n.kind == arrayKind:
		return &iceberg.ListType{Element: n.inner.iceberg()}
	case n.kind == mapKind:
		return &iceberg.MapType{KeyType: iceberg.PrimitiveTypes.String, ValueType: n.inner.iceberg()}
	case len(n.members) > 0:
		return &iceberg.StructType{FieldList: n.structFields()}
	case icebergTypes[n.kind] != nil:
		return icebergTypes[n.kind]
	}
	return iceberg.PrimitiveTypes.String
}

// structFields returns the fields of a record, or one for each branch of a union.
func (n *node) structFields() (fields []iceberg.NestedField) {
	n = n.value()
	for _, m := range n.columns() {
		fields = append(fields, iceberg.NestedField{Name: m.name, Type: m.iceberg(), Required: n.kind == recordKind && !m.optional()})
	}
	return fields
}

// Kafka Connect's Avro converter keeps its own types in properties of Avro's.
const (
	nameProperty   = "connect.name"
	connectDecimal = "org.apache.kafka.connect.data.Decimal"
	variableScale  = "io.debezium.data.VariableScaleDecimal"
)

func (n *node) connectName() string {
	name, named := n.Props[nameProperty].(string)
	if !named && n.kind == recordKind {
		return fullName(n.Name, n.Namespace)
	}
	return name
}

// namedByConnect reports whether the type is a single value that Kafka Connect or Debezium has given a name, so that
// package debezium and not Avro says what it means.
func (n *node) namedByConnect() bool {
	switch name := n.connectName(); n.kind {
	case recordKind:
		return name == variableScale
	case arrayKind, mapKind, unionKind, againKind:
		return false
	default:
		return strings.HasPrefix(name, "io.debezium.") || strings.HasPrefix(name, "org.apache.kafka.connect.data.")
	}
}

// connectTypes has Kafka Connect's type for each kind and, for Avro's logical types, the name of one that has their text.
var connectTypes = map[kind][2]string{
	nullKind: {"string"}, booleanKind: {"boolean"}, intKind: {"int32"}, longKind: {"int64"}, floatKind: {"float"}, doubleKind: {"double"},
	stringKind: {"string"}, bytesKind: {"bytes"}, enumKind: {"string"}, againKind: {"string"},
	recordKind: {"struct"}, unionKind: {"struct"}, arrayKind: {"array"}, mapKind: {"map"},

	decimalKind: {"bytes", connectDecimal},
	uuidKind:    {"string", "io.debezium.data.Uuid"},
	dateKind:    {"string", "io.debezium.time.IsoDate"},
	timeKind:    {"string", "io.debezium.time.IsoTime"},
	localKind:   {"string", "io.debezium.time.IsoTimestamp"},
	instantKind: {"string", "io.debezium.time.ZonedTimestamp"},
}

// connectSchema returns the type as Kafka Connect's JSON converter writes it.
func (n *node) connectSchema() []byte {
	text, _ := json.Marshal(n.connectTree()) // It is made of parsed JSON, less the numbers that overflowed.
	return text
}

// eventSchema is connectSchema for a whole key or value. It is read with every message, so an event's has only the row.
func (n *node) eventSchema() []byte {
	only := *n.value()
	if i := slices.IndexFunc(only.members, func(m member) bool { return m.name == "after" }); i >= 0 &&
		slices.ContainsFunc(only.members, func(m member) bool { return m.name == "op" }) {
		only.members = only.members[i : i+1]
	}
	return only.connectSchema()
}

func (n *node) connectTree() map[string]any {
	optional := n.optional()
	n = n.value()
	tree, parameters := map[string]any{"type": connectTypes[n.kind][0], "optional": optional}, map[string]string{}
	if name := connectTypes[n.kind][1]; name != "" {
		tree["name"] = name
	} else if name = n.connectName(); name != "" && n.kind != againKind {
		tree["name"] = name
	}
	given, _ := n.Props["connect.parameters"].(map[string]any)
	for name, value := range given {
		parameters[name] = fmt.Sprint(value)
	}
	if value := n.connectValue(n.Props["connect.default"]); value != nil {
		tree["default"] = value
	}
	switch {
	case n.kind == decimalKind:
		parameters["scale"], parameters["connect.decimal.precision"] = strconv.Itoa(n.Scale), strconv.Itoa(n.Precision)
	case n.kind == arrayKind:
		tree["items"] = n.inner.connectTree()
	case n.kind == mapKind:
		tree["keys"], tree["values"] = map[string]any{"type": "string"}, n.inner.connectTree()
	case len(n.members) > 0:
		var fields []any
		for _, m := range n.columns() {
			field := m.connectTree()
			field["field"], field["optional"] = m.name, n.kind == unionKind || m.optional()
			fields = append(fields, field)
		}
		tree["fields"] = fields
	case n.kind == recordKind:
		tree["type"] = "string"
	}
	if len(parameters) > 0 {
		tree["parameters"] = parameters
	}
	return tree
}

// connectValue respells a default for Kafka Connect's JSON. Avro has a character for each byte, where that has base64.
func (n *node) connectValue(value any) any {
	n = n.value()
	switch value := value.(type) {
	case string:
		if n.kind == bytesKind || n.kind == decimalKind {
			return base64.StdEncoding.EncodeToString(latin1(value))
		}
	case float64:
		if _, err := json.Marshal(value); err != nil {
			return nil
		}
	case map[string]any:
		if n.kind != recordKind {
			return nil
		}
		fields := map[string]any{}
		for _, m := range n.members {
			fields[m.name] = m.connectValue(value[m.name])
		}
		return fields
	case []any:
		return nil // No column takes a nested default.
	}
	return value
}

func latin1(text string) (data []byte) {
	for _, r := range text {
		data = append(data, byte(r))
	}
	return data
}
