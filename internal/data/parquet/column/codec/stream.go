package codec

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// File takes a page that is decompressed as a stream. It is empty at first, and Write appends to it.
type File interface {
	io.Writer
	io.ReaderAt
}

// Streams reports whether Stream takes a codec. The deprecated LZ4 has two framings, which only a whole page tells apart.
func Streams(id format.Codec) bool { return id != format.LZ4 && id != format.LZO }

// StreamMemory is about what Stream takes for the page that src stands at.
func StreamMemory(id format.Codec, src *bufio.Reader) int64 {
	if id == format.Zstd {
		return zstdWindow(src) + 2*windowSize
	}
	return windowSize
}

func zstdWindow(src *bufio.Reader) int64 {
	// Decoding the frame reports whatever is wrong with its header.
	start, _ := src.Peek(zstd.HeaderMaxSize)
	return windowOf(start)
}

// windowOf returns how far back the matches of a zstd frame may reach, given its start.
func windowOf(start []byte) int64 {
	const largest = 1 << 31 // no page is larger
	var h zstd.Header
	if _ = h.Decode(start); h.SingleSegment {
		h.WindowSize = h.FrameContentSize
	}
	return int64(min(h.WindowSize, largest))
}

// Stream is Decompress for a page that does not fit in memory. It writes all of src, which must give size bytes, to dst.
func Stream(id format.Codec, dst File, src *bufio.Reader, size int64) error {
	n, err := stream(id, dst, src, size)
	return outcome(n, size, err)
}

func stream(id format.Codec, dst File, src *bufio.Reader, size int64) (int64, error) {
	var r io.Reader
	switch id {
	case format.Snappy, format.LZ4Raw:
		w := &window{src: src, dst: dst, recent: make([]byte, 0, windowSize), size: size}
		decode := w.snappy
		if id == format.LZ4Raw {
			decode = w.lz4
		}
		err := cmp.Or(decode(), w.flush())
		return w.written, err
	case format.Uncompressed:
		r = src
	case format.Zstd:
		d, err := zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(uint64(max(zstdWindow(src), usualWindow))))
		if err != nil {
			return 0, err
		}
		defer d.Close()
		r = d
	case format.Gzip:
		d, err := gzip.NewReader(src)
		if err != nil {
			return 0, err
		}
		r = d
	case format.Brotli:
		r = brotli.NewReader(src)
	default:
		return 0, fmt.Errorf("unknown codec %d", id)
	}
	// Asking for one more byte checks the stream's own checksum and finds a longer page.
	return io.CopyBuffer(dst, io.LimitReader(r, size+1), make([]byte, windowSize/4))
}

const windowSize = 1 << 20

var errBlock = errors.New("its compressed bytes are malformed")

// window decodes a block of Snappy or LZ4, which their libraries do only in one piece. Such a block is a series of
// literals and of copies from the output so far. The few copies that reach beyond the recent output read it back.
type window struct {
	src *bufio.Reader
	dst File
	// recent is the end of the output. Its first saved bytes are in dst already, which has written bytes of size.
	recent        []byte
	saved         int
	written, size int64
}

// flush writes the output out, and keeps a quarter of the window for copies.
func (w *window) flush() error {
	fresh := w.recent[w.saved:]
	if w.written += int64(len(fresh)); w.written > w.size {
		return errBlock
	}
	_, err := w.dst.Write(fresh)
	w.recent = append(w.recent[:0], w.recent[max(len(w.recent)-windowSize/4, 0):]...)
	w.saved = len(w.recent)
	return err
}

// extend lengthens the output by up to n bytes, and returns them for the caller to fill.
func (w *window) extend(n int) (room []byte, err error) {
	if len(w.recent) == windowSize {
		err = w.flush()
	}
	end := len(w.recent)
	w.recent = w.recent[:min(end+n, windowSize)]
	return w.recent[end:], err
}

func (w *window) literal(n int) error {
	for n > 0 {
		room, err := w.extend(n)
		if err == nil {
			_, err = io.ReadFull(w.src, room)
		}
		if err != nil {
			return err
		}
		n -= len(room)
	}
	return nil
}

// repeat copies n bytes from so far back in the output. They may overlap the bytes that it adds.
func (w *window) repeat(back, n int) error {
	for n > 0 {
		room, err := w.extend(n)
		end := len(w.recent) - len(room)
		switch from := w.written + int64(end-w.saved-back); {
		case err != nil:
			return err
		case back == 0 || from < 0:
			return errBlock
		case back > end:
			// Only Snappy reaches so far, and its copies are much shorter than what a flush keeps.
			if _, err := w.dst.ReadAt(room, from); err != nil {
				return err
			}
		default:
			for done := 0; done < len(room); {
				done += copy(room[done:], w.recent[end-back:end+done])
			}
		}
		n -= len(room)
	}
	return nil
}

// number reads a little-endian number of so many bytes.
func (w *window) number(bytes int) (n int, err error) {
	for i := 0; i < bytes && err == nil; i++ {
		var b byte
		b, err = w.src.ReadByte()
		n |= int(b) << (8 * i)
	}
	return n, err
}

func (w *window) snappy() error {
	if size, err := binary.ReadUvarint(w.src); err != nil || size != uint64(w.size) {
		return cmp.Or(err, errBlock)
	}
	for {
		tag, err := w.src.ReadByte()
		if err != nil {
			return ended(err)
		}
		// The tag's lowest two bits tell a literal from a copy whose distance takes one, two or four more bytes.
		const longLiteral = 60
		kind, length, back := tag&3, int(tag>>2), 0
		switch {
		case kind == 0 && length >= longLiteral:
			length, err = w.number(length - longLiteral + 1)
		case kind == 1:
			back, err = w.number(1)
			back, length = back|length>>3<<8, length&7+3
		case kind > 1:
			back, err = w.number(1 << (kind - 1))
		}
		if err == nil && kind == 0 {
			err = w.literal(length + 1)
		} else if err == nil {
			err = w.repeat(back, length+1)
		}
		if err != nil {
			return err
		}
	}
}

func (w *window) lz4() error {
	const shortestCopy = 4
	for {
		token, err := w.src.ReadByte()
		if err != nil {
			return ended(err)
		}
		length, err := w.lz4Length(token >> 4)
		if err = cmp.Or(err, w.literal(length)); err != nil {
			return err
		}
		// The last literal has no copy after it.
		if _, err := w.src.Peek(1); err != nil {
			return ended(err)
		}
		back, err := w.number(2)
		if err != nil {
			return err
		}
		length, err = w.lz4Length(token & 15)
		if err = cmp.Or(err, w.repeat(back, length+shortestCopy)); err != nil {
			return err
		}
	}
}

// lz4Length completes the length that half a token begins: each byte that has its highest value is followed by another.
func (w *window) lz4Length(half byte) (length int, err error) {
	length = int(half)
	for more := half == 15; more && err == nil; {
		var b byte
		b, err = w.src.ReadByte()
		length, more = length+int(b), b == 255
	}
	return length, err
}

// ended returns nil if an error only says that the input has ended.
func ended(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
