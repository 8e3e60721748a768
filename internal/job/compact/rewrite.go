package compact

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
	"github.com/nilas-io/nilas/internal/store"
)

// RowMapSuffix ends the name of a row map's file.
const RowMapSuffix = ".rowmap"

// newRowMaps returns a stash for row maps, what that leaves of b, and a function that frees both.
func newRowMaps(b *budget.Budget) (maps *budget.Stash, rest *budget.Budget, release func()) {
	const enough = 4 << 20 // most maps are never read
	part := b.Split(min(b.Limit()/128, enough))
	maps, rest = part.Stash(part.Limit()), b.Rest()
	return maps, rest, func() {
		maps.Close()
		part.Close()
		rest.Close()
	}
}

// Run writes the task's outputs and its row map, for another process to commit. If it fails, it leaves no file.
// progress hears of the bytes read so far, and of those to read.
func (t *Task) Run(ctx context.Context, s store.Store, b *budget.Budget, progress func(done, total int64)) (*Result, error) {
	settings, err := props.ForWrite(t.Properties)
	if err != nil {
		return nil, err
	}
	rowMap := settings.FilePath(t.Location, "", uuid.NewString()+RowMapSuffix)
	used, err := catalog.StorageOf(ctx, s, rowMap)
	if err != nil {
		return nil, err
	}
	maps, b, release := newRowMaps(b)
	defer release()
	result, err := t.rewrite(ctx, s, b, maps, merge.SumProgress(t.TotalSize, progress))
	if err != nil {
		return nil, err
	}
	if result.Encryption = used.Encryption(); result.origin == nil {
		return result, nil
	}
	result.RowMap = rowMap
	if err := result.origin.Save(ctx, s, result.RowMap); err != nil {
		return nil, write.Discard(ctx, s, result.Outputs, err)
	}
	result.origin = nil
	return result, nil
}

// withLineage returns the columns of a table's new files.
func withLineage(sc *iceberg.Schema, formatVersion int) *iceberg.Schema {
	if formatVersion < 3 {
		return sc
	}
	return iceberg.NewSchema(sc.ID, append(sc.Fields(), schema.Lineage(sc)...)...)
}

func (t *Task) columns() *iceberg.Schema {
	return withLineage(t.Sources[0].Split.Table.Schema, t.FormatVersion)
}

// runner is a task that is being run.
type runner struct {
	*Task
	config write.Config
	// reader holds the delete files. It is nil if there are none.
	reader *scan.Reader
	files  []*merge.File
	// resolving is held while a file is read for its equality deletes, which may take all the reader's memory.
	resolving sync.Mutex
}

// rewrite writes the task's outputs, and keeps its row map in maps. If it fails, it leaves no file. progress is as
// merge.Task's.
func (t *Task) rewrite(ctx context.Context, s store.Store, b *budget.Budget, maps *budget.Stash, progress func(read, more int64)) (*Result, error) {
	endTurn, err := merge.AwaitTurn(ctx, b.Threads())
	if err != nil {
		return nil, err
	}
	defer endTurn()
	b = b.Rest()
	defer b.Close()
	r := &runner{Task: t, config: write.Config{
		Schema: t.columns(), Spec: t.Spec, Order: t.Order, Location: t.Location, Props: t.Properties,
		Compaction: true, Store: s, Budget: b, Progress: progress,
	}}
	var rows int64
	var splits []scan.Split
	deletes := false
	for _, source := range t.Sources {
		for i, f := range source.Split.Files {
			one := source.Split
			one.Files = one.Files[i : i+1]
			input := r.input(one, source.Hints[i])
			if t.FormatVersion > 1 {
				input.Origin = rowmap.Input(maps, len(r.files), f.Rows)
			}
			r.files, splits = append(r.files, input), append(splits, one)
			rows, deletes = rows+f.Rows, deletes || len(f.Deletes) > 0
		}
	}
	// The reader keeps a quarter of its share for delete files, all along. The rest it uses only while
	// the merge opens or sorts files, which leaves room for that.
	reading := b.Limit() / 5 * 2
	if deletes {
		cache := b.Split(reading / 4)
		if reading -= reading / 4; t.Repartition {
			r.reader, r.config.Budget = scan.NewReaderIn(s, b.Split(reading), cache), b.Rest()
		} else {
			r.config.Budget = b.Rest()
			r.reader = scan.NewReaderIn(s, r.config.Budget.Split(reading), cache)
		}
		defer r.reader.Close()
		stash := b.Stash(0)
		defer stash.Close()
		if err := r.resolveTogether(ctx, splits, stash); err != nil {
			return nil, err
		}
	}
	writeAll := r.merge
	if t.Repartition {
		writeAll = r.repartition
	}
	task := merge.Task{Files: r.files, Store: s, Progress: progress, CopyPages: t.CopyPages}
	outputs, stats, err := writeAll(ctx, task)
	if err != nil {
		return nil, err
	}

	result := &Result{Header: t.Header, Inputs: t.inputs(), Outputs: outputs, Decoded: stats.Sorted, Restarts: stats.Restarts, origin: stats.Origin}
	result.Kind = resultKind
	for i := range outputs {
		result.Rows += outputs[i].Rows
	}
	live := task.Origin()
	if n := result.Rows; n > rows || n < rows && !deletes || live != nil && (n != live.Len() || n != result.origin.Len()) {
		return nil, write.Discard(ctx, s, outputs, fmt.Errorf("%d rows were written for the %d of %s and the other inputs", n, rows, r.files[0].Path))
	}
	return result, nil
}

func (r *runner) input(split scan.Split, hint Hint) *merge.File {
	f, c := split.Files[0], split.Table
	input := &merge.File{
		Path: f.Path, Size: f.Size, Rows: f.Rows, Sorted: hint.Sorted, Bounds: hint.Bounds, Groups: hint.Groups,
		Mapping: c.Mapping, Retyped: c.Retyped, Constants: c.Constants, Counters: read.Lineage(f.FirstRowID, f.Sequence),
	}
	if len(f.Deletes) > 0 {
		input.NeedsData = slices.ContainsFunc(f.Deletes, func(n int) bool { return len(c.Deletes[n].EqualityIDs) > 0 })
		input.Deleted = dropping(input, func(ctx context.Context, data *io.SectionReader) (*roaring64.Bitmap, error) {
			if !input.NeedsData {
				return r.reader.Deleted(ctx, split, nil)
			}
			r.resolving.Lock()
			defer r.resolving.Unlock()
			return r.reader.Deleted(ctx, held(split, data), data)
		})
	}
	return input
}

// held returns the split of one file with the size that the file proved to have.
func held(split scan.Split, data *io.SectionReader) scan.Split {
	f := split.Files[0]
	f.Size, f.Length = data.Size(), data.Size()
	split.Files = []scan.File{f}
	return split
}

func (r *runner) merge(ctx context.Context, task merge.Task) (outputs []schema.DataFile, stats merge.Stats, err error) {
	merger, files, err := write.Open(r.config)
	if err != nil {
		return nil, stats, err
	}
	keys, err := clusterKeys(r.Properties, r.Order, r.config.Schema)
	if err != nil {
		return nil, stats, err
	}
	files.Prefix = write.ClusterPrefix(keys.SourceIDs())
	if task.Output = files.Output(r.Partition); len(keys.Fields) > 0 {
		stats, err = merger.Cluster(ctx, r.config.Budget, task, keys)
	} else {
		stats, err = merger.Merge(ctx, r.config.Budget, task)
	}
	outputs, err = files.Finish(ctx, err)
	return outputs, stats, err
}

func (r *runner) repartition(ctx context.Context, task merge.Task) (outputs []schema.DataFile, stats merge.Stats, err error) {
	config := r.config
	fetching := config.Budget.Split(config.Budget.Limit() / 3)
	config.Budget, config.Origin = config.Budget.Rest(), task.Origin()
	w, err := write.New(config)
	if err != nil {
		return nil, stats, err
	}
	defer w.Abort()
	add := func(batch arrow.RecordBatch) error { return w.Write(ctx, batch) }
	if err := seq.Each(task.Batches(ctx, config.Schema, fetching), add); err != nil {
		return nil, stats, err
	}
	outputs, err = w.Close(ctx)
	return outputs, merge.Stats{Sorted: len(task.Files), Origin: w.Origin()}, err
}
