package erase

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/job/cleanup"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

// sweeper looks into the files that no snapshot uses.
//
// A running writer's files look like orphans. A young file is therefore deleted only if no commit can use it any more,
// and is otherwise reported if it has a trace.
type sweeper struct {
	*run
	partitions *partitions
	budget     *budget.Budget
	// current was loaded after the listing.
	current *catalog.Table
	// condemned and left are by name, as namer spells it.
	namer           store.FileNamer
	condemned, left map[string]bool
}

// sweep deletes the earlier metadata files and the orphans that have a trace, and then checks that the files are gone.
func (r *run) sweep(ctx context.Context, f *findings, b *budget.Budget) error {
	t, n, err := cleanup.ForgetExpired(ctx, r.Result.Table, b, r.DryRun)
	r.changed = r.changed || !r.DryRun && (n > 0 || t != nil && t.MetadataFile != r.Result.Table.MetadataFile)
	if r.Result.Table, r.Deleted = cmp.Or(t, r.Result.Table), r.Deleted+n; err != nil {
		return err
	}
	s := &sweeper{run: r, partitions: f.partitions, budget: b, namer: store.FileNamer{}, condemned: map[string]bool{}, left: map[string]bool{}}
	// Every file that the table does not use counts here, whatever the clock of the storage says.
	orphans := cleanup.Orphans{Table: r.Result.Table, Before: time.Now().AddDate(1, 0, 0), Budget: b, Warn: r.Warn}
	if err := s.judgeAll(ctx, orphans); err != nil {
		return err
	}
	if r.DryRun {
		r.Deleted += int64(len(s.condemned))
	} else if len(s.condemned) > 0 {
		// The second search spares a file that has been committed since the first.
		orphans.Only, orphans.Delete, orphans.Warn = func(name string) bool { return s.condemned[name] }, true, func(string) {}
		deleted, err := orphans.Run(ctx)
		if r.changed = r.changed || deleted.Files > 0; err != nil {
			return err
		}
		r.Deleted += deleted.Files
	}
	if m := r.Result.Table.Metadata; !r.DryRun {
		for _, dir := range []string{m.Location(), store.Resolve(m.Location(), m.Properties()[props.DataPathKey])} {
			local.RemoveEmptyBelow(dir, func(sub string) (shows bool) {
				f.partitions.eachLevel(sub, func(string, string, string) { shows = true })
				return shows
			})
		}
	}
	return s.checkGone(ctx)
}

// checkGone asks storage for each file that held the subject, and lists all that are left.
func (s *sweeper) checkGone(ctx context.Context) error {
	owns := s.Result.Table.Owner()
	for file, t := range s.search.traces {
		if t < held || s.DryRun && owns(file) {
			continue
		}
		if gone, err := s.gone(ctx, file); err != nil {
			return err
		} else if !gone {
			s.left[s.namer.Name(file)] = true
		}
	}
	s.Left = nil
	for _, name := range slices.Sorted(maps.Keys(s.left)) {
		s.Left = append(s.Left, hidePaths(name))
	}
	return nil
}

func (s *sweeper) gone(ctx context.Context, file string) (bool, error) {
	_, err := s.Result.Table.Store.Stat(ctx, file)
	if errors.Is(err, errs.ErrNotFound) {
		return true, nil
	}
	return false, err
}

// rank orders orphans so that a file is judged after those that it names.
func rank(name string) int {
	switch base := path.Base(name); {
	case strings.HasSuffix(base, ".crc"):
		return 3
	case strings.HasSuffix(base, ".avro") && strings.HasPrefix(base, "snap-"):
		return 2
	case strings.HasSuffix(base, ".avro"):
		return 1
	}
	return 0
}

func (s *sweeper) judgeAll(ctx context.Context, orphans cleanup.Orphans) (err error) {
	var names []string
	orphans.Found = func(name string, _ int64) { names = append(names, name) }
	if _, err := orphans.Run(ctx); err != nil {
		return err
	}
	if s.current, err = s.Result.Table.RefreshSame(ctx); err != nil {
		return err
	}
	slices.SortStableFunc(names, func(a, b string) int { return rank(a) - rank(b) })
	for _, name := range names {
		if err := s.judge(ctx, name); err != nil && !errors.Is(err, errs.ErrNotFound) && !errors.Is(err, manifest.ErrMissing) {
			return err
		}
	}
	return nil
}

func (s *sweeper) judge(ctx context.Context, name string) error {
	file, err := s.current.Store.Stat(ctx, name)
	if err != nil {
		return err
	}
	t, dead, err := s.examine(ctx, file)
	unreadable := errors.Is(err, errs.ErrInvalidInput) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, manifest.ErrDamaged)
	if unreadable && !errors.Is(err, manifest.ErrMissing) {
		t, err = hinted, nil
	}
	if err != nil {
		return err
	}
	switch t = max(t, s.partitions.in(name)); {
	case dead, t > clean && (s.UnsafeRecent || time.Since(file.Modified) > cleanup.SafeOrphanAge):
		s.condemned[name] = true
	case t == held, t == hinted && file.Modified.Before(s.start) && !local.BeingWritten(name):
		s.left[name] = true
	}
	return nil
}

// examine returns the trace in an orphan. dead is set if the file may have one and can never be committed.
func (s *sweeper) examine(ctx context.Context, file store.Info) (_ trace, dead bool, err error) {
	dir, base := path.Split(file.Path)
	switch {
	case local.IsUnfinished(base):
		return hinted, file.Modified.Before(s.start) && !local.BeingWritten(file.Path), nil
	case strings.HasSuffix(base, compact.RowMapSuffix): // It has only positions.
	case strings.HasPrefix(base, "partition-stats-"): // Its field ids are not those of the table's columns.
		if len(s.partitions.fields) > 0 {
			return hinted, false, nil
		}
	case metadata.IsFile(base):
		dead, err = s.deadVersion(ctx, file.Path)
	case rank(base) == 3:
		dead, err = s.anyGone(ctx, dir+strings.TrimSuffix(strings.TrimPrefix(base, "."), ".crc"))
	case rank(base) == 2:
		dead, err = s.deadList(ctx, file.Path)
	case rank(base) == 1:
		dead, err = s.deadManifest(ctx, file.Path)
	case strings.HasSuffix(base, ".puffin"):
		t, onlyVectors, err := s.partitions.inPuffin(ctx, file.Path, file.Size)
		if !onlyVectors {
			t = max(t, hinted) // A sketch has the hashes of values.
		}
		return t, false, err
	default:
		t, err := s.inParquet(ctx, file)
		return t, false, err
	}
	return clean, dead, err
}

func (s *sweeper) inParquet(ctx context.Context, info store.Info) (trace, error) {
	b := s.budget.Rest()
	defer b.Close()
	file, err := s.search.open(ctx, s.current, b, info.Path, info.Size)
	if err != nil {
		return clean, err
	}
	defer file.Close()
	t, err := file.inRows(ctx, false)
	if err != nil || t > clean || !file.hasText() {
		return t, err
	}
	return file.inDictionaries(ctx)
}

// anyGone reports whether one of some files of the table is missing, or is about to be deleted.
func (s *sweeper) anyGone(ctx context.Context, files ...string) (bool, error) {
	for _, file := range files {
		if s.condemned[s.namer.Name(file)] {
			return true, nil
		}
		if gone, err := s.gone(ctx, file); gone || err != nil {
			return gone, err
		}
	}
	return false, nil
}

// deadVersion reports whether a metadata file has a snapshot that the table lacks, and is no commit on its way.
func (s *sweeper) deadVersion(ctx context.Context, file string) (bool, error) {
	version, err := s.current.OpenVersion(ctx, file, s.budget)
	if err != nil {
		return false, err
	}
	history := version.History()
	same := func(a, b string) bool { return path.Base(a) == path.Base(b) }
	pending := len(history) > 1 && same(history[len(history)-2], s.current.MetadataFile)
	return !pending && !same(file, s.current.MetadataFile) && s.current.ExpiredSince(version), nil
}

// deadList reports whether a manifest list names a manifest that is gone.
func (s *sweeper) deadList(ctx context.Context, file string) (bool, error) {
	manifests, err := s.partitions.tree.List(ctx, &metadata.Snapshot{ManifestList: file})
	if err != nil {
		return false, err
	}
	var files []string
	for _, m := range manifests {
		files = append(files, m.Path)
	}
	return s.anyGone(ctx, files...)
}

// deadManifest reports whether a manifest names a file that may have had a trace, and that the table has lost. A manifest
// that shows the subject and names no such file belongs to an orphan that has the rows, and is judged with that.
func (s *sweeper) deadManifest(ctx context.Context, file string) (bool, error) {
	tree, owns, bound := manifest.New(s.current.Store, s.current.Metadata), s.current.Owner(), s.search.bound()
	for e, err := range tree.Entries(ctx, manifest.Unlisted(file)) {
		if err != nil {
			return false, err
		}
		f := &e.File
		spec, err := tree.Spec(f.SpecID)
		switch {
		case err != nil:
			return false, err
		case !owns(f.Path):
			if s.search.traces[f.Path] == held && e.Status != manifest.Added {
				return true, nil
			}
		case bound.File(spec, f) != filter.None || s.partitions.in(s.partitions.pathOf(f)) > clean:
			if gone, err := s.anyGone(ctx, f.Path); gone || err != nil {
				return gone, err
			}
		}
	}
	return false, nil
}
