package compact

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/schema"
)

// Reason says why files were chosen.
type Reason string

// The reasons.
const (
	Small   Reason = "small"
	Large   Reason = "large"
	Deletes Reason = "deletes"
	Overlap Reason = "overlap"
	All     Reason = "all"
	// Unclustered files are those of a clustered table that are not clustered by its columns.
	Unclustered Reason = "unclustered"
)

const (
	// A file is rewritten for its deletes once they remove deletedShare of its rows, or once a reader has
	// to open manyDeleteFiles for it.
	deletedShare    = 0.3
	manyDeleteFiles = 16
	// maxGroupBytes bounds the spill space of a task, and the work that a conflict can undo.
	maxGroupBytes = 100 << 30
)

// chooser picks the files of a partition that are worth rewriting. Its rules settle: once its choice has been
// rewritten, it picks nothing more.
type chooser struct {
	limits merge.Limits
	all    bool
	tiered bool
	// deletesApart is set if a file's many delete files are left to a DeletePlan.
	deletesApart bool
	// maxBytes, maxRows and, unless it is 0, maxFiles bound a group.
	maxBytes, maxRows int64
	maxFiles          int
	schema            *iceberg.Schema
	// order has the sort keys or, if clusterBy has their ids in ascending order, the cluster columns.
	order     schema.SortOrder
	clusterBy []int
	// deferred counts the files that were worth rewriting, but not in the group that had room for them.
	deferred int
}

// choose returns the groups among files of one partition.
func (c *chooser) choose(files []*file) (groups []Group) {
	ranges := c.ranges(files)
	ranges.growth = c.growth(files)
	g := c.pick(files, ranges)
	if g.Inputs == 0 {
		return nil
	}
	if c.fits(g.Inputs, g.Bytes, g.Rows) {
		return []Group{g}
	}
	// The files are too much for one task, so they are cut into parts. Neighbours in the sort order go together, so
	// that the outputs of different groups overlap as little as they can. Each part has to be worth rewriting by
	// itself.
	ranges.sort(g.files)
	for left := g.files; len(left) > 0; {
		n, bytes, rows := 1, left[0].Size, left[0].Rows
		for ; n < len(left) && c.fits(n+1, bytes+left[n].Size, rows+left[n].Rows); n++ {
			bytes, rows = bytes+left[n].Size, rows+left[n].Rows
		}
		part := c.pick(left[:n], ranges)
		if part.Inputs > 0 {
			groups = append(groups, part)
		}
		left, c.deferred = left[n:], c.deferred+n-part.Inputs
	}
	return groups
}

func (c *chooser) fits(files int, bytes, rows int64) bool {
	return bytes <= c.maxBytes && rows <= c.maxRows && (c.maxFiles == 0 || files <= c.maxFiles)
}

func (c *chooser) pick(files []*file, ranges keyRanges) Group {
	var (
		g     Group
		small []*file
	)
	take := func(reason Reason, chosen ...*file) {
		if g.files = append(g.files, chosen...); len(chosen) > 0 && !slices.Contains(g.Reasons, reason) {
			g.Reasons = append(g.Reasons, reason)
		}
	}
	clustering := c.clustersNow(files, ranges.growth)
	for _, f := range files {
		switch {
		case c.all:
			take(All, f)
		case f.deleted >= deletedShare*float64(max(f.Rows, 1)) || len(f.deletes) >= manyDeleteFiles && !c.deletesApart:
			take(Deletes, f)
		case c.limits.Large(f.Rows, f.Size):
			take(Large, f)
		case clustering && c.unclustered(f):
			take(Unclustered, f)
		case c.small(f):
			small = append(small, f)
		}
	}
	if c.tiered {
		take(Small, c.tier(small, ranges.growth)...)
		small = nil
	} else if len(g.files) > 0 || c.outputs(small) < int64(len(small)) {
		// Small files join any other work, since its last output may be small too.
		take(Small, small...)
		small = nil
	}
	for {
		overlapping := c.overlapping(ranges, files, g.files)
		if len(overlapping) == 0 {
			break
		}
		take(Overlap, overlapping...)
		take(Small, slices.DeleteFunc(small, func(f *file) bool { return slices.Contains(overlapping, f) })...)
		small = nil
	}

	slices.Sort(g.Reasons)
	slices.SortFunc(g.files, func(a, b *file) int { return cmp.Compare(a.age, b.age) })
	g.Inputs, g.Outputs = len(g.files), c.outputs(g.files)
	for _, f := range g.files {
		g.Rows, g.Bytes = g.Rows+f.Rows, g.Bytes+f.Size
	}
	return g
}

// overlapping returns those of files that are to be merged with the chosen ones, or with each other, for their overlap.
func (c *chooser) overlapping(ranges keyRanges, files, chosen []*file) []*file {
	if c.clusterBy != nil {
		return c.outgrownRuns(files, chosen, ranges.growth)
	}
	return ranges.overlapping(files, chosen)
}

// small reports whether a file is worth merging for its size. The files of another engine's rewrite often come out well
// under the target, and merging them loses their arrangement, so they count as small only at half the usual size.
func (c *chooser) small(f *file) bool {
	if f.arranged {
		return c.limits.Small(2*f.Rows, 2*f.Size)
	}
	return c.limits.Small(f.Rows, f.Size)
}

// outputs estimates how many files these become.
func (c *chooser) outputs(files []*file) int64 {
	var rows, bytes float64
	for _, f := range files {
		if f.Rows > 0 {
			live := max(float64(f.Rows)-f.deleted, 1)
			rows, bytes = rows+live, bytes+float64(f.Size)*live/float64(f.Rows)
		}
	}
	return c.limits.Files(int64(rows), int64(bytes))
}
