package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// ErrUnsure is matched by an error that says why the state cannot be known, and how to restore it.
var ErrUnsure = errors.New("the stored offsets and keys cannot be reconciled with the table's history")

// Read returns the state at the table's current snapshot. It reads earlier metadata files only if another engine has
// expired the snapshots that link the properties to that snapshot.
func Read(ctx context.Context, t *catalog.Table) (*State, error) {
	head := t.Metadata.CurrentSnapshot()
	if head == nil {
		return &State{}, nil
	}
	mirrors, err := readMirrors(t.Metadata)
	if err != nil {
		return nil, unsure(t, head.SnapshotID, nil, err)
	}
	return stateAt(t, mirrors, head.SnapshotID, t.Earlier(ctx))
}

// versions yields earlier versions of a table, newest first.
type versions = iter.Seq2[*metadata.Table, error]

// stateAt returns the state at the snapshot head, by following a route to it from one of the mirrors. It reads the
// earlier versions only if t has no snapshots that link a mirror to head.
func stateAt(t *catalog.Table, mirrors []*mirror, head int64, earlier versions) (*State, error) {
	if m := own(t.Metadata, mirrors); m != nil && m.Snapshot == head {
		return &m.State, nil
	}
	h := history{snapshots: map[int64]*node{}}
	route, direct := h.descend(t.Metadata, mirrors, head)
	if !direct {
		h.add(t.Metadata)
		var err error
		if route, err = h.connect(t, mirrors, head, earlier); err != nil {
			return nil, err
		}
	}
	state := &State{}
	if !route.fresh {
		*state = route.from.clone()
		state.Assumed = state.Assumed || route.assumed
	}
	if err := h.follow(route, state); err != nil {
		return nil, unsure(t, head, route.from, err)
	}
	return state, nil
}

// history is the snapshots of a table, expired ones included as far as earlier metadata files were read.
type history struct {
	snapshots map[int64]*node
	// versions counts the metadata files that were added, newest first.
	versions int
}

type node struct {
	metadata.Snapshot
	// version is the number of the oldest metadata file that has the snapshot. The newest file has the number 1.
	version int
}

// add adds the snapshots of an older metadata file. They replace the newer copies, since expiry may erase a snapshot's
// parent.
func (h *history) add(m *metadata.Table) {
	h.versions++
	for _, s := range m.Snapshots() {
		h.snapshots[s.SnapshotID] = &node{s, h.versions}
	}
}

// line returns a snapshot's id and those of its ancestors. The last may be one that is known only as a parent.
func (h *history) line(id int64) []int64 {
	ids := []int64{id}
	// Damaged metadata may hold a cycle.
	for s := h.snapshots[id]; s != nil && s.ParentSnapshotID != nil && len(ids) <= len(h.snapshots); s = h.snapshots[*s.ParentSnapshotID] {
		ids = append(ids, *s.ParentSnapshotID)
	}
	return ids
}

// route leads from the anchor to another snapshot. Both lists are newest first.
type route struct {
	from       *mirror
	undo, redo []int64
	// fresh means that redo is a whole history, which starts from nothing.
	fresh bool
	// assumed means that no link between the anchor and the snapshot was found, but also nothing that rules out a link.
	assumed bool
}

// descend finds the usual route, on which an anchor is head or an ancestor of it, or there is no mirror. It looks no
// further back than the nearest anchor, and adds only the snapshots that may record a step.
func (h *history) descend(t *metadata.Table, mirrors []*mirror, head int64) (r route, found bool) {
	anchors := map[int64]*mirror{}
	for _, m := range slices.Backward(mirrors) {
		anchors[m.Snapshot] = m
	}
	if r.from = anchors[head]; r.from != nil {
		return r, true
	}
	for s := range t.Ancestry(t.SnapshotByID(head)) {
		if s.Summary.Mentions(offsetsKey) || s.Summary.Mentions(keyKey) || s.Summary.Mentions(eventsKey) {
			h.snapshots[s.SnapshotID], r.redo = &node{Snapshot: *s}, append(r.redo, s.SnapshotID)
		}
		if parent := s.ParentSnapshotID; parent != nil && anchors[*parent] != nil {
			r.from = anchors[*parent]
			return r, true
		}
	}
	r.fresh = len(mirrors) == 0
	return r, r.fresh
}

// find returns the route from a mirror's anchor to head, by way of their common ancestor. If they have none, the route
// replays all ancestors of head from an empty state, and is valid only if those reach back to a root.
func (h *history) find(m *mirror, head int64) (route, bool) {
	from, to := h.line(m.Snapshot), h.line(head)
	depth := make(map[int64]int, len(to))
	for i, id := range to {
		depth[id] = i
	}
	for i, id := range from {
		if j, common := depth[id]; common {
			return route{from: m, undo: from[:i], redo: to[:j]}, true
		}
	}
	// Expiry may erase a parent, so a missing parent alone does not make a root. A root has the sequence number 1, is
	// marked as a root, or had no parent in the version that added it. The number 1 proves nothing if the anchor dates
	// from format version 1, whose snapshots have no number and come before it.
	unnumbered := m.SequenceNumber == 0 && m.TimestampMs != 0
	root := h.snapshots[to[len(to)-1]]
	return route{from: m, redo: to, fresh: true}, root != nil && (root.SequenceNumber == 1 && !unnumbered || root.version < h.versions || root.MarkedRoot())
}

// shortest returns the route with the fewest steps. Every route gives the same offsets and keys, but the nearest mirror
// has the latest marks. Of equal routes it takes the first.
func (h *history) shortest(mirrors []*mirror, head int64) (route, bool) {
	var routes []route
	for _, m := range mirrors {
		if r, ok := h.find(m, head); ok {
			routes = append(routes, r)
		}
	}
	if len(routes) == 0 {
		return route{}, false
	}
	length := func(r route) (n int) {
		for _, id := range slices.Concat(r.undo, r.redo) {
			if s, _ := h.step(id); !s.empty() { // Following the route reports any damage.
				n++
			}
		}
		return n
	}
	return slices.MinFunc(routes, func(a, b route) int { return length(a) - length(b) }), true
}

// connect finds a route to head, and adds earlier versions to the history until there is one. If there is none, it
// assumes the state of the latest mirror where nothing contradicts that, and otherwise gives ErrUnsure.
func (h *history) connect(t *catalog.Table, mirrors []*mirror, head int64, earlier versions) (route, error) {
	if r, ok := h.shortest(mirrors, head); ok {
		return r, nil
	}
	for version, err := range earlier {
		if err != nil {
			return route{}, err
		}
		h.add(version)
		if r, ok := h.shortest(mirrors, head); ok {
			return r, nil
		}
	}
	// An older mirror is no stand-in, because another engine may have published the branch of the latest.
	latest := slices.MaxFunc(mirrors, func(a, b *mirror) int {
		return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMs, b.TimestampMs))
	})
	if h.mayPrecede(latest, head) {
		return route{from: latest, assumed: true}, nil
	}
	return route{}, unsure(t, head, mirrors[0], fmt.Errorf("they were stored with snapshot %d, and the snapshots that would tie that to %s have expired, "+
		"as after a rollback and an expiry by another engine", latest.Snapshot, t.Metadata.Branch()))
}

// mayPrecede reports whether all that is left of head's ancestry is consistent with the anchor being the last
// checkpoint before it.
func (h *history) mayPrecede(m *mirror, head int64) bool {
	if m.Adrift || h.snapshots[m.Snapshot] != nil {
		return false
	}
	var oldest *node
	for _, id := range h.line(head) {
		if s, err := h.step(id); err != nil || !s.empty() {
			return false
		}
		if s := h.snapshots[id]; s != nil {
			oldest = s
		}
	}
	switch {
	case oldest == nil:
		return false
	case oldest.SequenceNumber == 0:
		return m.SequenceNumber == 0 && oldest.TimestampMs > m.TimestampMs
	case oldest.SequenceNumber == m.SequenceNumber+1:
		// The very next snapshot would name the anchor as its parent.
		return oldest.ParentSnapshotID == nil
	}
	return oldest.SequenceNumber > m.SequenceNumber
}

func (h *history) step(id int64) (step, error) {
	if s := h.snapshots[id]; s != nil {
		return readStep(&s.Snapshot)
	}
	return step{}, nil
}

func (h *history) follow(r route, state *State) error {
	for _, id := range r.undo {
		s, err := h.step(id)
		if err != nil {
			return err
		}
		state.undo(s)
	}
	for _, id := range slices.Backward(r.redo) {
		s, err := h.step(id)
		if err != nil {
			return err
		}
		state.redo(s)
	}
	return nil
}

// unsure returns an ErrUnsure, with a command that restores the state from what the user knows.
func unsure(t *catalog.Table, head int64, was *mirror, cause error) error {
	var repaired State
	if was != nil {
		repaired.Events = was.Events
		for _, o := range was.Streams {
			repaired.Streams = append(repaired.Streams, Offsets{Stream: o.Stream, Highest: o.Highest})
		}
	}
	return errs.Mark(ErrUnsure, "cannot tell which offsets and idempotency keys %s holds: %w; going on could lose or double rows. "+
		"Find the highest offsets that the table has, correct them in this command and run it (it forgets the keys): %s",
		t.Name, cause, command(t, head, repaired))
}

// Command returns the command that gives a table, which has a snapshot, another state.
func Command(t *catalog.Table, s State) string {
	return command(t, t.Metadata.CurrentSnapshot().SnapshotID, s)
}

func command(t *catalog.Table, head int64, s State) string {
	setting := property(t.Metadata.Branch()) + "=" + encode(mirror{Version: version, Snapshot: head, State: s})
	return shellescape.QuoteCommand([]string{"nilas", "alter", t.Name, "--set", setting})
}
