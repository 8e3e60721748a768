package verify

import (
	"bytes"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// rowCheck sees every batch of a file in order, and says what is wrong, or "".
type rowCheck func(read.Batch) string

// reader gives the values of a column, or of a transform of it. Each is valid until the next.
type reader struct {
	id        int
	transform func(dst []byte, v schema.Value) schema.Value
	// arrays has the column's, then those of the structs around it.
	arrays  []arrow.Array
	scratch []byte
}

func (r *reader) start(batch read.Batch) { r.arrays = schema.Locate(batch.RecordBatch, r.id) }

func (r *reader) at(row int) schema.Value {
	for _, around := range r.arrays[1:] {
		if around.IsNull(row) {
			return nil
		}
	}
	// Of a variant, only whether it is null is compared with anything.
	if arr := r.arrays[0]; arr.DataType().ID() == arrow.STRUCT {
		if arr.IsNull(row) {
			return nil
		}
		return schema.Value{}
	}
	v := schema.ValueAt(r.scratch, r.arrays[0], row)
	if v != nil && r.transform != nil {
		v = r.transform(v, v)
	}
	if v != nil {
		r.scratch = v
	}
	return v
}

// termReader reports false if the file lacks the column or the transform is unknown.
func termReader(tr iceberg.Transform, id int, stored map[int]schema.Column) (r reader, result iceberg.Type, ok bool) {
	column, ok := stored[id]
	if !ok {
		return r, nil, false
	}
	transform, err := schema.Transformer(tr, column.Type)
	if err != nil {
		return r, nil, false
	}
	return reader{id: id, transform: transform}, tr.ResultType(column.Type), true
}

// partitionChecks compare every row with the file's partition.
func partitionChecks(spec iceberg.PartitionSpec, partition schema.Partition, stored map[int]schema.Column) (checks []rowCheck) {
	for i, want := range partition {
		field := spec.Field(i)
		values, t, ok := termReader(field.Transform, field.SourceID(), stored)
		// Format version 1 drops a field by making it void, which leaves the old values in the manifests.
		if _, void := field.Transform.(iceberg.VoidTransform); !ok || void {
			continue
		}
		checks = append(checks, func(batch read.Batch) string {
			values.start(batch)
			for row := range int(batch.NumRows()) {
				if v := values.at(row); (v == nil) != (want == nil) || !bytes.Equal(v, want) && !bothZero(t, v, want) {
					return fmt.Sprintf("row %d belongs in the partition %s=%s, but the file is recorded under %s", batch.First+int64(row)+1, field.Name,
						schema.FormatPartitionValue(field.Transform, t, v), schema.FormatPartitionValue(field.Transform, t, want))
				}
			}
			return ""
		})
	}
	return checks
}

// bothZero reports whether two values are floating-point zeros, which engines do not agree to tell apart.
func bothZero(t iceberg.Type, a, b schema.Value) bool {
	return schema.KindOf(t).Floating() && schema.AsDouble(a) == 0 && schema.AsDouble(b) == 0
}

// sortTerm is one key of a sort order, with its value in the row before.
type sortTerm struct {
	reader
	sortkey.Key
	result   iceberg.Type
	name     string
	previous []byte
	wasNull  bool
}

// compare orders the row before against this one, and remembers this one.
func (t *sortTerm) compare(row int) (order int) {
	switch v := t.at(row); {
	case v == nil && t.wasNull:
	case v == nil || t.wasNull:
		if order = 1; t.wasNull == t.NullsFirst {
			order = -1
		}
		t.previous, t.wasNull = append(t.previous[:0], v...), v == nil
	case !bytes.Equal(t.previous, v):
		if order = t.Compare(t.previous, v); bothZero(t.result, t.previous, v) {
			order = -1 // Either may come first, and the later keys may or may not start again.
		}
		t.previous = append(t.previous[:0], v...)
	}
	return order
}

// newOrderCheck compares each row with the one before, by as many keys of the order as can be computed.
func newOrderCheck(order schema.SortOrder, stored map[int]schema.Column) rowCheck {
	var terms []sortTerm
	for _, f := range order.Fields {
		values, t, ok := termReader(f.Transform, f.SourceID, stored)
		if !ok {
			break
		}
		key := sortkey.Key{Kind: sortkey.KindOf(t), Descending: f.Descending, NullsFirst: f.NullsFirst}
		terms = append(terms, sortTerm{reader: values, Key: key, result: t, name: stored[f.SourceID].FullName(), wasNull: true})
	}
	return func(batch read.Batch) string {
		for i := range terms {
			terms[i].start(batch)
		}
		for row := range int(batch.NumRows()) {
			settled := batch.First == 0 && row == 0
			for i := range terms {
				step := terms[i].compare(row)
				if step > 0 && !settled {
					return fmt.Sprintf("it claims sort order %d, but row %d is out of order by %s", order.ID, batch.First+int64(row)+1, terms[i].name)
				}
				settled = settled || step < 0
			}
		}
		return ""
	}
}
