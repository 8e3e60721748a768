package merge

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/parquet-go/bitpack/unsafecast"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
	"github.com/nilas-io/nilas/internal/errs"
)

const (
	// presortShare is the hundredths of the budget for presorters, less decodeShare if deletes have to be found.
	presortShare = 88
	// A presorter should have usualPresorter bytes, and has no use for more than largestPresorter.
	usualPresorter, largestPresorter = 40 << 20, 1 << 30
)

// presorter turns unsorted files into runs without decoding their rows. It cuts a file into stretches, finds the order
// of each from its sort columns, and then goes through the other columns one by one, front to back, permuting each stretch.
// As only one column is in memory at a time, runs are long, and their dictionaries carry over into the merge.
type presorter struct {
	*job
	memory int64
	// perRow is the memory that a run may take in the merge, for each of its rows, if all are to fit in one pass.
	perRow float64
	// longest is the most rows in a run.
	longest int64

	spill *budget.SpillFile
	out   *bufio.Writer
	slab  parquet.Slab
}

// presort returns runs for the undecoded files that it can sort, and leaves the others. open counts the rows
// that the runs will be merged with. Files that are alone and small are left, as they need not touch the disk.
func (j *job) presort(ctx context.Context, open int64, alone bool) ([]Run, error) {
	files, total, size := j.undecoded, open, int64(0)
	memory := share(j.budget, presortShare) - j.stash.Held() - j.draft.Stash().Held()
	for _, f := range files {
		total, size = total+f.Rows, size+f.Size
	}
	if alone && size <= j.budget.Limit()/j.expansion {
		return nil, nil
	}
	if slices.ContainsFunc(files, func(f *File) bool { return f.Deleted != nil }) {
		memory -= share(j.budget, decodeShare)
	}
	const fewRuns, leastPages = 256, 32 << 10
	perRow := float64(share(j.budget, pageShare-2)) / float64(max(total, 1))
	waiting := make(chan int, len(files))
	for i, f := range files {
		// Files that are too many for one pass are better off in fewer, longer runs.
		fits := perRow*float64(f.Rows) >= float64(leastPages+j.runOverhead()) || f.Rows >= j.usualRun/2
		if !f.Sorted && len(j.keys) > 0 && f.Rows >= 4*j.leastRun && fits {
			waiting <- i
		}
	}
	close(waiting)

	// One more than there are cores keeps them busy while a file is fetched.
	workers := min(len(waiting), j.budget.Threads()+1, int(max(memory/usualPresorter, 1)))
	runs, done := make([][]Run, len(files)), make([]bool, len(files))
	// A file that is refused has to be kept until it is decoded, so once most are, the rest are not fetched.
	var refused atomic.Int64
	sorting, ctx := errgroup.WithContext(ctx)
	for range workers {
		spill, err := j.spill.another(j.budget)
		sorting.Go(func() error {
			if err != nil {
				return err
			}
			p := &presorter{
				job: j, memory: min(memory/int64(workers), largestPresorter), perRow: perRow, longest: max(j.usualRun, total/fewRuns),
				spill: spill, out: bufio.NewWriterSize(spill, 256<<10),
			}
			for i := range waiting {
				if refused.Load() > 1 {
					break
				}
				f := *files[i]
				if runs[i], done[i], err = p.take(ctx, &f); err != nil {
					return err
				}
				if done[i] {
					refused.Add(-1)
				} else {
					files[i] = &f
					refused.Add(1)
				}
			}
			return nil
		})
	}
	err := sorting.Wait()
	j.undecoded = nil
	for i, f := range files {
		if done[i] {
			j.Decoded++
		} else {
			j.undecoded = append(j.undecoded, f)
		}
	}
	return slices.Concat(runs...), err
}

// take sorts a file, with one GET. If it cannot, it leaves the file's data in f.
func (p *presorter) take(ctx context.Context, f *File) (runs []Run, done bool, err error) {
	stash, fetched := p.budget.Stash(p.memory/8), f.data == nil
	defer stash.Close()
	if fetched {
		piece, err := fetch(ctx, p.Store, f, stash)
		if err != nil {
			return nil, false, err
		}
		f.data = piece.Reader()
	}
	in, err := p.openFile(ctx, f)
	if err != nil {
		return nil, false, err
	}
	// Footers only hint at the size of pages and rows.
	for margin := int64(1); margin <= 2 && in.columns != nil; margin++ {
		if runs, done, err = p.sort(ctx, in, p.memory-stash.Held(), margin); !errors.Is(err, errs.ErrBudget) {
			break
		}
		err, p.slab = nil, parquet.Slab{}
	}
	if err == nil && !done && fetched {
		var piece budget.Piece
		piece, err = p.stash.Copy(f.data, f.data.Size())
		f.data = piece.Reader()
	}
	return runs, done, err
}

// stretch is rows of a file on their way to becoming a run.
type stretch struct {
	rows   int
	order  budget.Piece
	chunks []footer.Chunk
	cost   int64
}

// presorting is the work on one file.
type presorting struct {
	*presorter
	in        *input
	stretches []stretch
	// sizes has one for each leaf.
	sizes []parquet.SlabSize
	// memory is for everything but the orders.
	memory int64
	orders *budget.Stash
}

// sort allows for pages and rows margin times their estimated size. It reports false if the runs would be too short.
func (p *presorter) sort(ctx context.Context, in *input, memory, margin int64) (runs []Run, done bool, err error) {
	if in.rows == 0 {
		return nil, true, nil
	}
	s := &presorting{presorter: p, in: in, memory: memory - memory/32, orders: p.budget.Stash(memory / 32)}
	defer s.orders.Close()
	var (
		keys, others []int
		widest       parquet.SlabSize
		keySize      float64 = sortRowCost
	)
	for column, leaf := range p.layout.Leaves {
		size := leaf.SlabSize(in.footer, in.columns[column])
		if s.sizes = append(s.sizes, size); slices.ContainsFunc(p.keys, func(k Key) bool { return k.column == column }) {
			keys, keySize = append(keys, column), keySize+size.Bytes()
		} else {
			others, widest = append(others, column), widest.Max(size)
		}
	}
	const orderSize = 4
	keyPages, otherPages := margin*s.pageMemory(keys)*int64(len(keys)), margin*s.pageMemory(others)
	fit := min(float64(s.memory-keyPages)/keySize, float64(s.memory-otherPages)/(widest.Bytes()+orderSize))
	longest := min(p.longest, int64(fit)/margin)
	if longest < p.leastRun {
		return nil, false, nil
	}
	count := (in.rows-1)/longest + 1
	for i := range count {
		s.stretches = append(s.stretches, stretch{rows: int(in.rows*(i+1)/count - in.rows*i/count), chunks: make([]footer.Chunk, len(s.sizes))})
	}
	longest = in.rows/count + 1

	// The slab of the file before is kept if there is room for it.
	if s.slab.Footprint()+keyPages+int64(keySize*float64(longest)) > s.memory || s.slab.Footprint()+otherPages+orderSize*longest > s.memory {
		s.slab = parquet.Slab{}
	}
	if runs, err = s.sortKeys(ctx, keys, keyPages, s.memory-s.slab.Footprint()-keyPages-sortRowCost*longest); err != nil {
		return nil, false, err
	}
	if err = s.permute(ctx, others, otherPages, s.memory-otherPages-orderSize*longest); err != nil {
		return nil, false, err
	}
	for i, st := range s.stretches {
		run, rows := &runs[i], int64(st.rows)
		run.footer = &footer.File{Rows: rows, Groups: []footer.RowGroup{{Rows: rows, Chunks: st.chunks}}}
		run.file, run.cost, run.bytes = p.spill, st.cost+p.runOverhead(), in.bytes*float64(rows)/float64(in.rows)
		for _, c := range st.chunks {
			run.size += c.CompressedSize
		}
	}
	return runs, true, p.out.Flush()
}

// pageMemory is the most that reading any one of the columns should take.
func (s *presorting) pageMemory(columns []int) (most int64) {
	for _, column := range columns {
		most = max(most, s.in.readCost(s.layout, column))
	}
	return most + most/2 + 256<<10
}

// read gives use a cursor for each schedule, which goes through the live rows of its columns.
func (s *presorting) read(ctx context.Context, schedules [][]int, memory int64, use func([]parquet.Cursor) error) error {
	pages, feeds, cursors := s.budget.Share(memory), make([]*feed, len(schedules)), make([]parquet.Cursor, len(schedules))
	running, ctx := errgroup.WithContext(ctx)
	for i, schedule := range schedules {
		f := &feed{input: s.in, layout: s.layout, budget: pages, pages: make(chan grantedPage)}
		feeds[i], cursors[i].Pull = f, func() (*parquet.Page, error) { return f.next(ctx) }
		running.Go(func() error { return f.run(ctx, schedule) })
	}
	running.Go(func() error {
		if err := use(cursors); err != nil {
			return err
		}
		for _, f := range feeds {
			if _, err := f.next(ctx); !errors.Is(err, errDrained) {
				return s.in.fail(errors.Join(errors.New("it has more rows than were expected"), err))
			}
		}
		return nil
	})
	return running.Wait()
}

// sortKeys finds the order of each stretch and writes its sort columns. The runs have only their origins.
func (s *presorting) sortKeys(ctx context.Context, columns []int, pageMemory, slabMemory int64) (runs []Run, err error) {
	var total float64
	for _, column := range columns {
		total += s.sizes[column].Bytes()
	}
	err = s.read(ctx, slices.Collect(slices.Chunk(columns, 1)), pageMemory, func(cursors []parquet.Cursor) error {
		var (
			slabs   = make([]parquet.Slab, len(columns))
			rows    []parquet.Row
			entries []entry
			first   int64
		)
		for i := range s.stretches {
			st := &s.stretches[i]
			for k, column := range columns {
				cursors[k].Leaf = s.layout.Leaves[column]
				room := s.budget.Share(int64(float64(slabMemory) * s.sizes[column].Bytes() / total))
				if err := slabs[k].Load(&cursors[k], st.rows, s.sizes[column], room); err != nil {
					return err
				}
			}
			keys, values := slices.Clone(s.keys), make([]keyValues, len(s.keys))
			for k := range keys {
				keys[k], values[k] = ranked(keys[k], &slabs[slices.Index(columns, keys[k].column)], st.rows)
			}
			rows, entries = slices.Grow(rows[:0], st.rows+1)[:st.rows], slices.Grow(entries[:0], 2*st.rows+2)[:2*st.rows]
			for row := range rows {
				rows[row] = parquet.Row(row)
			}
			err := sortBy(ctx, keys, values, rows, entries, 1)
			for k := 0; k < len(columns) && err == nil; k++ {
				err = s.write(&slabs[k], st, columns[k], rows)
			}
			if err == nil {
				st.order, err = s.orders.Put(unsafecast.Slice[byte](rows))
			}
			if err != nil {
				return err
			}
			origin, err := s.in.origin.Pick(first, st.rows, func(i int) uint32 { return uint32(rows[i]) })
			if err != nil {
				return err
			}
			runs, first = append(runs, Run{Origin: origin}), first+int64(st.rows)
		}
		return nil
	})
	return runs, err
}

// permute writes the other columns in the orders that sortKeys found.
func (s *presorting) permute(ctx context.Context, columns []int, pageMemory, slabMemory int64) error {
	room := s.budget.Share(slabMemory)
	return s.read(ctx, [][]int{columns}, pageMemory, func(cursors []parquet.Cursor) error {
		var scratch []byte
		for _, column := range columns {
			cursors[0].Leaf = s.layout.Leaves[column]
			for i := range s.stretches {
				st := &s.stretches[i]
				order, err := st.order.Bytes(&scratch)
				if err == nil {
					err = s.slab.Load(&cursors[0], st.rows, s.sizes[column], room)
				}
				if err == nil {
					err = s.write(&s.slab, st, column, unsafecast.Slice[parquet.Row](order))
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (s *presorting) write(slab *parquet.Slab, st *stretch, column int, order []parquet.Row) error {
	c := parquet.ScratchChunk{Out: s.out, Memory: int64(s.perRow*float64(st.rows)) - s.runOverhead(), Compress: s.spaceMatters(s.budget)}
	c.Chunk.DataOffset = s.spill.Size() + int64(s.out.Buffered())
	err := slab.Write(&c, order)
	st.chunks[column], st.cost = c.Chunk, max(st.cost, c.Cost)
	return err
}
