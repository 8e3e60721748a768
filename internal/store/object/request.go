package object

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/retry"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	// MaxAttempts, with Pauses, rides out about ten seconds of throttling or a server's restart.
	MaxAttempts = 8
	// RenewEarly is how long before their expiry credentials are renewed.
	RenewEarly = 5 * time.Minute
	// ConnectTimeout and ReplyTimeout limit the waits for a connection and for a reply to begin.
	ConnectTimeout, ReplyTimeout = 10 * time.Second, time.Minute
	// requestsAtOnce is how many files are handled side by side where a server has no request for a batch.
	requestsAtOnce = 16
)

// Pauses gives the waits between the attempts at a request.
var Pauses = retry.Backoff{Min: 50 * time.Millisecond, Max: 20 * time.Second}

// Tune fits a transport to many long streams, whose bytes arrive as they are stored.
func Tune(t *http.Transport, replyTimeout time.Duration) {
	t.MaxIdleConnsPerHost, t.ResponseHeaderTimeout, t.DisableCompression = 64, replyTimeout, true
	// HTTP/2 buffers megabytes for each idle stream, outside the budget.
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
}

// NewClient returns a tuned client that follows no redirects.
func NewClient() *http.Client {
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: ConnectTimeout}).DialContext,
		TLSHandshakeTimeout: ConnectTimeout, IdleConnTimeout: time.Minute, ExpectContinueTimeout: time.Second,
	}
	Tune(t, ReplyTimeout)
	return &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Each makes a request for every file, several at a time, and stops at the first error.
func Each[L any](ctx context.Context, files []L, request func(context.Context, L) error) error {
	group, ctx := errs.NewGroup(ctx)
	group.SetLimit(requestsAtOnce)
	for _, file := range files {
		group.Go(func() error { return request(ctx, file) })
	}
	return group.Wait()
}

// Refusal is a server's answer other than success.
type Refusal struct {
	Status int
	// Reason is the server's code or message. It holds no secret.
	Reason string
	// NoBucket is set if the whole bucket or container is missing.
	NoBucket bool
}

func (r *Refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the server answered %d %s: %.300s", r.Status, http.StatusText(r.Status), r.Reason), ": ")
}

// Is makes a refusal for lack of rights match fs.ErrPermission. Azure answers bad credentials with the same status.
func (r *Refusal) Is(target error) bool {
	return target == fs.ErrPermission && r.Status == http.StatusForbidden && r.Reason != "AuthenticationFailed"
}

// HTTPStatusCode is what outage.Passing judges the answer by.
func (r *Refusal) HTTPStatusCode() int { return r.Status }

// IsMissing reports whether a file does not exist. A wrong bucket must never pass for a file that is already gone.
func IsMissing(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Status == http.StatusNotFound && !r.NoBucket
}

func isDenial(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && (r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden)
}

// isPassing reports whether a request that failed in this way may succeed later.
func isPassing(err error) bool {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Status == http.StatusRequestTimeout || outage.Passing(r)
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return false
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, network := errors.AsType[net.Error](err)
	return network && !untrusted || errors.Is(err, io.ErrUnexpectedEOF)
}

// Sender makes the requests to one server. It is safe for concurrent use.
type Sender struct {
	// Name is the server's, for messages.
	Name string
	// Vended is set if the credentials come from a catalog.
	Vended *Credentials
	health outage.Server
}

// Send makes a request that is safe to repeat. It tries again after a passing fault, waits out an outage, and renews
// vended credentials once if the server refuses them.
func (s *Sender) Send(ctx context.Context, request func() error) error {
	return s.health.Do(ctx, s.Name, isPassing, func() error { return attempts(ctx, s.Vended, request) })
}

func attempts(ctx context.Context, vended *Credentials, request func() error) error {
	for attempt, renewed := 1, vended == nil; ; attempt++ {
		switch err := request(); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isDenial(err) && !renewed:
			vended.forget()
			renewed = true
		case !isPassing(err) || attempt >= MaxAttempts:
			return err
		default:
			store.NoteRetry(ctx)
			if err := Pauses.Wait(ctx, attempt-1); err != nil {
				return err
			}
		}
	}
}

// Failed turns an error of Sender.Send into the error for the user, and returns nil for nil. It leaves the request's
// URL out, since that may hold a secret.
func Failed(verb, path string, err error) error {
	refusal, _ := errors.AsType[*Refusal](err)
	unsent, _ := errors.AsType[*url.Error](err)
	down, _ := errors.AsType[*outage.Error](err)
	reading := refusal != nil && verb == "read"
	switch {
	case err == nil:
		return nil
	case reading && IsMissing(err):
		return store.NotFound(path)
	case reading && refusal.Status == http.StatusPreconditionFailed:
		return store.Changed(path)
	case reading && refusal.Status == http.StatusRequestedRangeNotSatisfiable:
		err = ErrPastEnd
	case refusal != nil && refusal.NoBucket:
		bucket, _ := Split(path)
		err = fmt.Errorf("%s does not exist", bucket)
	case isDenial(err):
		err = fmt.Errorf("%w; check the credentials and what they may do", refusal)
	case unsent != nil && down != nil:
		err = &outage.Error{Cause: unsent.Err, Lasted: down.Lasted}
	case unsent != nil:
		err = fmt.Errorf("%w; check %s and the network", unsent.Err, store.CloudOf(path).EndpointKey())
	}
	return fmt.Errorf("cannot %s %s: %w", verb, path, err)
}

// Credentials holds what a vendor gave until shortly before it expires. It is safe for concurrent use.
type Credentials struct {
	vendor  store.Vendor
	mu      sync.Mutex
	held    store.Settings
	expires time.Time
}

// Renewing returns the credentials of a vendor, or nil if there is none.
func Renewing(vendor store.Vendor) *Credentials {
	if vendor == nil {
		return nil
	}
	return &Credentials{vendor: vendor}
}

// Get returns the settings that hold the credentials.
func (c *Credentials) Get(ctx context.Context) (store.Settings, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Until(c.expires) < RenewEarly {
		held, expires, err := c.vendor(ctx)
		if err != nil {
			// The cause is only quoted, so that it is not taken for a fault of the storage server.
			return nil, errors.New(err.Error())
		}
		c.held, c.expires = held, expires
	}
	return c.held, nil
}

func (c *Credentials) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expires = time.Time{}
}
