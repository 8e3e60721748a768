package props

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// NameMapping returns a table's name mapping, or nil if it has none.
func NameMapping(p iceberg.Properties) (mapping iceberg.NameMapping, err error) {
	if text, ok := p[NameMappingKey]; ok {
		if err := json.Unmarshal([]byte(text), &mapping); err != nil {
			return nil, errs.Invalid("table property %s is not a name mapping: %w", NameMappingKey, err)
		}
	}
	return mapping, nil
}

// ExtendedMapping returns the property to set when a table's schema changes, so that files without field ids which
// are adopted from then on can use the new names. It is nil if the table has no mapping, or one that needs no change.
func ExtendedMapping(p iceberg.Properties, old, next *iceberg.Schema) (iceberg.Properties, error) {
	mapping, err := NameMapping(p)
	if err != nil || mapping == nil {
		return nil, err
	}
	before, errBefore := json.Marshal(mapping)
	after, errAfter := json.Marshal(onlyNew(mapping, schema.ExtendMapping(mapping, next.Fields()), old))
	if err := errors.Join(errBefore, errAfter); err != nil || string(after) == string(before) {
		return nil, err
	}
	return iceberg.Properties{NameMappingKey: string(after)}, nil
}

// onlyNew takes out of extended the columns that existed but were not mapped. Adopted files read as null in them, and
// must go on doing so.
func onlyNew(mapping, extended iceberg.NameMapping, old *iceberg.Schema) iceberg.NameMapping {
	for i, m := range mapping {
		extended[i].Fields = onlyNew(m.Fields, extended[i].Fields, old)
	}
	added := slices.DeleteFunc(extended[len(mapping):], func(m iceberg.MappedField) bool {
		_, existed := old.FindFieldByID(*m.FieldID)
		return existed
	})
	return extended[:len(mapping)+len(added)]
}
