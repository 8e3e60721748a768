package debezium

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
)

// An upsert needs more of an event than its row and its op: where in the source's log it lies, which values it lacks,
// and whether it is half of a key change. Debezium sends a key change as a delete and a create with the same position,
// and names the other key in a header of each.

// The further ops of rows that have Tracks.
const (
	// Left is the op of a delete that is half of a key change. Gone is that of a delete whose headers show that it is
	// not.
	Left, Gone = "-K", "-D"
	// Origin is the op of a row that changes nothing. It has the old key of the create that follows it, at the same
	// offset.
	Origin = "?K"
)

// Leads reports whether a row with an op is followed by another of the same event.
func Leads(op string) bool { return op == Moved || op == Origin }

// LSNColumn is the column of a table that keeps each row's place in PostgreSQL's log.
const LSNColumn = prefix + "source_lsn"

const lsnTrack, timeTrack, unchangedTrack = prefix + "nilas.lsn", prefix + "nilas.time", prefix + "nilas.unchanged"

func isTrack(name string) bool {
	return name == lsnTrack || name == timeTrack || name == unchangedTrack
}

// WithTracks returns the columns that events are read as, followed by those that TracksOf reads.
func WithTracks(fields []iceberg.NestedField) []iceberg.NestedField {
	id := iceberg.NewSchema(0, fields...).HighestFieldID()
	return append(slices.Clip(fields),
		iceberg.NestedField{ID: id + 1, Name: lsnTrack, Type: iceberg.PrimitiveTypes.Int64},
		iceberg.NestedField{ID: id + 2, Name: timeTrack, Type: iceberg.PrimitiveTypes.Int64},
		iceberg.NestedField{ID: id + 3, Name: unchangedTrack, Type: &iceberg.ListType{ElementID: id + 4, Element: iceberg.PrimitiveTypes.Int32}})
}

// Position is the place of an event in PostgreSQL's log, and the time of its transaction. Other events have the zero value.
type Position struct {
	LSN  int64 `json:"lsn"`
	Time int64 `json:"ms"`
}

// Before reports whether an event surely happened before another. The log and the clock must agree, since a log starts
// again when its database is restored, and a clock can be set back.
func (p Position) Before(o Position) bool { return p.LSN > 0 && p.LSN < o.LSN && p.Time <= o.Time }

// Tracks are the last columns of a batch that was read WithTracks.
type Tracks struct {
	lsn, time *array.Int64
	unchanged *array.List
}

// TracksOf returns the tracks of a batch.
func TracksOf(batch arrow.RecordBatch) Tracks {
	last := batch.Columns()[batch.NumCols()-3:]
	return Tracks{last[0].(*array.Int64), last[1].(*array.Int64), last[2].(*array.List)}
}

// Position returns the position of a row's event.
func (t Tracks) Position(row int) Position {
	if t.lsn.IsNull(row) {
		return Position{}
	}
	return Position{t.lsn.Value(row), t.time.Value(row)}
}

// Unchanged returns the places of the columns in which a row's event had a placeholder. The row has null there.
func (t Tracks) Unchanged(row int) []int32 {
	if t.unchanged.IsNull(row) {
		return nil
	}
	from, to := t.unchanged.ValueOffsets(row)
	return t.unchanged.ListValues().(*array.Int32).Int32Values()[from:to]
}

// lsn returns the event's place in PostgreSQL's log, or nil.
func (d *Decoder) lsn() []byte {
	lsn := d.source.find("lsn")
	if isNull(lsn) {
		// An incremental snapshot gives the position only as the second of a pair, such as "[\"10\",\"12\"]".
		_, lsn, _ = bytes.Cut(d.source.find("sequence"), []byte(","))
		lsn = bytes.Trim(lsn, `\"]`)
	}
	if !isCount(lsn) {
		return nil
	}
	return lsn
}

// appendTracks adds the event's tracks to a row, each with a comma after it.
func (d *Decoder) appendTracks(row []byte) []byte {
	if lsn, time := d.lsn(), d.source.find("ts_ms"); lsn != nil {
		if !isCount(time) {
			time = []byte("0")
		}
		row = append(append(row, `"`+lsnTrack+`":`...), lsn...)
		row = append(append(append(row, `,"`+timeTrack+`":`...), time...), ',')
	}
	if n := len(d.unchanged); n > 0 {
		row = append(append(append(row, `"`+unchangedTrack+`":[`...), d.unchanged[:n-1]...), "],"...)
	}
	return row
}

// isCount reports whether a text is a positive long, as JSON writes it.
func isCount(text []byte) bool {
	if len(text) == 0 || text[0] < '1' || text[0] > '9' {
		return false
	}
	_, err := strconv.ParseInt(string(text), 10, 64)
	return err == nil
}

// header returns the value of one of the message's headers, or nil. kcat prints them as an object, or as an array of
// names and values in turn.
func (d *Decoder) header(name string) []byte {
	headers := d.event.outer.find("headers")
	if !bytes.Contains(headers, []byte(name)) {
		return nil
	}
	if d.inner.parse(headers) {
		return d.inner.find(name)
	}
	s := &d.scanner
	if s.Reset(headers, 0); s.Peek() != '[' {
		return nil
	}
	found := false
	for more := s.Enter(); more; more = s.More(']') {
		value := s.Value()
		if found {
			return value
		}
		found = string(value) == `"`+name+`"`
	}
	return nil
}

// removalOp returns the op of a delete's row.
func (d *Decoder) removalOp() string {
	switch {
	case !d.tracked || !bytes.Contains(d.event.outer.find("headers"), []byte("__debezium.")):
		return "d"
	case d.header("__debezium.newkey") != nil:
		return Left
	}
	return Gone
}

// origin puts the Origin of a create in the first buffer, and reports whether the create has one.
func (d *Decoder) origin(from *connectType) bool {
	old, _ := d.openKey(d.header("__debezium.oldkey"))
	if !d.hasKey(old) {
		return false
	}
	row, fault := d.row(d.buffers[0], Origin, d.identity(old, d.after), from)
	d.buffers[0] = row
	return fault == nil
}
