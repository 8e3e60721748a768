package nilas

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/partstats"
	"github.com/nilas-io/nilas/internal/seq"
)

// CompactOptions say which files a compaction may rewrite. The zero value takes whatever is worth it:
// small files, files with many deleted rows, files that overlap heavily, files that are far too large and, in a
// clustered table, files that are not clustered yet.
type CompactOptions struct {
	// Where selects the files that may hold a matching row. It never drops a row.
	Where string
	// RewriteAll rewrites every selected file, into the current partition spec.
	RewriteAll bool
	// FileSize replaces the table's write.target-file-size-bytes.
	FileSize int64
	// MinAge leaves the files alone that were added more recently.
	MinAge time.Duration
	// MaxBytes, if not 0, bounds the total size of the files that are rewritten.
	MaxBytes int64
	// TaskSize bounds the size of the files of one group, and so of one task. The default is 100 GiB.
	TaskSize int64
	// PartialProgress commits in up to about ten steps, and goes on past a group that fails.
	PartialProgress bool
	// DeletesOnly rewrites no data file. It turns equality deletes into position deletes or deletion vectors, merges
	// each data file's delete files, and drops those that apply to nothing. Of the other options it takes Where, and
	// MinAge for the delete files.
	DeletesOnly bool
}

// CompactionPlan is the work that a compaction has chosen in one snapshot. Its fields are for looking at:
// changing them does not change what Run does.
type CompactionPlan struct {
	// Groups lists the sets of files that are merged together.
	Groups []CompactionGroup `json:"groups"`
	// FilesSkipped counts the files that Nilas cannot rewrite: ORC, Avro and encrypted ones.
	FilesSkipped int64 `json:"files_skipped"`
	// FilesDeferred counts the files that CompactOptions.MaxBytes leaves for another time.
	FilesDeferred int64 `json:"files_deferred"`
	// Deletes is set with CompactOptions.DeletesOnly. There are no Groups then.
	Deletes *CompactionDeletes `json:"deletes,omitempty"`

	deletes *compact.DeletePlan
	table   *Table
	plan    *compact.Plan
	partial bool
}

// CompactionGroup is files that are merged together.
type CompactionGroup struct {
	// Partition is spelled as in a file's path. It is empty without partitions, and if the rows are dealt
	// out to new ones.
	Partition string `json:"partition"`
	// Reasons holds any of "small", "large", "deletes", "overlap", "unclustered" and "all".
	Reasons []string `json:"reasons"`
	// Files counts the group's data files, Rows their rows with the deleted ones, and Bytes their size.
	Files int64 `json:"files"`
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
	// ExpectedFiles estimates how many files the group becomes.
	ExpectedFiles int64 `json:"expected_files"`
}

// PlanCompaction chooses the files to rewrite. It reads only metadata and changes nothing.
func (t *Table) PlanCompaction(ctx context.Context, opts CompactOptions) (*CompactionPlan, error) {
	ctx, call := t.begin(ctx)
	if opts.DeletesOnly {
		return t.planDeletes(ctx, call, opts)
	}
	plan, err := compact.NewPlan(ctx, t.current(), compact.Options{
		Where: opts.Where, RewriteAll: opts.RewriteAll, FileSize: opts.FileSize, MinAge: opts.MinAge,
		MaxBytes: opts.MaxBytes, TaskSize: opts.TaskSize, Budget: call.budget,
	})
	if err != nil {
		return nil, err
	}
	p := &CompactionPlan{
		Groups: make([]CompactionGroup, len(plan.Groups)), FilesSkipped: int64(plan.Skipped), FilesDeferred: int64(plan.Deferred),
		table: t, plan: plan, partial: opts.PartialProgress,
	}
	for i, g := range plan.Groups {
		p.Groups[i] = CompactionGroup{Partition: g.Partition, Files: int64(g.Inputs), Rows: g.Rows, Bytes: g.Bytes, ExpectedFiles: g.Outputs}
		for _, reason := range g.Reasons {
			p.Groups[i].Reasons = append(p.Groups[i].Reasons, string(reason))
		}
	}
	if plan.Skipped > 0 {
		t.cat.warn(fmt.Sprintf("%s has %d ORC, Avro or encrypted files, which are left as they are", t.Name(), plan.Skipped))
	}
	return p, nil
}

// DryRun returns the report that Run is expected to give. FilesAdded is an estimate, and FilesRemoved
// leaves out the delete files that were not chosen themselves.
func (p *CompactionPlan) DryRun() Report {
	rep := Report{Table: p.table.Name(), Branch: p.table.current().Metadata.SideBranch(), DryRun: true, NothingToDo: p.nothingToDo()}
	for _, g := range p.plan.Groups {
		rep.FilesAdded, rep.FilesRemoved = rep.FilesAdded+g.Outputs, rep.FilesRemoved+int64(g.Inputs)
	}
	if d := p.deletes; d != nil {
		rep.FilesAdded, rep.DeleteFilesAdded, rep.FilesRemoved = int64(d.DataFiles), int64(d.DataFiles), int64(d.DeleteFiles)
	}
	return rep
}

func (p *CompactionPlan) nothingToDo() string {
	switch {
	case len(p.plan.Groups) > 0, p.deletes != nil && p.deletes.DeleteFiles > 0:
		return ""
	case p.deletes != nil && p.deletes.Left > 0:
		return "the filter and the minimum age leave no delete files to convert, merge or drop"
	case p.deletes != nil:
		return "it has no delete files to convert, merge or drop"
	case p.plan.Deferred > 0:
		return "no group of files that is worth rewriting fits the byte limit"
	default:
		return "no partition has files that are worth rewriting"
	}
}

// Run rewrites the files and commits, in steps if they are too many for one commit within Options.Memory. Rows that
// others add meanwhile are kept, and rows that they delete stay deleted; if they remove an input, the error matches
// ErrConflict. With an error that matches ErrPartlyDone, the report says what was committed.
func (p *CompactionPlan) Run(ctx context.Context) (Report, error) {
	ctx, call := p.table.begin(ctx)
	if p.deletes != nil {
		return p.runDeletes(ctx, call)
	}
	out, err := p.plan.Run(ctx, call.budget, p.partial, func(done, total int64) { call.progress("compacting", done, total) })
	rep := p.table.compacted(ctx, call, out)
	rep.NothingToDo = p.nothingToDo()
	return rep, err
}

// compacted renews the partition statistics after a compaction's commits, moves the Table on to the last commit, and
// returns one report for all of them.
func (t *Table) compacted(ctx context.Context, call *call, out compact.Outcome) Report {
	if n := len(out.Commits); n > 0 && out.Commits[n-1].Snapshot != nil {
		last := out.Commits[n-1]
		last.Table = partstats.Renew(ctx, last.Table, call.budget, t.cat.warn)
	}
	rep := call.report()
	rep.IO.Restarts = int64(out.Restarts)
	for _, c := range out.Commits {
		t.advance(c.Table)
		rep.add(c)
	}
	return rep
}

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
	// PartialProgress commits the other tasks if some conflict.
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

// RewriteManifestsOptions adjust RewriteManifests.
type RewriteManifestsOptions struct {
	DryRun bool
}

// RewriteManifestsReport says what RewriteManifests did.
type RewriteManifestsReport struct {
	Report
	// ManifestsBefore and ManifestsAfter count all manifests of the current snapshot.
	ManifestsBefore int `json:"manifests_before"`
	ManifestsAfter  int `json:"manifests_after"`
	// Entries counts the data and delete files that the rewritten manifests list.
	Entries int64 `json:"entries"`
}

// RewriteManifests merges the table's manifests to commit.manifest.target-size-bytes and gives each its own range of
// partitions, so that planning opens few. It touches no data file, and other writers may commit meanwhile.
func (t *Table) RewriteManifests(ctx context.Context, opts RewriteManifestsOptions) (RewriteManifestsReport, error) {
	ctx, call := t.begin(ctx)
	res, err := commit.RewriteManifests(ctx, t.current(), call.budget, opts.DryRun)
	if err != nil {
		return RewriteManifestsReport{}, err
	}
	t.advance(res.Table)
	rep := RewriteManifestsReport{call.committed(&res.Result, opts.DryRun), res.Before, res.After, res.Entries}
	if res.Before == 0 {
		rep.NothingToDo = "it has no manifests"
	} else if !res.Changed {
		rep.NothingToDo = "its manifests are already merged and clustered by partition"
	}
	return rep, nil
}
