package message

import (
	"bytes"
	"cmp"
	"strconv"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/json"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Events returns the decoder of messages whose values are change events in JSON. inner gets a message's other fields as
// kcat -J prints them, so that an event is read in one way whether it comes from a broker or a pipe.
func Events(inner json.Messages) Decoder {
	return &events{inner: inner, scanner: jsonscan.Scanner{Envelopes: true}}
}

type events struct {
	inner   json.Messages
	started bool
	text    []byte
	headers headerWriter
	scanner jsonscan.Scanner
}

func (d *events) Note(m *Message, r *infer.Reader, shape *infer.Shape) {
	if event, fault := d.open(m); fault == nil {
		d.inner.Note(event, r, shape)
	}
}

func (d *events) Append(m *Message, to *columns.Builder, r *format.Record) {
	if !d.started {
		d.started = true
		to.SetCommaSeparated(false)
	}
	if m.Value != nil && isEmpty(m.Value) {
		r.Skipped = skippedEmpty
		return
	}
	var event []byte
	if event, r.Fault = d.open(m); r.Fault != nil {
		return
	}
	if r.Fault, r.Fatal = d.inner.Append(event, to); r.Fault != nil {
		r.Fault = cmp.Or(json.Check(&d.scanner, event), r.Fault) // A fault of syntax is the more telling.
	}
}

var tombstone = []byte("null")

// open readies inner for a message, and returns its event. inner checks the syntax of an object as it reads it. Any other
// text is checked here, lest a broken one pass for a tombstone.
func (d *events) open(m *Message) (event []byte, fault *columns.Error) {
	d.inner.Carry(d.carrier(m))
	if m.Value == nil {
		return tombstone, nil
	}
	if !bytes.HasPrefix(m.Value, []byte("{")) || !utf8.Valid(m.Value) {
		fault = json.Check(&d.scanner, m.Value)
	}
	return m.Value, fault
}

// carrier returns all of a message but its value as a JSON object, or nil for the record of a file.
func (d *events) carrier(m *Message) []byte {
	if m.Topic == "" {
		return nil
	}
	text := jsonscan.AppendString(append(d.text[:0], `{"topic":`...), []byte(m.Topic))
	text = strconv.AppendInt(append(text, `,"partition":`...), int64(m.Number), 10)
	text = strconv.AppendInt(append(text, `,"offset":`...), m.Offset, 10)
	if !m.Time.IsZero() {
		text = strconv.AppendInt(append(text, `,"ts":`...), m.Time.UnixMilli(), 10)
	}
	// Bytes that are not text are replaced, since they must not fail the event. They can be only in the headers, or in
	// a key that is no object.
	text = d.headers.append(append(text, `,"headers":`...), m.Headers, false)
	if bytes.HasPrefix(m.Key, []byte("{")) && json.Check(&d.scanner, m.Key) == nil {
		text = append(append(text, `,"key":`...), m.Key...)
	} else if m.Key != nil {
		text = jsonscan.AppendString(append(text, `,"key":`...), m.Key)
	}
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))
	}
	d.text = append(text, '}')
	return d.text
}
