package scan_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	parquet "github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/job/alter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

type row = rowtest.Row

func long(n int) schema.Value    { return schema.LongValue(nil, int64(n)) }
func integer(n int) schema.Value { return schema.IntValue(nil, int32(n)) }
func text(s string) schema.Value { return schema.Value(s) }

// fixture is a table whose files are in memory.
type fixture struct {
	*testing.T
	table  *catalog.Table
	files  store.Store
	budget *budget.Budget
	named  int
}

func newFixture(t *testing.T, version int, columns, partitionBy string, properties iceberg.Properties) *fixture {
	t.Helper()
	f := &fixture{T: t, files: store.Counting(storetest.NewMemory()), budget: budget.New(256<<20, 2, t.TempDir())}
	cat, err := catalog.Open(t.Context(), catalog.Config{Warehouse: t.TempDir(), NewStore: func(store.Config) store.Store { return f.files }})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cat.Close()) })
	sc, err := schema.ParseSchema(columns)
	require.NoError(t, err)
	spec, err := schema.ParsePartitionBy(partitionBy, sc)
	require.NoError(t, err)
	f.table, err = cat.Create(t.Context(), "db.t", catalog.Definition{Schema: sc, Spec: spec, FormatVersion: version, Properties: properties})
	require.NoError(t, err)
	return f
}

// data writes data files without committing them.
func (f *fixture) data(rows ...row) []schema.DataFile {
	f.Helper()
	t := f.table
	w, err := write.New(write.Config{Schema: t.Schema(), Spec: t.Spec(), Location: t.Metadata.Location(), Props: t.Metadata.Properties(), Store: f.files, Budget: f.budget})
	require.NoError(f, err)
	require.NoError(f, w.Write(f.Context(), rowtest.Batch(t.Schema(), rows)))
	files, err := w.Close(f.Context())
	require.NoError(f, err)
	return files
}

func (f *fixture) commit(added ...schema.DataFile) int64 {
	f.Helper()
	return f.replace(nil, added...)
}

func (f *fixture) replace(removed []schema.DataFile, added ...schema.DataFile) int64 {
	f.Helper()
	result, err := commit.Snapshot(f.Context(), f.table, commit.Change{Operation: commit.Overwrite, Removed: removed, Added: added})
	require.NoError(f, err)
	f.table = result.Table
	return result.Snapshot.SnapshotID
}

func (f *fixture) alter(r alter.Request) {
	f.Helper()
	_, err := alter.Run(f.Context(), f.table, r, f.budget, nil)
	require.NoError(f, err)
	f.table, err = f.table.Refresh(f.Context())
	require.NoError(f, err)
}

// put stores a delete file in the partition of a data file.
func (f *fixture) put(file, beside schema.DataFile, content iceberg.ManifestEntryContent, data []byte) schema.DataFile {
	f.Helper()
	f.named++
	file.Path, file.Size = fmt.Sprintf("%s/deletes-%d", f.table.Metadata.Location(), f.named), int64(len(data))
	file.Content, file.SpecID, file.Partition = content, beside.SpecID, beside.Partition
	require.NoError(f, store.WriteAll(f.Context(), f.files, file.Path, data))
	return file
}

func (f *fixture) parquet(sc *iceberg.Schema, rows []row) (schema.DataFile, []byte) {
	f.Helper()
	var out bytes.Buffer
	w, err := parquet.NewStreamWriter(&out, sc, nil, f.budget)
	require.NoError(f, err)
	require.NoError(f, w.Write(f.Context(), rowtest.Batch(sc, rows)))
	file, err := w.Close(f.Context())
	require.NoError(f, err)
	file.Format = iceberg.ParquetFile
	return file, out.Bytes()
}

// equality writes an equality delete file on the named columns.
func (f *fixture) equality(beside schema.DataFile, columns []string, rows ...row) schema.DataFile {
	f.Helper()
	var ids []int
	for _, name := range columns {
		field, ok := f.table.Schema().FindFieldByName(name)
		require.True(f, ok, name)
		ids = append(ids, field.ID)
	}
	file, data := f.parquet(iceberg.NewSchema(0, schema.Narrow(f.table.Schema().Fields(), ids)...), rows)
	file.EqualityIDs = ids
	return f.put(file, beside, iceberg.EntryContentEqDeletes, data)
}

// positions writes a position delete file or, from format version 3 on, a deletion vector.
func (f *fixture) positions(of schema.DataFile, positions ...int) schema.DataFile {
	f.Helper()
	var rows []row
	bitmap := dv.NewRoaringPositionBitmap()
	for _, p := range positions {
		rows = append(rows, row{text(of.Path), long(p)})
		bitmap.Set(uint64(p))
	}
	file, data := f.parquet(iceberg.PositionalDeleteSchema, rows)
	if f.table.Metadata.Version() >= 3 {
		blob, err := dv.SerializeDV(bitmap)
		require.NoError(f, err)
		file = schema.DataFile{Format: iceberg.PuffinFile, Rows: bitmap.Cardinality(), ContentOffset: 4, ContentSize: int64(len(blob))}
		data = append([]byte("PFA1"), blob...)
	}
	file.ReferencedFile = of.Path
	return f.put(file, of, iceberg.EntryContentPosDeletes, data)
}

func (f *fixture) bind(v scan.Version, where string, columns ...string) (*scan.Table, *scan.Query) {
	f.Helper()
	t, err := scan.At(f.table, v)
	require.NoError(f, err)
	q, err := t.Bind(scan.Selection{Select: columns, Where: where}, nil)
	require.NoError(f, err)
	return t, q
}

func collect(sc *iceberg.Schema, batches scan.Batches) (rows []row, err error) {
	for batch, err := range batches {
		if err != nil {
			return rows, err
		}
		rows = append(rows, rowtest.Rows(sc, batch)...)
	}
	return rows, nil
}

func (f *fixture) reader() *scan.Reader { return scan.NewReader(f.files, f.budget) }

// scan reads in every way there is, and requires that all agree.
func (f *fixture) scan(v scan.Version, where string, columns ...string) []row {
	f.Helper()
	t, q := f.bind(v, where, columns...)
	rows, err := collect(q.Output, f.reader().All(f.Context(), t, q, nil))
	require.NoError(f, err)
	n, err := f.reader().Count(f.Context(), t, q, nil)
	require.NoError(f, err)
	require.EqualValues(f, len(rows), n, "the count of %q", where)

	for _, size := range []int64{500, math.MaxInt64} {
		var bySplit []row
		for _, split := range f.splits(t, q, size, 0) {
			q, err := scan.BindSplit(split)
			require.NoError(f, err)
			reader := f.reader()
			some, err := collect(q.Output, reader.Read(f.Context(), q, split))
			reader.Close()
			require.NoError(f, err)
			bySplit = append(bySplit, some...)
		}
		require.Equal(f, tally(rows), tally(bySplit), "the splits of %q", where)
	}
	return rows
}

// splits returns them as another process would see them.
func (f *fixture) splits(t *scan.Table, q *scan.Query, size, openCost int64) (splits []scan.Split) {
	f.Helper()
	for split, err := range t.Splits(f.Context(), q, props.Split{TargetSize: size, OpenFileCost: openCost}, f.budget) {
		require.NoError(f, err)
		data, err := json.Marshal(split)
		require.NoError(f, err)
		var sent scan.Split
		require.NoError(f, json.Unmarshal(data, &sent))
		require.NoError(f, sent.Validate())
		splits = append(splits, sent)
	}
	return splits
}

// tally is rows without their order.
func tally(rows []row) map[string]int {
	counts := map[string]int{}
	for _, r := range rows {
		counts[fmt.Sprint(r...)]++
	}
	return counts
}

var now scan.Version
