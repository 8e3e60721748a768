package sink

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/ordered"
)

const (
	// pieceSize is how much text is gathered for one write. A batch gets up to piecesAhead ahead of its turn.
	pieceSize   = 256 << 10
	piecesAhead = 8
	// batchMemory is about what a batch and its text hold.
	batchMemory = 2 * piecesAhead * pieceSize
)

func batchesAtOnce(b *budget.Budget) int64 { return min(int64(b.Threads())+1, b.Limit()/2/batchMemory) }

// Memory is about the most that writing any format but Parquet holds.
func (c Config) Memory() int64 { return max(batchesAtOnce(c.Budget), 1) * batchMemory }

// Lines is an output of CSV or JSON Lines that has to know where rows end. Its Write is given only the header.
type Lines interface {
	io.Writer
	// WriteLines takes whole rows, and the offset at which each ends.
	WriteLines(text []byte, ends []int) error
}

// piece is the text of some rows.
type piece struct {
	text []byte
	ends []int
}

var sparePieces = sync.Pool{New: func() any { return &piece{text: make([]byte, 0, pieceSize+pieceSize/8)} }}

// lineWriter writes a line for each row. Batches become text side by side, and one goroutine writes that in order,
// as soon as it can: a row does not wait for the next batch.
type lineWriter struct {
	out    io.Writer
	budget *budget.Budget
	header []byte
	// row returns the appender of a batch's lines, without their ends.
	row func(e *jsonEncoder, batch arrow.RecordBatch) appender

	// pool is nil until there is something to write. Its results are pieces of text.
	pool    *ordered.Pool[*piece]
	writing sync.WaitGroup
	failed  atomic.Pointer[error]
}

func (w *lineWriter) Write(batch arrow.RecordBatch) error {
	w.start()
	// The pool refuses a task only after a failure.
	_ = w.pool.Go(func(emit func(*piece) error) error { return w.spell(batch, emit) })
	return w.failure()
}

func (w *lineWriter) Close() error {
	w.start()
	w.wait()
	return w.failure()
}

// wait returns once all that Write was given is written or dropped.
func (w *lineWriter) wait() {
	if w.pool != nil {
		w.pool.Close(nil)
		w.writing.Wait()
		w.pool.Stop()
		w.pool = nil
	}
}

func (w *lineWriter) start() {
	if w.pool != nil {
		return
	}
	batches := batchesAtOnce(w.budget)
	ctx, cancel := context.WithCancel(context.Background())
	w.pool, _ = ordered.New[*piece](ctx, ordered.Limits{Tasks: int(batches), Results: piecesAhead})
	w.writing.Go(func() {
		defer cancel()
		if err := errs.Catch(w.writePieces); err != nil {
			w.failed.Store(&err)
		}
	})
}

func (w *lineWriter) writePieces() error {
	if len(w.header) > 0 {
		if _, err := w.out.Write(w.header); err != nil {
			return err
		}
	}
	for p, err := range w.pool.Results() {
		if lines, ok := w.out.(Lines); ok && err == nil {
			err = lines.WriteLines(p.text, p.ends)
		} else if err == nil {
			_, err = w.out.Write(p.text)
		}
		if err != nil {
			return err
		}
		if cap(p.text) <= 2*pieceSize {
			sparePieces.Put(p)
		}
	}
	return nil
}

func (w *lineWriter) spell(batch arrow.RecordBatch, emit func(*piece) error) error {
	var e jsonEncoder
	row := w.row(&e, batch)
	for i, rows := 0, int(batch.NumRows()); i < rows && w.failure() == nil; {
		p := sparePieces.Get().(*piece)
		lines, ends := p.text[:0], p.ends[:0]
		w.budget.Compute(func() {
			for ; i < rows && len(lines) < pieceSize && e.err == nil; i++ {
				lines = append(row(lines, i), '\n')
				ends = append(ends, len(lines))
			}
		})
		if e.err != nil {
			return e.err
		}
		p.text, p.ends = lines, ends
		if err := emit(p); err != nil {
			return err
		}
	}
	return nil
}

func (w *lineWriter) failure() error {
	if err := w.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func newJSONL(out io.Writer, b *budget.Budget, fields []iceberg.NestedField) writer {
	return &lineWriter{out: out, budget: b, row: func(e *jsonEncoder, batch arrow.RecordBatch) appender {
		return e.object(fields, batch.Column)
	}}
}
