package nilas

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/seq"
)

// Task is the rewrite of one group of a compaction. Its JSON form is self-contained and holds no secret, so another
// process can run it with [Catalog.RunTask].
type Task struct{ inner *compact.Task }

// TaskResult is what a task wrote. Its JSON form is all that [Table.CommitTasks] needs of it.
type TaskResult struct {
	// Seconds and IO are what running the task cost.
	Seconds float64
	IO      IO

	inner *compact.Result
}

// ID returns the plan's id, which its tasks carry.
func (p *CompactionPlan) ID() string { return p.plan.ID }

// Tasks yields a task for each of the plan's groups, in their order. A plan with Deletes yields an error.
func (p *CompactionPlan) Tasks() iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		if p.deletes != nil {
			yield(Task{}, errs.Invalid("a compaction with {CompactOptions.DeletesOnly} has no tasks: run it in one process"))
		}
		for id := range p.plan.Groups {
			if task, err := p.plan.Task(id); !yield(Task{task}, err) || err != nil {
				return
			}
		}
	}
}

// WriteTasks writes the tasks as JSON Lines to a local path or a storage URL. The file appears whole or not at all.
func (p *CompactionPlan) WriteTasks(ctx context.Context, path string) error {
	file, err := p.table.cat.files.Create(ctx, path)
	if err != nil {
		return err
	}
	defer file.Abort()
	lines := json.NewEncoder(file)
	if err := seq.Each(p.Tasks(), func(task Task) error { return lines.Encode(task) }); err != nil {
		return err
	}
	return file.Commit()
}

// RunTask writes a task's files beside the table's. They are encrypted and tagged as the planner's settings say, but
// the endpoint and the credentials are this Catalog's own, or those that a REST catalog gives it for the table. It
// changes no table. Running a task twice is safe. If it fails, it leaves no file.
func (c *Catalog) RunTask(ctx context.Context, task Task) (TaskResult, error) {
	if task.inner == nil {
		return TaskResult{}, errs.Invalid("the task is empty: take one from CompactionPlan.Tasks, or from its JSON")
	}
	ctx, call := c.begin(ctx, task.inner.Table)
	files, err := c.inner.StoreFor(ctx, task.inner.Storage, task.inner.Sources[0].Split.Files[0].Path)
	if err != nil {
		return TaskResult{}, err
	}
	result, err := task.inner.Run(ctx, files, call.budget, func(done, total int64) { call.progress("compacting", done, total) })
	if err != nil {
		return TaskResult{}, err
	}
	rep := call.report()
	rep.IO.Restarts = int64(result.Restarts)
	return TaskResult{Seconds: rep.Seconds, IO: rep.IO, inner: result}, nil
}

// CommitTasksOptions say how results are committed.
type CommitTasksOptions struct {
	// PartialProgress commits the other tasks if some conflict. That may take a snapshot for each.
	PartialProgress bool
	DryRun          bool
}

// CommitTasksReport says what became of a plan's tasks.
type CommitTasksReport struct {
	Report
	// PlanID identifies the plan.
	PlanID string `json:"plan_id"`
	// TasksCommitted counts the tasks that were committed now, and TasksAlreadyCommitted those that had been before.
	TasksCommitted        int `json:"tasks_committed"`
	TasksAlreadyCommitted int `json:"tasks_already_committed"`
	// TasksMissing counts the plan's tasks that had no result here and have not been committed.
	TasksMissing int `json:"tasks_missing"`
}

// CommitTasks commits results of one plan as one snapshot, as [CompactionPlan.Run] would. It may be called again
// with more. Of several results for a task it takes the first, and it leaves out the tasks that have been committed
// before. It commits to the branch that was planned on, and never deletes a data file.
func (t *Table) CommitTasks(ctx context.Context, results []TaskResult, opts CommitTasksOptions) (CommitTasksReport, error) {
	inner := make([]*compact.Result, len(results))
	for i, r := range results {
		if inner[i] = r.inner; r.inner == nil {
			return CommitTasksReport{}, errs.Invalid("result %d is empty: take one from RunTask, or from its JSON", i)
		}
	}
	ctx, call := t.begin(ctx)
	out, missing, err := compact.Commit(ctx, t.current(), call.budget, inner, compact.CommitOptions{Partial: opts.PartialProgress, DryRun: opts.DryRun})
	rep := CommitTasksReport{Report: t.compacted(ctx, call, out), TasksCommitted: out.Groups, TasksAlreadyCommitted: out.Repeated, TasksMissing: missing}
	if rep.DryRun = opts.DryRun; len(inner) == 0 {
		rep.NothingToDo = "there are no results to commit"
	} else if rep.PlanID, rep.Branch = inner[0].PlanID, inner[0].Branch; err == nil && out.Groups == 0 {
		rep.NothingToDo = "these tasks have been committed already"
	}
	return rep, err
}

// MarshalJSON implements json.Marshaler.
func (t Task) MarshalJSON() ([]byte, error) { return json.Marshal(t.inner) }

// UnmarshalJSON implements json.Unmarshaler. It refuses a task from a release of Nilas that this one would misread.
func (t *Task) UnmarshalJSON(data []byte) error {
	inner, err := compact.DecodeTask(data)
	if err == nil {
		t.inner = inner
	}
	return err
}

type taskCost struct {
	Seconds float64 `json:"seconds"`
	IO      IO      `json:"io"`
}

// MarshalJSON implements json.Marshaler.
func (r TaskResult) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		*compact.Result
		taskCost
	}{r.inner, taskCost{r.Seconds, r.IO}})
}

// UnmarshalJSON implements json.Unmarshaler. It refuses a result from a release of Nilas that this one would misread.
func (r *TaskResult) UnmarshalJSON(data []byte) error {
	inner, err := compact.DecodeResult(data)
	if err != nil {
		return err
	}
	var cost taskCost
	if err := json.Unmarshal(data, &cost); err != nil {
		return errs.Invalid("this is not a result: %w", err)
	}
	*r = TaskResult{Seconds: cost.Seconds, IO: cost.IO, inner: inner}
	return nil
}
