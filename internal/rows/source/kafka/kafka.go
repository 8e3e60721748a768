// Package kafka reads the committed records of Kafka topics. It knows no table, joins no group and stores nothing at the
// broker: its caller says where each partition starts, and keeps the offsets.
//
// franz-go makes the connections and decodes record batches. The package sends the fetch requests itself, because
// franz-go's consumer decompresses a whole response at once, and does not tell how far it has passed without a record.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

const scheme = "kafka://"

// IsURL reports whether the name of a source is one of topics.
func IsURL(name string) bool {
	return len(name) >= len(scheme) && strings.EqualFold(name[:len(scheme)], scheme)
}

// Config says what to read.
type Config struct {
	// URL is kafka://HOST:PORT[,HOST:PORT]/TOPIC. A * in the topic matches any text.
	URL string
	// Settings are Kafka's client settings, such as security.protocol. Those of the schema registry are passed over.
	Settings map[string]string
	// Resume is asked once for each partition, on the goroutine that takes the batches, for the first offset to read. If
	// it knows none, the partition begins at Start. Its error ends the reading.
	Resume func(ctx context.Context, p message.Partition) (next int64, known bool, err error)
	Start  Start
	// UntilEnd ends the reading at the offsets that are the latest when it begins.
	UntilEnd bool
	// AcceptLoss goes on, with a warning, where retention has removed messages that were not read.
	AcceptLoss bool
	// Budget bounds the responses that wait to be read, which get a quarter, and the record batch that is being read.
	Budget *budget.Budget
	// Ordering, if not 0, has the partitions of each topic read in the order of their messages' times. It is the memory in
	// which messages wait for their turn, which the caller has set aside.
	Ordering int64
	Warn     func(string)
}

// Start is where a partition begins that has no stored offset. The zero value is its earliest message.
type Start struct {
	// Latest passes over what the topics have when the reading begins, unless some partition has a stored offset. So a
	// partition that is added later is read whole, whether or not the reading is under way then.
	Latest bool
	// Time, if set, begins at the first message that is no older.
	Time time.Time
}

// ParseStart reads earliest, latest, or a time. One without an offset is in a zone, or in UTC if that is nil.
func ParseStart(text string, zone *time.Location) (Start, error) {
	switch strings.ToLower(text) {
	case "", "earliest":
		return Start{}, nil
	case "latest":
		return Start{Latest: true}, nil
	}
	var m literal.Moment
	if m.Read([]byte(text), &literal.Style{}) == nil {
		if micros, err := m.Instant(1e6, zone); err == nil {
			return Start{Time: time.UnixMicro(max(micros, 0))}, nil
		}
	}
	return Start{}, errs.Invalid("{KafkaOptions.Start} is %q; use earliest, latest, or a time such as 2026-01-02T15:04:05Z", text)
}

// Consumer reads the partitions of the topics that a URL names.
type Consumer struct {
	config Config
	// topic is a name or a pattern.
	topic  string
	client *kgo.Client
	// refreshEvery is how often the brokers are asked for new partitions and topics.
	refreshEvery time.Duration
	decoder      *decoder

	// topicIDs has every topic that has been read, and gone those of them that the brokers no longer list.
	topicIDs map[string][16]byte
	gone     map[string]bool
	// discovered is set once the partitions that exist at the start are known, and resumed once one had a stored offset.
	discovered, resumed bool

	// outage is set while a failure that has been warned of lasts.
	outage atomic.Bool

	// mutex guards the map, and the partitions' ends and epochs, against other goroutines.
	mutex      sync.Mutex
	partitions map[partitionKey]*partition
	byTopic    map[string][]*partition
}

// Open asks the brokers for the topics. Brokers that do not answer now are an error, since the address or the settings may
// be wrong. The caller closes the consumer.
func Open(ctx context.Context, config Config) (*Consumer, error) {
	brokers, topic, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	c := &Consumer{
		config: config, topic: topic, decoder: &decoder{limit: config.Budget.Limit() / 4 * 3},
		topicIDs: map[string][16]byte{}, gone: map[string]bool{}, partitions: map[partitionKey]*partition{}, byTopic: map[string][]*partition{},
	}
	s := newSettings(config.Settings)
	options, err := s.clientOptions(ctx)
	if err != nil {
		return nil, err
	}
	if c.refreshEvery, err = s.period("metadata.max.age.ms", 5*time.Second); err != nil {
		return nil, err
	}
	for _, key := range s.unused() {
		config.Warn("the setting kafka." + key + " is unknown or does not apply, and has no effect")
	}
	c.client, err = kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.RequestRetries(2), kgo.DisableClientMetrics(),
		kgo.WithDecompressor(kgo.DefaultDecompressor(c.decoder)), kgo.MaxDecompressBatchBytes(c.decoder.maxBatch()))...)
	if err != nil {
		return nil, errs.Invalid("%s: %w", config.URL, err)
	}
	c.decoder.inner = c.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	if err := c.discover(ctx); err != nil {
		c.Close()
		return nil, c.explain(err)
	}
	return c, nil
}

// Close ends the connections.
func (c *Consumer) Close() { c.client.Close() }

// Ends returns, for each partition, the offset after its last committed record as the broker last told it. It may be
// called from any goroutine.
func (c *Consumer) Ends() map[message.Partition]int64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	ends := map[message.Partition]int64{}
	for _, p := range c.partitions {
		if p.placed {
			ends[p.Partition] = p.end
		}
	}
	return ends
}

// Failing reports whether a broker is being waited for. It may be called from any goroutine.
func (c *Consumer) Failing() bool { return c.outage.Load() }

const longestTopic = 249

var topicPattern = regexp.MustCompile(`^[a-zA-Z0-9._*-]+$`)

func parseURL(url string) (brokers []string, topic string, _ error) {
	if strings.ContainsAny(url, "@?") {
		return nil, "", errs.Invalid("a kafka:// source takes no credentials or parameters: give them with {Options.Config} kafka.KEY=VALUE")
	}
	hosts, topic, _ := strings.Cut(url[len(scheme):], "/")
	if len(topic) > longestTopic || !topicPattern.MatchString(topic) {
		return nil, "", errs.Invalid("%s names no valid topic: write kafka://HOST:PORT/TOPIC, with letters, digits, '.', '_', '-' and '*' in TOPIC", url)
	}
	for broker := range strings.SplitSeq(hosts, ",") {
		if !strings.Contains(broker[strings.LastIndexByte(broker, ']')+1:], ":") {
			broker += ":9092"
		}
		host, port, err := net.SplitHostPort(broker)
		if _, notPort := strconv.ParseUint(port, 10, 16); errors.Join(err, notPort) != nil || host == "" {
			return nil, "", errs.Invalid("%s names no valid broker: write kafka://HOST:PORT/TOPIC", url)
		}
		brokers = append(brokers, broker)
	}
	return brokers, topic, nil
}

func (c *Consumer) isPattern() bool { return strings.Contains(c.topic, "*") }

func (c *Consumer) matches(topic string) bool {
	match, _ := path.Match(c.topic, topic) // A topic's characters make no bad pattern.
	return match
}

func (c *Consumer) warn(format string, args ...any) { c.config.Warn(fmt.Sprintf(format, args...)) }
