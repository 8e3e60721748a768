package merge

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
)

// Lanes encode rows that need no sorting as they come, one lane for each of a few partitions. The rows are moved while
// they are in the processor's cache, and only their finished pages spill.
//
// A lane is open while its last row group takes rows. Once it is parked, it can only be finished or become a run.
type Lanes struct {
	merger *Merger
	budget *budget.Budget
	// shared has the stash of all lanes, and no rows.
	shared *write.Draft
	open   []*Lane
	// groupBytes is the size at which a row group ends, such that whole row groups fill a file.
	groupBytes int64
	// records is the memory that the parked lanes still take.
	records int64
}

// Lane is the rows of one partition that Lanes have taken.
type Lane struct {
	// Rows are those of the buffer that the next Feed adds.
	Rows []column.Row

	draft *write.Draft
	// group is nil between row groups.
	group  *write.OpenGroup
	parked bool
}

// NewLanes returns nil if the merger's files cannot be written without knowing their rows, or are too small to gain
// from it. The caller sets memory aside in b for pages in flight, and closes the lanes.
func (m *Merger) NewLanes(b *budget.Budget, memory int64) *Lanes {
	const leastGroup, largestPage = 1 << 20, 256 << 10
	if len(m.keys) > 0 || m.limits.fileRows != math.MaxInt64 || m.tableFiles.BloomBytes > 0 || m.limits.groupBytes < leastGroup {
		return nil
	}
	options := *m.tableFiles
	options.PageBytes = min(options.PageBytes, largestPage)
	// The draft gets twice the memory, since it sets half aside for a stash that it will not use.
	l := &Lanes{merger: m, budget: b, shared: write.NewDraft(m.layout, &options, b, 2*memory)}
	l.shared.SpillAll()
	l.groupBytes = m.limits.fileBytes / ((m.limits.fileBytes-1)/m.limits.groupBytes + 1)
	return l
}

// Most is how many lanes may be open within memory. That leaves a third of it for dictionaries.
func (l *Lanes) Most(memory int64) int { return int(memory / 3 * 2 / l.shared.OpenMemory()) }

// Records is the memory that the lanes take even when all are parked.
func (l *Lanes) Records() int64 {
	memory := l.records
	for _, lane := range l.open {
		memory += lane.draft.Records()
	}
	return memory
}

// Held is the memory that parking all lanes frees.
func (l *Lanes) Held() (memory int64) {
	for _, g := range l.groups() {
		memory += g.Held()
	}
	return memory
}

func (l *Lanes) groups() (groups []*write.OpenGroup) {
	for _, lane := range l.open {
		if lane.group != nil {
			groups = append(groups, lane.group)
		}
	}
	return groups
}

// Add opens a lane.
func (l *Lanes) Add() *Lane {
	l.open = append(l.open, &Lane{draft: l.shared.Sibling()})
	return l.open[len(l.open)-1]
}

// Parked reports whether the lane takes no more rows.
func (lane *Lane) Parked() bool { return lane.parked }

// Feed adds the Rows of each open lane. It first parks lanes that have none, oldest first, if too many are open for
// memory. It reports false if the lanes exceed memory even without dictionaries. They have all the rows nonetheless.
func (l *Lanes) Feed(ctx context.Context, buffer *column.Buffer, memory int64) (fits bool, err error) {
	surplus := len(l.open) - l.Most(memory)
	err = l.park(func(lane *Lane) bool {
		idle := surplus > 0 && len(lane.Rows) == 0
		surplus -= column.One(idle)
		return idle
	})
	// Rows are taken in steps so small that neither a row group nor the dictionaries grow far beyond their limits in
	// one. The longest lanes go first, since the others can then reuse their choices of encoding.
	const steps = 24
	stepRows := int(float64(min(memory/steps, l.groupBytes/8))*float64(buffer.Len())/float64(buffer.Footprint()+1)) + 1
	waiting := slices.DeleteFunc(slices.Clone(l.open), func(lane *Lane) bool { return len(lane.Rows) == 0 })
	slices.SortStableFunc(waiting, func(a, b *Lane) int { return len(b.Rows) - len(a.Rows) })
	for len(waiting) > 0 && err == nil {
		var step []laneRows
		for left := stepRows; left > 0 && len(waiting) > 0; {
			lane := waiting[0]
			n := min(left, len(lane.Rows))
			step, lane.Rows, left = append(step, laneRows{lane, lane.Rows[:n]}), lane.Rows[n:], left-n
			if len(lane.Rows) == 0 {
				lane.Rows, waiting = nil, waiting[1:]
			}
		}
		if err = l.append(ctx, buffer, step); err == nil {
			if over := l.Held() - memory; over > 0 {
				write.Shed(l.groups(), over)
			}
		}
	}
	return err == nil && l.Held() <= memory, err
}

type laneRows struct {
	*Lane
	rows []column.Row
}

// append adds rows to their lanes, a column at a time, and ends the row groups that are full.
func (l *Lanes) append(ctx context.Context, buffer *column.Buffer, step []laneRows) error {
	for _, s := range step {
		if s.group == nil {
			s.group = s.draft.Open()
		}
	}
	var columns errs.Group
	columns.SetLimit(l.budget.Threads())
	for i, blocks := range buffer.Columns()[:len(l.merger.layout.Leaves)] {
		columns.Go(func() (err error) {
			for j := 0; j < len(step) && err == nil; j++ {
				err = step[j].group.Append(ctx, i, blocks, step[j].rows)
			}
			return err
		})
	}
	err := columns.Wait()
	for _, s := range step {
		if err == nil && (s.group.Size() >= l.groupBytes || s.group.Len() >= write.MostOpenRows/2) {
			err = s.endGroup(nil)
		}
	}
	return err
}

// endGroup closes the lane's row group, if it has one. It returns err unless that is nil.
func (lane *Lane) endGroup(err error) error {
	if g := lane.group; g != nil {
		lane.group, err = nil, g.Close(err)
	}
	return err
}

// Park parks all lanes.
func (l *Lanes) Park() error { return l.park(func(*Lane) bool { return true }) }

func (l *Lanes) park(which func(*Lane) bool) (err error) {
	l.open = slices.DeleteFunc(l.open, func(lane *Lane) bool {
		if lane.parked = which(lane); lane.parked {
			err = lane.endGroup(err)
			l.records += lane.draft.Records()
		}
		return lane.parked
	})
	return err
}

// Run returns the rows of a parked lane as a run, which lasts until the lanes are closed.
func (lane *Lane) Run() (sort.Run, error) {
	run, err := lane.draft.Run(lane.draft.Stash())
	return sort.Run{Run: run, Bytes: float64(run.Size())}, err
}

// Finish writes the rows of a lane as files. Different lanes may be finished concurrently, after the last Feed.
func (l *Lanes) Finish(ctx context.Context, b *budget.Budget, lane *Lane, out Output) error {
	if err := lane.endGroup(nil); err != nil {
		return err
	}
	return l.merger.finish(ctx, b, lane.draft, nil, out)
}

var errAbandoned = errors.New("the rows are not wanted")

// Close waits for the pages in flight, and frees all pages. It may be called again, and on nil.
func (l *Lanes) Close() {
	if l == nil {
		return
	}
	for _, lane := range l.open {
		_ = lane.endGroup(errAbandoned)
	}
	l.open = nil
	l.shared.Close()
}
