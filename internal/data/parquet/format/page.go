package format

import "fmt"

// PageType tells what a page holds.
type PageType int32

// The page types.
const (
	DataPage       PageType = 0
	DictionaryPage PageType = 2
	DataPageV2     PageType = 3
)

// PageHeader precedes every page.
type PageHeader struct {
	Type             PageType
	UncompressedSize int32
	CompressedSize   int32
	// CRC covers the page's stored bytes, if HasCRC.
	CRC    uint32
	HasCRC bool
	// Values counts levels, or the entries of a dictionary.
	Values   int32
	Encoding Encoding

	// DefEncoding and RepEncoding belong to a DataPage.
	DefEncoding, RepEncoding Encoding
	// Rows, DefSize and RepSize belong to a DataPageV2, whose levels are stored uncompressed ahead of its
	// values. Uncompressed is set if the values are not compressed either.
	Rows, DefSize, RepSize int32
	Uncompressed           bool
}

// Indexed reports whether a data page of the encoding holds indices into a dictionary.
func (e Encoding) Indexed() bool { return e == RLEDictionary || e == PlainDictionary }

// Append encodes the header of a DataPage or DictionaryPage, with its checksum.
func (h *PageHeader) Append(dst []byte) []byte {
	e := &encoder{buf: dst}
	e.body(func() {
		e.i32(1, int32(h.Type))
		e.i32(2, h.UncompressedSize)
		e.i32(3, h.CompressedSize)
		e.i32(4, int32(h.CRC))
		e.nested(5+int(h.Type), func() {
			e.i32(1, h.Values)
			e.i32(2, int32(h.Encoding))
			if h.Type == DataPage {
				e.i32(3, int32(RLE))
				e.i32(4, int32(RLE))
			}
		})
	})
	return e.buf
}

// ReadPageHeader reads the header of a page that lies within the next limit bytes, and returns its length.
func ReadPageHeader(r Reader, limit int64) (h PageHeader, length int64, err error) {
	d := &decoder{r: r, left: limit, wire: wireStruct}
	d.fields(func(id int) {
		switch id {
		case 1:
			h.Type = PageType(d.i32())
		case 2:
			h.UncompressedSize = d.i32()
		case 3:
			h.CompressedSize = d.i32()
		case 4:
			h.CRC, h.HasCRC = uint32(d.i32()), true
		case 5:
			d.integers(&h.Values, (*int32)(&h.Encoding), (*int32)(&h.DefEncoding), (*int32)(&h.RepEncoding))
		case 7:
			d.integers(&h.Values, (*int32)(&h.Encoding))
		case 8:
			d.pageV2(&h)
		default:
			d.skip()
		}
	})
	levels := int64(h.DefSize) + int64(h.RepSize)
	if min(h.UncompressedSize, h.CompressedSize, h.Values, h.DefSize, h.RepSize) < 0 ||
		int64(h.CompressedSize) > d.left || levels > int64(min(h.CompressedSize, h.UncompressedSize)) {
		d.fail(errMalformed)
	}
	if d.err != nil {
		return h, 0, fmt.Errorf("reading a page header: %w", d.err)
	}
	return h, limit - d.left, nil
}

func (d *decoder) pageV2(h *PageHeader) {
	d.fields(func(id int) {
		switch id {
		case 1:
			h.Values = d.i32()
		case 3:
			h.Rows = d.i32()
		case 4:
			h.Encoding = Encoding(d.i32())
		case 5:
			h.DefSize = d.i32()
		case 6:
			h.RepSize = d.i32()
		case 7:
			h.Uncompressed = !d.bool()
		default:
			d.skip()
		}
	})
}
