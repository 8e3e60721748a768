package write

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/errs"
)

// A run costs as much as some thousand rows, so a run for every partition in every spill would make the time grow with
// partitions times rows. Where a buffer has many partitions, the rows of the small ones are instead set aside unsorted,
// in a few pools. At the end each pool comes back into the buffer, and is a load of its own into few partitions.
const (
	pools = 64
	// A partition goes into a pool if its rows in one buffer take less than this.
	worthRun = 512 << 10
	// A pool that takes less than this part of the memory is read ahead.
	aheadShare = 16
)

// pool is the rows of some partitions, each in the order in which they came.
type pool struct {
	runs    []column.Run
	origins []*rowmap.Rows
}

func (p pool) used() bool { return len(p.runs) > 0 }

// poolSmall takes the rows of the partitions that are in a pool, or should be, and returns the jobs that set them aside.
// A partition never leaves its pool, so its runs hold earlier rows than the pool does.
func (w *Writer) poolSmall(buffered []*partition) []job {
	var rows [pools][]column.Row
	perRow := float64(w.buffer.Footprint()) / float64(max(w.buffer.Len(), 1))
	for _, p := range buffered {
		if p.pooled = p.pooled || len(buffered) > pools && perRow*float64(len(p.rows)) < worthRun; p.pooled {
			rows[p.number%pools], p.rows = append(rows[p.number%pools], p.rows...), nil
		}
	}
	return w.setAside(&w.pools, rows)
}

// setAside returns the jobs that add rows of the buffer to pools.
func (w *Writer) setAside(into *[pools]pool, rows [pools][]column.Row) (jobs []job) {
	runRows := w.buffer.RunRows()
	for i := range rows {
		for some := range slices.Chunk(rows[i], runRows) {
			if w.pooled == nil {
				w.pooled = w.budget.Stash(0)
			}
			to := &into[i]
			at := len(to.runs)
			to.runs, to.origins = append(to.runs, column.Run{}), append(to.origins, nil)
			jobs = append(jobs, func(context.Context, *budget.Budget) (err error) {
				if to.runs[at], err = w.buffer.SetAside(w.pooled, some, len(w.layout.Leaves)); err == nil {
					to.origins[at], err = merge.Trace(w.origin, w.buffer, some)
				}
				return err
			})
		}
	}
	return jobs
}

// writePools writes the pools' partitions, or makes runs of those that have some already or do not fit.
func (w *Writer) writePools(ctx context.Context, room int64) error {
	w.restoring = true
	used := slices.DeleteFunc(slices.Clone(w.pools[:]), func(p pool) bool { return !p.used() })
	// next is the next pool, if it was small enough to be read while the one before was written.
	var next *column.Buffer
	for i, p := range used {
		if next != nil {
			w.buffer, w.origin, next = next, rowmap.Join(p.origins...), nil
			w.buffer.SetLimit(room - w.forWriting(room))
		} else if err := w.restore(ctx, p, room); err != nil {
			return err
		}
		var ahead errs.Group
		if limit := room / aheadShare; i+1 < len(used) && w.buffer.Size() < limit {
			ahead.Go(func() (err error) {
				next, err = w.readAhead(ctx, used[i+1], limit)
				return err
			})
		}
		if err := cmp.Or(w.spillBuffer(ctx, room, true), ahead.Wait()); err != nil {
			return err
		}
	}
	return nil
}

// writeExcess writes the rows whose partitions found no room in the partitioner. No partition has rows in two of those
// pools, so each is a whole load of its own, which may have an excess again.
func (w *Writer) writeExcess(ctx context.Context, room int64) error {
	for _, p := range w.excess {
		if !p.used() {
			continue
		}
		w.pools, w.excess, w.restoring = [pools]pool{}, [pools]pool{}, false // The loop has its own copy.
		w.partitions.reset()
		if err := w.restore(ctx, p, room); err != nil {
			return err
		}
		if err := w.writeFiles(ctx, room); err != nil {
			return err
		}
	}
	return nil
}

// restore brings the rows of a pool into a new buffer, which spills as usual.
func (w *Writer) restore(ctx context.Context, p pool, room int64) error {
	w.buffer, w.origin = merge.NewBuffer(w.layout, room-w.forWriting(room)), rowmap.Join(p.origins...)
	for i := range p.runs {
		if err := w.buffer.Restore(ctx, &p.runs[i], func() error { return w.spillBuffer(ctx, room, false) }); err != nil {
			return err
		}
		p.runs[i].Free()
	}
	return nil
}

var errNoRoom = errors.New("the pool is too large to be read ahead")

// readAhead returns the rows of a pool in a new buffer, or nil if they exceed limit.
func (w *Writer) readAhead(ctx context.Context, p pool, limit int64) (*column.Buffer, error) {
	buffer := merge.NewBuffer(w.layout, limit)
	for i := range p.runs {
		if p.runs[i].Size() > limit {
			return nil, nil
		}
		if err := buffer.Restore(ctx, &p.runs[i], func() error { return errNoRoom }); errors.Is(err, errNoRoom) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	for i := range p.runs {
		p.runs[i].Free()
	}
	return buffer, nil
}
