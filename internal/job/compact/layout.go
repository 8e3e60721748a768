package compact

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// Layout is how the files of a partition lie along the first sort key that tells them apart, as the planner sees it.
type Layout struct {
	// Key is the key's position in the sort order.
	Key     int
	Compare func(a, b schema.Value) int
	// Ranges is ordered by lower bounds. It lacks the files without bounds, and is empty if no key tells files apart.
	Ranges []Range
	// Depth is the most runs that a lookup by the key has to read. Ranges that only touch do not overlap.
	Depth int
}

// Range is a file's bounds, after the key's transform.
type Range struct {
	Lower, Upper schema.Value
	Size         int64
}

// Layout lays out the batch's data files, given the order that their inventory was made for.
func (b Batch) Layout(sc *iceberg.Schema, order schema.SortOrder) Layout {
	files := slices.DeleteFunc(slices.Clone(b), func(f *file) bool { return f.Content != iceberg.EntryContentData })
	r := (&chooser{schema: sc, order: order}).ranges(files)
	l := Layout{Key: r.key, Compare: r.compare}
	files = slices.DeleteFunc(files, func(f *file) bool { return r.bounds[f][0] == nil })
	r.sort(files)
	for _, f := range files {
		l.Ranges = append(l.Ranges, Range{r.bounds[f][0], r.bounds[f][1], f.Size})
	}
	l.Depth = r.depth(files)
	return l
}

// depth sweeps over the bounds of files.
func (r keyRanges) depth(files []*file) (deepest int) {
	// At one value, ranges end, then those of that value alone come and go, then ranges start.
	const (
		end = iota
		pointStart
		pointEnd
		start
	)
	type event struct {
		at   schema.Value
		kind int
		run  string
	}
	events := make([]event, 0, 2*len(files))
	for _, f := range files {
		b, run := r.bounds[f], write.RunOf(f.Path)
		if r.compare(b[0], b[1]) < 0 {
			events = append(events, event{b[0], start, run}, event{b[1], end, run})
		} else {
			events = append(events, event{b[0], pointStart, run}, event{b[0], pointEnd, run})
		}
	}
	slices.SortFunc(events, func(a, b event) int {
		if c := r.compare(a.at, b.at); c != 0 {
			return c
		}
		return a.kind - b.kind
	})
	open := map[string]int{}
	for _, e := range events {
		if e.kind == start || e.kind == pointStart {
			open[e.run]++
			deepest = max(deepest, len(open))
		} else if open[e.run]--; open[e.run] == 0 {
			delete(open, e.run)
		}
	}
	return deepest
}
