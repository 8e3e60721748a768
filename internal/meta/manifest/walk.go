package manifest

import (
	"context"
	"errors"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// Walker visits the lists, manifests and entries that snapshots reach, in no set order. Over all of its walks it reads
// each list and manifest once, and remembers 16 bytes for each. It calls only one of its functions at a time, and an
// error from a function ends the walk.
type Walker struct {
	// List, if set, is called for each snapshot with its manifests.
	List func(*metadata.Snapshot, []File) error
	// Manifest, if set, is called for each manifest before it is read.
	Manifest func(*File) error
	// Live is called for each entry that is not deleted. The entry is valid only during the call.
	Live func(*File, *Entry) error
	// Damaged, if set, is called with each error that matches ErrDamaged. If it returns nil, the walk goes on.
	Damaged func(path string, err error) error
	// Skip, if set, is a walker that is not running. The lists and manifests that it has visited are left out.
	Skip *Walker

	mu   sync.Mutex
	seen map[xxh3.Uint128]struct{}
}

// Walk visits the given snapshots of a table.
func (w *Walker) Walk(ctx context.Context, t *Tree, snapshots []metadata.Snapshot) error {
	// A list is held whole, so few are open at once.
	const listsAtOnce = 4
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var lists, manifests errgroup.Group
	lists.SetLimit(listsAtOnce)
	manifests.SetLimit(workers)
	start := func(group *errgroup.Group, path string, read func() error) {
		if ctx.Err() != nil || !w.first(path) {
			return
		}
		group.Go(func() error {
			err := errs.Catch(read)
			if errors.Is(err, ErrDamaged) && w.Damaged != nil {
				err = w.locked(func() error { return w.Damaged(path, err) })
			}
			if err != nil {
				cancel(err)
			}
			return nil
		})
	}
	for _, s := range snapshots {
		start(&lists, s.ManifestList, func() error {
			files, err := t.List(ctx, &s)
			if err == nil && w.List != nil {
				err = w.locked(func() error { return w.List(&s, files) })
			}
			for i := 0; err == nil && i < len(files); i++ {
				start(&manifests, files[i].Path, func() error { return w.read(ctx, t, files[i]) })
			}
			return err
		})
	}
	_, _ = lists.Wait(), manifests.Wait() // The first error is the context's cause.
	return context.Cause(ctx)
}

func (w *Walker) read(ctx context.Context, t *Tree, f File) (failed error) {
	if w.Manifest != nil {
		if err := w.locked(func() error { return w.Manifest(&f) }); err != nil {
			return err
		}
	}
	err := t.read(ctx, &f, func(e *Entry) bool {
		if e.Status != Deleted {
			failed = w.locked(func() error { return w.Live(&f, e) })
		}
		return failed == nil
	})
	return errors.Join(failed, err)
}

func (w *Walker) locked(call func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return call()
}

// first reports whether a path is new. A snapshot of format version 1 may have no list, and is then always new.
func (w *Walker) first(path string) bool {
	key := xxh3.HashString128(path)
	w.mu.Lock()
	defer w.mu.Unlock()
	_, seen := w.seen[key]
	if !seen && w.Skip != nil {
		_, seen = w.Skip.seen[key]
	}
	if w.seen == nil {
		w.seen = map[xxh3.Uint128]struct{}{}
	}
	if !seen && path != "" {
		w.seen[key] = struct{}{}
	}
	return !seen
}
