package columns

import (
	"bytes"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

// appendJSON consumes one value. A fault of syntax is left in the scanner, and outranks the result.
func (c *Column) appendJSON(s *jsonscan.Scanner) *Error {
	switch next := s.Peek(); {
	case next == '"' && c.kind == schema.String && c.hint.Expects == nil && len(c.nullWords) == 0:
		c.appendBytes(s.String())
		return nil
	case c.variant != nil && (next != 'n' || c.field.Required):
		return c.appendVariantJSON(s)
	case next == '"':
		return c.appendJSONString(s.String())
	case next-'0' <= 9 && c.kind == schema.Long:
		text := s.Numeral()
		if v, ok := literal.Int(text); ok {
			s.Pos += len(text)
			c.append64(v)
			return nil
		}
	case next-'0' <= 9 && c.kind == schema.Double:
		text := s.Numeral()
		if v, ok := literal.Float(text, '.'); ok {
			s.Pos += len(text)
			c.append64(int64(math.Float64bits(v)))
			return nil
		}
	case next == 'n':
		s.Value()
		return c.AppendNull()
	case next == '{' && c.kind == structKind:
		return c.appendObject(s)
	case next == '{' && c.kind == mapKind:
		return c.appendEntries(s)
	case next == '[' && c.kind == listKind:
		for more := s.Enter(); more; more = s.More(']') {
			if err := c.children[0].appendJSON(s); err != nil {
				return err
			}
		}
		return c.endList()
	}
	return c.appendBare(s.Value())
}

func (c *Column) appendJSONString(b []byte) *Error {
	if c.nullWord(b) {
		return c.AppendNull()
	}
	if c.takesISODates() {
		if days, ok := literal.ISODate(b); ok {
			c.append32(days)
			return nil
		}
	}
	temporal := c.kind == schema.Date || c.kind == schema.Timestamp
	if c.hint.Expects != nil && c.hint.Inferred && (!temporal || len(literal.Trim(b)) == 0) {
		if err := c.check(b, literal.ClassifyString(b, c.given)); err != nil {
			return err
		}
	}
	if c.kind < 0 && c.hint.Inferred {
		return c.refuse(b, literal.ErrSyntax)
	}
	return c.AppendText(b)
}

func (c *Column) nullWord(b []byte) bool {
	return len(c.nullWords) > 0 && slices.Contains(c.nullWords, string(b))
}

// appendBare adds a number or a boolean. A string column also takes an object or an array, as it is written.
func (c *Column) appendBare(b []byte) *Error {
	switch c.kind {
	case schema.Long:
		if v, ok := literal.Int(b); ok {
			c.append64(v)
			return nil
		}
	case schema.Double:
		if v, ok := literal.Float(b, '.'); ok {
			c.append64(int64(math.Float64bits(v)))
			return nil
		}
	}
	if c.hint.Expects != nil && len(b) > 0 {
		k := literal.Nested
		if b[0] != '{' && b[0] != '[' {
			k = literal.ClassifyBare(b)
		} else if string(literal.Trim(b[1:])) == "}" {
			k = literal.Hollow
		}
		if err := c.check(b, k); err != nil {
			return err
		}
	}
	if c.kind == schema.Binary || c.kind == schema.Fixed || c.kind == schema.UUID || c.kind == schema.Other {
		return c.refuse(b, literal.ErrSyntax)
	}
	style := &literal.Plain
	if c.kind == schema.Date || c.kind == schema.Timestamp || c.kind == schema.TimestampNs {
		style = &c.hint.Style // a pattern such as %Y%m%d
	}
	if err := c.parse(b, style); err != nil {
		return c.refuse(b, err)
	}
	return nil
}

func (c *Column) appendEntries(s *jsonscan.Scanner) *Error {
	for more := s.Enter(); more; more = s.More('}') {
		if err := c.children[0].AppendText(s.Key()); err != nil {
			return err
		}
		if err := c.children[1].appendJSON(s); err != nil {
			return err
		}
	}
	return c.endList()
}

func (c *Column) appendObject(s *jsonscan.Scanner) *Error {
	m, start, skipped := c.members, len(c.children), len(c.children)+1
	for previous, more := start, s.Enter(); more; {
		// Records mostly repeat the order of their keys, so one comparison tends to replace a look-up.
		next := &m.successors[previous]
		if !s.TakeKey(&next.key) {
			from := s.Pos
			if previous != start && !s.More('}') {
				break
			}
			key, i, err := m.findKey(s.Key())
			if s.Err != nil {
				return nil
			}
			if err != nil {
				return c.unknown(string(key), err)
			}
			if i < 0 {
				s.Value()
				previous = skipped
				continue
			}
			next.learn(s.Buf[from:s.Pos], i)
		}
		previous = next.field
		child := c.children[previous]
		var err *Error
		switch {
		case child == nil:
			s.Value()
		case child.constant:
			err = child.confirmJSON(s)
		case child.n == c.n:
			err = child.appendJSON(s)
		case child.n > c.n:
			err = &Error{Column: child.path, Value: bytes.Clone(s.Value()), Err: errTwice, Surprise: child.hint.Inferred}
		default:
			child.voidTo(c.n)
			err = child.appendJSON(s)
		}
		if err != nil {
			return err
		}
	}
	return c.endStruct()
}

// endStruct closes a struct, some of whose fields may not have been mentioned.
func (c *Column) endStruct() *Error {
	for _, child := range c.eager {
		if !child.constant && child.n == c.n {
			if err := child.appendMissing(); err != nil {
				return err
			}
		}
	}
	c.n++
	return nil
}

func (c *Column) unknown(name string, err error) *Error {
	if c.path != "" {
		name = c.path + "." + name
	}
	return &Error{Column: name, Err: err}
}
