package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/schema"
)

type scanCommand struct {
	rowOutput
	opts           nilas.ScanOptions
	asOf, split    string
	count, explain bool
}

func newScan(a *app) *cobra.Command {
	c := &scanCommand{rowOutput: rowOutput{app: a}}
	cmd := &cobra.Command{
		Use:   "scan SOURCE",
		Short: "Read the rows of a table, a directory or a file",
		Long: `Read the rows of a SOURCE: a table, its *.metadata.json file, a file, directory, glob or storage URL, or - for stdin.
A filter skips the files, row groups and pages that cannot match. With --json, rows are printed as JSON Lines.`,
		Example: `  nilas scan logs.events --where 'status >= 500' --select ts,host --limit 10
  nilas scan logs.events --as-of 2026-01-02T03:04:05Z -o then.parquet
  nilas scan ./exports --where "day = '2026-01-02'" --count
  nilas splits logs.events --json | jq -c '.splits[0]' | nilas scan --split -`,
		Args: c.check,
		RunE: a.onCatalog(c.run),
	}
	c.addSelectionFlags(cmd)
	f := cmd.Flags()
	f.Var(countFlag(0, func(n int64) { c.opts.Limit = &n }), "limit", "stop after this many rows")
	f.BoolVar(&c.count, "count", false, "print only the number of rows")
	f.BoolVar(&c.explain, "explain", false, "print what is pruned at each level, and no rows")
	f.Var(textFlag("FILE", &c.split), "split", "read just this element of 'nilas splits --json' (- for stdin), with no SOURCE")
	c.addOutputFlags(cmd)
	return cmd
}

// addSelectionFlags adds the flags that scan, splits and export share.
func (c *scanCommand) addSelectionFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.Var(columnsFlag(&c.opts.Select), "select", "columns to read, such as id,address.zip; a table also has _file, _pos and _row_id")
	f.Var(textFlag("FILTER", &c.opts.Where), "where", "read only the rows that match")
	f.Var(snapshotFlag(&c.opts.SnapshotID), "snapshot", "read this snapshot")
	f.Var(textFlag("TIME", &c.asOf), "as-of", "read the table as it was then, such as 2026-01-02T03:04:05Z")
	f.Var(textFlag("NAME", &c.opts.Ref), "ref", "read this branch or tag")
	f.Var(textFlag("NAME", &c.opts.Ref), "branch", "the same as --ref")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		return cmp.Or(atMostOne(cmd, "snapshot", "as-of", "ref"), atMostOne(cmd, "snapshot", "as-of", "branch"), atMostOne(cmd, "ref", "branch"))
	}
	c.addInputFlags(cmd, &c.opts.Input)
}

func (c *scanCommand) check(cmd *cobra.Command, args []string) error {
	writes := c.export.Path != "" || c.export.Format != ""
	switch {
	case c.count && c.explain, (c.count || c.explain) && writes:
		return errors.New("choose one of --count, --explain and writing rows (-o, --output-format)")
	case c.checkOutput() != nil:
		return c.checkOutput()
	case c.split != "" && len(args) > 0:
		return errors.New("a split names its own files: give SOURCE or --split, not both")
	case c.split != "":
		return nil
	}
	return positional(cmd, args)
}

// open prepares the scan that the flags describe.
func (c *scanCommand) open(ctx context.Context, cat *nilas.Catalog, args []string) (*nilas.Scan, error) {
	if err := c.parseAsOf(); err != nil {
		return nil, err
	}
	if c.split == "" {
		return cat.Scan(ctx, args[0], c.opts)
	}
	split, err := c.readSplit()
	if err != nil {
		return nil, fmt.Errorf("--split %s: %w", c.split, err)
	}
	return cat.ScanSplit(split, c.opts)
}

func (c *scanCommand) parseAsOf() (err error) {
	if c.asOf == "" {
		return nil
	}
	if c.opts.AsOf, err = parseTime(c.asOf, c.opts.Input.Timezone); err != nil {
		return usagef("--as-of: %w", err)
	}
	return nil
}

// parseTime reads a date, or a date and a time. Without an offset it is in timezone, a name or an offset.
func parseTime(text, timezone string) (time.Time, error) {
	zone, err := schema.Zone(timezone)
	if err != nil {
		return time.Time{}, err
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil {
			if at.IsZero() { // That would mean no time at all.
				at = at.Add(time.Nanosecond)
			}
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 2026-01-02, '2026-01-02 03:04' or 2026-01-02T03:04:05+01:00", text)
}

func (c *scanCommand) readSplit() (split nilas.Split, err error) {
	from := c.stdin
	if c.split != "-" {
		file, err := os.Open(c.split)
		if err != nil {
			return split, err
		}
		defer file.Close()
		from = file
	}
	data, err := io.ReadAll(asUTF8(from))
	if err != nil {
		return split, err
	}
	err = json.Unmarshal(data, &split)
	return split, err
}

func (c *scanCommand) run(ctx context.Context, cat *nilas.Catalog, args []string) error {
	scan, err := c.open(ctx, cat, args)
	if err != nil {
		return err
	}
	defer scan.Close()
	switch {
	case c.explain:
		return c.printExplanation(ctx, scan)
	case !c.count:
		return c.writeRows(ctx, scan.Export)
	}
	switch rows, err := scan.Count(ctx); {
	case err != nil:
		return err
	case c.json:
		return c.printRowsJSON(rows)
	default:
		return c.printf("%d\n", rows)
	}
}

func (c *scanCommand) printExplanation(ctx context.Context, scan *nilas.Scan) error {
	e, err := scan.Explain(ctx)
	if err != nil {
		return err
	}
	if c.json {
		return c.printJSON(e)
	}
	var b strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&b, "%-13s"+format+"\n", append([]any{label}, args...)...)
	}
	left := func(all, pruned int64) string { return humanize.Comma(all-pruned) + " of " + humanize.Comma(all) }
	if e.Filter != "" {
		line("filter", "%s", e.Filter)
	}
	if e.PathsPruned > 0 {
		line("pruned", "%s", count(e.PathsPruned, "path"))
	}
	if e.SnapshotID == nil {
		line("to read", "%s, %s", count(e.Files, "file"), size(e.Bytes))
		return c.printf("%s", b.String())
	}
	line("snapshot", "%d", *e.SnapshotID)
	line("manifests", "%s", left(e.Manifests, e.ManifestsPruned))
	line("files", "%s (pruned: %d by manifest, %d by partition, %d by statistics)",
		left(e.Files, e.FilesPrunedByManifest+e.FilesPrunedByPartition+e.FilesPrunedByStatistics),
		e.FilesPrunedByManifest, e.FilesPrunedByPartition, e.FilesPrunedByStatistics)
	if e.DeleteFiles > 0 {
		line("delete files", "%s", humanize.Comma(e.DeleteFiles))
	}
	line("row groups", "%s (pruned: %d by statistics, %d by Bloom filter, %d by dictionary)", left(e.RowGroups, e.RowGroupsPruned),
		e.RowGroupsPruned-e.RowGroupsPrunedByBloom-e.RowGroupsPrunedByDictionary, e.RowGroupsPrunedByBloom, e.RowGroupsPrunedByDictionary)
	if e.Pages > 0 {
		line("pages", "%s", left(e.Pages, e.PagesPruned))
	}
	line("to read", "%s, %s", count(e.Rows, "row"), size(e.Bytes))
	return c.printf("%s", b.String())
}
