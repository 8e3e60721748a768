package merge

import (
	"context"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/data/parquet"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// sortRowCost is the memory that sorting takes for each row: its address, its partition and two entries.
const sortRowCost = 3*4 + 2*16

// entry is a row and one word of one of its keys.
type entry struct {
	word uint64
	row  parquet.Row
	more bool
}

// sorter is a stable radix sort. It orders rows by the first word of the first key, then each group of
// ties by the next word or the next key, so it looks at no more of a key than it takes to place the row.
type sorter struct {
	ctx     context.Context
	keys    []Key
	values  []keyValues
	helpers *errgroup.Group
}

// keyValues is the column that a key reads: a parquet.Column or a parquet.Slab.
type keyValues interface {
	Value(parquet.Row) []byte
	Expect(soon, later parquet.Row)
}

// sortRows puts rows of buffer in the table's order. Rows with equal keys keep theirs.
func (m *Merger) sortRows(ctx context.Context, buffer *parquet.Buffer, rows []parquet.Row, threads int) error {
	if len(m.keys) == 0 {
		return nil
	}
	values := make([]keyValues, len(m.keys))
	for i, key := range m.keys {
		values[i] = new(buffer.Column(key.column))
	}
	return sortBy(ctx, slices.Clone(m.keys), values, rows, make([]entry, 2*len(rows)), threads)
}

// ranked returns a key and values that order the rows of a slab as key does. If those have few distinct values, it
// sorts these once and puts their ranks in their place, which are one word each and need no transform.
func ranked(key Key, slab *parquet.Slab, rows int) (Key, keyValues) {
	const rowsPerValue = 16
	distinct := slab.Distinct(rows / rowsPerValue)
	// The void transform makes a null of every value, and a null has no rank.
	if distinct == nil || key.transform == nil && key.order.Kind == sortkey.Integer || key.apply(distinct[0]) == nil {
		return key, slab
	}
	other, order, ranks := key, make([]int, len(distinct)), make([]int32, len(distinct))
	for i := range order {
		order[i] = i
	}
	compare := func(a, b int) int { return key.order.Compare(key.apply(distinct[a]), other.apply(distinct[b])) }
	slices.SortFunc(order, compare)
	for i := 1; i < len(order); i++ {
		if ranks[order[i]] = ranks[order[i-1]]; compare(order[i-1], order[i]) != 0 {
			ranks[order[i]]++
		}
	}
	return Key{order: sortkey.Key{Kind: sortkey.Integer, NullsFirst: key.order.NullsFirst}}, slab.Substitute(ranks)
}

// sortBy sorts rows by keys, which read values. It needs two entries for each row.
func sortBy(ctx context.Context, keys []Key, values []keyValues, rows []parquet.Row, entries []entry, threads int) error {
	for i, row := range rows {
		entries[i] = entry{row: row}
	}
	s := &sorter{ctx: ctx, keys: keys, values: values, helpers: new(errgroup.Group)}
	s.helpers.SetLimit(threads)
	s.helpers.Go(func() error {
		entries, scratch := entries[:len(rows)], entries[len(rows):]
		packed := s.pack(entries, unsafecast.Slice[int64](scratch)[:len(rows)])
		if packed == 0 {
			s.sort(entries, scratch, 0, 0)
		} else if sortWords(entries, scratch); packed < len(keys) {
			s.sortTies(entries, scratch, packed-1, 0)
		}
		return nil
	})
	_ = s.helpers.Wait() // none returns an error
	for i := range rows {
		rows[i] = entries[i].row
	}
	return ctx.Err()
}

// pack puts as many of the first keys as it can into the entries' words, each in the bits that its range takes, and
// returns how many. It does so only for the integers of slabs, whose rows are all being sorted.
func (s *sorter) pack(entries []entry, integers []int64) int {
	free := 64
	for i, key := range s.keys {
		slab, ok := s.values[i].(*parquet.Slab)
		if !ok || key.transform != nil || !slab.Integers(integers) {
			return i
		}
		least, most := slices.Min(integers), slices.Max(integers)
		width := bits.Len64(uint64(most - least))
		if free -= width; free < 0 {
			return i
		}
		base, sign := least, int64(1)
		if key.order.Descending {
			base, sign = most, -1
		}
		for j := range entries {
			e := &entries[j]
			e.word = e.word<<width | uint64((integers[e.row]-base)*sign)
		}
	}
	return len(s.keys)
}

// descend sorts a group of ties, on another core if the group is large and one is free.
func (s *sorter) descend(entries, scratch []entry, key, depth int) {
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
func (s *sorter) sort(entries, scratch []entry, key, depth int) {
	const deepest = 32
	k := &s.keys[key]
	column := s.values[key]
	if depth == deepest {
		s.sortLong(entries, scratch, key)
		return
	}
	values, nulls := 0, 0
	for i, e := range entries {
		if i+2*parquet.Lookahead < len(entries) {
			column.Expect(entries[i+parquet.Lookahead].row, entries[i+2*parquet.Lookahead].row)
		}
		if v := k.apply(column.Value(e.row)); v != nil {
			e.word, e.more = k.order.Word(v, depth)
			entries[values] = e
			values++
		} else {
			scratch[nulls] = e
			nulls++
		}
	}
	if nulls > 0 {
		from, to := 0, values
		if k.order.NullsFirst {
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
func (s *sorter) sortTies(entries, scratch []entry, key, depth int) {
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
func (s *sorter) sortLong(entries, scratch []entry, key int) {
	x, y := s.keys[key], s.keys[key]
	column := s.values[key]
	compare := func(a, b entry) int {
		return x.order.Compare(x.apply(column.Value(a.row)), y.apply(column.Value(b.row)))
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
