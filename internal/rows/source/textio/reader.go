// Package textio turns the bytes of a text file, however compressed and encoded, into blocks of UTF-8. A block holds
// only whole records, so blocks can be read side by side.
package textio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"
)

// MaxRecord is the longest record.
const MaxRecord = 64 << 20

// TooLongError means that no record ended within Size bytes.
type TooLongError struct{ Size int }

func (e *TooLongError) Error() string {
	return fmt.Sprintf("no row ends within %d KiB", e.Size>>10)
}

// Block is a run of whole records.
type Block struct {
	Data []byte
	// Line is the number of the block's first line, from 1.
	Line int64
	// First and Last say whether the block starts and ends the records of its file.
	First, Last bool

	memory  *[]byte
	buffers *Buffers
}

// Release ends the use of Data.
func (b *Block) Release() {
	b.buffers.put(b.memory)
	b.memory, b.Data = nil, nil
}

// LineAt returns the line of an offset in the block.
func (b *Block) LineAt(offset int) int64 { return b.Line + Lines(b.Data[:offset]) }

// Lines counts line ends, each of which is \n, \r\n or \r. A text with as many \r as \n is taken to have only \r\n.
func Lines(text []byte) int64 {
	feeds, returns := bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r"))
	if returns != 0 && returns != feeds {
		feeds += returns - bytes.Count(text, []byte("\r\n"))
	}
	return int64(feeds)
}

// Live is a stream that may pause, as a pipe does. What has arrived by then is passed on.
type Live interface {
	// Ready reports whether a Read would return by the deadline.
	Ready(deadline time.Time) bool
}

// patience is how long a block waits for more of a Live stream.
const patience = 200 * time.Millisecond

// Reader reads one file.
type Reader struct {
	// Compressed and Recoded say whether offsets in the text differ from those in the file.
	Compressed, Recoded bool
	// Offset and Line are the position of the first byte that has not been passed on.
	Offset, Line int64

	src     io.Reader
	live    Live
	buffers *Buffers
	memory  *[]byte
	data    []byte
	eof     bool
	started bool
	closer  func()
}

// Open starts on src, and undoes its compression. live is nil for a file.
func Open(src io.Reader, live Live, buffers *Buffers) (*Reader, error) {
	r := Resume(src, buffers)
	r.live = live
	for len(r.data) < 8 && !r.eof {
		if err := r.fill(); err != nil {
			return nil, err
		}
		if bytes.IndexByte(r.data, '\n') >= 0 {
			break
		}
	}
	if err := r.decompress(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Resume starts on src, which is plain UTF-8 from the start of a record on.
func Resume(src io.Reader, buffers *Buffers) *Reader {
	r := &Reader{src: src, buffers: buffers, memory: buffers.get(0), Line: 1}
	r.data = (*r.memory)[:0]
	return r
}

// Close frees the reader's memory. It does not close the source.
func (r *Reader) Close() {
	r.buffers.put(r.memory)
	r.memory, r.data = nil, nil
	if r.closer != nil {
		r.closer()
		r.closer = nil
	}
}

// Head returns what has been read and not passed on, and whether that is all that is left.
func (r *Reader) Head() (data []byte, whole bool) { return r.data, r.eof }

// Rest returns all that has not been passed on, as a stream.
func (r *Reader) Rest() io.Reader {
	if r.eof {
		return bytes.NewReader(r.data)
	}
	return io.MultiReader(bytes.NewReader(r.data), r.src)
}

// Skip drops n bytes of the head.
func (r *Reader) Skip(n int) {
	r.Line += Lines(r.data[:n])
	r.Offset += int64(n)
	r.data = r.data[n:]
}

// SkipLines drops n lines, whatever they hold.
func (r *Reader) SkipLines(n int) error {
	for n > 0 && (len(r.data) > 0 || !r.eof) {
		end := bytes.IndexAny(r.data, "\r\n")
		switch {
		case !r.eof && (end < 0 || end == len(r.data)-1 && r.data[end] == '\r'):
			if err := r.More(); err != nil {
				return err
			}
			continue
		case end < 0:
			end = len(r.data) - 1
		case bytes.HasPrefix(r.data[end:], []byte("\r\n")):
			end++
		}
		r.Skip(end + 1)
		n--
	}
	return nil
}

// More makes the head longer, unless it is whole.
func (r *Reader) More() error {
	size := len(*r.memory)
	if len(r.data) == size {
		if size < r.buffers.Limit {
			size = min(2*size, r.buffers.Limit)
		} else if size = r.buffers.borrow(size); size == len(r.data) {
			return &TooLongError{Size: size}
		}
	}
	if size > len(*r.memory) {
		old := r.memory
		defer r.buffers.put(old)
		r.memory = r.buffers.get(size)
	}
	r.data = (*r.memory)[:copy(*r.memory, r.data)]
	return r.fill()
}

func (r *Reader) fill() error {
	var deadline time.Time
	for len(r.data) < cap(r.data) && !r.eof {
		n, err := r.src.Read(r.data[len(r.data):cap(r.data)])
		r.data = r.data[:len(r.data)+n]
		if r.eof = err == io.EOF; err != nil && !r.eof { // A wrapped EOF is a failure.
			if r.Compressed && errors.Is(err, io.ErrUnexpectedEOF) {
				return fmt.Errorf("the compressed data is cut short: %w", err)
			}
			if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
				return fmt.Errorf("%w: it was compressed with a larger window than the memory budget allows; decompress it first", err)
			}
			return err
		}
		if r.live != nil && n > 0 && !r.eof {
			if deadline.IsZero() {
				deadline = time.Now().Add(patience)
			}
			if !r.live.Ready(deadline) {
				break
			}
		}
	}
	return nil
}

// filter passes all that has not been passed on through a decoder.
func (r *Reader) filter(decoder func(io.Reader) (io.Reader, error)) (err error) {
	r.data = bytes.Clone(r.data)
	if r.src, err = decoder(r.Rest()); err != nil {
		return err
	}
	r.data, r.eof = (*r.memory)[:0], false
	return r.fill()
}

// Next returns the next block, until one is Last. cut says how much of a text is whole records.
func (r *Reader) Next(cut func(text []byte, first bool) int) (Block, error) {
	n := 0
	if !r.started && !r.eof {
		n = cut(r.data, true)
	}
	for n == 0 && !r.eof {
		if err := r.More(); err != nil {
			return Block{}, err
		}
		if !r.eof {
			n = cut(r.data, !r.started)
		}
	}
	b := Block{Data: r.data, Line: r.Line, First: !r.started, Last: r.eof, memory: r.memory, buffers: r.buffers}
	r.started = true
	if r.eof {
		r.memory, r.data = nil, nil
		return b, nil
	}
	b.Data = r.data[:n]
	r.Skip(n)
	r.memory = r.buffers.get(len(r.data))
	r.data = (*r.memory)[:copy(*r.memory, r.data)]
	return b, nil
}
