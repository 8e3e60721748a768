package schema

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
)

// Narrow returns the fields that have one of ids, inside the structs around them.
func Narrow(fields []iceberg.NestedField, ids []int) []iceberg.NestedField {
	if len(fields) == 0 {
		return nil
	}
	return narrow(fields, slices.Sorted(slices.Values(ids)))
}

func narrow(fields []iceberg.NestedField, sortedIDs []int) (kept []iceberg.NestedField) {
	for _, f := range fields {
		if _, found := slices.BinarySearch(sortedIDs, f.ID); found {
			kept = append(kept, f)
		} else if parent, ok := f.Type.(*iceberg.StructType); ok {
			if children := narrow(parent.FieldList, sortedIDs); children != nil {
				f.Type = &iceberg.StructType{FieldList: children}
				kept = append(kept, f)
			}
		}
	}
	return kept
}

// Locate returns the array of a field outside lists and maps, followed by those of the structs around it,
// or nil if the batch lacks it. The field is null wherever any of them is.
func Locate(batch arrow.RecordBatch, id int) []arrow.Array {
	return locate(batch.Schema().Field, batch.Column, int(batch.NumCols()), id)
}

func locate(field func(int) arrow.Field, column func(int) arrow.Array, n, id int) []arrow.Array {
	for i := range n {
		if own, ok := FieldID(field(i)); ok && own == id {
			return []arrow.Array{column(i)}
		}
		if parent, ok := column(i).(*array.Struct); ok {
			if path := locate(parent.DataType().(*arrow.StructType).Field, parent.Field, parent.NumField(), id); path != nil {
				return append(path, parent)
			}
		}
	}
	return nil
}
