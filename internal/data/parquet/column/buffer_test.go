package column_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
)

func bufferOf(t *testing.T, layout *column.Layout, limit int64, rows []rowtest.Row, batchRows int) *column.Buffer {
	buffer, whole := column.NewBuffer(layout, limit, 0), rowtest.Batch(layout.Schema, rows)
	for from := 0; from < len(rows); from += batchRows {
		require.NoError(t, buffer.Add(whole.NewSlice(int64(from), int64(min(from+batchRows, len(rows)))), nil))
	}
	return buffer
}

// requireRows picks a buffer's rows as they came and shuffled.
func requireRows(t *testing.T, layout *column.Layout, buffer *column.Buffer, rows []rowtest.Row) {
	whole, shuffled := rowtest.Batch(layout.Schema, rows), rand.New(rand.NewPCG(1, 1)).Perm(len(rows))
	for i, l := range layout.Leaves {
		shredded, err := l.Shred(whole.Column(l.Field))
		require.NoError(t, err)
		spelt, all := spell(l, shredded), buffer.Rows()
		for _, numbers := range [][]int{slices.Sorted(slices.Values(shuffled)), shuffled} {
			var (
				order     []column.Row
				want, got []string
				p         column.Page
			)
			for _, n := range numbers {
				order, want = append(order, all[n]), append(want, spelt[n])
			}
			for ; len(order) > 0; order = order[p.Rows:] {
				buffer.Columns()[i].Pick(&p, order, 700)
				got = append(got, spell(l, &p)...)
			}
			require.Equal(t, want, got, l.Name)
		}
	}
}

func TestABufferGivesBackSparseRows(t *testing.T) {
	layout := layoutOf(t, "l long, s string, d decimal(20,2), b boolean, "+rowtest.Nested+
		", o struct<a: int, b: list<string>, c: struct<d: int not null, e: string>>")
	r := rand.New(rand.NewPCG(5, 5))
	rows := rowtest.Random(r, layout.Schema, 2000, 50)
	for n, row := range rows {
		// The last struct stays dense while its fields are sparse. The last rows make sparse blocks dense.
		inner, _ := row[len(row)-1].(rowtest.Row)
		for _, fields := range []rowtest.Row{row[:len(row)-1], inner} {
			for i := range fields {
				if n < 1800 && (r.IntN(50) > 0 || n/300 == 2) {
					fields[i] = nil
				}
			}
		}
	}
	for _, limit := range []int64{1 << 20, 1 << 30} {
		buffer := bufferOf(t, layout, limit, rows, 301)
		requireRows(t, layout, buffer, rows)

		run, err := buffer.SetAside(budget.New(1<<20, 1, t.TempDir()).Stash(1<<20), buffer.Rows(), len(buffer.Columns()))
		require.NoError(t, err)
		restored := column.NewBuffer(layout, limit, 0)
		require.NoError(t, restored.Restore(t.Context(), &run, nil))
		requireRows(t, layout, restored, rows)
	}
}

func TestNullsOfSparseColumnsTakeNoMemory(t *testing.T) {
	const columns, total = 100, 5000
	names := "id long"
	for i := range columns {
		names += fmt.Sprintf(", c%d long", i)
	}
	rows := make([]rowtest.Row, total)
	for i := range rows {
		rows[i] = make(rowtest.Row, 1+columns)
		rows[i][1+i%columns] = schema.LongValue(nil, int64(i))
	}
	buffer := bufferOf(t, layoutOf(t, names), 64<<20, rows, 500)
	buffer.Rows()
	require.Less(t, buffer.Footprint(), int64(total*columns/4))
}

func TestABufferHoldsStringsAsIndicesOnlyWhileTheyAreFewAndShort(t *testing.T) {
	layout := layoutOf(t, "few string, many string, long string, inner list<string>")
	rows := make([]rowtest.Row, 3000)
	for i := range rows {
		few, many := schema.Value(fmt.Sprintf("%.*d", i%7*9, i%5)), schema.Value(fmt.Sprintf("%060d", i))
		rows[i] = rowtest.Row{few, many, few, rowtest.Row{many, nil, few}}
		if i%11 == 0 {
			rows[i] = make(rowtest.Row, 4)
		}
	}
	rows[2500][2] = make(schema.Value, 1000)
	buffer := bufferOf(t, layout, 8<<20, rows, 500)
	requireRows(t, layout, buffer, rows)
	for i, blocks := range buffer.Columns() {
		require.Equal(t, i == 0, blocks.Dictionary() != nil, layout.Leaves[i].Name)
	}
}

func TestARecycledBufferCountsAllThatItHolds(t *testing.T) {
	layout := layoutOf(t, "s string")
	rows := make([]rowtest.Row, 20_000)
	for i := range rows {
		rows[i] = rowtest.Row{schema.Value(fmt.Sprintf("%0200d", i%5))}
	}
	// The last value is too long for indices, so all blocks are turned back into strings.
	rows[len(rows)-1][0] = make(schema.Value, 1000)
	live := func() float64 {
		// The second collection empties the pools.
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	buffer := column.NewBuffer(layout, 8<<20, 0)
	buffer.Recycle()
	require.NoError(t, buffer.Add(rowtest.Batch(layout.Schema, rows), nil))
	requireRows(t, layout, buffer, rows)
	counted, full := buffer.Footprint(), live()
	buffer.Reset()
	require.InEpsilon(t, counted, full-live(), 0.2)
}
