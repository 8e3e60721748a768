package checkpoint

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// Reconcile returns the updates that anchor the property of the table's branch at head, which must be that branch's
// snapshot after the commit. Every commit that moves a branch to an existing snapshot includes these updates, planned
// anew on each attempt. If the state cannot be known, Reconcile marks it as unknown and returns no error.
func Reconcile(ctx context.Context, t *catalog.Table, head *metadata.Snapshot) ([]metadata.Update, error) {
	updates, _, err := reconcile(t, head, t.Earlier(ctx))
	return updates, err
}

// reconcile does the work of Reconcile. It also reports whether the branch's state is known, in which case the branch
// no longer needs any other branch's mirror.
func reconcile(t *catalog.Table, head *metadata.Snapshot, earlier versions) (_ []metadata.Update, known bool, _ error) {
	mirrors, unreadable := readMirrors(t.Metadata)
	was := own(t.Metadata, mirrors)
	if unreadable != nil || head == nil || was != nil && was.Snapshot == head.SnapshotID && !was.Adrift {
		return nil, unreadable == nil, nil // Read reports an unreadable property, which must not block maintenance.
	}
	state, err := stateAt(t, mirrors, head.SnapshotID, earlier)
	var next mirror
	switch {
	case errors.Is(err, ErrUnsure) && was != nil:
		next = *was
		next.Adrift = true
	case errors.Is(err, ErrUnsure):
		return nil, false, nil
	case err != nil:
		return nil, false, err
	case len(mirrors)+len(state.Streams)+len(state.Keys)+len(state.Events) == 0:
		return nil, true, nil
	default:
		next = anchorAt(head, state)
	}
	update := metadata.SetProperties{Updates: iceberg.Properties{property(t.Metadata.Branch()): encode(next)}}
	return []metadata.Update{update}, !next.Adrift, nil
}

// firstAnchors returns the properties that anchor the other branches, for the commit that gives a table its first mirror.
// Until then expiry anchors nothing, so it may have cut their links to the branch that is written.
func firstAnchors(t *catalog.Table) iceberg.Properties {
	if mirrors, err := readMirrors(t.Metadata); err != nil || len(mirrors) > 0 {
		return nil
	}
	anchors, parent := iceberg.Properties{}, t.Metadata.CurrentSnapshot()
	for _, branch := range slices.Concat(t.Metadata.SideBranches(), []string{metadata.MainBranch}) {
		head := t.Metadata.SnapshotByName(branch)
		if head == nil || parent != nil && head.SnapshotID == parent.SnapshotID {
			continue
		}
		// Without mirrors no earlier version is needed. Read reports a damaged summary.
		if state, err := stateAt(t.OnBranch(branch), nil, head.SnapshotID, nil); err == nil {
			anchors[property(branch)] = encode(anchorAt(head, state))
		}
	}
	return anchors
}

func anchorAt(head *metadata.Snapshot, state *State) mirror {
	return mirror{Version: version, Snapshot: head.SnapshotID, SequenceNumber: head.SequenceNumber, TimestampMs: head.TimestampMs, State: *state}
}

// ReconcileAll is Reconcile for a commit that drops snapshots or branches. It anchors every branch at its head, and
// removes the properties of the branches that are gone, or that go with the commit.
func ReconcileAll(ctx context.Context, t *catalog.Table, going ...string) ([]metadata.Update, error) {
	m := t.Metadata
	mirrors, _ := readMirrors(m) // Read reports an unreadable property.
	main := m.SnapshotByName(metadata.MainBranch)
	updates, known, err := reconcile(t.OnBranch(metadata.MainBranch), main, t.Earlier(ctx))
	if err != nil || len(mirrors) == 0 {
		return updates, err
	}
	for _, branch := range m.SideBranches() {
		head, earlier := m.SnapshotByName(branch), t.Earlier(ctx)
		hasMirror := slices.ContainsFunc(mirrors, func(m *mirror) bool { return m.branch == branch })
		if slices.Contains(going, branch) || !hasMirror && main != nil && head.SnapshotID == main.SnapshotID {
			continue
		}
		if !hasMirror {
			// A branch that lost its link to main long ago must not make every expiry read the whole metadata log.
			earlier = func(func(*metadata.Table, error) bool) {}
		}
		more, _, err := reconcile(t.OnBranch(branch), head, earlier)
		if err != nil {
			return nil, err
		}
		updates = append(updates, more...)
	}
	for _, stale := range mirrors {
		if known && (!m.HasBranch(stale.branch) || slices.Contains(going, stale.branch)) {
			updates = append(updates, metadata.RemoveProperties{Keys: []string{property(stale.branch)}})
		}
	}
	return updates, nil
}
