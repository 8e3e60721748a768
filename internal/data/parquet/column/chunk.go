package column

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// ErrChecksum means that the bytes of a page have changed since it was written.
var ErrChecksum = errors.New("a page does not match its checksum")

// ChunkReader decodes the pages of a column chunk, front to back. The caller sets the exported fields and closes it.
// Leaving out data pages of a chunk gives a chunk of fewer rows, so the reader also serves for some pages of one.
type ChunkReader struct {
	Leaf  *Leaf
	Codec format.Codec
	// From stands at the chunk's start, and is never read past its end.
	From  format.Reader
	Meter *Meter
	// The chunk ends after Bytes or after Levels, and must have exactly Rows by then.
	Bytes, Levels, Rows int64
	// WholeRows promises that no row of a list or map spans two stored pages.
	WholeRows bool
	// Keep, if set, is offered each data page that could be handed on as it is stored, with the number of its first row.
	// It returns nil to have the page decoded.
	Keep func(h *format.PageHeader, first int64) *Stored
	// Before, if set, is asked about each data page before that is decompressed. It is told the number of the page's
	// first row, and how many it has, and may have the page skipped. In a list or map the header does not tell how
	// many: rows is 0 then, and the page is not skipped.
	Before func(first, rows int64) (wanted bool, err error)

	page pageDecoder
	// dictionary has no rows. It only holds the meter's grant for the memory of the chunk's dictionary.
	dictionary Page
	// begun counts the rows whose first level has been decoded or skipped, and done those returned or skipped.
	begun, done int64
	// ready are pages of whole rows. unfinished is a row that may go on in the next part.
	ready      []*Page
	unfinished *Page
	// surplusEntries is set if the dictionary's page holds more than the entries that its header counts.
	surplusEntries bool
	// keptList is set once a page of a list or map has been handed on as stored. Only the chunk's total checks its levels.
	keptList bool
}

// Close gives the reader's memory back. The pages that it has returned stay valid.
func (c *ChunkReader) Close() {
	for _, p := range append(c.ready, c.unfinished, &c.page.body, &c.dictionary) {
		p.Release()
	}
	c.ready, c.unfinished = nil, nil
	if c.page.spilled.close(); c.page.spilledDict != nil {
		c.page.spilledDict.close()
	}
}

// Next returns the next page, which the caller releases, and the number of its first row. The page is nil at the end.
func (c *ChunkReader) Next() (p *Page, first int64, err error) {
	for len(c.ready) == 0 && err == nil {
		switch {
		case c.page.left > 0:
			c.Meter.compute(func() { err = c.decodePart() })
		case c.Levels > 0 && c.Bytes > 0:
			err = c.readPage()
		case c.unfinished != nil:
			c.ready, c.unfinished = append(c.ready, c.unfinished), nil
		case c.keptList && c.Levels > 0:
			err = errors.New("it has fewer values than the footer says")
		case c.done == c.Rows:
			return nil, 0, nil
		default:
			err = errors.New("it has fewer rows than the footer says")
		}
		if err == nil && c.begun > c.Rows {
			err = errors.New("it has more rows than the footer says")
		}
	}
	if err != nil {
		return nil, 0, err
	}
	p, first = c.ready[0], c.done
	c.ready, c.done = append(c.ready[:0], c.ready[1:]...), c.done+int64(p.Rows)
	return p, first, nil
}

// Dictionary returns the chunk's dictionary, or nil if the chunk has none or it has spilled. It must be called before
// the first Next.
func (c *ChunkReader) Dictionary() (dict *Dictionary, err error) {
	if c.Bytes > 0 {
		err = c.readPage()
	}
	return c.page.dict, err
}

// readPage consumes one stored page.
func (c *ChunkReader) readPage() error {
	h, length, err := format.ReadPageHeader(c.From, c.Bytes)
	if err != nil {
		return err
	}
	length += int64(h.CompressedSize)
	if c.Bytes -= length; c.Meter.Progress != nil {
		c.Meter.Progress(length)
	}
	wanted, err := c.admit(&h)
	if err != nil {
		return err
	}
	if !wanted {
		_, err = io.CopyN(io.Discard, c.From, int64(h.CompressedSize))
		return readError(err)
	}
	body, cost := &c.page.body, pooled(int(h.UncompressedSize))
	if h.Type == format.DictionaryPage {
		body, cost = &c.dictionary, dictionaryCost(int64(h.UncompressedSize), int64(h.Values))
	}
	// The stored bytes are held only for a moment, so those of a page of the usual size are not counted.
	excess := max(int64(h.CompressedSize)-usualPage, 0)
	if c.spills(&h, cost+excess) {
		return c.openSpilled(&h)
	}
	// One request for both makes a refusal name all that the page needs.
	if err := c.Meter.Hold(body, cost+excess); err != nil {
		return err
	}
	body.held -= excess
	defer c.Meter.Give(excess)
	if s := c.offer(&h); s != nil {
		return c.readStored(s)
	}
	stored := Take[byte](int(h.CompressedSize) + codec.Slack)[:h.CompressedSize]
	if _, err := io.ReadFull(c.From, stored); err != nil {
		return readError(err)
	}
	c.Meter.compute(func() { err = c.open(&h, stored) })
	return err
}

// admit checks a page's header against the chunk, and reports whether the page is to be decoded.
func (c *ChunkReader) admit(h *format.PageHeader) (wanted bool, err error) {
	levels := int64(h.Values)
	switch h.Type {
	case format.DictionaryPage:
		if c.page.dict != nil || c.page.spilledDict != nil || c.Leaf.Element.Type == format.Boolean || h.Values > h.UncompressedSize {
			return false, errors.New("a dictionary page is damaged or out of place")
		}
		return true, nil
	case format.DataPage, format.DataPageV2:
		if c.Levels -= levels; c.Levels < 0 {
			return false, errors.New("a page holds more values than its column chunk")
		}
	default:
		// Pages of other types are skipped. If this is a data page with a damaged type, Next finds that rows are
		// missing.
		return false, nil
	}
	switch {
	case levels == 0 || c.Before == nil:
		return levels > 0, nil
	case c.Leaf.MaxRep > 0:
		_, err = c.Before(c.begun, 0)
		return true, err
	}
	if wanted, err = c.Before(c.begun, levels); !wanted {
		c.begun, c.done = c.begun+levels, c.done+levels
	}
	return wanted, err
}

func readError(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("reading a page: %w", err)
	}
	return nil
}

// open verifies and decompresses a page, and takes over its stored bytes.
func (c *ChunkReader) open(h *format.PageHeader, stored []byte) (err error) {
	if h.HasCRC && crc32.ChecksumIEEE(stored) != h.CRC {
		return ErrChecksum
	}
	body := stored
	if c.Codec != format.Uncompressed && !h.Uncompressed || len(stored) != int(h.UncompressedSize) {
		body, err = inflate(c.Codec, h, stored)
		if Give(stored); err != nil {
			return err
		}
	}
	if h.Type == format.DictionaryPage {
		// Pages may outlive the reader, so a dictionary's memory does not go back to the pool.
		size, ok := c.Leaf.Span(body, int(h.Values))
		if !ok {
			return errShortPage
		}
		c.page.dict, c.surplusEntries = c.Leaf.NewDictionary(body[:size], int(h.Values)), size < len(body)
		return nil
	}
	c.page.leaf, c.page.meter, c.page.body.Buffer = c.Leaf, c.Meter, body
	if err := c.page.start(h); err != nil {
		return err
	}
	return c.decodePart()
}

// inflate returns the body of a page in a pooled buffer.
func inflate(id format.Codec, h *format.PageHeader, stored []byte) ([]byte, error) {
	if h.Uncompressed {
		id = format.Uncompressed
	}
	body := Take[byte](int(h.UncompressedSize) + codec.Slack)[:h.UncompressedSize]
	levels := copy(body, stored[:h.RepSize+h.DefSize])
	return body, codec.Decompress(id, body[levels:], stored[levels:])
}

// decodePart decodes the next part of the current page, and makes ready the rows that are known to be whole.
func (c *ChunkReader) decodePart() (err error) {
	p, err := c.page.part()
	if err != nil {
		return err
	}
	c.begun += int64(p.Rows)
	if c.Leaf.MaxRep > 0 {
		err = c.alignRows(p)
	}
	if p.Rows == 0 || err != nil {
		p.Release()
	} else {
		c.ready = append(c.ready, p)
	}
	return err
}

// alignRows moves the levels that precede p's first row to the unfinished row. Unless p is known to end with a row, it
// then makes p's last row the unfinished one.
func (c *ChunkReader) alignRows(p *Page) error {
	if p.Rep[0] != 0 {
		if c.unfinished == nil {
			return errors.New("a page starts in the middle of a row")
		}
		end := bytes.IndexByte(p.Rep, 0)
		if end < 0 {
			end = len(p.Rep)
		}
		head, tail := c.Leaf.cut(p, end)
		c.Leaf.Append(c.unfinished, &head)
		if err := c.Meter.Cover(c.unfinished); err != nil {
			return err
		}
		p.Rep, p.Def = append(p.Rep[:0], tail.Rep...), append(p.Def[:0], tail.Def...)
		p.Data, p.Index = tail.Data, append(p.Index[:0], tail.Index...)
	}
	whole := c.page.left == 0 && (c.WholeRows || c.Levels == 0)
	if c.unfinished != nil && (p.Rows > 0 || whole) {
		c.ready, c.unfinished = append(c.ready, c.unfinished), nil
	}
	if whole || p.Rows == 0 {
		return nil
	}
	head, tail := c.Leaf.cut(p, bytes.LastIndexByte(p.Rep, 0))
	tail.Rows, c.unfinished = 1, new(Page)
	c.Leaf.Append(c.unfinished, &tail)
	p.Rows, p.Rep, p.Def, p.Data, p.Index = p.Rows-1, head.Rep, head.Def, head.Data, head.Index
	return c.Meter.Cover(c.unfinished)
}

// cut returns views, whose Rows are not set, of the levels of a list or map before a position and from it on.
func (l *Leaf) cut(p *Page, level int) (head, tail Page) {
	head = Page{Rep: p.Rep[:level], Def: p.Def[:level], Dict: p.Dict}
	tail = Page{Rep: p.Rep[level:], Def: p.Def[level:], Dict: p.Dict}
	if values := l.CountValues(head.Def); p.Dict != nil {
		head.Index, tail.Index = p.Index[:values], p.Index[values:]
	} else {
		size, _ := l.Span(p.Data, values)
		head.Data, tail.Data = p.Data[:size], p.Data[size:]
	}
	return head, tail
}
