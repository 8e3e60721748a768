package compact

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Target is what a task needs to know of the table that it writes for.
type Target struct {
	// Schema ends with the row lineage columns in a table that has them.
	Schema     *iceberg.Schema
	Order      schema.SortOrder
	Location   string
	Properties iceberg.Properties
}

func newTarget(t *catalog.Table, fileSize int64) Target {
	target := Target{Schema: t.Schema(), Order: t.Order(), Location: t.Metadata.Location(), Properties: iceberg.Properties{}}
	maps.Copy(target.Properties, t.Metadata.Properties())
	if fileSize > 0 {
		target.Properties["write.target-file-size-bytes"] = strconv.FormatInt(fileSize, 10)
	}
	if t.Metadata.Version() >= 3 {
		target.Schema = iceberg.NewSchema(t.Schema().ID, append(t.Schema().Fields(), iceberg.RowID(), iceberg.LastUpdatedSequenceNumber())...)
	}
	return target
}

func (t Target) config(spec iceberg.PartitionSpec) write.Config {
	return write.Config{Schema: t.Schema, Spec: spec, Order: t.Order, Location: t.Location, Props: t.Properties, Compaction: true}
}

// Task is everything that it takes to rewrite a group, but for how to reach the storage.
type Task struct {
	Target
	// Spec and Partition are the outputs'. With Repartition, each row goes where the spec puts it.
	Spec        iceberg.PartitionSpec
	Partition   schema.Partition
	Repartition bool
	// Splits list the inputs whole, a split for each of their partitions.
	Splits []scan.Split
	// Hints are by path.
	Hints map[string]Hint
}

// Hint is what a manifest says of an input beyond what reading it takes. Its fields are merge.File's.
type Hint struct {
	Sorted bool
	Bounds schema.ColumnStats
	Groups int
}

// Result is what a task wrote.
type Result struct {
	Files []schema.DataFile
	merge.Stats
}

func (p *Plan) task(g *Group) (*Task, error) {
	t := &Task{Target: p.target, Spec: p.table.Spec(), Repartition: g.Repartition, Hints: map[string]Hint{}}
	if !g.Repartition {
		t.Spec, t.Partition = *p.table.Metadata.PartitionSpecByID(g.files[0].SpecID), g.files[0].Partition
	}
	query, err := p.table.Bind(scan.Selection{}, nil)
	if err != nil {
		return nil, err
	}
	for _, partition := range byPartition(g.files) {
		// The split of one file with every delete has the context for all.
		first := scan.Task{Entry: manifest.Entry{File: partition[0].DataFile}}
		pieces, positions := make([]scan.File, len(partition)), map[int]int{}
		for i, f := range partition {
			pieces[i] = scan.File{Path: f.Path, Size: f.Size, Length: f.Size, Rows: f.Rows, Sequence: f.sequence, FirstRowID: f.FirstRowID}
			for _, n := range f.deletes {
				if _, ok := positions[n]; !ok {
					positions[n], first.Deletes = len(first.Deletes), append(first.Deletes, p.deletes[n])
				}
				pieces[i].Deletes = append(pieces[i].Deletes, positions[n])
			}
			hint := Hint{Sorted: f.SortOrderID != nil && *f.SortOrderID == t.Order.ID}
			if len(f.Columns) > 0 {
				hint.Bounds = f.Columns[0]
			}
			if !slices.Contains(g.Reasons, All) {
				hint.Groups = f.groups
			}
			t.Hints[f.Path] = hint
		}
		one, err := p.table.Split(query, first)
		if err != nil {
			return nil, err
		}
		split := scan.NewSplit(one.Partition, pieces)
		split.Table = one.Table
		t.Splits = append(t.Splits, split)
	}
	return t, nil
}

// runner is a task that is being run.
type runner struct {
	*Task
	store store.Store
	query *scan.Query
	// reader holds the delete files, and decodes the inputs that the merge cannot take as they are.
	reader   *scan.Reader
	inputs   []*merge.File
	splits   map[string]scan.Split
	progress func(read, more int64)
	// resolving is held while a file is read for its equality deletes, which may take all the reader's memory.
	resolving sync.Mutex
}

// Run writes the task's outputs. If it fails, it leaves none. progress is as merge.Task's.
func (t *Task) Run(ctx context.Context, s store.Store, b *budget.Budget, progress func(read, more int64)) (result Result, err error) {
	r := &runner{Task: t, store: s, splits: map[string]scan.Split{}, progress: progress}
	if r.query, err = scan.Bind(t.Schema, scan.Selection{}, nil); err != nil {
		return result, err
	}
	var rows int64
	deletes := false
	for _, split := range t.Splits {
		for i, f := range split.Files {
			one := split
			one.Files = split.Files[i : i+1]
			r.inputs, r.splits[f.Path] = append(r.inputs, r.input(one)), one
			rows, deletes = rows+f.Rows, deletes || len(f.Deletes) > 0
		}
	}
	// The reader keeps a quarter of its share for delete files, all along. The rest it uses only while
	// the merge opens or decodes files, which leaves room for that.
	reading := b.Limit() / 5 * 2
	r.reader = scan.NewReader(s, b.Share(reading))
	defer r.reader.Close()
	if t.Repartition {
		b = b.Share(b.Limit() - reading)
	} else if deletes {
		b = b.Share(b.Limit() - reading/4)
	}
	config := t.config(t.Spec)
	config.Store, config.Budget, config.Progress = s, b, progress
	if t.Repartition {
		result, err = r.repartition(ctx, config)
	} else {
		result, err = r.merge(ctx, config)
	}
	if err != nil {
		return Result{}, err
	}

	var written int64
	for _, f := range result.Files {
		written += f.Rows
	}
	if written > rows || written < rows && !deletes {
		return Result{}, write.Discard(ctx, s, result.Files, fmt.Errorf("%d rows were written for the %d of %s and the other inputs", written, rows, r.inputs[0].Path))
	}
	return result, nil
}

func (r *runner) input(split scan.Split) *merge.File {
	f, c := split.Files[0], split.Table
	hint := r.Hints[f.Path]
	input := &merge.File{Path: f.Path, Size: f.Size, Rows: f.Rows, Sorted: hint.Sorted, Bounds: hint.Bounds, Groups: hint.Groups}
	input.NotNull = func(id int) bool {
		column, _ := c.Schema.FindFieldByID(id)
		return column.InitialDefault != nil || c.Constants[id] != nil || len(schema.Children(column.Type)) > 0 && len(c.Constants) > 0
	}
	if f.FirstRowID != nil {
		input.Lineage = &merge.Lineage{FirstRowID: *f.FirstRowID, SequenceNumber: f.Sequence}
	}
	if len(f.Deletes) > 0 {
		input.NeedsData = slices.ContainsFunc(f.Deletes, func(n int) bool { return len(c.Deletes[n].EqualityIDs) > 0 })
		input.Deleted = func(ctx context.Context, data *io.SectionReader) (*roaring64.Bitmap, error) {
			if !input.NeedsData {
				return r.reader.Deleted(ctx, split, nil)
			}
			r.resolving.Lock()
			defer r.resolving.Unlock()
			return r.reader.Deleted(ctx, held(split, data), data)
		}
	}
	return input
}

func (r *runner) decode(ctx context.Context, f *merge.File, data *io.SectionReader) scan.Batches {
	return r.reader.ReadHeld(ctx, r.query, held(r.splits[f.Path], data), data)
}

// held returns the split of one file with the size that the file proved to have.
func held(split scan.Split, data *io.SectionReader) scan.Split {
	f := split.Files[0]
	f.Size, f.Length = data.Size(), data.Size()
	split.Files = []scan.File{f}
	return split
}

func (r *runner) merge(ctx context.Context, config write.Config) (result Result, err error) {
	merger, files, err := write.Open(config)
	if err != nil {
		return result, err
	}
	result.Stats, err = merger.Merge(ctx, config.Budget, merge.Task{
		Files: r.inputs, Store: r.store, Decode: r.decode, Output: files.Output(r.Partition), Progress: r.progress,
	})
	result.Files, err = files.Finish(ctx, err)
	return result, err
}

func (r *runner) repartition(ctx context.Context, config write.Config) (result Result, err error) {
	fetching := config.Budget.Share(config.Budget.Limit() / 8)
	config.Budget = config.Budget.Share(config.Budget.Limit() - fetching.Limit())
	w, err := write.New(config)
	if err != nil {
		return result, err
	}
	defer w.Abort()
	task := merge.Task{Files: r.inputs, Store: r.store, Decode: r.decode, Progress: r.progress}
	for batch, err := range task.Rows(ctx, fetching) {
		if err == nil {
			err = w.Write(ctx, batch)
		}
		if err != nil {
			return result, err
		}
	}
	result.Decoded = len(r.inputs)
	result.Files, err = w.Close(ctx)
	return result, err
}
