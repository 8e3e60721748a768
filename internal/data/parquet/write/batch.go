package write

import (
	"bytes"
	"slices"
	"sync"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
)

// batchRows keeps a batch's values in the processor's nearest caches.
const batchRows = 4096

// batch is a stretch of an order in which no cursor turns a page. Its values move in two steps, neither of which
// has a branch that depends on the data: each cursor's share is staged in one piece, and the pieces are then
// woven together by the order.
//
// With the order A B B A and a null in B's first row, present is A B A, and the staged values are a1 a2 b2.
type batch struct {
	cursors []column.Cursor
	// order names the input of each row, and present that of each value. def is empty if no row is null.
	order, present []uint16
	def            []uint8
	shares         []share
	// next has, for each input, where its next value is staged. It is all zeros between batches.
	next []int32

	staged      [batchRows]uint64
	ids, places [batchRows]int32
	presentRoom [batchRows]uint16
	defRoom     [batchRows]uint8
}

// share is the part of a batch that comes from one input.
type share struct {
	input        uint16
	cursor       *column.Cursor
	rows, values int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch(cursors []column.Cursor) *batch {
	b := batches.Get().(*batch)
	b.cursors, b.next = cursors, slices.Grow(b.next[:0], len(cursors))[:len(cursors)]
	return b
}

func (b *batch) release() {
	clear(b.next)
	clear(b.shares)
	b.cursors, b.order, b.present, b.def, b.shares = nil, nil, nil, nil, b.shares[:0]
	batches.Put(b)
}

// plan makes the batch from the start of order. It takes at least one row, and stops where a cursor would have to turn
// a page.
func (b *batch) plan(order []uint16) error {
	// Here next is 1 + the rows that an input has left, or 0 for one that is yet to be met.
	n := 0
	for n < len(order) {
		if n += countDown(b.next, order[n:]); n == len(order) || b.next[order[n]&InputMask] > 0 {
			break
		}
		input := order[n] & InputMask
		c := &b.cursors[input]
		if err := c.Fill(); err != nil {
			return err
		}
		b.shares, b.next[input] = append(b.shares, share{input: input, cursor: c}), int32(1+min(c.Left, batchRows))
	}
	for i := range b.shares {
		s := &b.shares[i]
		s.rows = 1 + min(s.cursor.Left, batchRows) - int(b.next[s.input])
		s.values = s.rows
	}
	b.order, b.present = order[:n], order[:n]
	return nil
}

// countDown decrements the counts that order names, until one would fall below 1.
func countDown(counts []int32, order []uint16) int {
	if len(counts) == 1 && int(counts[0]) > len(order) {
		counts[0] -= int32(len(order))
		return len(order)
	}
	for n, e := range order {
		count := &counts[e&InputMask]
		if *count <= 1 {
			return n
		}
		*count--
	}
	return len(order)
}

// separateNulls sets def and present.
func (b *batch) separateNulls(l *column.Leaf) {
	nulls := 0
	for i := range b.shares {
		if s := &b.shares[i]; len(s.cursor.Page.Def) > 0 {
			s.values = bytes.Count(s.cursor.Page.Def[s.cursor.Level:][:s.rows], []byte{l.MaxDef})
			nulls += s.rows - s.values
		}
	}
	if nulls == 0 {
		return
	}
	staged := unsafecast.Slice[uint8](b.staged[:0])
	for _, s := range b.shares {
		b.next[s.input] = int32(len(staged))
		if c := s.cursor; len(c.Page.Def) > 0 {
			staged = append(staged, c.Page.Def[c.Level:][:s.rows]...)
		} else {
			staged = l.Defined(staged, len(staged)+s.rows)
		}
	}
	b.def = weave(b, b.defRoom[:len(b.order)], staged)
	n, order, maxDef := 0, b.order[:len(b.def)], l.MaxDef
	for i, level := range b.def {
		b.presentRoom[n] = order[i]
		n += column.One(level == maxDef)
	}
	b.present = b.presentRoom[:n]
}

// weave fills dst with a staged value for each entry of present.
func weave[T any](b *batch, dst, staged []T) []T {
	if len(b.shares) == 1 {
		copy(dst, staged)
		return dst
	}
	next := b.next
	for i, e := range b.present[:len(dst)] {
		at := &next[e&InputMask]
		dst[i] = staged[*at]
		*at++
	}
	return dst
}

// appendPicked appends the elements of from that index names. dst has room for them.
func appendPicked[T any](dst, from []T, index []int32) []T {
	column.Permute(dst[len(dst):][:len(index)], from, index)
	return dst[:len(dst)+len(index)]
}

// cut ends the batch before the row that would give it more than n values.
func (b *batch) cut(n int, l *column.Leaf) {
	if n >= len(b.present) {
		return
	}
	for i, s := range b.shares {
		b.next[s.input] = int32(i)
	}
	rows := len(b.order)
	for values := len(b.present); values > n; {
		rows--
		s := &b.shares[b.next[b.order[rows]&InputMask]]
		if s.rows--; len(b.def) == 0 || b.def[rows] == l.MaxDef {
			s.values, values = s.values-1, values-1
		}
	}
	b.order, b.present, b.def = b.order[:rows], b.present[:n], b.def[:min(rows, len(b.def))]
}

// skipValues moves the cursors past values that were staged.
func (b *batch) skipValues() {
	for _, s := range b.shares {
		s.cursor.Skip(s.values)
	}
}

// advance moves the cursors past the rows.
func (b *batch) advance() {
	for _, s := range b.shares {
		s.cursor.Left -= s.rows
		s.cursor.Level += s.rows
	}
}
