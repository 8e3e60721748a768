package read

import (
	"bytes"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/schema"
)

var errMisaligned = errors.New("its lists do not line up with those of its neighbours")

// build returns a field's array from the views of the queues. Its parent has counted n slots for it.
func (r *reader) build(f *field, t arrow.DataType, n int) (arrow.ArrayData, error) {
	if f.node == nil {
		if f.filled == nil || f.filled.Len() < n {
			f.filled = f.fill.repeat(t, n).Data()
		}
		return array.NewSliceData(f.filled, 0, int64(n)), nil
	}
	l, p := r.leaves[f.leaf], &r.queues[f.leaf].view
	slots := f.slots(l.out, p, n)
	if slots.Count != n {
		return nil, l.wrap(errMisaligned)
	}
	var (
		buffers  [][]byte
		children []arrow.ArrayData
		err      error
	)
	switch f.node.kind {
	case primitiveKind:
		if buffers, err = l.out.Buffers(p, slots); err != nil {
			err = valueError{err}
		}
	case structKind:
		if children, err = r.buildChildren(f, t, n); err == nil && r.options.Audit && schema.IsVariant(f.want) {
			err = auditVariants(array.NewStructData(newData(t, slots, nil, children)))
		}
	default:
		offsets := f.offsets(l.out, p, n)
		if len(offsets) != n+1 {
			return nil, l.wrap(errMisaligned)
		}
		buffers = [][]byte{arrow.Int32Traits.CastToBytes(offsets)}
		children, err = r.buildChildren(f, t, int(offsets[n]))
	}
	if err != nil {
		return nil, err
	}
	return newData(t, slots, buffers, children), nil
}

func newData(t arrow.DataType, slots column.Slots, buffers [][]byte, children []arrow.ArrayData) arrow.ArrayData {
	all := make([]*memory.Buffer, 1, 1+len(buffers))
	if slots.Valid != nil {
		all[0] = memory.NewBufferBytes(slots.Valid)
	}
	for _, b := range buffers {
		all = append(all, memory.NewBufferBytes(b))
	}
	return array.NewData(t, slots.Count, all, children, slots.Nulls, 0)
}

// buildChildren returns the children of a struct's, list's or map's array, which have n slots each.
func (r *reader) buildChildren(f *field, t arrow.DataType, n int) (children []arrow.ArrayData, err error) {
	m, isMap := t.(*arrow.MapType)
	if isMap {
		t = m.Elem()
	}
	children = make([]arrow.ArrayData, len(f.children))
	for i, child := range t.(arrow.NestedType).Fields() {
		if children[i], err = r.buildShared(f.children[i], child.Type, n); err != nil {
			return nil, err
		}
	}
	if !isMap {
		return children, nil
	}
	if children[0].NullN() > 0 {
		return nil, valueError{errors.New("a map has a null key")}
	}
	return []arrow.ArrayData{array.NewData(t, n, []*memory.Buffer{nil}, children, 0, 0)}, nil
}

// slots finds the field's slots, of which there should be n, in the levels of a leaf at or below it.
//
// A level begins a slot of the field if it repeats nothing deeper than the lists around the field (rep <= node.rep)
// and the innermost of those has an entry (def >= slotDef). The slot is null unless def >= node.def.
func (f *field) slots(l *column.Leaf, p *column.Page, n int) column.Slots {
	if p.Levels() == n && l.Values(p) == n {
		return column.Slots{Count: n}
	}
	if l.MaxRep == 0 {
		return column.SlotsOf(p.Def, f.node.def)
	}
	def := column.Take[uint8](n)
	defer func() { column.Give(def) }()
	if f.node.rep == 0 {
		// Outside lists a field has a slot for each row, whose other levels need no look.
		for start := 0; start < len(p.Rep); start = rowEnd(p.Rep, start) {
			def = append(def, p.Def[start])
		}
		return column.SlotsOf(def, f.node.def)
	}
	for i, level := range p.Def {
		if p.Rep[i] <= f.node.rep && level >= f.slotDef {
			def = append(def, level)
		}
	}
	return column.SlotsOf(def, f.node.def)
}

// rowEnd returns the level after the row that begins at start.
func rowEnd(rep []uint8, start int) int {
	if more := bytes.IndexByte(rep[start+1:], 0); more >= 0 {
		return start + 1 + more
	}
	return len(rep)
}

// offsets returns where each of the field's lists, of which there should be n, begins, and where the last ends.
func (f *field) offsets(l *column.Leaf, p *column.Page, n int) []int32 {
	offsets, entries := make([]int32, 0, n+1), int32(0)
	if l.MaxRep == 1 {
		// A row is one list, and unless that is empty each of its levels is an entry.
		var end int
		for start := 0; start < len(p.Rep); start = end {
			if offsets, end = append(offsets, entries), rowEnd(p.Rep, start); p.Def[start] > f.node.def {
				entries += int32(end - start)
			}
		}
		return append(offsets, entries)
	}
	for i, rep := range p.Rep {
		if rep <= f.node.rep && p.Def[i] >= f.slotDef {
			offsets = append(offsets, entries)
		}
		if rep <= f.node.rep+1 && p.Def[i] > f.node.def {
			entries++
		}
	}
	return append(offsets, entries)
}
