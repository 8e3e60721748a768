package sink

import (
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// obeyed tells whether a terminal acts on r, or reorders the line for it, instead of showing it.
func obeyed(r rune) bool {
	return unicode.IsControl(r) || r >= '\u2028' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069'
}

// appendHarmless appends text with what a terminal would obey, and bytes that are not UTF-8, spelled as escapes.
func appendHarmless(dst []byte, text string) []byte {
	for len(text) > 0 {
		r, n := utf8.DecodeRuneInString(text)
		if obeyed(r) || r == utf8.RuneError && n == 1 {
			quoted := strconv.QuoteToASCII(text[:n])
			dst = append(dst, quoted[1:len(quoted)-1]...)
		} else {
			dst = append(dst, text[:n]...)
		}
		text = text[n:]
	}
	return dst
}

// plainInJSON marks the bytes that a JSON string holds as they are, whatever follows them.
var plainInJSON = func() (plain [256]bool) {
	for b := ' '; b < 0x7f; b++ {
		plain[b] = b != '"' && b != '\\'
	}
	return plain
}()

// appendJSONString reports false if text is not UTF-8, and then writes U+FFFD for what is not.
func appendJSONString(dst []byte, text string) (out []byte, valid bool) {
	dst, valid = append(dst, '"'), true
	for {
		n := 0
		for n < len(text) && plainInJSON[text[n]] {
			n++
		}
		if dst, text = append(dst, text[:n]...), text[n:]; text == "" {
			return append(dst, '"'), valid
		}
		r, n := utf8.DecodeRuneInString(text)
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case obeyed(r):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst, valid = utf8.AppendRune(dst, r), valid && (r != utf8.RuneError || n > 1)
		}
		text = text[n:]
	}
}
