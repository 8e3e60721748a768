package columns

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

// Config describes the batches to build.
type Config struct {
	Schema *iceberg.Schema
	// Columns names the top-level columns to build, in order. Nil is all of them; otherwise the input
	// may also have columns that Schema lacks.
	Columns []string
	// Style holds what the user chose. It serves the fields that have no entry, by id, in Hints.
	Style literal.Style
	Hints map[int]Hint
	// Null lists the JSON strings that mean null.
	Null []string
	// Complete makes Bind refuse a file that lacks a column.
	Complete bool
	// Renaming applies to the names that Bind is given.
	Renaming Renaming
	// ByValue lists the columns whose numbers may lose their spelling, as 007 does.
	ByValue []string
	// AnyWKB passes the bytes of geometries on unchecked, for rows that no table keeps.
	AnyWKB bool
}

// Builder collects rows. After an error in a row, Undo makes it usable again.
type Builder struct {
	root      *Column
	wanted    []*Column
	schema    *arrow.Schema
	constants []boundConstant
	// guessedComma lists the columns whose decimal comma was detected, not asked for.
	guessedComma []*Column
	complete     bool
	renaming     Renaming
	spans        []Span
	// rest is nil without a rest column.
	rest *rest
	// supplied lists the top-level fields that the reader fills itself.
	supplied []int
}

// New returns an empty builder.
func New(c Config) (*Builder, error) {
	fields := c.Schema.Fields()
	b := &Builder{root: &Column{kind: structKind, members: newMembers(fields), children: make([]*Column, len(fields))}}
	b.root.members.open, b.complete, b.renaming = c.Columns != nil, c.Complete, c.Renaming
	names := c.Columns
	if names == nil {
		for _, f := range fields {
			names = append(names, f.Name)
		}
	}
	var out []arrow.Field
	for _, name := range names {
		i, ok := b.root.members.exact[name]
		if !ok || b.root.children[i] != nil {
			return nil, errs.Invalid("column %q is unknown or selected twice", name)
		}
		field, err := schema.ArrowField(fields[i])
		if err == nil {
			b.root.children[i], err = newColumn(fields[i], name, &c)
		}
		if err != nil {
			return nil, err
		}
		out, b.wanted = append(out, field), append(b.wanted, b.root.children[i])
		if column := b.root.children[i]; column.hint.Style.Mark == literal.Comma && !column.hint.Style.MarkGiven {
			b.guessedComma = append(b.guessedComma, column)
		}
	}
	b.schema = arrow.NewSchema(out, nil)
	b.root.findEager()
	return b, nil
}

// Schema is that of the batches.
func (b *Builder) Schema() *arrow.Schema { return b.schema }

// Fields are those of the Config's Schema.
func (b *Builder) Fields() []iceberg.NestedField { return b.root.members.fields }

// Rows is the number of rows since the last batch.
func (b *Builder) Rows() int { return b.root.n }

// Size is the memory that the rows take.
func (b *Builder) Size() int { return b.root.size(b.root.n) }

// SetCommaSeparated says whether the rows from now on come from a comma-separated file. In such a file, 1.234 is
// ambiguous even if other files have shown a decimal comma.
func (b *Builder) SetCommaSeparated(commas bool) {
	mark := literal.Comma
	if commas {
		mark = literal.Torn
	}
	for _, c := range b.guessedComma {
		c.hint.Style.Mark, c.mark = mark, mark.Byte()
	}
}

// RenameKeys sets the renaming of the JSON objects from now on.
func (b *Builder) RenameKeys(keys Renaming) {
	if m := b.root.members; !slices.Equal(m.keys, keys) {
		m.keys = keys
		clear(m.successors)
	}
}

// Binding says where a field of the input goes.
type Binding struct {
	// Column is nil if the field is not wanted.
	Column *Column
	// Constant is set in its place if the path gives the column, whose Confirm then takes the field.
	Constant *Column
	// Unknown is set if the schema has no column for the field.
	Unknown *Error
}

// Bind matches the fields of a file that has the same ones in every row. Nil names stand for count
// fields in the order of the schema.
func (b *Builder) Bind(names []string, count int) ([]Binding, *Error) {
	root := b.root
	if names == nil {
		names = b.positional(count)
	} else {
		names = b.renaming.Apply(names)
	}
	bindings := make([]Binding, len(names))
	taken := make([]bool, len(root.children))
	for _, field := range b.supplied {
		taken[field] = true
	}
	for i, name := range names {
		field, err := root.members.find([]byte(name))
		switch {
		case name == Ignored:
		case errors.Is(err, ErrUnknown):
			bindings[i].Unknown = root.unknown(name, err)
		case err != nil:
			return nil, root.unknown(name, err)
		case field < 0:
		case taken[field]:
			return nil, root.unknown(name, errs.Errorf("%w; pass {InputOptions.Rename} '#%d=NAME' or {InputOptions.Ignore} '#%[2]d'", errTwice, i+1))
		default:
			taken[field] = true
			if c := root.children[field]; c != nil && !c.constant {
				bindings[i].Column = c
				c.voidTo(root.n)
			} else {
				bindings[i].Constant = c
			}
		}
	}
	for field, c := range root.children {
		if c == nil || taken[field] || c.constant {
			continue
		}
		if b.complete && c.level == nil {
			return bindings, &Error{Column: c.path, Err: errs.Errorf("%w, and every file must have it; if it has another name there, pass {InputOptions.Rename} OLD=NEW", ErrLacking)}
		}
		if c.lags() {
			continue
		}
		if err := c.appendMissing(); err != nil {
			if errors.Is(err.Err, errNull) {
				err.Err = errors.New("the table requires this column, but the input lacks it")
			}
			return bindings, err
		}
		c.truncate(root.n)
	}
	return bindings, nil
}

// Unnamed is the name of field i of a file that gives it none.
func Unnamed(i int) string { return fmt.Sprintf("column_%d", i+1) }

// positional names the fields of a file without a header. Those that are not renamed or ignored take the columns that
// are left, in order.
func (b *Builder) positional(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = Unnamed(i)
	}
	names = b.renaming.Apply(names)
	given := slices.Clone(names)
	for _, c := range b.constants {
		given = append(given, b.root.members.fields[c.field].Name)
	}
	if b.rest != nil {
		given = append(given, b.rest.Column)
	}
	for _, field := range b.supplied {
		given = append(given, b.root.members.fields[field].Name)
	}
	FillUnnamed(names, b.root.members.fields, given)
	return names
}

// FillUnnamed replaces the names that Unnamed gave by those of fields, in order. It passes over the fields in given.
func FillUnnamed(names []string, fields []iceberg.NestedField, given []string) {
	taken := map[string]bool{}
	for _, name := range given {
		taken[Fold(name)] = !isUnnamed(name)
	}
	fields = slices.DeleteFunc(slices.Clone(fields), func(f iceberg.NestedField) bool { return taken[Fold(f.Name)] })
	for i, name := range names {
		if isUnnamed(name) && len(fields) > 0 {
			names[i], fields = fields[0].Name, fields[1:]
		}
	}
}

func isUnnamed(name string) bool {
	return strings.TrimRight(name, "0123456789") == "column_" && name != "column_"
}

// EndRows closes n rows, for which each bound column has got its values.
func (b *Builder) EndRows(n int) { b.root.n += n }

// AppendJSON consumes an object as one row. A fault of syntax is left in the scanner, and outranks the result.
func (b *Builder) AppendJSON(s *jsonscan.Scanner) *Error {
	if b.rest != nil {
		return b.rest.appendJSON(b.root, s, nil)
	}
	return b.root.appendObject(s)
}

// Undo drops all but the first rows, and any part of a row.
func (b *Builder) Undo(rows int) { b.root.truncate(rows) }

// Pad gives the rows so far their constants, and their defaults for the columns that Bind did not find.
// It must follow the last row of a file.
func (b *Builder) Pad() { b.pad(b.root.n, nil) }

// pad leaves out the columns that have an array in ready. SetConstants and Bind have ruled out errors.
func (b *Builder) pad(rows int, ready map[*Column]arrow.ArrayData) {
	for _, constant := range b.constants {
		for c := constant.column; c != nil && c.n < rows && c.appendLevel() == nil; {
			c.repeat(rows)
		}
	}
	for _, c := range b.root.eager {
		for ready[c] == nil && c.n < rows && c.appendMissing() == nil {
			c.repeat(rows)
		}
	}
}

// repeat copies the last value until there are n, if it is primitive and not null.
func (c *Column) repeat(n int) {
	if c.kind < 0 || len(c.nullRuns) > 0 && int(c.nullRuns[len(c.nullRuns)-1].to) == c.n {
		return
	}
	start := len(c.data) - c.width
	if c.offsets != nil {
		start = int(c.offsets[c.n-1])
	}
	for v := c.data[start:]; c.n < n; c.n++ {
		if c.data = append(c.data, v...); c.offsets != nil {
			c.offsets = append(c.offsets, int32(len(c.data)))
		}
	}
}

// Batch hands over the rows so far. The garbage collector owns its memory.
func (b *Builder) Batch() arrow.RecordBatch { return b.batch(nil) }

func (b *Builder) batch(ready map[*Column]arrow.ArrayData) arrow.RecordBatch {
	rows := b.root.n
	b.pad(rows, ready)
	arrays, empty := make([]arrow.Array, len(b.wanted)), &blanks{made: map[blank]arrow.ArrayData{}}
	for i, c := range b.wanted {
		data := ready[c]
		if data == nil {
			data = c.finish(rows, empty)
		}
		arrays[i] = array.MakeFromData(data)
	}
	b.root.n = 0
	return array.NewRecordBatch(b.schema, arrays, int64(rows))
}
