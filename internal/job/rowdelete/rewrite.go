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

// way says which rows of its files a rewrite has. A removal has only the first, and an update all the others.
type way int

const (
	// without has the live rows that are not chosen.
	without way = iota
	// edited has all live rows.
	edited
	// apart has the live rows that are chosen. The files stay, and delete files hide those rows there.
	apart
	// spliced has all rows of one file, deleted ones too, in their places.
	spliced
	ways
)

// rewrite is some cut files, and the files that rows of theirs were copied to.
type rewrite struct {
	deletecarry.Rewrite
	way   way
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

// holds reports whether the copies can still take the place of the inputs, and are still needed. live is the number of
// inputs that the table still has. A rollback may have brought back rows that were left out as deleted.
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
		goes, err := f.leftOut(w.way)
		if err != nil || leftOut.AndCardinality(goes) < leftOut.GetCardinality() {
			return false, err
		}
	}
	return true, nil
}

// leftOut returns the rows of a file that a rewrite does without: the deleted ones, and those that its way does not take.
func (f *file) leftOut(how way) (*roaring64.Bitmap, error) {
	deleted, err := budget.Bitmap(f.deleted)
	if err != nil || how != without && how != apart {
		return deleted, err
	}
	others, err := budget.Bitmap(f.matches...)
	if err != nil {
		return nil, err
	}
	if how == apart {
		others.Flip(0, uint64(f.File.Rows))
	}
	deleted.Or(others)
	return deleted, nil
}

// laterBytes is about how much input each rewrite after the first takes. The first takes all cut files, so that their
// rows are packed well. If that work is lost because another writer is replacing files, small rewrites keep each
// further loss small.
const laterBytes = 32 << 20

// copy rewrites the cut files in one way, and adds those rewrites to r.
func (j *Job) copy(ctx context.Context, at *scan.Table, c choice, how way, cut []*file, r *Removal) error {
	for len(cut) > 0 {
		n, size := 1, cut[0].File.Size
		for ; n < len(cut) && (!j.copied[how] || size+cut[n].File.Size <= laterBytes); n++ {
			size += cut[n].File.Size
		}
		w, err := j.rewrite(ctx, at, c, how, cut[:n])
		if err != nil {
			return err
		}
		r.rewrites, cut, j.copied[how] = append(r.rewrites, w), cut[n:], true
	}
	return nil
}

// replace makes r add the outputs of its rewrites, and remove the inputs whose place they take.
func (r *Removal) replace() {
	for _, w := range r.rewrites {
		r.Added, r.Kept, r.Hidden = append(r.Added, w.Outputs...), r.Kept+w.kept, r.Hidden-w.kept
		if w.way == apart {
			continue
		}
		for _, f := range w.files {
			r.Removed, r.Hidden = append(r.Removed, f.File), r.Hidden+f.File.Rows-f.chosen
		}
	}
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

// rewrite copies those rows of some files that a way takes.
func (j *Job) rewrite(ctx context.Context, at *scan.Table, c choice, how way, files []*file) (*rewrite, error) {
	w := &rewrite{way: how, files: files}
	var origins []*rowmap.Rows
	for i, f := range files {
		w.Inputs, w.deletes, w.deleted = append(w.Inputs, f.Entry), append(w.deletes, f.Deletes), append(w.deleted, f.deleted)
		leftOut, err := f.leftOut(how)
		if err != nil {
			return nil, err
		}
		if w.kept += f.File.Rows - int64(leftOut.GetCardinality()); at.Metadata.Version() == 1 {
			continue // That version has no deletes to carry.
		}
		origins = append(origins, rowmap.Input(j.stash, i, f.File.Rows))
		if err := origins[i].Drop(leftOut); err != nil {
			return nil, err
		}
	}
	outputs, origin, err := j.write(ctx, at, c, w, rowmap.Join(origins...))
	if j.wrote(outputs); err != nil {
		return nil, err
	}
	w.Outputs, w.Follow = outputs, origin.Follow
	for _, f := range files {
		f.rewrite = w
	}
	return w, nil
}

// write writes the rows of a rewrite, which are those of origin, in the table's current schema, partitioning and order. It
// returns where they went, and fails unless they are as many as the rewrite expects.
func (j *Job) write(ctx context.Context, at *scan.Table, c choice, of *rewrite, origin *rowmap.Rows) ([]schema.DataFile, *rowmap.Rows, error) {
	fields := at.Columns.Fields()
	cut, lineage := of.files, at.Metadata.Version() >= 3
	if lineage {
		fields = append(fields, schema.Lineage(at.Columns)...)
	}
	q, err := scan.Bind(iceberg.NewSchema(at.Columns.ID, fields...), scan.Selection{}, nil)
	if err != nil {
		return nil, nil, err
	}
	refiner, err := q.Refiner()
	if err != nil {
		return nil, nil, err
	}
	if of.way == apart {
		q = q.Where(c.filter)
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
	config.Placed = of.way == without && !slices.ContainsFunc(cut, func(f *file) bool { return f.File.SpecID != config.Spec.ID() })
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
		switch {
		case err != nil:
		case of.way == without:
			keep, err = c.spares(batch)
		case of.way == apart:
			batch, keep, err = c.edit(batch, lineage)
		default:
			batch, _, err = c.edit(batch, lineage)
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
	if kept != of.kept {
		return nil, nil, errs.Errorf("reading every row of the files to cut leaves %d, but their statistics promised %d, so some of those are wrong; "+
			"nothing was changed: rewrite the files with {compact CompactOptions.RewriteAll}, then run it again", kept, of.kept)
	}
	outputs, err := w.Close(ctx)
	if err != nil {
		return nil, nil, err
	}
	return outputs, w.Origin(), nil
}
