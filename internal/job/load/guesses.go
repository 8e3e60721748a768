package load

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// guesses are the new columns whose types were inferred from Debezium's values, as long as those values do not settle
// them. Without a schema, a date or a time is a whole number, and a decimal or bytes are a string of base64.
type guesses struct {
	// flattened is set for events that came as plain JSON. Only their padded base64 is doubted.
	flattened bool
	columns   []guess
}

type guess struct {
	iceberg.NestedField
	place int
	// padded is set once a value has ended as only base64 does.
	padded bool
}

// newGuesses starts from all the columns that the commit adds, and that the user has not declared.
func (a *attempt) newGuesses() *guesses {
	sc := a.target.Columns
	g := &guesses{flattened: !a.in.HasEvents()}
	if _, marked := sc.FindFieldByName(debezium.DeletedColumn); a.Mode != Upsert && !a.Log || !marked && a.OpColumn != debezium.OpColumn {
		return g
	}
	if g.flattened && len(a.in.Versions()) > 0 { // Avro has stated the types.
		return g
	}
	for i, f := range sc.Fields() {
		if a.declared.Columns != nil {
			if _, err := schema.Find(a.declared.Columns, f.Name); err == nil {
				continue
			}
		}
		// A number that is the whole key identifies its row, whatever it counts.
		id := slices.Equal(sc.IdentifierFieldIDs, []int{f.ID}) && schema.KindOf(f.Type) == schema.Long
		if (a.target.IsNew || slices.Contains(a.target.Added, f.Name)) && !id && !debezium.IsExtra(f.Name) {
			g.columns = append(g.columns, guess{NestedField: f, place: i})
		}
	}
	return g
}

// note drops the columns that a batch settles. stated is set if one of its events has a schema.
func (g *guesses) note(batch arrow.RecordBatch, stated bool) {
	open := g.columns[:0]
	for _, c := range g.columns {
		if !stated && c.mayBeEncoded(batch.Column(c.place)) {
			open = append(open, c)
		}
	}
	g.columns = open
}

func (c *guess) mayBeEncoded(values arrow.Array) bool {
	switch values := values.(type) {
	case *array.List:
		return c.mayBeEncoded(values.ListValues())
	case *array.Int64:
		return true
	case *array.String:
		for row := range values.Len() {
			if _, err := base64.StdEncoding.Strict().DecodeString(values.Value(row)); err != nil {
				return false
			}
			c.padded = c.padded || strings.HasSuffix(values.Value(row), "=")
		}
		return true
	}
	return false
}

// checkGuesses refuses the columns that are still open, and spells the option or the command that declares them.
func (a *attempt) checkGuesses(g *guesses) error {
	var fields []iceberg.NestedField
	var names []string
	if a.declared.Columns != nil && !a.OneOfMany {
		fields = a.declared.Columns.Fields()
	}
	for _, c := range g.columns {
		if c.padded || !g.flattened {
			fields, names = append(fields, c.NestedField), append(names, c.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	// The declared fields and the table's were numbered apart, so their ids may clash.
	option := "--schema " + shellescape.Quote(schema.FormatSchema(iceberg.NewSchema(0, schema.Renumber(fields, new(int))...)))
	if g.flattened {
		return errs.Invalid("the values of %s look like base64, which is how Debezium writes decimals and bytes, and a flattened event has no schema to "+
			"decode them by: set decimal.handling.mode=string and binary.handling.mode=hex in the connector, or, if they are text, add %s",
			strings.Join(names, ", "), option)
	}
	way := "flag and add it: " + option
	if a.OneOfMany {
		way = "command and run it first: " + a.declaring(fields)
	}
	return errs.Invalid("the events have no schema, so the types of %s cannot be known: a whole number may be a date or a time, and a string may be "+
		"a decimal or bytes in base64. Set schemas.enable=true in the connector, or correct the types in this %s",
		strings.Join(names, ", "), way)
}

// declaring spells the command that gives the table some new columns, or that creates it with all of its own.
func (a *attempt) declaring(fields []iceberg.NestedField) string {
	args := []string{"nilas", "alter", a.Name}
	if sc := a.target.Columns; a.target.IsNew {
		if args = []string{"nilas", "create", a.Name, "--schema", schema.FormatSchema(sc)}; !a.Log {
			args = append(args, "--key", schema.FormatKey(sc))
		}
		if a.Definition.FormatVersion != 0 {
			args = append(args, "--format-version", strconv.Itoa(a.Definition.FormatVersion))
		}
		for _, name := range slices.Sorted(maps.Keys(a.Definition.Properties)) {
			args = append(args, "--set", name+"="+a.Definition.Properties[name])
		}
		return shellescape.QuoteCommand(args)
	}
	for _, f := range fields {
		args = append(args, "--add-column", schema.FormatSchema(iceberg.NewSchema(0, f)))
	}
	return shellescape.QuoteCommand(args)
}
