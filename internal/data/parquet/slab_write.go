package parquet

import (
	"hash/crc32"
	"io"
	"math"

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
	// A reader holds two pages, and their last rows take them past the limit.
	pageIn := func(memory int64) int64 { return min(max(memory/20*9, leastPage), largestPage) }
	pageLimit := pageIn(c.Memory)
	var (
		dict                  *dictionary
		dictCost, largestCost int64
	)
	// A merge looks at the whole dictionary, so that should not have more values than the rows do. It looks a key up
	// for each row, and waits for it, unless it is a repeat.
	repeats := 1
	if l.key {
		repeats = 16
	}
	if d := s.dict; d != nil && d.count*repeats <= s.values {
		if cost := l.pageCost(int64(len(d.data)), int64(d.count), true); cost <= c.Memory/4*3 {
			dict, dictCost, pageLimit = d, cost, pageIn(c.Memory-cost)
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
	if dict == nil && s.leaf.width == 0 && len(s.def) == 0 {
		p.buffer, p.Rows = s.appendSized(take[byte](limit), rows, limit/8*7)
		p.data = p.buffer
		return p
	}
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
	case width > 0:
		data := take[byte](size)
		for _, value := range values {
			data = append(data, s.plain(value)...)
		}
		p.buffer = data
	default:
		p.buffer, _ = s.appendSized(take[byte](limit), values, math.MaxInt)
	}
	p.data = p.buffer
	return p
}

// appendSized appends values whose sizes vary until dst has limit bytes, and returns how many. It looks up a few at a
// time before it copies any, so that their cache misses overlap.
func (s *Slab) appendSized(dst []byte, values []Row, limit int) (_ []byte, n int) {
	var room [64]span
	data := s.data
	if s.dict != nil {
		data = s.dict.data
	}
	for n < len(values) {
		some := values[n:min(n+len(room), len(values))]
		spans := room[:len(some)]
		if s.dict == nil {
			permute(spans, s.spans, some)
		} else {
			for i, value := range some {
				entry := s.index[value]
				spans[i] = span{s.dict.offsets[entry], s.dict.offsets[entry+1]}
			}
		}
		for _, at := range spans {
			expect(data, int(at.from))
			expect(data, int(at.to)-1)
		}
		for _, at := range spans {
			if dst, n = append(dst, data[at.from:at.to]...), n+1; len(dst) >= limit {
				return dst, n
			}
		}
	}
	return dst, n
}

// pick gives p its rows and levels, and returns the numbers of its values.
func (s *Slab) pick(p *Page, rows []Row, limit int) (values []Row) {
	l := s.leaf
	perLevel, perValue := int(min(l.maxDef, 1)+min(l.maxRep, 1)), l.width
	if p.dict != nil || l.element.Type == footer.Boolean {
		// A reader allows eight bytes for each index or boolean, null or not.
		perLevel, perValue = perLevel+8, 2
	}
	if len(s.def) == 0 {
		p.Rows = min(len(rows), limit/(perLevel+perValue)+1)
		return rows[:p.Rows]
	}

	n, size := 0, 0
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
