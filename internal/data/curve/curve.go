// Package curve gives each row a place on a Hilbert curve through some of its columns. Rows that are near each other on the
// curve are near in all of those columns, so a file of consecutive rows has narrow bounds in each.
//
// A row's coordinates are not its values but their ranks in a sample, which are spread evenly whatever the values are. For
// example, the sizes 1, 2, 3 and 1000000 get the coordinates 1/8, 3/8, 5/8 and 7/8, and so do four URLs of one host. A
// curve so belongs to the rows that were sampled, and the places on two curves cannot be compared.
package curve

import (
	"context"
	"errors"
	"iter"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
)

// Curve computes the places of rows. Sample.Curve makes one. It is safe for concurrent use.
type Curve struct {
	hilbert *hilbert
	axes    []*axis
}

const pageRows = 8 << 10

// PageMemory is what reading places a page ahead takes, beside the pages of the curve's columns.
const PageMemory = 2 * 8 * pageRows

// Source returns a source like from, which has the given number of rows, except that the leaf at position yields each
// row's place as a long.
func (c *Curve) Source(from column.Source, rows int64, position int) column.Source {
	return func(ctx context.Context, leaves []int, m *column.Meter) iter.Seq2[*column.Page, error] {
		return func(yield func(*column.Page, error) bool) {
			for i, leaf := range leaves {
				var pages iter.Seq2[*column.Page, error]
				if leaf == position {
					pages = c.places(ctx, from, rows, m)
				} else {
					pages = from(ctx, leaves[i:i+1], m)
				}
				for p, err := range pages {
					if !yield(p, err) || err != nil {
						return
					}
				}
			}
		}
	}
}

// places yields the pages of the rows' places. It reads all of the curve's columns at the same time to compute them.
func (c *Curve) places(ctx context.Context, from column.Source, rows int64, m *column.Meter) iter.Seq2[*column.Page, error] {
	return func(yield func(*column.Page, error) bool) {
		readers := make([]*reader, len(c.axes))
		for i, a := range c.axes {
			readers[i] = newReader(a, from(ctx, []int{a.position}, m))
		}
		defer func() {
			for _, r := range readers {
				r.close()
			}
		}()
		for left := rows; left > 0; left -= pageRows {
			p := &column.Page{Rows: int(min(left, pageRows))}
			p.SetData(column.Take[byte](8 * p.Rows)[:8*p.Rows])
			points := unsafecast.Slice[uint64](p.Data)
			clear(points)
			err := m.Cover(p)
			for i := 0; i < len(readers) && err == nil; i++ {
				err = readers[i].addTo(points)
			}
			if err != nil {
				p.Release()
				yield(nil, err)
				return
			}
			if c.hilbert.place(points); !yield(p, nil) {
				return
			}
		}
	}
}

// reader turns the rows of one column into coordinates.
type reader struct {
	*axis
	cursor column.Cursor
	page   *column.Page
	stop   func()
	// slots has the slot of each entry of dict.
	dict  *column.Dictionary
	slots []uint16
}

func newReader(a *axis, pages iter.Seq2[*column.Page, error]) *reader {
	next, stop := iter.Pull2(pages)
	r := &reader{axis: a, stop: stop}
	r.cursor = column.Cursor{Leaf: a.leaf, Pull: func() (_ *column.Page, err error) {
		r.page.Release()
		var more bool
		if r.page, err, more = next(); !more {
			err = errors.New("the column " + a.leaf.Name + " has fewer rows than were expected")
		}
		return r.page, err
	}}
	return r
}

func (r *reader) close() {
	r.page.Release()
	r.stop()
}

// addTo sets the axis's bits in the points of the next rows.
func (r *reader) addTo(points []uint64) error {
	for len(points) > 0 {
		if err := r.cursor.Fill(); err != nil {
			return err
		}
		view := r.cursor.Take(min(r.cursor.Left, len(points)))
		values, ranked := r.leaf.Cursor(&view), r.rankDictionary(view.Dict)
		for i := range view.Rows {
			switch {
			case len(view.Def) > 0 && view.Def[i] != r.leaf.MaxDef:
				points[i] |= r.null
			case ranked:
				points[i] |= r.coordinates[r.slots[view.Index[values.At]]]
				values.At++
			default:
				points[i] |= r.coordinates[r.slot(r.leaf.Bare(values.Plain()))]
			}
		}
		points = points[view.Rows:]
	}
	return nil
}

// rankDictionary finds the slots of a dictionary's entries once for all its rows, and reports whether it has them.
func (r *reader) rankDictionary(d *column.Dictionary) bool {
	const mostEntries = 64 << 10
	if d == nil || d.Count > mostEntries {
		return false
	}
	if d != r.dict {
		r.dict, r.slots = d, r.slots[:0]
		for i := range int32(d.Count) {
			r.slots = append(r.slots, uint16(r.slot(r.leaf.Bare(d.At(i)))))
		}
	}
	return true
}
