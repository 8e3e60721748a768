package metadata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/bits"
	"strconv"

	"github.com/goccy/go-json/jsontext"
)

// reader goes through JSON in one pass, without building values that nobody asks for. Every command reads the whole
// history before it does anything else. So the reader has its own fast code for plain strings and whole numbers, of
// which the history is made, and leaves every other value to the JSON library.
//
// A file is read through a window, one piece at a time, and so is never in memory as a whole. After the first error the
// reader reads nothing more, and its methods return zero values.
type reader struct {
	data []byte
	at   int
	err  error

	// source has what follows data. It is nil if data reaches to the end.
	source io.Reader
	// dropped counts the bytes before data.
	dropped int64
	// admit is asked before the window grows for a piece that has n bytes or more.
	admit func(n int) error
	// wrapped is set once a snapshot id has not fitted a long.
	wrapped bool
}

const windowSize = 64 << 10

// errCut means that a piece goes on beyond the window, or beyond the end of the file.
var errCut = io.ErrUnexpectedEOF

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format+" (before byte %d)", append(args, r.dropped+int64(r.at))...)
	}
}

// piece calls read, which reads one piece of the JSON. If read reaches the end of the window and the file has more,
// piece refills the window and calls read again from the same place, so read must be safe to repeat. What read takes
// from the window is valid until the next piece.
func (r *reader) piece(read func()) {
	for start := r.at; r.err == nil; start = 0 {
		read()
		if cut := errors.Is(r.err, errCut) || r.err == nil && r.at == len(r.data); !cut || r.source == nil {
			return
		}
		r.err = r.slide(start)
	}
}

// slide drops what lies before start from the window, and fills the rest.
func (r *reader) slide(start int) (err error) {
	window, pending := r.data[:cap(r.data)], r.data[start:]
	if 2*len(pending) >= len(window) {
		if err := r.admit(len(pending)); err != nil {
			return err
		}
		window = make([]byte, max(2*len(window), windowSize))
	}
	filled := copy(window, pending)
	for filled < len(window) && err == nil {
		var n int
		n, err = r.source.Read(window[filled:])
		filled += n
	}
	if r.data, r.at, r.dropped = window[:filled], 0, r.dropped+int64(start); errors.Is(err, io.EOF) {
		r.source, err = nil, nil
	}
	return err
}

// pieces calls read for each item of an array or an object, and yields the results. Each item is one piece, so the
// whole need not fit in the window.
func pieces[T any](r *reader, open, end byte, read func() T) iter.Seq[T] {
	return func(yield func(T) bool) {
		var item T
		for first, more := true, false; ; first = false {
			r.piece(func() {
				if more = r.more(first, open, end); more {
					item = read()
				}
			})
			if r.err != nil || !more || !yield(item) {
				return
			}
		}
	}
}

// skipSpace reports whether anything but white space is left in the window.
func (r *reader) skipSpace() bool {
	for ; r.at < len(r.data); r.at++ {
		if c := r.data[r.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return true
		}
	}
	return false
}

// peek returns the first byte of the next token.
func (r *reader) peek() byte {
	if r.err == nil && r.skipSpace() {
		return r.data[r.at]
	} else if r.err == nil {
		r.err = errCut
	}
	return 0
}

// expect reads a token of one byte.
func (r *reader) expect(token byte) {
	if r.err == nil && r.at < len(r.data) && r.data[r.at] == token || r.peek() == token {
		r.at++
	} else if r.err == nil {
		r.fail("expected %c, found %q", token, r.data[r.at])
	}
}

// more reads up to the next item of an array or an object and reports true, or reads its end.
func (r *reader) more(first bool, open, end byte) bool {
	if first {
		r.expect(open)
	}
	if r.peek() == end {
		r.at++
		return false
	} else if !first {
		r.expect(',')
	}
	return r.err == nil
}

// value returns the next value, checked but not parsed, as a part of the window.
func (r *reader) value() []byte {
	if r.peek(); r.err != nil {
		return nil
	}
	// Java's parser also accepts repeated names, and looking for them is slow.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(r.data[r.at:]), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	text, err := decoder.ReadValue()
	if errors.Is(err, errCut) {
		r.err = errCut
	} else if err != nil {
		r.fail("%w", err)
	}
	r.at += len(text)
	return r.data[r.at-len(text) : r.at]
}

// null skips the next value if it is null.
func (r *reader) null() bool { return r.peek() == 'n' && len(r.value()) > 0 }

// name reads the name of a field, up to its value.
func (r *reader) name() []byte {
	if r.peek() != '"' {
		r.expect('"')
	}
	name := r.text()
	r.expect(':')
	return name
}

// fields yields the names in an object, and the loop's body must read each value.
func (r *reader) fields(yield func([]byte) bool) {
	for first := true; r.more(first, '{', '}') && yield(r.name()); first = false {
	}
}

// quoted reads a string with its quotes, or null as nil, and reports whether it may have escapes.
func (r *reader) quoted() (text []byte, escaped bool) {
	if r.peek() == '"' {
		const ones, highs, word = 0x0101010101010101, 0x8080808080808080, 8
		for i := r.at + 1; i+word < len(r.data); {
			// The lowest bit of special marks the first quote, backslash or control character among eight bytes.
			w := binary.LittleEndian.Uint64(r.data[i:])
			special := (((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones) | (w - ones*' ')) &^ w & highs
			if i += bits.TrailingZeros64(special) / word; special == 0 {
				continue
			} else if r.data[i] == '"' {
				text, r.at = r.data[r.at:i+1], i+1
				return text, escaped
			} else if r.data[i] != '\\' || r.data[i+1] != '"' {
				break
			}
			i, escaped = i+2, true
		}
	}
	if text = r.value(); r.err == nil && text[0] == '"' {
		return text, true
	} else if r.err == nil && text[0] != 'n' {
		r.fail("expected a string, found %.40s", text)
	}
	return nil, false
}

// text reads a string, or null as the empty string.
func (r *reader) text() []byte {
	quoted, escaped := r.quoted()
	if escaped {
		plain, _ := jsontext.AppendUnquote(nil, quoted) // Invalid UTF-8 is replaced, and the rest has been checked.
		return plain
	} else if quoted == nil {
		return nil
	}
	return quoted[1 : len(quoted)-1]
}

func (r *reader) long() int64 { return r.number(false) }

// id reads a snapshot id. Some writers have stored those as unsigned numbers. Their manifests hold the same bits as a
// long.
func (r *reader) id() int64 { return r.number(true) }

func (r *reader) number(wrap bool) int64 {
	const mostDigits = 19
	if r.peek(); r.err != nil {
		return 0
	}
	rest, sum, digits := r.data[r.at:], uint64(0), 0
	for ; digits < min(len(rest), mostDigits) && rest[digits]-'0' <= 9; digits++ {
		sum = sum*10 + uint64(rest[digits]-'0')
	}
	plain := digits == 1 || digits > 1 && rest[0] != '0'
	if plain && digits < len(rest) && int64(sum) >= 0 && (rest[digits] == ',' || rest[digits] == '}' || rest[digits] <= ' ') {
		r.at += digits
		return int64(sum)
	}
	text := r.value()
	if r.at == len(r.data) && r.err == nil {
		r.err = errCut
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err == nil || r.err != nil {
		return n
	}
	unsigned, err := strconv.ParseUint(string(text), 10, 64)
	if r.wrapped = true; err != nil || !wrap {
		r.fail("expected a long, found %.40s", text)
	}
	return int64(unsigned)
}

// optional reads a number, or null as nil.
func (r *reader) optional(read func(*reader) int64) *int64 {
	if r.null() {
		return nil
	}
	return new(read(r))
}

// texts reads an array of strings, or null as a nil slice.
func (r *reader) texts() []string {
	if r.null() {
		return nil
	}
	list := []string{}
	for r.more(len(list) == 0, '[', ']') {
		list = append(list, string(r.text()))
	}
	return list
}
