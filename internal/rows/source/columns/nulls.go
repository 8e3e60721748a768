package columns

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// A record may mention 3 of 9,000 fields, and must not pay for the others. So a field whose missing value is a plain
// null lags behind its struct: it gets the nulls that it owes in one go, before its next value or when the batch ends.
// The fields that have no value in a whole batch share one buffer of zeros.

// nullRun is a range of values that are null.
type nullRun struct{ from, to int32 }

// lags reports whether the column may have fewer values than its struct, and be null in the rest.
func (c *Column) lags() bool {
	return !c.field.Required && c.field.WriteDefault == nil && c.level == nil
}

// findEager lists the fields of a struct that do not lag.
func (c *Column) findEager() {
	c.eager = c.eager[:0]
	for _, child := range c.children {
		if child != nil && !child.lags() {
			c.eager = append(c.eager, child)
		}
	}
}

// voidTo adds nulls until there are n values. A required column, as in a struct that is null, gets zeros instead.
func (c *Column) voidTo(n int) {
	count := n - c.n
	if count <= 0 {
		return
	}
	if !c.field.Required {
		c.nullRuns = append(c.nullRuns, nullRun{int32(c.n), int32(n)})
	}
	switch c.n = n; {
	case c.offsets != nil:
		end, step := c.offsets[len(c.offsets)-1], 0
		if c.length > 0 && c.field.Required {
			step = c.length
			c.children[0].voidTo(c.children[0].n + count*step)
		}
		c.offsets = slices.Grow(c.offsets, count)
		for range count {
			end += int32(step)
			c.offsets = append(c.offsets, end)
		}
	case c.kind == structKind:
		for _, child := range c.eager {
			child.voidTo(n)
		}
	default:
		c.data = append(c.data, make([]byte, count*c.width)...)
	}
}

// validity returns the column's bitmap, which is nil without nulls, and the number of nulls.
func (c *Column) validity() (_ *memory.Buffer, nulls int) {
	if len(c.nullRuns) == 0 {
		return nil, 0
	}
	valid := slices.Repeat([]byte{0xff}, (c.n+7)/8)
	for _, g := range c.nullRuns {
		if nulls += int(g.to - g.from); g.to == g.from+1 {
			bitutil.ClearBit(valid, int(g.from))
		} else {
			bitutil.SetBitsTo(valid, int64(g.from), int64(g.to-g.from), false)
		}
	}
	return memory.NewBufferBytes(valid), nulls
}

// blanks makes the arrays of one batch that have nothing but nulls.
type blanks struct {
	zeros []byte
	made  map[blank]arrow.ArrayData
}

type blank struct {
	dataType arrow.DataType
	n        int
}

// of returns n nulls for a column that is empty and no struct.
func (b *blanks) of(c *Column, n int) arrow.ArrayData {
	key := blank{c.dataType, n}
	if data := b.made[key]; data != nil {
		return data
	}
	zeros := func(size int) *memory.Buffer {
		if size > len(b.zeros) {
			b.zeros = make([]byte, size+16)
		}
		return memory.NewBufferBytes(b.zeros[:size:size])
	}
	buffers := []*memory.Buffer{zeros((n + 7) / 8)}
	if c.offsets != nil {
		buffers = append(buffers, zeros(4*(n+1)))
	}
	if c.kind >= 0 {
		buffers = append(buffers, zeros(n*c.width))
	}
	b.made[key] = array.NewData(c.dataType, n, buffers, c.finishChildren(0, b), n, 0)
	return b.made[key]
}
