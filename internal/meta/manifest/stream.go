package manifest

import (
	"context"
	"iter"
	"slices"
	"sync"
)

// Live streams the entries that are not deleted, manifest after manifest.
func (t *Tree) Live(ctx context.Context, files ...File) iter.Seq2[Entry, error] {
	files = slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.LiveFiles() == 0 })
	return t.stream(ctx, files, func(e *Entry) bool { return e.Status != Deleted })
}

// batchBytes is roughly how much of a manifest is handed over at a time.
const batchBytes = 256 << 10

// readAhead is a manifest that is being read. Once batches is closed, err is set.
type readAhead struct {
	batches chan []Entry
	err     error
}

// stream yields, in order, the entries that keep accepts and may change. It reads the next few manifests ahead,
// and calls keep from their goroutines.
func (t *Tree) stream(ctx context.Context, files []File, keep func(*Entry) bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var readers sync.WaitGroup
		defer readers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var window []*readAhead
		width := widened(workers, files)
		for next := 0; next < len(files) || len(window) > 0; window = window[1:] {
			for ; next < len(files) && len(window) < width; next++ {
				f, r := files[next], &readAhead{batches: make(chan []Entry, 1)}
				readers.Go(func() {
					defer close(r.batches)
					r.err = t.readBatches(ctx, f, keep, r.batches)
				})
				window = append(window, r)
			}
			for batch := range window[0].batches {
				for i := range batch {
					if !yield(batch[i], nil) {
						return
					}
				}
			}
			if err := window[0].err; err != nil {
				yield(Entry{}, err)
				return
			}
		}
	}
}

func (t *Tree) readBatches(ctx context.Context, f File, keep func(*Entry) bool, out chan<- []Entry) error {
	var (
		batch   []Entry
		size    int
		stopped error
	)
	send := func() {
		select {
		case out <- batch:
			batch, size = make([]Entry, 0, len(batch)), 0
		case <-ctx.Done():
			stopped = ctx.Err()
		}
	}
	err := t.read(ctx, &f, func(e *Entry) bool {
		if keep(e) {
			const perEntry, perColumn = 400, 120
			if batch, size = append(batch, *e), size+perEntry+perColumn*len(e.File.Columns); size >= batchBytes {
				send()
			}
		}
		return stopped == nil
	})
	if err != nil {
		return err
	}
	if stopped == nil && len(batch) > 0 {
		send()
	}
	return stopped
}
