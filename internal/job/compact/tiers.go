package compact

import (
	"cmp"
	"slices"
	"time"
)

// These are the growth factors: a run takes part in a merge only if the result is that many times as large as the run.
// A row is then rewritten at most log(partition/commit) times to that base, and once more to fill a file. The runs that
// are left waiting grow geometrically, so their number is logarithmic too. There are no fixed size classes, whose
// borders would keep files of nearly equal size apart.
const (
	eagerGrowth  = 1.5
	tieredGrowth = 8
)

// quietAfter is how long a partition goes without a new file before no more are waited for. It is more than a
// day, so that a table which is loaded daily never counts as quiet.
const quietAfter = 48 * time.Hour

// growth returns the factor for the files of one partition.
func (c *chooser) growth(files []*file) float64 {
	if c.tiered && slices.ContainsFunc(files, func(f *file) bool { return f.fresh }) {
		return tieredGrowth
	}
	return eagerGrowth
}

// tier returns the small files that are merged now. Where very uneven sizes would leave a crowd waiting, it
// settles for less growth.
func (c *chooser) tier(small []*file, growth float64) []*file {
	const crowd = 30
	slices.SortStableFunc(small, func(a, b *file) int { return cmp.Compare(a.Size, b.Size) })
	for ; ; growth-- {
		if chosen := c.outgrowing(small, growth); len(small)-len(chosen) < crowd || growth <= 2 {
			return chosen
		}
	}
}

// outgrowing returns the longest prefix of small, which is ordered by size, that is worth merging. The merge must leave
// fewer files, and either fill a file or be growth times as large as its largest input.
func (c *chooser) outgrowing(small []*file, growth float64) []*file {
	var total int64
	for _, f := range small {
		total += f.Size
	}
	for n := len(small); n > 1; n-- {
		largest, outputs := small[n-1].Size, c.outputs(small[:n])
		if outputs < int64(n) && (outputs > 1 || float64(total) >= growth*float64(largest)) {
			return small[:n]
		}
		total -= largest
	}
	return nil
}
