package nilas

import (
	"cmp"
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/job/load"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/schema"
)

// WriteOptions apply to every way of putting rows into a table.
type WriteOptions struct {
	// EvolveSchema adds the input's unknown columns, at any depth, in the same commit as the rows. Without it
	// they are an error. With change events that have schemas, the table also follows their types and defaults.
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
	// NewStream starts from nothing where the stored offsets are those of another stream: one with other offset columns,
	// or a topic that was created anew. Without it, such input is refused.
	NewStream bool
	// UnsafeTrustOffsets skips rows by the stored offsets even if they are not the rows that the table got there, and
	// lets the input start after a gap in a stream that had none. It also lets a Debezium key change go on whose other
	// half was in a snapshot that has expired.
	UnsafeTrustOffsets bool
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

// write loads a reader into the table. It upserts if opColumn is not nil, even if the name is empty. Otherwise it
// overwrites what selects, or appends if what is nil.
func (t *Table) write(ctx context.Context, rows array.RecordReader, what *OverwriteOptions, opts WriteOptions, opColumn *string) (UpsertReport, error) {
	ctx, call := t.begin(ctx)
	job, err := call.loadJob(what, opts, opColumn)
	if err != nil {
		return UpsertReport{}, err
	}
	job.Table = t.current()
	committed := job.Committed
	job.Committed = func(res load.Result, cost load.Cost) {
		t.advance(job.Table)
		committed(res, cost)
	}
	res, err := job.Reader(ctx, rows)
	if err == nil {
		t.advance(job.Table)
	}
	return call.ended(job, res, err)
}

// loadJob returns a job that still lacks its table. It appends unless what or opColumn is set.
func (c *call) loadJob(what *OverwriteOptions, opts WriteOptions, opColumn *string) (*load.Job, error) {
	job := &load.Job{
		Name: c.table, EvolveSchema: opts.EvolveSchema, DryRun: opts.DryRun, Budget: c.budget, Progress: c.progress, Warn: c.cat.warn,
		IdempotencyKey: opts.IdempotencyKey, Offsets: checkpoint.Stream{Column: opts.OffsetColumn, By: opts.OffsetBy},
		NewStream: opts.NewStream, TrustOffsets: opts.UnsafeTrustOffsets,
	}
	if s := opts.Stream; s != nil {
		job.Pace = &load.Pace{Every: s.CommitEvery, Rows: s.CommitRows, Stop: s.Stop}
		job.Committed = func(res load.Result, cost load.Cost) {
			if s.Committed != nil {
				s.Committed(StreamCommit(loaded(c.measured(cost.Time, cost.IO, cost.Spilled), job, res)))
			}
		}
	}
	switch {
	case opColumn != nil:
		job.Mode, job.OpColumn = load.Upsert, *opColumn
	case what == nil:
	case what.Partitions && what.Where != "":
		return nil, errs.Invalid("an overwrite replaces either partitions or the rows that match a filter, not both")
	case what.Partitions:
		job.Mode = load.OverwritePartitions
	default:
		job.Mode, job.Where, job.AllowEmpty = load.Overwrite, what.Where, what.AllowEmpty
	}
	return job, nil
}

// loaded completes the measurements in base with what a load did. Only an upsert counts records and keys.
func loaded(base Report, job *load.Job, r load.Result) UpsertReport {
	base.SnapshotID, base.DryRun, base.NothingToDo, base.Commits = r.SnapshotID, job.DryRun, r.NothingToDo, r.Commits
	base.RowsAdded, base.RowsRemoved, base.RowsSkipped = r.RowsAdded, r.RowsRemoved, r.Skipped
	base.FilesAdded, base.FilesRemoved, base.DeleteFilesAdded = r.FilesAdded, r.FilesRemoved, r.DeleteFilesAdded
	base.ColumnsAdded, base.Offsets = append([]string{}, r.ColumnsAdded...), r.Offsets
	return UpsertReport{
		IngestReport: IngestReport{Report: base, Created: r.Created != nil, Definition: (*Definition)(r.Created), RowsRejected: r.Rejected},
		Records:      r.Records,
		KeysInserted: r.KeysInserted, KeysUpdated: r.KeysUpdated, KeysDeleted: r.KeysDeleted, KeysUnchanged: r.KeysUnchanged,
	}
}

// ended returns the report of a load. After a failure, only a stream has one.
func (c *call) ended(job *load.Job, res load.Result, err error) (UpsertReport, error) {
	if err != nil && job.Pace == nil {
		return UpsertReport{}, err
	}
	return loaded(c.report(), job, res), err
}

const defaultMaxRejects = 1000

// IngestOptions say how to read sources and what to do with their rows.
type IngestOptions struct {
	WriteOptions
	// Definition defines the table if it is missing. If it exists, whatever is set must agree with it.
	Definition Definition
	// Branch, if set, takes the commit instead of main. A missing branch is created, as by [Table.OnBranch] with Create.
	Branch string
	// NoCreate makes a missing table an error.
	NoCreate bool
	Input    InputOptions
	// Kafka applies to a kafka:// source.
	Kafka KafkaOptions
	// Overwrite, if set, replaces rows instead of appending.
	Overwrite *OverwriteOptions
	// Rest names a string or variant column, which is added if the table lacks it. The fields of a JSON or CSV record that
	// the table lacks, and the values that do not fit their column, go there as one JSON object, and the row loads.
	Rest string
	// Rejects names a file in which bad rows are set aside, as JSON Lines with their reason. Without it the first bad
	// row fails the call. With it the call fails once more than MaxRejects rows are bad, by default 1000.
	Rejects    string
	MaxRejects int64
}

// IngestReport is the Report of a call that loads sources.
type IngestReport struct {
	Report
	// Created is true if the load created the table. Definition then describes the table, with its secrets hidden.
	Created    bool        `json:"created"`
	Definition *Definition `json:"definition,omitempty"`
	// RowsRejected counts the bad rows that were set aside in IngestOptions.Rejects.
	RowsRejected int64 `json:"rows_rejected"`
}

// Ingest loads sources into a table in one commit, and creates the table with them if it is missing. A source
// is a file, directory, glob, storage URL or "-" for Input.Stdin. A single source may also be a table: its name,
// "table:" and its name, or its *.metadata.json file. Or it may be a topic, which is a stream: see [KafkaOptions].
func (c *Catalog) Ingest(ctx context.Context, table string, sources []string, opts IngestOptions) (IngestReport, error) {
	rep, err := c.ingest(ctx, table, sources, opts, nil)
	return rep.IngestReport, err
}

// ingest loads sources into a table. It upserts if opColumn is not nil, even if the name is empty.
func (c *Catalog) ingest(ctx context.Context, table string, sources []string, opts IngestOptions, opColumn *string) (UpsertReport, error) {
	name, err := catalog.FullName(table)
	if err != nil {
		return UpsertReport{}, err
	}
	if opts.MaxRejects < 0 {
		return UpsertReport{}, errs.Invalid("{IngestOptions.MaxRejects} must not be negative")
	}
	if opts.Branch != "" && strings.TrimSpace(opts.Branch) == "" {
		return UpsertReport{}, errNoBranchName
	}
	if opts.Stream, err = opts.Kafka.stream(sources, opts.Stream); err != nil {
		return UpsertReport{}, err
	}
	ctx, call := c.begin(ctx, name)
	if opts.Branch != metadata.MainBranch {
		call.branch = opts.Branch
	}
	job, err := call.loadJob(opts.Overwrite, opts.WriteOptions, opColumn)
	if err != nil {
		return UpsertReport{}, err
	}
	job.Catalog, job.Definition, job.Branch = c.inner, ingest.Definition(opts.Definition), opts.Branch
	job.Rest = strings.TrimSpace(opts.Rest)
	job.Rejects = load.Rejects{Store: c.files, Path: opts.Rejects, Max: cmp.Or(opts.MaxRejects, defaultMaxRejects)}
	if job.Zone, err = schema.Zone(opts.Input.Timezone); err != nil {
		return UpsertReport{}, err
	}
	job.UntilEnd = opts.Kafka.UntilEnd
	if job.Start, err = kafka.ParseStart(opts.Kafka.Start, job.Zone); err != nil {
		return UpsertReport{}, err
	}
	res, err := job.Sources(ctx, call.opener(opts.Input), sources, !opts.NoCreate)
	return call.ended(job, res, err)
}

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
	// Records counts the input's records that were not rejected.
	Records int64 `json:"records"`
	// KeysInserted, KeysUpdated, KeysDeleted and KeysUnchanged count each distinct key of the input once. An unchanged
	// key kept a row that won over its records, or neither had a row nor got one.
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
	return t.write(ctx, records, nil, opts.WriteOptions, &opts.OpColumn)
}

// Upsert is Table.Upsert for the sources that Ingest reads. It creates a missing table, for which the definition
// must give a key.
func (c *Catalog) Upsert(ctx context.Context, table string, sources []string, opts UpsertSourceOptions) (UpsertReport, error) {
	if opts.Overwrite != nil {
		return UpsertReport{}, errs.Invalid("an upsert cannot overwrite")
	}
	return c.ingest(ctx, table, sources, opts.IngestOptions, &opts.OpColumn)
}
