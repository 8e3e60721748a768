package column

import "slices"

// Dictionary is a list of PLAIN values, which need not be distinct. It only grows, so a copy stays valid.
type Dictionary struct {
	Data  []byte
	Count int
	// width is the leaf's. If it is 0, offsets has the start of each value and the end of the last.
	width   int
	offsets []uint32
	// longest is the size of the largest value, if sizes vary.
	longest int
	// sieve is set by ChunkReader.Sift.
	sieve *sieve
}

// NewDictionary returns a dictionary of the PLAIN values in data, which it keeps.
func (l *Leaf) NewDictionary(data []byte, count int) *Dictionary {
	d := &Dictionary{Data: data, Count: count, width: l.Width}
	if l.Width == 0 {
		d.offsets = make([]uint32, count+1)
		for i := range count {
			size := l.Size(data[d.offsets[i]:])
			d.offsets[i+1], d.longest = d.offsets[i]+uint32(size), max(d.longest, size)
		}
	}
	return d
}

// At returns an entry in PLAIN.
func (d *Dictionary) At(i int32) []byte {
	if d.width > 0 {
		return d.Data[int(i)*d.width:][:d.width]
	}
	return d.Data[d.offsets[i]:d.offsets[i+1]]
}

// Push adds a PLAIN value.
func (d *Dictionary) Push(v []byte) {
	if cap(d.Data)-len(d.Data) < len(v) {
		d.Data = slices.Grow(d.Data, len(d.Data)+len(v)) // append grows large slices by only a quarter
	}
	if d.Count++; len(v) == 8 {
		d.Data = append(d.Data, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]) // one move, not a call
	} else {
		d.Data = append(d.Data, v...)
	}
	if d.width == 0 {
		d.offsets, d.longest = append(d.offsets, uint32(len(d.Data))), max(d.longest, len(v))
	}
}

// Size returns the length in PLAIN of the entries that index names.
func (d *Dictionary) Size(index []int32) (size int) {
	if d.width > 0 {
		return d.width * len(index)
	}
	for _, i := range index {
		size += int(d.offsets[i+1] - d.offsets[i])
	}
	return size
}

// RoughSize is Size, or a little more where the entries are so short that it is not worth adding them up.
func (d *Dictionary) RoughSize(index []int32) int {
	if d.width == 0 && d.longest <= LengthSize+wordsSize {
		return d.longest * len(index)
	}
	return d.Size(index)
}

// AppendPlain appends the entries that index names to a pooled buffer.
func (d *Dictionary) AppendPlain(dst []byte, index []int32) []byte {
	from, size := len(dst), d.Size(index)
	dst = Grow(dst, size)[:from+size]
	if d.width > 0 {
		permuteFixed(dst[from:], d.Data, d.width, index)
		return dst
	}
	for _, i := range index {
		from += copy(dst[from:], d.Data[d.offsets[i]:d.offsets[i+1]])
	}
	return dst
}

// Footprint is the memory that the dictionary takes.
func (d *Dictionary) Footprint() int64 { return int64(cap(d.Data) + 4*cap(d.offsets)) }
