package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas/internal/errs"
)

// settings are Kafka's client settings, under the names of either the Java client or librdkafka. No error shows a value
// that could be a secret.
type settings struct {
	values map[string]string
	used   map[string]bool
}

func newSettings(values map[string]string) *settings {
	return &settings{values: values, used: map[string]bool{}}
}

// get returns the first value that one of the names of a setting has.
func (s *settings) get(names ...string) (value string) {
	for _, name := range names {
		value, s.used[name] = cmp.Or(value, s.values[name]), true
	}
	return value
}

// unused returns the keys that nothing has asked for.
func (s *settings) unused() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.values)), func(key string) bool {
		return s.used[key] || strings.HasPrefix(key, "schema.registry.") || strings.HasPrefix(key, "basic.auth.") || strings.HasPrefix(key, "bearer.auth.")
	})
}

func (s *settings) period(name string, fallback time.Duration) (time.Duration, error) {
	text := s.get(name)
	if text == "" {
		return fallback, nil
	}
	millis, err := strconv.ParseInt(text, 10, 32)
	if err != nil || millis < 10 {
		return 0, errs.Invalid("the setting kafka.%s is %q; use a number of milliseconds from 10 up", name, text)
	}
	return time.Duration(millis) * time.Millisecond, nil
}

func (s *settings) clientOptions(ctx context.Context) ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.ClientID(cmp.Or(s.get("client.id"), "nilas"))}
	protocol := strings.ToUpper(s.get("security.protocol"))
	if !slices.Contains([]string{"", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return nil, errs.Invalid("the setting kafka.security.protocol is %q; use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", protocol)
	}
	// Guessing the protocol could send a password in the clear.
	for _, key := range s.unused() {
		if protocol == "" && (strings.HasPrefix(key, "sasl.") || strings.HasPrefix(key, "ssl.")) {
			return nil, errs.Invalid("the setting kafka.%s needs a protocol: add {Options.Config} kafka.security.protocol=SASL_SSL, SASL_PLAINTEXT or SSL", key)
		}
	}
	if strings.HasSuffix(protocol, "SSL") {
		config, err := s.tls()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if strings.HasPrefix(protocol, "SASL") {
		mechanism, err := s.sasl(ctx)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}
