package records

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/nilas-io/nilas/internal/data/parquet/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
	"github.com/nilas-io/nilas/internal/errs"
)

// headerGuess covers a page header, unless it holds long statistics.
const headerGuess = 1 << 10

// pageLoader fetches, verifies and decompresses the chosen pages of one column chunk.
type pageLoader struct {
	ctx     context.Context
	file    *File
	meter   *meter
	codec   footer.Codec
	windows []*window
	// entrySize is what the decoder keeps for a dictionary's entry, beyond the size of its page.
	entrySize int64
	// levels is how many the chunk has beyond the pages seen so far.
	levels int64
	// node is the column's place in the schema.
	node *node
}

// page has no Page at the end of the chunk, or after an error.
type page struct {
	file.Page
	// buffer holds a data page. A dictionary has memory of its own.
	buffer []byte
	err    error
}

// load returns the next page that holds anything, in buffer if that is large enough.
func (p *pageLoader) load(buffer []byte) (out page) {
	defer func() {
		if panicked := recover(); panicked != nil {
			out = page{err: fmt.Errorf("%v", panicked)}
		}
	}()
	out.buffer = buffer
	for out.Page == nil && out.err == nil && p.levels > 0 && len(p.windows) > 0 {
		w := p.windows[0]
		if offset := w.next - int64(len(w.data)); offset < w.to {
			if err := p.read(w, &out); err != nil {
				out.err = fmt.Errorf("page at byte %d: %w", offset, err)
			}
		}
		if len(w.data) == 0 && w.next == w.to {
			w.close()
			p.windows = p.windows[1:]
		}
	}
	return out
}

// Read and ReadByte serve a page header from the current window.
func (p *pageLoader) Read(dst []byte) (int, error) {
	w := p.windows[0]
	if len(w.data) == 0 {
		if _, err := w.peek(p.ctx, p.file, headerGuess, p.meter); err != nil {
			return 0, err
		}
		if len(w.data) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(dst, w.data)
	w.data = w.data[n:]
	return n, nil
}

func (p *pageLoader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := p.Read(b[:])
	return b[0], err
}

// read consumes one page, and fills out if it holds anything.
func (p *pageLoader) read(w *window, out *page) error {
	h, _, err := footer.ReadPageHeader(p, w.to-w.next+int64(len(w.data)))
	if err != nil {
		return err
	}
	body, err := w.peek(p.ctx, p.file, int(h.CompressedSize)+headerGuess, p.meter)
	if err != nil {
		return err
	}
	body, w.data = body[:h.CompressedSize], body[h.CompressedSize:]
	if h.HasCRC && h.CRC != crc32.ChecksumIEEE(body) {
		return errors.New("its checksum does not match")
	}
	if p.codec == lzo {
		return p.file.unsupported("the LZO codec")
	}
	switch h.Type {
	case footer.DictionaryPage:
		return p.dictionary(h, body, out)
	case footer.DataPage, footer.DataPageV2:
		return p.data(h, body, out)
	default:
		// Were this a damaged data page, the column would come up short.
		return nil
	}
}

func (p *pageLoader) dictionary(h footer.PageHeader, body []byte, out *page) error {
	if h.Values > h.UncompressedSize {
		return fmt.Errorf("it claims %d values in %d bytes", h.Values, h.UncompressedSize)
	}
	if err := p.meter.add(int64(h.Values) * p.entrySize); err != nil {
		return err
	}
	var data []byte
	if err := p.meter.resize(&data, int(h.UncompressedSize)); err != nil {
		return err
	}
	if err := decompress(p.codec, data, body); err != nil {
		return err
	}
	out.Page = file.NewDictionaryPage(memory.NewBufferBytes(slices.Clip(data)), h.Values, parquet.Encoding(h.Encoding))
	return nil
}

func (p *pageLoader) data(h footer.PageHeader, body []byte, out *page) error {
	if int64(h.Values) > p.levels {
		return errors.New("it claims more values than the column has")
	}
	if h.Values == 0 {
		return nil
	}
	// The format packs these from the other end of a byte than arrow-go and some old writers do.
	if p.node.def > 0 && h.DefEncoding == footer.BitPacked || p.node.rep > 0 && h.RepEncoding == footer.BitPacked {
		return p.file.unsupported("the deprecated BIT_PACKED encoding")
	}
	if h.Encoding == alp {
		return p.file.unsupported("the ALP encoding")
	}
	if err := p.meter.resize(&out.buffer, int(h.UncompressedSize)); err != nil {
		return err
	}
	data := out.buffer
	levels, id := copy(data, body[:h.DefSize+h.RepSize]), p.codec
	if h.Stored {
		id = footer.Uncompressed
	}
	if err := decompress(id, data[levels:], body[levels:]); err != nil {
		return err
	}
	p.levels -= int64(h.Values)
	buffer, encoding := memory.NewBufferBytes(slices.Clip(data)), parquet.Encoding(h.Encoding)
	if h.Type == footer.DataPage {
		out.Page = file.NewDataPageV1(buffer, h.Values, encoding, parquet.Encoding(h.DefEncoding), parquet.Encoding(h.RepEncoding), h.UncompressedSize)
	} else {
		out.Page = file.NewDataPageV2(buffer, h.Values, 0, 0, encoding, h.DefSize, h.RepSize, h.UncompressedSize, false)
	}
	return nil
}

// What the format has and Nilas does not decode.
const (
	lzo footer.Codec    = 3
	alp footer.Encoding = 10
)

func (f *File) unsupported(what string) error {
	return external{errs.Unsupported("%s uses %s, which Nilas does not support: rewrite it with another engine", f.in.Path, what)}
}

// oldLZ4 is the deprecated codec under which some writers stored Hadoop's frames and others bare blocks.
const oldLZ4 footer.Codec = 5

func decompress(id footer.Codec, dst, src []byte) error {
	if id == oldLZ4 {
		if hadoopLZ4(dst, src) {
			return nil
		}
		id = footer.LZ4Raw
	}
	return codec.Decompress(id, dst, src)
}

// hadoopLZ4 decodes frames of a big-endian decoded size, a stored size and a block, and reports whether src is such.
func hadoopLZ4(dst, src []byte) bool {
	for len(src) >= 8 {
		decoded, stored := int(binary.BigEndian.Uint32(src)), int(binary.BigEndian.Uint32(src[4:]))
		src = src[8:]
		if decoded > len(dst) || stored > len(src) || codec.Decompress(footer.LZ4Raw, dst[:decoded], src[:stored]) != nil {
			return false
		}
		dst, src = dst[decoded:], src[stored:]
	}
	return len(dst) == 0 && len(src) == 0
}
