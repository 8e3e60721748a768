// Package load turns an input into commits: one, or one for each segment of a stream.
//
// A commit appends the input's rows, overwrites rows with them, or applies them as the records of an upsert. The
// package reads the input, sets bad rows aside and skips replayed ones. It leaves the table and its columns to job
// ingest, the removal of overwritten rows to job rowdelete, and folding by key to job upsert.
//
// Offsets and idempotency keys are stored in the same commit as their rows, so a load that has them is safe to repeat.
package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/job/upsert"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/secret"
)

// Mode says what becomes of the rows that the table already has.
type Mode int

// The modes.
const (
	Append Mode = iota
	// Overwrite replaces the rows that match Job.Where, or all of them.
	Overwrite
	// OverwritePartitions replaces the partitions for which the input has rows.
	OverwritePartitions
	// Upsert takes the input's rows as records that change a keyed table.
	Upsert
)

func (m Mode) overwrites() bool { return m == Overwrite || m == OverwritePartitions }

// Job loads one table.
type Job struct {
	// Table is the table to write to, and follows the job's commits. If it is nil, Name is created in Catalog.
	Table      *catalog.Table
	Catalog    *catalog.Catalog
	Name       string
	Definition ingest.Definition
	// Branch is the one that a table which is loaded or created by Name is put on.
	Branch string

	Rejects      Rejects
	EvolveSchema bool
	// Rest names the column that takes what no other can hold of a record.
	Rest string

	Mode  Mode
	Where string
	// Zone is that of times in Where without an offset.
	Zone       *time.Location
	AllowEmpty bool
	// OpColumn is the column of an upsert's input that says what each record does.
	OpColumn string
	// Log lets an append take change events, as a row for each change.
	Log bool
	// CreateEmpty creates a missing table from any input that shows its columns, also if it leaves no row.
	CreateEmpty bool
	// OneOfMany is set if the user has one Definition for many tables, and so cannot declare this one's columns in it.
	OneOfMany bool
	// Stores has table properties that each commit of messages sets along with its offsets.
	Stores iceberg.Properties

	// IdempotencyKey and Offsets, where set, are checked against the table's and stored with the commit.
	IdempotencyKey string
	Offsets        checkpoint.Stream
	// NewStream starts from nothing where the stored offsets are another stream's. TrustOffsets skips by the stored
	// offsets without checking that the input is the stream that they are for.
	NewStream, TrustOffsets bool

	// Start and UntilEnd bound what is read of a kafka:// source, as in kafka.Config.
	Start    kafka.Start
	UntilEnd bool

	// Pace, if set, makes the job a stream, which tells Committed of each commit.
	Pace      *Pace
	Committed func(Result, Cost)

	DryRun bool
	Budget *budget.Budget
	// Progress hears how many bytes of a stage are done. A negative total is unknown.
	Progress func(stage string, done, total int64)
	Warn     func(string)

	// reading is the part of the budget for a pass over the input, and writing the part that sorts and writes.
	reading, writing *budget.Budget
	// uuid is the table's, once a stream has seen it. It and what follows last from one segment to the next.
	uuid     uuid.UUID
	sums     sums
	position position
	sources  sourceTables
	// topics is set if the input is messages, and messages while a segment of them is loaded.
	topics   *topics
	messages *source.Messages
	// consumer is set if the messages come from Kafka.
	consumer *kafka.Consumer
	// trail is that of the change events since the last commit, if there were any.
	trail *upsert.Trail
	// altered and truncated are set once the job has changed columns, or removed rows, in a commit ahead of its own.
	altered, truncated bool
}

// run loads an input in one commit. An input that turns out other than its sample suggested, such as a column of
// integers with a fraction at row 1,000,000, is surveyed in full and loaded again.
func (j *Job) run(ctx context.Context, in input.Input) (Result, error) {
	d, state, err := j.begin(ctx)
	if err != nil {
		return Result{}, err
	}
	if j.IdempotencyKey != "" && j.Table != nil {
		if used, err := state.Used(j.Table, j.IdempotencyKey); err != nil {
			return Result{}, err
		} else if used {
			return j.repeated(), nil
		}
	}
	var a *attempt
	try := func() error {
		if a != nil && a.target != nil && !a.target.IsNew {
			j.Table = a.target.Table // The attempt before may have committed wider columns or a default.
		}
		a = &attempt{Job: j, in: in, declared: d}
		return a.run(ctx, state)
	}
	if err = try(); errors.Is(err, source.ErrRetry) {
		j.Progress("checking every row", 0, -1)
		if err := in.Survey(ctx); err != nil {
			return Result{}, err
		}
		err = try()
	}
	if errors.Is(err, errNoPositions) {
		d.Positions = true
		if err = in.Survey(ctx); err == nil {
			err = try()
		}
	}
	if errors.Is(err, checkpoint.ErrRepeat) {
		return j.repeated(), nil
	}
	if err != nil {
		return Result{}, err
	}
	if j.position = a.sieve.settle(&a.result); j.messages != nil {
		if err := a.settleMessages(ctx); err != nil {
			return Result{}, err
		}
	}
	return a.result, nil
}

// AfterPreparing marks the error, if any, of a job that has made a commit ahead of that of its rows.
func (j *Job) AfterPreparing(err error) error {
	var did []string
	if j.altered {
		did = append(did, "changed its columns to suit the input")
	}
	if j.truncated {
		did = append(did, "removed the rows before a truncate")
	}
	if err == nil || did == nil || errors.Is(err, errs.ErrPartlyDone) || errors.Is(err, errs.ErrCommitUnknown) {
		return err
	}
	return commit.PartlyDone(err, fmt.Sprintf("The load of %s has %s, but has committed none of the input's rows: it is safe to run again",
		j.Name, strings.Join(did, " and ")))
}

// repeated is the result of a job whose idempotency key the table has.
func (j *Job) repeated() Result {
	return Result{NothingToDo: fmt.Sprintf("it has a commit with the idempotency key %q already", j.IdempotencyKey)}
}

// begin checks the job, and returns what the table remembers of earlier ones.
func (j *Job) begin(ctx context.Context) (ingest.Declared, *checkpoint.State, error) {
	d, err := j.Definition.Parse()
	if err != nil {
		return d, nil, err
	}
	if d.Rest = j.Rest; j.Table != nil {
		if err := j.checkTable(); err != nil {
			return d, nil, err
		}
	} else if j.Mode == Upsert && d.Key == "" {
		return d, nil, errs.Invalid("table %s does not exist, and to create it an upsert needs its key: give {Definition.Key} COLUMNS", j.Name)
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
	if len(t.Schema().IdentifierFieldIDs) > 0 && j.Mode == Append {
		return errs.Invalid("table %s has the key (%s), which appending could repeat: to change rows by key, use 'nilas upsert'; "+
			"to replace rows, use {IngestOptions.Overwrite}", t.Name, schema.FormatKey(t.Schema()))
	}
	for _, warning := range props.Warnings(t.Metadata.Properties()) {
		j.Warn(warning)
	}
	_, err := props.ForWrite(t.Metadata.Properties())
	return err
}

// attempt is one pass over the input, and the commit of its rows.
type attempt struct {
	*Job
	in       input.Input
	declared ingest.Declared
	target   *ingest.Target
	sieve    *sieve
	rest     columns.Rest
	// events is the position of change events that the commit is to store.
	events json.RawMessage

	// rows counts those that were neither rejected nor skipped.
	rows   int64
	result Result
}

func (a *attempt) run(ctx context.Context, state *checkpoint.State) (err error) {
	if a.sieve, err = a.newSieve(state); err != nil {
		return err
	}
	if err := a.skipMessages(state); err != nil {
		return err
	}
	a.followAliases()
	a.in.Divert(columns.Rest{Column: a.Rest}) // so that inference passes over that column
	if a.Table == nil {
		a.aimEvents(a.declared.Properties, nil)
		if a.target, err = ingest.New(ctx, a.Catalog, a.Name, a.declared, a.columnSource(), a.DryRun); errors.Is(err, source.ErrEmpty) {
			return a.noColumns(ctx)
		} else if err == nil {
			a.target.Table = a.target.Table.OnBranch(a.Branch)
		}
	} else {
		a.aimEvents(a.Table.Metadata.Properties(), a.Table.Schema())
		if err := a.retypeForEvents(ctx); err != nil {
			return err
		}
		a.target, err = ingest.Existing(ctx, a.Table, a.declared, a.columnSource(), a.reading, a.EvolveSchema, a.DryRun)
	}
	if err != nil {
		return err
	}
	defer func() {
		a.altered = a.altered || a.target.Altered
		a.target.Close(err)
	}()
	if a.in.HasEvents() && (a.EvolveSchema || a.target.IsNew) {
		err = a.target.Follow(ctx, a.in.Versions(), a.declared, a.writing, a.Warn)
	} else if (a.EvolveSchema || a.target.IsNew) && len(a.in.Versions()) > 0 {
		err = a.target.FollowRecords(ctx, a.in.Versions(), a.declared, a.Warn)
	}
	if err != nil {
		return err
	}
	a.aimEvents(a.target.Table.Metadata.Properties(), a.target.Table.Schema())
	if err := a.divert(); err != nil {
		return err
	}
	if a.Mode == Upsert {
		return a.upsert(ctx)
	}
	return a.insert(ctx)
}

// divide gives writing all that is left beside reading, and returns a function that gives both back. The input may
// borrow what no stage has taken of writing.
func (j *Job) divide(reading *budget.Budget) (release func()) {
	j.reading, j.writing = reading, j.Budget.Rest()
	j.writing.Lend(0, nil)
	return func() {
		j.reading.Close()
		j.writing.Close()
	}
}

// UnknownError is that of a single commit without offsets whose outcome is unknown.
type UnknownError struct {
	Err error
	// RetryKey is the idempotency key with which the same job is safe to run again.
	RetryKey string
}

func (e *UnknownError) Error() string { return e.Err.Error() }
func (e *UnknownError) Unwrap() error { return e.Err }

// preparer is a part of a change's Prepare, which starts every attempt to commit.
type preparer = func(context.Context, *catalog.Table, *commit.Change) error

// commit applies a change and counts it in the result. Each attempt to commit runs the change's own Prepare and the
// checks, and then checks and stores the idempotency key and the offsets.
func (a *attempt) commit(ctx context.Context, change commit.Change, checks ...preparer) (*commit.Result, error) {
	record := a.sieve.record()
	record.Events = a.events
	steps := slices.Concat([]preparer{change.Prepare}, checks, []preparer{a.sources.prepare, a.storeProperties, record.Prepare})
	change.Prepare = func(ctx context.Context, current *catalog.Table, c *commit.Change) (err error) {
		for _, step := range steps {
			if step != nil && err == nil {
				err = step(ctx, current, c)
			}
		}
		return err
	}
	res, err := a.target.Commit(ctx, change, change.Operation == commit.Append || a.Mode == Upsert)
	if errors.Is(err, errs.ErrCommitUnknown) && record.Retry != "" && a.Offsets.Column == "" && a.Pace == nil && a.topics == nil {
		return nil, &UnknownError{Err: err, RetryKey: record.Retry}
	} else if err != nil {
		return nil, err
	}
	a.result.count(res)
	if !res.Empty() {
		a.result.ColumnsAdded = a.target.Added
	}
	if len(a.target.Added) > 0 && !res.Empty() {
		schema.WarnOfNewTypes(a.target.Columns, a.target.Table.Schema(), a.Warn)
	}
	if a.target.Created {
		schema.WarnOfNewTypes(a.target.Columns, nil, a.Warn)
		a.result.Created = new(ingest.Describe(res.Table))
		a.result.Created.Properties = secret.Properties(a.result.Created.Properties)
		for _, name := range a.declared.Unused(a.target.Columns, change.Added) {
			a.Warn(errs.Sprintf("{Definition.Schema} names the column %q, for which the input has no value; is it misspelt?", name))
		}
	}
	if !a.DryRun || !a.target.Created {
		a.Table = res.Table
	}
	return res, nil
}

// commitsEmpty reports whether an input without rows still changes something. It creates a table only if the
// columns were declared: without values, inference can only guess.
func (a *attempt) commitsEmpty() bool {
	if a.Mode == Overwrite {
		return a.AllowEmpty
	}
	// A later message will show the columns that were not declared.
	return a.target.IsNew && (a.CreateEmpty || a.declared.Columns != nil && a.messages == nil)
}

// empty ends an attempt whose input had no rows.
func (a *attempt) empty() error {
	reason := "the input has no rows"
	if a.result.Rejected > 0 {
		reason = "every row of the input was rejected"
	}
	if skipped := a.sieve.replays(); skipped > 0 {
		reason = replayed(skipped)
	}
	if a.Mode == Overwrite && !a.AllowEmpty {
		return errs.Invalid("%s, so overwriting would only delete; if that is meant, add {OverwriteOptions.AllowEmpty}", reason)
	}
	if a.Table == nil {
		reason += ", so the table was not created"
	}
	a.result.NothingToDo = reason
	return nil
}
