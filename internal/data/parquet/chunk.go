package parquet

import (
	"context"
	"hash/crc32"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
)

// chunk is a column chunk whose pages wait in a stash.
type chunk struct {
	dictionary budget.Piece
	pages      []*storedPage
	// columnIndex is empty if the chunk cannot have one.
	columnIndex budget.Piece
	// original is the footer entry of a chunk that was copied.
	original *footer.Chunk

	// storing counts the pages in flight. done, if a Group's Watch has set it, is closed once the chunk is stored.
	storing sync.WaitGroup
	done    chan struct{}

	// mu guards the rest while pages are being stored.
	mu           sync.Mutex
	stats        stats
	uncompressed int64
	indexed      int32
}

// storedPage is a data page, header included.
type storedPage struct {
	budget.Piece
	rows int
	// stats are dropped once the column index is built. They are nil if they cannot be in one.
	stats *footer.Statistics
}

// storePage encodes, compresses and stashes p as the page dst of c, and releases p.
func (d *Draft) storePage(l *Leaf, p *Page, effort *codec.Effort, c *chunk, dst *storedPage) (err error) {
	defer p.Release()
	h := footer.PageHeader{Type: footer.DataPage, Values: int32(p.levels()), Encoding: footer.Plain}
	if p.dict != nil {
		h.Encoding = footer.RLEDictionary
	}
	var s stats
	metrics := d.options.Metrics[l.ID]
	dst.rows = p.Rows
	dst.Piece, err = d.store(&h, effort, c, func() ([]byte, error) {
		s = l.measure(p, metrics)
		return l.encode(p)
	})
	if s.min != nil || s.nans == 0 && !s.unbounded {
		dst.stats = new(s.forFooter(l))
	}
	if !metrics.Bounds || metrics.Width > 0 {
		s.shorten(l, max(metrics.Width, footerBoundLength))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.add(l, s)
	if p.dict != nil {
		c.indexed++
	}
	return err
}

func (d *Draft) storeDictionary(dict *dictionary, c *chunk) (err error) {
	h := footer.PageHeader{Type: footer.DictionaryPage, Values: int32(dict.count), Encoding: footer.Plain}
	c.dictionary, err = d.store(&h, new(codec.Effort), c, func() ([]byte, error) {
		return append(take[byte](len(dict.data)), dict.data...), nil
	})
	return err
}

// maxPageSize is what a page header can describe, with room for data that grows when compressed.
const maxPageSize = 1<<31 - 1<<29

// store completes h and stashes it with the compressed body, which is in a pooled buffer.
func (d *Draft) store(h *footer.PageHeader, effort *codec.Effort, c *chunk, encode func() ([]byte, error)) (budget.Piece, error) {
	// The header goes in front of the compressed bytes once their size is known.
	const headerRoom = 64
	var (
		out    []byte
		header []byte
		err    error
	)
	d.budget.Compute(func() {
		var body, compressed []byte
		if body, err = encode(); err != nil {
			return
		}
		defer give(body)
		if len(body) > maxPageSize {
			err = errRowTooLarge
			return
		}
		out = take[byte](headerRoom + codec.Bound(len(body)))[:headerRoom]
		if compressed, err = d.options.Codec.Compress(out[headerRoom:], body, effort); err != nil {
			return
		}
		out = append(out, compressed...) // already in place, unless the codec allocated
		h.UncompressedSize, h.CompressedSize, h.CRC = int32(len(body)), int32(len(compressed)), crc32.ChecksumIEEE(compressed)
		header = h.Append(nil)
	})
	if err != nil {
		return budget.Piece{}, err
	}
	defer give(out)
	c.mu.Lock()
	c.uncompressed += int64(len(header)) + int64(h.UncompressedSize)
	c.mu.Unlock()
	page := out[headerRoom-len(header):]
	copy(page, header)
	return d.stash.Put(page)
}

// encode returns the body of a version 1 data page in a pooled buffer, which may be taken from p.
func (l *Leaf) encode(p *Page) ([]byte, error) {
	boolean := l.element.Type == footer.Boolean
	if l.maxDef == 0 && p.dict == nil && !boolean {
		body := p.buffer
		p.buffer = nil
		return body, nil
	}
	body := take[byte](len(p.data) + 3*len(p.index) + (len(p.rep)+len(p.def))/2 + 64)
	body, err := appendLevels(body, p.rep, p.levels(), l.maxRep)
	if err != nil {
		return nil, err
	}
	if body, err = appendLevels(body, p.def, p.levels(), l.maxDef); err != nil {
		return nil, err
	}
	switch {
	case p.dict != nil:
		return appendIndices(body, p.index, p.dict.count)
	case boolean:
		for i, v := range p.data {
			if i%8 == 0 {
				body = append(body, 0)
			}
			body[len(body)-1] |= v << (i % 8)
		}
		return body, nil
	default:
		return append(body, p.data...), nil
	}
}

// finish is called once every page is in flight.
func (c *chunk) finish(l *Leaf, stash *budget.Stash) error {
	c.storing.Wait()
	if c.done != nil {
		defer close(c.done)
	}
	return c.index(l, stash)
}

func (c *chunk) wait(ctx context.Context) error {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// index builds the column index, once every page is stored.
func (c *chunk) index(l *Leaf, stash *budget.Stash) (err error) {
	var (
		pages                 []footer.Statistics
		previous              *footer.Statistics
		ascending, descending = true, true
	)
	for _, p := range c.pages {
		s := p.stats
		if p.stats = nil; s == nil {
			continue
		}
		if pages = append(pages, *s); s.Min == nil {
			continue
		}
		if previous != nil {
			lower, upper := l.compare(previous.Min, s.Min), l.compare(previous.Max, s.Max)
			ascending = ascending && lower <= 0 && upper <= 0
			descending = descending && lower >= 0 && upper >= 0
		}
		previous = s
	}
	// In an index, a page without bounds would be one of only nulls.
	if len(pages) < len(c.pages) {
		return nil
	}
	order := footer.Unordered
	if ascending {
		order = footer.Ascending
	} else if descending {
		order = footer.Descending
	}
	c.columnIndex, err = stash.Put(footer.AppendColumnIndex(nil, pages, order))
	return err
}

// pieces lists the chunk's pages in file order.
func (c *chunk) pieces() []budget.Piece {
	pieces := []budget.Piece{c.dictionary}
	for _, p := range c.pages {
		pieces = append(pieces, p.Piece)
	}
	return pieces
}

// describe returns the chunk's footer entry, were it to start at offset.
func (c *chunk) describe(l *Leaf, id footer.Codec, offset int64) footer.Chunk {
	f := footer.Chunk{
		Type: l.element.Type, Codec: id, Values: c.stats.levels, UncompressedSize: c.uncompressed,
		Encodings: 1<<footer.Plain | 1<<footer.RLE, DataOffset: offset + int64(c.dictionary.Len()),
		Stats: new(c.stats.forFooter(l)),
	}
	for _, n := range l.path {
		f.Path = append(f.Path, n.Name)
	}
	for _, p := range c.pieces() {
		f.CompressedSize += int64(p.Len())
	}
	if c.dictionary.Len() > 0 {
		f.DictionaryOffset = offset
	}
	if c.original != nil {
		f.Encodings, f.Pages = c.original.Encodings, c.original.Pages
		f.Stats.NaNs, f.Stats.HasNaNCount = c.original.Stats.NaNs, c.original.Stats.HasNaNCount
		return f
	}
	if c.indexed > 0 {
		f.Encodings |= 1 << footer.RLEDictionary
		f.Pages = []footer.PageCount{
			{Type: footer.DictionaryPage, Encoding: footer.Plain, Count: 1},
			{Type: footer.DataPage, Encoding: footer.RLEDictionary, Count: c.indexed},
		}
	}
	if plain := int32(len(c.pages)) - c.indexed; plain > 0 {
		f.Pages = append(f.Pages, footer.PageCount{Type: footer.DataPage, Encoding: footer.Plain, Count: plain})
	}
	return f
}
