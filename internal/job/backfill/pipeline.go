package backfill

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/rows/refill"
)

const (
	// A step ends once it has stepFiles files, or stepPatches files whose patches have to be kept until the commit.
	stepFiles, stepPatches = 10_000, 64
	// lastChance bounds the commit of the finished files after the run was interrupted.
	lastChance = 30 * time.Second
)

// producer emits the batches of the files' patches, in the order of the files. A nil batch only says that the files
// before that one are complete.
type producer func(ctx context.Context, b *budget.Budget, emit func(file int, batch arrow.RecordBatch) error) error

// flow runs the three stages side by side: one goroutine gathers each file's patch, several fill files, and this one
// commits them in order. So what is done is always the first so many files.
func (r *run) flow(ctx context.Context, produce producer) error {
	b := r.Budget.Split(r.Budget.Limit())
	defer b.Close()
	limit := b.Limit()
	producing := limit / 3
	if r.Function == nil {
		producing = limit / 6
	}
	r.committing, r.rowMaps = b.Split(limit/6), b.Stash(0)
	defer r.rowMaps.Close()
	filling := limit - producing - r.committing.Limit()
	width := refill.Width(filling, r.Budget.Threads())
	r.shares = make(chan *budget.Budget, width)
	for range width {
		r.shares <- b.Split(filling / width)
	}

	forProducer := b.Rest()

	// Every file that was started has to come out of the pool, to be committed or discarded. So the pool is never
	// cancelled, only the work in it is, and a file carries its own error.
	running, stop := context.WithCancel(ctx)
	fillAll := func(_ context.Context, start func(ordered.Task[*work]) error) error {
		return r.gather(running, produce, forProducer, func(w *work) {
			_ = start(func(filled func(*work) error) error {
				if w.patch != nil {
					if w.err = r.fillInTurn(running, w); !r.fragile(w) {
						w.patch.close()
					}
				}
				return filled(w)
			})
		})
	}
	finished := make(chan *work)
	var gathering errs.Group
	gathering.Go(func() error {
		defer close(finished)
		for w, err := range ordered.Run(context.WithoutCancel(ctx), ordered.Limits{Tasks: int(width) + 1, Results: 1}, fillAll) {
			if err != nil {
				return err
			}
			finished <- w
		}
		return nil
	})
	step, err := r.commitAll(ctx, finished)
	stop()
	for w := range finished {
		r.discard(ctx, w)
		w.patch.close()
	}
	err = cmp.Or(err, gathering.Wait())
	return r.settle(ctx, step, err)
}

// gather collects patches, and passes each file on once its patch is complete. The first batch begins the run.
func (r *run) gather(ctx context.Context, produce producer, b *budget.Budget, pass func(*work)) error {
	var (
		next    int
		current *patch
		names   refill.Names
	)
	defer func() { current.close() }()
	passUpTo := func(file int) error {
		for ; next < file && ctx.Err() == nil; next++ {
			pass(&work{file: r.files[next], number: next, name: names.Next(r.files[next].File.Path), patch: current})
			current = nil
		}
		return ctx.Err()
	}
	err := produce(ctx, b, func(file int, batch arrow.RecordBatch) error {
		if !r.begun && batch == nil {
			return nil
		}
		if !r.begun {
			if err := r.begin(ctx); err != nil {
				return err
			}
		}
		if err := passUpTo(file); err != nil || batch == nil {
			return err
		}
		if current == nil {
			current = newPatch(b)
		}
		r.report(file, longs(batch.Column(0))[batch.NumRows()-1])
		return current.add(batch)
	})
	if err != nil || !r.begun {
		return err
	}
	return passUpTo(len(r.files))
}

// report tells how far the new values have come, in bytes of the files.
func (r *run) report(file int, position int64) {
	f := &r.files[file].File
	r.Progress("filling", r.offsets[file]+int64(float64(f.Size)*float64(position+1)/float64(f.Rows)), r.offsets[len(r.files)])
}

// fillInTurn fills a file once a share of the budget is free.
func (r *run) fillInTurn(ctx context.Context, w *work) error {
	b := <-r.shares
	defer func() { r.shares <- b }()
	return errs.Catch(func() error { return r.fill(ctx, w, b) })
}

// commitAll commits the files as they are finished, until the queue ends or something fails. It returns the
// finished files that are not committed yet.
func (r *run) commitAll(ctx context.Context, queue <-chan *work) (step []*work, err error) {
	var (
		due     = time.NewTimer(r.CommitEvery)
		overdue bool
		rows    int64
		patches int
	)
	defer due.Stop()
	for {
		select {
		case <-due.C:
			overdue = true
		case current := <-queue:
			if current == nil {
				return step, nil
			}
			if current.err != nil {
				current.patch.close()
				return step, current.err
			}
			if step, rows = append(step, current), rows+current.Updated; r.fragile(current) {
				patches++
			}
		}
		full := overdue || len(step) >= stepFiles || patches >= stepPatches || r.CommitRows > 0 && rows >= r.CommitRows
		if !full || len(step) == 0 || step[len(step)-1].number == len(r.files)-1 || ctx.Err() != nil {
			continue
		}
		err := r.commitStep(ctx, step, false)
		closePatches(step)
		if step, rows, patches, overdue = nil, 0, 0, false; err != nil {
			return nil, err
		}
		due.Reset(r.CommitEvery)
	}
}

// settle commits the last step or, after a failure, what was finished by then: it may have cost hours.
func (r *run) settle(ctx context.Context, step []*work, failure error) error {
	defer closePatches(step)
	if errors.Is(failure, errSurplus) {
		r.discard(ctx, step...)
		return failure
	}
	if len(step) == 0 {
		return failure
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastChance)
		defer cancel()
	}
	err := r.commitStep(ctx, step, failure == nil)
	if failure == nil || errors.Is(err, errs.ErrCommitUnknown) {
		return errors.Join(err, failure)
	}
	return failure
}

func closePatches(step []*work) {
	for _, w := range step {
		w.patch.close()
	}
}
