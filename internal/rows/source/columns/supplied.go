package columns

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Supplied is a top-level column that the reader fills itself, ahead of each row. A row that has the column too is bad.
type Supplied struct {
	column, root *Column
}

// Supply takes a column away from those that Bind gives to the fields of the input. It returns nil if the builder has
// no such column.
func (b *Builder) Supply(name string) *Supplied {
	i, err := b.root.members.Find(name)
	if err != nil || b.root.children[i] == nil {
		return nil
	}
	if !slices.Contains(b.supplied, i) {
		b.supplied = append(b.supplied, i)
	}
	return &Supplied{b.root.children[i], b.root}
}

// Type is the column's.
func (s *Supplied) Type() iceberg.Type { return s.column.field.Type }

// Append gives the next row the value that a text spells. Nil is null.
func (s *Supplied) Append(text []byte) *Error {
	if s.column.voidTo(s.root.n); text == nil {
		return s.column.AppendNull()
	}
	return s.column.AppendText(text)
}

// AppendSuppliedJSON is AppendJSON for a row of which begin supplies some columns. It may call begin twice.
func (b *Builder) AppendSuppliedJSON(begin func() *Error, s *jsonscan.Scanner) *Error {
	if fault := begin(); fault != nil {
		return fault
	}
	if b.rest != nil {
		return b.rest.appendJSON(b.root, s, begin)
	}
	return b.root.appendObject(s)
}

// AppendAhead gives the next row, which is to be JSON, a value in a column that other rows fill themselves.
func (b *Builder) AppendAhead(name string, text []byte) *Error {
	i, err := b.root.members.Find(name)
	if err != nil || b.root.children[i] == nil {
		return b.root.unknown(name, ErrUnknown)
	}
	return (&Supplied{b.root.children[i], b.root}).Append(text)
}
