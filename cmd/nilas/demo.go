package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/demodata"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	demoTable   = "demo.telemetry"
	demoFilter  = "service = 'billing' AND status >= 500"
	demoCommits = 40
	// demoMark is the comment by which a later run knows that the table is the demo's to replace.
	demoMark = "Made by nilas demo, and replaced by its next run"
)

// demo is one run of the demo, and what it measured.
type demo struct {
	nilas.Report
	// Commits counts the commits that loaded the table.
	Commits int64 `json:"commits"`
	// Filter is the filter of the query.
	Filter string `json:"filter"`
	// Compaction is the report of the compaction.
	Compaction nilas.Report `json:"compaction"`
	// Before and After say what the query cost before and after the compaction.
	Before demoQuery `json:"before"`
	After  demoQuery `json:"after"`

	app   *app
	table *nilas.Table
}

// demoQuery is what the same query cost on one version of the table.
type demoQuery struct {
	// Pruning says what the query skipped.
	Pruning nilas.Explanation `json:"pruning"`
	// Rows counts the rows that matched.
	Rows int64 `json:"rows"`
	// DataGets, BytesRead and Seconds are the query's reads of data files, their size, and its time.
	DataGets  int64   `json:"data_gets"`
	BytesRead int64   `json:"bytes_read"`
	Seconds   float64 `json:"seconds"`
}

func newDemo(a *app) *cobra.Command {
	rows := int64(1_000_000)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See the main job on generated data",
		Long: `Generate request logs, ingest them into ` + demoTable + ` as many small commits, compact them, and show
what a query costs before and after. A second run replaces the table of the first.`,
		Example: `  nilas demo
  nilas demo --rows 5000000 --memory 256MiB`,
		Args: positional,
		RunE: a.onCatalog(func(ctx context.Context, cat *nilas.Catalog, _ []string) error {
			d := &demo{app: a, Filter: demoFilter, Report: nilas.Report{Table: demoTable, RowsAdded: rows}}
			if err := d.create(ctx, cat); err != nil {
				return err
			}
			if err := d.run(ctx); errors.Is(err, errClosedPipe) {
				return err
			} else if err != nil {
				return fmt.Errorf("the demo is %w, and its next run starts afresh: %w", nilas.ErrPartlyDone, err)
			}
			if a.json {
				return a.changed(&d.Report, d, "")
			}
			return a.printf("\n%s\n%s", d.comparison(), d.nextSteps())
		}),
	}
	cmd.Flags().Var(countFlag(1, func(n int64) { rows = n }), "rows", "how many rows to generate (default 1000000)")
	return cmd
}

// create makes the table anew, but never over one that the demo did not make.
func (d *demo) create(ctx context.Context, cat *nilas.Catalog) error {
	old, err := cat.Table(ctx, demoTable)
	switch {
	case err == nil && old.Definition().Properties["comment"] != demoMark:
		return fmt.Errorf("table %s exists and was not made by the demo: run the demo in another --warehouse", demoTable)
	case err == nil:
		_, err = cat.Drop(ctx, demoTable, nilas.DropOptions{Purge: true})
	}
	if err != nil && !errors.Is(err, nilas.ErrNotFound) {
		return err
	}
	d.table, _, err = cat.CreateTable(ctx, demoTable, nilas.CreateOptions{Definition: nilas.Definition{
		Schema: demodata.Columns, SortBy: demodata.SortBy, Properties: map[string]string{"comment": demoMark},
	}})
	return err
}

func (d *demo) run(ctx context.Context) (err error) {
	if err := d.ingest(ctx); err != nil {
		return err
	}
	if d.Before, err = d.query(ctx); err != nil {
		return err
	}
	if err := d.compact(ctx); err != nil {
		return err
	}
	d.After, err = d.query(ctx)
	return err
}

// tell narrates as the work goes on, unless the output is JSON.
func (d *demo) tell(format string, args ...any) error {
	if d.app.json {
		return nil
	}
	return d.app.printf(format+"\n", args...)
}

// ingest commits one stretch of a day after another, as a stream would.
func (d *demo) ingest(ctx context.Context) error {
	d.Commits = min(demoCommits, d.RowsAdded)
	err := d.tell("1. Ingesting %s of request logs into %s in %s, sorted by %s", count(d.RowsAdded, "row"), demoTable, count(d.Commits, "commit"), demodata.SortBy)
	if err != nil {
		return err
	}
	began, day, span := time.Now(), time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC), 24*time.Hour/time.Duration(d.Commits)
	var written int64
	for i := range d.Commits {
		rows := (d.RowsAdded + i) / d.Commits // these add up to the total
		reader := demodata.NewReader(demodata.Options{Rows: rows, Seed: uint64(i), Start: day.Add(time.Duration(i) * span), Span: span})
		rep, err := d.table.Append(ctx, reader, nilas.WriteOptions{})
		if err != nil {
			return err
		}
		d.add(rep)
		written += rep.IO.BytesWritten
	}
	return d.tell("   %s, %s in %s", count(d.FilesAdded, "file"), size(written), seconds(time.Since(began).Seconds()))
}

func (d *demo) compact(ctx context.Context) error {
	if err := d.tell("2. Compacting with the streaming merge"); err != nil {
		return err
	}
	plan, err := d.table.PlanCompaction(ctx, nilas.CompactOptions{})
	if err != nil {
		return err
	}
	rep, err := plan.Run(ctx)
	if err != nil {
		return err
	}
	if d.Compaction = rep; rep.NothingToDo != "" {
		return d.tell("   nothing to do: %s", rep.NothingToDo)
	}
	d.add(rep)
	return d.tell("   %s into %s in %s\n   %s\n   peak memory so far %s of the %s allowed", count(rep.FilesRemoved, "file"), count(rep.FilesAdded, "file"),
		seconds(rep.Seconds), traffic(rep.IO), size(peakMemory()), size(d.app.memory))
}

func (d *demo) add(step nilas.Report) {
	d.SnapshotID = step.SnapshotID
	d.FilesAdded += step.FilesAdded
	d.FilesRemoved += step.FilesRemoved
	d.IO.BytesSpilled += step.IO.BytesSpilled
}

func (d *demo) query(ctx context.Context) (q demoQuery, err error) {
	scan, err := d.table.Scan(nilas.ScanOptions{Where: demoFilter})
	if err != nil {
		return q, err
	}
	if q.Pruning, err = scan.Explain(ctx); err != nil {
		return q, err
	}
	ctx, meter := store.Measure(ctx)
	began := time.Now()
	for batch, err := range scan.Batches(ctx) {
		if err != nil {
			return q, err
		}
		q.Rows += batch.NumRows()
	}
	q.Seconds, q.DataGets, q.BytesRead = time.Since(began).Seconds(), meter.Counts().DataGets, meter.Counts().BytesRead
	return q, nil
}

func (d *demo) comparison() string {
	var b strings.Builder
	fmt.Fprintf(&b, "The query %s, before and after:\n\n", demoFilter)
	w := tabwriter.NewWriter(&b, 0, 0, 3, ' ', tabwriter.AlignRight)
	row := func(label string, value func(demoQuery) string) {
		fmt.Fprintf(w, "%-26s\t%s\t%s\t\n", label, value(d.Before), value(d.After))
	}
	fmt.Fprint(w, "\tbefore\tafter\t\n")
	row("data files", func(q demoQuery) string { return humanize.Comma(q.Pruning.Files) })
	row("rows left after pruning", func(q demoQuery) string { return humanize.Comma(q.Pruning.Rows) })
	row("data GETs", func(q demoQuery) string { return humanize.Comma(q.DataGets) })
	row("bytes read", func(q demoQuery) string { return size(q.BytesRead) })
	row("time", func(q demoQuery) string { return fmt.Sprintf("%.0f ms", 1000*q.Seconds) })
	row("rows found", func(q demoQuery) string { return humanize.Comma(q.Rows) })
	_ = w.Flush() // into memory
	return b.String()
}

func (d *demo) nextSteps() string {
	command := "nilas"
	if d.app.warehouse != "" {
		command += " --warehouse " + display.Quote(d.app.warehouse)
	} else if d.app.catalog != "" {
		command += " --catalog " + display.Quote(d.app.catalog)
	}
	return fmt.Sprintf(`It is an ordinary Iceberg table, in %s. Next, try:

  %[2]s scan %[3]s --where "%[4]s" --select ts,host,status,message --limit 5
  %[2]s scan %[3]s --where "%[4]s" --explain
  %[2]s ingest my.table my.csv --sort-by COLUMN
  %[2]s drop %[3]s --purge
`, d.table.Location(), command, demoTable, demoFilter)
}
