package compact

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// Outcome is what a run committed.
type Outcome struct {
	// Commits is empty if nothing was.
	Commits []*commit.Result
	// Groups counts those that were committed.
	Groups            int
	Decoded, Restarts int
}

// maxCommits is how many steps a run with partial progress takes, unless some fail.
const maxCommits = 10

// finished is a group whose task has ended.
type finished struct {
	*Group
	Result
	err error
}

// Run rewrites the plan's groups and commits them as one snapshot. With partial progress it commits in
// steps and goes on past a group that fails; then it may return both an error and commits. progress hears
// of the bytes read so far, and of those to read.
func (p *Plan) Run(ctx context.Context, b *budget.Budget, partial bool, progress func(done, total int64)) (out Outcome, err error) {
	if err := p.table.Writable(); err != nil {
		return out, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	results := make(chan finished)
	var tasks errgroup.Group
	tasks.Go(func() error {
		defer close(results)
		p.runTasks(running, b, p.meter(progress), results)
		return nil
	})

	step := len(p.Groups)
	if partial {
		step = (step + maxCommits - 1) / maxCommits
	}
	var (
		pending  []finished
		failures []error
	)
	flush := func() {
		failures, pending = append(failures, p.commitStep(ctx, pending, partial, &out)...), nil
	}
	for f := range results {
		out.Decoded, out.Restarts = out.Decoded+f.Decoded, out.Restarts+f.Restarts
		if f.err != nil {
			failures = append(failures, f.err)
		} else if pending = append(pending, f); len(pending) == step && running.Err() == nil {
			flush()
		}
		if len(failures) > 0 && (!partial || errors.Is(failures[len(failures)-1], errs.ErrCommitUnknown)) {
			stop()
		}
	}
	_ = tasks.Wait() // its errors came with the results
	if running.Err() == nil {
		flush()
	}
	for _, f := range pending {
		_ = write.Discard(ctx, p.table.Store, f.Files, nil)
	}
	return out, p.failure(ctx, failures, out)
}

// failure picks the error to report: an unknown outcome above all, else the first.
func (p *Plan) failure(ctx context.Context, failures []error, out Outcome) error {
	if out.Groups == len(p.Groups) {
		return nil
	}
	failures = append(failures, ctx.Err())
	err := failures[max(0, slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, errs.ErrCommitUnknown) }))]
	if out.Groups == 0 {
		return err
	}
	return errs.Mark(errs.ErrPartlyDone, "%d of %d groups of files were compacted and stay so: %w", out.Groups, len(p.Groups), err)
}

// meter adds up the progress of all tasks.
func (p *Plan) meter(progress func(done, total int64)) func(read, more int64) {
	var (
		mu          sync.Mutex
		done, total int64
	)
	for _, g := range p.Groups {
		total += g.Bytes
	}
	return func(read, more int64) {
		mu.Lock()
		defer mu.Unlock()
		done, total = done+read, total+more
		progress(min(done, total), total)
	}
}

// runTasks runs small groups side by side, as far as memory allows. A large one keeps every core busy alone.
func (p *Plan) runTasks(ctx context.Context, b *budget.Budget, progress func(read, more int64), results chan<- finished) {
	const (
		leastMemory = 32 << 20
		// Decoded rows take several times the space of their files.
		expansion = 16
	)
	run := func(g *Group, memory int64) finished {
		f := finished{Group: g}
		task, err := p.task(g)
		if f.err = err; err == nil {
			f.Result, f.err = task.Run(ctx, p.table.Store, b.Share(memory), progress)
		}
		return f
	}
	// A group that its share proves too small for waits until it can have all the memory.
	cramped := make([]bool, len(p.Groups))
	var tasks errgroup.Group
	tasks.SetLimit(4 * b.Threads())
	for i := range p.Groups {
		memory := min(leastMemory+expansion*p.Groups[i].Bytes, b.Limit())
		if len(p.Groups) == 1 {
			memory = b.Limit()
		}
		if b.Acquire(ctx, memory, "a compaction") != nil {
			break
		}
		tasks.Go(func() error {
			f := run(&p.Groups[i], memory)
			b.Release(memory)
			if cramped[i] = errors.Is(f.err, errs.ErrBudget) && memory < b.Limit(); !cramped[i] {
				results <- f
			}
			return nil
		})
	}
	_ = tasks.Wait() // none returns an error
	for i := range p.Groups {
		if cramped[i] && ctx.Err() == nil {
			f := run(&p.Groups[i], b.Limit())
			f.Restarts++
			results <- f
		}
	}
}

// commitStep commits groups together or, if they conflict and may be parted, one by one. It deletes the
// outputs of those that are sure not to be in the table.
func (p *Plan) commitStep(ctx context.Context, groups []finished, partial bool, out *Outcome) (failures []error) {
	if len(groups) == 0 {
		return nil
	}
	change := commit.Change{Operation: commit.Replace}
	for _, g := range groups {
		change.Added = append(change.Added, g.Files...)
		for _, f := range g.files {
			removed := f.DataFile
			removed.Columns = nil
			change.Removed = append(change.Removed, removed)
		}
	}
	change.Prepare = p.checkLineage
	result, err := commit.Snapshot(ctx, p.table.Table, change)
	switch {
	case err == nil:
		out.Commits, out.Groups = append(out.Commits, result), out.Groups+len(groups)
	case errors.Is(err, errs.ErrCommitUnknown):
		failures = []error{err}
	case errors.Is(err, errs.ErrConflict) && partial && len(groups) > 1:
		for i := range groups {
			failures = append(failures, p.commitStep(ctx, groups[i:i+1], partial, out)...)
		}
	default:
		failures = []error{write.Discard(ctx, p.table.Store, change.Added, err)}
	}
	return failures
}

// checkLineage guards the first commit after an upgrade to format version 3, which gives every row an id.
// Outputs that were written without ids must not replace rows that have been given some since.
func (p *Plan) checkLineage(_ context.Context, current *catalog.Table, change *commit.Change) error {
	if current.Metadata.Version() >= 3 && current.Metadata.NextRowID() != p.table.Metadata.NextRowID() &&
		slices.ContainsFunc(change.Removed, func(f schema.DataFile) bool { return f.FirstRowID == nil }) {
		return fmt.Errorf("%w: the rows of %s were given ids while they were being compacted", errs.ErrConflict, current.Name)
	}
	return nil
}
