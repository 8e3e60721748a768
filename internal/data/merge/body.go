package merge

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/store"
)

// body reads a range of a file with one GET, which it sends when it is first read.
//
// A local file is then read in place. Any other file is a stream, which should be read front to back. The bytes before
// the offset keep are spooled, and can be read in any order. Going back to any other byte costs another GET.
type body struct {
	// ctx is the job's, since a stream outlasts the reader that opens it.
	ctx           context.Context
	store         store.Store
	stash         *budget.Stash
	path, version string
	from, to      int64
	// local is set if the file is read in place.
	local bool

	mu   sync.Mutex
	keep int64
	// kept holds the bytes that have been spooled, which are the first of the range.
	kept budget.Rope
	// object, if it is open, stands at the offset at.
	object *store.Object
	at     int64
}

// keepUntil announces that the bytes before an offset are read more than once, or out of order. It may be called on nil.
func (b *body) keepUntil(offset int64) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.keep = min(max(b.keep, offset), b.to)
	}
}

// ReadAt implements io.ReaderAt. A single read must lie wholly before keep or wholly after it.
func (b *body) ReadAt(p []byte, offset int64) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.reach(offset); err != nil {
		return 0, err
	}
	switch {
	case offset < b.keptUntil():
		return b.kept.ReadAt(p, offset-b.from)
	case b.object.At != nil:
		return b.object.At.ReadAt(p, offset)
	}
	skipped, err := io.CopyN(io.Discard, b.object, offset-b.at)
	if b.at += skipped; err != nil {
		return 0, err
	}
	n, err := io.ReadFull(b.object, p)
	b.at += int64(n)
	return n, err
}

func (b *body) keptUntil() int64 { return b.from + b.kept.Size() }

// reach makes sure that an offset is either kept, or within reach of the open object.
func (b *body) reach(offset int64) error {
	switch {
	case b.ctx.Err() != nil:
		return b.ctx.Err()
	case offset >= b.to:
		return io.EOF
	case offset < b.keptUntil():
		return nil
	case b.object != nil && b.object.At == nil && (offset < b.at || offset < b.keep && b.at > b.keptUntil()):
		b.disconnect()
	}
	if b.object == nil {
		if !openFiles().streams.TryAcquire(1) {
			return request(b.ctx, b.spoolRest)
		}
		if err := b.connect(); err != nil {
			openFiles().streams.Release(1)
			return err
		}
	}
	if b.object.At != nil || offset >= b.keep {
		return nil
	}
	err := b.spool(b.keep)
	if err != nil || b.keep == b.to {
		b.disconnect()
	}
	return err
}

func (b *body) connect() (err error) {
	b.at = b.keptUntil()
	b.object, err = b.store.Get(store.ForData(b.ctx), b.path, store.Range{Offset: b.at, Length: b.to - b.at, Version: b.version})
	return err
}

// spool keeps the stream's bytes up to an offset.
func (b *body) spool(until int64) error {
	piece, err := b.stash.Copy(b.object, until-b.at)
	if err != nil {
		return fmt.Errorf("%s: %w", b.path, err)
	}
	b.kept.Add(piece)
	b.at = until
	return nil
}

// spoolRest keeps all the range without leaving the file open.
func (b *body) spoolRest() error {
	if err := b.connect(); err != nil {
		return err
	}
	err := b.spool(b.to)
	b.object.Close()
	b.object = nil
	return err
}

func (b *body) disconnect() {
	if b.object != nil {
		b.object.Close()
		b.object = nil
		openFiles().streams.Release(1)
	}
}

// close ends the GET. It may be called again, and on nil.
func (b *body) close() {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.disconnect()
	}
}
