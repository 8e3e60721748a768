package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
)

type ingestFlags struct {
	nilas.IngestOptions
	overwrite bool
	replace   nilas.OverwriteOptions
}

func newIngest(a *app) *cobra.Command {
	var o ingestFlags
	cmd := &cobra.Command{
		Use:   "ingest TABLE SOURCE...",
		Short: "Load files into a table, creating it if it is missing",
		Long: `Load CSV, JSON, Parquet or Arrow into a table, in one commit. A SOURCE is a file, directory, glob,
s3://, gs:// or abfss:// URL, - for stdin, or another table.

A missing table is created with the inferred columns. On an existing table the flags that define a table
must agree with it. If anything fails, the table stays as it was.

With --commit-every or --commit-rows it keeps reading, and commits as rows arrive. With --offset-column,
a stream that is replayed from an earlier offset adds each row once.

The SOURCE kafka://HOST:PORT/TOPIC is such a stream, and needs neither flag: the table stores the topic's
offsets with each commit. A * in TOPIC matches several, and --config kafka.KEY=VALUE sets TLS and SASL.`,
		Example: `  nilas ingest logs.events events.csv.gz --partition-by 'day(ts)' --sort-by 'service, ts'
  zcat more.jsonl.gz | nilas ingest logs.events - --evolve-schema --rejects bad.jsonl
  nilas ingest web.clicks kafka://localhost:9092/clicks
  tail -F events.jsonl | nilas ingest logs.events - --commit-every 10s --offset-column seq
  nilas ingest logs.events fixed.parquet --overwrite --where "ts >= '2026-01-02' AND ts < '2026-01-03'"`,
		Args:    positional,
		PreRunE: func(_ *cobra.Command, args []string) error { return o.check(args[1:]) },
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, args []string) error {
			if err := checkTableGiven(ctx, cat, "ingest", args[0]); err != nil {
				return err
			}
			return (&loader{app: a, opts: &o.IngestOptions}).load(ctx, args[1:], func(ctx context.Context) (rep nilas.UpsertReport, err error) {
				rep.IngestReport, err = cat.Ingest(ctx, args[0], args[1:], o.IngestOptions)
				return rep, err
			})
		}),
	}
	f := cmd.Flags()
	f.BoolVar(&o.overwrite, "overwrite", false, "replace the table's rows, or with --where those that match")
	f.Var(textFlag("FILTER", &o.replace.Where), "where", "the rows that --overwrite replaces; input outside it is an error")
	f.BoolVar(&o.replace.AllowEmpty, "allow-empty", false, "let --overwrite go ahead with an input that has no rows")
	f.BoolVar(&o.replace.Partitions, "overwrite-partitions", false, "replace the partitions for which the input has rows")
	a.addSourceFlags(cmd, &o.IngestOptions)
	return cmd
}

// addSourceFlags adds those that ingest and upsert share.
func (a *app) addSourceFlags(cmd *cobra.Command, o *nilas.IngestOptions) {
	f := cmd.Flags()
	f.BoolVar(&o.EvolveSchema, "evolve-schema", false, "add the input's unknown columns to the table")
	f.Var(textFlag("COLUMN", &o.Rest), "rest", "keep unknown fields and values that do not fit in this column, as JSON, and load the row")
	f.Var(textFlag("NAME", &o.Branch), "branch", writeBranchUsage)
	f.BoolVar(&o.NoCreate, "no-create", false, "fail if the table is missing")
	f.Var(textFlag("FILE", &o.Rejects), "rejects", "set bad rows aside here, as JSON Lines with their reason, and load the rest")
	f.Var(countFlag(1, func(n int64) { o.MaxRejects = n }), "max-rejects", "fail after all if more rows than this are bad (default 1000)")
	section(cmd, streamFlags, func(f *pflag.FlagSet) {
		addStreamFlags(f, &o.WriteOptions)
		addKafkaFlags(f, &o.Kafka)
	})
	addDryRunFlag(cmd, &o.DryRun)
	addDefinitionFlags(cmd, &o.Definition)
	a.addInputFlags(cmd, &o.Input)
}

func checkSourceFlags(o *nilas.IngestOptions, sources []string) error {
	switch {
	case o.MaxRejects != 0 && o.Rejects == "":
		return usagef("--max-rejects needs --rejects FILE")
	case o.Rejects == "-":
		return usagef("--rejects needs a file; /dev/stderr will do")
	}
	if slices.ContainsFunc(sources, nilas.IsKafka) {
		return checkKafkaFlags(o)
	}
	return checkStreamFlags(o)
}

func (a *app) warnOfRejects(rep *nilas.IngestReport, path string) {
	if rep.RowsRejected > 0 {
		a.console.warn(fmt.Sprintf("set aside %s in %s", count(rep.RowsRejected, "bad row"), path))
	}
}

func (o *ingestFlags) check(sources []string) error {
	switch {
	case o.overwrite && o.replace.Partitions:
		return usagef("give either --overwrite or --overwrite-partitions")
	case o.replace.Where != "" && !o.overwrite:
		return usagef("--where says which rows --overwrite replaces; to load only some rows, pipe 'nilas scan SOURCE --where ...' into ingest")
	case o.replace.AllowEmpty && !o.overwrite:
		return usagef("--allow-empty needs --overwrite")
	case o.overwrite || o.replace.Partitions:
		o.Overwrite = &o.replace
	}
	return checkSourceFlags(&o.IngestOptions, sources)
}

// checkTableGiven catches "nilas ingest *.csv", which would load all files but the first into a table named
// after it.
func checkTableGiven(ctx context.Context, cat *nilas.Catalog, command, name string) error {
	if info, _ := os.Stat(name); info == nil || info.IsDir() || !strings.Contains(name, ".") {
		return nil
	}
	if _, err := cat.Table(ctx, name); errors.Is(err, nilas.ErrNotFound) || strings.Contains(name, "/") {
		return usagef("%s is a file, but the first argument is the table: nilas %s TABLE %[1]s", name, command)
	}
	return nil
}

// describeTableChanges has a line for a new table, and one for new columns.
func describeTableChanges(rep *nilas.IngestReport) (lines []string) {
	if rep.Created {
		lines = append(lines, describeNew(&rep.Report, *rep.Definition))
	}
	if len(rep.ColumnsAdded) > 0 {
		lines = append(lines, fmt.Sprintf("%s %s: %s", did(&rep.Report, "Added", "Would add"),
			count(len(rep.ColumnsAdded), "column"), strings.Join(rep.ColumnsAdded, ", ")))
	}
	return lines
}

func describeIngest(rep *nilas.IngestReport) string {
	line := fmt.Sprintf("%s %s to %s in %s", did(&rep.Report, "Added", "Would add"), count(rep.RowsAdded, "row"), rep.Table, count(rep.FilesAdded, "file"))
	if rep.FilesRemoved > 0 {
		line += fmt.Sprintf(", replacing %s in %s", count(rep.RowsRemoved, "row"), count(rep.FilesRemoved, "file"))
	}
	return strings.Join(append(describeTableChanges(rep), line), "\n")
}
