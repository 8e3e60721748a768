package manifest

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/seq"
)

// Live streams the entries that are not deleted, manifest after manifest.
func (t *Tree) Live(ctx context.Context, files ...File) iter.Seq2[Entry, error] {
	files = slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.LiveFiles() == 0 })
	return t.stream(ctx, files, func(e *Entry) bool { return e.Status != Deleted })
}

// LiveUnseen streams the live entries of those manifests of a snapshot whose keys are not in seen. Once it has
// streamed them all, it adds their keys to seen.
func (t *Tree) LiveUnseen(ctx context.Context, s *metadata.Snapshot, seen map[string]bool) iter.Seq2[Entry, error] {
	return seq.From(func(emit func(Entry) error) error {
		files, err := t.List(ctx, s)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(f File) bool { return seen[f.Key()] })
		if err := seq.Each(t.Live(ctx, files...), emit); err != nil {
			return err
		}
		for _, f := range files {
			seen[f.Key()] = true
		}
		return nil
	})
}

// batchBytes is roughly how much of a manifest is handed over at a time.
const batchBytes = 256 << 10

// stream yields, in order, the entries that keep accepts. keep may also change an entry. The next few manifests are
// read ahead, so keep is called from several goroutines.
func (t *Tree) stream(ctx context.Context, files []File, keep func(*Entry) bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		readAll := func(ctx context.Context, start func(ordered.Task[[]Entry]) error) error {
			for _, f := range files {
				if err := start(func(emit func([]Entry) error) error { return t.readBatches(ctx, f, keep, emit) }); err != nil {
					return err
				}
			}
			return nil
		}
		for batch, err := range ordered.Run(ctx, ordered.Limits{Tasks: atOnce(workers, files), Results: 1}, readAll) {
			if err != nil {
				yield(Entry{}, err)
			}
			for i := range batch {
				if !yield(batch[i], nil) {
					return
				}
			}
		}
	}
}

func (t *Tree) readBatches(ctx context.Context, f File, keep func(*Entry) bool, emit func([]Entry) error) error {
	var (
		batch   []Entry
		size    int
		stopped error
	)
	err := t.read(ctx, &f, func(e *Entry) bool {
		if keep(e) {
			const perEntry, perColumn = 400, 120
			if batch, size = append(batch, *e), size+perEntry+perColumn*len(e.File.Columns); size >= batchBytes {
				stopped = emit(batch)
				batch, size = make([]Entry, 0, len(batch)), 0
			}
		}
		return stopped == nil
	})
	if err = cmp.Or(err, stopped); err != nil || len(batch) == 0 {
		return err
	}
	return emit(batch)
}
