package rowdelete

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/deletecarry"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
	"github.com/nilas-io/nilas/internal/store"
)

// rewrite is some cut files, and the files that their other rows were copied to.
type rewrite struct {
	deletecarry.Rewrite
	files []*file
	// For each of files, deletes and deleted are what its Deletes and deleted were when it was copied.
	deletes [][]schema.DataFile
	deleted []budget.Piece
	// kept counts the copied rows.
	kept int64
}

// standing returns the rewrites of the matching files that still hold, and makes the files forget the others.
func standing(matching []*file) (rewrites []*rewrite, _ error) {
	live := map[*rewrite]int{}
	for _, f := range matching {
		live[f.rewrite]++
	}
	for _, f := range matching {
		w := f.rewrite
		if w == nil || live[w] == 0 {
			continue
		}
		holds, err := w.holds(live[w])
		if err != nil {
			return nil, err
		}
		if delete(live, w); holds {
			rewrites = append(rewrites, w)
			continue
		}
		for _, input := range w.files {
			if input.rewrite == w {
				input.rewrite = nil
			}
		}
	}
	return rewrites, nil
}

// holds reports whether the copies can take the place of the inputs, of which so many are live, and whether they are
// still needed. A rollback may have brought back rows that were left out as deleted.
func (w *rewrite) holds(live int) (bool, error) {
	if live < len(w.files) || !slices.ContainsFunc(w.files, func(f *file) bool { return f.chosen > 0 || f.renew }) {
		return false, nil
	}
	for i, f := range w.files {
		if manifest.SameFiles(f.Deletes, w.deletes[i]) {
			continue
		}
		leftOut, err := budget.Bitmap(w.deleted[i])
		if err != nil {
			return false, err
		}
		goes, err := f.leaving()
		if err != nil || leftOut.AndCardinality(goes) < leftOut.GetCardinality() {
			return false, err
		}
	}
	return true, nil
}

// leaving returns the rows of a file that are chosen or deleted.
func (f *file) leaving() (*roaring64.Bitmap, error) {
	return budget.Bitmap(append(slices.Clip(f.matches), f.deleted)...)
}

// laterBytes is about how much one rewrite copies after the first. The first takes all cut files, so that their rows
// are packed well. If that was in vain, another writer is replacing files, and each further loss has to be small.
const laterBytes = 32 << 20

// copy rewrites the cut files, and makes r replace the inputs of all its rewrites.
func (j *Job) copy(ctx context.Context, at *scan.Table, c choice, cut []*file, r *Removal) error {
	for len(cut) > 0 {
		n, size := 1, cut[0].File.Size
		for ; n < len(cut) && (!j.copied || size+cut[n].File.Size <= laterBytes); n++ {
			size += cut[n].File.Size
		}
		w, err := j.rewrite(ctx, at, c, cut[:n])
		if err != nil {
			return err
		}
		r.rewrites, cut, j.copied = append(r.rewrites, w), cut[n:], true
	}
	for _, w := range r.rewrites {
		r.Added, r.Kept, r.Hidden = append(r.Added, w.Outputs...), r.Kept+w.kept, r.Hidden-w.kept
		for _, f := range w.files {
			r.Removed, r.Hidden = append(r.Removed, f.File), r.Hidden+f.File.Rows-f.chosen
		}
	}
	return nil
}

// carry makes a change delete from the copies what other writers have deleted from their inputs.
func (j *Job) carry(ctx context.Context, current *catalog.Table, change *commit.Change) error {
	var behind []*deletecarry.Rewrite
	for _, w := range j.latest.rewrites {
		if !slices.EqualFunc(w.files, w.deletes, func(f *file, then []schema.DataFile) bool { return manifest.SameFiles(f.Deletes, then) }) {
			behind = append(behind, &w.Rewrite)
		}
	}
	if j.carrier == nil {
		if len(behind) == 0 {
			return nil
		}
		left := j.Budget.Rest()
		left.Close()
		j.carrier = deletecarry.New(deletecarry.Config{All: true, Budget: j.hold(left.Limit() / 4)})
	}
	return j.carrier.Prepare(ctx, current, change, behind)
}

// rewrite copies the live rows of some files that do not match.
func (j *Job) rewrite(ctx context.Context, at *scan.Table, c choice, files []*file) (*rewrite, error) {
	w := &rewrite{files: files}
	var origins []*rowmap.Rows
	for i, f := range files {
		w.Inputs, w.deletes, w.deleted = append(w.Inputs, f.Entry), append(w.deletes, f.Deletes), append(w.deleted, f.deleted)
		if w.kept += f.File.Rows - f.hidden - f.chosen; at.Metadata.Version() == 1 {
			continue // That version has no deletes to carry.
		}
		origins = append(origins, rowmap.Input(j.stash, i, f.File.Rows))
		leaving, err := f.leaving()
		if err == nil {
			err = origins[i].Drop(leaving)
		}
		if err != nil {
			return nil, err
		}
	}
	outputs, origin, err := j.write(ctx, at, c, files, rowmap.Join(origins...), w.kept)
	if j.wrote(outputs); err != nil {
		return nil, err
	}
	w.Outputs, w.Follow = outputs, origin.Follow
	for _, f := range files {
		f.rewrite = w
	}
	return w, nil
}

// write writes the rows of origin in the table's current schema, partitioning and order, and returns where they went.
// It fails unless they are exactly wantKept.
func (j *Job) write(
	ctx context.Context, at *scan.Table, c choice, cut []*file, origin *rowmap.Rows, wantKept int64,
) ([]schema.DataFile, *rowmap.Rows, error) {
	fields := at.Columns.Fields()
	if at.Metadata.Version() >= 3 {
		fields = append(fields, schema.Unclaimed(at.Columns, iceberg.RowID()), schema.Unclaimed(at.Columns, iceberg.LastUpdatedSequenceNumber()))
	}
	q, err := scan.Bind(iceberg.NewSchema(at.Columns.ID, fields...), scan.Selection{}, nil)
	if err != nil {
		return nil, nil, err
	}
	refiner, err := q.Refiner()
	if err != nil {
		return nil, nil, err
	}
	left := j.Budget.Rest()
	defer left.Close()
	reading, writing := left.Split(left.Limit()/3), left.Rest()
	defer reading.Close()
	defer writing.Close()
	config := write.Config{
		Schema: q.Output, Spec: at.Spec(), Order: at.Order(), Location: at.Metadata.Location(), Props: at.Metadata.Properties(),
		// The rows are not new, and the cap on new rows would break compacted files up again.
		Compaction: true,
		Store:      store.DryRunIf(j.DryRun, at.Store), Budget: writing, Origin: origin,
	}
	config.Placed = !slices.ContainsFunc(cut, func(f *file) bool { return f.File.SpecID != config.Spec.ID() })
	w, err := write.New(config)
	if err != nil {
		return nil, nil, err
	}
	defer w.Abort()

	var kept int64
	reader := scan.NewReader(at.Store, reading)
	defer reader.Close()
	for batch, err := range reader.ReadTasks(ctx, at, q, seq.Of(tasksOf(cut)...), j.stage("rewriting", cut)) {
		var keep []bool
		if err == nil {
			keep, err = c.spares(batch)
		}
		if err == nil {
			batch, err = refiner.Refine(batch, keep)
		}
		if err == nil {
			kept += batch.NumRows()
			err = w.Write(ctx, batch)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	// The search skipped pages by their statistics, and this pass has seen every row.
	if kept != wantKept {
		return nil, nil, errs.Errorf("reading every row of the files to cut leaves %d, but their statistics promised %d, so some of those are wrong; "+
			"nothing was changed: rewrite the files with {compact CompactOptions.RewriteAll}, then delete again", kept, wantKept)
	}
	outputs, err := w.Close(ctx)
	if err != nil {
		return nil, nil, err
	}
	return outputs, w.Origin(), nil
}
