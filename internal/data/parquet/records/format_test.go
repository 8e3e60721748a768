package records_test

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/parquet/footer"
	"github.com/nilas-io/nilas/internal/data/parquet/records"
	"github.com/nilas-io/nilas/internal/filter"
)

// byHand is a file of one optional int in one page, which may use what no writer at hand does.
type byHand struct {
	levels, values footer.Encoding
	codec          footer.Codec
	logical        footer.Kind
	rows           int32
	body           []byte
	stats          *footer.Statistics
}

func (b byHand) encode(t *testing.T) []byte {
	const dataHeader, defEncoding = 5, 3
	size := int32(len(b.body))
	h := footer.PageHeader{UncompressedSize: size, CompressedSize: size, CRC: crc32.ChecksumIEEE(b.body), Values: b.rows, Encoding: b.values}
	header, _, err := footer.ParseStruct(h.Append(nil))
	require.NoError(t, err)
	inner := header.Struct(dataHeader)
	inner.SetI32(defEncoding, int32(b.levels))
	header.SetStruct(dataHeader, inner)
	page := append(header.Append(nil), b.body...)
	chunk := footer.Chunk{
		Type: footer.Int32, Codec: b.codec, Path: []string{"n"}, Values: int64(b.rows), Stats: b.stats,
		DataOffset: int64(len(footer.Magic)), CompressedSize: int64(len(page)), UncompressedSize: int64(len(page)),
	}
	f := footer.File{
		Schema: []footer.Element{
			{Name: "table", Children: 1},
			{Name: "n", Repetition: footer.Optional, Type: footer.Int32, ID: 1, HasID: true, Logical: footer.Logical{Kind: b.logical}},
		},
		Rows: int64(b.rows), Groups: []footer.RowGroup{{Rows: int64(b.rows), Chunks: []footer.Chunk{chunk}}}, CreatedBy: "a test",
	}
	return f.Append(append([]byte(footer.Magic), page...))
}

// seven is a page of one row: the length of its levels, a run of one level, and the value.
var seven = []byte{2, 0, 0, 0, 2, 1, 7, 0, 0, 0}

func TestWhatCannotBeDecodedIsRefusedByName(t *testing.T) {
	o := records.Options{Schema: parse(t, "n int")}
	assert.Equal(t, []row{{integer(7)}}, mustRead(t, byHand{levels: footer.RLE, rows: 1, body: seven}.encode(t), o))
	for want, b := range map[string]byHand{
		// Only the first row has a value. Read from the wrong end, it would be the last.
		"BIT_PACKED": {levels: footer.BitPacked, rows: 8, body: []byte{0x80, 7, 0, 0, 0}},
		"ALP":        {levels: footer.RLE, values: 10, rows: 1, body: seven},
		"LZO":        {levels: footer.RLE, codec: 3, rows: 1, body: seven},
	} {
		rows, err := read(t, b.encode(t), o)
		require.ErrorIs(t, err, errors.ErrUnsupported, "%s: %v", want, rows)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheBoundsOfAnUnknownLogicalTypeDoNotPrune(t *testing.T) {
	sc := parse(t, "n int")
	where, err := filter.Parse("n = 7", sc, nil)
	require.NoError(t, err)
	for logical, rows := range map[footer.Kind]int{0: 0, 50: 1} {
		b := byHand{levels: footer.RLE, logical: logical, rows: 1, body: seven, stats: &footer.Statistics{Min: integer(1), Max: integer(2)}}
		assert.Len(t, mustRead(t, b.encode(t), records.Options{Schema: sc, Filter: where}), rows)
	}
}

func TestFloatsAreWrittenWithTheirCountsOfNaN(t *testing.T) {
	nan := double(math.NaN())
	data := own(t, parse(t, "d double, n long"), []row{{nan, long(1)}, {double(1), nil}, {nil, nil}, {double(2), nil}}, iceberg.Properties{"write.parquet.page-row-limit": "2"})
	r, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	chunks := r.MetaData().RowGroups[0].Columns
	assert.Equal(t, new(int64(1)), chunks[0].MetaData.Statistics.NanCount)
	assert.Nil(t, chunks[1].MetaData.Statistics.NanCount)
	index := metadata.NewColumnIndex(r.MetaData().Schema.Column(0), data[chunks[0].GetColumnIndexOffset():][:chunks[0].GetColumnIndexLength()], nil, nil)
	assert.Equal(t, []int64{1, 0}, index.(*metadata.TypedColumnIndex[float64]).ColumnIndex.(interface{ GetNanCounts() []int64 }).GetNanCounts())
}
