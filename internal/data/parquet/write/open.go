package write

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
)

// MostOpenRows is more rows than an OpenGroup may get.
const MostOpenRows = math.MaxInt32

// OpenGroup is the last row group of a draft, written as its rows come. Its length is known only when it ends, so each
// of its columns holds a page and perhaps a dictionary until then. It cannot have Bloom filters.
type OpenGroup struct {
	group   *Group
	columns []*ColumnWriter
}

// Sibling returns an empty draft that shares d's stash and its room for pages in flight. It lasts as long as d.
func (d *Draft) Sibling() *Draft {
	return &Draft{
		layout: d.layout, options: d.options, budget: d.budget, stash: d.stash, holds: d.holds, borrowed: true,
		slots: d.slots, room: d.room, units: d.units,
	}
}

// Open begins a row group of unknown length. The caller gives it at least one row, and closes it.
func (d *Draft) Open() *OpenGroup {
	d.Begin([]int64{MostOpenRows})
	g := &OpenGroup{group: d.groups[d.begun]}
	for i := range d.layout.Leaves {
		w := d.Column(i)
		w.open = true
		g.columns = append(g.columns, w)
	}
	return g
}

// Append adds rows of blocks to the column at a position. Different columns may be appended to concurrently, and all
// must have the same rows before any other method is called.
func (g *OpenGroup) Append(ctx context.Context, position int, blocks *column.Blocks, rows []column.Row) error {
	w := g.columns[position]
	defer w.forgetValues()
	return w.pick(ctx, blocks, rows)
}

// Len is the number of rows so far.
func (g *OpenGroup) Len() int64 { return MostOpenRows - g.columns[0].left }

// Size estimates what the row group would add to a file if it ended now. What is not compressed yet counts half.
func (g *OpenGroup) Size() (size int64) {
	for _, w := range g.columns {
		size += w.chunk.compressed.Load()
		if w.page != nil {
			size += int64(len(w.page.Buffer)+len(w.page.Index)) / 2
		}
		if w.dict != nil {
			size += int64(len(w.dict.Data)) / 2
		}
	}
	return size
}

// Held is the memory that closing the row group frees.
func (g *OpenGroup) Held() (memory int64) {
	const pageStats = 256
	for _, w := range g.columns {
		memory += w.dictionaryMemory() + pageStats*int64(len(w.chunk.pages))
		if w.page != nil {
			memory += w.page.Footprint()
		}
	}
	return memory
}

// Close ends the row group. Like ColumnWriter.Close, it must be called also after a failure, which it is given as err.
func (g *OpenGroup) Close(err error) error {
	g.group.Rows = g.Len()
	for _, w := range g.columns {
		if err == nil && MostOpenRows-w.left != g.group.Rows {
			err = fmt.Errorf("column %q has other rows than the first column", w.leaf.Name)
		}
		if w.left = 0; err == nil {
			w.endPages()
			w.finishIfFull()
		}
	}
	for _, w := range g.columns {
		err = w.Close(err)
	}
	return err
}

// OpenMemory is what the pages of an open row group take at most, unless its rows are large or its lists long.
func (d *Draft) OpenMemory() (memory int64) {
	for _, leaf := range d.layout.Leaves {
		memory += int64(d.options.pageRoom(leaf, d.options.PageRows) + d.options.PageRows)
	}
	return memory
}

// Records is the memory that the draft takes to find its pages, however they are stashed.
func (d *Draft) Records() (memory int64) {
	const perChunk, perPage = 512, 80
	for _, g := range d.groups {
		for i := range g.chunks {
			memory += perChunk + perPage*int64(len(g.chunks[i].pages))
		}
	}
	return memory
}

// Shed frees memory by ending the largest dictionaries of some open row groups, whose chunks go on in PLAIN. It stops
// once it has freed as much as is wanted.
func Shed(groups []*OpenGroup, wanted int64) {
	var columns []*ColumnWriter
	for _, g := range groups {
		columns = append(columns, g.columns...)
	}
	slices.SortFunc(columns, func(a, b *ColumnWriter) int { return cmp.Compare(b.dictionaryMemory(), a.dictionaryMemory()) })
	for _, w := range columns {
		if wanted > 0 && w.dict != nil {
			wanted -= w.dictionaryMemory()
			w.endPages()
			w.forgetValues()
		}
	}
}

// endPages ends the page that is being built, however short, and the dictionary.
func (w *ColumnWriter) endPages() {
	if w.page != nil {
		w.endPage()
	}
	w.endDictionary()
}

// forgetValues frees what only a dictionary needs, if the chunk has none any more. The writer of an open row group
// writes no further chunk.
func (w *ColumnWriter) forgetValues() {
	if w.dict == nil {
		w.values, w.remaps, w.scratch = nil, nil, nil
	}
}

func (w *ColumnWriter) dictionaryMemory() int64 {
	if w.dict == nil {
		return 0
	}
	memory := w.dict.Footprint() + w.values.Footprint() + int64(4*cap(w.values.indices)+cap(w.scratch))
	for _, r := range w.remaps {
		memory += int64(4 * cap(r.ids))
	}
	return memory
}
