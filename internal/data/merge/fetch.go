package merge

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/store"
)

// A merge gets at a file by a request for all of it, or by one for its tail and one for its body.

// tail is the end of a file, which can be read at the file's offsets.
type tail struct {
	bytes   []byte
	size    int64
	version string
	local   bool
}

func (t *tail) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(t.bytes).ReadAt(p, offset-t.size+int64(len(t.bytes)))
}

// fetchTail returns the last n bytes of a file, or nil if the file does not have the size recorded.
func fetchTail(ctx context.Context, s store.Store, f *File, n int64) (t *tail, err error) {
	err = get(ctx, s, f, store.Range{Offset: f.Size - n}, func(object *store.Object) (err error) {
		if object.Size == f.Size {
			t = &tail{bytes: make([]byte, n), size: f.Size, version: object.Version, local: object.At != nil}
			_, err = io.ReadFull(object, t.bytes)
		}
		return err
	})
	return t, err
}

// get requests a range of a file, and calls use with the response.
func get(ctx context.Context, s store.Store, f *File, r store.Range, use func(*store.Object) error) error {
	return request(ctx, func() error {
		object, err := s.Get(store.ForData(ctx), f.Path, r)
		if err != nil {
			return err
		}
		defer object.Close()
		if err := use(object); err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
		return nil
	})
}

// fetch returns f with all its bytes at hand. Unless f has them already, one GET brings them into a stash, and the
// result is a copy of f.
func fetch(ctx context.Context, s store.Store, f *File, stash *budget.Stash) (*File, error) {
	if f.data != nil {
		return f, nil
	}
	piece, err := fetchPiece(ctx, s, f, stash)
	return f.heldAs(piece.Reader()), err
}

func fetchPiece(ctx context.Context, s store.Store, f *File, stash *budget.Stash) (piece budget.Piece, err error) {
	err = get(ctx, s, f, store.Range{}, func(object *store.Object) (err error) {
		piece, err = stash.Copy(object, object.Size)
		return err
	})
	return piece, err
}
