package rowdelete

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/refill"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// Updated counts the rows that an update changes, and the files that it replaces to that end.
type Updated struct{ Rows, Spliced, Rewritten int64 }

// Updated returns the counts of the update that the job has committed.
func (j *Job) Updated() Updated { return j.latest.updated }

// Update prepares the replacement of the rows that a filter selects by rows with other values in some columns. Each of
// set is "column=value". Rows that have all those values already are left alone.
func (j *Job) Update(ctx context.Context, where string, set []string, zone *time.Location) (_ Removal, err error) {
	if strings.TrimSpace(where) == "" {
		return Removal{}, errs.Invalid("choose the rows to update with {UpdateOptions.Where}; true selects all")
	}
	var c choice
	planned := j.Table.Schema()
	if c.filter, err = filter.Parse(where, planned, zone); err != nil {
		return Removal{}, err
	}
	if c.set, err = parseAssignments(set, planned, zone); err != nil {
		return Removal{}, err
	}
	for _, a := range c.set {
		c.columns = append(c.columns, a.FullName())
	}
	if err := j.readMode(props.UpdateModeKey); err != nil {
		return Removal{}, err
	}
	c.keys, j.MergeOnRead = c.set, j.MergeOnRead && j.Table.Metadata.Version() > 1
	r, err := j.follow(ctx, c.ids(), func(ctx context.Context, at *scan.Table) (Removal, error) { return j.update(ctx, at, c) })
	catchUp := r.Prepare
	r.Prepare = func(ctx context.Context, current *catalog.Table, change *commit.Change) error {
		if now := current.Schema(); c.setsKey(now) && schema.FormatKey(now) != schema.FormatKey(planned) {
			return commit.Conflict(current, "its key was altered; nothing was changed: run it again")
		}
		return catchUp(ctx, current, change)
	}
	return r, err
}

// ids returns the columns that decide whether an update changes a row.
func (c choice) ids() []int { return slices.Concat(c.filter.IDs(), c.set.ids()) }

func (c choice) setsKey(sc *iceberg.Schema) bool {
	return slices.ContainsFunc(c.set, func(a assignment) bool { return slices.Contains(sc.IdentifierFieldIDs, a.ID) })
}

// update works out the update of one version of the table.
func (j *Job) update(ctx context.Context, at *scan.Table, c choice) (Removal, error) {
	found, err := j.find(ctx, at, c)
	if err != nil {
		return Removal{}, err
	}
	chosen := slices.DeleteFunc(slices.Clone(found.matching), func(f *file) bool { return f.chosen == 0 })
	if c.setsKey(at.Columns) && len(chosen) > 0 {
		if err := j.checkKeys(ctx, at, c, chosen); err != nil {
			return Removal{}, err
		}
	}
	r := Removal{Change: commit.Change{Operation: commit.Overwrite, Guard: []*filter.Filter{c.filter}}}
	if r.rewrites, err = standing(found.matching); err != nil {
		return Removal{}, err
	}
	if slices.ContainsFunc(chosen, func(f *file) bool { return f.rewrite == nil }) {
		if err := j.refill(ctx, at, c, &r); err != nil {
			return Removal{}, err
		}
	}
	r.replace()
	for _, w := range r.rewrites {
		switch w.way {
		case spliced:
			r.updated.Spliced++
		case edited:
			r.updated.Rewritten += int64(len(w.files))
		default:
		}
	}
	var marked []*file
	for _, f := range chosen {
		if r.updated.Rows += f.chosen; f.rewrite.way == apart {
			marked = append(marked, f)
		}
	}
	return r, j.mark(ctx, at, marked, &r)
}

// refill writes the new rows of the files that have chosen rows and no rewrite, and adds those rewrites to r.
func (j *Job) refill(ctx context.Context, at *scan.Table, c choice, r *Removal) error {
	filler := &refill.Filler{Schema: at.Columns, Fields: c.set.fields(at.Columns), DryRun: j.DryRun}
	var (
		byWay [ways][]*file
		// The files are listed again for their column statistics, which a splice passes on.
		toSplice []scan.Task
	)
	for task, err := range at.Plan(ctx, c.filter, nil) {
		if err != nil {
			return err
		}
		if f := j.files[task.Identity()]; f != nil && f.chosen > 0 && f.rewrite == nil {
			how := j.wayFor(at, filler, f, &task.File)
			if byWay[how] = append(byWay[how], f); how == spliced {
				toSplice = append(toSplice, task)
			}
		}
	}
	for _, how := range []way{edited, apart} {
		if err := j.copy(ctx, at, c, how, byWay[how], r); err != nil {
			return err
		}
	}
	return j.splice(ctx, at, c, filler, byWay[spliced], toSplice, r)
}

// wayFor chooses how to update a file. Where the table allows delete files, it compares the bytes of the chosen rows with
// those of a splice. A byte that the splice only copies costs storage but no encoding, and counts half.
func (j *Job) wayFor(at *scan.Table, filler *refill.Filler, f *file, data *schema.DataFile) way {
	var encoded int64
	for column := range schema.Columns(iceberg.NewSchema(0, filler.Fields...)) {
		encoded += max(data.Column(column.ID).Size, 0)
	}
	moves, rowsAreLess := filler.Moves(at.Table, data), float64(f.chosen)/float64(data.Rows)*float64(data.Size) < float64(data.Size+encoded)/2
	switch allChosen := f.chosen+f.hidden == data.Rows; {
	case j.MergeOnRead && !allChosen && (moves || rowsAreLess):
		return apart
	case moves, allChosen && rowsAreLess:
		return edited
	}
	return spliced
}

// splice gives each of some files a rewrite that keeps its rows in their places. tasks has them with their statistics.
func (j *Job) splice(ctx context.Context, at *scan.Table, c choice, filler *refill.Filler, files []*file, tasks []scan.Task, r *Removal) error {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = j.names.Next(f.File.Path)
	}
	var (
		mutex sync.Mutex
		done  int64
	)
	progress := j.stage("updating", files)
	err := refill.SideBySide(ctx, j.Budget, len(files), func(ctx context.Context, i int, share *budget.Budget) error {
		f := files[i]
		res, err := filler.Fill(ctx, at, tasks[i], names[i], c.set.at(f.matches), share)
		if err != nil {
			return err
		}
		if j.DryRun {
			res.Outputs = []schema.DataFile{refill.StandIn(f.File, names[i])}
		}
		mutex.Lock()
		defer mutex.Unlock()
		j.wrote(res.Outputs)
		// The splice has applied no delete, so all of them are to be carried over.
		f.rewrite = &rewrite{way: spliced, files: files[i : i+1], deletes: make([][]schema.DataFile, 1), deleted: make([]budget.Piece, 1)}
		f.rewrite.Inputs, f.rewrite.Outputs = append(f.rewrite.Inputs, f.Entry), res.Outputs
		done += f.File.Size
		progress(done)
		return nil
	})
	for _, f := range files {
		r.rewrites = append(r.rewrites, f.rewrite)
	}
	return err
}

// at returns the edit that sets the values in the rows at some positions, which are stashed as bitmaps.
func (as assignments) at(bitmaps []budget.Piece) refill.Edit {
	return func(rows scan.Batches, _ []int, emit func([]arrow.Array, []int) error) error {
		positions, err := budget.Bitmap(bitmaps...)
		if err != nil {
			return err
		}
		next := positions.Iterator()
		return seq.Each(rows, func(batch arrow.RecordBatch) error {
			var chosen []int
			for row, position := range batch.Column(0).(*array.Int64).Int64Values() {
				for next.HasNext() && next.PeekNext() <= uint64(position) {
					if next.Next() == uint64(position) {
						chosen = append(chosen, row)
					}
				}
			}
			columns, err := as.put(batch, chosen)
			if err != nil {
				return err
			}
			return emit(columns, chosen)
		})
	}
}

// changes tells which rows of a batch an update changes, both as a mask and by their indexes.
func (c choice) changes(batch arrow.RecordBatch) (mask []bool, rows []int, err error) {
	matches, err := c.filter.Eval(batch)
	if err != nil {
		return nil, nil, err
	}
	mask, err = c.spares(batch)
	for row, same := range mask {
		if mask[row] = !same && matches.Value(row); mask[row] {
			rows = append(rows, row)
		}
	}
	return mask, rows, err
}

// edit returns a batch with the new values in the rows that an update changes, and a mask of those rows. With lineage, the
// batch ends in the rows' sequence numbers.
func (c choice) edit(batch arrow.RecordBatch, lineage bool) (arrow.RecordBatch, []bool, error) {
	mask, rows, err := c.changes(batch)
	if err != nil {
		return nil, nil, err
	}
	columns, err := c.set.put(batch, rows)
	if err != nil {
		return nil, nil, err
	}
	if last := len(columns) - 1; lineage {
		columns[last] = refill.MarkUpdated(columns[last], rows)
	}
	return array.NewRecordBatch(batch.Schema(), columns, batch.NumRows()), mask, nil
}
