package column

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
)

// This file turns levels, and flags, which are bytes of 0 or 1, into bits and back. The first flag is the lowest bit.

// packFlags packs the eight flags of a word.
func packFlags(flags uint64) byte { return byte(flags * 0x0102040810204080 >> 56) }

// appendBits packs flags.
func appendBits(dst, flags []byte) []byte {
	for ; len(flags) >= 8; flags = flags[8:] {
		dst = append(dst, packFlags(binary.LittleEndian.Uint64(flags)))
	}
	if len(flags) > 0 {
		var last [8]byte
		copy(last[:], flags)
		dst = appendBits(dst, last[:])
	}
	return dst
}

const everyByte, highBits = 0x0101010101010101, 0x8080808080808080

// spreadBits gives each bit of src a byte of dst.
func spreadBits(dst, src []byte) {
	const ownBit = 0x8040201008040201
	for i, b := range src {
		binary.LittleEndian.PutUint64(dst[8*i:], (uint64(b)*everyByte&ownBit+0x7f*everyByte)>>7&everyByte)
	}
}

// setBits sets the bits of words from one up to, but not including, another.
func setBits(words []uint64, from, to int) {
	for ; from < to; from = from&^63 + 64 {
		words[from/64] |= ^uint64(0) >> (64 - min(to-from, 64)) << (from % 64)
	}
}

// appendReached appends a bit for each level, which is set unless the level is below least.
func appendReached(dst []byte, levels []uint8, least uint8) []byte {
	all := uint64(least) * everyByte
	for ; len(levels) >= 8; levels = levels[8:] {
		// The lower seven bits of eight levels are compared in one subtraction. They decide where the highest are equal.
		some := binary.LittleEndian.Uint64(levels)
		reached := some&^all | ^(some^all)&(some|highBits-all&^highBits)
		dst = append(dst, packFlags(reached>>7&everyByte))
	}
	if len(levels) > 0 {
		var last [8]uint8
		copy(last[:], levels)
		dst = appendReached(dst, last[:], least)
		dst[len(dst)-1] &= 1<<len(levels) - 1
	}
	return dst
}

// deposits[places][some] spreads the low bits of some, in order, over the bits that are set in the four-bit mask
// places.
var deposits = func() (table [16][16]uint8) {
	for places := range table {
		for some := range table[places] {
			for left, rest := places, some; left != 0; left, rest = left&(left-1), rest>>1 {
				table[places][some] |= uint8(rest & 1 * (left & -left))
			}
		}
	}
	return table
}()

// SpreadBits overwrites out with one bit for each definition level. A level that stands for a value gets the next bit
// of values, and any other level gets null.
func (l *Leaf) SpreadBits(out []uint64, def []uint8, values []uint64, null bool) []uint64 {
	out = slices.Grow(out[:0], len(def)/64+1)[:len(def)/64+1]
	rows, packed := appendReached(unsafecast.Slice[byte](out)[:0], def, l.MaxDef), unsafecast.Slice[byte](values)
	next, nulls := 0, -byte(One(null))
	for i, places := range rows {
		var some byte
		if at := next / 8; at < len(packed) {
			some = byte((uint(packed[at]) | uint(packed[min(at+1, len(packed)-1)])<<8) >> (next % 8))
		}
		rows[i] = deposits[places&15][some&15] | deposits[places>>4][some>>bits.OnesCount8(places&15)&15]<<4 | nulls&^places
		next += bits.OnesCount8(places)
	}
	return out
}
