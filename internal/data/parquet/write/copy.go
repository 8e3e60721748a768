package write

import (
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// A page is worth copying if it has at least 1/leastPart of the rows, or of the bytes, of a full one. Smaller pages are
// joined, or the output would have pages as small as its inputs have.
const leastPart = 4

// LeastCopied is about the fewest rows that a page needs to be worth copying, if each row takes rowBytes.
func (o *Options) LeastCopied(rowBytes float64) int64 {
	return max(int64(min(float64(o.PageRows), float64(o.PageBytes)/max(rowBytes, 1)))/leastPart, 1)
}

// WorthCopying reports whether a page is about as large as those that the options make. A chunk's last page may be short
// after full ones, since there is nothing to join it with.
func (o *Options) WorthCopying(h *format.PageHeader, rows int, last bool) bool {
	size := int(h.UncompressedSize)
	if h.Encoding != format.Plain {
		size = max(size, 4*(int(h.Values)-rows)) // as ColumnWriter.full counts the indices of a list
	}
	return rows <= o.PageRows && (size <= 2*o.PageBytes || rows == 1) &&
		(last || rows >= o.PageRows/leastPart || size >= o.PageBytes/leastPart)
}

// Take appends the next n rows of one input. A stored page among them stays one page: a PLAIN one is copied, and one of
// indices has only those translated.
func (w *ColumnWriter) Take(cursors []column.Cursor, input uint16, n int64) error {
	c := &cursors[input]
	for n > 0 {
		if c.Left == 0 {
			p, err := c.Pull()
			if err != nil {
				return err
			}
			if rows := int64(p.Rows); p.Stored != nil && rows <= n && w.copyPage(p, int(input)) {
				n -= rows
				continue
			}
			if err := p.Open(); err != nil {
				return err
			}
			c.Load(p)
		}
		some := min(int64(c.Left), n, int64(len(firstInput)))
		if err := w.gather(cursors[input:][:1], int(input), firstInput[:some]); err != nil {
			return err
		}
		n -= some
	}
	return w.draft.failure()
}

// translation says what becomes of the pages that refer to an input's dictionary.
type translation struct {
	from *column.Dictionary
	// chunk is the one for which that was decided.
	chunk *chunk
	// indices has the index in the chunk's dictionary of each entry of from, or is nil if they are not all there. same
	// is set if every entry keeps its index, so that the pages need no translation.
	indices []int32
	same    bool
	// longest is the size of the longest entry.
	longest int
}

// copyPage takes a stored page over as the next of the chunk. It reports false if the page has to be gathered.
func (w *ColumnWriter) copyPage(p *column.Page, input int) bool {
	if w.beginChunk() != nil || int64(p.Rows) > w.left {
		return false
	}
	// A chunk's dictionary pages come first. Whether it has any is decided by a full first page.
	from, first := p.Stored.Dict, len(w.chunk.pages) == 0
	if first && w.page == nil && p.Stored.Distinct {
		w.dict = nil
	}
	if w.dict != nil && (from == nil || first && w.page != nil) {
		return false
	}
	var t translation
	if from != nil {
		t = w.translate(p.Stored, input)
		if t.indices == nil && (w.dict != nil || t.longest*int(p.Stored.Header.Values) > 2*w.options.PageBytes) {
			return false
		}
	}
	if w.page != nil {
		w.endPage()
	}
	var dict *column.Dictionary
	if w.dict != nil {
		dict = new(*w.dict)
	} else if t.indices != nil {
		// The page before has ended the dictionary.
		return false
	}
	c, h := w.chunk, &p.Stored.Header
	size := int(h.UncompressedSize) + 4*int(h.Values)
	if from != nil && dict == nil {
		size += t.longest * int(h.Values)
	}
	p = p.Detach()
	w.left -= int64(p.Rows)
	w.addPage(size, func(effort *codec.Effort, dst *storedPage) (column.Sealed, error) {
		return w.draft.sealCopy(w.leaf, p, t, dict, effort, c, dst)
	})
	if w.left == 0 {
		w.endDictionary()
	}
	w.finishIfFull()
	return true
}

// translate returns the translation of a page's dictionary. It adds all entries to the chunk's dictionary if they fit.
// If they do not, and the chunk has pages already, it ends the chunk's dictionary.
func (w *ColumnWriter) translate(s *column.Stored, input int) translation {
	t, from := &w.translation, s.Dict
	if t.from != from || t.chunk != w.chunk {
		*t = translation{from: from, chunk: w.chunk, longest: w.leaf.Width}
		for i := int32(0); w.leaf.Width == 0 && int(i) < from.Count; i++ {
			t.longest = max(t.longest, len(from.At(i)))
		}
		// Some writers keep a dictionary although hardly any value repeats.
		if w.dict != nil && len(from.Data) < w.options.DictionaryBytes && 10*int64(from.Count) < 9*s.ChunkLevels {
			if ids := w.idsOf(input, from); ids != nil {
				w.addEntries(t, ids)
			}
		}
	}
	if w.dict == nil {
		t.indices = nil
	}
	return *t
}

// addEntries adds the entries of an input's dictionary, which have the given ids, to the chunk's.
func (w *ColumnWriter) addEntries(t *translation, ids []int32) {
	size := len(w.dict.Data) + len(t.from.Data)
	for i := 0; i < len(ids) && size >= w.options.DictionaryBytes; i++ {
		if w.values.indices[ids[i]] != 0 {
			size -= len(t.from.At(int32(i)))
		}
	}
	if size >= w.options.DictionaryBytes {
		if len(w.chunk.pages) > 0 {
			if w.page != nil {
				w.endPage()
			}
			w.endDictionary()
		}
		return
	}
	// The loads of the first loop overlap, since nothing depends on them.
	known, places := w.dict.Count, w.values.indices
	t.indices, t.same = make([]int32, len(ids)), true
	column.Permute(t.indices, places, ids)
	for i, place := range t.indices {
		if place == 0 && places[ids[i]] == 0 {
			w.dict.Push(t.from.At(int32(i)))
			places[ids[i]] = int32(w.dict.Count)
		}
		t.indices[i] = places[ids[i]] - 1
		t.same = t.same && int(t.indices[i]) == i
	}
	w.known += w.dict.Count - known
}

// sealCopy makes a stored page the page dst of c, and releases it. If the page holds indices, they are translated into those
// of dict, or resolved if that is nil. The page is decoded only for that, or to learn what its file does not tell.
func (d *Draft) sealCopy(
	l *column.Leaf, p *column.Page, t translation, dict *column.Dictionary, effort *codec.Effort, c *chunk, dst *storedPage,
) (_ column.Sealed, err error) {
	defer p.Release()
	var rows *column.Page
	defer func() { rows.Release() }()
	dst.rows = p.Rows
	plain := p.Stored.Dict == nil
	unchanged := plain || dict != nil && t.same
	s, known := d.recall(l, p.Stored)
	if !known || plain && c.seen != nil {
		var bare bool
		if rows, bare, err = p.Decode(); err != nil {
			return column.Sealed{}, err
		}
		s, unchanged = measure(l, rows, d.options.Metrics[l.ID]), unchanged && bare
		c.seen.insert(l, rows.Data)
	}
	d.describePage(l, s, dict != nil, c, dst)
	if unchanged {
		if copied, ok := p.Copy(l, d.options.Codec.ID); ok {
			c.copied.Add(int64(len(copied.Bytes)))
			return copied, nil
		}
	}
	if rows == nil {
		if rows, _, err = p.Decode(); err != nil {
			return column.Sealed{}, err
		}
	}
	switch {
	case dict != nil:
		column.Permute(rows.Index, t.indices, rows.Index)
		rows.Dict = dict
	case !plain:
		rows.Resolve()
		c.seen.insert(l, rows.Data)
	}
	return d.seal(l, rows, effort)
}

// recall returns the statistics of a stored page, if its file tells all that measuring the page would. It reports false
// for a page without a checksum. That page is then decoded, so that damaged bytes do not get a valid checksum unseen.
func (d *Draft) recall(l *column.Leaf, page *column.Stored) (s stats, ok bool) {
	// A bound that was cut short for the footer still has so many characters.
	const sureWidth = footerBoundLength / 4
	told, m := page.Stats, d.options.Metrics[l.ID]
	s.levels = int64(page.Header.Values)
	if told == nil || !page.Header.HasCRC || told.Nulls < 0 || told.Nulls > s.levels {
		return s, false
	}
	size := int(page.Header.UncompressedSize) * column.One(page.Dict == nil)
	if s.nulls = told.Nulls; s.nulls == s.levels {
		return s, told.Min == nil
	} else if s.unbounded = boundless(l, m, int(s.levels-s.nulls), size); s.unbounded {
		return s, true
	}
	s.min, s.max, s.nans, s.loose = told.Min, told.Max, told.NaNs, !told.MinExact
	if s.min != nil && l.Kind == sortkey.Float {
		// A footer does not tell the sign of a zero, as a manifest does.
		return s, told.HasNaNCount && !slices.Contains([]float64{schema.AsDouble(s.min), schema.AsDouble(s.max)}, 0)
	}
	return s, s.min != nil && (!s.loose || !m.Bounds || m.Width > 0 && m.Width <= sureWidth)
}

// Copied is the size of the finished row group's pages that were taken over as they were stored.
func (g *Group) Copied() (size int64) {
	for i := range g.chunks {
		size += g.chunks[i].copied.Load()
	}
	return size
}
