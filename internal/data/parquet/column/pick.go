package column

import (
	"slices"
	"sort"

	"github.com/parquet-go/bitpack/unsafecast"
)

// Pick overwrites p with the first of rows, in the order given. It takes at least one row, and stops at about limit
// bytes. p.Rows tells how many it took.
func (b *Blocks) Pick(p *Page, rows []Row, limit int) {
	p.Clear()
	rows = rows[:min(len(rows), max(limit, 1))]
	cells := p.Buffer
	if p.Dict = b.dict; b.dict != nil {
		cells = unsafecast.Slice[byte](p.Index)
	}
	// Fewer neighbours than this are not worth a call of their own.
	const stretch = 64
	switch n := b.neighbours(rows); {
	case n >= stretch:
		cells = b.pickStretch(p, cells, rows[0], n, limit)
	case b.dense:
		p.Rows = min(len(rows), limit/b.width+1)
		cells = Grow(cells, p.Rows*b.width)[:p.Rows*b.width]
		b.pickDense(cells, rows[:p.Rows])
	case b.sparse || b.leaf.MaxRep > 0:
		cells = b.pickAny(p, cells, rows, limit)
	default:
		cells = b.pickFlat(p, cells, rows, limit)
	}
	if b.leaf.MaxRep == 0 && b.leaf.CountValues(p.Def) == len(p.Def) {
		p.Def = p.Def[:0]
	}
	if b.dict != nil {
		p.Index = unsafecast.Slice[int32](cells)
	} else {
		p.SetData(cells)
	}
}

// neighbours counts the first rows that follow one another in one block, as those of an unsorted table do.
func (b *Blocks) neighbours(rows []Row) int {
	_, first := b.locate(rows[0])
	const enough = 16 << 10
	rows = rows[:min(len(rows), 1<<(b.shift&63)-first, enough)]
	for n, r := range rows {
		if r != rows[0]+Row(n) {
			return n
		}
	}
	return len(rows)
}

// pickStretch gives p up to n rows from first on, and appends their cells to dst.
func (b *Blocks) pickStretch(p *Page, dst []byte, first Row, n, limit int) []byte {
	at, from := b.locate(first)
	tooMany := func(n int) bool {
		i, j := at.sparse.rank(from), at.sparse.rank(from+n)
		size := len(at.cellsOf(i, j, b.width))
		if at.levels != nil {
			size += int(at.levels[j] - at.levels[i])
		}
		return size > limit
	}
	if tooMany(n) {
		n = max(sort.Search(n, tooMany)-1, 1)
	}
	s := at.sparse
	if s == nil {
		return b.appendRows(p, dst, at, from, from+n)
	}
	end := from + n
	for i := s.rank(from); i < len(s.rows) && int(s.rows[i]) < end; i++ {
		b.appendAbsent(p, s, from, int(s.rows[i]))
		dst, from = b.appendRows(p, dst, at, i, i+1), int(s.rows[i])+1
	}
	b.appendAbsent(p, s, from, end)
	return dst
}

// appendRows gives p a range of the rows of a block's page, each with its levels, and appends their cells to dst.
func (b *Blocks) appendRows(p *Page, dst []byte, at *block, from, to int) []byte {
	cells := at.cellsOf(from, to, b.width)
	if p.Rows += to - from; at.levels != nil {
		from, to = int(at.levels[from]), int(at.levels[to])
		p.Rep = append(Grow(p.Rep, to-from), at.rep[from:to]...)
	}
	if len(at.def) > 0 {
		p.Def = append(Grow(p.Def, to-from), at.def[from:to]...)
	} else {
		p.Def = appendRun(p.Def, b.leaf.MaxDef, to-from)
	}
	return append(Grow(dst, len(cells)), cells...)
}

// appendAbsent is appendRows for a range of the rows that a sparse block leaves out.
func (b *Blocks) appendAbsent(p *Page, s *sparse, from, to int) {
	if p.Rows += to - from; b.leaf.MaxRep > 0 {
		p.Rep = appendRun(p.Rep, 0, to-from)
	}
	if s.above != nil {
		p.Def = append(Grow(p.Def, to-from), s.above[from:to]...)
	} else {
		p.Def = appendRun(p.Def, 0, to-from)
	}
}

func (b *Blocks) pickDense(dst []byte, rows []Row) {
	switch {
	case len(b.blocks) == 1:
		permuteFixed(dst, b.blocks[0].cells, b.width, rows)
	case b.width == 4:
		pickNumbers(unsafecast.Slice[uint32](dst), b.blocks, rows)
	case b.width == 8:
		pickNumbers(unsafecast.Slice[uint64](dst), b.blocks, rows)
	default:
		for i, r := range rows {
			copy(dst[i*b.width:], b.cellsOf(r))
		}
	}
}

func pickNumbers[T uint32 | uint64](dst []T, blocks []block, rows []Row) {
	for i, r := range rows {
		dst[i] = unsafecast.Slice[T](blocks[r>>blockBits].cells)[r&(blockRows-1)]
	}
}

// together is how many rows are looked up before any is copied, so that their cache misses overlap.
const together = 128

// pickFlat serves leaves outside lists and maps that have nulls, or values of varying size.
func (b *Blocks) pickFlat(p *Page, dst []byte, rows []Row, limit int) []byte {
	// Short values are copied as whole words, which is faster than a call and may reach past their end.
	const short = 64
	var found [together][]byte
	p.Def, dst = Grow(p.Def, len(rows)), Grow(dst, limit+limit/8+short)
	def, maxDef, width, n := p.Def[:len(rows)], b.leaf.MaxDef, b.width, 0
	for some := range slices.Chunk(rows, together) {
		b.touch(some)
		for i, r := range some {
			at, row := b.locate(r)
			if found[i], def[n+i] = at.cellsOf(row, row+1, width), maxDef; len(at.def) > 0 {
				def[n+i] = at.def[row]
			}
		}
		expectEach(found[:len(some)])
		for _, cells := range found[:len(some)] {
			if end := len(dst); len(cells) <= short && cap(cells) >= short && cap(dst)-end >= short {
				to, from := dst[end:end+short], cells[:short]
				if copyWords(to, from); width == 0 || width > short/2 {
					copyWords(to[short/2:], from[short/2:])
				}
				dst = dst[:end+len(cells)]
			} else {
				dst = append(dst, cells...)
			}
			if n++; len(dst) >= limit {
				break
			}
		}
		if len(dst) >= limit {
			break
		}
	}
	p.Rows, p.Def = n, def[:n]
	return dst
}

// touch loads where the cells of rows start. Its loop is so short that the processor has many of those loads under way
// at once. The result only keeps the compiler from dropping them.
//
//go:noinline
func (b *Blocks) touch(rows []Row) (sum uint32) {
	blocks, shift := b.blocks, b.shift&63
	for _, r := range rows {
		if starts, row := blocks[uint64(r)>>shift].starts, uint64(r)&(1<<shift-1); row < uint64(len(starts)) {
			sum += starts[row]
		}
	}
	return sum
}

// pickAny serves every leaf, a row at a time.
func (b *Blocks) pickAny(p *Page, dst []byte, rows []Row, limit int) []byte {
	p.Def = Grow(p.Def, len(rows))
	for i, r := range rows {
		if !b.sparse && i+2*Lookahead < len(rows) {
			b.Expect(rows[i+Lookahead], rows[i+2*Lookahead])
		}
		at, row := b.locate(r)
		own := row
		if at.sparse != nil {
			own = at.sparse.find(row)
		}
		switch {
		case own >= 0:
			if dst = b.appendRows(p, dst, at, own, own+1); len(dst)+len(p.Def) >= limit {
				return dst
			}
		case b.leaf.MaxRep > 0:
			b.appendAbsent(p, at.sparse, row, row+1)
		default:
			p.Rows, p.Def = p.Rows+1, append(p.Def, at.sparse.level(row))
		}
	}
	return dst
}
