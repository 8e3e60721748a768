package nilas

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/changes"
	"github.com/nilas-io/nilas/internal/job/read"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// ChangesOptions choose the commits whose changes are read.
type ChangesOptions struct {
	// FromSnapshot is the last snapshot that is left out. Nil starts from the empty table.
	FromSnapshot *int64
	// ToSnapshot is the last one that is taken, and gives the columns. Nil is the current one, with the current columns.
	ToSnapshot *int64

	// Select and Where narrow the table before it is compared, so the changes are those of a scan with the same
	// options. Select may also name _snapshot_id, the commit of each change, and _row_id.
	Select []string
	Where  string
	// Timezone is that of the times in Where. The default is UTC.
	Timezone string
	// Limit, if set, is the most rows to return.
	Limit *int64
}

// Changes reads the rows that a range of commits changed. It is safe for concurrent use.
//
// The column _change says "insert", "delete", "update_before" or "update_after". An update is two consecutive rows,
// which have the same key or, in a table of format version 3 without a key, the same row id. A row that was only moved
// to another file, as by a compaction, is no change.
type Changes struct {
	table *Table
	log   *changes.Log
	limit *int64
}

// Changes prepares to read what changed between two snapshots. It checks the options, and reads nothing. The error
// matches ErrNotFound if a snapshot in the range has expired, and ErrInvalidInput if the first is not an ancestor
// of the last.
func (t *Table) Changes(opts ChangesOptions) (*Changes, error) {
	if opts.Limit != nil && *opts.Limit < 0 {
		return nil, errs.Invalid("{ChangesOptions.Limit} must not be negative")
	}
	zone, err := schema.Zone(opts.Timezone)
	if err != nil {
		return nil, err
	}
	log, err := changes.Open(t.current(), changes.Request{
		From: opts.FromSnapshot, To: opts.ToSnapshot, Selection: scan.Selection{Select: opts.Select, Where: opts.Where}, Zone: zone,
	})
	if err != nil {
		return nil, err
	}
	return &Changes{table: t, log: log, limit: opts.Limit}, nil
}

// Schema returns the columns of the batches.
func (c *Changes) Schema() (*arrow.Schema, error) { return schema.ExportSchema(c.log.Output) }

// Batches reads the changes within the memory budget, oldest commit first. A commit's inserts follow its deletes
// and updates. The batches belong to the garbage collector. It ends after an error.
func (c *Changes) Batches(ctx context.Context) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		ctx, call := c.table.begin(ctx)
		schema.Export(c.log.Output, c.batches(ctx, call.reading()))(yield)
	}
}

// Export writes the changes.
func (c *Changes) Export(ctx context.Context, opts ExportOptions) (ExportReport, error) {
	out, err := read.Output(opts).Resolve()
	if err != nil {
		return ExportReport{}, err
	}
	ctx, call := c.table.begin(ctx)
	return call.export(ctx, out, c.log.Output, c.batches)
}

func (c *Changes) batches(ctx context.Context, call read.Call) scan.Batches {
	return read.Limit(c.log.Batches(ctx, call.Budget, func(bytes int64) { call.Progress("reading", bytes, -1) }), c.limit)
}
