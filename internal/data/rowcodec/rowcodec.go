// Package rowcodec turns rows into bytes, so that they can be sorted, spilled, hashed and compared without regard to types.
//
// A row is one cell for each top-level column. A cell is a value as schema.AppendKey writes it. The value of a struct,
// list or map is the cells of its fields, its elements, or its keys and values in turn. The fingerprints that tables
// store of their streams are hashes of cells, so this form must not change.
package rowcodec

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/variant"
)

// Writer turns Arrow arrays into bytes. It is for one goroutine.
type Writer struct {
	// OneNaN gives every NaN the same cell. Otherwise a NaN keeps its bits, in which Parquet's writers differ.
	OneNaN bool
	// SortMaps gives maps with the same entries the same cell. Otherwise the entries keep their order.
	SortMaps bool
	// Variants, if set, gives equal variants the same cell. Otherwise they keep their bytes, in which writers differ.
	Variants *variant.Normalizer
	scratch  []byte
}

// AppendRow adds the cells of row i of some canonical arrays, and reports whether none of them is null.
func (w *Writer) AppendRow(dst []byte, columns []arrow.Array, i int) (_ []byte, whole bool) {
	whole = true
	for _, arr := range columns {
		start := len(dst)
		dst = w.Append(dst, arr, i)
		whole = whole && dst[start] != 0
	}
	return dst, whole
}

// Append adds the cell of row i of a canonical array.
func (w *Writer) Append(dst []byte, arr arrow.Array, i int) []byte {
	if arr.IsNull(i) {
		return schema.AppendKey(dst, nil)
	}
	start := len(dst)
	switch arr := arr.(type) {
	case *array.Struct:
		if w.Variants != nil && arr.DataType() == arrow.DataType(schema.ArrowVariant) {
			// A malformed variant is compared by its bytes.
			metadata, value, _ := w.Variants.Normal(arr.Field(0).(*array.Binary).Value(i), arr.Field(1).(*array.Binary).Value(i))
			dst = schema.AppendKey(schema.AppendKey(dst, metadata), value)
			break
		}
		for field := range arr.NumField() {
			dst = w.Append(dst, arr.Field(field), i)
		}
	case *array.Map:
		var entries [][]byte
		for from, to := arr.ValueOffsets(i); from < to; from++ {
			if dst = w.Append(w.Append(dst, arr.Keys(), int(from)), arr.Items(), int(from)); w.SortMaps {
				entries, dst = append(entries, slices.Clone(dst[start:])), dst[:start]
			}
		}
		slices.SortFunc(entries, bytes.Compare)
		dst = append(dst, slices.Concat(entries...)...)
	case *array.List:
		for from, to := arr.ValueOffsets(i); from < to; from++ {
			dst = w.Append(dst, arr.ListValues(), int(from))
		}
	default:
		if w.scratch = schema.ValueAt(w.scratch, arr, i); w.OneNaN {
			return schema.AppendKey(dst, withOneNaN(arr, w.scratch))
		}
		return schema.AppendKey(dst, w.scratch)
	}
	var head [binary.MaxVarintLen64]byte
	return slices.Insert(dst, start, binary.AppendUvarint(head[:0], uint64(len(dst)-start)+1)...)
}

func withOneNaN(arr arrow.Array, v schema.Value) schema.Value {
	switch arr.(type) {
	case *array.Float32:
		return schema.Widen(iceberg.PrimitiveTypes.Float32, v)
	case *array.Float64:
		return schema.Widen(iceberg.PrimitiveTypes.Float64, v)
	}
	return v
}

// BuildRow adds a row's cells to the builders of its columns. Beyond the end of the cells, every value is null.
func BuildRow(columns []array.Builder, cells []byte) {
	for _, b := range columns {
		var v schema.Value
		v, cells = schema.CutKey(cells)
		Build(b, v)
	}
}

// Build adds a cell's value to the builder of a canonical array.
func Build(b array.Builder, v schema.Value) {
	if v == nil {
		b.AppendNull()
		return
	}
	next := func(child array.Builder) {
		var inner schema.Value
		inner, v = schema.CutKey(v)
		Build(child, inner)
	}
	switch b := b.(type) {
	case *array.StructBuilder:
		b.Append(true)
		for field := range b.NumField() {
			next(b.FieldBuilder(field))
		}
	case *array.MapBuilder:
		for b.Append(true); len(v) > 0; {
			next(b.KeyBuilder())
			next(b.ItemBuilder())
		}
	case *array.ListBuilder:
		for b.Append(true); len(v) > 0; {
			next(b.ValueBuilder())
		}
	default:
		schema.AppendValue(b, v)
	}
}
