package read

import (
	"context"
	"slices"

	"github.com/nilas-io/nilas/internal/schema"
)

// Claim is what a file's statistics say of one column in a run of rows, which ends before the position End.
type Claim struct {
	schema.ColumnStats
	End int64
}

// Claims are the statistics by which a reader may skip parts of a column. Each list covers all rows, in order.
type Claims struct{ RowGroups, Pages []Claim }

// Claims returns, by field id, the claims about each primitive of o.Schema that the file has outside lists and maps. It
// checks that every page index fits its chunk.
func (f *File) Claims(ctx context.Context, o Options) (map[int]Claims, error) {
	p, err := f.project(&o, nil)
	if err != nil {
		return nil, err
	}
	all := map[int]Claims{}
	for _, g := range f.groups {
		indexes := map[*node]*pageIndex{}
		for _, withStats := range []bool{false, true} {
			leaves := slices.DeleteFunc(slices.Clone(p.leaves), func(l *leaf) bool { return l.prunes() != withStats })
			if err := f.loadIndexes(ctx, &g, p.newMeter(false), leaves, withStats, indexes); err != nil {
				return nil, f.explain(err)
			}
		}
		for _, l := range p.leaves {
			if index := indexes[l.node]; index != nil && !index.tiles(g.bytes(l.node.position)) {
				return nil, f.explain(l.wrap(errIndex))
			}
			if l.prunes() {
				all[l.id] = all[l.id].with(&g, l, indexes[l.node])
			}
		}
	}
	return all, nil
}

// tiles reports whether the pages follow one another up to the end of their chunk.
func (index *pageIndex) tiles(whole span) bool {
	end := whole.to
	for _, page := range slices.Backward(index.bytes) {
		if page.to != end {
			return false
		}
		end = page.from
	}
	return true
}

// audit returns a function that is called with the first row of each page, while a chunk is read whole. It fails unless
// the page begins where the index says.
func (index *pageIndex) audit() func(first int64) error {
	pages := slices.DeleteFunc(slices.Clone(index.rows), func(rows span) bool { return rows.len() == 0 })
	return func(first int64) error {
		if len(pages) == 0 || pages[0].from != first {
			return errIndex
		}
		pages = pages[1:]
		return nil
	}
}

func (c Claims) with(g *rowGroup, l *leaf, index *pageIndex) Claims {
	c.RowGroups = append(c.RowGroups, Claim{l.chunkStats(g), g.rows.to})
	if index == nil || index.stats == nil {
		c.Pages = append(c.Pages, Claim{l.stats(nil, g.rows.len()), g.rows.to})
		return c
	}
	for i, rows := range index.rows {
		if rows.len() > 0 {
			c.Pages = append(c.Pages, Claim{index.stats[i], g.rows.from + rows.to})
		}
	}
	return c
}

// IDs returns the field ids that the file has, at any depth.
func (f *File) IDs() map[int]bool {
	ids := map[int]bool{}
	for pending := []*node{f.root}; len(pending) > 0; pending = pending[1:] {
		if pending = append(pending, pending[0].children...); pending[0].id != noID {
			ids[pending[0].id] = true
		}
	}
	return ids
}
