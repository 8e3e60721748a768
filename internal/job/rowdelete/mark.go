package rowdelete

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// mark leaves the cut files in the table and hides their matching rows: with a position delete file for each, or
// from format version 3 on with a deletion vector that replaces its earlier one.
func (j *Job) mark(ctx context.Context, at *scan.Table, f *filter.Filter, cut []scan.Task, r *Removal) error {
	version := at.Metadata.Version()
	if version == 1 {
		return errs.Invalid("table %s asks for merge-on-read deletes, which format version 1 does not have: run alter --format-version 2, or alter --unset write.delete.mode", j.Table.Name)
	}
	position := unclaimed(at.Columns, scan.PositionColumn)
	q, err := scan.Bind(at.Columns, scan.Selection{Select: []string{position.Name}}, nil, position)
	if err != nil {
		return err
	}
	reading := j.Budget.Limit() / 2
	reader := scan.NewReader(at.Store, j.Budget.Share(reading))
	defer reader.Close()
	w, err := write.NewDeletes(j.writing(at, j.Budget.Limit()-reading), version >= 3)
	if err != nil {
		return err
	}
	defer w.Abort(ctx)

	progress, done := j.stage("marking", cut), int64(0)
	for _, task := range cut {
		positions := roaring64.New()
		for batch, err := range reader.ReadTasks(ctx, at, q.Where(f), all([]scan.Task{task}), nil) {
			if err != nil {
				return err
			}
			for _, p := range batch.Column(0).(*array.Int64).Int64Values() {
				positions.Add(uint64(p))
			}
		}
		r.Marked += int64(positions.GetCardinality())
		if version >= 3 {
			// Readers ignore every other position delete of a file that has a vector.
			earlier, err := deletedPositions(ctx, reader, at, q, task)
			if err != nil {
				return err
			}
			positions.Or(earlier)
			for _, d := range task.Deletes {
				if manifest.IsVector(&d) {
					r.Removed = append(r.Removed, d)
				}
			}
		}
		if err := w.Add(ctx, task.File, positions); err != nil {
			return err
		}
		done += task.File.Size
		progress(done)
	}
	r.Added = w.Close()
	return nil
}

func deletedPositions(ctx context.Context, reader *scan.Reader, at *scan.Table, q *scan.Query, task scan.Task) (*roaring64.Bitmap, error) {
	task.Deletes = slices.DeleteFunc(slices.Clone(task.Deletes), func(d schema.DataFile) bool { return d.Content == iceberg.EntryContentEqDeletes })
	split, err := at.Split(q, task)
	if err != nil {
		return nil, err
	}
	return reader.Deleted(ctx, split, nil)
}
