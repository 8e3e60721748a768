// Package syntax reads the words that table definitions and filters are made of, and reports errors by position.
// MaxLength bounds the length of a text and MaxDepth its nesting, so that no input can overflow a parser's stack.
package syntax

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/errs"
)

const (
	// MaxLength is the most bytes that a definition or filter may have.
	MaxLength = 16 << 20
	// MaxDepth is how deeply types and parentheses may nest.
	MaxDepth = 100
)

// Kind is the class of a token.
type Kind int

// The kinds of token.
const (
	End    Kind = iota
	Word        // a keyword or a bare name
	Name        // "a name" or `a name`
	String      // 'text'
	Number      // with its sign
	Symbol
)

// Token is one word. Text has no quotes, and Pos is a byte offset.
type Token struct {
	Kind Kind
	Text string
	Pos  int
}

// Scanner hands out tokens and keeps the first error. After an error every token is End, so that a
// parser's loops stop and it needs to check Finish only once.
type Scanner struct {
	// Token is the next token, not yet taken.
	Token Token

	what, text string
	next       int
	depth      int
	err        error
}

// NewScanner starts on text. Errors begin with what, such as "filter".
func NewScanner(what, text string) *Scanner {
	s := &Scanner{what: what, text: text}
	if len(text) > MaxLength {
		s.err = errs.Invalid("%s is %d bytes long; the limit is %d", what, len(text), MaxLength)
	}
	s.Take()
	return s
}

// Take returns the next token and moves past it.
func (s *Scanner) Take() Token {
	taken := s.Token
	if s.err == nil {
		s.Token = s.scan()
	}
	return taken
}

// Accept takes the next token if it is the given symbol or keyword, in any letter case.
func (s *Scanner) Accept(text string) bool {
	if (s.Token.Kind != Word && s.Token.Kind != Symbol) || !strings.EqualFold(s.Token.Text, text) {
		return false
	}
	s.Take()
	return true
}

// Expect is Accept for a token that must be there.
func (s *Scanner) Expect(text string) {
	if !s.Accept(text) {
		s.Unexpected(strconv.Quote(text))
	}
}

// Name takes a bare or quoted name.
func (s *Scanner) Name() string {
	if s.Token.Kind != Word && s.Token.Kind != Name {
		s.Unexpected("a column name")
	} else if s.Token.Text == "" {
		s.Fail(s.Token.Pos, "a name cannot be empty")
	}
	return s.Take().Text
}

// Path takes names joined by dots.
func (s *Scanner) Path() []string {
	path := []string{s.Name()}
	for s.Accept(".") {
		if len(path) == MaxDepth {
			s.Fail(s.Token.Pos, "a name has more than %d parts", MaxDepth)
		}
		path = append(path, s.Name())
	}
	return path
}

// Int takes a whole number between lo and hi. After an error it returns lo.
func (s *Scanner) Int(what string, lo, hi int) int {
	n, err := strconv.Atoi(s.Token.Text)
	if s.Token.Kind != Number || err != nil || n < lo || n > hi {
		s.Unexpected(fmt.Sprintf("%s from %d to %d", what, lo, hi))
		return lo
	}
	s.Take()
	return n
}

// Enter notes one more level of nesting, to be ended by Leave.
func (s *Scanner) Enter() {
	if s.depth++; s.depth > MaxDepth {
		s.Fail(s.Token.Pos, "nested more than %d levels deep", MaxDepth)
	}
}

// Leave ends a level of nesting.
func (s *Scanner) Leave() { s.depth-- }

// Unexpected fails at the next token, saying what should have been there.
func (s *Scanner) Unexpected(want string) {
	found := "the end"
	if s.Token.Kind != End {
		found = Excerpt(s.Token.Text)
	}
	s.Fail(s.Token.Pos, "expected %s, found %s", want, found)
}

// Fail records an error at a byte offset, unless there is one already. The message counts characters, from 1.
func (s *Scanner) Fail(pos int, format string, args ...any) {
	if s.err == nil {
		s.err = errs.Invalid("%s, position %d: %w", s.what, utf8.RuneCountInString(s.text[:pos])+1, fmt.Errorf(format, args...))
	}
	s.Token = Token{Pos: len(s.text)}
}

// Failed reports whether there has been an error.
func (s *Scanner) Failed() bool { return s.err != nil }

// Finish returns the first error. Text that is left over is one; want says what could have followed.
func (s *Scanner) Finish(want string) error {
	if s.Token.Kind != End {
		s.Unexpected(want)
	}
	return s.err
}

// Excerpt quotes the start of a user's text for an error message.
func Excerpt(text string) string {
	const most = 60
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return strconv.Quote(text)
}

// Quote writes a name so that Scanner.Name reads it back, in a definition or a filter.
func Quote(name string) string {
	first, _ := utf8.DecodeRuneInString(name)
	if startsWord(first) && wordLength(name) == len(name) && !Reserved(name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// QuoteText writes text as a string in single quotes.
func QuoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// QuotePath writes a path so that Scanner.Path reads it back.
func QuotePath(path []string) string {
	quoted := make([]string, len(path))
	for i, name := range path {
		quoted[i] = Quote(name)
	}
	return strings.Join(quoted, ".")
}

// Reserved reports whether a filter takes word for a keyword where a column could stand.
func Reserved(word string) bool {
	switch strings.ToLower(word) {
	case "and", "or", "not", "null", "true", "false":
		return true
	}
	return false
}

func (s *Scanner) scan() Token {
	rest := strings.TrimLeftFunc(s.text[s.next:], unicode.IsSpace)
	pos := len(s.text) - len(rest)
	kind, n := Symbol, 1
	switch r, _ := utf8.DecodeRuneInString(rest); {
	case rest == "":
		kind, n = End, 0
	case r == '\'':
		return s.quoted(String, pos)
	case r == '"' || r == '`':
		return s.quoted(Name, pos)
	case startsWord(r):
		kind, n = Word, wordLength(rest)
	case numberLength(rest) > 0:
		kind, n = Number, numberLength(rest)
		if extra := wordLength(rest[n:]); extra > 0 {
			s.Fail(pos, "%s is not a number; put text in 'single' and names in \"double\" quotes", Excerpt(rest[:n+extra]))
			return s.Token
		}
	case len(rest) > 1 && (rest[:2] == "<=" || rest[:2] == ">=" || rest[:2] == "<>" || rest[:2] == "!=" || rest[:2] == "=="):
		n = 2
	case !strings.ContainsRune("()[]<>=,.:", r):
		s.Fail(pos, "unexpected character %q; put text in 'single' and unusual names in \"double\" quotes", r)
		return s.Token
	}
	s.next = pos + n
	return Token{kind, rest[:n], pos}
}

// quoted reads up to the closing quote. A doubled quote stands for itself.
func (s *Scanner) quoted(kind Kind, pos int) Token {
	quote := s.text[pos : pos+1]
	for end := pos + 1; ; end++ {
		n := strings.Index(s.text[end:], quote)
		if n < 0 {
			s.Fail(pos, "the quote %s is never closed", quote)
			return s.Token
		}
		if end += n + 1; strings.HasPrefix(s.text[end:], quote) {
			continue
		}
		if !utf8.ValidString(s.text[pos:end]) {
			s.Fail(pos, "the quoted text is not valid UTF-8")
			return s.Token
		}
		s.next = end
		return Token{kind, strings.ReplaceAll(s.text[pos+1:end-1], quote+quote, quote), pos}
	}
}

func startsWord(r rune) bool { return r == '_' || unicode.IsLetter(r) }

func wordLength(s string) int {
	return len(s) - len(strings.TrimLeftFunc(s, func(r rune) bool {
		return startsWord(r) || unicode.IsDigit(r) || unicode.IsMark(r)
	}))
}

// numberLength returns the length of the number that s starts with, or 0.
func numberLength(s string) int {
	sign := func(i int) int {
		if i < len(s) && (s[i] == '-' || s[i] == '+') {
			return i + 1
		}
		return i
	}
	digits := func(i int) int { return len(s) - len(strings.TrimLeft(s[i:], "0123456789")) }
	start := sign(0)
	end := digits(start)
	if end < len(s) && s[end] == '.' && (end > start || digits(end+1) > end+1) {
		end = digits(end + 1)
	}
	if end == start {
		return 0
	}
	if end < len(s) && (s[end] == 'e' || s[end] == 'E') {
		if from := sign(end + 1); digits(from) > from {
			return digits(from)
		}
	}
	return end
}
