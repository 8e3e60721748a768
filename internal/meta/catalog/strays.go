package catalog

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
)

// stray is a version of a table that the table's log lacks.
type stray struct {
	file    string
	written time.Time
	// baseMs is when the version before the stray was written. added is the id of the snapshot that the stray adds to
	// that version, or nil.
	baseMs int64
	added  *int64
}

func newStray(file string, version *metadata.Table) stray {
	s := stray{file: file, written: time.UnixMilli(version.LastUpdatedMillis()), baseMs: version.LastUpdatedMillis()}
	for e := range version.PreviousFiles() {
		s.baseMs = e.TimestampMs
	}
	if all := version.Snapshots(); len(all) > 0 && all[len(all)-1].TimestampMs > s.baseMs {
		s.added = new(all[len(all)-1].SnapshotID)
	}
	return s
}

// retried reports whether a table has or had the snapshot that the stray adds.
func (s *stray) retried(ctx context.Context, t *Table) (bool, error) {
	if s.added == nil || t.Metadata.SnapshotByID(*s.added) != nil {
		return s.added != nil, nil
	}
	for e := range t.Metadata.PreviousFiles() {
		if e.TimestampMs <= s.baseMs {
			continue
		}
		if version, err := metadata.ReadSharing(ctx, t.Store, e.MetadataFile, t.Metadata, nil); unlessUnusable(err) != nil {
			return false, err
		} else if err == nil && version.SnapshotByID(*s.added) != nil {
			return true, nil
		}
	}
	return false, nil
}

// unexplained returns the first stray that may be another catalog's commit, or nil.
func (g *Guard) unexplained(ctx context.Context, current *Table, before time.Time) (*stray, error) {
	namer, logged := store.FileNamer{}, current.logged()
	for ; len(g.strays) > 0; g.strays = g.strays[1:] {
		s := &g.strays[0]
		if logged[namer.Name(s.file)] || !before.IsZero() && s.written.After(before) {
			continue
		}
		if retried, err := s.retried(ctx, current); err != nil {
			return nil, err
		} else if retried {
			continue
		}
		if _, err := current.Store.Stat(ctx, s.file); err == nil {
			return s, nil
		} else if !errors.Is(err, errs.ErrNotFound) {
			return nil, err
		}
	}
	return nil, nil
}

// examine reads the metadata files that the table's log lacks, but for those older than the log's first entry. It
// refuses if they prove a second history, and otherwise returns a Guard that holds the strays among them.
func (t *Table) examine(ctx context.Context, files []store.Info, b *budget.Budget) (*Guard, error) {
	const readsAtOnce, clockSkew = 8, 15 * time.Minute
	namer, logged, dirs, since := store.FileNamer{}, t.logged(), t.MetadataDirs(), t.Metadata.LastUpdatedMillis()
	for entry := range t.Metadata.PreviousFiles() {
		since = min(since, entry.TimestampMs)
	}
	g, forked := &Guard{}, map[string]bool{}
	group, ctx := errs.NewGroup(ctx)
	group.SetLimit(readsAtOnce)
	var loading sync.Mutex // lets one file at a time be parsed whole
	check := func(file string) error {
		head, err := metadata.ReadHead(ctx, t.Store, file)
		if err != nil || head.UUID != t.Metadata.TableUUID() || head.UpdatedMs <= since {
			return unlessUnusable(err)
		}
		loading.Lock()
		defer loading.Unlock()
		version, err := metadata.ReadSharing(ctx, t.Store, file, t.Metadata, b)
		if err != nil {
			return unlessUnusable(err)
		}
		namer := store.FileNamer{}
		if !dirs[namer.Dir(version.Dir())] && namer.Dir(version.Location()) != namer.Dir(t.Metadata.Location()) {
			return nil // It came here with a copy or a move of the table, and names the files of the old place.
		}
		for e := range version.PreviousFiles() {
			if name := namer.Name(e.MetadataFile); e.TimestampMs > since && !logged[name] {
				forked[name], forked[namer.Name(file)] = true, true
			}
		}
		if hadoopVersion.MatchString(path.Base(file)) {
			forked[namer.Name(file)] = true
		} else if !t.wroteHere(file) {
			g.strays = append(g.strays, newStray(file, version))
		}
		return nil
	}
	for _, file := range files {
		if logged[namer.Name(file.Path)] || !file.Modified.IsZero() && file.Modified.Add(clockSkew).UnixMilli() < since {
			continue
		}
		group.Go(func() error { return check(file.Path) })
	}
	if err := group.Wait(); err != nil || len(forked) == 0 {
		return g, err
	}
	return nil, t.forkedBy(slices.DeleteFunc(files, func(file store.Info) bool { return !forked[namer.Name(file.Path)] }))
}

// forkedBy returns the error for a second history, which names its versions, the newest first.
func (t *Table) forkedBy(versions []store.Info) error {
	const shown = 20
	slices.SortStableFunc(versions, func(a, b store.Info) int { return metadata.NextNumber(b.Path) - metadata.NextNumber(a.Path) })
	names := []string{versions[0].Path}
	for _, v := range versions[1:min(shown, len(versions))] {
		names = append(names, path.Base(v.Path))
	}
	if len(versions) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(versions)-shown))
	}
	return errs.Invalid("table %s has a history that this catalog does not know, so another catalog may be writing it, or this one was restored "+
		"from a backup. To go on with that history instead of this one, stop its writers and register its newest version. "+
		"If nobody needs it, delete its versions, which are, newest first: %s", t.Name, strings.Join(names, ", "))
}

// unlessUnusable drops the error about a metadata file that is gone or garbled, since no catalog can be using it.
func unlessUnusable(err error) error {
	if errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrInvalidInput) {
		return nil
	}
	return err
}
