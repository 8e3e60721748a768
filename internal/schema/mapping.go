package schema

import (
	"slices"

	"github.com/apache/iceberg-go"
)

// ExtendMapping returns a copy of a name mapping in which fields are also known by their present names. A name that
// already leads to another field stays with it, so that the files which rely on it are read as before.
// Entries keep their places, and new ones come last.
func ExtendMapping(mapping iceberg.NameMapping, fields []iceberg.NestedField) iceberg.NameMapping {
	mapping = slices.Clone(mapping)
	taken, places := map[string]bool{}, map[int]int{}
	for i, m := range mapping {
		for _, name := range m.Names {
			taken[name] = true
		}
		if m.FieldID != nil {
			places[*m.FieldID] = i
		}
	}
	for _, f := range fields {
		i, mapped := places[f.ID]
		if !mapped && taken[f.Name] {
			continue
		}
		if !mapped {
			i, mapping = len(mapping), append(mapping, iceberg.MappedField{FieldID: &f.ID})
		}
		if !taken[f.Name] {
			mapping[i].Names = append(slices.Clip(mapping[i].Names), f.Name)
		}
		mapping[i].Fields = ExtendMapping(mapping[i].Fields, Children(f.Type))
	}
	return mapping
}
