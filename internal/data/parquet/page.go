package parquet

import (
	"bytes"
	"encoding/binary"
)

// Page holds whole rows of one leaf, decoded only as far as needed to move them.
type Page struct {
	Rows int
	// rep is empty outside lists and maps. There def is empty too if no row is null.
	rep, def []uint8
	// The values that are not null are PLAIN bytes in data or, if there is a dict, indices into it.
	data  []byte
	dict  *dictionary
	index []int32
	// buffer is the pooled memory that data lies in.
	buffer []byte
}

// Release recycles the page's memory. It may be called on nil.
func (p *Page) Release() {
	if p != nil {
		give(p.rep)
		give(p.def)
		give(p.buffer)
		give(p.index)
		*p = Page{}
	}
}

// Footprint is the memory that the page holds, without its dictionary.
func (p *Page) Footprint() int64 {
	return int64(cap(p.rep) + cap(p.def) + cap(p.buffer) + 4*cap(p.index))
}

func (p *Page) levels() int { return max(len(p.def), p.Rows) }

// values counts the values that are not null.
func (p *Page) values(l *Leaf) int {
	if len(p.def) == 0 {
		return p.Rows
	}
	return bytes.Count(p.def, []byte{l.maxDef})
}

// NullPage returns rows in which the leaf's top-level column, which must be optional, is null.
func (l *Leaf) NullPage(rows int) *Page {
	p := &Page{Rows: rows, def: take[uint8](rows)[:rows]}
	clear(p.def)
	if l.maxRep > 0 {
		p.rep = take[uint8](rows)[:rows]
		clear(p.rep)
	}
	return p
}

// FillNulls replaces the nulls of a top-level long column by first + step*row, and releases p.
func (l *Leaf) FillNulls(p *Page, first, step int64) *Page {
	filled := &Page{Rows: p.Rows, buffer: take[byte](8 * p.Rows)}
	filled.data = filled.buffer
	c := Cursor{Leaf: l}
	c.load(p)
	for row := range int64(p.Rows) {
		if v := c.Value(); v != nil {
			filled.data = append(filled.data, v...)
		} else {
			filled.data = binary.LittleEndian.AppendUint64(filled.data, uint64(first+step*row))
		}
	}
	p.Release()
	return filled
}

// Drop removes from p, in place, the rows for which drop reports true. It asks once for each row, in order.
func (l *Leaf) Drop(p *Page, drop func(row int) bool) {
	var (
		kept, levels, values int // written
		row, value           = -1, 0
		dropping             bool
	)
	for level := range p.levels() {
		if l.maxRep == 0 || p.rep[level] == 0 {
			row++
			if dropping = drop(row); !dropping {
				kept++
			}
		}
		if len(p.def) == 0 || p.def[level] == l.maxDef {
			size := 1
			if p.dict == nil {
				size = l.size(p.data[value:])
			}
			switch {
			case dropping:
				values -= size
			case p.dict == nil:
				copy(p.data[values:], p.data[value:value+size])
			default:
				p.index[values] = p.index[value]
			}
			values, value = values+size, value+size
		}
		if !dropping && len(p.def) > 0 {
			if p.def[levels] = p.def[level]; l.maxRep > 0 {
				p.rep[levels] = p.rep[level]
			}
			levels++
		}
	}
	p.Rows, p.def, p.rep = kept, p.def[:levels], p.rep[:min(levels, len(p.rep))]
	if p.dict == nil {
		p.data = p.data[:values]
	} else {
		p.index = p.index[:values]
	}
}

// Cursor reads one input's rows of a leaf, forwards.
type Cursor struct {
	Leaf *Leaf
	// Pull returns the next page. The cursor is done with the one before it.
	Pull func() (*Page, error)

	page Page
	// left counts the page's unread rows. value is an offset in its data, or a position in its index.
	left, level, value int
	// remap has the id in remapTo of each entry of remapFrom.
	remap     []int32
	remapFrom *dictionary
	remapTo   *valueSet
}

func (c *Cursor) load(p *Page) {
	c.page, c.left, c.level, c.value = *p, p.Rows, 0, 0
}

// Fill makes sure that there is a row to read.
func (c *Cursor) Fill() error {
	if c.left > 0 {
		return nil
	}
	return c.turn()
}

func (c *Cursor) turn() error {
	for c.left == 0 {
		p, err := c.Pull()
		if err != nil {
			return err
		}
		c.load(p)
	}
	return nil
}

// Value reads a row of a leaf outside lists and maps, after Fill. It returns the stored value, nil for a
// null, valid until the next page is pulled.
func (c *Cursor) Value() []byte {
	c.left--
	if def := c.page.def; len(def) > 0 {
		if c.level++; def[c.level-1] != c.Leaf.maxDef {
			return nil
		}
	}
	return c.Leaf.bare(c.plain())
}

// SkipRepeats follows a Value that was not null. It passes over up to limit rows that are cheap to
// recognise as the same, and returns how many.
func (c *Cursor) SkipRepeats(limit int) (n int) {
	if c.page.dict == nil || len(c.page.def) > 0 {
		return 0
	}
	last, rest := c.page.index[c.value-1], c.page.index[c.value:][:min(limit, c.left)]
	for n < len(rest) && rest[n] == last {
		n++
	}
	c.left, c.value = c.left-n, c.value+n
	return n
}

// plain reads the next value that is not null.
func (c *Cursor) plain() []byte {
	if d := c.page.dict; d != nil {
		c.value++
		return d.at(c.page.index[c.value-1])
	}
	data := c.page.data[c.value:]
	size := c.Leaf.size(data)
	c.value += size
	return data[:size]
}

// skip passes over the next n values that are not null.
func (c *Cursor) skip(n int) {
	if c.page.dict == nil {
		n, _ = c.Leaf.span(c.page.data[c.value:], n)
	}
	c.value += n
}
