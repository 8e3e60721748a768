package column

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
)

// Run is the spill format of columns: column chunks as Parquet stores them, in any order, and then a directory of
// them. It lies in a stash and lasts as long as that. Little of it stays in memory, so there can be very many.
type Run struct {
	Rows int64
	// Cost is the memory with which any one leaf is read a page ahead.
	Cost int64
	data budget.Rope
	// chunks is the number of entries in the directory.
	chunks int
}

// runChunk is an entry of a run's directory. The chunks of one leaf are listed in the order of their rows.
type runChunk struct{ leaf, offset, bytes, levels, rows, codec int64 }

const runChunkSize = 6 * 8

// Size is the number of bytes in the run.
func (r *Run) Size() int64 { return r.data.Size() }

// Free gives back the disk space of a run that will not be read again.
func (r *Run) Free() { r.data.Free() }

// OpenRun is a run whose directory has been read.
type OpenRun struct {
	data   budget.Rope
	leaves []*Leaf
	chunks [][]runChunk
}

// Open reads the directory. leaves are those that the run was written with.
func (r *Run) Open(leaves []*Leaf) (*OpenRun, error) {
	directory := make([]runChunk, r.chunks)
	if _, err := r.data.ReadAt(unsafecast.Slice[byte](directory), r.Size()-int64(r.chunks*runChunkSize)); err != nil {
		return nil, err
	}
	o := &OpenRun{data: r.data, leaves: leaves, chunks: make([][]runChunk, len(leaves))}
	for _, c := range directory {
		o.chunks[c.leaf] = append(o.chunks[c.leaf], c)
	}
	return o, nil
}

// Chunk returns a reader of chunk number n of the leaf at a position.
func (o *OpenRun) Chunk(position, n int, m *Meter) *ChunkReader {
	// So many chunks may be open that only a page header is buffered.
	const headerBuffer = 64
	c := o.chunks[position][n]
	return &ChunkReader{
		Leaf: o.leaves[position], Codec: format.Codec(c.codec), Meter: m, Bytes: c.bytes, Levels: c.levels, Rows: c.rows,
		From: bufio.NewReaderSize(io.NewSectionReader(&o.data, c.offset, c.bytes), headerBuffer), WholeRows: true,
	}
}

// Pages is the run's Source.
func (o *OpenRun) Pages(_ context.Context, leaves []int, m *Meter) iter.Seq2[*Page, error] {
	return func(yield func(*Page, error) bool) {
		for _, position := range leaves {
			for n := range o.chunks[position] {
				if !o.Chunk(position, n, m).yieldAll(yield) {
					return
				}
			}
		}
	}
}

func (c *ChunkReader) yieldAll(yield func(*Page, error) bool) (more bool) {
	defer c.Close()
	for {
		p, _, err := c.Next()
		if err != nil {
			yield(nil, fmt.Errorf("spilled rows of column %q: %w", c.Leaf.Name, err))
		}
		if p == nil || !yield(p, nil) {
			return p == nil && err == nil
		}
	}
}

// RunWriter writes a run into a stash, one chunk after another.
type RunWriter struct {
	stash     *budget.Stash
	run       Run
	directory []runChunk
	// pending follows the run's data, and is not yet in the stash.
	pending []byte
}

// NewRunWriter starts a run of so many rows.
func NewRunWriter(stash *budget.Stash, rows int64) *RunWriter {
	return &RunWriter{stash: stash, run: Run{Rows: rows}}
}

func (w *RunWriter) size() int64 { return w.run.Size() + int64(len(w.pending)) }

// write gathers small pages, so that they are stashed together.
func (w *RunWriter) write(data []byte) error {
	const enough = 128 << 10
	if len(w.pending) == 0 && len(data) >= enough/4 {
		return w.put(data)
	}
	if w.pending = append(Grow(w.pending, len(data)), data...); len(w.pending) >= enough {
		return w.flush()
	}
	return nil
}

func (w *RunWriter) put(data []byte) error {
	piece, err := w.stash.Put(data)
	w.run.data.Add(piece)
	return err
}

func (w *RunWriter) flush() (err error) {
	if len(w.pending) > 0 {
		err = w.put(w.pending)
	}
	Give(w.pending)
	w.pending = nil
	return err
}

// AddChunk adds a finished chunk of the leaf at a position. With inPlace the run refers to its pages, which must then
// last as long as the run. Otherwise they are copied.
func (w *RunWriter) AddChunk(position int, l *Leaf, c *format.Chunk, rows int64, pages []budget.Piece, inPlace bool) error {
	w.directory = append(w.directory, runChunk{int64(position), w.size(), c.CompressedSize, c.Values, rows, int64(c.Codec)})
	w.run.Cost = max(w.run.Cost, l.ReadCost(c, 0))
	var scratch []byte
	for _, piece := range pages {
		if inPlace {
			w.run.data.Add(piece)
			continue
		}
		page, err := piece.Bytes(&scratch)
		if err == nil {
			err = w.write(page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close returns the run.
func (w *RunWriter) Close() (Run, error) {
	w.run.chunks = len(w.directory)
	w.pending = append(Grow(w.pending, w.run.chunks*runChunkSize), unsafecast.Slice[byte](w.directory)...)
	err := w.flush()
	return w.run, err
}

// ChunkWriter writes pages as one chunk of a run, without statistics and without looking for repeated values.
type ChunkWriter struct {
	run   *RunWriter
	leaf  *Leaf
	chunk runChunk
	// memory is what reading the chunk a page ahead should take, beside the dictionary.
	memory int64
	// compress is set until the first page has shown whether compressing pays.
	compress bool
	// dict is the dictionary that the chunk keeps. Pages that refer to another are written in PLAIN.
	dict                  *Dictionary
	dictCost, largestCost int64
	plain                 Page
}

// Chunk starts a chunk of the leaf at a position, which should be readable a page ahead within memory. With compress,
// PLAIN pages are compressed if the first shows that it pays.
func (w *RunWriter) Chunk(position int, l *Leaf, memory int64, compress bool) *ChunkWriter {
	return &ChunkWriter{run: w, leaf: l, chunk: runChunk{leaf: int64(position), offset: w.size()}, memory: memory, compress: compress}
}

// Keep stores d as the chunk's dictionary if there is memory for it, so that pages which refer to d stay indices. It
// must be called before the first Write.
func (c *ChunkWriter) Keep(d *Dictionary) error {
	cost := dictionaryCost(int64(len(d.Data)), int64(d.Count))
	if cost > c.memory/4*3 {
		return nil
	}
	c.dict, c.dictCost, c.memory, c.compress = d, cost, c.memory-cost, false
	return c.put(d.Encode())
}

// PageBytes is the size of a page that Write does not have to cut.
func (c *ChunkWriter) PageBytes() int {
	const leastPage, largestPage = 1 << 10, 256 << 10
	// A reader holds two pages, in pooled buffers.
	return int(min(max(c.memory/5*2, leastPage), largestPage))
}

// Write appends the rows of p.
func (c *ChunkWriter) Write(p *Page) error {
	l, kept := c.leaf, p.Dict != nil && p.Dict == c.dict
	size := func(p *Page) int {
		if kept {
			return 6*len(p.Index) + len(p.Rep) + len(p.Def)
		}
		return p.PlainSize() + len(p.Rep) + len(p.Def)
	}
	for rows := l.Cursor(p); rows.Left > 0; {
		page := new(rows.TakeWithin(rows.Left, c.PageBytes(), size))
		if page.Dict != nil && !kept {
			c.plain.Clear()
			l.Append(&c.plain, page)
			c.plain.Resolve()
			page = &c.plain
		}
		encoded, err := l.Encode(page)
		if err == nil {
			err = c.put(encoded)
		}
		if encoded.Release(); err != nil {
			return err
		}
		c.chunk.levels, c.chunk.rows = c.chunk.levels+int64(page.Levels()), c.chunk.rows+int64(page.Rows)
		c.largestCost = max(c.largestCost, l.pageCost(int64(len(encoded.Body)), int64(page.Levels()), kept))
	}
	return nil
}

func (c *ChunkWriter) put(page Encoded) error {
	id := format.Codec(c.chunk.codec)
	if c.compress {
		id = format.Snappy
	}
	sealed, err := page.Seal(codec.Codec{ID: id}, nil)
	if err != nil {
		return err
	}
	defer Give(sealed.Buffer)
	stored := sealed.Bytes
	if c.compress {
		if c.compress = false; len(stored) >= len(page.Body)/3*2 {
			return c.put(page)
		}
		c.chunk.codec = int64(id)
	}
	c.chunk.bytes += int64(len(stored))
	return c.run.write(stored)
}

// Close ends the chunk.
func (c *ChunkWriter) Close() error {
	w := c.run
	c.plain.Release()
	w.directory, w.run.Cost = append(w.directory, c.chunk), max(w.run.Cost, c.dictCost+2*c.largestCost)
	return w.flush()
}
