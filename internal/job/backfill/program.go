package backfill

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/rows/source"
	arrowinput "github.com/nilas-io/nilas/internal/rows/source/arrow"
	"github.com/nilas-io/nilas/internal/seq"
)

// The formats in which a program is spoken to.
const (
	Arrow = "arrow"
	JSONL = "jsonl"
)

// patience is how long the first answer may take before the user is warned that the program has to flush stdout.
const patience = 30 * time.Second

// errSurplus marks a program that has answered more than it was asked. Its earlier answers may have been taken for
// the wrong rows.
var errSurplus = errors.New("too many answers")

// Program is a Function that asks copies of a command line, which it starts as they are needed. Rows travel on
// their stdin and stdout alone.
type Program struct {
	Command, Format string
	// Timeout bounds the wait for one answer, and for the exit.
	Timeout time.Duration
	// Timezone places times without an offset in JSON answers.
	Timezone string
	Warn     func(string)

	warned sync.Once
	mu     sync.Mutex
	idle   []*worker
}

// worker is a process and the state of the talk with it.
type worker struct {
	*process
	requests *ipc.Writer
	answers  *arrowinput.Stream
	answered bool
}

func (p *Program) call(ctx context.Context, sc *iceberg.Schema, batch arrow.RecordBatch, b *budget.Budget) (answer, error) {
	if p.Format != JSONL {
		var err error
		if batch, err = export(ctx, sc, batch); err != nil {
			return answer{}, err
		}
	}
	w, err := p.borrow()
	if err != nil {
		return answer{}, err
	}
	a, rows := answer{explain: w.explain}, int(batch.NumRows())
	send := func() error { return w.sendArrow(batch) }
	receive := func() (err error) {
		a.Input, err = w.receiveArrow(b)
		return err
	}
	if p.Format == JSONL {
		send = func() error {
			_, err := sink.Copy(ctx, w.in, sink.Config{Format: sink.JSONL, Schema: sc, Budget: b}, seq.Of(batch))
			return err
		}
		receive = func() error {
			lines, err := w.receiveLines(rows, b)
			a.Input = jsonInput{source.Config{Budget: b, Options: source.Options{Timezone: p.Timezone}}, lines}
			return err
		}
	}
	late := errs.Sprintf("did not answer a batch of %d rows within %s: it must answer every row and flush stdout before it reads on; if it is only slow, raise {BackfillOptions.ExecTimeout}", rows, p.Timeout)
	if err := p.talk(ctx, w, late, func() error { return cmp.Or(send(), w.in.Flush()) }, receive); err != nil {
		return answer{}, err
	}
	w.answered = true
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
	return a, nil
}

func (p *Program) borrow() (*worker, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.idle) - 1; n >= 0 {
		w := p.idle[n]
		p.idle = p.idle[:n]
		return w, nil
	}
	started, err := startProcess(p.Command)
	return &worker{process: started}, err
}

// talk sends and receives at once, since a program may answer before it has read everything. If that fails, it ends
// the process.
func (p *Program) talk(ctx context.Context, w *worker, late string, send, receive func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(p.Timeout, func() { cancel(errors.New("the program " + late)) }).Stop()
	if !w.answered {
		defer time.AfterFunc(patience, func() {
			err := errs.Catch(func() error {
				p.warned.Do(func() { p.Warn("the program has not answered its first batch yet; it must flush stdout after each") })
				return nil
			})
			if err != nil {
				cancel(err)
			}
		}).Stop()
	}
	spare := context.AfterFunc(ctx, w.kill)
	var (
		sending sync.WaitGroup
		unsent  error
	)
	sending.Go(func() {
		unsent = errs.Catch(send)
		if _, bug := errors.AsType[*errs.Panic](unsent); bug || errors.Is(unsent, errs.ErrInvalidInput) {
			cancel(unsent)
		}
	})
	err := receive()
	if err != nil {
		// The output has ended early. The program's exit status, if it exits soon, tells why.
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the program closed stdout before it had answered every row")
			if status := w.ended(); status != "" {
				err = fmt.Errorf("the program ended (%s) before it had answered every row", status)
			}
		}
		cancel(err)
	}
	if sending.Wait(); unsent != nil {
		cancel(errs.Invalid("the program answered without reading all its rows"))
	}
	if spare() && ctx.Err() == nil {
		return nil
	}
	return w.explain(context.Cause(ctx))
}

func (w *worker) sendArrow(batch arrow.RecordBatch) error {
	if w.requests == nil {
		w.requests = ipc.NewWriter(w.in, ipc.WithSchema(batch.Schema()))
	}
	return w.requests.Write(batch)
}

func (w *worker) receiveArrow(b *budget.Budget) (Input, error) {
	if w.answers == nil {
		if _, err := w.out.Peek(1); err != nil {
			return nil, err
		}
		if head, _ := w.out.Peek(min(w.out.Buffered(), 60)); head[0] != 0xFF {
			return nil, errs.Invalid("the program's output is not an Arrow IPC stream but starts with %q: send messages to stderr, or see {BackfillOptions.ExecFormat}", head)
		}
		w.answers = arrowinput.NewStream(w.out, "the program's output", b)
	}
	batch, err := w.answers.Next()
	const endMarker = 8
	switch {
	case errors.Is(err, errs.ErrBudget):
		return nil, tooLarge(b)
	case err != nil:
		return nil, err
	case batch == nil:
		return nil, io.EOF
	case w.out.Buffered() > endMarker:
		return nil, surplus()
	}
	return Batches(batch.Schema(), seq.Of(batch)), nil
}

// receiveLines reads the next n lines that are not blank.
func (w *worker) receiveLines(n int, b *budget.Budget) ([]byte, error) {
	var lines []byte
	for start := 0; n > 0; {
		part, err := w.out.ReadSlice('\n')
		if lines = append(lines, part...); int64(len(lines)) > b.Limit() {
			return nil, tooLarge(b)
		}
		line := bytes.TrimSpace(lines[start:])
		switch {
		case len(line) > 0 && line[0] != '{':
			return nil, errs.Invalid("the program answered with %.60q, which is not a JSON object: send messages to stderr", line)
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil && !json.Valid(line): // The last line needs no line break.
			return nil, err
		case len(line) == 0:
			lines = lines[:start]
		default:
			start, n = len(lines), n-1
		}
	}
	if more, _ := w.out.Peek(w.out.Buffered()); len(bytes.TrimSpace(more)) > 0 {
		return nil, surplus()
	}
	return lines, nil
}

func surplus() error {
	return errs.Mark(errSurplus, "%w", errs.Invalid("the program answered with more rows than it was sent"))
}

func tooLarge(b *budget.Budget) error {
	return errs.Errorf("%w, or lower {BackfillOptions.BatchRows} or {BackfillOptions.Workers}", budget.Outgrown("the program's answer to one batch", b.Limit()))
}

// finish ends the input of every copy, and checks that each exits well and has nothing more to say.
func (p *Program) finish(ctx context.Context) error {
	var all errs.Group
	for _, w := range p.idle {
		all.Go(func() error {
			late := fmt.Sprintf("did not exit within %s of the end of its input", p.Timeout)
			return p.talk(ctx, w, late, w.hangUp, w.awaitExit)
		})
	}
	return all.Wait()
}

// hangUp cannot fail: a program that has answered everything need not wait for the end of its input.
func (w *worker) hangUp() error {
	if w.requests != nil {
		_ = w.requests.Close()
	}
	_ = w.in.Flush()
	_ = w.stdin.Close()
	return nil
}

func (w *worker) awaitExit() error {
	if w.answers != nil {
		if batch, _ := w.answers.Next(); batch != nil {
			return surplus()
		}
	}
	for c, err := w.out.ReadByte(); err == nil; c, err = w.out.ReadByte() {
		if c > ' ' && w.answers == nil {
			return surplus()
		}
	}
	if <-w.exited; !w.cmd.ProcessState.Success() {
		return fmt.Errorf("the program failed (%s) at the end of its input", w.cmd.ProcessState)
	}
	return nil
}

func (p *Program) close() {
	for _, w := range p.idle {
		w.kill()
	}
	p.idle = nil
}
