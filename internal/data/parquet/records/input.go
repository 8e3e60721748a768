package records

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	// A range up to smallRange is fetched whole, with its neighbours: it costs no more memory than the
	// page that a stream would hold. So are all ranges of a row group up to smallRowGroup.
	smallRange    = 1 << 20
	smallRowGroup = 4 << 20
	// largestFetch ends a run of neighbours, so that in a wide file each can be freed once it is decoded.
	largestFetch = 16 << 20
	// maxGap is the most unwanted bytes that are read to save a request.
	maxGap = 32 << 10
	// parallelGets bounds the requests that one reader has waiting for a response.
	parallelGets = 8
)

// Input is where the bytes of a file come from.
type Input struct {
	Path string
	Size int64
	open func(ctx context.Context, r span) (io.ReadCloser, error)
	// resize, if set, gives the input for a file that proves to have another size.
	resize func(size int64) Input
}

// Stored is a file in a store. Reading fails if the file does not have this size.
func Stored(s store.Store, path string, size int64) Input {
	return Input{Path: path, Size: size, open: func(ctx context.Context, r span) (io.ReadCloser, error) {
		object, err := s.Get(store.ForData(ctx), path, store.Range{Offset: r.from, Length: r.len()})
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

// Recorded is Stored with a size from a manifest. Tools that rewrite files leave such sizes stale and other
// engines read them regardless, so the size that the store reports at first wins. Check the rows instead.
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
	return Input{Path: path, Size: size, open: func(ctx context.Context, s span) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(r, s.from, s.len())), ctx.Err()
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

// window reads one range of the file front to back, from memory or from a stream.
type window struct {
	span
	// data is what has arrived and was not yet consumed. It ends at the file offset next.
	data   []byte
	next   int64
	stream io.ReadCloser
	buffer []byte
	// release, if set, gives up the window's share in a buffer that it was fetched into.
	release func()
}

// peek returns the next n bytes, or all that are left. They are valid until the next peek.
func (w *window) peek(ctx context.Context, f *File, n int, m *meter) ([]byte, error) {
	missing := int(min(int64(n-len(w.data)), w.to-w.next))
	if missing <= 0 {
		return w.data, nil
	}
	if w.stream == nil {
		var err error
		if w.stream, err = f.in.open(ctx, span{w.next, w.to}); err != nil {
			return nil, external{err}
		}
	}
	have := len(w.data)
	if err := m.resize(&w.buffer, have+missing); err != nil {
		return nil, err
	}
	copy(w.buffer, w.data)
	if _, err := io.ReadFull(w.stream, w.buffer[have:]); err != nil {
		return nil, external{fmt.Errorf("cannot read %s: %w", f.in.Path, err)}
	}
	w.data, w.next = w.buffer, w.next+int64(missing)
	return w.data, nil
}

func (w *window) close() {
	if w.stream != nil {
		_ = w.stream.Close() // Only read from.
		w.stream = nil
	}
	if w.release != nil {
		w.release()
	}
	w.data, w.buffer, w.release = nil, nil, nil
}

// load returns a range of the file.
func (f *File) load(ctx context.Context, r span) ([]byte, error) {
	tailStart := f.in.Size - int64(len(f.tail))
	if r.from >= tailStart {
		return f.tail[r.from-tailStart : r.to-tailStart], nil
	}
	head := span{r.from, min(r.to, tailStart)}
	stream, err := f.in.open(ctx, head)
	if err != nil {
		return nil, external{err}
	}
	defer func() { _ = stream.Close() }()
	data := make([]byte, r.len())
	if _, err := io.ReadFull(stream, data[:head.len()]); err != nil {
		return nil, external{fmt.Errorf("cannot read %s: %w", f.in.Path, err)}
	}
	copy(data[head.len():], f.tail)
	return data, nil
}

// fetch fills the small windows, with one request for each run of neighbours. The others stream.
func (f *File) fetch(ctx context.Context, windows []*window, m *meter) error {
	var total int64
	for _, w := range windows {
		if w.from < 0 || w.to < w.from || w.to > f.in.Size {
			return fmt.Errorf("the footer points to bytes %d to %d of %d", w.from, w.to, f.in.Size)
		}
		w.next = w.from
		total += w.len()
	}
	small := slices.DeleteFunc(slices.Clone(windows), func(w *window) bool {
		return total > smallRowGroup && w.len() > smallRange
	})
	slices.SortFunc(small, func(a, b *window) int { return cmp.Compare(a.from, b.from) })

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelGets)
	for len(small) > 0 {
		whole, n := small[0].span, 1
		for ; n < len(small) && small[n].from-whole.to <= maxGap && whole.len() < largestFetch; n++ {
			whole.to = max(whole.to, small[n].to)
		}
		run := small[:n]
		small = small[n:]
		if whole.len() == 0 {
			continue
		}
		if err := m.add(whole.len()); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			data, err := f.load(ctx, whole)
			if err != nil {
				return err
			}
			var users atomic.Int64
			users.Store(int64(len(run)))
			for _, w := range run {
				w.release = func() {
					if users.Add(-1) == 0 {
						m.held.Add(-whole.len())
					}
				}
				w.data, w.next = data[w.from-whole.from:w.to-whole.from], w.to
			}
			return nil
		})
	}
	return group.Wait()
}
