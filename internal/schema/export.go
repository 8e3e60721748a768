package schema

import (
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// ExportSchema returns the Arrow form in which rows leave Nilas: the canonical one, with vectors as fixed-size lists,
// variants as Arrow's extension type, geometries and geographies marked as GeoArrow's WKB, and unknown as the null type.
func ExportSchema(sc *iceberg.Schema) (*arrow.Schema, error) {
	fields, err := arrowFields(sc.Fields())
	if err != nil {
		return nil, err
	}
	return arrow.NewSchema(exportFields(sc.Fields(), fields), nil), nil
}

var exportedVariant = extensions.NewDefaultVariantType()

// changesOnExport reports whether f or anything inside it leaves in another form than the canonical one.
func changesOnExport(f iceberg.NestedField) bool {
	return VectorLength(f) > 0 || IsOpaque(f.Type) || slices.ContainsFunc(Children(f.Type), changesOnExport)
}

func exportFields(fields []iceberg.NestedField, canonical []arrow.Field) []arrow.Field {
	out := slices.Clone(canonical)
	for i, f := range fields {
		if !changesOnExport(f) {
			continue
		}
		switch t := f.Type.(type) {
		case iceberg.VariantType:
			out[i].Type = exportedVariant
		case iceberg.UnknownType:
			out[i].Type = arrow.Null
		case spatialType:
			out[i].Metadata = withGeoArrow(out[i].Metadata, t)
		}
		switch t := out[i].Type.(type) {
		case *arrow.MapType:
			pair := exportFields(Children(f.Type), []arrow.Field{t.KeyField(), t.ItemField()})
			out[i].Type = arrow.MapOfFields(pair[0], pair[1])
		case *arrow.StructType:
			out[i].Type = arrow.StructOf(exportFields(Children(f.Type), t.Fields())...)
		case *arrow.ListType:
			if length := VectorLength(f); length > 0 {
				out[i].Type = arrow.FixedSizeListOfField(int32(length), t.ElemField())
			} else {
				out[i].Type = arrow.ListOfField(exportFields(Children(f.Type), t.Fields())[0])
			}
		}
	}
	return out
}

// Export gives canonical batches of sc the form of ExportSchema. It fails at a vector of another length, which
// another engine may have written.
func Export(sc *iceberg.Schema, batches iter.Seq2[arrow.RecordBatch, error]) iter.Seq2[arrow.RecordBatch, error] {
	fields := sc.Fields()
	if !slices.ContainsFunc(fields, changesOnExport) {
		return batches
	}
	// A null vector takes all of its room once it is exported, so a batch may have to leave in parts.
	const partValues = 1 << 20
	values := 0
	for c := range Columns(sc) {
		values += VectorLength(c.NestedField)
	}
	step := int64(max(partValues/max(values, 1), 1))
	return func(yield func(arrow.RecordBatch, error) bool) {
		form, err := ExportSchema(sc)
		if err != nil {
			yield(nil, err)
			return
		}
		for batch, err := range batches {
			for from := int64(0); err == nil && from < batch.NumRows(); from += step {
				part := batch.NewSlice(from, min(from+step, batch.NumRows()))
				var columns []arrow.Array
				if columns, err = exportArrays(fields, form.Fields(), part.Column); err == nil && !yield(array.NewRecordBatch(form, columns, part.NumRows()), nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func exportArrays(fields []iceberg.NestedField, forms []arrow.Field, canonical func(int) arrow.Array) ([]arrow.Array, error) {
	out := make([]arrow.Array, len(fields))
	for i, f := range fields {
		if out[i] = canonical(i); changesOnExport(f) {
			data, err := exportArray(f, forms[i].Type, out[i])
			if err != nil {
				return nil, err
			}
			out[i] = array.MakeFromData(data)
		}
	}
	return out, nil
}

func exportArray(f iceberg.NestedField, form arrow.DataType, arr arrow.Array) (arrow.ArrayData, error) {
	switch data := arr.Data(); {
	case IsUnknown(f.Type):
		return array.NewNull(arr.Len()).Data(), nil
	case IsSpatial(f.Type):
		return data, nil
	case IsVariant(f.Type):
		parts := arr.(*array.Struct)
		return array.NewData(form, arr.Len(), []*memory.Buffer{Validity(arr)}, []arrow.ArrayData{required(parts.Field(0)), required(parts.Field(1))}, arr.NullN(), 0), nil
	}
	buffers := []*memory.Buffer{Validity(arr)}
	var (
		children []arrow.Array
		err      error
	)
	switch t := form.(type) {
	case *arrow.StructType:
		children, err = exportArrays(Children(f.Type), t.Fields(), arr.(*array.Struct).Field)
	case *arrow.FixedSizeListType:
		children = make([]arrow.Array, 1)
		children[0], err = vectorValues(f, arr.(*array.List))
	case arrow.ListLikeType:
		offsets, entries := OwnEntries(arr.(array.ListLike))
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)))
		inner := Children(f.Type)
		if len(inner) == 2 {
			inner = []iceberg.NestedField{{Type: &iceberg.StructType{FieldList: inner}}}
		}
		children, err = exportArrays(inner, []arrow.Field{t.ElemField()}, func(int) arrow.Array { return entries })
	}
	if err != nil {
		return nil, err
	}
	data := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		data[i] = child.Data()
	}
	return array.NewData(form, arr.Len(), buffers, data, arr.NullN(), 0), nil
}

// required returns an array without its bitmap of nulls, for a field that is null only where its struct is.
func required(arr arrow.Array) arrow.ArrayData {
	data := arr.Data()
	return array.NewData(data.DataType(), data.Len(), append([]*memory.Buffer{nil}, data.Buffers()[1:]...), nil, 0, data.Offset())
}

// Validity returns a copy of an array's bitmap of nulls that starts at its first row, or nil if it has no nulls.
func Validity(arr arrow.Array) *memory.Buffer {
	if arr.NullN() == 0 {
		return nil
	}
	bits := make([]byte, bitutil.BytesForBits(int64(arr.Len())))
	bitutil.CopyBitmap(arr.NullBitmapBytes(), arr.Data().Offset(), arr.Len(), bits, 0)
	return memory.NewBufferBytes(bits)
}

// OwnEntries returns the entries of a list or map that may be a slice, and offsets into them.
func OwnEntries(lists array.ListLike) ([]int32, arrow.Array) {
	offsets := make([]int32, lists.Len()+1)
	var first, end int64
	if lists.Len() > 0 {
		first, _ = lists.ValueOffsets(0)
	}
	for i := range lists.Len() {
		_, end = lists.ValueOffsets(i)
		offsets[i+1] = int32(end - first)
	}
	return offsets, array.NewSlice(lists.ListValues(), first, end)
}

// vectorValues returns the elements of vectors, with zeros in the room of the null ones.
func vectorValues(f iceberg.NestedField, lists *array.List) (arrow.Array, error) {
	offsets, entries := OwnEntries(lists)
	length, dense := VectorLength(f), true
	for i := range lists.Len() {
		n := int(offsets[i+1] - offsets[i])
		if dense = dense && n == length; n != length && lists.IsValid(i) {
			return nil, errs.Invalid("column %s is a %s, but another writer gave a row %d values: read it as JSON to find the row, or drop the length with {alter AlterOptions.WidenColumns} '%[1]s list<float>'",
				syntax.Quote(f.Name), vectorName(length), n)
		}
	}
	if dense {
		return entries, nil
	}
	values, padded := entries.(*array.Float32), array.NewFloat32Builder(memory.DefaultAllocator)
	padded.Reserve(lists.Len() * length)
	zeros := make([]float32, length)
	for i := range lists.Len() {
		row, valid := zeros, []bool(nil)
		if lists.IsValid(i) {
			row = values.Float32Values()[offsets[i]:offsets[i+1]]
			for j := 0; j < length && values.NullN() > 0; j++ {
				valid = append(valid, values.IsValid(int(offsets[i])+j))
			}
		}
		padded.AppendValues(row, valid)
	}
	return padded.NewArray(), nil
}
