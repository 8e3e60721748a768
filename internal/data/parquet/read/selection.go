package read

import (
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
)

// selection marks the wanted rows among some of a row group's, with a bit for each.
type selection struct {
	// rows are those that the bits stand for.
	rows  span
	words []uint64
}

// selectRuns returns the selection of runs, which lie within rows.
func selectRuns(rows span, runs []span) *selection {
	s := &selection{rows: rows, words: takeWords(int(rows.len()+63) / 64)}
	clear(s.words)
	for _, run := range runs {
		bitutil.SetBitsTo(s.bits(), run.from-rows.from, run.len(), true)
	}
	return s
}

func takeWords(n int) []uint64 { return unsafecast.Slice[uint64](column.Take[byte](8 * n))[:n] }

// release recycles the memory of a selection, which may be nil.
func (s *selection) release() {
	if s != nil {
		column.Give(s.bits())
		s.words = nil
	}
}

func (s *selection) bits() []byte { return unsafecast.Slice[byte](s.words) }

// intersects reports whether positions, which may be nil, has any within a range.
func intersects(positions *roaring64.Bitmap, rows span) bool {
	if positions == nil {
		return false
	}
	it := positions.Iterator()
	it.AdvanceIfNeeded(uint64(rows.from))
	return it.HasNext() && it.PeekNext() < uint64(rows.to)
}

// each calls f with the bit of each position that is among the selection's rows. The row group's first row has the
// position base.
func (s *selection) each(positions *roaring64.Bitmap, base int64, f func(word int, bit uint64)) {
	first, it := uint64(base+s.rows.from), positions.Iterator()
	for it.AdvanceIfNeeded(first); it.HasNext() && it.PeekNext()-first < uint64(s.rows.len()); {
		row := it.Next() - first
		f(int(row/64), 1<<(row%64))
	}
}

// remove drops the rows at positions, which may be nil.
func (s *selection) remove(positions *roaring64.Bitmap, base int64) {
	if positions != nil {
		s.each(positions, base, func(word int, bit uint64) { s.words[word] &^= bit })
	}
}

// keepOnly drops all but the rows at positions, unless that is nil.
func (s *selection) keepOnly(positions *roaring64.Bitmap, base int64) {
	if positions != nil {
		kept := make([]uint64, len(s.words))
		s.each(positions, base, func(word int, bit uint64) { kept[word] |= s.words[word] & bit })
		s.words = kept
	}
}

// count is the number of selected rows among some.
func (s *selection) count(rows span) int64 {
	return int64(bitutil.CountSetBits(s.bits(), int(rows.from-s.rows.from), int(rows.len())))
}

// appendPicks appends the selected rows among some, counted from the first of those.
func (s *selection) appendPicks(dst []int32, rows span) []int32 {
	from, to := int(rows.from-s.rows.from), int(rows.to-s.rows.from)
	for start := from &^ 63; start < to; start += 64 {
		word := s.words[start/64]
		if start < from {
			word &^= 1<<(from-start) - 1
		}
		if to-start < 64 {
			word &= 1<<(to-start) - 1
		}
		for ; word != 0; word &= word - 1 {
			dst = append(dst, int32(start+bits.TrailingZeros64(word)-from))
		}
	}
	return dst
}

// skip passes over n selected rows, starting at row, and returns the next selected row. If there is none, it returns
// the end of the selection's rows.
func (s *selection) skip(row, n int64) int64 {
	from := row - s.rows.from
	for start := from &^ 63; start < s.rows.len(); start += 64 {
		word := s.words[start/64]
		if start < from {
			word &^= 1<<(from-start) - 1
		}
		if count := int64(bits.OnesCount64(word)); count <= n {
			n -= count
			continue
		}
		for ; n > 0; n-- {
			word &= word - 1
		}
		return s.rows.from + start + int64(bits.TrailingZeros64(word))
	}
	return s.rows.to
}

// drop deselects a range of rows.
func (s *selection) drop(rows span) {
	bitutil.SetBitsTo(s.bits(), rows.from-s.rows.from, rows.len(), false)
}

func (s *selection) clone() *selection {
	return &selection{s.rows, append(takeWords(len(s.words))[:0], s.words...)}
}

// add selects the rows that other selects. Here and in subtract, both selections must cover the same rows.
func (s *selection) add(other *selection) {
	for i, word := range other.words {
		s.words[i] |= word
	}
}

func (s *selection) subtract(other *selection) {
	for i, word := range other.words {
		s.words[i] &^= word
	}
}

// keepMarked drops those of some rows whose bit is not set. marks has one for each.
func (s *selection) keepMarked(rows span, marks []uint64) {
	from := rows.from - s.rows.from
	words, shift := s.words[from/64:], from%64
	for i, left := 0, rows.len(); left > 0; i, left = i+1, left-64 {
		unmarked := ^marks[i]
		if left < 64 {
			unmarked &= 1<<left - 1
		}
		if words[i] &^= unmarked << shift; unmarked>>(64-shift) != 0 {
			words[i+1] &^= unmarked >> (64 - shift)
		}
	}
}

// keepMarkedPicks is keepMarked with a bit for each of the rows that are selected.
func (s *selection) keepMarkedPicks(rows span, marks []uint64) {
	picks := s.appendPicks(column.Take[int32](int(s.count(rows))), rows)
	for i, pick := range picks {
		row := rows.from - s.rows.from + int64(pick)
		s.words[row/64] &^= (^marks[i/64] >> (i % 64) & 1) << (row % 64)
	}
	column.Give(picks)
}

// end returns the row after the last that is selected.
func (s *selection) end() int64 {
	for i := len(s.words) - 1; i >= 0; i-- {
		if s.words[i] != 0 {
			return s.rows.from + int64(64*i+bits.Len64(s.words[i]))
		}
	}
	return s.rows.from
}
