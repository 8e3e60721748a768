package scan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Query is a choice of columns and rows, bound to a schema. It never changes.
type Query struct {
	// Selection is the query in text form. Binding it again gives the same query.
	Selection Selection
	// Output is the schema of the result. A field chosen from within a struct is named by its path.
	Output *iceberg.Schema
	Filter *filter.Filter

	input *iceberg.Schema
	// ids has the id in input of each field of Output, which may have been renumbered.
	ids []int
	// loose is set by Around, and positions by At.
	loose     bool
	positions *roaring64.Bitmap
}

// Bind binds a selection to the columns of sc. The extra columns can be named too, but are not among
// "every column". Times without an offset are in zone, or in UTC if it is nil.
func Bind(sc *iceberg.Schema, s Selection, zone *time.Location, extra ...iceberg.NestedField) (*Query, error) {
	fields := sc.Fields()
	for _, f := range extra {
		if !slices.ContainsFunc(fields, func(own iceberg.NestedField) bool { return own.Name == f.Name }) {
			fields = append(fields, f)
		}
	}
	input := iceberg.NewSchema(sc.ID, fields...)
	where, err := filter.Parse(s.Where, input, zone)
	if err != nil {
		return nil, err
	}
	output := sc.Fields()
	if len(s.Select) > 0 {
		if output, err = choose(input, s.Select); err != nil {
			return nil, err
		}
	}
	if where != nil {
		s.Where = where.String()
	}
	q := &Query{Selection: s, Filter: where, input: input}
	for _, f := range output {
		q.ids = append(q.ids, f.ID)
	}
	// A field that is selected beside its struct would be there twice, which no schema allows.
	if slices.ContainsFunc(output, func(f iceberg.NestedField) bool { return schema.Narrow(schema.Children(f.Type), q.ids) != nil }) {
		output = schema.Renumber(output, new(int))
	}
	q.Output = iceberg.NewSchema(0, output...)
	return q, nil
}

func choose(sc *iceberg.Schema, names []string) (fields []iceberg.NestedField, err error) {
	for _, name := range names {
		c, err := schema.Find(sc, name)
		if err != nil {
			scanner := syntax.NewScanner("column", name)
			if path := scanner.Path(); scanner.Finish("a dot") == nil {
				c, err = schema.Find(sc, path...)
			}
		}
		if err != nil {
			return nil, err
		}
		if c.Repeated {
			return nil, errs.Invalid("%s lies inside a list or map: select the whole of that", c.FullName())
		}
		c.Name, c.Required = strings.Join(c.Path, "."), !c.Nullable
		if slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.Name == c.Name }) {
			return nil, errs.Invalid("column %s is selected twice", c.FullName())
		}
		fields = append(fields, c.NestedField)
	}
	return fields, nil
}

// Counting returns the query for the same rows and no column.
func (q *Query) Counting() *Query {
	return &Query{Selection: q.Selection, Output: iceberg.NewSchema(0), Filter: q.Filter, input: q.input}
}

// Where returns the query for the same columns with another filter, which must be bound to the same schema. The result
// has no Selection.
func (q *Query) Where(f *filter.Filter) *Query {
	return &Query{Output: q.Output, Filter: f, input: q.input, ids: q.ids, positions: q.positions}
}

// Around is Where for a caller that tests the rows itself: it only skips the files, row groups and pages that f rules out.
func (q *Query) Around(f *filter.Filter) *Query {
	around := q.Where(f)
	around.loose = true
	return around
}

// At returns a query that keeps only the rows at some positions. It is for reading a single file.
func (q *Query) At(positions *roaring64.Bitmap) *Query {
	at := *q
	at.positions = positions
	return &at
}

// Needs returns the fields to read for the output and the filter. Structs have only the fields needed.
func (q *Query) Needs() []iceberg.NestedField {
	return schema.Narrow(q.input.Fields(), slices.Concat(q.Filter.IDs(), q.ids))
}

// testedWhileRead reports whether the reader of a file can apply the filter itself, before it builds any row.
func (q *Query) testedWhileRead() bool {
	return !q.loose && len(q.Filter.IDs()) > 0 && q.Filter.Primitive()
}

// Columns names the top-level columns that Needs has. It is never nil.
func (q *Query) Columns() []string {
	names := []string{}
	for _, f := range q.Needs() {
		names = append(names, f.Name)
	}
	return names
}

// Refine turns batches that have the columns which the query needs into its result. No batch is empty.
func (q *Query) Refine(in Batches) Batches {
	return batches(func(emit func(arrow.RecordBatch) bool) error {
		r, err := q.Refiner()
		if err != nil {
			return err
		}
		for batch, err := range in {
			if err == nil {
				batch, err = r.Refine(batch, nil)
			}
			if err != nil || batch.NumRows() > 0 && !emit(batch) {
				return err
			}
		}
		return nil
	})
}

// Refiner turns batches that have the columns which a query needs into its result.
type Refiner struct {
	filter *filter.Filter
	ids    []int
	output *arrow.Schema
}

// Refiner fails if a selected column is of a type that cannot be read.
func (q *Query) Refiner() (*Refiner, error) {
	output, err := schema.ToArrow(q.Output)
	r := &Refiner{ids: q.ids, output: output}
	if !q.loose {
		r.filter = q.Filter
	}
	return r, err
}

// Refine returns the selected columns of the rows that match and, if keep is not nil, that it marks.
func (r *Refiner) Refine(batch arrow.RecordBatch, keep []bool) (arrow.RecordBatch, error) {
	rows := int(batch.NumRows())
	columns := make([]arrow.Array, len(r.ids))
	// Looking each column up by itself would be quadratic in a wide table.
	topLevel := make(map[int]arrow.Array, batch.NumCols())
	for i, column := range slices.Backward(batch.Columns()) {
		id, _ := schema.FieldID(batch.Schema().Field(i))
		topLevel[id] = column
	}
	for i, id := range r.ids {
		if columns[i] = topLevel[id]; columns[i] != nil {
			continue
		}
		path := schema.Locate(batch, id)
		if path == nil {
			return nil, fmt.Errorf("a batch lacks the column %q", r.output.Field(i).Name)
		}
		columns[i] = extract(path)
	}
	out := array.NewRecordBatch(r.output, columns, int64(rows))
	if r.filter == nil && keep == nil {
		return out, nil
	}
	mask, err := r.filter.Eval(batch)
	if err != nil {
		return nil, err
	}
	bits := mask.Data().Buffers()[1].Bytes()
	for i, kept := range keep {
		if !kept {
			bitutil.ClearBit(bits, i)
		}
	}
	n := bitutil.CountSetBits(bits, 0, rows)
	switch {
	case n == rows:
		return out, nil
	case n == 0 || len(columns) == 0:
		return out.NewSlice(0, int64(n)), nil
	}
	chosen, next := make([]int32, n+1), 0
	for i := range rows {
		chosen[next] = int32(i)
		next += int(bits[i>>3] >> (i & 7) & 1) // A branch here would often be mispredicted.
	}
	return schema.TakeBatch(out, chosen[:n])
}

// extract returns the first array of path, null wherever one of the structs after it is.
func extract(path []arrow.Array) arrow.Array {
	leaf := path[0]
	if !slices.ContainsFunc(path[1:], func(parent arrow.Array) bool { return parent.NullN() > 0 }) {
		return leaf
	}
	d := leaf.Data()
	valid := make([]byte, bitutil.BytesForBits(int64(d.Offset()+d.Len())))
	for i := range d.Len() {
		bitutil.SetBitTo(valid, d.Offset()+i, !slices.ContainsFunc(path, func(a arrow.Array) bool { return a.IsNull(i) }))
	}
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, d.Buffers()[1:]...)
	nulls := d.Len() - bitutil.CountSetBits(valid, d.Offset(), d.Len())
	return array.MakeFromData(array.NewData(d.DataType(), d.Len(), buffers, d.Children(), nulls, d.Offset()))
}
