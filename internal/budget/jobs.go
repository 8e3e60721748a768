package budget

import (
	"context"
	"errors"

	"github.com/nilas-io/nilas/internal/errs"
)

// Try runs job in a part of n bytes, once Await gives one. If that proves too small, it runs the job again with all of b.
func (b *Budget) Try(ctx context.Context, n int64, job func(*Budget) error) error {
	for ; ; n = b.limit {
		part, err := b.Await(ctx, n, "a job")
		if err == nil {
			err = job(part)
		}
		if part.Close(); n == b.limit || !errors.Is(err, errs.ErrBudget) {
			return err
		}
	}
}

// SideBySide runs one job for each element of needs, which is the memory that the job should get. The jobs start in
// order, each as soon as its share is free. A single job gets the whole budget. A job that fails with errs.ErrBudget on
// less than the whole budget runs again at the end, with all of it. Any other error stops the jobs.
func (b *Budget) SideBySide(ctx context.Context, needs []int64, run func(ctx context.Context, job int, share *Budget) error) error {
	const what = "a job"
	cramped := make([]bool, len(needs))
	jobs, running := errs.NewGroup(ctx)
	// Small jobs wait for the disk or the network more than they compute.
	jobs.SetLimit(4 * b.Threads())
	var stopped error
	for i, memory := range needs {
		if memory = min(memory, b.limit); len(needs) == 1 {
			memory = b.limit
		}
		var share *Budget
		if share, stopped = b.Await(running, memory, what); stopped != nil {
			break
		}
		jobs.Go(func() error {
			defer share.Close()
			err := running.Err()
			if err == nil {
				err = run(running, i, share)
			}
			if cramped[i] = errors.Is(err, errs.ErrBudget) && memory < b.limit; cramped[i] {
				return nil
			}
			return err
		})
	}
	err := jobs.Wait()
	if err == nil {
		err = stopped
	}
	for i := 0; i < len(needs) && err == nil; i++ {
		if !cramped[i] {
			continue
		}
		var all *Budget
		if all, err = b.Await(ctx, b.limit, what); err == nil {
			err = run(ctx, i, all)
			all.Close()
		}
	}
	return err
}
