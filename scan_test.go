package nilas_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas"
)

func TestSplitsOfAScanAreReadSideBySide(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	for _, day := range []string{"day=1", "day=2", "day=3"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, day), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, day, "a.csv"), []byte("v\n"+strings.Repeat("1\n2\n", 50)), 0o666))
	}
	cat, err := nilas.Open(ctx, nilas.Options{Warehouse: t.TempDir()})
	require.NoError(t, err)
	defer cat.Close()
	_, err = cat.Ingest(ctx, "t", []string{dir}, nilas.IngestOptions{Definition: nilas.Definition{PartitionBy: "day"}})
	require.NoError(t, err)

	for _, source := range []string{"t", dir} {
		scan, err := cat.Scan(ctx, source, nilas.ScanOptions{Select: []string{"day"}, Where: "day > 1 AND v = 2"})
		require.NoError(t, err)
		defer scan.Close()
		want, err := scan.Schema(ctx)
		require.NoError(t, err)

		var readers errgroup.Group
		var partitions []map[string]any
		for split, err := range scan.Splits(ctx) {
			require.NoError(t, err)
			partitions = append(partitions, split.Partition())
			readers.Go(func() error {
				var rows int64
				for batch, err := range scan.Read(ctx, split) {
					if err != nil {
						return err
					}
					assert.True(t, want.Equal(batch.Schema()))
					rows += batch.NumRows()
				}
				assert.EqualValues(t, 50, rows)
				return nil
			})
		}
		require.NoError(t, readers.Wait())
		assert.Equal(t, []map[string]any{{"day": "2"}, {"day": "3"}}, partitions, source)

		var failure error
		for _, failure = range scan.Read(ctx, nilas.Split{}) {
			break
		}
		assert.ErrorIs(t, failure, nilas.ErrInvalidInput)
	}
}
