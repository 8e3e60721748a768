package erase

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// trace says how much something stored gives away of the subject.
type trace int

const (
	clean trace = iota
	// hinted shows a value that the subject has, and that other rows may have had too. It goes unless a tag or branch keeps it.
	hinted
	// held has the subject's rows, or the very values that choose them. A tag or branch that keeps it stops the job.
	held
)

// search reads each data and delete file of a table's snapshots once, and remembers those that have a trace.
type search struct {
	*subject
	budget   *budget.Budget
	progress func(stage string, done, total int64)

	walker *manifest.Walker
	// seen has a hash of the path of each file that has been searched, and bytes is the size of those files.
	seen  map[xxh3.Uint128]struct{}
	bytes int64
	// traces are by path. holders are the data files that have the subject's rows, and rows counts those.
	traces  map[string]trace
	holders []scan.Task
	rows    int64
	// caughtUp is set once the files that the table had at the start have been searched.
	caughtUp bool
}

func newSearch(s *subject, b *budget.Budget, progress func(stage string, done, total int64)) *search {
	return &search{subject: s, budget: b, progress: progress, seen: map[xxh3.Uint128]struct{}{}, traces: map[string]trace{}}
}

func (s *search) has(path string) bool {
	_, seen := s.seen[xxh3.HashString128(path)]
	return seen
}

// searchFiles searches the files of all snapshots that earlier calls have not.
func (s *search) searchFiles(ctx context.Context, at *scan.Table) error {
	const filesAtOnce = 256
	var pending []manifest.Entry
	if s.walker == nil {
		s.walker = new(manifest.Walker)
	}
	s.walker.Live = func(_ *manifest.File, e *manifest.Entry) (err error) {
		if s.has(e.File.Path) || slices.ContainsFunc(pending, func(p manifest.Entry) bool { return p.File.Path == e.File.Path }) {
			return nil
		}
		if pending = append(pending, *e); len(pending) == filesAtOnce {
			err, pending = s.searchSome(ctx, at, pending), nil
		}
		return err
	}
	err := s.walker.Walk(ctx, manifest.New(at.Store, at.Metadata), at.Metadata.Snapshots())
	if err == nil {
		err = s.searchSome(ctx, at, pending)
	}
	if err != nil {
		s.walker = nil // It takes manifests for done whose files have not been searched.
		return errs.Errorf("cannot search %s: %w", at.Name, err)
	}
	s.caughtUp = true
	return nil
}

func (s *search) searchSome(ctx context.Context, at *scan.Table, entries []manifest.Entry) error {
	rows, err := s.countRows(ctx, at, entries)
	if err != nil {
		return err
	}
	traces, err := sideBySide(ctx, s.budget, entries, func(ctx context.Context, b *budget.Budget, e manifest.Entry) (trace, error) {
		if rows[e.File.Path] > 0 {
			return held, nil
		}
		return s.examine(ctx, at, b, &e.File)
	})
	if err != nil {
		return err
	}
	for i, e := range entries {
		path := e.File.Path
		if s.seen[xxh3.HashString128(path)], s.bytes = struct{}{}, s.bytes+e.File.Size; traces[i] > clean {
			s.traces[path] = traces[i]
		}
		if e.File.Columns = nil; rows[path] > 0 {
			s.holders, s.rows = append(s.holders, scan.Task{Entry: e, Match: filter.Some}), s.rows+rows[path]
		}
	}
	s.progress("searching the history", s.bytes, -1)
	return nil
}

// countRows counts, by path, the subject's rows in the data files among some files. Deleted rows count too.
func (s *search) countRows(ctx context.Context, at *scan.Table, entries []manifest.Entry) (map[string]int64, error) {
	var tasks []scan.Task
	bound, tree := s.bound(), manifest.New(at.Store, at.Metadata)
	for _, e := range entries {
		spec, err := tree.Spec(e.File.SpecID)
		if err != nil {
			return nil, err
		}
		if match := bound.File(spec, &e.File); match != filter.None && e.File.Content == iceberg.EntryContentData {
			tasks = append(tasks, scan.Task{Entry: e, Match: match})
		}
	}
	rows := map[string]int64{}
	for batch, err := range rowsOf(ctx, at, s.budget, s.ids, bound, seq.Of(tasks...)) {
		var keep []bool
		if err == nil {
			keep, err = s.spares(batch)
		}
		if err != nil {
			return nil, err
		}
		// A batch comes from one file.
		if n := len(slices.DeleteFunc(keep, func(stays bool) bool { return stays })); n > 0 {
			rows[string([]byte(batch.Column(0).(*array.String).Value(0)))] += int64(n)
		}
	}
	return rows, nil
}

// examine looks for the traces in a file of the table that are no rows of a data file.
func (s *search) examine(ctx context.Context, at *scan.Table, b *budget.Budget, f *schema.DataFile) (trace, error) {
	readable := !manifest.Unreadable(f)
	switch data := f.Content == iceberg.EntryContentData; {
	case manifest.IsVector(f), data && (!readable || !s.hasText()):
		return clean, nil
	case !readable:
		return clean, errs.Unsupported("%s is a delete file that is encrypted or in %s format, which Nilas cannot read: rewrite it with another engine", f.Path, f.Format)
	}
	file, err := s.open(ctx, at.Table, b, f.Path, f.Size)
	if err != nil {
		return clean, err
	}
	defer file.Close()
	if f.Content == iceberg.EntryContentData {
		return file.inDictionaries(ctx)
	}
	// Partial matches are looked for only in the files that the table had at the start. A running writer of equality
	// deletes would otherwise add such hints for ever, and the job would not end.
	return file.inRows(ctx, f.Content == iceberg.EntryContentEqDeletes && !s.caughtUp)
}

// sideBySide is ordered.Map with an equal part of what a budget has left for each call.
func sideBySide[T, R any](ctx context.Context, b *budget.Budget, items []T, f func(context.Context, *budget.Budget, T) (R, error)) ([]R, error) {
	const mostAtOnce, leastShare = 8, 16 << 20
	all := b.Rest()
	defer all.Close()
	width := min(max(all.Limit()/leastShare, 1), mostAtOnce)
	return ordered.Map(ctx, int(width), items, func(ctx context.Context, item T) (R, error) {
		share := all.Split(all.Limit() / width)
		defer share.Close()
		return f(ctx, share, item)
	})
}
