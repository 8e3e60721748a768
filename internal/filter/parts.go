package filter

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/schema"
)

// This file is for a reader that applies a filter one column at a time.

// Parts divides a filter of several columns into parts. If or is false, a row is selected when all parts select it, and
// otherwise when any part does. The terms that test the same single column are one part.
func (f *Filter) Parts() (parts []*Filter, or bool) {
	var order []int
	byColumn := map[int][]*Filter{}
	for _, t := range f.terms {
		ids := t.IDs()
		if len(ids) != 1 {
			parts = append(parts, t)
			continue
		}
		if byColumn[ids[0]] == nil {
			order = append(order, ids[0])
		}
		byColumn[ids[0]] = append(byColumn[ids[0]], t)
	}
	for _, id := range order {
		parts = append(parts, join(f.or, byColumn[id]))
	}
	return parts, f.or
}

// On returns the filter with only its conditions on the given columns. It selects nothing if no condition is left.
func (f *Filter) On(ids ...int) *Filter {
	if on := f.on(ids); on != nil {
		return on
	}
	return constant(false)
}

// on returns nil if no condition is left.
func (f *Filter) on(ids []int) *Filter {
	if f == nil || f.predicate != nil && !slices.Contains(ids, f.predicate.column.ID) {
		return nil
	} else if f.predicate != nil {
		return f
	}
	var terms []*Filter
	for _, t := range f.terms {
		if on := t.on(ids); on != nil {
			terms = append(terms, on)
		}
	}
	if terms == nil {
		return nil
	}
	return join(f.or, terms)
}

// Primitive reports whether the filter tests only primitive columns, and no struct, list or map for being null.
func (f *Filter) Primitive() bool {
	if f.predicate != nil {
		return f.predicate.kind != schema.Other
	}
	return !slices.ContainsFunc(f.terms, func(t *Filter) bool { return !t.Primitive() })
}

// EvalValues is Eval for a filter of one column. It takes a canonical array of that column without nulls, and returns a
// bit for each value, packed into words. The bits after the last value mean nothing.
func (f *Filter) EvalValues(values arrow.Array) []uint64 {
	out := newMask(values.Len())
	// The predicates are given their column, so none can fail to find it.
	_ = f.eval(out, func(p *predicate, out mask) error {
		p.evalPath([]arrow.Array{values}, out)
		return nil
	})
	return out.words64()
}

// SelectsNull reports whether a filter of one column selects the rows in which that is null.
func (f *Filter) SelectsNull() bool {
	return f.match(func(p *predicate) Match { return matchIf(p.null) }) == All
}

// Share guesses, from its form alone, which share of the rows the filter selects.
func (f *Filter) Share() float64 {
	if p := f.predicate; p != nil {
		const point, unbounded = 0.05, 0.5
		switch {
		case !p.points && len(p.cuts) > 0:
			return unbounded / float64(min(len(p.cuts), 2))
		case p.lowest:
			return 1 - point
		default:
			return min(point*float64(max(len(p.cuts)/2, 1)), unbounded)
		}
	}
	all := 1.0
	for _, t := range f.terms {
		if f.or {
			all *= 1 - t.Share()
		} else {
			all *= t.Share()
		}
	}
	if f.or {
		return 1 - all
	}
	return all
}

// Refuted reports whether no row can match. It calls absent for each predicate that selects only single values of a
// column, and absent reports whether the column is known to hold none of those values.
func (f *Filter) Refuted(absent func(id int, values []schema.Value) bool) bool {
	return f.match(func(p *predicate) Match {
		if !p.points || p.lowest || p.null || len(p.cuts) == 0 {
			return Some
		}
		values := make([]schema.Value, 0, len(p.cuts)/2)
		for i := 0; i < len(p.cuts); i += 2 {
			values = append(values, p.cuts[i].value)
		}
		if absent(p.column.ID, values) {
			return None
		}
		return Some
	}) == None
}
