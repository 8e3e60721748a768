package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas"
)

// parsedFlag is a flag without a default, whose text goes to a function.
type parsedFlag struct {
	placeholder string
	parse       func(string) error
}

func (f parsedFlag) Set(text string) error { return f.parse(text) }
func (f parsedFlag) Type() string          { return f.placeholder }
func (parsedFlag) String() string          { return "" }

// sizeFlag reads 512MiB, 512MB or plain bytes.
func sizeFlag(to *int64) parsedFlag {
	return parsedFlag{"SIZE", func(text string) error {
		n, err := humanize.ParseBytes(text)
		if err != nil || n == 0 || n > math.MaxInt64 {
			return errors.New("want a size such as 512MiB, 512MB or a number of bytes")
		}
		*to = int64(n)
		return nil
	}}
}

// durationFlag reads 30s, 5m, 12h or 7d.
func durationFlag(to *time.Duration) parsedFlag {
	return parsedFlag{"DURATION", func(text string) error {
		hours, days := strings.CutSuffix(text, "d")
		unit := time.Duration(1)
		if days {
			text, unit = hours+"h", 24
		}
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 || d > math.MaxInt64/unit || days && strings.ContainsAny(hours, "hms") {
			return errors.New("want a duration such as 30s, 5m, 12h or 7d")
		}
		*to = time.Duration(int64(d) * int64(unit))
		return nil
	}}
}

// pairsFlag collects repeated K=V. Commas and further equals signs belong to the value.
func pairsFlag(to *map[string]string) parsedFlag {
	return parsedFlag{"K=V", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			return errors.New("want key=value")
		}
		if *to == nil {
			*to = map[string]string{}
		}
		(*to)[key] = value
		return nil
	}}
}

// countFlag reads a whole number that is no less than least.
func countFlag(least int64, set func(int64)) parsedFlag {
	return parsedFlag{"N", func(text string) error {
		n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
		if err != nil || n < least {
			return fmt.Errorf("want a whole number, %d or more", least)
		}
		set(n)
		return nil
	}}
}

// textFlag reads text that must not be empty, as it is when a script's variable is unset. That matters
// most for a filter, where nothing would mean every row.
func textFlag(placeholder string, to *string) parsedFlag {
	return parsedFlag{placeholder, func(text string) error {
		if strings.TrimSpace(text) == "" {
			return errors.New("it must not be empty")
		}
		*to = text
		return nil
	}}
}

// positional requires the arguments that the command's Use line names: "tag TABLE NAME", "ingest TABLE
// SOURCE..." or "tables [NAMESPACE]".
func positional(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing: nilas %s", strings.TrimSuffix(names[len(args)], "..."), cmd.Use)
	case len(args) > len(names) && !strings.Contains(cmd.Use, "..."):
		return fmt.Errorf("unexpected argument %q: nilas %s (quote a value that holds spaces)", args[len(names)], cmd.Use)
	}
	return nil
}

func addDryRunFlag(cmd *cobra.Command, to *bool) {
	cmd.Flags().BoolVar(to, "dry-run", false, "show what would change, and change nothing")
}

// addInputFlags adds the flags of every command that reads plain files.
func (a *app) addInputFlags(cmd *cobra.Command, in *nilas.InputOptions) {
	in.Stdin = a.stdin
	f := cmd.Flags()
	f.StringVar(&in.Format, "input-format", "", "`FORMAT` of the input: csv, tsv, jsonl, json, parquet or arrow (default detected)")
	f.StringVar(&in.Delimiter, "delimiter", "", "`CHAR` between CSV fields (default detected)")
	f.StringVar(&in.Quote, "quote", "", "`CHAR` around CSV fields (default \")")
	f.BoolVar(&in.NoHeader, "no-header", false, "the first CSV row is data")
	f.Var(countFlag(0, func(n int64) { in.SkipRows = new(int(n)) }), "skip-rows", "lines above the CSV header (default detected)")
	f.BoolVar(&in.KeepEmptyRows, "keep-empty-rows", false, "read CSV rows without any value as rows of nulls")
	f.StringArrayVar(&in.Null, "null", nil, "`TEXT` that stands for null; repeatable")
	f.StringVar(&in.Encoding, "encoding", "", "`CHARSET` of text input, such as windows-1252 (default detected)")
	f.StringVar(&in.DecimalSeparator, "decimal-separator", "", "`CHAR` before a number's fraction: . or , (default detected)")
	f.StringVar(&in.DateFormat, "date-format", "", "`FORMAT` of dates, where the data does not settle it")
	f.StringVar(&in.Timezone, "timezone", "", "`ZONE` of times without an offset, such as Europe/Oslo (default UTC)")
}
