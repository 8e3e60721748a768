package write

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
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
	leaf    *column.Leaf
	// position is the leaf's in the layout.
	position int
	// open is set if the writer is one of an OpenGroup, and left is then only an upper bound.
	open bool

	// group counts the row groups begun, and left the rows that the last still needs.
	group int
	left  int64
	chunk *chunk
	habit habitKey
	// dict is nil once the chunk is PLAIN. known is its length when the page began.
	dict   *column.Dictionary
	known  int
	values *valueSet
	// remaps has, for each input, the translation of its dictionary.
	remaps []remap
	// firstInput is the input of the first cursor that is being gathered from.
	firstInput int
	// translation is for the stored pages of the latest input that had any.
	translation translation
	// waiting are the chunk's pages that cannot flow to the file yet, since their dictionary has to go first.
	waiting []*slot
	// scratch holds values on their way into the set.
	scratch []byte
	// halvings is how often batches have been halved for the size of their values.
	halvings int
	// page is being built, with its values in Buffer or Index. It takes at most pageRows.
	page     *column.Page
	pageRows int

	// single is Write's cursor.
	single [1]column.Cursor

	effort     *codec.Effort
	effortLeft int
	jobs       errs.Group
}

// Gather appends rows: for each entry of order, the next row of the cursor that it names.
func (w *ColumnWriter) Gather(cursors []column.Cursor, order []uint16) error {
	return w.gather(cursors, 0, order)
}

// gather is Gather from the cursors of the inputs from first on.
func (w *ColumnWriter) gather(cursors []column.Cursor, first int, order []uint16) error {
	w.firstInput = first
	gather := w.gatherFlat
	if w.leaf.MaxRep > 0 {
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
		if w.left -= int64(n); w.page.Rows == w.pageRows || w.full() {
			w.endPage()
		}
		w.finishIfFull()
	}
	return w.draft.failure()
}

// finishIfFull finishes the chunk if it has all its rows.
func (w *ColumnWriter) finishIfFull() {
	if c := w.chunk; w.left == 0 {
		w.jobs.Go(func() error { return c.finish(w.leaf, w.draft.stash) })
	}
}

// firstInput is an order that takes every row from the first cursor.
var firstInput [4096]uint16

// Write appends the rows of a page.
func (w *ColumnWriter) Write(p *column.Page) error {
	cursors := w.single[:]
	cursors[0].Leaf = w.leaf
	cursors[0].Load(p)
	for cursors[0].Left > 0 {
		if err := w.Gather(cursors, firstInput[:min(cursors[0].Left, len(firstInput))]); err != nil {
			return err
		}
	}
	return nil
}

// pick appends rows of blocks, in the order given.
func (w *ColumnWriter) pick(ctx context.Context, blocks *column.Blocks, rows []column.Row) error {
	// Rows are moved pickBytes at a time, which stay in the processor's cache.
	const pickBytes = 128 << 10
	var p column.Page
	defer p.Release()
	// Translating a whole dictionary does not pay for the few rows of one partition among many.
	few := blocks.Dictionary() != nil && blocks.Dictionary().Count > len(rows)
	for ; len(rows) > 0; rows = rows[p.Rows:] {
		if blocks.Pick(&p, rows[:min(len(rows), len(firstInput))], pickBytes); few {
			p.Resolve()
		}
		if err := cmp.Or(ctx.Err(), w.Write(&p)); err != nil {
			return err
		}
	}
	return nil
}

func (w *ColumnWriter) full() bool {
	p := w.page
	return len(p.Buffer)+len(p.Rep)/4+4*len(p.Index)*int(min(w.leaf.MaxRep, 1)) >= w.options.PageBytes ||
		w.dict != nil && len(w.dict.Data) >= w.dictionaryLimit()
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
	return w.dict != nil && len(w.dict.Data) >= w.options.DictionaryBytes
}

// beginChunk goes on to the next row group, if the last has all its rows.
func (w *ColumnWriter) beginChunk() error {
	if w.left > 0 {
		return nil
	}
	if w.group == len(w.draft.groups) {
		return fmt.Errorf("column %q has more rows than were planned", w.leaf.Name)
	}
	g := w.draft.groups[w.group]
	w.group++
	w.left, w.chunk, w.dict, w.known, w.effortLeft = g.Rows, &g.chunks[w.position], nil, 0, 0
	w.chunk.seen, w.habit = w.options.newBloomFilter(w.leaf, g.Rows), w.options.habitOf(w.position, g.Rows)
	if w.leaf.Element.Type != format.Boolean && !w.leaf.Vector && w.options.Habits.triesDictionary(w.habit) {
		if w.values == nil || w.crowded() {
			w.values = newValueSet(w.leaf)
		}
		clear(w.values.indices)
		w.dict = w.leaf.NewDictionary(nil, 0)
	}
	return nil
}

func (w *ColumnWriter) beginPage() error {
	if w.page != nil {
		return nil
	}
	if err := w.beginChunk(); err != nil {
		return err
	}
	w.page, w.pageRows = new(column.Page), int(min(int64(w.options.PageRows), w.left))
	if w.dict != nil {
		w.page.Index = column.Take[int32](w.pageRows)
		return nil
	}
	w.page.Buffer = column.Take[byte](w.options.pageRoom(w.leaf, w.pageRows))
	return nil
}

// pageRoom is the capacity for the values of a PLAIN page of at most so many rows.
func (o *Options) pageRoom(l *column.Leaf, rows int) int {
	if l.MaxRep == 0 && l.Width > 0 {
		return min(o.PageBytes, rows*l.Width)
	}
	// Leave room for the row that fills the page.
	const usualRow = 256
	return min(o.PageBytes+o.PageBytes/8, rows*usualRow)
}

func (w *ColumnWriter) endPage() {
	p, c := w.page, w.chunk
	w.page = nil
	if w.dict != nil && len(c.pages) == 0 && !w.dictionaryPays(p) {
		p.Buffer = w.dict.AppendPlain(p.Buffer, p.Index)
		w.dict, w.effortLeft = nil, 0
		w.options.Habits.noteDistinct(w.habit)
	}
	p.Data = p.Buffer
	if w.dict != nil {
		p.Dict = new(*w.dict)
	}
	values := len(p.Index)
	w.addPage(len(p.Data), func(effort *codec.Effort, dst *storedPage) (column.Sealed, error) {
		return w.draft.sealPage(w.leaf, p, effort, c, dst)
	})
	if w.dict == nil {
		return
	}

	// Values that are nearly all new will overflow the dictionary without ever repaying it.
	wasted := len(c.pages) > 1 && values >= telling && 10*(w.dict.Count-w.known) > 9*values
	w.known = w.dict.Count
	if w.left == 0 || w.overflowed() || wasted {
		w.endDictionary()
	}
}

// addPage has seal make the chunk's next page, whose values take size bytes, on another goroutine.
func (w *ColumnWriter) addPage(size int, seal func(*codec.Effort, *storedPage) (column.Sealed, error)) {
	if w.effortLeft == 0 {
		kind := plainPage
		if w.dict != nil {
			kind = indexPage
		}
		w.effort, w.effortLeft = w.options.Habits.effort(w.habit, kind), effortPages
	}
	w.effortLeft--
	dst, effort := new(storedPage), w.effort
	w.chunk.pages = append(w.chunk.pages, dst)
	s := w.draft.start(&w.jobs, w.chunk, &dst.Piece, size, func() (column.Sealed, error) { return seal(effort, dst) })
	if flow := w.draft.flow; flow != nil && w.dict != nil {
		w.waiting = append(w.waiting, s)
	} else if flow != nil {
		flow.send(s)
	}
}

// endDictionary stores the chunk's dictionary, if it still has one. The chunk goes on in PLAIN.
func (w *ColumnWriter) endDictionary() {
	dict, c := w.dict, w.chunk
	if dict == nil {
		return
	}
	w.dict, w.effortLeft = nil, 0
	effort := w.options.Habits.effort(w.habit, dictionaryPage)
	s := w.draft.start(&w.jobs, c, &c.dictionary, len(dict.Data), func() (column.Sealed, error) {
		c.seen.insert(w.leaf, dict.Data)
		page := dict.Encode()
		return page.Seal(w.options.Codec, effort)
	})
	if flow := w.draft.flow; flow != nil {
		flow.send(s)
		flow.send(w.waiting...)
		w.waiting = nil
	}
}

// A page needs at least telling values before its share of new values says something about the rest of the chunk.
const telling = 1000

// dictionaryPays reports whether the chunk should keep its dictionary, judging by its first page. If more rows follow,
// a few repeats are enough. Otherwise the dictionary and the indices must be smaller than the PLAIN values.
//
// With Habits, longs of a narrow range keep their dictionary only if it halves the page, since a codec stores them nearly
// as well without. Open row groups hold many dictionaries at once, so there one of numbers must pay within the first page.
func (w *ColumnWriter) dictionaryPays(p *column.Page) bool {
	plain := w.dict.Size(p.Index)
	indexed := len(w.dict.Data) + len(p.Index)*bits.Len(uint(w.dict.Count))/8
	switch {
	case w.options.Habits != nil && w.options.Codec.ID != format.Uncompressed && len(p.Index) >= telling && w.narrow():
		return 2*indexed < plain
	case w.left == 0 || w.overflowed():
		return indexed < plain
	case len(p.Index) < telling && len(w.dict.Data) < w.options.PageBytes:
		return true
	case w.open && (w.leaf.Width == 4 || w.leaf.Width == 8):
		return indexed < plain
	default:
		return 10*len(w.dict.Data) < 9*plain
	}
}

// narrow reports whether the dictionary, which is not empty, holds longs that differ by less than three bytes.
func (w *ColumnWriter) narrow() bool {
	if w.leaf.Element.Type != format.Int64 {
		return false
	}
	values := unsafecast.Slice[int64](w.dict.Data)
	return uint64(slices.Max(values)-slices.Min(values)) < 1<<24
}

// Close waits for the pages in flight, and must be called also after a failure, which it is given as err
// and returns. It fails unless the column has exactly the rows of its draft.
func (w *ColumnWriter) Close(err error) error {
	w.values, w.remaps, w.translation = nil, nil, translation{}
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
