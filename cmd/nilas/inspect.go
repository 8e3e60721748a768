package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/display"
)

func newInspect(a *app) *cobra.Command {
	var html string
	cmd := &cobra.Command{
		Use:   "inspect TABLE [files|manifests|snapshots|refs|partitions]",
		Short: "Show a table's columns, its health and the command that would help, or list its parts",
		Long: `Show a table's columns and properties, its health and the command that would help, or list its parts.
It reads the metadata, and no data file.`,
		Example: `  nilas inspect logs.events
  nilas inspect logs.events --html events.html
  nilas inspect logs.events partitions --json`,
		Args: cobra.MatchAll(positional, func(_ *cobra.Command, args []string) error {
			switch {
			case html == "-" && a.json:
				return errors.New("--html - and --json both write to stdout: give --html a file")
			case len(args) == 1:
				return nil
			case topics[args[1]] == nil:
				return fmt.Errorf("unknown topic %q: choose files, manifests, snapshots, refs or partitions", args[1])
			case html != "":
				return fmt.Errorf("--html draws the whole table: leave out %q", args[1])
			}
			return nil
		}),
		RunE: a.onTable(func(ctx context.Context, t *nilas.Table, args []string) error {
			if len(args) > 0 {
				return topics[args[0]](ctx, a, t)
			}
			h, err := t.Inspect(ctx)
			if err != nil {
				return err
			}
			a.nameCatalog(h)
			if html == "-" {
				return h.WriteHTML(a.stdout)
			} else if html != "" {
				if err := savePage(h, html); err != nil {
					return err
				}
			}
			if a.json {
				var cost nilas.Report
				a.measure(&cost)
				return a.printJSON(h, inspectKeys{shownDefinition(t), cost.Seconds, cost.IO}, peak())
			}
			return a.printf("%s", healthSummary(h, shownDefinition(t)))
		}),
	}
	cmd.Flags().Var(textFlag("FILE", &html), "html", "also write a page with pictures; - for stdout")
	a.addBranchFlag(cmd)
	return cmd
}

// nameCatalog makes suggested commands work where they are pasted. It leaves out --config, which may hold a secret.
func (a *app) nameCatalog(h *nilas.Health) {
	prefix := "nilas"
	if a.warehouse != "" && a.warehouse != a.getenv("NILAS_WAREHOUSE") {
		prefix += " --warehouse " + display.Quote(a.warehouse)
	}
	if a.catalog != "" && a.catalog != a.getenv("NILAS_CATALOG") {
		prefix += " --catalog " + display.Quote(a.catalog)
	}
	for i, f := range h.Findings {
		if rest, ok := strings.CutPrefix(f.Command, "nilas"); ok {
			h.Findings[i].Command = prefix + rest
		}
	}
}

func savePage(h *nilas.Health, path string) error {
	var page bytes.Buffer
	if err := h.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}

// longestValue keeps the state that writers store in properties from filling the screen.
const longestValue = 60

func healthSummary(h *nilas.Health, def nilas.Definition) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s in %s, %s\n", display.Harmless(h.Table), count(h.Rows, "row"), count(h.DataFiles, "data file"), size(h.DataBytes))
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	line := func(label, format string, args ...any) {
		fmt.Fprintf(w, "  %s\t%s\n", label, display.Harmless(fmt.Sprintf(format, args...)))
	}
	line("Location", "%s, in format version %d", h.Location, def.FormatVersion)
	line("Columns", "%s", def.Schema)
	if def.Key != "" {
		line("Key", "%s", def.Key)
	}
	if def.SortBy != "" {
		line("Sorted by", "%s", def.SortBy)
	}
	if def.ClusterBy != "" {
		line("Clustered by", "%s", def.ClusterBy)
	}
	label := "Properties"
	for _, key := range slices.Sorted(maps.Keys(def.Properties)) {
		value := def.Properties[key]
		if len(value) > longestValue {
			value = strings.ToValidUTF8(value[:longestValue], "") + "… (--json has all)"
		}
		line(label, "%s=%s", key, value)
		label = ""
	}
	if h.DataFiles > 0 {
		line("File sizes", "%s to %s, median %s; %s small against the target of %s",
			size(h.MinFileSize), size(h.MaxFileSize), size(h.MedianFileSize), humanize.Comma(h.SmallFiles), size(h.TargetFileSize))
	}
	if h.PartitionBy != "" {
		line("Partitions", "%s, by %s", humanize.Comma(int64(h.Partitions)), h.PartitionBy)
	}
	switch {
	case h.ClusterBy != "":
		line("Unclustered", "%s", count(h.UnclusteredFiles, "file"))
		label = "Lookups"
		for _, column := range slices.Sorted(maps.Keys(h.LookupFiles)) {
			line(label, "by %s open up to %s of a partition", column, count(h.LookupFiles[column], "file"))
			label = ""
		}
	case h.SortBy == "":
		line("Overlap", "the table has no sort order")
	case h.OverlapDepth > 0:
		line("Overlap", "depth %d: a lookup by %s reads up to %s of a partition", h.OverlapDepth, h.SortBy, count(h.OverlapDepth, "run"))
	case h.DataFiles > 0:
		line("Overlap", "unknown: the bounds of %s do not tell files apart", h.SortBy)
	}
	switch {
	case h.DeleteFiles == 0:
		line("Deleted rows", "none")
	case h.EqualityDeletes > 0:
		line("Deleted rows", "%s, if each equality delete strikes one row; %s", display.Percent(h.DeletedShare), count(h.DeleteFiles, "delete file"))
	default:
		line("Deleted rows", "%s (%s), in %s", display.Percent(h.DeletedShare), count(h.DeletedRows, "row"), count(h.DeleteFiles, "delete file"))
	}
	line("Manifests", "%s, %s", humanize.Comma(int64(h.Manifests)), size(h.ManifestBytes))
	if h.Snapshots == 0 {
		line("Snapshots", "none")
	} else {
		line("Snapshots", "%s, the oldest from %s", humanize.Comma(int64(h.Snapshots)), h.OldestSnapshot.Format(time.RFC3339))
	}
	for _, s := range h.Streams {
		line("Offsets", "%s", offsetsSummary(s))
	}
	_ = w.Flush() // into memory

	if len(h.Findings) == 0 {
		b.WriteString("\nThe table is healthy: there is nothing to do.\n")
	}
	for _, f := range h.Findings {
		if fmt.Fprintf(&b, "\n%s\n", display.Harmless(f.Text)); f.Command != "" {
			fmt.Fprintf(&b, "  %s\n", f.Command)
		}
	}
	return b.String()
}

func offsetsSummary(s nilas.StreamInfo) string {
	const shown = 16
	if len(s.OffsetBy) == 0 {
		return fmt.Sprintf("%s up to %d", s.OffsetColumn, s.Offsets[""])
	}
	// Shorter names come first, which puts numbers in order.
	parts := slices.SortedFunc(maps.Keys(s.Offsets), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	for i, part := range parts {
		parts[i] = fmt.Sprintf("%s=%d", part, s.Offsets[part])
	}
	if len(parts) > shown {
		parts = append(parts[:shown], fmt.Sprintf("and %d more (--json has all)", len(parts)-shown))
	}
	return fmt.Sprintf("%s by %s: %s", s.OffsetColumn, strings.Join(s.OffsetBy, "/"), strings.Join(parts, ", "))
}
