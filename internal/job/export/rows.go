package export

import (
	"context"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// writeRows stages batches that have all the columns.
func (t *target) writeRows(ctx context.Context, batches scan.Batches) error {
	b := t.Budget.Rest()
	defer b.Close()
	config := t.writing()
	switch {
	case t.Format == sink.Parquet:
		config.Outputs = t.parquetOutput
	case len(t.order.Fields) == 0 && t.partitioned():
		return t.dealText(ctx, b, batches)
	case len(t.order.Fields) == 0:
		return t.writeText(ctx, b, nil, batches)
	default:
		spelling := b.Split(b.Limit() / 3)
		config.Outputs = func(p schema.Partition) merge.Output { return t.textOutput(spelling, p) }
	}
	config.Budget, config.Progress = b.Rest(), merge.SumProgress(0, func(done, total int64) { t.Opener.Progress("merging", done, total) })
	w, err := write.New(config)
	if err != nil {
		return err
	}
	defer w.Abort()
	namedLast, err := t.projection(slices.Concat(t.written.Fields(), t.named))
	if err != nil {
		return err
	}
	if err := seq.Each(batches, func(batch arrow.RecordBatch) error { return w.Write(ctx, namedLast(batch)) }); err != nil {
		return err
	}
	_, err = w.Close(ctx)
	return err
}

// projection returns a function that picks fields from a batch that has all the columns.
func (l *layout) projection(fields []iceberg.NestedField) (func(arrow.RecordBatch) arrow.RecordBatch, error) {
	positions := map[int]int{}
	for i, f := range l.all.Fields() {
		positions[f.ID] = i
	}
	sc, err := schema.ToArrow(iceberg.NewSchema(0, fields...))
	return func(batch arrow.RecordBatch) arrow.RecordBatch {
		columns := make([]arrow.Array, len(fields))
		for i, f := range fields {
			columns[i] = batch.Column(positions[f.ID])
		}
		return array.NewRecordBatch(sc, columns, batch.NumRows())
	}, err
}

func (t *target) parquetOutput(p schema.Partition) merge.Output {
	names := t.newSeries()
	return func(ctx context.Context, position int, fill func(io.Writer) (schema.DataFile, error)) error {
		f, err := names.put(ctx, position, fill)
		if err != nil {
			return err
		}
		return t.keep(p, f)
	}
}
