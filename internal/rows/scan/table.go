package scan

import (
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// Version chooses a snapshot by at most one of its fields. The zero value is the current one.
type Version struct {
	SnapshotID *int64
	AsOf       time.Time
	Ref        string
}

// Table is one snapshot of a table, ready to be planned.
type Table struct {
	*catalog.Table
	// Snapshot is nil for a table that has none.
	Snapshot *metadata.Snapshot
	// Columns is the current schema for a branch, and the snapshot's own for a tag or an earlier version.
	Columns *iceberg.Schema
	// Retyped maps the earlier ids of converted columns to their present ones. Reading such a column from a file that has only
	// an earlier id is an error, so that no job replaces its values by nulls. Retyped is nil for a tag or an earlier version,
	// whose files can no longer be converted.
	Retyped map[int]int

	// former is what Retyped is for a branch.
	former  map[int]int
	mapping iceberg.NameMapping
	specs   map[int]iceberg.PartitionSpec
	// schemas has Columns, then all of the table's, newest first, in the form that splits carry.
	schemas func() []*iceberg.Schema
}

// At finds a version of a table. It reads nothing.
func At(t *catalog.Table, v Version) (*Table, error) {
	snapshot, isBranch, err := find(t, v)
	if err != nil {
		return nil, err
	}
	at := &Table{Table: t, Snapshot: snapshot, Columns: t.Schema(), specs: map[int]iceberg.PartitionSpec{}}
	schemas := slices.SortedFunc(slices.Values(t.Metadata.Schemas()), func(a, b *iceberg.Schema) int { return b.ID - a.ID })
	for _, sc := range schemas {
		if !isBranch && snapshot.SchemaID != nil && sc.ID == *snapshot.SchemaID {
			at.Columns = sc
		}
	}
	at.schemas = sync.OnceValue(func() (all []*iceberg.Schema) {
		for _, sc := range slices.Insert(schemas, 0, at.Columns) {
			all = append(all, portable(sc))
		}
		return all
	})
	for _, spec := range t.Metadata.PartitionSpecs() {
		at.specs[spec.ID()] = spec
	}
	if at.former = props.RetypesOf(t.Metadata.Properties()).Former(t.Schema(), t.Metadata.Schemas()); isBranch {
		at.Retyped = at.former
	}
	at.mapping, err = props.NameMapping(t.Metadata.Properties())
	return at, err
}

func find(t *catalog.Table, v Version) (s *metadata.Snapshot, isBranch bool, err error) {
	byID, byTime, byName := v.SnapshotID != nil, !v.AsOf.IsZero(), v.Ref != ""
	switch {
	case byID && byTime, byID && byName, byTime && byName:
		return nil, false, errs.Invalid("choose a snapshot by only one of its id, a time and a branch or tag")
	case byID:
		if s = t.Metadata.SnapshotByID(*v.SnapshotID); s == nil {
			err = errs.Mark(errs.ErrNotFound, "%s has no snapshot %d; it may have expired", t.Name, *v.SnapshotID)
		}
		return s, false, err
	case byTime && t.Metadata.Branch() != metadata.MainBranch:
		return nil, false, errs.Invalid("only main records which snapshot was current at a time: choose a snapshot of the branch by its id")
	case byTime:
		s, err = asOf(t, v.AsOf)
		return s, false, err
	case byName && v.Ref != metadata.MainBranch:
		for name, ref := range t.Metadata.Refs() {
			if s = t.Metadata.SnapshotByID(ref.SnapshotID); s != nil && name == v.Ref {
				return s, ref.Type == metadata.BranchRef, nil
			}
		}
		return nil, false, errs.Mark(errs.ErrNotFound, "%s has no branch or tag %q", t.Name, v.Ref)
	case byName:
		return t.Metadata.SnapshotByName(metadata.MainBranch), true, nil
	default:
		return t.Metadata.CurrentSnapshot(), true, nil
	}
}

// asOf follows the snapshot log, which unlike the snapshots' own times knows of rollbacks.
func asOf(t *catalog.Table, at time.Time) (*metadata.Snapshot, error) {
	var found *metadata.SnapshotLogEntry
	hint := "it has no history"
	first := true
	for entry := range t.Metadata.SnapshotLogs() {
		if first {
			hint, first = "its history starts at "+time.UnixMilli(entry.TimestampMs).UTC().Format(time.RFC3339Nano), false
		}
		if entry.TimestampMs <= at.UnixMilli() {
			found = &entry
		}
	}
	if found != nil {
		if s := t.Metadata.SnapshotByID(found.SnapshotID); s != nil {
			return s, nil
		}
		hint = "the one that was current then has expired"
	}
	return nil, errs.Mark(errs.ErrNotFound, "%s has no snapshot as of %s: %s", t.Name, at.UTC().Format(time.RFC3339Nano), hint)
}

// ListedTwice returns the error for a data file that planning has met twice.
func (t *Table) ListedTwice(path string) error {
	return errs.Invalid("table %s lists %s twice, so its rows are doubled: "+
		"remove it with {delete DeleteOptions.Files} and add it once with add-files", t.Name, path)
}

// SetMapping makes t read files that have no field ids by this name mapping instead of the table's.
func (t *Table) SetMapping(mapping iceberg.NameMapping) { t.mapping = mapping }

// Options returns the options for reading some columns from one of the table's data files.
func (t *Table) Options(columns *iceberg.Schema, f *schema.DataFile) read.Options {
	return read.Options{Schema: columns, Mapping: t.mapping, Retyped: t.Retyped, Constants: t.Constants(f)}
}

// Planned reports whether a split was planned for this query and for this version's columns.
func (t *Table) Planned(q *Query, s Split) bool {
	same := s.Where == q.Selection.Where && slices.Equal(s.Select, q.Selection.Select)
	return same && s.Table != nil && s.Table.Schema.Equals(t.schemas()[0])
}

// Bind binds a selection to the table's columns and to the metadata columns.
func (t *Table) Bind(s Selection, zone *time.Location) (*Query, error) {
	return Bind(t.Columns, s, zone, metadataColumns...)
}
