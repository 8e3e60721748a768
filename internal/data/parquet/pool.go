package parquet

import (
	"math/bits"
	"sync"
	"unsafe"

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

// take returns an empty buffer with room for n elements.
func take[T byte | int32](n int) []T {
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

// give returns a buffer that nothing refers to any more.
func give[T byte | int32](buffer []T) {
	b := unsafecast.Slice[byte](buffer[:0])
	if index, capacity := class(cap(b)); capacity == cap(b) && capacity <= largestPooled {
		buffers[index].Put(&b)
	}
}

// cacheLine is how much memory the processor loads at a time.
const cacheLine = 64

// expect says that element i of s, or the memory where it would be, is about to be read. Rows come from
// more places at once than the processor's own prefetching can follow.
func expect[T byte | int32 | uint32](s []T, i int) {
	expectAll(s, i, 1)
}

// expectAll is expect for n elements from i on.
func expectAll[T byte | int32 | uint32](s []T, i, n int) {
	size := int(unsafe.Sizeof(T(0)))
	prefetch((*byte)(unsafe.Pointer(unsafe.SliceData(s))), i*size, n*size)
}

// grow returns b with room for n more elements.
func grow[T byte | int32](b []T, n int) []T {
	if cap(b)-len(b) >= n {
		return b
	}
	larger := append(take[T](len(b)+max(n, len(b)/2)), b...)
	give(b)
	return larger
}
