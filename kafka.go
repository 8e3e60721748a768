package nilas

import (
	"cmp"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
)

// KafkaOptions apply to a source of the form kafka://HOST:PORT[,HOST:PORT]/TOPIC, in which a * in TOPIC matches several.
//
// Such a source is a stream, whose CommitEvery is a minute unless it is set. Each commit stores the offsets that it has
// reached, and the next call resumes after them. Only committed records are read. The client's settings, such as
// "kafka.security.protocol", are in Options.Config.
type KafkaOptions struct {
	// Start says where a partition begins that has no stored offset: "earliest", which is the default, "latest", or a
	// time such as "2026-01-02T15:04:05Z". "latest" applies only while no partition of the source has one.
	Start string
	// UntilEnd ends the call at the offsets that were the latest when it began.
	UntilEnd bool
}

// IsKafka reports whether a source names Kafka topics.
func IsKafka(source string) bool { return kafka.IsURL(source) }

// stream returns the stream options for some sources, given the caller's, which may be nil.
func (o KafkaOptions) stream(sources []string, given *StreamOptions) (*StreamOptions, error) {
	if !slices.ContainsFunc(sources, IsKafka) {
		if o != (KafkaOptions{}) {
			return nil, errs.Invalid("{KafkaOptions.Start} and {KafkaOptions.UntilEnd} need a kafka:// source")
		}
		return given, nil
	}
	s := *cmp.Or(given, &StreamOptions{})
	s.CommitEvery = cmp.Or(s.CommitEvery, time.Minute)
	return &s, nil
}
