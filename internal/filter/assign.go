package filter

import (
	"fmt"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// ParseAssignment reads "column = literal" or "column = null". The literal is spelled as in a filter, and the column must
// hold it exactly. A null is returned as nil.
func ParseAssignment(text string, sc *iceberg.Schema, zone *time.Location) (column schema.Column, value schema.Value, err error) {
	p := parser{Scanner: syntax.NewScanner("assignment "+syntax.Excerpt(text), text), zone: zone}
	c := condition{path: p.Path()}
	if p.Expect("="); !p.Accept("null") {
		p.literal(&c)
	}
	if err := p.Finish("the end, since a value is a single literal or null"); err != nil {
		if !strings.Contains(text, "'") {
			err = fmt.Errorf(`%w (a shell removes single quotes, unless double ones are around them: "name='text'")`, err)
		}
		return column, nil, err
	}
	switch column, err = schema.Find(sc, c.path...); {
	case err != nil:
		return column, nil, err
	case column.Repeated:
		return column, nil, errs.Invalid("column %s lies inside a list or map, whose entries cannot be set", column.FullName())
	case c.literals == nil && column.Required:
		return column, nil, errs.Invalid("column %s is required, and cannot be set to null", column.FullName())
	case c.literals == nil:
		return column, nil, nil
	case schema.IsOpaque(column.Type):
		return column, nil, errs.Invalid("column %s has the type %s, which has no literals: set it to null, or fill it with backfill",
			column.FullName(), schema.TypeName(column.Type))
	case schema.KindOf(column.Type) == schema.Other:
		return column, nil, errs.Invalid("column %s is not a single value: set it to null, set a field of it, or fill it with backfill", column.FullName())
	}
	if _, err = p.place(newPredicate(column), c.literals[0], true); err != nil {
		return column, nil, errs.Invalid("column %s: %w", column.FullName(), err)
	}
	if value, err = schema.ParseValue(column.Type, c.literals[0].Text, zone); err != nil {
		return column, nil, errs.Invalid("column %s: %w; {alter AlterOptions.RetypeColumns} changes a column's type", column.FullName(), err)
	}
	return column, value, nil
}
