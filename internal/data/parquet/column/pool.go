package column

import (
	"math/bits"
	"sync"

	"github.com/parquet-go/bitpack/unsafecast"
)

// Buffers are pooled by size, in classes an eighth apart, so that a merge makes next to no garbage.
const (
	smallestBuffer = 1 << 10
	largestPooled  = 16 << 20
)

var buffers [8 * 25]sync.Pool

// class returns the pool for n bytes and the capacity of its buffers.
func class(n int) (index, capacity int) {
	n = max(n, smallestBuffer) - 1
	shift := bits.Len(uint(n)) - 4
	eighths := n>>shift + 1
	return 8*shift + eighths - 9, eighths << shift
}

// Take returns an empty buffer with room for n elements.
func Take[T byte | int32](n int) []T {
	var one [1]T
	n *= len(unsafecast.Slice[byte](one[:]))
	if n > largestPooled {
		return unsafecast.Slice[T](make([]byte, 0, n))
	}
	index, capacity := class(n)
	if b, ok := buffers[index].Get().(*[]byte); ok {
		return unsafecast.Slice[T](*b)
	}
	return unsafecast.Slice[T](make([]byte, 0, capacity))
}

// Give returns a buffer that nothing refers to any more.
func Give[T byte | int32](buffer []T) {
	b := unsafecast.Slice[byte](buffer[:0])
	if index, capacity := class(cap(b)); capacity == cap(b) && capacity <= largestPooled {
		buffers[index].Put(&b)
	}
}

// Grow returns b with room for n more elements.
func Grow[T byte | int32](b []T, n int) []T {
	if cap(b)-len(b) >= n {
		return b
	}
	larger := append(Take[T](len(b)+max(n, len(b)/2)), b...)
	Give(b)
	return larger
}

// appendRun appends n equal levels to a pooled buffer.
func appendRun(levels []uint8, level uint8, n int) []uint8 {
	if n <= 0 {
		return levels
	}
	levels = Grow(levels, n)
	fill(levels[len(levels):][:n], level)
	return levels[:len(levels)+n]
}

// fill sets every element of s to v.
func fill[T byte | int32](s []T, v T) {
	const short = 16
	done := min(len(s), short)
	for i := range s[:done] {
		s[i] = v
	}
	for ; done < len(s); done *= 2 {
		copy(s[done:], s[:done])
	}
}
