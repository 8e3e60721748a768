package merge_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
)

// A copy would give the damage a checksum, and the sound-looking file would replace the input.
func TestAPageWithoutAChecksumIsDecodedBeforeItIsCopied(t *testing.T) {
	tb := newTable(t, "k long, s string", "", plainPages(100, "uncompressed"))
	input := tb.writeForeign(numbered(0, 1000), parquet.WithDictionaryDefault(false), parquet.WithPageIndexEnabled(true),
		parquet.WithDataPageSize(600), parquet.WithBatchSize(20), parquet.WithCreatedBy("parquet-cpp-arrow version 27.0.0"))
	tb.copyPages = true
	_, _, counts := tb.merge([]*merge.File{input})
	require.Greater(t, counts.BytesKept, input.Size/2)

	damaged := bytes.Replace(tb.bytes(input), []byte("\x00\x00row 0000750"), []byte("\x01\x00row 0000750"), 1)
	input.Path = "/damaged"
	require.NoError(t, store.WriteAll(t.Context(), tb.store, input.Path, damaged))
	_, _, err := tb.tryMerge(t.Context(), []*merge.File{input})
	require.ErrorContains(t, err, input.Path)
}

// A page's checksum does not cover its header.
func TestCopyingRefusesTheDamagedHeadersThatDecodingRefuses(t *testing.T) {
	for _, codec := range []string{"zstd", "snappy"} {
		tb := newTable(t, "k long, s string, li list<long>", "", iceberg.Properties{
			"write.parquet.page-row-limit": "100", "write.parquet.dict-size-bytes": "500", "write.parquet.compression-codec": codec,
		})
		input := tb.write(makeRows(200, func(i int) rowtest.Row {
			return rowtest.Row{long(i), fmt.Appendf(nil, "value %d", i%7), []any{long(i), long(-i)}}
		}))[0]
		tb.copyPages = true
		_, _, counts := tb.merge([]*merge.File{input})
		require.Positive(t, counts.BytesKept)

		sound, damaged := tb.bytes(input), *input
		last, err := tb.open(input).MetaData().RowGroup(0).ColumnChunk(2)
		require.NoError(t, err)
		for page := int64(len("PAR1")); page < last.DataPageOffset()+last.TotalCompressedSize(); {
			h, length, err := format.ReadPageHeader(bytes.NewReader(sound[page:]), input.Size-page)
			require.NoError(t, err)
			for at := page; at < page+length; at++ {
				// These bits change a count or a size by one, or by eight, and turn indices into PLAIN.
				for _, bit := range []byte{2, 16} {
					data := bytes.Clone(sound)
					data[at] ^= bit
					damaged.Path = fmt.Sprint("/damaged/", at, "-", bit)
					require.NoError(t, store.WriteAll(t.Context(), tb.store, damaged.Path, data))
					tb.copyPages = true
					if _, _, err := tb.tryMerge(t.Context(), []*merge.File{&damaged}); err == nil {
						tb.copyPages = false
						_, _, err = tb.tryMerge(t.Context(), []*merge.File{&damaged})
						require.NoError(t, err, "%s: byte %d of the header %+v", codec, at-page, h)
					}
				}
			}
			page += length + int64(h.CompressedSize)
		}
	}
}
