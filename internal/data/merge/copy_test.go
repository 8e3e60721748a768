package merge_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
)

var smallGroups = iceberg.Properties{"write.parquet.row-group-size-bytes": "20000", "write.parquet.page-row-limit": "100"}

// ranged writes a file for each pair of first key and number of rows. A file of 1000 rows has large row groups.
func ranged(t *testing.T, sortBy string, ranges ...[2]int) (tb *table, inputs []*merge.File, all []rowtest.Row) {
	tb = newTable(t, "k long, s string, l list<int>, d decimal(20,2)", sortBy, smallGroups)
	tb.copying = true
	r := rand.New(rand.NewPCG(1, 1))
	for _, keys := range ranges {
		rows := rowtest.Random(r, tb.schema, keys[1], 2000)
		for i := range rows {
			rows[i][0] = long(keys[0] + i)
		}
		inputs, all = append(inputs, tb.write(rows)...), append(all, rows...)
	}
	return tb, inputs, all
}

func TestLargeRowGroupsThatOverlapNothingAreCopied(t *testing.T) {
	for _, sortBy := range []string{"k", "k desc, s"} {
		// Two files stand alone. Two touch, one is small, and one has a small file inside it.
		tb, inputs, rows := ranged(t, sortBy, [2]int{9000, 1000}, [2]int{0, 1000}, [2]int{999, 1000}, [2]int{2000, 1000},
			[2]int{3000, 5}, [2]int{4000, 1000}, [2]int{4500, 5})
		outputs, stats, counts := tb.merge(inputs)
		require.Equal(t, merge.Stats{Copied: 2}, stats)
		require.EqualValues(t, len(inputs), counts.DataGets)
		tb.requireRows(rows, outputs)
		group := tb.open(inputs[0]).RowGroup(0).MetaData()
		require.True(t, bytes.Contains(tb.bytes(outputs[0]), tb.bytes(inputs[0])[group.FileOffset():][:group.TotalCompressedSize()]))

		for _, f := range inputs {
			f.Groups = 0
		}
		rewritten, _, _ := tb.merge(inputs)
		for i, want := range tb.described[rewritten[0]].Columns {
			got := tb.described[outputs[0]].Columns[i]
			got.Size = want.Size
			require.Equal(t, want, got)
		}
		again, _, _ := tb.merge([]*merge.File{outputs[0], inputs[4]})
		tb.requireRows(slices.Concat(rows, rows[4000:4005]), again)
	}
}

func TestAnUnsortedTableCopiesItsLargeFilesAndJoinsTheRest(t *testing.T) {
	tb, inputs, rows := ranged(t, "", [2]int{0, 5}, [2]int{0, 1000}, [2]int{0, 5})
	outputs, stats, _ := tb.merge(inputs)
	require.Equal(t, merge.Stats{Copied: 1}, stats)
	tb.requireRows(slices.Concat(rows[5:1005], rows[:5], rows[1005:]), outputs)
}

func TestRowGroupsAreNotCopiedPastASetting(t *testing.T) {
	for key, value := range map[string]string{"write.parquet.compression-codec": "snappy", "write.target-row-num-per-file": "1500"} {
		tb, inputs, rows := ranged(t, "k", [2]int{0, 1000}, [2]int{1000, 1000})
		tb.set(iceberg.Properties{"write.parquet.row-group-size-bytes": "20000", key: value})
		outputs, stats, counts := tb.merge(inputs)
		require.Zero(t, stats.Copied)
		require.EqualValues(t, 2, counts.DataGets)
		tb.requireRows(rows, outputs)
	}
}

func TestADamagedPageIsNotCopied(t *testing.T) {
	tb, inputs, _ := ranged(t, "k", [2]int{0, 1000}, [2]int{1000, 1000})
	data := slices.Clone(tb.bytes(inputs[1]))
	data[60] ^= 1
	inputs[1].Path = "/damaged"
	require.NoError(t, store.WriteAll(t.Context(), tb.store, inputs[1].Path, data))
	_, _, err := tb.tryMerge(t.Context(), inputs)
	require.EqualError(t, err, `/damaged: column "k": a page does not match its checksum`)
}
