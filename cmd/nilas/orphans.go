package main

import (
	"bufio"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

// mostListed bounds the files in a JSON report, which is held whole.
const mostListed = 1000

func newOrphans(a *app) *cobra.Command {
	var opts nilas.OrphansOptions
	cmd := &cobra.Command{
		Use:   "orphans TABLE",
		Short: "List or delete the files that a table does not refer to",
		Long: `List the old files below a table's location that no snapshot or other metadata refers to, such
as those of a writer that was killed. Only --delete removes them. Nothing is removed if any
metadata is unreadable or another table may use the location.`,
		Example: `  nilas orphans logs.events
  nilas orphans logs.events --older-than 7d --delete`,
		Args: positional,
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, _ []string) error {
			files, out := []nilas.Orphan{}, bufio.NewWriter(a.stdout)
			opts.Found = func(o nilas.Orphan) {
				if !a.json {
					fmt.Fprintln(out, printable(o.Path))
				} else if len(files) < mostListed {
					files = append(files, o)
				}
			}
			rep, err := t.Orphans(ctx, opts)
			// Once files are deleted, a listing that could not be printed is no failure.
			if printed := out.Flush(); err == nil && !opts.Delete {
				err = printed
			}
			if err != nil {
				return err
			}
			found := fmt.Sprintf("%s (%s) of %s", count(rep.Orphans, "orphan"), size(rep.OrphanBytes), rep.Table)
			summary := fmt.Sprintf("Found %s. To remove them, add --delete.", found)
			if opts.Delete {
				summary = fmt.Sprintf("%s %s.", did(&rep.Report, "Deleted", "Would delete"), found)
			}
			return a.changed(&rep.Report, struct {
				*nilas.OrphansReport
				orphansKeys
			}{&rep, orphansKeys{files}}, summary)
		}),
	}
	f := cmd.Flags()
	f.Var(ageFlag(&opts.OlderThan), "older-than", "leave files alone that were modified more recently (default 3d)")
	f.BoolVar(&opts.Delete, "delete", false, "delete the orphans, for good")
	f.BoolVar(&opts.UnsafeRecent, "unsafe-recent", false, "allow --older-than under 24h, which can destroy a write in progress")
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}
