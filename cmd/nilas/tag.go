package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newTag(a *app) *cobra.Command {
	var opts nilas.TagOptions
	cmd := &cobra.Command{
		Use:   "tag TABLE NAME",
		Short: "Name a snapshot, or remove such a name",
		Example: `  nilas tag logs.events end-of-2026
  nilas scan logs.events --ref end-of-2026
  nilas tag logs.events end-of-2026 --delete`,
		Args: func(cmd *cobra.Command, args []string) error {
			return cmp.Or(atMostOne(cmd, "delete", "snapshot"), positional(cmd, args))
		},
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, args []string) error {
			rep, err := t.Tag(ctx, args[0], opts)
			if err != nil {
				return err
			}
			var summary string
			if id := rep.TaggedSnapshotID; id != nil && opts.Delete {
				summary = fmt.Sprintf("%s the tag %q from snapshot %d of %s.", did(&rep.Report, "Removed", "Would remove"), rep.Tag, *id, rep.Table)
			} else if id != nil {
				summary = fmt.Sprintf("%s snapshot %d of %s as %q.", did(&rep.Report, "Tagged", "Would tag"), *id, rep.Table, rep.Tag)
			}
			return a.changed(&rep.Report, &rep, summary)
		}),
	}
	cmd.Flags().Var(snapshotFlag(&opts.SnapshotID), "snapshot", "the snapshot to name (default the current one)")
	cmd.Flags().BoolVar(&opts.Delete, "delete", false, "remove the tag")
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}
