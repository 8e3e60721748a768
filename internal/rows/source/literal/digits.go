package literal

import (
	"encoding/binary"
	"math/bits"
)

// Most numbers have at most eight characters, and are read as one word. A loop over them would end at a branch that the
// processor cannot predict.

// fitsWord reports whether b, which is not empty, can be read as one word.
func fitsWord(b []byte) bool { return len(b) <= 8 && cap(b) >= 8 }

// digitWord returns a word with the value of one character of b in each byte. The last character is in the highest
// byte, and the bytes below the first are zero. others has the top bit set in each byte that is no digit.
func digitWord(b []byte) (word, others uint64) {
	const ones = 0x0101010101010101
	word = (binary.LittleEndian.Uint64(b[:8]) ^ '0'*ones) << ((64 - 8*uint(len(b))) & 63)
	return word, (word&(0x7f*ones) + 0x76*ones | word) & (0x80 * ones)
}

// wordValue returns the number that the eight digits of a word spell.
func wordValue(word uint64) int64 {
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return int64(word * (10000<<32 + 1) >> 32)
}

// shortFloat is Float for text without a sign that fits a word.
func shortFloat(b []byte, mark byte) (float64, bool) {
	word, others := digitWord(b)
	if others == 0 {
		return float64(wordValue(word)), true
	}
	places := bits.LeadingZeros64(others) / 8
	// The digits before the mark move up into its place.
	before := others>>7 - 1
	word = word&before<<8 | word&^(before<<8|0xff)
	return float64(wordValue(word)) / powers[places], others&(others-1) == 0 && places > 0 && b[len(b)-1-places] == mark
}
