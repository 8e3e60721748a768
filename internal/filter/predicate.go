package filter

import (
	"math"
	"sort"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// cut divides a type's values in two, just before or just after value.
type cut struct {
	value schema.Value
	after bool
}

// predicate selects values of one column. Its cuts, in ascending order, divide the values into stretches that are
// selected and not selected in turn:
//
//	x < 5             lowest selected      before 5
//	x IN (2, 7)       lowest not selected  before 2, after 2, before 7, after 7
//	x NOT LIKE 'ab%'  lowest selected      before "ab", before "ac"
//
// So every operator is evaluated alike, and a range of values is decided when both its ends lie in one stretch.
type predicate struct {
	column  schema.Column
	kind    schema.Kind
	compare func(a, b schema.Value) int
	text    string

	cuts   []cut
	lowest bool // whether the stretch below the first cut is selected
	null   bool // whether null is selected
	points bool // whether the cuts come in pairs around single values

	buckets sync.Map // number of buckets -> the sorted buckets of the points
	kernel  func() kernel
}

func newPredicate(c schema.Column) *predicate {
	p := &predicate{column: c, kind: schema.KindOf(c.Type), compare: order(c.Type)}
	p.kernel = sync.OnceValue(p.compile)
	return p
}

// order is SQL's: the order of bounds, except that the two zeros are equal.
func order(t iceberg.Type) func(a, b schema.Value) int {
	compare := schema.Compare(t)
	if !schema.KindOf(t).Floating() {
		return compare
	}
	return func(a, b schema.Value) int {
		if schema.AsDouble(a) == schema.AsDouble(b) {
			return 0
		}
		return compare(a, b)
	}
}

var nan = schema.DoubleValue(nil, math.NaN())

// stretch returns the number of the stretch that holds v, which is the number of cuts below v. With justUnder, it
// returns the stretch of the values just under v.
func (p *predicate) stretch(v schema.Value, justUnder bool) int {
	return sort.Search(len(p.cuts), func(i int) bool {
		c := p.compare(p.cuts[i].value, v)
		return c > 0 || (c == 0 && (p.cuts[i].after || justUnder))
	})
}

func (p *predicate) selects(stretch int) bool { return p.lowest == (stretch%2 == 0) }

// span is a range of values. A nil end is unbounded.
type span struct {
	lower, upper schema.Value
	upperOpen    bool // upper itself is outside
}

// bounds returns the span between recorded bounds, leaving out what cannot be trusted.
func bounds(t iceberg.Type, lower, upper schema.Value) span {
	if !schema.Valid(t, lower) {
		lower = nil
	}
	if !schema.Valid(t, upper) {
		upper = nil
	}
	// A writer that let NaN into one bound may have spoilt the other.
	if schema.IsNaN(t, lower) || schema.IsNaN(t, upper) {
		return span{}
	}
	return span{lower: lower, upper: upper}
}

// within decides the predicate for the values of a span other than NaN.
func (p *predicate) within(s span) Match {
	if s.lower != nil && s.upper != nil && p.compare(s.lower, s.upper) > 0 {
		s = span{}
	}
	first, last := 0, len(p.cuts)
	if s.lower != nil {
		first = p.stretch(s.lower, false)
	}
	if s.upper != nil {
		last = p.stretch(s.upper, s.upperOpen)
	} else if p.kind.Floating() {
		last = p.stretch(nan, true)
	}
	if first != last {
		return Some
	}
	return matchIf(p.selects(first))
}

func matchIf(selected bool) Match {
	if selected {
		return All
	}
	return None
}

// contents says which classes of value a group of rows may hold.
type contents struct{ nulls, nans, others bool }

// over decides the predicate for a group of rows, given the decision for those that are neither null nor NaN.
func (p *predicate) over(c contents, others Match) Match {
	var seen [All + 1]bool
	seen[others] = c.others
	if c.nulls && p.column.Nullable {
		seen[matchIf(p.null)] = true
	}
	if c.nans && p.kind.Floating() {
		seen[matchIf(p.selects(p.stretch(nan, false)))] = true
	}
	// A group that can hold nothing has statistics at odds with the schema, which prove nothing.
	if seen[Some] || seen[None] == seen[All] {
		return Some
	}
	return matchIf(seen[All])
}
