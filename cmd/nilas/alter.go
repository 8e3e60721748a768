package main

import (
	"context"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newAlter(a *app) *cobra.Command {
	var opts nilas.AlterOptions
	cmd := &cobra.Command{
		Use:   "alter TABLE",
		Short: "Change a table's columns, layout or properties",
		Long: `Change a table's columns, layout or properties, in one commit.

Columns are dropped, renamed, added, widened and retyped in that order, and the other flags speak of
the result. Files that exist keep their partitioning and order until they are compacted.

Only --retype writes files: it converts the column in each of them, and copies the other columns. If one
value would lose anything, it names that value and changes nothing.`,
		Example: `  nilas alter logs.events --add-column 'region string' --rename-column msg=message
  nilas alter logs.events --retype 'took double' --retype 'day date'
  nilas alter logs.events --partition-by 'day(ts), region' --sort-by 'host, ts'
  nilas alter logs.events --sort-by '' --cluster-by 'host, user_id'
  nilas alter logs.events --set write.target-row-num-per-file=1000000`,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := positional(cmd, args); err != nil || !reflect.DeepEqual(opts, nilas.AlterOptions{DryRun: opts.DryRun}) {
				return err
			}
			return usagef("say what to change, for example with --add-column, --sort-by or --set")
		},
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, _ []string) error {
			rep, err := t.Alter(ctx, opts)
			if err != nil {
				return err
			}
			return a.changed(&rep.Report, &rep, did(&rep.Report, "Altered ", "Would alter ")+rep.Table+":\n  "+strings.Join(rep.Changes, "\n  "))
		}),
	}
	replacing := func(placeholder string, to **string) parsedFlag {
		return parsedFlag{placeholder, func(text string) error {
			*to = &text
			return nil
		}}
	}
	f := cmd.Flags()
	f.StringArrayVar(&opts.AddColumns, "add-column", nil, "`COLUMN` to add, as 'name type'; repeatable")
	f.StringArrayVar(&opts.RenameColumns, "rename-column", nil, "`OLD=NEW` names of a column; repeatable")
	f.StringArrayVar(&opts.DropColumns, "drop-column", nil, "`NAME` of a column to drop; repeatable")
	f.StringArrayVar(&opts.WidenColumns, "widen", nil, "`COLUMN` and its wider type, as 'id long'; repeatable")
	f.StringArrayVar(&opts.RetypeColumns, "retype", nil, "`COLUMN` and the type to convert its values to, as 'day date'; repeatable")
	f.StringArrayVar(&opts.Comments, "comment", nil, "`COLUMN=TEXT` of a column's new comment; repeatable")
	f.Var(replacing("FIELDS", &opts.PartitionBy), "partition-by", "partitioning of new files, such as 'day(ts), bucket(16, id)'; '' for none")
	f.Var(replacing("FIELDS", &opts.SortBy), "sort-by", "sort order of new files, such as 'host, ts desc'; '' for none")
	f.Var(replacing("COLUMNS", &opts.ClusterBy), "cluster-by", "columns that compaction clusters rows by, instead of a sort order; '' for none")
	f.Var(replacing("COLUMNS", &opts.Key), "key", "columns that identify a row; '' for none")
	f.Var(formatVersionFlag(&opts.FormatVersion), "format-version", "format version to upgrade to: 2 or 3")
	f.Var(pairsFlag(&opts.Set), "set", "table property to set; repeatable")
	f.StringArrayVar(&opts.Unset, "unset", nil, "`KEY` of a table property to remove; repeatable")
	addDryRunFlag(cmd, &opts.DryRun)
	return cmd
}
