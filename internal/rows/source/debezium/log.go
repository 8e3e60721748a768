package debezium

import (
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
)

// LogFields are the columns that a log of changes has beside those of its source table. numbered adds the place of each
// event in its topic, which gives the order of the changes.
func LogFields(numbered bool) []iceberg.NestedField {
	types := iceberg.PrimitiveTypes
	fields := []iceberg.NestedField{{Name: OpColumn, Type: types.String}, {Name: Column("source.ts_ms"), Type: types.TimestampTz}}
	if numbered {
		fields = append(fields, iceberg.NestedField{Name: Column("partition"), Type: types.Int32}, iceberg.NestedField{Name: Column("offset"), Type: types.Int64})
	}
	return fields
}

// logRows returns the rows of an event for a log of changes. A delete has the old row, and an update is preceded by it, as
// Moved, if the event has one. A truncate has no values, and a tombstone no row.
func (d *Decoder) logRows(op string, from *connectType) (_ [][]byte, fault *columns.Error) {
	image, rows := d.after, d.buffers[1:]
	switch {
	case op == "":
		return nil, nil
	case op == "d" && len(d.before) == 0:
		image, from = d.messageKey()
	case op == "d":
		image = d.before
	case op == "u" && len(d.before) > 0:
		rows = d.buffers[:]
		if d.buffers[0], fault = d.row(d.buffers[0], Moved, d.before, from); fault != nil {
			return nil, fault
		}
	}
	if d.buffers[1], fault = d.row(d.buffers[1], op, image, from); fault != nil {
		return nil, fault
	}
	return rows, nil
}
