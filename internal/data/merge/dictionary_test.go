package merge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
)

// pages spells out a column of a file: D for a dictionary, i for a page of indices, p for a PLAIN one,
// and | between row groups.
func (tb *table) pages(f *merge.File, column int) string {
	r := tb.open(f)
	var groups []string
	for g := range r.NumRowGroups() {
		pages, err := r.RowGroup(g).GetColumnPageReader(column)
		require.NoError(tb.t, err)
		kinds := ""
		for pages.Next() {
			switch p := pages.Page(); {
			case p.Type() == file.PageTypeDictionaryPage:
				kinds += "D"
			case parquet.Encoding(p.Encoding()) == parquet.Encodings.RLEDict:
				kinds += "i"
			default:
				kinds += "p"
			}
		}
		require.NoError(tb.t, pages.Err())
		groups = append(groups, kinds)
	}
	return strings.Join(groups, "|")
}

func withDictionary(size, pageRows int) iceberg.Properties {
	return iceberg.Properties{"write.parquet.dict-size-bytes": fmt.Sprint(size), "write.parquet.page-row-limit": fmt.Sprint(pageRows)}
}

func word(n int) schema.Value { return schema.Value(fmt.Sprintf("word%04d", n)) }

// Each input keeps its dictionary, loses it half-way or never has one, while the output's overflows at
// every entry in turn: in a page, at its end, after nulls and inside a list.
func TestDictionariesOverflowAtEveryPoint(t *testing.T) {
	tb := newTable(t, "k long, s string, t list<long>, u double not null", "k", nil)
	var (
		inputs []*merge.File
		all    []rowtest.Row
	)
	for i, input := range []struct {
		size  int
		pages string
	}{{1 << 20, "^Di+$"}, {60, "^Di+p+$"}, {1, "^p+$"}} {
		rows := makeRows(60, func(n int) rowtest.Row {
			row := rowtest.Row{long(3*n + i), word(n/5 + i), rowtest.Row{long(n / 4), nil, long(n/4 + 1)}, schema.DoubleValue(nil, float64(n/3))}
			if n%7 == 6 {
				row[1], row[2] = nil, rowtest.Row{}
			}
			return row
		})
		tb.set(withDictionary(input.size, 8))
		f := tb.write(rows)
		require.Regexp(t, input.pages, tb.pages(f[0], 1))
		inputs, all = append(inputs, f...), append(all, rows...)
	}
	shapes := map[string]bool{}
	for size := 4; size < 190; size += 4 {
		tb.set(withDictionary(size, 16))
		outputs, _, _ := tb.merge(inputs)
		tb.requireRows(all, outputs)
		for column := range 4 {
			require.Regexp(t, "^(Di+)?p*$", tb.pages(outputs[0], column))
		}
		shapes[tb.pages(outputs[0], 1)] = true
	}
	require.Greater(t, len(shapes), 10)
}

func TestAFirstPageThatLosesItsDictionaryIsNoLargerThanOthers(t *testing.T) {
	tb := newTable(t, "k long, v binary", "k", iceberg.Properties{"write.parquet.page-size-bytes": "10000"})
	require.Equal(t, "pppp", tb.pages(tb.write(blobs(40, func(int) int { return 1000 }))[0], 1))
}

func TestEachRowGroupHasItsOwnDictionary(t *testing.T) {
	tb := newTable(t, "k long, s string", "k", nil)
	rows := makeRows(300, func(n int) rowtest.Row {
		if n >= 100 && n < 200 {
			return rowtest.Row{long(n), word(n)}
		}
		return rowtest.Row{long(n), word(n % 3)}
	})
	inputs := tb.write(rows)
	tb.set(iceberg.Properties{"write.target-row-num-per-file": "100"})
	outputs, _, _ := tb.merge(inputs)
	tb.requireRows(rows, outputs)
	require.Equal(t, []string{"Di", "p", "Di"}, []string{tb.pages(outputs[0], 1), tb.pages(outputs[1], 1), tb.pages(outputs[2], 1)})
}

func TestADictionaryIsKeptOnlyWhileItPays(t *testing.T) {
	for name, c := range map[string]struct {
		value func(n int) any
		pages string
	}{
		"few values":            {func(n int) any { return word(n % 10) }, "Diiii"},
		"distinct values":       {func(n int) any { return word(n) }, "pppp"},
		"distinct later":        {func(n int) any { return word(max(n, 2000)) }, "Diipp"},
		"only nulls":            {func(int) any { return nil }, "Diiii"},
		"only the empty string": {func(int) any { return schema.Value{} }, "Diiii"},
		"one larger than the dictionary": {func(n int) any {
			return schema.Value(strings.Repeat("x", map[bool]int{true: 1 << 17}[n == 2500]))
		}, "Diippp"},
	} {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t, "k long, s string", "k", withDictionary(1<<16, 2000))
			rows := makeRows(8000, func(n int) rowtest.Row { return rowtest.Row{long(n), c.value(n)} })
			inputs := tb.write(rows)
			outputs, _, _ := tb.merge(inputs)
			tb.requireRows(rows, outputs)
			require.Equal(t, c.pages, tb.pages(inputs[0], 1))
			require.Equal(t, c.pages, tb.pages(outputs[0], 1))
		})
	}
}

// The inputs' dictionaries are together too large to translate, and so are the values of a few dozen rows.
func TestLargeValuesOfManyDictionariesKeepTheirRows(t *testing.T) {
	tb := newTable(t, "k long, s string", "k", nil)
	var (
		inputs []*merge.File
		all    []rowtest.Row
	)
	for i := range 4 {
		rows := makeRows(60, func(n int) rowtest.Row {
			if n%7 == i {
				return rowtest.Row{long(4*n + i), nil}
			}
			return rowtest.Row{long(4*n + i), schema.Value(strings.Repeat(string(word(100*i+n/4)), 1500))}
		})
		f := tb.write(rows)
		require.Equal(t, "Di", tb.pages(f[0], 1))
		inputs, all = append(inputs, f...), append(all, rows...)
	}
	tb.set(withDictionary(100_000, 1000))
	outputs, _, _ := tb.merge(inputs)
	tb.requireRows(all, outputs)
	require.Regexp(t, "^Dip+$", tb.pages(outputs[0], 1))
}
