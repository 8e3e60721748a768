package upsert

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// When a commit has only one half of a key change, its trail notes a row for the commit that gets the other half:
//
//   - A departure is the row that a delete has ended, while the create is still to come.
//   - A debt is the row that a create has made, while the delete is still to come. Each commit notes it anew.
//
// A note has no values, only the row's spot in the note's own snapshot. So a departing row that no file has yet is buried:
// it is written to a file and deleted from that in the same commit. It then ends as any deleted row does, by compaction
// and expiry or by erase.

// note is a departure or a debt.
type note struct {
	// LSN is that of a departure's delete.
	LSN int64 `json:"lsn,omitempty"`
	spot
	// Awaits, Columns and Age are the row's claim: the LSN of a delete, the ids of the columns, and its age.
	Awaits  int64 `json:"awaits,omitempty"`
	Columns []int `json:"columns,omitempty"`
	Age     int   `json:"age,omitempty"`

	// The rest is for a row that this commit writes. key is a hash of its key. A departure has cells, and their digest.
	key, digest uint64
	cells       budget.Piece
}

// spot is where a row is. File is a hash of the file's path, which itself may show partition values.
type spot struct {
	File string `json:"file"`
	Row  int64  `json:"row"`
}

func spotIn(f *schema.DataFile, row int64) spot {
	return spot{fmt.Sprintf("%016x", xxh3.HashString(f.Path)), row}
}

const (
	// maxNotes bounds a commit's notes of each kind, and maxLookBack the commits for which a note lasts.
	maxNotes, maxLookBack = 16_000, 1000
	// maxRepeats bounds the metadata that debts take if their deletes never come: the more there are, the shorter they last.
	maxRepeats = 400_000
)

// newNote returns a note with the claim of a chooser's row, and its spot if it is live.
func (c *chooser) newNote(live bool) note {
	n := note{Awaits: c.claim.move, Age: c.claim.age}
	for _, place := range c.claim.places {
		n.Columns = append(n.Columns, c.fields[place].ID)
	}
	if live {
		n.spot = spotIn(&c.live.fileAt(c.place).File, positionAt(c.place))
	}
	return n
}

// claimIn returns the claim of a stored note, which is one commit older now.
func (r *rules) claimIn(n *note) claim {
	c := claim{move: n.Awaits, age: n.Age + 1}
	for place, f := range r.fields {
		if slices.Contains(n.Columns, f.ID) {
			c.places = append(c.places, place)
		}
	}
	return c.within(c.places)
}

// noteDebt notes that the chooser's row has a claim left.
func (c *chooser) noteDebt() {
	trail, repeats := &c.input.events.trail, c.claim.age*len(c.input.events.earlier.Debts)
	if len(trail.Debts) == maxNotes || c.claim.age > maxLookBack || repeats > maxRepeats {
		c.lost.Unsure++
		return
	}
	n := c.newNote(len(c.place) > 0)
	n.key = c.keyHash
	trail.Debts = append(trail.Debts, n)
}

// departures forgets the notes of an earlier fold. It returns what notes the departures, or nil if there can be none.
func (u *Upsert) departures() func(*version, *chooser) error {
	e := u.input.events
	if e == nil || !e.moving {
		return nil
	}
	e.trail.Departures, e.trail.Debts = nil, nil
	return func(v *version, row *chooser) error {
		lsn := v.at.LSN
		if lsn == 0 || !row.exists || lsn != e.lastDelete && !e.leaving[lsn] || e.moves[lsn] != nil || len(e.trail.Departures) == maxNotes {
			return nil
		}
		changed, err := row.complete()
		if err != nil {
			return err
		}
		n := row.newNote(len(row.place) > 0 && !changed)
		if n.LSN = lsn; n.File == "" {
			if !row.worthBurying() {
				return nil
			}
			n.key, n.digest = maphash.Bytes(seed, v.key), maphash.Bytes(seed, row.cells)
			n.cells, err = e.stash.Put(row.cells)
		}
		e.trail.Departures, e.trail.Departed = append(e.trail.Departures, n), latest(e.trail.Departed, v.at)
		return err
	}
}

// worthBurying reports whether the chooser's row can be written, and has or awaits a value that can be large.
func (c *chooser) worthBurying() bool {
	worth, cells := c.claim.move != 0, c.cells
	for _, f := range c.fields {
		var value schema.Value
		if value, cells = schema.CutKey(cells); value == nil && f.Required {
			return false
		}
		kind := schema.KindOf(f.Type)
		worth = worth || value != nil && (kind == schema.Other || (kind == schema.String || kind == schema.Binary) && !c.holdsKey(f))
	}
	return worth
}

// unplaced returns the notes of the rows that the latest fold writes: the debts, and then the departures.
func (u *Upsert) unplaced() (notes []*note) {
	if e := u.input.events; e != nil {
		for _, list := range [][]note{e.trail.Debts, e.trail.Departures} {
			for i := range list {
				if list[i].File == "" {
					notes = append(notes, &list[i])
				}
			}
		}
	}
	return notes
}

// placeNotes buries the departures that need it, and finds the spots of the noted rows that were written.
func (u *Upsert) placeNotes(ctx context.Context, t *catalog.Table) error {
	notes := u.unplaced()
	if u.spots, u.buried = make([]spot, len(notes)), 0; u.DryRun {
		return nil
	}
	// A row is found again by its key, so each set of files gets a key only once. The first set is the table's new rows.
	sets, seen := []map[uint64]int{{}}, map[uint64]int{}
	for i, n := range notes {
		set := 0
		if n.LSN != 0 {
			seen[n.key]++
			set = seen[n.key]
		}
		if set == len(sets) {
			sets = append(sets, map[uint64]int{})
		}
		sets[set][n.key] = i
	}
	err := u.locate(ctx, t, u.data, sets[0])
	for _, set := range sets[1:] {
		var files []schema.DataFile
		if err == nil {
			files, err = u.bury(ctx, t, notes, set)
		}
		if u.data, u.buried = append(u.data, files...), u.buried+len(files); err == nil {
			err = u.locate(ctx, t, files, set)
		}
	}
	return err
}

// bury writes the rows of a set of the notes.
func (u *Upsert) bury(ctx context.Context, t *catalog.Table, notes []*note, set map[uint64]int) ([]schema.DataFile, error) {
	w, err := u.newRowWriter(t)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	var scratch []byte
	for _, i := range slices.Sorted(maps.Values(set)) {
		cells, err := notes[i].cells.Bytes(&scratch)
		if err == nil {
			err = w.add(ctx, cells, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	files, err := w.finish(ctx)
	for _, f := range files {
		u.written[f.Path] = true
	}
	return files, err
}

// locate reads the keys of new files, and sets the spot of each key in a set.
func (u *Upsert) locate(ctx context.Context, t *catalog.Table, files []schema.DataFile, set map[uint64]int) error {
	if len(set) == 0 {
		return nil
	}
	at, err := scan.At(t, scan.Version{})
	var key []byte
	for i := 0; i < len(files) && err == nil; i++ {
		task := scan.Task{Entry: manifest.Entry{File: files[i]}}
		err = u.readRows(ctx, at, task, u.keyFields(), everyRow(&files[i]), func(batch arrow.RecordBatch, positions []int64) error {
			keys := u.key.In(batch)
			for row, position := range positions {
				key, _ = keys.Append(key[:0], row)
				if n, wanted := set[maphash.Bytes(seed, key)]; wanted {
					u.spots[n] = spotIn(&files[i], position)
				}
			}
			return nil
		})
	}
	return err
}

// closeNotes gives the notes of the latest fold the spots of the written rows, and marks the buried ones as deleted.
func (u *Upsert) closeNotes() error {
	for i, n := range u.unplaced() {
		n.spot = u.spots[i]
	}
	for _, f := range u.data[len(u.data)-u.buried:] {
		if err := u.marks.add(&lookup.File{Task: scan.Task{Entry: manifest.Entry{File: f}}}, everyRow(&f)); err != nil {
			return err
		}
	}
	return nil
}

func everyRow(f *schema.DataFile) *roaring64.Bitmap {
	positions := roaring64.New()
	positions.AddRange(0, uint64(f.Rows))
	return positions
}

func (r *rules) keyFields() []iceberg.NestedField { return schema.Narrow(r.fields, r.key.IDs()) }

// readRows reads some columns at some positions of a file, whether or not the rows are deleted.
func (u *Upsert) readRows(
	ctx context.Context, at *scan.Table, task scan.Task, fields []iceberg.NestedField, positions *roaring64.Bitmap, use func(arrow.RecordBatch, []int64) error,
) error {
	fields = append(slices.Clip(fields), schema.Unclaimed(iceberg.NewSchema(0, fields...), scan.PositionColumn))
	q, err := scan.Bind(iceberg.NewSchema(0, fields...), scan.Selection{}, nil)
	if err != nil {
		return err
	}
	memory := u.work.Rest()
	defer memory.Close()
	reader := scan.NewReader(at.Store, memory)
	defer reader.Close()
	for batch, err := range reader.ReadPositions(ctx, at, q, task, positions) {
		if err == nil {
			err = use(batch, batch.Column(len(fields)-1).(*array.Int64).Int64Values())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
