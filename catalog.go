package nilas

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/router"
)

const defaultMemory = 512 << 20

// Options say which catalog to open and what its calls may use.
type Options struct {
	// Warehouse is the directory of an embedded SQLite catalog, by default "./warehouse". It is created
	// with its first table.
	Warehouse string
	// Catalog names a catalog configured for PyIceberg, in .pyiceberg.yaml or PYICEBERG_CATALOG__ variables.
	// It cannot be set together with Warehouse.
	Catalog string
	// Config holds catalog and storage settings, such as "s3.endpoint". They win over the file and over a
	// table's own.
	Config map[string]string

	// Memory bounds the buffers of each running call, in bytes; the default is 512 MiB. Work that does not
	// fit goes through SpillDir. The garbage collector needs room on top of it.
	Memory int64
	// Threads is the number of cores that each call keeps busy; the default is GOMAXPROCS.
	Threads int
	// SpillDir defaults to the system's temporary directory.
	SpillDir string

	// Progress, if set, is told how far a running call has come. It must return quickly.
	Progress func(Progress)
	// Warn, if set, hears of what a user should know but what does not stop a call. Both functions may be
	// called from several goroutines at once.
	Warn func(message string)
}

// Progress is the state of one stage of a call.
type Progress struct {
	Table string
	// Stage is a word for people, such as "reading".
	Stage string
	// Done and Total count bytes. Total is negative while it is unknown.
	Done, Total int64
}

// Catalog is a set of tables. It is safe for concurrent use.
type Catalog struct {
	inner *catalog.Catalog
	opts  Options
	// files reaches what belongs to no table, such as the sources of an ingest.
	files store.Store
}

// Open opens a catalog. The caller closes it.
func Open(ctx context.Context, opts Options) (*Catalog, error) {
	if opts.Memory < 0 || opts.Threads < 0 {
		return nil, errs.Invalid("{Options.Memory} and {Options.Threads} must not be negative")
	}
	c := &Catalog{opts: opts}
	inner, err := catalog.Open(ctx, catalog.Config{Warehouse: opts.Warehouse, Name: opts.Catalog, Settings: opts.Config, Budget: c.newBudget()})
	if err != nil {
		return nil, err
	}
	c.inner, c.files = inner, inner.Store()
	for _, key := range router.Ignored(opts.Config) {
		c.warn("the setting " + key + " is unknown and has no effect; is it misspelt?")
	}
	return c, nil
}

// Close releases the catalog's connections. Its tables cannot be used afterwards.
func (c *Catalog) Close() error { return c.inner.Close() }

// Table loads a table by its name, "namespace.name". A bare name is in the namespace "default".
func (c *Catalog) Table(ctx context.Context, name string) (*Table, error) {
	loaded, err := c.inner.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.table(loaded), nil
}

// Tables returns the sorted names of the tables in a namespace and below it, or in all if it is empty.
func (c *Catalog) Tables(ctx context.Context, namespace string) ([]string, error) {
	return c.inner.List(ctx, namespace)
}

// newBudget returns what one call may use.
func (c *Catalog) newBudget() *budget.Budget {
	return budget.New(cmp.Or(c.opts.Memory, defaultMemory), c.opts.Threads, c.opts.SpillDir)
}

func (c *Catalog) warn(message string) {
	if c.opts.Warn != nil {
		c.opts.Warn(secret.Text(message))
	}
}

// Table is a table as it was when it was last loaded, refreshed or changed through this value. Reads see
// that version, and changes are checked against whatever was committed since. It is safe for concurrent use.
type Table struct {
	cat     *Catalog
	version atomic.Pointer[catalog.Table]
}

func (c *Catalog) table(version *catalog.Table) *Table {
	t := &Table{cat: c}
	t.version.Store(version)
	return t
}

// Name returns "namespace.name".
func (t *Table) Name() string { return t.current().Name }

// Location returns the directory under which the table keeps its files.
func (t *Table) Location() string { return t.current().Metadata.Location() }

// SnapshotID returns the id of the current snapshot, or nil if the table has none.
func (t *Table) SnapshotID() *int64 {
	if s := t.current().Metadata.CurrentSnapshot(); s != nil {
		return new(s.SnapshotID)
	}
	return nil
}

// Schema returns the table's columns in the Arrow types that a scan yields.
func (t *Table) Schema() (*arrow.Schema, error) { return schema.ExportSchema(t.current().Schema()) }

// Refresh catches up with other writers.
func (t *Table) Refresh(ctx context.Context) error {
	version, err := t.current().Refresh(ctx)
	if err == nil {
		t.advance(version)
	}
	return err
}

func (t *Table) current() *catalog.Table { return t.version.Load() }

// whole returns the current version on main, for the calls that concern all of the table whichever branch this value is
// on.
func (t *Table) whole() *catalog.Table { return t.current().OnBranch("") }

// advance moves to a version just loaded or committed, unless a concurrent call has seen a later snapshot.
func (t *Table) advance(next *catalog.Table) {
	for {
		seen := t.current()
		if seen.Metadata.TableUUID() == next.Metadata.TableUUID() && seen.Metadata.LastSequenceNumber() > next.Metadata.LastSequenceNumber() {
			return
		}
		if t.version.CompareAndSwap(seen, next.OnBranch(seen.Metadata.Branch())) {
			return
		}
	}
}
