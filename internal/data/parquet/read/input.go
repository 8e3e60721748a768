package read

import (
	"context"
	"io"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Input is where the bytes of a file come from.
type Input struct {
	Path string
	Size int64
	// Open streams a range of the file. AtHand is set if that costs no request.
	Open   func(ctx context.Context, offset, length int64) (io.ReadCloser, error)
	AtHand bool
	// resize, if set, gives the input for a file that proves to have another size.
	resize func(size int64) Input
}

// Stored is a file in a store. Reading fails if the file does not have this size.
func Stored(s store.Store, path string, size int64) Input {
	return Input{Path: path, Size: size, Open: func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
		object, err := s.Get(store.ForData(ctx), path, store.Range{Offset: offset, Length: length})
		if err != nil {
			return nil, err
		}
		if object.Size != size {
			object.Close()
			return nil, sizeError{errs.Invalid("%s has %d bytes instead of %d: it was cut short or replaced", path, object.Size, size), object.Size}
		}
		return object, nil
	}}
}

// Recorded is Stored with a size from a manifest. Some tools rewrite a file and leave that size stale, and other
// engines read such files, so Open goes by the size that the store first reports. The caller should use File.CheckRows
// to detect a file that was replaced.
func Recorded(s store.Store, path string, size int64) Input {
	in := Stored(s, path, max(size, smallestFile))
	in.resize = func(size int64) Input { return Stored(s, path, size) }
	return in
}

type sizeError struct {
	error
	actual int64
}

func (e sizeError) Unwrap() error { return e.error }

// Spooled is a file that the caller holds. The path only names it in errors.
func Spooled(path string, r io.ReaderAt, size int64) Input {
	return Input{Path: path, Size: size, AtHand: true, Open: func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(r, offset, length)), ctx.Err()
	}}
}

// span is a half-open range of bytes or of rows.
type span struct{ from, to int64 }

func (s span) len() int64 { return s.to - s.from }

// extend appends s to spans, or lengthens the last one if they touch.
func extend(spans []span, s span) []span {
	if n := len(spans); n > 0 && spans[n-1].to == s.from {
		spans[n-1].to = s.to
		return spans
	}
	return append(spans, s)
}
