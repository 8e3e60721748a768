package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newUpdate(a *app) *cobra.Command {
	var opts nilas.UpdateOptions
	cmd := &cobra.Command{
		Use:   "update TABLE COLUMN=VALUE...",
		Short: "Set columns in the rows that match",
		Long: `Set columns in the rows that match, in one commit.

A value is null, or a literal as a filter spells it, so text needs single quotes that the shell leaves in
place. The new values are spliced into a copy of each file that has such a row. If the table's
write.update.mode is merge-on-read, only the changed rows and a delete file are written wherever that is less.`,
		Example: `  nilas update shop.orders "status='paid'" --where 'id = 7'
  nilas update crm.contacts phone=null address.zip=null --where "country = 'NO'" --dry-run
  nilas update logs.events sampled=false --where true`,
		Args:    positional,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return exactlyOne(cmd, "where") },
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, args []string) error {
			opts.Set = args
			rep, err := t.Update(ctx, opts)
			if err != nil {
				return err
			}
			return a.changed(&rep.Report, &rep, fmt.Sprintf("%s %s of %s: %s removed, %s written.", did(&rep.Report, "Updated", "Would update"),
				count(rep.RowsChanged, "row"), rep.Table, count(rep.FilesRemoved, "file"), count(rep.FilesAdded, "file")))
		}),
	}
	f := cmd.Flags()
	f.Var(textFlag("FILTER", &opts.Where), "where", "update the rows that match; true for all")
	f.Var(zoneFlag(&opts.Timezone), "timezone", "zone of the times in the values and in --where (default UTC)")
	a.addWriteBranchFlag(cmd)
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}
