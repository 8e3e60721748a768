package parquet

import (
	"fmt"
	"math/bits"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/data/parquet/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
)

// InputMask selects the bits of an order entry that name an input. The rest belong to the caller.
const InputMask = 1<<15 - 1

// effortPages is how many pages are compressed alike before the effort is chosen again.
const effortPages = 64

// ColumnWriter writes one leaf of all the row groups of a Draft. It builds pages on the caller's
// goroutine, and encodes and compresses them on others.
//
// A chunk starts out with a dictionary, and goes on in PLAIN for good once that overflows or stops paying.
// The switch always falls between pages, and the pages before it keep their dictionary.
type ColumnWriter struct {
	draft   *Draft
	options *Options
	leaf    *Leaf
	column  int

	// group counts the row groups begun, and left the rows that the last still needs.
	group int
	left  int64
	chunk *chunk
	// dict is nil once the chunk is PLAIN. known is its length when the page began.
	dict   *dictionary
	known  int
	values *valueSet
	// scratch holds values on their way into the set.
	scratch []byte
	// halvings is how often batches have been halved for the size of their values.
	halvings int
	// page is being built, with its values in buffer or index. It takes at most pageRows.
	page     *Page
	pageRows int

	// single is Write's cursor.
	single [1]Cursor

	effort     *codec.Effort
	effortLeft int
	jobs       errgroup.Group
}

// Gather appends rows: for each entry of order, the next row of the cursor that it names.
func (w *ColumnWriter) Gather(cursors []Cursor, order []uint16) error {
	gather := w.gatherFlat
	if w.leaf.maxRep > 0 {
		gather = w.gatherRepeated
	}
	for len(order) > 0 {
		if err := w.beginPage(); err != nil {
			return err
		}
		n, err := gather(cursors, order[:min(len(order), w.pageRows-w.page.Rows)])
		if err != nil {
			return err
		}
		order = order[n:]
		w.page.Rows += n
		w.left -= int64(n)
		if w.page.Rows == w.pageRows || w.full() {
			w.endPage()
		}
		if c := w.chunk; w.left == 0 {
			w.jobs.Go(func() error { return c.finish(w.leaf, w.draft.stash) })
		}
	}
	return w.draft.failure()
}

// firstInput is an order that takes every row from the first cursor.
var firstInput [4096]uint16

// Write appends the rows of a page.
func (w *ColumnWriter) Write(p *Page) error {
	cursors := w.single[:]
	cursors[0].Leaf = w.leaf
	cursors[0].load(p)
	for cursors[0].left > 0 {
		if err := w.Gather(cursors, firstInput[:min(cursors[0].left, len(firstInput))]); err != nil {
			return err
		}
	}
	return nil
}

func (w *ColumnWriter) full() bool {
	p := w.page
	return len(p.buffer)+len(p.rep)/4+4*len(p.index)*int(min(w.leaf.maxRep, 1)) >= w.options.PageBytes ||
		w.dict != nil && len(w.dict.data) >= w.dictionaryLimit()
}

// dictionaryLimit is the size of the dictionary that ends the page. A chunk's first page may yet be turned
// into PLAIN, and must then be no larger than any other: a merge holds those of all its inputs at once.
func (w *ColumnWriter) dictionaryLimit() int {
	if len(w.chunk.pages) == 0 {
		return min(w.options.DictionaryBytes, w.options.PageBytes)
	}
	return w.options.DictionaryBytes
}

func (w *ColumnWriter) overflowed() bool {
	return w.dict != nil && len(w.dict.data) >= w.options.DictionaryBytes
}

func (w *ColumnWriter) beginPage() error {
	if w.page != nil {
		return nil
	}
	if w.left == 0 {
		if w.group == len(w.draft.groups) {
			return fmt.Errorf("column %q has more rows than were planned", w.leaf.Name)
		}
		g := w.draft.groups[w.group]
		w.group++
		w.left, w.chunk, w.dict, w.known = g.Rows, &g.chunks[w.column], nil, 0
		if w.leaf.element.Type != footer.Boolean && !w.leaf.vector {
			if w.values == nil || w.crowded() {
				w.values = newValueSet(w.leaf)
			}
			clear(w.values.indices)
			w.dict = newDictionary(w.leaf)
		}
	}
	w.page, w.pageRows = new(Page), int(min(int64(w.options.PageRows), w.left))
	if w.dict != nil {
		w.page.index = take[int32](w.pageRows)
		return nil
	}
	size := w.options.PageBytes
	if w.leaf.maxRep == 0 && w.leaf.width > 0 {
		size = min(size, w.pageRows*w.leaf.width)
	} else {
		// Leave room for the row that fills the page.
		const usualRow = 256
		size = min(size+size/8, w.pageRows*usualRow)
	}
	w.page.buffer = take[byte](size)
	return nil
}

func (w *ColumnWriter) endPage() {
	p, c := w.page, w.chunk
	w.page = nil
	if w.dict != nil && len(c.pages) == 0 && !w.dictionaryPays(p) {
		for _, i := range p.index {
			v := w.dict.at(i)
			p.buffer = append(grow(p.buffer, len(v)), v...)
		}
		w.dict, w.effortLeft = nil, 0
	}
	p.data = p.buffer
	if w.dict != nil {
		p.dict = new(*w.dict)
	}
	if w.effortLeft == 0 || len(c.pages) == 0 {
		w.effort, w.effortLeft = new(codec.Effort), effortPages
	}
	w.effortLeft--
	stored, effort, values := new(storedPage), w.effort, len(p.index)
	c.pages = append(c.pages, stored)
	w.draft.start(&w.jobs, c, len(p.data), func() error { return w.draft.storePage(w.leaf, p, effort, c, stored) })
	if w.dict == nil {
		return
	}

	// Values that are nearly all new will overflow the dictionary without ever repaying it.
	wasted := len(c.pages) > 1 && values >= telling && 10*(w.dict.count-w.known) > 9*values
	w.known = w.dict.count
	if w.left == 0 || w.overflowed() || wasted {
		dict := w.dict
		w.draft.start(&w.jobs, c, len(dict.data), func() error { return w.draft.storeDictionary(dict, c) })
		w.dict, w.effortLeft = nil, 0
	}
}

// telling is the number of values from which the share of new ones says something about the rest.
const telling = 1000

// dictionaryPays judges by a chunk's first page. If more rows follow, a few repeats are promise enough.
func (w *ColumnWriter) dictionaryPays(p *Page) bool {
	plain := 0
	for _, i := range p.index {
		plain += len(w.dict.at(i))
	}
	if w.left > 0 && !w.overflowed() {
		return len(p.index) < telling && len(w.dict.data) < w.options.PageBytes || 10*len(w.dict.data) < 9*plain
	}
	return len(w.dict.data)+len(p.index)*bits.Len(uint(w.dict.count))/8 < plain
}

// Close waits for the pages in flight, and must be called also after a failure, which it is given as err
// and returns. It fails unless the column has exactly the rows of its draft.
func (w *ColumnWriter) Close(err error) error {
	if jobErr := w.jobs.Wait(); err == nil {
		err = jobErr
	}
	if err != nil {
		return err
	}
	if w.left > 0 || w.group < len(w.draft.groups) {
		return fmt.Errorf("column %q has fewer rows than were planned", w.leaf.Name)
	}
	return nil
}
