package debezium

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
)

// The columns that say which source table an event comes from, and whether it has a schema.
const tableColumn, statedColumn = prefix + "nilas.table", prefix + "nilas.stated"

// WithProvenance adds the columns that Provenance reads to those that events are read as.
func WithProvenance(sc *iceberg.Schema) *iceberg.Schema {
	id := sc.HighestFieldID()
	return iceberg.NewSchema(0, append(sc.Fields(),
		iceberg.NestedField{ID: id + 1, Name: tableColumn, Type: iceberg.PrimitiveTypes.String},
		iceberg.NestedField{ID: id + 2, Name: statedColumn, Type: iceberg.PrimitiveTypes.Bool})...)
}

// Provenance returns the source table of each row of a batch, or null where the event names none. It also reports
// whether one of the events has a schema.
func Provenance(batch arrow.RecordBatch) (tables *array.String, stated bool) {
	n := int(batch.NumCols())
	schemas := batch.Column(n - 1).(*array.Boolean)
	for row := 0; row < schemas.Len() && !stated; row++ {
		stated = schemas.Value(row)
	}
	return batch.Column(n - 2).(*array.String), stated
}

// sourceTable returns the name of the event's source table as JSON. It returns nil if the event names none, or if the
// key has the topic, so that events of any source table may be mixed.
func (d *Decoder) sourceTable() []byte {
	if slices.Contains(d.Key, prefix+"topic") || isNull(d.source.find("table")) {
		return nil
	}
	return appendQuoted(nil, sourceName(d.source, d.Key))
}
