package cleanup

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

// Retention overrides a table's history.expire.* properties. A branch's own settings win over both.
type Retention struct {
	OlderThan  *time.Duration
	RetainLast int
	// Only, unless it is nil, has the ids of the snapshots that expire, whatever the rules say. A ref still keeps its own.
	Only map[int64]bool
}

// Choice is what a table's history would lose.
type Choice struct {
	Expired, Kept []metadata.Snapshot
	// Refs are the branches and tags that have outlived their age, by name.
	Refs []string
	// Held counts, by reason, the snapshots that are kept only because another program needs them.
	Held map[string]int
}

// Choose applies the rules of retention at a given time. It reads no file.
//
// A snapshot's age counts from when it was last replaced. The snapshot that a commit has just replaced may have been
// made weeks ago, yet queries are still reading it, and it is the only way to undo the commit.
func (r Retention) Choose(m *metadata.Table, now time.Time) (Choice, error) {
	if r.Only != nil {
		return r.chooseOnly(m), nil
	}
	settings, err := props.ForExpiry(m.Properties())
	if err != nil {
		return Choice{}, err
	}
	if r.OlderThan != nil {
		settings.MaxSnapshotAge = r.OlderThan.Milliseconds()
	}
	settings.MinSnapshots = cmp.Or(r.RetainLast, settings.MinSnapshots)
	replaced := replacedAt(m)
	age := func(s *metadata.Snapshot) int64 { return now.UnixMilli() - max(s.TimestampMs, replaced[s.SnapshotID]) }

	refs := m.Refs()
	if current := m.CurrentSnapshot(); current != nil {
		main := refs[metadata.MainBranch]
		main.SnapshotID, main.Type = current.SnapshotID, metadata.BranchRef
		refs[metadata.MainBranch] = main
	}
	c := Choice{Held: map[string]int{}}
	keep, onBranch := make(map[int64]bool, m.SnapshotCount()), make(map[int64]bool, m.SnapshotCount())
	var branches []*metadata.Snapshot
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		ref := refs[name]
		head := m.SnapshotByID(ref.SnapshotID)
		if limit := or(ref.MaxRefAgeMs, settings.MaxRefAge); name != metadata.MainBranch && (head == nil || limit > 0 && now.UnixMilli()-head.TimestampMs > limit) {
			c.Refs = append(c.Refs, name)
			continue
		}
		if keep[ref.SnapshotID] = true; ref.Type != metadata.BranchRef {
			continue
		}
		branches = append(branches, head)
		least, limit, keeping := or(ref.MinSnapshotsToKeep, settings.MinSnapshots), or(ref.MaxSnapshotAgeMs, settings.MaxSnapshotAge), true
		for s := range m.Ancestry(head) {
			keeping = keeping && (least > 0 || age(s) < limit)
			if onBranch[s.SnapshotID] = true; keeping {
				keep[s.SnapshotID] = true
			}
			least--
		}
	}
	for s := range m.AllSnapshots {
		// A snapshot that is on no branch, because it is staged or was rolled back, is kept by its age alone.
		if !onBranch[s.SnapshotID] && age(s) < settings.MaxSnapshotAge {
			keep[s.SnapshotID] = true
		}
	}
	hold := func(reason string, ids []int64) {
		for _, id := range ids {
			if !keep[id] {
				keep[id] = true
				c.Held[reason]++
			}
		}
	}
	for _, name := range m.SideBranches() {
		if ref := refs[name]; ref.MinSnapshotsToKeep == nil && ref.MaxSnapshotAgeMs == nil && !slices.Contains(c.Refs, name) {
			hold(fmt.Sprintf("the branch %q needs them until it is published or deleted", name), unpublished(m, name))
		}
	}
	if settings.KeepFlink {
		hold("Flink resumes from them; set "+props.KeepFlinkKey+"=false once no Flink job will", flinkCheckpoints(m, branches))
	}
	c.divide(m, keep)
	return c, nil
}

func (r Retention) chooseOnly(m *metadata.Table) (c Choice) {
	keep := map[int64]bool{}
	for s := range m.AllSnapshots {
		if !r.Only[s.SnapshotID] {
			keep[s.SnapshotID] = true
		}
	}
	for _, ref := range m.Refs() {
		keep[ref.SnapshotID] = true
	}
	c.divide(m, keep)
	return c
}

func (c *Choice) divide(m *metadata.Table, keep map[int64]bool) {
	c.Kept, c.Expired = slices.Grow(c.Kept, len(keep)), slices.Grow(c.Expired, max(m.SnapshotCount()-len(keep), 0))
	for s := range m.AllSnapshots {
		if keep[s.SnapshotID] {
			c.Kept = append(c.Kept, *s)
		} else {
			c.Expired = append(c.Expired, *s)
		}
	}
}

// onlyGrew reports whether all that has happened to a table is that commits were added on top of main, as by a stream.
// A choice then still holds, with the new snapshots kept.
func onlyGrew(before, after *metadata.Table) bool {
	was, is := before.Properties(), after.Properties()
	delete(was, props.CheckpointKey)
	delete(is, props.CheckpointKey)
	head, added := before.CurrentSnapshot(), after.SnapshotsFrom(before.SnapshotCount())
	if head == nil || !maps.Equal(was, is) || !after.Extends(before) {
		return false
	}
	for i, s := range added {
		if s.ParentSnapshotID == nil || *s.ParentSnapshotID != head.SnapshotID {
			return false
		}
		head = &added[i]
	}
	refs := before.Refs()
	refs[metadata.MainBranch] = before.MoveMain(head.SnapshotID).Ref
	return reflect.DeepEqual(refs, after.Refs())
}

// unpublished returns the snapshots without which a branch could no longer be published, by Nilas or by a fast-forward.
func unpublished(m *metadata.Table, branch string) (ids []int64) {
	if f := m.Fork(branch); m.CurrentSnapshot() != nil && f.Obstacle() == nil {
		for _, s := range f.Own {
			ids = append(ids, s.SnapshotID)
		}
	}
	return ids
}

// replacedAt returns when each snapshot was last followed by another, through a commit or a rollback.
func replacedAt(m *metadata.Table) map[int64]int64 {
	at := make(map[int64]int64, m.SnapshotCount())
	for s := range m.AllSnapshots {
		if parent := s.ParentSnapshotID; parent != nil {
			at[*parent] = max(at[*parent], s.TimestampMs)
		}
	}
	var before *int64
	for entry := range m.SnapshotLogs() {
		if before != nil {
			at[*before] = max(at[*before], entry.TimestampMs)
		}
		before = new(entry.SnapshotID)
	}
	return at
}

func or[T any](own *T, fallback T) T {
	if own != nil {
		return *own
	}
	return fallback
}
