package read

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/variant"
)

const (
	// rebuiltPage is the size at which a page of rebuilt values ends.
	rebuiltPage = 256 << 10
	// rebuiltOverhead is about what a level of a shredded column takes in a rebuilt value, beyond its bytes in a page.
	rebuiltOverhead = 4
	// shredMemory is what the columns of a shredded variant may always take together.
	shredMemory = 8 << 20
)

var errShreds = errors.New("the columns of a shredded variant do not line up")

// rebuilder makes the pages of a shredded variant's value. Its stream reads the variant's metadata, which has the levels
// that the value needs and tells which rows are wanted. It reads the other columns beside that, a row at a time.
type rebuilder struct {
	ctx    context.Context
	stream *stream
	// room is the most memory that the columns may take together. If they need more, they are read from spill.
	room  int64
	spill *budget.Stash
	// page is one of metadata. rest stands before its unread rows, the first of which is row.
	page *column.Page
	rest column.Cursor
	row  int64

	columns  []shredCursor
	builder  variant.Builder
	lastSize int
	// keys is the current value's metadata, and encoded its bytes. ids has the id in it of each shred's key, or -1.
	keys    variant.Metadata
	encoded []byte
	ids     []int
	// numbers has, for each key, the numbers of the shreds with that key.
	numbers map[string][]int
}

// shredCursor reads a column level by level.
type shredCursor struct {
	column.Cursor
	stream *stream
	page   *column.Page
	// row is the one that the cursor stands before or in. If its page has levels, the row's lie from Level up to end.
	row int64
	end int
}

// cost estimates the memory that reading the columns of a row group takes: all at once, and the largest alone.
func (h *shredding) cost(g *rowGroup) (all, largest int64) {
	for _, l := range h.columns {
		c := &g.chunks[l.node.position]
		one := l.node.stored.ReadCost(c, 0) + min(c.CompressedSize, smallRange)
		all, largest = all+one, max(largest, one)
	}
	return all, largest
}

// openStored returns streams of the columns as the file has them.
func (r *rebuilder) openStored(leaves []*leaf) ([]*stream, error) {
	s, windows := r.stream, make([][]*window, len(leaves))
	for i, l := range leaves {
		windows[i] = windowsOf(wholeChunk(s.group, l).bytes)
	}
	if !s.file.in.AtHand {
		if err := s.file.fetch(r.ctx, slices.Concat(windows...), s.meter); err != nil {
			return nil, err
		}
	}
	streams := make([]*stream, len(leaves))
	for i, l := range leaves {
		streams[i] = s.file.open(r.ctx, s.group, l, windows[i], []span{s.group.all()}, s.meter)
	}
	return streams, nil
}

// openSpilled is for columns that do not fit in memory together. Like startWide, it first copies them, one after another,
// into small pages in a spill file.
func (r *rebuilder) openSpilled(leaves []*leaf) ([]*stream, error) {
	s := r.stream
	r.spill = s.file.budget.Stash(0)
	w := column.NewRunWriter(r.spill, s.group.rows.len())
	for i, l := range leaves {
		one, err := r.openStored(leaves[i : i+1])
		if err != nil {
			return nil, err
		}
		err = spillLeaf(r.ctx, one[0], w.Chunk(i, l.out, shredMemory/2/int64(len(leaves)), false))
		if one[0].close(); err != nil {
			return nil, err
		}
	}
	return s.file.openSpilled(w, s.group, leaves, s.meter)
}

// open starts the columns' streams.
func (r *rebuilder) open() error {
	s, open := r.stream, r.openStored
	if all, _ := s.shredding.cost(s.group); all > r.room && len(s.shredding.columns) > 1 {
		open = r.openSpilled
	}
	streams, err := open(s.shredding.columns)
	if err != nil {
		return err
	}
	for _, one := range streams {
		one.chunk.Before = func(first, rows int64) (bool, error) { return rows == 0 || first+rows > r.row, nil }
		r.columns = append(r.columns, shredCursor{Cursor: column.Cursor{Leaf: one.out}, stream: one})
	}
	r.numbers = map[string][]int{}
	for pending := []*shred{s.shredding.root}; len(pending) > 0; pending = append(pending[1:], pending[0].members...) {
		h := pending[0]
		r.numbers[string(h.key)], r.ids = append(r.numbers[string(h.key)], h.number), append(r.ids, -1)
	}
	return nil
}

func (r *rebuilder) close() {
	r.page.Release()
	for i := range r.columns {
		r.columns[i].page.Release()
		r.columns[i].stream.close()
	}
	if r.spill != nil {
		r.spill.Close()
	}
	r.page, r.columns, r.spill = nil, nil, nil
}

// next returns the next page of rebuilt values, and the rows of the row group that it holds.
func (r *rebuilder) next() (_ *column.Page, rows span, err error) {
	if r.rest.Left == 0 {
		r.page.Release()
		if r.page, rows, err = r.stream.decodeStored(); r.page == nil {
			return nil, rows, err
		}
		r.rest, r.row = r.stream.chunk.Leaf.Cursor(r.page), rows.from
	}
	if r.columns == nil {
		if err := r.open(); err != nil {
			return nil, rows, err
		}
	}
	p, first := new(column.Page), r.row
	r.builder.Reset(nil)
	for ; r.rest.Left > 0 && len(r.builder.Bytes) < rebuiltPage && err == nil; r.row++ {
		err = r.addRow(p)
	}
	if p.SetData(r.builder.Bytes); err == nil {
		err = r.stream.meter.Cover(p)
	}
	if err != nil {
		p.Release()
		return nil, rows, err
	}
	return p, span{first, r.row}, nil
}

// addRow rebuilds the variants of the next row. Inside a list or map there may be any number.
func (r *rebuilder) addRow(p *column.Page) error {
	for i := range r.columns {
		if err := r.columns[i].seek(r.row); err != nil {
			return err
		}
	}
	row := r.rest.Take(1)
	p.Rows, p.Rep, p.Def = p.Rows+1, append(column.Grow(p.Rep, len(row.Rep)), row.Rep...), append(column.Grow(p.Def, len(row.Def)), row.Def...)
	metadata := r.rest.Leaf.Cursor(&row)
	for level := range row.Levels() {
		var err error
		if len(row.Def) > 0 && row.Def[level] < metadata.Leaf.MaxDef {
			err = r.skip(span{0, int64(len(r.columns))})
		} else {
			err = r.addValue(metadata.Leaf.Bare(metadata.Plain()))
		}
		if err != nil {
			return fmt.Errorf("row %d: %w", r.stream.group.rows.from+r.row+1, err)
		}
	}
	for i := range r.columns {
		c := &r.columns[i]
		if c.Left, c.row = c.Left-1, c.row+1; c.Level != c.end {
			return errShreds
		}
	}
	return nil
}

// addValue appends the next value in PLAIN.
func (r *rebuilder) addValue(metadata []byte) error {
	if err := r.setMetadata(metadata); err != nil {
		return err
	}
	b, start := &r.builder, len(r.builder.Bytes)
	// Room for a value like the one before keeps most pages in pooled buffers.
	b.Bytes = append(column.Grow(b.Bytes, column.LengthSize+2*r.lastSize), make([]byte, column.LengthSize)...)
	present, err := r.add(r.stream.shredding.root)
	if !present {
		b.Primitive(variant.Null, nil)
	}
	size := len(b.Bytes) - start - column.LengthSize
	binary.LittleEndian.PutUint32(b.Bytes[start:], uint32(size))
	r.lastSize = min(size, rebuiltPage/8)
	return err
}

// setMetadata looks the shreds' keys up, unless the value before had the same metadata, as most do.
func (r *rebuilder) setMetadata(metadata []byte) (err error) {
	if len(metadata) > 0 && bytes.Equal(metadata, r.encoded) {
		return nil
	}
	r.encoded = append(r.encoded[:0], metadata...)
	if r.keys, err = variant.ParseMetadata(r.encoded); err != nil {
		return err
	}
	for number := range r.ids {
		r.ids[number] = -1
	}
	for id := range r.keys.Len {
		for _, number := range r.numbers[string(r.keys.Key(id))] {
			r.ids[number] = id
		}
	}
	return nil
}

// add appends the next value of a shred, and reports whether it has one.
func (r *rebuilder) add(h *shred) (present bool, err error) {
	var encoded []byte
	if h.encoded >= 0 {
		if encoded, present, err = r.columns[h.encoded].take(); present {
			encoded, err = variant.Cut(encoded)
		}
	}
	if err != nil {
		return false, err
	}
	switch {
	case h.typed == nil || r.columns[h.within.from].level() < h.typed.def:
		r.builder.Bytes = append(r.builder.Bytes, encoded...)
		return present, r.skip(h.within)
	case h.typed.kind == structKind:
		return true, r.addObject(h, encoded)
	case present:
		return false, errors.New("a variant has both a value and a typed_value")
	case h.typed.kind == listKind:
		return true, r.addArray(h)
	}
	return true, r.addPrimitive(h)
}

func (r *rebuilder) addPrimitive(h *shred) error {
	c := &r.columns[h.within.from]
	data, _, err := c.take()
	if err != nil {
		return err
	}
	t := h.primitive
	switch t {
	case variant.Decimal16:
		var scratch [16]byte
		l := c.Leaf.Element.Logical
		r.builder.Decimal(schema.AsDecimal(c.Leaf.Value(&scratch, data)), int(l.Precision), int(l.Scale))
		return nil
	case variant.True:
		if data[0] == 0 {
			t = variant.False
		}
		data = nil
	case variant.Int8:
		data = data[:1]
	case variant.Int16:
		data = data[:2]
	default:
	}
	r.builder.Primitive(t, data)
	return nil
}

func (r *rebuilder) addArray(h *shred) error {
	b, first := &r.builder, &r.columns[h.within.from]
	array := b.Begin()
	if first.level() == h.typed.def {
		b.EndArray(array)
		return r.skip(h.within)
	}
	for more := true; more; more = first.Level < first.end && first.Page.Rep[first.Level] > h.typed.rep {
		start := len(b.Bytes)
		present, err := r.add(h.members[0])
		if err != nil {
			return err
		}
		if !present {
			b.Primitive(variant.Null, nil)
		}
		b.Member(start, nil, 0)
	}
	b.EndArray(array)
	return nil
}

// addObject joins the members that were shredded with the others, which are an object of their own or nil.
func (r *rebuilder) addObject(h *shred, others []byte) error {
	b := &r.builder
	object := b.Begin()
	for _, m := range h.members {
		start := len(b.Bytes)
		switch present, err := r.add(m); {
		case err != nil:
			return err
		case present && r.ids[m.number] < 0:
			return fmt.Errorf("the metadata of a variant lacks the key %.40q of a shredded field", m.key)
		case present:
			b.Member(start, m.key, r.ids[m.number])
		}
	}
	c, ok := variant.Open(others)
	if others != nil && (!ok || !c.Object) {
		return errors.New("a variant has shredded fields, but its value is no object")
	}
	left := len(others)
	for i := range c.Len {
		id, value, err := c.At(&r.keys, i)
		if left -= len(value); err == nil && left < 0 {
			err = errors.New("the fields of a variant overlap")
		}
		if err != nil {
			return err
		}
		b.Member(len(b.Bytes), r.keys.Key(id), id)
		b.Bytes = append(b.Bytes, value...)
	}
	return b.EndObject(object)
}

// skip passes over a null or an empty array, for which each of the columns below it has one level.
func (r *rebuilder) skip(columns span) error {
	for i := columns.from; i < columns.to; i++ {
		if _, present, err := r.columns[i].take(); present || err != nil {
			return errShreds
		}
	}
	return nil
}

// seek moves to the start of a row, which does not lie behind.
func (c *shredCursor) seek(row int64) (err error) {
	for row >= c.row+int64(c.Left) {
		c.page.Release()
		if c.page, err = c.stream.next(); err != nil {
			return err
		} else if c.page == nil {
			return errShreds
		}
		c.Load(c.page)
		c.row = c.stream.last.from
	}
	if row > c.row {
		c.Take(int(row - c.row))
	}
	if c.row, c.end = row, c.Level+1; c.Leaf.MaxRep > 0 {
		c.end = rowEnd(c.Page.Rep, c.Level)
	}
	return nil
}

// level returns the next definition level of the row, or 0 at its end.
func (c *shredCursor) level() uint8 {
	switch {
	case c.Level == c.end:
		return 0
	case len(c.Page.Def) == 0:
		return c.Leaf.MaxDef
	}
	return c.Page.Def[c.Level]
}

// take reads the next level of the row, and its bare value if it has one. That lasts until the next seek.
func (c *shredCursor) take() (value []byte, present bool, err error) {
	if c.Level == c.end {
		return nil, false, errShreds
	}
	if present = c.level() == c.Leaf.MaxDef; present {
		value = c.Leaf.Bare(c.Plain())
	}
	c.Level++
	return value, present, nil
}
