// Package kafkatest runs a Kafka cluster in the process, on loopback, for tests.
package kafkatest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Cluster is a running cluster, which ends with its test.
type Cluster struct {
	*kfake.Cluster
	t testing.TB
}

// Start runs a cluster of one broker, unless an option says otherwise.
func Start(t testing.TB, options ...kfake.Opt) *Cluster {
	t.Helper()
	c, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return &Cluster{c, t}
}

// URL is the source that names a topic, or a pattern of topics.
func (c *Cluster) URL(topic string) string {
	return "kafka://" + strings.Join(c.ListenAddrs(), ",") + "/" + topic
}

// Client returns a client that puts each record in the partition that the record names.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// Create makes a topic.
func (c *Cluster) Create(topic string, partitions int32) {
	c.t.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: 1}}
	resp, err := req.RequestWith(c.t.Context(), c.Client())
	require.NoError(c.t, err)
	require.NoError(c.t, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
}

// Delete removes a topic.
func (c *Cluster) Delete(topic string) {
	c.t.Helper()
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.TopicNames, req.Topics = []string{topic}, []kmsg.DeleteTopicsRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(c.t.Context(), c.Client())
	require.NoError(c.t, err)
	require.NoError(c.t, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
}

// Grow gives a topic more partitions, so that it has count.
func (c *Cluster) Grow(topic string, count int32) {
	c.t.Helper()
	req := kmsg.NewPtrCreatePartitionsRequest()
	req.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}
	resp, err := req.RequestWith(c.t.Context(), c.Client())
	require.NoError(c.t, err)
	require.NoError(c.t, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
}

// Expire removes the records of a partition that come before an offset, as retention does.
func (c *Cluster) Expire(topic string, partition int32, offset int64) {
	c.t.Helper()
	req := kmsg.NewPtrDeleteRecordsRequest()
	req.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}}}
	resp, err := req.RequestWith(c.t.Context(), c.Client())
	require.NoError(c.t, err)
	require.NoError(c.t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}

// Records returns a record without a key for each value.
func Records(topic string, partition int32, values ...string) []*kgo.Record {
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
	}
	return records
}

// Produce writes values to a partition.
func (c *Cluster) Produce(topic string, partition int32, values ...string) {
	c.t.Helper()
	c.Send(Records(topic, partition, values...)...)
}

// Send writes records.
func (c *Cluster) Send(records ...*kgo.Record) {
	c.t.Helper()
	require.NoError(c.t, c.Client().ProduceSync(c.t.Context(), records...).FirstErr())
}

// Begin writes records in a transaction of the producer with some id, and returns what commits or aborts it.
func (c *Cluster) Begin(id string, records ...*kgo.Record) (end func(commit bool)) {
	c.t.Helper()
	client := c.Client(kgo.TransactionalID(id))
	require.NoError(c.t, client.BeginTransaction())
	require.NoError(c.t, client.ProduceSync(c.t.Context(), records...).FirstErr())
	return func(commit bool) {
		c.t.Helper()
		require.NoError(c.t, client.EndTransaction(c.t.Context(), kgo.TransactionEndTry(commit)))
	}
}
