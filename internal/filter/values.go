package filter

import (
	"bytes"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// In returns the filter that selects the given values of a primitive column outside lists and maps. Values are in
// the form that schema.Widen gives, and none is null.
func In(c schema.Column, values []schema.Value) *Filter {
	if len(values) == 0 {
		return constant(false)
	}
	places, texts := make([]place, len(values)), make([]string, len(values))
	for i, v := range values {
		places[i], texts[i] = place{from: cut{v, false}, to: cut{v, true}}, syntax.QuoteText(schema.Format(c.Type, v))
	}
	p := newPredicate(c)
	p.setPoints(places)
	p.text = c.FullName() + " IN (" + strings.Join(texts, ", ") + ")"
	return &Filter{predicate: p}
}

// Within returns the filter that selects all values in the given ranges, with the same demands as In. A range is a
// least and a greatest value. The ranges must ascend and must not overlap.
func Within(c schema.Column, ranges [][2]schema.Value) *Filter {
	if !slices.ContainsFunc(ranges, func(r [2]schema.Value) bool { return !bytes.Equal(r[0], r[1]) }) {
		values := make([]schema.Value, len(ranges))
		for i, r := range ranges {
			values[i] = r[0]
		}
		return In(c, values)
	}
	p, name, texts := newPredicate(c), c.FullName(), make([]string, len(ranges))
	for i, r := range ranges {
		p.cuts = append(p.cuts, cut{r[0], false}, cut{r[1], true})
		texts[i] = name + " BETWEEN " + syntax.QuoteText(schema.Format(c.Type, r[0])) + " AND " + syntax.QuoteText(schema.Format(c.Type, r[1]))
	}
	p.text = "(" + strings.Join(texts, " OR ") + ")"
	return &Filter{predicate: p}
}
