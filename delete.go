package nilas

import (
	"context"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/job/rowdelete"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/schema"
)

// DeleteOptions choose what to delete by exactly one of Where, Partitions and Files.
type DeleteOptions struct {
	// Where is a filter. As in SQL, a row for which it is unknown because of a null stays. "true" selects every row.
	Where string
	// Timezone is the zone of times in Where that have no offset; the default is UTC.
	Timezone string
	// Partitions each give partition fields and their values, such as "ts_day=2026-01-02,region=eu". A field
	// that is left out matches any value. The value null is null, and one in single quotes is taken as it is.
	Partitions []string
	// Files are paths of the table's data files.
	Files []string

	// MetadataOnly fails instead of cutting a file that also holds rows which stay.
	MetadataOnly bool
	// IgnoreMissing skips the Files that the table does not have, which are otherwise ErrNotFound.
	IgnoreMissing bool
	DryRun        bool
}

// Delete removes rows in one commit. Files that hold nothing else are dropped from the table, and files that do
// are rewritten, or get delete files if the table's write.delete.mode is merge-on-read. No file is erased:
// earlier snapshots still have the rows.
//
// It returns ErrConflict if another writer has meanwhile added or removed rows that it may concern.
func (t *Table) Delete(ctx context.Context, opts DeleteOptions) (Report, error) {
	ctx, call := t.begin(ctx)
	job := call.deleteJob(t.current(), opts.DryRun)
	removal, err := opts.prepare(ctx, job)
	if err != nil {
		return Report{}, err
	}
	res, err := job.Commit(ctx, removal)
	if err != nil {
		return Report{}, err
	}
	t.advance(res.Table)
	rep := call.committed(res, opts.DryRun)
	if rep.discount(removal); res.Empty() {
		rep.NothingToDo = "nothing in the table matches"
	}
	return rep, nil
}

func (c *call) deleteJob(t *catalog.Table, dryRun bool) *rowdelete.Job {
	return &rowdelete.Job{Table: t, DryRun: dryRun, Budget: c.budget, Progress: c.progress, Warn: c.cat.warn}
}

// discount turns the rows of the files that a commit added and removed into rows as a reader sees them.
func (r *Report) discount(removal rowdelete.Removal) {
	r.RowsAdded -= removal.Kept
	r.RowsRemoved -= removal.Kept + removal.Hidden - removal.Marked
}

func (o DeleteOptions) prepare(ctx context.Context, job *rowdelete.Job) (rowdelete.Removal, error) {
	switch byRow, byPartition, byFile := strings.TrimSpace(o.Where) != "", len(o.Partitions) > 0, len(o.Files) > 0; {
	case byPartition && !byRow && !byFile:
		return job.Partitions(ctx, o.Partitions)
	case byFile && !byRow && !byPartition:
		return job.Files(ctx, o.Files, o.IgnoreMissing)
	case !byRow || byPartition || byFile:
		return rowdelete.Removal{}, errs.Invalid("choose what to delete by exactly one of a filter, partitions and files")
	}
	zone, err := schema.Zone(o.Timezone)
	if err != nil {
		return rowdelete.Removal{}, err
	}
	where, err := filter.Parse(o.Where, job.Table.Schema(), zone)
	if err != nil {
		return rowdelete.Removal{}, err
	}
	job.MetadataOnly = o.MetadataOnly
	job.MergeOnRead = strings.EqualFold(job.Table.Metadata.Properties()[table.WriteDeleteModeKey], table.WriteModeMergeOnRead)
	return job.Where(ctx, where)
}
