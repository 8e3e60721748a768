package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newCompact(a *app) *cobra.Command {
	var (
		opts   nilas.CompactOptions
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "compact TABLE",
		Short: "Merge small files into large sorted ones, and drop deleted rows",
		Long: `Rewrites the files of each partition that are small, have many deleted rows, overlap heavily or are far
too large. The rows stay the same, and other writers can go on meanwhile.`,
		Example: `  nilas compact logs.events
  nilas compact logs.events --where "ts >= '2026-01-01'" --min-age 1h --dry-run`,
		Args: positional,
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, _ []string) error {
			plan, err := t.PlanCompaction(ctx, opts)
			if err != nil {
				return err
			}
			rep := plan.DryRun()
			if !dryRun {
				if rep, err = plan.Run(ctx); err != nil {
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
	f.Var(sizeFlag(&opts.FileSize), "file-size", "size of the new files (default the table's target)")
	f.Var(durationFlag(&opts.MinAge), "min-age", "leave files alone that are younger, such as 1h or 7d")
	f.Var(sizeFlag(&opts.MaxBytes), "max-bytes", "rewrite no more than this")
	f.BoolVar(&opts.PartialProgress, "partial-progress", false, "commit in steps, and go on past a failure")
	addDryRunFlag(cmd, &dryRun)
	return cmd
}

func compactSummary(rep *nilas.Report, plan *nilas.CompactionPlan) string {
	var (
		files int64
		bytes int64
		b     strings.Builder
	)
	for _, g := range plan.Groups {
		files, bytes = files+int64(g.Files), bytes+g.Bytes
	}
	fmt.Fprintf(&b, "%s %s (%s) of %s into %s%s", did(rep, "Compacted", "Would compact"), count(files, "file"), size(bytes),
		rep.Table, did(rep, "", "about "), count(rep.FilesAdded, "file"))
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
