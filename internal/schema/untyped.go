package schema

import (
	"github.com/apache/iceberg-go"
)

// Untyped is the comment of a field that was added from an input in which it had no value but null, [] or {}. Its type,
// a string or a list of strings, only holds its place until a value shows the real one.
const Untyped = "added before any value showed its type"

// Settle returns a copy of fields in which the comment Untyped is removed from each field, at any depth, for whose id
// settled is true.
func Settle(fields []iceberg.NestedField, settled func(id int) bool) []iceberg.NestedField {
	return EditFields(fields, func(f *iceberg.NestedField) {
		if f.Doc == Untyped && settled(f.ID) {
			f.Doc = ""
		}
	})
}
