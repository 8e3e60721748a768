package message

import (
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/schema"
)

// The columns that are filled from the message, and not from its value.
const (
	topicColumn     = "__topic"
	partitionColumn = "__partition"
	offsetColumn    = "__offset"
	timeColumn      = "__ts"
	keyColumn       = "__key"
	headersColumn   = "__headers"
)

var columnNames = []string{topicColumn, partitionColumn, offsetColumn, timeColumn, keyColumn, headersColumn}

// IsColumn reports whether a column is filled from the message, and not from its value.
func IsColumn(name string) bool { return slices.Contains(columnNames, columns.Fold(name)) }

// filler fills the columns of a builder for which IsColumn is true.
type filler struct {
	columns []filled
	text    []byte
	headers headerWriter
}

type filled struct {
	*columns.Supplied
	name string
	// binary is set if the column, or the values of its map, take bytes. Text spells those in hex.
	binary bool
}

func newFiller(to *columns.Builder) *filler {
	f := &filler{text: []byte{}}
	for _, name := range columnNames {
		if c := to.Supply(name); c != nil {
			t := c.Type()
			if m, ok := t.(*iceberg.MapType); ok {
				t = m.ValueType
			}
			f.columns = append(f.columns, filled{c, name, schema.KindOf(t) == schema.Binary || schema.KindOf(t) == schema.Fixed})
		}
	}
	return f
}

var errNotText = errors.New("it is not UTF-8 text: make the column binary, or for the headers map<string, binary>")

// fill gives the columns their values for the next row.
func (f *filler) fill(m *Message) *columns.Error {
	for _, c := range f.columns {
		text := f.spell(c, m)
		if !utf8.Valid(text) {
			return &columns.Error{Column: c.name, Value: slices.Clone(text), Err: errNotText}
		}
		if fault := c.Append(text); fault != nil {
			return fault
		}
	}
	return nil
}

// spell returns the value of a column as text, or nil for null.
func (f *filler) spell(c filled, m *Message) []byte {
	switch text := f.text[:0]; c.name {
	case topicColumn:
		f.text = append(text, m.Topic...)
	case partitionColumn:
		f.text = strconv.AppendInt(text, int64(m.Number), 10)
	case offsetColumn:
		f.text = strconv.AppendInt(text, m.Offset, 10)
	case timeColumn:
		if m.Time.IsZero() {
			return nil
		}
		f.text = appendTime(text, m.Time.UTC(), c.Type())
	case keyColumn:
		if m.Key == nil || !c.binary {
			return m.Key
		}
		f.text = hex.AppendEncode(text, m.Key)
	case headersColumn:
		f.text = f.headers.append(text, m.Headers, c.binary)
	}
	return f.text
}

func appendTime(text []byte, at time.Time, t iceberg.Type) []byte {
	switch kind := schema.KindOf(t); {
	case kind == schema.Long:
		return strconv.AppendInt(text, at.UnixMilli(), 10)
	case kind == schema.Date:
		return at.AppendFormat(text, time.DateOnly)
	case kind == schema.String || schema.Zoned(t):
		return at.AppendFormat(text, time.RFC3339Nano)
	}
	return at.AppendFormat(text, "2006-01-02T15:04:05.999")
}

// headerWriter spells headers as a JSON object. Of several with one name the last counts, as in Kafka's own clients.
type headerWriter struct{ last map[string]int }

func (w *headerWriter) append(text []byte, headers []Header, binary bool) []byte {
	if clear(w.last); w.last == nil {
		w.last = map[string]int{}
	}
	for i, h := range headers {
		w.last[h.Key] = i
	}
	text = append(text, '{')
	for i, h := range headers {
		if w.last[h.Key] != i {
			continue
		}
		switch text = append(jsonscan.AppendString(text, []byte(h.Key)), ':'); {
		case h.Value == nil:
			text = append(text, "null"...)
		case binary:
			text = append(hex.AppendEncode(append(text, '"'), h.Value), '"')
		default:
			text = jsonscan.AppendString(text, h.Value)
		}
		if i < len(headers)-1 {
			text = append(text, ',')
		}
	}
	return append(text, '}')
}
