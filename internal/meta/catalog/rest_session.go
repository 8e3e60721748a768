package catalog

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
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
)

// session sends requests to a REST catalog.
type session struct {
	settings iceberg.Properties
	// root ends in /v1/ and the catalog's prefix.
	root string
	// where names the catalog in errors. It holds no password.
	where     string
	endpoints []string
	client    *http.Client
	auth      *authorizer
}

const (
	// statusAuthExpired is the REST specification's own status for a token that has run out.
	statusAuthExpired = 419
	// reads is how often a GET is tried.
	reads = 4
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
	s.client = &http.Client{Transport: transport, Timeout: flightTimeout, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse // Following would turn a commit into a GET, whose success proves nothing.
	}}
	s.auth, err = newAuthorizer(ctx, settings)
	return s, err
}

// configured asks the catalog for its defaults and overrides, and returns the session that follows from them.
func (s *session) configured(ctx context.Context) (*session, error) {
	var config struct {
		Defaults, Overrides iceberg.Properties
		Endpoints           []string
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
	if next.endpoints = config.Endpoints; next.auth.oauth != nil {
		next.auth.token = s.auth.token
	}
	s.client.CloseIdleConnections()
	return next, nil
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
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

// statusOf returns the status that err carries, or 0.
func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return 0
}

// call sends a request and decodes the answer into out, if that is not nil. It repeats a GET that may have met a passing
// fault, and any request whose token was refused. A request that did not leave is a *refusal.
func (s *session) call(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return &refusal{cause: err, certain: true}
		}
	}
	for try, renewed := 1, false; ; try++ {
		token, err := s.auth.bearer(ctx, s.client)
		if err != nil {
			return &refusal{cause: fmt.Errorf("catalog %s: %w", s.where, err), certain: true}
		}
		err = s.send(ctx, method, path, token, body, out)
		_, broken := errors.AsType[*url.Error](err)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return &refusal{cause: fmt.Errorf("%w; if it has a private authority, set ssl.cabundle", err), certain: true}
		}
		switch status := statusOf(err); {
		case (status == http.StatusUnauthorized || status == statusAuthExpired) && !renewed && s.auth.forget(token):
			renewed = true
		case method == http.MethodGet && try < reads && (broken || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError):
			wait := 25 * time.Millisecond << (2 * (try - 1))
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(wait + rand.N(wait)):
			}
		default:
			return err
		}
	}
}

func (s *session) send(ctx context.Context, method, path, token string, body []byte, out any) error {
	r, err := http.NewRequestWithContext(ctx, method, s.root+path, bytes.NewReader(body))
	if err != nil {
		return &refusal{cause: errs.Invalid("catalog %s: its prefix or namespace separator does not fit in a URL", s.where), certain: true}
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("User-Agent", "nilas")
	r.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	for key, value := range s.settings {
		if name, ok := strings.CutPrefix(key, "header."); ok {
			r.Header.Set(name, value)
		}
	}
	if err := s.auth.authorize(r, token, body); err != nil {
		return &refusal{cause: fmt.Errorf("catalog %s: %w", s.where, err), certain: true}
	}
	response, err := s.client.Do(r)
	if err != nil {
		err = fmt.Errorf("no answer from the catalog: %w", err)
		if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" {
			return &refusal{cause: err, certain: true}
		}
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return s.statusError(response, answer, token)
	case err != nil:
		return fmt.Errorf("the catalog's answer broke off: %w", &url.Error{Op: method, URL: s.where, Err: err})
	case out != nil:
		if err := json.Unmarshal(answer, out); err != nil {
			return fmt.Errorf("%s does not answer like a REST catalog: %w", s.where, err)
		}
	}
	return nil
}

func (s *session) statusError(response *http.Response, answer []byte, token string) error {
	var body struct {
		Error   struct{ Message string }
		Message string
	}
	_ = json.Unmarshal(answer, &body) // A proxy's error page has no message.
	message := cmp.Or(body.Error.Message, body.Message)
	for _, secret := range s.secrets(response.Request, token) {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "***")
		}
	}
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
	return &statusError{response.StatusCode, text}
}

var secretHeader = regexp.MustCompile(`(?i)auth|key|token|secret|password|cookie`)

// secrets returns what a server may quote from a request and no error may show, longest first.
func (s *session) secrets(r *http.Request, token string) []string {
	secrets := []string{token, s.settings["credential"], s.settings["auth.basic.password"]}
	for name, values := range r.Header {
		if secretHeader.MatchString(name) {
			for _, value := range values {
				if _, rest, ok := strings.Cut(value, " "); ok && name == "Authorization" {
					value = rest // The scheme is no secret.
				}
				secrets = append(secrets, value)
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}
