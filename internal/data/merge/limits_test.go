package merge_test

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
)

func blobs(n int, size func(i int) int) []rowtest.Row {
	source := rand.NewChaCha8([32]byte{})
	return makeRows(n, func(i int) rowtest.Row {
		blob := make([]byte, size(i))
		_, _ = source.Read(blob)
		return rowtest.Row{long(i), blob}
	})
}

func requireNearTarget(t *testing.T, files []*merge.File, target int64) {
	t.Helper()
	require.Greater(t, len(files), 2)
	for i, f := range files {
		require.LessOrEqual(t, f.Size, target*5/4, "file %d of %d", i, len(files))
		if i < len(files)-1 {
			require.GreaterOrEqual(t, f.Size, target*3/4, "file %d of %d", i, len(files))
		}
	}
}

func TestFilesAreNearTheTargetHoweverRowsVary(t *testing.T) {
	for name, size := range map[string]func(int) int{
		"even":       func(int) int { return 100 },
		"wide first": func(i int) int { return 8 + map[bool]int{true: 10_000}[i < 300] },
		"growing":    func(i int) int { return i / 100 },
	} {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t, "k long, v binary", "k", nil)
			rows := blobs(25_000, size)
			inputs := tb.write(rows)
			tb.set(iceberg.Properties{"write.target-file-size-bytes": "300000"})
			requireNearTarget(t, tb.write(rows), 300_000)
			outputs, _, _ := tb.merge(inputs)
			requireNearTarget(t, outputs, 300_000)
			tb.requireRows(rows, outputs)
		})
	}
}

func TestFilesAreFullEvenIfTheInputsShrinkAGreatDeal(t *testing.T) {
	tb := newTable(t, "k long, v binary", "k", iceberg.Properties{"write.parquet.compression-codec": "uncompressed"})
	rows := blobs(5000, func(int) int { return 100 })
	for _, row := range rows {
		clear(row[1].([]byte)[20:])
	}
	inputs := tb.write(rows)
	tb.set(iceberg.Properties{"write.target-file-size-bytes": "30000"})
	outputs, _, _ := tb.merge(inputs)
	requireNearTarget(t, outputs, 30_000)
}

func TestRowGroupsAreEvenAndAsLargeAsAllowed(t *testing.T) {
	tb := newTable(t, "k long, v binary", "k", iceberg.Properties{"write.parquet.row-group-size-bytes": "100000"})
	require.Equal(t, 1, tb.open(tb.write(blobs(900, func(int) int { return 100 }))[0]).NumRowGroups())
	r := tb.open(tb.write(blobs(3500, func(int) int { return 100 }))[0])
	require.Equal(t, 4, r.NumRowGroups())
	for g := range 4 {
		require.InDelta(t, 875, r.RowGroup(g).NumRows(), 5)
	}
}

func TestCountingFiles(t *testing.T) {
	for _, c := range []struct{ rowCap, rows, bytes, files int64 }{
		{0, 0, 0, 0}, {0, 10, 1000, 1}, {0, 1000, 1001, 2}, {0, 1000, 2500, 3},
		{100, 200, 10, 2}, {100, 201, 10, 3}, {100, 200, 5000, 5},
		{0, 3, 9000, 3}, // a row is never cut
	} {
		limits := merge.NewLimits(props.Write{TargetFileSize: 1000, RowGroupSize: 1000}, c.rowCap)
		require.Equal(t, c.files, limits.Files(c.rows, c.bytes), "%+v", c)
	}
}
