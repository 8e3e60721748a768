package message

import (
	"bytes"
	"slices"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/json"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Values reads the values of the messages of one block as rows.
type Values interface {
	// Note adds what a value shows of the columns to shape, and passes over a bad value.
	Note(value []byte, r *infer.Reader, shape *infer.Shape)
	// Append adds the rows of a value to a builder, and calls begin before each.
	Append(value []byte, to *columns.Builder, begin func() *columns.Error) *columns.Error
}

// OpColumn is the op column of an upsert of messages that have none of their own.
const OpColumn = "__nilas.op"

// Deletes lets a tombstone remove the row of its key. With the zero value, tombstones are skipped.
type Deletes struct {
	// OpColumn gets "d" for a tombstone. If it is the constant OpColumn, it also gets "u" for any other message.
	OpColumn string
	// Key names the table's key columns. The message's key must be a JSON object with those that are not IsColumn.
	Key []string
}

// The warnings about messages that are no rows.
const (
	skippedEmpty      = errs.Text("empty messages were skipped (%d)")
	skippedTombstones = errs.Text("tombstones were skipped (%d)")
	skippedDeletes    = errs.Text("tombstones that lack the table's key or sequence field were skipped (%d); " +
		"to remove a row, the message's key must be a JSON object of the key columns, or the table's key must be " + keyColumn)
)

// Rows returns the decoder of messages whose values are rows. newValues may be called any number of times.
func Rows(newValues func() Values, renaming columns.Renaming, deletes Deletes) Decoder {
	return &rows{newValues: newValues, values: newValues(), keys: json.Objects{Renaming: renaming}, deletes: deletes}
}

type rows struct {
	newValues func() Values
	values    Values
	keys      json.Objects
	deletes   Deletes

	// The rest is set by the first Append. op is nil in a load that is no upsert.
	filler  *filler
	op      *columns.Supplied
	current *Message
	begin   func() *columns.Error
}

// isEmpty reports whether a value has nothing to load.
func isEmpty(value []byte) bool { return len(bytes.TrimSpace(value)) == 0 }

func (d *rows) Note(m *Message, r *infer.Reader, shape *infer.Shape) {
	if !isEmpty(m.Value) {
		d.values.Note(m.Value, r, shape)
	}
}

func (d *rows) Append(m *Message, to *columns.Builder, r *format.Record) {
	if d.filler == nil {
		d.filler, d.begin = newFiller(to), d.beginRow
		if d.deletes.OpColumn == OpColumn {
			d.op = to.Supply(OpColumn)
		}
	}
	switch d.current = m; {
	case m.Value == nil && d.deletes.OpColumn == "":
		r.Skipped = skippedTombstones
	case m.Value == nil:
		if !d.appendDelete(m, to) {
			r.Skipped = skippedDeletes
		}
	case isEmpty(m.Value):
		r.Skipped = skippedEmpty
	default:
		r.Fault = d.values.Append(m.Value, to, d.begin)
	}
}

var writes, removes = []byte("u"), []byte("d")

func (d *rows) beginRow() *columns.Error {
	if d.op != nil {
		if fault := d.op.Append(writes); fault != nil {
			return fault
		}
	}
	return d.filler.fill(d.current)
}

// appendDelete adds the record that removes the row of a tombstone, and reports whether the tombstone says which that is.
// A bare key such as 7 does not: nothing shows that the topic is keyed as the table is.
func (d *rows) appendDelete(m *Message, to *columns.Builder) bool {
	key := []byte("{}")
	if wanted := slices.DeleteFunc(slices.Clone(d.deletes.Key), IsColumn); len(wanted) > 0 {
		key = m.Key
		given := slices.DeleteFunc(d.keys.Renaming.Apply(jsonscan.FirstKeys(key)), func(name string) bool { return name == columns.Ignored })
		if len(given) != len(wanted) {
			return false
		}
		for _, name := range wanted {
			if !slices.ContainsFunc(given, func(other string) bool { return columns.Fold(other) == columns.Fold(name) }) {
				return false
			}
		}
	}
	// The values' reader may have left columns to be padded, and has to bind them again after a row that it did not add.
	to.Pad()
	d.values = d.newValues()
	before := to.Rows()
	fault := d.keys.Append(key, to, func() *columns.Error {
		if fault := to.AppendAhead(d.deletes.OpColumn, removes); fault != nil {
			return fault
		}
		return d.filler.fill(m)
	})
	if fault != nil {
		to.Undo(before)
	}
	return fault == nil
}
