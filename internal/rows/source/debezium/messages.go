package debezium

import (
	"bytes"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
)

// Note implements json.Messages. Without a schema, an event's values are all there is to go by.
func (d *Decoder) Note(event []byte, r *infer.Reader, shape *infer.Shape) *columns.Error {
	stated, row, fault := d.Sample(event)
	if stated != nil {
		r.DeclareVersion(shape, stated)
	}
	if row = bytes.TrimSpace(row); len(row) > 0 {
		var s jsonscan.Scanner
		s.Reset(row, 0)
		r.Record(shape, &s)
	}
	return fault
}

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
