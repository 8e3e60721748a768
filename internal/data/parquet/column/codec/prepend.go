package codec

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// Prepend appends to dst the compressed form of head followed by what src holds, without decompressing src. The two have
// size bytes together. It reports false if the codec, or the way in which src uses it, does not allow that.
func Prepend(id format.Codec, dst, head, src []byte, size int) ([]byte, bool) {
	switch id {
	case format.Uncompressed:
		return append(append(dst, head...), src...), true
	case format.Snappy:
		// The size comes first, and the head becomes a literal whose length takes four bytes.
		const longLiteral = 63 << 2
		_, n := binary.Uvarint(src)
		if n <= 0 {
			return dst, false
		}
		dst = binary.LittleEndian.AppendUint32(append(binary.AppendUvarint(dst, uint64(size)), longLiteral), uint32(len(head)-1))
		return append(append(dst, head...), src[n:]...), true
	case format.Zstd:
		// Not every reader takes two frames for a page. Matches count backwards, so raw blocks in front do not disturb them.
		blocks := zstdBlocks(src)
		if blocks == nil || size > usualWindow && windowOf(src) > usualWindow {
			return dst, false
		}
		f := frame{out: dst}
		f.begin(size)
		for block := range slices.Chunk(head, blockSize) {
			f.header(rawBlock, len(block), false)
			f.out = append(f.out, block...)
		}
		return append(f.out, blocks...), true
	}
	return dst, false
}

// zstdBlocks returns the blocks of src, or nil unless src is exactly one frame that needs no dictionary.
func zstdBlocks(src []byte) []byte {
	const runBlock, checksum = 1, 4
	var h zstd.Header
	if h.Decode(src) != nil || h.Skippable || h.DictionaryID != 0 {
		return nil
	}
	if h.HasCheckSum {
		src = src[:max(len(src)-checksum, 0)]
	}
	end := h.HeaderSize
	for last := false; !last; {
		if end+blockHeader > len(src) {
			return nil
		}
		word := int(src[end]) | int(src[end+1])<<8 | int(src[end+2])<<16
		size := word >> 3
		if word>>1&3 == runBlock {
			size = 1
		}
		end, last = end+blockHeader+size, word&1 == 1
	}
	if end != len(src) {
		return nil
	}
	return src[h.HeaderSize:]
}
