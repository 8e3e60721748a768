// Package write is the one Parquet writer.
//
// Rows reach a leaf's ColumnWriter as pages, from a buffer of Arrow batches or from other files. The writer gathers
// them into pages of its own, in any order, and builds their dictionaries and statistics. A Draft holds the finished
// row groups until a FileWriter emits them, so columns can be written one after another however long they are.
//
// Every column must get exactly the rows that Draft.Begin has planned, and a file's chunks always lie in the order of
// its schema.
package write

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
)

// Draft is a series of row groups, written one column at a time in any order of columns. Their compressed
// pages wait in memory or in a spill file until a FileWriter emits them.
type Draft struct {
	layout  *column.Layout
	options *Options
	budget  *budget.Budget
	stash   *budget.Stash
	holds   int64
	// borrowed is set if the stash is not the draft's to close.
	borrowed bool
	// groups from begun on are being written.
	groups []*Group
	begun  int

	// slots bounds the number of pages in flight, and room their size, in units of Options.PageBytes.
	slots  chan struct{}
	room   *semaphore.Weighted
	units  int64
	failed atomic.Pointer[error]
	// alone is set if pages are sealed on the goroutine that builds them.
	alone bool
	// flow is set if pages go straight to a file.
	flow *flow
}

// Group is a row group of a Draft.
type Group struct {
	Rows   int64
	chunks []chunk
	// sent is set if a flow has written the pages, and they have only their lengths left.
	sent bool
}

// maxDraftMemory is where a draft starts to spill, whatever its budget. Spilling costs so little that
// more memory would buy no speed.
const maxDraftMemory = 32 << 20

// NewDraft returns a draft without row groups. Half of memory, which the caller has set aside in b, is for pages
// in flight and half for finished ones; each open ColumnWriter takes Options.ColumnMemory besides.
// The caller closes the draft.
func NewDraft(layout *column.Layout, options *Options, b *budget.Budget, memory int64) *Draft {
	// A page in flight exists three times: as rows, encoded and compressed.
	units, holds := max(memory/2/int64(3*options.PageBytes), 1), min(memory/2, maxDraftMemory)
	return &Draft{
		layout: layout, options: options, budget: b,
		stash: b.Stash(holds), holds: holds,
		slots: make(chan struct{}, 2*b.Threads()+2), room: semaphore.NewWeighted(units), units: units,
	}
}

// Holds is how many bytes of finished pages the draft keeps in memory before it spills.
func (d *Draft) Holds() int64 { return d.holds }

// Begin adds row groups of the given numbers of rows, all positive, to be written by Column or Fill.
func (d *Draft) Begin(rows []int64) {
	d.begun = len(d.groups)
	for _, n := range rows {
		d.groups = append(d.groups, &Group{Rows: n, chunks: make([]chunk, len(d.layout.Leaves))})
	}
}

// StashIn makes a new draft keep its pages in a stash that outlasts it.
func (d *Draft) StashIn(stash *budget.Stash) { d.stash, d.borrowed = stash, true }

// SpillAll makes a new draft keep no finished page in memory.
func (d *Draft) SpillAll() { d.stash, d.holds = d.budget.Stash(0), 0 }

// Undo drops the row groups of the last Begin.
func (d *Draft) Undo() { d.groups = d.groups[:d.begun] }

// Stash is where the draft keeps its pages, and where a file that it is to Adopt belongs.
func (d *Draft) Stash() *budget.Stash { return d.stash }

// Column returns the writer of the leaf at a position. Different columns may be written concurrently.
func (d *Draft) Column(position int) *ColumnWriter {
	return &ColumnWriter{draft: d, options: d.options, leaf: d.layout.Leaves[position], position: position, group: d.begun}
}

// Fill writes every column of the row groups begun from rows of a buffer, in the order given. Columns are written side
// by side as far as memory, which is for their writers, allows. The buffer may have further leaves after the draft's.
func (d *Draft) Fill(ctx context.Context, b *column.Buffer, rows []column.Row, memory int64) error {
	fill := func(position int) error {
		w := d.Column(position)
		return w.Close(errs.Catch(func() error { return w.pick(ctx, b.Columns()[position], rows) }))
	}
	// Many small files are written side by side, and goroutines would cost as much as their pages.
	const small = 1 << 20
	if d.alone = d.options.Habits != nil && float64(b.Footprint())*float64(len(rows)) < small*float64(b.Len()); d.alone {
		for i := range d.layout.Leaves {
			if err := fill(i); err != nil {
				return err
			}
		}
		return nil
	}
	var columns errs.Group
	columns.SetLimit(int(max(1, min(int64(d.budget.Threads()), memory/d.options.ColumnMemory()))))
	for i := range d.layout.Leaves {
		columns.Go(func() error { return fill(i) })
	}
	return columns.Wait()
}

// Groups returns the row groups, which are complete once every column's writer is closed.
func (d *Draft) Groups() []*Group { return d.groups }

// Close frees the pages. It may be called on nil.
func (d *Draft) Close() {
	if d != nil && !d.borrowed {
		d.stash.Close()
	}
}

// start waits until there is room in flight for a page of size bytes. It then runs seal, usually on another goroutine, and
// stores the page of c that it returns in dst. Room goes by size because a large row makes a page many times the usual
// size.
func (d *Draft) start(jobs *errs.Group, c *chunk, dst *budget.Piece, size int, seal func() (column.Sealed, error)) *slot {
	units := min(max(int64(size/d.options.PageBytes), 1), d.units)
	_ = d.room.Acquire(context.Background(), units) // only a context can make it fail
	d.slots <- struct{}{}
	c.storing.Add(1)
	s := &slot{piece: dst, size: int64(size), done: make(chan struct{})}
	store := func() error {
		// The slot is freed after a panic too, since others wait for it.
		err := errs.Catch(func() (err error) {
			var page column.Sealed
			if d.budget.Compute(func() { page, err = seal() }); err == nil {
				c.uncompressed.Add(page.Uncompressed)
				c.compressed.Add(int64(len(page.Bytes)))
				err = d.keep(s, page)
			}
			return err
		})
		d.fail(err)
		<-d.slots
		d.room.Release(units)
		close(s.done)
		c.storing.Done()
		return err
	}
	if d.alone {
		_ = store() // The draft keeps the failure.
	} else {
		jobs.Go(store)
	}
	return s
}

// fail notes an error, which may be nil.
func (d *Draft) fail(err error) {
	if err != nil {
		d.failed.CompareAndSwap(nil, &err)
	}
}

// failure returns the first error of any job.
func (d *Draft) failure() error {
	if err := d.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// Run returns the finished draft as a run in a stash. If that is the draft's own, the pages are not copied.
func (d *Draft) Run(stash *budget.Stash) (column.Run, error) {
	var rows int64
	for _, g := range d.groups {
		rows += g.Rows
	}
	w := column.NewRunWriter(stash, rows)
	for i, leaf := range d.layout.Leaves {
		for _, g := range d.groups {
			c := &g.chunks[i]
			described := c.describe(leaf, d.options.Codec.ID, 1)
			if err := w.AddChunk(i, leaf, &described, g.Rows, c.pieces(), stash == d.stash); err != nil {
				return column.Run{}, err
			}
		}
	}
	return w.Close()
}

// Watch lets the row group be emitted or waited for while it is written. It must be called before any column is
// written. A chunk whose writer fails may count as finished, so the emitted bytes are valid only once every writer has
// closed without error.
func (g *Group) Watch() {
	for i := range g.chunks {
		g.chunks[i].done = make(chan struct{})
	}
}

// Wait returns when a watched row group is finished.
func (g *Group) Wait(ctx context.Context) (err error) {
	for i := 0; i < len(g.chunks) && err == nil; i++ {
		err = g.chunks[i].wait(ctx)
	}
	return err
}

// Size is about what the finished row group adds to a file, its share of the footer included.
func (g *Group) Size() (size int64) {
	const perChunk, perPage = 80, 10
	for i := range g.chunks {
		c := &g.chunks[i]
		size += perChunk + int64(c.columnIndex.Len()+c.dictionary.Len()+c.bloom.Len())
		for _, p := range c.pages {
			size += perPage + int64(p.Len())
		}
	}
	return size
}

// Stretch is a number of consecutive rows and the bytes that they take, or are expected to take, in a file.
type Stretch struct {
	Rows  int64
	Bytes float64
}

// Stretches tells how the finished row group's Size is spread over its rows.
func (g *Group) Stretches() []Stretch {
	type change struct {
		row    int64
		perRow float64
	}
	var changes []change
	shared := float64(g.Size())
	for i := range g.chunks {
		var row int64
		for _, p := range g.chunks[i].pages {
			perRow := float64(p.Len()) / float64(p.rows)
			changes = append(changes, change{row, perRow}, change{row + int64(p.rows), -perRow})
			row += int64(p.rows)
			shared -= float64(p.Len())
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.row, b.row) })
	var (
		stretches []Stretch
		row       int64
	)
	perRow := shared / float64(g.Rows)
	for _, c := range changes {
		if c.row > row {
			stretches = append(stretches, Stretch{c.row - row, perRow * float64(c.row-row)})
		}
		row, perRow = c.row, perRow+c.perRow
	}
	return stretches
}
