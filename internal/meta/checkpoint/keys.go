package checkpoint

import (
	"fmt"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// retryFormat is the form of a retry key. A commit that was given no idempotency key gets a retry key instead, which is
// not stored. The key names the commit's snapshot and that snapshot's parent, which is 0 for a table's first snapshot,
// so a later run can look for the commit in the history.
const retryFormat = "retry-%d-after-%d"

// Used reports whether a table has the commit that an idempotency key stands for. s is the table's state.
func (s *State) Used(t *catalog.Table, key string) (bool, error) {
	if s.HasKey(key) {
		for snapshot := range t.Metadata.Ancestry(t.Metadata.CurrentSnapshot()) {
			if snapshot.Summary.Get(keyKey) == key {
				return true, nil
			}
		}
		return true, s.Proven(t)
	}
	var id, parent int64
	if _, err := fmt.Sscanf(key, retryFormat, &id, &parent); err != nil || key != fmt.Sprintf(retryFormat, id, parent) {
		return false, nil //nolint:nilerr // it is no retry key
	}
	found, proven := findCommit(t.Metadata, t.Metadata.CurrentSnapshot(), id, parent)
	if found {
		return true, nil
	}
	if !proven {
		return false, errs.Mark(ErrUnsure, "cannot tell whether %s ever had snapshot %d, as its history has been expired or rolled back since: "+
			"look for the input's rows in the table, and if they are missing, load them without this idempotency key", t.Name, id)
	}
	return false, nil
}

// findCommit looks for a snapshot among the ancestors of head. The snapshot would be a child of parent, so only a history
// that reaches back to the parent proves that it is missing. A snapshot that has committed its files again counts too.
func findCommit(t *metadata.Table, head *metadata.Snapshot, id, parent int64) (found, proven bool) {
	for s := range t.Ancestry(head) {
		if s.Origin() == id {
			return true, true
		} else if s.SnapshotID == parent {
			break
		}
	}
	for s := range t.Ancestry(head) {
		above := s.ParentSnapshotID
		switch {
		case s.SnapshotID == id || above != nil && *above == id:
			return true, true
		case s.SnapshotID == parent:
			return false, true
		case s.Summary.Get(metadata.PublishedKey) == t.Branch():
			// Publishing moved the branch here, and its earlier commits are the ancestors of the source.
			source := t.SnapshotByID(s.Origin())
			if source == nil {
				return false, false
			}
			if found, proven = findCommit(t, source, id, parent); found || proven {
				return found, true
			}
		}
		if above != nil && *above == parent || above == nil && parent == 0 && (s.SequenceNumber <= 1 || s.MarkedRoot()) {
			return false, true
		}
	}
	return false, head == nil && parent == 0
}

// Proven fails if the state is only assumed. Input must not be skipped by such a state.
func (s *State) Proven(t *catalog.Table) error {
	if !s.Assumed {
		return nil
	}
	return errs.Mark(ErrUnsure, "another engine has expired the snapshots that prove the stored offsets and idempotency keys of %s; "+
		"if it also rolled the table back, skipping this input would lose it. If it did not, confirm them with this command, "+
		"and otherwise correct them in it first: %s", t.Name, Command(t, State{Streams: s.Streams, Keys: s.Keys, Events: s.Events}))
}
