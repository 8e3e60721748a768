package columns

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema/variant"
)

// A variant's Column is a struct of the two byte strings of the encoding, and has a variantEncoder.

// variantEncoder turns JSON into variants.
type variantEncoder struct {
	variant.Builder
	keys     variant.Keys
	metadata []byte
	// normalizer sorts the keys of other writers' variants.
	normalizer variant.Normalizer
}

// admit checks another writer's variant, and returns it as the format asks: with the keys of each object in order.
func (e *variantEncoder) admit(metadata, value []byte) (_, _ []byte, _ error) {
	keys, value, err := variant.Check(metadata, value)
	if err == nil && keys.Disordered {
		return e.normalizer.Normal(metadata, value)
	}
	return metadata, value, err
}

// appendVariantJSON consumes any JSON value. A fault of syntax is left in the scanner, and outranks the result.
func (c *Column) appendVariantJSON(s *jsonscan.Scanner) *Error {
	e := c.variant
	e.Reset(e.Bytes[:0])
	e.keys.Reset()
	s.Peek()
	start := s.Pos
	if err := e.add(s); err != nil || s.Err != nil {
		return c.refuse(s.Buf[start:s.Pos], errors.Join(err, s.Err))
	}
	e.metadata = e.keys.AppendMetadata(e.metadata[:0])
	return c.appendVariant(e.metadata, e.Bytes)
}

// appendVariantText adds the value of a whole JSON text, in which null is the variant's own null.
func (c *Column) appendVariantText(b []byte) *Error {
	var s jsonscan.Scanner
	s.Reset(b, 0)
	err := c.appendVariantJSON(&s)
	if err == nil && !s.AtEnd() {
		s.Expected("the end of the field")
	}
	if s.Err != nil {
		return c.refuse(b, fmt.Errorf("%w; a variant is written as JSON, so text needs double quotes", s.Err))
	}
	return err
}

func (c *Column) appendVariant(metadata, value []byte) *Error {
	for i, b := range [][]byte{metadata, value} {
		if err := c.children[i].castBytes(b); err != nil {
			return c.refuse(nil, err)
		}
	}
	c.n++
	return nil
}

func (e *variantEncoder) add(s *jsonscan.Scanner) error {
	switch s.Peek() {
	case '"':
		e.Primitive(variant.String, s.String())
	case '{':
		object := e.Begin()
		for more := s.Enter(); more; more = s.More('}') {
			key, id := e.keys.Add(s.Key())
			start := len(e.Bytes)
			if err := e.add(s); err != nil {
				return err
			}
			e.Member(start, key, id)
		}
		return e.EndObject(object)
	case '[':
		list := e.Begin()
		for more := s.Enter(); more; more = s.More(']') {
			start := len(e.Bytes)
			if err := e.add(s); err != nil {
				return err
			}
			e.Member(start, nil, 0)
		}
		e.EndArray(list)
	default:
		switch text := s.Value(); {
		case s.Err != nil:
		case text[0] == 'n':
			e.Primitive(variant.Null, nil)
		case text[0] == 't':
			e.Primitive(variant.True, nil)
		case text[0] == 'f':
			e.Primitive(variant.False, nil)
		default:
			return e.addNumber(text)
		}
	}
	return nil
}

// addNumber keeps every digit of a JSON number. As in Spark, one without an exponent is an integer or a decimal, and one
// with an exponent a double. Where that would lose digits, the other of the two is tried.
func (e *variantEncoder) addNumber(text []byte) error {
	if n, ok := literal.Int(text); ok {
		e.Int(n)
		return nil
	}
	if f, ok := literal.NonFinite(text); ok {
		e.Double(f)
		return nil
	}
	var n literal.Number
	if n.Read(text, &literal.Plain) == nil {
		_, fraction, _ := bytes.Cut(text, []byte("."))
		negative := text[0] == '-'
		if !bytes.ContainsAny(text, "eE") && e.addExact(&n, len(fraction), negative) {
			return nil
		}
		if f, same := n.Double(); same {
			e.Double(f)
			return nil
		}
		if e.addExact(&n, 0, negative) {
			return nil
		}
	}
	return fmt.Errorf("neither a decimal of %d digits nor a double holds all of the number %.60s; write it as a string", variant.MaxDigits, text)
}

// addExact reports whether an integer or a decimal holds a number, and adds that. Neither has a negative zero.
func (e *variantEncoder) addExact(n *literal.Number, leastScale int, negative bool) bool {
	precision, scale := n.Digits(leastScale)
	if precision > variant.MaxDigits {
		return false
	}
	unscaled, err := n.Decimal(precision, scale)
	switch low := int64(unscaled.LowBits()); {
	case err != nil || negative && unscaled.Sign() == 0:
		return false
	case scale == 0 && unscaled.HighBits() == low>>63:
		e.Int(low)
	default:
		e.Decimal(unscaled, precision, scale)
	}
	return true
}

// castVariant adds value i of an array of variants, of their storage, of JSON texts, or of plain values. It is not null.
func (c *Column) castVariant(arr arrow.Array, i int) *Error {
	switch a := arr.(type) {
	case *array.Struct:
		metadata, value, err := variantAt(a, i)
		if err == nil {
			metadata, value, err = c.variant.admit(metadata, value)
		}
		if err == nil {
			return c.appendVariant(metadata, value)
		} else if !errors.Is(err, errCast) {
			return &Error{Column: c.path, Err: err}
		}
	case interface{ Value(int) string }:
		text := a.Value(i)
		b := unsafe.Slice(unsafe.StringData(text), len(text))
		if !utf8.Valid(b) {
			return c.refuse(b, errUTF8)
		}
		return c.AppendText(b)
	}
	return c.appendVariantArrow(arr, i)
}

// variantAt returns the encoding of row i of a variant's storage. It fails with errCast for any other struct.
func variantAt(storage *array.Struct, i int) (metadata, value []byte, err error) {
	t := storage.DataType().(*arrow.StructType)
	bytesOf := func(name string) ([]byte, bool) {
		at, ok := t.FieldIdx(name)
		if !ok {
			return nil, false
		}
		values, ok := storage.Field(at).(interface{ Value(int) []byte })
		if !ok || storage.Field(at).IsNull(i) {
			return nil, false
		}
		return values.Value(i), true
	}
	metadata, hasMetadata := bytesOf("metadata")
	if value, ok := bytesOf("value"); ok && hasMetadata && t.NumFields() == 2 {
		return metadata, value, nil
	}
	shredded, err := extensions.NewVariantType(t)
	if err != nil {
		return nil, nil, errCast
	}
	defer func() {
		if fault := recover(); fault != nil { // arrow-go panics on some malformed values
			err = fmt.Errorf("it is a malformed variant: %v", fault)
		}
	}()
	v, err := array.NewExtensionArrayWithStorage(shredded, storage).(*extensions.VariantArray).Value(i)
	return v.Metadata().Bytes(), v.Bytes(), err
}
