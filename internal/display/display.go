// Package display formats numbers, names and commands for people. Text that comes from a table goes through Harmless or
// Quote, so that a terminal shows it and does not act on it.
package display

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"
)

// Count gives "1 row" or "1,200 rows".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Size gives "1.5 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Percent formats a share between 0 and 1, as in "12%". It never rounds to 0% or to 100%.
func Percent(share float64) string {
	switch {
	case share > 0 && share < 0.01:
		return "under 1%"
	case share > 0.99 && share < 1:
		return "over 99%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// Partition undoes the escapes in a partition's path.
func Partition(path string) string {
	if plain, err := url.QueryUnescape(path); err == nil {
		return plain
	}
	return path
}

// Obeyed tells whether a terminal acts on r, or reorders the line for it, instead of showing it.
func Obeyed(r rune) bool {
	return unicode.IsControl(r) || r >= '\u2028' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069'
}

// AppendHarmless appends text with what a terminal would obey, and bytes that are not UTF-8, spelled as escapes.
func AppendHarmless(dst []byte, text string) []byte {
	for len(text) > 0 {
		r, n := utf8.DecodeRuneInString(text)
		if Obeyed(r) || r == utf8.RuneError && n == 1 {
			quoted := strconv.QuoteToASCII(text[:n])
			dst = append(dst, quoted[1:len(quoted)-1]...)
		} else {
			dst = append(dst, text[:n]...)
		}
		text = text[n:]
	}
	return dst
}

// Harmless returns text as AppendHarmless spells it, which is on one line.
func Harmless(text string) string { return string(AppendHarmless(nil, text)) }

// Quote makes text one word for a shell. What a terminal would obey is spelled as escapes, in the shell's $'...' form.
func Quote(text string) string {
	if Harmless(text) == text {
		return shellescape.Quote(text)
	}
	var b strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

// Command spells a nilas command on a table. Its flags are taken as they are.
func Command(verb, table string, flags ...string) string {
	parts := append([]string{"nilas", verb, Quote(table)}, flags...)
	if strings.HasPrefix(table, "-") {
		parts = append(append([]string{"nilas", verb}, flags...), "--", Quote(table))
	}
	return strings.Join(parts, " ")
}
