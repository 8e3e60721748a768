package modeltest

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

const sideBranch = "side"

// onBranch returns a version with the rows of a branch. A branch that does not exist has those of main.
func (w *world) onBranch(s *state, branch string) *state {
	if branch == "" || s.side == 0 {
		return s
	}
	view := s.then(s.by)
	view.restore(w.snapshots[s.side])
	return view
}

// enter puts the writer's table on a branch, until leave is called.
func (w *writer) enter(branch string) (leave func()) {
	if branch == "" {
		return func() {}
	}
	main := w.table
	w.table = sure(main.OnBranch(branch, nilas.OnBranchOptions{Create: true}))
	return func() { w.table = main }
}

// writeBranch runs one of the operations that commit rows on the branch, which that may create.
func (w *writer) writeBranch(r *rand.Rand) *operation {
	defer w.enter(sideBranch)()
	op := pick(r, w.load, w.load, w.load, w.load, w.load, w.load, w.overwrite, w.delete, w.update, w.compact, w.compactDeletes, w.rewriteManifests)(r)
	if op == nil {
		return nil
	}
	call := op.call
	op.branch, op.call = sideBranch, func(ctx context.Context) error {
		defer w.enter(sideBranch)()
		return call(ctx)
	}
	return op
}

// branch creates the branch at the snapshot that the writer sees, or deletes it.
func (w *writer) branch(*rand.Rand) *operation {
	at, opts, text := w.sees().head, nilas.BranchOptions{}, "create"
	if at == 0 {
		return nil
	}
	if w.now().side != 0 {
		at, opts.Delete, text = 0, true, "delete"
	}
	return &operation{
		text: text, refusals: []string{"to move it"},
		call: func(ctx context.Context) error {
			_, err := w.table.Branch(ctx, sideBranch, opts)
			return err
		},
		land: func(s *state, _ *landing) { s.side = at },
	}
}

// line returns the ids of a snapshot and of its ancestors, expired or not, and ends with 0 for the empty table.
func (w *world) line(id int64) (ids []int64) {
	for s := w.made[id]; s != nil; s = w.made[*s.ParentSnapshotID] {
		if ids = append(ids, s.SnapshotID); s.ParentSnapshotID == nil {
			break
		}
	}
	return append(ids, 0)
}

// fork returns the last snapshot that the branch shares with main, and whether the branch has only appended since.
func (w *world) fork(main, side int64) (base int64, appended bool) {
	appended = true
	for _, id := range w.line(side) {
		if slices.Contains(w.line(main), id) {
			return id, appended
		}
		appended = appended && w.made[id].Summary.Operation == metadata.OpAppend
	}
	return 0, appended
}

func (w *writer) publish(r *rand.Rand) *operation {
	if w.now().side == 0 {
		return nil
	}
	w.refresh()
	op, audited := &operation{}, w.now().side
	// Nothing may refuse a fast-forward, and no expiry may cost a branch that can be published its link to main.
	if base, appended := w.fork(w.now().head, audited); base != w.now().head {
		if op.refusals = []string{"rows could be doubled", "has the key"}; !appended && !oneIn(r, 4) {
			return w.branch(r) // Deleting the branch makes room for one that can be published.
		} else if !appended {
			op.refusals = append(op.refusals, "did more than append", "link it to main")
		}
	}
	if slices.ContainsFunc(w.history, func(s *state) bool { return s.rolledBack }) {
		op.refusals = append(op.refusals, "link it to main")
	}
	op.call = func(ctx context.Context) error {
		_, err := w.table.Publish(ctx, sideBranch, nilas.PublishOptions{})
		return err
	}
	op.done = func(a *attempt, err error) {
		if err == nil && a.commits == 0 {
			w.expect(slices.ContainsFunc(w.history[w.loaded:], func(s *state) bool {
				base, _ := w.fork(s.head, s.side)
				return w.snapshots[base].sameRows(w.snapshots[s.side])
			}), "publish found nothing to do, but main lacks rows of the branch")
		}
	}
	op.land = func(s *state, l *landing) {
		w.expect(s.side == audited, "a commit to the branch is published that its writer has not seen")
		var main int64
		if head := l.before.CurrentSnapshot(); head != nil {
			main = head.SnapshotID
		}
		base, _ := w.fork(main, audited)
		if l.snapshot == nil {
			w.expect(base == main, "the fast-forward discards commits of main")
			s.restore(w.snapshots[audited])
			return
		}
		base = w.appendEarlier(s, l, base, audited)
		w.appendBranch(s, w.snapshots[base], w.snapshots[audited])
		s.side = s.head
	}
	return op
}

// appendEarlier models the snapshots that a publish adds before its last, and gives main the rows of those. It returns the
// last snapshot of the branch that they stand for, or else base.
func (w *world) appendEarlier(main *state, l *landing, base, audited int64) int64 {
	head, line := main.head, w.line(audited)
	for _, picked := range slices.Backward(slices.Collect(w.real.Metadata.Ancestry(l.snapshot))) {
		if w.made[picked.SnapshotID] != nil {
			continue
		}
		source := line[slices.IndexFunc(line, func(id int64) bool { return w.made[id].Origin() == picked.Origin() })]
		s := main.then(main.by)
		w.appendBranch(s, w.snapshots[base], w.snapshots[source])
		w.stamp(s, picked)
		s.head, w.snapshots[picked.SnapshotID], w.made[picked.SnapshotID] = picked.SnapshotID, s, picked
		w.checkRows(s, &picked.SnapshotID, true)
		main.restore(s)
		main.head, base = head, source
	}
	return base
}

// appendBranch gives main the rows, offsets and keys that a branch has beyond its base.
func (w *world) appendBranch(main, base, branch *state) {
	for ver, r := range base.rows {
		w.expect(branch.rows[ver].written == r.written, "the branch has changed row %d:%d, and main does not get that change", r.id(), ver)
	}
	for ver, r := range branch.rows {
		if _, old := base.rows[ver]; old {
			continue
		}
		for _, other := range main.rows {
			w.expect(other.ver() != ver && (w.engine == "" || other.id() != r.id()), "main gets the row or key %d:%d twice", r.id(), ver)
		}
		main.put(r.cells, unassigned)
	}
	for part, offset := range branch.offsets {
		if offset != base.offsets[part] {
			w.expect(main.offsets[part] == base.offsets[part], "both sides have loaded the offsets of %s", part)
			main.offsets[part] = offset
		}
	}
	for key := range branch.keys {
		w.expect(base.keys[key] || !main.keys[key], "both sides have loaded the idempotency key %s", key)
		main.keys[key] = main.keys[key] || !base.keys[key]
	}
}
