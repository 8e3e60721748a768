package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// The spellings come in families, so that a column mostly stays within one.
var (
	fieldFamilies = [][]string{
		{"1", "-7", "1.5", "1.234", "1,234", "1,5", "1.234,5", "1,234,567", "1.234.567", "007", "9007199254740993", "NaN", "1e3", "-0", " 2", "(1)", ""},
		{"2024-01-31", "2024-01-31 10:00", "2024-01-31T10:00Z", "01/02/2024", "13/02/2024", "02/13/2024", "01/01/2024", "2024.1.5", "2024-01-31 10:00:00.123456789", ""},
		{"true", "1", "yes", "x", " ", "", "inf"},
	}
	valueFamilies = [][]string{
		{"1", "1.5", "1.234", "1e400", "9007199254740993", "NaN", `"NaN"`, `"1"`, `"1,5"`, `""`, "true", "null"},
		{`"2024-01-31"`, `"2024-01-31 10:00"`, `"01/02/2024"`, `"13/02/2024"`, `""`, `" "`, `"x"`, "20240131", "null"},
		{"{}", `{"a":1}`, `{"A":0.5}`, `{"a":1,"A":2}`, `{"b":{"c":null}}`, `{"b":{"c":[]}}`, "[]", "[1]", `["x"]`, "[[]]", "[{}]", `"{}"`, `""`, "1", "null"},
	}
)

func TestASampleGivesWhatASurveyGives(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		name, families, header := "in.jsonl", valueFamilies, ""
		before, between, after := `{"p":`, `,"q":`, "}\n"
		if delimiter := rapid.SampledFrom([]string{"", "", ",", ";", "\t"}).Draw(r, "delimiter"); delimiter != "" {
			name, families, header = "in.csv", fieldFamilies, "p"+delimiter+"q\n"
			before, between, after = `"`, `"`+delimiter+`"`, "\"\n"
		}
		column := func() *rapid.Generator[string] {
			return rapid.SampledFrom(rapid.SliceOfN(rapid.SampledFrom(rapid.SampledFrom(families).Draw(r, "family")), 1, 3).Draw(r, "values"))
		}
		p, q := column(), column()
		var text strings.Builder
		for range rapid.IntRange(2, 8).Draw(r, "rows") {
			text.WriteString(before + p.Draw(r, "p") + between + q.Draw(r, "q") + after)
		}
		c := config(t, files{name: header + text.String()}, Options{})
		surveyed, sampled := open(t, c), open(t, c)
		require.NoError(r, surveyed.Survey(t.Context()))
		want, wantErr := create(t, surveyed, "")
		sampled.buffers = &textio.Buffers{Size: 32, Limit: smallBudget}
		got, err := create(t, sampled, "")
		if got.retried = false; wantErr != nil {
			require.EqualError(r, err, wantErr.Error(), text.String())
			return
		}
		require.NoError(r, err, text.String())
		require.Equal(r, want, got, text.String())
	})
}
