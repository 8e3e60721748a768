// Package erase removes rows from a table, its history and its storage.
//
// A trace is anything stored that holds such a row or shows its values. The job looks for traces, takes the first of
// these steps that has any to remove, and looks again, until it finds none:
//
//  1. Delete the live rows, by copying the files that have them.
//  2. Copy the data files that still store them, as deleted rows or in a dictionary.
//  3. Turn the delete files that name them into plain positions.
//  4. Rewrite the manifests whose entries for removed files show them.
//  5. Expire the snapshots that have a trace, with their ancestors and all statistics.
//  6. Delete the earlier metadata files, orphans and empty directories.
//
// The job stores no state, which could only be the values themselves. Each step is an ordinary commit or cleanup, so it
// is as safe beside other writers as those are, and a second run finds what the first has left.
package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/cleanup"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/job/rowdelete"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/outage"
)

// Job erases the rows that a request chooses by Where or by From.
type Job struct {
	Table   *catalog.Table
	Request rowdelete.Request
	// UnsafeRecent also deletes the orphans that are so young that a running writer may be about to commit them.
	UnsafeRecent bool
	DryRun       bool

	Budget   *budget.Budget
	Progress func(stage string, done, total int64)
	Warn     func(message string)
}

// Result is what a job did, or in a dry run would do. It holds no value of a row.
type Result struct {
	// Table is the latest version that the job saw, and Commits are those that made a snapshot.
	Table   *catalog.Table
	Commits []*commit.Result
	// Live counts the rows that readers saw, and Stored the copies of rows in all data files.
	Live, Stored int64
	Expired      []metadata.Snapshot
	// Checked counts the data and delete files that were searched, and Holding those of them that had a trace.
	Checked, Holding int64
	// Deleted counts the files of all kinds that left storage. A dry run counts only those that no snapshot uses now.
	Deleted int64
	// Left are the files that may still hold the rows, with the values in their paths hidden.
	Left []string
}

// run is one run of a job.
type run struct {
	Job
	Result
	start  time.Time
	search *search
	// changed is set once the table or its storage has been.
	changed bool
}

// Run erases. After an error that matches errs.ErrPartlyDone, the result says what has been done.
func (j Job) Run(ctx context.Context) (Result, error) {
	warn := j.Warn
	j.Warn = func(message string) { warn(hidePaths(message)) }
	r := &run{Job: j, Result: Result{Table: j.Table}, start: time.Now()}
	err := r.run(outage.Job(ctx, j.Warn))
	if r.search != nil {
		r.Stored, r.Checked, r.Holding = r.search.rows, int64(len(r.search.seen)), int64(len(r.search.traces))
	}
	switch {
	case err == nil:
		return r.Result, nil
	case r.changed && !errors.Is(err, errs.ErrCommitUnknown):
		err = errs.Mark(errs.ErrPartlyDone, "the erasure from %s is not complete, and has to be run again: %w", j.Table.Name, commit.OfLaterStep(err))
	}
	return r.Result, hidden{err}
}

func (r *run) run(ctx context.Context) error {
	if (r.Request.From == "") == (strings.TrimSpace(r.Request.Where) == "") {
		return errs.Invalid("choose the rows to erase by either {EraseOptions.Where} or {EraseOptions.From}")
	}
	if err := r.checkAllowed(ctx); err != nil {
		return err
	}
	s, err := r.choose(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	r.search = newSearch(s, r.Budget, r.Progress)
	if err := r.again(ctx, r.followKeys); err != nil {
		return err
	}
	// Without other writers there are seven steps at most.
	const mostSteps = 24
	var last step
	for range mostSteps {
		var f *findings
		err := r.again(ctx, func(ctx context.Context) (err error) {
			f, err = r.search.look(ctx, r.Result.Table)
			return err
		})
		if err == nil {
			err = f.refusal(r.Job.Table.Name)
		}
		if err != nil {
			return err
		}
		if last = f.next(last); last == done || r.DryRun {
			return r.finish(ctx, f)
		}
		err = r.take(ctx, last, f)
		// A conflict is no failure: the next look sees what the other writer has done.
		if err != nil && !errors.Is(err, errs.ErrConflict) && !commit.Overtaken(ctx, r.Result.Table, err) {
			return err
		} else if err != nil {
			last = none
		}
	}
	return commit.Conflict(r.Result.Table, "it keeps adding such rows or replacing their files; stop it for a moment")
}

// checkAllowed refuses a table whose files may not be deleted, before anything is changed.
func (r *run) checkAllowed(ctx context.Context) error {
	t := r.Job.Table
	if err := cmp.Or(t.Writable(), t.Deletable(ctx)); err != nil {
		return err
	}
	t, err := t.RefreshSame(ctx)
	if err != nil {
		return err
	}
	r.Result.Table = t
	guard, err := t.Guard(ctx, r.Budget)
	if err == nil {
		err = guard.Confirm(ctx, t, time.Time{})
	}
	if err != nil {
		return fmt.Errorf("nothing was erased: %w", err)
	}
	return nil
}

// again calls read on the table's current version, and once more whenever another writer's cleanup got in its way.
func (r *run) again(ctx context.Context, read func(context.Context) error) error {
	var restarts commit.Restarts
	for {
		t, err := r.Result.Table.RefreshSame(ctx)
		if err != nil {
			return err
		}
		r.Result.Table = t
		if err := r.search.checkColumns(t); err != nil {
			return err
		}
		if err = restarts.Judge(ctx, t, read(ctx)); !errors.Is(err, catalog.ErrLost) {
			return err
		}
	}
}

// step is one of those that the package's comment lists.
type step int

const (
	none step = iota
	deleteRows
	copyFiles
	convertDeletes
	rewriteManifests
	expire
	sweep
	done
)

// next returns the step that follows the last one.
func (f *findings) next(last step) step {
	switch {
	case len(f.head.data) > 0 && last != deleteRows:
		return deleteRows
	case len(f.head.data) > 0:
		return copyFiles
	case len(f.head.deletes) > 0:
		return convertDeletes
	case f.head.trace > clean:
		return rewriteManifests
	case len(f.doomed) > 0 || last < expire: // An earlier run may have stopped before its expiry had deleted the files.
		return expire
	}
	return last + 1
}

func (r *run) take(ctx context.Context, s step, f *findings) error {
	b := r.Budget.Rest()
	defer b.Close()
	t := r.Result.Table
	switch s {
	case deleteRows:
		return r.remove(ctx, b, func(j *rowdelete.Job) (rowdelete.Removal, error) { return j.Remove(ctx, r.search.chosen) })
	case copyFiles:
		return r.remove(ctx, b, func(j *rowdelete.Job) (rowdelete.Removal, error) { return j.Renew(ctx, f.head.data) })
	case convertDeletes:
		out, err := compact.PlanRetiring(t, f.head.deletes, b).Run(ctx, b, func(int64, int64) {})
		if r.committed(out.Commits...); err == nil && len(out.Commits) == 0 && !t.Outdated(ctx) {
			return errs.Unsupported("%s shows the rows, and applies to a file that Nilas cannot read: rewrite that with another engine", f.head.deletes[0].Path)
		}
		return err
	case rewriteManifests:
		return r.restate(ctx, f)
	case expire:
		return r.expire(ctx, f, b)
	default:
		return r.sweep(ctx, f, b)
	}
}

func (r *run) committed(results ...*commit.Result) {
	for _, res := range results {
		if r.Result.Table = res.Table; res.Snapshot != nil {
			r.Commits, r.changed = append(r.Commits, res), true
		}
	}
}

// remove commits a removal. It copies files whatever the table's delete mode is.
func (r *run) remove(ctx context.Context, b *budget.Budget, prepare func(*rowdelete.Job) (rowdelete.Removal, error)) error {
	job := &rowdelete.Job{Table: r.Result.Table, DryRun: r.DryRun, Budget: b, Progress: r.Progress, Warn: r.Warn}
	removal, err := prepare(job)
	if err != nil {
		return err
	}
	res, err := job.Commit(ctx, removal)
	if err != nil {
		return err
	}
	_, removed := job.Rows(res)
	r.Live += removed
	r.committed(res)
	return nil
}

// restate commits a snapshot with the same files, in which the manifests that have a trace are rewritten. Its summary
// takes over Flink's checkpoint from a snapshot that is about to expire.
func (r *run) restate(ctx context.Context, f *findings) error {
	res, err := commit.Restate(ctx, r.Result.Table, f.head.manifests, func(m *metadata.Table) iceberg.Properties {
		return cleanup.FlinkCheckpointAmong(m, f.doomed)
	})
	if err == nil {
		r.committed(res)
	}
	return err
}

func (r *run) expire(ctx context.Context, f *findings, b *budget.Budget) error {
	for cleanup.FlinkCheckpointAmong(r.Result.Table.Metadata, f.doomed) != nil {
		if err := r.restate(ctx, f); err != nil {
			return err
		}
	}
	job := cleanup.Expiry{
		Table: r.Result.Table, Retention: cleanup.Retention{Only: f.doomed}, Budget: b, Progress: r.Progress, Warn: r.Warn,
		// Java's partition statistics go on listing a partition after its last file has been removed.
		DropStatistics: len(f.doomed) > 0 || f.partitions.showChosenColumn(),
	}
	res, err := job.Run(ctx)
	r.Result.Table = cmp.Or(res.Table, r.Result.Table)
	r.Expired, r.Deleted = append(r.Expired, res.Expired...), r.Deleted+res.Files
	r.changed = r.changed || len(res.Expired) > 0 || res.Table != nil && res.Table.MetadataFile != job.Table.MetadataFile
	return err
}

// finish reports what the last look and the last sweep have found. In a dry run it works out what the steps would do.
func (r *run) finish(ctx context.Context, f *findings) error {
	for _, name := range f.hinting {
		r.Warn(fmt.Sprintf("the %s does not hold the rows, but a path, bound, dictionary or equality delete of it may show some of their values", name))
	}
	if r.DryRun {
		for s := range r.Result.Table.Metadata.AllSnapshots {
			if f.doomed[s.SnapshotID] {
				r.Expired = append(r.Expired, *s)
			}
		}
		if len(f.head.data) > 0 {
			if err := r.take(ctx, deleteRows, f); err != nil {
				return err
			}
		}
		return r.take(ctx, sweep, f)
	}
	if len(r.Left) == 0 {
		return nil
	}
	const shown = 5
	list := strings.Join(r.Left[:min(shown, len(r.Left))], ", ")
	if len(r.Left) > shown {
		list += fmt.Sprintf(" and %d more", len(r.Left)-shown)
	}
	r.changed = false // The advice is another than to run it again at once.
	return errs.Mark(errs.ErrPartlyDone, "%s no longer has the rows, but files that it does not use may hold them: %s. Delete any that lie outside "+
		"its location yourself. The others are younger than 24h and may belong to a running write: run this again once that has ended "+
		"or a day has passed, or stop all writers and add {EraseOptions.UnsafeRecent}", r.Job.Table.Name, list)
}
