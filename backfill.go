package nilas

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/backfill"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/schema"
)

// BackfillOptions say where new values come from, by exactly one of From, Func and Exec.
type BackfillOptions struct {
	// From is a source as Catalog.Scan takes it, of any size. A row of the table gets the other columns of the
	// source's row that equals it in the top-level columns On, among which may be _row_id from format version 3
	// on. A row without a match keeps its values, and a key that the source has twice is an error.
	From string
	On   []string
	// Input says how to read plain files. Its Timezone is also that of Where, and of a program's JSON.
	Input InputOptions

	// Func is given the columns that Select names, of rows that are not deleted, and returns the columns to fill
	// for the same rows in the same order. The first answer decides which those are. Both batches are left to
	// the garbage collector, so it must not reuse the memory of one that it returned.
	Func func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error)
	// Exec is a shell command line that does the same, from its stdin to its stdout.
	Exec   string
	Select []string
	// Workers is how many calls of Func or copies of Exec run at once; the default is 1.
	Workers int
	// BatchRows is the most rows in a batch; the default is 1024.
	BatchRows int
	// ExecFormat is arrow, the default, for IPC streams, or jsonl for a line per row.
	ExecFormat string
	// ExecTimeout bounds the wait for each of Exec's answers; the default is ten minutes.
	ExecTimeout time.Duration

	// Where is a filter that selects the rows to fill.
	Where string
	// Schema gives the types of new columns, such as "emb vector(768)". Without it they are inferred.
	Schema string

	// Finished files are committed every CommitEvery, by default a minute, and also once CommitRows of their rows have
	// changed.
	CommitEvery time.Duration
	CommitRows  int64
	// Resume continues the unfinished run with the same Where, Select and On. Without one it is ErrNotFound.
	Resume bool
	// DryRun does not call Func or start Exec, and so counts all the rows that they would be given as changed.
	DryRun bool
}

// BackfillReport says what a backfill changed. A changed row counts as one removed and one added.
type BackfillReport struct {
	Report
	// Columns names the columns that were filled, whether new or not.
	Columns []string `json:"columns"`
	// RowsChanged counts the table's rows that got new values.
	RowsChanged int64 `json:"rows_changed"`
	// RowsUnmatched counts the source's rows that met none of the table's.
	RowsUnmatched int64 `json:"rows_unmatched"`
	// FilesSpliced and FilesRewritten count the data files that were replaced, and Bytes is their size.
	FilesSpliced   int64 `json:"files_spliced"`
	FilesRewritten int64 `json:"files_rewritten"`
	Bytes          int64 `json:"bytes"`
	// Steps counts the snapshots that the call made.
	Steps int64 `json:"steps"`
}

// Backfill adds or replaces top-level columns in the table's rows. It replaces only files in which a value changes,
// and copies their other columns without decoding them, unless it fills a sort or partition column. Key columns
// cannot be filled.
//
// It commits new columns first and then works in steps. An error after that matches ErrPartlyDone and comes with
// the report of what stands; Resume goes on from there. Other writers can add and delete rows meanwhile. If one
// rewrites a file that is not done yet, the error names it.
func (t *Table) Backfill(ctx context.Context, opts BackfillOptions) (BackfillReport, error) {
	ctx, call := t.begin(ctx)
	job, err := opts.job(call, t.current())
	if err != nil {
		return BackfillReport{}, err
	}
	if opts.From != "" {
		release, err := job.OpenSource(ctx, call.opener(opts.Input), opts.From, opts.On)
		if err != nil {
			return BackfillReport{}, err
		}
		defer release()
	}
	res, err := job.Run(ctx)
	t.advance(res.Table)
	rep := BackfillReport{
		Report: call.committed(nil, opts.DryRun), Columns: append([]string{}, res.Columns...),
		RowsChanged: res.Rows, RowsUnmatched: res.Unmatched, FilesSpliced: res.Spliced, FilesRewritten: res.Rewritten, Bytes: res.Bytes, Steps: res.Steps,
	}
	rep.ColumnsAdded = append([]string{}, res.Added...)
	rep.RowsAdded, rep.RowsRemoved, rep.FilesAdded, rep.FilesRemoved = res.Rows, res.Rows, res.FilesAdded, res.FilesRemoved
	if opts.DryRun {
		rep.FilesAdded, rep.FilesRemoved = res.Spliced+res.Rewritten, res.Spliced+res.Rewritten
	}
	if res.Snapshot != nil {
		rep.SnapshotID = new(res.Snapshot.SnapshotID)
	}
	if err == nil {
		rep.NothingToDo = res.NothingToDo
	}
	return rep, err
}

func (o BackfillOptions) check() error {
	ways := []bool{o.From != "", o.Func != nil, strings.TrimSpace(o.Exec) != ""}
	switch {
	case len(slices.DeleteFunc(ways, func(chosen bool) bool { return !chosen })) != 1:
		return errs.Invalid("take the new values from exactly one of a source, a function and a program")
	case (o.From != "") != (len(o.On) > 0):
		return errs.Invalid("a source and the columns to match it on go together")
	case (o.From == "") != (len(o.Select) > 0):
		return errs.Invalid("a function or a program and the columns to give it go together")
	case o.Input.NoHeader:
		return errs.Invalid("the source must name its columns, so it needs a header")
	case !slices.Contains([]string{"", backfill.Arrow, backfill.JSONL}, o.ExecFormat):
		return errs.Invalid("the program's format is %q; use arrow or jsonl", o.ExecFormat)
	case o.Workers < 0 || o.BatchRows < 0 || o.ExecTimeout < 0 || o.CommitEvery < 0 || o.CommitRows < 0:
		return errs.Invalid("a count or a duration is negative")
	}
	return nil
}

func (o BackfillOptions) job(c *call, t *catalog.Table) (job *backfill.Job, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	job = &backfill.Job{
		Table: t, Where: o.Where, Select: o.Select, Workers: cmp.Or(o.Workers, 1), BatchRows: cmp.Or(o.BatchRows, 1024),
		CommitEvery: cmp.Or(o.CommitEvery, time.Minute), CommitRows: o.CommitRows, Resume: o.Resume, DryRun: o.DryRun,
		Budget: c.budget, Progress: c.progress, Warn: c.cat.warn,
	}
	if o.Func != nil {
		job.Function = backfill.Func(o.Func)
	} else if o.From == "" {
		job.Function = &backfill.Program{
			Command: o.Exec, Format: o.ExecFormat, Timeout: cmp.Or(o.ExecTimeout, 10*time.Minute), Timezone: o.Input.Timezone, Warn: c.cat.warn,
		}
	}
	if strings.TrimSpace(o.Schema) != "" {
		if job.Declared, err = schema.ParseSchema(o.Schema); err != nil {
			return nil, err
		}
	}
	job.Zone, err = schema.Zone(o.Input.Timezone)
	return job, err
}
