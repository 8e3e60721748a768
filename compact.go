package nilas

import (
	"context"
	"fmt"
	"time"

	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/rows/partstats"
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
