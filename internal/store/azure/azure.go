// Package azure is the store for Azure Blob Storage and Data Lake Storage. It reaches both through the Blob service.
// Credentials go only to Microsoft's hosts or to an endpoint that the settings name, whatever host a location has.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
)

// Store serves any account, with a client for each container that it builds on first use.
type Store struct {
	object.Resolver[location]
	cfg    store.Config
	http   *http.Client
	vended *object.Credentials

	mu      sync.Mutex
	clients map[string]*client // by the authority of a location
	// identity serves all accounts that have no key or signature.
	identity *identity
}

// New returns a store for the accounts that cfg reaches.
func New(cfg store.Config) *Store {
	s := &Store{cfg: cfg, http: object.NewClient(), vended: object.Renewing(cfg.Vendors[store.Azure]), clients: map[string]*client{}}
	s.Resolver = s.resolve
	return s
}

// location is an object.Location.
type location struct {
	*client
	path, key string
}

// resolve takes abfss://CONTAINER@HOST/KEY, or abfss://CONTAINER/KEY in the account that the settings name.
func (s *Store) resolve(_ context.Context, path string) (location, error) {
	authority, key := object.Split(path)
	name, host, _ := strings.Cut(authority, "@")
	if name == "" || strings.Contains(authority, ":") || strings.Contains(name, ".") && host == "" {
		return location{}, errs.Invalid("a location in Azure is abfss://CONTAINER@ACCOUNT.dfs.%s/PATH, and takes no credentials or port", publicSuffix)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clients[authority] == nil {
		client, err := s.newClient(name, strings.ToLower(host))
		if err != nil {
			return location{}, fmt.Errorf("%s: %w", path, err)
		}
		s.clients[authority] = client
	}
	return location{s.clients[authority], path, key}, nil
}

// Settings implements store.Store. It gives only the endpoint, and that only if the settings choose one.
func (s *Store) Settings(ctx context.Context, path string) (store.Settings, error) {
	l, err := s.resolve(ctx, path)
	if err != nil {
		return nil, err
	}
	return store.Settings{store.Azure.EndpointKey(): l.custom}, nil
}

// send makes a request until it succeeds. Of a refusal it keeps only the code, since the message may quote a signature.
func send[T any](ctx context.Context, l location, request func() (T, error)) (out T, err error) {
	err = l.sender.Send(ctx, func() (err error) {
		out, err = request()
		if e, ok := errors.AsType[*azcore.ResponseError](err); ok {
			return &object.Refusal{Status: e.StatusCode, Reason: e.ErrorCode, NoBucket: e.ErrorCode == "ContainerNotFound"}
		}
		return err
	})
	return out, err
}

func (l location) Failed(verb string, err error) error { return object.Failed(verb, l.path, err) }

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// isDirectory reports whether a blob stands for a directory, as in an account with a hierarchical namespace.
func isDirectory(metadata map[string]*string) bool {
	for key, v := range metadata {
		if strings.EqualFold(key, "hdi_isfolder") && strings.EqualFold(value(v), "true") {
			return true
		}
	}
	return false
}

func (l location) Open(ctx context.Context, r store.Range) (object.Answer, error) {
	options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.Offset}}
	if r.Length < math.MaxInt64-r.Offset {
		options.Range.Count = r.Length
	}
	if r.Version != "" {
		options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(r.Version))}}
	}
	out, err := send(ctx, l, func() (blob.DownloadStreamResponse, error) {
		return l.NewBlobClient(l.key).DownloadStream(ctx, options)
	})
	if err != nil {
		return object.Answer{}, l.Failed("read", err)
	}
	if isDirectory(out.Metadata) {
		out.Body.Close()
		return object.Answer{}, store.NotAFile(l.path)
	}
	return object.Answer{Body: out.Body, Length: out.ContentLength, Range: out.ContentRange, Version: string(value(out.ETag))}, nil
}

func (l location) Head(ctx context.Context) (object.Head, error) {
	out, err := send(ctx, l, func() (blob.GetPropertiesResponse, error) { return l.NewBlobClient(l.key).GetProperties(ctx, nil) })
	if err == nil && isDirectory(out.Metadata) {
		return object.Head{}, store.NotAFile(l.path)
	}
	return object.Head{Size: value(out.ContentLength), Modified: value(out.LastModified), Version: string(value(out.ETag))}, l.Failed("read", err)
}

func (l location) Page(ctx context.Context, recursive bool, token string) (object.Page, error) {
	page, err := send(ctx, l, func() (object.Page, error) {
		var marker *string
		if token != "" {
			marker = &token
		}
		include := container.ListBlobsInclude{Metadata: true}
		if recursive {
			out, err := l.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &l.key, Marker: marker, Include: include}).NextPage(ctx)
			if err != nil || out.Segment == nil {
				return object.Page{}, cmp.Or(err, object.ErrNotAListing)
			}
			return pageOf(out.Segment.BlobItems, nil, out.NextMarker), nil
		}
		out, err := l.NewListBlobsHierarchyPager("/", &container.ListBlobsHierarchyOptions{Prefix: &l.key, Marker: marker, Include: include}).NextPage(ctx)
		if err != nil || out.Segment == nil {
			return object.Page{}, cmp.Or(err, object.ErrNotAListing)
		}
		return pageOf(out.Segment.BlobItems, out.Segment.BlobPrefixes, out.NextMarker), nil
	})
	return page, l.Failed("list", err)
}

func pageOf(blobs []*container.BlobItem, prefixes []*container.BlobPrefix, next *string) object.Page {
	page := object.Page{Next: value(next)}
	for _, b := range blobs {
		if p := value(b.Properties); !isDirectory(b.Metadata) {
			page.Entries = append(page.Entries, store.Info{Path: value(b.Name), Size: value(p.ContentLength), Modified: value(p.LastModified)})
		}
	}
	for _, prefix := range prefixes {
		page.Entries = append(page.Entries, store.Info{Path: value(prefix.Name), Dir: true})
	}
	return page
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
	if _, err := send(ctx, l, func() (blob.DeleteResponse, error) { return l.NewBlobClient(l.key).Delete(ctx, nil) }); !object.IsMissing(err) {
		return l.Failed("delete", err)
	}
	return nil
}
