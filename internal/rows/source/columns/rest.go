package columns

import (
	"bytes"
	"errors"
	"slices"

	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
)

// Rest says where the parts of a record go that no column can hold. They become one JSON object of the record's own
// form. For the columns (id long, at struct<x: long>, tags list<long>):
//
//	record  {"id":1,"at":{"x":"?","y":2},"tags":[3,"a"],"new":4.0}
//	row     id=1  at={x:null}  tags=[3,null]  rest={"at":{"x":"?","y":2},"tags":[3,"a"],"new":4.0}
//
// A misfit is a value that its column cannot hold. It leaves a null in the innermost place that may have one. If there
// is no such place, the record is bad.
type Rest struct {
	// Column is the top-level string or variant column that takes the object. It is empty if there is none.
	Column string
	// Firm lists the ids of optional fields in which a null must not stand for a misfit.
	Firm []int
	// Barred means that the load could not take a rest column.
	Barred bool
}

// rest gathers the object of one record.
type rest struct {
	Rest
	column *Column
	// curable reports whether a survey may cure a fault, which is then returned instead of diverted.
	curable func(*Error) bool
	text    []byte
	// used is set if the last record had a rest. The next one then probably has one too.
	used bool
	// misfits has the paths of the columns that have had a misfit, and "" for a field that the schema lacks.
	misfits []string
}

// Divert gives an empty builder a rest column, which must be one of those that it builds.
func (b *Builder) Divert(to Rest, curable func(*Error) bool) {
	c := b.root.children[b.root.members.exact[to.Column]]
	c.field.WriteDefault, c.fallback, c.hint = nil, nil, Hint{}
	b.root.findEager()
	b.rest = &rest{Rest: to, column: c, curable: curable}
}

// Diverts reports whether the builder has a rest column.
func (b *Builder) Diverts() bool { return b.rest != nil }

// IsRest reports whether a column is the rest column. A field of the input that has its name is one that the schema lacks.
func (b *Builder) IsRest(c *Column) bool { return b.rest != nil && c == b.rest.column }

// Misfits returns the columns that have had a misfit since the last call, and "" if a field had no column.
func (b *Builder) Misfits() (paths []string) {
	if b.rest != nil {
		paths, b.rest.misfits = b.rest.misfits, nil
	}
	return paths
}

// IsMisfit reports whether a rest column could take the value that a fault is about.
func (b *Builder) IsMisfit(fault *Error) bool {
	if errors.Is(fault.Err, ErrUnknown) {
		return true
	}
	return fault.Value != nil && fault.Column != "" && !errors.Is(fault.Err, errUTF8) &&
		!slices.ContainsFunc(b.wanted, func(c *Column) bool { return c.path == fault.Column && (c.field.Required || c.constant) })
}

// appendJSON is Builder.AppendJSON with a rest column. Most records fit, so it tries the ordinary way first unless the
// last record had a rest. begin, if set, has supplied some columns of the row, and is called again if the row is
// started over.
func (r *rest) appendJSON(root *Column, s *jsonscan.Scanner, begin func() *Error) *Error {
	if !r.used {
		start, rows := *s, root.n
		if fault := root.appendObject(s); s.Err != nil || fault == nil && r.column.n <= rows {
			return nil
		}
		root.truncate(rows)
		if *s = start; begin != nil {
			_ = begin() // It has succeeded for this row.
		}
	}
	r.text = r.text[:0]
	if fault := r.object(root, s); fault != nil || s.Err != nil {
		return fault
	}
	return r.store(root.n - 1)
}

// store gives a row the gathered object, if there is one.
func (r *rest) store(row int) *Error {
	c := r.column
	if c.level != nil {
		return &Error{Column: c.path, Err: errors.New("a directory of the input has the name of the rest column; give that column another name")}
	}
	if r.used = len(r.text) > 0; !r.used {
		return nil
	}
	c.voidTo(row)
	if c.AppendText(r.text) == nil {
		return nil
	}
	// A variant cannot hold a repeated key or every number, so it gets such an object as a string.
	c.truncate(row)
	return c.AppendText(jsonscan.AppendString(nil, r.text))
}

// object is Column.appendObject that adds to the text an object of what the struct cannot hold, if there is any.
func (r *rest) object(c *Column, s *jsonscan.Scanner) *Error {
	start := len(r.text)
	for more := s.Enter(); more; more = s.More('}') {
		s.Peek()
		from, mark := s.Pos, len(r.text)
		written := s.Key()
		key, i, err := c.members.findKey(written)
		if s.Err != nil {
			return nil
		}
		if r.text = append(r.text, ','); bytes.Equal(key, written) {
			r.text = append(r.text, s.Buf[from:s.Pos]...)
		} else {
			r.text = append(jsonscan.AppendString(r.text, key), ':')
		}
		named := len(r.text)
		var fault *Error
		switch {
		case err != nil:
			fault = r.stray(c.unknown(string(key), err), s)
		case i < 0 || c.children[i] == nil, c.children[i] == r.column && s.Peek() == 'n':
			s.Value()
		case c.children[i].constant:
			fault = c.children[i].confirmJSON(s)
		case c.children[i] == r.column:
			fault = r.stray(nil, s)
		case c.children[i].n <= c.n:
			c.children[i].voidTo(c.n)
			fault = r.value(c.children[i], s)
		case r.firm(c.children[i]):
			fault = &Error{Column: c.children[i].path, Value: bytes.Clone(s.Value()), Err: errTwice}
		default:
			fault = r.stray(&Error{Column: c.children[i].path, Err: errTwice, Surprise: c.children[i].hint.Inferred}, s)
		}
		if fault != nil {
			return fault
		}
		if len(r.text) == named {
			r.text = r.text[:mark]
		}
	}
	r.enclose(start)
	return c.endStruct()
}

// enclose makes an object of the members from start on, each of which follows a comma.
func (r *rest) enclose(start int) {
	if len(r.text) > start {
		r.text[start] = '{'
		r.text = append(r.text, '}')
	}
}

// stray takes the value of a member that has no column. fault, which may be nil, says why.
func (r *rest) stray(fault *Error, s *jsonscan.Scanner) *Error {
	if fault != nil && r.curable(fault) {
		return fault
	}
	r.note("")
	r.text = append(r.text, s.Value()...)
	return nil
}

// value is Column.appendJSON that adds to the text what the column cannot hold. A list or a map goes there whole.
func (r *rest) value(c *Column, s *jsonscan.Scanner) (fault *Error) {
	start, n, mark := *s, c.n, len(r.text)
	switch next := s.Peek(); {
	case next == '{' && c.kind == structKind && c.variant == nil:
		if fault = r.object(c, s); fault == nil {
			return nil
		}
	case next == '[' && c.kind == listKind, next == '{' && c.kind == mapKind:
		fault = r.elements(c, s, next+2)
	default:
		fault = c.appendJSON(s)
	}
	if s.Err != nil || fault == nil && len(r.text) == mark {
		return nil
	}
	if fault != nil && !r.void(c, n, fault) {
		return fault
	}
	*s = start
	r.text = append(r.text[:mark], s.Value()...)
	return nil
}

func (r *rest) elements(c *Column, s *jsonscan.Scanner, closer byte) *Error {
	for more := s.Enter(); more; more = s.More(closer) {
		if c.kind == mapKind {
			if fault := c.children[0].AppendText(s.Key()); fault != nil {
				return fault
			}
		}
		if fault := r.value(c.children[len(c.children)-1], s); fault != nil {
			return fault
		}
	}
	return c.endList()
}

func (r *rest) firm(c *Column) bool { return c.field.Required || slices.Contains(r.Firm, c.field.ID) }

// void puts a null in the place of value n of a column, which had a fault, and reports whether it may.
func (r *rest) void(c *Column, n int, fault *Error) bool {
	if r.firm(c) || r.curable(fault) {
		return false
	}
	c.truncate(n)
	c.voidTo(n + 1)
	r.note(c.path)
	return true
}

func (r *rest) note(path string) {
	const most = 8
	if len(r.misfits) < most && !slices.Contains(r.misfits, path) {
		r.misfits = append(r.misfits, path)
	}
}

// StartRest starts the rest of a record of text fields, which SetAside adds to and EndRest ends.
func (b *Builder) StartRest() { b.rest.text = b.rest.text[:0] }

// SetAside puts a field into the rest as a string. c is the column that refused the field with fault, or nil if the
// field has no column. It returns a fault if the rest cannot save the record.
func (b *Builder) SetAside(name string, text []byte, c *Column, fault *Error) *Error {
	r := b.rest
	if c == nil {
		if fault != nil && r.curable(fault) {
			return fault
		}
		if fault := r.column.CheckText(text); fault != nil {
			fault.Column = name
			return fault
		}
		r.note("")
	} else if errors.Is(fault.Err, errUTF8) || errors.Is(fault.Err, literal.ErrAmbiguous) || !r.void(c, b.root.n, fault) {
		return fault // Bad UTF-8 and an ambiguity are faults of the whole file.
	}
	r.text = jsonscan.AppendString(append(jsonscan.AppendString(append(r.text, ','), []byte(name)), ':'), text)
	return nil
}

// EndRest stores the rest of the row that EndRows is about to close.
func (b *Builder) EndRest() *Error {
	b.rest.enclose(0)
	return b.rest.store(b.root.n)
}
