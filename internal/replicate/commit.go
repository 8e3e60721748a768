package replicate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/load"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
)

// leastShare is the memory below which fewer tables are loaded at a time.
const leastShare = 32 << 20

// sideBySide returns how many of some loads run at once. Small commits wait for storage more than they compute.
func (r *run) sideBySide(loads int) int {
	return max(1, min(loads, 4*r.work.Threads(), int(r.work.Limit()/leastShare)))
}

// share returns the memory of each of some loads. It is at most half of the work budget, so that a visit by
// maintenance, which takes one share, does not hold up commits.
func (r *run) share(loads int) int64 { return r.work.Limit() / int64(max(2, r.sideBySide(loads))) }

// commit loads the segments of a round. One table's failure does not keep the rest from their commits.
func (r *run) commit(ctx context.Context, round *round) error {
	for _, s := range round.first {
		if err := r.load(ctx, s, r.share(1)); err != nil {
			return err
		}
	}
	for _, c := range round.counts {
		r.unstored[c.table] = c.counts
	}
	if err := r.storeCounts(ctx); err != nil {
		return err
	}
	failures := make([]error, len(round.rest))
	var loads errgroup.Group
	loads.SetLimit(r.sideBySide(len(round.rest)))
	for i, s := range round.rest {
		loads.Go(func() error {
			failures[i] = errs.Catch(func() error { return r.load(ctx, s, r.share(len(round.rest))) })
			return nil
		})
	}
	_ = loads.Wait() // The failures are kept apart.
	if failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) == 0 {
		return r.storeCounts(ctx) // The round may have created a table that was missing before.
	}
	gravest := failures[max(0, slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, errs.ErrCommitUnknown) }))]
	if len(failures) > 1 && ctx.Err() == nil {
		return fmt.Errorf("%d tables failed, among them %w", len(failures), gravest)
	}
	return gravest
}

func (r *run) load(ctx context.Context, s segment, memory int64) error {
	t := s.table
	if t.meter == nil {
		t.measured, t.meter = store.Measure(ctx)
	}
	if s.kept != "" {
		t.job.Stores = iceberg.Properties{props.EarlyTruncatesKey: s.kept}
	}
	err := r.work.Try(ctx, memory, func(share *budget.Budget) error {
		return errs.Catch(func() error { return t.job.Messages(t.measured, s.messages, share) })
	})
	if err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}
	r.dealer.mutex.Lock()
	defer r.dealer.mutex.Unlock()
	t.lag.settle()
	r.dealer.release(t)
	return nil
}

func (r *run) committed(t *table, res load.Result, cost load.Cost) {
	r.telling.Lock()
	defer r.telling.Unlock()
	// The tables share their spill files, so each commit counts what has spilled since any other.
	spilled := r.work.Spilled()
	cost.Spilled, r.spilled, r.commits = spilled-r.spilled, spilled, r.commits+1
	t.cost.Time, t.cost.Spilled = t.cost.Time+cost.Time, t.cost.Spilled+cost.Spilled
	r.Committed(t.name, res, cost)
	r.upkeep.note(t.name)
}
