package source

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Follow fills the inbox from batches, and yields its segments as they are due. It closes each when the next is asked
// for. There is at least one, unless an error comes first, and the messages before a failure are yielded before it.
//
// Batches are taken while a segment is being loaded, until the next segment is full. pace.Every must be set.
func (in *Inbox) Follow(ctx context.Context, pace Pace, batches func(context.Context) iter.Seq2[message.Batch, error]) iter.Seq2[*Source, error] {
	return func(yield func(*Source, error) bool) {
		f := &follower{Pace: pace, inbox: in, due: time.NewTimer(time.Hour), full: make(chan struct{}), taken: make(chan struct{}, 1)}
		f.due.Stop()
		filling, stopFilling := context.WithCancel(ctx)
		ended := make(chan struct{})
		var failure error
		go func() {
			defer close(ended)
			if err := errs.Catch(func() error { return f.fill(filling, batches(filling)) }); filling.Err() == nil {
				failure = err
			}
		}()
		defer func() {
			stopFilling()
			<-ended
		}()

		for yielded, last := false, false; !last; {
			wasFull := false
			select {
			case <-f.due.C:
			case <-f.full:
				wasFull = true
			case <-pace.Stop:
				stopFilling()
				<-ended
				last = true
			case <-ended:
				last = true
			}
			var segment *Source
			err := ctx.Err()
			if err == nil {
				segment, err = f.take(last && !yielded && failure == nil)
			}
			if wasFull {
				f.taken <- struct{}{}
			}
			if segment == nil && err == nil {
				continue
			}
			yielded = true
			more := yield(segment, err) && err == nil
			if segment != nil {
				segment.Close()
			}
			if !more {
				return
			}
		}
		if failure != nil {
			yield(nil, failure)
		}
	}
}

// follower is what the goroutine that fills an inbox shares with the one that takes its segments.
type follower struct {
	Pace
	// mutex guards the inbox. due runs while the inbox is not empty.
	mutex sync.Mutex
	inbox *Inbox
	due   *time.Timer
	// full tells of a segment that takes no more. Nothing is added from then until taken answers.
	full, taken chan struct{}
}

func (f *follower) fill(ctx context.Context, batches iter.Seq2[message.Batch, error]) error {
	for batch, err := range batches {
		for more := true; more && err == nil; more = len(batch.Messages) > 0 {
			var full bool
			if full, err = f.add(ctx, &batch); full && err == nil {
				err = f.handOver(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add moves messages from a batch to the inbox, until the batch is empty or the segment is full.
func (f *follower) add(ctx context.Context, batch *message.Batch) (full bool, _ error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	in := f.inbox
	if in.IsEmpty() || in.Len() == 0 && len(batch.Messages) > 0 {
		f.due.Reset(f.Every)
	}
	for ; len(batch.Messages) > 0 && !full; batch.Messages = batch.Messages[1:] {
		if err := in.Add(ctx, &batch.Messages[0]); err != nil {
			return false, err
		}
		full = f.isFull()
	}
	if len(batch.Messages) == 0 {
		in.Pass(batch.Partition, batch.Next)
	}
	return full, nil
}

func (f *follower) isFull() bool {
	return f.Rows > 0 && f.inbox.Len() >= f.Rows || f.inbox.Size() >= maxSegment
}

// handOver waits until a full segment has been taken.
func (f *follower) handOver(ctx context.Context) error {
	select {
	case f.full <- struct{}{}:
		<-f.taken
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// take returns nil if the inbox is empty, unless always is set.
func (f *follower) take(always bool) (*Source, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.due.Stop(); f.inbox.IsEmpty() && !always {
		return nil, nil
	}
	return f.inbox.Take()
}
