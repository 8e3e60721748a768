package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
)

var errChecksum = errors.New("a page does not match its checksum")

// ChunkReader reads the pages of a column chunk that Layout.Match accepted, front to back. It checks
// everything that a Cursor relies on, so damage is an error here and never a panic later.
type ChunkReader struct {
	leaf   *Leaf
	codec  footer.Codec
	r      footer.Reader
	budget *budget.Budget
	// What is left of the chunk:
	bytes, levels, rows int64

	dict *dictionary
	// held is the budget taken for the dictionary.
	held int64
}

// NewChunkReader reads a chunk of the given rows from r, which stands at the chunk's start and is never
// read past its end. The dictionary and each page are granted by b, and one that is refused is an error
// that matches errs.ErrBudget.
func NewChunkReader(r footer.Reader, leaf *Leaf, c *footer.Chunk, rows int64, b *budget.Budget) *ChunkReader {
	return &ChunkReader{leaf: leaf, codec: c.Codec, r: r, budget: b, bytes: c.CompressedSize, levels: c.Values, rows: rows}
}

// Close gives the dictionary's memory back to the budget.
func (c *ChunkReader) Close() {
	c.budget.Release(c.held)
	c.held = 0
}

// leastPages is what the smallest merge holds: a dictionary and two pages of each of two inputs.
const leastPages = 6

// Next returns the next page, or nil at the end. The caller releases held bytes of the budget with it.
func (c *ChunkReader) Next() (p *Page, held int64, err error) {
	for p == nil && c.levels > 0 {
		h, length, err := footer.ReadPageHeader(c.r, c.bytes)
		if err != nil {
			return nil, 0, err
		}
		c.bytes -= length + int64(h.CompressedSize)
		held = c.leaf.pageCost(int64(h.UncompressedSize), int64(h.Values), h.Encoding != footer.Plain || h.Type == footer.DictionaryPage)
		if !c.budget.TryAcquire(held) {
			return nil, 0, c.budget.TooSmall("merging pages of "+humanize.IBytes(uint64(h.UncompressedSize)), leastPages*held)
		}
		p, err = c.read(&h)
		switch {
		case p != nil:
		case err == nil && h.Type == footer.DictionaryPage:
			c.held += held
		default:
			c.budget.Release(held)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	if c.rows < 0 || c.levels == 0 && c.rows > 0 {
		c.budget.Release(held)
		return nil, 0, errors.New("the column and its row group differ in their number of rows")
	}
	return p, held, nil
}

// pageCost is the memory of a decoded page, or of a dictionary and the table that remaps it.
func (l *Leaf) pageCost(size, values int64, indexed bool) int64 {
	perValue := int64(min(l.maxDef, 1) + min(l.maxRep, 1))
	if indexed || l.element.Type == footer.Boolean {
		perValue += 8
	}
	cost := size + values*perValue
	return cost + cost/8
}

// ReadCost estimates the memory with which a chunk is read one page ahead.
func (l *Leaf) ReadCost(c *footer.Chunk) int64 {
	var plain, indexed int64
	for _, p := range c.Pages {
		if p.Type != footer.DictionaryPage && p.Encoding == footer.Plain {
			plain += int64(max(p.Count, 0))
		} else if p.Type != footer.DictionaryPage {
			indexed += int64(max(p.Count, 0))
		}
	}
	const usualPage = 1 << 20
	pages := plain + indexed
	if pages == 0 {
		pages = c.UncompressedSize/usualPage + 1
	}
	var dict int64
	if c.Start() < c.DataOffset {
		// The footer tells only the dictionary's compressed size.
		const usualRatio = 4
		dict = min(c.UncompressedSize, usualRatio*(c.DataOffset-c.Start()))
	}
	// A chunk's last page is short, so the others are larger than the mean.
	full := max(pages-1, 1)
	page := l.pageCost(c.UncompressedSize/full, c.Values/full, dict > 0)
	return min(2, pages)*page + 2*dict
}

// read returns nil for a page that holds no rows.
func (c *ChunkReader) read(h *footer.PageHeader) (p *Page, err error) {
	stored := take[byte](int(h.CompressedSize))[:h.CompressedSize]
	defer give(stored)
	if _, err := io.ReadFull(c.r, stored); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return nil, fmt.Errorf("reading a page: %w", err)
	}
	c.budget.Compute(func() { p, err = c.decode(h, stored) })
	return p, err
}

func (c *ChunkReader) decode(h *footer.PageHeader, stored []byte) (*Page, error) {
	if h.HasCRC && crc32.ChecksumIEEE(stored) != h.CRC {
		return nil, errChecksum
	}
	var body []byte
	switch size := int(h.UncompressedSize); h.Type {
	case footer.DictionaryPage:
		body = make([]byte, size, size+codec.Slack)
	case footer.DataPage, footer.DataPageV2:
		body = take[byte](size + codec.Slack)[:size]
	default:
		return nil, nil
	}
	id, levels := c.codec, copy(body, stored[:h.RepSize+h.DefSize])
	if h.Stored {
		id = footer.Uncompressed
	}
	if err := codec.Decompress(id, body[levels:], stored[levels:]); err != nil {
		return nil, err
	}
	if h.Type == footer.DictionaryPage {
		return nil, c.setDictionary(body, int(h.Values))
	}
	if int64(h.Values) > c.levels {
		return nil, errors.New("a page holds more values than its column chunk")
	}
	if h.Values == 0 {
		return nil, nil
	}
	p := &Page{Rows: int(h.Values), buffer: body}
	values, err := c.decodeLevels(p, h, body)
	if err == nil {
		err = c.decodeValues(p, h.Encoding, values)
	}
	if err != nil {
		return nil, err
	}
	c.levels -= int64(h.Values)
	c.rows -= int64(p.Rows)
	return p, nil
}

func (c *ChunkReader) setDictionary(data []byte, count int) error {
	if c.dict != nil || c.leaf.element.Type == footer.Boolean || count > len(data) {
		return errors.New("a dictionary page is damaged or out of place")
	}
	size, ok := c.leaf.span(data, count)
	if !ok {
		return errShortPage
	}
	c.dict = &dictionary{data: data[:size], count: count, width: c.leaf.width}
	if c.leaf.width == 0 {
		offsets := make([]uint32, count+1)
		for i := range count {
			offsets[i+1] = offsets[i] + uint32(c.leaf.size(data[offsets[i]:]))
		}
		c.dict.offsets = offsets
	}
	return nil
}

// span returns the length of the first count PLAIN values, if data holds them.
func (l *Leaf) span(data []byte, count int) (size int, ok bool) {
	if l.width > 0 {
		return count * l.width, count*l.width <= len(data)
	}
	for range count {
		if size+lengthSize > len(data) {
			return 0, false
		}
		size += lengthSize + int(binary.LittleEndian.Uint32(data[size:]))
	}
	return size, size <= len(data)
}

// decodeLevels sets the page's levels and rows, and returns what follows the levels.
func (c *ChunkReader) decodeLevels(p *Page, h *footer.PageHeader, body []byte) ([]byte, error) {
	l, count := c.leaf, int(h.Values)
	rep, body, err := cutLevels(body, h, l.maxRep, h.RepSize, h.RepEncoding)
	if err != nil {
		return nil, err
	}
	def, body, err := cutLevels(body, h, l.maxDef, h.DefSize, h.DefEncoding)
	if err != nil {
		return nil, err
	}
	if l.maxRep > 0 {
		if p.rep, err = decodeLevels(rep, count, l.maxRep); err != nil {
			return nil, err
		}
		if p.rep[0] != 0 {
			return nil, errors.New("a page starts in the middle of a row, although it has an offset index")
		}
		p.Rows = bytes.Count(p.rep, []byte{0})
	}
	if l.maxRep > 0 || l.maxDef > 0 && !isRun(def, count, l.maxDef) {
		p.def, err = decodeLevels(def, count, l.maxDef)
	}
	return body, err
}

func cutLevels(body []byte, h *footer.PageHeader, limit uint8, size int32, e footer.Encoding) (levels, rest []byte, err error) {
	if h.Type == footer.DataPageV2 || limit == 0 {
		return body[:size], body[size:], nil
	}
	if e != footer.RLE {
		return nil, nil, fmt.Errorf("a page's levels have the unlisted encoding %d", e)
	}
	return cutPrefixed(body)
}

func cutPrefixed(b []byte) (part, rest []byte, err error) {
	size, ok := new(Leaf).span(b, 1)
	if !ok {
		return nil, nil, errShortPage
	}
	return b[lengthSize:size], b[size:], nil
}

func (c *ChunkReader) decodeValues(p *Page, e footer.Encoding, src []byte) error {
	count := p.values(c.leaf)
	switch {
	case count == 0:
		return nil
	case c.leaf.element.Type == footer.Boolean:
		return decodeBooleans(p, e, src, count)
	case e == footer.Plain:
		size, ok := c.leaf.span(src, count)
		if !ok {
			return errShortPage
		}
		p.data = src[:size]
		return nil
	case e != footer.RLEDictionary && e != footer.PlainDictionary:
		return fmt.Errorf("a page has the unlisted encoding %d", e)
	case c.dict == nil || len(src) == 0:
		return errors.New("a page refers to a dictionary that is missing")
	}
	p.dict, p.index = c.dict, take[int32](count)[:count]
	if err := decodeHybrid(p.index, src[1:], int(src[0])); err != nil {
		return err
	}
	give(p.buffer)
	p.buffer = nil
	size := uint32(c.dict.count)
	for _, i := range p.index {
		if uint32(i) >= size {
			return errors.New("a page refers to a value that its dictionary lacks")
		}
	}
	return nil
}

// decodeBooleans unpacks to a byte for each value.
func decodeBooleans(p *Page, e footer.Encoding, src []byte, count int) (err error) {
	var data []byte
	switch {
	case e == footer.RLE:
		if src, _, err = cutPrefixed(src); err == nil {
			data, err = decodeLevels(src, count, 1)
		}
	case e == footer.Plain && count <= 8*len(src):
		data = take[byte](count)[:count]
		for i := range data {
			data[i] = src[i/8] >> (i % 8) & 1
		}
	default:
		err = errors.New("a page of booleans is damaged")
	}
	give(p.buffer)
	p.buffer, p.data = data, data
	return err
}
