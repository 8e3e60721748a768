package sink

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
)

const (
	// pieceSize is how much text is gathered for one write. A batch gets up to piecesAhead ahead of its turn.
	pieceSize   = 256 << 10
	piecesAhead = 8
	// batchMemory is about what a batch and its text hold.
	batchMemory = 2 * piecesAhead * pieceSize
)

// lineWriter writes a line for each row. Batches become text side by side, and one goroutine writes that in order,
// as soon as it can: a row does not wait for the next batch.
type lineWriter struct {
	out    io.Writer
	budget *budget.Budget
	header []byte
	// row returns the appender of a batch's lines, without their ends.
	row func(e *jsonEncoder, batch arrow.RecordBatch) appender

	// queue is nil until there is something to write.
	queue   chan *text
	running sync.WaitGroup
	spare   sync.Pool
	failed  atomic.Pointer[error]
}

// text is the lines of one batch.
type text struct {
	pieces chan *[]byte
	// err is set before pieces is closed.
	err error
}

func (w *lineWriter) Write(batch arrow.RecordBatch) error {
	w.start()
	t := &text{pieces: make(chan *[]byte, piecesAhead)}
	w.queue <- t
	w.running.Go(func() {
		defer close(t.pieces)
		t.err = guard(func() error { return w.spell(batch, t.pieces) })
	})
	return w.failure()
}

func (w *lineWriter) Close() error {
	w.start()
	w.wait()
	return w.failure()
}

// wait returns once all that Write was given is written or dropped.
func (w *lineWriter) wait() {
	if w.queue != nil {
		close(w.queue)
		w.running.Wait()
		w.queue = nil
	}
}

func (w *lineWriter) start() {
	if w.queue != nil {
		return
	}
	queue := make(chan *text, max(0, min(int64(w.budget.Threads()), w.budget.Limit()/2/batchMemory-1)))
	w.queue = queue
	w.running.Go(func() {
		w.put(w.header)
		for t := range queue {
			for piece := range t.pieces {
				if w.put(*piece); cap(*piece) <= 2*pieceSize {
					w.spare.Put(piece)
				}
			}
			w.fail(t.err)
		}
	})
}

func (w *lineWriter) put(lines []byte) {
	if len(lines) > 0 && w.failure() == nil {
		w.fail(guard(func() error {
			_, err := w.out.Write(lines)
			return err
		}))
	}
}

func (w *lineWriter) spell(batch arrow.RecordBatch, pieces chan<- *[]byte) error {
	var e jsonEncoder
	row := w.row(&e, batch)
	for i, rows := 0, int(batch.NumRows()); i < rows && w.failure() == nil; {
		piece, ok := w.spare.Get().(*[]byte)
		if !ok {
			piece = new(make([]byte, 0, pieceSize+pieceSize/8))
		}
		lines := (*piece)[:0]
		w.budget.Compute(func() {
			for ; i < rows && len(lines) < pieceSize && e.err == nil; i++ {
				lines = append(row(lines, i), '\n')
			}
		})
		if e.err != nil {
			return e.err
		}
		*piece = lines
		pieces <- piece
	}
	return nil
}

func (w *lineWriter) fail(err error) {
	if err != nil {
		w.failed.CompareAndSwap(nil, &err)
	}
}

func (w *lineWriter) failure() error {
	if err := w.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// guard turns a panic, which no caller could catch on another goroutine, into an error.
func guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error while writing: %v", p)
		}
	}()
	return f()
}

func newJSONL(out io.Writer, b *budget.Budget, fields []iceberg.NestedField) writer {
	return &lineWriter{out: out, budget: b, row: func(e *jsonEncoder, batch arrow.RecordBatch) appender {
		return e.object(fields, batch.Column)
	}}
}
