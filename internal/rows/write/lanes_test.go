package write_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
)

// laneWrite is a write with Config.Outputs, partitioned by its first column, whose pages are small enough for lanes
// within a few megabytes.
type laneWrite struct {
	write.Config
	// call is the budget that the writer's is part of.
	call *budget.Budget
	// merged is set if any partition had runs.
	merged atomic.Bool

	mu    sync.Mutex
	files map[int64]map[int]schema.DataFile
}

func newLaneWrite(t *testing.T, columns string, memory int64, more iceberg.Properties) *laneWrite {
	properties := iceberg.Properties{
		"nilas.column-order": "schema", "write.parquet.page-size-bytes": "4096", "write.parquet.page-row-limit": "1500",
	}
	maps.Copy(properties, more)
	l := &laneWrite{Config: newConfig(t, "part long, "+columns, "part", "", properties), files: map[int64]map[int]schema.DataFile{}}
	l.call = budget.New(memory+1, 2, t.TempDir())
	l.Budget, l.Habits, l.Progress = l.call.Split(memory), true, func(int64, int64) { l.merged.Store(true) }
	l.Outputs = func(p schema.Partition) merge.Output {
		part := schema.AsLong(p[0])
		return func(ctx context.Context, position int, fill func(io.Writer) (schema.DataFile, error)) error {
			path := fmt.Sprintf("/%d-%d", part, position)
			return store.Write(ctx, l.Store, path, func(w store.Writer) error {
				f, err := fill(w)
				l.mu.Lock()
				defer l.mu.Unlock()
				if f.Path = path; l.files[part] == nil {
					l.files[part] = map[int]schema.DataFile{}
				}
				l.files[part][position] = f
				return err
			})
		}
	}
	return l
}

// check writes rows, and requires that each partition's files have its rows in their order. between is called after each
// batch, with the number of rows so far.
func (l *laneWrite) check(t *testing.T, rows []rowtest.Row, between func(int)) {
	t.Helper()
	w, err := write.New(l.Config)
	require.NoError(t, err)
	defer w.Abort()
	done := 0
	for some := range slices.Chunk(rows, 300) {
		require.NoError(t, w.Write(t.Context(), rowtest.Batch(l.Schema, some)))
		if done += len(some); between != nil {
			between(done)
		}
	}
	_, err = w.Close(t.Context())
	require.NoError(t, err)
	want := map[int64][]rowtest.Row{}
	for _, row := range rows {
		part := schema.AsLong(row[0].(schema.Value))
		want[part] = append(want[part], row)
	}
	require.Len(t, l.files, len(want))
	for part, rows := range want {
		require.Equal(t, rows, read(t, l.Config, l.filesOf(part)...), "partition %d", part)
	}
}

func (l *laneWrite) filesOf(part int64) (files []schema.DataFile) {
	for position := range len(l.files[part]) {
		files = append(files, l.files[part][position])
	}
	return files
}

const logColumns = "n long, word string, text string"

// logs returns rows of logColumns. The words repeat, and the texts do not.
func logs(count, words int, partOf func(i int) int) (rows []rowtest.Row) {
	r := rand.New(rand.NewPCG(3, 4))
	for i := range count {
		word, text := fmt.Sprint("word ", r.IntN(words)), fmt.Sprintf("%x %x %x", r.Uint64(), r.Uint64(), r.Uint64())
		rows = append(rows, rowtest.Row{long(partOf(i)), long(i), schema.Value(word), schema.Value(text)})
	}
	return rows
}

func TestLanesTakeEveryTypeWithoutAMerge(t *testing.T) {
	l := newLaneWrite(t, rowtest.Primitives+", "+rowtest.Nested, 4<<20, nil)
	rows := rowtest.Random(rand.New(rand.NewPCG(1, 2)), l.Schema, 12_000, 400)
	for i := range rows {
		rows[i][0] = long(i * i % 5)
	}
	l.check(t, rows, nil)
	require.Positive(t, l.call.Spilled())
	require.False(t, l.merged.Load())
	for part := range l.files {
		f, own := l.filesOf(part)[0], read(t, l.Config, l.filesOf(part)...)
		for i, column := range l.Schema.Fields() {
			if _, primitive := column.Type.(iceberg.PrimitiveType); primitive {
				at := slices.IndexFunc(f.Columns, func(c schema.ColumnStats) bool { return c.ID == column.ID })
				require.Equal(t, statsOf(column, i, own).Nulls, f.Columns[at].Nulls, column.Name)
				require.EqualValues(t, len(own), f.Columns[at].Values, column.Name)
			}
		}
	}
}

func TestLanesFillTheirFilesAndRowGroups(t *testing.T) {
	const groupSize, fileSize = 1_100_000, 2_200_000
	l := newLaneWrite(t, logColumns, 8<<20, iceberg.Properties{
		"write.parquet.row-group-size-bytes": fmt.Sprint(groupSize), "write.target-file-size-bytes": fmt.Sprint(fileSize),
		"write.parquet.compression-codec": "uncompressed",
	})
	l.check(t, logs(80_000, 10, func(i int) int { return min(i%50, 1) }), nil)
	require.False(t, l.merged.Load())
	files := l.filesOf(1)
	require.Len(t, files, 3)
	for _, f := range files[:2] {
		require.InEpsilon(t, fileSize, f.Size, 0.1)
		require.Len(t, f.SplitOffsets, 2)
	}
}

func TestLanesGiveUpDictionariesBeforeTheyGiveUp(t *testing.T) {
	l := newLaneWrite(t, "word string", 3<<19, nil)
	var rows []rowtest.Row
	for i := range 60_000 {
		// Each partition has every word four times in a row, so its dictionary pays and grows without end.
		rows = append(rows, rowtest.Row{long(i % 3), schema.Value(fmt.Sprint(strings.Repeat("word ", 10), i/12))})
	}
	l.check(t, rows, nil)
	require.False(t, l.merged.Load())
	mixed := 0
	for part := range l.files {
		chunk, err := open(t, l.Config, l.filesOf(part)[0]).MetaData().RowGroup(0).ColumnChunk(1)
		require.NoError(t, err)
		if len(chunk.EncodingStats()) == 3 { // a dictionary, pages of indices and PLAIN pages
			mixed++
		}
	}
	require.Positive(t, mixed)
}

func TestOnlyLongsOfANarrowRangeLoseADictionaryThatPaysLittle(t *testing.T) {
	l := newLaneWrite(t, "narrow long, wide long, few long", 4<<20, iceberg.Properties{"write.parquet.page-size-bytes": "65536"})
	var rows []rowtest.Row
	for i := range 30_000 {
		rows = append(rows, rowtest.Row{long(0), long(i % 750), long(i % 750 << 40), long(i % 5)})
	}
	l.check(t, rows, nil)
	group := open(t, l.Config, l.filesOf(0)[0]).MetaData().RowGroup(0)
	for i, want := range []bool{false, true, true} {
		chunk, err := group.ColumnChunk(1 + i)
		require.NoError(t, err)
		require.Equal(t, want, chunk.HasDictionaryPage(), chunk.PathInSchema().String())
	}
}

func TestPartitionsThatComeAndGoKeepTheirRowsInOrder(t *testing.T) {
	const total = 40_000
	for name, c := range map[string]struct {
		partOf func(int) int
		merged bool
	}{
		"one after another":    {func(i int) int { return i / 800 }, false},
		"the first comes back": {func(i int) int { return i / 800 % 45 }, true},
		"many come late":       {func(i int) int { return i % (3 + i/(total/2)*200) }, true},
		"many come last":       {func(i int) int { return i % (3 + i/(total-200)*200) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			// About twenty lanes can be open.
			l := newLaneWrite(t, logColumns, 4<<20, iceberg.Properties{"write.parquet.page-size-bytes": "16384"})
			l.check(t, logs(total, 300, c.partOf), nil)
			require.Equal(t, c.merged, l.merged.Load())
			for _, files := range l.files {
				require.Len(t, files, 1)
			}
		})
	}
}

func TestLanesAreParkedForALoan(t *testing.T) {
	const memory = 32 << 20
	l := newLaneWrite(t, logColumns, memory, nil)
	l.check(t, logs(45_000, 300, func(i int) int { return i % 4 }), func(done int) {
		if done == 39_000 {
			require.Positive(t, l.call.Spilled(), "the lanes have begun")
			loan := l.call.Split(1).Loan()
			require.True(t, loan.Resize(memory/3*2))
			loan.Close()
		}
	})
	require.True(t, l.merged.Load())
}

func TestAFaultInLanesLeavesNoFile(t *testing.T) {
	rows := logs(20_000, 300, func(i int) int { return i % 4 })
	l := newLaneWrite(t, "n long not null, word string, text string", 3<<19, nil)
	rows[15_000][1] = nil
	_, err := tryWrite(t.Context(), l.Config, rows, 300)
	require.ErrorIs(t, err, errs.ErrInvalidInput)
	require.Positive(t, l.call.Spilled())
	require.Empty(t, l.files)

	l = newLaneWrite(t, logColumns, 3<<19, nil)
	l.Budget = budget.New(3<<19, 2, t.TempDir()+"/missing")
	_, err = tryWrite(t.Context(), l.Config, rows, 300)
	require.ErrorContains(t, err, "missing")
	require.Empty(t, l.files)
}
