// Package csvscan cuts delimited text into records and fields, and detects its dialect.
//
// A quote opens a quoted field only at the field's start, and stands for itself there when doubled.
// \n, \r\n and \r all end a record.
package csvscan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
)

// Dialect is how a file separates and quotes its fields.
type Dialect struct {
	Delimiter byte
	// Quote is 0 if fields are never quoted.
	Quote byte
	// Padded means that spaces after a delimiter are no part of the field.
	Padded bool
}

// Field locates a field's text in the scanner's buffer, without the quotes around it.
type Field struct {
	Start, End int32
	Quoted     bool
	escaped    bool
}

// Empty reports whether the field has no text.
func (f Field) Empty() bool { return f.Start == f.End }

// The faults of a record.
var (
	ErrUnclosed   = errors.New(`a quoted field is never closed; if quotes are plain text in this file, pass --quote none`)
	ErrAfterQuote = errors.New(`text follows the closing quote of a field; write a quote inside quotes twice, or pass --quote none if quotes are plain text in this file`)
)

// MaxFields is the most fields that a record may have.
const MaxFields = 10_000

// ErrTooWide is the fault of a record with more than MaxFields fields.
var ErrTooWide = errors.New("the row has more than 10000 fields, which is the limit")

// Scanner reads the records of one buffer, which starts and ends at a record's bounds.
type Scanner struct {
	// Fields is the current record.
	Fields []Field
	// Err is the fault of the current record, if it has one. The next record is not affected.
	Err error
	// Start is the offset of the current record.
	Start int

	dialect Dialect
	buf     []byte
	pos     int
	scratch []byte
	// stops has a bit for each delimiter or line end in buf[base:base+64] from pos on.
	stops uint64
	base  int
}

// Reset starts on buf, which it never changes.
func (s *Scanner) Reset(buf []byte, d Dialect) {
	s.dialect, s.buf = d, buf
	s.seek(0)
}

// Pos is the offset of the next record.
func (s *Scanner) Pos() int { return s.pos }

// Raw is the text of the current record without its line end.
func (s *Scanner) Raw() []byte { return bytes.TrimRight(s.buf[s.Start:s.pos], "\r\n") }

func (s *Scanner) seek(pos int) {
	s.pos, s.base, s.stops = pos, pos, s.find(pos)
}

// find marks the delimiters and line ends among the 64 bytes from base. The buffer's end counts as one.
func (s *Scanner) find(base int) uint64 {
	if rest := s.buf[base:]; len(rest) < 64 {
		var block [64]byte
		block[copy(block[:], rest)] = '\n'
		return findStops(&block, s.dialect.Delimiter)
	}
	return findStops((*[64]byte)(s.buf[base:]), s.dialect.Delimiter)
}

// findStops compares eight bytes at a time, so that the length of a field costs no branch.
func findStops(block *[64]byte, delimiter byte) (stops uint64) {
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	pattern := uint64(delimiter) * ones
	for i := 0; i <= 56; i += 8 {
		word := binary.LittleEndian.Uint64(block[i:])
		a, b, c := word^pattern, word^('\n'*ones), word^('\r'*ones)
		differs := (a&lows + lows | a) & (b&lows + lows | b) & (c&lows + lows | c)
		stops |= (^(differs | lows) * 0x0002040810204081 >> 56) << (i & 63)
	}
	return stops
}

// Next moves to the next record and reports whether there is one. A blank line has one empty field.
func (s *Scanner) Next() bool {
	buf, pos := s.buf, s.pos
	if pos >= len(buf) {
		return false
	}
	s.Start, s.Err = pos, nil
	fields, stops, base, d := s.Fields[:0], s.stops, s.base, s.dialect
	for {
		for d.Padded && pos < len(buf) && buf[pos] == ' ' {
			pos++
		}
		var field Field
		if pos < len(buf) && buf[pos] == d.Quote && d.Quote != 0 {
			field, pos = s.quoted(pos)
			if pos-base < 64 {
				stops &= ^uint64(0) << ((pos - base) & 63)
			} else {
				base, stops = pos, s.find(pos)
			}
		}
		for stops == 0 {
			base += 64
			stops = s.find(base)
		}
		end := base + bits.TrailingZeros64(stops)
		stops &= stops - 1
		if !field.Quoted {
			field.Start, field.End = int32(pos), int32(end)
		} else if end > pos && len(bytes.TrimSpace(buf[pos:end])) > 0 {
			s.Err = ErrAfterQuote
		}
		if len(fields) < MaxFields {
			fields = append(fields, field)
		} else {
			s.Err = ErrTooWide
		}
		if pos = end + 1; end >= len(buf) || buf[end] != d.Delimiter {
			break
		}
	}
	s.Fields, s.pos, s.stops, s.base = fields, min(pos, len(buf)), stops, base
	if pos < len(buf) && buf[pos] == '\n' && buf[pos-1] == '\r' {
		if s.pos++; stops != 0 {
			s.stops &= stops - 1
		} else {
			s.seek(s.pos)
		}
	}
	return true
}

// quoted reads the field whose opening quote is at pos, and returns the offset after its closing quote.
func (s *Scanner) quoted(pos int) (Field, int) {
	end, escaped := closingQuote(s.buf, pos+1, s.dialect.Quote)
	if end < 0 {
		s.Err, end = ErrUnclosed, len(s.buf)
	}
	return Field{Start: int32(pos + 1), End: int32(end), Quoted: true, escaped: escaped}, min(end+1, len(s.buf))
}

// closingQuote finds the first quote from pos on that is not doubled, or -1.
func closingQuote(buf []byte, pos int, quote byte) (end int, escaped bool) {
	for {
		i := bytes.IndexByte(buf[pos:], quote)
		if i < 0 {
			return -1, escaped
		}
		if pos += i + 1; pos == len(buf) || buf[pos] != quote {
			return pos - 1, escaped
		}
		pos, escaped = pos+1, true
	}
}

// Text returns the value of a field. It is valid until the next call.
func (s *Scanner) Text(f Field) []byte {
	if f.escaped {
		return s.unescape(f)
	}
	return s.buf[f.Start:f.End]
}

func (s *Scanner) unescape(f Field) []byte {
	text := s.buf[f.Start:f.End]
	s.scratch = s.scratch[:0]
	for {
		i := bytes.IndexByte(text, s.dialect.Quote)
		if i < 0 {
			s.scratch = append(s.scratch, text...)
			return s.scratch
		}
		s.scratch, text = append(s.scratch, text[:i+1]...), text[i+2:]
	}
}

// Blank reports whether the current record holds nothing but delimiters and blanks.
func (s *Scanner) Blank() bool {
	for _, f := range s.Fields {
		if f.Quoted || !f.Empty() && (s.buf[f.Start] > ' ' || len(bytes.TrimSpace(s.Text(f))) > 0) {
			return false
		}
	}
	return true
}

// Cut returns the length of the longest run of whole records that buf starts with.
func (d Dialect) Cut(buf []byte) int {
	buf = bytes.TrimSuffix(buf, []byte("\r")) // it may be half of a line end
	if cut := d.cutAfter(buf, len(buf)-tail); cut > 0 || len(buf) <= tail {
		return cut
	}
	return d.cutAfter(buf, 0)
}

// tail is how far from its end a buffer is first searched for a line end outside quotes.
const tail = 4 << 10

// cutAfter follows the quotes from the start, but finds no line end before from.
func (d Dialect) cutAfter(buf []byte, from int) int {
	cut, outside := 0, max(from, 0)
	for pos := 0; ; {
		i := -1
		if d.Quote != 0 {
			i = bytes.IndexByte(buf[pos:], d.Quote)
		}
		if i < 0 {
			return max(cut, lastLineEnd(buf, outside, len(buf)))
		}
		if pos += i + 1; !d.opens(buf, pos-1) {
			continue
		}
		cut = max(cut, lastLineEnd(buf, outside, pos))
		end, _ := closingQuote(buf, pos, d.Quote)
		if end < 0 {
			return cut
		}
		pos, outside = end+1, max(outside, end+1)
	}
}

// lastLineEnd returns the offset after the last line end in buf[from:to], or 0.
func lastLineEnd(buf []byte, from, to int) int {
	for ; to > from; to-- {
		if c := buf[to-1]; c == '\n' || c == '\r' {
			return to
		}
	}
	return 0
}

// opens reports whether the quote at pos, which is outside quotes, starts a field.
func (d Dialect) opens(buf []byte, pos int) bool {
	for d.Padded && pos > 0 && buf[pos-1] == ' ' {
		pos--
	}
	return pos == 0 || buf[pos-1] == d.Delimiter || buf[pos-1] == '\n' || buf[pos-1] == '\r'
}
