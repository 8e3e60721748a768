package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/retry"
)

// final marks an error that waiting cannot cure, and that says all there is to say.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// passing reports whether an error of brokers that have answered before is worth waiting out.
func passing(err error) bool {
	if _, isFinal := errors.AsType[final](err); isFinal {
		return false
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	refusal, refused := errors.AsType[*kerr.Error](err)
	return !refused || refusal.Retriable || errors.Is(err, kerr.UnknownServerError)
}

// explain names the source in an error, and the settings that may be its cause. Before the brokers have
// answered once, whatever is not their own refusal is likely a matter of the address or the protocol.
func (c *Consumer) explain(err error) error {
	if f, isFinal := errors.AsType[final](err); isFinal {
		return f.error
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, refused := errors.AsType[*kerr.Error](err)
	network, _ := errors.AsType[*net.OpError](err)
	advice := ""
	switch {
	case untrusted:
		advice = errs.Spell("; name the certificate of the brokers' authority with {Options.Config} kafka.ssl.ca.location=FILE, and the broker as its certificate does")
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		advice = "; check the credentials in the settings kafka.sasl.*"
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		advice = "; check the setting kafka.sasl.mechanism"
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		advice = "; the user needs the permission to read the topic"
	case c.discovered:
	case network != nil && network.Op == "dial":
		advice = "; check the address, and that the broker is running"
	case !refused || errors.Is(err, kerr.IllegalSaslState):
		advice = errs.Spell("; check that {Options.Config} kafka.security.protocol is the listener's, and that the credentials or the client certificate for it are there")
	}
	return fmt.Errorf("%s: %w%s", c.config.URL, err, advice)
}

// lookUps is used in place of a broker's id for the requests that find partitions and offsets.
const lookUps = -1

// quietFor is how long requests may fail without a warning. A change of leaders takes less.
const quietFor = 2 * time.Second

var pauses = retry.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}

// failure is a run of failed requests.
type failure struct {
	since  time.Time
	count  int
	warned bool
}

// pause is the wait before the next request. It may be called on nil.
func (f *failure) pause() time.Duration {
	if f == nil {
		return 0
	}
	return pauses.Delay(f.count - 1)
}

// note takes the outcome of a request, and returns the error if it ends the reading.
func (r *reading) note(broker int32, err error) error {
	defer func() {
		r.outage.Store(slices.ContainsFunc(slices.Collect(maps.Values(r.failing)), func(f *failure) bool { return f.warned }))
	}()
	f, who := r.failing[broker], r.config.URL
	if broker != lookUps {
		who = fmt.Sprintf("broker %d of %s", broker, who)
	}
	switch {
	case err == nil:
		if delete(r.failing, broker); f != nil && f.warned {
			r.warn("%s answers again after %s", who, time.Since(f.since).Round(time.Second))
		}
		return nil
	case !passing(err):
		return err
	case f == nil:
		f = &failure{since: time.Now()}
		r.failing[broker] = f
	}
	f.count++
	r.refreshSoon(f.pause() / 2)
	switch lasted := time.Since(f.since); {
	case r.config.UntilEnd && lasted >= outage.Patience:
		return &outage.Error{Cause: err, Lasted: lasted}
	case lasted >= quietFor && !f.warned:
		f.warned = true
		r.warn("%s is failing (%s); waiting for it", who, err)
	}
	return nil
}
