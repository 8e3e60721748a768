package scan

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
)

const (
	// leastShare is the memory without which another reader is not worth starting.
	leastShare = 16 << 20
	// A job's batches wait for their turn up to mostQueued bytes, or mostBatches of them.
	mostQueued  = 16 << 20
	mostBatches = 256
)

// outlet is a reader's link to whoever runs it.
type outlet struct {
	// emit passes a batch on, and reports false if no more are wanted.
	emit func(arrow.RecordBatch) bool
	// grow, if not nil, is called before the memory that the reader holds rises to total.
	grow func(total int64) error
}

// job is the work to do on each split.
type job func(ctx context.Context, s Split, out outlet) error

// running is a job that has been started.
type running struct {
	size    int64
	batches chan arrow.RecordBatch
	queued  *semaphore.Weighted
	// turn is closed when all earlier jobs have been consumed.
	turn chan struct{}
	// err is set before batches is closed.
	err error
}

// inOrder runs a job on several splits at once and yields their batches as if they ran one after another.
//
// Half the budget is shared out equally. A job that needs more than its share waits for its turn and
// may then use the other half as well. The job whose turn it is waits for nothing but the consumer, so
// there is no deadlock. Jobs start as the consumer goes on, so one that stops early wastes little.
func inOrder(ctx context.Context, b *budget.Budget, splits iter.Seq2[Split, error], progress Progress, j job) Batches {
	// Twice the cores, since a reader also waits for storage.
	width := max(min(2*int64(b.Threads()), b.Limit()/2/leastShare), 1)
	share := b.Limit() / 2 / width
	queueLimit := min(share/4, mostQueued) + 1
	first := b.Share(b.Limit() - (width-1)*share - queueLimit)

	return batches(func(emit func(arrow.RecordBatch) bool) error {
		ctx, cancel := context.WithCancel(ctx)
		var workers errgroup.Group
		defer func() {
			cancel()
			_ = workers.Wait() // Their errors travel with their batches.
		}()
		next, stop := iter.Pull2(splits)
		defer stop()

		var window []*running
		wanted, done := int64(1), int64(0)
		fill := func() {
			for int64(len(window)) < min(wanted, width) {
				s, err, ok := next()
				if !ok {
					return
				}
				r := &running{size: s.TotalSize, batches: make(chan arrow.RecordBatch, mostBatches), queued: semaphore.NewWeighted(queueLimit), turn: make(chan struct{})}
				window = append(window, r)
				if err != nil {
					r.err = err
					close(r.batches)
					stop()
					return
				}
				workers.Go(func() error {
					r.work(ctx, func(out outlet) error { return j(ctx, s, out) }, share-queueLimit, queueLimit, first)
					return nil
				})
			}
		}
		for fill(); len(window) > 0; fill() {
			r := window[0]
			close(r.turn)
			for batch := range r.batches {
				if !emit(batch) {
					return nil
				}
				r.queued.Release(weigh(batch, queueLimit))
				wanted++
				fill()
			}
			if r.err != nil {
				return r.err
			}
			if done += r.size; progress != nil {
				progress(done)
			}
			window, wanted = window[1:], wanted+1
		}
		return ctx.Err()
	})
}

func weigh(batch arrow.RecordBatch, most int64) int64 { return min(Size(batch), most) }

// Size is the number of bytes in a batch's buffers.
func Size(batch arrow.RecordBatch) (n int64) {
	for _, column := range batch.Columns() {
		n += int64(column.Data().SizeInBytes())
	}
	return n
}

func (r *running) work(ctx context.Context, run func(outlet) error, share, queueLimit int64, first *budget.Budget) {
	defer close(r.batches)
	defer func() {
		if p := recover(); p != nil {
			r.err = fmt.Errorf("internal error while reading: %v", p)
		}
	}()
	grow := func(total int64) error {
		if total > first.Limit() {
			return first.TooSmall("reading one row group with its deletes", total)
		}
		if total > share {
			select {
			case <-r.turn:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	r.err = run(outlet{grow: grow, emit: func(batch arrow.RecordBatch) bool {
		if r.queued.Acquire(ctx, weigh(batch, queueLimit)) != nil {
			return false
		}
		select {
		case r.batches <- batch:
			return true
		case <-ctx.Done():
			return false
		}
	}})
	if r.err == nil {
		// A job that was told to stop must not pass for a finished one.
		r.err = ctx.Err()
	}
}
