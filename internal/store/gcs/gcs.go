// Package gcs is the store for Google Cloud Storage. It speaks the JSON API itself, since each of Google's clients for
// that API brings gRPC. The credentials come from Google's library. Every upload carries a CRC32C, and a file for which
// the server reports another checksum is removed.
package gcs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
)

// Store serves any bucket with one client, which it builds on first use.
type Store struct {
	object.Resolver[location]
	cfg    store.Config
	mu     sync.Mutex
	client *client
}

// New returns a store for the buckets that cfg reaches.
func New(cfg store.Config) *Store {
	s := &Store{cfg: cfg}
	s.Resolver = s.resolve
	return s
}

// location is an object.Location.
type location struct {
	*client
	path, bucket, key string
}

func (s *Store) resolve(_ context.Context, path string) (location, error) {
	bucket, key := object.Split(path)
	if bucket == "" || strings.ContainsAny(bucket, ":@") {
		return location{}, errs.Invalid("a gs:// location is gs://bucket/key, and takes no credentials or port")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil {
		client, err := newClient(s.cfg)
		if err != nil {
			return location{}, fmt.Errorf("%s: %w", path, err)
		}
		s.client = client
	}
	return location{s.client, path, bucket, key}, nil
}

// Settings implements store.Store. It gives the endpoint unless that is Google's, and the digest of a customer's key.
func (s *Store) Settings(ctx context.Context, path string) (store.Settings, error) {
	l, err := s.resolve(ctx, path)
	if err != nil {
		return nil, err
	}
	settings := store.Settings{KeyDigest: l.writeKey.Get(digestHeader)}
	if l.endpoint != googleEndpoint {
		settings[store.GCS.EndpointKey()] = l.endpoint
	}
	return settings, nil
}

// request is one call of the API.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         []byte
}

func (l location) objects() string { return "/storage/v1/b/" + url.PathEscape(l.bucket) + "/o" }
func (l location) object() string  { return l.objects() + "/" + url.PathEscape(l.key) }

// reply is a successful answer, whose body the caller closes.
type reply struct{ *http.Response }

// open makes one attempt at a request.
func (l location) open(ctx context.Context, req request) (reply, error) {
	query := url.Values{}
	if maps.Copy(query, req.query); l.payer != "" {
		query.Set("userProject", l.payer)
	}
	r, err := http.NewRequestWithContext(ctx, req.method, l.endpoint+req.path+"?"+query.Encode(), bytes.NewReader(req.body))
	if err != nil {
		return reply{}, err
	}
	maps.Copy(r.Header, req.header)
	r.Header.Set("User-Agent", "nilas")
	var token string
	if l.token != nil {
		if token, err = l.token(ctx); err != nil {
			return reply{}, err
		}
		r.Header.Set("Authorization", "Bearer "+token)
	}
	answer, err := l.http.Do(r)
	// The status 308 means that an upload waits for its next part.
	if err != nil || answer.StatusCode < http.StatusMultipleChoices || answer.StatusCode == http.StatusPermanentRedirect && query.Has(uploadID) {
		return reply{answer}, err
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(answer.Body, 64<<10)) // The status says enough.
	// The answer to a download is plain text, and any other is JSON.
	var body struct{ Error struct{ Message string } }
	_ = json.Unmarshal(text, &body)
	reason := strings.Join(strings.Fields(cmp.Or(body.Error.Message, string(text))), " ")
	return reply{}, &object.Refusal{
		Status:   answer.StatusCode,
		Reason:   secret.Without(reason, []string{token, query.Get(uploadID), r.Header.Get("X-Goog-Encryption-Key")}),
		NoBucket: answer.StatusCode == http.StatusNotFound && strings.Contains(reason, "specified bucket does not exist"),
	}
}

// call makes a request until it succeeds, and returns the answer's header. If out is not nil, it takes the answer's JSON.
func (l location) call(ctx context.Context, req request, out any) (header http.Header, err error) {
	err = l.sender.Send(ctx, func() error {
		answer, err := l.open(ctx, req)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		header = answer.Header
		text, err := io.ReadAll(answer.Body)
		if err == nil && out != nil && answer.StatusCode != http.StatusPermanentRedirect && json.Unmarshal(text, out) != nil {
			return errNotGCS
		}
		return err
	})
	return header, err
}

var errNotGCS = errs.Invalid("the server does not answer like GCS; check %s", store.GCS.EndpointKey())

func (l location) Failed(verb string, err error) error { return object.Failed(verb, l.path, err) }

func (l location) Open(ctx context.Context, r store.Range) (a object.Answer, err error) {
	// Without this header, GCS would unpack an object that is stored with gzip, and ignore the range.
	req := request{method: http.MethodGet, path: l.object(), query: url.Values{"alt": {"media"}}, header: http.Header{"Accept-Encoding": {"gzip"}}}
	maps.Copy(req.header, l.readKey)
	if span := object.RangeHeader(r); span != "" {
		req.header.Set("Range", span)
	}
	if r.Version != "" {
		if strings.Trim(r.Version, "0123456789") != "" {
			return a, store.Changed(l.path) // No file has such a generation, and GCS would call the request malformed.
		}
		req.query.Set("ifGenerationMatch", r.Version)
	}
	err = l.sender.Send(ctx, func() error {
		answer, err := l.open(ctx, req)
		if err != nil {
			return err
		}
		a = object.Answer{Body: answer.Body, Version: answer.Header.Get("X-Goog-Generation")}
		if answer.ContentLength >= 0 {
			a.Length = &answer.ContentLength
		}
		if span := answer.Header.Get("Content-Range"); span != "" {
			a.Range = &span
		}
		return nil
	})
	return a, l.Failed("read", err)
}

// resource is the API's description of an object.
type resource struct {
	Name       string
	Size       int64 `json:",string"`
	Updated    time.Time
	Generation string
	CRC32C     string
}

func (l location) Head(ctx context.Context) (object.Head, error) {
	var r resource
	_, err := l.call(ctx, request{method: http.MethodGet, path: l.object()}, &r)
	if err == nil && r.Name != l.key {
		err = errNotGCS
	}
	return object.Head{Size: r.Size, Modified: r.Updated, Version: r.Generation}, l.Failed("read", err)
}

func (l location) Page(ctx context.Context, recursive bool, token string) (object.Page, error) {
	query := url.Values{"prefix": {l.key}, "prettyPrint": {"false"}, "fields": {"kind,nextPageToken,prefixes,items(name,size,updated)"}}
	if !recursive {
		query.Set("delimiter", "/")
	}
	if token != "" {
		query.Set("pageToken", token)
	}
	var listing struct {
		Kind, NextPageToken string
		Prefixes            []string
		Items               []resource
	}
	_, err := l.call(ctx, request{method: http.MethodGet, path: l.objects(), query: query}, &listing)
	if err == nil && listing.Kind != "storage#objects" {
		err = object.ErrNotAListing
	}
	page := object.Page{Next: listing.NextPageToken}
	for _, r := range listing.Items {
		page.Entries = append(page.Entries, store.Info{Path: r.Name, Size: r.Size, Modified: r.Updated})
	}
	for _, prefix := range listing.Prefixes {
		page.Entries = append(page.Entries, store.Info{Path: prefix, Dir: true})
	}
	return page, l.Failed("list", err)
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, paths ...string) error {
	files, err := s.Files(ctx, paths)
	if err != nil {
		return err
	}
	return object.Each(ctx, files, deleteFile)
}

func deleteFile(ctx context.Context, l location) error {
	if _, err := l.call(ctx, request{method: http.MethodDelete, path: l.object()}, nil); !object.IsMissing(err) {
		return l.Failed("delete", err)
	}
	return nil
}
