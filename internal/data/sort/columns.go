package sort

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/errs"
)

// Run is sorted rows that wait to be merged.
type Run struct {
	column.Run
	// Bytes is what the rows should take in the table's files.
	Bytes float64
	// Origin is nil unless the rows are followed.
	Origin *rowmap.Rows
}

// Unsorted is rows that can be read a column at a time, any number of times.
type Unsorted struct {
	// Name is for errors.
	Name  string
	Pages column.Source
	Rows  int64
	// Sizes has the size of each leaf over the Stored rows. Stored includes the deleted rows, and Rows does not.
	Sizes  []read.Size
	Stored int64
	// Bytes and Origin mean the same as in a Run.
	Bytes  float64
	Origin *rowmap.Rows
}

// Columns sorts rows into runs without ever building a row. It cuts the rows into stretches, finds the order of each
// from its sort columns, and then goes through the other columns one by one, front to back, permuting each stretch. As
// only one column is in memory at a time, runs are long, and their dictionaries carry over into the merge.
type Columns struct {
	Layout *column.Layout
	Sorter Sorter
	Budget *budget.Budget
	// Stash takes the runs. With Compress, their pages are compressed where that pays.
	Stash    *budget.Stash
	Compress bool
	// Longest is the most rows in a run. RunMemory returns the memory that the merge has for reading a run of the given
	// number of rows.
	Longest   int64
	RunMemory func(rows int64) int64
	// Progress is told how many stored bytes were read.
	Progress func(bytes int64)
}

// pagesError means that the input's pages are larger than was allowed for.
type pagesError struct{ error }

func (e pagesError) Unwrap() error { return e.error }

// Sort returns the runs of an input, in the order of its rows. Footers only hint at the size of pages and rows, so it
// starts again with more room for whichever proves larger, and fails only if a page or a row does not fit at all.
func (c *Columns) Sort(ctx context.Context, in Unsorted) ([]Run, error) {
	// Offsets within a page have 32 bits.
	const mostMemory, growth = 1 << 30, 2
	memory := min(c.Budget.Limit(), mostMemory)
	for pageMargin, rowMargin := int64(1), int64(1); in.Rows > 0; {
		s := &sorting{Columns: c, in: in, memory: memory - memory/32, orders: c.Budget.Stash(memory / 32)}
		runs, err := s.sort(ctx, pageMargin, rowMargin)
		s.orders.Close()
		switch _, pages := errors.AsType[pagesError](err); {
		case pages && s.pageLimit < s.mostForPages():
			pageMargin *= growth
		case !pages && errors.Is(err, errs.ErrBudget) && s.stretches[len(s.stretches)-1].rows > 1:
			rowMargin *= growth
		default:
			return runs, err
		}
	}
	return nil, nil
}

// sorting is one attempt at an input.
type sorting struct {
	*Columns
	in        Unsorted
	stretches []stretch
	// memory is for everything but the orders. pageLimit is the part that the pages being read have at present.
	memory, pageLimit int64
	orders            *budget.Stash
}

// stretch is rows on their way to becoming a run.
type stretch struct {
	rows   int
	order  budget.Piece
	origin *rowmap.Rows
	out    *column.RunWriter
}

// plainSize estimates the bytes that a row has of a leaf's values.
func (s *sorting) plainSize(position int) float64 {
	size, width := s.in.Sizes[position], s.Layout.Leaves[position].Width
	if width > 0 {
		return float64(width) * max(float64(size.Levels)/float64(s.in.Stored), 1)
	}
	return float64(size.Decoded) / float64(s.in.Stored)
}

// rowSize is the memory to allow for a row of a leaf, as some stretches of rows are larger than others.
func (s *sorting) rowSize(position int) float64 {
	const perLevel, perRow = 2 + 4 + 4, 4 + 4 // two levels, an index and an offset; where the row's values and levels are
	levels := max(float64(s.in.Sizes[position].Levels)/float64(s.in.Stored), 1)
	return (s.plainSize(position)+perLevel*levels)*3/2 + perRow
}

func (s *sorting) mostForPages() int64 { return s.memory / 3 * 2 }

// pageMemory estimates the memory for reading atOnce of the leaves side by side, with a margin.
func (s *sorting) pageMemory(leaves []int, atOnce int, margin int64) (most int64) {
	for _, position := range leaves {
		most = max(most, s.in.Sizes[position].Cost)
	}
	return min((most+most/2+256<<10)*int64(atOnce)*margin, s.mostForPages())
}

func (s *sorting) sort(ctx context.Context, pageMargin, rowMargin int64) (runs []Run, err error) {
	var (
		keys, others    []int
		keySize, widest float64
	)
	for position := range s.Layout.Leaves {
		if slices.ContainsFunc(s.Sorter.Keys, func(k Key) bool { return k.Position == position }) {
			keys, keySize = append(keys, position), keySize+s.rowSize(position)
		} else {
			others, widest = append(others, position), max(widest, s.rowSize(position))
		}
	}
	const orderSize = 4
	keyPages, otherPages := s.pageMemory(keys, len(keys), pageMargin), s.pageMemory(others, 1, pageMargin)
	fit := min(float64(s.memory-keyPages)/(keySize+RowCost), float64(s.memory-otherPages)/(widest+orderSize))
	longest := max(min(s.Longest, int64(fit), s.in.Rows)/rowMargin, 1)
	count := (s.in.Rows-1)/longest + 1
	for i := range count {
		rows := s.in.Rows*(i+1)/count - s.in.Rows*i/count
		s.stretches = append(s.stretches, stretch{rows: int(rows), out: column.NewRunWriter(s.Stash, rows)})
	}
	longest = s.in.Rows/count + 1

	if err := s.sortKeys(ctx, keys, keyPages, float64(s.memory-keyPages-RowCost*longest)/keySize); err != nil {
		return nil, err
	}
	if err := s.permute(ctx, others, otherPages, s.memory-otherPages-orderSize*longest); err != nil {
		return nil, err
	}
	for _, st := range s.stretches {
		run, err := st.out.Close()
		if err != nil {
			return nil, err
		}
		runs = append(runs, Run{Run: run, Bytes: s.in.Bytes * float64(st.rows) / float64(s.in.Rows), Origin: st.origin})
	}
	return runs, nil
}

// read gives use a cursor for each schedule, which goes through the rows of its leaves.
func (s *sorting) read(ctx context.Context, schedules [][]int, memory int64, use func([]column.Cursor) error) error {
	s.pageLimit = memory
	meter := &column.Meter{Limit: memory, Cores: s.Budget, Spill: s.Budget, Progress: s.Progress, Refuse: func(page, total int64) error {
		return pagesError{s.Budget.RowTooLarge("reading pages to sort them", page, total, memory)}
	}}
	feeds, cursors := make([]*column.Feed, len(schedules)), make([]column.Cursor, len(schedules))
	for i, schedule := range schedules {
		feeds[i] = &column.Feed{Name: s.in.Name, Source: s.in.Pages, Leaves: schedule}
		cursors[i].Pull = feeds[i].Next
	}
	return column.Consume(ctx, feeds, meter, func() error { return use(cursors) })
}

// load returns a stretch's rows of a leaf, from a cursor that stands at them.
func (s *sorting) load(loader *column.Loader, c *column.Cursor, position int, st *stretch, memory int64) (*column.Blocks, error) {
	c.Leaf = s.Layout.Leaves[position]
	blocks, err := loader.Load(c, st.rows, int(s.plainSize(position)*float64(st.rows)), memory)
	if errors.Is(err, errs.ErrBudget) && st.rows == 1 {
		err = s.Budget.RowTooLarge("sorting a row of "+s.in.Name, loader.Footprint(), loader.Footprint(), memory)
	}
	return blocks, err
}

// sortKeys finds the order of each stretch and writes its sort columns. Each sort column may take the memory of
// roomRows usual rows.
func (s *sorting) sortKeys(ctx context.Context, leaves []int, pageMemory int64, roomRows float64) error {
	return s.read(ctx, slices.Collect(slices.Chunk(leaves, 1)), pageMemory, func(cursors []column.Cursor) (err error) {
		var (
			sorter  = s.Sorter
			loaders = make([]column.Loader, len(leaves))
			columns = make([]*column.Blocks, len(s.Layout.Leaves))
			rows    []column.Row
			first   int64
		)
		for i := range s.stretches {
			st := &s.stretches[i]
			for k, position := range leaves {
				if columns[position], err = s.load(&loaders[k], &cursors[k], position, st, int64(roomRows*s.rowSize(position))); err != nil {
					return err
				}
			}
			rows = slices.Grow(rows[:0], st.rows+1)[:st.rows]
			for row := range rows {
				rows[row] = column.Row(row)
			}
			err = sorter.Sort(ctx, columns, rows)
			for k := 0; k < len(leaves) && err == nil; k++ {
				err = s.write(columns[leaves[k]], st, leaves[k], rows)
			}
			if err == nil {
				st.order, err = s.orders.Put(unsafecast.Slice[byte](rows))
			}
			if err == nil {
				st.origin, err = s.in.Origin.Pick(first, st.rows, func(i int) uint32 { return uint32(rows[i]) })
			}
			if first += int64(st.rows); err != nil {
				return err
			}
		}
		for k := range loaders {
			loaders[k].Release()
		}
		return nil
	})
}

// permute writes the other leaves in the orders that sortKeys found.
func (s *sorting) permute(ctx context.Context, leaves []int, pageMemory, rowMemory int64) error {
	return s.read(ctx, [][]int{leaves}, pageMemory, func(cursors []column.Cursor) error {
		var (
			loader  column.Loader
			scratch []byte
		)
		defer loader.Release()
		for _, position := range leaves {
			// The memory that the loader kept from the previous leaf should not count against this one.
			if loader.Footprint() > rowMemory/4 {
				loader.Release()
			}
			for i := range s.stretches {
				st := &s.stretches[i]
				order, readErr := st.order.Bytes(&scratch)
				blocks, err := s.load(&loader, &cursors[0], position, st, rowMemory)
				if err = cmp.Or(readErr, err); err == nil {
					err = s.write(blocks, st, position, unsafecast.Slice[column.Row](order))
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// write adds a leaf's rows to a stretch's run, in the order given.
func (s *sorting) write(blocks *column.Blocks, st *stretch, position int, order []column.Row) (err error) {
	leaf := s.Layout.Leaves[position]
	out := st.out.Chunk(position, leaf, s.RunMemory(int64(st.rows)), s.Compress)
	// A merge translates a whole dictionary, so a run keeps one only if it has no more values than the run has rows.
	// A key needs more repeats than that, since the merge waits for a dictionary lookup whenever the key changes.
	repeats := 1
	if leaf.Key {
		repeats = 16
	}
	limit := out.PageBytes() / 8 * 7
	if d := blocks.Dictionary(); d != nil {
		if d.Count*repeats <= len(order) {
			err = out.Keep(d)
		}
		// An index is picked as four bytes and takes some more to read.
		limit = out.PageBytes() / 2
	}
	var p column.Page
	defer p.Release()
	for ; len(order) > 0 && err == nil; order = order[p.Rows:] {
		blocks.Pick(&p, order, limit)
		err = out.Write(&p)
	}
	return cmp.Or(err, out.Close())
}
