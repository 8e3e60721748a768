package catalog

import (
	"bytes"
	"slices"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// conform corrects the JSON of table metadata where iceberg-go departs from the specification. A quote inside
// a string is escaped, so no user's text can match these patterns.
func conform(data []byte, m table.Metadata) []byte {
	// Java cannot load a table in which a blob of a statistics file has null for its properties.
	if null := []byte(`"properties":null`); bytes.Contains(data, null) {
		data = bytes.ReplaceAll(data, null, []byte(`"properties":{}`))
	}
	if m.Version() > 1 {
		return data
	}
	// Other writers would take zeros for the table's identity, and never give it one.
	if m.TableUUID() == uuid.Nil {
		data = bytes.Replace(data, []byte(`"table-uuid":"`+uuid.Nil.String()+`",`), nil, 1)
	}
	// Version 1 requires the field, also if it is empty.
	if !bytes.Contains(data, []byte(`"partition-spec":[`)) {
		data = slices.Concat([]byte(`{"partition-spec":[],`), data[1:])
	}
	return data
}
