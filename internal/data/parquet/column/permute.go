package column

import "github.com/parquet-go/bitpack/unsafecast"

// Permute fills dst with the elements of src that order names.
func Permute[T any, I Row | int32](dst, src []T, order []I) {
	dst = dst[:len(order)]
	for i, from := range order {
		dst[i] = src[from]
	}
}

// permuteFixed is Permute for values of a width that lie in bytes. If order ascends, dst may be src.
func permuteFixed[I Row | int32](dst, src []byte, width int, order []I) {
	switch width {
	case 1:
		Permute(dst, src, order)
	case 4:
		Permute(unsafecast.Slice[uint32](dst), unsafecast.Slice[uint32](src), order)
	case 8:
		Permute(unsafecast.Slice[uint64](dst), unsafecast.Slice[uint64](src), order)
	default:
		for i, from := range order {
			copy(dst[i*width:], src[int(from)*width:][:width])
		}
	}
}
