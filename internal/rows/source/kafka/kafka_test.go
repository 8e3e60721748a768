package kafka_test

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/rows/source/kafka/kafkatest"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// reader collects what a consumer yields. Its keys are such as "clicks/0".
type reader struct {
	t *testing.T
	kafka.Config
	next     map[string]int64
	values   map[string][]string
	warnings []string
}

func newReader(t *testing.T, url string) *reader {
	r := &reader{t: t, next: map[string]int64{}, values: map[string][]string{}}
	r.Config = kafka.Config{
		URL: url, UntilEnd: true, Budget: budget.New(1<<20, 1, t.TempDir()), Settings: map[string]string{"metadata.max.age.ms": "20"},
		Warn: func(text string) { r.warnings = append(r.warnings, text) },
		Resume: func(_ context.Context, p message.Partition) (int64, bool, error) {
			next, known := r.next[key(p)]
			return next, known, nil
		},
	}
	return r
}

func key(p message.Partition) string { return fmt.Sprintf("%s/%d", p.Topic, p.Number) }

func (r *reader) take(batch message.Batch) {
	for _, m := range batch.Messages {
		r.values[key(m.Partition)] = append(r.values[key(m.Partition)], string(m.Value))
	}
	r.next[key(batch.Partition)] = batch.Next
}

// read goes on from where the last read ended, to the end.
func (r *reader) read() error {
	c, err := kafka.Open(r.t.Context(), r.Config)
	if err != nil {
		return err
	}
	defer c.Close()
	for batch, err := range c.Batches(r.t.Context()) {
		if err != nil {
			return err
		}
		r.take(batch)
	}
	return nil
}

// follow starts a reading without end. until takes batches until a partition has reached an offset.
func (r *reader) follow() (c *kafka.Consumer, until func(key string, next int64) error) {
	r.UntilEnd = false
	c, err := kafka.Open(r.t.Context(), r.Config)
	require.NoError(r.t, err)
	pull, stop := iter.Pull2(c.Batches(r.t.Context()))
	r.t.Cleanup(func() {
		stop()
		c.Close()
	})
	return c, func(key string, next int64) error {
		for reached, known := r.next[key]; !known || reached < next; reached, known = r.next[key] {
			batch, err, _ := pull()
			if err != nil {
				return err
			}
			r.take(batch)
		}
		return nil
	}
}

func TestOnlyCommittedRecordsAreReadWhereverAReadingEnds(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.NumBrokers(3), kfake.SeedTopics(3, "t"))
	random, r, want := rand.New(rand.NewPCG(1, 2)), newReader(t, cluster.URL("t")), map[string][]string{}
	type transaction struct {
		end    func(bool)
		commit bool
	}
	open := map[string]transaction{}
	for step := range 60 {
		id := fmt.Sprint("producer-", random.IntN(3))
		if tx, isOpen := open[id]; isOpen {
			tx.end(tx.commit)
			delete(open, id)
			continue
		}
		// Several responses are needed for these.
		partition, commit := random.Int32N(3), random.IntN(2) == 0
		values := []string{fmt.Sprint(step), fmt.Sprint(step, strings.Repeat(fmt.Sprint(random.Int64()), 2000))}
		open[id] = transaction{cluster.Begin(id, kafkatest.Records("t", partition, values...)...), commit}
		if name := fmt.Sprint("t/", partition); commit {
			want[name] = append(want[name], values...)
		}
		if step%5 == 0 {
			require.NoError(t, r.read())
		}
	}
	for _, tx := range open {
		tx.end(tx.commit)
	}
	require.NoError(t, r.read())
	assert.Equal(t, want, r.values)
	whole := newReader(t, cluster.URL("t"))
	require.NoError(t, whole.read())
	assert.Equal(t, want, whole.values)
	assert.Equal(t, r.next, whole.next)
}

func TestTheEndIsPastMarkersAndBeforeAnOpenTransaction(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	cluster.Begin("a", kafkatest.Records("t", 0, "kept")...)(true)
	cluster.Begin("a", kafkatest.Records("t", 0, "aborted")...)(false)
	cluster.Begin("a", kafkatest.Records("t", 0, "open")...)
	cluster.Produce("t", 0, "behind")
	r := newReader(t, cluster.URL("t"))
	require.NoError(t, r.read())
	assert.Equal(t, []string{"kept"}, r.values["t/0"])
	assert.EqualValues(t, 4, r.next["t/0"])
}

func TestMessagesThatComeAfterTheBeginningAreLeftByUntilEnd(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	cluster.Produce("t", 0, "before")
	r := newReader(t, cluster.URL("t"))
	r.Resume = func(context.Context, message.Partition) (int64, bool, error) {
		cluster.Produce("t", 0, "after")
		return 0, false, nil
	}
	require.NoError(t, r.read())
	assert.Equal(t, []string{"before"}, r.values["t/0"])
}

func TestEveryCodecIsReadFromTheMiddleOfABatch(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	var want []string
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.NoCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		values := []string{strings.Repeat("a", 1000>>i), strings.Repeat("b", 999), fmt.Sprint(i)}
		require.NoError(t, cluster.Client(kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), kafkatest.Records("t", 0, values...)...).FirstErr())
		want = append(want, values...)
	}
	r := newReader(t, cluster.URL("t"))
	r.next["t/0"] = 1
	require.NoError(t, r.read())
	assert.Equal(t, want[1:], r.values["t/0"])
}

func TestABatchThatDecompressesBeyondTheBudgetIsRefused(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	client := cluster.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(8<<20))
	require.NoError(t, client.ProduceSync(t.Context(), kafkatest.Records("t", 0, strings.Repeat("a", 4<<20))...).FirstErr())
	r := newReader(t, cluster.URL("t"))
	assert.ErrorIs(t, r.read(), errs.ErrBudget)
	r.Budget = budget.New(8<<20, 1, t.TempDir())
	require.NoError(t, r.read())
	assert.Len(t, r.values["t/0"], 1)
}

func TestAPartitionWithoutAnOffsetBeginsAtTheStart(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	for _, day := range []int{1, 2, 3} {
		cluster.Send(&kgo.Record{Topic: "t", Value: fmt.Append(nil, day), Timestamp: time.Date(2030, 1, day, 0, 0, 0, 0, time.UTC)})
	}
	for text, want := range map[string]string{"": "123", "Earliest": "123", "latest": "", "2030-01-02": "23", "2030-01-02T00:00:00.0001Z": "3", "2031-01-01 00:00": ""} {
		r := newReader(t, cluster.URL("t"))
		var err error
		r.Start, err = kafka.ParseStart(text, nil)
		require.NoError(t, err)
		require.NoError(t, r.read())
		assert.Equal(t, want, strings.Join(r.values["t/0"], ""), text)
		assert.EqualValues(t, 3, r.next["t/0"], text)
	}
	_, err := kafka.ParseStart("yesterday", nil)
	assert.ErrorIs(t, err, errs.ErrInvalidInput)
}

func TestNewPartitionsAndTopicsAreReadWholeAndMovedOnesFollowed(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(1, "shop.a", "other"))
	cluster.Produce("shop.a", 0, "old")
	cluster.Produce("other", 0, "other")
	r := newReader(t, cluster.URL("shop.*"))
	r.Start.Latest = true
	c, until := r.follow()
	require.NoError(t, until("shop.a/0", 1))
	cluster.Grow("shop.a", 2)
	cluster.Create("shop.b", 1)
	cluster.Produce("shop.a", 1, "grown")
	cluster.Produce("shop.b", 0, "new")
	require.NoError(t, until("shop.a/1", 1))
	require.NoError(t, until("shop.b/0", 1))
	for i := range int64(4) {
		require.NoError(t, cluster.MoveTopicPartition("shop.a", 0, int32(i%2)))
		cluster.Produce("shop.a", 0, fmt.Sprint(i))
		require.NoError(t, until("shop.a/0", i+2))
	}
	assert.Equal(t, map[string][]string{"shop.a/0": {"0", "1", "2", "3"}, "shop.a/1": {"grown"}, "shop.b/0": {"new"}}, r.values)
	ends := map[string]int64{}
	for p, end := range c.Ends() {
		ends[key(p)] = end
	}
	assert.Equal(t, r.next, ends)
}

func TestATopicThatIsCreatedAnewEndsTheReading(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	cluster.Produce("t", 0, "old")
	r := newReader(t, cluster.URL("t"))
	_, until := r.follow()
	require.NoError(t, until("t/0", 1))
	cluster.Delete("t")
	cluster.Create("t", 1)
	cluster.Produce("t", 0, "new", "newer")
	assert.ErrorContains(t, until("t/0", 2), "the topic t was deleted and created anew")
	assert.Equal(t, []string{"old"}, r.values["t/0"])
}

func TestAnOffsetThatThePartitionLacksEndsTheReading(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	cluster.Produce("t", 0, "0", "1", "2", "3")
	cluster.Expire("t", 0, 3)
	r := newReader(t, cluster.URL("t"))
	r.next["t/0"] = 1
	assert.ErrorContains(t, r.read(), "topic t, partition 0 now starts at offset 3, so the messages from offset 1 to 2 were removed")
	r.AcceptLoss = true
	require.NoError(t, r.read())
	assert.Equal(t, []string{"3"}, r.values["t/0"])
	assert.Len(t, r.warnings, 1)

	r.next["t/0"] = 9
	var cut *kafka.TruncatedError
	require.ErrorAs(t, r.read(), &cut)
	assert.Equal(t, []int64{9, 4}, []int64{cut.Next, cut.End})
}

// answer has the cluster reply to the next fetch of one partition with what edit makes of an empty response.
func answer(cluster *kafkatest.Cluster, edit func(*kmsg.FetchResponseTopicPartition)) {
	cluster.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		asked, resp, p := req.(*kmsg.FetchRequest).Topics[0], req.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		edit(&p)
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return resp, nil, true
	})
}

func TestWhatABrokerSaysOfAPartition(t *testing.T) {
	for want, edit := range map[string]func(*kmsg.FetchResponseTopicPartition){
		"":                                   func(p *kmsg.FetchResponseTopicPartition) { p.ErrorCode = kerr.NotLeaderForPartition.Code },
		"needs the permission":               func(p *kmsg.FetchResponseTopicPartition) { p.ErrorCode = kerr.TopicAuthorizationFailed.Code },
		"lost its messages from offset 0 on": func(p *kmsg.FetchResponseTopicPartition) { p.DivergingEpoch.EndOffset = 0 },
		"at offset 1 is damaged": func(p *kmsg.FetchResponseTopicPartition) {
			p.RecordBatches = (&kmsg.RecordBatch{FirstOffset: 1, Length: 49, Magic: 2, CRC: 7}).AppendTo(nil)
		},
	} {
		cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
		cluster.Produce("t", 0, "0", "1")
		answer(cluster, edit)
		r := newReader(t, cluster.URL("t"))
		if r.next["t/0"] = 1; want == "" {
			require.NoError(t, r.read())
			assert.Equal(t, []string{"1"}, r.values["t/0"])
		} else {
			assert.ErrorContains(t, r.read(), want)
		}
	}
}

func TestALogFromBeforeTheRecalledEpochEndsTheReading(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	cluster.Produce("t", 0, "0", "1")
	answer(cluster, func(p *kmsg.FetchResponseTopicPartition) { p.ErrorCode = kerr.OffsetOutOfRange.Code })
	r := newReader(t, cluster.URL("t"))
	var c *kafka.Consumer
	r.Resume = func(_ context.Context, p message.Partition) (int64, bool, error) {
		c.Recall(p, 0, 7)
		return 1, true, nil
	}
	c, until := r.follow()
	assert.ErrorContains(t, until("t/0", 2), "in leader epoch 7, but is now in epoch 0")
}

func TestBrokersThatHangUpAreWaitedFor(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	cluster.Produce("t", 0, "0")
	r := newReader(t, cluster.URL("t"))
	var failures atomic.Int32
	var once sync.Once
	r.Resume = func(context.Context, message.Partition) (int64, bool, error) {
		once.Do(func() { failures.Store(5) })
		return 0, false, nil
	}
	cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, assert.AnError, failures.Add(-1) >= 0
	})
	require.NoError(t, r.read())
	assert.Equal(t, []string{"0"}, r.values["t/0"])
	assert.Negative(t, failures.Load())
}

func TestSourcesThatCannotBeRead(t *testing.T) {
	cluster := kafkatest.Start(t)
	for url, want := range map[string]string{
		"kafka://127.0.0.1:1":            "names no valid topic",
		"kafka://127.0.0.1:1/a/b":        "names no valid topic",
		"kafka:///t":                     "names no valid broker",
		"kafka://127.0.0.1:x/t":          "names no valid broker",
		"kafka://me:hunter2@127.0.0.1/t": "takes no credentials",
		cluster.URL("missing"):           "no such topic",
		cluster.URL("missing.*"):         "no such topic",
	} {
		err := newReader(t, url).read()
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
