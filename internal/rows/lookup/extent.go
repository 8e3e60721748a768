package lookup

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

const (
	// mostExtent is the memory beyond which a finer extent costs more time than it saves.
	mostExtent = 4 << 20
	// RowExtent is the memory for an extent whose filter is tested on every row. It has room for about a thousand values.
	RowExtent = 192 << 10
	// stretchCost is what a stretch takes beside its values, here and in a filter.
	stretchCost = 128
)

// Extent covers any number of values of one column with a bounded number of ranges, called stretches. While there is
// room, each value has a stretch of its own, so that the filter can prune bucket partitions too. After that the
// narrowest gaps are closed first, so that a million new keys and a few old ones still rule out what lies between.
type Extent struct {
	column schema.Column
	order  sortkey.Key
	memory int64
	// The first tidied stretches are sorted and do not overlap. The rest are single values, in the order of arrival.
	stretches []stretch
	tidied    int
	size      int64
	// closed is set once a gap has been closed, after which the extent covers values that were not added.
	closed bool
}

type stretch struct {
	// word is the first word of lower's sort key, which settles most comparisons.
	word         uint64
	lower, upper schema.Value
}

func (s stretch) size() int64 { return stretchCost + int64(len(s.lower)+len(s.upper)) }

// NewExtent returns an empty extent that takes about memory bytes at most.
func NewExtent(c schema.Column, memory int64) *Extent {
	return &Extent{column: c, order: sortkey.Key{Kind: sortkey.KindOf(c.Type)}, memory: min(memory, mostExtent)}
}

// Add copies a value that is not null, unless it is covered already.
func (e *Extent) Add(v schema.Value) {
	v = schema.Widen(e.column.Type, v)
	if n := len(e.stretches); n > 0 && bytes.Equal(v, e.stretches[n-1].upper) {
		return
	}
	s := stretch{lower: v}
	s.word, _ = e.order.Word(v, 0)
	if i, found := slices.BinarySearchFunc(e.stretches[:e.tidied], s, e.compare); found || i > 0 && e.order.Compare(v, e.stretches[i-1].upper) <= 0 {
		return
	}
	s.lower = schema.BytesValue(nil, v)
	s.upper = s.lower
	if e.stretches, e.size = append(e.stretches, s), e.size+s.size(); e.size <= e.memory {
		return
	}
	// Dropping repeated values may free enough memory, so that is tried before any gap is closed.
	if e.tidy(math.MaxInt64); e.size > e.memory/4*3 {
		e.tidy(e.memory / 2)
	}
}

func (e *Extent) compare(a, b stretch) int {
	if a.word != b.word {
		return cmp.Compare(a.word, b.word)
	}
	return e.order.Compare(a.lower, b.lower)
}

// tidy sorts the new values in, and closes gaps until the stretches take no more than memory or are one.
func (e *Extent) tidy(memory int64) {
	old, added := e.stretches[:e.tidied], e.stretches[e.tidied:]
	slices.SortFunc(added, e.compare)
	merged := make([]stretch, 0, len(e.stretches))
	for e.size = 0; len(old)+len(added) > 0; {
		var next stretch
		if len(added) == 0 || len(old) > 0 && e.compare(old[0], added[0]) <= 0 {
			next, old = old[0], old[1:]
		} else {
			next, added = added[0], added[1:]
		}
		// Only a single value can start inside a stretch.
		if len(merged) == 0 || e.order.Compare(next.lower, merged[len(merged)-1].upper) > 0 {
			merged, e.size = append(merged, next), e.size+next.size()
		}
	}
	for e.stretches = merged; e.size > memory && len(e.stretches) > 1; {
		e.closeGaps(max(1, len(e.stretches)-max(1, int(int64(len(e.stretches))*memory/e.size))))
	}
	e.tidied = len(e.stretches)
}

// closeGaps joins the n pairs of neighbours that are nearest.
func (e *Extent) closeGaps(n int) {
	// A gap is narrower the later the words of its two ends first differ and, at the same depth, the less they differ.
	type gap struct {
		depth, before int
		width         uint64
	}
	gaps := make([]gap, len(e.stretches)-1)
	for i := range gaps {
		g := &gaps[i]
		for g.before = i + 1; g.width == 0; g.depth++ {
			from, _ := e.order.Word(e.stretches[i].upper, g.depth)
			to, _ := e.order.Word(e.stretches[i+1].lower, g.depth)
			g.width = to - from
		}
	}
	slices.SortFunc(gaps, func(a, b gap) int { return cmp.Or(b.depth-a.depth, cmp.Compare(a.width, b.width)) })
	closed := make([]bool, len(e.stretches))
	for _, g := range gaps[:n] {
		closed[g.before] = true
	}
	kept := e.stretches[:0]
	for i, s := range e.stretches {
		if closed[i] {
			kept[len(kept)-1].upper = s.upper
		} else {
			kept = append(kept, s)
		}
	}
	clear(e.stretches[len(kept):])
	e.stretches, e.size, e.closed = kept, 0, true
	for _, s := range kept {
		e.size += s.size()
	}
}

// Exact reports whether Filter selects no other values than those that were added.
func (e *Extent) Exact() bool { return !e.closed }

// Filter selects at least the values that were added.
func (e *Extent) Filter() *filter.Filter {
	e.tidy(math.MaxInt64)
	ranges := make([][2]schema.Value, len(e.stretches))
	for i, s := range e.stretches {
		ranges[i] = [2]schema.Value{s.lower, s.upper}
	}
	return filter.Within(e.column, ranges)
}
