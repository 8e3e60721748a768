// Package backfill adds or replaces columns in a table's rows, with values from a source or from a function.
//
// A run's work is the data files of the snapshot that it starts on, oldest first. Joining or computing gives each
// file a patch: the new values, by position. A file in which the patch changes a row is spliced, or rewritten if its
// rows may move. Finished files are committed in steps, each of which also records how far the run has come.
package backfill

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
)

// Job is a backfill, and what it may use. It has either a Source or a Function.
type Job struct {
	Table *catalog.Table
	// Where selects the rows to fill. Zone is that of its times without an offset.
	Where string
	Zone  *time.Location
	// Declared, if set, gives the types of new columns.
	Declared *iceberg.Schema

	// Source is matched to the table on the top-level columns of On. It may use a third of Budget.
	Source     Input
	SourceName string
	On         *iceberg.Schema

	// Function is given the columns that Select names, in batches of at most BatchRows, Workers at a time.
	Function           Function
	Select             []string
	Workers, BatchRows int

	// A step is committed once CommitEvery has passed or, if that is not 0, CommitRows rows have changed.
	CommitEvery    time.Duration
	CommitRows     int64
	Resume, DryRun bool

	Budget   *budget.Budget
	Progress func(stage string, done, total int64)
	Warn     func(string)

	// reading is the part of Budget that OpenSource has given to Source.
	reading *budget.Budget
}

// Result is what a call of Run did, also if it failed, or in a dry run would do.
type Result struct {
	// Table is the latest version that the run made or saw, and Snapshot its last step, or nil.
	Table    *catalog.Table
	Snapshot *metadata.Snapshot
	// Columns are those that were filled, and Added those of them that are new.
	Columns, Added []string
	// Rows counts the changed rows, and Unmatched the source's rows that matched no row of the table. Spliced and
	// Rewritten count the changed files, and Bytes is their size.
	Rows, Unmatched           int64
	Spliced, Rewritten, Bytes int64
	// FilesAdded and FilesRemoved count delete files too.
	Steps, FilesAdded, FilesRemoved int64
	// NothingToDo, if not empty, says why the table was not changed.
	NothingToDo string
}

// run is one call of Run.
type run struct {
	*Job
	result Result

	// at is the table as the call found it.
	at *scan.Table
	// query reads the selected columns, or those to match on. Its columns at fileAt and positionAt hold each row's file
	// and position.
	query              *scan.Query
	selected           *iceberg.Schema
	fileAt, positionAt int
	// fresh are the declared columns that the table lacks.
	fresh []iceberg.NestedField
	// targets is nil until the source or the first answer has shown them.
	targets *targets

	request request
	state   state
	// stored is the state as the table's property has it, or "" if the table does not know of the run yet.
	stored string
	begun  bool

	files []*file
	// offsets[i] is the total size of files[:i], by which progress is reported.
	offsets []int64
	view    atomic.Pointer[view]

	shares     chan *budget.Budget
	committing *budget.Budget
	// rowMaps holds the origins of rewritten files, on disk.
	rowMaps *budget.Stash
}

// Run does the job. An error after the table was changed matches errs.ErrPartlyDone, unless it matches
// errs.ErrCommitUnknown.
func (j *Job) Run(ctx context.Context) (Result, error) {
	r := &run{Job: j, result: Result{Table: j.Table}}
	err := r.run(ctx)
	if r.targets != nil {
		r.result.Columns = namesOf(r.targets.fields)
	}
	return r.result, r.explain(err)
}

func (r *run) run(ctx context.Context) (err error) {
	if err := r.Table.Writable(); err != nil {
		return err
	}
	if _, err = props.ForWrite(r.Table.Metadata.Properties()); err != nil {
		return err
	}
	if err := r.bind(); err != nil {
		return err
	}
	if finished, err := r.load(); finished || err != nil {
		r.result.NothingToDo = "its last backfill with these options has finished"
		return err
	}
	if err := r.plan(ctx); err != nil {
		return err
	}
	r.offsets = make([]int64, len(r.files)+1)
	for i, f := range r.files {
		r.offsets[i+1] = r.offsets[i] + f.File.Size
	}
	switch {
	case r.Source != nil:
		err = r.fromSource(ctx)
	case r.DryRun:
		err = r.estimate(ctx)
	default:
		err = r.flow(ctx, r.compute)
	}
	if err != nil {
		return err
	}
	return r.finish(ctx)
}

// estimate counts what a function would be asked, which is the most that it could change.
func (r *run) estimate(ctx context.Context) (err error) {
	where := r.metadataColumns()[:1]
	r.fileAt = 0
	if r.query, err = scan.Bind(r.at.Columns, scan.Selection{Select: namesOf(where), Where: r.Where}, r.Zone, r.metadataColumns()...); err != nil {
		return err
	}
	last := -1
	return r.search(ctx, r.Budget, nil, func(file int, batch arrow.RecordBatch) error {
		if r.result.Rows += batch.NumRows(); file != last {
			last, r.result.Spliced, r.result.Bytes = file, r.result.Spliced+1, r.result.Bytes+r.files[file].File.Size
		}
		return nil
	})
}

// finish removes the run's state from the table, and reports the rows that the run could not reach.
func (r *run) finish(ctx context.Context) error {
	res := &r.result
	if r.DryRun && r.begun {
		res.Added = namesOf(r.targets.added)
	}
	if !r.begun && !r.DryRun && len(r.files) > 0 {
		rest := make([]*work, len(r.files))
		for i, f := range r.files {
			rest[i] = &work{file: f}
		}
		var err error
		if r.state, err = r.advance(ctx, r.view.Load(), rest); err != nil {
			return err
		}
	}
	if r.stored != "" && !r.DryRun {
		// All steps are committed, so an interrupt must not leave the run looking unfinished.
		if err := r.record(context.WithoutCancel(ctx), metadata.RemoveProperties{Keys: []string{r.property()}}); err != nil {
			return err
		}
		r.stored = ""
	}
	switch {
	case r.state.Lost > 0 && !r.DryRun:
		return r.lost()
	case res.Rows > 0 || len(res.Added) > 0:
	case r.begun:
		res.NothingToDo = "every row has these values already"
	case r.Resume:
		res.NothingToDo = "no row was left to fill"
	default:
		res.NothingToDo = "no row matches"
	}
	if r.overtaken(res.Table) {
		r.Warn("other writers have added or replaced rows since the backfill began; it has not filled those")
	}
	return nil
}

func (r *run) lost() error {
	which := strings.Join(r.state.LostFiles, ", ")
	switch unnamed := r.state.Lost - len(r.state.LostFiles); {
	case which == "":
		which = fmt.Sprintf("%d of its files", unnamed)
	case unnamed > 0:
		which += fmt.Sprintf(" and %d more", unnamed)
	}
	return commit.Conflict(r.Table, "it rewrote %s, whose rows are therefore not filled; backfill again, with a {BackfillOptions.Where} that selects them", which)
}

// explain adds to an error what the run has committed, and how to go on.
func (r *run) explain(err error) error {
	if err == nil || r.DryRun {
		return err
	}
	var stands []string
	if added := r.result.Added; len(added) > 0 {
		stands = append(stands, "added "+strings.Join(added, ", "))
	}
	if r.state.Steps > 0 {
		stands = append(stands, "committed "+display.Count(r.state.Steps, "step"))
	}
	advice := ""
	if r.stored != "" && !errors.Is(err, errUndone) {
		advice = errs.Sprintf(", and has %s left: continue it with {BackfillOptions.Resume}", display.Count(r.state.Pending, "file"))
	}
	switch {
	case errors.Is(err, errs.ErrCommitUnknown):
		return errs.Errorf("%w\n{BackfillOptions.Resume} continues the backfill from whatever was committed", err)
	case len(stands) > 0:
		return commit.PartlyDone(err, fmt.Sprintf("The backfill of %s has %s%s", r.Table.Name, strings.Join(stands, " and "), advice))
	case advice != "":
		return fmt.Errorf("%w\nThe backfill of %s has changed no row%s", err, r.Table.Name, advice)
	}
	return err
}
