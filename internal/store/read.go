package store

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nilas-io/nilas/internal/errs"
)

// ErrChanged means that a file no longer has the version that a Range asked for.
var ErrChanged = errors.New("file was replaced")

func changed(path string) error {
	return errs.Mark(ErrChanged, "%s was replaced while it was being read", path)
}

// check refuses a range that selects nothing in any file.
func (r Range) check(path string) error {
	if r.Offset < 0 || r.Length < 0 {
		return errs.Invalid("%s: cannot read %d bytes at offset %d", path, r.Length, r.Offset)
	}
	return nil
}

// within returns how many bytes r selects in a file of the given size.
func (r Range) within(size int64) int64 {
	n := max(size-r.Offset, 0)
	if r.Length > 0 {
		return min(n, r.Length)
	}
	return n
}

// ReadAll returns a whole file, with one request.
func ReadAll(ctx context.Context, s Store, path string) ([]byte, error) {
	return ReadRange(ctx, s, path, Range{})
}

// ReadRange returns a range of a file, with one request. A range that ends past the file is cut short.
func ReadRange(ctx context.Context, s Store, path string, r Range) ([]byte, error) {
	obj, err := s.Get(ctx, path, r)
	if err != nil {
		return nil, err
	}
	defer obj.Close()
	data := make([]byte, r.within(obj.Size))
	if _, err := io.ReadFull(obj, data); err != nil {
		return nil, shortRead(path, err)
	}
	return data, nil
}

// WriteAll writes a whole file and commits it.
func WriteAll(ctx context.Context, s Store, path string, data []byte) error {
	w, err := s.Create(ctx, path)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Commit()
}

// NewReaderAt returns a file of known size as an io.ReaderAt and io.Seeker. Every read is one request.
func NewReaderAt(ctx context.Context, s Store, path string, size int64) *io.SectionReader {
	return io.NewSectionReader(readerAt(func(p []byte, offset int64) (int, error) {
		if len(p) == 0 {
			return 0, nil
		}
		obj, err := s.Get(ctx, path, Range{Offset: offset, Length: int64(len(p))})
		if err != nil {
			return 0, err
		}
		defer obj.Close()
		n, err := io.ReadFull(obj, p)
		return n, shortRead(path, err)
	}), 0, size)
}

type readerAt func(p []byte, offset int64) (int, error)

func (f readerAt) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

// shortRead puts the path on the bare errors of io.ReadFull.
func shortRead(path string, err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // wrapped ones already name the path
		return fmt.Errorf("%s is shorter than expected: %w", path, io.ErrUnexpectedEOF)
	}
	return err
}

// stream gives a back end's reader what every Object has: it stops with its context, and its errors
// name the path.
type stream struct {
	ctx  context.Context
	path string
	io.Reader
	io.Closer
}

func (s *stream) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, failed("read", s.path, err)
	}
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = failed("read", s.path, err)
	}
	return n, err
}

func failed(verb, path string, err error) error {
	return fmt.Errorf("cannot %s %s: %w", verb, path, cause(err))
}
