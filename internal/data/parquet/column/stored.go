package column

import (
	"errors"
	"hash/crc32"
	"io"
	"math"

	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// Stored describes a page that is handed on as its file has it, so that a writer which takes all its rows together need
// not decompress it. Such a Page has only Rows, and the compressed bytes as its Buffer. Its checksum, if it has one, is
// right. A Cursor decodes it as it loads it.
type Stored struct {
	Rows int
	// ChunkLevels counts the values and nulls of the page's chunk.
	ChunkLevels int64
	// Distinct is set if Nilas wrote the chunk, and found from a full page that a dictionary does not pay for it.
	Distinct bool
	// Stats is what the file says of the page. It may lack bounds although the page has values. It is nil if the file says
	// nothing, or if only decoding the page can show that it is sound.
	Stats *format.Statistics
	// Explain completes an error of decoding.
	Explain func(error) error

	// The reader sets the rest. Dict is nil unless the page holds indices.
	Header format.PageHeader
	Dict   *Dictionary
	leaf   *Leaf
	codec  format.Codec
}

// offer returns the description of a page that is to stay as it is stored, or nil.
func (c *ChunkReader) offer(h *format.PageHeader) *Stored {
	indexed := h.Encoding.Indexed() && c.page.dict != nil
	onePart := int(h.Values) <= max(partLevels, int(h.UncompressedSize)/4)
	usualLevels := h.Type == format.DataPageV2 ||
		(c.Leaf.MaxDef == 0 || h.DefEncoding == format.RLE) && (c.Leaf.MaxRep == 0 || h.RepEncoding == format.RLE)
	if c.Keep == nil || h.Type == format.DictionaryPage || c.unfinished != nil || !onePart || !usualLevels ||
		!indexed && h.Encoding != format.Plain {
		return nil
	}
	s := c.Keep(h, c.begun)
	if s == nil {
		return nil
	}
	if s.Header, s.leaf, s.codec = *h, c.Leaf, c.Codec; indexed {
		s.Dict = c.page.dict
	}
	return s
}

// readStored reads the page that s describes. The page takes over the grant for decoding it.
func (c *ChunkReader) readStored(s *Stored) error {
	p := new(c.page.body)
	c.page.body = Page{}
	size := headerRoom + int(s.Header.CompressedSize)
	p.Rows, p.Stored, p.Buffer = s.Rows, s, Take[byte](size + codec.Slack)[:size]
	c.ready, c.begun = append(c.ready, p), c.begun+int64(s.Rows)
	if _, err := io.ReadFull(c.From, p.Buffer[headerRoom:]); err != nil {
		return readError(err)
	}
	if s.Header.HasCRC && crc32.ChecksumIEEE(p.Buffer[headerRoom:]) != s.Header.CRC {
		return ErrChecksum
	}
	if c.keptList = c.Leaf.MaxRep > 0; !c.confirms(&s.Header, p.Buffer[headerRoom:]) {
		s.Stats = nil
	}
	return nil
}

// confirms reports whether a page's bytes have the sizes that its header and its dictionary's give. A checksum does not
// cover a header, so a damaged one would otherwise be copied, and spoil the rows of other files that share its new chunk.
func (c *ChunkReader) confirms(h *format.PageHeader, body []byte) bool {
	id, levels := c.Codec, h.RepSize+h.DefSize
	if h.Uncompressed {
		id = format.Uncompressed
	}
	return !c.surplusEntries && codec.Declares(id, body[levels:], int(h.UncompressedSize-levels))
}

// Detach moves the memory of p to a new page, and leaves p empty. The meter's grant ends, so the caller has to account
// for that memory from then on.
func (p *Page) Detach() *Page {
	own := *p
	own.meter, own.held = nil, 0
	*p = Page{meter: p.meter, held: p.held}
	p.Release()
	return &own
}

// Decode returns the rows of a stored page, which the caller releases. bare is false if a PLAIN page has surplus bytes
// after its values.
func (p *Page) Decode() (rows *Page, bare bool, err error) {
	s := p.Stored
	d := pageDecoder{leaf: s.leaf, dict: s.Dict, meter: &Meter{Limit: math.MaxInt64}}
	defer d.body.Release()
	if d.body.Buffer, err = inflate(s.codec, &s.Header, p.Buffer[headerRoom:]); err == nil {
		err = d.start(&s.Header)
	}
	if err == nil {
		rows, err = d.part()
	}
	if err == nil && (rows.Rows != s.Rows || len(rows.Rep) > 0 && rows.Rep[0] != 0) {
		err = errors.New("a page does not have the rows that its header or its page index says")
	}
	if err != nil {
		return nil, false, s.Explain(err)
	}
	rows.meter, rows.held = nil, 0
	return rows, len(d.src) == 0 || s.Dict != nil || s.leaf.Element.Type == format.Boolean, nil
}

// Open decodes the page in place, if it is stored.
func (p *Page) Open() error {
	if p.Stored == nil {
		return nil
	}
	rows, _, err := p.Decode()
	if err != nil {
		return err
	}
	Give(p.Buffer)
	rows.meter, rows.held = p.meter, p.held
	*p = *rows
	return p.meter.Cover(p)
}

// Sealed is a page as a file of ours has it, header included.
type Sealed struct {
	// Bytes lies in Buffer, which is pooled.
	Bytes, Buffer []byte
	// Uncompressed is the size with the header.
	Uncompressed int64
}

// Copy turns a stored page into a version 1 page of l, without decompressing it. It reports false, and leaves the page as
// it is, if that cannot be done. Otherwise the page has no bytes afterwards.
func (p *Page) Copy(l *Leaf, id format.Codec) (Sealed, bool) {
	s, h := p.Stored, p.Stored.Header
	if s.codec != id || h.Uncompressed && id != format.Uncompressed {
		return Sealed{}, false
	}
	buffer := p.Buffer
	if levels := s.missingLevels(l, buffer[headerRoom:]); len(levels) > 0 {
		defer Give(levels)
		const framing = 64
		values := buffer[headerRoom+h.RepSize+h.DefSize:]
		h.UncompressedSize += int32(len(levels)) - h.RepSize - h.DefSize
		joined, ok := codec.Prepend(id, Take[byte](len(buffer) + len(levels) + framing)[:headerRoom], levels, values, int(h.UncompressedSize))
		if !ok {
			Give(joined)
			return Sealed{}, false
		}
		Give(buffer)
		buffer, h.HasCRC = joined, false
	} else if h.RepSize+h.DefSize > 0 {
		return Sealed{}, false
	}
	if p.Buffer, h.Type = nil, format.DataPage; s.Dict != nil {
		h.Encoding = format.RLEDictionary
	}
	return seal(&h, buffer), true
}

// missingLevels returns, in a pooled buffer, the levels that a page of l has ahead of what the stored page compresses. A
// page of version 2 keeps its levels outside, and a required column has none where l may have nulls.
func (s *Stored) missingLevels(l *Leaf, body []byte) (levels []byte) {
	h := &s.Header
	if s.leaf.MaxDef != l.MaxDef {
		levels, _ = appendLevels(Take[byte](0), nil, s.Rows, l.MaxDef) // a single run cannot fail
	} else if h.Type == format.DataPageV2 && l.MaxDef > 0 {
		if levels = Take[byte](int(h.RepSize+h.DefSize) + 2*LengthSize); l.MaxRep > 0 {
			levels = AppendPrefixed(levels, body[:h.RepSize])
		}
		levels = AppendPrefixed(levels, body[h.RepSize:][:h.DefSize])
	}
	return levels
}
