package debezium

import "github.com/nilas-io/nilas/internal/rows/source/columns"

// rename applies the Renaming to a row or a key, in place.
func (d *Decoder) rename(image object) object {
	if len(d.Renaming) == 0 {
		return image
	}
	names := make([]string, len(image))
	for i, m := range image {
		names[i] = string(m.name)
	}
	kept := image[:0]
	for i, name := range d.Renaming.Apply(names) {
		if name != columns.Ignored {
			kept = append(kept, member{[]byte(name), image[i].value})
		}
	}
	return kept
}

// renameType applies the Renaming to the schema of a row or a key, which may be nil.
func (d *Decoder) renameType(t *connectType) {
	if len(d.Renaming) == 0 || t == nil {
		return
	}
	t.Fields = columns.Renamed(d.Renaming, t.Fields, func(f **connectType) *string { return &(*f).Field })
	t.byName = map[string]*connectType{}
	for _, f := range t.Fields {
		t.byName[f.Field] = f
	}
}
