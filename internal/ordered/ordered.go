// Package ordered runs tasks side by side, and delivers their results as if they had run one after another.
//
// A task emits any number of results. Those of the oldest task go to the consumer as they come, and a later task runs
// only a few results ahead before it waits for its turn. So memory is bounded, and the oldest task waits for nothing but
// the consumer. The first error in that order ends the results. A task's panic is its error.
package ordered

import (
	"context"
	"iter"
	"sync"

	"github.com/nilas-io/nilas/internal/errs"
)

// Task is a piece of work. emit fails once the pool's context has ended, and the task should then return that error.
type Task[T any] func(emit func(T) error) error

// Limits bound how far the work gets ahead of the consumer.
type Limits struct {
	// Tasks is how many tasks may be under way, the one that is being consumed included.
	Tasks int
	// Results is how many results of each task may wait.
	Results int
}

// Pool is a series of tasks. One goroutine calls Go and then Close, and the same or another reads Results and calls Stop.
type Pool[T any] struct {
	ctx     context.Context
	cancel  context.CancelFunc
	results int
	queue   chan *output[T]
	running sync.WaitGroup
	// closing is set before queue is closed.
	closing error
}

// output is what one task emits. err is set before results is closed.
type output[T any] struct {
	results chan T
	err     error
}

// New returns an empty pool, and a context for its tasks that ends at Stop.
func New[T any](ctx context.Context, limits Limits) (*Pool[T], context.Context) {
	p := &Pool[T]{results: limits.Results, queue: make(chan *output[T], max(limits.Tasks-1, 0))}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p, p.ctx
}

// Go starts a task as soon as there is room for it. If the pool's context ends first, the task is never called.
func (p *Pool[T]) Go(task Task[T]) error {
	out := &output[T]{results: make(chan T, p.results)}
	if err := send(p.ctx, p.queue, out); err != nil {
		return err
	}
	p.running.Go(func() {
		defer close(out.results)
		out.err = errs.Catch(func() error {
			return task(func(result T) error { return send(p.ctx, out.results, result) })
		})
	})
	return nil
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close says that no task follows. If err is not nil, Results ends with it after the results of all tasks.
func (p *Pool[T]) Close(err error) {
	p.closing = err
	close(p.queue)
}

// Results yields what the tasks emit, in order, and ends after an error. It can be read once.
func (p *Pool[T]) Results() iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		for out := range p.queue {
			for result := range out.results {
				if !yield(result, nil) {
					return
				}
			}
			if out.err != nil {
				yield(none, out.err)
				return
			}
		}
		if p.closing != nil {
			yield(none, p.closing)
		}
	}
}

// Stop ends the pool's context, and waits for its tasks.
func (p *Pool[T]) Stop() {
	p.cancel()
	p.running.Wait()
}

// Run yields the results of the tasks that produce starts, and then produce's error if it has one. produce runs on a
// goroutine of its own. All goroutines have ended when the loop over the results does.
func Run[T any](ctx context.Context, limits Limits, produce func(ctx context.Context, start func(Task[T]) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		p, ctx := New[T](ctx, limits)
		defer p.Stop()
		p.running.Go(func() { p.Close(errs.Catch(func() error { return produce(ctx, p.Go) })) })
		p.Results()(yield)
	}
}

// Map returns the result of f for each item, with up to limit calls at once. Unlike in a Pool, the call that fails
// soonest cancels the others and gives the error, and a panic is not turned into an error.
func Map[T, R any](ctx context.Context, limit int, items []T, f func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	running, ctx := errs.NewGroup(ctx)
	running.SetLimit(limit)
	for i, item := range items {
		running.Go(func() (err error) {
			results[i], err = f(ctx, item)
			return err
		})
	}
	return results, running.Wait()
}
