package nilas

import (
	"context"

	"github.com/nilas-io/nilas/internal/job/rowdelete"
	"github.com/nilas-io/nilas/internal/schema"
)

// UpdateOptions choose rows, and give their new values.
type UpdateOptions struct {
	// Set holds "column=value". A value is a literal as a filter spells it, or null. A field of a struct is "a.b".
	Set []string
	// Where is a filter. As in SQL, a row for which it is unknown because of a null stays as it is. "true" selects every row.
	Where string
	// Timezone is that of the times without an offset in Set and Where. The default is UTC.
	Timezone string
	DryRun   bool
}

// UpdateReport is the outcome of Table.Update. Each changed row counts as one row removed and one added.
type UpdateReport struct {
	Report
	// RowsChanged counts the matching rows, apart from those that had the new values already.
	RowsChanged int64 `json:"rows_changed"`
	// FilesSpliced and FilesRewritten count the data files that were replaced.
	FilesSpliced   int64 `json:"files_spliced"`
	FilesRewritten int64 `json:"files_rewritten"`
}

// Update sets columns in the rows that match, in one commit. It splices the new values into a copy of each file that has
// such a row, or rewrites the file if they decide its partition or order. If write.update.mode is merge-on-read, it writes
// only the changed rows and a delete file wherever that is less. An update that would repeat a key changes nothing.
//
// It takes effect as if it had run alone at the moment of its commit, so it also changes the matching rows that other
// writers have added since the table was loaded.
func (t *Table) Update(ctx context.Context, opts UpdateOptions) (UpdateReport, error) {
	ctx, call := t.begin(ctx)
	zone, err := schema.Zone(opts.Timezone)
	if err != nil {
		return UpdateReport{}, err
	}
	job := &rowdelete.Job{Table: t.current(), DryRun: opts.DryRun, Budget: call.budget, Progress: call.progress, Warn: t.cat.warn}
	change, err := job.Update(ctx, opts.Where, opts.Set, zone)
	if err != nil {
		return UpdateReport{}, err
	}
	res, err := job.Commit(ctx, change)
	if err != nil {
		return UpdateReport{}, err
	}
	t.advance(res.Table)
	n := job.Updated()
	rep := UpdateReport{call.committed(res, opts.DryRun), n.Rows, n.Spliced, n.Rewritten}
	if rep.RowsAdded, rep.RowsRemoved = n.Rows, n.Rows; res.Empty() {
		rep.NothingToDo = "no row matches that does not have these values already"
	}
	return rep, nil
}
