package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
	disk "github.com/nilas-io/nilas/internal/store/local"
)

// Orphans finds the files below a table's location that nothing refers to.
//
// It lists first and reads the table afterwards, so that a file which is committed meanwhile is kept.
type Orphans struct {
	Table *catalog.Table
	// Before is the time before which an orphan was last modified.
	Before time.Time
	Delete bool
	// Only, if set, says by its name whether an orphan counts.
	Only func(name string) bool
	// Found, if set, hears of each orphan once all checks have passed.
	Found func(name string, size int64)

	Budget *budget.Budget
	Warn   func(message string)
}

// Orphaned counts orphans. Recent counts the unreferenced files that are too young to be.
type Orphaned struct{ Files, Bytes, Recent int64 }

// search is one attempt to find the orphans.
type search struct {
	*Orphans
	root   string
	ledger *ledger
	sweep  *sweep
	recent int64
	// linked is one of the listed files that lie outside the location, behind a symbolic link.
	linked string
	// unlisted has the likeness of each kept file that exists, but was not listed under its name.
	unlisted map[uint64]struct{}
}

// Run finds the orphans, and deletes them if asked to. A failure to delete matches errs.ErrPartlyDone.
func (j *Orphans) Run(ctx context.Context) (Orphaned, error) {
	if err := j.Table.Writable(); err != nil {
		return Orphaned{}, err
	}
	if err := j.Table.Deletable(ctx); err != nil && j.Delete {
		return Orphaned{}, err
	}
	s := &search{Orphans: j}
	defer s.close()
	t, err := reread(ctx, j.Table, func(t *catalog.Table) error { return s.run(ctx, t) })
	if err != nil {
		return Orphaned{}, err
	}
	s.warnUnsearched(t)
	found, files := Orphaned{s.sweep.Files, s.sweep.Bytes, s.recent}, store.DryRunIf(!j.Delete, t.Store)
	if err = s.sweep.run(ctx, files, j.Found); err != nil && j.Delete {
		err = errs.Mark(errs.ErrPartlyDone, "orphans of %s are left: %w; run it again to delete them", t.Name, err)
	}
	return found, err
}

func (s *search) close() {
	if s.ledger != nil {
		s.ledger.close()
		s.sweep.close()
	}
}

func (s *search) run(ctx context.Context, t *catalog.Table) error {
	s.close()
	location := t.Metadata.Location()
	if location == "" {
		return errs.Invalid("table %s has no location to search", t.Name)
	}
	*s = search{Orphans: s.Orphans, root: store.FileNamer{}.Dir(location), sweep: newSweep(s.Budget), unlisted: map[uint64]struct{}{}}
	s.ledger = newLedger(s.Budget, s.within)
	err := s.find(ctx, t)
	if err == nil {
		err = s.spareUnlisted(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot tell the orphans of %s, so nothing was deleted: %w", t.Name, err)
	}
	return nil
}

func (s *search) within(name string) bool { return strings.HasPrefix(name, s.root) }

func (s *search) find(ctx context.Context, t *catalog.Table) (err error) {
	guard, err := t.Guard(ctx, s.Budget)
	if err != nil {
		return err
	}
	if err := checkAlone(ctx, t); err != nil {
		return err
	}
	if err := checkNoLostRef(ctx, t, s.Budget); err != nil {
		return err
	}
	if err := s.list(ctx, t); err != nil {
		return err
	}
	// The second round reads only what was committed during the first.
	for range 2 {
		if t, err = t.RefreshSame(ctx); err != nil {
			return err
		}
		if err := s.ledger.keepAll(ctx, t); err != nil {
			return err
		}
	}
	// The guard may pass over unknown metadata files that are newer than Before, since they refer only to recent files
	// and to the table's own. That does not hold while an unfinished expiry has left old files behind.
	before := s.Before
	if len(unswept(t.Metadata)) > 0 {
		before = time.Time{}
	}
	if err := guard.Confirm(ctx, t, before); err != nil {
		return err
	}
	ctx, strangers := watchStrangers(ctx, t)
	err = s.ledger.settle(ctx, func(a *account) error { return s.judge(ctx, t, a, strangers) })
	return cmp.Or(strangers.wait(), err)
}

// likeness is what two paths to one file have in common.
func likeness(name string, size int64) uint64 {
	_, base := splitName(name)
	return xxh3.HashStringSeed(strings.ToLower(base), uint64(size))
}

// spareUnlisted takes out of the sweep what may be a kept file under another name. A file system that ignores case,
// as those of macOS and Windows do, lists the files of the partition k=a under k=A if that was made first.
func (s *search) spareUnlisted(ctx context.Context) error {
	if len(s.unlisted) == 0 {
		return nil
	}
	all := s.sweep
	defer all.close()
	s.sweep = newSweep(s.Budget)
	return all.files.Drain(ctx, func(_ uint64, record []byte) error {
		name, r, size := parseSwept(record)
		if _, kept := s.unlisted[likeness(name, size)]; kept {
			return nil
		}
		return s.sweep.add(name, r, size)
	})
}

func (s *search) list(ctx context.Context, t *catalog.Table) error {
	prefix := store.Join(t.Metadata.Location(), "")
	for file, err := range t.Store.List(ctx, prefix, true) {
		if err != nil {
			return err
		}
		relative, below := strings.CutPrefix(file.Path, prefix)
		if !below {
			return errs.Invalid("the listing of %s holds %s, which lies elsewhere", prefix, file.Path)
		}
		r, path := stored, file.Path
		if subject, ok := subjectOfChecksum(relative); ok {
			r, relative, path = checksum, subject, prefix+subject
		}
		if format := otherFormat(relative); format != "" {
			return errs.Invalid("%s belongs to a %s table in the same location, which may use any of its files", file.Path, format)
		}
		if unmanaged(relative) {
			continue
		}
		if file.Modified.IsZero() || !file.Modified.Before(s.Before) {
			if r == checksum {
				continue
			}
			r = recent
		}
		if name := s.ledger.namer.Name(path); !s.within(name) {
			s.linked = file.Path
		} else if err := s.ledger.enter(name, r, file.Size); err != nil {
			return err
		}
	}
	return nil
}

// subjectOfChecksum returns the file that a checksum file of Hadoop's, dir/.NAME.crc, belongs to.
func subjectOfChecksum(path string) (subject string, ok bool) {
	dir, base := splitName(path)
	base, hidden := strings.CutPrefix(base, ".")
	base, ok = strings.CutSuffix(base, ".crc")
	return dir + base, ok && hidden && base != ""
}

func otherFormat(relative string) string {
	for level := range strings.SplitSeq(relative, "/") {
		switch level {
		case "_delta_log":
			return "Delta Lake"
		case ".hoodie":
			return "Hudi"
		}
	}
	return ""
}

// unmanaged reports whether a file is none of a search's business: a version hint, a catalog, or hidden. A partition's
// directory is not hidden whatever its column is called, nor is a file that Nilas was writing when it was killed.
func unmanaged(relative string) bool {
	dir, base := splitName(relative)
	hidden := func(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }
	for level := range strings.SplitSeq(dir, "/") {
		if hidden(level) && !strings.Contains(level, "=") || level == ".." {
			return true
		}
	}
	return hidden(base) && !disk.IsUnfinished(base) || base == "" || base == "version-hint.text" || strings.HasPrefix(base, "catalog.db")
}

func (s *search) judge(ctx context.Context, t *catalog.Table, a *account, strangers *strangers) error {
	listed := a.has(stored) || a.has(recent)
	switch {
	case !a.inside:
		return nil
	case a.kept() && !listed:
		return s.checkUnlisted(ctx, t, a)
	case a.kept():
		return nil
	case a.lookalike != "":
		return errs.Invalid("%s may be the table's %s, by a prefix that nothing explains; if it is a copy, move it away", a.name, a.lookalike)
	case listed:
		strangers.check(a.name)
	}
	if a.has(recent) {
		s.recent++
		return nil
	}
	if a.has(checksum) {
		dir, base := splitName(a.name)
		if err := s.add(dir+"."+base+".crc", a.sizes[checksum]); err != nil {
			return err
		}
	}
	if a.has(stored) {
		return s.add(a.name, a.sizes[stored])
	}
	return nil
}

func (s *search) add(name string, size int64) error {
	if s.Only != nil && !s.Only(name) {
		return nil
	}
	return s.sweep.add(name, stored, size)
}

// checkUnlisted looks for a kept file that is either newer than the listing, or among the orphans under another name.
func (s *search) checkUnlisted(ctx context.Context, t *catalog.Table, a *account) error {
	switch file, err := t.Store.Stat(ctx, a.name); {
	case err == nil:
		s.unlisted[likeness(a.name, file.Size)] = struct{}{}
	case !errors.Is(err, errs.ErrNotFound):
		return err
	case a.has(needed):
		return errs.Mark(manifest.ErrMissing, "the table needs %s, which does not exist: 'nilas verify' shows the damage", a.name)
	}
	return nil
}

// warnUnsearched names the table's directories that lie outside its location, where other tables may write too.
func (s *search) warnUnsearched(t *catalog.Table) {
	for _, key := range []string{props.DataPathKey, props.MetadataPathKey} {
		if dir := store.Resolve(t.Metadata.Location(), t.Metadata.Properties()[key]); dir != "" && !s.within(s.ledger.namer.Dir(dir)) {
			s.Warn(fmt.Sprintf("%s (%s) lies outside the location of %s and was not searched, since other tables may share it", dir, key, t.Name))
		}
	}
	if s.linked != "" {
		s.Warn(fmt.Sprintf("files such as %s were not considered, since a link leads out of the location of %s to them", s.linked, t.Name))
	}
}

const (
	// DefaultOrphanAge is how old a file has to be to count as an orphan.
	DefaultOrphanAge = 3 * 24 * time.Hour
	// SafeOrphanAge is longer than a writer is expected to take between writing a file and committing it.
	SafeOrphanAge = 24 * time.Hour
)

// OrphanAge returns the age that a user has chosen, or the default for nil. A short one needs unsafe.
func OrphanAge(chosen *time.Duration, unsafe bool) (time.Duration, error) {
	switch {
	case chosen == nil:
		return DefaultOrphanAge, nil
	case *chosen < 0:
		return 0, errs.Invalid("{OrphansOptions.OlderThan} must not be negative")
	case *chosen < SafeOrphanAge && !unsafe:
		return 0, errs.Invalid("files younger than 24h may belong to a write that has not committed yet: " +
			"choose a greater age, or stop all writers and add {OrphansOptions.UnsafeRecent}")
	}
	return *chosen, nil
}
