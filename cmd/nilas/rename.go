package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newRename(a *app) *cobra.Command {
	var opts nilas.RenameOptions
	cmd := &cobra.Command{
		Use:   "rename TABLE NEW",
		Short: "Give a table another name",
		Long: `Give a table another name, in the same namespace or in another, which is created if need be.
A name without a namespace is in the namespace default.

No file is moved, and the table keeps its history. A writer that is running under the old name fails at its
next commit. A new table under the old name gets a directory of its own.`,
		Example: `  nilas rename logs.events logs.requests
  nilas rename staging.orders sales.orders --dry-run`,
		Args: positional,
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			rep, err := cat.Rename(ctx, args[0], args[1], opts)
			if err != nil {
				return err
			}
			return a.changed(&rep.Report, &rep, fmt.Sprintf("%s %s to %s.", did(&rep.Report, "Renamed", "Would rename"), rep.From, rep.Table))
		}),
	}
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}
