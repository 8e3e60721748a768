package modeltest

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/schema"
)

// scan reads the writer's version with a filter, whatever others commit meanwhile.
func (w *writer) scan(r *rand.Rand) *operation {
	p, fields, want := randomPredicate(r), w.fields(), w.sees()
	var got []cells
	return &operation{
		text: p.text,
		call: func(ctx context.Context) (err error) {
			got, err = read(ctx, w.table, nilas.ScanOptions{Where: p.text})
			return err
		},
		done: func(_ *attempt, err error) {
			if err == nil {
				w.compare(fields, got, want, p)
			}
		},
	}
}

// changes expects that the changes since an ancestor turn its rows into the current ones.
func (w *writer) changes(r *rand.Rand) *operation {
	line := slices.Collect(w.real.Metadata.Ancestry(w.real.Metadata.CurrentSnapshot()))
	if len(line) < 2 {
		return nil
	}
	w.refresh()
	from, fields, want := pick(r, line[1:]...), w.fields(), w.now()
	var got []cells
	return &operation{
		text: "since " + label(from), refusals: []string{"was converted to another type"},
		call: func(ctx context.Context) error {
			c, err := w.table.Changes(nilas.ChangesOptions{FromSnapshot: &from.SnapshotID})
			if err == nil {
				got, err = collect(c.Batches(ctx))
			}
			return err
		},
		done: func(_ *attempt, err error) {
			if err != nil {
				return
			}
			var rows []cells
			for _, r := range w.snapshots[from.SnapshotID].rows {
				rows = append(rows, r.cells)
			}
			for _, c := range got {
				if change := string(c["_change"].(schema.Value)); change == "insert" || change == "update_after" {
					rows = append(rows, c)
					continue
				}
				i := slices.IndexFunc(rows, func(o cells) bool { return o.ver() == c.ver() && render(fields, o) == render(fields, c) })
				w.expect(i >= 0, "the changes remove a row that is not there: %s", render(fields, c))
				rows = slices.Delete(rows, i, i+1)
			}
			w.compare(fields, rows, want, everyRow)
		},
	}
}
