package scan

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	// leastShare is the memory without which another reader is not worth starting.
	leastShare = 16 << 20
	// A job's batches wait for their turn up to mostQueued bytes, or mostBatches of them.
	mostQueued  = 16 << 20
	mostBatches = 256
	// mostRunning bounds the jobs on small remote files, unless there are cores for more.
	mostRunning = 32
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
	share   int64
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
// there is no deadlock. Several small remote files go into one share. Jobs start as the consumer goes on, so one that
// stops early wastes little.
func inOrder(ctx context.Context, b *budget.Budget, splits iter.Seq2[Split, error], progress Progress, j job) Batches {
	// Twice the cores, since a reader also waits for storage.
	width := max(min(2*int64(b.Threads()), b.Limit()/2/leastShare), 1)
	share := b.Limit() / 2 / width
	first := b.Share(b.Limit() - (width-1)*share - queueLimit(share))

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
		hasRoom := func() bool {
			if len(window) == 0 {
				return true
			}
			waiting := share // the job to be started
			for _, r := range window[1:] {
				waiting += r.share
			}
			return waiting <= (width-1)*share
		}
		fill := func() {
			for int64(len(window)) < min(wanted, max(width, mostRunning)) && hasRoom() {
				s, err, ok := next()
				if !ok {
					return
				}
				r := &running{size: s.TotalSize, share: shareFor(s, share), batches: make(chan arrow.RecordBatch, mostBatches), turn: make(chan struct{})}
				r.queued = semaphore.NewWeighted(queueLimit(r.share))
				window = append(window, r)
				if err != nil {
					r.err = err
					close(r.batches)
					stop()
					return
				}
				workers.Go(func() error {
					r.work(ctx, func(out outlet) error { return j(ctx, s, out) }, first)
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
				r.queued.Release(r.weigh(batch))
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

// shareFor returns how much of a whole share a split gets. The time for a small remote file goes into round trips,
// so many are to be in flight. One that needs more than is guessed here has been fetched by the time it waits.
func shareFor(s Split, whole int64) int64 {
	const least, expansion = 2 << 20, 8
	for _, f := range s.Files {
		if _, local := store.LocalPath(f.Path); local || len(f.Deletes) > 0 {
			return whole
		}
	}
	return min(least+expansion*min(max(s.TotalSize, 0), whole), whole)
}

// queueLimit is the part of a share that is for batches that wait.
func queueLimit(share int64) int64 { return min(share/4, mostQueued) + 1 }

func (r *running) weigh(batch arrow.RecordBatch) int64 { return min(Size(batch), queueLimit(r.share)) }

// Size is the number of bytes in a batch's buffers.
func Size(batch arrow.RecordBatch) (n int64) {
	for _, column := range batch.Columns() {
		n += int64(column.Data().SizeInBytes())
	}
	return n
}

func (r *running) work(ctx context.Context, run func(outlet) error, first *budget.Budget) {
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
		if total > r.share-queueLimit(r.share) {
			select {
			case <-r.turn:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	r.err = run(outlet{grow: grow, emit: func(batch arrow.RecordBatch) bool {
		if r.queued.Acquire(ctx, r.weigh(batch)) != nil {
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
