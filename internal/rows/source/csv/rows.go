package csv

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// Survey implements format.Layout.
func (l *layout) Survey(b *textio.Block, r *infer.Reader, shape *infer.Shape) (multiline bool, _ error) {
	shape.Open()
	shape.Semicolons, shape.Headed = shape.Semicolons || l.Delimiter == ';', !l.chosen.NoHeader
	shapes := make([]*infer.Shape, len(l.names))
	for i, name := range l.renamed {
		if name != columns.Ignored {
			shapes[i] = shape.Field([]byte(name))
			shapes[i].Unnamed = !l.chosen.NoHeader && name == l.names[i] && name != l.written[i]
		}
	}
	var s Scanner
	for s.Reset(b.Data, l.Dialect); s.Next(); {
		multiline = multiline || s.multiline || s.Err != nil || l.Escape != 0 && s.escapesLineEnd()
		if s.Err != nil || l.repeats(s.Raw()) || l.checkWidth(&s) != nil {
			continue
		}
		for i, f := range s.Fields[:min(len(s.Fields), len(shapes))] {
			if shapes[i] != nil {
				r.Text(shapes[i], s.Text(f), l.Delimiter)
			}
		}
	}
	return multiline, nil
}

// checkWidth refuses a record whose fields cannot be told apart for certain.
func (l *layout) checkWidth(s *Scanner) error {
	n, width := len(s.Fields), len(l.names)
	if n < l.least || n > width && slices.ContainsFunc(s.Fields[width:], func(f Field) bool { return !f.Empty() }) {
		return errs.Errorf("%d fields are expected, but the row has %d; correct the row, or check {InputOptions.Delimiter} and {InputOptions.SkipRows}", width, n)
	}
	return nil
}

// cursor converts the rows of one block.
type cursor struct {
	*layout
	scanner Scanner
	builder *columns.Builder
	// bound fields go into a column. unnamed fields have no column and must be empty. confirmed fields belong to a
	// column that the path gives, and must agree with it.
	bound, unnamed, confirmed []boundField
	// strays have no column, and go into the rest column.
	strays []boundField
	// plain means that the block is valid UTF-8, and that no field has to be checked for a word that means null.
	plain bool
}

type boundField struct {
	columns.Binding
	index int
}

// Convert implements format.Layout.
func (l *layout) Convert(b *textio.Block, to *columns.Builder) (format.Cursor, *columns.Error) {
	c := &cursor{layout: l, builder: to}
	c.plain = len(l.chosen.Null) == 0 && utf8.Valid(b.Data) && !bytes.Contains(b.Data, []byte(dumpedNull))
	names := l.names
	if len(names) == 0 {
		return c, nil // the file has no rows
	}
	if l.chosen.NoHeader {
		names = nil
	}
	to.SetCommaSeparated(l.Delimiter == ',')
	bindings, fault := to.Bind(names, len(l.names))
	for i, binding := range bindings {
		switch {
		case to.IsRest(binding.Column), binding.Unknown != nil && to.Diverts():
			c.strays = append(c.strays, boundField{binding, i})
		case binding.Column != nil:
			c.bound = append(c.bound, boundField{binding, i})
		case binding.Constant != nil:
			c.confirmed = append(c.confirmed, boundField{binding, i})
		case binding.Unknown == nil:
		case l.names[i] != l.written[i]:
			c.unnamed = append(c.unnamed, boundField{binding, i})
		default:
			return nil, binding.Unknown
		}
	}
	// A header that names no column is more likely a row, or one field for want of the right delimiter.
	if len(c.bound)+len(c.confirmed) == 0 && len(c.strays) > 0 && fault == nil {
		fault = &columns.Error{Err: errNoColumn}
	}
	c.scanner.Reset(b.Data, l.Dialect)
	return c, fault
}

var errNoColumn = errs.New("the header names none of the table's columns: check {InputOptions.NoHeader}, {InputOptions.Delimiter} and {InputOptions.Rename}")

// Next implements format.Cursor.
func (c *cursor) Next(r *format.Record) bool {
	s := &c.scanner
	if !s.Next() {
		return false
	}
	r.Offset = s.Start
	// With one column, a blank line is the only way to write a null.
	switch blank := len(c.names) > 1 && s.Err == nil && s.Blank(); {
	case blank && len(s.Fields) == 1:
	case blank && !c.chosen.KeepEmptyRows:
		r.Skipped = errs.Text("rows of nothing but delimiters were skipped (%d); {InputOptions.KeepEmptyRows} reads them as nulls")
	case c.repeats(s.Raw()):
		r.Skipped = errs.Text("rows that repeat the header were skipped (%d); {InputOptions.SkipRows} 0 reads them as data")
	default:
		if r.Fault = c.appendRow(); r.Fault != nil {
			r.Text, r.Fatal = s.Raw(), errors.Is(s.Err, errUnclosed) // an open quote has swallowed the rows after it
		}
	}
	return true
}

func (c *cursor) appendRow() *columns.Error {
	s, null := &c.scanner, c.chosen.Null
	err := s.Err
	if err == nil && len(s.Fields) != len(c.names) {
		err = c.checkWidth(s)
	}
	if err != nil || s.multiline {
		err = cmp.Or(c.doubt(s, err != nil), err)
	}
	if err != nil {
		return &columns.Error{Err: err}
	}
	for len(s.Fields) < len(c.names) {
		s.Fields = append(s.Fields, Field{})
	}
	for _, b := range c.unnamed {
		if !s.Fields[b.index].Empty() {
			return b.Unknown
		}
	}
	for _, b := range c.confirmed {
		text := s.Text(s.Fields[b.index])
		if len(text) == 0 && !s.Fields[b.index].Quoted {
			text = nil
		}
		if fault := b.Constant.Confirm(text); fault != nil {
			return fault
		}
	}
	diverts := c.builder.Diverts()
	if diverts {
		c.builder.StartRest()
	}
	for i := range c.bound {
		f, column := &s.Fields[c.bound[i].index], c.bound[i].Column
		text := s.buf[f.Start:f.End]
		if f.escaped {
			text = s.unescape(*f)
		}
		var fault *columns.Error
		switch {
		case len(text) == 0 && !f.Quoted:
			fault = column.AppendNull()
		case c.plain:
			fault = column.AppendText(text)
		case string(text) == dumpedNull && !f.Quoted && c.doubtsDumpedNull():
			fault = &columns.Error{Column: column.Path(), Value: []byte(dumpedNull), Err: errDumpedNull}
		case slices.Contains(null, string(text)) && (!f.Quoted || !column.IsString()):
			fault = column.AppendNull()
		default:
			if fault = column.CheckText(text); fault == nil {
				fault = column.AppendText(text)
			}
		}
		if fault != nil && diverts {
			fault = c.builder.SetAside(column.Path(), text, column, fault)
		}
		if fault != nil {
			return fault
		}
	}
	if diverts {
		if fault := c.endRest(); fault != nil {
			return fault
		}
	}
	c.builder.EndRows(1)
	return nil
}

// endRest adds the fields that have no column to the row's rest, unless they are null.
func (c *cursor) endRest() *columns.Error {
	for _, b := range c.strays {
		f := c.scanner.Fields[b.index]
		if text := c.scanner.Text(f); f.Quoted || len(text) > 0 && !slices.Contains(c.chosen.Null, string(text)) {
			if fault := c.builder.SetAside(c.renamed[b.index], text, nil, b.Unknown); fault != nil {
				return fault
			}
		}
	}
	return c.builder.EndRest()
}

// dumpedNull is null in the text dumps of PostgreSQL, MySQL and Hive.
const dumpedNull = `\N`

const errDumpedNull = literal.Ambiguous(`databases write null as \N: pass {InputOptions.Null} '\N', or {InputOptions.Quote} none {InputOptions.Escape} '\' ` +
	`to read their \t, \n and \\ too; to keep \N as text, pass {InputOptions.Null} ''`)

// doubtsDumpedNull reports whether the user has not said what \N means. A dialect that escapes everywhere has read it
// as null already.
func (l *layout) doubtsDumpedNull() bool {
	null := l.chosen.Null
	return !slices.Contains(null, dumpedNull) && !slices.Contains(null, "") && (l.Escape == 0 || l.Quote != 0)
}
