package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

func newExport(a *app) *cobra.Command {
	var opts nilas.ExportDirOptions
	rows := &scanCommand{rowOutput: rowOutput{app: a}}
	cmd := &cobra.Command{
		Use:   "export SOURCE DIR",
		Short: "Write a table or files as a directory of plain files, or merge small ones",
		Long: `Write the rows of a SOURCE as Parquet, CSV or JSON Lines files in DIR, which is local or a storage URL.
Partitions become k=v directories that Hive, Spark and DuckDB read. Small Parquet files are merged
by copying their pages.

Files appear only once all are complete, and an overwrite deletes the old ones last. DIR must not
overlap the source or any table.`,
		Example: `  nilas export logs.events ./events --partition-by 'day(ts) as day' --sort-by 'service, ts'
  nilas export ./small ./big
  nilas export shop.orders s3://feeds/orders --output-format csv --max-rows-per-file 1000000 --overwrite`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case opts.OverwritePartitions && opts.PartitionBy == "":
				return usagef("--overwrite-partitions needs --partition-by")
			case opts.AllowEmpty && !opts.Overwrite:
				return usagef("--allow-empty needs --overwrite")
			}
			return cmp.Or(positional(cmd, args), atMostOne(cmd, "append", "overwrite", "overwrite-partitions"))
		},
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			if err := rows.parseAsOf(); err != nil {
				return err
			}
			from := rows.opts
			opts.Select, opts.Where, opts.Input = from.Select, from.Where, from.Input
			opts.SnapshotID, opts.AsOf, opts.Ref = from.SnapshotID, from.AsOf, from.Ref
			rep, err := cat.ExportDir(ctx, args[0], args[1], opts)
			if err != nil {
				return err
			}
			common := nilas.Report{Table: rep.Directory, DryRun: rep.DryRun, NothingToDo: rep.NothingToDo, IO: rep.IO}
			a.measure(&common)
			rep.Seconds, rep.IO = common.Seconds, common.IO
			return a.changed(&common, &rep, exported(&common, &rep))
		}),
	}
	f := cmd.Flags()
	f.Var(textFlag("FIELDS", &opts.PartitionBy), "partition-by", "fields that become k=v directories: 'region, day(ts) as day'")
	f.Var(textFlag("FIELDS", &opts.SortBy), "sort-by", "fields to sort each partition by: 'service, ts desc'")
	f.Var(countFlag(1, func(n int64) { opts.MaxRowsPerFile = n }), "max-rows-per-file", "end a file at this many rows")
	f.Var(sizeFlag(&opts.FileSize), "file-size", "end a file at this size (default 512MiB)")
	f.Var(choiceFlag("FORMAT", &opts.Format, "parquet", "csv", "jsonl"), "output-format", "parquet (default), csv or jsonl")
	f.Var(choiceFlag("CODEC", &opts.Compression, "zstd", "snappy", "gzip", "none"), "compression",
		"of Parquet: zstd, snappy, gzip or none (default zstd, but a merge of snappy files keeps snappy)")
	f.BoolVar(&opts.Append, "append", false, "keep the files that DIR has")
	f.BoolVar(&opts.Overwrite, "overwrite", false, "replace the files that DIR has")
	f.BoolVar(&opts.OverwritePartitions, "overwrite-partitions", false, "replace the partitions for which there are rows")
	f.BoolVar(&opts.AllowEmpty, "allow-empty", false, "let --overwrite go ahead with no rows")
	addDryRunFlag(cmd, &opts.DryRun)
	rows.addSelectionFlags(cmd)
	return cmd
}

func exported(common *nilas.Report, rep *nilas.ExportDirReport) string {
	summary := fmt.Sprintf("%s %s to %s as %s", did(common, "Exported", "Would export"), count(rep.Rows, "row"), rep.Directory, count(rep.FilesAdded, "file"))
	if rep.Partitions > 0 {
		summary += " in " + count(rep.Partitions, "partition")
	}
	summary += " (" + size(rep.Bytes) + ")."
	if rep.FilesRemoved > 0 {
		summary += fmt.Sprintf("\n%s %s.", did(common, "Deleted", "Would delete"), count(rep.FilesRemoved, "old file"))
	}
	if !rep.DryRun {
		summary += fmt.Sprintf("\n  in %s, peak memory %s\n  %s", seconds(rep.Seconds), size(peakMemory()), traffic(rep.IO))
	}
	return summary
}
