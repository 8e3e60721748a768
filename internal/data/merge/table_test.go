package merge_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

// table is a schema, an order and somewhere to put files. What is written is read back with arrow-go,
// and compared with a stable sort of the rows by schema.Compare.
type table struct {
	t       *testing.T
	schema  *iceberg.Schema
	order   schema.SortOrder
	merger  *merge.Merger
	store   store.Store
	budget  *budget.Budget
	made    int
	threads int
	// copying describes files so that their row groups may be copied, if the first column is the first key.
	copying bool
	// copyPages is the task's setting.
	copyPages bool
	// clusterBy, if it has keys, makes a merge cluster the rows.
	clusterBy schema.SortOrder
	described map[*merge.File]schema.DataFile
}

func newTable(t *testing.T, columns, sortBy string, properties iceberg.Properties) *table {
	t.Helper()
	sc, err := schema.ParseSchema(columns)
	require.NoError(t, err)
	order, err := schema.ParseSortBy(sortBy, sc)
	require.NoError(t, err)
	tb := &table{t: t, schema: sc, order: order, store: store.Counting(storetest.NewMemory()), described: map[*merge.File]schema.DataFile{}}
	tb.threads = 2
	tb.setMemory(256 << 20)
	tb.set(properties)
	return tb
}

func (tb *table) set(properties iceberg.Properties) {
	settings, err := props.ForWrite(properties)
	require.NoError(tb.t, err)
	tb.merger, err = merge.New(tb.schema, tb.order, settings, settings.RowCap)
	require.NoError(tb.t, err)
}

func (tb *table) setMemory(limit int64) {
	dir := tb.t.TempDir()
	tb.budget = budget.New(limit, tb.threads, dir)
	tb.t.Cleanup(func() {
		left, err := os.ReadDir(dir)
		require.NoError(tb.t, err)
		require.Empty(tb.t, left, "spill files")
	})
}

// output returns an Output and a function that lists what it was given.
func (tb *table) output() (merge.Output, func() []*merge.File) {
	var mu sync.Mutex
	files := map[int]*merge.File{}
	tb.made++
	prefix := fmt.Sprintf("/t/%d-", tb.made)
	return func(ctx context.Context, position int, write func(io.Writer) (schema.DataFile, error)) error {
			var data bytes.Buffer
			f, err := write(&data)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			files[position] = &merge.File{Path: fmt.Sprint(prefix, position), Size: f.Size, Rows: f.Rows, Sorted: true}
			if tb.described[files[position]] = f; tb.copying {
				files[position].Groups, files[position].Bounds = len(f.SplitOffsets), f.Column(1)
			}
			return store.WriteAll(ctx, tb.store, files[position].Path, data.Bytes())
		}, func() (list []*merge.File) {
			for _, position := range slices.Sorted(maps.Keys(files)) {
				list = append(list, files[position])
			}
			return list
		}
}

func (tb *table) write(rows []rowtest.Row) []*merge.File {
	tb.t.Helper()
	buffer, writing := merge.NewBuffer(tb.merger.Layout(), 1<<30), budget.New(96<<20, 2, tb.t.TempDir())
	require.NoError(tb.t, buffer.Add(rowtest.Batch(tb.schema, rows), nil))
	out, files := tb.output()
	require.NoError(tb.t, tb.merger.Write(tb.t.Context(), writing, buffer, buffer.Rows(), out))
	return files()
}

func (tb *table) tryMerge(ctx context.Context, inputs []*merge.File) ([]*merge.File, merge.Stats, error) {
	out, files := tb.output()
	task := merge.Task{Files: inputs, Store: tb.store, Output: out, CopyPages: tb.copyPages}
	if len(tb.clusterBy.Fields) > 0 {
		stats, err := tb.merger.Cluster(ctx, tb.budget, task, tb.clusterBy)
		return files(), stats, err
	}
	stats, err := tb.merger.Merge(ctx, tb.budget, task)
	return files(), stats, err
}

func (tb *table) merge(inputs []*merge.File) ([]*merge.File, merge.Stats, store.Counts) {
	tb.t.Helper()
	ctx, meter := store.Measure(tb.t.Context())
	files, stats, err := tb.tryMerge(ctx, inputs)
	require.NoError(tb.t, err)
	return files, stats, meter.Counts()
}

func (tb *table) bytes(f *merge.File) []byte {
	data, err := store.ReadAll(tb.t.Context(), tb.store, f.Path)
	require.NoError(tb.t, err)
	return data
}

func (tb *table) open(f *merge.File) *file.Reader {
	r, err := file.NewParquetReader(bytes.NewReader(tb.bytes(f)))
	require.NoError(tb.t, err)
	return r
}

func (tb *table) read(files []*merge.File) (rows []rowtest.Row) {
	tb.t.Helper()
	for _, f := range files {
		r, err := pqarrow.NewFileReader(tb.open(f), pqarrow.ArrowReadProperties{BatchSize: 1 << 14}, memory.DefaultAllocator)
		require.NoError(tb.t, err)
		batches, err := r.GetRecordReader(tb.t.Context(), nil, nil)
		require.NoError(tb.t, err)
		for batches.Next() {
			rows = append(rows, rowtest.Rows(tb.schema, batches.RecordBatch())...)
		}
		require.NoError(tb.t, batches.Err())
	}
	return rows
}

// key returns a row's value of a sort field, and its type.
func (tb *table) key(field schema.SortField) (func(rowtest.Row) schema.Value, iceberg.Type) {
	column, _ := schema.ColumnByID(tb.schema, field.SourceID)
	transform, err := schema.Transformer(field.Transform, column.Type)
	require.NoError(tb.t, err)
	var path []int
	fields := tb.schema.Fields()
	for _, name := range column.Path {
		i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.Name == name })
		path, fields = append(path, i), schema.Children(fields[i].Type)
	}
	return func(row rowtest.Row) schema.Value {
		var v any = row
		for _, i := range path {
			if v = v.(rowtest.Row)[i]; v == nil {
				return nil
			}
		}
		return transform(nil, v.(schema.Value))
	}, field.Transform.ResultType(column.Type)
}

func (tb *table) sorted(rows []rowtest.Row) []rowtest.Row {
	rows = slices.Clone(rows)
	for _, field := range slices.Backward(tb.order.Fields) {
		key, keyType := tb.key(field)
		compare := schema.Compare(keyType)
		slices.SortStableFunc(rows, func(x, y rowtest.Row) int {
			switch a, b := key(x), key(y); {
			case a == nil && b == nil:
				return 0
			case a == nil || b == nil:
				if (a == nil) == field.NullsFirst {
					return -1
				}
				return 1
			case field.Descending:
				return compare(b, a)
			default:
				return compare(a, b)
			}
		})
	}
	return rows
}

// requireRows checks that files hold rows, sorted, with ties in the order given.
func (tb *table) requireRows(rows []rowtest.Row, files []*merge.File) {
	tb.t.Helper()
	want, got := tb.sorted(rows), tb.read(files)
	require.Len(tb.t, got, len(want))
	for i := range want {
		if !reflect.DeepEqual(want[i], got[i]) {
			require.Equal(tb.t, want[i], got[i], "row %d", i)
		}
	}
}

func long(n int) schema.Value { return schema.LongValue(nil, int64(n)) }

func makeRows(n int, row func(i int) rowtest.Row) []rowtest.Row {
	rows := make([]rowtest.Row, n)
	for i := range rows {
		rows[i] = row(i)
	}
	return rows
}
