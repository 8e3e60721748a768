package backfill

import (
	"context"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/refill"
	"github.com/nilas-io/nilas/internal/rows/scan"
)

// work is one file on its way to a step.
type work struct {
	*file
	number int
	// name is for the spliced file.
	name string
	// patch is nil if no row of the file has new values.
	patch *patch

	// The rest is set when the file has been filled.
	err error
	refill.Result
	// read is the file as it was read, and readIn the snapshot in which that was.
	read   scan.Task
	readIn int64
}

// fill writes the files that take the place of w's, if its patch changes a row.
func (r *run) fill(ctx context.Context, w *work, b *budget.Budget) (err error) {
	v := r.view.Load()
	task, live := v.tasks[w.File.Path]
	if w.read, w.readIn, w.Result = task, headOf(v.Table.Table), (refill.Result{}); !live {
		w.missed.Store(true)
		return nil
	}
	filler := refill.Filler{Schema: r.targets.table, Fields: r.targets.fields, RowMaps: r.rowMaps, DryRun: r.DryRun}
	w.Result, err = filler.Fill(ctx, v.Table, task, w.name, func(rows scan.Batches, slots []int, emit func([]arrow.Array, []int) error) error {
		return overlay(ctx, rows, w.patch.read(ctx, b), slots, func(batch arrow.RecordBatch, changed []int) error { return emit(batch.Columns(), changed) })
	}, b)
	return err
}

// fragile reports whether another commit can make w's outputs wrong, so that its patch has to be kept.
func (r *run) fragile(w *work) bool {
	return len(w.Outputs) > 0 && (w.Rewritten || r.Table.Metadata.Version() >= 3 && w.read.File.FirstRowID == nil)
}

// stale reports whether w's outputs do not hold for the file as it is now: its rows have been given ids since the
// table was upgraded, or they were moved and a rollback may have taken a delete away. New deletes are carried over.
func (w *work) stale(v *view, now scan.Task) bool {
	if w.read.File.FirstRowID == nil && now.File.FirstRowID != nil {
		return true
	}
	if !w.Rewritten || maps.Equal(deletesOf(now), deletesOf(w.read)) {
		return false
	}
	for s := range v.Metadata.Ancestry(v.Snapshot) {
		if s.SnapshotID == w.readIn {
			return false
		}
	}
	return true
}

func deletesOf(task scan.Task) map[manifest.FileID]bool {
	ids := map[manifest.FileID]bool{}
	for i := range task.Deletes {
		ids[manifest.IDOf(&task.Deletes[i])] = true
	}
	return ids
}
