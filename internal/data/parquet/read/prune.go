package read

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/schema"
)

// Tally counts the work of pruning. Pages and bytes are those of the wanted columns.
type Tally struct {
	RowGroups, RowGroupsPruned int64
	// ByBloom and ByDictionary count those of the pruned row groups that statistics did not rule out.
	ByBloom, ByDictionary int64
	// Pages counts only in row groups whose page index ruled something out.
	Pages, PagesPruned int64
	// Rows and Bytes are what is left to read.
	Rows, Bytes int64
}

// Add adds u to t.
func (t *Tally) Add(u Tally) {
	t.RowGroups += u.RowGroups
	t.RowGroupsPruned += u.RowGroupsPruned
	t.ByBloom += u.ByBloom
	t.ByDictionary += u.ByDictionary
	t.Pages += u.Pages
	t.PagesPruned += u.PagesPruned
	t.Rows += u.Rows
	t.Bytes += u.Bytes
}

// chunk is the part of a column chunk to read, and the rows of the row group that it holds.
type chunk struct{ bytes, rows []span }

// wholeChunk is all of a leaf's chunk, which has no bytes if the leaf is not read from the file.
func wholeChunk(g *rowGroup, l *leaf) chunk {
	c := chunk{rows: []span{g.all()}}
	if l.node != nil {
		c.bytes = []span{g.bytes(l.node.position)}
	}
	return c
}

// choice is what to read of a row group.
type choice struct {
	// runs are the rows that statistics do not rule out.
	runs []span
	// selected marks the rows of those that are wanted. It is nil if all of the row group's are.
	selected *selection
	// indexes has the page indexes that have been loaded.
	indexes map[*node]*pageIndex
}

// count is the number of wanted rows in a part of a run.
func (c *choice) count(rows span) int64 {
	if c.selected == nil {
		return rows.len()
	}
	return c.selected.count(rows)
}

func (c *choice) dropEmptyRuns() {
	c.runs = slices.DeleteFunc(c.runs, func(run span) bool { return c.count(run) == 0 })
}

// choose returns the wanted rows of a row group. It has no runs if there are none. With onlyPrune it reads no data page,
// and so leaves rows that the filter does not select.
func (r *reader) choose(ctx context.Context, g *rowGroup, m *column.Meter, onlyPrune bool) (c *choice, err error) {
	o := r.options
	c = &choice{indexes: map[*node]*pageIndex{}}
	if c.runs, err = cmp.Or(r.tested, r.projection).matchingRows(ctx, g, m, c.indexes); err != nil {
		return nil, err
	}
	if o.Parts > 0 {
		each := (g.rows.len()-1)/o.Parts + 1
		c.runs = clip(c.runs, span{each * o.Part, each * (o.Part + 1)})
	}
	if len(c.runs) > 0 && (c.runs[0] != g.all() || o.Positions != nil || intersects(o.Deleted, g.rows)) {
		if err := m.Take(g.rows.len() / 8); err != nil {
			return nil, err
		}
		c.selected = selectRuns(g.all(), c.runs)
		c.selected.keepOnly(o.Positions, g.rows.from)
		c.selected.remove(o.Deleted, g.rows.from)
		c.dropEmptyRuns()
	}
	if len(c.runs) > 0 && r.tested != nil {
		if err := r.tested.test(ctx, g, c, onlyPrune); err != nil {
			return nil, err
		}
		o.Tally.ByDictionary += int64(column.One(onlyPrune && len(c.runs) == 0))
	}
	if o.Tally.RowGroups++; len(c.runs) == 0 {
		o.Tally.RowGroupsPruned++
		c.selected.release()
	} else {
		o.Tally.Rows += c.count(g.all())
	}
	return c, nil
}

// clip returns the parts of runs that lie within some rows.
func clip(runs []span, rows span) (clipped []span) {
	for _, run := range runs {
		if run = rows.clamp(run); run.len() > 0 {
			clipped = append(clipped, run)
		}
	}
	return clipped
}

// cover returns, for each of some leaves, the pages that hold the wanted rows.
func (p *projection) cover(ctx context.Context, g *rowGroup, c *choice, leaves []*leaf, m *column.Meter, tally *Tally) ([]chunk, error) {
	// Where only some rows are missing here and there, an index would spare no page and is not worth a request.
	sparse := c.selected != nil && (c.runs[0] != g.all() || c.count(g.all()) < g.rows.len()/2)
	if sparse {
		others := slices.DeleteFunc(slices.Clone(leaves), func(l *leaf) bool { return c.indexes[l.node] != nil })
		if err := p.file.loadIndexes(ctx, g, m, others, false, c.indexes); err != nil {
			return nil, err
		}
	}
	chunks := make([]chunk, len(leaves))
	for i, l := range leaves {
		if index := c.indexes[l.node]; sparse && index != nil {
			chunks[i] = index.cover(g.bytes(l.node.position), c.selected, tally)
		} else {
			chunks[i] = wholeChunk(g, l)
		}
		for _, s := range chunks[i].bytes {
			tally.Bytes += s.len()
		}
	}
	return chunks, nil
}

// leaf returns the leaf of the wanted primitive with an id, or nil.
func (p *projection) leaf(id int) *leaf {
	if i := slices.IndexFunc(p.leaves, func(l *leaf) bool { return l.id == id && l.out.Type != nil }); i >= 0 {
		return p.leaves[i]
	}
	return nil
}

func (p *projection) amend(stats schema.ColumnStats) schema.ColumnStats {
	if p.options.Amend == nil {
		return stats
	}
	return p.options.Amend(stats)
}

// chunkStats returns a function that looks up the statistics of a column in a row group.
func (p *projection) chunkStats(g *rowGroup) func(id int) schema.ColumnStats {
	known := map[int]schema.ColumnStats{}
	return func(id int) schema.ColumnStats {
		stats, found := known[id]
		if found {
			return stats
		}
		stats = new(schema.DataFile).Column(id)
		if v, ok := p.constants[id]; ok {
			stats = filter.Constant(id, v)
		} else if l := p.leaf(id); l != nil && l.prunes() {
			stats = l.chunkStats(g)
		}
		known[id] = p.amend(stats)
		return known[id]
	}
}

// matchingRows returns the runs of a row group's rows that statistics and Bloom filters do not rule out, and adds the
// page indexes that it loads to indexes.
func (p *projection) matchingRows(ctx context.Context, g *rowGroup, m *column.Meter, indexes map[*node]*pageIndex) ([]span, error) {
	where, ofChunk := p.options.Filter, p.chunkStats(g)
	switch where.Stats(ofChunk) {
	case filter.All:
		return []span{g.all()}, nil
	case filter.None:
		return nil, nil
	default:
	}
	if refuted, err := p.refutedByBloom(ctx, g, m); refuted || err != nil {
		p.options.Tally.ByBloom++
		return nil, err
	}
	ids := where.IDs()
	leaves := slices.DeleteFunc(slices.Clone(p.leaves), func(l *leaf) bool { return !l.prunes() || !slices.Contains(ids, l.id) })
	if err := p.file.loadIndexes(ctx, g, m, leaves, true, indexes); err != nil {
		return nil, err
	}
	// Between two page boundaries of any of the columns, each column is described by one page.
	var wanted []span
	ofPage := map[int]schema.ColumnStats{}
	lookup := func(id int) schema.ColumnStats {
		if stats, ok := ofPage[id]; ok {
			return stats
		}
		return ofChunk(id)
	}
	for run := (span{}); run.from < g.rows.len(); run.from = run.to {
		run.to = g.rows.len()
		for _, l := range leaves {
			if index := indexes[l.node]; index != nil && index.stats != nil {
				page := sort.Search(len(index.rows), func(i int) bool { return index.rows[i].to > run.from })
				ofPage[l.id], run.to = p.amend(index.stats[page]), min(run.to, index.rows[page].to)
			}
		}
		if where.Stats(lookup) != filter.None {
			wanted = extend(wanted, run)
		}
	}
	return wanted, nil
}
