package csv

import (
	"bytes"
	"cmp"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// Values reads the values of messages, each as a small file without a header. One row is too little to detect a dialect
// from, so the delimiter is the chosen one or the fallback.
type Values struct {
	Choices
	Renaming columns.Renaming
	// SkipRows is the number of lines at the start of each value that are no rows.
	SkipRows int

	scanner Scanner
	// cursor is bound for rows of the width of the last value's.
	cursor *cursor
}

// rows starts the scanner on the rows of a value, and returns their text.
func (v *Values) rows(value []byte) []byte {
	for i := 0; i < v.SkipRows && len(value) > 0; i++ {
		_, value, _ = bytes.Cut(value, []byte("\n"))
	}
	value = bytes.TrimLeft(value, "\r\n")
	v.scanner.Reset(value, v.dialect(cmp.Or(v.Delimiter, v.Fallback)))
	return value
}

// layout returns the layout of rows that are as wide as the scanner's current one.
func (v *Values) layout() *layout {
	l := &layout{Dialect: v.dialect(cmp.Or(v.Delimiter, v.Fallback)), written: make([]string, len(v.scanner.Fields)), chosen: v.Choices}
	l.chosen.NoHeader = true
	l.nameFields(v.Renaming)
	return l
}

// Note adds what a value shows of the columns to shape.
func (v *Values) Note(value []byte, r *infer.Reader, shape *infer.Shape) {
	if value = v.rows(value); utf8.Valid(value) && v.scanner.Next() && v.scanner.Err == nil {
		_, _ = v.layout().Survey(&textio.Block{Data: value}, r, shape) // Survey reports no fault for CSV.
	}
}

// Append adds the rows of a value to a builder, and calls begin before each.
func (v *Values) Append(value []byte, to *columns.Builder, begin func() *columns.Error) *columns.Error {
	if value = v.rows(value); !utf8.Valid(value) {
		return &columns.Error{Err: format.ErrMessageNotUTF8}
	}
	if !v.scanner.Next() {
		return nil
	}
	if v.scanner.Err != nil {
		return &columns.Error{Err: v.scanner.Err}
	}
	if v.cursor == nil || len(v.cursor.names) != len(v.scanner.Fields) {
		to.Pad()
		bound, fault := v.layout().Convert(&textio.Block{}, to)
		if v.cursor = nil; fault != nil {
			return fault
		}
		v.cursor = bound.(*cursor)
	}
	c := v.cursor
	c.plain = len(v.Null) == 0 && !bytes.Contains(value, []byte(dumpedNull))
	c.scanner, v.scanner = v.scanner, c.scanner
	for more := true; more; more = c.scanner.Next() {
		if len(c.scanner.Raw()) == 0 {
			continue
		}
		if fault := begin(); fault != nil {
			return fault
		}
		if fault := c.appendRow(); fault != nil {
			return fault
		}
	}
	return nil
}
