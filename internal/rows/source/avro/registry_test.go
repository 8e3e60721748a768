package avro

import (
	"context"
	"encoding/pem"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/rows/source/message"
)

// fakeRegistry has the schemas 1 and 2, which are int and long.
func fakeRegistry(t *testing.T, options ...srfake.Option) *srfake.Registry {
	fake := srfake.New(options...)
	t.Cleanup(fake.Close)
	fake.SeedSchema("a", 1, 1, sr.Schema{Schema: `"int"`})
	fake.SeedSchema("b", 1, 2, sr.Schema{Schema: `"long"`})
	return fake
}

func framed(id byte, body string) []byte { return append([]byte{0, 0, 0, 0, id}, body...) }

// teach passes a batch through a registry, and returns the JSON or the fault of each value that comes out, and the end's error.
func teach(ctx context.Context, settings map[string]string, messages ...message.Message) (got []string, _ error) {
	r, err := Open(settings, true)
	if err != nil {
		return nil, err
	}
	for batch, err := range r.Teach(func(context.Context) iter.Seq2[message.Batch, error] {
		return func(yield func(message.Batch, error) bool) { yield(message.Batch{Messages: messages}, nil) }
	})(ctx) {
		if err != nil {
			return got, err
		}
		for _, m := range batch.Messages {
			_, text, err := r.Events(1 << 20).JSON(&m)
			if _, payload, found := strings.Cut(string(text), `"payload":`); found {
				text = []byte(strings.TrimSuffix(payload, "}"))
			} else if err != nil {
				text = []byte(err.Error())
			}
			got = append(got, string(text))
		}
	}
	return got, nil
}

func values(all ...[]byte) (messages []message.Message) {
	for _, v := range all {
		messages = append(messages, message.Message{Value: v})
	}
	return messages
}

func at(url string, more ...string) map[string]string {
	settings := map[string]string{"schema.registry.url": url}
	for i := 0; i < len(more); i += 2 {
		settings[more[i]] = more[i+1]
	}
	return settings
}

func TestSchemasAreFetchedOnceWithWhatTheyReferTo(t *testing.T) {
	fake := fakeRegistry(t)
	refer := func(subjects ...string) (refs []sr.SchemaReference) {
		for _, subject := range subjects {
			refs = append(refs, sr.SchemaReference{Name: subject, Subject: subject, Version: 1})
		}
		return refs
	}
	fake.SeedSchema("x.Base", 1, 3, sr.Schema{Schema: `{"type":"enum","name":"Base","namespace":"x","symbols":["A","B"]}`})
	fake.SeedSchema("x.Left", 1, 4, sr.Schema{Schema: `{"type":"record","name":"x.Left","fields":[{"name":"l","type":"Base"}]}`, References: refer("x.Base")})
	fake.SeedSchema("top", 1, 5, sr.Schema{
		Schema: `{"type":"record","name":"Top","fields":[{"name":"a","type":"x.Left"},{"name":"b","type":"x.Base"}]}`, References: refer("x.Left", "x.Base"),
	})
	fake.SeedSchema("json", 1, 6, sr.Schema{Schema: `{}`, Type: sr.TypeJSON})
	fake.SeedSchema("proto", 1, 7, sr.Schema{Schema: `syntax = "proto3";`, Type: sr.TypeProtobuf})
	var requests atomic.Int32
	fake.Intercept(func(http.ResponseWriter, *http.Request) bool { return requests.Add(1) < 0 })

	messages := values(framed(5, "\x02\x00"), framed(5, "\x00\x02"), framed(99, ""), framed(99, ""), framed(6, `{"j":1}`), []byte(`{"k":1}`), []byte("\x01"), nil)
	messages = append(messages, message.Message{Value: []byte{4}, Headers: []message.Header{{Key: "__value_schema_id", Value: framed(1, "")}}})
	got, err := teach(t.Context(), at(fake.URL()), append(messages, values(framed(7, "\x00"), framed(1, "\x02"))...)...)
	assert.ErrorContains(t, err, "schema 7 is Protobuf")
	missing := "the schema registry at " + fake.URL() + " has no schema 99"
	assert.Equal(t, []string{
		`{"a":{"l":"B"},"b":"A"}`, `{"a":{"l":"A"},"b":"B"}`, missing, missing, `{"j":1}`, `{"k":1}`, errNotFramed.Error(), ``, `2`,
	}, got)
	assert.EqualValues(t, 7, requests.Load())
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	basic, bearer := fakeRegistry(t, srfake.WithAuth("Basic dXNlcjpodW50ZXI6Mg==")), fakeRegistry(t, srfake.WithAuth("Bearer hunter:2"))
	for _, settings := range []func(secret string) map[string]string{
		func(s string) map[string]string { return at(basic.URL(), "basic.auth.user.info", "user:"+s) },
		func(s string) map[string]string {
			return at(basic.URL(), "schema.registry.basic.auth.user.info", "user:"+s)
		},
		func(s string) map[string]string { return at(strings.Replace(basic.URL(), "//", "//user:"+s+"@", 1)) },
		func(s string) map[string]string { return at(bearer.URL(), "schema.registry.bearer.auth.token", s) },
	} {
		got, err := teach(t.Context(), settings("hunter:2"), values(framed(1, "\x02"))...)
		require.NoError(t, err)
		assert.Equal(t, []string{"1"}, got)
		_, err = teach(t.Context(), settings("hunter:3"), values(framed(1, "\x02"))...)
		require.ErrorContains(t, err, "check the setting schema.registry.basic.auth.user.info")
		assert.NotContains(t, err.Error(), "hunter")
	}
	for _, settings := range []map[string]string{at("user:hunter@127.0.0.1"), at("http://user:1/hunter@127.0.0.1"), at(basic.URL(), "basic.auth.user.info", "hunter")} {
		_, err := Open(settings, true)
		require.ErrorContains(t, err, "must be")
		assert.NotContains(t, err.Error(), "hunter")
	}
}

func TestARegistryIsTrustedByItsAuthority(t *testing.T) {
	server := httptest.NewTLSServer(fakeRegistry(t).Handler())
	defer server.Close()
	_, err := teach(t.Context(), at(server.URL), values(framed(1, "\x02"))...)
	assert.ErrorContains(t, err, "certificate")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	got, err := teach(t.Context(), at(server.URL, "schema.registry.ssl.ca.pem", string(authority)), values(framed(1, "\x02"))...)
	require.NoError(t, err)
	assert.Equal(t, []string{"1"}, got)
}

func TestAnOutageIsWaitedOutAndAWrongServerIsNot(t *testing.T) {
	fake := fakeRegistry(t)
	var requests atomic.Int32
	fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		down := requests.Add(1) == 2
		if down {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	var warnings []string
	ctx := outage.Job(t.Context(), func(text string) { warnings = append(warnings, text) })
	got, err := teach(ctx, at(fake.URL()), values(framed(1, "\x02"), framed(2, "\x04"))...)
	require.NoError(t, err)
	assert.Equal(t, []string{"1", "2"}, got)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "is failing (it answers 503")

	// Its 404 must not make bad records of good messages.
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	_, err = teach(ctx, at(other.URL), values(framed(1, "\x02"))...)
	assert.ErrorContains(t, err, "check the setting schema.registry.url")
	got, err = teach(ctx, at(other.URL), values([]byte{0, 0x80, 0, 0, 0})...)
	require.NoError(t, err)
	assert.Equal(t, []string{"the schema registry at " + other.URL + " has no schema 2147483648"}, got)
}
