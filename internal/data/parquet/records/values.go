package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	pq "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
)

// values is a queue of one column's decoded values, nulls left out, whatever their physical type.
type values interface {
	// decode appends the values of up to n levels of the reader's current page.
	decode(r file.ColumnChunkReader, n int, def, rep []int16) (levels int, err error)
	len() int
	// size is the number of bytes that the first n values have beyond their slots.
	size(n int) int
	// convert makes Arrow buffers of the first values, as many as s has valid slots.
	convert(s slots) ([]*memory.Buffer, error)
	drop(n int)
	// bound converts one value of the footer's statistics. It reports false for a malformed one.
	bound(plain []byte) ([]*memory.Buffer, bool)
}

// newValues returns nil if the column cannot be read as want. With a nil want it can be decoded only.
func newValues(c *pq.Column, want iceberg.Type, exact bool) values {
	decodeOnly := want == nil
	if decodeOnly {
		want = iceberg.UnknownType{}
	}
	switch c.PhysicalType() {
	case parquet.Types.Boolean:
		return newNumbers(boolConverter(want), decodeOnly)
	case parquet.Types.Int32:
		return newNumbers(integerConverter[int32](c, want, exact), decodeOnly)
	case parquet.Types.Int64:
		return newNumbers(integerConverter[int64](c, want, exact), decodeOnly)
	case parquet.Types.Int96:
		return newNumbers(int96Converter(want, exact), decodeOnly)
	case parquet.Types.Float:
		return newNumbers(floatConverter[float32](c, want), decodeOnly)
	case parquet.Types.Double:
		return newNumbers(floatConverter[float64](c, want), decodeOnly)
	case parquet.Types.ByteArray:
		return newStrings(bytesConverter[parquet.ByteArray](c, want), 0, decodeOnly)
	case parquet.Types.FixedLenByteArray:
		return newStrings(bytesConverter[parquet.FixedLenByteArray](c, want), c.TypeLength(), decodeOnly)
	default:
		return nil
	}
}

func newNumbers[T any](convert converter[T], decodeOnly bool) values {
	if convert == nil && !decodeOnly {
		return nil
	}
	return &queue[T]{converter: convert, parse: func(plain []byte) (v T, ok bool) {
		n, err := binary.Decode(plain, binary.LittleEndian, &v)
		return v, err == nil && n == len(plain)
	}}
}

// newStrings queues views of the pages, which therefore must outlive them.
func newStrings[T ~[]byte](convert converter[T], width int, decodeOnly bool) values {
	if convert == nil && !decodeOnly {
		return nil
	}
	return &queue[T]{converter: convert, measure: byteLength[T], parse: func(plain []byte) (T, bool) {
		return bytes.Clone(plain), width == 0 || len(plain) == width
	}}
}

type queue[T any] struct {
	converter converter[T]
	parse     func(plain []byte) (T, bool)
	measure   func([]T) int

	values []T
	bytes  int
}

type pageDecoder[T any] interface {
	ReadBatchInPage(n int64, values []T, def, rep []int16) (levels int64, read int, err error)
}

func (q *queue[T]) decode(r file.ColumnChunkReader, n int, def, rep []int16) (int, error) {
	decoder, ok := r.(pageDecoder[T])
	if !ok {
		return 0, errors.New("its physical type is unknown")
	}
	have := len(q.values)
	q.values = slices.Grow(q.values, n)
	levels, read, err := decoder.ReadBatchInPage(int64(n), q.values[have:have+n], def, rep)
	q.values = q.values[:have+read]
	if q.measure != nil {
		q.bytes += q.measure(q.values[have:])
	}
	return int(levels), err
}

func (q *queue[T]) len() int { return len(q.values) }

func (q *queue[T]) size(n int) int {
	if q.measure == nil || n == len(q.values) {
		return q.bytes
	}
	return q.measure(q.values[:n])
}

func (q *queue[T]) convert(s slots) ([]*memory.Buffer, error) {
	return q.converter(q.values[:s.n-s.nulls], s)
}

func (q *queue[T]) drop(n int) {
	q.bytes -= q.size(n)
	q.values = shift(q.values, n)
}

func (q *queue[T]) bound(plain []byte) ([]*memory.Buffer, bool) {
	v, ok := q.parse(plain)
	if !ok {
		return nil, false
	}
	out, err := q.converter([]T{v}, slots{n: 1})
	return out, err == nil
}

// shift removes the first n elements and keeps the capacity.
func shift[T any](s []T, n int) []T { return s[:copy(s, s[n:])] }
