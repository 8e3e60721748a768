// Package sortkey is the one comparison of sort keys. It turns a value into a series of 64-bit words
// that compare as unsigned integers, which suits both radix sorting and merging.
package sortkey

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/iceberg-go"
)

// Kind tells how a value's bytes are read.
type Kind uint8

// The kinds.
const (
	// Bytes compare without sign, a prefix first: strings, binary, fixed, UUIDs and booleans.
	Bytes Kind = iota
	// Integer is little-endian two's complement of 4 or 8 bytes.
	Integer
	// Float is little-endian IEEE 754 of 4 or 8 bytes. -0 precedes +0, and all NaNs are equal and greatest.
	Float
	// Decimal is big-endian two's complement of 1 to 16 bytes.
	Decimal
)

// KindOf returns the kind of a primitive type's values in Iceberg's single-value form.
func KindOf(t iceberg.Type) Kind {
	switch t.(type) {
	case iceberg.BooleanType, iceberg.StringType, iceberg.BinaryType, iceberg.FixedType, iceberg.UUIDType:
		return Bytes
	case iceberg.Float32Type, iceberg.Float64Type:
		return Float
	case iceberg.DecimalType:
		return Decimal
	default:
		return Integer
	}
}

// Key orders the values of one sort column. Nulls have no words: callers place them by NullsFirst.
type Key struct {
	Kind       Kind
	Descending bool
	NullsFirst bool
}

const (
	signBit = 1 << 63
	// Each word of a Bytes value has wordBytes of its bytes. The word's last byte is the number of bytes in the word,
	// or 0xff if more follow, so that a value precedes the same value with zeros appended.
	wordBytes = 7
)

// Word returns word number depth of v, counted from 0, and whether another word follows. If two values have equal words
// so far, either both have another word, or neither has and the values are equal.
func (k Key) Word(v []byte, depth int) (word uint64, more bool) {
	switch k.Kind {
	case Integer:
		if len(v) == 4 {
			word = uint64(int32(binary.LittleEndian.Uint32(v))) ^ signBit
		} else {
			word = binary.LittleEndian.Uint64(v) ^ signBit
		}
	case Float:
		word = floatWord(v)
	case Decimal:
		var wide [16]byte
		for i := range len(wide) - len(v) {
			wide[i] = byte(int8(v[0]) >> 7)
		}
		copy(wide[len(wide)-len(v):], v)
		wide[0] ^= 0x80
		word, more = binary.BigEndian.Uint64(wide[8*depth:]), depth == 0
	default:
		if v = v[depth*wordBytes:]; len(v) > wordBytes {
			word, more = binary.BigEndian.Uint64(v)|0xff, true
			break
		}
		for i, b := range v {
			word |= uint64(b) << (56 - 8*i)
		}
		word |= uint64(len(v))
	}
	if k.Descending {
		word = ^word
	}
	return word, more
}

func floatWord(v []byte) uint64 {
	var f float64
	if len(v) == 4 {
		f = float64(math.Float32frombits(binary.LittleEndian.Uint32(v)))
	} else {
		f = math.Float64frombits(binary.LittleEndian.Uint64(v))
	}
	if math.IsNaN(f) {
		return math.MaxUint64
	}
	bits := math.Float64bits(f)
	return bits ^ (uint64(int64(bits)>>63) | signBit)
}

// Compare orders two values as their words do.
func (k Key) Compare(a, b []byte) int {
	if k.Kind == Bytes {
		if k.Descending {
			a, b = b, a
		}
		return bytes.Compare(a, b)
	}
	for depth := 0; ; depth++ {
		x, more := k.Word(a, depth)
		y, _ := k.Word(b, depth)
		if x != y || !more {
			return cmp.Compare(x, y)
		}
	}
}
