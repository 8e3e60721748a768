package json

import (
	"bytes"
	"iter"

	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

func (l layout) Loose() format.Layout {
	if l.Framing == jsonscan.Array {
		l.Framing = jsonscan.Sequence
	}
	return l
}

func (l layout) Loosen(b *textio.Block) (good int, _ error) {
	if l.Framing != jsonscan.Array {
		return len(b.Data), nil
	}
	blank := func(text []byte) {
		for i, c := range text {
			if c > ' ' {
				text[i] = ' '
			}
		}
	}
	c := jsonscan.Records{Nulls: l.messages != nil}
	for c.Walk(b.Data, l.Framing, b.First, b.Last); c.Next(); {
		c.Value()
		end := c.Pos
		if c.End(); c.Err == nil {
			blank(b.Data[good:c.Start])
			good = end
		}
	}
	if c.Err != nil {
		return good, &format.LineError{Line: b.LineAt(c.ErrPos), Err: c.Err}
	}
	blank(b.Data[good:])
	return len(b.Data), nil
}

// Unfinished finds a last line that is cut short, as when its producer was killed.
func (l layout) Unfinished(text []byte) (start int, looksWhole bool) {
	start = bytes.LastIndexAny(text, "\r\n") + 1
	var s jsonscan.Scanner
	if s.Reset(text, start); l.ByLine() && !s.AtEnd() {
		if s.Value(); s.Err != nil {
			return start, false
		}
	}
	return len(text), false
}

func (l layout) Take(text []byte, limit int64) (length int, n int64) {
	r := jsonscan.Records{Nulls: l.messages != nil}
	for r.Walk(text, l.Framing, false, false); n < limit && r.Next(); n++ {
		if length = len(r.Buf); !l.ByLine() {
			r.Value()
			length = r.Pos
		}
	}
	// The line's end belongs to the record, and does not start another segment.
	return len(text) - len(bytes.TrimLeft(text[length:], " \t\r\n")), n
}

// Records yields the offset and the text of each record in a text of a Loose layout, without judging them. Where a bad
// one hides the start of the next, it takes the rest of the text.
func Records(loose format.Layout, text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		l, r := loose.(layout), jsonscan.Records{Nulls: true}
		for r.Walk(text, l.Framing, false, false); r.Next(); {
			end := len(r.Buf)
			if !l.ByLine() {
				if r.Value(); r.Err == nil {
					end = r.Pos
				}
			}
			if !yield(r.Start, text[r.Start:end]) {
				return
			}
		}
	}
}
