package column

import "unsafe"

// CacheLine is how much memory the processor loads at a time.
const CacheLine = 64

// Expect says that n elements of s from i on, or the memory where they would be, are about to be read. Rows come
// from more places at once than the processor's own prefetching can follow.
func Expect[T byte | int32 | uint32](s []T, i, n int) {
	size := int(unsafe.Sizeof(T(0)))
	prefetch((*byte)(unsafe.Pointer(unsafe.SliceData(s))), i*size, n*size)
}
