package kafka_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/rows/source/kafka/kafkatest"
)

// The partitions are uneven and one is empty, and each takes several fetches of compressed batches.
func TestThePartitionsOfATopicAreReadInTheOrderOfTheirTimes(t *testing.T) {
	const count = 2000
	rng, cluster := rand.New(rand.NewPCG(1, 2)), kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(4, "t"))
	var records []*kgo.Record
	var want []int
	for n := range count {
		value := strconv.Itoa(n) + " "
		for range 20 {
			value += strconv.FormatUint(rng.Uint64(), 16)
		}
		partition := []int32{0, 0, 0, 0, 0, 0, 1, 1, 1, 2}[rng.IntN(10)]
		records = append(records, &kgo.Record{Topic: "t", Partition: partition, Value: []byte(value), Timestamp: time.UnixMilli(int64(1000 + n))})
		want = append(want, n)
	}
	require.NoError(t, cluster.Client(kgo.ProducerBatchMaxBytes(8<<10)).ProduceSync(t.Context(), records...).FirstErr())

	// read ends its first reading within a record batch, and resumes there.
	read := func(memory int64, untilEnd bool) (got []int) {
		r := newReader(t, cluster.URL("t"))
		r.Ordering, r.UntilEnd = memory, untilEnd
		for _, enough := range []int{777, count} {
			c, err := kafka.Open(t.Context(), r.Config)
			require.NoError(t, err)
			for batch, err := range c.Batches(t.Context()) {
				require.NoError(t, err)
				for _, m := range batch.Messages {
					number, _, _ := strings.Cut(string(m.Value), " ")
					n, _ := strconv.Atoi(number)
					got = append(got, n)
				}
				if r.take(batch); len(got) >= enough {
					break
				}
			}
			c.Close()
		}
		return got
	}
	assert.Equal(t, want, read(256<<10, true))
	assert.Equal(t, want, read(256<<10, false))
	cramped := read(1, true)
	assert.NotEqual(t, want, cramped)
	assert.ElementsMatch(t, want, cramped)
}
