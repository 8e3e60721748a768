package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// records describes a page that ends with PLAIN values of one size which have some bytes in common: strings of one length,
// as ids and hashes are, or longs whose high bytes agree. Those bytes would spoil the Huffman code of the rest, and a search
// finds them slowly and often misses them.
//
// From start on, the page alternates between own bytes and shared bytes, and the shared ones equal those just before start.
// The zero value means that there are no records.
type records struct{ start, own, shared int }

const (
	// leastMatch is the fewest bytes that zstd can repeat.
	leastMatch = 3
	// fewestRecords are worth the blocks that they take.
	fewestRecords = 16
	// Strings of other lengths are not looked for.
	shortestString, longestString = 8, 255
)

func (r records) stride() int { return r.own + r.shared }

func findRecords(page []byte) records {
	if r := equalStrings(page); r.stride() > 0 {
		return r
	}
	return narrowLongs(page)
}

// equalStrings finds the strings of one length with which a page ends, if they are most of it.
func equalStrings(page []byte) records {
	const prefix = 4
	for length := shortestString; length <= longestString; length++ {
		stride, start := length+prefix, len(page)
		for start >= stride && binary.LittleEndian.Uint32(page[start-stride:]) == uint32(length) {
			start -= stride
		}
		if start < len(page)/2 && len(page)-start >= fewestRecords*stride {
			return records{start: start + prefix, own: length, shared: prefix}
		}
	}
	return records{}
}

// narrowLongs finds the longs with which a page ends, if their high bytes agree. The first sixteenth may be levels.
func narrowLongs(page []byte) records {
	const size = 8
	if len(page) < fewestRecords*size {
		return records{}
	}
	start := len(page) - size
	last, differing := binary.LittleEndian.Uint64(page[start:]), uint64(1)
	for ; start >= len(page)/16+size && differing>>(8*(size-leastMatch)) == 0; start -= size {
		differing |= binary.LittleEndian.Uint64(page[start-size:]) ^ last
	}
	own := (bits.Len64(differing) + 7) / 8
	if own > size-leastMatch {
		return records{}
	}
	for start >= size && (binary.LittleEndian.Uint64(page[start-size:])^last)>>(8*own) == 0 {
		start -= size
	}
	return records{start: start + size, own: own, shared: size - own}
}

// appendOwn appends the own bytes of whole records.
func (r records) appendOwn(dst, block []byte) []byte {
	stride := r.stride()
	if stride != 8 {
		for ; len(block) > 0; block = block[stride:] {
			dst = append(dst, block[:r.own]...)
		}
		return dst
	}
	// Each long is stored whole, and the next one overwrites its shared bytes.
	at := len(dst)
	dst = slices.Grow(dst, len(block))[:at+len(block)]
	for ; len(block) >= 8; block, at = block[8:], at+r.own {
		binary.LittleEndian.PutUint64(dst[at:], binary.LittleEndian.Uint64(block))
	}
	return dst[:at]
}

// expand fills the records of page from at on with their own bytes, which have eight more of capacity.
func (r records) expand(page []byte, at int, own []byte) {
	stride := r.stride()
	if stride != 8 || at < 8 {
		for ; len(own) > 0; own, at = own[r.own:], at+stride {
			copy(page[at:], own[:r.own])
			copy(page[at+r.own:at+stride], page[at-r.shared:])
		}
		return
	}
	mask := uint64(1)<<(8*r.own) - 1
	high := binary.LittleEndian.Uint64(page[at-8:]) &^ mask
	for from := 0; from < len(own); from, at = from+r.own, at+8 {
		binary.LittleEndian.PutUint64(page[at:at+8], binary.LittleEndian.Uint64(own[from:from+8])&mask|high)
	}
}
