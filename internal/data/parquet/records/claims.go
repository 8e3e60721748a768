package records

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

// Claims returns those of each primitive of o.Schema that the file has outside lists and maps, by field id. It checks
// that every page index fits its chunk.
func (f *File) Claims(ctx context.Context, o Options) (map[int]Claims, error) {
	r, err := f.newReader(o)
	if err != nil {
		return nil, err
	}
	all := map[int]Claims{}
	return all, f.guard(func() error {
		for _, g := range f.groups {
			indexes := map[*column]*pageIndex{}
			for _, withStats := range []bool{false, true} {
				var columns []*column
				for _, c := range r.columns {
					if c.prunes() == withStats {
						columns = append(columns, c)
					}
				}
				if err := r.loadIndexes(ctx, g, r.newMeter(), columns, withStats, indexes); err != nil {
					return err
				}
			}
			for _, c := range r.columns {
				if index := indexes[c]; index != nil && !index.tiles(f.chunkBytes(g.index, c.node.column)) {
					return c.wrap(errIndex)
				}
				if c.prunes() {
					all[c.id] = all[c.id].with(g, f.chunkStats(g, c), indexes[c])
				}
			}
		}
		return nil
	})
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

// paging compares the pages of a chunk with its index as they are decoded.
type paging struct {
	// pages has the rows of those that are yet to come, and row is the next to begin.
	pages []span
	row   int64
}

// audit gives a paging to each open column that has an index and is read whole.
func (r *reader) audit(ctx context.Context) error {
	indexes := map[*column]*pageIndex{}
	if err := r.loadIndexes(ctx, r.group, r.newMeter(), r.columns, false, indexes); err != nil {
		return err
	}
	for c, index := range indexes {
		if c.ahead[0].len() == r.group.rows.len() {
			c.paging = &paging{pages: slices.DeleteFunc(index.rows, func(rows span) bool { return rows.len() == 0 })}
		}
	}
	return nil
}

// advance hears how many rows a step of decoding began, and whether it was the first of a page.
func (p *paging) advance(turned bool, rows int) error {
	if turned {
		if len(p.pages) == 0 || p.pages[0].from != p.row {
			return errIndex
		}
		p.pages = p.pages[1:]
	}
	p.row += int64(rows)
	return nil
}

func (c *column) prunes() bool { return c.want != nil && c.node.rep == 0 }

func (c Claims) with(g rowGroup, chunk schema.ColumnStats, index *pageIndex) Claims {
	c.RowGroups = append(c.RowGroups, Claim{chunk, g.rows.to})
	if index == nil || index.stats == nil {
		c.Pages = append(c.Pages, Claim{newStats(chunk.ID, g.rows.len()), g.rows.to})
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
