package upsert

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// recall reads the rows that earlier commits have noted for the key changes of this one.
func (u *Upsert) recall(ctx context.Context) error {
	e := u.input.events
	if e == nil || !e.moving {
		return nil
	}
	if len(e.moves) > 0 && u.input.unchanged != nil {
		e.positions = slices.IndexFunc(u.fields, func(f iceberg.NestedField) bool {
			return f.Name == debezium.LSNColumn && schema.KindOf(f.Type) == schema.Long
		})
	}
	// A departure may have a claim of its own, which is one more move to look for.
	for known := 0; known < len(e.moves); {
		known = len(e.moves)
		commits := 0
		for s := range u.Table.Metadata.Ancestry(u.Table.Metadata.CurrentSnapshot()) {
			if commits++; commits > maxLookBack {
				break
			}
			if trail := trailOf(s); trail != nil {
				e.horizon = trail.DepartedBefore
				if err := u.recallDepartures(ctx, s.SnapshotID, trail.Departures); err != nil {
					return err
				}
			}
		}
	}
	return u.recallDebts(ctx)
}

// recallDepartures gives the moves those of their old rows that a snapshot's departures have.
func (u *Upsert) recallDepartures(ctx context.Context, snapshot int64, notes []note) error {
	e := u.input.events
	notes = slices.DeleteFunc(notes, func(n note) bool { return e.moves[n.LSN] == nil || e.moves[n.LSN].found == byDeparture })
	var w versionWriter
	return u.readNoted(ctx, snapshot, notes, u.fields, func(then *iceberg.Schema, batch arrow.RecordBatch, row int, n *note) (err error) {
		w.bytes = w.bytes[:0]
		for i, f := range u.fields {
			if _, had := then.FindFieldByID(f.ID); had || !batch.Column(i).IsNull(row) {
				w.cell(batch.Column(i), row)
			} else {
				w.bytes = append(w.bytes, unchangedCell...) // The column was converted since, and has another id.
			}
		}
		m := e.moves[n.LSN]
		if *m = (move{claim: u.claimIn(n), ended: true, found: byDeparture}); m.claim.move != 0 && e.moves[m.claim.move] == nil {
			e.moves[m.claim.move] = &move{}
		}
		m.cells, err = e.stash.Put(w.bytes)
		return err
	})
}

// recallDebts has the fold visit each row that has a debt.
func (u *Upsert) recallDebts(ctx context.Context) error {
	in, e := &u.input, u.input.events
	notes := slices.DeleteFunc(slices.Clone(e.earlier.Debts), func(n note) bool {
		return e.empties() || e.truncation > 0 && n.Awaits < e.trail.Truncated.LSN
	})
	e.abandoned = int64(len(notes))
	var (
		w     versionWriter
		added arrow.RecordBatch
	)
	return u.readNoted(ctx, e.indebted, notes, u.keyFields(), func(_ *iceberg.Schema, batch arrow.RecordBatch, row int, n *note) error {
		if !w.begin(&u.rules, u.key.In(batch), nil, row, in.seen+1) {
			return nil
		}
		e.abandoned--
		if e.debts[maphash.Bytes(seed, w.bytes[:w.keyEnd])] = u.claimIn(n); e.moves[n.Awaits] != nil {
			in.unchanged = slices.Repeat([]bool{true}, len(u.fields)) // The row may be written again, with all its values.
		}
		w.event(visits, debezium.Position{})
		if err := w.addTo(in.records, u.Budget); err != nil || batch == added {
			return err
		}
		added = batch
		return in.keys.Add(batch)
	})
}

// readNoted reads some columns of the rows that a snapshot has noted. It tells use of the snapshot's own columns too.
func (u *Upsert) readNoted(
	ctx context.Context, snapshot int64, notes []note, fields []iceberg.NestedField, use func(then *iceberg.Schema, _ arrow.RecordBatch, row int, _ *note) error,
) error {
	if len(notes) == 0 {
		return nil
	}
	bySpot, byFile := map[spot]*note{}, map[string]*roaring64.Bitmap{}
	for i, n := range notes {
		if bySpot[n.spot] = &notes[i]; byFile[n.File] == nil {
			byFile[n.File] = roaring64.New()
		}
		byFile[n.File].Add(uint64(n.Row))
	}
	at, err := scan.At(u.Table, scan.Version{SnapshotID: &snapshot})
	if err != nil {
		return err
	}
	for task, err := range at.Plan(ctx, nil, nil) {
		if err != nil {
			return err
		}
		file := spotIn(&task.File, 0).File
		if byFile[file] == nil {
			continue
		}
		err = u.readRows(ctx, at, task, fields, byFile[file], func(batch arrow.RecordBatch, positions []int64) (err error) {
			for row := 0; row < len(positions) && err == nil; row++ {
				err = use(at.Columns, batch, row, bySpot[spot{file, positions[row]}])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
