package deletes

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// KeySchema returns the columns that the equality deletes among files compare, or nil if there are none.
// Each has its type in the first of schemas that has it, so list the schema being read first and the
// others newest first: deletes still apply after their column is dropped.
func KeySchema(files []schema.DataFile, schemas ...*iceberg.Schema) (*iceberg.Schema, error) {
	var fields []iceberg.NestedField
	seen := map[int]bool{}
	for _, file := range files {
		for _, id := range file.EqualityIDs {
			if seen[id] || file.Content != iceberg.EntryContentEqDeletes {
				continue
			}
			seen[id] = true
			var found []iceberg.NestedField
			for _, sc := range schemas {
				if found = schema.Narrow(sc.Fields(), []int{id}); found != nil {
					break
				}
			}
			if found == nil {
				return nil, errs.Invalid("%s deletes rows by field %d, which none of the table's schemas has", file.Path, id)
			}
			fields = graft(fields, found[0])
		}
	}
	if fields == nil {
		return nil, nil
	}
	return iceberg.NewSchema(0, fields...), nil
}

// graft adds f, a chain of structs down to one key, to fields. A dropped column may share its name with
// a newer one and is absent from newer files, so every field is optional and is named by its id too.
func graft(fields []iceberg.NestedField, f iceberg.NestedField) []iceberg.NestedField {
	i := slices.IndexFunc(fields, func(other iceberg.NestedField) bool { return other.ID == f.ID })
	inner, isStruct := f.Type.(*iceberg.StructType)
	if i < 0 {
		f.Name, f.Required = fmt.Sprintf("%s#%d", f.Name, f.ID), false
		if isStruct {
			f.Type = &iceberg.StructType{}
		}
		i, fields = len(fields), append(fields, f)
	}
	if isStruct {
		children := schema.Children(fields[i].Type)
		for _, child := range inner.FieldList {
			children = graft(children, child)
		}
		fields[i].Type = &iceberg.StructType{FieldList: children}
	}
	return fields
}

// required makes fields such that reading fails if a file lacks one.
func required(fields []iceberg.NestedField) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		f := &fields[i]
		f.Required, f.InitialDefault = true, nil
		if parent, ok := f.Type.(*iceberg.StructType); ok {
			f.Type = &iceberg.StructType{FieldList: required(parent.FieldList)}
		}
	}
	return fields
}
