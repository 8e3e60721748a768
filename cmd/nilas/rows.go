package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

// rowOutput is where a command that prints rows puts them.
type rowOutput struct {
	*app
	export nilas.ExportOptions
}

func (o *rowOutput) addOutputFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.VarP(textFlag("FILE", &o.export.Path), "output", "o", "write to this file or storage URL, which appears only when complete")
	f.Var(choiceFlag("FORMAT", &o.export.Format, "table", "csv", "jsonl", "parquet", "arrow"), "output-format",
		"table, csv, jsonl, parquet or arrow (default by the extension of -o, else table on a terminal, else csv)")
}

func (o *rowOutput) checkOutput() error {
	if o.json && o.export.Format != "" && o.export.Format != "jsonl" && o.export.Path == "" {
		return fmt.Errorf("--json cannot share stdout with %s: add -o FILE", o.export.Format)
	}
	return nil
}

func (o *rowOutput) writeRows(ctx context.Context, export func(context.Context, nilas.ExportOptions) (nilas.ExportReport, error)) error {
	if o.export.Path == "" {
		if o.export.Writer, o.export.Terminal = o.stdout, o.stdoutTerminal; o.json {
			o.export.Format = "jsonl"
		}
		if out, ok := o.stdout.(output); ok && o.export.Format == "arrow" {
			widenPipe(out.w)
		}
		_, err := export(ctx, o.export)
		return err
	}
	switch rep, err := export(ctx, o.export); {
	case err != nil:
		return err
	case o.json:
		return o.printRowsJSON(rep.Rows)
	case o.stdoutTerminal:
		return o.printf("Wrote %s to %s.\n", count(rep.Rows, "row"), o.export.Path)
	default:
		// No summary is printed, since the path may be stdout itself, as /dev/stdout is.
		return nil
	}
}

func (o *rowOutput) printRowsJSON(rows int64) error {
	rep := nilas.Report{IO: nilas.IO{BytesSpilled: o.meter.Counts().BytesSpilled}}
	o.measure(&rep)
	return o.printJSON(nilas.ExportReport{Rows: rows, Seconds: rep.Seconds, IO: rep.IO}, peak())
}
