package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/deletecarry"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// Outcome is what a run committed.
type Outcome struct {
	// Commits is empty if nothing was.
	Commits []*commit.Result
	// Groups counts the groups that this run committed, and Repeated those that an earlier run had committed already.
	Groups, Repeated  int
	Decoded, Restarts int
}

// CommitOptions say how results are committed.
type CommitOptions struct {
	// Partial commits the other tasks if some conflict.
	Partial, DryRun bool
}

// committer commits the results of one plan, in one step or several.
type committer struct {
	CommitOptions
	table  *catalog.Table
	budget *budget.Budget
	// local is set if no other process knows of the tasks. They need no record then, and outputs that are not
	// committed can go.
	local bool
	// maps takes the row maps that are made or loaded.
	maps *budget.Stash

	Outcome
	// landed has the ids of the tasks that are in the table.
	landed   []int
	failures []error
}

// commit commits results in one snapshot. If that conflicts and Partial is set, it gives up the results that conflict
// and commits the others.
func (c *committer) commit(ctx context.Context, results []*Result) {
	if len(results) == 0 {
		return
	}
	err := c.unknown()
	if err == nil {
		if err = c.snapshot(ctx, results); err == nil {
			return
		}
		if errors.Is(err, errs.ErrCommitUnknown) {
			c.failures = append(c.failures, err)
			return
		}
	}
	gone, _ := errors.AsType[*commit.GoneError](err)
	switch {
	case !c.Partial || len(results) == 1 || !errors.Is(err, errs.ErrConflict):
		c.fail(ctx, results, err)
	case gone != nil:
		lost, others := losing(results, gone.Paths)
		c.fail(ctx, lost, err)
		c.commit(ctx, others)
	default:
		for i := range results {
			c.commit(ctx, results[i:i+1])
		}
	}
}

// losing divides results by whether they have any of some inputs. If none has, all are lost.
func losing(results []*Result, paths []string) (lost, others []*Result) {
	gone := map[string]bool{}
	for _, path := range paths {
		gone[path] = true
	}
	for _, r := range results {
		if slices.ContainsFunc(r.Inputs, func(f Input) bool { return gone[f.Path] }) {
			lost = append(lost, r)
		} else {
			others = append(others, r)
		}
	}
	if len(lost) == 0 {
		return results, nil
	}
	return lost, others
}

// fail gives up on results that are sure not to be in the table.
func (c *committer) fail(ctx context.Context, results []*Result, err error) {
	c.failures = append(c.failures, err)
	if c.local {
		var outputs []schema.DataFile
		for _, r := range results {
			outputs = append(outputs, r.Outputs...)
		}
		_ = write.Discard(ctx, c.table.Store, outputs, nil)
	}
}

// snapshot commits those of the results that are not in the table yet, with the deletes that their inputs have had
// since planning.
func (c *committer) snapshot(ctx context.Context, results []*Result) error {
	basis := results[0].Basis
	results = slices.SortedFunc(slices.Values(results), func(a, b *Result) int { return a.ID - b.ID })
	rewrites := make([]*deletecarry.Rewrite, len(results))
	for i, r := range results {
		rewrites[i] = c.rewrite(r)
	}
	carrier := deletecarry.New(deletecarry.Config{Since: basis.SequenceNumber, Budget: c.budget})
	var ids []int
	prepare := func(ctx context.Context, current *catalog.Table, change *commit.Change) error {
		var done idRanges
		if !c.local {
			done = basis.committed(current.Metadata)
		}
		var pending []*deletecarry.Rewrite
		ids = nil
		for i, r := range results {
			if done.has(r.ID) {
				continue
			}
			ids, pending, change.Added = append(ids, r.ID), append(pending, rewrites[i]), append(change.Added, r.Outputs...)
			for _, f := range r.Inputs {
				change.Removed = append(change.Removed, f.DataFile)
			}
		}
		if !c.local {
			change.Summary = basis.record(ids)
		}
		if err := basis.checkTable(current, change.Removed); err != nil {
			return err
		}
		err := carrier.Prepare(ctx, current, change, pending)
		if errors.Is(err, errors.ErrUnsupported) {
			return errs.Mark(errs.ErrConflict, "another writer has deleted rows of %s that cannot be carried over: %w", current.Name, err)
		}
		return err
	}
	result, err := commit.Snapshot(ctx, c.table, commit.Change{
		Operation: commit.Replace, Prepare: prepare, DryRun: c.DryRun,
		PlannedOn: &metadata.Snapshot{SnapshotID: basis.SnapshotID, SequenceNumber: basis.SequenceNumber},
	})
	if carrier.Close(ctx, result, err); err != nil {
		return err
	}
	if len(ids) > 0 {
		c.Commits = append(c.Commits, result)
	}
	c.Groups, c.Repeated = c.Groups+len(ids), c.Repeated+len(results)-len(ids)
	for _, r := range results {
		c.landed = append(c.landed, r.ID)
	}
	return nil
}

func (c *committer) rewrite(r *Result) *deletecarry.Rewrite {
	rewrite := &deletecarry.Rewrite{Outputs: r.Outputs, Inputs: make([]manifest.Entry, len(r.Inputs))}
	for i, f := range r.Inputs {
		rewrite.Inputs[i] = manifest.Entry{SequenceNumber: f.SequenceNumber, File: f.DataFile}
	}
	origin := r.origin
	rewrite.Follow = func(ctx context.Context, positions []*roaring64.Bitmap) (_ *roaring64.Bitmap, err error) {
		if origin == nil {
			if origin, err = c.loadRowMap(ctx, r); err != nil {
				return nil, errs.Mark(errs.ErrConflict, "another writer has deleted rows from the inputs of task %d, which only its row map can find in its outputs: %w; run the task again", r.ID, err)
			}
		}
		return origin.Follow(ctx, positions)
	}
	return rewrite
}

func (c *committer) loadRowMap(ctx context.Context, r *Result) (*rowmap.Rows, error) {
	if r.RowMap == "" {
		return nil, errs.Invalid("the result names none")
	}
	origin, err := rowmap.Load(ctx, c.table.Store, r.RowMap, c.maps)
	if err == nil && origin.Len() != r.Rows {
		err = errs.Invalid("%s is for %d rows, and the outputs have %d", r.RowMap, origin.Len(), r.Rows)
	}
	return origin, err
}

// checkTable fails if the table's format has moved on from what the outputs were written for. The first commit
// after an upgrade to format version 3 gives every row an id, which outputs that were written before it lack.
func (b Basis) checkTable(current *catalog.Table, inputs []schema.DataFile) error {
	switch m := current.Metadata; {
	case len(inputs) == 0:
	case m.Version() != b.FormatVersion:
		return fmt.Errorf("%w: the format version of %s went from %d to %d while it was being compacted", errs.ErrConflict, current.Name, b.FormatVersion, m.Version())
	case m.Version() >= 3 && m.NextRowID() != b.NextRowID && slices.ContainsFunc(inputs, func(f schema.DataFile) bool { return f.FirstRowID == nil }):
		return fmt.Errorf("%w: the rows of %s were given ids while they were being compacted", errs.ErrConflict, current.Name)
	}
	return nil
}

// unknown returns the failure that left the outcome of a commit open, if any. Nothing is committed after it.
func (c *committer) unknown() error {
	for _, err := range c.failures {
		if errors.Is(err, errs.ErrCommitUnknown) {
			return err
		}
	}
	return nil
}

// stopped reports whether a failure rules out further commits.
func (c *committer) stopped() bool { return len(c.failures) > 0 && !c.Partial || c.unknown() != nil }

// failure picks the error to report if fewer than all tasks have landed: an unknown outcome above all, else the first.
func (c *committer) failure(ctx context.Context, tasks int) error {
	if len(c.landed) == tasks {
		return nil
	}
	err := cmp.Or(c.unknown(), cmp.Or(c.failures...), ctx.Err())
	if c.Groups == 0 || c.DryRun {
		return err
	}
	return errs.Mark(errs.ErrPartlyDone, "%d of %d groups of files were compacted and stay so: %w", len(c.landed), tasks, commit.OfLaterStep(err))
}
