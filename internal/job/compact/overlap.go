package compact

import (
	"cmp"
	"slices"

	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

const (
	// heavyOverlap is the number of runs that a lookup has to read before merging them is worth it.
	heavyOverlap = 3
	// A cluster of overlapping files is merged only if at least one in deepSpans of them starts where the overlap is
	// heavy. So a long chain of neighbours is not rewritten for one bad spot.
	deepSpans = 4
)

// keyRanges has the bounds of files on the first sort key that tells them apart. Files without any are absent.
type keyRanges struct {
	bounds  map[*file][2]schema.Value
	compare func(a, b schema.Value) int
	// key is the position of that key in the sort order.
	key int
	// growth is how many times as large a merge must make a run, for the run to take part.
	growth float64
}

func (c *chooser) ranges(files []*file) keyRanges {
	for i, key := range c.order.Fields {
		column, ok := schema.ColumnByID(c.schema, key.SourceID)
		if !ok || !key.Transform.PreservesOrder() {
			break
		}
		transform, err := schema.Transformer(key.Transform, column.Type)
		if err != nil {
			break
		}
		r := keyRanges{bounds: map[*file][2]schema.Value{}, compare: schema.Compare(key.Transform.ResultType(column.Type)), key: i}
		var only schema.Value
		varies := false
		for _, f := range files {
			if s := f.Columns[i]; s.Lower != nil && s.Upper != nil && schema.Valid(column.Type, s.Lower) && schema.Valid(column.Type, s.Upper) {
				lower, upper := transform(nil, schema.Widen(column.Type, s.Lower)), transform(nil, schema.Widen(column.Type, s.Upper))
				if r.bounds[f] = [2]schema.Value{lower, upper}; only == nil {
					only = lower
				}
				varies = varies || r.compare(lower, only) != 0 || r.compare(upper, only) != 0
			}
		}
		if varies {
			return r
		}
	}
	return keyRanges{}
}

// sort orders files by their lower bounds, those without any first.
func (r keyRanges) sort(files []*file) {
	slices.SortStableFunc(files, func(a, b *file) int {
		x, y := r.bounds[a][0], r.bounds[b][0]
		if x == nil || y == nil {
			return cmp.Compare(len(x), len(y))
		}
		return r.compare(x, y)
	})
}

// span is the keys of a file, or of all the files that are chosen already.
type span struct {
	lower, upper schema.Value
	size         int64
	// run is shared by files that were written by one merge. Such files do not overlap, although their bounds may,
	// since bounds are truncated and cover only one key.
	run string
	// file is nil, and run empty, for the chosen files. They are rewritten in any case.
	file *file
}

// overlapping returns those of files, not yet chosen, that overlap heavily with each other or with what
// the chosen ones will become. Files that another engine has arranged are never among them.
func (r keyRanges) overlapping(files, chosen []*file) (found []*file) {
	var spans []span
	merged, taken := span{}, map[*file]bool{}
	for _, f := range chosen {
		taken[f], merged.size = true, merged.size+f.Size
		if b, ok := r.bounds[f]; ok {
			if merged.lower == nil || r.compare(b[0], merged.lower) < 0 {
				merged.lower = b[0]
			}
			if merged.upper == nil || r.compare(b[1], merged.upper) > 0 {
				merged.upper = b[1]
			}
		}
	}
	if merged.lower != nil {
		spans = append(spans, merged)
	}
	for _, f := range files {
		if b, ok := r.bounds[f]; ok && !taken[f] && !f.arranged {
			spans = append(spans, span{b[0], b[1], f.Size, write.RunOf(f.Path), f})
		}
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(r.compare(a.lower, b.lower), r.compare(a.upper, b.upper)) })
	for _, s := range r.heavy(spans) {
		if s.file != nil {
			found = append(found, s.file)
		}
	}
	return found
}

// heavy returns those of spans, which are ordered by their lower bounds, that are worth merging.
func (r keyRanges) heavy(spans []span) (found []span) {
	for len(spans) > 0 {
		cluster, deep := r.cluster(spans)
		if spans = spans[len(cluster):]; deep == 0 {
			continue
		}
		sizes, total, largest := map[string]int64{}, int64(0), ""
		for _, s := range cluster {
			if sizes[s.run], total = sizes[s.run]+s.size, total+s.size; s.run != "" && (largest == "" || sizes[s.run] > sizes[largest]) {
				largest = s.run
			}
		}
		switch {
		case largest != "" && r.growth*float64(sizes[largest]) > float64(total):
			cluster = r.heavy(slices.DeleteFunc(slices.Clone(cluster), func(s span) bool { return s.run == largest }))
		case deep*deepSpans < len(cluster):
			cluster = nil
		}
		found = append(found, cluster...)
	}
	return found
}

// cluster returns the first spans that are connected by overlap, and how many of them start where the
// overlap is heavy. Spans that only touch do not overlap.
func (r keyRanges) cluster(spans []span) (cluster []span, deep int) {
	// open has, for each run that reaches past the current span's start, how far it reaches.
	open := map[string]schema.Value{}
	for i, s := range spans {
		for run, upper := range open {
			if r.compare(upper, s.lower) <= 0 {
				delete(open, run)
			}
		}
		if i > 0 && len(open) == 0 {
			break
		}
		if upper, ok := open[s.run]; !ok || r.compare(s.upper, upper) > 0 {
			open[s.run] = s.upper
		}
		if cluster = spans[:i+1]; len(open) >= heavyOverlap {
			deep++
		}
	}
	return cluster, deep
}
