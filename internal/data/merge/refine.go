package merge

import (
	"bytes"
	"cmp"
	"math"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/losertree"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// unsortedError names an input whose rows are not in the table's order.
type unsortedError struct{ input int }

func (unsortedError) Error() string { return "the rows are not in the table's sort order" }

// refiner breaks the ties of an order by one more key column.
//
// A group of ties lists its inputs one after another, oldest first, so all it takes to know one is how
// many rows each input has in it. Those rows are merged by the key, and the ties that remain are again in
// the order of their inputs. No key is kept beyond the comparison in which it is the least.
type refiner struct {
	key sort.Key
	out *order
	// follow, if set, is given the new entries of the order. It gets them before any cursor turns a page, so it can
	// still gather those rows from the current pages. It has been given the first followed entries of out.tail.
	follow   func([]uint16) error
	followed int

	heads []head
	// group lists the inputs that have rows in the current group.
	group []uint16
	// tree has a leaf for each input in the group. A player's rank is the first word of the input's current key, and
	// its tag is the input's position in the group, plus spent once it has no more values.
	tree losertree.Tree
	// last is the key of the row written last, if that has more than one word.
	last []byte
	// early counts the heads that have not read their first row.
	early int
	err   error
}

// head is where the refiner stands in one input.
type head struct {
	cursor column.Cursor
	key    sort.Key
	// left counts the input's rows in the group that have not been read.
	left int64
	// The row read last and not yet written, if any, is a null or has a value.
	null  bool
	value []byte
	more  bool
	// early is set while value only stands in for the first row, which is not read until its turn may have come.
	early bool
}

// spent is added to the tag of a player whose input has no more values in the group.
const spent = 1 << 32

// newRefiner returns a refiner of so many inputs, which have yet to be given their feeds.
func newRefiner(out *order, key sort.Key, inputs int) *refiner {
	r := &refiner{key: key, out: out, heads: make([]head, inputs)}
	r.tree.Before = r.before
	for i := range r.heads {
		r.heads[i] = head{key: key, cursor: column.Cursor{Leaf: key.Leaf}}
	}
	return r
}

// refine writes the order that breaks the ties of previous. If that is nil, all rows of the inputs tie.
func (r *refiner) refine(previous *order, inputs []*input) error {
	if previous == nil {
		for i, in := range inputs {
			r.heads[i].left, r.group = in.rows, append(r.group, uint16(i))
		}
	} else if err := previous.each(r.regroup); err != nil {
		return err
	}
	r.mergeGroup()
	r.catchUp()
	return r.err
}

// regroup merges the groups that end among some entries of the previous order.
func (r *refiner) regroup(entries []uint16) error {
	for i, e := range entries {
		h := &r.heads[e&write.InputMask]
		if e&groupStart != 0 {
			if r.mergeGroup(); r.err != nil {
				break
			}
			// A row that ties with no other keeps its place.
			if i+1 < len(entries) && entries[i+1]&groupStart != 0 {
				if err := h.cursor.Fill(); err != nil {
					return err
				}
				h.cursor.Value()
				r.emit(e)
				continue
			}
		}
		if h.left++; h.left == 1 {
			r.group = append(r.group, e&write.InputMask)
		}
	}
	return r.err
}

func (r *refiner) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// catchUp gives follow the entries that it has not seen.
func (r *refiner) catchUp() {
	if r.follow != nil && r.err == nil {
		r.err = r.follow(r.out.tail[r.followed:])
	}
	r.followed = len(r.out.tail)
}

func (r *refiner) emit(entry uint16) {
	if r.out.tail = append(r.out.tail, entry); len(r.out.tail) == orderChunk {
		r.storeChunk()
	}
}

// emitRepeats writes, in one go, further rows of an input that have the key of its last.
func (r *refiner) emitRepeats(h *head, input uint16) {
	tail := r.out.tail
	n := h.cursor.SkipRepeats(int(min(h.left, int64(orderChunk-1-len(tail)))))
	for range n {
		tail = append(tail, input)
	}
	h.left, r.out.tail = h.left-int64(n), tail
}

// emitLead writes, in one go, further rows of an input whose integer keys go on from the word last and stay below bound. It
// returns the word of the last row written.
func (r *refiner) emitLead(h *head, input uint16, last, bound uint64) uint64 {
	c, tail := &h.cursor, r.out.tail
	if r.key.Order.Kind != sortkey.Integer || !r.key.Identity() || len(c.Page.Def) > 0 {
		return last
	}
	entries := tail[len(tail):][:min(h.left, int64(c.Left), int64(orderChunk-1-len(tail)))]
	flip, _ := r.key.Order.Word(make([]byte, 8), 0)
	var n int
	if c.Leaf.Width == 4 {
		n, last = lead[int32](entries, c, input, flip, last, bound)
	} else {
		n, last = lead[int64](entries, c, input, flip, last, bound)
	}
	c.Skip(n)
	c.Left, h.left, r.out.tail = c.Left-n, h.left-int64(n), tail[:len(tail)+n]
	return last
}

// lead fills entries for as long as the cursor's values do not fall and stay below bound. A value's word is the value
// XOR flip. It returns the number of entries and the last word, and does not move the cursor.
func lead[T int32 | int64](entries []uint16, c *column.Cursor, input uint16, flip, last, bound uint64) (n int, _ uint64) {
	var values []T
	var index []int32
	if c.Page.Dict == nil {
		values = unsafecast.Slice[T](c.Page.Data[c.At:])
	} else {
		values, index = unsafecast.Slice[T](c.Page.Dict.Data), c.Page.Index[c.At:]
	}
	for ; n < len(entries); n++ {
		at := n
		if index != nil {
			at = int(index[n])
		}
		word := uint64(values[at]) ^ flip
		if word < last || word >= bound {
			break
		}
		entries[n], last = input|groupStart*uint16(column.One(word != last)), word
	}
	return n, last
}

func (r *refiner) storeChunk() {
	r.catchUp()
	r.fail(r.out.store())
	r.followed = 0
}

// read moves h to its next row in the group, and reports whether that has a value. After a failure
// nothing has one.
func (r *refiner) read(h *head) bool {
	h.null, h.value = false, nil
	if h.left == 0 || r.err != nil {
		return false
	}
	if err := h.cursor.Fill(); err != nil {
		r.fail(err)
		return false
	}
	h.left--
	h.value = h.key.Apply(h.cursor.Value())
	h.null = h.value == nil
	return !h.null
}

func (r *refiner) player(h *head, slot int, hasValue bool) (p losertree.Player) {
	if !hasValue {
		return losertree.Player{Rank: math.MaxUint64, Tag: spent + uint64(slot)}
	}
	p.Rank, h.more = r.key.Order.Word(h.value, 0)
	p.Tag = uint64(slot)
	return p
}

// mergeGroup writes the rows of the current group in the order of the key, and empties the group.
func (r *refiner) mergeGroup() {
	if len(r.group) == 0 {
		return
	}
	leaves := r.tree.Reset(len(r.group))
	// All nulls tie, and go first or last.
	start := uint16(groupStart)
	nulls := func(input uint16) (hasValue bool) {
		for h := &r.heads[input]; h.null; start = 0 {
			r.emit(input | start)
			hasValue = r.read(h)
		}
		return hasValue
	}
	for slot, input := range r.group {
		h := &r.heads[input]
		leaves[slot] = r.player(h, slot, h.early || r.read(h) || r.key.Order.NullsFirst && nulls(input))
	}
	r.mergeValues(r.settle(r.tree.Build()))
	for _, input := range r.group {
		if r.heads[input].null && (r.key.Order.NullsFirst || nulls(input)) {
			r.fail(unsortedError{int(input)})
		}
	}
	r.group = r.group[:0]
}

// startAt puts off reading an input until key wins in the tree. No key of the input may come before that one.
func (r *refiner) startAt(input int, key []byte) {
	r.heads[input].value, r.heads[input].early, r.early = key, true, r.early+1
}

// settle returns the first winner that has a real row. While the winner is only a stand-in from startAt, it reads that
// input's first row and plays again.
func (r *refiner) settle(w losertree.Player) losertree.Player {
	for w.Tag < spent && r.heads[r.group[w.Tag]].early {
		h, slot := &r.heads[r.group[w.Tag]], int(w.Tag)
		h.early, r.early = false, r.early-1
		start := h.value
		if !r.read(h) || r.key.Order.Compare(h.value, start) < 0 {
			r.fail(errMisplaced)
		}
		w = r.tree.Replay(slot, r.player(h, slot, r.err == nil))
	}
	return w
}

// before compares keys whose first words are equal: by the rest of the value, then by tag.
func (r *refiner) before(a, b losertree.Player) bool {
	if a.Tag|b.Tag < spent {
		if x := &r.heads[r.group[a.Tag]]; x.more {
			if c := r.key.Order.Compare(x.value, r.heads[r.group[b.Tag]].value); c != 0 {
				return c < 0
			}
		}
	}
	return a.Tag < b.Tag
}

// mergeValues writes the group's rows that are not null, starting with the winner w.
func (r *refiner) mergeValues(w losertree.Player) {
	// An input that has won so often in a row is likely to go on winning.
	const streak = 8
	var lastWord uint64
	for first, wins := true, 0; w.Tag < spent && r.err == nil; first = false {
		slot, input := int(w.Tag), r.group[w.Tag]
		h := &r.heads[input]
		step := cmp.Compare(w.Rank, lastWord)
		if first {
			step = 1
		} else if step == 0 && h.more {
			step = r.key.Order.Compare(h.value, r.last)
		}
		entry := input
		switch {
		case step < 0:
			// Every other input was at or above the last key, so this one went backwards.
			r.fail(unsortedError{int(input)})
		case step > 0:
			if entry, lastWord = input|groupStart, w.Rank; h.more {
				r.last = append(r.last[:0], h.value...)
			}
		}
		// While an input repeats its key, it stays the winner.
		for repeats := true; repeats; entry = input {
			if r.emit(entry); wins >= streak {
				lastWord = r.emitLead(h, input, lastWord, r.tree.RunnerUp(slot))
			}
			if entry == input {
				r.emitRepeats(h, input)
			}
			w = r.player(h, slot, r.read(h))
			repeats = w.Rank == lastWord && w.Tag < spent && (!h.more || bytes.Equal(h.value, r.last))
		}
		if w = r.tree.Replay(slot, w); r.early > 0 {
			w = r.settle(w)
		}
		wins = (wins + 1) * column.One(w.Tag == uint64(slot))
	}
}
