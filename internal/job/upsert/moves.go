package upsert

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// An update that changes the key comes as a delete and a create with the same position. The values that the create
// leaves unchanged are those of the row that the delete ends. The two may be in different partitions, so the delete is
//
//   - in the same upsert, and a first fold that only traces the deletes finds the row;
//   - in an earlier commit, whose trail has a departure that says where the row is; or
//   - still to come, and the first fold finds the row by a probe with the key that the create's header names.

// move is a key change whose new row leaves values unchanged.
type move struct {
	// cells are those of the row under its old key, and origin is the move that made that row, if there is one.
	cells  budget.Piece
	origin *move
	// found says where the cells are from. key is a hash of the old key.
	found evidence
	key   uint64
}

// evidence is a way to find the old row of a move. A higher one is the surer.
type evidence byte

const (
	byProbe evidence = iota + 1
	byDelete
	// conflicting means that the deletes of several keys have the move's position.
	conflicting
	byDeparture
)

// keyChanges are the key changes among an upsert's events.
type keyChanges struct {
	// moving is set if the table's engine takes deletes.
	moving bool
	// moves has them by their LSN, or by their negated arrival if one event names both keys.
	moves map[int64]*move
	// leaving says of an LSN whether its delete has been seen without its create, or its create has been seen.
	leaving map[int64]bool
	// lastDelete is the LSN of the latest event, if that is a delete which may be half of a key change.
	lastDelete int64
	// afterMoved is set if the latest record was the old key of an update.
	afterMoved bool
	// departed is the size of the trail's departures.
	departed int

	limit  int64
	memory *budget.Budget
	stash  *budget.Stash
}

// moveSize and leavingSize are the memory of an entry of moves and of leaving. Those may take a half and a quarter of the limit.
const moveSize, leavingSize = 128, 32

// noteMove notes an event's part in a key change, and reports whether the event is to be folded.
func (k *keyChanges) noteMove(r *record, arrival int64) (folded bool, _ error) {
	if !k.moving {
		return r.kind != probes, nil
	}
	lsn, id := r.at.LSN, int64(0)
	switch _, known := k.leaving[lsn]; {
	case r.op == debezium.Left && !known, r.op == debezium.Origin:
		if known || int64(len(k.leaving))*leavingSize < k.limit/4 {
			k.leaving[lsn] = r.op == debezium.Left
		}
	case len(r.unchanged) == 0:
	case k.afterMoved:
		id = -arrival
	case r.op == "c":
		id = lsn
	}
	if k.afterMoved = r.op == debezium.Moved; r.op == "d" && lsn > 0 {
		k.lastDelete = lsn
	} else if lsn > 0 {
		k.lastDelete = 0
	}
	if id != 0 && k.moves[id] == nil {
		if k.moves[id] = (&move{}); int64(len(k.moves))*moveSize > k.limit/2 {
			return false, fmt.Errorf("%w, or commit more often", budget.Outgrown("keeping the unchanged values of rows whose key has changed", k.limit))
		}
	}
	return r.kind != probes || len(r.unchanged) > 0, nil
}

// moveOf returns the move that a version completes, or nil. It may be called on nil.
func (e *events) moveOf(v *version) *move {
	if e == nil || len(e.moves) == 0 || v.place != nil {
		return nil
	}
	if m := e.moves[-v.arrival]; m != nil {
		return m
	}
	return e.moves[v.at.LSN]
}

// trace finds the old row of each move among the records and the live rows.
func (u *Upsert) trace(ctx context.Context) error {
	e := u.input.events
	if e == nil || len(e.moves) == 0 {
		return nil
	}
	for _, m := range e.moves {
		if m.found != byDeparture {
			*m = move{}
		}
	}
	_, err := u.fold(ctx, outcome{tracing: true, mark: func([]byte) error { return nil }, leave: func(v *version, row *chooser) (err error) {
		m, found, key := e.moves[-v.arrival-1], byDelete, maphash.Bytes(seed, v.key)
		if m == nil {
			m = e.moves[v.at.LSN]
		}
		if v.kind == probes {
			found = byProbe
		}
		switch {
		case m == nil || !row.exists:
		case m.found < found:
			*m = move{origin: row.origin, found: found, key: key}
			m.cells, err = e.stash.Put(row.cells)
		case m.found == byDelete && found == byDelete && m.key != key:
			*m = move{found: conflicting}
		}
		return err
	}})
	return err
}

// departure is a row that a commit has deleted for what may be a key change, while the create was still to come.
type departure struct {
	LSN int64 `json:"lsn"`
	// Snapshot has the row, and Values are its key. If the same commit wrote the row, no snapshot has it. Values are then
	// those that can be large.
	Snapshot int64 `json:"snapshot,string,omitempty"`
	// Values holds each under its column's id and type.
	Values map[string]schema.Value `json:"values"`
	// live is set until Snapshot is.
	live bool
}

// maxDeparted bounds the bytes of a commit's departures, and maxLookBack the commits in which one is looked for.
const maxDeparted, maxLookBack = 1 << 20, 1000

func valueName(f iceberg.NestedField) string {
	return fmt.Sprintf("%d %s", f.ID, schema.TypeName(f.Type))
}

// departures returns what notes the departures of a fold in the trail, or nil if there can be none.
func (u *Upsert) departures() func(*version, *chooser) error {
	e := u.input.events
	if e == nil || !e.moving {
		return nil
	}
	e.restart()
	return func(v *version, row *chooser) error {
		lsn := v.at.LSN
		if lsn == 0 || !row.exists || lsn != e.lastDelete && !e.leaving[lsn] {
			return nil
		}
		d, cells, size := departure{LSN: lsn, Values: map[string]schema.Value{}, live: len(row.place) > 0}, v.cells, 64
		if !d.live {
			if err := row.complete(); err != nil {
				return err
			}
			cells = row.cells
		}
		for _, f := range u.fields {
			var value schema.Value
			value, cells = schema.CutKey(cells)
			kind := schema.KindOf(f.Type)
			if value != nil && (d.live || kind == schema.String || kind == schema.Binary || kind == schema.Other) {
				d.Values[valueName(f)], size = value, size+32+len(value)
			}
		}
		if e.departed+size <= maxDeparted {
			for name, value := range d.Values {
				d.Values[name] = slices.Clone(value)
			}
			e.trail.Departures, e.departed = append(e.trail.Departures, d), e.departed+size
		}
		return nil
	}
}

// wanted has, for each earlier snapshot, the moves whose old rows it holds, by their old keys.
type wanted map[int64]map[string]*move

// findDepartures looks for the moves in the trails of earlier commits. It adds the keys that recall needs to the input's.
func (u *Upsert) findDepartures() (wanted, error) {
	e, want := u.input.events, wanted{}
	if e == nil || len(e.moves) == 0 {
		return nil, nil
	}
	take := func(departures []departure) (err error) {
		for _, d := range departures {
			if m := e.moves[d.LSN]; m != nil && err == nil {
				err = u.follows(m, d, want)
			}
		}
		return err
	}
	err, commits := take(e.earlier.Departures), 0
	for s := range u.Table.Metadata.Ancestry(u.Table.Metadata.CurrentSnapshot()) {
		if commits++; err != nil || commits > maxLookBack {
			break
		}
		if trail := TrailOf(s); trail != nil {
			err = take(trail.Departures)
		}
	}
	return want, err
}

// follows gives a move the values of its departure, or adds it to those that an earlier snapshot has the values for.
func (u *Upsert) follows(m *move, d departure, want wanted) (err error) {
	var cells []byte
	for _, f := range u.fields {
		value := d.Values[valueName(f)]
		if value != nil && schema.KindOf(f.Type) != schema.Other && !schema.Valid(f.Type, value) {
			return nil
		}
		cells = schema.AppendKey(cells, value)
	}
	if d.Snapshot == 0 {
		m.found = byDeparture
		m.cells, err = u.input.events.stash.Put(cells)
		return err
	}
	batch, err := u.batchOf(cells)
	if err != nil {
		return err
	}
	key, whole := u.key.In(batch).Append(nil, 0)
	if !whole || u.Table.Metadata.SnapshotByID(d.Snapshot) == nil {
		return nil
	}
	if want[d.Snapshot] == nil {
		want[d.Snapshot] = map[string]*move{}
	}
	want[d.Snapshot][string(key)] = m
	return u.input.keys.Add(batch)
}

// recall reads the old rows of moves from earlier snapshots.
func (u *Upsert) recall(ctx context.Context, want wanted) error {
	for _, id := range slices.Sorted(maps.Keys(want)) {
		if err := u.recallFrom(ctx, id, want[id]); err != nil {
			return err
		}
	}
	return nil
}

func (u *Upsert) recallFrom(ctx context.Context, snapshot int64, moves map[string]*move) error {
	at, err := scan.At(u.Table, scan.Version{SnapshotID: &snapshot})
	if err != nil {
		return err
	}
	at.Columns = u.Table.Schema()
	l, err := u.newLive(false)
	if err != nil {
		return err
	}
	defer l.close()
	if _, err := l.Look(ctx, at); err != nil {
		return err
	}
	rows := l.versions(ctx)
	defer rows.stop()
	for ; rows.more; rows.next() {
		if m := moves[string(rows.key)]; m != nil {
			m.found = byDeparture
			if m.cells, err = u.input.events.stash.Put(rows.cells); err != nil {
				return err
			}
		}
	}
	return rows.err
}
