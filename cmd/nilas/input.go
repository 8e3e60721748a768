package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas"
)

// addInputFlags adds the flags of every command that reads plain files.
func (a *app) addInputFlags(cmd *cobra.Command, in *nilas.InputOptions) {
	in.Stdin = a.stdin
	section(cmd, inputFlags, func(f *pflag.FlagSet) { addFormatFlags(f, in) })
}

func addFormatFlags(f *pflag.FlagSet, in *nilas.InputOptions) {
	f.Var(inputFormatFlag(&in.Format), "input-format", "csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)")
	f.StringVar(&in.Delimiter, "delimiter", "", "`CHAR` between CSV fields (default detected)")
	f.StringVar(&in.Quote, "quote", "", "`CHAR` around CSV fields (default \")")
	f.StringVar(&in.Escape, "escape", "", "`CHAR` that escapes a quote in CSV, such as a backslash (default: the quote is doubled)")
	f.BoolVar(&in.NoHeader, "no-header", false, "the first CSV row is data")
	f.Var(countFlag(0, func(n int64) { in.SkipRows = new(int(n)) }), "skip-rows", "lines above the CSV header (default detected)")
	f.BoolVar(&in.KeepEmptyRows, "keep-empty-rows", false, "read CSV rows without any value as rows of nulls")
	f.Var(choiceFlag("ACTION", &in.Totals, "skip", "keep"), "totals", "skip or keep a last CSV row that looks like totals (default an error)")
	f.Var(namesFlag(&in.ByValue), "by-value", "number columns that take any spelling of a number, such as 007 for 7")
	f.StringArrayVar(&in.Null, "null", nil, "`TEXT` that stands for null; repeatable")
	f.StringVar(&in.Encoding, "encoding", "", "`CHARSET` of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)")
	f.StringVar(&in.DecimalSeparator, "decimal-separator", "", "`CHAR` before a number's fraction: . or , (default detected)")
	f.StringVar(&in.DateFormat, "date-format", "", "`FORMAT` of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y")
	f.BoolVar(&in.TruncateNanos, "truncate-nanos", false, "cut nanoseconds to microseconds")
	f.Var(renameFlag(&in.Rename), "rename", "give an input column another name; #3 is the third column; repeatable")
	f.Var(namesFlag(&in.Ignore), "ignore", "input columns to leave out")
	f.BoolVar(&in.UnsafePlainFiles, "unsafe-plain-files", false, unsafePlainFilesUsage)
	f.Var(zoneFlag(&in.Timezone), "timezone", "zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)")
}

// inputFormatFlag reads a format's name, or another extension that its files have.
func inputFormatFlag(to *string) parsedFlag {
	extensions := map[string]string{"tab": "tsv", "ndjson": "jsonl", "pq": "parquet", "arrows": "arrow", "feather": "arrow", "ipc": "arrow"}
	choice := choiceFlag("FORMAT", to, "csv", "tsv", "jsonl", "json", "parquet", "arrow", "debezium-json")
	return parsedFlag{"FORMAT", func(text string) error {
		text = strings.ToLower(text)
		return choice.Set(cmp.Or(extensions[text], text))
	}}
}
