package column

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// sparse says which rows of a block its page has. In all others the leaf, or a struct or list that holds it, is null.
type sparse struct {
	// rows ascend.
	rows []uint16
	// above has a definition level for each row of the block, which serves for those that the page leaves out. The
	// fields of a struct share it. It is nil if all are 0.
	above []uint8
	// hints has a bit set for each of rows, at its number modulo the number of bits. A clear bit spares find a search.
	hints []uint64
}

// A leaf is sparse if at most one row in sparseShare has anything in it.
const sparseShare = 32

func (s *sparse) footprint() int64 {
	const header = 3 * 24
	if s == nil {
		return 0
	}
	return int64(header + 2*cap(s.rows) + 8*len(s.hints))
}

// seal builds the hints. It is called once the last row has been added.
func (s *sparse) seal() {
	s.hints = make([]uint64, 1<<bits.Len(uint(len(s.rows)/2)))
	for _, row := range s.rows {
		s.hints[int(row>>6)&(len(s.hints)-1)] |= 1 << (row & 63)
	}
}

// find returns the number that a row of the block has in the page, or -1.
func (s *sparse) find(row int) int {
	if s.hints[row>>6&(len(s.hints)-1)]>>(row&63)&1 == 0 {
		return -1
	}
	return s.search(row)
}

func (s *sparse) search(row int) int {
	if i, found := slices.BinarySearch(s.rows, uint16(row)); found {
		return i
	}
	return -1
}

// rank counts the page's rows that come before a row of the block. It may be called on nil, for a page that has all.
func (s *sparse) rank(row int) int {
	if s == nil {
		return row
	}
	i, _ := slices.BinarySearchFunc(s.rows, row, func(have uint16, row int) int { return int(have) - row })
	return i
}

// level returns the definition level of a row that the page leaves out.
func (s *sparse) level(row int) uint8 {
	if s.above == nil {
		return 0
	}
	return s.above[row]
}

// anchor returns the depth of the first node of the path, outside lists and maps, that is null in nearly all rows of
// the batch, or -1.
func (s *shredder) anchor() int {
	for depth, arr := range s.arrays {
		switch repetition := s.leaf.Path[depth].Repetition; {
		case repetition == format.Repeated:
			return -1
		case repetition == format.Optional && sparseShare*(arr.Len()-arr.NullN()) <= arr.Len():
			return depth
		}
	}
	return -1
}

// size is about the memory that the leaf's part of the batch will take.
func (s *shredder) size() (size int64) {
	if depth := s.anchor(); depth >= 0 && s.arrays[depth].NullN() == s.arrays[depth].Len() {
		return 0
	}
	for _, arr := range s.arrays {
		size += int64(arr.Len())
	}
	return size + int64(s.arrays[len(s.arrays)-1].Data().SizeInBytes())
}

// shred appends rows [from, to) of a batch to a leaf's open block. The first batch decides whether that is sparse.
func (b *Buffer) shred(s *shredder, o *openBlock, from, to int) error {
	if b.openRows == 0 {
		if o.anchor = s.anchor(); o.anchor >= 0 {
			o.sparse = new(sparse)
		}
	}
	if o.sparse == nil {
		return s.shred(&o.Page, from, to)
	}
	if o.anchor > 0 {
		if id := s.leaf.Path[o.anchor-1].ID; len(b.above[id]) == b.openRows {
			b.above[id] = append(b.above[id], make([]uint8, to-from)...)
			if err := s.levels(b.above[id][b.openRows:], o.anchor, from); err != nil {
				return err
			}
		}
	}
	arr := s.arrays[o.anchor]
	if arr.NullN() == arr.Len() {
		return nil
	}
	valid, offset := arr.NullBitmapBytes(), arr.Data().Offset()
	present := func(row int) bool { return arr.NullN() == 0 || bitutil.BitIsSet(valid, offset+row) }
	for row := from; row < to; row++ {
		start := row
		for ; row < to && present(row); row++ {
			o.sparse.rows = append(o.sparse.rows, uint16(b.openRows+row-from))
		}
		if row > start {
			if err := s.shred(&o.Page, start, row); err != nil {
				return err
			}
		} else if valid[(offset+row)>>3] == 0 {
			row += 7 - (offset+row)&7
		}
	}
	return nil
}
