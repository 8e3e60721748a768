package codec

import (
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Effort remembers how hard zstd should try on a series of similar pages, which is decided on the first page. A search
// for matches takes most of zstd's time, and gains nothing on random ids, random numbers and packed dictionary indices.
// The zero value is ready, and safe for concurrent use.
type Effort struct {
	// Shallow rules out the deeper search.
	Shallow bool

	once sync.Once
	// level is 0 for no search.
	level zstd.EncoderLevel
	// records is set if the first page had records. A later page that has none then gets a search even at level 0,
	// since the first page says nothing about it.
	records bool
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
	if sampled {
		return dst
	}
	if e.level == 0 {
		if r := findRecords(src); r.stride() > 0 || !e.records {
			return appendUnsearched(dst, src, r)
		}
	}
	return compressZstd(dst, src, max(e.level, zstd.SpeedFastest))
}

// sample settles the level and returns src compressed.
func (e *Effort) sample(dst, src []byte) []byte {
	r := findRecords(src)
	unsearched := len(appendUnsearched(dst, src, r))
	e.records = r.stride() > 0
	deep := false
	if len(src) >= 2*deepSample && !e.Shallow {
		part := src[len(src)-deepSample:]
		fast := len(compressZstd(dst, part, zstd.SpeedFastest))
		deep = saves(len(compressZstd(dst, part, zstd.SpeedDefault)), fast, deepGain)
	}
	e.level = zstd.SpeedFastest
	if deep {
		e.level = zstd.SpeedDefault
	}
	dst = compressZstd(dst, src, e.level)
	if !saves(len(dst), unsearched, searchGain) {
		e.level = 0
	}
	if unsearched < len(dst) {
		return appendUnsearched(dst[:0], src, r)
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
