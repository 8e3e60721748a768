package write

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// chunk is a column chunk whose pages wait in a stash.
type chunk struct {
	dictionary budget.Piece
	pages      []*storedPage
	// columnIndex is empty if the chunk cannot have one.
	columnIndex budget.Piece
	// bloom is empty if the chunk has no Bloom filter. It is built in seen.
	bloom budget.Piece
	seen  *bloomFilter
	// original is the footer entry of a chunk that was copied.
	original *format.Chunk

	// storing counts the pages in flight. done, if a Group's Watch has set it, is closed once the chunk is stored.
	storing sync.WaitGroup
	done    chan struct{}

	// copied is the size of the pages that were not compressed again.
	uncompressed, compressed, copied atomic.Int64

	// mu guards the rest while pages are being stored.
	mu      sync.Mutex
	stats   stats
	indexed int32
}

// storedPage is a data page, header included.
type storedPage struct {
	budget.Piece
	rows int
	// stats are dropped once the column index is built. They are nil if they cannot be in one.
	stats *format.Statistics
}

// sealPage makes p the page dst of c, and releases p.
func (d *Draft) sealPage(l *column.Leaf, p *column.Page, effort *codec.Effort, c *chunk, dst *storedPage) (column.Sealed, error) {
	defer p.Release()
	if dst.rows = p.Rows; p.Dict == nil {
		c.seen.insert(l, p.Data)
	}
	d.describePage(l, measure(l, p, d.options.Metrics[l.ID]), p.Dict != nil, c, dst)
	return d.seal(l, p, effort)
}

// seal encodes and compresses a page.
func (d *Draft) seal(l *column.Leaf, p *column.Page, effort *codec.Effort) (column.Sealed, error) {
	page, err := l.Encode(p)
	defer page.Release()
	if err != nil {
		return column.Sealed{}, err
	}
	return page.Seal(d.options.Codec, effort)
}

// describePage notes a page's statistics in dst, and adds them to c's.
func (d *Draft) describePage(l *column.Leaf, s stats, indexed bool, c *chunk, dst *storedPage) {
	if s.min != nil || s.nans == 0 && !s.unbounded {
		dst.stats = new(s.forFooter(l))
	}
	if metrics := d.options.Metrics[l.ID]; !metrics.Bounds || metrics.Width > 0 {
		s.shorten(l, max(metrics.Width, footerBoundLength))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.add(l, s)
	c.indexed += int32(column.One(indexed))
}

// finish is called once every page is in flight.
func (c *chunk) finish(l *column.Leaf, stash *budget.Stash) (err error) {
	c.storing.Wait()
	if c.done != nil {
		defer close(c.done)
	}
	if c.seen != nil {
		c.bloom, err = stash.Put(c.seen.encode())
		c.seen = nil
	}
	return cmp.Or(err, c.index(l, stash))
}

func (c *chunk) wait(ctx context.Context) error {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// index builds the column index, once every page is stored.
func (c *chunk) index(l *column.Leaf, stash *budget.Stash) (err error) {
	var (
		pages                 []format.Statistics
		previous              *format.Statistics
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
			lower, upper := compare(l, previous.Min, s.Min), compare(l, previous.Max, s.Max)
			ascending = ascending && lower <= 0 && upper <= 0
			descending = descending && lower >= 0 && upper >= 0
		}
		previous = s
	}
	// In an index, a page without bounds would be one of only nulls.
	if len(pages) < len(c.pages) {
		return nil
	}
	order := format.Unordered
	if ascending {
		order = format.Ascending
	} else if descending {
		order = format.Descending
	}
	c.columnIndex, err = stash.Put(format.AppendColumnIndex(nil, pages, order))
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
func (c *chunk) describe(l *column.Leaf, id format.Codec, offset int64) format.Chunk {
	f := format.Chunk{
		Type: l.Element.Type, Codec: id, Values: c.stats.levels, UncompressedSize: c.uncompressed.Load(),
		Encodings: 1<<format.Plain | 1<<format.RLE, DataOffset: offset + int64(c.dictionary.Len()),
		Stats: new(c.stats.forFooter(l)),
	}
	for _, n := range l.Path {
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
		f.Encodings |= 1 << format.RLEDictionary
		f.Pages = []format.PageCount{
			{Type: format.DictionaryPage, Encoding: format.Plain, Count: 1},
			{Type: format.DataPage, Encoding: format.RLEDictionary, Count: c.indexed},
		}
	}
	if plain := int32(len(c.pages)) - c.indexed; plain > 0 {
		f.Pages = append(f.Pages, format.PageCount{Type: format.DataPage, Encoding: format.Plain, Count: plain})
	}
	return f
}
