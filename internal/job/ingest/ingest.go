// Package ingest puts rows into a table: it creates the table or adds columns to it where asked, writes
// data files, and makes one commit. Until that commit nothing is visible, and after a failure nothing is left.
package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
)

// Progress hears how many bytes of a stage are done. A negative total is unknown.
type Progress = func(stage string, done, total int64)

// Mode says what becomes of the rows that the table already has.
type Mode int

// The modes.
const (
	Append Mode = iota
	// Overwrite replaces the rows that match Job.Where, or all of them.
	Overwrite
	// OverwritePartitions replaces the partitions for which the input has rows.
	OverwritePartitions
)

// Remover prepares the part of an overwrite's change that removes rows, as deleting them would.
type Remover interface {
	// Where removes the rows that match f, or all for nil, and rewrites the files that also hold others.
	Where(ctx context.Context, t *catalog.Table, f *filter.Filter) (commit.Change, error)
	// Partitions removes the partitions that the new files are for.
	Partitions(ctx context.Context, t *catalog.Table, files []schema.DataFile) (commit.Change, error)
}

// Job is one ingest.
type Job struct {
	// Table is the table to write to. If it is nil, Name is created in Catalog.
	Table      *catalog.Table
	Catalog    *catalog.Catalog
	Name       string
	Definition Definition

	Input        Input
	Rejects      Rejects
	EvolveSchema bool

	Mode  Mode
	Where string
	// Zone is that of times in Where without an offset.
	Zone       *time.Location
	AllowEmpty bool
	Remover    Remover

	// Upserter, if set, takes the rows as records that change a keyed table, whose columns are about to be the given
	// ones. Mode must be Append. OpColumn is the input's column that is not inferred as one of the table's.
	Upserter func(t *catalog.Table, columns *iceberg.Schema) (Changes, error)
	OpColumn string

	// IdempotencyKey and Offsets, where set, are checked against the table's and stored with the commit.
	IdempotencyKey string
	Offsets        checkpoint.Stream
	// position lasts from run to run, and sieve is that of the latest attempt.
	position position
	sieve    *sieve

	DryRun bool
	// Budget is the writer's share.
	Budget   *budget.Budget
	Progress Progress
	Warn     func(string)
}

// Result is what a job did.
type Result struct {
	// Commit is nil if there was nothing to do.
	Commit *commit.Result
	// Table is the version after the job, or nil if there is no table.
	Table        *catalog.Table
	Created      bool
	ColumnsAdded []string
	Rows         int64
	Rejected     int64
	NothingToDo  string
	// Skipped counts the replayed rows, and Offsets are the stream's after the job.
	Skipped int64
	Offsets map[string]int64
}

// Run does the job. An input that turns out other than its sample suggested, such as a column of integers
// with a fraction at row 1,000,000, is surveyed in full and the job starts again.
func (j *Job) Run(ctx context.Context) (*Result, error) {
	d, state, err := j.begin(ctx)
	if err != nil {
		return nil, err
	}
	if j.IdempotencyKey != "" && state.HasKey(j.IdempotencyKey) {
		return j.repeated(), nil
	}
	res, err := j.attempt(ctx, d, state)
	if errors.Is(err, source.ErrRetry) {
		j.Progress("checking every row", 0, -1)
		if err := j.Input.Survey(ctx); err != nil {
			return nil, err
		}
		res, err = j.attempt(ctx, d, state)
	}
	if errors.Is(err, checkpoint.ErrRepeat) {
		return j.repeated(), nil
	}
	if err != nil {
		return nil, err
	}
	j.position = j.sieve.settle(res)
	return res, nil
}

// begin checks the job, and returns what the table remembers of earlier ones.
func (j *Job) begin(ctx context.Context) (declared, *checkpoint.State, error) {
	d, err := j.Definition.parse()
	if err != nil {
		return d, nil, err
	}
	if j.Table != nil {
		if err := j.checkTable(); err != nil {
			return d, nil, err
		}
	} else if j.Upserter != nil && d.Key == "" {
		return d, nil, errs.Invalid("table %s does not exist, and to create it an upsert needs its key: give --key COLUMNS", j.Name)
	}
	state, err := j.stored(ctx)
	return d, state, err
}

// checkTable refuses, before any input is read, a table that could not take it.
func (j *Job) checkTable() error {
	t := j.Table
	if err := t.Writable(); err != nil {
		return err
	}
	if len(t.Schema().IdentifierFieldIDs) > 0 && j.Mode == Append && j.Upserter == nil {
		return errs.Invalid("table %s has the key (%s), which appending could repeat: to change rows by key, use 'nilas upsert'; to replace rows, use --overwrite",
			t.Name, Describe(t).Key)
	}
	for _, warning := range props.Warnings(t.Metadata.Properties()) {
		j.Warn(warning)
	}
	_, err := props.ForWrite(t.Metadata.Properties())
	return err
}

// plan is where one attempt's rows go.
type plan struct {
	table *catalog.Table
	// isNew is set if table is only staged, and does not exist yet.
	isNew bool
	// columns are the table's, with those to be added.
	columns *iceberg.Schema
	added   []string
	where   *filter.Filter
}

func (j *Job) attempt(ctx context.Context, d declared, state *checkpoint.State) (res *Result, err error) {
	if j.sieve, err = j.newSieve(state); err != nil {
		return nil, err
	}
	p := plan{table: j.Table, isNew: j.Table == nil}
	if p.isNew {
		j.aimEvents(d.properties, nil)
		sc, inferErr := newColumns(ctx, j.columnSource(), d)
		if isEmpty(inferErr) {
			return j.empty(p, &Result{})
		}
		if inferErr != nil {
			return nil, inferErr
		}
		var undo func()
		if p.table, undo, err = stage(ctx, j.Catalog, j.Name, d, sc, j.DryRun); errors.Is(err, catalog.ErrExists) {
			return nil, j.forestalled()
		} else if err != nil {
			return nil, err
		}
		defer func() {
			if !errors.Is(err, errs.ErrCommitUnknown) && (err != nil || !res.Created) {
				undo()
			}
		}()
	}
	j.aimEvents(p.table.Metadata.Properties(), p.table.Schema())
	if err := j.resolve(ctx, &p, d); err != nil {
		return nil, err
	}
	if j.Upserter != nil {
		return j.upsert(ctx, p, d)
	}
	files, res, err := j.write(ctx, p)
	if err != nil {
		return nil, err
	}
	if res.Rows == 0 && !j.commitsEmpty(p, d) {
		return j.empty(p, res)
	}
	if err := j.commit(ctx, p, files, res); err != nil {
		return nil, err
	}
	if res.Created && res.Rows > 0 {
		j.warnOfUnusedColumns(d, p.columns, files)
	}
	return res, nil
}

// resolve settles the columns and the filter.
func (j *Job) resolve(ctx context.Context, p *plan, d declared) (err error) {
	p.columns = p.table.Schema()
	if !p.isNew {
		if j.EvolveSchema {
			if p.columns, p.added, err = evolvedColumns(ctx, j.columnSource(), p.table, d); err != nil {
				return err
			}
		}
		if err := d.agrees(p.table, p.columns); err != nil {
			return err
		}
	}
	p.where, err = filter.Parse(j.Where, p.table.Schema(), j.Zone)
	return inFlag("--where", err)
}

// commitsEmpty reports whether an input without rows still changes something. It creates a table only if the
// columns were declared: without values, inference can only guess.
func (j *Job) commitsEmpty(p plan, d declared) bool {
	if j.Mode == Overwrite {
		return j.AllowEmpty
	}
	return p.isNew && d.columns != nil
}

// empty ends a job whose input had no rows.
func (j *Job) empty(p plan, res *Result) (*Result, error) {
	res.Table, res.NothingToDo = j.Table, "the input has no rows"
	if res.Rejected > 0 {
		res.NothingToDo = "every row of the input was rejected"
	}
	if j.sieve.skipped > 0 {
		res.NothingToDo = Replayed(j.sieve.skipped)
	}
	if j.Mode == Overwrite && !j.AllowEmpty {
		return nil, errs.Invalid("%s, so overwriting would only delete; if that is meant, add --allow-empty", res.NothingToDo)
	}
	if p.isNew {
		res.NothingToDo += ", so the table was not created"
	}
	return res, nil
}
