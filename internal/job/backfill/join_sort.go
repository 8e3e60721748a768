package backfill

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/bloom"

	"github.com/nilas-io/nilas/internal/rows/scan"
)

// The join's own columns take ids that no table's will reach.
var (
	keyField    = iceberg.NestedField{ID: iceberg.MaxStructFieldID - 1, Type: iceberg.PrimitiveTypes.Binary}
	numberField = iceberg.NestedField{ID: iceberg.MaxStructFieldID - 2, Type: iceberg.PrimitiveTypes.Int64}
)

// sortJoin takes three sorts, so that nothing has to fit in memory: the keyed source by key, the table's keys by
// key, and the matches by row.
func (j *joiner) sortJoin(ctx context.Context, source scan.Batches) (spilled, error) {
	// The Bloom filter spares sorting most of a table that is far larger than the source.
	known, seed := make(bloom.SplitBlockFilter, max(1, min(j.working.Limit()/16, 64<<20)/bloom.BlockSize)), maphash.MakeSeed()
	defer j.working.Split(int64(len(known)) * bloom.BlockSize).Close()
	b := j.working.Rest()
	defer b.Close()
	values, err := sortRows(ctx, b, slices.Concat([]iceberg.NestedField{keyField}, j.targets.fields), func(add func([]arrow.Array) error) error {
		return each(ctx, source, func(batch arrow.RecordBatch) error {
			keys := batch.Column(0).(*array.Binary)
			for row := range keys.Len() {
				known.Insert(maphash.Bytes(seed, keys.Value(row)))
			}
			return add(batch.Columns())
		})
	})
	if err != nil {
		return nil, err
	}
	defer values.close()

	rows, err := sortRows(ctx, b, []iceberg.NestedField{keyField, numberField}, func(add func([]arrow.Array) error) error {
		return j.tableKeys(ctx, func(columns []arrow.Array, number func(int) int64) error {
			keys, numbers := newKeyBuilder(columns), []int64(nil)
			eachKey(columns, func(row int, key []byte) {
				if key != nil && known.Check(maphash.Bytes(seed, key)) {
					keys.Append(key)
					numbers = append(numbers, number(row))
				}
			})
			if len(numbers) == 0 {
				return nil
			}
			return add([]arrow.Array{keys.NewArray(), longArray(numbers)})
		})
	})
	if err != nil {
		return nil, err
	}
	defer rows.close()

	j.Progress("matching", 0, -1)
	return sortRows(ctx, b, slices.Concat([]iceberg.NestedField{numberField}, j.targets.fields), func(add func([]arrow.Array) error) error {
		// Closing the two inputs here frees their disk space before this sort merges its runs.
		defer values.close()
		defer rows.close()
		half, other := j.reading.Split(j.reading.Limit()/2), j.reading.Rest()
		defer half.Close()
		defer other.Close()
		m := matcher{joiner: j, table: newCursor(rows.read(ctx, half)), picker: picker{add: add}}
		defer m.table.stop()
		return each(ctx, values.read(ctx, other), func(batch arrow.RecordBatch) error { return m.match(batch) })
	})
}

// matcher walks the sorted source beside the table's sorted keys.
type matcher struct {
	*joiner
	picker picker
	table  *cursor
	last   []byte
}

func (m *matcher) match(batch arrow.RecordBatch) error {
	keys := batch.Column(0).(*array.Binary)
	m.picker.values = batch.Columns()[1:]
	for row := range keys.Len() {
		found := false
		if key := keys.Value(row); keys.IsValid(row) {
			if bytes.Equal(key, m.last) {
				return m.twice(key)
			}
			var err error
			if found, err = m.seek(key, row); err != nil {
				return err
			}
			m.last = key
		}
		if !found {
			m.result.Unmatched++
		}
	}
	return m.picker.flush()
}

// seek moves past the table's keys up to that of a row of the source, and picks it for those that equal it.
func (m *matcher) seek(key []byte, row int) (found bool, _ error) {
	for t := m.table; ; t.row++ {
		if more, err := t.load(); !more {
			return found, err
		}
		switch bytes.Compare(t.batch.Column(0).(*array.Binary).Value(t.row), key) {
		case 1:
			return found, nil
		case 0:
			found = true
			if err := m.picker.pick(longs(t.batch.Column(1))[t.row], row); err != nil {
				return found, err
			}
		}
	}
}
