package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

const (
	readCommitted = 1
	// maxWait is how long a broker holds a fetch for which it has no records.
	maxWait = 500 * time.Millisecond
	// A response is asked to have at most maxResponse bytes. It has one record batch even if that is larger.
	minResponse, maxResponse = 64 << 10, 8 << 20
)

// errStopped means that the caller wants no more batches.
var errStopped = final{errors.New("the reading was stopped")}

// Batches yields the messages of each partition in order, and never an aborted or an uncommitted one. A batch is valid
// until the next is asked for. Each partition first gets a batch without messages, which says where it starts.
//
// The sequence ends with UntilEnd, or with an error, which may be that of ctx. It waits for brokers that have stopped
// answering: without limit, or with UntilEnd for outage.Patience. It can be iterated once.
func (c *Consumer) Batches(ctx context.Context) iter.Seq2[message.Batch, error] {
	return func(yield func(message.Batch, error) bool) {
		r := &reading{Consumer: c, yield: yield, busy: map[int32]bool{}, responses: make(chan response), failing: map[int32]*failure{}}
		r.waiting = map[*partition]*waiting{}
		defer func() {
			for _, w := range r.waiting {
				w.stop()
			}
		}()
		fetching, cancel := context.WithCancel(ctx)
		err := r.run(fetching)
		cancel()
		if r.requests.Wait(); err != nil && !errors.Is(err, errStopped) {
			yield(message.Batch{}, cmp.Or(ctx.Err(), c.explain(err)))
		}
	}
}

// reading is the state of Batches. One fetch is under way for each broker that leads a partition.
type reading struct {
	*Consumer
	yield func(message.Batch, error) bool

	busy      map[int32]bool
	responses chan response
	requests  sync.WaitGroup
	// refreshAt is when the partitions are next looked up.
	refreshAt time.Time
	// failing has the brokers whose last request failed, and under the id -1 the look-ups.
	failing map[int32]*failure
	// turn counts the batches that have been passed on, and answers counts the responses.
	turn, answers int64
	// waiting has the partitions whose messages wait for their turn, and held is their memory.
	waiting map[*partition]*waiting
	held    int64
}

type response struct {
	broker     int32
	partitions []*partition
	*kmsg.FetchResponse
	err error
}

func (r *reading) run(ctx context.Context) error {
	err := r.note(lookUps, r.start(ctx))
	r.refreshSoon(r.refreshEvery)
	for err == nil {
		open := r.sorted(func(p *partition) bool { return !r.config.UntilEnd || !p.placed || p.next < p.until })
		if len(open) == 0 && r.config.UntilEnd {
			return nil
		}
		r.fetch(ctx, open)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(r.refreshAt)):
			r.refreshAt = time.Time{}
			err = r.note(lookUps, r.refresh(ctx))
			r.refreshSoon(r.refreshEvery)
		case resp := <-r.responses:
			err = r.note(resp.broker, r.take(ctx, resp))
		}
		if err = cmp.Or(ctx.Err(), err); err == nil {
			err = r.release()
		}
	}
	return err
}

// refreshSoon has the partitions looked up within a time.
func (r *reading) refreshSoon(within time.Duration) {
	if at := time.Now().Add(within); r.refreshAt.IsZero() || at.Before(r.refreshAt) {
		r.refreshAt = at
	}
}

// refresh looks for new partitions and leaders. It returns an error if a partition has no leader or, with UntilEnd, if
// its topic is gone.
func (r *reading) refresh(ctx context.Context) error {
	if err := r.discover(ctx); err != nil {
		return err
	}
	leaders := map[int32]bool{lookUps: true}
	var stuck error
	for _, p := range r.partitions {
		switch done := r.config.UntilEnd && p.placed && p.next >= p.until; {
		case done || r.gone[p.Topic] && !r.config.UntilEnd:
		case r.gone[p.Topic]:
			stuck = fmt.Errorf("topic %s: %w", p.Topic, kerr.UnknownTopicOrPartition)
		case p.leader < 0:
			stuck = fmt.Errorf("%s: %w", p.Partition, kerr.LeaderNotAvailable)
		default:
			leaders[p.leader] = true
		}
	}
	for broker := range r.failing {
		if !leaders[broker] {
			delete(r.failing, broker)
		}
	}
	return cmp.Or(r.start(ctx), stuck)
}

// start yields the first batch of each new partition.
func (r *reading) start(ctx context.Context) error {
	placed, err := r.place(ctx)
	for _, p := range placed {
		if !r.yield(message.Batch{Partition: p.Partition, Next: p.next}, nil) {
			return errStopped
		}
	}
	return err
}

// fetch sends a request to each idle broker that leads some of the partitions.
func (r *reading) fetch(ctx context.Context, partitions []*partition) {
	// A broker fills its response in the order of the request, so the partitions that have waited longest go first.
	slices.SortStableFunc(partitions, func(a, b *partition) int { return cmp.Compare(a.served, b.served) })
	byLeader := map[int32][]*partition{}
	for _, p := range partitions {
		if p.placed && p.leader >= 0 && !r.gone[p.Topic] && r.waiting[p] == nil {
			byLeader[p.leader] = append(byLeader[p.leader], p)
		}
	}
	for broker, led := range byLeader {
		// A partition that has changed its leader may still be asked of the old one.
		if led = slices.DeleteFunc(led, func(p *partition) bool { return p.fetching }); r.busy[broker] || len(led) == 0 {
			continue
		}
		size := max(minResponse, min(maxResponse, r.config.Budget.Limit()/4/int64(len(byLeader))))
		req, pause := r.request(led, int32(size)), r.failing[broker].pause()
		r.busy[broker] = true
		r.requests.Go(func() {
			resp := response{broker: broker, partitions: led}
			select {
			case <-time.After(pause):
				bug := errs.Catch(func() error {
					resp.FetchResponse, resp.err = req.RequestWith(ctx, r.client.Broker(int(broker)))
					return nil
				})
				if bug != nil {
					resp.err = final{bug}
				}
			case <-ctx.Done():
				return
			}
			select {
			case r.responses <- resp:
			case <-ctx.Done():
			}
		})
	}
}

func (r *reading) request(partitions []*partition, size int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxWaitMillis, req.MinBytes, req.MaxBytes = readCommitted, int32(maxWait.Milliseconds()), 1, size
	if len(r.waiting) > 0 {
		req.MaxWaitMillis = int32(waitingWait.Milliseconds())
	}
	places, share := map[string]int{}, r.orderedShare()
	for _, p := range partitions {
		if _, listed := places[p.Topic]; !listed {
			places[p.Topic] = len(req.Topics)
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: r.topicIDs[p.Topic]})
		}
		asked, t := kmsg.NewFetchRequestTopicPartition(), &req.Topics[places[p.Topic]]
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = p.Number, p.next, max(size/4, size/int32(len(partitions)))
		if r.ordered(p) {
			asked.PartitionMaxBytes = min(asked.PartitionMaxBytes, share)
		}
		asked.CurrentLeaderEpoch, asked.LastFetchedEpoch = p.leaderEpoch, p.lastEpoch
		t.Partitions, p.fetching = append(t.Partitions, asked), true
	}
	return req
}

// take yields the messages of a response. A partition whose error may pass does not hold up the others.
func (r *reading) take(ctx context.Context, resp response) error {
	r.busy[resp.broker], r.answers = false, r.answers+1
	names := map[[16]byte]string{}
	for _, p := range resp.partitions {
		p.fetching, names[r.topicIDs[p.Topic]] = false, p.Topic
	}
	if resp.err != nil {
		return resp.err
	}
	failure := kerr.ErrorForCode(resp.ErrorCode)
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := r.partitions[partitionKey{cmp.Or(t.Topic, names[t.TopicID]), t.Partitions[i].Partition}]
			if p == nil {
				continue
			}
			if err := r.takePartition(ctx, p, &t.Partitions[i]); err != nil && !passing(err) {
				return err
			} else if err != nil {
				failure = err
			}
		}
	}
	return failure
}

func (r *reading) takePartition(ctx context.Context, p *partition, got *kmsg.FetchResponseTopicPartition) error {
	switch err, diverged := kerr.ErrorForCode(got.ErrorCode), got.DivergingEpoch.EndOffset; {
	case errors.Is(err, kerr.OffsetOutOfRange):
		if err := r.outOfRange(ctx, p); err != nil {
			return err
		}
		return r.send(p, nil)
	case err != nil:
		return fmt.Errorf("%s: %w", p.Partition, err)
	case diverged >= 0 && diverged < p.next:
		return final{&TruncatedError{p.Partition, p.next, diverged}}
	case diverged >= 0:
		p.lastEpoch = noEpoch // Compaction can leave a replica without any message of that epoch.
	}
	r.mutex.Lock()
	p.end, p.answered = max(got.LastStableOffset, p.end), r.answers
	r.mutex.Unlock()
	if p.until == p.next+1 && p.until > p.end {
		p.until = p.next // The partition resumed beyond its committed end, and the broker has accepted that offset.
	}
	if r.ordered(p) && len(got.RecordBatches) > 0 {
		return r.hold(p, got)
	}
	for batch, err := range r.unread(p, got) {
		if err == nil {
			err = r.pass(p, batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unread yields the record batches of a response as far as the reading goes. Each is to be passed before the next is asked for.
func (r *reading) unread(p *partition, got *kmsg.FetchResponseTopicPartition) iter.Seq2[decoded, error] {
	return func(yield func(decoded, error) bool) {
		for batch, err := range r.decoder.batches(p.Partition, p.next, got) {
			if r.config.UntilEnd && batch.Next > p.until {
				batch.Next = p.until
				batch.Messages = slices.DeleteFunc(batch.Messages, func(m message.Message) bool { return m.Offset >= p.until })
			}
			if err == nil && batch.Next <= p.next || !yield(batch, err) {
				return
			}
		}
	}
}

// pass yields a batch, and moves its partition past it.
func (r *reading) pass(p *partition, batch decoded) error {
	r.turn++
	p.served, p.anchored = r.turn, true
	r.moveTo(p, batch.Next, batch.epoch)
	return r.send(p, batch.Messages)
}

func (r *reading) send(p *partition, messages []message.Message) error {
	if !r.yield(message.Batch{Partition: p.Partition, Messages: messages, Next: p.next}, nil) {
		return errStopped
	}
	return nil
}
