package read_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
)

// viaPages reads a file a leaf at a time, writes the pages to a file of the wanted schema, and returns the rows of that.
func viaPages(t *testing.T, data []byte, o read.Options, rows int) ([]row, error) {
	t.Helper()
	f, err := open(t, data)
	require.NoError(t, err)
	layout, err := column.NewLayout(o.Schema, schema.SortOrder{}, false)
	require.NoError(t, err)
	p, err := f.Project(layout, o)
	if err != nil {
		return nil, err
	}
	p.Deleted = o.Deleted
	options := &write.Options{PageBytes: 1 << 10, PageRows: 50, DictionaryBytes: 1 << 9}
	draft := write.NewDraft(layout, options, budget.New(64<<20, 2, t.TempDir()), 64<<20)
	defer draft.Close()
	draft.Begin([]int64{int64(rows)})
	meter := &column.Meter{Limit: 8 << 20, Refuse: func(_, _ int64) error { return errs.ErrBudget }}
	for i := range layout.Leaves {
		w := draft.Column(i)
		for page, err := range p.Pages(t.Context(), []int{i}, meter) {
			if err != nil {
				return nil, w.Close(err)
			}
			require.NoError(t, w.Write(page))
			page.Release()
		}
		require.NoError(t, w.Close(nil))
	}
	require.Zero(t, meter.Held())
	var out bytes.Buffer
	file := write.NewFileWriter(&out, layout, options, false)
	require.NoError(t, file.Add(draft.Groups()[0]))
	_, err = file.Close()
	require.NoError(t, err)
	return mustRead(t, out.Bytes(), read.Options{Schema: o.Schema}), nil
}

// evolve changes fields as a table's schema may change: it widens, relaxes, drops, reorders and adds them.
func evolve(r *rand.Rand, fields []iceberg.NestedField, isStruct bool, lastID *int) (changed []iceberg.NestedField) {
	types := iceberg.PrimitiveTypes
	for i, f := range fields {
		if isStruct && r.IntN(5) == 0 {
			continue
		}
		if isMapKey := !isStruct && len(fields) == 2 && i == 0; !isMapKey && r.IntN(2) == 0 {
			f.Required = false
		}
		switch t := f.Type.(type) {
		case iceberg.NestedType:
			_, inStruct := t.(*iceberg.StructType)
			f.Type = schema.WithChildren(t, evolve(r, schema.Children(t), inStruct, lastID))
		case iceberg.Int32Type:
			f.Type = types.Int64
		case iceberg.Float32Type:
			f.Type = types.Float64
		case iceberg.DecimalType:
			f.Type = iceberg.DecimalTypeOf(min(t.Precision()+r.IntN(14), 38), t.Scale())
		}
		changed = append(changed, f)
	}
	for isStruct && (len(changed) == 0 || r.IntN(2) == 0) {
		*lastID += 2
		added := field(*lastID, "added"+strconv.Itoa(*lastID), types.String)
		switch r.IntN(5) {
		case 0:
			added.InitialDefault, added.Required = "text", true
		case 1:
			added.Type, added.InitialDefault = types.Bool, true
		case 2:
			added.Type, added.InitialDefault = &iceberg.ListType{ElementID: *lastID - 1, Element: types.Int32}, []any{1.0, nil, 2.0}
		case 3:
			added.Type = structOf(iceberg.NestedField{ID: *lastID - 1, Name: "inner", Type: types.Int32, Required: true})
		}
		changed = slices.Insert(changed, r.IntN(len(changed)+1), added)
	}
	return changed
}

func TestPagesHoldWhatBatchesDoHoweverTheSchemaHasChanged(t *testing.T) {
	written := parse(t, rowtest.Primitives+", must int not null, "+rowtest.Nested+", deep list<struct<a: list<int>, b: int not null> not null> not null")
	for seed := range uint64(24) {
		r, lastID := rand.New(rand.NewPCG(seed, 5)), 1000
		rows := rowtest.Random(r, written, 2+r.IntN(150), 1+r.IntN(60))
		data := foreign(t, rowtest.Batch(written, rows), parquet.WithDictionaryPageSizeLimit(150), parquet.WithDataPageSize(100),
			parquet.WithBatchSize(5), parquet.WithMaxRowGroupLength(70), parquet.WithStoreDecimalAsInteger(seed%2 == 0))
		o := read.Options{Schema: iceberg.NewSchema(0, evolve(r, written.Fields(), true, &lastID)...)}
		all := mustRead(t, data, o)
		want := all[:1:1]
		o.Deleted = roaring64.New()
		for i := 1; i < len(all); i++ {
			if r.IntN(3) < int(seed%3) {
				o.Deleted.AddInt(i)
			} else {
				want = append(want, all[i])
			}
		}
		got, err := viaPages(t, data, o, len(want))
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestANullInARequiredFieldFailsThePagesUnlessItsRowIsDeleted(t *testing.T) {
	data := own(t, parse(t, "s struct<x: int>"), []row{{row{integer(1)}}, {row{nil}}, {nil}}, nil)
	o := read.Options{Schema: parse(t, "s struct<x: int not null>")}
	_, err := viaPages(t, data, o, 3)
	require.EqualError(t, err, `some.parquet, rows 1 to 3: column "s.x": "s.x" is required, but a row has a null in it`)

	o.Deleted = roaring64.BitmapOf(1)
	got, err := viaPages(t, data, o, 2)
	require.NoError(t, err)
	require.Equal(t, []row{{row{integer(1)}}, {nil}}, got)
}

func TestOnlySelectedRowsAreReturnedAndEachKnowsItsPosition(t *testing.T) {
	sc := parse(t, rowtest.Primitives+", "+rowtest.Nested)
	position := field(1000, "position", iceberg.PrimitiveTypes.Int64)
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 6))
		rows := rowtest.Random(r, sc, 400, 1+r.IntN(300))
		data := own(t, sc, rows, iceberg.Properties{"write.parquet.page-row-limit": "17", "write.parquet.dict-size-bytes": "300"})
		if seed%2 == 0 {
			data = foreign(t, rowtest.Batch(sc, rows), parquet.WithDataPageSize(100), parquet.WithBatchSize(7), parquet.WithMaxRowGroupLength(130))
		}
		o := read.Options{
			Schema: iceberg.NewSchema(0, append(sc.Fields(), position)...), Counters: map[int]*read.Counter{position.ID: {Step: 1}},
			Positions: roaring64.New(), Deleted: roaring64.New(), BatchBytes: 1 << (10 + r.IntN(10)),
		}
		var want []row
		for i, share := 0, 0.0; i < len(rows); i++ {
			if i%50 == 0 {
				share = []float64{0, 0.03, 0.5, 1}[r.IntN(4)]
			}
			chosen, deleted := r.Float64() < share, r.IntN(9) == 0
			if chosen {
				o.Positions.AddInt(i)
			}
			if deleted {
				o.Deleted.AddInt(i)
			} else if chosen {
				want = append(want, append(slices.Clone(rows[i]), long(int64(i))))
			}
		}
		// With the smaller budget the columns do not fit together.
		for _, limit := range []int64{64 << 20, 200 << 10} {
			if limit < 1<<20 {
				o.BatchBytes = 1 << 10
			}
			f, err := read.Open(t.Context(), read.Spooled("f", bytes.NewReader(data), int64(len(data))), budget.New(limit, 2, t.TempDir()))
			require.NoError(t, err)
			got, _, err := collect(t, f, o)
			require.NoError(t, err, "seed %d", seed)
			require.Equal(t, want, got, "seed %d", seed)
		}
	}
}

func TestChosenPositionsComeOnceFromThePartsOfARowGroup(t *testing.T) {
	sc := parse(t, "n long")
	rows := make([]row, 300)
	for i := range rows {
		rows[i] = row{long(int64(i))}
	}
	data, o := own(t, sc, rows, nil), read.Options{Schema: sc, Positions: roaring64.BitmapOf(5, 99, 100, 290), Parts: 3}
	var got []row
	for o.Part = range o.Parts {
		got = append(got, mustRead(t, data, o)...)
	}
	require.Equal(t, []row{rows[5], rows[99], rows[100], rows[290]}, got)
}
