package columns

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

// Constant is a column whose value a file's path gives. A nil Text is null.
type Constant struct {
	Name string `json:"name"`
	Text []byte `json:"text"`
	// Above means that the value counts only where the schema has the column and the file does not.
	Above bool `json:"above,omitempty"`
	// Literal means that the name escapes the N of a word for null, to say that it is text.
	Literal bool `json:"literal,omitempty"`
}

// MayBeNull reports whether the text is one that DuckDB, Iceberg or a database dump writes for null.
func (c Constant) MayBeNull() bool {
	return !c.Literal && slices.Contains([]string{"NULL", "null", `\N`}, string(c.Text))
}

type boundConstant struct {
	column *Column
	field  int
}

// SetConstants gives columns a value in all rows from now on. A row that has such a column too must agree.
func (b *Builder) SetConstants(constants []Constant) *Error {
	defer b.root.findEager()
	for _, c := range b.wanted {
		c.constant, c.level = false, nil
	}
	b.constants = b.constants[:0]
	for _, constant := range constants {
		i, err := b.root.members.find([]byte(constant.Name))
		if err != nil && !constant.Above {
			return b.root.unknown(constant.Name, err)
		}
		if err != nil || i < 0 {
			continue
		}
		c := b.root.children[i]
		if !constant.Above {
			b.constants = append(b.constants, boundConstant{c, i})
		}
		if c == nil {
			continue
		}
		c.voidTo(b.root.n)
		if c.level, c.constant = &constant, !constant.Above; c.constant {
			if err := c.appendLevel(); err != nil {
				return err
			}
			c.truncate(b.root.n)
		}
	}
	return nil
}

// appendLevel adds the value of the column's directory.
func (c *Column) appendLevel() *Error {
	text := c.level.Text
	if text == nil {
		return c.AppendNull()
	}
	if len(c.nullWords) == 0 && c.level.MayBeNull() {
		fault := c.refuse(text, errs.Errorf("in a directory's name it may mean null: if it does, pass {InputOptions.Null} '%s'; if it is text, pass {InputOptions.Null} ''",
			text))
		fault.Settled = false // No other type would help.
		return fault
	}
	if err := c.CheckText(text); err != nil {
		return err
	}
	// Directories pad their numbers so that they sort.
	for (c.kind == schema.Int || c.kind == schema.Long) && len(text) > 1 && text[0] == '0' && text[1]-'0' < 10 {
		text = text[1:]
	}
	return c.AppendText(text)
}

// Confirm refuses a row's own text for a column that its directory gives, unless both mean the same. Nil is null.
// The directory may pad a number, but a row's 007 is not a directory's 7.
func (c *Column) Confirm(text []byte) *Error {
	given := c.level.Text
	if bytes.Equal(text, given) && (text == nil) == (given == nil) || text == nil && len(given) == 0 || given == nil && c.nullWord(text) {
		return nil
	}
	padded := len(text) > 1 && text[0] == '0' && text[1]-'0' < 10 && (c.kind == schema.String || c.kind == schema.Int || c.kind == schema.Long)
	if text != nil && given != nil && !padded && (sameInteger(text, given) || c.sameValue(text, given)) {
		return nil
	}
	spell := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%.100q", b)
	}
	return &Error{Column: c.path, Err: errs.Errorf("the row has %s, but its directory says %s: keep the files' values with {InputOptions.Ignore} '%s=', "+
		"or the directories' by giving {InputOptions.Ignore} the column's position in the file, such as '#2'", spell(text), spell(given), c.level.Name)}
}

func sameInteger(a, b []byte) bool {
	x, okA := new(big.Int).SetString(string(a), 10)
	y, okB := new(big.Int).SetString(string(b), 10)
	return okA && okB && x.Cmp(y) == 0
}

// sameValue reports whether two texts are the same value of the column's type.
func (c *Column) sameValue(a, b []byte) bool {
	if c.kind < 0 || c.offsets != nil {
		return false
	}
	n := c.n
	defer c.truncate(n)
	return c.parse(literal.Trim(a), &c.hint.Style) == nil && c.parse(literal.Trim(b), &c.hint.Style) == nil &&
		bytes.Equal(c.data[n*c.width:][:c.width], c.data[(n+1)*c.width:])
}

// confirmJSON is Confirm for the next value of a scanner.
func (c *Column) confirmJSON(s *jsonscan.Scanner) *Error {
	switch s.Peek() {
	case '"':
		return c.Confirm(append([]byte{}, s.String()...))
	case 'n':
		s.Value()
		return c.Confirm(nil)
	}
	return c.Confirm(s.Value())
}

// confirmArrow is Confirm for value i of an array.
func (c *Column) confirmArrow(arr arrow.Array, i int) *Error {
	if arr.IsNull(i) || arr.DataType().ID() == arrow.NULL {
		return c.Confirm(nil)
	}
	if binary, ok := arr.(interface{ Value(int) []byte }); ok && bytes.Equal(binary.Value(i), c.level.Text) {
		return nil
	}
	return c.Confirm(append([]byte{}, ValueText(arr, i)...))
}

// confirmsAll reports whether all values of an array are one, which agrees with the directory.
func (c *Column) confirmsAll(arr arrow.Array) bool {
	n := int64(arr.Len())
	return n == 0 || array.SliceEqual(arr, 0, n-1, arr, 1, n) && c.confirmArrow(arr, 0) == nil
}
