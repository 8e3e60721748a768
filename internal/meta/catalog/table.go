package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Table is one version of a table. It never changes: Refresh and Commit return another.
type Table struct {
	// Name is namespace.name, or the metadata file of a table that was opened without a catalog.
	Name         string
	MetadataFile string
	Metadata     *metadata.Table
	// Store reaches the table's files, with vended credentials where the catalog gives them.
	Store store.Store

	id driver.Name
	// backend is nil for a table that was opened without a catalog.
	backend driver.Catalog
	// shared is set if this catalog is a copy and may share the table with the original. It is the error that refuses
	// commits and deletes.
	shared error
}

// newTable returns a Table that is on main, even if the driver's metadata is a view of another branch.
func newTable(v *driver.Version) *Table {
	t := &Table{Name: v.ID.String(), MetadataFile: v.MetadataFile, Metadata: v.Metadata, Store: v.Store, id: v.ID, backend: v.Catalog}
	return t.OnBranch(metadata.MainBranch)
}

// tableOf converts the result of a call to a driver.
func tableOf(v *driver.Version, err error) (*Table, error) {
	if err != nil {
		return nil, err
	}
	return newTable(v), nil
}

// successor is tableOf for a later version of t. It stays on the branch of t.
func (t *Table) successor(v *driver.Version, err error) (*Table, error) {
	if err != nil {
		return nil, err
	}
	return newTable(v).OnBranch(t.Metadata.Branch()), nil
}

// OnBranch returns a view of the table whose current snapshot is the head of a branch, and whose commits move that
// branch. The versions that Refresh and Commit return are on the branch too. The name "" stands for main.
func (t *Table) OnBranch(name string) *Table {
	if cmp.Or(name, metadata.MainBranch) == t.Metadata.Branch() {
		return t
	}
	view := *t
	view.Metadata = t.Metadata.OnBranch(name)
	return &view
}

// CheckBranch fails unless the table has a branch of that name.
func (t *Table) CheckBranch(name string) error {
	switch {
	case t.Metadata.HasBranch(name):
		return nil
	case t.Metadata.SnapshotByName(name) != nil:
		return errs.Invalid("%q is a tag of %s, not a branch", name, t.Name)
	}
	return errs.Mark(errs.ErrNotFound, "table %s has no branch %q; 'nilas inspect %[1]s refs' lists those that it has", t.Name, name)
}

func (t *Table) version() *driver.Version {
	return &driver.Version{ID: t.id, MetadataFile: t.MetadataFile, Metadata: t.Metadata, Store: t.Store, Catalog: t.backend}
}

// load loads a table for the first time, and refuses one that has been copied or moved.
func load(ctx context.Context, d driver.Catalog, id driver.Name) (*Table, error) {
	v, err := d.Load(ctx, id, nil)
	if !errors.Is(err, errs.ErrNotFound) {
		err = cmp.Or(displacement(ctx, d, id, v), err)
	}
	t, err := tableOf(v, err)
	if err == nil {
		t.shared = t.checkNotShared(ctx)
	}
	return t, err
}

// reload returns the version that the catalog has under the table's name. It is t itself if nothing has changed.
func (t *Table) reload(ctx context.Context) (*Table, error) {
	known := t.version()
	v, err := t.backend.Load(ctx, t.id, known)
	if v == known {
		return t, nil
	}
	current, err := t.successor(v, err)
	if err == nil && t.shared != nil {
		current.shared = current.checkNotShared(ctx)
	}
	return current, err
}

// Schema returns the current schema.
func (t *Table) Schema() *iceberg.Schema { return t.Metadata.CurrentSchema() }

// Spec returns the partition spec for new files.
func (t *Table) Spec() iceberg.PartitionSpec { return t.Metadata.PartitionSpec() }

// Order returns the sort order for new files.
func (t *Table) Order() schema.SortOrder { return t.Metadata.SortOrder() }

// Refresh returns the table's current version. It returns t itself for a table that has no catalog, and for a staged
// table that does not exist yet. Every attempt to commit starts with Refresh, so this is where a job waits for a
// catalog that is down.
func (t *Table) Refresh(ctx context.Context) (*Table, error) {
	staged := t.MetadataFile == ""
	if t.backend == nil || staged && !t.InREST() {
		return t, nil
	}
	var current *Table
	err := outage.Known().Do(ctx, "the catalog of "+t.Name, outage.Passing, func() (err error) {
		current, err = t.reload(ctx)
		return err
	})
	if staged && (errors.Is(err, errs.ErrNotFound) || err == nil && current.Metadata.TableUUID() != t.Metadata.TableUUID()) {
		return t, nil
	}
	if errors.Is(err, errs.ErrNotFound) {
		return nil, fmt.Errorf("%w: it was dropped or renamed meanwhile", err)
	}
	return current, err
}

// RefreshSame is Refresh for work that was planned on t. It is a conflict if another table now has the name.
func (t *Table) RefreshSame(ctx context.Context) (*Table, error) {
	current, err := t.Refresh(ctx)
	if err == nil && current.Metadata.TableUUID() != t.Metadata.TableUUID() {
		return nil, errs.Mark(errs.ErrConflict, "table %s was dropped or renamed meanwhile, and another has its name; nothing was changed: run it again", t.Name)
	}
	return current, err
}

// InREST reports whether the table is in a REST catalog. Such a catalog applies updates itself, and so may apply them
// to a later version than this.
func (t *Table) InREST() bool {
	return isREST(t.backend)
}

func isREST(d driver.Catalog) bool {
	_, onlyPointers := d.(*driver.Metastore)
	return d != nil && !onlyPointers
}

// Outdated reports whether the table is known to have a later version. A file that this version names may then have
// been deleted by a cleanup.
func (t *Table) Outdated(ctx context.Context) bool {
	latest, _ := t.Refresh(ctx)
	return latest != nil && latest.MetadataFile != t.MetadataFile
}

// ExpiredSince reports whether the table has lost a snapshot that an earlier version had.
func (t *Table) ExpiredSince(earlier *Table) bool {
	for s := range earlier.Metadata.AllSnapshots {
		if !t.Metadata.HasSnapshot(s.SnapshotID) {
			return true
		}
	}
	return false
}

// Writable reports why the table cannot be committed to, so that a job can fail before it does any work.
func (t *Table) Writable() error {
	if t.backend == nil {
		return errs.Invalid("%s is open read-only: to change the table, register it in a catalog", t.Name)
	}
	if reason := t.Metadata.Unwritable(); reason != "" {
		return errs.Unsupported("table %s %s", t.Name, reason)
	}
	return cmp.Or(t.backend.Writable(), t.shared)
}

// MetadataPath returns the location for a new file of metadata, such as a manifest.
func (t *Table) MetadataPath(name string) string { return store.Join(t.Metadata.Dir(), name) }

// Owner returns a test for whether a file lies in one of the table's own locations, wherever links lead. Other
// files, such as adopted ones, are never deleted. The test is for one goroutine at a time.
func (t *Table) Owner() func(path string) bool {
	properties, location := t.Metadata.Properties(), t.Metadata.Location()
	dirs := []string{store.Resolve(location, properties[props.DataPathKey]), store.Resolve(location, properties[props.MetadataPathKey])}
	if location != "" {
		dirs = append(dirs, location, store.Join(location, "data"), store.Join(location, "metadata"))
	}
	namer := store.FileNamer{}
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
	for i, dir := range dirs {
		dirs[i] = namer.Dir(dir)
	}
	return func(path string) bool {
		path = namer.Name(path)
		for _, dir := range dirs {
			if rest, ok := strings.CutPrefix(path, dir); ok && !strings.Contains("/"+rest, "/../") {
				return true
			}
		}
		return false
	}
}
