package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas/internal/schema"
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

// periodFlag reads a duration that must not be zero.
func periodFlag(to *time.Duration) parsedFlag {
	return parsedFlag{"DURATION", func(text string) error {
		if err := durationFlag(to).Set(text); err != nil || *to == 0 {
			return errors.New("want a duration above zero, such as 500ms, 10s or 5m")
		}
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

// renameFlag collects repeated OLD=NEW. OLD may be empty, and may hold equals signs.
func renameFlag(to *map[string]string) parsedFlag {
	return parsedFlag{"OLD=NEW", func(text string) error {
		at := strings.LastIndexByte(text, '=')
		if at < 0 {
			return errors.New("want OLD=NEW, such as Name=full_name or '#3=city'")
		}
		if *to == nil {
			*to = map[string]string{}
		}
		from, name := unquoteName(text[:at]), unquoteName(text[at+1:])
		if earlier, twice := (*to)[from]; twice && earlier != name {
			return fmt.Errorf("%q is renamed to %q already", from, earlier)
		}
		(*to)[from] = name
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

// choiceFlag reads one of some lower-case words, in any letter case.
func choiceFlag(placeholder string, to *string, choices ...string) parsedFlag {
	return parsedFlag{placeholder, func(text string) error {
		if *to = strings.ToLower(text); !slices.Contains(choices, *to) {
			return errors.New("want " + either(choices))
		}
		return nil
	}}
}

func formatVersionFlag(to *int) parsedFlag {
	return parsedFlag{"N", func(text string) error {
		if *to, _ = strconv.Atoi(text); *to != 2 && *to != 3 {
			return errors.New("want 2 or 3")
		}
		return nil
	}}
}

func zoneFlag(to *string) parsedFlag {
	return parsedFlag{"ZONE", func(text string) error {
		if _, err := schema.Zone(text); err != nil {
			return errors.New("want a name such as Europe/Oslo, or an offset such as +01:00")
		}
		*to = text
		return nil
	}}
}

// columnsFlag reads a list of columns or fields, and leaves their quotes on.
func columnsFlag(columns *[]string) parsedFlag {
	return parsedFlag{"COLUMNS", func(text string) error {
		names := splitColumns(text)
		if *columns = append(*columns, names...); slices.Contains(names, "") {
			return errors.New("a column's name is missing")
		}
		return nil
	}}
}

// namesFlag reads a list of top-level columns, and takes their quotes off.
func namesFlag(names *[]string) parsedFlag {
	return parsedFlag{"COLUMNS", func(text string) error {
		var quoted []string
		err := columnsFlag(&quoted).Set(text)
		for _, name := range quoted {
			*names = append(*names, unquoteName(name))
		}
		return err
	}}
}

func unquoteName(name string) string {
	if n := len(name); n >= 2 && name[0] == name[n-1] && strings.Contains("\"`", name[:1]) {
		return strings.ReplaceAll(name[1:n-1], name[:1]+name[:1], name[:1])
	}
	return name
}

func snapshotFlag(snapshot **int64) parsedFlag {
	return parsedFlag{"ID", func(text string) error {
		id, err := strconv.ParseInt(text, 10, 64)
		if *snapshot = &id; err != nil {
			return errors.New("want a snapshot's id, a whole number")
		}
		return nil
	}}
}

// splitColumns cuts a list at the commas that are outside quotes.
func splitColumns(list string) (names []string) {
	var quote rune
	start := 0
	for i, r := range list + "," {
		switch {
		case r == ',' && (quote == 0 || i == len(list)):
			names, start = append(names, strings.TrimSpace(list[start:i])), i+1
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '`'):
			quote = r
		}
	}
	return names
}

func addDryRunFlag(cmd *cobra.Command, to *bool) {
	cmd.Flags().BoolVar(to, "dry-run", false, "show what would change, and change nothing")
}
