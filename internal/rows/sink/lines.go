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
	// pieceSize is how much text is gathered for one write. Up to piecesAhead pieces of a batch may wait for its turn.
	pieceSize   = 256 << 10
	piecesAhead = 8
	// batchMemory is about what a batch and its text hold.
	batchMemory = 2 * piecesAhead * pieceSize
)

func batchesAtOnce(b *budget.Budget) int64 { return min(int64(b.Threads())+1, b.Limit()/2/batchMemory) }

// Memory is about the most that writing any format but Parquet holds.
func (c Config) Memory() int64 { return max(batchesAtOnce(c.Budget), 1) * batchMemory }

// Lines is an output of CSV or JSON Lines that divides rows among files. Its Write is given only the header.
type Lines interface {
	io.Writer
	// Keys returns the columns of a batch that are written, and a function that appends the key of a row. It is called
	// for several batches at once.
	Keys(batch arrow.RecordBatch) (written arrow.RecordBatch, key func(dst []byte, row int) ([]byte, error))
	// WriteLines takes whole rows, which are valid only during the call.
	WriteLines(*Piece) error
}

// Piece is the text of some rows and, for a Lines, their keys.
type Piece struct {
	Text, Keys []byte
	// Ends and KeyEnds have the offset at which each row's part ends.
	Ends, KeyEnds []int
}

var sparePieces = sync.Pool{New: func() any { return &Piece{Text: make([]byte, 0, pieceSize+pieceSize/8)} }}

// lineWriter writes a line for each row. Batches become text side by side, and one goroutine writes that in order,
// as soon as it can: a row does not wait for the next batch.
type lineWriter struct {
	out    io.Writer
	budget *budget.Budget
	header []byte
	// row returns the appender of a batch's lines, without their ends.
	row func(e *jsonEncoder, batch arrow.RecordBatch) appender

	// pool is nil until there is something to write. Its results are pieces of text.
	pool    *ordered.Pool[*Piece]
	writing sync.WaitGroup
	failed  atomic.Pointer[error]
}

func (w *lineWriter) Write(batch arrow.RecordBatch) error {
	w.start()
	// The pool refuses a task only after a failure.
	_ = w.pool.Go(func(emit func(*Piece) error) error { return w.spell(batch, emit) })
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
	w.pool, _ = ordered.New[*Piece](ctx, ordered.Limits{Tasks: int(batches), Results: piecesAhead})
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
			err = lines.WriteLines(p)
		} else if err == nil {
			_, err = w.out.Write(p.Text)
		}
		if err != nil {
			return err
		}
		if cap(p.Text) <= 2*pieceSize {
			sparePieces.Put(p)
		}
	}
	return nil
}

func (w *lineWriter) spell(batch arrow.RecordBatch, emit func(*Piece) error) error {
	var e jsonEncoder
	var key func([]byte, int) ([]byte, error)
	if lines, ok := w.out.(Lines); ok {
		batch, key = lines.Keys(batch)
	}
	row := w.row(&e, batch)
	for i, rows := 0, int(batch.NumRows()); i < rows && w.failure() == nil; {
		p := sparePieces.Get().(*Piece)
		lines, keys, ends, keyEnds := p.Text[:0], p.Keys[:0], p.Ends[:0], p.KeyEnds[:0]
		w.budget.Compute(func() {
			for ; i < rows && len(lines)+len(keys)+16*len(ends) < pieceSize && e.err == nil; i++ {
				if key != nil {
					keys, e.err = key(keys, i)
					keyEnds = append(keyEnds, len(keys))
				}
				lines = append(row(lines, i), '\n')
				ends = append(ends, len(lines))
			}
		})
		if e.err != nil {
			return e.err
		}
		*p = Piece{lines, keys, ends, keyEnds}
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
