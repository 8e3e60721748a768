package ingest

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// storedDefaults returns the columns' defaults by field id. An event from before its source table gained a required
// column may arrive at any time, and then needs that column's default. A table property keeps the defaults, so that
// this works in every format version.
func storedDefaults(t *catalog.Table) map[int]string {
	var stored map[int]string
	if json.Unmarshal([]byte(t.Metadata.Properties()[props.DefaultsKey]), &stored) != nil {
		return map[int]string{}
	}
	latest, retypes := map[int]string{}, props.RetypesOf(t.Metadata.Properties())
	for id, text := range stored {
		latest[retypes.Latest(id)] = text
	}
	return latest
}

func storedWidened(t *catalog.Table) (ids []int) {
	if json.Unmarshal([]byte(t.Metadata.Properties()[props.WidenedKey]), &ids) != nil {
		return nil
	}
	return ids
}

// Widened returns the ids of the doubles that the source of change events has widened from floats.
func (t *Target) Widened() []int { return t.widened }

// newProperties returns the table properties that store the defaults and the widened columns, if they have changed.
func (t *Target) newProperties() iceberg.Properties {
	properties := iceberg.Properties{}
	set := func(key string, value any) {
		text, _ := json.Marshal(value) // numbers and strings always encode
		properties[key] = string(text)
	}
	if !maps.Equal(t.defaults, storedDefaults(t.Table)) {
		set(props.DefaultsKey, t.defaults)
	}
	if !slices.Equal(t.widened, storedWidened(t.Table)) {
		set(props.WidenedKey, t.widened)
	}
	return properties
}

// EventColumns returns Columns with a write default for each that earlier change events or Avro records lack.
func (t *Target) EventColumns() *iceberg.Schema {
	return withDefaults(t.Columns, t.defaults, func(f *iceberg.NestedField) *any { return &f.WriteDefault })
}

// withDefaults sets one of the two defaults of some top-level columns, in the form that table metadata has.
func withDefaults(sc *iceberg.Schema, texts map[int]string, which func(*iceberg.NestedField) *any) *iceberg.Schema {
	fields := sc.Fields()
	for i, f := range fields {
		text, has := texts[f.ID]
		if _, err := schema.ParseValue(f.Type, text, nil); !has || err != nil {
			continue
		}
		if value, ok := schema.DefaultOf(f.Type, text); ok {
			*which(&fields[i]) = value
		}
	}
	return iceberg.NewSchemaWithIdentifiers(sc.ID, sc.IdentifierFieldIDs, fields...)
}
