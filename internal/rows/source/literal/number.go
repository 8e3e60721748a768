// Package literal reads numbers, dates and times as people and programs spell them, and says what a
// piece of text could be, so that a column's type can be inferred without losing anything.
package literal

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"golang.org/x/text/width"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// Mark is the decimal separator of a column.
type Mark uint8

const (
	// Unsettled reads 1.234 as a fraction and refuses 1,234.
	Unsettled Mark = iota
	// Point reads 1,234.5.
	Point
	// Comma reads 1.234,5.
	Comma
	// Torn refuses both 1.234 and 1,234, because the data points both ways.
	Torn
)

// Byte returns the separator that Float may take for a decimal mark. For Torn it is a digit, which matches no mark.
func (m Mark) Byte() byte { return "..,0"[m] }

// ErrAmbiguous is matched by errors that an option, or more of the data, would settle.
var ErrAmbiguous = errors.New("ambiguous")

// ErrSyntax means that the text is no value of the wanted type.
var ErrSyntax = errors.New("not a value of this type")

// ErrRange means that the value is too large for the wanted type.
var ErrRange = errors.New("out of range")

// ErrInexact means that the wanted type would drop digits of the value.
var ErrInexact = errors.New("digits would be lost")

// Ambiguous is an error that matches ErrAmbiguous.
type Ambiguous string

func (a Ambiguous) Error() string { return errs.Spell(errs.Text(a)) }

// Unwrap returns ErrAmbiguous.
func (Ambiguous) Unwrap() error { return ErrAmbiguous }

const errMark = Ambiguous("the separator may mark decimals or thousands: pass {InputOptions.DecimalSeparator} . or {InputOptions.DecimalSeparator} ,")

// Int reads the usual spelling of an integer: up to 18 digits after an optional minus, no leading zero.
func Int(b []byte) (int64, bool) {
	negative := len(b) > 1 && b[0] == '-'
	if negative {
		b = b[1:]
	}
	if len(b) == 0 || len(b) > 18 || b[0] == '0' && (len(b) > 1 || negative) {
		return 0, false
	}
	var v int64
	if fitsWord(b) {
		word, others := digitWord(b)
		if others != 0 {
			return 0, false
		}
		v, b = wordValue(word), nil
	}
	for _, c := range b {
		if c -= '0'; c > 9 {
			return 0, false
		}
		v = v*10 + int64(c)
	}
	if negative {
		v = -v
	}
	return v, true
}

// Float reads the usual spelling of a number that a double holds digit for digit: digits with at most
// one mark among them. One division of two exact values rounds correctly.
func Float(text []byte, mark byte) (float64, bool) {
	b := text
	negative := len(b) > 1 && b[0] == '-'
	if negative {
		b = b[1:]
	}
	if len(b) == 0 || len(b) > 24 || b[0] == '0' && len(b) > 1 && b[1]-'0' <= 9 {
		return 0, false
	}
	if fitsWord(b) {
		v, ok := shortFloat(b, mark)
		if negative {
			v = -v
		}
		return v, ok
	}
	var digits uint64
	places := 0
	for i, c := range b {
		if c-'0' <= 9 {
			digits = digits*10 + uint64(c-'0')
		} else if c != mark || places != 0 || i == len(b)-1 {
			return 0, false
		} else {
			places = len(b) - 1 - i
		}
	}
	if digits > 1<<52 || len(b) > 18 {
		var buf [32]byte
		v, err := strconv.ParseFloat(view(text), 64)
		return v, err == nil && places > 0 && bytes.Equal(text, strconv.AppendFloat(buf[:0], v, 'f', -1, 64))
	}
	v := float64(int64(digits)) / powers[places]
	if negative {
		v = -v
	}
	return v, true
}

var powers = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17}

// maxDigits bounds the significant digits of a number. No type holds nearly as many.
const maxDigits = 64

// Number is the exact value digits × 10^exponent.
type Number struct {
	digits   [maxDigits]byte // without leading or trailing zeros
	count    int
	exponent int
	negative bool
	whole    bool // written without a fraction or an exponent
	marked   bool // written with a point or a comma
	coded    bool // written in a way that a code may be too: padded, signed, or a whole number as ledgers negate it
	padded   bool // written with a leading zero, as postal codes are
	signed   bool // written with a plus, as phone numbers are
	lettered bool // written as digits, an e and digits, as the article number 12E3 is
}

// Read sets n to the number that b spells. A spelling that only one separator explains is read by that
// one, unless the other was asked for.
func (n *Number) Read(b []byte, s *Style) error {
	first, second := byte('.'), byte(',')
	if s.Mark == Comma {
		first, second = second, first
	}
	if !n.scan(b, first, second) {
		if s.MarkGiven || !n.scan(b, second, first) {
			return ErrSyntax
		}
		return nil
	}
	if n.marked && (s.Mark == Torn || s.Mark == Unsettled && n.whole) && new(Number).scan(b, second, first) {
		return errMark
	}
	return nil
}

func (n *Number) scan(b []byte, mark, group byte) bool {
	n.count, n.exponent, n.negative, n.whole, n.marked, n.coded = 0, 0, false, true, false, false
	n.signed, n.lettered = len(b) > 0 && b[0] == '+', false
	if rest, ok := bytes.CutPrefix(b, []byte("−")); ok {
		b, n.negative = rest, true
	} else if len(b) > 0 && (b[0] == '-' || b[0] == '+') {
		b, n.negative = b[1:], b[0] == '-'
	} else if end := len(b) - 1; end > 0 && (b[end] == '-' || b[0] == '(' && b[end] == ')') {
		// Ledgers write negative amounts as 12- or (12). Without decimals, that may as well be a range or a footnote.
		if b[end] == ')' {
			b, end = b[1:], end-1
		}
		b, n.negative = b[:end], true
		n.coded = bytes.IndexByte(b, mark) < 0
	}
	i := n.take(b, 0)
	n.padded = i > 1 && b[0] == '0'
	n.coded = n.coded || n.padded || n.signed
	seen := i
	if i >= 1 && i <= 3 && b[0] != '0' {
		for size := groupWidth(b[i:], group); size > 0; size = groupWidth(b[i:], group) {
			n.marked = n.marked || b[i] == group
			start := i + size
			if i = n.take(b, start); i-start != 3 {
				return false
			}
		}
	}
	if i < len(b) && b[i] == mark {
		start := i + 1
		i = n.take(b, start)
		seen += i - start
		n.exponent -= i - start
		n.whole, n.marked = false, true
	}
	if i < len(b) {
		if b[i]|0x20 != 'e' || len(b)-i > 6 {
			return false
		}
		shift, err := strconv.Atoi(view(b[i+1:]))
		if err != nil {
			return false
		}
		n.exponent += shift
		n.lettered, n.whole = n.whole && !n.negative && b[i+1]-'0' <= 9, false
	}
	if seen == 0 || n.count > maxDigits {
		return false
	}
	for n.count > 0 && n.digits[n.count-1] == '0' {
		n.count--
		n.exponent++
	}
	return true
}

// take appends the digits from b[i] on and returns where they end.
func (n *Number) take(b []byte, i int) int {
	for ; i < len(b) && b[i]-'0' <= 9; i++ {
		switch {
		case b[i] == '0' && n.count == 0:
		case n.count < maxDigits:
			n.digits[n.count] = b[i]
			n.count++
		case b[i] == '0':
			n.exponent++
		default:
			n.count = maxDigits + 1
		}
	}
	return i
}

// groupWidth is the length of the thousands separator that b starts with, or 0.
func groupWidth(b []byte, group byte) int {
	if len(b) == 0 {
		return 0
	}
	if b[0] == group || b[0] == '\'' {
		return 1
	}
	if b[0] >= 0x80 {
		for _, s := range [...]string{"\u00a0", "\u202f", "\u2009", "\u2019"} {
			if bytes.HasPrefix(b, []byte(s)) {
				return len(s)
			}
		}
	}
	return 0
}

// Decimal returns the unscaled value of n in a decimal of this precision and scale.
func (n *Number) Decimal(precision, scale int) (decimal128.Num, error) {
	var v decimal128.Num
	zeros := n.exponent + scale
	switch {
	case n.count == 0:
		return v, nil
	case zeros < 0:
		return v, ErrInexact
	case n.count+zeros > precision:
		return v, ErrRange
	}
	for digits := n.digits[:n.count]; len(digits) > 0; {
		size, part := min(len(digits), 18), uint64(0)
		for _, c := range digits[:size] {
			part = part*10 + uint64(c-'0')
		}
		v = v.Mul(decimal128.GetScaleMultiplier(size)).Add(decimal128.FromU64(part))
		digits = digits[size:]
	}
	v = v.Mul(decimal128.GetScaleMultiplier(zeros))
	if n.negative {
		v = v.Negate()
	}
	return v, nil
}

// Int returns n if it is whole and fits 64 bits.
func (n *Number) Int() (int64, error) {
	v, err := n.Decimal(19, 0)
	low := int64(v.LowBits())
	if err == nil && v.HighBits() != low>>63 {
		err = ErrRange
	}
	return low, err
}

// Float returns the float of this many bits that is nearest to n.
func (n *Number) Float(bits int) (float64, error) {
	var buf [maxDigits + 24]byte
	text := append(append(buf[:0], '0'), n.digits[:n.count]...)
	text = strconv.AppendInt(append(text, 'e'), int64(n.exponent), 10)
	v, err := strconv.ParseFloat(view(text), bits)
	if err != nil || v == 0 && n.count > 0 {
		return 0, ErrRange
	}
	if n.negative {
		v = -v
	}
	return v, nil
}

// CheckKept refuses a spelling that inference would have kept as text, because a column of this kind would make it
// the same as another: 007 as 7, or 9007199254740993 as 9007199254740992.
func (n *Number) CheckKept(kind schema.Kind, s *Style) error {
	switch integral := n.count + n.exponent; {
	case kind == schema.Double && integral > 15 && integral < 300 && (n.whole || n.exponent < 0) && !n.Fits(64),
		kind == schema.Float && integral > 7 && integral < 38 && n.whole && !n.Fits(32):
		return errors.New("the column's type would round it to another whole number")
	case s.Typed:
	case n.padded:
		return errors.New("as a number it would lose its leading zeros")
	case n.signed && n.whole:
		return errors.New("as a number it would lose its plus sign")
	case n.lettered && !kind.Floating():
		return errors.New("it may be a code, and not a number with an exponent")
	}
	return nil
}

// Fits reports whether the nearest float of this many bits prints as n again.
func (n *Number) Fits(bits int) bool {
	if n.count == 0 || bits == 64 && n.count <= 15 && n.exponent > -300 && n.exponent < 290 {
		return true
	}
	v, err := n.Float(bits)
	return err == nil && (n.isPrinted(v, -1, bits) || n.isPrinted(v, n.count-1, bits))
}

// isPrinted reports whether n, which is not zero, has the digits that strconv prints of a float at a precision.
func (n *Number) isPrinted(v float64, precision, bits int) bool {
	var buf [maxDigits + 24]byte
	text := strconv.AppendFloat(buf[:0], math.Abs(v), 'e', precision, bits)
	text = text[:bytes.IndexByte(text, 'e')]
	return text[0] == n.digits[0] && bytes.Equal(text[min(2, len(text)):], n.digits[1:n.count])
}

// Double returns the nearest double, and reports whether its shortest spelling has the digits of n.
func (n *Number) Double() (_ float64, same bool) {
	v, err := n.Float(64)
	return v, err == nil && (n.count == 0 || n.isPrinted(v, -1, 64))
}

// Digits returns the precision and scale of the narrowest decimal that holds n and has at least leastScale.
func (n *Number) Digits(leastScale int) (precision, scale int) {
	if n.count == 0 {
		return max(leastScale, 1), leastScale
	}
	scale = max(-n.exponent, leastScale)
	return max(n.count+n.exponent, 0) + scale, scale
}

// NonFinite reads NaN and the infinities, in any letter case.
func NonFinite(b []byte) (float64, bool) {
	sign := 1
	if len(b) > 0 && (b[0] == '-' || b[0] == '+') {
		if b[0] == '-' {
			sign = -1
		}
		b = b[1:]
	}
	if isWord(b, "nan") {
		return math.NaN(), true
	}
	return math.Inf(sign), isWord(b, "inf") || isWord(b, "infinity")
}

// Bool reads true and false in any letter case, and the shorter ways to say them.
func Bool(b []byte) (value, ok bool) {
	for i, word := range [...]string{"true", "false", "t", "f", "yes", "no", "y", "n"} {
		if isWord(b, word) {
			return i%2 == 0, true
		}
	}
	return string(b) == "1", string(b) == "1" || string(b) == "0"
}

var nullWords = strings.Fields(`na n/a <na> nat null (null) none nil \n - ? #n/a #div/0! #value! #ref! #name? #num! #null!`)

// MayMeanNull reports whether b is one of the words that programs and people write for a missing value.
func MayMeanNull(b []byte) bool {
	return slices.ContainsFunc(nullWords, func(word string) bool { return strings.EqualFold(word, view(b)) })
}

// isWord compares b with a word of lower-case ASCII letters, ignoring case.
func isWord(b []byte, word string) bool {
	if len(b) != len(word) {
		return false
	}
	for i, c := range b {
		if c|0x20 != word[i] {
			return false
		}
	}
	return true
}

// Trim drops the blanks around a value that is not text, and narrows one typed in full-width characters.
func Trim(b []byte) []byte {
	if b = bytes.TrimSpace(b); len(b) > 2 && b[0] == 0xef && b[1] == 0xbc {
		return width.Narrow.Bytes(b)
	}
	return b
}

// view lends b to a function that takes a string and does not keep it.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
