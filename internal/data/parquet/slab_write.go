package parquet

import (
	"hash/crc32"
	"io"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
)

// ScratchChunk is a column chunk that only a ChunkReader will read: it has no statistics, and no place in a footer.
type ScratchChunk struct {
	Out io.Writer
	// Memory is what reading it one page ahead should take.
	Memory int64
	// Compress asks for PLAIN pages to be compressed, if the first shows that it pays.
	Compress bool

	// Chunk has what a ChunkReader needs, but for the offset. Cost is the memory that reading it does take.
	Chunk footer.Chunk
	Cost  int64
}

// Write writes the slab's rows in the order given.
func (s *Slab) Write(c *ScratchChunk, rows []Row) error {
	const leastPage, largestPage = 4 << 10, 256 << 10
	l := s.leaf
	// A reader holds two pages, and a third as it is stored.
	pageLimit := min(max(c.Memory/4, leastPage), largestPage)
	var (
		dict                  *dictionary
		dictCost, largestCost int64
	)
	// Whoever merges the chunk looks at the whole dictionary, so it should not have more values than the rows do.
	if d := s.dict; d != nil && d.count <= s.values {
		if cost := l.pageCost(int64(len(d.data)), int64(d.count), true); cost <= c.Memory-2*leastPage {
			dict, dictCost, pageLimit = d, cost, min(pageLimit, (c.Memory-cost)/2)
			if err := c.put(footer.PageHeader{Type: footer.DictionaryPage, Values: int32(d.count)}, d.data); err != nil {
				return err
			}
		}
	}
	for len(rows) > 0 {
		p := s.page(rows, dict, int(pageLimit))
		rows = rows[p.Rows:]
		h := footer.PageHeader{Type: footer.DataPage, Values: int32(p.levels()), Encoding: footer.Plain}
		if dict != nil {
			h.Encoding = footer.RLEDictionary
		}
		body, err := l.encode(p)
		if p.Release(); err == nil {
			err = c.put(h, body)
		}
		if give(body); err != nil {
			return err
		}
		c.Chunk.Values += int64(h.Values)
		largestCost = max(largestCost, l.pageCost(int64(len(body)), int64(h.Values), dict != nil))
	}
	c.Cost = dictCost + 2*largestCost
	return nil
}

func (c *ScratchChunk) put(h footer.PageHeader, body []byte) error {
	if len(body) > maxPageSize {
		return errRowTooLarge
	}
	h.UncompressedSize = int32(len(body))
	trial := c.Compress && c.Chunk.CompressedSize == 0 && h.Type == footer.DataPage
	if trial || c.Chunk.Codec == footer.Snappy {
		buffer := take[byte](codec.Bound(len(body)))
		defer give(buffer)
		compressed, err := codec.Codec{ID: footer.Snappy}.Compress(buffer, body, nil)
		if err != nil {
			return err
		}
		if !trial || len(compressed) < len(body)/3*2 {
			c.Chunk.Codec, body = footer.Snappy, compressed
		}
	}
	h.CompressedSize, h.CRC = int32(len(body)), crc32.ChecksumIEEE(body)
	header := h.Append(make([]byte, 0, 64))
	c.Chunk.CompressedSize += int64(len(header) + len(body))
	if _, err := c.Out.Write(header); err != nil {
		return err
	}
	_, err := c.Out.Write(body)
	return err
}

// page returns as many of rows, at least one, as a reader holds in about limit bytes. dict is the slab's, or nil for PLAIN.
func (s *Slab) page(rows []Row, dict *dictionary, limit int) *Page {
	p := &Page{dict: dict}
	values := s.pick(p, rows, limit/9*8)
	if dict != nil {
		p.index = take[int32](len(values))[:len(values)]
		permute(p.index, s.index, values)
		return p
	}
	size := len(values) * s.leaf.width
	switch width := s.leaf.width; {
	case s.dict == nil && width == 8:
		p.buffer = take[byte](size)[:size]
		permute(unsafecast.Slice[[8]byte](p.buffer), unsafecast.Slice[[8]byte](s.data), values)
	case s.dict == nil && width == 4:
		p.buffer = take[byte](size)[:size]
		permute(unsafecast.Slice[[4]byte](p.buffer), unsafecast.Slice[[4]byte](s.data), values)
	case s.dict == nil && width == 0:
		data := take[byte](limit)
		for i, value := range values {
			if i+Lookahead < len(values) {
				soon := s.spans[values[i+Lookahead]]
				expect(s.data, int(soon.from))
				expect(s.data, int(soon.to)-1)
			}
			at := s.spans[value]
			data = append(data, s.data[at.from:at.to]...)
		}
		p.buffer = data
	default:
		data := take[byte](limit)
		for _, value := range values {
			data = append(data, s.plain(value)...)
		}
		p.buffer = data
	}
	p.data = p.buffer
	return p
}

func permute[T any](dst, src []T, order []Row) {
	for i, from := range order {
		dst[i] = src[from]
	}
}

// pick gives p its rows and levels, and returns the numbers of its values.
func (s *Slab) pick(p *Page, rows []Row, limit int) (values []Row) {
	l := s.leaf
	perLevel, perValue := int(min(l.maxDef, 1)+min(l.maxRep, 1)), l.width
	if p.dict != nil || l.element.Type == footer.Boolean {
		// A reader allows eight bytes for each index or boolean, null or not.
		perLevel, perValue = perLevel+8, 2
	}
	n, size := 0, 0
	if len(s.def) == 0 {
		if perValue > 0 {
			n = min(len(rows), limit/(perLevel+perValue)+1)
		}
		for ; perValue == 0 && n < len(rows) && size < limit; n++ {
			size += perLevel + len(s.plain(rows[n]))
		}
		p.Rows = n
		return rows[:n]
	}

	values, p.def = s.picks[:0], take[uint8](limit/perLevel+1)
	if l.maxRep > 0 {
		p.rep = take[uint8](limit/perLevel + 1)
	}
	for ; n < len(rows) && size < limit; n++ {
		row := rows[n]
		if l.maxRep == 0 {
			p.def, size = append(p.def, s.def[row]), size+perLevel
		} else {
			from, to := s.firstLevel[row], s.firstLevel[row+1]
			p.rep, p.def, size = append(p.rep, s.rep[from:to]...), append(p.def, s.def[from:to]...), size+perLevel*int(to-from)
		}
		for value := Row(s.firstValue[row]); value < Row(s.firstValue[row+1]); value++ {
			if values, size = append(values, value), size+perValue; perValue == 0 {
				size += len(s.plain(value))
			}
		}
	}
	p.Rows, s.picks = n, values
	return values
}
