package column

import (
	"encoding/binary"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/sortkey"
)

// Row addresses a row of Blocks. In the Blocks of a Buffer, its high 16 bits name the block and its low 16 the row
// there. In the Blocks of a single page, it is the row's number.
type Row uint32

// Blocks is an index over pages of one leaf by which any of their rows can be reached at once, so that they can be
// sorted. It refers to the pages' memory. Either all pages are PLAIN, or all have indices into one dictionary.
type Blocks struct {
	leaf   *Leaf
	dict   *Dictionary
	blocks []block
	// The bits of a Row from shift on name its block.
	shift uint8
	// width is the size of a cell, which is a value or its index. It is 0 if sizes vary.
	width int
	// dense is set while every row has one cell of that width.
	dense bool
	// sparse is set if any block is sparse.
	sparse bool
}

// block is one page. A row's cells are cells[starts[row]:starts[row+1]], and its levels lie from levels[row] to
// levels[row+1].
type block struct {
	cells []byte
	// starts is nil if every row has one cell of a fixed width. levels is nil outside lists and maps.
	starts, levels []uint32
	rep, def       []uint8
	// sparse is set if the page leaves out rows that are null. The page's own rows are numbered without those.
	sparse *sparse
}

// Blocks returns an index over one page.
func (l *Leaf) Blocks(p *Page) *Blocks {
	b := &Blocks{leaf: l, dict: p.Dict, shift: 32, width: l.Width, dense: true}
	if p.Dict != nil {
		b.width = 4
	}
	b.add(p, nil)
	return b
}

// add appends a block, and returns the memory that the index takes for it.
func (b *Blocks) add(p *Page, s *sparse) int64 {
	const header = 6 * 24
	l, at := b.leaf, block{cells: p.Data, rep: p.Rep, def: p.Def, sparse: s}
	if s != nil {
		b.dense, b.sparse = false, true
	}
	if p.Dict != nil {
		at.cells = unsafecast.Slice[byte](p.Index)
	}
	if b.width == 0 || len(p.Def) > 0 {
		b.dense, at.starts = false, make([]uint32, p.Rows+1)
		if l.MaxRep > 0 {
			at.levels = make([]uint32, p.Rows+1)
			at.levels[p.Rows] = uint32(len(p.Rep))
		}
		at.locateRows(p.Levels(), b.width, l.MaxDef)
	}
	b.blocks = append(b.blocks, at)
	return int64(header+4*(len(at.starts)+len(at.levels))) + s.footprint()
}

// resolve replaces the indices of all blocks, if they have any, by the strings that they stand for.
func (b *Blocks) resolve() {
	indexed, dict := b.blocks, b.dict
	if dict == nil {
		return
	}
	b.blocks, b.dict, b.width = nil, nil, 0
	for i, at := range indexed {
		index := unsafecast.Slice[int32](at.cells)
		p := Page{Rows: len(index), Rep: at.rep, Def: at.def, Data: dict.AppendPlain(make([]byte, 0, dict.Size(index)), index)}
		if at.starts != nil {
			p.Rows = len(at.starts) - 1
		}
		b.add(&p, at.sparse)
		indexed[i] = block{}
	}
}

func (at *block) locateRows(levels, width int, maxDef uint8) {
	row, offset := 0, 0
	for level := range levels {
		if at.levels == nil {
			at.starts[level] = uint32(offset)
		} else if at.rep[level] == 0 {
			at.starts[row], at.levels[row] = uint32(offset), uint32(level)
			row++
		}
		if width > 0 {
			offset += width * One(at.def[level] == maxDef)
		} else if len(at.def) == 0 || at.def[level] == maxDef {
			offset += LengthSize + int(binary.LittleEndian.Uint32(at.cells[offset:]))
		}
	}
	at.starts[len(at.starts)-1] = uint32(offset)
}

func (b *Blocks) locate(r Row) (at *block, row int) {
	shift := b.shift & 63
	return &b.blocks[uint64(r)>>shift], int(uint64(r) & (1<<shift - 1))
}

// cellsOf returns the cells of a row, which has none if it is null.
func (b *Blocks) cellsOf(r Row) []byte {
	at, row := b.locate(r)
	if at.sparse != nil {
		if row = at.sparse.find(row); row < 0 {
			return nil
		}
	}
	return at.cellsOf(row, row+1, b.width)
}

// cellsOf returns the cells of a range of the page's rows.
func (at *block) cellsOf(from, to, width int) []byte {
	if at.starts == nil {
		return at.cells[from*width : to*width]
	}
	return at.cells[at.starts[from]:at.starts[to]]
}

// Value returns a bare value, or nil for a null, of a leaf outside lists and maps.
func (b *Blocks) Value(r Row) []byte {
	cell := b.cellsOf(r)
	if len(cell) == 0 {
		return nil
	}
	if b.dict != nil {
		cell = b.dict.At(int32(binary.LittleEndian.Uint32(cell)))
	}
	return b.leaf.Bare(cell)
}

// Entry returns the index in the Dictionary of a row's value, or -1 for a null, of a leaf outside lists and maps.
func (b *Blocks) Entry(r Row) int32 {
	if cell := b.cellsOf(r); len(cell) > 0 {
		return int32(binary.LittleEndian.Uint32(cell))
	}
	return -1
}

// Lookahead is the distance for Expect. A loop that is at row i passes row i+Lookahead as soon, and row i+2*Lookahead
// as later.
const Lookahead = 8

// Expect starts to load two rows into the processor's cache, which will be read soon and later: see Lookahead.
func (b *Blocks) Expect(soon, later Row) {
	if at, row := b.locate(later); at.starts == nil {
		Expect(at.cells, row*b.width, 1)
	} else {
		// Where a value lies has to be loaded before the value can be.
		Expect(at.starts, row, 1)
		Expect(b.cellsOf(soon), 0, 1)
	}
}

// Integers sets dst to the values of rows, and reports true, if the leaf compares as integers and has no null.
func (b *Blocks) Integers(dst []int64, rows []Row) bool {
	if b.leaf.Kind != sortkey.Integer || !b.dense {
		return false
	}
	// Values of four bytes, and indices, are picked into the second half of dst and widened from there.
	narrow := unsafecast.Slice[int32](dst[:len(rows)])[len(rows):]
	if b.width == 8 {
		b.pickDense(unsafecast.Slice[byte](dst), rows)
		return true
	}
	b.pickDense(unsafecast.Slice[byte](narrow), rows)
	if b.dict != nil && b.leaf.Width == 8 {
		Permute(dst, unsafecast.Slice[int64](b.dict.Data), narrow)
		return true
	}
	if b.dict != nil {
		Permute(narrow, unsafecast.Slice[int32](b.dict.Data), narrow)
	}
	for i, v := range narrow {
		dst[i] = int64(v)
	}
	return true
}

// Dictionary returns the dictionary that the rows' indices refer to, or nil if the rows are PLAIN.
func (b *Blocks) Dictionary() *Dictionary { return b.dict }

// Substitute returns the same rows as a column of ints, in which with[i] takes the place of dictionary entry i.
func (b *Blocks) Substitute(with []int32) *Blocks {
	leaf, other := *b.leaf, *b
	leaf.Width, leaf.Kind = 4, sortkey.Integer
	other.leaf, other.dict = &leaf, leaf.NewDictionary(unsafecast.Slice[byte](with), len(with))
	return &other
}
