// Package debezium turns Debezium's change events, as Kafka Connect's JSON converter writes them, into rows of plain
// JSON. An event may come with its schema, and either may come inside the message that kcat -J prints:
//
//	{"offset":7,"key":"…","payload":"{\"schema\":{…},\"payload\":{\"op\":\"u\",\"after\":{\"id\":1,\"day\":19723},…}}"}
//
// For a table (id, day, __offset) that is the row {"id":1,"day":"2024-01-01","__offset":7,"__op":"u"}.
package debezium

import (
	"bytes"
	"fmt"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// member is a name in an object and the text of its value.
type member struct{ name, value []byte }

// object is the members of a JSON object, in order.
type object []member

// parse fills o from valid JSON, and reports whether that is an object.
func (o *object) parse(text []byte) bool {
	var s jsonscan.Scanner
	s.Reset(text, 0)
	*o = scanMembers((*o)[:0], &s, func([]byte) []byte { return s.Value() })
	return s.Err == nil && s.AtEnd()
}

// scanMembers adds the members of the object that comes next. value consumes the value of a name.
func scanMembers(o object, s *jsonscan.Scanner, value func(name []byte) []byte) object {
	if s.Peek() != '{' {
		s.Err = errNoObject
		return o
	}
	for more := s.Enter(); more; more = s.More('}') {
		s.Peek()
		start := s.Pos
		name := s.Key()
		if len(name) > 0 && &name[0] != &s.Buf[start+1] {
			name = bytes.Clone(name) // It had an escape, and is in the scanner's scratch space.
		}
		o = append(o, member{name, value(name)})
	}
	return o
}

var errNoObject = errs.New("the message is not a JSON object; the connector must use Kafka Connect's JsonConverter, " +
	"or else Avro from a kafka:// source with {Options.Config} schema.registry.url=URL")

// find returns nil for a member that is missing.
func (o object) find(name string) []byte {
	for _, m := range o {
		if string(m.name) == name {
			return m.value
		}
	}
	return nil
}

var null = []byte("null")

func isNull(value []byte) bool { return len(value) == 0 || string(value) == "null" }

// unquote returns the value of a JSON string.
func unquote(value []byte) (text []byte, ok bool) {
	var s jsonscan.Scanner
	if s.Reset(value, 0); s.Peek() != '"' {
		return nil, false
	}
	return s.String(), true
}

// message is a key or a value, taken out of its wrappings.
type message struct {
	schema []byte
	// body is empty for a tombstone.
	body object
	// outer is the members of what carried it, such as Kafka's offset and key.
	outer object
	// carrier, if set, is an object with the first of those members, which came beside the text.
	carrier []byte

	scanner jsonscan.Scanner
	// unquoted holds the text of each wrapping that came in a string.
	unquoted []byte
	// parts are the first few objects that were taken apart in passing, so that each text is scanned once.
	parts [6]part
	taken int
}

// part is the text of an object, and its members.
type part struct {
	text    []byte
	members object
}

// parse is object.parse for the message or a part of it. Its text need not be valid.
func (m *message) parse(o *object, text []byte) bool {
	for _, p := range m.parts[:m.taken] {
		if len(text) > 0 && len(p.text) == len(text) && &p.text[0] == &text[0] {
			*o = append((*o)[:0], p.members...)
			return true
		}
	}
	s := &m.scanner
	s.Reset(text, 0)
	*o = scanMembers((*o)[:0], s, m.value)
	return s.Err == nil && s.AtEnd()
}

// value consumes the value of a member. If that is an object that is likely to be asked for, it is kept in parts.
func (m *message) value(name []byte) []byte {
	s := &m.scanner
	switch string(name) {
	case "payload", "before", "after", "source":
		if s.Peek() == '{' && m.taken < len(m.parts) {
			p, start := &m.parts[m.taken], s.Pos
			m.taken++
			p.members = scanMembers(p.members[:0], s, m.value)
			p.text = s.Buf[start:s.Pos]
			return p.text
		}
	}
	return s.Member(name)
}

var errNoEvent = errs.New(`it is not a Debezium change event, which has an "op" beside "before" and "after"; a flattened event is plain JSON, and takes {UpsertOptions.OpColumn}`)

// unwrap fills m, and reports whether there is a body. isBody tells it from a wrapping.
func (m *message) unwrap(text []byte, isBody func(object) bool) (bool, error) {
	m.schema, m.outer, m.unquoted, m.taken, m.scanner.Envelopes = nil, m.outer[:0], m.unquoted[:0], 0, true
	if m.carrier != nil {
		m.parse(&m.outer, m.carrier)
	}
	for {
		if m.scanner.Reset(text, 0); m.scanner.Peek() == '"' {
			start := len(m.unquoted)
			m.unquoted = m.scanner.AppendQuoted(m.unquoted)
			text = m.unquoted[start:]
		}
		text = bytes.Trim(text, " \t\r\n")
		if isNull(text) {
			m.body = m.body[:0]
			return false, nil
		}
		if !m.parse(&m.body, text) {
			return false, errNoObject
		}
		if isBody(m.body) {
			return true, nil
		}
		if text = m.body.find("payload"); text == nil {
			return false, errNoEvent
		}
		if problem, _ := unquote(m.body.find("payload_error")); problem != nil {
			return false, fmt.Errorf("kcat could not decode the message: %s", problem)
		}
		if schema := m.body.find("schema"); !isNull(schema) {
			m.schema = schema
		}
		m.outer = append(m.outer, m.body...)
	}
}

func isEnvelope(o object) bool { return o.find("op") != nil }

func isKey(o object) bool { return len(o) != 2 || o.find("schema") == nil || o.find("payload") == nil }
