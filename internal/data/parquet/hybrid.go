package parquet

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/encoding/rle"
)

var errShortPage = errors.New("a page holds fewer values than its header says")

// unpackPadding is how far past its input bitpack.Unpack reads.
const unpackPadding = 32

// decodeHybrid fills dst from runs of repeated or bit-packed values. Unlike a general decoder it stops
// when dst is full, so a damaged run length costs nothing. src has unpackPadding spare capacity.
func decodeHybrid(dst []int32, src []byte, width int) error {
	if width > 32 {
		return errors.New("a page packs values into more than 32 bits")
	}
	for len(dst) > 0 {
		head, n := binary.Uvarint(src)
		if n <= 0 {
			return errShortPage
		}
		src = src[n:]
		count := int(min(head>>1, uint64(len(dst))))
		var value [4]byte
		if head&1 == 0 {
			if size := (width + 7) / 8; copy(value[:size], src) == size {
				src = src[size:]
			} else {
				return errShortPage
			}
		} else if count = min(8*count, len(dst)); width > 0 {
			size := (count*width + 7) / 8
			if size > len(src) {
				return errShortPage
			}
			bitpack.Unpack(dst[:count], src[:size+unpackPadding], uint(width))
			dst, src = dst[count:], src[size:]
			continue
		}
		v := int32(binary.LittleEndian.Uint32(value[:]))
		for i := range dst[:count] {
			dst[i] = v
		}
		dst = dst[count:]
	}
	return nil
}

// decodeLevels returns count levels, none above limit.
func decodeLevels(src []byte, count int, limit uint8) ([]uint8, error) {
	wide := take[int32](count)[:count]
	defer give(wide)
	if err := decodeHybrid(wide, src, bits.Len8(limit)); err != nil {
		return nil, err
	}
	levels := take[uint8](count)[:count]
	for i, level := range wide {
		if level > int32(limit) {
			return nil, errors.New("a page holds a level that its column cannot have")
		}
		levels[i] = uint8(level)
	}
	return levels, nil
}

// isRun reports whether src starts with at least count repeats of level.
func isRun(src []byte, count int, level uint8) bool {
	head, n := binary.Uvarint(src)
	return n > 0 && n < len(src) && head&1 == 0 && head>>1 >= uint64(count) && src[n] == level
}

// appendLevels appends count levels and, ahead of them, their length. Empty levels all equal limit.
func appendLevels(dst []byte, levels []uint8, count int, limit uint8) ([]byte, error) {
	if limit == 0 {
		return dst, nil
	}
	encoded := take[byte](len(levels) + 64)
	if len(levels) == 0 {
		encoded = append(binary.AppendUvarint(encoded, uint64(count)<<1), limit)
	} else {
		var err error
		if encoded, err = (&rle.Encoding{BitWidth: bits.Len8(limit)}).EncodeLevels(encoded, levels); err != nil {
			return nil, err
		}
	}
	dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(encoded))), encoded...)
	give(encoded)
	return dst, nil
}

// appendIndices appends dictionary indices below size and, ahead of them, their width.
func appendIndices(dst []byte, index []int32, size int) ([]byte, error) {
	// Some readers refuse a width of 0.
	width := max(1, bits.Len(uint(max(size, 1)-1)))
	encoded, err := (&rle.Encoding{BitWidth: width}).EncodeInt32(take[byte](4*len(index)+64), index)
	dst = append(append(dst, byte(width)), encoded...)
	give(encoded)
	return dst, err
}
