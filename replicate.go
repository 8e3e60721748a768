package nilas

import (
	"cmp"
	"context"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/job/load"
	"github.com/nilas-io/nilas/internal/maintain"
	"github.com/nilas-io/nilas/internal/replicate"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
)

// ReplicateOptions say how to name, create and keep the tables of a replication. The zero value is a good one.
type ReplicateOptions struct {
	// TableName spells a table's name from its source table's, with {table}, {schema}, {db} and {connector}. The default is
	// "{table}".
	TableName string
	// FormatVersion and Properties define each new table. Schema gives every table columns that are filled from the
	// event, such as "__source_lsn long".
	FormatVersion int
	Properties    map[string]string
	Schema        string

	Input InputOptions
	Kafka KafkaOptions
	// Stream says when the tables commit, which is every minute unless CommitEvery is set. CommitRows counts the events of
	// all tables. Committed hears of each commit of each table, and not on the caller's goroutine.
	Stream StreamOptions
	// OffsetColumn and OffsetBy name the fields that number the events of a file or a pipe. By default those are the offset,
	// the topic and the partition that kcat -J prints.
	OffsetColumn string
	OffsetBy     []string
	// NewStream and UnsafeTrustOffsets are as in WriteOptions, and Rejects and MaxRejects as in IngestOptions.
	NewStream, UnsafeTrustOffsets bool
	Rejects                       string
	MaxRejects                    int64

	// NoMaintain leaves compaction and expiry to others.
	NoMaintain bool
	// DryRun reads and encodes every event, but stores and commits nothing.
	DryRun bool

	// Maintained hears of each time that a table was looked after, and Watch every second of how far the tables are behind.
	// No call of these or of Stream.Committed overlaps another.
	Maintained func(MaintainReport)
	Watch      func(ReplicateStatus)
}

// ReplicateStatus is how a replication is keeping up.
type ReplicateStatus struct {
	Tables []TableLag
	// Outage is set while a Kafka broker is being waited for.
	Outage bool
}

// TableLag is how far a table is behind its source table.
type TableLag struct {
	Table string
	// Records counts the messages that wait for a commit, and those of the table's topics that are still to be read.
	Records int64
	// Age is the time since the database made the oldest change that the table lacks, as far as that is known.
	Age time.Duration
}

// ReplicateReport says what a replication did.
type ReplicateReport struct {
	// Tables sums the commits of each table, in the order of their names. A log of changes counts rows, but no records.
	Tables []UpsertReport `json:"tables"`
	// Notices counts the messages that are about no row, such as heartbeats.
	Notices int64 `json:"notices"`
	// MessagesRejected counts those that were set aside because they name no table.
	MessagesRejected int64 `json:"messages_rejected"`
}

// Replicate keeps a table in a namespace for each table of a database. The sources have Debezium's change events, and are
// Kafka topics (see [KafkaOptions]), files, or "-" for Input.Stdin.
//
// A table is created when its first event comes, with the key of that event, and follows the event's schema. A source table
// without a key becomes a log with a row for each change. Each table stores its offsets with its rows, so that it holds every
// event once, wherever a call ends. The tables share the memory of one call, and are maintained as by [Catalog.Maintain].
//
// A failure of one table ends the call. If there has been a commit, the error matches ErrPartlyDone.
func (c *Catalog) Replicate(ctx context.Context, namespace string, sources []string, opts ReplicateOptions) (ReplicateReport, error) {
	ctx, call := c.begin(ctx, namespace)
	job, err := call.replicateJob(sources, opts)
	if err != nil {
		return ReplicateReport{}, err
	}
	report := func(table string, res load.Result, cost load.Cost) UpsertReport {
		rep := loaded(call.measured(cost.Time, cost.IO, cost.Spilled), &job.Model, res)
		rep.Table = table
		return rep
	}
	job.Committed = func(table string, res load.Result, cost load.Cost) {
		if opts.Stream.Committed != nil {
			opts.Stream.Committed(StreamCommit(report(table, res, cost)))
		}
	}
	res, err := job.Run(ctx, sources)
	rep := ReplicateReport{Tables: []UpsertReport{}, Notices: res.Notices, MessagesRejected: res.Rejected}
	for _, total := range res.Tables {
		rep.Tables = append(rep.Tables, report(total.Table, total.Result, total.Cost))
	}
	return rep, err
}

// replicateJob returns a job that still lacks its Committed.
func (c *call) replicateJob(sources []string, opts ReplicateOptions) (*replicate.Job, error) {
	if opts.MaxRejects < 0 {
		return nil, errs.Invalid("{ReplicateOptions.MaxRejects} must not be negative")
	}
	opts.Input.Format, opts.Stream.CommitEvery = cmp.Or(opts.Input.Format, "debezium-json"), cmp.Or(opts.Stream.CommitEvery, time.Minute)
	stream, err := opts.Kafka.stream(sources, &opts.Stream)
	if err != nil {
		return nil, err
	}
	model, err := c.loadJob(nil, WriteOptions{
		DryRun: opts.DryRun, OffsetColumn: opts.OffsetColumn, OffsetBy: opts.OffsetBy,
		NewStream: opts.NewStream, UnsafeTrustOffsets: opts.UnsafeTrustOffsets, Stream: stream,
	}, nil)
	if err != nil {
		return nil, err
	}
	model.Catalog, model.UntilEnd = c.cat.inner, opts.Kafka.UntilEnd
	model.Definition = ingest.Definition{Schema: opts.Schema, FormatVersion: opts.FormatVersion, Properties: opts.Properties}
	model.Rejects = load.Rejects{Store: c.cat.files, Path: opts.Rejects, Max: cmp.Or(opts.MaxRejects, defaultMaxRejects)}
	if model.Start, err = kafka.ParseStart(opts.Kafka.Start, nil); err != nil {
		return nil, err
	}
	job := &replicate.Job{
		Namespace: c.table, TableName: opts.TableName, Model: *model, Opener: c.opener(opts.Input), Maintain: !opts.NoMaintain,
		Progress: func(table, stage string, done, total int64) {
			(&call{cat: c.cat, table: table}).progress(stage, done, total)
		},
		Maintained: func(o *maintain.Outcome) {
			if opts.Maintained != nil {
				opts.Maintained(maintainReport(o, false))
			} else if o.Err != nil {
				c.cat.warn("the maintenance of " + o.Table + " failed: " + o.Err.Error())
			}
		},
	}
	if opts.Watch != nil {
		job.Watch = func(s replicate.Status) {
			status := ReplicateStatus{Outage: s.Outage}
			for _, lag := range s.Tables {
				status.Tables = append(status.Tables, TableLag(lag))
			}
			opts.Watch(status)
		}
	}
	return job, nil
}
