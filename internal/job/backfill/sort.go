package backfill

import (
	"context"
	"io"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// scratchProps make one Parquet file that is quick to write and to read once.
var scratchProps = iceberg.Properties{
	"write.target-file-size-bytes":    strconv.FormatInt(math.MaxInt64>>8, 10),
	"write.parquet.compression-codec": "uncompressed",
	"write.parquet.page-size-bytes":   "524288",
	"write.parquet.dict-size-bytes":   "1",
	"write.metadata.metrics.default":  "none",
}

// sorted is rows in a spill file.
type sorted struct {
	schema *iceberg.Schema
	file   *budget.SpillFile
}

// sortRows sorts any number of rows by their first column, as ingest does. fill gives the rows as columns in
// the canonical form of fields, which need no names. The caller closes the result.
func sortRows(ctx context.Context, b *budget.Budget, fields []iceberg.NestedField, fill func(add func([]arrow.Array) error) error) (*sorted, error) {
	order := schema.SortOrder{ID: 1, Fields: []schema.SortField{{SourceID: fields[0].ID, Transform: iceberg.IdentityTransform{}, NullsFirst: true}}}
	named := make([]iceberg.NestedField, len(fields))
	for i, f := range fields {
		named[i] = iceberg.NestedField{ID: f.ID, Name: "c" + strconv.Itoa(i), Type: f.Type, Doc: f.Doc}
	}
	s := &sorted{schema: iceberg.NewSchema(0, named...)}
	form, err := schema.ToArrow(s.schema)
	if err != nil {
		return nil, err
	}
	output := func(_ context.Context, _ int, emit func(io.Writer) (schema.DataFile, error)) (err error) {
		if s.file, err = b.Spill(); err == nil {
			_, err = emit(s.file)
		}
		return err
	}
	w, err := write.New(write.Config{
		Schema: s.schema, Spec: *iceberg.UnpartitionedSpec, Order: order, Props: scratchProps, Budget: b,
		Outputs: func(schema.Partition) merge.Output { return output },
	})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err = fill(func(columns []arrow.Array) error { return w.Write(ctx, array.NewRecordBatch(form, columns, -1)) }); err == nil {
		_, err = w.Close(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *sorted) read(ctx context.Context, b *budget.Budget) scan.Batches {
	return seq.From(func(emit func(arrow.RecordBatch) error) error {
		if s.file == nil {
			return nil
		}
		file, err := read.Open(ctx, read.Spooled("a spill file", s.file, s.file.Size()), b)
		if err != nil {
			return err
		}
		rows := file.Read(ctx, read.Options{Schema: s.schema})
		return seq.Each(rows, func(batch read.Batch) error { return emit(batch.RecordBatch) })
	})
}

func (s *sorted) close() { s.file.Close() }
