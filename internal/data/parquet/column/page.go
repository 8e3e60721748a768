package column

import (
	"bytes"
	"encoding/binary"
)

// Page holds whole rows of one leaf, decoded only as far as is needed to move them. The zero value has no rows.
type Page struct {
	Rows int
	// Rep and Def are the levels. Outside lists and maps Rep is empty, and Def may be empty too if no row is null.
	Rep, Def []uint8
	// The values that are not null are PLAIN bytes in Data or, if there is a Dict, indices into it.
	Data  []byte
	Dict  *Dictionary
	Index []int32
	// Buffer is the pooled memory that Data lies in.
	Buffer []byte
	// Stored is set for a page that has not been decoded.
	Stored *Stored

	meter *Meter
	held  int64
}

// Release recycles the page's memory and leaves it without rows. It may be called on nil, but not on a view, which
// is a page that Cursor.Take returned.
func (p *Page) Release() {
	if p == nil {
		return
	}
	Give(p.Rep)
	Give(p.Def)
	Give(p.Buffer)
	Give(p.Index)
	if p.meter != nil {
		p.meter.Give(p.held)
	}
	*p = Page{}
}

// Clear drops the page's rows and keeps its memory.
func (p *Page) Clear() {
	p.Rows, p.Rep, p.Def, p.Index, p.Dict = 0, p.Rep[:0], p.Def[:0], p.Index[:0], nil
	p.SetData(p.Buffer[:0])
}

// SetData makes a pooled buffer, which is the page's own or has grown from it, the page's PLAIN values.
func (p *Page) SetData(buffer []byte) { p.Data, p.Buffer = buffer, buffer }

// Footprint is the memory that the page holds, without its dictionary.
func (p *Page) Footprint() int64 {
	return int64(cap(p.Rep) + cap(p.Def) + cap(p.Buffer) + 4*cap(p.Index))
}

// Levels counts the page's values and nulls.
func (p *Page) Levels() int { return max(len(p.Def), p.Rows) }

// PlainSize is the length of the page's values in PLAIN.
func (p *Page) PlainSize() int {
	if p.Dict != nil {
		return p.Dict.Size(p.Index)
	}
	return len(p.Data)
}

// Resolve replaces the page's indices by their values.
func (p *Page) Resolve() {
	if p.Dict != nil {
		p.SetData(p.Dict.AppendPlain(p.Buffer[:0], p.Index))
		p.Dict, p.Index = nil, p.Index[:0]
	}
}

// Values counts the values of p that are not null.
func (l *Leaf) Values(p *Page) int {
	if len(p.Def) == 0 {
		return p.Rows
	}
	return l.CountValues(p.Def)
}

// CountValues counts the definition levels that stand for a value.
func (l *Leaf) CountValues(def []uint8) int { return bytes.Count(def, []byte{l.MaxDef}) }

// Defined extends the pooled definition levels of a leaf outside lists and maps to n rows, with rows that are not null.
func (l *Leaf) Defined(def []uint8, n int) []uint8 { return appendRun(def, l.MaxDef, n-len(def)) }

// Append copies the rows of src to the end of p, whose values must start its buffer. Indices stay indices as long as
// all are into one dictionary.
func (l *Leaf) Append(p, src *Page) {
	if len(p.Def)+len(src.Def) > 0 {
		p.Def = append(Grow(l.Defined(p.Def, p.Rows), src.Levels()), src.Def...)
		p.Def = l.Defined(p.Def, p.Rows+src.Rows)
	}
	p.Rows, p.Rep = p.Rows+src.Rows, append(Grow(p.Rep, len(src.Rep)), src.Rep...)
	if len(src.Data)+len(src.Index) == 0 {
		return
	}
	if len(p.Data)+len(p.Index) == 0 {
		p.Dict = src.Dict
	}
	if p.Dict != src.Dict {
		p.Resolve()
	}
	switch {
	case p.Dict != nil:
		p.Index = append(Grow(p.Index, len(src.Index)), src.Index...)
	case src.Dict != nil:
		p.SetData(src.Dict.AppendPlain(p.Buffer, src.Index))
	default:
		p.SetData(append(Grow(p.Buffer, len(src.Data)), src.Data...))
	}
}

// FillNulls replaces the nulls of a top-level long column by first + step*row.
func (l *Leaf) FillNulls(p *Page, first, step int64) {
	if len(p.Def) == 0 {
		return
	}
	filled, c := Take[byte](8*p.Rows), l.Cursor(p)
	for row := range int64(p.Rows) {
		if v := c.Value(); v != nil {
			filled = append(filled, v...)
		} else {
			filled = binary.LittleEndian.AppendUint64(filled, uint64(first+step*row))
		}
	}
	Give(p.Buffer)
	p.SetData(filled)
	p.Def, p.Dict, p.Index = p.Def[:0], nil, p.Index[:0]
}

// Keep drops from p, in place, all but the rows with the given numbers, which must ascend. It may overwrite rows.
func (l *Leaf) Keep(p *Page, rows []int32) {
	values := rows
	switch {
	case l.MaxRep > 0:
		l.keepRepeated(p, rows)
		return
	case len(p.Def) > 0:
		values = l.keepLevels(p, rows)
	}
	switch p.Rows = len(rows); {
	case p.Dict != nil:
		Permute(p.Index, p.Index, values)
		p.Index = p.Index[:len(values)]
	case l.Width > 0:
		permuteFixed(p.Data, p.Data, l.Width, values)
		p.Data = p.Data[:len(values)*l.Width]
	default:
		p.Data = keepSized(p.Data, values)
	}
}

// keepLevels keeps the definition levels of rows, and overwrites rows with the numbers of their values.
func (l *Leaf) keepLevels(p *Page, rows []int32) (values []int32) {
	// Counting in bulk pays from this many levels on.
	const long = 32
	var next, value int32
	values = rows[:0]
	for i, row := range rows {
		if row-next >= long {
			next, value = row, value+int32(l.CountValues(p.Def[next:row]))
		}
		for ; next < row; next++ {
			value += int32(One(p.Def[next] == l.MaxDef))
		}
		if p.Def[i], next = p.Def[row], row+1; p.Def[i] == l.MaxDef {
			values, value = append(values, value), value+1
		}
	}
	p.Def = p.Def[:len(rows)]
	return values
}

// keepSized keeps the PLAIN values of varying size that have the given numbers. It moves neighbours together.
func keepSized(data []byte, values []int32) []byte {
	// The bytes from start to end are yet to be moved to kept. The value with the number next begins at end.
	var kept, start, end int
	var next int32
	for _, value := range values {
		if next < value {
			kept += copy(data[kept:], data[start:end])
			for ; next < value; next++ {
				end += LengthSize + int(binary.LittleEndian.Uint32(data[end:]))
			}
			start = end
		}
		end, next = end+LengthSize+int(binary.LittleEndian.Uint32(data[end:])), next+1
	}
	return data[:kept+copy(data[kept:], data[start:end])]
}

func (l *Leaf) keepRepeated(p *Page, rows []int32) {
	c, next := l.Cursor(p), int32(0)
	p.Rows, p.Rep, p.Def, p.Data, p.Index = len(rows), p.Rep[:0], p.Def[:0], p.Data[:0], p.Index[:0]
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && rows[n] == rows[0]+int32(n) {
			n++
		}
		c.Take(int(rows[0] - next))
		run := c.Take(n)
		p.Rep, p.Def = append(p.Rep, run.Rep...), append(p.Def, run.Def...)
		p.Data, p.Index = append(p.Data, run.Data...), append(p.Index, run.Index...)
		next, rows = rows[0]+int32(n), rows[n:]
	}
}

// One returns 1 for true and 0 for false. It compiles to no branch.
func One(b bool) int {
	if b {
		return 1
	}
	return 0
}
