package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
)

// keptInMemory is how much of a stream is kept without a spill file: enough for any sample.
const keptInMemory = 2 << 20

// stream is input that arrives once, such as a pipe. It keeps what was read, so that it can be read
// again, until it is told to forget.
type stream struct {
	src    io.Reader
	closer io.Closer
	budget *budget.Budget

	head  []byte
	spill *budget.SpillFile
	kept  int64
	// forget stops the keeping, and lost means that something was not kept.
	forget, lost bool

	// A read runs on its own goroutine, since nothing can interrupt one that waits on a terminal or pipe.
	buf      []byte
	arrived  []byte
	err      error
	inFlight chan arrival
}

type arrival struct {
	n   int
	err error
}

// await waits until bytes have arrived or the stream has ended. It reports false if stop or the end of ctx comes first.
func (s *stream) await(ctx context.Context, stop <-chan time.Time) bool {
	for len(s.arrived) == 0 && s.err == nil {
		if s.inFlight == nil {
			if s.buf == nil {
				s.buf = make([]byte, 256<<10)
			}
			done := make(chan arrival, 1)
			s.inFlight = done
			go func() {
				var n int
				err := errs.Catch(func() (err error) {
					n, err = s.src.Read(s.buf)
					return err
				})
				done <- arrival{n, err}
			}()
		}
		select {
		case a := <-s.inFlight:
			s.arrived, s.err, s.inFlight = s.buf[:a.n], a.err, nil
		case <-stop:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (s *stream) keep(p []byte) (err error) {
	if s.lost = s.forget; s.lost {
		return nil
	}
	s.kept += int64(len(p))
	n := min(len(p), keptInMemory-len(s.head))
	if s.head = append(s.head, p[:n]...); n == len(p) {
		return nil
	}
	if s.spill == nil {
		s.spill, err = s.budget.Spill()
	}
	if err == nil {
		_, err = s.spill.Append(p[n:])
	}
	s.lost = err != nil
	return err
}

// ReadAt reads what was kept.
func (s *stream) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < int64(len(s.head)) {
		n = copy(p, s.head[offset:])
	}
	switch {
	case n == len(p):
		return n, nil
	case s.spill == nil:
		return n, io.EOF
	}
	more, err := s.spill.ReadAt(p[n:], offset+int64(n)-int64(len(s.head)))
	return n + more, err
}

// rewind returns a reader from the start. Only the newest one may be used.
func (s *stream) rewind(ctx context.Context) (*replay, error) {
	if s.lost {
		return nil, errors.New("it is a stream, and cannot be read twice; save it to a file")
	}
	return &replay{ctx: ctx, stream: s}, nil
}

// all keeps the whole stream, for formats that are read from the end.
func (s *stream) all(ctx context.Context) (*io.SectionReader, error) {
	r, err := s.rewind(ctx)
	if err != nil {
		return nil, err
	}
	s.forget, r.offset = false, s.kept
	_, err = io.Copy(io.Discard, r)
	return io.NewSectionReader(s, 0, s.kept), err
}

func (s *stream) close() {
	s.spill.Close()
	if s.closer != nil {
		s.closer.Close()
	}
}

type replay struct {
	ctx    context.Context
	stream *stream
	offset int64
}

func (r *replay) Read(p []byte) (int, error) {
	s := r.stream
	if r.offset < s.kept {
		n, err := s.ReadAt(p[:min(int64(len(p)), s.kept-r.offset)], r.offset)
		r.offset += int64(n)
		return n, err
	}
	if !s.await(r.ctx, nil) {
		return 0, r.ctx.Err()
	}
	if len(s.arrived) == 0 {
		if s.err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return 0, io.EOF
		}
		return 0, fmt.Errorf("cannot read the input: %w", s.err)
	}
	n := copy(p, s.arrived)
	s.arrived, r.offset = s.arrived[n:], r.offset+int64(n)
	return n, s.keep(p[:n])
}

// Ready implements textio.Live.
func (r *replay) Ready(deadline time.Time) bool {
	return r.offset < r.stream.kept || r.stream.await(r.ctx, time.After(time.Until(deadline)))
}
