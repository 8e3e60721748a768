package message

import (
	"bytes"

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

// The warnings about messages that are no rows.
const (
	skippedEmpty      = errs.Text("empty messages were skipped (%d)")
	skippedTombstones = errs.Text("tombstones were skipped (%d)")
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
	// keyScanner and valueScanner are for bare keys.
	keyScanner, valueScanner jsonscan.Scanner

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
	case m.Value == nil && (d.deletes.OpColumn == "" || len(m.Key) == 0 && len(d.deletes.Key) > 0):
		r.Skipped = skippedTombstones
	case m.Value == nil:
		r.Fault = d.appendDelete(m, to)
	case isEmpty(m.Value):
		r.Skipped = skippedEmpty
	default:
		if r.Fault = d.values.Append(m.Value, to, d.begin); r.Fault == nil {
			d.compareKey(m)
		}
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
