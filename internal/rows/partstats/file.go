package partstats

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// figure is a column of the file, after the partition's values.
type figure struct {
	id   int
	name string
	kind iceberg.Type
	// requiredFrom is the first format version in which the column is required, or 0.
	requiredFrom int
	// of returns a partition's value for the column. It is nil for a column that is always null.
	of func(*partition) int64
}

var long, integer iceberg.Type = iceberg.Int64Type{}, iceberg.Int32Type{}

// The ids of the columns that are also read.
const partitionID, specID, updatedAtID, updatedByID = 1, 2, 11, 12

// figures are in Java's order. Only format version 3 has the last. The count of live rows is left null, as in Java, whose
// incremental updates would not correct it.
var figures = []figure{
	{specID, "spec_id", integer, 1, func(p *partition) int64 { return int64(p.specID) }},
	{3, "data_record_count", long, 1, func(p *partition) int64 { return p.Rows }},
	{4, "data_file_count", integer, 1, func(p *partition) int64 { return p.DataFiles }},
	{5, "total_data_file_size_in_bytes", long, 1, func(p *partition) int64 { return p.dataSize }},
	{6, "position_delete_record_count", long, 3, func(p *partition) int64 { return p.PositionDeletes }},
	{7, "position_delete_file_count", integer, 3, func(p *partition) int64 { return p.PositionFiles }},
	{8, "equality_delete_record_count", long, 3, func(p *partition) int64 { return p.EqualityDeletes }},
	{9, "equality_delete_file_count", integer, 3, func(p *partition) int64 { return p.EqualityFiles }},
	{10, "total_record_count", long, 0, nil},
	{updatedAtID, "last_updated_at", long, 0, func(p *partition) int64 { return p.updatedAt }},
	{updatedByID, "last_updated_snapshot_id", long, 0, func(p *partition) int64 { return p.updatedBy }},
	{13, "dv_count", integer, 3, func(p *partition) int64 { return p.Vectors }},
}

// columns returns the file's schema, and its figures.
func (c *census) columns() ([]iceberg.NestedField, []figure) {
	version, chosen := c.metadata.Version(), figures
	if version < 3 {
		chosen = chosen[:len(chosen)-1]
	}
	fields := []iceberg.NestedField{{ID: partitionID, Name: "partition", Type: &iceberg.StructType{FieldList: c.fields}, Required: true}}
	for _, f := range chosen {
		fields = append(fields, iceberg.NestedField{ID: f.id, Name: f.name, Type: f.kind, Required: f.requiredFrom > 0 && version >= f.requiredFrom})
	}
	return fields, chosen
}

// recallUpdates takes from the old file when each partition was last changed, which the table forgets when snapshots
// expire. The format lets that be unknown, so a file that cannot be read, such as one in Avro, is passed over.
func (c *census) recallUpdates(ctx context.Context, s store.Store, old metadata.StatisticsFile, b *budget.Budget) {
	file, err := read.Open(ctx, read.Recorded(s, old.Path, old.Size), b)
	if err != nil {
		return
	}
	defer file.Close()
	fields, _ := c.columns()
	wanted := iceberg.NewSchema(0, schema.Narrow(fields, []int{partitionID, specID, updatedAtID, updatedByID})...)
	for batch, err := range file.Read(ctx, read.Options{Schema: wanted}) {
		if err != nil {
			return
		}
		tuples, specs := batch.Column(0).(*array.Struct), batch.Column(1).(*array.Int32)
		at, by := batch.Column(2).(*array.Int64), batch.Column(3).(*array.Int64)
		for row := range tuples.Len() {
			var key []byte
			for i, f := range c.fields {
				key = schema.AppendKey(key, schema.Widen(f.Type, schema.ValueAt(nil, tuples.Field(i), row)))
			}
			if p := c.partitions[manifest.PartitionID{SpecID: int(specs.Value(row)), Key: string(key)}]; p != nil && at.IsValid(row) && by.IsValid(row) {
				p.noteUpdate(at.Value(row), by.Value(row))
			}
		}
	}
}

// write stores the file, and returns its size.
func (c *census) write(ctx context.Context, s store.Store, path string, b *budget.Budget) (size int64, err error) {
	const batchRows = 1024
	fields, chosen := c.columns()
	sc := iceberg.NewSchema(0, fields...)
	canonical, err := schema.ToArrow(sc)
	if err != nil {
		return 0, err
	}
	err = store.Write(ctx, s, path, func(out store.Writer) error {
		w, err := write.NewStreamWriter(out, sc, nil, b)
		if err != nil {
			return err
		}
		rows := array.NewRecordBuilder(memory.DefaultAllocator, canonical)
		for some := range slices.Chunk(slices.SortedFunc(maps.Values(c.partitions), c.compare), batchRows) {
			for _, p := range some {
				p.appendTo(rows, chosen)
			}
			if err := w.Write(ctx, rows.NewRecordBatch()); err != nil {
				return err
			}
		}
		written, err := w.Close(ctx)
		size = written.Size
		return err
	})
	return size, err
}

func (p *partition) appendTo(rows *array.RecordBuilder, chosen []figure) {
	tuple := rows.Field(0).(*array.StructBuilder)
	tuple.Append(true)
	for i, v := range p.values {
		schema.AppendValue(tuple.FieldBuilder(i), v)
	}
	for i, f := range chosen {
		var v schema.Value
		if f.of != nil && (f.requiredFrom > 0 || p.updatedAt > 0) {
			v = schema.LongValue(nil, f.of(p))
		}
		schema.AppendValue(rows.Field(1+i), v)
	}
}

// compare orders rows by their values, nulls first.
func (c *census) compare(a, b *partition) int {
	for i, f := range c.fields {
		switch x, y := a.values[i], b.values[i]; {
		case x == nil && y == nil:
		case x == nil:
			return -1
		case y == nil:
			return 1
		default:
			if order := schema.Compare(f.Type)(x, y); order != 0 {
				return order
			}
		}
	}
	return cmp.Compare(a.specID, b.specID)
}
