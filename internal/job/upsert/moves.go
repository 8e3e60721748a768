package upsert

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// An update that changes the key comes as a delete and a create with the same position. The values that the create
// leaves unchanged are those of the row that the delete ends. The two may be in different partitions, so the delete is
//
//   - in the same upsert, and a first fold that only traces the deletes finds the row;
//   - in an earlier commit, whose trail has a departure that says where the row is; or
//   - still to come. The first fold finds the old row as it is so far, by a probe with the key that the create's header
//     names. The trail keeps a debt for the new row, and the commit that has the delete corrects that row.

// move is a key change whose new row leaves values unchanged.
type move struct {
	// cells are those of the row under its old key, and claim is that row's own.
	cells budget.Piece
	claim claim
	// ended is set if the delete has been seen, so that no later event can change the old row.
	ended bool
	// found says where the cells are from. key is a hash of the old key.
	found evidence
	key   uint64
}

// claim says which cells of a row are still those of its old key. The zero value has none.
type claim struct {
	// move is the id of the key change, and age counts the commits that have waited for its delete.
	move   int64
	age    int
	places []int
	// forgotten is set if the delete may have been committed, with a departure that is out of reach.
	forgotten bool
}

// within returns the claim to those of its cells that are among some places.
func (c claim) within(places []int) claim {
	c.places = slices.DeleteFunc(slices.Clone(c.places), func(place int) bool { return !slices.Contains(places, place) })
	if len(c.places) == 0 {
		return claim{}
	}
	return c
}

// unchangedPlaces returns the places of the cells that a record leaves as they are.
func unchangedPlaces(cells []byte) (places []int) {
	for i := 0; len(cells) > 0; i++ {
		if isUnchanged(cells) {
			places = append(places, i)
		}
		_, cells = schema.CutKey(cells)
	}
	return places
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
	// leaving has, by LSN, true for a key change whose delete has been seen without its create, and false once the
	// create has been seen.
	leaving map[int64]bool
	// lastDelete is the LSN of the latest event, if that is a delete which may be half of a key change.
	lastDelete int64
	// afterMoved is set if the latest record was the old key of an update.
	afterMoved bool
	// awaited has the LSNs of the deletes that the table's rows have debts for, and debts their claims by a hash of the key.
	awaited map[int64]bool
	debts   map[uint64]claim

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
	case r.kind == removes && k.awaited[lsn]:
		id = lsn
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

// claimOf returns the claim of a key's row after a version that writes it. earlier is nil if the key had no row.
func (e *events) claimOf(v *version, earlier *claim) claim {
	switch {
	case len(e.moves)+len(e.debts) == 0:
	case v.place != nil:
		return e.debts[maphash.Bytes(seed, v.key)]
	case earlier != nil:
		if earlier.move != 0 {
			return earlier.within(unchangedPlaces(v.cells))
		}
	default:
		for _, id := range [...]int64{-v.arrival, v.at.LSN} {
			if e.moves[id] != nil {
				places := unchangedPlaces(v.cells)
				return claim{move: id, places: places, forgotten: latest(e.horizon, v.at) == e.horizon}.within(places)
			}
		}
	}
	return claim{}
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
		if m == nil {
			return nil
		}
		if v.kind == probes {
			found = byProbe
		} else {
			m.ended = true
		}
		switch {
		case !row.exists:
		case m.found < found:
			*m = move{claim: row.claim, ended: m.ended, found: found, key: key}
			m.cells, err = e.stash.Put(row.cells)
		case m.found == byDelete && found == byDelete && m.key != key:
			*m = move{ended: true, found: conflicting}
		}
		return err
	}})
	return err
}
