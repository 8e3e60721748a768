// Package rowtest is a plain model of rows for tests: random ones of any schema, and their conversion to and from
// Arrow. Its values have the form that schema.Widen gives, so equal rows can be compared by their bytes.
package rowtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// Row holds a struct's fields, a list's elements or a map's entries, which are Rows of key and value.
// Each is nil, a schema.Value or a Row.
type Row = []any

// Primitives has a column of every primitive type, for schema.ParseSchema.
const Primitives = "b boolean, i int, l long, f float, d double, d9 decimal(9,2), d18 decimal(18,4), d20 decimal(20,2), " +
	"d38 decimal(38,10), day date, t time, ts timestamp, tz timestamptz, s string, u uuid, fx fixed(3), bin binary"

// Nested has columns of each nested type inside each other.
const Nested = "st struct<x: int, y: struct<z: string not null, w: double>>, li list<long>, ls list<string not null>, " +
	"ll list<list<boolean>>, m map<string, struct<p: decimal(20,2), q: list<float>>>"

// Random returns n rows. Each primitive column draws on about spread values, the edges of its type among them.
func Random(r *rand.Rand, sc *iceberg.Schema, n, spread int) []Row {
	rows := make([]Row, n)
	for i := range rows {
		rows[i] = randomFields(r, sc.Fields(), spread)
	}
	return rows
}

func randomFields(r *rand.Rand, fields []iceberg.NestedField, spread int) Row {
	row := make(Row, len(fields))
	for i, f := range fields {
		if !f.Required && r.IntN(6) == 0 {
			continue
		}
		switch t := f.Type.(type) {
		case *iceberg.StructType:
			row[i] = randomFields(r, t.FieldList, spread)
		case *iceberg.ListType:
			list := Row{}
			for range r.IntN(4) {
				list = append(list, randomFields(r, t.Fields(), spread)...)
			}
			row[i] = list
		case *iceberg.MapType:
			entries := Row{}
			for range r.IntN(3) {
				entries = append(entries, randomFields(r, t.Fields(), spread))
			}
			row[i] = entries
		default:
			row[i] = primitive(t, r.IntN(spread))
		}
	}
	return row
}

// primitive returns value number n of a type.
func primitive(t iceberg.Type, n int) schema.Value {
	mixed := int64(uint64(n) * 0x9E3779B97F4A7C15)
	switch t := t.(type) {
	case iceberg.BooleanType:
		return schema.BoolValue(nil, n%2 == 0)
	case iceberg.Int32Type, iceberg.DateType:
		return schema.IntValue(nil, edge(n, int32(mixed>>40), 0, -1, math.MaxInt32, math.MinInt32))
	case iceberg.TimeType:
		return schema.LongValue(nil, int64(uint64(mixed)%86_400_000_000))
	case iceberg.Float32Type:
		return schema.Widen(t, schema.FloatValue(nil, float32(float(n, mixed))))
	case iceberg.Float64Type:
		return schema.Widen(t, schema.DoubleValue(nil, float(n, mixed)))
	case iceberg.DecimalType:
		largest := decimal128.GetMaxValue(int32(t.Precision()))
		return schema.DecimalValue(nil, edge(n, decimal128.FromI64(mixed>>36), largest, largest.Negate(), decimal128.FromI64(-1)))
	case iceberg.StringType, iceberg.BinaryType:
		long := strings.Repeat("é", 150)
		return schema.Value(edge(n, fmt.Sprintf("%s%x", "a shared prefix"[:n%16], mixed>>(n%60)), "", "a", "a\x00", "\U0010FFFF", long+"b", long+"a"))
	case iceberg.UUIDType:
		return append(schema.LongValue(nil, int64(n%3-1)), schema.LongValue(nil, mixed)...)
	case iceberg.FixedType:
		return append(schema.LongValue(nil, mixed>>8), make([]byte, t.Len())...)[:t.Len()]
	default:
		return schema.LongValue(nil, edge(n, mixed>>12, 0, -1, math.MaxInt64, math.MinInt64))
	}
}

func float(n int, mixed int64) float64 {
	return edge(n, float64(mixed>>30)/8, 0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1))
}

func edge[T any](n int, other T, edges ...T) T {
	if n < len(edges) {
		return edges[n]
	}
	return other
}

// Batch returns rows in the canonical Arrow form of sc, which must have one.
func Batch(sc *iceberg.Schema, rows []Row) arrow.RecordBatch {
	arrowSchema, err := schema.ToArrow(sc)
	if err != nil {
		panic(err)
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrowSchema)
	for _, row := range rows {
		for i, v := range row {
			build(b.Field(i), v)
		}
	}
	return b.NewRecordBatch()
}

func build(b array.Builder, v any) {
	row, nested := v.(Row)
	if !nested {
		value, _ := v.(schema.Value)
		schema.AppendValue(b, value)
		return
	}
	switch b := b.(type) {
	case *array.StructBuilder:
		b.Append(true)
		for i, field := range row {
			build(b.FieldBuilder(i), field)
		}
	case *array.ListBuilder:
		b.Append(true)
		for _, element := range row {
			build(b.ValueBuilder(), element)
		}
	case *array.MapBuilder:
		b.Append(true)
		for _, entry := range row {
			build(b.KeyBuilder(), entry.(Row)[0])
			build(b.ItemBuilder(), entry.(Row)[1])
		}
	}
}

// Rows returns the rows of a batch, with the columns of sc, which are found by name.
func Rows(sc *iceberg.Schema, batch arrow.RecordBatch) []Row {
	rows := make([]Row, batch.NumRows())
	for _, f := range sc.Fields() {
		column := batch.Column(batch.Schema().FieldIndices(f.Name)[0])
		for i := range rows {
			rows[i] = append(rows[i], value(column, i))
		}
	}
	return rows
}

func value(arr arrow.Array, i int) any {
	if arr.IsNull(i) {
		return nil
	}
	row := Row{}
	switch arr := arr.(type) {
	case *array.Struct:
		for field := range arr.NumField() {
			row = append(row, value(arr.Field(field), i))
		}
	case array.ListLike:
		for from, to := arr.ValueOffsets(i); from < to; from++ {
			row = append(row, value(arr.ListValues(), int(from)))
		}
	default:
		return schema.ValueAt(nil, arr, i)
	}
	return row
}
