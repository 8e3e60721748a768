package nilas

import (
	"context"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/store"
)

// Report says what a call changed, or in a dry run would change, and what that cost.
type Report struct {
	// Table is the table's full name.
	Table string `json:"table"`
	// Branch is the branch that was worked on, unless that is main.
	Branch string `json:"branch,omitempty"`
	// SnapshotID is the last snapshot that was made, or nil if none was.
	SnapshotID *int64 `json:"snapshot_id,string"`
	// RowsAdded and RowsRemoved count rows as a reader sees them. Both are 0 for a compaction, and a changed row counts
	// in both.
	RowsAdded   int64 `json:"rows_added"`
	RowsRemoved int64 `json:"rows_removed"`
	// FilesAdded and FilesRemoved count data and delete files.
	FilesAdded   int64 `json:"files_added"`
	FilesRemoved int64 `json:"files_removed"`
	// DeleteFilesAdded counts the delete files and deletion vectors among FilesAdded.
	DeleteFilesAdded int64 `json:"delete_files_added,omitempty"`
	// ColumnsAdded names the columns that a write or a backfill added.
	ColumnsAdded []string `json:"columns_added,omitzero"`

	// RowsSkipped counts the rows that a write skipped as replayed. Offsets has the stored offset of each partition,
	// for a write with WriteOptions.OffsetColumn.
	RowsSkipped int64            `json:"rows_skipped,omitempty"`
	Offsets     map[string]int64 `json:"offsets,omitempty"`
	// Commits counts the commits of a stream.
	Commits int64 `json:"commits,omitempty"`

	// DryRun is true if the report only says what would be done.
	DryRun bool `json:"dry_run"`
	// NothingToDo, if not empty, says why no commit was needed.
	NothingToDo string `json:"nothing_to_do,omitempty"`
	// Seconds and IO are the time and the traffic of the work.
	Seconds float64 `json:"seconds"`
	IO      IO      `json:"io"`
}

// IO is the measured traffic of a call, on local disk as on S3.
type IO struct {
	// DataGets counts reads of files that hold rows, a table's or a source's, and OtherGets those of metadata.
	DataGets  int64 `json:"data_gets"`
	OtherGets int64 `json:"other_gets"`
	// Puts counts files written, however many parts each took.
	Puts int64 `json:"puts"`
	// Resumes counts the broken streams that were reopened, and Retries the failed requests that were repeated. They
	// come on top of the gets and puts.
	Resumes int64 `json:"resumes"`
	Retries int64 `json:"retries"`
	// Restarts counts the merges that began again, and so read their inputs again, because a file was not
	// sorted as it claimed or had larger pages than its footer suggested.
	Restarts int64 `json:"restarts"`
	// BytesRead and BytesWritten went from and to storage, and BytesSpilled to the spill directory.
	BytesRead    int64 `json:"bytes_read"`
	BytesWritten int64 `json:"bytes_written"`
	BytesSpilled int64 `json:"bytes_spilled"`
	// BytesCopied went from one file to another inside the server or the kernel, and are neither read nor written.
	BytesCopied int64 `json:"bytes_copied"`
	// BytesKept is the part of BytesWritten that a compaction took over from its inputs without compressing it again.
	BytesKept int64 `json:"bytes_kept"`
}

// call is the budget and the measurements of one exported call.
type call struct {
	cat    *Catalog
	table  string
	branch string
	budget *budget.Budget
	meter  *store.Meter
	start  time.Time
}

// begin starts a call. Only requests made under the returned context are measured.
func (c *Catalog) begin(ctx context.Context, table string) (context.Context, *call) {
	ctx, meter := store.Measure(outage.Job(ctx, c.warn))
	return ctx, &call{cat: c, table: table, budget: c.newBudget(), meter: meter, start: time.Now()}
}

func (t *Table) begin(ctx context.Context) (context.Context, *call) {
	ctx, call := t.cat.begin(ctx, t.Name())
	call.budget = t.current().Metadata.Beside(call.budget)
	call.branch = t.current().Metadata.SideBranch()
	return ctx, call
}

// beginWhole starts a call that concerns the whole table, so that its report names no branch.
func (t *Table) beginWhole(ctx context.Context) (context.Context, *call) {
	ctx, call := t.begin(ctx)
	call.branch = ""
	return ctx, call
}

func (c *call) progress(stage string, done, total int64) {
	if report := c.cat.opts.Progress; report != nil {
		report(Progress{Table: c.table, Stage: stage, Done: done, Total: total})
	}
}

// report returns the measurements so far. The caller fills in what changed.
func (c *call) report() Report {
	return c.measured(time.Since(c.start), c.meter.Counts(), c.budget.Spilled())
}

func (c *call) measured(took time.Duration, n store.Counts, spilled int64) Report {
	return Report{
		Table:   c.table,
		Branch:  c.branch,
		Seconds: took.Seconds(),
		IO: IO{
			DataGets: n.DataGets, OtherGets: n.OtherGets, Puts: n.Puts, Resumes: n.Resumes, Retries: n.Retries,
			BytesRead: n.BytesRead, BytesWritten: n.BytesWritten, BytesSpilled: spilled, BytesCopied: n.BytesCopied, BytesKept: n.BytesKept,
		},
	}
}

// committed returns the report of a commit, which is nil if none was tried. Files count data and delete files.
// The rows are those of the data files: a caller that rewrites rows, or whose files had deletes, corrects them.
func (c *call) committed(res *commit.Result, dryRun bool) Report {
	rep := c.report()
	if rep.DryRun = dryRun; res != nil {
		rep.add(res)
		rep.RowsAdded, rep.RowsRemoved = res.Added.Rows, res.Removed.Rows
	}
	return rep
}

// add counts the snapshot and the files of one more commit.
func (r *Report) add(res *commit.Result) {
	if res.Snapshot != nil {
		r.SnapshotID = new(res.Snapshot.SnapshotID)
	}
	r.FilesAdded += res.Added.Files()
	r.FilesRemoved += res.Removed.Files()
	r.DeleteFilesAdded += res.Added.DeleteFiles()
}
