package footer_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/parquet/footer"
)

// sample has only what decoding keeps.
func sample() *footer.File {
	chunk := footer.Chunk{
		Type: footer.Int64, Codec: footer.Zstd, Encodings: 1<<footer.Plain | 1<<footer.RLEDictionary, Values: 3,
		UncompressedSize: 70, CompressedSize: 50, DictionaryOffset: 4, DataOffset: 20,
		Pages:       []footer.PageCount{{Type: footer.DataPage, Encoding: footer.RLEDictionary, Count: 2}},
		Stats:       &footer.Statistics{Nulls: 1, Min: []byte{}, Max: []byte("z"), MinExact: true, NaNs: 1, HasNaNCount: true},
		OffsetIndex: footer.Span{Offset: 60, Length: 9}, ColumnIndex: footer.Span{Offset: 54, Length: 6},
	}
	return &footer.File{
		Schema: []footer.Element{
			{Name: "table", Children: 2},
			{Name: "ts", Repetition: footer.Optional, Type: footer.Int64, ID: 1, HasID: true, Logical: footer.Logical{Kind: footer.Timestamp, Unit: footer.Nanos, UTC: true}},
			{Name: "s", Children: 1, ID: 2, HasID: true},
			{Name: "d", Type: footer.FixedLenByteArray, Length: 9, Logical: footer.Logical{Kind: footer.Decimal, Precision: 20, Scale: 2}},
		},
		Rows: 3, Groups: []footer.RowGroup{{Rows: 3, Chunks: []footer.Chunk{chunk, chunk}}}, CreatedBy: "a test",
	}
}

const dataSize = 100

func decode(tail []byte) (*footer.File, error) { return footer.Decode(tail, int64(dataSize+len(tail))) }

func TestAFooterDecodesAsItWasEncoded(t *testing.T) {
	got, err := decode(sample().Append([]byte("pages")))
	require.NoError(t, err)
	require.Equal(t, sample(), got)
}

func TestBoundsInAnotherOrderAreDropped(t *testing.T) {
	const columnOrders = 7
	var byType, other footer.Struct
	byType.SetStruct(1, footer.Struct{})
	other.SetStruct(50, footer.Struct{})
	for _, orders := range [][]footer.Struct{{byType, other}, nil} {
		raw, _, err := footer.ParseStruct(sample().Append(nil))
		require.NoError(t, err)
		raw.SetStructs(columnOrders, orders)
		body := raw.Append(nil)
		got, err := decode(append(binary.LittleEndian.AppendUint32(body, uint32(len(body))), footer.Magic...))
		require.NoError(t, err)
		for i, c := range got.Groups[0].Chunks {
			kept := i == 0 && orders != nil
			require.Equal(t, []bool{kept, kept}, []bool{c.Stats.Max != nil, c.ColumnIndex.Length > 0})
			require.EqualValues(t, 1, c.Stats.Nulls)
		}
	}
}

func TestAnInconsistentFooterIsRefused(t *testing.T) {
	for want, damage := range map[string]func(*footer.File){
		"the schema is not a tree":             func(f *footer.File) { f.Schema[0].Children = 1 },
		"the schema is incomplete":             func(f *footer.File) { f.Schema[0].Children = 3 },
		"1 of 2 columns":                       func(f *footer.File) { f.Groups[0].Chunks = f.Groups[0].Chunks[:1] },
		"hold 3 of the file's 4 rows":          func(f *footer.File) { f.Rows++ },
		"column 1 of row group 0 lies outside": func(f *footer.File) { f.Groups[0].Chunks[1].CompressedSize = dataSize },
	} {
		f := sample()
		damage(f)
		_, err := decode(f.Append(nil))
		require.ErrorContains(t, err, want)
	}
}

func TestAPageHeaderIsReadExactlyOrNotAtAll(t *testing.T) {
	want := footer.PageHeader{
		Type: footer.DataPage, UncompressedSize: 300, CompressedSize: 4, CRC: 0xfedcba98, HasCRC: true,
		Values: 7, Encoding: footer.RLEDictionary, DefEncoding: footer.RLE, RepEncoding: footer.RLE,
	}
	header := want.Append(nil)
	r := bytes.NewReader(append(header, "page"...))
	got, length, err := footer.ReadPageHeader(r, r.Size())
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.Equal(t, []int{len(header), len("page")}, []int{int(length), r.Len()})

	for cut := range header {
		_, _, err := footer.ReadPageHeader(bytes.NewReader(header[:cut]), 100)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	_, _, err = footer.ReadPageHeader(bytes.NewReader(header), int64(len(header)+3))
	require.Error(t, err, "the page ends past its chunk")
}

func FuzzDecode(f *testing.F) {
	whole := sample().Append(nil)
	f.Add(whole[:len(whole)-8])
	f.Add(footer.AppendOffsetIndex(nil, []footer.PageLocation{{FirstRow: 1}}))
	f.Add(bytes.Repeat([]byte{0x19, 0x19}, 100))
	f.Add([]byte{0x29, 0xfc, 0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, body []byte) {
		if h, length, err := footer.ReadPageHeader(bytes.NewReader(body), int64(len(body))); err == nil {
			require.LessOrEqual(t, length+int64(h.CompressedSize), int64(len(body)))
		}
		pages, _ := footer.ReadOffsetIndex(body)
		require.LessOrEqual(t, len(pages), len(body))
		file, err := decode(append(binary.LittleEndian.AppendUint32(bytes.Clone(body), uint32(len(body))), footer.Magic...))
		if err != nil {
			return
		}
		for _, g := range file.Groups {
			for _, c := range g.Chunks {
				require.True(t, c.External || c.Start() >= 0 && c.Start()+c.CompressedSize <= dataSize)
			}
		}
	})
}
