package nilas

import (
	"context"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/job/rowdelete"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
)

// WriteOptions apply to every way of putting rows into a table.
type WriteOptions struct {
	// EvolveSchema adds the input's unknown columns, at any depth, in the same commit as the rows. Without it
	// they are an error.
	EvolveSchema bool
	// DryRun reads and encodes every row, but stores and commits nothing.
	DryRun bool

	// IdempotencyKey makes the call safe to repeat: it commits nothing if one of the last 1,000 commits with a key had
	// this one.
	IdempotencyKey string
	// OffsetColumn names a column of whole numbers that rise from row to row. Its highest value is stored with each
	// commit, and rows up to the stored one are skipped as replayed. With OffsetBy, each combination of those columns'
	// values has offsets of its own, as Kafka's partitions do. The table need not have any of these columns.
	OffsetColumn string
	OffsetBy     []string
	// Stream, if set, commits as the input arrives instead of once.
	Stream *StreamOptions
}

// OverwriteOptions say which rows an overwrite replaces. The zero value replaces all.
type OverwriteOptions struct {
	// Where replaces only the rows that match this filter. An input row that does not match is an error.
	Where string
	// Partitions replaces only the partitions for which the input has rows. It cannot go with Where.
	Partitions bool
	// AllowEmpty lets an input without rows delete what it replaces. Otherwise that is an error.
	AllowEmpty bool
}

// Append adds all rows of a reader in one commit, partitioned and sorted as the table says. Columns match by
// name, and their types may be any that convert without loss. It does not release the reader.
func (t *Table) Append(ctx context.Context, rows array.RecordReader, opts WriteOptions) (Report, error) {
	rep, err := t.write(ctx, rows, nil, opts, nil)
	return rep.Report, err
}

// Overwrite is Append that also removes, in the same commit, the rows that what selects.
func (t *Table) Overwrite(ctx context.Context, rows array.RecordReader, what OverwriteOptions, opts WriteOptions) (Report, error) {
	rep, err := t.write(ctx, rows, &what, opts, nil)
	return rep.Report, err
}

// write is an upsert unless u is nil.
func (t *Table) write(ctx context.Context, rows array.RecordReader, what *OverwriteOptions, opts WriteOptions, u *upserter) (IngestReport, error) {
	if rows == nil {
		return IngestReport{}, errs.Invalid("there is no reader to take rows from")
	}
	ctx, call := t.begin(ctx)
	job, err := call.ingestJob(what, opts)
	if err != nil {
		return IngestReport{}, err
	}
	if u.attach(job); u != nil || opts.IdempotencyKey != "" || opts.OffsetColumn != "" {
		// What was found or skipped by an older version would only have to be looked at again.
		if err := t.Refresh(ctx); err != nil {
			return IngestReport{}, err
		}
	}
	job.Table, job.Name = t.current(), t.Name()
	version := job.Table.Metadata.Version()
	if opts.Stream != nil {
		config := source.Config{Budget: call.budget.Share(call.budget.Limit() / 4), Nanoseconds: version >= 3, Warn: t.cat.warn}
		segments, err := source.CutBatches(ctx, config, batchesOf(rows), opts.Stream.pace())
		if err != nil {
			return IngestReport{}, err
		}
		return (&stream{call: call, StreamOptions: opts.Stream, job: job, upserter: u, advanced: t.advance}).run(ctx, segments)
	}
	// The rest is for converting one batch at a time.
	job.Input, job.Budget = ingest.Batches(rows.Schema(), batchesOf(rows), version), call.budget.Share(call.budget.Limit()/8*7)
	rep, next, err := call.runIngest(ctx, job, job.Run)
	if err == nil {
		t.advance(next)
	}
	return rep, err
}

func batchesOf(rows array.RecordReader) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for rows.Next() {
			if !yield(rows.RecordBatch(), nil) {
				return
			}
		}
		// Some of Arrow's readers report their normal end as io.EOF.
		if err := rows.Err(); err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut stream
			yield(nil, err)
		}
	}
}

// ingestJob returns a job that still lacks its table, input and budget.
func (c *call) ingestJob(what *OverwriteOptions, opts WriteOptions) (*ingest.Job, error) {
	job := &ingest.Job{EvolveSchema: opts.EvolveSchema, DryRun: opts.DryRun, Progress: c.progress, Warn: c.cat.warn}
	job.IdempotencyKey, job.Offsets = opts.IdempotencyKey, checkpoint.Stream{Column: opts.OffsetColumn, By: opts.OffsetBy}
	switch {
	case what == nil:
	case what.Partitions && what.Where != "":
		return nil, errs.Invalid("an overwrite replaces either partitions or the rows that match a filter, not both")
	case what.Partitions:
		job.Mode = ingest.OverwritePartitions
	default:
		job.Mode, job.Where, job.AllowEmpty = ingest.Overwrite, what.Where, what.AllowEmpty
	}
	return job, opts.Stream.check(job)
}

// runIngest runs a job, and returns the table's version after it too.
func (c *call) runIngest(ctx context.Context, job *ingest.Job, run func(context.Context) (*ingest.Result, error)) (IngestReport, *catalog.Table, error) {
	removal := &remover{call: c, dryRun: job.DryRun}
	job.Remover = removal
	res, err := run(ctx)
	if err != nil {
		return IngestReport{}, nil, err
	}
	rep := IngestReport{Report: c.committed(res.Commit, job.DryRun), Created: res.Created, RowsRejected: res.Rejected}
	rep.ColumnsAdded, rep.RowsSkipped, rep.Offsets = append([]string{}, res.ColumnsAdded...), res.Skipped, res.Offsets
	rep.discount(removal.Removal)
	rep.NothingToDo = res.NothingToDo
	if res.Created {
		rep.Definition = new(Definition(ingest.Describe(res.Table)))
	}
	return rep, res.Table, nil
}

// remover lets an overwrite remove rows by the one path that Delete takes, and keeps the counts for the report.
type remover struct {
	rowdelete.Removal
	call   *call
	dryRun bool
}

func (r *remover) Where(ctx context.Context, t *catalog.Table, f *filter.Filter) (_ commit.Change, err error) {
	r.Removal, err = r.call.deleteJob(t, r.dryRun).Where(ctx, f)
	return r.Change, err
}

func (r *remover) Partitions(ctx context.Context, t *catalog.Table, files []schema.DataFile) (_ commit.Change, err error) {
	r.Removal, err = r.call.deleteJob(t, r.dryRun).Replaced(ctx, files)
	return r.Change, err
}
