package upsert

import (
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
)

// A truncate ends the rows and the events that are before it. Its topic may have several partitions, so the order of
// arrival counts only where positions do not tell. Take a truncate at position 50:
//
//   - An event at 40 is dropped, also in a later commit. So is the truncate itself, if it comes again.
//   - An event at 60 stays, also if it arrived first.
//   - If an earlier commit has an event at 60, the truncate has been overtaken, and only the caller can tell the rows apart.

// eventKinds has the ops that only change events have.
var eventKinds = map[string]kind{debezium.Truncate: truncates, debezium.Origin: probes, debezium.Left: removes}

// trailKey is the key of a snapshot's summary that holds its Trail.
const trailKey = "nilas.debezium.trail"

// Trail is what a commit of change events leaves for later ones. It is part of the snapshot, so it follows branches and
// rollbacks. Only PostgreSQL's events, which have positions, leave one.
type Trail struct {
	// Reached is the position of the latest event so far, and Truncated that of the latest truncate.
	Reached   debezium.Position `json:"reached"`
	Truncated debezium.Position `json:"truncated,omitzero"`
	// Departures are only those of this commit, and Debts all that are open.
	Departures []note `json:"departures,omitempty"`
	Debts      []note `json:"debts,omitempty"`
}

// TrailOf returns the trail of a snapshot, or nil if it has none that can be read.
func TrailOf(s *metadata.Snapshot) *Trail {
	t := &Trail{}
	if text := s.Summary.Get(trailKey); text == "" || json.Unmarshal([]byte(text), t) != nil {
		return nil
	}
	return t
}

// Summary returns what stores the trail in a snapshot, or nil if there is nothing to store. It may be called on nil.
func (t *Trail) Summary() iceberg.Properties {
	if t == nil || t.Reached.LSN == 0 {
		return nil
	}
	text, _ := json.Marshal(t) // numbers and strings always encode
	return iceberg.Properties{trailKey: string(text)}
}

// events is what an upsert knows of its change events beyond their rows. Methods that say so may be called on nil.
type events struct {
	// earlier is the trail that the upsert starts from, and trail the one that it leaves.
	earlier, trail Trail
	// indebted is the snapshot that has the earlier debts, and abandoned counts those that were given up.
	indebted  int64
	abandoned int64
	// truncation is the arrival of the truncate that counts, or 0 if there is none.
	truncation int64
	// positions is the place of debezium.LSNColumn among the cells if key changes need it, or else -1.
	positions int
	keyChanges
}

func newEvents(t *catalog.Table, unsaved *Trail, moving bool, moveMemory int64) *events {
	e := &events{positions: -1, keyChanges: keyChanges{
		moving: moving, limit: moveMemory,
		moves: map[int64]*move{}, leaving: map[int64]bool{}, awaited: map[int64]bool{}, debts: map[uint64]claim{},
	}}
	for s := range t.Metadata.Ancestry(t.Metadata.CurrentSnapshot()) {
		if stored := TrailOf(s); stored != nil {
			e.earlier, e.indebted = Trail{Reached: stored.Reached, Truncated: stored.Truncated, Debts: stored.Debts}, s.SnapshotID
			break
		}
	}
	if unsaved != nil {
		e.earlier.Reached, e.earlier.Truncated = unsaved.Reached, unsaved.Truncated
	}
	for _, debt := range e.earlier.Debts {
		e.awaited[debt.Awaits] = true
	}
	e.trail = Trail{Reached: e.earlier.Reached, Truncated: e.earlier.Truncated}
	return e
}

// note takes in an event, and reports whether it is to be folded.
func (e *events) note(r *record, arrival int64) (folded bool, _ error) {
	if reached := e.trail.Reached; r.at.LSN > 0 && (r.at.Time > reached.Time || r.at.Time == reached.Time && r.at.LSN > reached.LSN) {
		e.trail.Reached = r.at
	}
	if r.kind != truncates {
		return e.noteMove(r, arrival)
	}
	if last := e.trail.Truncated; r.at.LSN == 0 || r.at != last && !r.at.Before(last) {
		e.trail.Truncated, e.truncation = r.at, arrival
	}
	return false, nil
}

// outlasts reports whether an event is later than the latest truncate.
func (e *events) outlasts(at debezium.Position, arrival int64) bool {
	truncated := e.trail.Truncated
	return truncated.Before(at) || arrival > e.truncation && !at.Before(truncated)
}

// empties reports whether all the rows of the table go. It may be called on nil.
func (e *events) empties() bool {
	return e != nil && e.truncation > 0 && !e.trail.Truncated.Before(e.earlier.Reached)
}

// Truncate reports whether the events truncate the table. If earlier commits have overtaken the truncate, the upsert
// removes no rows for it: the caller has to remove those that are before its position.
func (u *Upsert) Truncate() (at debezium.Position, truncates, overtaken bool) {
	e := u.input.events
	if e == nil || e.truncation == 0 {
		return at, false, false
	}
	return e.trail.Truncated, true, !e.empties()
}

// Trail returns what the next upsert has to be told if this one commits nothing. It is nil without change events.
func (u *Upsert) Trail() *Trail {
	if u.input.events == nil {
		return nil
	}
	return new(u.input.events.trail)
}

// reserve splits off the memory for key changes if there are any, and returns how much that is. It may be called on nil.
func (e *events) reserve(b *budget.Budget) int64 {
	if e == nil || len(e.moves)+len(e.leaving)+len(e.awaited) == 0 && e.lastDelete == 0 {
		return 0
	}
	e.memory = b.Split(e.limit)
	e.stash = e.memory.Stash(e.limit / 4)
	return e.limit
}

// close may be called on nil.
func (e *events) close() {
	if e != nil && e.memory != nil {
		e.stash.Close()
		e.memory.Close()
	}
}
