package parquet

import (
	"bytes"
	"encoding/binary"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// Slab holds consecutive rows of one leaf, so that they can be written in another order. A Row is a position in it.
// Values that all come from one dictionary stay indices. The zero value is ready, and each Load reuses its memory.
type Slab struct {
	leaf         *Leaf
	rows, values int
	// rep and def are as in a Page. If there are any, firstValue has the number of each row's first value, and
	// that after the last. firstLevel is the same for the levels of a list or map.
	rep, def               []uint8
	firstValue, firstLevel []uint32

	// The values are indices into dict or, if that is nil, PLAIN in data. Where their sizes vary, spans says where each lies.
	dict  *dictionary
	index []int32
	data  []byte
	spans []span
	// copied is the dictionary that lies in data at copiedAt.
	copied   *dictionary
	copiedAt uint32

	// picks is the values of the page being written.
	picks []Row
}

type span struct{ from, to uint32 }

// SlabSize is what a row takes in a slab, on average.
type SlabSize struct{ data, values float64 }

// SlabSize estimates a leaf's from a file that has it in a column, or lacks it.
func (l *Leaf) SlabSize(f *footer.File, column int) SlabSize {
	size := SlabSize{data: float64(l.width), values: 1}
	if column == Absent {
		return size
	}
	var data, values float64
	for _, g := range f.Groups {
		data, values = data+float64(g.Chunks[column].UncompressedSize), values+float64(g.Chunks[column].Values)
	}
	rows := float64(max(f.Rows, 1))
	size.values = max(values/rows, 1)
	if size.data *= size.values; l.width == 0 {
		size.data = max(data/rows, 0)
	}
	return size
}

// Max is the size for a slab that holds rows of either.
func (z SlabSize) Max(other SlabSize) SlabSize {
	return SlabSize{max(z.data, other.data), max(z.values, other.values)}
}

// Bytes is the memory to allow for a row, as some stretches of rows are larger than others.
func (z SlabSize) Bytes() float64 {
	const perValue, perRow = 2 + 4 + 8, 4 + 4 // levels, index and span; firstValue and firstLevel
	return (z.data+perValue*z.values)*5/4 + perRow
}

// Footprint is the memory that the slab holds.
func (s *Slab) Footprint() int64 {
	return int64(cap(s.rep) + cap(s.def) + cap(s.data) + 4*(cap(s.firstValue)+cap(s.firstLevel)+cap(s.index)) + 8*cap(s.spans))
}

// Load replaces the slab's rows by the next ones of c, which should be of the given size. It fails with an error that
// matches errs.ErrBudget if they take more than b's limit, which must be below 4 GiB.
func (s *Slab) Load(c *Cursor, rows int, size SlabSize, b *budget.Budget) error {
	l := c.Leaf
	*s = Slab{
		leaf: l, rep: s.rep[:0], def: s.def[:0], firstValue: s.firstValue[:0], firstLevel: s.firstLevel[:0],
		index: s.index[:0], data: s.data[:0], spans: s.spans[:0], picks: s.picks,
	}
	room := slabRoom{slab: s, budget: b, values: int(size.values * float64(rows)), data: int(size.data * float64(rows))}
	for s.rows < rows {
		if err := c.Fill(); err != nil {
			return err
		}
		n := min(c.left, rows-s.rows)
		values := s.loadLevels(c, n, &room)
		if values > 0 && room.err == nil {
			s.loadValues(c, values, &room)
		}
		if room.err != nil {
			return room.err
		}
		c.left, s.rows, s.values = c.left-n, s.rows+n, s.values+values
	}
	s.locateRows(&room)
	return room.err
}

// slabRoom grows the arrays of a slab within a budget.
type slabRoom struct {
	slab   *Slab
	budget *budget.Budget
	// values and data are what is expected.
	values, data int
	err          error
}

// extend makes one of a slab's arrays n elements longer and returns those. It returns nil after a failure.
func extend[T any](room *slabRoom, array *[]T, n, expected, elementSize int) []T {
	old := *array
	need := len(old) + n
	if need > cap(old) && room.err == nil {
		most := cap(old) + int(room.budget.Limit()-room.slab.Footprint())/elementSize
		if need > most {
			room.err = room.budget.TooSmall("sorting a column", room.slab.Footprint()+int64(n*elementSize))
		} else {
			*array = append(make([]T, 0, min(max(need+need/8, expected+expected/8), most)), old...)
		}
	}
	if room.err != nil {
		return nil
	}
	*array = (*array)[:need]
	return (*array)[len(old):]
}

// loadLevels takes the levels of the cursor's next n rows, which lie in its page, and returns their number of values.
func (s *Slab) loadLevels(c *Cursor, n int, room *slabRoom) (values int) {
	l, p, levels := s.leaf, &c.page, n
	if l.maxRep > 0 {
		rep := p.rep[c.level:]
		if levels = len(rep); n < c.left {
			levels = 0
			for range n {
				levels += 1 + bytes.IndexByte(rep[levels+1:], 0)
			}
		}
		copy(extend(room, &s.rep, levels, room.values, 1), rep)
	}
	// Rows without levels are not null.
	fillUpTo := func(rows int) {
		added := extend(room, &s.def, max(rows-len(s.def), 0), room.values, 1)
		for i := range added {
			added[i] = l.maxDef
		}
	}
	if len(p.def) == 0 {
		if len(s.def) > 0 {
			fillUpTo(s.rows + n)
		}
		return n
	}
	fillUpTo(s.rows)
	def := p.def[c.level : c.level+levels]
	c.level += levels
	copy(extend(room, &s.def, levels, room.values, 1), def)
	return bytes.Count(def, []byte{l.maxDef})
}

// loadValues takes the cursor's next n values.
func (s *Slab) loadValues(c *Cursor, n int, room *slabRoom) {
	l, p := s.leaf, &c.page
	if s.values == 0 {
		s.dict = p.dict
	} else if s.dict != nil && s.dict != p.dict {
		s.resolve(s.dict, s.index, room)
		s.dict = nil
	}
	switch {
	case s.dict != nil:
		copy(extend(room, &s.index, n, room.values, 4), p.index[c.value:])
		c.value += n
	case p.dict != nil:
		s.resolve(p.dict, p.index[c.value:c.value+n], room)
		c.value += n
	default:
		data, size := p.data[c.value:], n*l.width
		if l.width == 0 {
			spans, start := extend(room, &s.spans, n, room.values, 8), uint32(len(s.data))
			for i := range spans {
				end := size + lengthSize + int(binary.LittleEndian.Uint32(data[size:]))
				spans[i], size = span{start + uint32(size), start + uint32(end)}, end
			}
		}
		copy(extend(room, &s.data, size, room.data, 1), data)
		c.value += size
	}
}

// resolve adds values of a dictionary to those in data. One whose size varies is copied once, however often it occurs.
func (s *Slab) resolve(dict *dictionary, index []int32, room *slabRoom) {
	if width := s.leaf.width; width > 0 {
		if data := extend(room, &s.data, len(index)*width, room.data, 1); data != nil {
			for i, entry := range index {
				copy(data[i*width:], dict.at(entry))
			}
		}
		return
	}
	if s.copied != dict {
		s.copied, s.copiedAt = dict, uint32(len(s.data))
		copy(extend(room, &s.data, len(dict.data), room.data, 1), dict.data)
	}
	spans := extend(room, &s.spans, len(index), room.values, 8)
	for i := range spans {
		spans[i] = span{s.copiedAt + dict.offsets[index[i]], s.copiedAt + dict.offsets[index[i]+1]}
	}
}

// locateRows fills firstValue and firstLevel.
func (s *Slab) locateRows(room *slabRoom) {
	l := s.leaf
	if len(s.def) == 0 {
		return
	}
	if extend(room, &s.firstValue, s.rows+1, 0, 4); l.maxRep > 0 {
		extend(room, &s.firstLevel, s.rows+1, 0, 4)
	}
	if room.err != nil {
		return
	}
	var row, value uint32
	for level, def := range s.def {
		if l.maxRep == 0 {
			s.firstValue[level] = value
		} else if s.rep[level] == 0 {
			s.firstValue[row], s.firstLevel[row] = value, uint32(level)
			row++
		}
		if def == l.maxDef {
			value++
		}
	}
	if s.firstValue[s.rows] = value; l.maxRep > 0 {
		s.firstLevel[s.rows] = uint32(len(s.def))
	}
}

// plain returns the value with a number.
func (s *Slab) plain(value Row) []byte {
	switch width := s.leaf.width; {
	case s.dict != nil:
		return s.dict.at(s.index[value])
	case width > 0:
		return s.data[int(value)*width:][:width]
	default:
		return s.data[s.spans[value].from:s.spans[value].to]
	}
}

// Value returns a stored value, or nil for a null, of a leaf outside lists and maps.
func (s *Slab) Value(r Row) []byte {
	if len(s.def) > 0 {
		if s.def[r] != s.leaf.maxDef {
			return nil
		}
		r = Row(s.firstValue[r])
	}
	return s.leaf.bare(s.plain(r))
}

// Expect does nothing: the keys of a slab are few enough to stay in the processor's cache.
func (*Slab) Expect(_, _ Row) {}

// Integers sets dst to the value of each row, and reports true, if the leaf compares as integers and no row is null.
func (s *Slab) Integers(dst []int64) bool {
	if s.leaf.Kind != sortkey.Integer || s.values < s.rows {
		return false
	}
	data, index := s.data, []int32(nil)
	if s.dict != nil {
		data, index = s.dict.data, s.index
	}
	if s.leaf.width == 4 {
		widen(dst, unsafecast.Slice[int32](data), index)
	} else {
		widen(dst, unsafecast.Slice[int64](data), index)
	}
	return true
}

func widen[T int32 | int64](dst []int64, values []T, index []int32) {
	if index == nil {
		for i, v := range values {
			dst[i] = int64(v)
		}
	}
	for i, entry := range index {
		dst[i] = int64(values[entry])
	}
}

// Distinct returns the stored values among which all of the slab's are, if there are at most so many and it knows them.
func (s *Slab) Distinct(most int) (values [][]byte) {
	if s.dict == nil || s.dict.count > most {
		return nil
	}
	for i := range int32(s.dict.count) {
		values = append(values, s.leaf.bare(s.dict.at(i)))
	}
	return values
}

// Substitute returns the rows with the ints of with in place of the values that Distinct gave. The result lasts until
// the next Load.
func (s *Slab) Substitute(with []int32) *Slab {
	leaf, other := *s.leaf, *s
	leaf.width, leaf.Kind = 4, sortkey.Integer
	other.leaf, other.dict = &leaf, &dictionary{data: unsafecast.Slice[byte](with), count: len(with), width: leaf.width}
	return &other
}
