package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// These updates change a table's history.
type (
	// AddSnapshot adds a snapshot, and moves no branch.
	AddSnapshot struct {
		Snapshot *Snapshot `json:"snapshot"`
	}
	// RemoveSnapshots removes snapshots with their refs and statistics. It refuses to remove the current snapshot.
	RemoveSnapshots struct {
		IDs []int64 `json:"snapshot-ids"`
	}
	// SetRef creates or replaces a branch or a tag, with its retention settings.
	SetRef struct {
		Name string `json:"ref-name"`
		Ref
	}
	// RemoveRef removes a branch or a tag, and leaves its snapshots.
	RemoveRef struct {
		Name string `json:"ref-name"`
	}
	// SetStatistics adds or replaces a snapshot's file of column statistics.
	SetStatistics struct {
		File json.RawMessage `json:"statistics"`
	}
	// SetPartitionStatistics adds or replaces a snapshot's file of partition statistics.
	SetPartitionStatistics struct {
		File json.RawMessage `json:"partition-statistics"`
	}
	// RemoveStatistics removes a snapshot's file of column statistics.
	RemoveStatistics struct {
		SnapshotID int64 `json:"snapshot-id"`
	}
	// RemovePartitionStatistics removes a snapshot's file of partition statistics.
	RemovePartitionStatistics struct {
		SnapshotID int64 `json:"snapshot-id"`
	}
)

func (AddSnapshot) Action() string               { return "add-snapshot" }
func (RemoveSnapshots) Action() string           { return "remove-snapshots" }
func (SetRef) Action() string                    { return "set-snapshot-ref" }
func (RemoveRef) Action() string                 { return "remove-snapshot-ref" }
func (SetStatistics) Action() string             { return "set-statistics" }
func (SetPartitionStatistics) Action() string    { return "set-partition-statistics" }
func (RemoveStatistics) Action() string          { return "remove-statistics" }
func (RemovePartitionStatistics) Action() string { return "remove-partition-statistics" }

func (u AddSnapshot) apply(b *builder) error {
	s := *u.Snapshot
	if b.HasSnapshot(s.SnapshotID) {
		return fmt.Errorf("the table already has a snapshot %d", s.SnapshotID)
	}
	if b.version > 1 {
		if s.SequenceNumber <= b.lastSequence && s.ParentSnapshotID != nil {
			return fmt.Errorf("snapshot %d has the sequence number %d, which is taken", s.SnapshotID, s.SequenceNumber)
		}
		b.lastSequence = max(b.lastSequence, s.SequenceNumber)
	}
	if b.version > 2 {
		switch first, added := s.FirstRowID, s.AddedRows; {
		case first == nil || added == nil:
			return errors.New("a snapshot of format version 3 needs first-row-id and added-rows")
		case *first < b.nextRowID:
			return fmt.Errorf("snapshot %d has the first-row-id %d, which is taken", s.SnapshotID, *first)
		case *added < 0 || *added > math.MaxInt64-*first:
			return fmt.Errorf("snapshot %d cannot add %d row ids", s.SnapshotID, *added)
		}
		b.nextRowID = *s.FirstRowID + *s.AddedRows
	}
	entry, err := keep(s)
	if err != nil {
		return err
	}
	// Read back, the snapshot holds its summary and manifest list only once.
	r := reader{data: []byte(entry.text)}
	b.byID[s.SnapshotID], b.snapshotBytes = len(b.snapshots), b.snapshotBytes+int64(len(entry.text))
	b.snapshots = append(b.snapshots, r.snapshot())
	// The snapshot's time becomes that of the commit, so that a query as of that time finds the snapshot.
	b.updatedMs = max(s.TimestampMs, b.earliest)
	return r.err
}

func (u RemoveSnapshots) apply(b *builder) error {
	removed := make(map[int64]bool, len(u.IDs))
	for _, id := range u.IDs {
		removed[id] = true
	}
	if main, ok := b.refs[MainBranch]; ok && removed[main.value.SnapshotID] {
		return errors.New("the current snapshot cannot be removed")
	}
	b.snapshots = slices.DeleteFunc(b.snapshots, func(s *kept[Snapshot]) bool { return removed[s.value.SnapshotID] })
	b.index()
	maps.DeleteFunc(b.refs, func(_ string, ref kept[Ref]) bool { return removed[ref.value.SnapshotID] })
	stale := func(file kept[StatisticsFile]) bool { return removed[file.value.SnapshotID] }
	b.statistics, b.partitionStatistics = slices.DeleteFunc(b.statistics, stale), slices.DeleteFunc(b.partitionStatistics, stale)
	// The log may have no gap: a query for a time in the gap would get the snapshot before it.
	for i, entry := range slices.Backward(b.snapshotLog) {
		if !b.HasSnapshot(entry.value.SnapshotID) {
			b.snapshotLog = b.snapshotLog[i+1:]
			break
		}
	}
	return nil
}

func (u SetRef) apply(b *builder) error {
	if u.Name == MainBranch && u.Type != BranchRef {
		return errors.New("main must be a branch")
	}
	was := b.refs[u.Name]
	ref, err := keep(u.Ref)
	if err != nil {
		return err
	}
	fields := was.fields()
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return slices.Contains(refFields, name) })
	maps.Copy(fields, ref.fields())
	b.refs[u.Name] = kept[Ref]{u.Ref, fields.text()}
	if u.Name != MainBranch || was.exists() && was.value.SnapshotID == u.SnapshotID {
		return nil
	}
	entry := kept[SnapshotLogEntry]{value: SnapshotLogEntry{SnapshotID: u.SnapshotID, TimestampMs: b.updatedMs}}
	b.snapshotLog, b.earliest = append(b.snapshotLog, entry), b.updatedMs
	return nil
}

func (u RemoveRef) apply(b *builder) error {
	if !b.refs[u.Name].exists() {
		return fmt.Errorf("the table has no branch or tag %s", u.Name)
	}
	delete(b.refs, u.Name)
	return nil
}

func (u SetStatistics) apply(b *builder) error { return setStatistics(&b.statistics, u.File) }

func (u SetPartitionStatistics) apply(b *builder) error {
	return setStatistics(&b.partitionStatistics, u.File)
}

func setStatistics(list *[]kept[StatisticsFile], text []byte) error {
	var file kept[StatisticsFile]
	err := json.Unmarshal(text, &file)
	*list = append(withoutStatistics(*list, file.value.SnapshotID), file)
	return err
}

func (u RemoveStatistics) apply(b *builder) error {
	b.statistics = withoutStatistics(b.statistics, u.SnapshotID)
	return nil
}

func (u RemovePartitionStatistics) apply(b *builder) error {
	b.partitionStatistics = withoutStatistics(b.partitionStatistics, u.SnapshotID)
	return nil
}

func withoutStatistics(list []kept[StatisticsFile], snapshotID int64) []kept[StatisticsFile] {
	return slices.DeleteFunc(list, func(file kept[StatisticsFile]) bool { return file.value.SnapshotID == snapshotID })
}
