package commit

import (
	"context"
	"slices"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// Series commits several appends at once, each as a snapshot on top of the one before. Each attempt calls plan, which
// returns the appends for the table's current version. The table's branch and the branch named by follower both move
// straight to the last snapshot. The result names that snapshot, and counts the files of all the appends.
func Series(ctx context.Context, planned *catalog.Table, follower string, plan func(context.Context, *catalog.Table) ([]Change, error)) (*Result, error) {
	type step struct {
		*producer
		*drafter
	}
	var (
		steps    []step
		total    *Result
		restarts Restarts
	)
	ctx = new(manifest.Cache).Context(ctx)
	committed, err := Metadata(ctx, planned, func(current *catalog.Table) ([]metadata.Update, error) {
		total = &Result{Parent: current.Metadata.CurrentSnapshot()}
		for _, s := range steps {
			s.snapshot = nil
		}
		changes, err := plan(ctx, current)
		if err != nil {
			return nil, restarts.judgeManifests(ctx, current, err)
		}
		var all []metadata.Update
		staged := *current
		for i, change := range changes {
			if i == len(steps) {
				steps = append(steps, step{newProducer(planned), &drafter{planned: planned}})
			}
			s := steps[i]
			updates, err := s.propose(ctx, &staged, s.builder(ctx, change))
			if err == nil {
				staged.Metadata, err = staged.Metadata.Apply(updates, "")
			}
			if err != nil {
				return nil, restarts.judgeManifests(ctx, current, err)
			}
			s.hits = map[string]*manifest.Hit{} // Kept hits save an append no work, and take memory for each manifest.
			if total.Added.Merge(s.result.Added); s.snapshot != nil {
				total.Snapshot = s.snapshot
			}
			// The snapshot log must not name a snapshot that no reader ever saw as the current one.
			all = append(all, slices.DeleteFunc(updates, func(u metadata.Update) bool { _, moves := u.(metadata.SetRef); return moves })...)
		}
		if m, last := current.Metadata, total.Snapshot; last != nil {
			all = append(all, m.MoveBranch(m.Branch(), last.SnapshotID), m.MoveBranch(follower, last.SnapshotID))
		}
		return all, nil
	})
	for _, s := range steps {
		s.cleanUp(ctx, committed, err)
	}
	if err != nil {
		return nil, err
	}
	total.Table = committed
	return total, nil
}
