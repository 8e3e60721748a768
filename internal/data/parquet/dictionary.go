package parquet

import (
	"bytes"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/zeebo/xxh3"
)

// dictionary is a list of PLAIN values. It only grows, so a copy stays valid.
type dictionary struct {
	data  []byte
	count int
	// width is the leaf's. If it is 0, offsets has the start of each value and the end of the last.
	width   int
	offsets []uint32
}

func newDictionary(l *Leaf) *dictionary { return &dictionary{width: l.width, offsets: []uint32{0}} }

func (d *dictionary) at(i int32) []byte {
	if d.width > 0 {
		return d.data[int(i)*d.width:][:d.width]
	}
	return d.data[d.offsets[i]:d.offsets[i+1]]
}

func (d *dictionary) push(v []byte) {
	if cap(d.data)-len(d.data) < len(v) {
		d.data = slices.Grow(d.data, len(d.data)+len(v)) // append grows large slices by only a quarter
	}
	if d.count++; len(v) == 8 {
		d.data = append(d.data, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]) // one move, not a call
	} else {
		d.data = append(d.data, v...)
	}
	if d.width == 0 {
		d.offsets = append(d.offsets, uint32(len(d.data)))
	}
}

// valueSet gives an id to each distinct value that a column writer meets. It outlasts a row group, so
// each input's dictionary is hashed once, front to back, and its pages are then translated in bulk.
type valueSet struct {
	*dictionary
	// slots is an open-addressed table of hash<<32 | id+1, at most half full.
	slots []uint64
	// indices has, for each id, 1 + the value's index in the current chunk's dictionary, or 0.
	indices []int32
	// touched keeps the compiler from dropping loads whose purpose is to fill the cache.
	touched byte
}

func newValueSet(l *Leaf) *valueSet {
	return &valueSet{dictionary: newDictionary(l), slots: make([]uint64, 64)}
}

// hashNumber serves values of four and eight bytes.
func hashNumber(v uint64) uint32 {
	const golden = 0x9E3779B97F4A7C15
	return uint32((v ^ v>>32) * golden >> 32)
}

// lookups is how many values are looked up together. Each misses the cache twice, at its slot and at its value, so
// those are all touched first, which lets the misses overlap.
const lookups = 32

// appendIDs appends the id of each PLAIN value in data. Values are equal if their bytes are, so -0 and NaNs survive.
func (s *valueSet) appendIDs(ids []int32, l *Leaf, data []byte) []int32 {
	switch l.width {
	case 4:
		return appendNumberIDs(s, ids, unsafecast.Slice[uint32](data))
	case 8:
		return appendNumberIDs(s, ids, unsafecast.Slice[uint64](data))
	}
	var (
		hashes [lookups]uint32
		ends   [len(hashes) + 1]int
	)
	for len(data) > 0 {
		n, mask := 0, uint32(len(s.slots)-1)
		for ; n < len(hashes) && ends[n] < len(data); n++ {
			ends[n+1] = ends[n] + l.size(data[ends[n]:])
			hashes[n] = uint32(xxh3.Hash(data[ends[n]:ends[n+1]]))
		}
		var candidates [len(hashes)]int32
		for i, hash := range hashes[:n] {
			candidates[i] = int32(s.slots[hash&mask])
		}
		if s.count > 0 {
			touched := s.touched
			for _, candidate := range candidates[:n] {
				touched += s.at(max(candidate-1, 0))[0]
			}
			s.touched = touched
		}
		for i, hash := range hashes[:n] {
			ids = append(ids, s.find(data[ends[i]:ends[i+1]], hash))
		}
		data = data[ends[n]:]
	}
	return ids
}

func appendNumberIDs[T uint32 | uint64](s *valueSet, ids []int32, values []T) []int32 {
	for len(values) > 0 {
		var candidates, missing [lookups]int32
		part := values[:min(len(values), lookups)]
		slots, known := s.slots, unsafecast.Slice[T](s.data)
		mask, misses := uint32(len(slots)-1), 0
		for i, v := range part {
			candidates[i] = max(int32(slots[hashNumber(uint64(v))&mask])-1, 0)
		}
		// Most values are in the first slot that they try.
		for i, v := range part {
			missing[misses] = int32(i)
			misses += one(len(known) == 0 || known[candidates[i]] != v)
		}
		for _, i := range missing[:misses] {
			candidates[i] = s.find(unsafecast.Slice[byte](part[i:i+1]), hashNumber(uint64(part[i])))
		}
		ids, values = append(ids, candidates[:len(part)]...), values[len(part):]
	}
	return ids
}

func (s *valueSet) find(v []byte, hash uint32) int32 {
	mask := uint32(len(s.slots) - 1)
	i := hash & mask
	for ; s.slots[i] != 0; i = (i + 1) & mask {
		if slot := s.slots[i]; uint32(slot>>32) == hash && bytes.Equal(s.at(int32(slot)-1), v) {
			return int32(slot) - 1
		}
	}
	s.push(v)
	s.indices = append(s.indices, 0)
	s.slots[i] = uint64(hash)<<32 | uint64(s.count)
	if 2*s.count > len(s.slots) {
		s.rehash()
	}
	return int32(s.count - 1)
}

func (s *valueSet) rehash() {
	slots := make([]uint64, 2*len(s.slots))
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

// index returns the place in the chunk's dictionary of the value with an id, adding it if it is new there.
func (w *ColumnWriter) index(id int32) int32 {
	if w.values.indices[id] == 0 {
		w.dict.push(w.values.at(id))
		w.values.indices[id] = int32(w.dict.count)
	}
	return w.values.indices[id] - 1
}

// crowded reports whether the set should take no more values that may never be written.
func (w *ColumnWriter) crowded() bool { return len(w.values.data) > w.options.DictionaryBytes/2*3 }

// indexAll is index for many ids. It stops after the value that takes the dictionary to its limit, and returns how
// many it did. places is scratch space.
func (w *ColumnWriter) indexAll(dst, ids, places []int32) int {
	set, missing := w.values, 0
	indices := set.indices
	for i, id := range ids {
		index := indices[id]
		dst[i], places[missing] = index-1, int32(i)
		missing += one(index == 0)
	}
	touched := set.touched
	for _, i := range places[:missing] {
		touched += set.at(ids[i])[0]
	}
	set.touched = touched
	limit := w.dictionaryLimit()
	for _, i := range places[:missing] {
		if dst[i] = w.index(ids[i]); len(w.dict.data) >= limit {
			return int(i) + 1
		}
	}
	return len(ids)
}

// appendIDs appends the ids of a cursor's next n values, for which ids has room, and does not move the cursor. It
// takes the bytes that it has to look up from room, and gives up once that is negative.
func (w *ColumnWriter) appendIDs(ids []int32, c *Cursor, n, room int) (_ []int32, roomLeft int) {
	if n == 0 {
		return ids, room
	}
	from := c.page.dict
	if from == nil {
		size, _ := w.leaf.span(c.page.data[c.value:], n)
		if room -= size; room >= 0 {
			expectAll(c.page.data, c.value+size, min(size, 16*cacheLine))
			ids = w.values.appendIDs(ids, w.leaf, c.page.data[c.value:][:size])
		}
		return ids, room
	}
	index := c.page.index[c.value:][:n]
	expectAll(c.page.index, c.value+n, n)
	if (c.remapFrom != from || c.remapTo != w.values) && !w.crowded() {
		c.remap = w.values.appendIDs(slices.Grow(c.remap[:0], from.count), w.leaf, from.data)
		c.remapFrom, c.remapTo = from, w.values
	}
	if c.remapFrom == from && c.remapTo == w.values {
		return appendPicked(ids, c.remap, index), room
	}
	// There is no room for the whole dictionary, so take only the values that are about to be written.
	w.scratch = w.scratch[:0]
	for _, i := range index {
		v := from.at(i)
		if room -= len(v); room < 0 {
			return ids, room
		}
		w.scratch = append(w.scratch, v...)
	}
	return w.values.appendIDs(ids, w.leaf, w.scratch), room
}
