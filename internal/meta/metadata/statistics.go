package metadata

import (
	"encoding/json"
	"slices"
	"strconv"
)

// InheritStatistics returns the updates that give a snapshot the statistics files of its ancestors, where those are
// still true. Planners look statistics up by the id of the snapshot that they read, and expiry drops statistics
// together with their snapshot.
//
// Column statistics describe rows, so they pass through any rewrite. Partition statistics also count files, so they
// pass only through a rewrite of manifests. The snapshot need not be in the table yet.
func (t *Table) InheritStatistics(s *Snapshot) (updates []Update) {
	if file := t.inherit(t.statistics, s, (*Snapshot).KeepsRows); file != nil {
		updates = append(updates, SetStatistics{File: file})
	}
	if file := t.inherit(t.partitionStatistics, s, (*Snapshot).keepsFiles); file != nil {
		updates = append(updates, SetPartitionStatistics{File: file})
	}
	return updates
}

// HandOnStatistics returns the updates by which the snapshots that outlast an expiry inherit statistics. They are needed
// where another engine made the rewrite, or where the statistics were registered after it.
func (t *Table) HandOnStatistics(expiring []int64) (updates []Update) {
	if len(t.statistics)+len(t.partitionStatistics) == 0 {
		return nil
	}
	expires := map[int64]bool{}
	for _, id := range expiring {
		expires[id] = true
	}
	for s := range t.AllSnapshots {
		if !expires[s.SnapshotID] && s.KeepsRows() {
			updates = append(updates, t.InheritStatistics(s)...)
		}
	}
	return updates
}

// DropStatistics returns the updates that remove all statistics files from the table.
func (t *Table) DropStatistics() (updates []Update) {
	for file := range values(t.statistics) {
		updates = append(updates, RemoveStatistics{SnapshotID: file.SnapshotID})
	}
	for file := range values(t.partitionStatistics) {
		updates = append(updates, RemovePartitionStatistics{SnapshotID: file.SnapshotID})
	}
	return updates
}

// OutdatedPartitionStatistics returns the partition statistics that a snapshot would have inherited if its files had
// not been rewritten since. They describe the same rows, but count other files. The snapshot may be nil.
func (t *Table) OutdatedPartitionStatistics(s *Snapshot) (file StatisticsFile, outdated bool) {
	i := t.nearest(t.partitionStatistics, s, (*Snapshot).KeepsRows)
	if i < 0 || t.nearest(t.partitionStatistics, s, (*Snapshot).keepsFiles) >= 0 {
		return file, false
	}
	return t.partitionStatistics[i].value, true
}

// HasPartitionStatistics reports whether a file of partition statistics is registered for a snapshot.
func (t *Table) HasPartitionStatistics(snapshotID int64) bool {
	return entryOf(t.partitionStatistics, snapshotID) >= 0
}

func entryOf(list []kept[StatisticsFile], snapshotID int64) int {
	return slices.IndexFunc(list, func(f kept[StatisticsFile]) bool { return f.value.SnapshotID == snapshotID })
}

// nearest returns the place in list of the entry of heir or else of its nearest ancestor, or -1. Every snapshot after
// the ancestor must pass the statistics on.
func (t *Table) nearest(list []kept[StatisticsFile], heir *Snapshot, passes func(*Snapshot) bool) int {
	if len(list) == 0 || heir == nil {
		return -1
	}
	for s := range t.Ancestry(heir) {
		if i := entryOf(list, s.SnapshotID); i >= 0 || !passes(s) {
			return i
		}
	}
	return -1
}

// inherit returns the entry that nearest finds, with heir's id as its snapshot id. It returns nil if there is no such
// entry, or if the entry is heir's own.
func (t *Table) inherit(list []kept[StatisticsFile], heir *Snapshot, passes func(*Snapshot) bool) json.RawMessage {
	i := t.nearest(list, heir, passes)
	if i < 0 || list[i].value.SnapshotID == heir.SnapshotID {
		return nil
	}
	// The entry's blobs still name the snapshot that they were computed from.
	fields := list[i].fields()
	fields["snapshot-id"] = strconv.AppendInt(nil, heir.SnapshotID, 10)
	return json.RawMessage(fields.text())
}

// DeletesOnlyKey is in the summary of a snapshot that only put the same deletes into other delete files.
const DeletesOnlyKey = "nilas.compact.deletes-only"

// KeepsRows reports whether a snapshot is known to have the same rows as its parent.
func (s *Snapshot) KeepsRows() bool {
	return s.Summary.Operation == OpReplace || s.Summary.Operation == OpDelete && s.Summary.Get(DeletesOnlyKey) == "true"
}

// keepsFiles reports whether a snapshot only rewrote manifests.
func (s *Snapshot) keepsFiles() bool {
	return s.Summary.Operation == OpReplace && s.Summary.Get("entries-processed") != ""
}

// MarshalJSON repeats the snapshot's id beside the file. The protocol has deprecated that field, but older servers
// require it.
func (u SetStatistics) MarshalJSON() ([]byte, error) {
	var file StatisticsFile
	if err := json.Unmarshal(u.File, &file); err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"snapshot-id": file.SnapshotID, "statistics": u.File})
}
