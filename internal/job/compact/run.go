package compact

import (
	"cmp"
	"context"
	"errors"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/write"
)

// maxCommits is how many steps a run with partial progress takes, unless some fail.
const maxCommits = 10

// finished is a task that has ended.
type finished struct {
	*Result
	err error
}

// Run rewrites the plan's groups and commits them as one snapshot, or as several if they have more files than one
// commit has memory for. With partial progress it commits in steps and goes on past a group that fails. It may return
// both an error and commits. progress hears of the bytes read so far, and of those to read.
func (p *Plan) Run(ctx context.Context, b *budget.Budget, partial bool, progress func(done, total int64)) (Outcome, error) {
	if err := cmp.Or(p.table.Writable(), p.checkRoom(b)); err != nil {
		return Outcome{}, err
	}
	ctx = p.manifests.Context(ctx)
	maps, b, release := newRowMaps(b)
	defer release()
	var total int64
	for _, g := range p.Groups {
		total += g.Bytes
	}
	step := len(p.Groups)
	if partial && !p.GivesRowIDs() {
		step = (step + maxCommits - 1) / maxCommits
	}
	c := &committer{table: p.table.Table, budget: b, CommitOptions: CommitOptions{Partial: partial}, local: true, maps: maps}
	read := merge.SumProgress(total, progress)
	for from, to := range p.commits() {
		if !p.runGroups(ctx, c, from, to, step, read) {
			break
		}
	}
	return c.Outcome, c.failure(ctx, len(p.Groups))
}

// runGroups rewrites a range of groups, and commits after every step of them and after the last. It reports whether
// to go on.
func (p *Plan) runGroups(ctx context.Context, c *committer, from, to, step int, progress func(read, more int64)) bool {
	running, stop := context.WithCancel(ctx)
	defer stop()
	// The channel has room for every result. A commit may wait for the tasks' memory, so a task must never wait for a
	// commit.
	results := make(chan finished, to-from)
	var tasks errs.Group
	tasks.Go(func() error {
		defer close(results)
		p.runTasks(running, from, to, c.budget, c.maps, progress, results)
		return nil
	})
	var pending []*Result
	for f := range results {
		if f.err != nil {
			c.failures = append(c.failures, f.err)
		} else {
			c.Decoded, c.Restarts = c.Decoded+f.Decoded, c.Restarts+f.Restarts
			if pending = append(pending, f.Result); len(pending) == step && running.Err() == nil {
				c.commit(ctx, pending)
				pending = nil
			}
		}
		if c.stopped() {
			stop()
		}
	}
	// The tasks' errors came with the results, so this is a panic.
	if err := tasks.Wait(); err != nil {
		c.failures = append(c.failures, err)
		stop()
	}
	if running.Err() == nil {
		c.commit(ctx, pending)
		pending = nil
	}
	for _, r := range pending {
		_ = write.Discard(ctx, p.table.Store, r.Outputs, nil)
	}
	return ctx.Err() == nil && !c.stopped()
}

// runTasks runs small groups side by side, as far as memory allows. A large one keeps every core busy alone.
func (p *Plan) runTasks(ctx context.Context, from, to int, b *budget.Budget, maps *budget.Stash, progress func(read, more int64), results chan<- finished) {
	needs, restarts := make([]int64, to-from), make([]int, to-from)
	for id, g := range p.Groups[from:to] {
		needs[id] = merge.Need(g.Bytes)
	}
	// Failures are sent with the results, so SideBySide can return only the context's error, which the caller checks.
	_ = b.SideBySide(ctx, needs, func(ctx context.Context, id int, share *budget.Budget) error {
		var result *Result
		err := errs.Catch(func() error {
			task, err := p.Task(from + id)
			if err == nil {
				result, err = task.rewrite(ctx, p.table.Store, share, maps, progress)
			}
			return err
		})
		if errors.Is(err, errs.ErrBudget) && share.Limit() < b.Limit() {
			restarts[id]++
			return err
		}
		if err == nil {
			result.Restarts += restarts[id]
		}
		results <- finished{result, err}
		return nil
	})
}
