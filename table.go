package nilas

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/schema"
)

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

// advance moves to a version just loaded or committed, unless a concurrent call has seen a later snapshot.
func (t *Table) advance(next *catalog.Table) {
	for {
		seen := t.current()
		if seen.Metadata.TableUUID() == next.Metadata.TableUUID() && seen.Metadata.LastSequenceNumber() > next.Metadata.LastSequenceNumber() {
			return
		}
		if t.version.CompareAndSwap(seen, next) {
			return
		}
	}
}
