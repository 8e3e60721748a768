// Package json reads files of JSON objects: one a line, one after another, or in one array. With one object a line, a
// syntax error spoils only its own record. Otherwise it ends the reading, since the next record cannot be found.
package json

import (
	"bytes"
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// Format opens files of JSON. The zero value takes each object for a row.
type Format struct {
	// Messages, if set, returns what turns the records of one block into rows. null may then stand for a record.
	Messages func() Messages
}

// Messages reads records that only carry rows, such as change events. It gives a fault for one that is not valid JSON.
type Messages interface {
	// Note adds what a record shows of the columns to shape.
	Note(record []byte, r *infer.Reader, shape *infer.Shape) *columns.Error
	// Append adds the rows of a record to a builder. fatal means that no later record can be used after the fault.
	Append(record []byte, to *columns.Builder) (fault *columns.Error, fatal bool)
	// Carry gives the next record the members of a valid object, as if the record were that object's payload.
	Carry(carrier []byte)
}

// Starts reports whether text starts as a file of JSON objects does.
func Starts(head []byte) bool {
	head = bytes.TrimSpace(head)
	if len(head) == 0 {
		return false
	}
	rest := bytes.TrimSpace(head[1:])
	return head[0] == '{' && (len(rest) == 0 || rest[0] == '"' || rest[0] == '}') ||
		head[0] == '[' && (len(rest) == 0 || strings.IndexByte("{[]", rest[0]) >= 0)
}

// Open implements format.Format.
func (f Format) Open(_ context.Context, file format.File) (format.Contents, error) {
	head, whole := file.Start.Head()
	for !whole && !jsonscan.ShowsFraming(head) { // A pipe may pause within the first record.
		if err := file.Start.More(); err != nil {
			return format.Contents{}, err
		}
		head, whole = file.Start.Head()
	}
	l := layout{Framing: jsonscan.Detect(head, whole), messages: f.Messages}
	if len(file.Renaming) > 0 && f.Messages == nil {
		l.keys = file.Renaming.For(jsonscan.FirstKeys(head))
	}
	return format.Contents{Layout: l}, nil
}

// layout implements format.Layout.
type layout struct {
	jsonscan.Framing
	keys     columns.Renaming
	messages func() Messages
}

func (l layout) ByLine() bool { return l.Framing == jsonscan.Lines }

func (layout) Footer(b *textio.Block) (int, error) { return len(b.Data), nil }

// cursor walks the records of one block.
type cursor struct {
	jsonscan.Records
	// valid means that the whole block is UTF-8.
	valid, byLine bool
	messages      Messages
	builder       *columns.Builder
}

func (l layout) walk(b *textio.Block) *cursor {
	c := &cursor{valid: utf8.Valid(b.Data), byLine: l.ByLine()}
	if c.Nulls = l.messages != nil; c.Nulls {
		c.messages, c.Envelopes = l.messages(), true
	}
	c.Walk(b.Data, l.Framing, b.First, b.Last)
	return c
}

// pass moves past the current record. It does not check a line that goes to Messages, which scans all of it anyway.
func (c *cursor) pass() {
	if c.messages != nil && c.byLine {
		c.Pos = len(c.Buf)
	} else {
		c.Value()
	}
}

// recheck looks for a fault of syntax in a line that Messages has refused.
func (c *cursor) recheck() {
	if c.byLine {
		c.Redo()
		c.End()
	}
}

func (l layout) Survey(b *textio.Block, r *infer.Reader, shape *infer.Shape) (_ bool, first error) {
	c, unpruned := l.walk(b), 0
	note := func(offset int, err error) {
		if err != nil && first == nil {
			first = &format.LineError{Line: b.LineAt(offset), Err: err}
		}
	}
	var record jsonscan.Scanner
	for c.Records.Next() && len(shape.Fields) <= format.MaxColumns {
		c.pass()
		raw := c.End()
		switch {
		case !c.valid && !utf8.Valid(raw):
			note(c.Start, format.ErrNotUTF8)
		case c.Err != nil:
			note(c.ErrPos, c.Err)
		case c.messages == nil:
			record.Reset(raw, 0)
			r.Renamed(shape, &record, l.keys)
		default:
			if fault := c.messages.Note(raw, r, shape); fault != nil {
				c.recheck()
				note(c.Start, cmp.Or(c.Err, fault.Err))
			}
		}
		if unpruned += len(raw); unpruned > infer.PruneEvery {
			unpruned = 0
			shape.Prune()
		}
	}
	note(c.ErrPos, c.Err)
	return false, first
}

func (l layout) Convert(b *textio.Block, to *columns.Builder) (format.Cursor, *columns.Error) {
	to.SetCommaSeparated(false)
	to.RenameKeys(l.keys)
	c := l.walk(b)
	c.builder = to
	return c, nil
}

const errSpansLines = literal.Ambiguous("this object takes several lines, while those before it have one each: " +
	"write all of them in one way, as 'jq -c' does")

// Next implements format.Cursor.
func (c *cursor) Next(r *format.Record) bool {
	if !c.Records.Next() {
		return c.Err != nil && c.broken(r)
	}
	switch {
	case c.Err != nil:
	case c.messages != nil:
		c.pass()
	default:
		r.Fault = c.builder.AppendJSON(&c.Scanner)
	}
	at := c.Pos
	if r.Fault != nil {
		c.Redo()
	}
	r.Offset, r.Text = c.Start, c.End()
	switch {
	case c.Err != nil && !c.byLine:
		return c.broken(r)
	case !c.valid && !utf8.Valid(r.Text):
		r.Fault = &columns.Error{Err: format.ErrNotUTF8}
	case c.Err != nil:
		r.Fault = c.syntaxFault()
	case r.Fault != nil:
		r.Offset = at
	case c.messages != nil:
		if r.Fault, r.Fatal = c.messages.Append(r.Text, c.builder); r.Fault == nil {
			break
		}
		if c.recheck(); c.Err != nil {
			r.Fault = c.syntaxFault()
		}
	}
	return true
}

func (c *cursor) syntaxFault() *columns.Error {
	if c.SpansLines() {
		return &columns.Error{Err: errSpansLines}
	}
	return &columns.Error{Err: c.Err}
}

// broken describes a fault after which the next record cannot be found.
func (c *cursor) broken(r *format.Record) bool {
	r.Offset, r.Fault, r.Fatal = c.ErrPos, &columns.Error{Err: c.Err}, true
	return true
}
