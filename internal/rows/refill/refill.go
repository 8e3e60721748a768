// Package refill gives the rows of a data file new values in some top-level columns.
//
// The file is spliced: the new columns are written, the others are copied, and every row keeps its position. If the
// new values may change the partition or the order of its rows, the file is rewritten instead.
package refill

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Memory is the share of the budget that filling one file should have.
const Memory = 64 << 20

// Filler says which columns get new values. It is safe for concurrent use.
type Filler struct {
	// Schema is the table's, with any new columns. Fields are those of its top-level fields that get new values.
	Schema *iceberg.Schema
	Fields []iceberg.NestedField
	// Sources, if set, has for each of Fields the column that is read in its place.
	Sources []iceberg.NestedField
	// RowMaps holds the origins of rewritten files. Without it every file is spliced.
	RowMaps *budget.Stash
	// DryRun reads and edits the rows, and makes no file.
	DryRun bool
}

// Edit makes the new values of a file's rows. The first column of each batch is the rows' positions, and slots has the
// index of the column for each of Filler.Fields. Edit must emit all columns of all rows, in order, with the indexes of
// the rows that count as updated.
type Edit func(rows scan.Batches, slots []int, emit func(columns []arrow.Array, updated []int) error) error

// Result is what became of a file.
type Result struct {
	// Outputs take the file's place. There are none in a dry run, and if the edit has changed nothing.
	Outputs []schema.DataFile
	Updated int64
	// Rewritten means that the rows have moved, and that the deleted ones are left out. From format version 2 on, Origin
	// then says where they went.
	Rewritten bool
	Origin    *rowmap.Rows
}

// Fill writes the files that take the place of a task's. The task must have its column statistics. A spliced file gets
// the given name, which comes from Names.
func (f *Filler) Fill(ctx context.Context, at *scan.Table, task scan.Task, name string, edit Edit, b *budget.Budget) (res Result, err error) {
	fields, version := f.Fields, at.Metadata.Version()
	if res.Rewritten = f.RowMaps != nil && f.Moves(at.Table, &task.File); res.Rewritten && !f.DryRun {
		fields = f.Schema.Fields()
	} else if !f.DryRun {
		task.Deletes = nil // A splice keeps every position.
	}
	if version >= 3 {
		fields = append(slices.Clip(fields), schema.Lineage(f.Schema)...)
	}
	written := iceberg.NewSchema(0, fields...)
	form, err := schema.ToArrow(written)
	if err != nil {
		return res, err
	}
	old, slots, err := f.bind(fields)
	if err != nil {
		return res, err
	}
	task.Match = filter.All
	split, err := at.Split(old, task)
	if err != nil {
		return res, err
	}
	reading, writing := b.Split(b.Limit()/3), b.Rest()
	defer reading.Close()
	defer writing.Close()
	reader := scan.NewReader(at.Store, reading)
	defer reader.Close()

	var out destination
	switch {
	case f.DryRun:
		out = nowhere
	case res.Rewritten:
		if version > 1 {
			res.Origin = rowmap.Input(f.RowMaps, 0, task.File.Rows)
			drop := func(_ int, deleted *roaring64.Bitmap) error { return res.Origin.Drop(deleted) }
			if err := at.EachDeleted(ctx, reader, []scan.Task{task}, drop); err != nil {
				return res, err
			}
		}
		out, err = rewriter(at, written, &res.Origin, writing)
	default:
		out, err = f.splicer(ctx, at, task.File, name, fields, split.Table.Constants, writing)
	}
	if err != nil {
		return res, err
	}
	defer out.close()

	err = edit(reader.Read(ctx, old, split), slots, func(columns []arrow.Array, updated []int) error {
		res.Updated += int64(len(updated))
		columns = slices.Clone(columns[1:])
		if last := len(columns) - 1; version >= 3 {
			columns[last] = MarkUpdated(columns[last], updated)
		}
		return out.write(ctx, array.NewRecordBatch(form, columns, -1))
	})
	if err == nil && (res.Updated > 0 || f.Sources != nil) {
		res.Outputs, err = out.finish(ctx)
	}
	return res, err
}

// bind returns the query that reads each row's position and its old values for some fields, and the slots of an Edit.
func (f *Filler) bind(fields []iceberg.NestedField) (_ *scan.Query, slots []int, err error) {
	read := slices.Insert(slices.Clone(fields), 0, schema.Unclaimed(f.Schema, scan.PositionColumn))
	for i, target := range f.Fields {
		slots = append(slots, slices.IndexFunc(read, func(field iceberg.NestedField) bool { return field.ID == target.ID }))
		if f.Sources != nil {
			read[slots[i]] = f.Sources[i]
		}
	}
	q, err := scan.Bind(iceberg.NewSchema(0, read...), scan.Selection{}, nil)
	return q, slots, err
}

// Moves reports whether the new values decide the partition of a file's rows, or their order.
func (f *Filler) Moves(t *catalog.Table, file *schema.DataFile) bool {
	var ids []int
	if spec := t.Metadata.PartitionSpecByID(file.SpecID); spec != nil {
		for _, field := range spec.Fields() {
			if _, void := field.Transform.(iceberg.VoidTransform); !void {
				ids = append(ids, field.SourceID())
			}
		}
	}
	for _, order := range t.Metadata.SortOrders() {
		if order.ID == t.Order().ID || file.SortOrderID != nil && order.ID == *file.SortOrderID {
			ids = append(ids, order.SourceIDs()...)
		}
	}
	return f.fills(ids)
}

// fills reports whether any of the columns with these ids is among Fields or Sources.
func (f *Filler) fills(ids []int) bool {
	return schema.Narrow(slices.Concat(f.Fields, f.Sources), ids) != nil
}

// MarkUpdated returns the column _last_updated_sequence_number with a null in some rows, which then take the sequence
// number of the commit.
func MarkUpdated(numbers arrow.Array, rows []int) arrow.Array {
	if len(rows) == 0 {
		return numbers
	}
	valid := make([]bool, numbers.Len())
	for i := range valid {
		valid[i] = numbers.IsValid(i)
	}
	for _, row := range rows {
		valid[row] = false
	}
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.AppendValues(numbers.(*array.Int64).Int64Values(), valid)
	return b.NewArray()
}

// Width returns how many files to fill at once within the given memory. That is up to twice the threads, since a splice
// mostly waits for storage.
func Width(memory int64, threads int) int64 { return max(1, min(2*int64(threads), memory/Memory)) }

// SideBySide calls fill for each of n files, several at a time, within what b has left.
func SideBySide(ctx context.Context, b *budget.Budget, n int, fill func(ctx context.Context, i int, share *budget.Budget) error) error {
	b = b.Rest()
	defer b.Close()
	share := b.Limit() / min(Width(b.Limit(), b.Threads()), int64(max(n, 1)))
	return b.SideBySide(ctx, slices.Repeat([]int64{share}, n), fill)
}
