package read

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
)

// projectTested returns the projection by which a filter reads its fields. Each has a leaf, also if the file lacks it.
func (f *File) projectTested(o Options) (*projection, error) {
	o.Schema, o.Extra = iceberg.NewSchema(0, optional(o.Tested)...), nil
	layout, err := column.NewLayout(o.Schema, schema.SortOrder{}, false)
	if err != nil {
		return nil, err
	}
	return f.projectLeaves(&o, layout)
}

// optional returns fields none of which is required, so that a filter reads whatever nulls a file has.
func optional(fields []iceberg.NestedField) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i, f := range fields {
		if fields[i].Required = false; kindOf(f.Type) == structKind {
			fields[i].Type = schema.WithChildren(f.Type, optional(schema.Children(f.Type)))
		}
	}
	return fields
}

// tester applies a filter to a row group, one column at a time, and builds no row. Each column is read only where rows
// are still selected, and a dictionary is tested once for all the rows that refer to it.
type tester struct {
	*projection
	ctx   context.Context
	group *rowGroup
	meter *column.Meter
	// choice has the page indexes that have been loaded.
	choice *choice
	// dictionariesOnly limits the tester to what dictionaries rule out.
	dictionariesOnly bool
}

// test drops from a choice the rows that the filter does not select.
func (p *projection) test(ctx context.Context, g *rowGroup, c *choice, dictionariesOnly bool) error {
	t := &tester{projection: p, ctx: ctx, group: g, meter: p.newMeter(true), choice: c, dictionariesOnly: dictionariesOnly}
	defer t.meter.Loan.Close()
	// An OR holds two more selections.
	if err := t.meter.Take(3 * g.rows.len() / 8); err != nil {
		return err
	}
	if c.selected == nil {
		c.selected = selectRuns(g.all(), c.runs)
	}
	err := t.narrow(p.options.Filter, c.selected)
	c.dropEmptyRuns()
	if c.count(g.all()) == g.rows.len() {
		c.selected.release()
		c.selected = nil
	}
	return err
}

// narrow drops from selected the rows that f does not select. Each part of an AND is tested only on the rows that are
// still selected, and each part of an OR only on those that no earlier part has matched.
func (t *tester) narrow(f *filter.Filter, selected *selection) error {
	switch match := f.Stats(t.chunkStats(t.group)); {
	case match == filter.All || selected.end() == 0:
		return nil
	case match == filter.None:
		selected.drop(t.group.all())
		return nil
	}
	if ids := f.IDs(); len(ids) == 1 {
		return t.narrowByPages(f, t.leaf(ids[0]), selected)
	}
	parts, or := f.Parts()
	t.arrange(parts, or)
	if !or {
		for _, part := range parts {
			if err := t.narrow(part, selected); err != nil {
				return err
			}
		}
		return nil
	}
	undecided := selected.clone()
	defer undecided.release()
	for _, part := range parts {
		matching := undecided.clone()
		if err := t.narrow(part, matching); err != nil {
			return err
		}
		undecided.subtract(matching)
		matching.release()
	}
	selected.subtract(undecided)
	return nil
}

// arrange puts first the parts that should decide the most rows for the bytes that they read.
func (t *tester) arrange(parts []*filter.Filter, or bool) {
	cost := map[*filter.Filter]float64{}
	for _, part := range parts {
		decided := 1 - part.Share()
		if or {
			decided = part.Share()
		}
		for _, id := range part.IDs() {
			if l := t.leaf(id); l.node != nil {
				cost[part] += float64(t.group.chunks[l.node.position].UncompressedSize) / decided
			}
		}
	}
	slices.SortStableFunc(parts, func(a, b *filter.Filter) int { return cmp.Compare(cost[a], cost[b]) })
}

// narrowByPages applies a filter of one column. It reads only the pages that their statistics leave undecided.
func (t *tester) narrowByPages(f *filter.Filter, l *leaf, selected *selection) error {
	undecided := selected.clone()
	defer undecided.release()
	if index := t.choice.indexes[l.node]; index != nil && l.prunes() {
		for i, stats := range index.stats {
			match := f.Stats(func(int) schema.ColumnStats { return t.amend(stats) })
			if match == filter.None {
				selected.drop(index.rows[i])
			}
			if match != filter.Some {
				undecided.drop(index.rows[i])
			}
		}
	}
	if undecided.end() == 0 {
		return nil
	}
	selected.subtract(undecided)
	err := t.narrowByValues(&verdicts{filter: f, leaf: l, null: f.SelectsNull()}, undecided)
	selected.add(undecided)
	return err
}

func (t *tester) narrowByValues(v *verdicts, selected *selection) error {
	l, g := v.leaf, t.group
	onlyIndices := l.prunes() && g.chunks[l.node.position].OnlyIndices()
	if t.dictionariesOnly && !onlyIndices {
		return nil
	}
	s, err := t.open(l, selected)
	if err != nil {
		return err
	}
	defer s.recycle()
	some, err := v.sift(s)
	if err != nil {
		return l.wrap(err)
	}
	if onlyIndices && !some && (!v.null || l.chunkStats(g).Nulls == 0) {
		selected.drop(g.all())
		return nil
	}
	for !t.dictionariesOnly {
		p, err := s.next()
		if p == nil {
			return err
		}
		matching, err := v.rows(p, s.sifts)
		if err == nil && int64(p.Rows) == s.last.len() {
			selected.keepMarked(s.last, matching)
		} else if err == nil {
			selected.keepMarkedPicks(s.last, matching)
		}
		if p.Release(); err != nil || t.ctx.Err() != nil {
			return cmp.Or(l.wrap(err), asExternal(t.ctx.Err()))
		}
	}
	return nil
}

// open returns a stream of a leaf's pages that have selected rows, or of only its dictionary.
func (t *tester) open(l *leaf, selected *selection) (*stream, error) {
	g, chunks := t.group, []chunk{wholeChunk(t.group, l)}
	if t.dictionariesOnly {
		stored := &g.chunks[l.node.position]
		chunks[0].bytes = []span{{stored.Start(), max(stored.Start(), stored.DataOffset)}}
	} else {
		var err error
		part := &choice{runs: t.choice.runs, selected: selected, indexes: t.choice.indexes}
		if chunks, err = t.cover(t.ctx, g, part, []*leaf{l}, t.meter, new(Tally)); err != nil {
			return nil, err
		}
	}
	windows := windowsOf(chunks[0].bytes)
	// A single range is as well streamed as fetched.
	if len(windows) > 1 || len(windows) == 1 && t.file.holds(windows[0].span) {
		if err := t.file.fetch(t.ctx, windows, t.meter); err != nil {
			return nil, err
		}
	}
	s := t.file.open(t.ctx, g, l, windows, chunks[0].rows, t.meter)
	s.only(selected)
	s.keepsMany = true
	return s, nil
}

// verdicts applies a filter to the pages of one leaf.
type verdicts struct {
	filter *filter.Filter
	leaf   *leaf
	// null is the verdict on a null.
	null  bool
	words []uint64
}

// plain returns a bit for each of count PLAIN values.
func (v *verdicts) plain(data []byte, count int) ([]uint64, error) {
	t, err := schema.ArrowType(v.leaf.out.Type)
	if err != nil {
		return nil, err
	}
	buffers := [][]byte{data}
	if !v.leaf.out.PlainIsArrow() {
		if buffers, err = v.leaf.out.Buffers(&column.Page{Data: data}, column.Slots{Count: count}); err != nil {
			return nil, err
		}
	}
	return v.filter.EvalValues(array.MakeFromData(newData(t, column.Slots{Count: count}, buffers, nil))), nil
}

// sift tests the dictionary of a stream that has not been read, which then gives verdicts instead of indices. It reports
// false if there is a dictionary of which no entry is selected.
func (v *verdicts) sift(s *stream) (some bool, err error) {
	if s.constant != nil || s.counter != nil {
		return true, nil
	}
	dict, err := s.dictionary()
	if err != nil || dict == nil {
		return true, err
	}
	words, err := v.plain(dict.Data, dict.Count)
	if err != nil {
		return true, err
	}
	s.chunk.Sift(words)
	s.sifts = true
	return bitutil.CountSetBits(unsafecast.Slice[byte](words), 0, dict.Count) > 0, nil
}

// rows returns a bit for each row of a page, which is valid until the next call or the page's release.
func (v *verdicts) rows(p *column.Page, sifted bool) (words []uint64, err error) {
	l := v.leaf.out
	values := l.Values(p)
	switch {
	case values == 0:
	case sifted && p.Dict != nil:
		words = unsafecast.Slice[uint64](p.Data)
	default:
		p.Resolve()
		words, err = v.plain(p.Data, values)
	}
	if err != nil || values == p.Rows {
		return words, err
	}
	v.words = l.SpreadBits(v.words, p.Def, words, v.null)
	return v.words, nil
}
