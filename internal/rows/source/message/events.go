package message

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/json"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Events returns the decoder of messages whose values are change events in JSON. It hands each to inner in the form in
// which kcat -J prints it, so that an event is read in one way whether it comes from a broker or a pipe.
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
	if m.Value == nil || json.Check(&d.scanner, m.Value) == nil {
		d.inner.Note(d.wrap(m), r, shape)
	}
}

func (d *events) Append(m *Message, to *columns.Builder, r *format.Record) {
	if !d.started {
		d.started = true
		to.SetCommaSeparated(false)
	}
	if m.Value != nil {
		if isEmpty(m.Value) {
			r.Skipped = skippedEmpty
			return
		}
		if r.Fault = json.Check(&d.scanner, m.Value); r.Fault != nil {
			return
		}
	}
	r.Fault, r.Fatal = d.inner.Append(d.wrap(m), to)
}

// wrap returns a message whose value is valid JSON, or nil, as one JSON object.
func (d *events) wrap(m *Message) []byte {
	if m.Topic == "" {
		return m.Value
	}
	text := jsonscan.AppendString(append(d.text[:0], `{"topic":`...), []byte(m.Topic))
	text = strconv.AppendInt(append(text, `,"partition":`...), int64(m.Number), 10)
	text = strconv.AppendInt(append(text, `,"offset":`...), m.Offset, 10)
	if !m.Time.IsZero() {
		text = strconv.AppendInt(append(text, `,"ts":`...), m.Time.UnixMilli(), 10)
	}
	// Only a column reads the headers, and a key that is no object. Bytes that are not text must not fail the event.
	text = d.headers.append(append(text, `,"headers":`...), m.Headers, false)
	if bytes.HasPrefix(m.Key, []byte("{")) && json.Check(&d.scanner, m.Key) == nil {
		text = append(append(text, `,"key":`...), m.Key...)
	} else if m.Key != nil {
		text = jsonscan.AppendString(append(text, `,"key":`...), m.Key)
	}
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))
	}
	if text = append(text, `,"payload":`...); m.Value == nil {
		text = append(text, "null"...)
	}
	d.text = append(append(text, m.Value...), '}')
	return d.text
}
