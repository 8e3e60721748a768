package column

// slabs holds the memory of a Buffer's closed blocks. A block is copied into a slab when it is closed, so it has no
// spare capacity. Its pooled buffers are then used again for the next block, while they are still in the processor's
// cache.
type slabs struct {
	free []byte
	// total is the size of all slabs so far. Each is at most as large as those before it, so a few rows take little.
	total int
	// wasted is the size of the ends that were too short to use.
	wasted int64
}

// keep returns data in memory that is not pooled. A new slab has at most limit bytes.
func (s *slabs) keep(data []byte, limit int) []byte {
	const align, least = 8, 4 << 10
	if len(data) == 0 {
		return nil
	}
	// So large a buffer is not going to be used again, and there may be no memory for a copy.
	if len(data) > largestPooled && cap(data)-len(data) <= len(data)/8 {
		return data
	}
	size := (len(data) + align - 1) &^ (align - 1)
	if size > len(s.free) {
		next := min(max(s.total, least), limit) &^ (align - 1)
		if s.total += max(next, size); size > next/8 {
			return append(make([]byte, 0, size), data...)
		}
		s.wasted, s.free = s.wasted+int64(len(s.free)), make([]byte, next)
	}
	kept := append(s.free[:0:size], data...)
	s.free = s.free[size:]
	return kept
}
