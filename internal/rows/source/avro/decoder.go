package avro

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// writer is a schema that messages were written with. It does not change.
type writer struct {
	id schemaID
	// err says why the schema cannot be used.
	err error
	// root is nil for a JSON Schema, whose values are JSON already.
	root *node
	// fields are the columns of a plain record. wrapped is set if the values are no records, and so are one column.
	fields  []iceberg.NestedField
	wrapped bool
	// envelope starts a value in Kafka Connect's JSON.
	envelope []byte
}

// wrapper is the column of values that are no records.
const wrapper = "value"

func newWriter(id schemaID, texts []string) *writer {
	root, err := parse(texts)
	if err != nil {
		return &writer{id: id, err: errs.Invalid("%s is not an Avro schema that Nilas can read: %w", id, err)}
	}
	w := &writer{id: id, root: root, fields: root.structFields()}
	if w.wrapped = len(root.value().members) == 0 || root.value().connect != nil; w.wrapped {
		w.fields = []iceberg.NestedField{{Name: wrapper, Type: root.iceberg()}}
	} else if record := root.value(); record.kind == recordKind {
		for i, m := range record.members {
			w.fields[i].InitialDefault = defaultOf(m)
		}
	}
	w.envelope = slices.Concat([]byte(`{"schema":`), root.eventSchema(), []byte(`,"payload":`))
	return w
}

// reader is what the two decoders share. Its results last until the next message.
type reader struct {
	registry *Registry
	// limit is the longest JSON of one message.
	limit      int
	transcoder transcoder
	key, value []byte
	// last is the schema of the latest value.
	last *writer
}

var errNotFramed = errors.New("it neither starts with the id of a schema, as Confluent's wire format does, nor is it JSON")

// open returns the schema of a part of a message, and its bytes. Without an Avro schema, those are to be read as JSON.
func (d *reader) open(p part, m *message.Message) (*writer, []byte, error) {
	id, body, named := p.locate(m)
	switch {
	case !named && p == key:
		return nil, m.Key, nil
	case !named:
		if text := bytes.TrimSpace(m.Value); len(text) > 0 && text[0] != '{' && string(text) != "null" {
			return nil, nil, errNotFramed
		}
		return nil, m.Value, nil
	}
	w := d.last
	if w == nil || w.id != id {
		if w = d.registry.writer(id); w == nil {
			return nil, nil, fmt.Errorf("%s has no %s", d.registry.name, id)
		} else if p == value {
			d.last = w
		}
	}
	if w.root == nil {
		return nil, body, w.err
	}
	return w, body, nil
}

// transcode returns a value as JSON. If start is not empty, the value follows that text, and a brace closes it.
func (d *reader) transcode(buffer *[]byte, start []byte, w *writer, body []byte) (text []byte, err error) {
	if *buffer, err = d.transcoder.append(append((*buffer)[:0], start...), w.root, body, d.limit); err != nil {
		return nil, fmt.Errorf("it is not Avro of %s: %w", w.id, err)
	}
	if len(start) > 0 {
		*buffer = append(*buffer, '}')
	}
	return *buffer, nil
}

// Rows returns a decoder of plain records, which hands them to one that reads JSON. The JSON of a message may take limit bytes.
// allKeys is set if inner looks at every key.
func (r *Registry) Rows(inner message.Decoder, renaming columns.Renaming, limit int, allKeys bool) message.Decoder {
	return &rows{reader: reader{registry: r, limit: limit}, inner: inner, renaming: renaming, allKeys: allKeys}
}

type rows struct {
	reader
	inner    message.Decoder
	renaming columns.Renaming
	// noted lists the schemas whose columns have been declared.
	noted []*writer
	// keyed is nil until the first Append, and then says whether a column takes the message's key.
	keyed   *bool
	allKeys bool
}

var wrapperStart = []byte(`{"` + wrapper + `":`)

func (d *rows) row(w *writer, body []byte) ([]byte, error) {
	if w.wrapped {
		return d.transcode(&d.value, wrapperStart, w, body)
	}
	text, err := d.transcode(&d.value, nil, w, body)
	if string(text) == "null" {
		text = nil
	}
	return text, err
}

func (d *rows) Note(m *message.Message, r *infer.Reader, shape *infer.Shape) {
	switch w, body, err := d.open(value, m); {
	case err != nil:
	case w == nil:
		m.Value = body
		d.inner.Note(m, r, shape)
	case !slices.Contains(d.noted, w):
		if _, err := d.row(w, body); err == nil { // A damaged message may name any schema.
			d.noted = append(d.noted, w)
			fields := columns.Renamed(d.renaming, w.fields, func(f *iceberg.NestedField) *string { return &f.Name })
			r.DeclareVersion(shape, &iceberg.StructType{FieldList: fields})
		}
	}
}

func (d *rows) Append(m *message.Message, to *columns.Builder, r *format.Record) {
	w, body, err := d.open(value, m)
	if w != nil {
		body, err = d.row(w, body)
	}
	if err != nil {
		r.Fault = &columns.Error{Err: err}
		return
	}
	if d.keyed == nil {
		_, err := columns.NewNames(to.Fields()).Find("__key")
		d.keyed = new(err == nil)
	}
	if *d.keyed || d.allKeys || body == nil {
		m.Key = d.plainKey(m)
	}
	m.Value, r.Text = body, body
	d.inner.Append(m, to, r)
}

// plainKey returns a key as JSON or, if it is a string, as its text. Any bytes may be a key, so one that is no Avro stays as it is.
func (d *rows) plainKey(m *message.Message) []byte {
	w, text, err := d.open(key, m)
	if w != nil {
		text, err = d.transcode(&d.key, nil, w, text)
	}
	var s jsonscan.Scanner
	switch s.Reset(text, 0); {
	case err != nil:
		return m.Key
	case w != nil && s.Peek() == '"':
		return s.String()
	case w != nil && s.Peek() == 'n':
		return nil
	}
	return text
}

// Events turns change events into what Kafka Connect's JSON converter writes. It is not safe for concurrent use.
type Events struct{ reader }

// Events returns a converter that gives the JSON of a key or a value at most limit bytes. A nil registry converts nothing.
func (r *Registry) Events(limit int) *Events {
	return &Events{reader{registry: r, limit: limit, transcoder: transcoder{connect: true}}}
}

// JSON returns the key and the value of a message, which last until the next call.
func (d *Events) JSON(m *message.Message) (keyText, valueText []byte, err error) {
	if d.registry == nil {
		return m.Key, m.Value, nil
	}
	if valueText, err = d.convert(value, m, &d.value); err != nil {
		return nil, nil, err
	}
	if keyText, err = d.convert(key, m, &d.key); err != nil {
		return nil, nil, fmt.Errorf("the message's key: %w", err)
	}
	return keyText, valueText, nil
}

func (d *Events) convert(p part, m *message.Message, buffer *[]byte) ([]byte, error) {
	w, body, err := d.open(p, m)
	if w == nil {
		return body, err
	}
	return d.transcode(buffer, w.envelope, w, body)
}

// Into returns a decoder that hands the events to one that reads JSON.
func (d *Events) Into(inner message.Decoder) message.Decoder { return &eventDecoder{d, inner} }

type eventDecoder struct {
	*Events
	inner message.Decoder
}

func (d *eventDecoder) Note(m *message.Message, r *infer.Reader, shape *infer.Shape) {
	var err error
	if m.Key, m.Value, err = d.JSON(m); err == nil {
		d.inner.Note(m, r, shape)
	}
}

func (d *eventDecoder) Append(m *message.Message, to *columns.Builder, r *format.Record) {
	var err error
	if m.Key, m.Value, err = d.JSON(m); err != nil {
		r.Fault = &columns.Error{Err: err}
		return
	}
	r.Text = m.Value
	d.inner.Append(m, to, r)
}
