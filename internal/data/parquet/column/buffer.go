package column

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/budget"
)

const (
	blockBits = 16
	// blockRows is the most rows in a block of a Buffer, and the most blocks.
	blockRows = 1 << blockBits
)

// Buffer holds the rows of Arrow batches in memory as pages, so that they can be written in any order. A column
// that is nearly all null takes memory for its values only, and short strings that repeat are held as indices.
type Buffer struct {
	layout *Layout
	// limit bounds the footprint plus rowCost for each row.
	limit, rowCost int64

	columns []*Blocks
	// blocks has the number of rows in each closed block, and closed is their memory.
	blocks []int
	closed int64
	slabs  slabs
	// open has, for each leaf, the openRows rows that are in no block yet.
	open           []openBlock
	openRows, rows int
	// above has, for each struct with a sparse field, its definition levels in the open rows. The key is its field id.
	above map[int32][]uint8
	// checked is the schema of the last batch.
	checked *arrow.Schema
	// dropped counts the rows that Reset has dropped.
	dropped int64
	// fleeting is set from Recycle until Reset. Closed blocks then stay in their pooled buffers, which are in pooled.
	fleeting bool
	pooled   []Page
}

// openBlock is the rows of one leaf that are in no block yet.
type openBlock struct {
	Page
	// sparse is set if the page leaves out the rows in which the node at depth anchor of the leaf's path is null.
	sparse *sparse
	anchor int
	// set has the leaf's values, as long as its blocks hold indices.
	set *Set
	// varied is set once the values were too many for a set. It outlasts Recycle, so that they are not tried each time.
	varied bool
}

// NewBuffer returns a buffer that is full at limit bytes, counting rowCost for what its owner needs for
// each row.
func NewBuffer(layout *Layout, limit, rowCost int64) *Buffer {
	b := &Buffer{layout: layout, limit: limit, rowCost: rowCost}
	b.Reset()
	return b
}

// SetLimit changes the size at which the buffer is full.
func (b *Buffer) SetLimit(limit int64) { b.limit = limit }

// Size is what counts against the limit.
func (b *Buffer) Size() int64 { return b.Footprint() + int64(b.rows)*b.rowCost }

// Reset drops every row.
func (b *Buffer) Reset() {
	b.dropped += int64(b.rows)
	b.columns, b.blocks, b.closed, b.open, b.rows = nil, nil, 0, make([]openBlock, len(b.layout.Leaves)), 0
	b.openRows, b.above, b.slabs, b.fleeting, b.pooled = 0, map[int32][]uint8{}, slabs{}, false, nil
	for _, leaf := range b.layout.Leaves {
		b.columns = append(b.columns, &Blocks{leaf: leaf, shift: blockBits, width: leaf.Width, dense: true})
	}
}

// Recycle is Reset for a buffer that takes a few rows at a time. Nothing may refer to the memory of its rows any more,
// since the next rows use it again.
func (b *Buffer) Recycle() {
	for i := range b.pooled {
		b.pooled[i].Release()
	}
	before := b.open
	b.Reset()
	b.fleeting = true
	for i := range before {
		b.open[i].varied = before[i].varied
	}
}

// Len is the number of rows.
func (b *Buffer) Len() int { return b.rows }

// Footprint is the memory that the rows take.
func (b *Buffer) Footprint() int64 { return b.closed + b.slabs.wasted + b.openFootprint() }

func (b *Buffer) openFootprint() (size int64) {
	for i := range b.open {
		size += b.open[i].Footprint() + b.open[i].sparse.footprint()
	}
	for _, levels := range b.above {
		size += int64(cap(levels))
	}
	return size
}

// Rows lists every row in the order in which they were added.
func (b *Buffer) Rows() []Row {
	b.closeBlock()
	rows := make([]Row, 0, b.rows)
	for block, n := range b.blocks {
		for row := range n {
			rows = append(rows, Row(block<<blockBits|row))
		}
	}
	return rows
}

// Columns returns, for each leaf, the rows that Rows has listed. They are valid until the buffer changes.
func (b *Buffer) Columns() []*Blocks { return b.columns }

// Numbers returns how many rows were dropped before those that the buffer holds, and a function that gives a row's
// index in Rows. It is valid until the buffer changes.
func (b *Buffer) Numbers() (dropped int64, number func(Row) uint32) {
	starts := make([]uint32, len(b.blocks)+1)
	for block, n := range b.blocks {
		starts[block+1] = starts[block] + uint32(n)
	}
	return b.dropped, func(r Row) uint32 { return starts[r>>blockBits] + uint32(r&(blockRows-1)) }
}

// Add copies a batch in the canonical Arrow form of the layout's schema. Whenever the buffer is full and
// has more to take, it calls flush and then drops its rows. After an error the buffer is of no use.
func (b *Buffer) Add(batch arrow.RecordBatch, flush func() error) error {
	if batch.Schema() != b.checked {
		if err := b.layout.check(batch); err != nil {
			return err
		}
		b.checked = batch.Schema()
	}
	rows := int(batch.NumRows())
	if rows == 0 {
		return nil
	}
	// The buffer overshoots its limit by about a block at most. Only small batches share a block, since growing a large
	// one would copy it, but a block has to outweigh what it takes to describe each leaf of it.
	const perLeaf = 512
	blockBytes := min(b.limit/16, 16<<20)
	enough := max(blockBytes/16, min(perLeaf*int64(len(b.open)), blockBytes))
	shredders := make([]shredder, len(b.open))
	var size int64
	for i, leaf := range b.layout.Leaves {
		shredders[i].bind(leaf, batch.Column(leaf.Field))
		size += shredders[i].size()
	}
	step := int(min(blockBytes/(b.rowCost+1+size/int64(rows))+1, blockRows))
	for from := 0; from < rows; {
		if err := b.makeRoom(0, flush); err != nil {
			return err
		}
		n := min(step, rows-from)
		if b.openRows+n > blockRows {
			b.closeBlock()
		}
		for i := range shredders {
			if err := b.shred(&shredders[i], &b.open[i], from, from+n); err != nil {
				return err
			}
		}
		if from, b.rows, b.openRows = from+n, b.rows+n, b.openRows+n; b.openFootprint() >= enough {
			b.closeBlock()
		}
	}
	return nil
}

// makeRoom flushes and drops the rows, unless the buffer can take further blocks and grow by more bytes.
func (b *Buffer) makeRoom(more int64, flush func() error) error {
	if (b.rows == 0 || b.Size()+more < b.limit) && len(b.blocks) < blockRows-2 {
		return nil
	}
	err := flush()
	b.Reset()
	return err
}

// RunRows is the most rows that SetAside takes, so that Restore can add them as one block.
func (b *Buffer) RunRows() int {
	const perLeaf = 5 // a level and where its value starts
	perRow := b.Size()/int64(max(b.rows, 1)) + perLeaf*int64(len(b.open))
	return int(min(b.limit/16/perRow+1, blockRows))
}

// SetAside copies rows of the first leaves to a stash as they are, in the order given.
func (b *Buffer) SetAside(stash *budget.Stash, rows []Row, leaves int) (Run, error) {
	const memory = 320 << 10
	w := NewRunWriter(stash, int64(len(rows)))
	var p Page
	defer p.Release()
	for i, blocks := range b.columns[:leaves] {
		chunk := w.Chunk(i, blocks.leaf, memory, false)
		for left := rows; len(left) > 0; left = left[p.Rows:] {
			blocks.Pick(&p, left, chunk.PageBytes()/2)
			if err := chunk.Write(&p); err != nil {
				return Run{}, err
			}
		}
		if err := chunk.Close(); err != nil {
			return Run{}, err
		}
	}
	return w.Close()
}

// Restore is Add for rows that a buffer of the same layout has set aside.
func (b *Buffer) Restore(ctx context.Context, run *Run, flush func() error) error {
	open, err := run.Open(b.layout.Leaves)
	if err == nil {
		err = b.makeRoom(run.Size(), flush)
	}
	if err != nil {
		return err
	}
	b.closeBlock()
	// The pages need no limit of their own: they have all been in a buffer, and have just been made room for.
	meter := &Meter{Limit: math.MaxInt64}
	for i, leaf := range b.layout.Leaves {
		for p, err := range open.Pages(ctx, []int{i}, meter) {
			if err != nil {
				return err
			}
			leaf.Append(&b.open[i].Page, p)
			p.Release()
		}
	}
	b.openRows, b.rows = int(run.Rows), b.rows+int(run.Rows)
	b.closeBlock()
	return ctx.Err()
}

func (b *Buffer) closeBlock() {
	if b.openRows == 0 {
		return
	}
	keep := func(data []byte) []byte { return b.slabs.keep(data, int(min(b.limit/16, 16<<20))) }
	if b.fleeting {
		keep = func(data []byte) []byte { return data }
	}
	b.closed += b.openFootprint()
	for i := range b.open {
		o, blocks := &b.open[i], b.columns[i]
		b.closed -= o.Footprint() + o.sparse.footprint()
		if o.sparse != nil {
			if o.sparse.seal(); o.anchor > 0 {
				o.sparse.above = b.above[blocks.leaf.Path[o.anchor-1].ID]
			}
		}
		if b.closed += o.close(blocks, keep); b.fleeting {
			b.pooled = append(b.pooled, o.Page)
		} else {
			o.Release()
		}
		*o = openBlock{set: o.set, varied: o.varied}
	}
	b.blocks, b.openRows = append(b.blocks, b.openRows), 0
	clear(b.above)
}

// close adds the rows to blocks, and returns the memory to count for them. Indices count as the strings that they stand
// for, so that there is room to turn them back into those.
func (o *openBlock) close(blocks *Blocks, keep func([]byte) []byte) (size int64) {
	const leastValues = 256
	l, p := blocks.leaf, Page{Rows: o.Rows, Rep: keep(o.Rep), Def: keep(o.Def)}
	values := l.Values(&p)
	if len(blocks.blocks) == 0 && l.Width == 0 && values >= leastValues && !o.varied {
		o.set = l.NewSet()
	} else if o.set != nil {
		size -= o.set.Footprint()
	}
	if o.set != nil {
		if o.Index = o.set.tryIDs(Take[int32](values), l, o.Data); o.Index == nil {
			o.set, o.varied = nil, true
			blocks.resolve()
		}
	}
	if o.set != nil {
		p.Dict, p.Index = new(*o.set.Dictionary), unsafecast.Slice[int32](keep(unsafecast.Slice[byte](o.Index)))
		blocks.dict, blocks.width = p.Dict, 4
		size += int64(len(o.Data)+4*p.Rows+cap(p.Rep)+cap(p.Def)) + o.set.Footprint()
		// The strings go even if the block stays in its pooled buffers.
		Give(o.Buffer)
		o.SetData(nil)
	} else {
		p.SetData(keep(o.Data))
		size += p.Footprint()
	}
	return size + blocks.add(&p, o.sparse)
}
