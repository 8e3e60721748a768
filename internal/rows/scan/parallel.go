package scan

import (
	"cmp"
	"context"
	"iter"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/ordered"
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
	// reserved is the part of the budget that other readers and waiting batches may hold.
	reserved int64
	// busy, if not nil, reports whether there are readers at work for all cores.
	busy func() bool
}

// job is the work to do on each split.
type job func(ctx context.Context, s Split, out outlet) error

// running is a job that has been started.
type running struct {
	size   int64
	share  int64
	queued *semaphore.Weighted
	// turn is closed when all earlier jobs have been consumed.
	turn chan struct{}
	// idle is shared by all jobs. It is the number of cores less the number of jobs that are working and not waiting.
	idle *atomic.Int64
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
	reserved := (width-1)*share + queueLimit(share)

	return batches(func(emit func(arrow.RecordBatch) bool) error {
		// The window never outgrows the pool's queue, so starting a job does not wait. A nil batch ends a job.
		most := max(width, mostRunning)
		pool, ctx := ordered.New[arrow.RecordBatch](ctx, ordered.Limits{Tasks: int(most) + 1, Results: mostBatches})
		defer pool.Stop()
		next, stop := iter.Pull2(splits)
		defer stop()

		idle := new(atomic.Int64)
		idle.Store(int64(b.Threads()))
		var window []*running
		wanted, done, closed := int64(1), int64(0), false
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
			for !closed && int64(len(window)) < min(wanted, most) && hasRoom() {
				s, err, ok := next()
				if ok && err == nil {
					r := &running{size: s.TotalSize, share: shareFor(s, share), turn: make(chan struct{}), idle: idle}
					r.queued = semaphore.NewWeighted(queueLimit(r.share))
					if window = append(window, r); len(window) == 1 {
						close(r.turn)
					}
					err = pool.Go(func(emit func(arrow.RecordBatch) error) error {
						return r.work(ctx, func(out outlet) error { return j(ctx, s, out) }, reserved, emit)
					})
				}
				if closed = !ok || err != nil; closed {
					pool.Close(err)
				}
			}
		}
		fill()
		for batch, err := range pool.Results() {
			switch {
			case err != nil:
				return err
			case batch == nil:
				if done += window[0].size; progress != nil {
					progress(done)
				}
				if window = window[1:]; len(window) > 0 {
					close(window[0].turn)
				}
			case !emit(batch):
				return nil
			default:
				window[0].queued.Release(window[0].weigh(batch))
			}
			wanted++
			fill()
		}
		return ctx.Err()
	})
}

// shareFor returns how much of a whole share a split gets. Small remote files get less, so that many can be in flight,
// since their time goes into round trips. If one needs more than this guess, it waits only after it was fetched.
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

// growStack makes a new goroutine's stack as large as reading a file needs. Growing it step by step would copy a deep
// stack each time, which is a twentieth of the time for a small file.
//
//go:noinline
func growStack(i int) byte {
	var frame [24 << 10]byte
	frame[i] = 1
	return frame[len(frame)-1-i]
}

func (r *running) work(ctx context.Context, run func(outlet) error, reserved int64, emit func(arrow.RecordBatch) error) error {
	growStack(0)
	r.idle.Add(-1)
	defer r.idle.Add(1)
	grow := func(total int64) error {
		if total > r.share-queueLimit(r.share) {
			r.idle.Add(1)
			defer r.idle.Add(-1)
			select {
			case <-r.turn:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	busy := func() bool { return r.idle.Load() <= 0 }
	err := run(outlet{reserved: reserved, grow: grow, busy: busy, emit: func(batch arrow.RecordBatch) bool {
		r.idle.Add(1)
		defer r.idle.Add(-1)
		return r.queued.Acquire(ctx, r.weigh(batch)) == nil && emit(batch) == nil
	}})
	// A job that was told to stop must not pass for a finished one.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return emit(nil)
}
