package column

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/zeebo/xxh3"
)

// Set is a dictionary of distinct values, whose places in it are their ids. Values are equal if their bytes are, so -0
// and NaNs survive.
type Set struct {
	*Dictionary
	// slots is an open-addressed table of hash<<32 | id+1, at most half full.
	slots []uint64
	// touched keeps the compiler from dropping loads whose purpose is to fill the cache.
	touched byte
}

// NewSet returns an empty set.
func (l *Leaf) NewSet() *Set {
	return &Set{Dictionary: l.NewDictionary(nil, 0), slots: make([]uint64, 64)}
}

// Footprint is the memory that the set takes.
func (s *Set) Footprint() int64 { return s.Dictionary.Footprint() + int64(8*len(s.slots)) }

const (
	// lookups is how many values are looked up together in a large set. Each misses the cache twice, at its slot and
	// at its value, so those are all touched first, which lets the misses overlap.
	lookups = 32
	// smallSet is the most slots of a set that stays in the processor's nearest caches.
	smallSet = 4096
	// shortValue is the most bytes of a PLAIN value that is hashed and compared as four words.
	shortValue = 32
)

// shortMasks has, from shortValue-n on, the mask that keeps n bytes.
var shortMasks = [2 * shortValue]byte(append(bytes.Repeat([]byte{0xff}, shortValue), make([]byte, shortValue)...))

func word(b *[shortValue]byte, i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }

// hashNumber serves values of four and eight bytes.
func hashNumber(v uint64) uint32 {
	const golden = 0x9E3779B97F4A7C15
	return uint32((v ^ v>>32) * golden >> 32)
}

// hashWords serves short values, padded with zeros.
func hashWords(a, b, c, d uint64) uint32 {
	p, q := bits.Mul64(a^0xa0761d6478bd642f, b^0xe7037ed1a0b428db)
	r, s := bits.Mul64(c^0x8ebc6af09c88c6e3, d^0x589965cc75374cc3)
	return hashNumber(p ^ q ^ r ^ s)
}

// hashFirst hashes the first size bytes of data.
func hashFirst(data []byte, size int) uint32 {
	if size > shortValue {
		return uint32(xxh3.Hash(data[:size]))
	}
	var padded [shortValue]byte
	v, m := &padded, (*[shortValue]byte)(shortMasks[shortValue-size:])
	if len(data) >= shortValue {
		v = (*[shortValue]byte)(data)
	} else {
		copy(v[:], data)
	}
	return hashWords(word(v, 0)&word(m, 0), word(v, 1)&word(m, 1), word(v, 2)&word(m, 2), word(v, 3)&word(m, 3))
}

// AppendIDs appends the id of each PLAIN value in data, and adds those that are new.
func (s *Set) AppendIDs(ids []int32, l *Leaf, data []byte) []int32 {
	switch l.Width {
	case 4:
		return appendNumberIDs(s, ids, unsafecast.Slice[uint32](data))
	case 8:
		return appendNumberIDs(s, ids, unsafecast.Slice[uint64](data))
	}
	for len(data) > 0 {
		ids, data = s.appendSome(ids, l, data)
	}
	return ids
}

// tryIDs is AppendIDs for strings, as long as the set is one of few and short values. Otherwise it returns nil.
func (s *Set) tryIDs(ids []int32, l *Leaf, data []byte) []int32 {
	const mostBytes, longest = 128 << 10, 256
	for len(data) > 0 {
		known := int32(s.Count)
		if l.Size(data) > longest {
			return nil
		}
		if ids, data = s.appendSome(ids, l, data); len(s.Data) > mostBytes {
			return nil
		}
		for id := known; id < int32(s.Count); id++ {
			if len(s.At(id)) > longest {
				return nil
			}
		}
	}
	return ids
}

// appendSome appends the ids of the first values of data, of which at most lookups are new, and returns the rest.
func (s *Set) appendSome(ids []int32, l *Leaf, data []byte) (_ []int32, rest []byte) {
	if l.Width == 0 && len(s.slots) <= smallSet {
		ids, data = s.appendKnown(ids, data)
	}
	var (
		hashes     [lookups]uint32
		ends       [lookups + 1]int
		candidates [lookups]int32
	)
	n, mask := 0, uint32(len(s.slots)-1)
	for ; n < lookups && ends[n] < len(data); n++ {
		size := l.Size(data[ends[n]:])
		hashes[n], ends[n+1] = hashFirst(data[ends[n]:], size), ends[n]+size
	}
	for i, hash := range hashes[:n] {
		candidates[i] = int32(s.slots[hash&mask])
	}
	if s.Count > 0 {
		touched := s.touched
		for _, candidate := range candidates[:n] {
			touched += s.At(max(candidate-1, 0))[0]
		}
		s.touched = touched
	}
	for i, hash := range hashes[:n] {
		ids = append(ids, s.find(data[ends[i]:ends[i+1]], hash))
	}
	return ids, data[ends[n]:]
}

// appendKnown appends the ids of strings for as long as they are short and in the set, and returns the rest of data.
func (s *Set) appendKnown(ids []int32, data []byte) (_ []int32, rest []byte) {
	s.Data = slices.Grow(s.Data, shortValue)
	slots, known, offsets := s.slots, s.Data[:cap(s.Data)], s.offsets
	mask, at := uint32(len(slots)-1), 0
	for at+shortValue <= len(data) {
		v := (*[shortValue]byte)(data[at : at+shortValue])
		size := LengthSize + int(binary.LittleEndian.Uint32(v[:]))
		if size > shortValue {
			break
		}
		m := (*[shortValue]byte)(shortMasks[shortValue-size:])
		hash := hashWords(word(v, 0)&word(m, 0), word(v, 1)&word(m, 1), word(v, 2)&word(m, 2), word(v, 3)&word(m, 3))
		i := hash & mask
		for slots[i] != 0 && uint32(slots[i]>>32) != hash {
			i = (i + 1) & mask
		}
		id := int32(slots[i]) - 1
		if id < 0 {
			break
		}
		// The first word holds the length, so equal words mean equal values.
		start := int(offsets[id])
		k := (*[shortValue]byte)(known[start : start+shortValue])
		if (word(v, 0)^word(k, 0))&word(m, 0)|(word(v, 1)^word(k, 1))&word(m, 1)|
			(word(v, 2)^word(k, 2))&word(m, 2)|(word(v, 3)^word(k, 3))&word(m, 3) != 0 {
			break
		}
		ids, at = append(ids, id), at+size
	}
	return ids, data[at:]
}

func appendNumberIDs[T uint32 | uint64](s *Set, ids []int32, values []T) []int32 {
	for len(values) > 0 {
		var candidates, missing [lookups]int32
		part := values[:min(len(values), lookups)]
		slots, known := s.slots, unsafecast.Slice[T](s.Data)
		mask, misses := uint32(len(slots)-1), 0
		for i, v := range part {
			candidates[i] = max(int32(slots[hashNumber(uint64(v))&mask])-1, 0)
		}
		// Most values are in the first slot that they try.
		for i, v := range part {
			missing[misses] = int32(i)
			misses += One(len(known) == 0 || known[candidates[i]] != v)
		}
		for _, i := range missing[:misses] {
			candidates[i] = s.find(unsafecast.Slice[byte](part[i:i+1]), hashNumber(uint64(part[i])))
		}
		ids, values = append(ids, candidates[:len(part)]...), values[len(part):]
	}
	return ids
}

func (s *Set) find(v []byte, hash uint32) int32 {
	mask := uint32(len(s.slots) - 1)
	i := hash & mask
	for ; s.slots[i] != 0; i = (i + 1) & mask {
		if slot := s.slots[i]; uint32(slot>>32) == hash && bytes.Equal(s.At(int32(slot)-1), v) {
			return int32(slot) - 1
		}
	}
	s.Push(v)
	s.slots[i] = uint64(hash)<<32 | uint64(s.Count)
	// A small table is kept emptier, since a value that is not in its first slot costs a mispredicted branch.
	if 2*s.Count > len(s.slots) || len(s.slots) < smallSet/4 && 8*s.Count > len(s.slots) {
		s.rehash()
	}
	return int32(s.Count - 1)
}

func (s *Set) rehash() {
	slots := make([]uint64, 2*len(s.slots))
	clear(slots) // Fresh memory that is read before it is written costs two page faults.
	mask := uint32(len(slots) - 1)
	for _, slot := range s.slots {
		if slot != 0 {
			i := uint32(slot>>32) & mask
			for slots[i] != 0 {
				i = (i + 1) & mask
			}
			slots[i] = slot
		}
	}
	s.slots = slots
}
