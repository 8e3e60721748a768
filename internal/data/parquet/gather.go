package parquet

import (
	"bytes"
	"encoding/binary"
)

// The loops in this file move rows from cursors to the page being built. Each takes rows until the page
// is full and returns how many it took. They run once for every value of a table, hence their shape.

// gatherFlat serves leaves outside lists and maps.
func (w *ColumnWriter) gatherFlat(cursors []Cursor, order []uint16) (n int, err error) {
	p, l := w.page, w.leaf
	// The page has no definition levels until it has a null.
	def := p.def
	data, index := p.buffer, p.index
	dict, pageBytes, dictBytes := w.dict, w.options.PageBytes, w.dictionaryLimit()
	for ; n < len(order); n++ {
		c := &cursors[order[n]&InputMask]
		if c.left == 0 {
			if err = c.turn(); err != nil {
				break
			}
		}
		c.left--
		level := l.maxDef
		if len(c.page.def) > 0 {
			level = c.page.def[c.level]
			c.level++
		}
		if level != l.maxDef {
			if len(def) == 0 {
				def = defined(take[uint8](w.pageRows), p.Rows+n, l)
			}
			def = append(def, level)
			continue
		}
		if len(def) > 0 {
			def = append(def, level)
		}

		switch {
		case dict != nil:
			if c.hasID(w.values) {
				if i := w.values.indices[c.ids[c.value]]; i != 0 {
					index = append(index, i-1)
					if c.value++; c.value%(cacheLine/4) == 0 {
						expect(c.ids, c.value+cacheLine/4)
					}
					continue
				}
			}
			if index = append(index, w.index(w.nextID(c))); len(dict.data) < dictBytes {
				continue
			}
		case l.width == 8 && c.page.dict == nil:
			data = binary.LittleEndian.AppendUint64(data, binary.LittleEndian.Uint64(c.page.data[c.value:]))
			if c.value += 8; c.value%cacheLine == 0 {
				expect(c.page.data, c.value+cacheLine)
			}
			if len(data) < pageBytes {
				continue
			}
		default:
			if data = append(data, c.plain()...); len(cursors) > 1 {
				expect(c.page.data, c.value+cacheLine)
				expect(c.page.data, c.value+2*cacheLine)
			}
			if len(data) < pageBytes {
				continue
			}
		}
		n++
		break
	}
	p.def, p.buffer, p.index = def, data, index
	return n, err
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
			p.index = grow(p.index, values)
			for range values {
				p.index = append(p.index, w.index(w.nextID(c)))
			}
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
