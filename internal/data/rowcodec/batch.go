package rowcodec

import (
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/nilas-io/nilas/internal/schema"
)

// AppendNulls adds the cells of n nulls.
func AppendNulls(dst []byte, n int) []byte { return append(dst, make([]byte, n)...) }

// Batcher turns rows back into batches. Rows that are nearly all nulls cost little: a column's nulls are appended in
// bulk when its next value comes, and the columns that have no value in a batch share one array for each type.
type Batcher struct {
	schema  *arrow.Schema
	columns []array.Builder
	// lengths has the number of values in each of the columns.
	lengths []int
	// Rows counts the rows since the last batch, and Size is about their memory.
	Rows, Size int
}

// NewBatcher returns a batcher of canonical batches.
func NewBatcher(sc *arrow.Schema) *Batcher {
	return &Batcher{schema: sc, columns: array.NewRecordBuilder(memory.DefaultAllocator, sc).Fields(), lengths: make([]int, sc.NumFields())}
}

// Set gives the current row the cells of the columns from first on. The others stay null.
func (b *Batcher) Set(first int, cells []byte) {
	b.Size += len(cells)
	for i := first; len(cells) > 0 && i < len(b.columns); {
		if cells[0] == 0 && len(cells) >= 8 {
			nulls := bits.TrailingZeros64(binary.LittleEndian.Uint64(cells)) / 8
			i, cells = i+nulls, cells[nulls:]
			continue
		}
		var v schema.Value
		if v, cells = schema.CutKey(cells); v != nil {
			b.catchUp(i)
			Build(b.columns[i], v)
			b.lengths[i]++
			b.Size += 8
		}
		i++
	}
}

func (b *Batcher) catchUp(i int) {
	if b.lengths[i] < b.Rows {
		b.columns[i].AppendNulls(b.Rows - b.lengths[i])
		b.lengths[i] = b.Rows
	}
}

// EndRow closes the current row.
func (b *Batcher) EndRow() { b.Rows++ }

// Batch hands over the rows so far.
func (b *Batcher) Batch() arrow.RecordBatch {
	arrays, blanks := make([]arrow.Array, len(b.columns)), map[arrow.DataType]arrow.Array{}
	for i, column := range b.columns {
		t, blank := b.schema.Field(i).Type, b.lengths[i] == 0
		if blank {
			arrays[i] = blanks[t]
		}
		if arrays[i] == nil {
			b.catchUp(i)
			if arrays[i], b.lengths[i] = column.NewArray(), 0; blank {
				blanks[t] = arrays[i]
			} else if 2*arrays[i].NullN() < b.Rows {
				column.Reserve(b.Rows)
			}
		}
	}
	batch := array.NewRecordBatch(b.schema, arrays, int64(b.Rows))
	b.Rows, b.Size = 0, 0
	return batch
}
