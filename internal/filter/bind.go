package filter

import (
	"errors"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// bind turns a condition into a predicate on its column.
func (p *parser) bind(c condition) *Filter {
	column, ok := p.find(c)
	if !ok || p.Failed() {
		return constant(true)
	}
	pr := newPredicate(column)
	switch {
	case c.op == "NULL":
		pr.null, pr.text = true, "IS NULL"
	case c.op == "" && pr.kind != schema.Boolean:
		p.Unexpected("a comparison, IN, BETWEEN, LIKE or IS after " + column.FullName())
	case schema.IsOpaque(column.Type):
		p.Fail(c.pos, "column %s has the type %s, which can only be tested with IS NULL", column.FullName(), schema.TypeName(column.Type))
	case pr.kind == schema.Other:
		p.Fail(c.pos, "column %s is not a single value; it can only be tested with IS NULL", column.FullName())
	case c.op == "NAN" && !pr.kind.Floating(), c.op == "LIKE" && pr.kind != schema.String:
		p.Fail(c.pos, "%s does not apply to column %s, whose type is %s", c.op, column.FullName(), schema.TypeName(column.Type))
	case c.op == "NAN":
		pr.cuts, pr.text = []cut{{value: nan}}, "IS NAN"
	case c.op == "LIKE":
		p.bindLike(pr, c.literals[0])
	case c.op == "":
		pr.cuts, pr.text = []cut{{value: schema.BoolValue(nil, true)}}, "= true"
	default:
		p.bindComparison(pr, c)
	}
	pr.text = column.FullName() + " " + pr.text
	if c.not {
		pr.lowest, pr.text = !pr.lowest, "NOT "+pr.text
		// IS is true or false for a null. Everything else is unknown, and so is its negation.
		pr.null = c.op == "NAN"
	}
	return &Filter{predicate: pr}
}

func (p *parser) find(c condition) (schema.Column, bool) {
	name := syntax.QuotePath(c.path)
	column, ok := p.columns[name]
	if ok {
		return column, true
	}
	column, err := schema.Find(p.schema, c.path...)
	switch {
	case err != nil && !p.partial:
		p.Fail(c.pos, "%w", err)
	case column.Repeated:
		p.Fail(c.pos, "column %s lies inside a list or map, which a filter cannot look into", column.FullName())
	case err == nil:
		p.columns[name] = column
		return column, true
	}
	return column, false
}

// place is where a literal lies among a type's values. from is the cut just before the literal and to is the cut just
// after it. If the type has no such value, as with 1.5 for an integer, the two are the same cut.
type place struct {
	from, to cut
	text     string
}

func (p *parser) bindComparison(pr *predicate, c condition) {
	places, texts := make([]place, len(c.literals)), make([]string, len(c.literals))
	for i, t := range c.literals {
		var err error
		if places[i], err = p.place(pr, t, c.op == "=" || c.op == "IN"); err != nil {
			p.Fail(t.Pos, "column %s: %w", pr.column.FullName(), err)
			return
		}
		texts[i] = places[i].text
	}
	first := places[0]
	pr.text = c.op + " " + first.text
	switch c.op {
	case "<", ">=":
		pr.cuts, pr.lowest = []cut{first.from}, c.op == "<"
	case "<=", ">":
		pr.cuts, pr.lowest = []cut{first.to}, c.op == "<="
	case "BETWEEN":
		pr.text += " AND " + texts[1]
		from, to := first.from, places[1].to
		if order := pr.compare(from.value, to.value); order < 0 || (order == 0 && !from.after && to.after) {
			pr.cuts = []cut{from, to}
		}
	case "IN":
		pr.text = "IN (" + strings.Join(texts, ", ") + ")"
		fallthrough
	default:
		pr.setPoints(places)
	}
}

// setPoints makes the predicate select single values. It drops repeats, and literals that the type cannot hold.
func (p *predicate) setPoints(places []place) {
	places = slices.DeleteFunc(places, func(at place) bool { return at.from.after == at.to.after })
	slices.SortFunc(places, func(a, b place) int { return p.compare(a.from.value, b.from.value) })
	for _, at := range slices.CompactFunc(places, func(a, b place) bool { return p.compare(a.from.value, b.from.value) == 0 }) {
		p.cuts = append(p.cuts, at.from, at.to)
	}
	p.points = true
}

func (p *parser) place(pr *predicate, t syntax.Token, equality bool) (place, error) {
	typ, text := pr.column.Type, syntax.QuoteText(t.Text)
	switch pr.kind {
	case schema.Int, schema.Long, schema.Decimal:
		if n, ok := schema.ParseUnscaled(typ, t.Text); ok {
			return placeNumber(typ, n, t.Text), nil
		}
	case schema.Boolean, schema.Float, schema.Double:
	case schema.String:
		// As text, '01' is not 1 and '10' is less than '9'. Only digits with a leading zero are plainly meant as text.
		code := equality && len(t.Text) > 1 && t.Text[0] == '0' && strings.Trim(t.Text, "0123456789") == ""
		if t.Kind == syntax.Word || (t.Kind == syntax.Number && !code) {
			return place{}, errors.New("it holds text; put the value in 'single quotes', with any leading zeros that it has")
		}
	default:
		if t.Kind == syntax.Number {
			return place{}, errors.New("put a " + schema.TypeName(typ) + " value in 'single quotes'")
		}
	}
	v, err := schema.ParseValue(typ, t.Text, p.zone)
	if err != nil {
		return place{}, err
	}
	if schema.Zoned(typ) {
		text = syntax.QuoteText(schema.Format(typ, v))
	} else if pr.kind == schema.Boolean || (pr.kind.Floating() && t.Kind == syntax.Number) {
		text = t.Text
	}
	return place{cut{v, false}, cut{v, true}, text}, nil
}

// placeNumber returns the place of a number, given as a count n of the type's smallest units. It does not round, so x <
// 1.5 and x < 1e30 mean for an integer what they say.
func placeNumber(t iceberg.Type, n *big.Rat, text string) place {
	floor := new(big.Int).Div(n.Num(), n.Denom())
	if v := schema.FromUnscaled(t, floor); v != nil {
		return place{cut{v, !n.IsInt()}, cut{v, true}, text}
	}
	least, most := schema.LongValue(nil, math.MinInt64), schema.LongValue(nil, math.MaxInt64)
	if d, ok := t.(iceberg.DecimalType); ok {
		limit := decimal128.GetMaxValue(int32(d.Precision()))
		least, most = schema.DecimalValue(nil, limit.Negate()), schema.DecimalValue(nil, limit)
	}
	if n.Sign() < 0 {
		return place{cut{least, false}, cut{least, false}, text}
	}
	return place{cut{most, true}, cut{most, true}, text}
}

func (p *parser) bindLike(pr *predicate, pattern syntax.Token) {
	pr.text = "LIKE " + syntax.QuoteText(pattern.Text)
	prefix := schema.Value{}
	for rest := pattern.Text; rest != ""; rest = rest[1:] {
		switch {
		case rest[0] == '%' && strings.Trim(rest, "%") == "":
			pr.cuts = []cut{{value: prefix}}
			if end := schema.AfterPrefix(prefix); end != nil {
				pr.cuts = append(pr.cuts, cut{value: end})
			}
			return
		case rest[0] == '%' || rest[0] == '_':
			p.Fail(pattern.Pos, `LIKE matches only a prefix, as in 'abc%%'; write \%c for the character itself`, rest[0])
			return
		case rest[0] == '\\':
			if rest = rest[1:]; rest == "" || !strings.Contains(`%_\`, rest[:1]) {
				p.Fail(pattern.Pos, `in a LIKE pattern, \ must be followed by %%, _ or \`)
				return
			}
		}
		prefix = append(prefix, rest[0])
	}
	pr.setPoints([]place{{from: cut{prefix, false}, to: cut{prefix, true}}})
}
