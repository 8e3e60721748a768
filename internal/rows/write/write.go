// Package write turns Arrow batches into a table's data files: partitioned, sorted, and rolled by size and by rows. A
// Writer keeps to its budget by spilling, and makes no file before Close, so a failed write leaves none behind.
package write

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Config describes the table, and what writing to it may use.
type Config struct {
	Schema   *iceberg.Schema
	Spec     iceberg.PartitionSpec
	Order    schema.SortOrder
	Location string
	Props    iceberg.Properties
	// Compaction selects compaction's row cap instead of the one for new rows.
	Compaction bool
	// Placed means that the rows are in partitions of Spec already, and stay there even if a transform overflowed.
	Placed bool

	Store  store.Store
	Budget *budget.Budget
	// Progress, if set, follows the merge of spilled rows, as merge.Task's does.
	Progress func(read, more int64)
	// Origin, if set, says where all the rows that will be written come from. Writer.Origin then tells where they went.
	Origin *rowmap.Rows
	// Outputs, if set, says what takes a partition's files instead of Store. Close then returns none and Origin is of no
	// use, which lets the writer take any number of partitions within its budget.
	Outputs func(schema.Partition) merge.Output
	// Unwritten are further columns, which follow those of Schema in each batch. They only choose a row's partition.
	// Props must keep the schema's order of columns.
	Unwritten []iceberg.NestedField
	// Habits lets each file reuse the choices of encoding and compression that earlier ones made. That speeds up the
	// writing of many small files, but their sizes vary a little from run to run.
	Habits bool
}

// Open returns the two halves of writing, for a caller whose rows are not in batches.
func Open(config Config) (*merge.Merger, *Files, error) {
	settings, err := props.ForWrite(config.Props)
	if err != nil {
		return nil, nil, err
	}
	rowCap := settings.RowCap
	if config.Compaction {
		rowCap = settings.CompactRowCap
	}
	merger, err := merge.New(config.Schema, config.Order, settings, rowCap)
	if err == nil && config.Habits {
		merger.FormHabits()
	}
	return merger, &Files{config: config, settings: settings, id: uuid.New()}, err
}

// Writer holds rows in memory and, whenever that is full, spills each partition's as a sorted run.
// Files are made only by Close, so a partition's are full and do not overlap, however its rows arrived.
//
// Until Close it lends the memory that it does not hold, and spills to lend more.
type Writer struct {
	merger     *merge.Merger
	files      *Files
	partitions *partitioner
	// layout is that of the buffer, which has the unwritten columns too.
	layout *column.Layout
	buffer *column.Buffer
	budget *budget.Budget
	spill  merge.Spill
	// origin says where the rows that the buffer has been given came from.
	origin *rowmap.Rows
	// pooled holds the runs of the pools, and those of the excess rows. restoring is set once the pools come back.
	pools, excess [pools]pool
	pooled        *budget.Stash
	restoring     bool
	feeder

	// lender guards the writer, because a borrower may spill the buffer on its own goroutine. That spill runs under
	// ctx, the context of the latest Write. err is the first error of a Write or of such a spill.
	lender *budget.Lender
	ctx    context.Context
	err    error
}

// New returns a writer, or refuses a table that it cannot write. The caller ends it with Close or Abort.
func New(config Config) (*Writer, error) {
	merger, files, err := Open(config)
	if err != nil {
		return nil, err
	}
	w := &Writer{merger: merger, files: files, layout: merger.Layout(), origin: config.Origin}
	if len(config.Unwritten) > 0 {
		all := iceberg.NewSchema(0, append(config.Schema.Fields(), config.Unwritten...)...)
		if w.layout, err = column.NewLayout(all, config.Order, false); err != nil {
			return nil, err
		}
	}
	w.buffer = merge.NewBuffer(w.layout, 0)
	if w.partitions, err = newPartitioner(w.layout, config); err != nil {
		return nil, err
	}
	w.budget = config.Budget.Split(config.Budget.Limit())
	if config.Outputs != nil {
		w.lanes = merger.NewLanes(w.budget, w.budget.Limit()/flightShare)
		w.feeding, w.fed = w.lanes != nil, merge.NewBuffer(w.layout, 0)
	}
	w.lender = w.budget.Lend(leastMemory, func(room int64) {
		if w.err == nil {
			w.err = w.spillBuffer(w.ctx, room, false)
		}
		w.buffer.Reset()
	})
	return w, nil
}

// forWriting is how much of room the buffer has to leave for writing its rows.
func (w *Writer) forWriting(room int64) int64 {
	return min(room/5*2, int64(w.budget.Threads()+2)*(16<<20)+32<<20)
}

// Write copies a batch in the canonical Arrow form of the schema. After an error, only Abort is of use.
func (w *Writer) Write(ctx context.Context, batch arrow.RecordBatch) (err error) {
	w.lender.Use(func(room int64) int64 {
		if w.ctx, w.err = ctx, cmp.Or(w.err, ctx.Err()); w.err == nil {
			// The lanes are parked before the buffer spills, so the two never need their memory at once.
			w.buffer.SetLimit(max(room-max(w.forWriting(room), w.laneMemory(room)), 0))
			w.err = w.buffer.Add(batch, func() error { return w.spillBuffer(ctx, room, false) })
		}
		if w.err == nil {
			w.err = w.feedIfDue(ctx, room)
		}
		if err = w.err; err != nil {
			return room
		}
		return w.buffer.Size()/3*5 + w.laneMemory(room) // Writing the rows takes two thirds as much again.
	})
	return err
}

// spillBuffer makes runs of the buffer's rows. If they are the last, it writes the files of the partitions that have
// no others.
func (w *Writer) spillBuffer(ctx context.Context, room int64, last bool) error {
	buffered, err := w.buffered()
	if err == nil && !last {
		err = w.stopFeeding()
	}
	for i := 0; i < len(buffered) && err == nil; i++ {
		err = buffered[i].leaveLane()
	}
	if err != nil {
		return err
	}
	var jobs []job
	if !w.restoring && (!last || slices.ContainsFunc(w.pools[:], pool.used)) {
		jobs = w.poolSmall(buffered)
	}
	jobs = append(jobs, w.setAside(&w.excess, w.partitions.takeExcess())...)
	if last && !w.restoring {
		for _, p := range w.partitions.all {
			p.output = w.files.Output(p.values)
		}
	}
	for _, p := range buffered {
		switch {
		case len(p.rows) == 0:
		case last && len(p.runs) == 0:
			jobs = append(jobs, w.writeWhole(p, p.rows))
		default:
			for rows := range slices.Chunk(p.rows, w.runRows(p)) {
				jobs = append(jobs, w.addRun(p, rows))
			}
		}
		p.rows = nil
	}
	memory := w.forWriting(room)
	if last && len(jobs) == 1 {
		// What the buffer has left unused lets the file be open while its rows are encoded.
		memory = max(memory, min(room-w.buffer.Size(), memory+2*store.WriterMemory))
	}
	return w.sideBySide(ctx, memory, writeMemory, jobs)
}

// writeWhole returns the job that writes a partition whose rows are all in the buffer.
func (w *Writer) writeWhole(p *partition, rows []column.Row) job {
	return func(ctx context.Context, b *budget.Budget) error {
		err := w.merger.Write(ctx, b, w.buffer, rows, p.output)
		if err == nil {
			p.origin, err = merge.Trace(w.origin, w.buffer, rows)
		}
		return err
	}
}

// addRun returns the job that makes a partition's next run.
func (w *Writer) addRun(p *partition, rows []column.Row) job {
	at := len(p.runs)
	p.runs = append(p.runs, sort.Run{})
	return func(ctx context.Context, b *budget.Budget) (err error) {
		run := &p.runs[at]
		if *run, err = w.merger.Spill(ctx, b, w.buffer, rows, &w.spill); err == nil {
			run.Origin, err = merge.Trace(w.origin, w.buffer, rows)
		}
		return err
	}
}

// runRows returns the length of a partition's next runs. Sorting picks rows from all over a run, which is far faster
// in one that the processor's caches cover. So runs are short, as long as they are few enough to merge at once.
func (w *Writer) runRows(p *partition) int {
	const quickRun, fewRuns = 20 << 20, 32
	if len(w.files.config.Order.Fields) == 0 || len(p.runs) >= fewRuns {
		return len(p.rows)
	}
	size := float64(w.buffer.Footprint()) * float64(len(p.rows)) / float64(w.buffer.Len())
	return (len(p.rows)-1)/min(max(int(size/quickRun), 1), fewRuns) + 1
}

// Close writes the files, which are durable when it returns. If it fails, it leaves none.
func (w *Writer) Close(ctx context.Context) ([]schema.DataFile, error) {
	defer w.Abort()
	room := w.lender.Close()
	if w.err != nil {
		return nil, w.err
	}
	if err := w.feedLast(ctx, room); err != nil {
		return nil, err
	}
	return w.files.Finish(ctx, w.writeFiles(ctx, room-w.laneMemory(room)))
}

func (w *Writer) writeFiles(ctx context.Context, room int64) error {
	if err := w.spillBuffer(ctx, room, true); err != nil {
		return err
	}
	w.buffer.Reset()
	if err := w.writePools(ctx, room); err != nil {
		return err
	}
	w.buffer.Reset()
	var jobs []job
	for _, p := range w.partitions.all {
		if p.lane != nil {
			jobs = append(jobs, w.finishLane(p))
		}
		if len(p.runs) == 0 {
			continue
		}
		task := merge.Task{Runs: p.runs, Output: p.output, Progress: w.files.config.Progress}
		jobs = append(jobs, func(ctx context.Context, b *budget.Budget) error {
			stats, err := w.merger.Merge(ctx, b, task)
			p.origin = stats.Origin
			return err
		})
	}
	if err := w.sideBySide(ctx, room, mergeMemory, jobs); err != nil {
		return err
	}
	return w.writeExcess(ctx, room)
}

// Origin says where the rows of the files that Close returned came from, with the files laid end to end.
func (w *Writer) Origin() *rowmap.Rows {
	origins := make([]*rowmap.Rows, len(w.partitions.all))
	for i, p := range w.partitions.all {
		origins[i] = p.origin
	}
	return rowmap.Join(origins...)
}

// Abort frees the writer's memory and spill file. It does not touch files that Close returned.
func (w *Writer) Abort() {
	w.lender.Close()
	w.buffer.Reset()
	w.spill.Close()
	w.closeLanes()
	if w.pooled != nil {
		w.pooled.Close()
	}
	w.budget.Close()
}

// The least memory with which a partition is written from the buffer, and merged from runs.
const (
	writeMemory = 20 << 20
	mergeMemory = 48 << 20
)

// leastMemory is what the writer never lends, so that it can go on however long a loan lasts.
const leastMemory = 8 << 20

type job func(context.Context, *budget.Budget) error

// buffered deals the buffer's rows out, and returns the partitions that got any.
func (w *Writer) buffered() ([]*partition, error) {
	err := w.partitions.deal(w.buffer)
	return slices.DeleteFunc(slices.Clone(w.partitions.all), func(p *partition) bool { return len(p.rows) == 0 }), err
}

// sideBySide runs as many jobs at once as can each have least bytes of memory. One that finds its share too small,
// which is before it has output anything, runs again alone.
func (w *Writer) sideBySide(ctx context.Context, memory, least int64, jobs []job) error {
	b := w.budget.Split(memory)
	defer b.Close()
	n := max(1, min(int64(len(jobs)), int64(4*b.Threads()), b.Limit()/least))
	needs := slices.Repeat([]int64{b.Limit() / n}, len(jobs))
	return b.SideBySide(ctx, needs, func(ctx context.Context, i int, share *budget.Budget) error { return jobs[i](ctx, share) })
}
