// Package replicate keeps a table for each table of a database, from Debezium's change events.
//
// One reader deals the events to an inbox for each table. When a commit is due, the inboxes become a round, whose
// segments job/load commits side by side while the reader goes on. Package maintain visits the tables meanwhile.
//
// Each table stores its own offsets with its rows, and nothing else remembers anything. A partition resumes at the
// lowest offset of the tables that its topic feeds, and every table skips what it has. So a round may be cut short
// between any two commits. topics.go and early.go say how that holds for a table that has yet to be created.
package replicate

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/load"
	"github.com/nilas-io/nilas/internal/maintain"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/avro"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Job replicates the tables whose events some sources have.
type Job struct {
	Namespace string
	// TableName spells the name of a table from that of its source table.
	TableName string
	// Model is what the loads of all tables have in common. Its Budget is shared, and its Pace must have a time.
	Model  load.Job
	Opener input.Opener
	// Maintain has the tables compacted, and their snapshots expired, as they need it.
	Maintain bool

	Progress func(table, stage string, done, total int64)
	// No call of these overlaps another. Watch is called every second, and may be nil.
	Committed  func(table string, res load.Result, cost load.Cost)
	Maintained func(*maintain.Outcome)
	Watch      func(Status)
}

// Result is what a job did.
type Result struct {
	// Tables are those that the sources feed, in the order of their names.
	Tables []Total
	// Notices counts the messages that are about no row, and Rejected those that were set aside as no table's.
	Notices, Rejected int64
}

// Total is the sum of a table's commits, and what loading it has cost.
type Total struct {
	Table string
	load.Result
	load.Cost
}

// run is one run of a Job.
type run struct {
	*Job
	naming   naming
	renaming columns.Renaming
	// consumer is nil unless the source is Kafka.
	consumer *kafka.Consumer
	dealer   *dealer
	upkeep   *upkeep
	// work is the part of the budget that commits and maintenance take turns with.
	work *budget.Budget
	// unstored has the counts of shared topics that wait for their table to be created, by its name.
	unstored map[string]map[string]int

	// fail ends the run's context.
	fail context.CancelCauseFunc

	// telling is held during a call of the Job's functions. It guards what follows, and the costs of the tables.
	telling sync.Mutex
	warned  map[string]bool
	commits int64
	// spilled is the count of spilled bytes at the latest commit.
	spilled int64
}

// Run ends with the sources, or when the Model's Pace says so. A failure of one table ends it too, once the others have
// committed their part of the round. If there has been a commit, the error then matches errs.ErrPartlyDone.
func (j *Job) Run(ctx context.Context, sources []string) (Result, error) {
	r := &run{Job: j, warned: map[string]bool{}, unstored: map[string]map[string]int{}}
	if err := r.check(ctx); err != nil {
		return Result{}, err
	}
	intake := j.Model.Budget.Split(j.Model.Budget.Limit() / 4).Keep()
	defer intake.Close()
	r.work = j.Model.Budget.Rest()
	defer r.work.Close()
	r.dealer = newDealer(r, load.SegmentMemory(intake))
	defer r.dealer.close()

	pace := source.Pace(*j.Model.Pace)
	read, closeSource, err := r.open(ctx, intake, sources, &pace)
	if errors.Is(err, load.ErrStoppedEarly) {
		return Result{}, nil
	} else if err != nil {
		return Result{}, err
	}
	defer closeSource()
	ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	stopWatching := sync.OnceFunc(r.watch())
	defer stopWatching()
	r.upkeep = startUpkeep(ctx, r)
	for round, failure := range source.Follow(ctx, pace, r.dealer, read) {
		if err = failure; err == nil {
			err = r.commit(ctx, round)
		}
		if err != nil {
			break
		}
	}
	r.upkeep.end(err == nil)
	stopWatching()
	if bug, ok := errors.AsType[*errs.Panic](context.Cause(ctx)); ok && errors.Is(err, errs.ErrCommitUnknown) {
		err = errors.Join(bug, err)
	} else if ok {
		err = bug
	}
	return r.end(r.dealer.adviseRewind(ctx, err))
}

// aside runs the work of a background goroutine, whose panic ends the run with an error.
func (r *run) aside(work func()) {
	err := errs.Catch(func() error {
		work()
		return nil
	})
	if err != nil {
		r.fail(err)
	}
}

// check refuses what is wrong with the job before anything is read, since the first event may be long in coming.
func (r *run) check(ctx context.Context) (err error) {
	if r.naming, err = newNaming(r.Namespace, r.TableName); err != nil {
		return err
	}
	if r.renaming, err = columns.NewRenaming(r.Opener.Rename, r.Opener.Ignore); err != nil {
		return err
	}
	for _, name := range r.Model.Definition.ColumnNames() {
		if !debezium.IsExtra(name) {
			return errs.Invalid("{Definition.Schema} names %q, but it applies to every table, and so takes only fields of the event such as %s: "+
				"to choose the columns of one table, create it beforehand", name, debezium.LSNColumn)
		}
	}
	r.Model.Rejects.Extend()
	return r.Model.Check(ctx)
}

// open starts on the sources, which are read within the intake. A pipe is drained when it is stopped, and so takes the Stop of pace.
func (r *run) open(ctx context.Context, intake *budget.Budget, names []string, pace *source.Pace) (_ avro.Batches, closeSource func(), err error) {
	if slices.ContainsFunc(names, kafka.IsURL) {
		if err := r.Model.ReadyForKafka(&r.Opener.Config, names); err != nil {
			return nil, nil, err
		}
		if err := r.dealer.prepare(names[0]); err != nil {
			return nil, nil, err
		}
		reading := r.Model.KafkaConfig(names[0], r.Opener.Kafka, intake, true)
		reading.Resume = r.dealer.resume
		if r.consumer, err = r.Model.OpenKafka(ctx, reading); err != nil {
			return nil, nil, err
		}
		return r.Opener.Registry.Teach(r.consumer.Batches), r.consumer.Close, nil
	}
	src, err := r.Opener.Files(ctx, intake.Split(intake.Limit()/2), false, names...)
	if err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(r.Model.Rejects.Spare(src), r.dealer.prepare(names[0])); err != nil {
		src.Close()
		return nil, nil, err
	}
	stop := pace.Stop
	pace.Stop = nil
	return func(ctx context.Context) iter.Seq2[message.Batch, error] { return src.Records(ctx, stop) }, src.Close, nil
}

func (r *run) end(err error) (Result, error) {
	d := r.dealer
	res := Result{Notices: d.notices, Rejected: d.rejected}
	err = r.Model.AfterCommits(err, r.commits, "each table's events up to its offsets")
	for _, t := range d.sorted() {
		if t.meter != nil {
			err = t.job.AfterPreparing(err)
			t.cost.IO = t.meter.Counts()
			res.Tables = append(res.Tables, Total{t.name, t.job.Total(), t.cost})
		}
	}
	return res, err
}

// warn gives a warning once, however many tables it holds for.
func (r *run) warn(text string) {
	r.telling.Lock()
	defer r.telling.Unlock()
	if !r.warned[text] {
		r.warned[text] = true
		r.Model.Warn(text)
	}
}
