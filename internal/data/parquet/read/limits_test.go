package read_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
)

func TestAnUnusedEntryIsFoundInADictionaryOfAnySize(t *testing.T) {
	const entries = 6000
	name := func(i int) string { return fmt.Sprintf("%01000d", i) }
	names, index := array.NewStringBuilder(memory.DefaultAllocator), array.NewInt32Builder(memory.DefaultAllocator)
	for i := range entries {
		names.Append(name(i))
	}
	index.AppendValues([]int32{1, 4000}, nil)
	kind := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}
	batch := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "s", Type: kind, Nullable: true}}, nil),
		[]arrow.Array{array.NewDictionaryArray(kind, index.NewArray(), names.NewArray())}, 2)
	data, sc := foreign(t, batch, parquet.WithDictionaryPageSizeLimit(64<<20)), parse(t, "s string")

	for limit, spills := range map[int64]bool{16 << 20: true, 256 << 20: false} {
		b := budget.New(limit, 2, t.TempDir())
		f, err := read.Open(t.Context(), read.Spooled("names.parquet", bytes.NewReader(data), int64(len(data))), b)
		require.NoError(t, err)
		for i, want := range map[int]bool{0: true, 1: false, 3000: true, 4000: false, entries - 1: true, entries: false} {
			where, err := filter.Parse("s = '"+name(i)+"'", sc, nil)
			require.NoError(t, err)
			found, err := f.HasUnusedEntry(t.Context(), read.Options{Tested: sc.Fields(), Filter: where, Mapping: sc.NameMapping()})
			require.NoError(t, err)
			require.Equal(t, want, found, "entry %d within %d bytes", i, limit)
		}
		require.Equal(t, spills, b.Spilled() > 0)
	}
}

func TestTheDeepestNestingThatIsWrittenIsRead(t *testing.T) {
	const lists = 127
	var nested iceberg.Type = iceberg.PrimitiveTypes.Int64
	for i := range lists {
		nested = &iceberg.ListType{ElementID: 2 + i, Element: nested}
	}
	sc := iceberg.NewSchema(0, field(1, "a", nested))
	deepest := strings.Repeat("[", lists) + "7, null" + strings.Repeat("]", lists)
	rows := rowtest.Rows(sc, fromJSON(t, `[{"a": `+deepest+`}, {"a": [[]]}, {"a": null}]`, rowtest.Batch(sc, nil).Schema().Fields()...))
	require.Equal(t, rows, mustRead(t, own(t, sc, rows, nil), read.Options{Schema: sc}))
}
