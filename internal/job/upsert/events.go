package upsert

import (
	"cmp"
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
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

// Position is how far a table's change events have got. It is stored with the offsets, as checkpoint.State's Events, so it
// follows branches and rollbacks and outlasts expiry. Only PostgreSQL's events have one.
type Position struct {
	// Reached is the position of the latest event so far, and Truncated that of the latest truncate.
	Reached   debezium.Position `json:"reached"`
	Truncated debezium.Position `json:"truncated,omitzero"`
	// Column is the field id of debezium.LSNColumn, or 0. Every event after Since has left its LSN there.
	Column int               `json:"lsn-column,omitempty"`
	Since  debezium.Position `json:"lsn-column-since,omitzero"`
	// Read is the position of the latest snapshot's read that could not leave its LSN there.
	Read debezium.Position `json:"read,omitzero"`
	// The rest shows which notes of key changes have ended with their snapshots, as forgotten.go describes. Departed is the
	// position of the latest departure. Owed spans the LSNs that the latest debts await, and Forgotten those of lost debts.
	Departed  debezium.Position `json:"departed,omitzero"`
	Owed      span              `json:"owed,omitzero"`
	Forgotten span              `json:"forgotten,omitzero"`
}

// ParsePosition reads the stored form of a position. Nil is the zero position.
func ParsePosition(stored json.RawMessage) (p Position, err error) {
	if stored != nil {
		err = json.Unmarshal(stored, &p)
	}
	return p, err
}

// Stored returns the stored form of the trail's position, or nil if there is nothing to store. It may be called on nil.
func (t *Trail) Stored() json.RawMessage {
	if t == nil || t.Reached.LSN == 0 {
		return nil
	}
	text, _ := json.Marshal(t.Position) // numbers always encode
	return text
}

// lsnColumn returns the field id of debezium.LSNColumn, or 0 if there is no such column of longs.
func lsnColumn(sc *iceberg.Schema) int {
	if f, found := sc.FindFieldByName(debezium.LSNColumn); found && schema.KindOf(f.Type) == schema.Long {
		return f.ID
	}
	return 0
}

// HasPositions reports whether every event after a truncate has left its position in its row of the table.
func (u *Upsert) HasPositions(truncate debezium.Position) bool {
	p := u.input.events.trail.Position
	return p.Column != 0 && p.Column == lsnColumn(u.Table.Schema()) && !truncate.Before(p.Since)
}

// HasReadsAfter reports whether earlier commits have a snapshot's read from after a truncate, whose row lacks its position.
func (u *Upsert) HasReadsAfter(truncate debezium.Position) bool {
	return truncate.Before(u.input.events.earlier.Read)
}

// Trail is what a commit of change events leaves for later ones. Its notes name rows of the snapshot, so they are in the
// snapshot's summary and end with it.
type Trail struct {
	Position `json:"-"`
	// Departures are only those of this commit, and Debts all that are open.
	Departures []note `json:"departures,omitempty"`
	Debts      []note `json:"debts,omitempty"`
	// DepartedBefore is what Departed was before this commit.
	DepartedBefore debezium.Position `json:"departed-before,omitzero"`
}

// trailOf returns the notes of a snapshot, or nil if it has none that can be read.
func trailOf(s *metadata.Snapshot) *Trail {
	t := &Trail{}
	if text := s.Summary.Get(trailKey); text == "" || json.Unmarshal([]byte(text), t) != nil {
		return nil
	}
	return t
}

// Summary returns what stores the notes in a snapshot, or nil for events without positions. It may be called on nil.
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
	// horizon is the position of the latest departure whose note is out of reach.
	horizon debezium.Position
	// acceptsLoss is Config.AcceptLoss, and missed counts the deletes that it has let pass.
	acceptsLoss bool
	missed      int64
	keyChanges
}

func newEvents(c Config, moving bool, moveMemory int64) *events {
	e := &events{positions: -1, horizon: c.Position.Departed, acceptsLoss: c.AcceptLoss, keyChanges: keyChanges{
		moving: moving, limit: moveMemory,
		moves: map[int64]*move{}, leaving: map[int64]bool{}, awaited: map[int64]bool{}, debts: map[uint64]claim{},
	}}
	e.earlier.Position = c.Position
	for s := range c.Table.Metadata.Ancestry(c.Table.Metadata.CurrentSnapshot()) {
		if stored := trailOf(s); stored != nil {
			e.earlier.Debts, e.indebted = stored.Debts, s.SnapshotID
			break
		}
	}
	for _, debt := range e.earlier.Debts {
		e.awaited[debt.Awaits] = true
	}
	e.trail.Position, e.trail.DepartedBefore = c.Position, c.Position.Departed
	if e.indebted == 0 {
		e.trail.Forgotten = e.trail.Forgotten.with(c.Position.Owed[:]...)
	}
	if column := lsnColumn(c.Schema); column != c.Position.Column {
		e.trail.Column, e.trail.Since = column, c.Position.Reached
	}
	return e
}

// note takes in an event, and reports whether it is to be folded.
func (e *events) note(r *record, arrival int64) (folded bool, _ error) {
	e.trail.Reached = latest(e.trail.Reached, r.at)
	if r.lacksLSN {
		e.trail.Read = latest(e.trail.Read, cmp.Or(r.at, e.trail.Reached))
	}
	if r.kind != truncates {
		if err := e.checkDelete(r); err != nil {
			return false, err
		}
		return e.noteMove(r, arrival)
	}
	if last := e.trail.Truncated; r.at.LSN == 0 || r.at != last && !r.at.Before(last) {
		e.trail.Truncated, e.truncation = r.at, arrival
	}
	return false, nil
}

// latest returns b if that is a position and later than a, by the clock and then by the log, and otherwise a.
func latest(a, b debezium.Position) debezium.Position {
	if b.LSN > 0 && (b.Time > a.Time || b.Time == a.Time && b.LSN > a.LSN) {
		return b
	}
	return a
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

// Trail returns the trail that this upsert leaves, or nil without change events. The caller stores its position. If the
// upsert commits nothing, the caller passes the trail to the next one as Config.Unsaved.
func (u *Upsert) Trail() *Trail {
	if u.input.events == nil {
		return nil
	}
	trail := u.input.events.trail
	if earlier := u.input.events.earlier; u.DryRun {
		trail.Departed = earlier.Departed // Its notes are not stored, and the next upsert must not take them for lost.
		return &trail
	}
	trail.Owed = span{}
	for _, debt := range trail.Debts {
		trail.Owed = trail.Owed.with(debt.Awaits)
	}
	return &trail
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
