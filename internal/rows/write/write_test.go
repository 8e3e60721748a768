package write_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func newConfig(t *testing.T, columns, partitionBy, sortBy string, properties iceberg.Properties) write.Config {
	t.Helper()
	c := write.Config{Location: "/t", Props: properties, Store: storetest.NewMemory(), Budget: budget.New(256<<20, 2, t.TempDir())}
	var err error
	c.Schema, err = schema.ParseSchema(columns)
	require.NoError(t, err)
	c.Spec, err = schema.ParsePartitionBy(partitionBy, c.Schema)
	require.NoError(t, err)
	c.Order, err = schema.ParseSortBy(sortBy, c.Schema)
	require.NoError(t, err)
	return c
}

// tryWrite passes rows in slices of one batch, so that arrays have offsets.
func tryWrite(ctx context.Context, c write.Config, rows []rowtest.Row, batchRows int) ([]schema.DataFile, error) {
	w, err := write.New(c)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	all := rowtest.Batch(c.Schema, rows)
	for from := 0; from < len(rows); from += batchRows {
		if err := w.Write(ctx, all.NewSlice(int64(from), int64(min(from+batchRows, len(rows))))); err != nil {
			return nil, err
		}
	}
	return w.Close(ctx)
}

func mustWrite(t *testing.T, c write.Config, rows []rowtest.Row, batchRows int) []schema.DataFile {
	t.Helper()
	files, err := tryWrite(t.Context(), c, rows, batchRows)
	require.NoError(t, err)
	return files
}

func open(t *testing.T, c write.Config, f schema.DataFile) *file.Reader {
	t.Helper()
	data, err := store.ReadAll(t.Context(), c.Store, f.Path)
	require.NoError(t, err)
	require.EqualValues(t, len(data), f.Size)
	r, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	return r
}

func read(t *testing.T, c write.Config, files ...schema.DataFile) (rows []rowtest.Row) {
	t.Helper()
	for _, f := range files {
		r, err := pqarrow.NewFileReader(open(t, c, f), pqarrow.ArrowReadProperties{BatchSize: 1 << 14}, memory.DefaultAllocator)
		require.NoError(t, err)
		batches, err := r.GetRecordReader(t.Context(), nil, nil)
		require.NoError(t, err)
		for batches.Next() {
			rows = append(rows, rowtest.Rows(c.Schema, batches.RecordBatch())...)
		}
		require.NoError(t, batches.Err())
	}
	return rows
}

func long(n int) schema.Value { return schema.LongValue(nil, int64(n)) }

func counting(n int) (rows []rowtest.Row) {
	for i := range n {
		rows = append(rows, rowtest.Row{long(i)})
	}
	return rows
}

func TestTheRowCapIsExactForAnyBatchSizeAndBudget(t *testing.T) {
	for total, want := range map[int][]int64{0: nil, 99: {99}, 100: {100}, 250: {100, 100, 50}, 400: {100, 100, 100, 100}} {
		for _, batchRows := range []int{1, 80, 100, 1000} {
			for _, memory := range []int64{16 << 10, 256 << 20} {
				c := newConfig(t, "n long", "", "n", iceberg.Properties{"write.target-row-num-per-file": "100", "nilas.compact.target-row-num-per-file": "7"})
				c.Budget = c.Budget.Split(memory)
				files := mustWrite(t, c, counting(total), batchRows)
				var got []int64
				for _, f := range files {
					got = append(got, f.Rows)
				}
				require.Equal(t, want, got, "batches of %d in %d bytes", batchRows, memory)
				require.Equal(t, counting(total), read(t, c, files...))
			}
		}
	}
}

func TestCompactionHasItsOwnRowCap(t *testing.T) {
	c := newConfig(t, "n long", "", "", iceberg.Properties{"write.target-row-num-per-file": "3"})
	c.Compaction = true
	require.Len(t, mustWrite(t, c, counting(10), 10), 1)
	c.Props["nilas.compact.target-row-num-per-file"] = "5"
	require.Len(t, mustWrite(t, c, counting(10), 10), 2)
	c.Props["write.target-row-num-per-file"] = "0"
	_, err := write.New(c)
	require.ErrorIs(t, err, errs.ErrInvalidInput)
}

func TestSpillingChangesNothingButTheMemory(t *testing.T) {
	for _, sortBy := range []string{"", "s desc, d"} {
		c := newConfig(t, rowtest.Primitives+", "+rowtest.Nested, "b, bucket(2, st.x)", sortBy, nil)
		rows := rowtest.Random(rand.New(rand.NewPCG(1, 2)), c.Schema, 3000, 50)
		roomy := mustWrite(t, c, rows, 3000)
		require.Zero(t, c.Budget.Spilled())
		c.Budget = c.Budget.Split(600 << 10)
		tight := mustWrite(t, c, rows, 77)
		require.Positive(t, c.Budget.Spilled())
		require.Len(t, roomy, 9)
		require.Len(t, tight, 9)
		for i, f := range roomy {
			require.Equal(t, f.Partition, tight[i].Partition)
			require.Equal(t, read(t, c, f), read(t, c, tight[i]))
		}
		require.Len(t, read(t, c, tight...), len(rows))
	}
}

func TestManySmallPartitionsSpillWithoutARunForEach(t *testing.T) {
	const total, partitions = 12_000, 200
	var rows []rowtest.Row
	for i := range total {
		// The first partition has runs before it goes into a pool, and then more rows than the buffer takes.
		part := i * 7 % partitions
		if i < total/6 || i%3 == 0 {
			part = 0
		}
		rows = append(rows, rowtest.Row{long(part), long(i % 5), long(i), schema.Value(fmt.Sprint("text ", i%9))})
	}
	for _, sortBy := range []string{"", "key"} {
		c := newConfig(t, "part long, key long, n long, s string", "part", sortBy, nil)
		roomy := mustWrite(t, c, rows, total)
		var merged atomic.Int64
		c.Budget, c.Progress = c.Budget.Split(200<<10), func(_, more int64) { merged.Add(min(more, 1)) }
		c.Origin = rowmap.Input(c.Budget.Stash(1<<20), 0, total)
		w, err := write.New(c)
		require.NoError(t, err)
		for some := range slices.Chunk(rows, 300) {
			require.NoError(t, w.Write(t.Context(), rowtest.Batch(c.Schema, some)))
		}
		tight, err := w.Close(t.Context())
		require.NoError(t, err)
		require.Positive(t, merged.Load())
		require.Less(t, merged.Load(), int64(partitions/4), "runs")
		require.Len(t, tight, partitions)
		for i, f := range roomy {
			require.Equal(t, f.Partition, tight[i].Partition)
			require.Equal(t, read(t, c, f), read(t, c, tight[i]))
		}

		// The row map leads through the pools.
		followed, want := roaring64.New(), roaring64.New()
		for position, row := range read(t, c, tight...) {
			if n := int(schema.AsLong(row[2].(schema.Value))); n%17 == 0 {
				followed.AddInt(n)
				want.AddInt(position)
			}
		}
		got, err := w.Origin().Follow(t.Context(), []*roaring64.Bitmap{followed})
		require.NoError(t, err)
		require.Equal(t, want.ToArray(), got.ToArray())
	}
}

func TestABufferThatSpillsAsSeveralRunsKeepsTiesInOrder(t *testing.T) {
	c := newConfig(t, "key long, n long, padding binary", "", "key", iceberg.Properties{"write.parquet.compression-codec": "uncompressed"})
	c.Budget = c.Budget.Split(72 << 20)
	const total, keys = 750, 3
	padding := make(schema.Value, 64<<10)
	var rows, want []rowtest.Row
	for i := range total {
		rows = append(rows, rowtest.Row{long(i % keys), long(i), padding})
		want = append(want, rowtest.Row{long(i / (total / keys)), long(i%(total/keys)*keys + i/(total/keys)), padding})
	}
	got := read(t, c, mustWrite(t, c, rows, 10)...)
	require.Positive(t, c.Budget.Spilled())
	require.Len(t, got, total)
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
}

func TestAFileThatGoesOutWhileItIsEncodedHasItsRows(t *testing.T) {
	var rows []rowtest.Row
	for i := range 500 {
		rows = append(rows, rowtest.Row{long(i), append(long(i), make(schema.Value, 64<<10)...)})
	}
	c := newConfig(t, "n long, padding binary", "", "", iceberg.Properties{"write.target-row-num-per-file": "400"})
	files := mustWrite(t, c, rows, 100)
	require.Len(t, files, 2)
	require.Equal(t, rows, read(t, c, files...))
}

func TestPartitionsOfHugeValuesAreWrittenWhateverTheirShare(t *testing.T) {
	c := newConfig(t, "p long, v binary", "p", "v", iceberg.Properties{"write.parquet.row-group-size-bytes": "1000000", "write.parquet.compression-codec": "uncompressed"})
	c.Budget = c.Budget.Split(100 << 20)
	var rows []rowtest.Row
	for i := range 12 {
		rows = append(rows, rowtest.Row{long(i % 2), bytes.Repeat([]byte{byte(i)}, 7<<20)}, rowtest.Row{long(i % 2), []byte{byte(i)}})
	}
	files := mustWrite(t, c, rows, 1)
	require.Positive(t, c.Budget.Spilled())
	require.Equal(t, []int64{12, 12}, []int64{files[0].Rows, files[1].Rows})
}

func TestEveryRowLiesInItsPartitionAndWithinItsFilesBounds(t *testing.T) {
	for _, partitionBy := range strings.Split("b|f|d9|d20|u|bin|s|truncate(2, s)|bucket(3, d18)|truncate(8, i)|year(day)|bucket(2, fx)", "|") {
		c := newConfig(t, rowtest.Primitives, partitionBy, "", iceberg.Properties{"write.metadata.metrics.default": "full"})
		rows := rowtest.Random(rand.New(rand.NewPCG(3, 4)), c.Schema, 200, 12)
		field := c.Spec.Field(0)
		source := c.Schema.Field(field.SourceID() - 1)
		transform, err := schema.Transformer(field.Transform, source.Type)
		require.NoError(t, err)
		seen, total := map[string]bool{}, 0
		for _, f := range mustWrite(t, c, rows, 64) {
			require.False(t, seen[f.Partition.Key()], "one file for each partition")
			seen[f.Partition.Key()] = true
			got := read(t, c, f)
			total += len(got)
			for _, row := range got {
				v, _ := row[source.ID-1].(schema.Value)
				require.Equal(t, transform(nil, v), f.Partition[0], partitionBy)
			}
			for i, column := range c.Schema.Fields() {
				want := statsOf(column, i, got)
				want.Size = f.Columns[i].Size
				require.Equal(t, want, f.Columns[i], column.Name)
			}
		}
		require.Equal(t, len(rows), total)
	}
}

func statsOf(column iceberg.NestedField, i int, rows []rowtest.Row) schema.ColumnStats {
	s := schema.ColumnStats{ID: column.ID, Values: int64(len(rows))}
	var values []schema.Value
	for _, row := range rows {
		switch v, _ := row[i].(schema.Value); {
		case v == nil:
			s.Nulls++
		case schema.IsNaN(column.Type, v):
			s.NaNs++
		default:
			values = append(values, v)
		}
	}
	if !schema.KindOf(column.Type).Floating() {
		s.NaNs = schema.Unknown
	}
	if len(values) > 0 {
		s.Lower, s.Upper = slices.MinFunc(values, schema.Compare(column.Type)), slices.MaxFunc(values, schema.Compare(column.Type))
	}
	return s
}

func TestBoundsAtTheirEdges(t *testing.T) {
	text := func(s string) schema.Value { return schema.Value(s) }
	double := func(f float64) schema.Value { return schema.DoubleValue(nil, f) }
	top := strings.Repeat("\U0010FFFF", 17)
	for name, c := range map[string]struct {
		column       string
		values       []schema.Value
		lower, upper schema.Value
	}{
		"a cut upper bound is rounded up": {"string", []schema.Value{text("0123456789abcdef0123")}, text("0123456789abcdef"), text("0123456789abcdeg")},
		"rounding skips the surrogates":   {"string", []schema.Value{text("0123456789abcde\uD7FFx")}, text("0123456789abcde\uD7FF"), text("0123456789abcde\uE000")},
		"nothing short lies above":        {"string", []schema.Value{text(top)}, text(top[:64]), nil},
		"the empty string is a bound":     {"string", []schema.Value{nil, text("")}, text(""), text("")},
		"across row groups":               {"long", []schema.Value{long(3), long(4), long(1), long(2)}, long(1), long(4)},
		"a leading NaN":                   {"double", []schema.Value{double(math.NaN()), double(1), double(2)}, double(1), double(2)},
		"only NaN":                        {"double", []schema.Value{double(math.NaN())}, nil, nil},
		"decimals have a sign":            {"decimal(20,2)", []schema.Value{{100}, {156}}, schema.Value{156}, schema.Value{100}},
	} {
		config := newConfig(t, "v "+c.column, "", "", iceberg.Properties{"write.parquet.row-group-size-bytes": "1"})
		var rows []rowtest.Row
		for _, v := range c.values {
			rows = append(rows, rowtest.Row{v})
		}
		f := mustWrite(t, config, rows, 10)[0]
		require.Len(t, f.SplitOffsets, len(rows), name)
		require.Equal(t, []schema.Value{c.lower, c.upper}, []schema.Value{f.Columns[0].Lower, f.Columns[0].Upper}, name)
	}
}

func TestSortColumnsComeFirstAndTheRestByName(t *testing.T) {
	const columns = "z long, m map<string, int>, Y struct<q: int, p: int>, ts timestamp, l list<int>"
	for _, c := range []struct{ sortBy, columnOrder, leaves, sorting string }{
		{"ts desc, z", "sort-first", "ts=4 z=1 Y.q=8 Y.p=9 l.list.element=10 m.key_value.key=6 m.key_value.value=7", "[{0 true false} {1 false true}]"},
		{"Y.p, day(ts), z", "sort-first", "Y.q=8 Y.p=9 ts=4 z=1 l.list.element=10 m.key_value.key=6 m.key_value.value=7", "[{1 false true}]"},
		{"ts desc, z", "schema", "z=1 m.key_value.key=6 m.key_value.value=7 Y.q=8 Y.p=9 ts=4 l.list.element=10", "[{5 true false} {0 false true}]"},
		{"", "sort-first", "z=1 m.key_value.key=6 m.key_value.value=7 Y.q=8 Y.p=9 ts=4 l.list.element=10", "[]"},
	} {
		config := newConfig(t, columns, "", c.sortBy, iceberg.Properties{"nilas.column-order": c.columnOrder})
		f := mustWrite(t, config, rowtest.Random(rand.New(rand.NewPCG(1, 1)), config.Schema, 20, 10), 20)[0]
		require.Equal(t, c.sortBy != "", f.SortOrderID != nil)
		meta := open(t, config, f).MetaData()
		var leaves []string
		next := f.SplitOffsets[0]
		for i := range meta.Schema.NumColumns() {
			leaf := meta.Schema.Column(i)
			leaves = append(leaves, fmt.Sprintf("%s=%d", leaf.Path(), leaf.SchemaNode().FieldID()))
			chunk, err := meta.RowGroup(0).ColumnChunk(i)
			require.NoError(t, err)
			start := chunk.DataPageOffset()
			if chunk.HasDictionaryPage() {
				start = chunk.DictionaryPageOffset()
			}
			require.Equal(t, next, start, "chunks lie in the schema's order")
			next += chunk.TotalCompressedSize()
			require.NotNil(t, chunk.GetColumnIndexLocation())
			require.NotNil(t, chunk.GetOffsetIndexLocation())
		}
		require.Equal(t, c.leaves, strings.Join(leaves, " "))
		require.Equal(t, c.sorting, fmt.Sprint(meta.RowGroup(0).SortingColumns()))
	}
}

func TestANullInARequiredFieldIsRefusedByName(t *testing.T) {
	c := newConfig(t, "s struct<a: long not null>", "", "", nil)
	mustWrite(t, c, []rowtest.Row{{nil}}, 1)
	_, err := tryWrite(t.Context(), c, []rowtest.Row{{rowtest.Row{nil}}}, 1)
	require.ErrorIs(t, err, errs.ErrInvalidInput)
	require.ErrorContains(t, err, `column "s.a" is required`)
}

func TestAFailureLeavesNoFile(t *testing.T) {
	for nth := 1; nth <= 5; nth++ {
		ctx, cancel := context.WithCancel(t.Context())
		for _, fault := range []storetest.Fault{
			{Op: storetest.OpWrite, Nth: nth, After: 10, Err: syscall.ENOSPC},
			{Op: storetest.OpCreate, Nth: nth, Err: context.Canceled, Do: cancel},
		} {
			c := newConfig(t, "n long", "", "", iceberg.Properties{"write.target-row-num-per-file": "2"})
			files := storetest.NewMemory()
			c.Store = storetest.Faulting(files, fault)
			_, err := tryWrite(ctx, c, counting(10), 10)
			require.ErrorIs(t, err, fault.Err)
			require.Empty(t, files.Paths())
		}
		cancel()
	}
}

func TestARowThatJavaFiledUnderAnOverflowStaysThere(t *testing.T) {
	c := newConfig(t, "n long", "truncate(10, n)", "", nil)
	c.Placed = true
	files := mustWrite(t, c, []rowtest.Row{{schema.LongValue(nil, math.MinInt64)}}, 1)
	require.EqualValues(t, math.MaxInt64-1, schema.AsLong(files[0].Partition[0]))
}

func TestPartitionsBeyondTheBudgetAreWrittenInLaterRounds(t *testing.T) {
	const total, partitions = 9000, 1500
	var rows []rowtest.Row
	want := map[string][]rowtest.Row{}
	for i := range total {
		part := long(i * 7 % partitions)
		rows, want[string(part)] = append(rows, rowtest.Row{long(i), part}), append(want[string(part)], rowtest.Row{long(i)})
	}
	c := newConfig(t, "n long, part long", "part", "", nil)
	all := c.Schema
	// This budget knows 16 partitions at a time, so most pools of the excess have an excess again.
	c.Schema, c.Unwritten, c.Budget = iceberg.NewSchema(0, all.Field(0)), all.Fields()[1:], c.Budget.Split(60<<10)
	c.Outputs = func(p schema.Partition) merge.Output {
		return func(ctx context.Context, _ int, fill func(io.Writer) (schema.DataFile, error)) error {
			return store.Write(ctx, c.Store, fmt.Sprintf("/%x", p[0]), func(w store.Writer) error {
				_, err := fill(w)
				return err
			})
		}
	}
	w, err := write.New(c)
	require.NoError(t, err)
	for some := range slices.Chunk(rows, 3000) {
		require.NoError(t, w.Write(t.Context(), rowtest.Batch(all, some)))
	}
	_, err = w.Close(t.Context())
	require.NoError(t, err)
	for part, rows := range want {
		path := fmt.Sprintf("/%x", part)
		info, err := c.Store.Stat(t.Context(), path)
		require.NoError(t, err)
		require.Equal(t, rows, read(t, c, schema.DataFile{Path: path, Size: info.Size, Rows: int64(len(rows))}))
	}
}
