package rest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/retry"
	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/store"
)

// session sends requests to a REST catalog.
type session struct {
	settings iceberg.Properties
	// root ends in /v1/ and the catalog's prefix.
	root string
	// where names the catalog in errors. It holds no password.
	where string
	// endpoints are those that the catalog serves, if it has said.
	endpoints []string
	// idempotent is set if the catalog heeds Idempotency-Key.
	idempotent bool
	client     *http.Client
	auth       *authorizer
	// tableToken, if set, came with a table and goes before the catalog's own token.
	tableToken string
	// cannotVend is set once the catalog has refused a request because that asked for storage credentials.
	cannotVend *atomic.Bool
}

const (
	delegationHeader = "X-Iceberg-Access-Delegation"
	// statusAuthExpired is the REST specification's own status for a token that has run out.
	statusAuthExpired = 419
	// attempts is how often a request is tried, and longestPause the most that is waited in between.
	attempts     = 4
	longestPause = 30 * time.Second
)

func newSession(ctx context.Context, settings iceberg.Properties) (*session, error) {
	uri, err := url.Parse(settings["uri"])
	if err != nil || uri.Host == "" || uri.Scheme != "http" && uri.Scheme != "https" {
		return nil, errs.Invalid("the uri of a REST catalog must be a URL such as https://host/path")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second, TLSHandshakeTimeout: 30 * time.Second}
	if transport.TLSClientConfig, err = tlsConfig(settings); err != nil {
		return nil, err
	}
	s := &session{settings: settings, root: strings.TrimSuffix(settings["uri"], "/") + "/v1/", where: uri.Scheme + "://" + uri.Host + uri.Path}
	s.client = &http.Client{Transport: transport, Timeout: driver.FlightTimeout, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse // Following would turn a commit into a GET, whose success proves nothing.
	}}
	s.cannotVend = new(atomic.Bool)
	s.auth, err = newAuthorizer(ctx, settings)
	return s, err
}

// configured asks the catalog for its defaults and overrides, and returns the session that follows from them.
func (s *session) configured(ctx context.Context) (*session, error) {
	var config struct {
		Defaults, Overrides iceberg.Properties
		Endpoints           []string
		KeyLifetime         string `json:"idempotency-key-lifetime"`
	}
	path := "config"
	if warehouse := s.settings["warehouse"]; warehouse != "" {
		path += "?warehouse=" + url.QueryEscape(warehouse)
	}
	if err := s.call(ctx, http.MethodGet, path, nil, &config); err != nil {
		return nil, err
	}
	next, err := newSession(ctx, merged(config.Defaults, s.settings, config.Overrides))
	if err != nil {
		return nil, err
	}
	if prefix := strings.Trim(next.settings["prefix"], "/"); prefix != "" {
		next.root += prefix + "/"
	}
	next.endpoints, next.idempotent = config.Endpoints, config.KeyLifetime != ""
	if next.auth.oauth != nil {
		next.auth.token = s.auth.token
	}
	s.client.CloseIdleConnections()
	return next, nil
}

// serves returns an error if the catalog has listed its endpoints and this one is not among them.
func (s *session) serves(endpoint, what string) error {
	if len(s.endpoints) > 0 && !slices.Contains(s.endpoints, endpoint) {
		return errs.Unsupported("catalog %s does not offer to %s (%s)", s.where, what, endpoint)
	}
	return nil
}

// merged returns all settings, of which later ones win.
func merged(layers ...map[string]string) iceberg.Properties {
	all := iceberg.Properties{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// statusError is an answer other than success.
type statusError struct {
	status     int
	text       string
	retryAfter string
}

func (e *statusError) Error() string { return e.text }

// HTTPStatusCode is what outage.Passing judges the answer by.
func (e *statusError) HTTPStatusCode() int { return e.status }

// statusOf returns the status that err carries, or 0.
func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return 0
}

// request is what all attempts of one call share.
type request struct {
	method, url string
	header      http.Header
	body        []byte
	// harmless is set if the request changes nothing, although it is no GET.
	harmless bool
	// key, if set, has the catalog apply the request once however often it arrives.
	key string
}

func (r request) reads() bool { return r.method == http.MethodGet || r.harmless }

// call sends a request to a path below the catalog's prefix. See do.
func (s *session) call(ctx context.Context, method, path string, in, out any) error {
	return s.do(ctx, request{method: method, url: s.root + path}, in, out)
}

// do sends a request and decodes the answer into out, if that is not nil. It repeats a request whose token was
// refused. It also repeats a request that met a passing fault, if that is safe. If the request was never sent, the
// error is a *driver.Refusal.
func (s *session) do(ctx context.Context, req request, in, out any) error {
	if in != nil {
		var err error
		if req.body, err = json.Marshal(in); err != nil {
			return &driver.Refusal{Cause: err, Certain: true}
		}
	}
	if !req.reads() && s.idempotent {
		req.key = uuid.Must(uuid.NewV7()).String()
	}
	// open is the error of an attempt that may have been applied. The refusal of a later attempt does not disprove
	// that.
	var open error
	for try, renewed, ofTable := 1, false, s.tableToken != ""; ; try++ {
		token := s.tableToken
		if !ofTable {
			var err error
			if token, err = s.auth.bearer(ctx, s.client); err != nil {
				return cmp.Or[error](open, &driver.Refusal{Cause: fmt.Errorf("catalog %s: %w", s.where, err), Certain: true})
			}
		}
		delegated := !s.cannotVend.Load()
		err := s.send(ctx, req, token, out)
		if err == nil {
			return nil
		}
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return cmp.Or[error](open, &driver.Refusal{Cause: fmt.Errorf("%w; if it has a private authority, set ssl.cabundle", err), Certain: true})
		}
		if _, refused := errors.AsType[*driver.Refusal](classify(err)); !refused && !req.reads() {
			open = cmp.Or(open, err)
		}
		status := statusOf(err)
		stale := status == http.StatusUnauthorized || status == statusAuthExpired
		switch wait, again := req.pause(err, try); {
		case delegated && refusesToVend(err):
			s.cannotVend.Store(true)
			if req.key != "" {
				req.key = uuid.Must(uuid.NewV7()).String() // The old key would bring the same answer.
			}
		case ofTable && (stale || status == http.StatusForbidden):
			ofTable = false
		case stale && !renewed && s.auth.forget(token):
			renewed = true
		case !again:
			return cmp.Or(open, err)
		case retry.Sleep(ctx, wait) == nil:
		case req.reads():
			return ctx.Err()
		default:
			return cmp.Or(open, err)
		}
	}
}

// refusesToVend recognizes Polaris's answers for storage that has no STS, and for an external catalog. The client is
// then to use its own credentials.
func refusesToVend(err error) bool {
	status := statusOf(err)
	return (status == http.StatusBadRequest || status == http.StatusForbidden) && strings.Contains(err.Error(), "Credential vending")
}

// pause says whether and when a request is sent again after its nth failure. A request that changes something is
// repeated only if it has an idempotency key, or if the catalog asks for that.
func (r request) pause(err error, n int) (wait time.Duration, again bool) {
	safe := r.reads() || r.key != ""
	wait = retry.Backoff{Min: 25 * time.Millisecond, Max: longestPause, Factor: 4}.Delay(n - 1)
	if e, ok := errors.AsType[*statusError](err); ok {
		if asked, ok := parseRetryAfter(e.retryAfter); ok && (e.status == http.StatusTooManyRequests || e.status == http.StatusServiceUnavailable) {
			safe, wait = true, max(wait, asked)
		}
	}
	return wait, safe && outage.Passing(err) && n < attempts && wait <= longestPause
}

// parseRetryAfter reads a number of seconds or a date.
func parseRetryAfter(text string) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(text)
	return time.Until(at), err == nil
}

func (s *session) send(ctx context.Context, req request, token string, out any) error {
	r, err := http.NewRequestWithContext(ctx, req.method, req.url, bytes.NewReader(req.body))
	if err != nil {
		return &driver.Refusal{Cause: errs.Invalid("catalog %s: its prefix or namespace separator does not fit in a URL", s.where), Certain: true}
	}
	if req.key != "" {
		r.Header.Set("Idempotency-Key", req.key)
		// With that header net/http would repeat the request unseen, and report only the last attempt's failure.
		r.GetBody = nil
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("User-Agent", "nilas")
	// Lakekeeper signs requests of its own accord if it cannot vend. Nessie has to be asked, and Polaris refuses that.
	if s.isNessie() {
		r.Header.Set(delegationHeader, "vended-credentials,remote-signing")
	} else if !s.cannotVend.Load() {
		r.Header.Set(delegationHeader, "vended-credentials")
	}
	maps.Copy(r.Header, headersOf(s.settings))
	maps.Copy(r.Header, req.header)
	if err := s.auth.authorize(r, token, req.body); err != nil {
		return &driver.Refusal{Cause: fmt.Errorf("catalog %s: %w", s.where, err), Certain: true}
	}
	response, err := s.client.Do(r)
	if err != nil {
		err = fmt.Errorf("no answer from the catalog: %w", err)
		if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" {
			return &driver.Refusal{Cause: err, Certain: true}
		}
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		answer, _ := io.ReadAll(response.Body) // The status says enough.
		return s.statusError(response, answer, token)
	}
	body := &metadata.WatchedReader{Reader: response.Body}
	switch err := decode(body, out); {
	case body.Err != nil:
		return fmt.Errorf("the catalog's answer broke off: %w", &url.Error{Op: req.method, URL: s.where, Err: body.Err})
	case err == nil, errors.Is(err, metadata.ErrDamaged), errors.Is(err, errors.ErrUnsupported), errors.Is(err, errs.ErrBudget):
		return err
	default:
		return fmt.Errorf("%s does not answer like a REST catalog: %w", s.where, err)
	}
}

// decode reads an answer into out, if that is not nil. A table is decoded as it arrives, since its history may be long.
func decode(body io.Reader, out any) error {
	if table, ok := out.(*tableAnswer); ok {
		return table.decode(body)
	}
	answer, err := io.ReadAll(body)
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

// headersOf returns the headers that the settings add to every request.
func headersOf(settings iceberg.Properties) http.Header {
	header := http.Header{}
	for name, value := range store.Settings(settings).Prefixed("header.") {
		header.Set(name, value)
	}
	return header
}

func (s *session) statusError(response *http.Response, answer []byte, token string) error {
	var body struct {
		Error   struct{ Message string }
		Message string
	}
	_ = json.Unmarshal(answer, &body) // A proxy's error page has no message.
	message := secret.Without(cmp.Or(body.Error.Message, body.Message), s.secrets(response.Request, token))
	text := fmt.Sprintf("catalog %s answered %s", s.where, response.Status)
	if message != "" {
		text += fmt.Sprintf(": %.500q", message)
	}
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, statusAuthExpired:
		text += "; check the token or credential, and its permissions"
	case http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		text += "; set the uri to where the catalog has moved"
	}
	return &statusError{response.StatusCode, text, response.Header.Get("Retry-After")}
}

// secrets returns what a server may quote from a request and no error may show.
func (s *session) secrets(r *http.Request, token string) []string {
	secrets := []string{token, s.settings["credential"], s.settings["auth.basic.password"]}
	for name, values := range r.Header {
		if secret.InHeader(name) {
			for _, value := range values {
				if _, rest, ok := strings.Cut(value, " "); ok && name == "Authorization" {
					value = rest // The scheme is no secret.
				}
				secrets = append(secrets, value)
			}
		}
	}
	return secrets
}
