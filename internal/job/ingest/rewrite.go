package ingest

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// rewrite copies all the table's rows with the initial defaults of the schema filled, and commits them with the
// target's columns. It serves format version 2, whose schemas cannot hold an initial default.
func (t *Target) rewrite(ctx context.Context, filled *iceberg.Schema, b *budget.Budget) error {
	files, err := t.copyRows(ctx, filled, b)
	if err != nil {
		return err
	}
	res, err := commit.Snapshot(ctx, t.Table, t.guarded(commit.Change{
		Operation: commit.Overwrite, Added: files, RemoveWhere: []*filter.Filter{nil}, Schema: t.Columns, Properties: t.newProperties(),
	}))
	if err != nil && !errors.Is(err, errs.ErrCommitUnknown) {
		paths := make([]string, len(files))
		for i := range files {
			paths[i] = files[i].Path
		}
		t.Table.Discard(ctx, paths...)
	}
	if err != nil {
		return err
	}
	// A table without files has nothing to commit here. It gets its new columns with its first rows.
	if !res.Empty() {
		t.Table, t.Columns, t.retyped, t.Altered = res.Table, res.Table.Schema(), nil, true
	}
	return nil
}

func (t *Target) copyRows(ctx context.Context, filled *iceberg.Schema, b *budget.Budget) ([]schema.DataFile, error) {
	m := t.Table.Metadata
	at, err := scan.At(t.Table, scan.Version{})
	if err != nil {
		return nil, err
	}
	q, err := scan.Bind(filled, scan.Selection{}, nil)
	if err != nil {
		return nil, err
	}
	reading := b.Split(b.Limit() / 3)
	defer reading.Close()
	writing := b.Rest()
	defer writing.Close()
	reader := scan.NewReader(t.Table.Store, reading)
	defer reader.Close()
	w, err := write.New(write.Config{
		Schema: t.Columns, Spec: t.Table.Spec(), Order: t.Table.Order(), Location: m.Location(), Props: m.Properties(), Store: t.Table.Store, Budget: writing,
	})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	rows := reader.All(ctx, at, q, func(int64) {})
	if err := seq.Each(rows, func(batch arrow.RecordBatch) error { return w.Write(ctx, batch) }); err != nil {
		return nil, err
	}
	return w.Close(ctx)
}
