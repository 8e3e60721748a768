package source

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Collector gathers messages until they are taken as a segment of type S. Its methods are those of an Inbox.
type Collector[S any] interface {
	Add(context.Context, *message.Message) error
	Pass(p message.Partition, next int64)
	Len() int64
	Size() int64
	IsEmpty() bool
	Take() (S, error)
}

// closer is a segment, which is nil if there is none.
type closer interface {
	comparable
	Close()
}

// Follow fills a collector from batches, and yields its segments as they are due. It closes each when the next is asked
// for. There is at least one, unless an error comes first, and the messages before a failure are yielded before it.
//
// Batches are taken while a segment is being loaded, until the next segment is full. pace.Every must be set.
func Follow[S closer](ctx context.Context, pace Pace, in Collector[S], batches func(context.Context) iter.Seq2[message.Batch, error]) iter.Seq2[S, error] {
	return func(yield func(S, error) bool) {
		var none S
		f := &follower[S]{Pace: pace, inbox: in, due: time.NewTimer(time.Hour), full: make(chan struct{}), taken: make(chan struct{}, 1)}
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
			var segment S
			err := ctx.Err()
			if err == nil {
				segment, err = f.take(last && !yielded && failure == nil)
			}
			if wasFull {
				f.taken <- struct{}{}
			}
			if segment == none && err == nil {
				continue
			}
			yielded = true
			more := yield(segment, err) && err == nil
			if segment != none {
				segment.Close()
			}
			if !more {
				return
			}
		}
		if failure != nil {
			yield(none, failure)
		}
	}
}

// follower is what the goroutine that fills an inbox shares with the one that takes its segments.
type follower[S any] struct {
	Pace
	// mutex guards the inbox. due runs while the inbox is not empty.
	mutex sync.Mutex
	inbox Collector[S]
	due   *time.Timer
	// The filler sends on full when the segment takes no more, and adds nothing until it has received from taken.
	full, taken chan struct{}
}

func (f *follower[S]) fill(ctx context.Context, batches iter.Seq2[message.Batch, error]) error {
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
func (f *follower[S]) add(ctx context.Context, batch *message.Batch) (full bool, _ error) {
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

func (f *follower[S]) isFull() bool {
	return f.Rows > 0 && f.inbox.Len() >= f.Rows || f.inbox.Size() >= maxSegment
}

// handOver waits until a full segment has been taken.
func (f *follower[S]) handOver(ctx context.Context) error {
	select {
	case f.full <- struct{}{}:
		<-f.taken
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// take returns nil if the inbox is empty, unless always is set.
func (f *follower[S]) take(always bool) (none S, _ error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.due.Stop(); f.inbox.IsEmpty() && !always {
		return none, nil
	}
	return f.inbox.Take()
}
