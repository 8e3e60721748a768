package export_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/export"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

const dir = "s3://bucket/out"

// overwrite exports three partitions.
func overwrite(ctx context.Context, t *testing.T, s store.Store, format string) error {
	config := source.Config{Store: s, Stdin: strings.NewReader("id,k\n1,a\n2,b\n3,c\n"), Warn: func(string) {}}
	job := export.Job{
		Source: "-", Dir: dir, Format: format, PartitionBy: "k", Overwrite: true, Budget: budget.New(128<<20, 2, t.TempDir()),
		Opener: input.Opener{Config: config, Progress: func(string, int64, int64) {}},
	}
	_, err := job.Run(ctx)
	return err
}

func visible(m *storetest.Memory) []string {
	return slices.DeleteFunc(m.Paths(), func(path string) bool { return strings.Contains(path, "/.") })
}

func TestAnExportThatFailsOrIsCancelledLeavesTheOldFiles(t *testing.T) {
	for _, format := range []string{"parquet", "csv"} {
		m := storetest.NewMemory()
		require.NoError(t, overwrite(t.Context(), t, m, format))
		old := m.Paths()
		require.Len(t, old, 3)
		// Three files are staged, and then three are copied.
		for nth := 1; nth <= 6; nth++ {
			for _, op := range []storetest.Op{storetest.OpCreate, storetest.OpWrite, storetest.OpCommit} {
				ctx, cancel := context.WithCancel(t.Context())
				look := func() {
					if nth <= 3 {
						assert.Equal(t, old, visible(m), "no file appears before all are complete")
					}
					assert.Subset(t, m.Paths(), old, "no file goes before all are in place")
					if op == storetest.OpWrite {
						cancel()
					}
				}
				err := overwrite(ctx, t, storetest.Faulting(m, storetest.Fault{Op: op, Path: dir, Nth: nth, Do: look}), format)
				cancel()
				require.Error(t, err)
				require.NotErrorIs(t, err, errs.ErrPartlyDone)
				require.Equal(t, old, m.Paths())
			}
		}
	}
}

func TestAnOverwriteThatCannotDeleteIsPartlyDoneAndCanBeRunAgain(t *testing.T) {
	m := storetest.NewMemory()
	require.NoError(t, overwrite(t.Context(), t, m, "parquet"))
	err := overwrite(t.Context(), t, storetest.Faulting(m, storetest.Fault{Op: storetest.OpDelete}), "parquet")
	require.ErrorIs(t, err, errs.ErrPartlyDone)
	assert.Len(t, visible(m), 6)
	require.NoError(t, overwrite(t.Context(), t, m, "parquet"))
	assert.Len(t, m.Paths(), 3)
}

// The budget keeps one file open, and holds a small part of the rows.
func TestTextKeepsItsOrderInMorePartitionsThanCanBeOpen(t *testing.T) {
	const rows, partitions, perFile = 60_000, 50, 500
	csv, want := []byte("id,k,pad\n"), map[string][]string{}
	for id := range rows {
		k, pad := id%partitions, strings.Repeat("x", 100+id%7)
		csv = fmt.Appendf(csv, "%d,%d,%s\n", id, k, pad)
		partition := fmt.Sprintf("%s/k=%d", dir, k)
		want[partition] = append(want[partition], fmt.Sprintf("%d,%s", id, pad))
	}
	m, b := storetest.NewMemory(), budget.New(32<<20, 2, t.TempDir())
	config := source.Config{Store: m, Stdin: bytes.NewReader(csv), Warn: func(string) {}}
	job := export.Job{
		Source: "-", Dir: dir, Format: "csv", PartitionBy: "k", MaxRowsPerFile: perFile, Budget: b,
		Opener: input.Opener{Config: config, Progress: func(string, int64, int64) {}},
	}
	res, err := job.Run(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 3*partitions, res.Files)
	got := map[string][]string{}
	for _, file := range slices.Sorted(slices.Values(m.Paths())) {
		object, err := m.Get(t.Context(), file, store.Range{})
		require.NoError(t, err)
		text, err := io.ReadAll(object)
		require.NoError(t, errors.Join(err, object.Close()))
		lines, partition := strings.Fields(string(text)), file[:strings.LastIndexByte(file, '/')]
		require.Equal(t, "id,pad", lines[0])
		require.Zero(t, len(got[partition])%perFile)
		got[partition] = append(got[partition], lines[1:]...)
	}
	assert.True(t, maps.EqualFunc(want, got, slices.Equal))
}
