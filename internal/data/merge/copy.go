package merge

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// copyable reports whether, as far as the manifest tells, a file's row groups are worth keeping as they
// are. A row cap rules that out, since it is met exactly.
func (j *job) copyable(f *File) bool {
	const leastShare = 4 // of a full row group
	if f.Groups == 0 || f.Deleted != nil || len(f.Counters) > 0 || j.limits.fileRows < math.MaxInt64 || len(j.keys) > 0 && !f.Sorted {
		return false
	}
	each := f.Size / int64(f.Groups)
	return each >= j.limits.groupBytes/leastShare && float64(each) <= largeShare*float64(j.limits.groupBytes)
}

// byLowerBound returns the task's files by the lower bound of their first key, or nil if the bounds do not tell where
// the rows lie.
func (j *job) byLowerBound() []*File {
	key := j.keys[0]
	unbounded := func(f *File) bool {
		b := f.Bounds
		return b.Nulls != 0 || b.Lower == nil || b.Upper == nil || !schema.Valid(key.Leaf.Type, b.Lower) || !schema.Valid(key.Leaf.Type, b.Upper)
	}
	// Bounds say nothing of NaNs, and writers differ on the sign of zero.
	if !key.Identity() || key.Order.Kind == sortkey.Float || slices.ContainsFunc(j.Files, unbounded) {
		return nil
	}
	compare := schema.Compare(key.Leaf.Type)
	return slices.SortedStableFunc(slices.Values(j.Files), func(a, b *File) int { return compare(a.Bounds.Lower, b.Bounds.Lower) })
}

// disjointSets divides the task's files so that the rows of each set all come before those of the next. If no file
// could be copied, it returns one set. In a table without a sort order, each file that can be copied is a set, and all
// others form the last.
func (j *job) disjointSets() (sets [][]*File) {
	whole := [][]*File{j.Files}
	if len(j.Runs) > 0 || !slices.ContainsFunc(j.Files, j.copyable) {
		return whole
	}
	if len(j.keys) == 0 {
		var rest []*File
		for _, f := range j.Files {
			if j.copyable(f) {
				sets = append(sets, []*File{f})
			} else {
				rest = append(rest, f)
			}
		}
		return append(sets, rest)
	}

	ranked := j.byLowerBound()
	if ranked == nil {
		return whole
	}
	key := j.keys[0]
	compare := schema.Compare(key.Leaf.Type)
	var upper schema.Value
	for _, f := range ranked {
		if upper == nil || compare(f.Bounds.Lower, upper) > 0 {
			sets = append(sets, nil)
		}
		if upper == nil || compare(f.Bounds.Upper, upper) > 0 {
			upper = f.Bounds.Upper
		}
		sets[len(sets)-1] = append(sets[len(sets)-1], f)
	}
	ages := map[*File]int{}
	for age, f := range j.Files {
		ages[f] = age
	}
	for _, set := range sets {
		slices.SortFunc(set, func(a, b *File) int { return ages[a] - ages[b] })
	}
	if key.Order.Descending {
		slices.Reverse(sets)
	}
	return sets
}

// tryCopy returns either the row groups of a set's only file, ready for the draft, or the files that
// have to be merged after all.
func (j *job) tryCopy(ctx context.Context, set []*File) (rest []*File, groups []*write.Group, err error) {
	if len(set) != 1 || len(j.Runs) > 0 || !j.copyable(set[0]) {
		return set, nil, nil
	}
	piece, err := fetchPiece(ctx, j.Store, set[0], j.draft.Stash())
	if err != nil {
		return nil, nil, err
	}
	f := set[0].heldAs(piece.Reader())
	in, err := j.project(ctx, f, f.spooled())
	if err != nil {
		return nil, nil, err
	}
	if footer, columns := in.projection.Verbatim(); columns != nil && (len(j.keys) == 0 || in.ours) {
		if groups, err = j.draft.Adopt(piece, footer, columns); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	if len(groups) == 0 {
		return []*File{f}, nil, nil
	}
	j.advance(f.Size)
	return nil, groups, nil
}
