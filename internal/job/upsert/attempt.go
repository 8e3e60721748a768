package upsert

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// prepare is the commit's Prepare: it fits the upsert to the current version of the table. If a file is missing and the
// table has a later version, it fails with catalog.ErrLost to get another attempt.
func (u *Upsert) prepare(ctx context.Context, current *catalog.Table, change *commit.Change) error {
	// The rules are compared only if another writer has changed the schema or the merge settings. Otherwise the columns
	// that this commit adds would look like dropped ones.
	sc := current.Schema()
	if !sc.Equals(u.schema) || !maps.Equal(props.KeyedOnly(current.Metadata.Properties()), props.KeyedOnly(u.Table.Metadata.Properties())) {
		grown, err := u.follow(current)
		if err != nil {
			return err
		}
		if u.schema = sc; grown {
			u.live.close()
			u.live = nil
		}
	}
	err := u.restarts.Judge(ctx, current, u.settle(ctx, current, change))
	if err != nil {
		// Another attempt cannot build on a look or on delete files that were left unfinished.
		u.live.close()
		u.live = nil
		clear(u.deletes)
	}
	return err
}

// settle makes change the upsert of a version of the table.
func (u *Upsert) settle(ctx context.Context, t *catalog.Table, change *commit.Change) error {
	at, err := scan.At(t, scan.Version{})
	if err != nil {
		return err
	}
	emptied := u.input.events.empties()
	if emptied {
		at.Snapshot = nil // No row of the table lives to be found.
	}
	first := u.live == nil
	if first {
		if u.live, err = u.newLive(t.Metadata.Version() >= 3); err != nil {
			return err
		}
	}
	changed, err := u.live.Look(ctx, at)
	if u.matched = u.matched || changed; err == nil && (first || changed) {
		err = u.refold(ctx, t, first)
	}
	if err == nil {
		err = u.writeDeletes(ctx, t)
	}
	if err != nil {
		return err
	}
	change.Added, change.Removed = slices.Clone(u.data), nil
	if change.RemoveWhere = nil; emptied && t.Metadata.CurrentSnapshot() != nil {
		change.RemoveWhere, change.PlannedOn = []*filter.Filter{nil}, t.Metadata.CurrentSnapshot()
	}
	change.Summary = u.Trail().Summary()
	for _, m := range u.marks.files {
		d := u.deletes[m.file.File.Path]
		change.Added, change.Removed = append(change.Added, d.added...), append(change.Removed, d.superseded...)
	}
	return nil
}

// refold folds the records with the rows that are live now. After the first time it folds without writing, and keeps
// the files that it has if the digest is the same. That is so if the live rows only moved, as in a compaction, or if
// the new rows do not depend on them.
func (u *Upsert) refold(ctx context.Context, t *catalog.Table, first bool) error {
	if err := u.trace(ctx); err != nil {
		return err
	}
	if !first {
		before := u.digest
		if err := u.pass(ctx, nil); err != nil {
			return err
		} else if u.digest == before {
			return u.closeNotes()
		}
	}
	w, err := u.newRowWriter(t)
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := u.pass(ctx, w); err != nil {
		return err
	}
	u.Progress("writing", 0, -1)
	u.data, err = w.finish(ctx)
	for _, f := range u.data {
		u.written[f.Path] = true
	}
	if err == nil {
		err = u.placeNotes(ctx, t)
	}
	if err != nil {
		return err
	}
	return u.closeNotes()
}

// pass folds once, and hands the new rows to w unless that is nil.
func (u *Upsert) pass(ctx context.Context, w *rowWriter) (err error) {
	places := u.sorter(placeShare)
	defer places.Close()
	var (
		digest maphash.Hash
		id     []byte
	)
	digest.SetSeed(seed)
	u.lost = Lost{}
	u.counts, err = u.fold(ctx, outcome{
		leave: u.departures(),
		mark:  func(place []byte) error { return places.Add(place) },
		write: func(cells []byte, rowID schema.Value) error {
			id = schema.AppendKey(id[:0], rowID)
			_, _ = digest.Write(id) // It cannot fail.
			if _, _ = digest.Write(cells); w == nil {
				return nil
			}
			return w.add(ctx, cells, rowID)
		},
	})
	for _, n := range u.unplaced() {
		maphash.WriteComparable(&digest, [2]uint64{n.key, n.digest})
	}
	if u.digest = digest.Sum64(); err != nil {
		return err
	}
	return u.gather(ctx, places)
}
