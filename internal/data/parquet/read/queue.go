package read

import (
	"errors"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
)

// queue cuts the pages of one leaf into the rows of batches. Rows that lie within one page are not copied.
type queue struct {
	// stream belongs to another goroutine while coming is not nil.
	stream *stream
	coming chan pulled
	// ahead reports whether there is a core and memory to spare for decoding the next page meanwhile.
	ahead func() bool
	// busy is Options.Busy.
	busy func() bool

	// The rows that are queued are those of head, and then those that rest has left of page.
	head column.Page
	page *column.Page
	rest column.Cursor
	// view is the rows that peek has chosen, and after is a cursor at the row that follows them.
	view  column.Page
	after column.Cursor
}

type pulled struct {
	page *column.Page
	err  error
}

// size is about how many bytes rows take in a batch.
func (q *queue) size(p *column.Page) int {
	const offset = 4
	if width := q.stream.out.Width; width > 0 {
		return p.Levels() * width
	}
	size := len(p.Data)
	if p.Dict != nil {
		size = p.Dict.RoughSize(p.Index)
	}
	return size + offset*(p.Levels()-q.stream.out.Values(p))
}

// turn moves to the next page, and reports whether there is one.
func (q *queue) turn() (bool, error) {
	// From this size on, a page is worth a goroutine.
	const largePage = 32 << 10
	q.page.Release()
	var next pulled
	if q.coming != nil {
		next, q.coming = <-q.coming, nil
	} else {
		next.page, next.err = q.stream.next()
	}
	if q.page = next.page; q.page == nil {
		return false, next.err
	}
	if q.rest = q.stream.out.Cursor(q.page); q.page.Footprint() >= largePage && (q.busy == nil || !q.busy()) {
		q.loadAhead()
	}
	return true, nil
}

func (q *queue) loadAhead() {
	if q.ahead() {
		coming := make(chan pulled, 1)
		q.coming = coming
		go func() {
			var page *column.Page
			err := errs.Catch(func() (err error) {
				page, err = q.stream.next()
				return err
			})
			coming <- pulled{page, err}
		}()
	}
}

// fill makes up to n rows ready for peek, fewer if they take limit bytes, and returns how many: at least one.
func (q *queue) fill(n, limit int) (int, error) {
	for size := q.size(&q.head); q.head.Rows < n && size < limit; {
		if q.rest.Left == 0 {
			if more, err := q.turn(); err != nil {
				return 0, err
			} else if !more {
				return 0, q.stream.wrap(errors.New("it has fewer rows than the footer says"))
			}
		}
		// A page that is large enough is a batch by itself.
		if q.head.Rows == 0 && (q.rest.Left >= n || q.rest.Left == q.page.Rows && len(q.page.Data) >= limit/2) {
			return min(n, q.rest.Left), nil
		}
		after := q.rest
		some := after.TakeWithin(n-q.head.Rows, limit, q.size)
		more := q.size(&some)
		if q.head.Rows > 0 && size+more > 2*limit {
			break // A large row waits for the next batch.
		}
		q.rest = after
		q.stream.out.Append(&q.head, &some)
		if err := q.stream.meter.Cover(&q.head); err != nil {
			return 0, err
		}
		size += more
	}
	return min(q.head.Rows, n), nil
}

// peek makes view the first n of the rows that fill has made ready, and returns their size.
func (q *queue) peek(n int) int {
	if q.after = q.rest; q.head.Rows > 0 {
		q.after = q.stream.out.Cursor(&q.head)
	}
	q.view = q.after.Take(n)
	return q.size(&q.view)
}

// drop removes the rows of view.
func (q *queue) drop() error {
	switch {
	case q.head.Rows == 0:
		q.rest = q.after
	case q.after.Left == 0:
		q.head.Clear()
	default:
		var left column.Page
		q.stream.out.Append(&left, new(q.after.Take(q.after.Left)))
		q.head.Release()
		q.head = left
		return q.stream.meter.Cover(&q.head)
	}
	return nil
}

// finish checks that the leaf ends with the row group.
func (q *queue) finish() error {
	more, err := q.turn()
	if more {
		return q.stream.wrap(errors.New("it has more rows than the footer says"))
	}
	return err
}

func (q *queue) close() {
	if q.coming != nil {
		(<-q.coming).page.Release()
	}
	q.head.Release()
	q.page.Release()
	q.stream.recycle()
}
