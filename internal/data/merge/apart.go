package merge

import (
	"errors"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema"
)

// Sorted files lie apart if they mostly follow one another, as those of a table that is sorted by time do. Their bounds then
// tell when each has its turn, so a few feeds find the order of any number of them.

// fewOverlap is how many files may overlap in one place, for files that lie apart.
const fewOverlap = 3

// errMisplaced means that a file's rows reach beyond the bounds in its manifest entry.
var errMisplaced = errors.New("a file's rows lie outside its bounds")

// extent is where a file lies among files that lie apart.
type extent struct {
	// start is a key that none of the file's comes before.
	start schema.Value
	// rank is the file's position when the files are ordered by start. reach is the rank of the last file that starts
	// at or before this one's end.
	rank, reach int
}

// findApart returns the extents of the task's files, or nil unless they lie apart.
func (j *job) findApart() map[*File]*extent {
	if !j.CopyPages || len(j.keys) == 0 || len(j.Runs) > 0 || slices.ContainsFunc(j.Files, func(f *File) bool { return !f.Sorted }) {
		return nil
	}
	key, ranked := j.keys[0], j.byLowerBound()
	// A manifest has decimals in another form than a page.
	if ranked == nil || key.Leaf.Element.Logical.Kind == format.Decimal {
		return nil
	}
	compare := key.Order.Compare
	ends := func(f *File) (start, end schema.Value) {
		lower, upper := schema.Widen(key.Leaf.Type, f.Bounds.Lower), schema.Widen(key.Leaf.Type, f.Bounds.Upper)
		if key.Order.Descending {
			return upper, lower
		}
		return lower, upper
	}
	extents := map[*File]*extent{}
	for _, f := range ranked {
		extents[f] = new(extent)
		extents[f].start, _ = ends(f)
	}
	slices.SortStableFunc(ranked, func(a, b *File) int { return compare(extents[a].start, extents[b].start) })
	var open []*File
	for rank, f := range ranked {
		open = append(slices.DeleteFunc(open, func(other *File) bool {
			_, end := ends(other)
			return compare(end, extents[f].start) < 0
		}), f)
		if extents[f].rank = rank; len(open) > fewOverlap {
			return nil
		}
		for _, other := range open {
			extents[other].reach = rank
		}
	}
	return extents
}

// keyLanes returns the inputs that each feed of the keys reads, one after another.
func (k *kernel) keyLanes() (lanes [][]*part) {
	all := new(section)
	for i, in := range k.inputs {
		p := &part{input: i}
		if all.parts = append(all.parts, p); k.extents == nil {
			lanes = append(lanes, []*part{p})
		} else {
			p.first, p.last = int64(k.extents[in.file].rank), int64(k.extents[in.file].reach)
		}
	}
	if k.extents == nil {
		return lanes
	}
	slices.SortFunc(all.parts, func(a, b *part) int { return int(a.first - b.first) })
	return k.lanes(all)
}

// shareFeed makes the inputs of a lane take their pages from one feed, one input after another. The manifest's bounds
// are not trusted: an input that asks for a page while the one before it still has a row to compare gets errMisplaced.
func (r *refiner) shareFeed(feed *column.Feed, lane []*part, inputs []*input) {
	turn, left := 0, inputs[lane[0].input].rows
	for i, p := range lane {
		r.heads[p.input].cursor.Pull = func() (*column.Page, error) {
			if r.catchUp(); r.err != nil {
				return nil, r.err
			}
			if i != turn {
				before := &r.heads[lane[turn].input]
				if i != turn+1 || left > 0 || before.cursor.Left > 0 || before.value != nil || before.null {
					return nil, errMisplaced
				}
				before.cursor.Page, turn, left = column.Page{}, i, inputs[p.input].rows
			}
			page, err := feed.Next()
			if err == nil {
				left -= int64(page.Rows)
			}
			return page, err
		}
	}
}
