package parquet

import (
	"bytes"
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// dictionary is the PLAIN values of a dictionary page.
type dictionary struct {
	data []byte
	// offsets has the start of each value and the end of the last.
	offsets []uint32
}

func (d *dictionary) len() int { return len(d.offsets) - 1 }

func (d *dictionary) at(i int32) []byte { return d.data[d.offsets[i]:d.offsets[i+1]] }

// dictionaryBuilder gives each distinct value an index. It only appends, so a copy of its dictionary
// stays valid while it grows.
type dictionaryBuilder struct {
	dictionary
	// slots is an open-addressed table of hash<<32 | index+1, at most half full.
	slots []uint64
}

func newDictionaryBuilder() *dictionaryBuilder {
	return &dictionaryBuilder{dictionary: dictionary{offsets: []uint32{0}}, slots: make([]uint64, 64)}
}

func hashValue(v []byte) uint32 {
	const golden = 0x9E3779B97F4A7C15
	if len(v) == 8 {
		x := binary.LittleEndian.Uint64(v)
		return uint32((x ^ x>>32) * golden >> 32)
	}
	return uint32(xxh3.Hash(v))
}

// add returns the index of a PLAIN value. Values are equal if their bytes are, so -0 and NaNs survive.
func (b *dictionaryBuilder) add(v []byte) int32 {
	hash, mask := hashValue(v), uint32(len(b.slots)-1)
	i := hash & mask
	for ; b.slots[i] != 0; i = (i + 1) & mask {
		if slot := b.slots[i]; uint32(slot>>32) == hash && bytes.Equal(b.at(int32(slot)-1), v) {
			return int32(slot) - 1
		}
	}
	b.data = append(b.data, v...)
	b.offsets = append(b.offsets, uint32(len(b.data)))
	b.slots[i] = uint64(hash)<<32 | uint64(b.len())
	if 2*b.len() > len(b.slots) {
		b.rehash()
	}
	return int32(b.len() - 1)
}

func (b *dictionaryBuilder) rehash() {
	slots := make([]uint64, 2*len(b.slots))
	mask := uint32(len(slots) - 1)
	for _, slot := range b.slots {
		if slot != 0 {
			i := uint32(slot>>32) & mask
			for slots[i] != 0 {
				i = (i + 1) & mask
			}
			slots[i] = slot
		}
	}
	b.slots = slots
}
