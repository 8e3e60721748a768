package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

type partitionKey struct {
	topic  string
	number int32
}

// partition is how far one partition has been read.
type partition struct {
	message.Partition
	// leader is the broker to ask, or -1. leaderEpoch lets that broker tell that it is no longer the leader.
	leader, leaderEpoch int32
	// original is set if the partition existed when the consumer was opened.
	original bool

	// placed is set once next is known. anchored means that no message from next on may be missed: the offset was stored,
	// or has been yielded.
	placed, anchored bool
	next, end        int64
	// until is where the reading ends, if it does.
	until int64
	// lastEpoch is the leader epoch of the last record batch, or -1. By it the broker tells that the log has diverged.
	lastEpoch int32
	// epochs are those that have been read, and recalled those of stored offsets.
	epochs, recalled []epoch

	// fetching is set while a request for the partition is under way. served orders the partitions by their last records.
	fetching bool
	served   int64
	// answered numbers the latest response that told the partition's end.
	answered int64
}

// discover brings the list of partitions and their leaders up to date.
func (c *Consumer) discover(ctx context.Context) error {
	req := kmsg.NewPtrMetadataRequest()
	if !c.isPattern() {
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.topic}}
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, t := range resp.Topics {
		if t.Topic == nil || !c.matches(*t.Topic) || t.IsInternal && c.isPattern() {
			continue
		}
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
		case err != nil:
			return fmt.Errorf("topic %s: %w", *t.Topic, err)
		default:
			listed[*t.Topic] = true
			if err := c.noteTopic(t); err != nil {
				return err
			}
		}
	}
	if !c.discovered && len(listed) == 0 {
		if !c.isPattern() || c.config.UntilEnd {
			return final{errs.Mark(errs.ErrNotFound, "%s: the brokers have no such topic, or do not let this user see it", c.config.URL)}
		}
		c.warn("no topic matches %s yet; waiting for one", c.topic)
	}
	c.discovered = true
	for topic := range c.topicIDs {
		if !listed[topic] && !c.gone[topic] {
			c.warn("the brokers no longer list the topic %s; if it was deleted, its unread messages are lost", topic)
		}
		c.gone[topic] = !listed[topic]
	}
	return nil
}

func (c *Consumer) noteTopic(t kmsg.MetadataResponseTopic) error {
	name := *t.Topic
	switch id, known := c.topicIDs[name]; {
	case known && id != t.TopicID:
		return final{errs.Invalid("the topic %s was deleted and created anew while it was being read, so its unread messages are lost. "+
			"To load the new topic beside the rows of the old one, start again with {WriteOptions.NewStream}", name)}
	case !known && c.discovered && c.config.UntilEnd:
		return nil
	}
	c.topicIDs[name] = t.TopicID
	id := ""
	if t.TopicID != [16]byte{} {
		id = base64.RawURLEncoding.EncodeToString(t.TopicID[:]) // as Kafka's own tools print it
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, listed := range t.Partitions {
		key := partitionKey{name, listed.Partition}
		if c.partitions[key] == nil && (!c.discovered || !c.config.UntilEnd) {
			c.partitions[key] = &partition{
				Partition: message.Partition{Topic: name, TopicID: id, Number: listed.Partition}, original: !c.discovered, lastEpoch: noEpoch,
			}
			c.byTopic[name] = append(c.byTopic[name], c.partitions[key])
		}
		if p := c.partitions[key]; p != nil {
			p.leader, p.leaderEpoch = listed.Leader, listed.LeaderEpoch
		}
	}
	return nil
}

// sorted returns the partitions for which keep is true, by topic and number.
func (c *Consumer) sorted(keep func(*partition) bool) []*partition {
	all := slices.DeleteFunc(slices.Collect(maps.Values(c.partitions)), func(p *partition) bool { return !keep(p) })
	slices.SortFunc(all, func(a, b *partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
	})
	return all
}

// The times by which a partition is asked for its first offset and for its end.
const earliest, latest = -2, -1

// offsets returns the first offset at or after a time for each of the partitions. If some get no answer, it returns the
// others' offsets and an error. If committed is set, a partition ends where its first open transaction starts.
func (c *Consumer) offsets(ctx context.Context, partitions []*partition, millis int64, committed bool) (map[*partition]int64, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	if committed {
		req.IsolationLevel = readCommitted
	}
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		asked, t := kmsg.NewListOffsetsRequestTopicPartition(), &req.Topics[len(req.Topics)-1]
		asked.Partition, asked.Timestamp = p.Number, millis
		t.Partitions = append(t.Partitions, asked)
	}
	found := map[*partition]int64{}
	var failure error
	for _, shard := range c.client.RequestSharded(ctx, req) {
		if failure = cmp.Or(shard.Err, failure); shard.Err != nil {
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, answer := range t.Partitions {
				p := c.partitions[partitionKey{t.Topic, answer.Partition}]
				if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
					failure = fmt.Errorf("topic %s, partition %d: %w", t.Topic, answer.Partition, err)
				} else if p != nil {
					found[p] = answer.Offset
				}
			}
		}
	}
	if len(found) < len(partitions) {
		return found, cmp.Or(failure, error(kerr.OffsetNotAvailable))
	}
	return found, nil
}

// place finds where the new partitions start and end, and returns those for which it could.
func (c *Consumer) place(ctx context.Context) (placed []*partition, _ error) {
	fresh := c.sorted(func(p *partition) bool { return !p.placed && !c.gone[p.Topic] })
	if len(fresh) == 0 {
		return nil, nil
	}
	millis := int64(earliest)
	if at := c.config.Start.Time; !at.IsZero() {
		millis = (at.UnixMicro() + 999) / 1000
	}
	// The ends come first. If no message is as late as the time, none before the end is.
	ends, noEnd := c.offsets(ctx, fresh, latest, true)
	starts, noStart := c.offsets(ctx, fresh, millis, true)
	placed = slices.DeleteFunc(fresh, func(p *partition) bool {
		_, hasEnd := ends[p]
		_, hasStart := starts[p]
		return !hasEnd || !hasStart
	})
	stored := map[*partition]int64{}
	for _, p := range placed {
		if next, known, err := c.config.Resume(ctx, p.Partition); err != nil {
			return nil, final{err}
		} else if known {
			stored[p], c.resumed = next, true
		}
	}
	for _, p := range placed {
		start, end := starts[p], ends[p]
		next, known := stored[p]
		switch {
		case known:
			start = next
		case start < 0 || c.config.Start.Latest && p.original && !c.resumed:
			start = end
		}
		if i := slices.IndexFunc(p.recalled, func(e epoch) bool { return e.from == start-1 }); i >= 0 {
			p.lastEpoch = p.recalled[i].number
		}
		c.mutex.Lock()
		p.placed, p.anchored, p.next, p.end, p.until = true, known || c.config.Start != Start{}, start, end, end
		c.mutex.Unlock()
		if start > end {
			p.until = start + 1 // Only a fetch tells whether the partition has lost its end.
		}
	}
	return placed, cmp.Or(noEnd, noStart)
}

// TruncatedError is the error of a partition whose log no longer has messages that were read from it.
type TruncatedError struct {
	Partition message.Partition
	// Next is the offset that was to be read, and End the first from which the log is not what was read.
	Next, End int64
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("%s was read up to offset %d, but has lost its messages from offset %d on, as after an unclean leader election or a restore",
		e.Partition, e.Next-1, e.End)
}

func (*TruncatedError) Unwrap() error { return errs.ErrInvalidInput }

// outOfRange deals with a partition that does not have its next offset. If it returns nil, the reading goes on at next.
func (c *Consumer) outOfRange(ctx context.Context, p *partition) error {
	firsts, noFirst := c.offsets(ctx, []*partition{p}, earliest, false)
	ends, noEnd := c.offsets(ctx, []*partition{p}, latest, false)
	// Offsets are asked for by the topic's name, which may by now be that of another.
	if err := cmp.Or(noFirst, noEnd, c.discover(ctx)); err != nil {
		return err
	}
	switch first := firsts[p]; {
	case p.next > ends[p]:
		return final{&TruncatedError{p.Partition, p.next, ends[p]}}
	case p.next >= first && p.leaderEpoch >= 0 && p.lastEpoch > p.leaderEpoch:
		return final{errs.Invalid("%s was read up to offset %d in leader epoch %d, but is now in epoch %d, as after a restore, so it may have "+
			"other messages before that offset. To go on without them, add {WriteOptions.UnsafeTrustOffsets} for one run",
			p.Partition, p.next-1, p.lastEpoch, p.leaderEpoch)}
	case p.next >= first:
		return fmt.Errorf("%s: %w", p.Partition, kerr.OffsetNotAvailable)
	case p.anchored && !c.config.AcceptLoss:
		return final{errs.Invalid("%s now starts at offset %d, so the messages from offset %d to %d were removed, as by retention, before they were loaded. "+
			"To go on without them, add {WriteOptions.UnsafeTrustOffsets} for one run", p.Partition, first, p.next, first-1)}
	case p.anchored:
		c.warn("%s no longer has the messages from offset %d to %d; going on without them", p.Partition, p.next, first-1)
	}
	c.moveTo(p, firsts[p], noEpoch)
	return nil
}
