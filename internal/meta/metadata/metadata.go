// Package metadata reads, updates and writes a table's metadata.json, in format versions 1 to 3.
//
// A Table is one version of that file, and never changes. Apply makes the next version from a list of updates, which
// are also the messages of the REST protocol:
//
//	base, err := metadata.Parse(data)
//	next, err := base.Apply([]metadata.Update{metadata.SetProperties{Updates: changes}}, baseFile)
//	err = next.Encode(w)
//
// Every snapshot, ref, schema, spec, sort order, statistics file and log entry keeps the JSON that it was read from,
// and is written back from that JSON. Fields that Nilas does not know therefore survive a commit, and a commit does
// not encode the table's history again. Snapshot summaries, which are most of a large file, are parsed only on request.
// Versions of one table share their snapshots, so a long history is in memory once.
package metadata

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/schema"
)

const (
	// DefaultVersion is the format version of a new table that asks for none.
	DefaultVersion = 2
	newestVersion  = 3
)

// Table is one version of a table's metadata. It is safe for concurrent use. Its methods return maps and slices that
// the caller may change, but the schemas are shared. The zero Table is the state before a table is created.
type Table struct {
	version      int
	uuid         uuid.UUID
	location     string
	updatedMs    int64
	lastSequence int64
	nextRowID    int64
	properties   iceberg.Properties

	schemas                   []kept[*iceberg.Schema]
	specs                     []kept[iceberg.PartitionSpec]
	orders                    []kept[schema.SortOrder]
	schemaID, specID, orderID int
	lastColumnID              int
	lastPartitionID           int

	snapshots []*kept[Snapshot]
	// byID has the index of each snapshot, and snapshotBytes is the length of their JSON.
	byID          map[int64]int
	snapshotBytes int64
	// refs has the main branch if and only if the table has a current snapshot.
	refs map[string]kept[Ref]
	// snapshotLog keeps no JSON for an entry whose value says it all.
	snapshotLog []kept[SnapshotLogEntry]
	fileLog     []kept[FileLogEntry]

	statistics, partitionStatistics []kept[StatisticsFile]
	encryptionKeys                  []json.RawMessage
	// unknown holds the top-level fields that Nilas does not know.
	unknown object
	// wrappedIDs is set if a snapshot id in the file did not fit a long.
	wrappedIDs bool
	// changes are the updates that made this version, if Apply made it.
	changes []Update
	// branch is the one that OnBranch chose, or "" for main. It is not stored.
	branch string
}

// SnapshotLogEntry records when a snapshot became the current one.
type SnapshotLogEntry struct {
	SnapshotID  int64 `json:"snapshot-id"`
	TimestampMs int64 `json:"timestamp-ms"`
}

// FileLogEntry names an earlier metadata file, and says when that file was written.
type FileLogEntry struct {
	MetadataFile string `json:"metadata-file"`
	TimestampMs  int64  `json:"timestamp-ms"`
}

// StatisticsFile is a file of column or partition statistics for a snapshot.
type StatisticsFile struct {
	SnapshotID int64  `json:"snapshot-id"`
	Path       string `json:"statistics-path"`
	Size       int64  `json:"file-size-in-bytes"`
}

// Version returns the format version.
func (t *Table) Version() int { return t.version }

// TableUUID returns the table's identity. It is uuid.Nil for a table of format version 1 that has none.
func (t *Table) TableUUID() uuid.UUID { return t.uuid }

func (t *Table) Location() string               { return t.location }
func (t *Table) LastUpdatedMillis() int64       { return t.updatedMs }
func (t *Table) LastSequenceNumber() int64      { return t.lastSequence }
func (t *Table) NextRowID() int64               { return t.nextRowID }
func (t *Table) LastColumnID() int              { return t.lastColumnID }
func (t *Table) Properties() iceberg.Properties { return maps.Clone(t.properties) }

// LastPartitionID returns the highest id that any partition field has had.
func (t *Table) LastPartitionID() int {
	last := max(t.lastPartitionID, iceberg.PartitionDataIDStart-1)
	for _, spec := range t.specs {
		last = max(last, spec.value.LastAssignedFieldID())
	}
	return last
}

// Now returns the timestamp for a change to this version, in milliseconds. It is never before the last time that the
// table has recorded, so the logs stay in order although an earlier writer's clock was ahead.
func (t *Table) Now() int64 {
	now, latest := time.Now().UnixMilli(), t.latestTime()
	if latest > now {
		return latest + 1 // Each commit gets a time of its own, by which a query can ask for it.
	}
	return now
}

func (t *Table) latestTime() int64 {
	latest := t.updatedMs
	if n := len(t.snapshotLog); n > 0 {
		latest = max(latest, t.snapshotLog[n-1].value.TimestampMs)
	}
	if n := len(t.fileLog); n > 0 {
		latest = max(latest, t.fileLog[n-1].value.TimestampMs)
	}
	return latest
}

func (t *Table) Schemas() []*iceberg.Schema              { return slices.Collect(values(t.schemas)) }
func (t *Table) PartitionSpecs() []iceberg.PartitionSpec { return slices.Collect(values(t.specs)) }
func (t *Table) SortOrders() []schema.SortOrder          { return slices.Collect(values(t.orders)) }

// CurrentSchema returns the schema for new rows.
func (t *Table) CurrentSchema() *iceberg.Schema { return find(t.schemas, schemaID, t.schemaID).value }

// PartitionSpec returns the spec for new files.
func (t *Table) PartitionSpec() iceberg.PartitionSpec { return find(t.specs, specID, t.specID).value }

// DefaultPartitionSpec returns the id of the spec for new files.
func (t *Table) DefaultPartitionSpec() int { return t.specID }

// PartitionSpecByID returns nil if the table has no such spec.
func (t *Table) PartitionSpecByID(id int) *iceberg.PartitionSpec {
	if spec := find(t.specs, specID, id); spec.exists() {
		return &spec.value
	}
	return nil
}

// SortOrder returns the order for new files.
func (t *Table) SortOrder() schema.SortOrder { return find(t.orders, orderID, t.orderID).value }

func schemaID(sc *iceberg.Schema) int       { return sc.ID }
func specID(spec iceberg.PartitionSpec) int { return spec.ID() }
func orderID(order schema.SortOrder) int    { return order.ID }

// SnapshotCount returns the number of snapshots that have not expired.
func (t *Table) SnapshotCount() int { return len(t.snapshots) }

// Snapshots returns the snapshots that have not expired, in the order of the file.
func (t *Table) Snapshots() []Snapshot { return t.SnapshotsFrom(0) }

// SnapshotsFrom is Snapshots without the first n.
func (t *Table) SnapshotsFrom(n int) []Snapshot {
	rest := t.snapshots[min(n, len(t.snapshots)):]
	all := make([]Snapshot, len(rest))
	for i, s := range rest {
		all[i] = s.value
	}
	return all
}

// Extends reports whether this version's snapshots begin with all those of an earlier one, unchanged.
func (t *Table) Extends(earlier *Table) bool {
	n := len(earlier.snapshots)
	return n <= len(t.snapshots) && slices.EqualFunc(t.snapshots[:n], earlier.snapshots, func(a, b *kept[Snapshot]) bool { return a == b || a.text == b.text })
}

// AllSnapshots yields the same snapshots as Snapshots without copying them. The caller must not change them.
func (t *Table) AllSnapshots(yield func(*Snapshot) bool) {
	for _, s := range t.snapshots {
		if !yield(&s.value) {
			return
		}
	}
}

// index sets what is derived from the list of snapshots.
func (t *Table) index() {
	t.byID, t.snapshotBytes = make(map[int64]int, len(t.snapshots)), 0
	for i, s := range t.snapshots {
		t.byID[s.value.SnapshotID] = i
		t.snapshotBytes += int64(len(s.text))
	}
}

// HasSnapshot reports whether the table has a snapshot.
func (t *Table) HasSnapshot(id int64) bool {
	_, ok := t.byID[id]
	return ok
}

// SnapshotByID returns nil if the table has no such snapshot.
func (t *Table) SnapshotByID(id int64) *Snapshot {
	if i, ok := t.byID[id]; ok {
		return new(t.snapshots[i].value)
	}
	return nil
}

// SnapshotByName returns the snapshot of a branch or tag, or nil if there is no such ref.
func (t *Table) SnapshotByName(name string) *Snapshot {
	if ref, ok := t.refs[name]; ok {
		return t.SnapshotByID(ref.value.SnapshotID)
	}
	return nil
}

// Ancestry yields a snapshot and then its ancestors, as far as they have not expired. The caller must not change them.
func (t *Table) Ancestry(head *Snapshot) iter.Seq[*Snapshot] {
	return func(yield func(*Snapshot) bool) {
		seen := make([]bool, len(t.snapshots)) // Damaged metadata may hold a cycle.
		for s := head; s != nil && yield(s) && s.ParentSnapshotID != nil; {
			i, ok := t.byID[*s.ParentSnapshotID]
			if !ok || seen[i] || *s.ParentSnapshotID == head.SnapshotID {
				return
			}
			s, seen[i] = &t.snapshots[i].value, true
		}
	}
}

// Refs returns the branches and tags by name.
func (t *Table) Refs() map[string]Ref {
	refs := make(map[string]Ref, len(t.refs))
	for name, ref := range t.refs {
		refs[name] = ref.value
	}
	return refs
}

// SnapshotLogs yields the changes of the current snapshot, oldest first.
func (t *Table) SnapshotLogs() iter.Seq[SnapshotLogEntry] { return values(t.snapshotLog) }

// PreviousFiles yields the earlier metadata files that the table remembers, oldest first.
func (t *Table) PreviousFiles() iter.Seq[FileLogEntry] { return values(t.fileLog) }

// Statistics yields the files of column statistics, and then those of partition statistics.
func (t *Table) Statistics() iter.Seq[StatisticsFile] {
	return values(slices.Concat(t.statistics, t.partitionStatistics))
}

// Unwritable returns what keeps Nilas from committing to the table, worded to follow the table's name, or "".
func (t *Table) Unwritable() string {
	switch {
	case t.wrappedIDs:
		return "has a snapshot id beyond the range of a long, so it can only be read"
	case len(t.encryptionKeys) > 0:
		return "is encrypted, which is not supported"
	case t.refs[t.branch].value.Type == TagRef:
		return "has a tag named " + t.branch + ", and only a branch takes commits"
	}
	return ""
}
