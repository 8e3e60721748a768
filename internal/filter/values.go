package filter

import (
	"strings"

	"github.com/nilas-io/nilas/internal/schema"
)

// In returns the filter that selects the given values of a primitive column outside lists and maps. Values are in
// the form that schema.Widen gives, and none is null.
func In(c schema.Column, values []schema.Value) *Filter {
	if len(values) == 0 {
		return constant(false)
	}
	places, texts := make([]place, len(values)), make([]string, len(values))
	for i, v := range values {
		places[i], texts[i] = place{from: cut{v, false}, to: cut{v, true}}, quote(schema.Format(c.Type, v))
	}
	p := newPredicate(c)
	p.setPoints(places)
	p.text = c.FullName() + " IN (" + strings.Join(texts, ", ") + ")"
	return &Filter{predicate: p}
}

// Between is In for all values from lower to upper, which is not less.
func Between(c schema.Column, lower, upper schema.Value) *Filter {
	p := newPredicate(c)
	p.cuts = []cut{{lower, false}, {upper, true}}
	p.text = c.FullName() + " BETWEEN " + quote(schema.Format(c.Type, lower)) + " AND " + quote(schema.Format(c.Type, upper))
	return &Filter{predicate: p}
}
