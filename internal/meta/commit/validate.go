package commit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

// validation checks a change against what was committed after its planning snapshot.
//
// New data files and removals are read from the snapshots in between. New deletes are found in the current manifests by
// their sequence number, so it does not matter how other writers label their snapshots. No new delete is missed that
// way: a delete file leaves the table only together with its data files, or when it is replaced by one that holds its
// deletes at a sequence number at least as high.
type validation struct {
	*attempt
	change *Change
	base   *metadata.Snapshot
	// firstSequenceNumber is the sequence number of the first snapshot after planning.
	firstSequenceNumber int64
	// cleared has the snapshots that checkData has passed, in this attempt or an earlier one.
	cleared map[int64]bool

	// newSnapshots has the ids of the snapshots after the planning snapshot.
	newSnapshots map[int64]bool
	// newDeletes indexes the newer delete files that are a conflict on a removed file. It is nil without any.
	newDeletes *manifest.DeleteIndex
	// newEqualities has a newer equality delete for each partition that has one.
	newEqualities map[manifest.PartitionID]string
}

// checkHistory fails if a snapshot after the planning snapshot has added, removed or deleted guarded rows. It also
// gathers the new snapshots and deletes, which the later checks use.
func (v *validation) checkHistory(ctx context.Context) error {
	c := v.change
	if !c.removes() && len(c.Guard) == 0 && len(c.positionDeletes()) == 0 {
		return nil
	}
	window, err := v.window()
	if err != nil || len(window) == 0 {
		return err
	}
	v.newSnapshots = map[int64]bool{}
	for _, s := range window {
		v.newSnapshots[s.SnapshotID] = true
	}
	guarded, err := v.Select(slices.Concat(c.Guard, c.RemoveWhere), c.RemovePartitions)
	if err != nil {
		return err
	}
	if err := v.findNewDeletes(ctx, guarded); err != nil || guarded.Empty() {
		return err
	}
	for _, s := range window {
		if v.cleared[s.SnapshotID] {
			continue
		}
		if err := v.checkData(ctx, s, guarded); err != nil {
			return err
		}
		v.cleared[s.SnapshotID] = true
	}
	return nil
}

// window returns the snapshots on the branch after the planning snapshot, newest first.
func (v *validation) window() ([]*metadata.Snapshot, error) {
	var window []*metadata.Snapshot
	for s := range v.current.Metadata.Ancestry(v.parent) {
		if v.base != nil && s.SnapshotID == v.base.SnapshotID {
			return window, nil
		}
		window = append(window, s)
	}
	if len(window) == 0 && v.base == nil {
		return nil, nil
	}
	if len(window) > 0 {
		oldest := window[len(window)-1]
		follows := v.base != nil && orZero(oldest.ParentSnapshotID) == v.base.SnapshotID
		// Expiry may erase the parent of the oldest snapshot. Its sequence number tells whether it was the first.
		first := v.base == nil && (oldest.MarkedRoot() || oldest.ParentSnapshotID == nil && oldest.SequenceNumber <= v.firstSequenceNumber)
		if follows || first {
			return window, nil
		}
	}
	return nil, conflict(v.current, "its history no longer leads back to the version that this change was planned on, as after a rollback or expiry")
}

// checkData fails if a snapshot added or removed a data file that may hold guarded rows. A rewrite adds no rows.
func (v *validation) checkData(ctx context.Context, s *metadata.Snapshot, guarded manifest.Selection) error {
	manifests := v.manifests
	if s.SnapshotID != v.parent.SnapshotID {
		var err error
		if manifests, err = v.List(ctx, s); err != nil {
			return err
		}
	}
	adds := s.Summary.Operation != metadata.OpReplace
	var removed []manifest.Entry
	for _, m := range manifests {
		changes := m.Files[manifest.Deleted] > 0 || adds && m.Files[manifest.Added] > 0
		if m.SnapshotID != s.SnapshotID || m.Content != iceberg.ManifestContentData || !changes || !guarded.MayTouch(m) {
			continue
		}
		for e, err := range v.Entries(ctx, m) {
			switch {
			case err != nil:
				return err
			case e.Status == manifest.Existing || e.Status == manifest.Added && !adds || guarded.Match(&e.File) == filter.None:
			case e.Status == manifest.Added:
				return conflict(v.current, "snapshot %d added %s, which may hold rows that this change is about", s.SnapshotID, e.File.Path)
			default:
				e.File.Columns = nil
				removed = append(removed, e)
			}
		}
	}
	if err := v.RestoreBounds(ctx, s, removed); err != nil {
		return err
	}
	for _, e := range removed {
		if guarded.Match(&e.File) != filter.None {
			return conflict(v.current, "snapshot %d removed %s, which may hold rows that this change is about", s.SnapshotID, e.File.Path)
		}
	}
	return nil
}

// findNewDeletes gathers the delete files that are newer than the plan, and fails on one that may delete guarded rows.
func (v *validation) findNewDeletes(ctx context.Context, guarded manifest.Selection) error {
	var since int64
	if v.base != nil {
		since = v.base.SequenceNumber
	}
	_, deletes := manifest.ByContent(v.manifests)
	deletes = slices.DeleteFunc(deletes, func(m manifest.File) bool { return m.SequenceNumber <= since })
	v.newEqualities = map[manifest.PartitionID]string{}
	for e, err := range v.Live(ctx, deletes...) {
		switch f := &e.File; {
		case err != nil:
			return err
		case e.SequenceNumber <= since:
		case guarded.Match(f) != filter.None:
			return conflict(v.current, "%s may delete rows that this change is about", f.Path)
		case v.change.Operation == Replace && f.Content == iceberg.EntryContentEqDeletes:
			if !v.IsGlobal(f) {
				v.newEqualities[manifest.PartitionOf(f)] = f.Path
			}
		default:
			if v.newDeletes == nil {
				v.newDeletes = v.NewDeleteIndex()
			}
			v.newDeletes.Add(e)
		}
	}
	return nil
}

// checkDeletesOn fails if a newer delete applies to a data file that the change removes.
func (v *validation) checkDeletesOn(removed manifest.Entry) error {
	if v.newDeletes == nil || v.change.Carried[removed.File.Path] {
		return nil
	}
	if deletes := v.newDeletes.For(removed); len(deletes) > 0 {
		return conflict(v.current, "%s deletes rows of %s, which this change removes", deletes[0].File.Path, removed.File.Path)
	}
	return nil
}

// checkMoves fails if a rewrite moves rows between partitions while a newer equality delete is scoped to one of those
// partitions. The delete would then miss rows that it had deleted, or delete rows that it had not.
func (v *validation) checkMoves(r *Result) error {
	if len(v.newEqualities) == 0 {
		return nil
	}
	var involved []manifest.PartitionID
	specs, moved := map[int]bool{}, false
	for id, to := range r.Added.Partitions {
		if to.DataFiles > 0 {
			from := r.Removed.Partitions[id]
			involved, specs[id.SpecID], moved = append(involved, id), true, moved || from == nil || from.DataFiles == 0
		}
	}
	for id, from := range r.Removed.Partitions {
		if from.DataFiles > 0 {
			// A partition without outputs may just have had all its rows deleted, unless its spec was left behind.
			involved, moved = append(involved, id), moved || len(specs) > 1 && r.Added.Partitions[id] == nil || len(specs) == 1 && !specs[id.SpecID]
		}
	}
	for _, id := range involved {
		if path, ok := v.newEqualities[id]; ok && moved {
			return conflict(v.current, "the equality delete %s is scoped to a partition that this rewrite moves rows out of or into", path)
		}
	}
	return nil
}

// GoneError is the conflict of a change that removes or deletes from files which are no longer live.
type GoneError struct {
	Paths    []string
	conflict error
}

func (e *GoneError) Error() string { return e.conflict.Error() }
func (e *GoneError) Unwrap() error { return e.conflict }

// checkPresence fails unless every file that the change removes or deletes from was found live.
func (v *validation) checkPresence(hits []*manifest.Hit) error {
	removed, stays := map[manifest.FileID]bool{}, map[string]bool{}
	var again []string
	for _, hit := range hits {
		for i, id := range hit.Named {
			removed[id] = true
			// A file that has left the table and come back has lost its deletes, and may hold other rows by now.
			if hit.Manifest.Content == iceberg.ManifestContentData && v.newSnapshots[hit.AddedBy[i]] {
				again = append(again, id.Path)
			}
		}
		for _, path := range hit.Watched {
			stays[path] = true
		}
	}
	c := v.change
	var gone, unknown []string
	for i := range c.Removed {
		if !removed[manifest.IDOf(&c.Removed[i])] {
			gone = append(gone, c.Removed[i].Path)
		}
	}
	for _, f := range c.watched() {
		if !stays[f.ReferencedFile] {
			gone = append(gone, f.ReferencedFile)
		}
	}
	for _, path := range c.RemovePaths {
		if !removed[manifest.FileID{Path: path}] && !c.IgnoreMissing {
			unknown = append(unknown, path)
		}
	}
	switch {
	case len(gone) > 0:
		return &GoneError{Paths: gone, conflict: conflict(v.current, "it no longer has %s", some(gone))}
	case len(again) > 0:
		return &GoneError{Paths: again, conflict: conflict(v.current, "%s was removed and added again", some(again))}
	case len(unknown) > 0:
		return errs.Mark(errs.ErrNotFound, "table %s has no data file %s: give the path as the table lists it, or use {DeleteOptions.IgnoreMissing}",
			v.current.Name, some(unknown))
	}
	return nil
}

// newlyRequired names a column that has become required since planning, although files written with a schema may
// hold nulls in it or lack it. It returns "" if there is none.
func newlyRequired(written *iceberg.Schema, was, is *metadata.Table) string {
	current := is.CurrentSchema()
	if current.ID == was.CurrentSchema().ID {
		return ""
	}
	var find func(fields []iceberg.NestedField) string
	find = func(fields []iceberg.NestedField) string {
		for _, f := range fields {
			old, had := written.FindFieldByID(f.ID)
			if f.Required && (had && !old.Required || !had && f.InitialDefault == nil) {
				return f.Name
			}
			if name := find(schema.Children(f.Type)); had && name != "" {
				return f.Name + "." + name
			}
		}
		return ""
	}
	return find(current.Fields())
}

// some lists the first few paths, for an error message.
func some(paths []string) string {
	const most = 5
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
	}
	return strings.Join(paths, ", ")
}
