package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newTables(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "tables [NAMESPACE]",
		Short: "List tables, one name a line",
		Example: `  nilas tables
  nilas --catalog prod tables logs`,
		Args: positional,
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			names, err := cat.Tables(ctx, strings.Join(args, ""))
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(tablesKeys{append([]string{}, names...)})
			case len(names) == 0 && len(args) > 0:
				a.console.warn("there are no tables in the namespace " + args[0])
				return nil
			case len(names) == 0:
				a.console.warn("there are no tables; 'nilas ingest TABLE FILE' makes one")
				return nil
			}
			return a.printf("%s\n", strings.Join(names, "\n"))
		}),
	}
}
