package read

import (
	"bytes"
	"context"
	"slices"
	"sort"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// Rows is a half-open range of a projection's rows, in which deleted ones do not count.
type Rows struct{ From, To int64 }

// Part says which rows of a projection are wanted, and which pages are to stay as they are stored.
type Part struct {
	Rows
	// Together lists, in order, the ranges of rows that the caller takes in one go. A page within such a range is not
	// decoded if it has the wanted type and no deleted row, and Worth returns true for it. Worth is told with last that
	// the page ends its chunk and that the page before it was not decoded either.
	Together []Rows
	Worth    func(h *format.PageHeader, rows int, last bool) bool
	// Cuts are the rows before which the caller begins another row group.
	Cuts []int64
}

// part is a Part with its rows given as positions in the file, which count deleted rows too.
type part struct {
	rows     span
	together []span
	cuts     []int64
	worth    func(h *format.PageHeader, rows int, last bool) bool
}

// Part returns the source of some of the projection's rows.
func (p *Projection) Part(wanted Part) column.Source {
	some := *p
	some.part = &part{rows: p.positions(wanted.Rows), worth: wanted.Worth}
	for _, rows := range wanted.Together {
		some.part.together = append(some.part.together, p.positions(rows))
	}
	for _, row := range wanted.Cuts {
		some.part.cuts = append(some.part.cuts, p.positions(Rows{To: row}).to)
	}
	return some.Pages
}

// positions returns the range of the file that has some rows, with the deleted rows that follow them.
func (p *Projection) positions(rows Rows) span {
	position := func(row int64) int64 {
		if p.Deleted == nil || row == 0 {
			return row
		}
		return int64(sort.Search(int(p.file.Rows()), func(i int) bool { return int64(i)+1-int64(p.Deleted.Rank(uint64(i))) > row }))
	}
	return span{position(rows.From), position(rows.To)}
}

// within returns the rows of a row group that lie in a range of the file, counted from its first.
func (g *rowGroup) within(rows span) span { return g.rows.clamp(rows).moved(-g.rows.from) }

func (s span) moved(by int64) span { return span{s.from + by, s.to + by} }

// clamp returns what s has of other, which may be nothing.
func (s span) clamp(other span) span {
	return span{min(max(other.from, s.from), s.to), max(min(other.to, s.to), s.from)}
}

// uncut is a length below which writers leave a bound whole.
const uncut = 32

// KeepIndexes reads and keeps the page indexes that lie at or after the offset from. Pages that are not decoded get
// their statistics from them. It keeps none unless the file's writer is dependable.
func (p *Projection) KeepIndexes(ctx context.Context, from int64) error {
	if !p.file.footer.Dependable() {
		return nil
	}
	all := span{p.file.encoded.from, p.file.encoded.from}
	for _, g := range p.file.groups {
		for i := range g.chunks {
			for _, s := range []format.Span{g.chunks[i].ColumnIndex, g.chunks[i].OffsetIndex} {
				if s.Length > 0 && s.Offset >= from {
					all.from = min(all.from, s.Offset)
				}
			}
		}
	}
	data, err := p.file.load(ctx, all)
	p.indexes, p.dependable = bytes.Clone(data), true
	return p.file.explain(err)
}

// index returns a page index that was kept, or nil.
func (p *Projection) index(s format.Span) []byte {
	from := s.Offset - p.file.encoded.from + int64(len(p.indexes))
	if s.Length <= 0 || from < 0 || from > int64(len(p.indexes))-int64(s.Length) {
		return nil
	}
	return p.indexes[from:][:s.Length]
}

// copyable reports whether the leaf's stored pages can be handed on without being decoded. Their values must need no
// conversion. Their levels must be the wanted ones, or the column must be required in the file and so have none.
func (l *leaf) copyable() bool {
	return l.verbatim() || l.shredding == nil && l.constant == nil && l.convert == nil && l.counter == nil && l.node.stored.MaxDef == 0
}

// CopyableBytes is the size of the chunks that have the wanted values in a codec, and in the encodings that Nilas writes.
func (p *Projection) CopyableBytes(id format.Codec) (size int64) {
	for _, l := range p.leaves {
		for i := 0; i < len(p.file.groups) && l.copyable(); i++ {
			if c := &p.file.groups[i].chunks[l.node.position]; c.Codec == id && c.Encodings&^format.CommonEncodings == 0 {
				size += c.CompressedSize
			}
		}
	}
	return size
}

// keeper decides which pages of a chunk stay as they are stored.
type keeper struct {
	*Projection
	stream *stream
	chunk  *format.Chunk
	// pages and stats are the chunk's page indexes. Either may be missing.
	pages []format.PageLocation
	stats []format.Statistics
	// indices is set if pages may bring their whole dictionary into the output.
	indices bool
	// kept is where the last page that stayed as it is stored ends.
	kept int64
}

// keepStored makes a stream hand on the pages that the projection's part asks for as they are stored.
func (p *Projection) keepStored(s *stream) {
	if !s.copyable() {
		return
	}
	k := &keeper{Projection: p, stream: s, chunk: &s.group.chunks[s.node.position], kept: -1}
	// A dictionary would keep the values of rows that are deleted or that go to another file, where no erasure looks for them.
	rows := s.group.rows
	divides := func(cut int64) bool { return rows.from < cut && cut < rows.to }
	k.indices = !intersects(p.Deleted, rows) && s.group.within(p.part.rows).len() == rows.len() && !slices.ContainsFunc(p.part.cuts, divides)
	if index := p.index(k.chunk.OffsetIndex); index != nil {
		if pages, err := format.ReadOffsetIndex(index); err == nil {
			k.pages, s.chunk.WholeRows = pages, true
		}
	}
	if index := p.index(k.chunk.ColumnIndex); index != nil {
		if stats, err := format.ReadColumnIndex(index); err == nil && len(stats) == len(k.pages) && agree(stats, k.chunk.Stats) {
			k.stats = stats
		}
	}
	s.chunk.Keep = k.keep
}

// agree reports whether the statistics of a chunk's pages add up to the chunk's. Neither has a checksum.
func agree(pages []format.Statistics, chunk *format.Statistics) bool {
	if chunk == nil {
		return false
	}
	// Writers cut long bounds short, each in its own place.
	same := func(a, b []byte) bool {
		return (a == nil) == (b == nil) && bytes.Equal(a[:min(len(a), uncut)], b[:min(len(b), uncut)])
	}
	nulls, lowest, highest := int64(0), false, false
	for _, p := range pages {
		nulls, lowest, highest = nulls+p.Nulls, lowest || same(p.Min, chunk.Min), highest || same(p.Max, chunk.Max)
	}
	return nulls == chunk.Nulls && lowest && highest
}

func (k *keeper) keep(h *format.PageHeader, first int64) *column.Stored {
	s, all := k.stream, k.stream.group.rows.len()
	rows := span{first, first + int64(h.Values)}
	page := sort.Search(len(k.pages), func(i int) bool { return k.pages[i].FirstRow >= first })
	indexed := page < len(k.pages) && k.pages[page].FirstRow == first
	end := all
	if page+1 < len(k.pages) {
		end = k.pages[page+1].FirstRow
	}
	switch {
	case s.node.stored.MaxRep == 0:
		indexed = indexed && rows.to == end
	case indexed:
		rows.to = end
	case k.dependable && h.Type == format.DataPageV2:
		rows.to = first + int64(h.Rows)
	default:
		return nil
	}
	inFile := rows.moved(s.group.rows.from)
	together := k.part.together
	i := sort.Search(len(together), func(i int) bool { return together[i].to >= inFile.to })
	if rows.len() <= 0 || rows.len() > int64(h.Values) || i == len(together) || together[i].from > inFile.from ||
		h.Encoding != format.Plain && !k.indices || intersects(k.Deleted, inFile) ||
		!k.part.worth(h, int(rows.len()), rows.to == all && first == k.kept) {
		return nil
	}
	k.kept = rows.to
	stored := &column.Stored{Rows: int(rows.len()), ChunkLevels: k.chunk.Values}
	stored.Distinct = k.file.Ours() && k.chunk.DictionaryOffset == 0 && rows.len() < all
	stored.Explain = func(err error) error { return k.file.explain(s.wrap(err)) }
	switch whole := k.chunk.Stats; {
	case !k.confirmsEncoding(h, page, indexed):
	case indexed && k.stats != nil:
		stored.Stats = k.pageStats(k.stats[page])
	case k.dependable && whole != nil && whole.Nulls == 0:
		stored.Stats = new(format.Statistics)
	}
	return stored
}

// confirmsEncoding reports whether the footer agrees with a page's header, which has no checksum, on whether the page holds
// indices. Such pages come first in a chunk. page is the page's number, if that is known.
func (k *keeper) confirmsEncoding(h *format.PageHeader, page int, known bool) bool {
	withIndices := 0
	for _, p := range k.chunk.Pages {
		if p.Type != format.DictionaryPage && p.Encoding.Indexed() {
			withIndices += int(p.Count)
		}
	}
	return len(k.chunk.Pages) > 0 && (known || withIndices == 0) && h.Encoding.Indexed() == (page < withIndices)
}

// pageStats returns an entry of the column index without the bounds that are malformed.
func (k *keeper) pageStats(s format.Statistics) *format.Statistics {
	if s.Min != nil {
		if lower, _ := k.stream.bounds(&s); lower == nil {
			s.Min, s.Max = nil, nil
		}
	}
	// A bound that was cut short is long, unless the chunk's were cut too.
	whole := k.chunk.Stats
	s.MinExact = k.stream.out.Width > 0 || whole.MinExact && whole.MaxExact && max(len(s.Min), len(s.Max)) < uncut
	s.Min, s.Max, s.MaxExact = slices.Clone(s.Min), slices.Clone(s.Max), s.MinExact
	return &s
}
