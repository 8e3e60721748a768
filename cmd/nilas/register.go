package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newRegister(a *app) *cobra.Command {
	var opts nilas.RegisterOptions
	cmd := &cobra.Command{
		Use:   "register TABLE METADATA",
		Short: "Add an existing Iceberg table to the catalog",
		Long: `Add an existing Iceberg table to the catalog, by its newest *.metadata.json file.
Nothing is copied, so no other catalog should go on writing the same table.`,
		Example: `  nilas register logs.events s3://lake/events/metadata/00042-5f0c.metadata.json`,
		Args:    positional,
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			rep, err := cat.Register(ctx, args[0], args[1], opts)
			if err != nil {
				return err
			}
			return a.changed(&rep, &rep, fmt.Sprintf("%s %s from %s.", did(&rep, "Registered", "Would register"), rep.Table, args[1]))
		}),
	}
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}
