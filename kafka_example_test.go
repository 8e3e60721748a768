package nilas_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas"
)

// brokerWith runs a broker whose topic "clicks" has some messages, and returns its address and what stops it.
func brokerWith(ctx context.Context, values ...string) (address string, stop func()) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "clicks"))
	check(err)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("clicks"))
	check(err)
	defer client.Close()
	for _, value := range values {
		check(client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
	}
	return cluster.ListenAddrs()[0], cluster.Close
}

// The second call resumes at the offsets that the first stored in the table.
func ExampleKafkaOptions() {
	ctx := context.Background()
	cat, remove := temporaryCatalog(ctx)
	defer remove()
	broker, stop := brokerWith(ctx, `{"page":"/"}`, `{"page":"/cart"}`)
	defer stop()

	for range 2 {
		report, err := cat.Ingest(ctx, "web.clicks", []string{"kafka://" + broker + "/clicks"}, nilas.IngestOptions{
			Kafka: nilas.KafkaOptions{UntilEnd: true},
		})
		check(err)
		fmt.Println(report.RowsAdded, "rows added; offsets", report.Offsets)
	}
	// Output:
	// 2 rows added; offsets map[clicks/0:1]
	// 0 rows added; offsets map[clicks/0:1]
}

func ExampleIsKafka() {
	fmt.Println(nilas.IsKafka("kafka://localhost:9092/clicks"), nilas.IsKafka("clicks.jsonl"))
	// Output: true false
}
