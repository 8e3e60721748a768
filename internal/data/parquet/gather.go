package parquet

import (
	"bytes"
	"math"

	"github.com/parquet-go/bitpack/unsafecast"
)

// The loops in this file move rows from cursors to the page being built. Each takes some rows, no more than fill
// the page, and returns how many it took. They run once for every value of a table, hence their shape.

// gatherFlat serves leaves outside lists and maps, a batch at a time.
func (w *ColumnWriter) gatherFlat(cursors []Cursor, order []uint16) (int, error) {
	if w.dict == nil {
		w.halvings = 0
	}
	b := newBatch(cursors)
	defer b.release()
	if err := b.plan(order[:min(len(order), batchRows>>w.halvings)]); err != nil {
		return 0, err
	}
	b.separateNulls(w.leaf)
	switch {
	case len(b.present) == 0:
	case w.dict != nil:
		if !w.gatherIndices(b) {
			return 0, nil
		}
	case w.leaf.width == 4:
		gatherFixed[uint32](w, b)
	case w.leaf.width == 8:
		gatherFixed[uint64](w, b)
	default:
		w.gatherBytes(b)
	}
	b.advance()
	if p := w.page; len(b.def) > 0 || len(p.def) > 0 {
		// The page has no definition levels until it has a null.
		p.def = append(defined(grow(p.def, w.pageRows-len(p.def)), p.Rows, w.leaf), b.def...)
		p.def = defined(p.def, p.Rows+len(b.order), w.leaf)
	}
	return len(b.order), nil
}

// gatherIndices reports false if the batch's values are too large to be looked up together, and then makes
// the next batch smaller.
func (w *ColumnWriter) gatherIndices(b *batch) bool {
	const mostBytes = 256 << 10
	staged, room := unsafecast.Slice[int32](b.staged[:0]), mostBytes
	if len(b.present) == 1 {
		room = math.MaxInt
	}
	for _, s := range b.shares {
		b.next[s.input] = int32(len(staged))
		if staged, room = w.appendIDs(staged, s.cursor, s.values, room); room < 0 {
			w.halvings++
			return false
		}
	}
	if w.halvings > 0 && room > mostBytes/4*3 {
		w.halvings--
	}
	p := w.page
	ids := weave(b, b.ids[:len(b.present)], staged)
	n := w.indexAll(p.index[len(p.index):][:len(ids)], ids, b.places[:])
	p.index = p.index[:len(p.index)+n]
	b.cut(n, w.leaf)
	b.skipValues()
	return true
}

func gatherFixed[T uint32 | uint64](w *ColumnWriter, b *batch) {
	p, width := w.page, w.leaf.width
	b.cut((w.options.PageBytes-len(p.buffer)+width-1)/width, w.leaf)
	staged := unsafecast.Slice[T](b.staged[:0])
	for _, s := range b.shares {
		c := s.cursor
		b.next[s.input] = int32(len(staged))
		if c.page.dict == nil {
			staged = append(staged, unsafecast.Slice[T](c.page.data[c.value:][:s.values*width])...)
			expectAll(c.page.data, c.value+s.values*width, s.values*width)
		} else {
			staged = appendPicked(staged, unsafecast.Slice[T](c.page.dict.data), c.page.index[c.value:][:s.values])
			expectAll(c.page.index, c.value+s.values, s.values)
		}
	}
	size := len(b.present) * width
	p.buffer = grow(p.buffer, size)
	weave(b, unsafecast.Slice[T](p.buffer[len(p.buffer):][:size]), staged)
	p.buffer = p.buffer[:len(p.buffer)+size]
	b.skipValues()
}

func (w *ColumnWriter) gatherBytes(b *batch) {
	data, pageBytes, n := w.page.buffer, w.options.PageBytes, 0
	if c := b.shares[0].cursor; len(b.shares) == 1 && c.page.dict == nil {
		rest, size := c.page.data[c.value:], 0
		for ; n < len(b.present) && len(data)+size < pageBytes; n++ {
			size += w.leaf.size(rest[size:])
		}
		data, c.value = append(data, rest[:size]...), c.value+size
	}
	for ; n < len(b.present) && len(data) < pageBytes; n++ {
		c := &b.cursors[b.present[n]&InputMask]
		data = append(data, c.plain()...)
		expectAll(c.page.data, c.value+cacheLine, 2*cacheLine)
	}
	w.page.buffer = data
	b.cut(n, w.leaf)
}

// gatherRepeated serves leaves in lists and maps, whose rows are runs of levels.
func (w *ColumnWriter) gatherRepeated(cursors []Cursor, order []uint16) (n int, err error) {
	p, l := w.page, w.leaf
	for ; n < len(order) && !w.full(); n++ {
		c := &cursors[order[n]&InputMask]
		if err := c.Fill(); err != nil {
			return n, err
		}
		c.left--
		rep := c.page.rep[c.level:]
		if next := bytes.IndexByte(rep[1:], 0); next >= 0 {
			rep = rep[:next+1]
		}
		def := c.page.def[c.level : c.level+len(rep)]
		c.level += len(rep)
		p.rep, p.def = append(grow(p.rep, len(rep)), rep...), append(grow(p.def, len(def)), def...)

		values := bytes.Count(def, []byte{l.maxDef})
		switch {
		case w.dict != nil:
			first := len(p.index)
			p.index, _ = w.appendIDs(grow(p.index, values), c, values, math.MaxInt)
			for i := first; i < len(p.index); i++ {
				p.index[i] = w.index(p.index[i])
			}
			c.skip(values)
		case c.page.dict == nil:
			size, _ := l.span(c.page.data[c.value:], values)
			p.buffer = append(p.buffer, c.page.data[c.value:c.value+size]...)
			c.value += size
		default:
			for range values {
				p.buffer = append(p.buffer, c.plain()...)
			}
		}
	}
	return n, nil
}
