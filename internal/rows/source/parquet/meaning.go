// Package parquet reads a plain Parquet file as its writer meant it. Package read gives each column the Iceberg type
// of its stored values. The footer often says more: that a long is a duration in milliseconds, that a timestamp is an
// instant, that a column has no type at all, or that days are counted in the Julian calendar. This package gives such
// columns the Arrow types and values that they would have in an Arrow file.
package parquet

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// File is a Parquet file that belongs to no table.
type File struct {
	*read.File
	// Own is the file's schema as package read gives it. The maps are by its ids.
	Own     *iceberg.Schema
	Storage map[int]read.Storage
	// Meant has the Arrow type of each primitive whose stored type says too little.
	Meant map[int]arrow.DataType

	path string
	// instants is whether the file's INT96 timestamps are points in time.
	instants bool
	// vectors has the length of each list that was written as a vector.
	vectors  map[int]int
	calendar calendar
}

// Of interprets the footer of a file. zone is the time zone that the user named, or "".
func Of(file *read.File, path, zone string) (*File, error) {
	own, err := file.Schema()
	if err != nil {
		return nil, err
	}
	return newFile(file, own, path, zone), nil
}

func newFile(file *read.File, own *iceberg.Schema, path, zone string) *File {
	note := file.KeyValues()
	f := &File{
		File: file, Own: own, Storage: file.Storage(own), Meant: map[int]arrow.DataType{},
		path: path, instants: writesInstants(note), vectors: map[int]int{}, calendar: calendarOf(note, zone),
	}
	f.interpret(iceberg.NestedField{Type: new(own.AsStruct())}, notedType(note))
	return f
}

// interpret fills Meant and vectors. noted is the type that the writer's copy of its schema gives the field, or nil.
func (f *File) interpret(field iceberg.NestedField, noted arrow.DataType) {
	if schema.KindOf(field.Type) != schema.Other {
		if t := f.meantType(field, noted); t != nil {
			f.Meant[field.ID] = t
		}
		return
	}
	if length := schema.ArrowVectorLength(noted); length > 0 {
		f.vectors[field.ID] = length
	}
	for i, child := range schema.Children(field.Type) {
		f.interpret(child, notedChild(noted, child.Name, i))
	}
}

func (f *File) meantType(field iceberg.NestedField, noted arrow.DataType) arrow.DataType {
	storage, kind := f.Storage[field.ID], schema.KindOf(field.Type)
	switch {
	case storage.Null:
		return arrow.Null
	case storage.Interval:
		return arrow.FixedWidthTypes.MonthDayNanoInterval
	case kind == schema.Long && arrow.TypeEqual(noted, schema.ArrowPeriod):
		return noted
	case storage.Precision > 0:
		return &arrow.Decimal256Type{Precision: storage.Precision, Scale: storage.Scale}
	case storage.Int96 && f.instants:
		return arrow.FixedWidthTypes.Timestamp_us
	}
	switch t := noted.(type) {
	case *arrow.DurationType:
		if kind == schema.Long {
			return t
		}
	case *arrow.MonthIntervalType:
		if kind == schema.Int {
			return t
		}
	case *arrow.TimestampType:
		if t.TimeZone != "" && (storage.Int96 || schema.Zoned(field.Type) && t.TimeZone != "UTC") {
			return t
		}
	}
	return nil
}

// AsStored reports whether the stored values are those that were meant, in the types that Fields gives.
func (f *File) AsStored() bool {
	for _, t := range f.Meant {
		if t.ID() != arrow.TIMESTAMP {
			return false
		}
	}
	return !f.calendar.old()
}

// ArrowSchema is that of the batches of Read, if it reads all columns. It also tells the CRS of a geometry.
func (f *File) ArrowSchema() (*arrow.Schema, error) {
	sc, err := schema.ToArrow(f.Own)
	if err != nil {
		return nil, err
	}
	if len(f.Meant) > 0 {
		empty, err := f.restoreBatch(f.Own.Fields(), array.NewRecordBuilder(memory.DefaultAllocator, sc).NewRecordBatch())
		if err != nil {
			return nil, err
		}
		sc = empty.Schema()
	}
	fields := sc.Fields()
	for i, own := range f.Own.Fields() {
		fields[i] = f.withCRS(fields[i], own)
	}
	return arrow.NewSchema(fields, nil), nil
}

// withCRS marks the geometries and geographies in the Arrow form of a field, at any depth.
func (f *File) withCRS(field arrow.Field, own iceberg.NestedField) arrow.Field {
	field.Metadata = schema.WithCRS(field.Metadata, f.Storage[own.ID].Spatial)
	children := schema.Children(own.Type)
	switch t := field.Type.(type) {
	case *arrow.MapType:
		field.Type = arrow.MapOfFields(f.withCRS(t.KeyField(), children[0]), f.withCRS(t.ItemField(), children[1]))
	case *arrow.ListType:
		field.Type = arrow.ListOfField(f.withCRS(t.ElemField(), children[0]))
	case *arrow.StructType:
		inner := t.Fields()
		for i, child := range children {
			inner[i] = f.withCRS(inner[i], child)
		}
		field.Type = arrow.StructOf(inner...)
	}
	return field
}

// Fields returns the columns as schema.Declared does for an Arrow file. Geometries and geographies are binary, which
// tables of any format version take, unless spatial is set.
func (f *File) Fields(spatial bool) ([]iceberg.NestedField, error) {
	own := f.Own.Fields()
	if spatial {
		own = schema.EditFields(own, func(field *iceberg.NestedField) {
			if t := f.Storage[field.ID].Spatial; schema.StandsAlone(t) {
				field.Type = t
			}
		})
	}
	return f.declare(own)
}

func (f *File) declare(own []iceberg.NestedField) (_ []iceberg.NestedField, err error) {
	fields := slices.Clone(own)
	for i, field := range own {
		if t, ok := f.Meant[field.ID]; ok {
			stored, _ := schema.ArrowType(field.Type) // Every primitive of a file has one.
			declared, err := schema.Declared(arrow.Field{Name: field.Name, Type: inUnitOf(stored, t)})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", f.path, err)
			}
			fields[i].Type = declared[0].Type
		} else if children := schema.Children(field.Type); children != nil {
			if children, err = f.declare(children); err != nil {
				return nil, err
			}
			fields[i].Type = schema.WithChildren(field.Type, children)
		}
		if vector := schema.AsVector(fields[i], f.vectors[field.ID]); f.vectors[field.ID] > 0 && vector.Type.Equals(fields[i].Type) {
			fields[i] = vector
		}
	}
	return fields, nil
}

// Read is read.File.Read with the types and values that were meant. The fields of o.Schema must be some of Own's.
func (f *File) Read(ctx context.Context, o read.Options) iter.Seq2[read.Batch, error] {
	o.ByName, o.Amend = true, f.amend
	if len(f.Meant) == 0 && !f.calendar.old() {
		return f.File.Read(ctx, o)
	}
	return func(yield func(read.Batch, error) bool) {
		for batch, err := range f.File.Read(ctx, o) {
			if err == nil {
				batch.RecordBatch, err = f.restoreBatch(o.Schema.Fields(), batch.RecordBatch)
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

// InNanoseconds returns a field of Own with its INT96 timestamps in nanoseconds. Own has them in microseconds,
// which reach the year 9999.
func (f *File) InNanoseconds(field iceberg.NestedField) iceberg.NestedField {
	return schema.EditFields([]iceberg.NestedField{field}, func(inner *iceberg.NestedField) {
		if f.Storage[inner.ID].Int96 {
			inner.Type = iceberg.PrimitiveTypes.TimestampNs
		}
	})[0]
}

func (f *File) restoreBatch(fields []iceberg.NestedField, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	types, arrays := batch.Schema().Fields(), make([]arrow.Array, len(fields))
	for i, field := range fields {
		data, err := f.restore(field, batch.Column(i).Data())
		if err != nil {
			return nil, errs.Invalid("%s, column %q: %w", f.path, field.Name, err)
		}
		types[i].Type, arrays[i] = data.DataType(), array.MakeFromData(data)
	}
	return array.NewRecordBatch(arrow.NewSchema(types, nil), arrays, batch.NumRows()), nil
}

// restore gives the primitives of a field the types and values that were meant.
func (f *File) restore(field iceberg.NestedField, data arrow.ArrayData) (_ arrow.ArrayData, err error) {
	if schema.IsVariant(field.Type) {
		return data, nil
	}
	if schema.KindOf(field.Type) != schema.Other {
		if data, err = f.rebase(field, data); err != nil {
			return nil, err
		}
		return convert(data, f.Meant[field.ID])
	}
	t := data.DataType()
	inner, types, children := schema.Children(field.Type), t.(arrow.NestedType).Fields(), slices.Clone(data.Children())
	if t.ID() == arrow.MAP {
		inner = []iceberg.NestedField{{Type: &iceberg.StructType{FieldList: inner}}}
	}
	for i, child := range inner {
		if children[i], err = f.restore(child, children[i]); err != nil {
			return nil, err
		}
		types[i].Type = children[i].DataType()
	}
	switch t.(type) {
	case *arrow.MapType:
		entry := types[0].Type.(*arrow.StructType)
		t = arrow.MapOfFields(entry.Field(0), entry.Field(1))
	case *arrow.ListType:
		t = arrow.ListOfField(types[0])
	default:
		t = arrow.StructOf(types...)
	}
	return array.NewData(t, data.Len(), data.Buffers(), children, data.NullN(), data.Offset()), nil
}
