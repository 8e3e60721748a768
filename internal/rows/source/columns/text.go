package columns

import (
	"bytes"
	"encoding/hex"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// AppendText adds the value that b spells; a nested one is spelled in JSON. b must be valid UTF-8.
// Text that is empty or blank is null in a column that could not hold it.
func (c *Column) AppendText(b []byte) *Error {
	switch c.kind {
	case schema.String:
		if c.hint.Expects == nil {
			c.appendBytes(b)
			return nil
		}
	case schema.Long:
		if v, ok := literal.Int(b); ok {
			c.append64(v)
			return nil
		}
	case schema.Double:
		if v, ok := literal.Float(b, c.mark); ok {
			c.append64(int64(math.Float64bits(v)))
			return nil
		}
	case schema.Int:
		if v, ok := literal.Int(b); ok && v == int64(int32(v)) {
			c.append32(int32(v))
			return nil
		}
	case schema.Timestamp, schema.TimestampNs, schema.Date:
		var m literal.Moment
		if m.Read(b, &c.hint.Style) == nil && c.expects(m.Kinds()) && c.appendMoment(&m) == nil {
			return nil
		}
	default:
	}
	return c.appendUnusual(b)
}

func (c *Column) appendUnusual(b []byte) *Error {
	text := literal.Trim(b)
	if len(text) == 0 && c.kind != schema.String && c.kind != schema.Binary {
		return c.AppendNull()
	}
	if c.variant != nil {
		return c.appendVariantText(b)
	}
	if c.hint.Expects != nil && len(text) > 0 {
		if err := c.check(b, literal.Classify(b, c.given)); err != nil {
			return err
		}
	}
	if c.kind < 0 {
		return c.appendJSONText(b)
	}
	if c.kind == schema.String {
		text = b
	}
	if err := c.parse(text, &c.hint.Style); err != nil {
		return c.refuse(b, err)
	}
	return nil
}

func (c *Column) expects(k literal.Kinds) bool {
	return c.hint.Expects == nil || k&^c.hint.Seen == 0 || c.hint.Expects(k)
}

// check refuses a value that would have changed the column's type or style, had the sample held it.
func (c *Column) check(b []byte, k literal.Kinds) *Error {
	if c.expects(k) {
		if c.kind == schema.String && k&literal.Text != 0 {
			c.hint.Expects = nil
		}
		return nil
	}
	err := errs.New("it has another decimal separator than the first rows: pass {InputOptions.DecimalSeparator}")
	if c.hint.Inferred {
		err = errs.Errorf("the first rows made this column %s: give its type with {Schema}", schema.TypeName(c.field.Type))
	}
	return &Error{Column: c.path, Value: bytes.Clone(b), Err: err, Surprise: true}
}

// parse adds a primitive value in any spelling that style allows.
func (c *Column) parse(b []byte, style *literal.Style) error {
	switch c.kind {
	case schema.String:
		c.appendBytes(b)
	case schema.Boolean:
		v, ok := literal.Bool(b)
		if !ok {
			return literal.ErrSyntax
		}
		c.appendBool(v)
	case schema.Int, schema.Long, schema.Float, schema.Double, schema.Decimal:
		return c.parseNumber(b, style)
	case schema.Date, schema.Timestamp, schema.TimestampNs:
		var m literal.Moment
		if err := m.Read(b, style); err != nil {
			return err
		}
		return c.appendMoment(&m)
	case schema.Time:
		v, err := literal.TimeOfDay(b, style)
		if err != nil {
			return err
		}
		c.append64(v)
	case schema.UUID:
		id, err := uuid.ParseBytes(b)
		if err != nil || len(b) == 38 && (b[0] != '{' || b[37] != '}') {
			return literal.ErrSyntax
		}
		c.appendValue(id[:])
	case schema.Fixed, schema.Binary, schema.Other:
		return c.parseHex(b)
	default:
		return literal.ErrSyntax
	}
	return nil
}

func (c *Column) parseNumber(b []byte, style *literal.Style) error {
	var n literal.Number
	if err := n.Read(b, style); err != nil {
		if v, ok := literal.NonFinite(b); ok && c.kind.Floating() {
			c.appendFloat(v)
			return nil
		}
		return err
	}
	// The values in a path are padded so that directories sort.
	if !c.byValue && !c.constant {
		if err := n.CheckKept(c.kind, style); err != nil {
			return errs.Errorf("%w; load it into a string column, or pass {InputOptions.ByValue} %s if it is just a number", err, syntax.Quote(c.path))
		}
	}
	switch c.kind {
	case schema.Decimal:
		t := c.field.Type.(iceberg.DecimalType)
		v, err := n.Decimal(t.Precision(), t.Scale())
		if err == nil {
			c.appendDecimal(v)
		}
		return err
	case schema.Float, schema.Double:
		v, err := n.Float(8 * c.width)
		if err == nil {
			c.appendFloat(v)
		}
		return err
	default:
		v, err := n.Int()
		if err != nil {
			return err
		}
		return c.appendInt(v)
	}
}

func (c *Column) appendMoment(m *literal.Moment) (err error) {
	if c.kind != schema.TimestampNs {
		m.Truncate(&c.hint.Style)
	}
	var v int64
	switch {
	case c.kind == schema.Date:
		days, err := m.Date()
		if err == nil {
			c.append32(days)
		}
		return err
	case c.zoned:
		v, err = m.Instant(c.kind.PerSecond(), c.hint.Style.Zone)
	default:
		v, err = m.Local(c.kind.PerSecond())
	}
	if err == nil {
		c.append64(v)
	}
	return err
}

func (c *Column) parseHex(b []byte) error {
	if len(b) >= 2 && (b[0] == '0' || b[0] == '\\') && b[1] == 'x' {
		b = b[2:]
	}
	data, err := hex.AppendDecode(c.data, b)
	if err != nil || c.kind == schema.Fixed && len(b) != 2*c.width {
		return literal.ErrSyntax
	}
	if c.kind == schema.Other {
		if err := c.checkOpaque(data[len(c.data):]); err != nil {
			return err
		}
	}
	if c.data = data; c.kind == schema.Fixed {
		c.n++
	} else {
		c.appendBytes(nil)
	}
	return nil
}

func (c *Column) appendJSONText(b []byte) *Error {
	var s jsonscan.Scanner
	s.Reset(b, 0)
	if next := s.Peek(); next != '{' && next != '[' && next != 'n' {
		return c.refuse(b, literal.ErrSyntax)
	}
	err := c.appendJSON(&s)
	if err == nil && !s.AtEnd() {
		s.Expected("the end of the field")
	}
	if s.Err != nil {
		return c.refuse(b, s.Err)
	}
	return err
}

// CheckText refuses text that is not UTF-8.
func (c *Column) CheckText(b []byte) *Error {
	if utf8.Valid(b) {
		return nil
	}
	return c.refuse(b, errs.Errorf("%w; if the file has another encoding, name it with {InputOptions.Encoding}", errUTF8))
}

// advice says what to do about text that is no value of the column's type.
func (c *Column) advice(b []byte) string {
	switch word := string(literal.Trim(b)); {
	case literal.MayMeanNull([]byte(word)) || strings.EqualFold(word, "nan"):
		return errs.Sprintf("; if it means null, pass {InputOptions.Null} '%s'", word)
	case c.kind == schema.Date || c.kind == schema.Timestamp || c.kind == schema.TimestampNs:
		return errs.Spell("; if it is spelled another way, describe that with {InputOptions.DateFormat}")
	case c.kind == schema.Binary || c.kind == schema.Fixed:
		return "; write bytes as hexadecimal digits"
	case schema.IsSpatial(c.field.Type):
		return "; write its well-known binary (WKB) as hexadecimal digits"
	case schema.IsUnknown(c.field.Type):
		return ", which holds only nulls"
	case c.kind < 0:
		return "; write it as JSON"
	}
	return ""
}

// Path is the column's name, after those of the columns around it.
func (c *Column) Path() string { return c.path }

// IsString reports whether any text is a value of the column.
func (c *Column) IsString() bool { return c.kind == schema.String }
