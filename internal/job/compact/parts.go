package compact

import (
	"fmt"
	"iter"
	"math"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
)

// inputMemory is the budget that one input file stands for. Its descriptions take about 2 KiB while it is rewritten and
// committed. Those are small objects, which no budget grants, and may add up to a quarter of the budget's size.
const inputMemory = 4 * 2 << 10

// maxInputs is how many files one group, and one commit, may have.
func maxInputs(b *budget.Budget) int {
	const least = 1024
	return int(max(b.Limit()/inputMemory, least))
}

// Parts divides a plan into plans of whole groups, each of which ends with the group that takes it to so many bytes.
// If the plan's commit gives the rows their ids, there is only the first part: plan again after it.
func (p *Plan) Parts(bytes int64) iter.Seq[*Plan] {
	return func(yield func(*Plan) bool) {
		for from, to := range p.stretches(bytes) {
			part := *p
			part.ID = uuid.NewString() // a commit knows its tasks by their positions in a plan
			if part.Groups = p.Groups[from:to]; !yield(&part) || p.GivesRowIDs() {
				return
			}
		}
	}
}

// stretches yields ranges of groups that one commit has room for, none longer than it takes to reach so many bytes.
func (p *Plan) stretches(bytes int64) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from := 0; from < len(p.Groups); {
			to, sum, inputs := from+1, p.Groups[from].Bytes, p.Groups[from].Inputs
			for ; to < len(p.Groups) && sum < bytes && inputs+p.Groups[to].Inputs <= p.maxInputs; to++ {
				sum, inputs = sum+p.Groups[to].Bytes, inputs+p.Groups[to].Inputs
			}
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}

// commits yields the ranges of groups that Run commits separately, because one commit has memory for only maxInputs
// files.
func (p *Plan) commits() iter.Seq2[int, int] { return p.stretches(math.MaxInt64) }

// GivesRowIDs reports whether the plan's commit is the first since an upgrade to format version 3. That gives every
// row an id, so outputs that were left for a second commit would conflict with the first.
func (p *Plan) GivesRowIDs() bool {
	return p.table.Metadata.Version() >= 3 && p.table.Snapshot != nil && p.table.Snapshot.FirstRowID == nil
}

// checkRoom fails if the plan must be one commit, and is too large for that.
func (p *Plan) checkRoom(b *budget.Budget) error {
	if n := p.Inputs(); p.GivesRowIDs() && n > p.maxInputs {
		return errs.Errorf("%w, or rewrite less this once ({CompactOptions.MaxBytes})",
			b.TooSmall(fmt.Sprintf("committing %d files at once, as the first commit after an upgrade to format version 3 has to,", n), int64(n)*inputMemory))
	}
	return nil
}
