package upsert

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// kind is what a record does.
type kind byte

const (
	writes kind = iota
	removes
	// The other kinds are those of change events. A record that probes looks up the row that the next one was moved from.
	probes
	truncates
	// A record that visits is no event. It only brings the fold to a row that has a debt.
	visits
)

// kinds has every value of an op column in lower case.
var kinds = map[string]kind{
	"c": writes, "r": writes, "u": writes, "i": writes, "+i": writes, "+u": writes, "insert": writes, "update": writes,
	"d": removes, "-d": removes, "-u": removes, "delete": removes,
}

const knownOps = "c, r, u, i, +I, +U, insert and update write a row, and d, -D, -U and delete remove it"

// input holds the records of an upsert in the order in which they are folded: by key, then by the sequence field, then
// as they arrived.
type input struct {
	*rules
	// columns are those that the input is read as, and op is the op column's place among them, or -1.
	columns *iceberg.Schema
	op      int

	records *sort.Records
	keys    *lookup.Set
	// complete says which columns no record has a null in.
	complete []bool
	// unchanged says which columns some record leaves as they are, under the engine deduplicate. It is nil if none does.
	unchanged []bool
	// events is nil unless the records are change events.
	events *events
	// seen counts the rejected records too.
	seen, kept int64
	size       int64
}

// readAs settles the input's columns. A record that deletes or updates in part need not have a value that the table
// requires, and one that updates in part must not be given a default.
func (in *input) readAs(opColumn string) error {
	fields := slices.Clone(in.fields)
	for i := range fields {
		switch f := &fields[i]; {
		case in.holdsKey(*f) || i == in.sequence:
			f.Required = in.events == nil // A truncate has neither, and a snapshot's read may lack the sequence field.
		case in.combines() && schema.KindOf(f.Type) != schema.Other:
			f.Required, f.WriteDefault = false, nil
		case in.combines() || opColumn != "":
			f.Required = false
		}
	}
	in.op, in.complete = -1, slices.Repeat([]bool{true}, len(fields))
	if opColumn != "" {
		var err error
		if in.op, err = columns.NewNames(fields).Find(opColumn); err != nil {
			in.op = len(fields)
			id := iceberg.NewSchema(0, fields...).HighestFieldID() + 1
			fields = append(fields, iceberg.NestedField{ID: id, Name: opColumn, Type: iceberg.PrimitiveTypes.String})
		}
		if f := fields[in.op]; schema.KindOf(f.Type) != schema.String || in.holdsKey(f) {
			return errs.Invalid("{UpsertOptions.OpColumn} %s names a column of the table that is part of its key or not a string", syntax.Quote(opColumn))
		}
	}
	if in.events != nil {
		fields = debezium.WithTracks(fields)
	}
	in.columns = iceberg.NewSchema(0, fields...)
	return nil
}

// add takes a batch of the input's columns. A bad record goes to reject, or fails if that is nil.
func (in *input) add(ctx context.Context, batch arrow.RecordBatch, reject func(source.Reject) error) error {
	if err := ctx.Err(); err != nil || batch.NumRows() == 0 {
		return err
	}
	arrays := batch.Columns()[:len(in.fields)]
	// filled lists the columns that have a value in some row, which in a sparse batch are few.
	var lacking, filled []int
	for i, arr := range arrays {
		if arr.NullN() < arr.Len() {
			filled = append(filled, i)
		}
		if arr.NullN() > 0 {
			if in.complete[i] = false; in.fields[i].Required && !in.combines() {
				lacking = append(lacking, i)
			}
		}
	}
	keys := in.key.In(batch)
	var (
		w        versionWriter
		sequence arrow.Array
		tracks   debezium.Tracks
		r        record
	)
	if in.sequence >= 0 {
		sequence = arrays[in.sequence]
	}
	if in.events != nil {
		tracks = debezium.TracksOf(batch)
	}
	for row := range int(batch.NumRows()) {
		in.seen++
		r = record{batch: batch, row: row, unchanged: r.unchanged[:0]}
		if in.events != nil {
			r.at, r.unchanged = tracks.Position(row), append(r.unchanged, tracks.Unchanged(row)...)
		} else {
			r.findPlaceholders(filled)
		}
		bad := in.check(&r, lacking)
		if !w.begin(in.rules, keys, sequence, row, in.seen) && r.kind != truncates {
			bad = &source.Reject{Reason: "a key cannot be null"}
		}
		if bad != nil {
			if err := in.refuse(batch, row, *bad, reject); err != nil {
				return err
			}
			continue
		}
		if r.kind != probes {
			in.kept++
		}
		if in.events != nil {
			if stored, err := in.events.note(&r, in.seen); err != nil {
				return err
			} else if !stored {
				continue
			}
			w.event(r.kind, r.at)
		}
		if r.kind == writes || in.events != nil {
			in.appendCells(&w, &r, filled)
		}
		if err := w.addTo(in.records, in.budget); err != nil {
			return err
		}
		in.size += int64(len(w.bytes))
	}
	return in.keys.Add(batch)
}

// record is a row of a batch, and what it does.
type record struct {
	batch arrow.RecordBatch
	row   int
	kind  kind
	// op and at are those of a change event.
	op string
	at debezium.Position
	// lacksLSN is set for a snapshot's read that has no value for debezium.LSNColumn, as that is the sequence field.
	lacksLSN bool
	// unchanged lists the columns in which the record has no value to give, so that the row keeps its own.
	unchanged []int32
}

// findPlaceholders notes Debezium's placeholders, which its flattened events still have.
func (r *record) findPlaceholders(filled []int) {
	for _, i := range filled {
		if debezium.Unavailable(r.batch.Column(i), r.row) {
			r.unchanged = append(r.unchanged, int32(i))
		}
	}
}

// appendCells adds a record's values. filled lists the columns that have any in its batch.
func (in *input) appendCells(w *versionWriter, r *record, filled []int) {
	if len(r.unchanged) == 0 || r.kind != writes {
		next := 0
		for _, i := range filled {
			w.bytes, next = rowcodec.AppendNulls(w.bytes, i-next), i+1
			w.cell(r.batch.Column(i), r.row)
		}
		w.bytes = rowcodec.AppendNulls(w.bytes, len(in.fields)-next)
		return
	}
	for i := range in.fields {
		if !slices.Contains(r.unchanged, int32(i)) {
			w.cell(r.batch.Column(i), r.row)
			continue
		}
		if w.bytes, in.complete[i] = append(w.bytes, unchangedCell...), false; in.Engine == props.Deduplicate {
			if in.unchanged == nil {
				in.unchanged = make([]bool, len(in.fields))
			}
			in.unchanged[i] = true
		}
	}
}

// check settles the kind of a record, or returns what is wrong with it. lacking lists the required columns that have nulls.
func (in *input) check(r *record, lacking []int) *source.Reject {
	if in.op >= 0 {
		if reason := in.readOp(r); reason != "" {
			return &source.Reject{Column: r.batch.ColumnName(in.op), Value: r.op, Reason: reason}
		}
	}
	keeps := in.Engine == props.Deduplicate || in.Engine == props.PartialUpdate
	if in.sequence >= 0 && r.kind != truncates && r.batch.Column(in.sequence).IsNull(r.row) {
		if r.op != debezium.Read || !keeps {
			return &source.Reject{Column: in.fields[in.sequence].Name, Reason: "the event has no value for the sequence field"}
		}
		r.unchanged, r.lacksLSN = append(r.unchanged, int32(in.sequence)), in.fields[in.sequence].Name == debezium.LSNColumn
	}
	if r.kind != writes {
		return nil
	}
	if len(r.unchanged) > 0 && !keeps {
		return &source.Reject{Column: r.batch.ColumnName(int(r.unchanged[0])), Reason: fmt.Sprintf("the value is Debezium's placeholder for one that an "+
			"update left unchanged, which the merge engine %s cannot fold: set REPLICA IDENTITY FULL on the source table", in.Engine)}
	}
	for _, i := range lacking {
		if r.batch.Column(i).IsNull(r.row) && !slices.Contains(r.unchanged, int32(i)) {
			return &source.Reject{Column: in.fields[i].Name, Reason: "the table requires a value"}
		}
	}
	return nil
}

// readOp gives a record its op and its kind, or returns what is wrong with the op.
func (in *input) readOp(r *record) (reason string) {
	ops := r.batch.Column(in.op).(*array.String)
	if r.op = ops.Value(r.row); ops.IsNull(r.row) {
		return "the op is missing: " + knownOps
	}
	var known bool
	if in.events != nil {
		r.kind, known = eventKinds[r.op]
	}
	if !known {
		r.kind, known = kinds[strings.ToLower(strings.TrimSpace(r.op))]
	}
	switch {
	case !known:
		return fmt.Sprintf("the op %s is unknown: %s", syntax.Excerpt(r.op), knownOps)
	case r.kind == removes && in.Engine != props.Deduplicate:
		return fmt.Sprintf("the op %q removes a row, which only the merge engine deduplicate does, and the table has %s", r.op, in.Engine)
	}
	return ""
}

func (in *input) refuse(batch arrow.RecordBatch, row int, bad source.Reject, reject func(source.Reject) error) error {
	if reject == nil {
		place := fmt.Sprintf("record %d of the input (%s)", in.seen, in.key.In(batch).Describe(row))
		if bad.Column != "" {
			place += fmt.Sprintf(", column %q", bad.Column)
		}
		return errs.Invalid("%s: %s", place, bad.Reason)
	}
	values, shown := map[string]any{}, max(len(in.fields), in.op+1)
	for i, arr := range batch.Columns()[:shown] {
		values[batch.ColumnName(i)] = arr.GetOneForMarshal(row)
	}
	record, err := json.Marshal(values)
	if err != nil {
		record = []byte(in.key.In(batch).Describe(row))
	}
	bad.File, bad.Row, bad.Record = "the input", in.seen, string(record)
	return reject(bad)
}
