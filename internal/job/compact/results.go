package compact

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/store"
)

// Commit commits what other processes wrote for tasks of one plan. Of several results for a task it takes the
// first. It also returns how many of the plan's tasks neither had a result nor have been committed.
//
// It deletes no output, since another process may be committing it, but it does delete the row maps of the tasks
// that are in the table.
func Commit(ctx context.Context, t *catalog.Table, b *budget.Budget, results []*Result, o CommitOptions) (out Outcome, missing int, err error) {
	if err := t.Writable(); err != nil || len(results) == 0 {
		return out, 0, err
	}
	if t, err = t.Refresh(ctx); err != nil {
		return out, 0, err
	}
	chosen, err := onePerTask(t, results)
	if err != nil {
		return out, 0, err
	}
	basis := results[0].Basis
	t = t.OnBranch(basis.Branch)
	if err := t.CheckBranch(t.Metadata.Branch()); err != nil {
		return out, 0, err
	}
	done := basis.committed(t.Metadata)
	var pending []*Result
	for _, r := range chosen {
		if !done.has(r.ID) {
			pending = append(pending, r)
		}
	}
	missing = max(basis.Tasks-done.count()-len(pending), 0)
	if basis.OneCommit && missing > 0 && done.count() == 0 && !o.Partial {
		return out, missing, errs.Invalid("%d of the plan's %d tasks have no result here. This is the first commit since %s was upgraded to format version 3, "+
			"and no result can follow it: pass all at once, or give up the others with {CommitTasksOptions.PartialProgress}", missing, basis.Tasks, t.Name)
	}
	if err := cmp.Or(checkEncryption(ctx, t, pending), checkOutputs(ctx, t.Store, pending)); err != nil {
		return out, 0, err
	}

	maps, b, release := newRowMaps(b)
	defer release()
	c := &committer{CommitOptions: o, table: t, maps: maps, budget: b}
	c.commit(ctx, chosen)
	if !o.DryRun {
		discardRowMaps(ctx, t, results, c.landed)
	}
	// The same results would meet a conflict with another writer's commit again.
	advice := errs.Spell("the tasks concerned were not committed, and need a new plan: run '{nilas compact CompactionPlan.WriteTasks}' again")
	for i, err := range c.failures {
		c.failures[i] = commit.Advise(err, advice)
	}
	return c.Outcome, missing, c.failure(ctx, len(chosen))
}

func onePerTask(t *catalog.Table, results []*Result) (chosen []*Result, err error) {
	first := results[0]
	seen, owners := map[int]bool{}, map[string]int{}
	for _, r := range results {
		switch id := t.Metadata.TableUUID().String(); {
		case r.TableUUID != id:
			return nil, errs.Invalid("task %d was planned for another table: %s with the UUID %s, and not %s with %s", r.ID, r.Table, r.TableUUID, t.Name, id)
		case r.Basis != first.Basis:
			return nil, errs.Invalid("the results are of different plans (%s and %s): commit each plan's by themselves", first.PlanID, r.PlanID)
		case seen[r.ID]:
			continue
		}
		seen[r.ID], chosen = true, append(chosen, r)
		paths := make([]string, 0, len(r.Inputs)+len(r.Outputs))
		for i := range r.Inputs {
			paths = append(paths, r.Inputs[i].Path)
		}
		for i := range r.Outputs {
			paths = append(paths, r.Outputs[i].Path)
		}
		for _, path := range paths {
			if other, taken := owners[path]; taken {
				return nil, errs.Invalid("tasks %d and %d overlap in %s, whose rows would be doubled: plan again", other, r.ID, path)
			}
			owners[path] = r.ID
		}
	}
	return chosen, nil
}

// checkEncryption refuses outputs that are not encrypted as the table's settings say, such as those of an older release.
func checkEncryption(ctx context.Context, t *catalog.Table, results []*Result) error {
	for _, r := range results {
		if len(r.Outputs) == 0 {
			continue
		}
		storage, err := t.Storage(ctx, r.Outputs[0].Path)
		if err != nil {
			return err
		}
		// A worker may have chosen a KMS key where the table's settings leave that open.
		if !maps.Equal(store.Layer(r.Encryption, storage.Encryption()), store.Layer(r.Encryption)) {
			return errs.Invalid("the outputs of task %d are not encrypted as the settings of %s say: "+
				"plan, run and commit with one release, and with the same s3.sse.* or gcs.encryption-key", r.ID, t.Name)
		}
	}
	return nil
}

func checkOutputs(ctx context.Context, s store.Store, results []*Result) error {
	const sideBySide = 32
	checks, ctx := errs.NewGroup(ctx)
	checks.SetLimit(sideBySide)
	for _, r := range results {
		for i := range r.Outputs {
			f := &r.Outputs[i]
			checks.Go(func() error {
				info, err := s.Stat(ctx, f.Path)
				switch {
				case errors.Is(err, errs.ErrNotFound):
					return errs.Mark(errs.ErrNotFound, "the output %s of task %d is missing: run the task again, with the storage that the table is on, and pass its new result in place of this one", f.Path, r.ID)
				case err == nil && info.Size != f.Size:
					return errs.Invalid("the output %s of task %d has %d bytes, and %d were written: run the task again, and pass its new result in place of this one", f.Path, r.ID, info.Size, f.Size)
				}
				return err
			})
		}
	}
	return checks.Wait()
}

// discardRowMaps deletes the maps of all results for the tasks that have landed.
func discardRowMaps(ctx context.Context, t *catalog.Table, results []*Result, landed []int) {
	done := map[int]bool{}
	for _, id := range landed {
		done[id] = true
	}
	var paths []string
	owns := t.Owner()
	for _, r := range results {
		if done[r.ID] && strings.HasSuffix(r.RowMap, RowMapSuffix) && owns(r.RowMap) {
			paths = append(paths, r.RowMap)
		}
	}
	t.Discard(ctx, paths...)
}
