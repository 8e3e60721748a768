package rowdelete

import (
	"bytes"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
)

// assignment is a column or a field of a struct, and the value that an update gives it. A nil value is null.
type assignment struct {
	schema.Column
	value schema.Value
}

// assignments are those of one update. None lies inside another.
type assignments []assignment

func parseAssignments(texts []string, sc *iceberg.Schema, zone *time.Location) (all assignments, _ error) {
	if len(texts) == 0 {
		return nil, errs.Invalid("say which columns to set, each as COLUMN=VALUE")
	}
	for _, text := range texts {
		column, value, err := filter.ParseAssignment(text, sc, zone)
		if err != nil {
			return nil, err
		}
		for _, earlier := range all {
			if n := min(len(earlier.Path), len(column.Path)); slices.Equal(earlier.Path[:n], column.Path[:n]) {
				return nil, errs.Invalid("column %s is set twice", schema.Column{Path: column.Path[:n]}.FullName())
			}
		}
		all = append(all, assignment{column, value})
	}
	return all, nil
}

func (as assignments) ids() (ids []int) {
	for _, a := range as {
		ids = append(ids, a.ID)
	}
	return ids
}

// fields returns the top-level fields of a schema that get new values, as a whole or in part.
func (as assignments) fields(sc *iceberg.Schema) []iceberg.NestedField {
	ids := as.ids()
	return slices.DeleteFunc(sc.Fields(), func(f iceberg.NestedField) bool { return schema.Narrow([]iceberg.NestedField{f}, ids) == nil })
}

// Apply clears keep for the rows of a batch that do not have all the values already.
func (as assignments) Apply(batch arrow.RecordBatch, keep []bool) error {
	scratch := make([]byte, 0, 64)
	for _, a := range as {
		path := schema.Locate(batch, a.ID)
		for row, same := range keep {
			if !same {
				continue
			}
			if null := slices.ContainsFunc(path, func(column arrow.Array) bool { return column.IsNull(row) }); null || a.value == nil {
				keep[row] = null && a.value == nil
				continue
			}
			scratch = schema.ValueAt(scratch, path[0], row)
			keep[row] = bytes.Equal(schema.Widen(a.Type, scratch), a.value)
		}
	}
	return nil
}

// put returns the columns of a batch with the new values in some rows. It sets the fields that the batch has.
func (as assignments) put(batch arrow.RecordBatch, rows []int) ([]arrow.Array, error) {
	return as.putInto(batch.Schema().Fields(), slices.Clone(batch.Columns()), rows)
}

func (as assignments) putInto(fields []arrow.Field, columns []arrow.Array, rows []int) (_ []arrow.Array, err error) {
	for i := 0; i < len(fields) && len(rows) > 0 && err == nil; i++ {
		switch id, _ := schema.FieldID(fields[i]); {
		case slices.Contains(as.ids(), id):
			columns[i], err = overwrite(columns[i], rows, as[slices.Index(as.ids(), id)].value)
		case slices.ContainsFunc(as, func(a assignment) bool { return reaches(fields[i], a.ID) }):
			columns[i], err = as.putIntoStruct(fields[i], columns[i].(*array.Struct), rows)
		}
	}
	return columns, err
}

// putIntoStruct sets fields of a struct. As in SQL, a struct that was null comes to be with its other fields null, unless
// it is given nothing but nulls.
func (as assignments) putIntoStruct(field arrow.Field, column *array.Struct, rows []int) (_ arrow.Array, err error) {
	var absent []int
	if as.giveValueTo(field) {
		absent = slices.DeleteFunc(slices.Clone(rows), column.IsValid)
	}
	fields := field.Type.(*arrow.StructType).Fields()
	children := make([]arrow.Array, len(fields))
	for i, f := range fields {
		if children[i] = column.Field(i); len(absent) == 0 {
			continue
		}
		if !f.Nullable && !as.giveValueTo(f) {
			return nil, errs.Invalid("a row's %s is null, so that its required field %s would have no value: set that too, or leave such rows out "+
				"with {UpdateOptions.Where}", field.Name, f.Name)
		}
		if children[i], err = overwrite(children[i], absent, nil); err != nil {
			return nil, err
		}
	}
	if children, err = as.putInto(fields, children, rows); err != nil {
		return nil, err
	}
	valid, data := make([]byte, bitutil.BytesForBits(int64(column.Len()))), make([]arrow.ArrayData, len(children))
	for row := range column.Len() {
		bitutil.SetBitTo(valid, row, column.IsValid(row))
	}
	for _, row := range absent {
		bitutil.SetBit(valid, row)
	}
	for i, child := range children {
		data[i] = child.Data()
	}
	buffers := []*memory.Buffer{memory.NewBufferBytes(valid)}
	return array.MakeFromData(array.NewData(field.Type, column.Len(), buffers, data, column.NullN()-len(absent), 0)), nil
}

// giveValueTo reports whether a field, or one inside it, gets a value other than null.
func (as assignments) giveValueTo(f arrow.Field) bool {
	return slices.ContainsFunc(as, func(a assignment) bool { return a.value != nil && reaches(f, a.ID) })
}

// reaches reports whether a field has an id, or is a struct around the field that has it.
func reaches(f arrow.Field, id int) bool {
	own, _ := schema.FieldID(f)
	parent, isStruct := f.Type.(*arrow.StructType)
	return own == id || isStruct && slices.ContainsFunc(parent.Fields(), func(child arrow.Field) bool { return reaches(child, id) })
}

// overwrite returns a column with one value in some of its rows.
func overwrite(column arrow.Array, rows []int, value schema.Value) (arrow.Array, error) {
	b := array.NewBuilder(memory.DefaultAllocator, column.DataType())
	schema.AppendValue(b, value)
	both, err := array.Concatenate([]arrow.Array{column, b.NewArray()}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	picks := make([]int32, column.Len())
	for i := range picks {
		picks[i] = int32(i)
	}
	for _, row := range rows {
		picks[row] = int32(column.Len())
	}
	return schema.Take(both, picks)
}
