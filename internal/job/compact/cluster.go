package compact

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// In a clustered table every task orders its rows along a curve of its own, and its outputs are one run. A lookup by one of
// two columns opens about the square root of each run's files, so a few large runs are best. New files become a run, and
// runs are merged once that multiplies their size.

// clusteredGrowth takes the place of tieredGrowth for runs. It is lower, because a run that waits costs a lookup more files
// than a sorted one does.
const clusteredGrowth = 4

// ClusterKeys returns the columns that a table is clustered by, which may be none.
func ClusterKeys(t *catalog.Table) (schema.SortOrder, error) {
	if t.Metadata.Properties()[props.ClusterByKey] == "" {
		return schema.SortOrder{}, nil
	}
	return clusterKeys(t.Metadata.Properties(), t.Order(), t.Schema(), t.Metadata.Schemas()...)
}

func clusterKeys(p iceberg.Properties, order schema.SortOrder, sc *iceberg.Schema, others ...*iceberg.Schema) (schema.SortOrder, error) {
	keys, err := props.ClusterKeys(p, sc, others...)
	if len(keys.Fields) > 0 && len(order.Fields) > 0 {
		return schema.SortOrder{}, errs.Invalid("the table has both a sort order and the property %s, and its rows can follow only one: "+
			"remove the other with {alter AlterOptions.SortBy} '' or {AlterOptions.ClusterBy} ''", props.ClusterByKey)
	}
	return keys, err
}

// readClustering returns the keys whose bounds planning needs, and the ids of the cluster columns in ascending order. It
// gives tasks the present names of those.
func (p *Plan) readClustering(t *catalog.Table) (keys schema.SortOrder, clusterBy []int, err error) {
	if keys, err = ClusterKeys(t); len(keys.Fields) == 0 {
		return t.Order(), nil, err
	}
	p.target.Props[props.ClusterByKey] = schema.FormatSortBy(keys, t.Schema())
	return keys, slices.Sorted(slices.Values(keys.SourceIDs())), nil
}

// unclustered reports whether the table is clustered, and a file is not or is so by other columns.
func (c *chooser) unclustered(f *file) bool {
	return c.clusterBy != nil && !slices.Equal(write.ClusteredBy(f.Path), c.clusterBy)
}

// clustersNow reports whether the unclustered ones among files are rewritten for being so. While a partition is being
// written and they are all small, the tiered policy waits to merge them as it does any small files.
func (c *chooser) clustersNow(files []*file, growth float64) bool {
	return growth == eagerGrowth || slices.ContainsFunc(files, func(f *file) bool { return !c.small(f) && c.unclustered(f) })
}

// run is the files that one task has clustered, or all that are chosen already.
type run struct {
	files       []*file
	rows, bytes int64
	// overlaps is set if the run's bounds on some column overlap those of another.
	overlaps bool
}

func (r *run) add(files ...*file) {
	for _, f := range files {
		r.files, r.rows, r.bytes = append(r.files, f), r.rows+f.Rows, r.bytes+f.Size
	}
}

// outgrownRuns returns the files of the clustered runs to merge with the chosen files. It takes overlapping runs,
// smallest first, while they fit in one group. It keeps them up to the last run that the merge would make larger by the
// growth factor.
func (c *chooser) outgrownRuns(files, chosen []*file, growth float64) []*file {
	merged, taken, byName := new(run), map[*file]bool{}, map[string]*run{}
	merged.add(chosen...)
	for _, f := range chosen {
		taken[f] = true
	}
	for _, f := range files {
		if !taken[f] && !c.unclustered(f) {
			name := write.RunOf(f.Path)
			byName[name] = cmp.Or(byName[name], new(run))
			byName[name].add(f)
		}
	}
	// A run without a full file is left to the rule for small files.
	runs := slices.DeleteFunc(slices.Collect(maps.Values(byName)), func(r *run) bool {
		return !slices.ContainsFunc(r.files, func(f *file) bool { return !c.small(f) })
	})
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Or(cmp.Compare(a.bytes, b.bytes), a.files[0].age-b.files[0].age) })
	c.markOverlaps(append(runs, merged))

	end := len(chosen)
	for _, r := range runs {
		if !r.overlaps {
			continue
		}
		if merged.add(r.files...); !c.fits(len(merged.files), merged.bytes, merged.rows) {
			break
		}
		if float64(merged.bytes) >= min(growth, clusteredGrowth)*float64(r.bytes) {
			end = len(merged.files)
		}
	}
	return merged.files[len(chosen):end]
}

// markOverlaps finds the runs that merging can improve. Where all columns only ever rise, there are none.
func (c *chooser) markOverlaps(runs []*run) {
	type extent struct {
		lower, upper schema.Value
		*run
	}
	for i, key := range c.order.Fields {
		column, _ := schema.ColumnByID(c.schema, key.SourceID) // ClusterKeys has found it
		compare := schema.Compare(column.Type)
		var extents []extent
		for _, r := range runs {
			if lowers, uppers := boundsOf(r.files, i, column.Type); len(lowers) > 0 {
				extents = append(extents, extent{slices.MinFunc(lowers, compare), slices.MaxFunc(uppers, compare), r})
			}
		}
		slices.SortStableFunc(extents, func(a, b extent) int { return compare(a.lower, b.lower) })
		for n, furthest := 1, 0; n < len(extents); n++ {
			if compare(extents[n].lower, extents[furthest].upper) < 0 {
				extents[n].overlaps, extents[furthest].overlaps = true, true
			}
			if compare(extents[n].upper, extents[furthest].upper) > 0 {
				furthest = n
			}
		}
	}
}

// boundsOf returns the bounds on the key at a position, of the files that have them.
func boundsOf(files []*file, key int, t iceberg.Type) (lowers, uppers []schema.Value) {
	for _, f := range files {
		if s := f.Columns[key]; s.Lower != nil && s.Upper != nil && schema.Valid(t, s.Lower) && schema.Valid(t, s.Upper) {
			lowers, uppers = append(lowers, schema.Widen(t, s.Lower)), append(uppers, schema.Widen(t, s.Upper))
		}
	}
	return lowers, uppers
}

// Clustering counts the batch's data files that are not clustered by the keys that their inventory was made for. It also
// returns, for each key, the most files that a lookup of one value opens.
func (b Batch) Clustering(sc *iceberg.Schema, keys schema.SortOrder) (unclustered int, lookups []int) {
	c := &chooser{clusterBy: slices.Sorted(slices.Values(keys.SourceIDs()))}
	files := slices.DeleteFunc(slices.Clone(b), func(f *file) bool { return f.Content != iceberg.EntryContentData })
	for _, f := range files {
		if c.unclustered(f) {
			unclustered++
		}
	}
	for i, key := range keys.Fields {
		column, _ := schema.ColumnByID(sc, key.SourceID) // ClusterKeys has found it
		compare := schema.Compare(column.Type)
		// A file without bounds is opened by every lookup, unless it has only nulls.
		valued := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.Columns[i].Nulls == f.Rows })
		lowers, uppers := boundsOf(valued, i, column.Type)
		slices.SortFunc(lowers, compare)
		slices.SortFunc(uppers, compare)
		most, ended := 0, 0
		for begun, lower := range lowers {
			for ended < begun && compare(uppers[ended], lower) < 0 {
				ended++
			}
			most = max(most, begun+1-ended)
		}
		lookups = append(lookups, most+len(valued)-len(lowers))
	}
	return unclustered, lookups
}
