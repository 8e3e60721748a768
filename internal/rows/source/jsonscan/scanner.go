// Package jsonscan walks JSON text without building values, and cuts a stream of it between records.
//
// It takes standard JSON and, as Python and Spark write them, bare NaN and Infinity.
package jsonscan

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how deep objects and arrays may nest.
const MaxDepth = 100

// Scanner reads values from a buffer. The first fault sticks: from then on every loop ends, and
// what the methods return means nothing.
type Scanner struct {
	Buf []byte
	Pos int
	// Err is the first fault, and ErrPos its offset.
	Err    error
	ErrPos int

	// Envelopes says that the text may repeat a schema in every record, which the scanner then remembers.
	Envelopes bool

	known   *repeats
	depth   int
	scratch []byte
}

// Reset starts at pos of buf, which it never changes.
func (s *Scanner) Reset(buf []byte, pos int) {
	s.Buf, s.Pos, s.Err, s.depth = buf, pos, nil, 0
}

// Expected records the fault that what was expected at the current position, and something else was found.
func (s *Scanner) Expected(what string) {
	found := "the end of the text"
	if s.Pos < len(s.Buf) {
		r, _ := utf8.DecodeRune(s.Buf[s.Pos:])
		found = strconv.QuoteRune(r)
	}
	s.fail("invalid JSON: expected %s, found %s", what, found)
}

func (s *Scanner) fail(format string, args ...any) {
	if s.Err == nil {
		s.Err, s.ErrPos = fmt.Errorf(format, args...), s.Pos
	}
	s.Pos = len(s.Buf)
}

// Peek skips white space and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for s.Pos < len(s.Buf) {
		if c := s.Buf[s.Pos]; c > ' ' || !isSpace[c] {
			return c
		}
		s.Pos++
	}
	return 0
}

// AtEnd reports whether only white space is left.
func (s *Scanner) AtEnd() bool { return s.Peek() == 0 && s.Pos == len(s.Buf) }

var isSpace = [256]bool{' ': true, '\t': true, '\n': true, '\r': true}

// Enter consumes the bracket that Peek returned, and reports whether the object or array has a member.
// After each member, More does the same.
func (s *Scanner) Enter() bool {
	closer := s.Buf[s.Pos] + 2
	if s.depth++; s.depth > MaxDepth {
		s.fail("the JSON nests more than %d deep, which is the limit", MaxDepth)
		return false
	}
	if s.Pos++; s.Peek() == closer {
		s.Pos++
		s.depth--
		return false
	}
	return true
}

// More consumes the comma before another member, or else closer.
func (s *Scanner) More(closer byte) bool {
	switch s.Peek() {
	case ',':
		s.Pos++
		return true
	case closer:
		s.Pos++
		s.depth--
	default:
		s.Expected("a comma or " + string(closer))
	}
	return false
}

// Key consumes a member's name and its colon. The name is valid until the next string is read.
func (s *Scanner) Key() []byte {
	if s.Peek() != '"' {
		s.Expected("a name in double quotes")
		return nil
	}
	key := s.String()
	if s.Peek() != ':' {
		s.Expected("a colon")
		return nil
	}
	s.Pos++
	return key
}

// Take consumes text if that comes next.
func (s *Scanner) Take(text string) bool {
	if end := s.Pos + len(text); end <= len(s.Buf) && string(s.Buf[s.Pos:end]) == text {
		s.Pos = end
		return true
	}
	return false
}

// KnownKey is a member's name as it was written, from the comma before it, if it has one, to its colon. The zero value
// matches nothing.
type KnownKey struct {
	text string
	// words has the first 24 bytes of text, and masks has all bits set in the bytes of words that are in use.
	words, masks [3]uint64
}

// Know returns the key that was written as text.
func Know(text []byte) KnownKey {
	k := KnownKey{text: string(text)}
	for i, c := range text[:min(len(text), 24)] {
		k.words[i/8] |= uint64(c) << (i % 8 * 8)
		k.masks[i/8] |= 0xff << (i % 8 * 8)
	}
	return k
}

// TakeKey is Take for a key. It compares a short one as three words.
func (s *Scanner) TakeKey(k *KnownKey) bool {
	n := len(k.text)
	if n == 0 || n > 24 || s.Pos+24 > len(s.Buf) {
		return n > 0 && s.Take(k.text)
	}
	next, le := (*[24]byte)(s.Buf[s.Pos:s.Pos+24]), binary.LittleEndian
	if le.Uint64(next[:])&k.masks[0] != k.words[0] || le.Uint64(next[8:])&k.masks[1] != k.words[1] ||
		le.Uint64(next[16:])&k.masks[2] != k.words[2] {
		return false
	}
	s.Pos += n
	return true
}

// Numeral returns the text of the number that comes next, without consuming or checking it. It returns none for a number
// with an exponent.
func (s *Scanner) Numeral() []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	rest, n := s.Buf[s.Pos:], 0
	for ; n+8 <= len(rest); n += 8 {
		// This marks the bytes below '.' and above '9'.
		word := binary.LittleEndian.Uint64(rest[n:])
		if others := (word - '.'*ones | (word + (0x7f-'9')*ones) | word) & highs; others != 0 {
			if n += bits.TrailingZeros64(others) / 8; rest[n]|0x20 == 'e' {
				return nil
			}
			return rest[:n]
		}
	}
	for n < len(rest) && rest[n]-'.' <= '9'-'.' {
		n++
	}
	if n < len(rest) && rest[n]|0x20 == 'e' {
		return nil
	}
	return rest[:n]
}

// String consumes the string whose quote Peek returned. Its value is valid until the next string is read.
func (s *Scanner) String() []byte {
	start := s.Pos + 1
	s.Pos = plainEnd(s.Buf, start)
	if s.Pos < len(s.Buf) && s.Buf[s.Pos] == '"' {
		s.Pos++
		return s.Buf[start : s.Pos-1]
	}
	for s.scratch = s.scratch[:0]; s.Err == nil; s.Pos = plainEnd(s.Buf, start) {
		s.scratch = append(s.scratch, s.Buf[start:s.Pos]...)
		switch {
		case s.Take(`"`):
			return s.scratch
		case s.Take(`\`):
			s.escape()
		default:
			s.Expected("the closing quote of a string")
		}
		start = s.Pos
	}
	return nil
}

// skipString is String without the value.
func (s *Scanner) skipString() {
	buf, pos := s.Buf, plainEnd(s.Buf, s.Pos+1)
	for pos+1 < len(buf) && buf[pos] == '\\' && escapes[buf[pos+1]] != 0 {
		pos = plainEnd(buf, pos+2)
	}
	if pos < len(buf) && buf[pos] == '"' {
		s.Pos = pos + 1
	} else {
		s.Pos = pos - 1
		s.String()
	}
}

// plainEnd finds the first quote, backslash or control character from pos on.
func plainEnd(buf []byte, pos int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; pos+8 <= len(buf); pos += 8 {
		word := binary.LittleEndian.Uint64(buf[pos:])
		if found := (word ^ '"'*ones - ones | (word ^ '\\'*ones - ones) | (word - ' '*ones)) &^ word & highs; found != 0 {
			return pos + bits.TrailingZeros64(found)/8
		}
	}
	for pos < len(buf) && buf[pos] != '"' && buf[pos] != '\\' && buf[pos] >= ' ' {
		pos++
	}
	return pos
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *Scanner) escape() {
	if s.Pos < len(s.Buf) && escapes[s.Buf[s.Pos]] != 0 {
		s.scratch = append(s.scratch, escapes[s.Buf[s.Pos]])
		s.Pos++
		return
	}
	if !s.Take("u") {
		s.Expected("an escape after the backslash")
		return
	}
	r := s.hex()
	if utf16.IsSurrogate(r) {
		high := r
		if r = utf8.RuneError; s.Take(`\u`) {
			r = utf16.DecodeRune(high, s.hex())
		}
		if r == utf8.RuneError {
			s.fail(`\u%04x is half of a surrogate pair, which UTF-8 cannot hold`, high)
		}
	}
	s.scratch = utf8.AppendRune(s.scratch, r)
}

func (s *Scanner) hex() rune {
	if s.Pos+4 <= len(s.Buf) {
		if v, err := strconv.ParseUint(string(s.Buf[s.Pos:s.Pos+4]), 16, 16); err == nil {
			s.Pos += 4
			return rune(v)
		}
	}
	s.Expected(`four hexadecimal digits after \u`)
	return 0
}

// Value consumes and checks any value, and returns its text.
func (s *Scanner) Value() []byte {
	c := s.Peek()
	start := s.Pos
	switch c {
	case '"':
		s.skipString()
	case '{':
		for more := s.Enter(); more; more = s.More('}') {
			if name := s.Key(); s.Envelopes && s.depth <= 2 {
				s.Member(name)
			} else {
				s.Value()
			}
		}
	case '[':
		for more := s.Enter(); more; more = s.More(']') {
			s.Value()
		}
	case '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
		s.number()
	default:
		if !s.Take("true") && !s.Take("false") && !s.Take("null") && !s.Take("NaN") && !s.Take("Infinity") {
			s.Expected("a value")
		}
	}
	return s.Buf[start:s.Pos]
}

func (s *Scanner) number() {
	if s.skip('-') && s.Take("Infinity") {
		return
	}
	if !s.skip('0') {
		s.digits()
	}
	if s.skip('.') {
		s.digits()
	}
	if s.skip('e') || s.skip('E') {
		if !s.skip('-') {
			s.skip('+')
		}
		s.digits()
	}
}

func (s *Scanner) skip(c byte) bool {
	if s.Pos < len(s.Buf) && s.Buf[s.Pos] == c {
		s.Pos++
		return true
	}
	return false
}

func (s *Scanner) digits() {
	buf, pos := s.Buf, s.Pos
	for pos < len(buf) && buf[pos]-'0' <= 9 {
		pos++
	}
	if pos == s.Pos {
		s.Expected("a digit")
		return
	}
	s.Pos = pos
}
