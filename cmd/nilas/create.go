package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/secret"
)

func newCreate(a *app) *cobra.Command {
	var opts nilas.CreateOptions
	cmd := &cobra.Command{
		Use:   "create TABLE",
		Short: "Create an empty table",
		Long: `Create an empty table from --schema, from the columns of a source (--like), or from both.

If the table exists and agrees with the flags there is nothing to do, so a script can run this every time.`,
		Example: `  nilas create logs.events --schema 'ts timestamptz not null, service string, status int' \
    --partition-by 'day(ts)' --sort-by 'service, ts'
  nilas create shop.orders --like orders.csv --schema 'price decimal(10,2)'`,
		Args: positional,
		PreRunE: func(*cobra.Command, []string) error {
			if opts.Schema == "" && opts.Like == "" {
				return usagef("a new table needs columns: give --schema or --like")
			}
			return nil
		},
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			t, rep, err := cat.CreateTable(ctx, args[0], opts)
			if err != nil {
				return err
			}
			out := struct {
				*nilas.Report
				createKeys
			}{&rep, createKeys{rep.NothingToDo == "", shownDefinition(t)}}
			return a.changed(&rep, out, describeNew(&rep, out.Definition))
		}),
	}
	addDefinitionFlags(cmd, &opts.Definition)
	cmd.Flags().Var(textFlag("SOURCE", &opts.Like), "like", "take the columns of a file, directory or table")
	a.addInputFlags(cmd, &opts.Input)
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}

func addDefinitionFlags(cmd *cobra.Command, def *nilas.Definition) {
	section(cmd, definitionFlags, func(f *pflag.FlagSet) {
		f.Var(textFlag("COLUMNS", &def.Schema), "schema", "all or some columns: 'id long not null, price decimal(10,2), tags list<string>'")
		f.StringVar(&def.PartitionBy, "partition-by", "", "`FIELDS` to partition by: 'day(ts), bucket(16, id), region'")
		f.StringVar(&def.SortBy, "sort-by", "", "`FIELDS` to sort files by: 'service, ts desc nulls last'")
		f.StringVar(&def.ClusterBy, "cluster-by", "", "`COLUMNS` that compaction clusters rows by, instead of a sort order: 'customer, product'")
		f.StringVar(&def.Key, "key", "", "`COLUMNS` that identify a row; they become required and the default sort order")
		f.Var(countFlag(1, func(n int64) { def.MaxRowsPerFile = n }), "max-rows-per-file", "most rows in a data file, from ingest and from compaction")
		f.Var(formatVersionFlag(&def.FormatVersion), "format-version", "Iceberg format version: 2 (default) or 3")
		f.Var(pairsFlag(&def.Properties), "set", "a table property; repeatable")
	})
}

// shownDefinition returns a table's definition without the values that may be secret.
func shownDefinition(t *nilas.Table) nilas.Definition {
	def := t.Definition()
	def.Properties = secret.Properties(def.Properties)
	return def
}

// describeNew shows what a table was created with, since types that were inferred deserve a look.
func describeNew(rep *nilas.Report, def nilas.Definition) string {
	lines := []string{fmt.Sprintf("%s table %s", did(rep, "Created", "Would create"), rep.Table)}
	for _, part := range [][2]string{
		{"columns", def.Schema}, {"partitioned by", def.PartitionBy}, {"sorted by", def.SortBy}, {"clustered by", def.ClusterBy}, {"key", def.Key},
	} {
		if part[1] != "" {
			lines = append(lines, fmt.Sprintf("  %s: %s", part[0], part[1]))
		}
	}
	return strings.Join(lines, "\n")
}
