package parquet

import (
	"encoding/binary"
	"slices"
)

// vector is one leaf of a block of rows, any of which can be reached at once.
type vector struct {
	// rep and def are as in a Page.
	rep, def []uint8
	// data is PLAIN. A fixed-width leaf outside lists and maps has a place for each row, null or not.
	// Any other has starts: where each row begins in data, and where the last ends.
	data   []byte
	starts []uint32
	// levels is the same for rep and def, in lists and maps.
	levels []uint32
}

func (l *Leaf) spaced() bool { return l.width > 0 && l.maxRep == 0 }

// footprint is the memory that the vector holds.
func (v *vector) footprint() int64 {
	const header = 5 * 24
	return int64(header + cap(v.rep) + cap(v.def) + cap(v.data) + 4*(cap(v.starts)+cap(v.levels)))
}

// trim gives up spare capacity, once no more rows will be added.
func (v *vector) trim() {
	v.rep, v.def, v.data, v.starts, v.levels = trim(v.rep), trim(v.def), trim(v.data), trim(v.starts), trim(v.levels)
}

func trim[T any](s []T) []T {
	if cap(s)-len(s) > len(s)/8 {
		return slices.Clone(s)
	}
	return s
}

// Column reads one leaf of a Buffer.
type Column struct {
	leaf *Leaf
	// vectors has one for each block.
	vectors []vector
}

// Value returns a stored value, or nil for a null, of a leaf outside lists and maps.
func (c Column) Value(r Row) []byte {
	block, row := r.split()
	v, width := &c.vectors[block], c.leaf.width
	switch {
	case len(v.def) > 0 && v.def[row] != c.leaf.maxDef:
		return nil
	case width > 0:
		return v.data[row*width : (row+1)*width]
	default:
		return v.data[v.starts[row]+lengthSize : v.starts[row+1]]
	}
}

// Lookahead is how many rows before it is read a row should be passed to Expect as soon. It is passed as
// later twice as early.
const Lookahead = 8

// Expect starts to load two rows into the processor's cache.
func (c Column) Expect(soon, later Row) {
	block, row := later.split()
	v := &c.vectors[block]
	if len(v.def) > 0 {
		expect(v.def, row)
	}
	if c.leaf.spaced() {
		expect(v.data, row*c.leaf.width)
		return
	}
	// Where a value lies has to be loaded before the value can be.
	expect(v.starts, row)
	block, row = soon.split()
	v = &c.vectors[block]
	expect(v.data, int(v.starts[row]))
	expect(v.data, int(v.starts[row+1])-1)
}

// takeBytes is about how much take moves at a time, which stays in the processor's cache.
const takeBytes = 128 << 10

// take appends rows of c, in the order given.
func (w *ColumnWriter) take(c Column, rows []Row) error {
	p := &Page{buffer: take[byte](2 * takeBytes)}
	defer p.Release()
	for len(rows) > 0 {
		c.fill(p, rows[:min(len(rows), len(firstInput))])
		if err := w.Write(p); err != nil {
			return err
		}
		rows = rows[p.Rows:]
	}
	return nil
}

// fill overwrites p with as many of rows as make takeBytes.
func (c Column) fill(p *Page, rows []Row) {
	l := c.leaf
	data, rep, def := p.buffer[:0], p.rep[:0], p.def[:0]
	n := 0
	for ; n < len(rows) && len(data)+len(rep) < takeBytes; n++ {
		if n+2*Lookahead < len(rows) {
			c.Expect(rows[n+Lookahead], rows[n+2*Lookahead])
		}
		block, row := rows[n].split()
		v := &c.vectors[block]
		switch {
		case l.maxRep > 0:
			from, to := v.levels[row], v.levels[row+1]
			rep, def = append(rep, v.rep[from:to]...), append(def, v.def[from:to]...)
		case len(v.def) > 0 && v.def[row] != l.maxDef:
			def = append(defined(def, n, l), v.def[row])
			continue
		}
		switch {
		case !l.spaced():
			data = append(data, v.data[v.starts[row]:v.starts[row+1]]...)
		case l.width == 8:
			data = binary.LittleEndian.AppendUint64(data, binary.LittleEndian.Uint64(v.data[8*row:]))
		default:
			data = append(data, v.data[row*l.width:(row+1)*l.width]...)
		}
	}
	if l.maxRep == 0 && len(def) > 0 {
		def = defined(def, n, l)
	}
	p.Rows, p.buffer, p.data, p.rep, p.def = n, data, data, rep, def
}

// defined extends the definition levels of a leaf outside lists and maps to n rows, with rows that are not null.
func defined(def []uint8, n int, l *Leaf) []uint8 {
	for len(def) < n {
		def = append(def, l.maxDef)
	}
	return def
}
