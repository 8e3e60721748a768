package object

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// S3, the strictest of the clouds, takes at most 10,000 parts of 5 MiB to 5 GiB. Doubling the size every 1,000 parts
// keeps buffers small for ordinary files and still reaches the largest object.
const (
	PartsPerSize = 1000
	MaxParts     = 10_000
	// A writer has partBuffers buffers: one is being filled while the others are being sent.
	partBuffers = 3
	// gracePeriod is how long a request may go on after its writer has ended. See Writer.lasting.
	gracePeriod = 10 * time.Second
)

// Upload makes the requests that write one file. The file is either one Put, or else Start, some calls of Send side
// by side, and Complete.
type Upload interface {
	Put(ctx context.Context, data []byte) error
	Start(ctx context.Context) error
	Send(ctx context.Context, p Part) error
	// Complete makes the file of all parts before rest. Only with Layout.InOrder does rest have data, which ends the file.
	Complete(ctx context.Context, rest Part) error
	// Cancel discards an upload that was started. If that fails, the parts stay invisible until the server removes them.
	Cancel(ctx context.Context)
	// Failed turns an error of the other methods into the error for the user, which names the path.
	Failed(verb string, err error) error
}

// Part is a piece of a file. Numbers start at 1.
type Part struct {
	Number int
	Offset int64
	Data   []byte
}

// Layout says how a server wants its parts.
type Layout struct {
	// Size is that of the first parts. Zero means as large as store.WriterMemory allows.
	Size int
	// Equal keeps that size for all parts but the last.
	Equal bool
	// InOrder sends each part only once the one before has arrived.
	InOrder bool
}

// Writer is a store.Writer that cuts a file into parts. A file that fits in one part takes a single request.
type Writer struct {
	upload Upload
	layout Layout
	caller context.Context
	// ctx ends with the writer, and its cause is what every later call returns.
	ctx  context.Context
	stop context.CancelCauseFunc
	buf  []byte
	free chan []byte // buffers whose part has been sent
	// parts and offset count the parts so far and their bytes.
	parts  int
	offset int64
	// open is set from the start of an upload in parts until it is completed or cancelled.
	open    bool
	sending sync.WaitGroup
}

// NewWriter starts a file. It makes no request yet.
func NewWriter(ctx context.Context, upload Upload, layout Layout) (*Writer, error) {
	if err := ctx.Err(); err != nil {
		return nil, upload.Failed("write", err)
	}
	layout.Size = cmp.Or(layout.Size, store.WriterMemory/partBuffers)
	w := &Writer{upload: upload, layout: layout, caller: ctx, free: make(chan []byte, partBuffers)}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	for range partBuffers - 1 {
		w.free <- nil
	}
	return w, nil
}

func (w *Writer) Write(p []byte) (int, error) {
	written := 0
	for w.ctx.Err() == nil {
		size := w.layout.Size
		if !w.layout.Equal {
			size <<= w.parts / PartsPerSize
		}
		n := min(len(p)-written, size-len(w.buf))
		if need := len(w.buf) + n; need > cap(w.buf) {
			if w.parts == 0 {
				size = min(size, 4*need) // most files are small
			}
			w.buf = append(make([]byte, 0, size), w.buf...)
		}
		w.buf = append(w.buf, p[written:written+n]...)
		if written += n; written == len(p) {
			return written, nil
		}
		w.Flush()
	}
	return written, w.Err()
}

// Copy leaves every range to Write. A store whose server can copy replaces it.
func (w *Writer) Copy(_ string, r store.Range) (int64, error) { return r.Length, nil }

// Buffered returns how many bytes are not yet in a part.
func (w *Writer) Buffered() int { return len(w.buf) }

// Flush starts to send what is buffered as a part, and waits for another buffer to fill.
func (w *Writer) Flush() {
	if len(w.buf) == 0 {
		return
	}
	if w.layout.InOrder {
		w.sending.Wait()
	}
	part, ok := w.Next()
	if !ok {
		return
	}
	part.Data = w.buf
	w.Add(int64(len(part.Data)), func(ctx context.Context) error {
		defer func() { w.free <- part.Data[:0] }()
		err := w.upload.Send(ctx, part)
		if err != nil {
			w.stop(err) // The writer has to have ended before it gets the buffer back.
		}
		return err
	})
	w.buf = <-w.free
}

// Next returns the place of the next part, after starting the upload if need be. It reports false if the writer has ended.
func (w *Writer) Next() (Part, bool) {
	if w.parts == MaxParts {
		w.stop(fmt.Errorf("a file can have no more than %d parts", MaxParts))
	}
	if !w.open && w.ctx.Err() == nil {
		if err := w.lasting(w.upload.Start); err != nil {
			w.stop(err)
		} else {
			w.open = true
		}
	}
	return Part{Number: w.parts + 1, Offset: w.offset}, w.ctx.Err() == nil
}

// Add counts the part that Next gave, and sends it in the background. An error from send ends the writer.
func (w *Writer) Add(size int64, send func(context.Context) error) {
	w.parts, w.offset = w.parts+1, w.offset+size
	w.sending.Go(func() {
		if err := errs.Catch(func() error { return send(w.ctx) }); err != nil {
			w.stop(err)
		}
	})
}

// Context returns a context that ends with the writer.
func (w *Writer) Context() context.Context { return w.ctx }

func (w *Writer) Commit() error {
	defer w.Abort()
	if w.open && !w.layout.InOrder {
		w.Flush()
	}
	if w.sending.Wait(); w.ctx.Err() != nil {
		return w.Err()
	}
	err := w.lasting(func(ctx context.Context) error {
		if !w.open {
			return w.upload.Put(ctx, w.buf)
		}
		return w.upload.Complete(ctx, Part{w.parts + 1, w.offset, w.buf})
	})
	if err != nil {
		w.stop(err)
		return w.Err()
	}
	w.open = false
	return nil
}

func (w *Writer) Abort() {
	w.stop(fs.ErrClosed)
	w.sending.Wait()
	if w.open {
		_ = w.lasting(func(ctx context.Context) error {
			w.upload.Cancel(ctx)
			return nil
		})
	}
	w.open, w.buf, w.free = false, nil, nil
}

// lasting makes a request under a context that outlives the writer's by a grace period. It is for requests that leave
// something on the server: cut off half-way, they could take effect without the caller knowing what to clean up.
func (w *Writer) lasting(request func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(w.ctx))
	defer cancel()
	defer context.AfterFunc(w.ctx, func() {
		select {
		case <-time.After(gracePeriod):
			cancel()
		case <-ctx.Done():
		}
	})()
	return request(ctx)
}

// Err says why the writer has ended, or returns nil if it has not.
func (w *Writer) Err() error {
	if w.ctx.Err() == nil {
		return nil
	}
	return w.upload.Failed("write", cmp.Or(w.caller.Err(), context.Cause(w.ctx)))
}
