package json

import (
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Objects reads texts that are one object each, on any number of lines, as the values of messages are.
type Objects struct {
	Renaming columns.Renaming

	scanner jsonscan.Scanner
	builder *columns.Builder
}

// Check returns what keeps a text from being exactly one valid value. It uses s to scan it.
func Check(s *jsonscan.Scanner, text []byte) *columns.Error {
	if fault := checkText(text); fault != nil {
		return fault
	}
	s.Reset(text, 0)
	s.Value()
	return ended(s)
}

func checkText(text []byte) *columns.Error {
	switch {
	case len(text) > 0 && text[0] == 0:
		return &columns.Error{Err: format.ErrNoRegistry}
	case !utf8.Valid(text):
		return &columns.Error{Err: format.ErrMessageNotUTF8}
	}
	return nil
}

func ended(s *jsonscan.Scanner) *columns.Error {
	if !s.AtEnd() {
		s.Expected("the end of the message")
	}
	if s.Err != nil {
		return &columns.Error{Err: s.Err}
	}
	return nil
}

// Note adds what a text shows of the columns to shape, unless it is not a valid object or has more keys than an
// input may have columns.
func (o *Objects) Note(text []byte, r *infer.Reader, shape *infer.Shape) {
	s := &o.scanner
	if Check(s, text) != nil || len(text) > len(`"k":0,`)*format.MaxColumns && len(jsonscan.FirstKeys(text)) > format.MaxColumns {
		return
	}
	if s.Reset(text, 0); s.Peek() == '{' {
		r.Renamed(shape, s, o.Renaming)
	}
}

// Append calls begin, and adds a text to a builder as one row.
func (o *Objects) Append(text []byte, to *columns.Builder, begin func() *columns.Error) *columns.Error {
	if o.builder != to {
		o.builder = to
		to.SetCommaSeparated(false)
		to.RenameKeys(o.Renaming)
	}
	if fault := checkText(text); fault != nil {
		return fault
	}
	s := &o.scanner
	if s.Reset(text, 0); s.Peek() != '{' {
		s.Expected("an object")
		return ended(s)
	}
	fault := to.AppendSuppliedJSON(begin, s)
	if fault == nil {
		return ended(s)
	}
	if broken := Check(s, text); broken != nil {
		return broken
	}
	return fault
}
