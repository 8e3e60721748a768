package scan

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/records"
	"github.com/nilas-io/nilas/internal/schema"
)

// The reserved ids of the metadata columns that no file stores.
const (
	fileID     = 2147483646
	positionID = 2147483645
)

// FileColumn holds the path of each row's data file.
var FileColumn = iceberg.NestedField{ID: fileID, Name: "_file", Type: iceberg.PrimitiveTypes.String}

// PositionColumn holds each row's position in its data file.
var PositionColumn = iceberg.NestedField{ID: positionID, Name: "_pos", Type: iceberg.PrimitiveTypes.Int64}

// metadataColumns are optional because files lack them.
var metadataColumns = []iceberg.NestedField{
	FileColumn,
	PositionColumn,
	iceberg.RowID(),
	iceberg.LastUpdatedSequenceNumber(),
}

// inherits tells whether a column is filled in where the file has null, so that its statistics say too little.
func inherits(id int) bool { return id == positionID || iceberg.IsMetadataColumn(id) }

// inherit fills in a batch's positions and, in a file that has been given row ids, its row lineage.
func inherit(batch records.Batch, f *File) arrow.RecordBatch {
	columns := slices.Clone(batch.Columns())
	for i := range columns {
		switch id, _ := schema.FieldID(batch.Schema().Field(i)); {
		case id == positionID:
			columns[i] = fillNulls(columns[i], batch.First, 1)
		case id == iceberg.RowIDFieldID && f.FirstRowID != nil:
			columns[i] = fillNulls(columns[i], *f.FirstRowID+batch.First, 1)
		case id == iceberg.LastUpdatedSequenceNumberFieldID && f.FirstRowID != nil:
			columns[i] = fillNulls(columns[i], f.Sequence, 0)
		}
	}
	return array.NewRecordBatch(batch.Schema(), columns, batch.NumRows())
}

// fillNulls puts first + step*i in each null row i of a column of longs.
func fillNulls(column arrow.Array, first, step int64) arrow.Array {
	stored := column.(*array.Int64)
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.Reserve(stored.Len())
	for i, v := range stored.Int64Values() {
		if stored.IsNull(i) {
			v = first + step*int64(i)
		}
		b.UnsafeAppend(v)
	}
	return b.NewArray()
}
