package codec

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"github.com/klauspost/compress/huff0"
)

// frame builds a standard zstd frame (RFC 8878) without searching for matches.
type frame struct {
	out     []byte
	huffman huff0.Scratch
	// table is the Huffman code of a block that is being read.
	table *huff0.Scratch
	// literals and sequences are scratch space for a block.
	literals, sequences []byte
}

var frames = sync.Pool{New: func() any { return &frame{huffman: huff0.Scratch{Reuse: huff0.ReusePolicyNone}} }}

const (
	blockSize = 128 << 10
	// usualWindow is the most history that the RFC asks every decoder to keep. One that reads a stream, as Spark's does,
	// refuses a frame that asks for far more.
	windowBits  = 23
	usualWindow = 1 << windowBits

	rawBlock, compressedBlock, blockHeader = 0, 2, 3
	// rawLiterals have a size of 20 bits, and codedLiterals four Huffman streams with two sizes of 18.
	rawLiterals, rawHeader     = 0 | 3<<2, 3
	codedLiterals, codedHeader = 2 | 3<<2, 5
	// In a sequence, the offset value repeatOffset means the offset of the sequence before. A new offset is written
	// with statedOffset added to it.
	repeatOffset, statedOffset = 1, 3
)

// appendUnsearched appends src as a frame of Huffman-coded literals. If src has records, the bytes that they share are
// written as matches instead.
func appendUnsearched(dst, src []byte, r records) []byte {
	f := frames.Get().(*frame)
	defer frames.Put(f)
	f.out = dst
	f.begin(len(src))
	if stride := r.stride(); stride > 0 {
		f.plain(src[:r.start], false)
		src = src[r.start:]
		// The first sequence states its offset, and the others ask for the same again.
		for count, offset := 1, stride+statedOffset; len(src) >= stride; count, offset = min(len(src), blockSize)/stride, repeatOffset {
			f.records(src[:count*stride], r, offset)
			src = src[count*stride:]
		}
	}
	f.plain(src, true)
	dst, f.out = f.out, nil
	return dst
}

// begin appends the header of a frame that holds size bytes.
func (f *frame) begin(size int) {
	const (
		magic         = 0xFD2FB528
		singleSegment = 1 << 5
		fourByteSize  = 2 << 6
		window        = (windowBits - 10) << 3
	)
	f.put(magic, 4)
	if size <= usualWindow {
		f.put(singleSegment|fourByteSize, 1) // Its window is its size.
	} else {
		f.put(fourByteSize, 1)
		f.put(window, 1)
	}
	f.put(size, 4)
}

// put appends the low bytes of v.
func (f *frame) put(v, width int) {
	f.out = binary.LittleEndian.AppendUint64(f.out, uint64(v))[:len(f.out)+width]
}

// plain appends src as blocks without sequences.
func (f *frame) plain(src []byte, last bool) {
	for more := true; more; {
		block := src[:min(len(src), blockSize)]
		src = src[len(block):]
		more = len(src) > 0
		if !f.compressed(block, []byte{0}, len(block), last && !more) {
			f.header(rawBlock, len(block), last && !more)
			f.out = append(f.out, block...)
		}
	}
}

func (f *frame) header(kind, size int, last bool) {
	if f.put(kind<<1|size<<3, blockHeader); last {
		f.out[len(f.out)-blockHeader] |= 1
	}
}

// compressed appends a block of literals and an encoded sequences section, if it is smaller than limit.
func (f *frame) compressed(literals, sequences []byte, limit int, last bool) bool {
	const smallestCoded = 256
	header, width := rawLiterals|len(literals)<<4, rawHeader
	if len(literals) >= smallestCoded && !looksRandom(literals) {
		if coded, _, err := huff0.Compress4X(literals, &f.huffman); err == nil && len(coded)+codedHeader < len(literals) {
			literals, header, width = coded, codedLiterals|len(literals)<<4|len(coded)<<22, codedHeader
		}
	}
	size := width + len(literals) + len(sequences)
	if size >= limit {
		return false
	}
	f.header(compressedBlock, size, last)
	f.put(header, width)
	f.out = append(append(f.out, literals...), sequences...)
	return true
}

// looksRandom reports whether samples from all over a large block have no common byte, as in images and other data
// that is compressed already. The Huffman coder would give up by the same measure, after counting every byte.
func looksRandom(block []byte) bool {
	const samples, sampleSize = 32, 256
	if len(block) < 4*samples*sampleSize {
		return false
	}
	var counts [256]uint16
	for i := range samples {
		for _, b := range block[i*(len(block)/samples):][:sampleSize] {
			counts[b]++
		}
	}
	return slices.Max(counts[:]) < 2*samples*sampleSize/256
}

// records appends a block with a sequence for each record.
func (f *frame) records(block []byte, r records, offset int) {
	f.literals = r.appendOwn(f.literals[:0], block)
	f.sequences = r.appendSequences(f.sequences[:0], len(block)/r.stride(), offset)
	// A block of one record is larger than the record, but it has to state the offset. No block reaches the limit, since
	// a sequence takes less than the bytes that it repeats.
	f.compressed(f.literals, f.sequences, blockSize, false)
}

// appendSequences appends the sequences section of a block of count records. Since all sequences are alike, their codes
// take no bits, and only the extra bits of the codes are written.
func (r records) appendSequences(s []byte, count, offset int) []byte {
	const allRunLength = 1<<6 | 1<<4 | 1<<2
	if count >= 128 {
		s = append(s, byte(count>>8+128))
	}
	lengthCode, lengthBits := literalsCode(r.own)
	offsetBits := bits.Len(uint(offset)) - 1
	s = append(s, byte(count), allRunLength, lengthCode, byte(offsetBits), byte(r.shared-leastMatch))
	extra := uint64(r.own&(1<<lengthBits-1) | offset&(1<<offsetBits-1)<<lengthBits)
	pack := func(count int) (packed []byte, rest uint64, n int) {
		for range count {
			for rest, n = rest|extra<<n, n+lengthBits+offsetBits; n >= 8; rest, n = rest>>8, n-8 {
				packed = append(packed, byte(rest))
			}
		}
		return packed, rest, n
	}
	// Eight sequences take whole bytes.
	eight, _, _ := pack(8)
	last, rest, n := pack(count % 8)
	s = append(append(s, bytes.Repeat(eight, count/8)...), last...)
	return append(s, byte(rest|1<<n)) // the highest bit ends the stream
}

// literalsCode returns the code for a number of literals, and how many of its low bits follow the code.
func literalsCode(n int) (code byte, extraBits int) {
	switch {
	case n < 16:
		return byte(n), 0
	case n < 24:
		return byte(8 + n/2), 1
	case n < 32:
		return byte(14 + n/4), 2
	case n < 48:
		return byte(18 + n/8), 3
	case n < 64:
		return 24, 4
	default:
		return byte(18 + bits.Len(uint(n))), bits.Len(uint(n)) - 1
	}
}
