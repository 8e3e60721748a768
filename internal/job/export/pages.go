package export

import (
	"context"
	"io"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// wholeFiles are Parquet files that are exported whole, by partition.
type wholeFiles struct {
	store       store.Store
	groups      []*group
	byKey       map[string]*group
	rows, bytes int64
}

type group struct {
	partition schema.Partition
	files     []*merge.File
	bytes     int64
}

func (w *wholeFiles) add(p schema.Partition, f *merge.File) {
	g := w.byKey[p.Key()]
	if g == nil {
		g = &group{partition: p}
		w.groups, w.byKey[p.Key()] = append(w.groups, g), g
	}
	g.files, g.bytes = append(g.files, f), g.bytes+f.Size
	w.rows, w.bytes = w.rows+f.Rows, w.bytes+f.Size
}

// mergeFiles stages the rows of each partition as a compaction would, and returns how many the files have.
func (t *target) mergeFiles(ctx context.Context, whole *wholeFiles) (int64, error) {
	merger, _, err := write.Open(t.writing())
	if err != nil {
		return 0, err
	}
	b := t.Budget.Rest()
	defer b.Close()
	needs := make([]int64, len(whole.groups))
	for i, g := range whole.groups {
		needs[i] = merge.Need(g.bytes)
	}
	progress := merge.SumProgress(whole.bytes, func(done, total int64) { t.Opener.Progress("merging", done, total) })
	return whole.rows, b.SideBySide(ctx, needs, func(ctx context.Context, i int, share *budget.Budget) error {
		endTurn, err := merge.AwaitTurn(ctx, b.Threads())
		if err != nil {
			return err
		}
		defer endTurn()
		// A merge may fail after some files and run again, so they count only at its end.
		var (
			mu    sync.Mutex
			files []file
		)
		g, names := whole.groups[i], t.newSeries()
		output := func(ctx context.Context, position int, fill func(io.Writer) (schema.DataFile, error)) error {
			f, err := names.put(ctx, position, fill)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				files = append(files, f)
			}
			return err
		}
		task := merge.Task{Files: g.files, Store: whole.store, Output: output, CopyPages: true, Progress: progress}
		if _, err := merger.Merge(ctx, share, task); err != nil {
			return err
		}
		return t.keep(g.partition, files...)
	})
}
