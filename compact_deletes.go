package nilas

import (
	"context"
	"fmt"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/compact"
)

// CompactionDeletes is the work of a compaction with CompactOptions.DeletesOnly.
type CompactionDeletes struct {
	// DeleteFiles counts the delete files that were chosen to go. DeadFiles of them apply to nothing, and EqualityFiles
	// of the others hold equality deletes.
	DeleteFiles   int64 `json:"delete_files"`
	DeadFiles     int64 `json:"dead_files"`
	EqualityFiles int64 `json:"equality_files"`
	// DataFiles counts the data files that they apply to. Each may get new position deletes or a new deletion vector.
	DataFiles int64 `json:"data_files"`
}

func (t *Table) planDeletes(ctx context.Context, call *call, opts CompactOptions) (*CompactionPlan, error) {
	for _, option := range []struct {
		name string
		set  bool
	}{
		{errs.Spell("{CompactOptions.RewriteAll}"), opts.RewriteAll},
		{errs.Spell("{CompactOptions.FileSize}"), opts.FileSize != 0},
		{errs.Spell("{CompactOptions.MaxBytes}"), opts.MaxBytes != 0},
		{errs.Spell("{CompactOptions.TaskSize}"), opts.TaskSize != 0},
		{errs.Spell("{CompactOptions.PartialProgress}"), opts.PartialProgress},
	} {
		if option.set {
			return nil, errs.Invalid("{CompactOptions.DeletesOnly} rewrites no data file: leave out %s", option.name)
		}
	}
	plan, err := compact.PlanDeletes(ctx, t.current(), compact.Options{Where: opts.Where, MinAge: opts.MinAge, Budget: call.budget})
	if err != nil {
		return nil, err
	}
	if plan.Skipped > 0 {
		t.cat.warn(fmt.Sprintf("%s has %d data files that are in ORC or Avro or encrypted, or have such deletes; their delete files stay",
			t.Name(), plan.Skipped))
	}
	return &CompactionPlan{
		Groups: []CompactionGroup{}, FilesSkipped: int64(plan.Skipped), table: t, plan: new(compact.Plan), deletes: plan,
		Deletes: &CompactionDeletes{
			DeleteFiles: int64(plan.DeleteFiles), DeadFiles: int64(plan.DeadFiles), EqualityFiles: int64(plan.EqualityFiles),
			DataFiles: int64(plan.DataFiles),
		},
	}, nil
}

func (p *CompactionPlan) runDeletes(ctx context.Context, call *call) (Report, error) {
	out, err := p.deletes.Run(ctx, call.budget, func(done, total int64) { call.progress("compacting deletes", done, total) })
	rep := p.table.compacted(ctx, call, out)
	if rep.NothingToDo = p.nothingToDo(); err == nil && rep.NothingToDo == "" && len(out.Commits) == 0 {
		rep.NothingToDo = "another writer has retired the chosen delete files"
	}
	return rep, err
}
