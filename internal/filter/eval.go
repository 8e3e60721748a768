package filter

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/schema"
)

// Eval returns which rows of a canonical batch the filter selects. It finds its columns by field id. The result has no
// nulls, starts at bit 0 of its buffer, and belongs to the garbage collector.
func (f *Filter) Eval(batch arrow.RecordBatch) (*array.Boolean, error) {
	rows := int(batch.NumRows())
	selected := newMask(rows)
	if err := f.eval(selected, func(p *predicate, out mask) error { return p.eval(batch, out) }); err != nil {
		return nil, err
	}
	bitutil.SetBitsTo(selected, int64(rows), int64(len(selected)*8-rows), false)
	return array.NewBoolean(rows, memory.NewBufferBytes(selected), nil, 0), nil
}

// mask is an Arrow bitmap of whole 64-bit words. The bits beyond the last row mean nothing.
type mask []byte

func newMask(rows int) mask { return unsafecast.Slice[byte](make([]uint64, (rows+63)/64)) }

func (m mask) words64() []uint64   { return unsafecast.Slice[uint64](m) }
func (m mask) words() int          { return len(m) / 8 }
func (m mask) word(i int) uint64   { return binary.LittleEndian.Uint64(m[i*8:]) }
func (m mask) set(i int, w uint64) { binary.LittleEndian.PutUint64(m[i*8:], w) }

func (m mask) invert() {
	for i := range m.words() {
		m.set(i, ^m.word(i))
	}
}

// eval overwrites out with the rows that the filter selects. It calls test for each predicate, which must likewise
// overwrite the mask that it is given.
func (f *Filter) eval(out mask, test func(p *predicate, out mask) error) error {
	if f != nil && f.predicate != nil {
		return test(f.predicate, out)
	}
	clear(out)
	if f == nil || !f.or {
		out.invert()
	}
	if f == nil {
		return nil
	}
	term := make(mask, len(out))
	for _, t := range f.terms {
		if err := t.eval(term, test); err != nil {
			return err
		}
		for i := range out.words() {
			if f.or {
				out.set(i, out.word(i)|term.word(i))
			} else {
				out.set(i, out.word(i)&term.word(i))
			}
		}
	}
	return nil
}

func (p *predicate) eval(batch arrow.RecordBatch, out mask) error {
	path := schema.Locate(batch, p.column.ID)
	if path == nil {
		return fmt.Errorf("filter: the batch lacks column %s (field id %d)", p.column.FullName(), p.column.ID)
	}
	if want, _ := schema.ArrowType(p.column.Type); len(p.cuts) > 0 && !arrow.TypeEqual(want, path[0].DataType()) {
		return fmt.Errorf("filter: column %s is %s in the batch, not %s", p.column.FullName(), path[0].DataType(), want)
	}
	p.evalPath(path, out)
	return nil
}

// evalPath overwrites out with the rows that the predicate selects. path has the array of the predicate's column, and
// then those of the structs around it.
func (p *predicate) evalPath(path []arrow.Array, out mask) {
	if clear(out); len(p.cuts) > 0 && path[0].Len() > 0 {
		p.kernel()(path[0], out)
	}
	// The loop below clears the bits of the nulls. So for a predicate that selects nulls, the opposite predicate is
	// worked out, and the result is inverted at the end.
	if p.lowest != p.null {
		out.invert()
	}
	for _, arr := range path {
		if arr.NullN() > 0 {
			bitutil.BitmapAnd(out, arr.NullBitmapBytes(), 0, int64(arr.Data().Offset()), out, 0, int64(arr.Len()))
		}
	}
	if p.null {
		out.invert()
	}
}

// kernel sets, in a cleared mask, the bit of each value that lies above an odd number of cuts.
type kernel func(arr arrow.Array, out mask)

func (p *predicate) compile() kernel {
	switch p.kind {
	case schema.Decimal:
		return p.decimalKernel()
	case schema.String, schema.Binary, schema.Fixed, schema.UUID:
		return p.bytesKernel()
	default:
		return p.numberKernel()
	}
}

// numberKernel maps values to integers of the same order, 64 at a time, and compares them without branches.
func (p *predicate) numberKernel() kernel {
	var least []int64 // the least key above each cut
	for _, c := range p.cuts {
		key := schema.AsLong(c.value)
		if p.kind.Floating() {
			key = floatKey(schema.AsDouble(c.value))
		} else if p.kind == schema.Boolean {
			key = int64(bit(schema.AsBool(c.value)))
		}
		if !c.after || key < math.MaxInt64 {
			least = append(least, key+int64(bit(c.after)))
		}
	}
	steps := newSteps(least)
	return func(arr arrow.Array, out mask) {
		var buffer [64]int64
		for i := range out.words() {
			out.set(i, steps.aboveOdd(p.keys(arr, i*64, buffer[:min(64, arr.Len()-i*64)])))
		}
	}
}

// keys returns the keys of len(buffer) rows, in buffer unless the array holds them as they are.
func (p *predicate) keys(arr arrow.Array, from int, buffer []int64) []int64 {
	switch p.kind {
	case schema.Boolean:
		for i := range buffer {
			buffer[i] = int64(bit(arr.(*array.Boolean).Value(from + i)))
		}
	case schema.Int, schema.Date:
		for i, v := range arrow.GetValues[int32](arr.Data(), 1)[from:][:len(buffer)] {
			buffer[i] = int64(v)
		}
	case schema.Float:
		for i, v := range arr.(*array.Float32).Values()[from:][:len(buffer)] {
			buffer[i] = floatKey(float64(v))
		}
	case schema.Double:
		for i, v := range arr.(*array.Float64).Values()[from:][:len(buffer)] {
			buffer[i] = floatKey(v)
		}
	default:
		return arrow.GetValues[int64](arr.Data(), 1)[from:][:len(buffer)]
	}
	return buffer
}

// floatKey gives both zeros one key, and every NaN the key above infinity.
func floatKey(f float64) int64 {
	const infinity = 0x7ff << 52
	bits := int64(math.Float64bits(f))
	size, sign := bits&math.MaxInt64, bits>>63
	if size > infinity {
		return infinity + 1
	}
	return (size ^ sign) - sign
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func (p *predicate) decimalKernel() kernel {
	steps := make([]decimal128.Num, len(p.cuts))
	for i, c := range p.cuts {
		steps[i] = schema.AsDecimal(c.value).Add(decimal128.FromU64(bit(c.after)))
	}
	return func(arr arrow.Array, out mask) {
		for i, v := range arr.(*array.Decimal128).Values() {
			out[i/8] |= byte(sort.Search(len(steps), func(j int) bool { return v.Less(steps[j]) })&1) << (i % 8)
		}
	}
}

func (p *predicate) bytesKernel() kernel {
	// For up to fewPoints points, comparing with each one is faster than hashing.
	const fewPoints = 4
	test := func(v []byte) bool {
		below, end := 0, len(p.cuts)
		for below < end {
			if i := (below + end) / 2; bytes.Compare(v, p.cuts[i].value) < int(bit(p.cuts[i].after)) {
				end = i
			} else {
				below = i + 1
			}
		}
		return below%2 == 1
	}
	switch {
	case p.points && len(p.cuts) <= 2*fewPoints:
		test = func(v []byte) bool {
			for i := 0; i < len(p.cuts); i += 2 {
				if bytes.Equal(v, p.cuts[i].value) {
					return true
				}
			}
			return false
		}
	case p.points:
		members := make(map[string]bool, len(p.cuts)/2)
		for _, c := range p.cuts {
			members[string(c.value)] = true
		}
		test = func(v []byte) bool { return members[string(v)] }
	}
	return func(arr arrow.Array, out mask) {
		if ext, ok := arr.(array.ExtensionArray); ok {
			arr = ext.Storage()
		}
		if fixed, ok := arr.(*array.FixedSizeBinary); ok {
			for i := range fixed.Len() {
				out[i/8] |= byte(bit(test(fixed.Value(i)))) << (i % 8)
			}
			return
		}
		values := arr.(interface {
			ValueOffsets() []int32
			ValueBytes() []byte
		})
		offsets, data := values.ValueOffsets(), values.ValueBytes()
		for i, end := range offsets[1:] {
			out[i/8] |= byte(bit(test(data[offsets[i]-offsets[0]:end-offsets[0]]))) << (i % 8)
		}
	}
}
