package read_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/variant"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

var uncompressed = iceberg.Properties{"write.parquet.compression-codec": "uncompressed"}

func TestDamageNeverLosesRowsSilently(t *testing.T) {
	sc := parse(t, "id long not null, m map<string, list<int>>")
	rows := rowtest.Random(rand.New(rand.NewPCG(1, 3)), sc, 12, 8)
	data := own(t, sc, rows, iceberg.Properties{"write.parquet.page-row-limit": "5"})
	for i := range data {
		_, err := readAll(t, data[:i], read.Options{Schema: sc})
		require.ErrorIs(t, err, errs.ErrInvalidInput, "cut at %d", i)
		require.ErrorContains(t, err, "some.parquet")

		for _, bits := range []byte{1, 2, 0xff} {
			damaged := bytes.Clone(data)
			damaged[i] ^= bits
			if got, err := readAll(t, damaged, read.Options{Schema: sc}); err != nil {
				require.ErrorContains(t, err, "some.parquet", "byte %d", i)
			} else {
				require.Len(t, got, len(rows), "byte %d", i)
			}
		}
	}
}

func TestAChangedValueFailsItsChecksum(t *testing.T) {
	sc := parse(t, "s string")
	data := own(t, sc, []row{{text("a")}, {text("middle")}, {text("z")}}, uncompressed)
	_, err := readAll(t, bytes.Replace(data, []byte("middle"), []byte("muddle"), 1), read.Options{Schema: sc})
	assert.EqualError(t, err, `some.parquet is damaged or is not a Parquet file: column "s": a page does not match its checksum`)
}

func TestFailuresOfTheStoreAreNotCalledDamage(t *testing.T) {
	sc := parse(t, "s string")
	var rows []row
	for i := range 60 {
		rows = append(rows, row{text(strings.Repeat(string(rune('0'+i)), 100_000))})
	}
	data, memory := own(t, sc, rows, uncompressed), storetest.NewMemory()
	require.NoError(t, store.WriteAll(t.Context(), memory, "/f", data))
	scan := func(ctx context.Context, in read.Input) error {
		f, err := read.Open(ctx, in, budget.New(64<<20, 2, ""))
		if err != nil {
			return err
		}
		for _, err := range f.Read(ctx, read.Options{Schema: sc}) {
			if err != nil {
				return err
			}
		}
		return f.CheckRows(int64(len(rows)))
	}
	size := int64(len(data))
	for _, after := range []int64{0, 100_000, 3 << 20} {
		err := scan(t.Context(), read.Stored(storetest.Faulting(memory, storetest.Fault{Op: storetest.OpRead, After: after}), "/f", size))
		assert.ErrorIs(t, err, storetest.ErrInjected)
		assert.NotErrorIs(t, err, errs.ErrInvalidInput)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, scan(cancelled, read.Stored(memory, "/f", size)), context.Canceled)

	for _, stale := range []int64{0, size - 1, size + 1, 2 * size} {
		assert.NoError(t, scan(t.Context(), read.Recorded(memory, "/f", stale)))
	}
	assert.ErrorContains(t, scan(t.Context(), read.Stored(memory, "/f", size+1)), "cut short or replaced")
}

func FuzzFile(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 4))
	for _, columns := range []string{"i int, s string", "d decimal(20,2), f double, b boolean", "li list<long>, m map<string, struct<u: uuid>>"} {
		sc := parse(f, columns)
		rows := rowtest.Random(r, sc, 9, 5)
		f.Add(own(f, sc, rows, nil))
		f.Add(foreign(f, rowtest.Batch(sc, rows), parquet.WithPageIndexEnabled(true), parquet.WithDataPageSize(16), parquet.WithBatchSize(3)))
		f.Add(foreign(f, rowtest.Batch(sc, rows), parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithDictionaryDefault(false), parquet.WithMaxRowGroupLength(5),
			parquet.WithEncodingFor("i", parquet.Encodings.DeltaBinaryPacked), parquet.WithEncodingFor("s", parquet.Encodings.DeltaByteArray),
			parquet.WithEncodingFor("f", parquet.Encodings.ByteStreamSplit)))
	}
	f.Add(shreddedFile(f))
	f.Fuzz(readAnyFile)
}

// shreddedFile has variants that fit their shredding wholly, in part and not at all. Its pages have no checksums.
func shreddedFile(t testing.TB) []byte {
	shape := arrow.StructOf(arrow.Field{Name: "a", Type: arrow.PrimitiveTypes.Int8}, arrow.Field{Name: "l", Type: arrow.ListOf(arrow.BinaryTypes.String)})
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "v", Type: extensions.NewShreddedVariantType(shape), Nullable: true}}, nil))
	for _, text := range []string{`{"a":1,"l":["x","y"]}`, `{"a":"x","l":[7,"z"],"z":{"a":[]}}`, `{}`, `[1]`} {
		v, err := variant.ParseJSON(text, false)
		require.NoError(t, err)
		b.Field(0).(*extensions.VariantBuilder).Append(v)
	}
	b.Field(0).AppendNull()
	return foreign(t, b.NewRecordBatch(), parquet.WithDictionaryDefault(false), parquet.WithStats(false))
}

func TestADamagedShreddedVariantNeverLosesRowsSilently(t *testing.T) {
	data := shreddedFile(t)
	require.Len(t, mustRead(t, data, read.Options{Schema: parse(t, "v variant"), ByName: true, Audit: true}), 5)
	for i := range data {
		for _, bits := range []byte{1, 2, 4, 0xff} {
			damaged := bytes.Clone(data)
			damaged[i] ^= bits
			readAnyFile(t, damaged)
		}
	}
}

func readAnyFile(t *testing.T, data []byte) {
	file, err := open(t, data)
	if err != nil {
		require.ErrorContains(t, err, "some.parquet")
		return
	}
	sc, err := file.Schema()
	if err != nil || file.Rows() > 100_000 {
		return
	}
	rows, _, err := collect(t, file, read.Options{Schema: sc, ByName: true})
	if err == nil {
		require.Len(t, rows, int(file.Rows()))
	}
	for c := range schema.Columns(sc) {
		if where, err := filter.Parse(c.FullName()+" IS NULL", sc, nil); err == nil {
			some, _, _ := collect(t, file, read.Options{Schema: sc, ByName: true, Filter: where})
			require.LessOrEqual(t, int64(len(some)), file.Rows())
		}
	}
}
