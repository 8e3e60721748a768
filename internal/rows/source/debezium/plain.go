package debezium

import (
	"github.com/apache/iceberg-go"
)

// Type is a type of Kafka Connect outside a change event, such as that of a field in a flattened one. It is safe for
// concurrent use.
type Type struct {
	from *connectType
	to   *target
}

// ParseType reads a schema as Kafka Connect's JSON converter writes it.
func ParseType(schema []byte) (*Type, error) {
	from, err := parseType(schema)
	if err != nil {
		return nil, err
	}
	return &Type{from, newTarget(iceberg.NestedField{Type: from.iceberg()}, "", nil)}, nil
}

// Iceberg returns the type of a new column.
func (t *Type) Iceberg() iceberg.Type { return t.to.Type }

// AppendPlain adds a value of Kafka Connect's JSON as plain JSON spells it for that column. A value that the type cannot
// mean is added as it is, for the column to refuse.
func (t *Type) AppendPlain(dst, value []byte) []byte {
	var d Decoder
	if out, err := d.appendValue(dst, value, t.from, t.to); err == nil {
		return out
	}
	return append(dst, value...)
}
