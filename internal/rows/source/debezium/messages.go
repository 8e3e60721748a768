package debezium

import (
	"bytes"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Note implements json.Messages. Without a schema, an event's values are all there is to go by.
func (d *Decoder) Note(event []byte, r *infer.Reader, shape *infer.Shape) *columns.Error {
	if len(d.noted) > 0 && bytes.Contains(event, d.noted) {
		return nil
	}
	stated, row, fault := d.Sample(event)
	if stated != nil {
		r.DeclareVersion(shape, stated)
		d.remember(event)
	}
	if row = bytes.TrimSpace(row); len(row) > 0 {
		var s jsonscan.Scanner
		s.Reset(row, 0)
		r.Record(shape, &s)
	}
	return fault
}

// remember lets Note pass over later events with the schema of this one. It does not if the sequence field is a field
// of the event, whose type only the values show.
func (d *Decoder) remember(event []byte) {
	if IsExtra(d.Sequence) && (d.Sequence != LSNColumn || d.extra(LSNColumn) == nil) {
		return
	}
	if d.noted = bytes.Clone(d.event.schema); !bytes.Contains(event, d.noted) {
		quoted := appendQuoted(nil, d.noted)
		d.noted = quoted[1 : len(quoted)-1]
	}
}

// Carry implements json.Messages.
func (d *Decoder) Carry(carrier []byte) { d.event.carrier = carrier }

// Append implements json.Messages.
func (d *Decoder) Append(event []byte, to *columns.Builder) (_ *columns.Error, fatal bool) {
	if d.root == nil {
		d.Bind(to.Fields())
	}
	rows, fault := d.Rows(event)
	for i := 0; i < len(rows) && fault == nil; i++ {
		d.scanner.Reset(rows[i], 0)
		if fault = to.AppendJSON(&d.scanner); d.scanner.Err != nil {
			fault = &columns.Error{Err: d.scanner.Err}
		}
	}
	return fault, false
}
