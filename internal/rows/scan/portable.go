package scan

import (
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// portable returns sc as a split carries it: without write defaults, and with the numbers in its initial defaults as
// strings. As JSON numbers, large ones would be rounded when the split is decoded.
func portable(sc *iceberg.Schema) *iceberg.Schema {
	fields := schema.EditFields(sc.Fields(), func(f *iceberg.NestedField) {
		f.InitialDefault, f.WriteDefault = quoteNumbers(f.InitialDefault), nil
	})
	return iceberg.NewSchemaWithIdentifiers(sc.ID, sc.IdentifierFieldIDs, fields...)
}

func quoteNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		return value.String()
	case []any:
		list := make([]any, len(value))
		for i, v := range value {
			list[i] = quoteNumbers(v)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, v := range value {
			object[key] = quoteNumbers(v)
		}
		return object
	default:
		return value
	}
}
