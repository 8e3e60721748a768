package column

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// Slots describes the places of an Arrow array. A page has values for the valid ones only.
type Slots struct {
	Count, Nulls int
	// Valid has a bit for each slot. It is nil if there are no nulls.
	Valid []byte
}

// SlotsOf returns a slot for each definition level, which is null if the level is below least.
func SlotsOf(def []uint8, least uint8) Slots {
	valid := appendReached(make([]byte, 0, (len(def)+7)/8), def, least)
	if nulls := len(def) - bitutil.CountSetBits(valid, 0, len(def)); nulls > 0 {
		return Slots{Count: len(def), Nulls: nulls, Valid: valid}
	}
	return Slots{Count: len(def)}
}

func (s Slots) has(i int) int { return int(s.Valid[i>>3] >> (i & 7) & 1) }

// PlainIsArrow reports whether the leaf's PLAIN values are, as they lie, the buffer of an Arrow array without nulls.
func (l *Leaf) PlainIsArrow() bool {
	return l.Width > 0 && l.Element.Logical.Kind != format.Decimal && l.Element.Type != format.Boolean
}

// Buffers returns the buffers of a canonical Arrow array, but for its validity bitmap, with p's values in the valid
// slots. They belong to the garbage collector.
func (l *Leaf) Buffers(p *Page, s Slots) ([][]byte, error) {
	if l.Width == 0 {
		return variableBuffers(p, s)
	}
	values, width := s.Count-s.Nulls, l.Width
	decimal, boolean := l.Element.Logical.Kind == format.Decimal, l.Element.Type == format.Boolean
	var out []byte
	switch {
	case decimal:
		out, width = make([]byte, 16*s.Count), 16
		plain := p.Data
		if p.Dict != nil {
			plain = p.Dict.AppendPlain(nil, p.Index)
			defer Give(plain)
		}
		l.widenDecimals(unsafecast.Slice[decimal128.Num](out)[:values], plain)
	case p.Dict != nil:
		out = make([]byte, width*s.Count)
		permuteFixed(out, p.Dict.Data, width, p.Index)
	case s.Nulls == 0:
		// Unlike make, append does not clear the memory first.
		out = append([]byte(nil), p.Data...)
	default:
		out = make([]byte, width*s.Count)
		copy(out, p.Data)
	}
	if s.Nulls > 0 {
		spread(out, width, s)
	}
	if boolean {
		out = appendBits(make([]byte, 0, (s.Count+7)/8), out)
	}
	return [][]byte{out}, nil
}

func (l *Leaf) widenDecimals(dst []decimal128.Num, plain []byte) {
	switch l.Element.Type {
	case format.Int32:
		for i, v := range unsafecast.Slice[int32](plain) {
			dst[i] = decimal128.FromI64(int64(v))
		}
	case format.Int64:
		for i, v := range unsafecast.Slice[int64](plain) {
			dst[i] = decimal128.FromI64(v)
		}
	default:
		// These values are big-endian, and from 9 to 16 bytes wide.
		for i := range dst {
			v := plain[i*l.Width:][:l.Width]
			dst[i] = decimal128.New(int64(binary.BigEndian.Uint64(v))>>(8*(16-l.Width)), binary.BigEndian.Uint64(v[l.Width-8:]))
		}
	}
}

// spread moves the values at the front of out to their slots, and clears the slots of nulls.
func spread(out []byte, width int, s Slots) {
	switch width {
	case 4:
		spreadNumbers(unsafecast.Slice[uint32](out), s)
	case 8:
		spreadNumbers(unsafecast.Slice[uint64](out), s)
	default:
		for i, next := s.Count-1, s.Count-s.Nulls-1; i > next; i-- {
			if slot := out[i*width:][:width]; s.has(i) == 1 {
				copy(slot, out[next*width:])
				next--
			} else {
				clear(slot)
			}
		}
	}
}

func spreadNumbers[T uint32 | uint64](out []T, s Slots) {
	for i, next := s.Count-1, s.Count-s.Nulls-1; i > next; i-- {
		valid := s.has(i)
		out[i] = out[max(next, 0)] & -T(valid)
		next -= valid
	}
}

// A value of up to wordsSize bytes is copied as whole words, which is faster than a call and may reach past its end.
const wordsSize = 32

func variableBuffers(p *Page, s Slots) ([][]byte, error) {
	values := s.Count - s.Nulls
	size := p.PlainSize() - LengthSize*values
	if size > math.MaxInt32 {
		return nil, errors.New("one row holds more than 2 GiB")
	}
	offsets, data := make([]int32, s.Count+1), make([]byte, size+2*wordsSize)
	if p.Dict != nil {
		p.Dict.copyBare(data, offsets[1:], p.Index)
	} else {
		copyBare(data, offsets[1:][:values], p.Data)
	}
	// The ends move to their slots, and a null ends where the value before it does.
	for i, next := s.Count, values; i > next; i-- {
		offsets[i] = offsets[next]
		next -= s.has(i - 1)
	}
	return [][]byte{unsafecast.Slice[byte](offsets), data[:size]}, nil
}

// copyBare copies PLAIN values of varying size to dst without their lengths, and notes where each of them ends.
func copyBare(dst []byte, ends []int32, src []byte) {
	src = src[:cap(src)]
	from, end := 0, 0
	for i := range ends {
		length := int(binary.LittleEndian.Uint32(src[from:]))
		// Copying twice as much spares texts of around wordsSize bytes a branch that cannot be predicted.
		if from += LengthSize; length <= 2*wordsSize && from+2*wordsSize <= len(src) {
			to, value := dst[end:end+2*wordsSize], src[from:from+2*wordsSize]
			copyWords(to, value)
			copyWords(to[wordsSize:], value[wordsSize:])
		} else {
			copy(dst[end:], src[from:from+length])
		}
		from, end = from+length, end+length
		ends[i] = int32(end)
	}
}

// copyBare copies the entries that index names to dst without their lengths, and notes where each of them ends.
func (d *Dictionary) copyBare(dst []byte, ends, index []int32) {
	src, offsets, end := d.Data[:cap(d.Data)], d.offsets, 0
	ends = ends[:len(index)]
	short := d.longest <= LengthSize+wordsSize
	for i, entry := range index {
		from, to := int(offsets[entry])+LengthSize, int(offsets[entry+1])
		switch {
		case to-from > 2*wordsSize || from+2*wordsSize > len(src):
			copy(dst[end:], src[from:to])
		case short:
			copyWords(dst[end:end+wordsSize], src[from:from+wordsSize])
		default:
			out, value := dst[end:end+2*wordsSize], src[from:from+2*wordsSize]
			copyWords(out, value)
			copyWords(out[wordsSize:], value[wordsSize:])
		}
		end += to - from
		ends[i] = int32(end)
	}
}

// copyWords copies wordsSize bytes.
func copyWords(dst, src []byte) {
	*(*[16]byte)(dst) = *(*[16]byte)(src)
	*(*[16]byte)(dst[16:]) = *(*[16]byte)(src[16:])
}
