// Package filter parses the --where language and decides which rows it selects: exactly for a batch, and as far as
// partition values and statistics allow for manifests, files, row groups and pages.
//
// NOT is pushed down to the predicates while parsing. What remains is AND and OR, for which SQL's "unknown" acts as
// false, so each predicate only has to know which values it selects and whether null is among them.
package filter

import (
	"slices"
	"strings"
)

// Match says which of a group of rows a filter selects.
type Match int

const (
	// None means that no row is selected.
	None Match = iota
	// Some means that nothing is proven: any number of the rows may be selected.
	Some
	// All means that every row is selected.
	All
)

func (m Match) String() string { return [...]string{"none", "some", "all"}[m] }

// Filter is a condition bound to a schema. It never changes, and may be used by many goroutines. A nil Filter selects
// every row.
type Filter struct {
	// A filter is a predicate or else a list of terms. An AND of no terms is true, and an OR of none false.
	predicate *predicate
	terms     []*Filter
	or        bool
}

// And returns the filter that selects what all of the terms select.
func And(terms ...*Filter) *Filter { return join(false, terms) }

// Or returns the filter that selects what any of the terms selects.
func Or(terms ...*Filter) *Filter { return join(true, terms) }

func constant(selects bool) *Filter { return &Filter{or: !selects} }

func join(or bool, terms []*Filter) *Filter {
	f := &Filter{or: or}
	for _, t := range terms {
		if t == nil {
			t = constant(true)
		}
		switch {
		case t.predicate == nil && t.or == or:
			f.terms = append(f.terms, t.terms...)
		case t.predicate == nil && len(t.terms) == 0:
			return t
		default:
			f.terms = append(f.terms, t)
		}
	}
	if len(f.terms) == 1 {
		return f.terms[0]
	}
	return f
}

// IDs returns the ids of the columns that the filter reads, in ascending order.
func (f *Filter) IDs() []int {
	if f == nil {
		return nil
	}
	if f.predicate != nil {
		return []int{f.predicate.column.ID}
	}
	var ids []int
	for _, t := range f.terms {
		ids = append(ids, t.IDs()...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// String returns text that parses to the same filter in any time zone.
func (f *Filter) String() string {
	switch {
	case f != nil && f.predicate != nil:
		return f.predicate.text
	case f == nil || (len(f.terms) == 0 && !f.or):
		return "true"
	case len(f.terms) == 0:
		return "false"
	}
	parts := make([]string, len(f.terms))
	for i, t := range f.terms {
		if parts[i] = t.String(); t.or {
			parts[i] = "(" + parts[i] + ")"
		}
	}
	if f.or {
		return strings.Join(parts, " OR ")
	}
	return strings.Join(parts, " AND ")
}

// match combines what is known of each predicate.
func (f *Filter) match(of func(*predicate) Match) Match {
	if f == nil {
		return All
	}
	if f.predicate != nil {
		return of(f.predicate)
	}
	result, decisive := All, None
	if f.or {
		result, decisive = None, All
	}
	for _, t := range f.terms {
		switch t.match(of) {
		case decisive:
			return decisive
		case Some:
			result = Some
		default:
		}
	}
	return result
}
