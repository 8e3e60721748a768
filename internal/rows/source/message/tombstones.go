package message

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/json"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Deletes lets a tombstone remove the row of its key. With the zero value, tombstones are skipped.
type Deletes struct {
	// OpColumn gets "d" for a tombstone. If it is the constant OpColumn, it also gets "u" for any other message.
	OpColumn string
	// Key names those of the table's key columns that are not IsColumn. The message's key must be a JSON object of them or,
	// if there is only one, its bare value.
	Key []string
	// Checks has the topics whose bare keys are to be compared with that one column.
	Checks map[string]*KeyCheck
}

// KeyCheck is what the messages of a topic have shown. Blocks are read in any order, so a tombstone with a bare key
// becomes a delete at once, and the caller decides by the KeyCheck whether to commit it.
type KeyCheck struct {
	// Wrote is set by any row. Agreed and Differed are set by one whose bare key is, or is not, its value in the key column.
	Wrote, Agreed, Differed atomic.Bool
	// Relied is set by a tombstone with a bare key.
	Relied atomic.Bool
}

// raise sets a flag that many cores share, without writing to it again.
func raise(flag *atomic.Bool) {
	if !flag.Load() {
		flag.Store(true)
	}
}

// bare returns the text of a key that is no JSON object, without the quotes of a JSON string.
func (d *rows) bare(key []byte) (text []byte, is bool) {
	s := &d.keyScanner
	switch s.Reset(key, 0); s.Peek() {
	case '{':
		return nil, false
	case '"':
		if text = s.String(); s.Err == nil && s.AtEnd() {
			return text, true
		}
	}
	return key, len(key) > 0
}

// compareKey notes whether the bare key of a row is its value in the key column. Only JSON shows that.
func (d *rows) compareKey(m *Message) {
	check := d.deletes.Checks[m.Topic]
	if check == nil || check.Differed.Load() {
		return
	}
	raise(&check.Wrote)
	key, isBare := d.bare(m.Key)
	if _, isJSON := d.values.(*json.Objects); !isBare || !isJSON {
		return
	}
	s := &d.valueScanner
	s.Reset(m.Value, 0)
	s.Peek()
	for more := s.Enter(); more; more = s.More('}') {
		name, _ := d.keys.Renaming.Key(s.Key())
		if string(name) != d.deletes.Key[0] && columns.Fold(string(name)) != columns.Fold(d.deletes.Key[0]) {
			s.Value()
			continue
		}
		read := s.Value
		if s.Peek() == '"' {
			read = s.String
		}
		if value := read(); bytes.Equal(value, key) {
			raise(&check.Agreed)
		} else if string(value) != "null" { // A row without a key is rejected.
			raise(&check.Differed)
		}
		return
	}
}

// isKeyRecord reports whether a key is a JSON object of exactly the key columns.
func (d *rows) isKeyRecord(key []byte) bool {
	given := slices.DeleteFunc(d.keys.Renaming.Apply(jsonscan.FirstKeys(key)), func(name string) bool { return name == columns.Ignored })
	return len(given) == len(d.deletes.Key) && !slices.ContainsFunc(d.deletes.Key, func(name string) bool {
		return !slices.ContainsFunc(given, func(other string) bool { return columns.Fold(other) == columns.Fold(name) })
	})
}

// appendDelete adds the record that removes the row of a tombstone.
func (d *rows) appendDelete(m *Message, to *columns.Builder) *columns.Error {
	record := []byte("{}")
	text, isBare := d.bare(m.Key)
	if isBare = isBare && len(d.deletes.Key) == 1; !isBare && len(d.deletes.Key) > 0 {
		if record = m.Key; !d.isKeyRecord(record) {
			return badTombstone(m, "it does not give the table's key ("+strings.Join(d.deletes.Key, ", ")+")")
		}
	}
	// The values' reader may have left columns to be padded, and has to bind them again after a row that it did not add.
	to.Pad()
	d.values = d.newValues()
	fault := d.keys.Append(record, to, func() *columns.Error {
		if fault := to.AppendAhead(d.deletes.OpColumn, removes); fault != nil {
			return fault
		}
		if isBare {
			if fault := to.AppendAhead(d.deletes.Key[0], text); fault != nil {
				return fault
			}
		}
		return d.filler.fill(m)
	})
	if fault != nil && fault.Column != "" {
		return badTombstone(m, "column "+fault.Column+": "+fault.Err.Error())
	} else if fault != nil {
		return badTombstone(m, fault.Err.Error())
	}
	if check := d.deletes.Checks[m.Topic]; isBare && check != nil {
		raise(&check.Relied)
	}
	return nil
}

func badTombstone(m *Message, why string) *columns.Error {
	return &columns.Error{Err: errs.Errorf("the tombstone with the key %.100q cannot remove a row (%s): load the topic into a table whose key is %s, "+
		"or set the table's property %s=%s to skip tombstones and keep their rows", m.Key, why, keyColumn, props.TombstonesKey, props.SkipTombstones)}
}
