package catalog

import (
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

// proposal is one attempt to turn base into next.
type proposal struct {
	base     *Table
	next     *metadata.Table
	settings props.Commit
	// snapshot is the oldest snapshot that the updates add to the table's branch, or nil if they add none.
	snapshot *metadata.Snapshot
	// written is the metadata file that a metastore wrote for next.
	written string
}

func propose(base *Table, updates []metadata.Update) (*proposal, error) {
	next, err := base.Metadata.Apply(updates, base.MetadataFile)
	if err != nil {
		return nil, err
	}
	p := &proposal{base: base, next: next}
	for s := range next.Ancestry(next.CurrentSnapshot()) {
		if base.Metadata.HasSnapshot(s.SnapshotID) {
			break
		}
		p.snapshot = s
	}
	return p, nil
}

// requirements are what a catalog that applies the updates itself must find unchanged. A commit that only adds a
// snapshot needs few. Any other change may have been decided from any part of the metadata.
func (p *proposal) requirements() []metadata.Requirement {
	if p.base.MetadataFile == "" {
		return metadata.RequireAbsent()
	}
	onlyRows := p.snapshot != nil
	var refs []string
	if !p.base.Metadata.HasBranch(p.base.Metadata.Branch()) {
		refs = append(refs, metadata.MainBranch) // A new branch starts at the head of main.
	}
	for _, u := range p.next.Changes() {
		switch u := u.(type) {
		case metadata.SetRef:
			refs = append(refs, u.Name)
		case metadata.AddSnapshot, metadata.SetProperties, metadata.SetStatistics, metadata.SetPartitionStatistics:
		default:
			onlyRows = false
		}
	}
	if onlyRows {
		return p.base.Metadata.RequireRows(refs...)
	}
	return p.base.Metadata.RequireAll(refNames(p.next)...)
}

func refNames(versions ...*metadata.Table) []string {
	names := []string{metadata.MainBranch}
	for _, m := range versions {
		for name := range m.Refs() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// landed reports whether current, loaded after an error, shows that the proposal was applied.
func (p *proposal) landed(current *Table) bool {
	switch {
	case current.Metadata.TableUUID() != p.next.TableUUID():
		return false
	case p.written != "" && slices.Contains(current.History(), p.written):
		return true
	case p.snapshot != nil:
		return current.Metadata.SnapshotByID(p.snapshot.SnapshotID) != nil
	// The log reaches back to base and lacks the proposal's file, so that file was never the current one.
	case p.written != "" && slices.Contains(current.History(), p.base.MetadataFile):
		return false
	}
	return current.MetadataFile != p.base.MetadataFile && p.effectShows(current.Metadata)
}

// effectShows reports whether current has every change that the proposal makes.
func (p *proposal) effectShows(current *metadata.Table) bool {
	base, next := p.base.Metadata, p.next
	switch {
	case current.Version() < next.Version(),
		base.CurrentSchema().ID != next.CurrentSchema().ID && !current.CurrentSchema().Equals(next.CurrentSchema()),
		base.DefaultPartitionSpec() != next.DefaultPartitionSpec() && !current.PartitionSpec().Equals(next.PartitionSpec()),
		base.SortOrder().ID != next.SortOrder().ID && !current.SortOrder().SameKeys(next.SortOrder()):
		return false
	}
	was, want, is := base.Properties(), next.Properties(), current.Properties()
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(want)) {
		if !sameEntry(was, want, key) && !sameEntry(want, is, key) {
			return false
		}
	}
	for s := range base.AllSnapshots {
		if !next.HasSnapshot(s.SnapshotID) && current.HasSnapshot(s.SnapshotID) {
			return false
		}
	}
	return !slices.ContainsFunc(refNames(base, next), func(name string) bool { return !p.refMoved(name, current) })
}

func sameEntry(a, b map[string]string, key string) bool {
	x, inA := a[key]
	y, inB := b[key]
	return inA == inB && x == y
}

// refMoved reports whether a ref in current is where the proposal puts it, which is true of any ref that the proposal
// leaves alone. A descendant of the proposed snapshot counts too: other writers may have committed since, and repeating
// a rollback would undo their commits.
func (p *proposal) refMoved(name string, current *metadata.Table) bool {
	was, want, is := p.base.Metadata.SnapshotByName(name), p.next.SnapshotByName(name), current.SnapshotByName(name)
	if want == nil {
		return was == nil || is == nil
	}
	if was != nil && was.SnapshotID == want.SnapshotID {
		return true
	}
	for s := range current.Ancestry(is) {
		if s.SnapshotID == want.SnapshotID {
			return true
		}
		if was != nil && s.SnapshotID == was.SnapshotID {
			break
		}
	}
	return false
}

// traced reports whether the log of current, a later version, shows what followed base.
func (p *proposal) traced(current *Table) bool {
	return current.MetadataFile != p.base.MetadataFile && slices.Contains(current.History(), p.base.MetadataFile)
}

// mayHaveExpired reports whether the proposal's snapshot, which current lacks, may have landed and then expired. That
// is possible if the history of the table's branch has a gap where the snapshot would be.
func (p *proposal) mayHaveExpired(current *Table) bool {
	m := current.Metadata
	if p.snapshot == nil || m.TableUUID() != p.next.TableUUID() || p.written != "" && p.traced(current) {
		return false
	}
	if p.numberVanished(m) {
		return true
	}
	var oldest *metadata.Snapshot
	for s := range m.Ancestry(m.CurrentSnapshot()) {
		oldest = s
	}
	earlier := func(id *int64) bool { return id != nil && p.base.Metadata.SnapshotByID(*id) != nil }
	switch {
	case oldest == nil, earlier(&oldest.SnapshotID), earlier(oldest.ParentSnapshotID):
		return false
	case m.Version() > 1:
		return oldest.SequenceNumber > p.snapshot.SequenceNumber
	}
	return !sameID(oldest.ParentSnapshotID, p.snapshot.ParentSnapshotID)
}

// numberVanished reports whether the sequence number of the proposal's snapshot was given to a snapshot that has since
// expired. The expired snapshot may have been the proposal's, even if a rollback has left the branch no gap.
func (p *proposal) numberVanished(current *metadata.Table) bool {
	n := p.snapshot.SequenceNumber
	return n > 0 && current.LastSequenceNumber() >= n &&
		!slices.ContainsFunc(current.Snapshots(), func(s metadata.Snapshot) bool { return s.SequenceNumber == n })
}

// overtaken reports whether current, which does not show the proposal, proves that the proposal never landed and never
// will.
func (p *proposal) overtaken(current *Table) bool {
	if current.Metadata.TableUUID() != p.next.TableUUID() {
		return false // The table may have been renamed after the commit landed.
	}
	traced := p.traced(current)
	if p.written != "" && traced {
		return true
	}
	if current.Metadata.Meets(p.requirements()) {
		return false
	}
	if p.snapshot == nil {
		return traced
	}
	if p.numberVanished(current.Metadata) {
		return false
	}
	// The proposal's snapshot may have landed and expired, unless another has taken its place on the branch.
	for s := range current.Metadata.Ancestry(current.Metadata.CurrentSnapshot()) {
		if sameID(s.ParentSnapshotID, p.snapshot.ParentSnapshotID) {
			// Expiry may erase the parent of the oldest snapshot, so a missing parent alone proves nothing.
			return s.ParentSnapshotID != nil || s.SequenceNumber == p.snapshot.SequenceNumber
		}
	}
	return false
}

func sameID(a, b *int64) bool { return a == b || a != nil && b != nil && *a == *b }
