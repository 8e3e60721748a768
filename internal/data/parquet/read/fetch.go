package read

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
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
	// smallPages is how much of a stream is read at a time, unless a page is larger.
	smallPages = 16 << 10
)

// window reads one range of the file front to back: from memory once it has been fetched, and else as a stream. Its
// span is what has not been read.
type window struct {
	span
	data   []byte
	stream io.ReadCloser
	// release, if set, gives up the window's share in the buffer that it was fetched into.
	release func()
}

func windowsOf(spans []span) []*window {
	windows := make([]*window, len(spans))
	for i, s := range spans {
		windows[i] = &window{span: s}
	}
	return windows
}

func (w *window) close() {
	if w.stream != nil {
		_ = w.stream.Close() // It was only read from.
	}
	if w.release != nil {
		w.release()
	}
	*w = window{}
}

// ranges reads windows as if they lay one after another, and closes each at its end.
type ranges struct {
	ctx     context.Context
	in      *Input
	windows []*window
	// buffer is the pooled reader that buffered has returned.
	buffer *bufio.Reader
}

func (r *ranges) Read(p []byte) (n int, err error) {
	for len(r.windows) > 0 && r.windows[0].len() == 0 {
		r.windows = r.windows[1:]
	}
	if len(r.windows) == 0 {
		return 0, io.EOF
	}
	w := r.windows[0]
	if w.data != nil {
		n = copy(p, w.data)
		w.data = w.data[n:]
	} else if n, err = r.readStream(w, p[:min(int64(len(p)), w.len())]); err != nil {
		return 0, external{err}
	}
	if w.from += int64(n); w.len() == 0 {
		w.close()
	}
	return n, nil
}

func (r *ranges) readStream(w *window, p []byte) (n int, err error) {
	if w.stream == nil {
		if w.stream, err = r.in.Open(r.ctx, w.from, w.len()); err != nil {
			return 0, err
		}
	}
	if n, err = io.ReadFull(w.stream, p); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return 0, fmt.Errorf("cannot read %s: %w", r.in.Path, err)
	}
	return n, nil
}

// size is the number of bytes that are left.
func (r *ranges) size() (size int64) {
	for _, w := range r.windows {
		size += w.len()
	}
	return size
}

var streamBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, smallPages) }}

// buffered returns the reader with a buffer for page headers, and for the small pages of a stream.
func (r *ranges) buffered() *bufio.Reader {
	const header = 256
	switch {
	case len(r.windows) == 0 || r.windows[0].data != nil:
		return bufio.NewReaderSize(r, header)
	case r.size() < smallPages:
		return bufio.NewReaderSize(r, int(r.size()))
	}
	r.buffer = streamBuffers.Get().(*bufio.Reader)
	r.buffer.Reset(r)
	return r.buffer
}

func (r *ranges) close() {
	for _, w := range r.windows {
		w.close()
	}
	if r.buffer != nil {
		r.buffer.Reset(nil)
		streamBuffers.Put(r.buffer)
		r.buffer = nil
	}
}

// holds reports whether a range of the file came with its footer.
func (f *File) holds(r span) bool { return r.from >= f.in.Size-int64(len(f.tail)) }

// Recycle is Close that also returns the file's tail to the pool. Afterwards neither the file nor anything that its
// methods have returned may be used, except for batches.
func (f *File) Recycle() {
	f.Close()
	column.Give(f.tail)
	f.tail = nil
}

// load returns a range of the file. Unless the file holds that, it is in a pooled buffer.
func (f *File) load(ctx context.Context, r span) ([]byte, error) {
	tailStart := f.in.Size - int64(len(f.tail))
	if f.holds(r) {
		return f.tail[r.from-tailStart : r.to-tailStart], nil
	}
	head := &ranges{ctx: ctx, in: &f.in, windows: windowsOf([]span{{r.from, min(r.to, tailStart)}})}
	data := column.Take[byte](int(r.len()))[:r.len()]
	defer head.close()
	n, err := io.ReadFull(head, data[:head.size()])
	copy(data[n:], f.tail)
	return data, err
}

// fetch fills the small windows, with one request for each run of neighbours. The others stream.
func (f *File) fetch(ctx context.Context, windows []*window, m *column.Meter) error {
	var total int64
	for _, w := range windows {
		if w.from < 0 || w.to < w.from || w.to > f.in.Size {
			return fmt.Errorf("the footer points to bytes %d to %d of %d", w.from, w.to, f.in.Size)
		}
		total += w.len()
	}
	small := slices.DeleteFunc(slices.Clone(windows), func(w *window) bool {
		return total > smallRowGroup && w.len() > smallRange
	})
	slices.SortFunc(small, func(a, b *window) int { return cmp.Compare(a.from, b.from) })

	group, ctx := errs.NewGroup(ctx)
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
		if err := m.Take(whole.len()); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		fill := func() error {
			data, err := f.load(ctx, whole)
			if err != nil {
				return err
			}
			pooled := !f.holds(whole)
			var users atomic.Int64
			users.Store(int64(len(run)))
			for _, w := range run {
				w.release = func() {
					if users.Add(-1) > 0 {
						return
					}
					if m.Give(whole.len()); pooled {
						column.Give(data)
					}
				}
				w.data = data[w.from-whole.from : w.to-whole.from]
			}
			return nil
		}
		if len(small) > 0 {
			group.Go(fill)
		} else if err := fill(); err != nil {
			return cmp.Or(group.Wait(), err)
		}
	}
	return group.Wait()
}
