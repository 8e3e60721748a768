package nilas

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/job/upsert"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
)

// UpsertOptions apply to every way of changing rows by key.
type UpsertOptions struct {
	WriteOptions
	// OpColumn names a column of the input that says what each record does: c, r, u, i, +I, +U, insert and update
	// write the row, and d, -D, -U and delete remove it. Without it every record writes.
	OpColumn string
}

// UpsertSourceOptions say how to read sources whose records change rows by key. Overwrite must be nil.
type UpsertSourceOptions struct {
	IngestOptions
	// OpColumn is as in UpsertOptions.
	OpColumn string
}

// UpsertReport is the Report of an upsert. An updated row counts both in RowsAdded and in RowsRemoved.
type UpsertReport struct {
	IngestReport
	// Records counts those of the input that were not rejected.
	Records int64 `json:"records"`
	// Each distinct key of the input counts in one of these. An unchanged key kept a row that won over its records,
	// or neither had a row nor got one.
	KeysInserted  int64 `json:"keys_inserted"`
	KeysUpdated   int64 `json:"keys_updated"`
	KeysDeleted   int64 `json:"keys_deleted"`
	KeysUnchanged int64 `json:"keys_unchanged"`
}

// Upsert inserts, updates and deletes rows of a keyed table in one commit. The records of each key are folded with
// its live row by the table's merge engine, so that any reader sees one finished row for the key. It takes effect as
// if it had run alone at the moment of its commit, whatever others commit meanwhile.
//
// Columns match as in Append. It does not release the reader.
func (t *Table) Upsert(ctx context.Context, records array.RecordReader, opts UpsertOptions) (UpsertReport, error) {
	u := &upserter{opColumn: opts.OpColumn}
	return u.report(t.write(ctx, records, nil, opts.WriteOptions, u))
}

// Upsert is Table.Upsert for the sources that Ingest reads. It creates a missing table, for which the definition
// must give a key.
func (c *Catalog) Upsert(ctx context.Context, table string, sources []string, opts UpsertSourceOptions) (UpsertReport, error) {
	if opts.Overwrite != nil {
		return UpsertReport{}, errs.Invalid("an upsert cannot overwrite")
	}
	u := &upserter{opColumn: opts.OpColumn}
	return u.report(c.ingest(ctx, table, sources, opts.IngestOptions, u))
}

// upserter makes an ingest an upsert, and keeps the counts for the report.
type upserter struct {
	opColumn string
	latest   *upsert.Upsert
	// streamed is the sum of a stream's commits, once it has ended.
	streamed *UpsertReport
}

// takeEvents suits a job to Debezium's events, whose ops and offsets are not among the columns of their rows.
func (u *upserter) takeEvents(job *ingest.Job) error {
	switch {
	case u == nil:
		return errs.Invalid("--input-format debezium-json is a log of changes: apply it with 'nilas upsert'")
	case u.opColumn != "":
		return errs.Invalid("--input-format debezium-json has its own ops: leave out --op-column")
	}
	u.opColumn, job.OpColumn = debezium.OpColumn, debezium.OpColumn
	if job.Offsets.Column != "" {
		job.Offsets.Column = debezium.Column(job.Offsets.Column)
	}
	job.Offsets.By = slices.Clone(job.Offsets.By)
	for i, path := range job.Offsets.By {
		job.Offsets.By[i] = debezium.Column(path)
	}
	return nil
}

// attach may be called on nil, which leaves the job as it is.
func (u *upserter) attach(job *ingest.Job) {
	if u == nil {
		return
	}
	job.OpColumn, u.latest = u.opColumn, nil
	job.Upserter = func(t *catalog.Table, columns *iceberg.Schema) (_ ingest.Changes, err error) {
		u.latest, err = upsert.New(upsert.Config{
			Table: t, Schema: columns, OpColumn: job.OpColumn, DryRun: job.DryRun, Budget: job.Budget, Progress: job.Progress, Warn: job.Warn,
		})
		return u.latest, err
	}
}

// report completes that of the job.
func (u *upserter) report(written IngestReport, err error) (UpsertReport, error) {
	if u.streamed != nil {
		return *u.streamed, err
	}
	rep := UpsertReport{IngestReport: written}
	if err != nil || u.latest == nil {
		return rep, err
	}
	counts, marked := u.latest.Counts()
	rep.Records = u.latest.Records()
	if rep.FilesAdded == 0 {
		rep.KeysUnchanged = counts.Inserted + counts.Updated + counts.Deleted + counts.Unchanged
		return rep, nil
	}
	rep.KeysInserted, rep.KeysUpdated, rep.KeysDeleted, rep.KeysUnchanged = counts.Inserted, counts.Updated, counts.Deleted, counts.Unchanged
	rep.RowsRemoved = marked
	return rep, nil
}
