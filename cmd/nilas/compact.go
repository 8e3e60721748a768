package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newCompact(a *app) *cobra.Command {
	var (
		opts     nilas.CompactOptions
		dryRun   bool
		planFile string
	)
	cmd := &cobra.Command{
		Use:   "compact TABLE",
		Short: "Merge small files into large sorted ones, and drop deleted rows",
		Long: `Rewrite the files of each partition that are small, have many deleted rows, overlap heavily or are far
too large. The rows stay the same, and other writers can go on meanwhile.

With --deletes-only no data file is rewritten. Equality deletes become position deletes or deletion vectors,
which more engines read, each data file's delete files are merged, and those that apply to nothing go.`,
		Example: `  nilas compact logs.events
  nilas compact logs.events --where "ts >= '2026-01-01'" --min-age 1h --dry-run
  nilas compact shop.orders --deletes-only
  nilas compact logs.events --task-size 10GiB --write-plan plan.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case planFile == "-":
				return errors.New("--write-plan needs a file, since stdout takes the summary")
			case planFile != "" && dryRun:
				return errors.New("--write-plan changes no table as it is: leave out --dry-run")
			case planFile != "" && opts.DeletesOnly:
				return errors.New("--deletes-only runs in one process: leave out --write-plan")
			case planFile != "" && opts.PartialProgress:
				return errors.New("--write-plan commits nothing: give --partial-progress to nilas task commit")
			}
			return positional(cmd, args)
		},
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, _ []string) error {
			plan, err := t.PlanCompaction(ctx, opts)
			if err != nil {
				return err
			}
			if planFile != "" {
				return a.writePlan(ctx, plan, planFile)
			}
			rep := plan.DryRun()
			if !dryRun {
				if rep, err = plan.Run(ctx); errors.Is(err, nilas.ErrPartlyDone) {
					a.measure(&rep)
					return reportedError{err, &rep}
				} else if err != nil {
					return err
				}
			}
			return a.changed(&rep, struct {
				*nilas.Report
				*nilas.CompactionPlan
			}{&rep, plan}, compactSummary(&rep, plan))
		}),
	}
	f := cmd.Flags()
	f.Var(textFlag("FILTER", &opts.Where), "where", "take only files that may hold a matching row")
	f.BoolVar(&opts.RewriteAll, "rewrite-all", false, "rewrite every file, into the current partition spec")
	f.BoolVar(&opts.DeletesOnly, "deletes-only", false, "convert, merge and drop delete files, and rewrite no data file")
	f.Var(sizeFlag(&opts.FileSize), "file-size", "size of the new files (default the table's target)")
	f.Var(durationFlag(&opts.MinAge), "min-age", "leave files alone that are younger, such as 1h or 7d")
	f.Var(sizeFlag(&opts.MaxBytes), "max-bytes", "rewrite no more than this")
	f.BoolVar(&opts.PartialProgress, "partial-progress", false, "commit in steps, and go on past a failure")
	f.Var(sizeFlag(&opts.TaskSize), "task-size", "most input of one group of files (default 100GiB)")
	f.Var(textFlag("FILE", &planFile), "write-plan", "write the tasks for 'nilas task run' instead of running them")
	a.addBranchFlag(cmd)
	addDryRunFlag(cmd, &dryRun)
	return cmd
}

func (a *app) writePlan(ctx context.Context, plan *nilas.CompactionPlan, path string) error {
	if err := plan.WriteTasks(ctx, path); err != nil {
		return err
	}
	rep := plan.DryRun()
	if !a.json && rep.NothingToDo == "" {
		return a.printf("Wrote %s for %s of %s to %s.\n", count(len(plan.Groups), "task"), count(rep.FilesRemoved, "file"), rep.Table, path)
	}
	return a.changed(&rep, struct {
		*nilas.Report
		*nilas.CompactionPlan
		planKeys
	}{&rep, plan, planKeys{plan.ID(), len(plan.Groups)}}, "")
}

func deletesSummary(rep *nilas.Report, d *nilas.CompactionDeletes) string {
	text := fmt.Sprintf("%s %s of %s", did(rep, "Removed", "Would remove"), count(rep.FilesRemoved, "delete file"), rep.Table)
	if d.EqualityFiles+d.DeadFiles > 0 {
		text += fmt.Sprintf(" (%d with equality deletes, %d dead)", d.EqualityFiles, d.DeadFiles)
	}
	if rep.FilesAdded > 0 {
		text += fmt.Sprintf(" and %s %s", did(rep, "added", "add about"), count(rep.FilesAdded, "delete file"))
	}
	return text + ". The data files stay as they are."
}

func compactSummary(rep *nilas.Report, plan *nilas.CompactionPlan) string {
	if plan.Deletes != nil {
		return deletesSummary(rep, plan.Deletes)
	}
	var (
		files int64
		bytes int64
		b     strings.Builder
	)
	for _, g := range plan.Groups {
		files, bytes = files+g.Files, bytes+g.Bytes
	}
	fmt.Fprintf(&b, "%s %s (%s) of %s into %s%s", did(rep, "Compacted", "Would compact"), count(files, "file"), size(bytes),
		rep.Table, did(rep, "", "about "), count(rep.FilesAdded-rep.DeleteFilesAdded, "file"))
	if rep.DeleteFilesAdded > 0 {
		fmt.Fprintf(&b, " and %s for rows that were deleted meanwhile", count(rep.DeleteFilesAdded, "delete file"))
	}
	if retired := rep.FilesRemoved - files; retired > 0 {
		fmt.Fprintf(&b, ", and retired %s", count(retired, "delete file"))
	}
	if plan.FilesDeferred > 0 {
		fmt.Fprintf(&b, "; --max-bytes leaves %s for later", count(plan.FilesDeferred, "file"))
	}
	b.WriteString(".")
	if rep.DryRun {
		w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		fmt.Fprint(w, "\n  PARTITION\tFILES\tSIZE\tINTO\tWHY")
		for _, g := range plan.Groups {
			fmt.Fprintf(w, "\n  %s\t%d\t%s\t%d\t%s", cmp.Or(g.Partition, "-"), g.Files, size(g.Bytes), g.ExpectedFiles, strings.Join(g.Reasons, ", "))
		}
		_ = w.Flush() // into memory
	}
	return b.String()
}
