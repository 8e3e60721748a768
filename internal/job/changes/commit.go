package changes

import (
	"context"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/seq"
)

// commit turns the files that one snapshot changed into its rows.
type commit struct {
	*Log
	*delta
	id    int64
	files *scan.Reader
	emit  func(arrow.RecordBatch) error
}

// side says whether a row left the table or arrived in it.
type side byte

const (
	left side = iota
	arrived
)

// consumer takes rows in the columns of the query.
type consumer func(s side, batch arrow.RecordBatch) error

func (c *commit) run(ctx context.Context, b *budget.Budget) error {
	if c.oneSided() {
		return c.read(ctx, func(s side, batch arrow.RecordBatch) error {
			return c.output(repeat([...]string{left: Delete, arrived: Insert}[s], int(batch.NumRows())), batch.Columns())
		})
	}
	p := newPairer(c, b)
	defer p.close()
	if err := c.read(ctx, p.add); err != nil {
		return err
	}
	return p.finish(ctx)
}

// oneSided reports whether no row that leaves can meet one that arrives.
func (c *commit) oneSided() bool {
	if len(c.added) > 0 {
		return len(c.removed)+len(c.marked) == 0
	}
	// No file was added, so a row can arrive only where a delete file has ceased to apply.
	return !slices.ContainsFunc(c.marked, marked.losesDeletes)
}

// identified reports whether the rows of both sides have their identity. Those from before format version 3 have no row id.
func (c *commit) identified() bool {
	lacksID := func(t scan.Task) bool { return t.File.FirstRowID == nil }
	if c.byRowID {
		return !slices.ContainsFunc(c.removed, lacksID) && !slices.ContainsFunc(c.added, lacksID)
	}
	return len(c.keys) > 0
}

func (c *commit) read(ctx context.Context, consume consumer) error {
	if err := c.readFiles(ctx, left, c.removed, consume); err != nil {
		return err
	}
	for _, m := range c.marked {
		before, err := c.table.Deleted(ctx, c.files, m.before)
		if err != nil {
			return err
		}
		after, err := c.table.Deleted(ctx, c.files, m.after)
		if err != nil {
			return err
		}
		if err := c.readPositions(ctx, left, m.after, roaring64.AndNot(after, before), consume); err != nil {
			return err
		}
		if err := c.readPositions(ctx, arrived, m.after, roaring64.AndNot(before, after), consume); err != nil {
			return err
		}
	}
	return c.readFiles(ctx, arrived, c.added, consume)
}

// readPositions reads chosen rows of a file, deleted or not.
func (c *commit) readPositions(ctx context.Context, s side, task scan.Task, positions *roaring64.Bitmap, consume consumer) error {
	if positions.IsEmpty() {
		return nil
	}
	rows := c.files.ReadPositions(ctx, c.table, c.query, task, positions)
	return seq.Each(rows, func(batch arrow.RecordBatch) error { return consume(s, batch) })
}

// readFiles reads the live rows of whole files.
func (c *commit) readFiles(ctx context.Context, s side, tasks []scan.Task, consume consumer) error {
	rows := c.files.ReadTasks(ctx, c.table, c.query, seq.Of(tasks...), nil)
	return seq.Each(rows, func(batch arrow.RecordBatch) error { return consume(s, batch) })
}

// output emits rows that have the query's columns, or at least those of them that are values.
func (c *commit) output(kinds arrow.Array, values []arrow.Array) error {
	columns := make([]arrow.Array, len(c.sources))
	for i, source := range c.sources {
		switch source {
		case -changeColumn.ID:
			columns[i] = kinds
		case -snapshotColumn.ID:
			columns[i] = repeat(strconv.FormatInt(c.id, 10), kinds.Len())
		default:
			columns[i] = values[source]
		}
	}
	return c.emit(array.NewRecordBatch(c.arrow, columns, int64(kinds.Len())))
}

func repeat(text string, n int) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	b.Reserve(n)
	b.ReserveData(n * len(text))
	for range n {
		b.Append(text)
	}
	return b.NewArray()
}
