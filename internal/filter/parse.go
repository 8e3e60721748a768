package filter

import (
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Parse reads a filter on the columns of sc. A timestamptz without an offset is in zone, or in UTC if zone is nil.
// The result is nil only for empty text.
func Parse(text string, sc *iceberg.Schema, zone *time.Location) (*Filter, error) {
	return parse(text, parser{schema: sc, zone: zone})
}

// ParsePartial is Parse for a schema that has only some of the columns. The result leaves out the conditions on the
// others, so it selects at least the rows that the whole filter selects: it can rule rows out, but not in.
func ParsePartial(text string, sc *iceberg.Schema, zone *time.Location) (*Filter, error) {
	return parse(text, parser{schema: sc, zone: zone, partial: true})
}

type parser struct {
	*syntax.Scanner
	schema  *iceberg.Schema
	zone    *time.Location
	partial bool
	columns map[string]schema.Column
}

func parse(text string, p parser) (*Filter, error) {
	if text == "" {
		return nil, nil
	}
	p.Scanner, p.columns = syntax.NewScanner("filter", text), map[string]schema.Column{}
	f := p.disjunction(false)
	if err := p.Finish("AND, OR or the end"); err != nil {
		return nil, err
	}
	return f, nil
}

// Each rule returns what it reads or, if not is set, the negation of that.

func (p *parser) disjunction(not bool) *Filter {
	terms := []*Filter{p.conjunction(not)}
	for p.Accept("or") {
		terms = append(terms, p.conjunction(not))
	}
	return join(!not, terms)
}

func (p *parser) conjunction(not bool) *Filter {
	terms := []*Filter{p.factor(not)}
	for p.Accept("and") {
		terms = append(terms, p.factor(not))
	}
	return join(not, terms)
}

func (p *parser) factor(not bool) *Filter {
	for p.Accept("not") {
		not = !not
	}
	switch {
	case p.Accept("("):
		p.Enter()
		defer p.Leave()
		defer p.Expect(")")
		return p.disjunction(not)
	case p.Accept("true"):
		return constant(!not)
	case p.Accept("false"):
		return constant(not)
	}
	c := p.condition()
	c.not = c.not != not
	return p.bind(c)
}

// condition is a predicate as it was written.
type condition struct {
	pos      int
	path     []string
	op       string // a comparison, IN, BETWEEN, LIKE, NULL, NAN, or empty for a column on its own
	not      bool
	literals []syntax.Token
}

// mirrored maps each comparison to the one that holds with its sides exchanged.
var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

func (p *parser) condition() condition {
	var c condition
	if p.Token.Kind == syntax.Number || p.Token.Kind == syntax.String {
		c.literals = append(c.literals, p.Take())
		if !p.comparison(&c) {
			p.Unexpected("a comparison")
		}
		c.op = mirrored[c.op]
		p.column(&c)
		return c
	}
	p.column(&c)
	switch {
	case p.comparison(&c):
		p.literal(&c)
	case p.Accept("is"):
		c.not, c.op = p.Accept("not"), strings.ToUpper(p.Token.Text)
		if !p.Accept("null") && !p.Accept("nan") {
			p.Unexpected("NULL or NAN")
		}
	default:
		p.keywordOperator(&c)
	}
	return c
}

func (p *parser) column(c *condition) {
	if c.pos = p.Token.Pos; p.Token.Kind == syntax.Word && syntax.Reserved(p.Token.Text) {
		p.Unexpected("a column name")
	}
	if c.path = p.Path(); p.Accept("(") {
		p.Fail(c.pos, "a filter cannot call functions; compare the column itself")
	}
}

func (p *parser) comparison(c *condition) bool {
	switch {
	case p.Accept("!=") || p.Accept("<>"):
		c.op, c.not = "=", true
	case p.Accept("=="):
		c.op = "="
	case p.Token.Kind == syntax.Symbol && mirrored[p.Token.Text] != "":
		c.op = p.Take().Text
	}
	return c.op != ""
}

func (p *parser) keywordOperator(c *condition) {
	switch c.not = p.Accept("not"); {
	case p.Accept("in"):
		c.op = "IN"
		p.Expect("(")
		for p.literal(c); p.Accept(","); {
			p.literal(c)
		}
		p.Expect(")")
	case p.Accept("between"):
		c.op = "BETWEEN"
		p.literal(c)
		p.Expect("and")
		p.literal(c)
	case p.Accept("like"):
		c.op = "LIKE"
		if p.Token.Kind != syntax.String {
			p.Unexpected("a pattern such as 'prefix%'")
		}
		p.literal(c)
	case c.not:
		p.Unexpected("IN, BETWEEN or LIKE")
	}
}

// typeWords may stand before a quoted literal, as in SQL. The column's type decides all the same.
var typeWords = []string{"date", "time", "timestamp", "timestamptz", "x"}

func (p *parser) literal(c *condition) {
	t := p.Token
	switch word := strings.ToLower(t.Text); {
	case t.Kind == syntax.Number, t.Kind == syntax.String, t.Kind == syntax.Word && (word == "true" || word == "false"):
		p.Take()
	case t.Kind == syntax.Word && word == "null":
		p.Fail(t.Pos, "nothing equals NULL; use IS NULL or IS NOT NULL")
	case t.Kind == syntax.Word || t.Kind == syntax.Name:
		if p.Take(); t.Kind != syntax.Word || p.Token.Kind != syntax.String || !slices.Contains(typeWords, word) {
			p.Fail(t.Pos, "expected a value, found the name %s; put text in 'single quotes'", syntax.Excerpt(t.Text))
		}
		// The token keeps the kind Word, so that date '2026-01-02' is refused for a column of text.
		t.Text = p.Take().Text
	default:
		p.Unexpected("a value")
	}
	c.literals = append(c.literals, t)
}
