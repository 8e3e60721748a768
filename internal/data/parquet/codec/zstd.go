package codec

import (
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
)

// Effort remembers how hard zstd should try on a series of similar pages. The first page settles it:
// random ids, floats and packed dictionary indices gain nothing from a search for matches, which is most
// of zstd's time. The zero value is ready, and safe for concurrent use.
type Effort struct {
	once sync.Once
	// level is 0 for entropy coding alone.
	level zstd.EncoderLevel
}

const (
	// A match search has to save this share of the output to be worth its time, and the deeper one,
	// which takes twice as long, has to save deepGain more.
	searchGain = 0.03
	deepGain   = 0.15
	// deepSample is how much of a page the deeper search is tried on.
	deepSample = 64 << 10
)

func (e *Effort) compress(dst, src []byte) []byte {
	sampled := false
	e.once.Do(func() { dst, sampled = e.sample(dst, src), true })
	switch {
	case sampled:
		return dst
	case e.level == 0:
		return appendLiterals(dst, src)
	default:
		return compressZstd(dst, src, e.level)
	}
}

// sample settles the level and returns src compressed.
func (e *Effort) sample(dst, src []byte) []byte {
	literals := len(appendLiterals(dst, src))
	deep := false
	if len(src) >= 2*deepSample {
		part := src[len(src)-deepSample:]
		fast := len(compressZstd(dst, part, zstd.SpeedFastest))
		deep = saves(len(compressZstd(dst, part, zstd.SpeedDefault)), fast, deepGain)
	}
	e.level = zstd.SpeedFastest
	if deep {
		e.level = zstd.SpeedDefault
	}
	dst = compressZstd(dst, src, e.level)
	if !saves(len(dst), literals, searchGain) {
		e.level = 0
	}
	if literals < len(dst) {
		return appendLiterals(dst[:0], src)
	}
	return dst
}

func saves(size, other int, share float64) bool { return float64(size) < float64(other)*(1-share) }

var zstdEncoders [zstd.SpeedBestCompression + 1]sync.Pool

func compressZstd(dst, src []byte, level zstd.EncoderLevel) []byte {
	enc, ok := zstdEncoders[level].Get().(*zstd.Encoder)
	if !ok {
		// Pages carry their own checksum and are about as large as this window. The options are
		// constant and valid, so there is no error.
		enc, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true),
			zstd.WithAllLitEntropyCompression(true))
	}
	defer zstdEncoders[level].Put(enc)
	return enc.EncodeAll(src, dst)
}

var huffmanScratch = sync.Pool{New: func() any { return &huff0.Scratch{Reuse: huff0.ReusePolicyNone} }}

// appendLiterals appends a standard zstd frame (RFC 8878) whose blocks hold Huffman-coded literals and
// no sequences.
func appendLiterals(dst, src []byte) []byte {
	const (
		magic           = 0xFD2FB528
		singleSegment   = 1 << 5
		fourByteSize    = 2 << 6
		blockSize       = 128 << 10
		smallestCoded   = 256
		rawBlock        = 0 << 1
		compressedBlock = 2 << 1
		// codedLiterals marks four Huffman streams with two sizes of 18 bits, in a header of 5 bytes.
		codedLiterals  = 2 | 3<<2
		literalsHeader = 5
	)
	scratch := huffmanScratch.Get().(*huff0.Scratch)
	defer huffmanScratch.Put(scratch)
	put := func(v, width int) {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(v))[:len(dst)+width]
	}
	put(magic, 4)
	put(singleSegment|fourByteSize, 1)
	put(len(src), 4)
	for last := 0; last == 0; {
		block := src[:min(len(src), blockSize)]
		if src = src[len(block):]; len(src) == 0 {
			last = 1
		}
		if len(block) >= smallestCoded {
			coded, _, err := huff0.Compress4X(block, scratch)
			if size := literalsHeader + len(coded) + 1; err == nil && size < len(block) {
				put(last|compressedBlock|size<<3, 3)
				put(codedLiterals|len(block)<<4|len(coded)<<22, literalsHeader)
				dst = append(append(dst, coded...), 0) // no sequences follow
				continue
			}
		}
		put(last|rawBlock|len(block)<<3, 3)
		dst = append(dst, block...)
	}
	return dst
}
