package ipccut

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/source/arrow/ipccheck"
)

// partSize is the size that a small batch aims at, if the budget allows.
const partSize = 2 << 20

// longest bounds the number of values in an array. No real array has more, and their size in bytes cannot overflow.
const longest = 1 << 40

var errTooLarge = errors.New("too many rows")

// batch is a large batch, whose rows from next on are yet to be passed on. step is how many to try at once.
type batch struct {
	*ipccheck.Batch
	buffers    []budget.Piece
	next, step int64
	// body and scratch serve one part after another.
	body, scratch []byte
}

// part returns the message of the next rows.
func (b *batch) part(sc *arrow.Schema, memory *budget.Budget) (io.Reader, error) {
	aim := min(partSize, memory.Limit()/4)
	for {
		c := cutter{batch: b, limit: aim, out: ipccheck.Batch{Version: b.Version, Rows: min(b.step, b.Rows-b.next)}}
		if b.body = b.body[:0]; c.out.Rows == 1 {
			c.limit = memory.Limit()
		}
		switch err := c.fields(sc.Fields(), b.next, b.next+c.out.Rows); {
		case errors.Is(err, errTooLarge) && c.out.Rows == 1:
			return nil, memory.RowTooLarge("one row", c.needed, c.needed, memory.Limit())
		case errors.Is(err, errTooLarge):
			b.step = max(1, min(c.out.Rows/2, int64(float64(c.out.Rows)*float64(aim)/float64(c.needed))))
		case err != nil:
			return nil, err
		default:
			if b.next += c.out.Rows; int64(len(b.body)) < aim/3 {
				b.step = c.out.Rows * 2
			}
			return io.MultiReader(bytes.NewReader(c.out.Header(int64(len(b.body)))), bytes.NewReader(b.body)), nil
		}
	}
}

// stored returns the type that says how values of t lie in buffers.
func stored(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case arrow.ExtensionType:
		return stored(t.StorageType())
	case *arrow.DictionaryType:
		return t.IndexType
	}
	return t
}

func canCut(fields []arrow.Field) bool {
	return !slices.ContainsFunc(fields, func(f arrow.Field) bool {
		switch t := stored(f.Type).(type) {
		case *arrow.ListType, *arrow.LargeListType, *arrow.FixedSizeListType, *arrow.MapType, *arrow.StructType:
			return !canCut(t.(arrow.NestedType).Fields())
		case arrow.NestedType:
			return true // unions, list views and run ends
		}
		return false
	})
}

// cutter builds one part. It meets the large batch's nodes and buffers in the order in which it adds its own.
type cutter struct {
	*batch
	out ipccheck.Batch
	// taken counts the large batch's buffers so far.
	taken int
	// limit bounds the part's body. After errTooLarge, needed is the size that exceeded it.
	limit, needed int64
}

func (c *cutter) fields(fields []arrow.Field, from, to int64) error {
	for _, f := range fields {
		if err := c.array(stored(f.Type), from, to); err != nil {
			return err
		}
	}
	return nil
}

// array adds a range of the next array.
func (c *cutter) array(t arrow.DataType, from, to int64) error {
	node := len(c.out.Nodes)
	if node == len(c.Nodes) || from < 0 || to < from || to > c.Nodes[node][0] || to > longest {
		return errDamaged
	}
	c.out.Nodes = append(c.out.Nodes, [2]int64{to - from, 0})
	switch {
	case t.ID() == arrow.NULL:
		c.out.Nodes[node][1] = to - from
		return nil
	case c.Nodes[node][1] == 0:
		if _, err := c.copy(0, 0); err != nil {
			return err
		}
	default:
		valid, err := c.bits(from, to)
		if err != nil {
			return err
		}
		c.out.Nodes[node][1] = to - from - int64(bitutil.CountSetBits(valid, 0, int(to-from)))
	}
	return c.values(t, from, to)
}

func (c *cutter) values(t arrow.DataType, from, to int64) (err error) {
	switch t := t.(type) {
	case *arrow.BooleanType:
		_, err = c.bits(from, to)
	case *arrow.StructType:
		err = c.fields(t.Fields(), from, to)
	case *arrow.FixedSizeListType:
		err = c.fields(t.Fields(), from*int64(t.Len()), to*int64(t.Len()))
	case arrow.BinaryViewDataType:
		err = c.views(from, to)
	case arrow.OffsetsDataType:
		if from, to, err = c.offsets(int64(t.OffsetTypeTraits().BytesRequired(1)), from, to); err != nil {
			return err
		}
		if list, ok := t.(arrow.NestedType); ok {
			return c.fields(list.Fields(), from, to)
		}
		_, err = c.copy(from, to-from)
	case arrow.FixedWidthDataType:
		_, err = c.copy(from*int64(t.Bytes()), (to-from)*int64(t.Bytes()))
	default:
		err = errDamaged
	}
	return err
}

// copy adds a range of the next buffer. The result is valid until the next call.
func (c *cutter) copy(offset, length int64) ([]byte, error) {
	if c.taken == len(c.buffers) || offset < 0 || length < 0 || length > 0 && length > int64(c.buffers[c.taken].Len())-offset {
		return nil, errDamaged
	}
	start, padded := int64(len(c.body)), (length+7)&^7
	if c.needed = start + padded; c.needed > c.limit {
		return nil, errTooLarge
	}
	c.body = slices.Grow(c.body, int(padded))[:c.needed]
	c.out.Buffers = append(c.out.Buffers, [2]int64{start, length})
	data := c.body[start:][:length]
	if c.taken++; length > 0 {
		if _, err := c.buffers[c.taken-1].Reader().ReadAt(data, offset); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// bits adds a range of the next buffer, which is a bitmap.
func (c *cutter) bits(from, to int64) ([]byte, error) {
	data, err := c.copy(from/8, bitutil.BytesForBits(to)-from/8)
	if err == nil && from%8 != 0 {
		c.scratch = append(c.scratch[:0], data...)
		bitutil.CopyBitmap(c.scratch, int(from%8), int(to-from), data, 0)
	}
	return data, err
}

// offsets adds a range of the next buffer, which has offsets of a width, and returns the range that they span.
func (c *cutter) offsets(width, from, to int64) (first, end int64, err error) {
	if from == to {
		// An array without values need not have the one offset, but some readers want it.
		if _, err := c.copy(0, 0); err != nil {
			return 0, 0, err
		}
		c.body, c.out.Buffers[len(c.out.Buffers)-1][1] = append(c.body, make([]byte, 8)...), width
		return 0, 0, nil
	}
	data, err := c.copy(from*width, (to-from+1)*width)
	if err != nil {
		return 0, 0, err
	}
	if width == 4 {
		first, end = rebase(arrow.GetData[int32](data))
	} else {
		first, end = rebase(arrow.GetData[int64](data))
	}
	return first, end, nil
}

func rebase[T int32 | int64](offsets []T) (first, end int64) {
	first, end = int64(offsets[0]), int64(offsets[len(offsets)-1])
	for i := range offsets {
		offsets[i] -= T(first)
	}
	return first, end
}

// views adds a range of string views and, of each of their data buffers, the range that they point into.
func (c *cutter) views(from, to int64) error {
	const size, inline = 16, 12
	column, node := len(c.out.Variadic), c.out.Nodes[len(c.out.Nodes)-1]
	if column == len(c.Variadic) {
		return errDamaged
	}
	valid := c.out.Buffers[len(c.out.Buffers)-1][0]
	views, err := c.copy(from*size, (to-from)*size)
	if err != nil {
		return err
	}
	number := func(view []byte, i int) int64 { return int64(int32(binary.LittleEndian.Uint32(view[4*i:]))) }
	used := slices.Repeat([][2]int64{{math.MaxInt64, 0}}, int(c.Variadic[column]))
	for i := range int(to - from) {
		view := views[i*size:][:size]
		if node[1] > 0 && !bitutil.BitIsSet(c.body[valid:], i) {
			clear(view)
		}
		if length, buffer, offset := number(view, 0), number(view, 2), number(view, 3); length > inline {
			if buffer < 0 || buffer >= int64(len(used)) {
				return errDamaged
			}
			used[buffer] = [2]int64{min(used[buffer][0], offset), max(used[buffer][1], offset+length)}
		}
	}
	for view := range slices.Chunk(views, size) {
		if number(view, 0) > inline {
			binary.LittleEndian.PutUint32(view[12:], uint32(number(view, 3)-used[number(view, 2)][0]))
		}
	}
	for _, span := range used {
		if _, err := c.copy(min(span[0], span[1]), max(span[1]-span[0], 0)); err != nil {
			return err
		}
	}
	c.out.Variadic = append(c.out.Variadic, c.Variadic[column])
	return nil
}
