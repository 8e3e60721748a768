// Package sort puts rows in order within a memory budget.
//
// It has one sorter for columns and one for byte records. A Sorter finds the order of rows that are in memory, from their
// sort columns alone. Columns drives it over files of any size, a column at a time, and leaves sorted runs for a merge.
// Records sorts rows that are encoded as bytes, and merges its own runs.
package sort

import (
	"context"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// RowCost is the memory that sorting takes for each row: its address, its partition and two entries.
const RowCost = 3*4 + 2*16

// entry is a row and one word of one of its keys.
type entry struct {
	word uint64
	row  column.Row
	more bool
}

// Sorter sorts rows by Keys, on up to Threads cores. It keeps its scratch space from one call to the next, and is for
// one goroutine at a time.
type Sorter struct {
	Keys    []Key
	Threads int
	entries []entry
}

// Sort puts rows in order, in place. The sort is stable. columns has, by position, at least the leaves
// that the keys read.
func (s *Sorter) Sort(ctx context.Context, columns []*column.Blocks, rows []column.Row) error {
	if len(s.Keys) == 0 || len(rows) == 0 {
		return nil
	}
	r := &radix{ctx: ctx, keys: slices.Clone(s.Keys), values: make([]*column.Blocks, len(s.Keys)), helpers: new(errs.Group)}
	for i, key := range r.keys {
		r.keys[i], r.values[i] = ranked(key, columns[key.Position], len(rows))
	}
	s.entries = slices.Grow(s.entries[:0], 2*len(rows)+2)[:2*len(rows)]
	entries, scratch := s.entries[:len(rows)], s.entries[len(rows):]
	for i, row := range rows {
		entries[i] = entry{row: row}
	}
	r.helpers.SetLimit(s.Threads)
	r.helpers.Go(func() error {
		packed := r.pack(entries, rows, unsafecast.Slice[int64](scratch)[:len(rows)])
		if packed == 0 {
			r.sort(entries, scratch, 0, 0)
		} else if sortWords(entries, scratch); packed < len(r.keys) {
			r.sortTies(entries, scratch, packed-1, 0)
		}
		return nil
	})
	if err := r.helpers.Wait(); err != nil {
		return err
	}
	for i := range rows {
		rows[i] = entries[i].row
	}
	return ctx.Err()
}

// ranked returns a key and a column that order the rows as key and blocks do. If the rows have a small dictionary, it
// sorts the dictionary once and replaces each entry by its rank, which is one word and needs no transform.
func ranked(key Key, blocks *column.Blocks, rows int) (Key, *column.Blocks) {
	const rowsPerValue = 16
	dict := blocks.Dictionary()
	if dict == nil || dict.Count > rows/rowsPerValue || key.Identity() && key.Order.Kind == sortkey.Integer {
		return key, blocks
	}
	entry := func(k *Key, i int32) []byte { return k.Apply(k.Leaf.Bare(dict.At(i))) }
	// The void transform makes a null of every value, and a null has no rank.
	if entry(&key, 0) == nil {
		return key, blocks
	}
	other, order, ranks := key, make([]int32, dict.Count), make([]int32, dict.Count)
	for i := range order {
		order[i] = int32(i)
	}
	compare := func(a, b int32) int { return key.Order.Compare(entry(&key, a), entry(&other, b)) }
	slices.SortFunc(order, compare)
	for i := 1; i < len(order); i++ {
		if ranks[order[i]] = ranks[order[i-1]]; compare(order[i-1], order[i]) != 0 {
			ranks[order[i]]++
		}
	}
	return Key{Order: sortkey.Key{Kind: sortkey.Integer, NullsFirst: key.Order.NullsFirst}}, blocks.Substitute(ranks)
}

// radix is a stable radix sort. It orders rows by the first word of the first key, then each group of ties by the next
// word or the next key, so it looks at no more of a key than it takes to place the row.
type radix struct {
	ctx  context.Context
	keys []Key
	// values has the column that each key reads.
	values  []*column.Blocks
	helpers *errs.Group
}

// pack puts as many of the first keys as it can into the entries' words, each in the bits that its range takes, and
// returns how many. It does so only for integers without nulls.
func (s *radix) pack(entries []entry, rows []column.Row, integers []int64) int {
	free := 64
	for i, key := range s.keys {
		if !key.Identity() || !s.values[i].Integers(integers, rows) {
			return i
		}
		least, most := slices.Min(integers), slices.Max(integers)
		width := bits.Len64(uint64(most - least))
		if free -= width; free < 0 {
			return i
		}
		base, sign := least, int64(1)
		if key.Order.Descending {
			base, sign = most, -1
		}
		for j, v := range integers {
			entries[j].word = entries[j].word<<width | uint64((v-base)*sign)
		}
	}
	return len(s.keys)
}

// descend sorts a group of ties, on another core if the group is large and one is free.
func (s *radix) descend(entries, scratch []entry, key, depth int) {
	const worthSharing = 2 << 10
	if len(entries) < 2 || key == len(s.keys) {
		return
	}
	if len(entries) >= worthSharing {
		helper := *s
		helper.keys = slices.Clone(s.keys)
		if s.ctx.Err() != nil || s.helpers.TryGo(func() error { helper.sort(entries, scratch, key, depth); return nil }) {
			return
		}
	}
	s.sort(entries, scratch, key, depth)
}

// sort orders entries that tie up to word number depth of a key.
func (s *radix) sort(entries, scratch []entry, key, depth int) {
	const deepest = 32
	k := &s.keys[key]
	blocks := s.values[key]
	if depth == deepest {
		s.sortLong(entries, scratch, key)
		return
	}
	values, nulls := 0, 0
	for i, e := range entries {
		if i+2*column.Lookahead < len(entries) {
			blocks.Expect(entries[i+column.Lookahead].row, entries[i+2*column.Lookahead].row)
		}
		if v := k.Apply(blocks.Value(e.row)); v != nil {
			e.word, e.more = k.Order.Word(v, depth)
			entries[values] = e
			values++
		} else {
			scratch[nulls] = e
			nulls++
		}
	}
	if nulls > 0 {
		from, to := 0, values
		if k.Order.NullsFirst {
			from, to = nulls, 0
			copy(entries[from:], entries[:values])
		}
		copy(entries[to:], scratch[:nulls])
		s.descend(entries[to:to+nulls], scratch[to:to+nulls], key+1, 0)
		entries, scratch = entries[from:from+values], scratch[from:from+values]
	}

	sortWords(entries, scratch)
	s.sortTies(entries, scratch, key, depth)
}

// sortTies orders each group of entries that agree in word number depth of a key.
func (s *radix) sortTies(entries, scratch []entry, key, depth int) {
	for from, to := 0, 0; from < len(entries); from = to {
		for to++; to < len(entries) && entries[to].word == entries[from].word; {
			to++
		}
		if entries[from].more {
			s.descend(entries[from:to], scratch[from:to], key, depth+1)
		} else {
			s.descend(entries[from:to], scratch[from:to], key+1, 0)
		}
	}
}

// sortLong compares whole values, for those that share so long a prefix that words would take too many rounds.
func (s *radix) sortLong(entries, scratch []entry, key int) {
	x, y := s.keys[key], s.keys[key]
	blocks := s.values[key]
	compare := func(a, b entry) int {
		return x.Order.Compare(x.Apply(blocks.Value(a.row)), y.Apply(blocks.Value(b.row)))
	}
	slices.SortStableFunc(entries, compare)
	for from, to := 0, 0; from < len(entries); from = to {
		for to++; to < len(entries) && compare(entries[to], entries[from]) == 0; {
			to++
		}
		s.descend(entries[from:to], scratch[from:to], key+1, 0)
	}
}

// sortWords is a stable sort by word, which distributes on the highest eight bits that differ.
func sortWords(entries, scratch []entry) {
	const few = 32
	if len(entries) <= few {
		for i := 1; i < len(entries); i++ {
			e, j := entries[i], i
			for ; j > 0 && entries[j-1].word > e.word; j-- {
				entries[j] = entries[j-1]
			}
			entries[j] = e
		}
		return
	}
	var differ uint64
	sorted := true
	for i := 1; i < len(entries); i++ {
		differ |= entries[i].word ^ entries[0].word
		sorted = sorted && entries[i-1].word <= entries[i].word
	}
	if sorted {
		return
	}
	shift := max(bits.Len64(differ)-8, 0)
	var ends [256]int
	for _, e := range entries {
		ends[byte(e.word>>shift)]++
	}
	start := 0
	for digit, count := range ends {
		ends[digit], start = start, start+count
	}
	for _, e := range entries {
		end := &ends[byte(e.word>>shift)]
		scratch[*end] = e
		*end++
	}
	copy(entries, scratch)
	start = 0
	for _, end := range ends {
		if end-start > 1 {
			sortWords(entries[start:end], scratch[start:end])
		}
		start = end
	}
}
