// Package codec compresses and decompresses Parquet pages.
//
// It builds some zstd frames itself, and can put bytes in front of a compressed page, but all that it writes is in the
// codec's standard format. Decompressing fails unless a page gives exactly the size that the caller expects.
package codec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
)

// Slack is the spare capacity with which Decompress takes its fastest path.
const Slack = 64

var byName = map[string]format.Codec{
	"uncompressed": format.Uncompressed,
	"snappy":       format.Snappy,
	"gzip":         format.Gzip,
	"brotli":       format.Brotli,
	"zstd":         format.Zstd,
	"lz4_raw":      format.LZ4Raw,
}

// Codec is a codec and its level.
type Codec struct {
	ID format.Codec
	// Level is nil for the default, which for zstd is chosen from the data.
	Level *int
}

// Named returns the codec that write.parquet.compression-codec calls name.
func Named(name string, level *int) (Codec, error) {
	id, ok := byName[name]
	if !ok {
		return Codec{}, errs.Unsupported("cannot write Parquet with the %s codec", name)
	}
	return Codec{ID: id, Level: level}, nil
}

// Bound is a capacity in which n bytes can be compressed without allocating.
func Bound(n int) int { return n + n/6 + 64 }

// Compress overwrites dst with the compressed form of src. Pages that hold similar data share an effort.
func (c Codec) Compress(dst, src []byte, effort *Effort) ([]byte, error) {
	dst = dst[:0]
	switch c.ID {
	case format.Uncompressed:
		return append(dst, src...), nil
	case format.Zstd:
		if c.Level != nil {
			return compressZstd(dst, src, zstd.EncoderLevelFromZstd(cmp.Or(*c.Level, 3))), nil
		}
		return effort.compress(dst, src), nil
	case format.Snappy:
		return s2.EncodeSnappy(dst[:cap(dst)], src), nil
	case format.LZ4Raw:
		dst = append(dst, make([]byte, lz4.CompressBlockBound(len(src)))...)
		n, err := lz4.CompressBlock(src, dst, nil)
		return dst[:n], err
	case format.Gzip:
		out := bytes.NewBuffer(dst)
		w, err := gzip.NewWriterLevel(out, c.levelOr(gzip.DefaultCompression))
		if err != nil {
			return nil, err
		}
		return finish(w, out, src)
	case format.Brotli:
		out := bytes.NewBuffer(dst)
		return finish(brotli.NewWriterLevel(out, c.levelOr(1)), out, src)
	default:
		return nil, fmt.Errorf("unknown codec %d", c.ID)
	}
}

func (c Codec) levelOr(level int) int {
	if c.Level != nil {
		return *c.Level
	}
	return level
}

func finish(w io.WriteCloser, out *bytes.Buffer, src []byte) ([]byte, error) {
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

// Decompress fills dst from src, which must give exactly len(dst) bytes. It may write up to cap(dst).
func Decompress(id format.Codec, dst, src []byte) error {
	n, err := decompress(id, dst, src)
	return outcome(int64(n), int64(len(dst)), err)
}

// Declares reports whether src says itself that it decompresses to size bytes. Brotli and LZ4 never say, nor does zstd
// that was written as a stream.
func Declares(id format.Codec, src []byte, size int) bool {
	switch id {
	case format.Uncompressed:
		return len(src) == size
	case format.Snappy:
		n, err := s2.DecodedLen(src)
		return err == nil && n == size
	case format.Zstd:
		var h zstd.Header
		return h.Decode(src) == nil && h.HasFCS && h.FrameContentSize == uint64(size)
	case format.Gzip:
		return bytes.HasPrefix(src, []byte{0x1f, 0x8b}) && bytes.HasSuffix(src, binary.LittleEndian.AppendUint32(nil, uint32(size)))
	default:
		return false
	}
}

// outcome is the error of decompressing n bytes of a page that should have size.
func outcome(n, size int64, err error) error {
	if err != nil {
		return fmt.Errorf("decompressing a page: %w", err)
	}
	if n != size {
		return fmt.Errorf("a page holds %d bytes, but its header says %d", n, size)
	}
	return nil
}

func decompress(id format.Codec, dst, src []byte) (int, error) {
	if len(src) == 0 {
		return 0, nil
	}
	switch id {
	case format.Uncompressed:
		copy(dst, src)
		return len(src), nil
	case format.Zstd:
		if readUnsearched(dst, src) {
			return len(dst), nil
		}
		d, err := zstdDecoder()
		if err != nil {
			return 0, err
		}
		out, err := d.DecodeAll(src, dst[:0])
		if len(out) > 0 && len(out) == len(dst) && &out[0] != &dst[0] {
			copy(dst, out)
		}
		return len(out), err
	case format.Snappy:
		n, err := s2.DecodedLen(src)
		if err == nil && n == len(dst) {
			_, err = s2.Decode(dst, src)
		}
		return n, err
	case format.LZ4Raw:
		return lz4.UncompressBlock(src, dst)
	case format.LZ4:
		if hadoopLZ4(dst, src) {
			return len(dst), nil
		}
		return lz4.UncompressBlock(src, dst)
	case format.LZO:
		return 0, errs.Unsupported("Nilas does not support the LZO codec: rewrite the file with another engine")
	case format.Gzip:
		r, err := gzip.NewReader(bytes.NewReader(src))
		if err != nil {
			return 0, err
		}
		return drain(r, dst)
	case format.Brotli:
		return drain(brotli.NewReader(bytes.NewReader(src)), dst)
	default:
		return 0, fmt.Errorf("unknown codec %d", id)
	}
}

// drain reads one byte past dst, which checks the stream's own checksum and finds a longer page.
func drain(r io.Reader, dst []byte) (int, error) {
	n, err := io.ReadFull(r, dst)
	if err != nil {
		return n, err
	}
	extra, err := io.Copy(io.Discard, io.LimitReader(r, 1))
	return n + int(extra), err
}

// hadoopLZ4 decodes frames of a big-endian decoded size, a stored size and a block, and reports whether src is such.
func hadoopLZ4(dst, src []byte) bool {
	for len(src) >= 8 {
		decoded, stored := int(binary.BigEndian.Uint32(src)), int(binary.BigEndian.Uint32(src[4:]))
		src = src[8:]
		if decoded > len(dst) || stored > len(src) || Decompress(format.LZ4Raw, dst[:decoded], src[:stored]) != nil {
			return false
		}
		dst, src = dst[decoded:], src[stored:]
	}
	return len(dst) == 0 && len(src) == 0
}
