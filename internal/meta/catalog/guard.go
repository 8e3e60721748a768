package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/retry"
	"github.com/nilas-io/nilas/internal/store"
)

// Guard is the permission to delete files of a table. Whatever deletes a file that was once committed takes a Guard
// before it plans, and asks Confirm before it deletes.
//
// Another catalog's commits show as metadata files that this table's log lacks. Two such files in a row prove a second
// history. A single one, called a stray, may also belong to a commit that is on its way into this catalog, or to a
// commit that failed. A commit on its way soon joins the log. If Nilas made a failed commit, the file's name has this
// catalog's mark. Another engine's failed commit is recognized by its snapshot, which that engine's next attempt brings
// into this catalog under the same id.
type Guard struct{ strays []stray }

// Guard returns the permission to delete the table's files. It refuses if another name, another catalog or another
// table may need them.
func (t *Table) Guard(ctx context.Context, b *budget.Budget) (*Guard, error) {
	if err := t.Collectable(); err != nil {
		return nil, err
	}
	if err := t.checkOneName(ctx); err != nil {
		return nil, err
	}
	files, err := t.listVersions(ctx)
	if err != nil {
		return nil, err
	}
	// What was committed up to the end of the listing is in the log of a version that is loaded after it.
	if current, err := t.Refresh(ctx); err != nil {
		return nil, err
	} else if current.Metadata.TableUUID() == t.Metadata.TableUUID() {
		t = current
	}
	return t.examine(ctx, files, b)
}

// Confirm refuses if a stray still exists and this catalog has not got its commit. Unless before is zero, the strays
// that were written after that time are ignored, in later calls too. Confirm waits a moment for the writer of a fresh
// stray to finish.
func (g *Guard) Confirm(ctx context.Context, current *Table, before time.Time) error {
	const patience, pause = 2 * time.Second, 100 * time.Millisecond
	for start := time.Now(); ; {
		if err := current.Collectable(); err != nil {
			return err
		}
		s, err := g.unexplained(ctx, current, before)
		if s == nil {
			return err
		}
		if max(time.Since(s.written), time.Since(start)) > patience {
			return errs.Invalid("%s is a version of %s that this catalog does not know, so another catalog may be writing the table; "+
				"if it is only left from a failed commit, delete that file", s.file, current.Name)
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
		if current, err = current.Refresh(ctx); err != nil {
			return err
		}
	}
}

// Collectable refuses a table that has gc.enabled=false.
func (t *Table) Collectable() error {
	settings, err := props.ForCommit(t.Metadata.Properties())
	if err != nil {
		return errs.Invalid("table %s: %w", t.Name, err)
	}
	if !settings.GC {
		return errs.Invalid("table %s has gc.enabled=false, so others may use its files; set it to true if nobody does", t.Name)
	}
	return nil
}

// Deletable fails if the table's storage settings forbid deleting its files, or if a property that was meant to
// forbid it is misspelt.
func (t *Table) Deletable(ctx context.Context) error {
	if t.InS3Tables() {
		return errs.Invalid("S3 Tables lets no client delete the files of %s: it expires snapshots and removes unused files by itself, "+
			"as the table's maintenance configuration says", t.Name)
	}
	settings, err := t.Store.Settings(ctx, store.Join(t.Metadata.Location(), ""))
	return cmp.Or(err, settings.CheckDelete(), props.CheckSpelling(t.Metadata.Properties(), "gc."))
}

// mayRetire reports whether metadata files that have left the log may be deleted. If Nilas wrote them all for this
// catalog, only a second name for the table can need them, and only while that name still points at one of them. That
// can be checked without listing the directory. Any other file takes a whole Guard.
func (t *Table) mayRetire(ctx context.Context, files []string) bool {
	if t.Deletable(ctx) != nil {
		return false
	}
	if slices.ContainsFunc(files, func(file string) bool { return !t.wroteHere(file) }) {
		g, err := t.Guard(ctx, nil)
		if err != nil {
			return false
		}
		s, err := g.unexplained(ctx, t, time.Time{})
		return s == nil && err == nil
	}
	others, err := t.others(ctx)
	for _, current := range others {
		if slices.ContainsFunc(files, func(file string) bool { return path.Base(file) == path.Base(current) }) {
			return false
		}
	}
	return err == nil && t.Collectable() == nil
}

// checkOneName refuses a table that has a second name, either in its own catalog or in an embedded catalog whose
// warehouse holds the table.
func (t *Table) checkOneName(ctx context.Context) error {
	if t.shared != nil {
		return t.shared
	}
	others, err := t.others(ctx)
	if err != nil {
		return err
	}
	if twin, err := t.twinAmong(ctx, others); err != nil {
		return err
	} else if twin != "" {
		return errs.Invalid("table %s is also registered as %s, which may need its files: drop one of the names, without {DropOptions.Purge}", t.Name, twin)
	}
	return t.checkNotIn(ctx, t.enclosingCatalogs())
}

// twinAmong looks for t among some tables, which are given as metadata files by name. It returns the name, or "".
func (t *Table) twinAmong(ctx context.Context, tables map[string]string) (string, error) {
	for _, name := range t.neighboursAmong(tables) {
		// A name whose metadata file is gone counts as a twin, because this table may have retired that file.
		if head, err := metadata.ReadHead(ctx, t.Store, tables[name]); errors.Is(err, errs.ErrNotFound) || err == nil && head.UUID == t.Metadata.TableUUID() {
			return name, nil
		} else if err != nil {
			return "", fmt.Errorf("cannot tell whether %s uses the files of %s: %w", name, t.Name, err)
		}
	}
	return "", nil
}

// logged returns the files of the table's History, as a store.FileNamer spells them.
func (t *Table) logged() map[string]bool {
	namer, names := store.FileNamer{}, map[string]bool{}
	for _, file := range t.History() {
		names[namer.Name(file)] = true
	}
	return names
}

// MetadataDirs returns the directories in which the table keeps or kept metadata files, as store.FileNamer.Dir spells
// them.
func (t *Table) MetadataDirs() map[string]bool {
	namer := store.FileNamer{}
	dirs := map[string]bool{namer.Dir(t.Metadata.Dir()): true, namer.Dir(store.Join(t.Metadata.Location(), "metadata")): true}
	for name := range t.logged() {
		dir, _ := path.Split(name)
		dirs[dir] = true
	}
	return dirs
}

// hadoopVersion matches the metadata files that get their name only by being committed.
var hadoopVersion = regexp.MustCompile(`^v\d+\.`)

// listVersions lists the metadata files beside the table's own. It refuses a Hadoop table, whose catalog is that
// directory itself.
func (t *Table) listVersions(ctx context.Context) ([]store.Info, error) {
	var files []store.Info
	for _, dir := range slices.Sorted(maps.Keys(t.MetadataDirs())) {
		var hint string
		var numbered bool
		for file, err := range t.Store.List(ctx, dir, false) {
			switch base := path.Base(file.Path); {
			case errors.Is(err, errors.ErrUnsupported): // The table has moved from storage that Nilas cannot reach.
			case err != nil:
				return nil, fmt.Errorf("cannot tell whether another catalog writes %s: %w", t.Name, err)
			case base == "version-hint.text":
				hint = file.Path
			case metadata.IsFile(base):
				files, numbered = append(files, file), numbered || hadoopVersion.MatchString(base)
			}
		}
		if hint != "" && numbered {
			return nil, errs.Invalid("table %s is also a Hadoop table, whose readers and writers do not see this catalog's commits; "+
				"once none of them is left, delete %s", t.Name, hint)
		}
	}
	return files, nil
}

// wroteHere reports whether Nilas wrote a metadata file for a commit to this table's catalog.
func (t *Table) wroteHere(file string) bool {
	m, ok := t.backend.(*driver.Metastore)
	return ok && strings.Contains(path.Base(file), m.Mark()+".")
}
