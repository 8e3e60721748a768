package compact

import (
	"encoding/binary"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema"
)

// file is a live file. Between the steps of planning it is held as a record, which can spill.
type file struct {
	// DataFile has no metrics but those of the sort columns, in the order of the keys.
	schema.DataFile
	sequence int64
	// groups counts the row groups, or is 0 unless the file is known to hold no NaN.
	groups int
	// age is the position in the snapshot's order, oldest first.
	age     int
	deletes []int
	// deleted estimates the rows that the deletes remove. It is no part of the record.
	deleted float64
	// fresh is set if the file is younger than quietAfter.
	fresh bool
	// arranged is set if another engine's rewrite wrote the file.
	arranged bool
}

// keyStats returns a file's metrics for each key of a sort order.
func keyStats(f *schema.DataFile, order schema.SortOrder) []schema.ColumnStats {
	stats := make([]schema.ColumnStats, len(order.Fields))
	for i, key := range order.Fields {
		stats[i] = f.Column(key.SourceID)
	}
	return stats
}

// appendRecord encodes the file. Records sort by partition, and within one by age.
func (f *file) appendRecord(b []byte) []byte {
	b = appendNumbers(b, int64(f.SpecID), int64(len(f.Partition)))
	for _, v := range f.Partition {
		b = schema.AppendKey(b, v)
	}
	b = binary.BigEndian.AppendUint64(b, uint64(f.age))
	b = schema.AppendKey(b, []byte(f.Path))
	b = appendOptional(appendOptional(b, f.SortOrderID), f.FirstRowID)
	b = appendNumbers(b, int64(f.Content), f.Rows, f.Size, f.sequence, int64(f.groups))
	b = appendNumbers(b, bit(f.fresh), bit(f.arranged), int64(len(f.Columns)))
	for _, c := range f.Columns {
		b = appendNumbers(b, int64(c.ID), c.Size, c.Values, c.Nulls, c.NaNs)
		b = schema.AppendKey(schema.AppendKey(b, c.Lower), c.Upper)
	}
	b = appendNumbers(b, int64(len(f.deletes)))
	for _, n := range f.deletes {
		b = appendNumbers(b, int64(n))
	}
	return b
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func appendOptional[N int | int64](b []byte, n *N) []byte {
	if n == nil {
		return appendNumbers(b, 0)
	}
	return appendNumbers(b, 1, int64(*n))
}

// fileDecoder reads files that this process has encoded. They share its memory.
type fileDecoder []byte

func (r *fileDecoder) file() *file {
	f := &file{DataFile: schema.DataFile{Format: iceberg.ParquetFile, SpecID: int(r.number())}}
	for range r.number() {
		f.Partition = append(f.Partition, r.value())
	}
	f.age, f.Path = int(binary.BigEndian.Uint64(r.take(8))), string(r.value())
	if r.number() != 0 {
		f.SortOrderID = new(int(r.number()))
	}
	if r.number() != 0 {
		f.FirstRowID = new(r.number())
	}
	f.Content, f.Rows, f.Size = iceberg.ManifestEntryContent(r.number()), r.number(), r.number()
	f.sequence, f.groups, f.fresh, f.arranged = r.number(), int(r.number()), r.number() != 0, r.number() != 0
	f.Columns = make([]schema.ColumnStats, r.number())
	for i := range f.Columns {
		f.Columns[i] = schema.ColumnStats{
			ID: int(r.number()), Size: r.number(), Values: r.number(), Nulls: r.number(), NaNs: r.number(), Lower: r.value(), Upper: r.value(),
		}
	}
	f.deletes = make([]int, r.number())
	for i := range f.deletes {
		f.deletes[i] = int(r.number())
	}
	return f
}

func (r *fileDecoder) take(n int) []byte {
	head := (*r)[:n:n]
	*r = (*r)[n:]
	return head
}

func (r *fileDecoder) number() int64 {
	n, size := binary.Varint(*r)
	r.take(size)
	return n
}

func (r *fileDecoder) value() (v schema.Value) {
	v, *r = schema.CutKey(*r)
	return slices.Clip(v)
}
