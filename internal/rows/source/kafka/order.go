package kafka

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// Each partition of a backlog is fetched at its own pace, so one may be hours ahead of another. A change event can depend
// on one in another partition, as a changed key and a truncate do. With Config.Ordering, what is fetched of a partition
// therefore waits until no other partition of its topic can have an earlier message:
//
//	partition 0   waiting: 10:01 10:04 10:09
//	partition 1   waiting: 10:02 10:05, and the broker has more
//	yielded       10:01 10:02 10:04 10:05, and then partition 1 is fetched again

// waitingWait is how long a broker holds a fetch while messages wait. It is short, because a partition whose messages
// have been yielded cannot be fetched again before the broker has answered.
const waitingWait = 20 * time.Millisecond

// waiting is what has been fetched of a partition and not yielded. Only its first record batch is decoded.
type waiting struct {
	first decoded
	pull  func() (decoded, error, bool)
	stop  func()
	// raw is the memory of the record batches, and copied that of first.
	raw, copied int64
}

// ordered reports whether the messages of a partition take turns with those of others.
func (r *reading) ordered(p *partition) bool {
	return r.config.Ordering > 0 && len(r.byTopic[p.Topic]) > 1
}

// orderedShare returns how many bytes to fetch of an ordered partition, so that all of them can wait at once.
func (r *reading) orderedShare() int32 {
	behind := int64(1)
	for _, p := range r.partitions {
		if r.ordered(p) && p.next < p.end {
			behind++
		}
	}
	return int32(min(max(r.config.Ordering/2/behind, minResponse/4), maxResponse))
}

// hold makes the records of a response wait.
func (r *reading) hold(p *partition, got *kmsg.FetchResponseTopicPartition) error {
	own := *got
	own.RecordBatches = bytes.Clone(got.RecordBatches) // A slice would keep the whole response alive.
	w := &waiting{raw: int64(len(own.RecordBatches))}
	w.pull, w.stop = iter.Pull2(r.unread(p, &own))
	r.waiting[p], r.held = w, r.held+w.raw
	return r.advance(p)
}

// advance decodes the next record batch that has messages, or ends the partition's wait.
func (r *reading) advance(p *partition) error {
	w := r.waiting[p]
	for r.held, w.copied = r.held-w.copied, 0; ; {
		batch, err, more := w.pull()
		switch {
		case err != nil:
			return err
		case !more:
			delete(r.waiting, p)
			r.held -= w.raw
			return nil
		case len(batch.Messages) > 0:
			batch.Messages, w.copied = clone(batch.Messages)
			w.first, r.held = batch, r.held+w.copied
			return nil
		}
		if err := r.pass(p, batch); err != nil {
			return err
		}
	}
}

// clone copies messages out of the decoder's memory, and returns how much the copies take.
func clone(messages []message.Message) (_ []message.Message, size int64) {
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		m.Key, m.Value, m.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), slices.Clone(m.Headers)
		size += int64(len(m.Key)+len(m.Value)) + int64(unsafe.Sizeof(*m))
		for j, h := range m.Headers {
			m.Headers[j], size = message.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}, size+int64(len(h.Key)+len(h.Value))
		}
	}
	return messages, size
}

// release yields the waiting messages whose turn has come.
func (r *reading) release() error {
	topics := map[string]bool{}
	for p := range r.waiting {
		topics[p.Topic] = true
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		for p, n := r.turnOf(topic); p != nil; p, n = r.turnOf(topic) {
			w := r.waiting[p]
			part := w.first
			if part.Messages, w.first.Messages = part.Messages[:n], part.Messages[n:]; len(w.first.Messages) > 0 {
				part.Next = part.Messages[n-1].Offset + 1
			}
			err := r.pass(p, part)
			if err == nil && len(w.first.Messages) == 0 {
				err = r.advance(p)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// turnOf returns the partition of a topic whose turn it is, if any, and for how many messages. Where too much memory
// is held, nothing waits for a partition that has yet to be fetched.
func (r *reading) turnOf(topic string) (first *partition, n int) {
	var second *partition
	head := func(p *partition) time.Time { return r.waiting[p].first.Messages[0].Time }
	for _, p := range r.byTopic[topic] {
		switch {
		case r.waiting[p] == nil:
		case first == nil || head(p).Before(head(first)):
			first, second = p, first
		case second == nil || head(p).Before(head(second)):
			second = p
		}
	}
	if first == nil || r.held <= r.config.Ordering && slices.ContainsFunc(r.byTopic[topic], func(p *partition) bool { return r.mayPrecede(p, first) }) {
		return nil, 0
	}
	messages := r.waiting[first].first.Messages
	for n = 1; n < len(messages) && (second == nil || !messages[n].Time.After(head(second))); {
		n++
	}
	return first, n
}

// mayPrecede reports whether a partition may have messages that have not been fetched, and that are earlier than the
// waiting ones of another. A fetch that the broker still holds shows that there are none.
func (r *reading) mayPrecede(p, other *partition) bool {
	if r.waiting[p] != nil || !p.placed || r.gone[p.Topic] || r.config.UntilEnd && p.next >= p.until {
		return false
	}
	return p.next < p.end || !p.fetching && p.answered < other.answered
}
