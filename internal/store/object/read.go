// Package object holds what the stores for S3, GCS and Azure have in common: checking ranges and listings, cutting a
// file into parts, repeating requests, renewing credentials and reading settings. Each of those stores adds only its
// own protocol. A read hands over no byte unless the server's answer has the range and the version that were asked for.
package object

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Location is a key, or a prefix of keys, that is ready for requests. Its errors name the path.
type Location interface {
	// Open asks for a range. It returns ErrPastEnd if the server refuses the range for starting beyond the file.
	Open(ctx context.Context, r store.Range) (Answer, error)
	Head(ctx context.Context) (Head, error)
	// Page lists the keys that have the location's as a prefix. The token is "" or the Next of the page before.
	Page(ctx context.Context, recursive bool, token string) (Page, error)
}

// ErrPastEnd is the answer to a range that starts at or after the end of a file.
var ErrPastEnd = errors.New("the range starts past the end of the file")

// ErrNotAListing is for an answer with the status 200 that is something else, such as a proxy's sign-in form.
var ErrNotAListing = errors.New("the server's answer is not a listing")

// Answer is what a server sent for a range.
type Answer struct {
	Body io.ReadCloser
	// Length and Range are the headers Content-Length and Content-Range, or nil.
	Length  *int64
	Range   *string
	Version string
}

// Head describes a file.
type Head struct {
	Size     int64
	Modified time.Time
	Version  string
}

// Page is a part of a listing. The paths of its entries are keys, and that of a directory ends in a slash.
type Page struct {
	Entries []store.Info
	// Next is "" on the last page.
	Next string
}

// Split returns the two parts of scheme://bucket/key.
func Split(path string) (bucket, key string) {
	_, rest, _ := strings.Cut(path, "://")
	bucket, key, _ = strings.Cut(rest, "/")
	return bucket, key
}

// Resolver makes a path ready for requests. Its methods are the reading half of a store.Store.
type Resolver[L Location] func(ctx context.Context, path string) (L, error)

// File resolves a path that must not be a bare bucket.
func (resolve Resolver[L]) File(ctx context.Context, path string) (L, error) {
	l, err := resolve(ctx, path)
	if _, key := Split(path); err == nil && key == "" {
		err = errs.Mark(errs.ErrNotFound, "%s is a bucket, not a file", path)
	}
	return l, err
}

// Files resolves several paths, so that nothing is done to one unless all are valid.
func (resolve Resolver[L]) Files(ctx context.Context, paths []string) (files []L, err error) {
	files = make([]L, len(paths))
	for i, path := range paths {
		if files[i], err = resolve.File(ctx, path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Get implements store.Store.
func (resolve Resolver[L]) Get(ctx context.Context, path string, r store.Range) (*store.Object, error) {
	if err := r.Check(path); err != nil {
		return nil, err
	}
	l, err := resolve.File(ctx, path)
	if err != nil {
		return nil, err
	}
	a, err := l.Open(ctx, r)
	if errors.Is(err, ErrPastEnd) {
		return pastEnd(ctx, l, path, r)
	} else if err != nil {
		return nil, err
	}
	// A server or proxy may ignore the condition or the range, and would then hand over the wrong bytes.
	start, size, sized := a.extent()
	switch {
	case r.Version != "" && r.Version != a.Version:
		err = store.Changed(path)
	case !sized || start != r.Offset || *a.Length != r.Within(size):
		err = fmt.Errorf("cannot read %s: the server did not send the range that was asked for", path)
	default:
		return &store.Object{ReadCloser: store.NewBody(ctx, path, a.Body, a.Body), Size: size, Version: a.Version}, nil
	}
	a.Body.Close()
	return nil, err
}

// RangeHeader returns the value of the header Range, or "" for a whole file.
func RangeHeader(r store.Range) string {
	switch {
	case r.Length > 0 && r.Offset+r.Length > 0:
		return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
	case r.Offset > 0:
		return fmt.Sprintf("bytes=%d-", r.Offset)
	}
	return ""
}

// extent returns where the body starts in the file, and the file's size.
func (a Answer) extent() (start, size int64, ok bool) {
	if a.Length == nil {
		return 0, 0, false
	}
	if a.Range == nil {
		return 0, *a.Length, true
	}
	first, rest, _ := strings.Cut(strings.TrimPrefix(*a.Range, "bytes "), "-")
	_, total, _ := strings.Cut(rest, "/")
	start, startErr := strconv.ParseInt(first, 10, 64)
	size, sizeErr := strconv.ParseInt(total, 10, 64)
	return start, size, startErr == nil && sizeErr == nil
}

// pastEnd answers a range that starts at or after the end of the file. Servers refuse such a range without giving the
// file's version, so it takes another request.
func pastEnd(ctx context.Context, l Location, path string, r store.Range) (*store.Object, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	if r.Within(head.Size) > 0 || r.Version != "" && r.Version != head.Version {
		return nil, store.Changed(path)
	}
	return &store.Object{ReadCloser: http.NoBody, Size: head.Size, Version: head.Version}, nil
}

// Stat implements store.Store.
func (resolve Resolver[L]) Stat(ctx context.Context, path string) (store.Info, error) {
	l, err := resolve.File(ctx, path)
	if err != nil {
		return store.Info{}, err
	}
	if strings.HasSuffix(path, "/") {
		return store.Info{}, store.NotAFile(path)
	}
	head, err := l.Head(ctx)
	if err != nil {
		return store.Info{}, err
	}
	return store.Info{Path: path, Size: head.Size, Modified: head.Modified}, nil
}

// List implements store.Store. The empty objects that some tools leave to mark a directory are not files.
func (resolve Resolver[L]) List(ctx context.Context, dir string, recursive bool) iter.Seq2[store.Info, error] {
	dir = store.Join(dir, "")
	l, err := resolve(ctx, dir)
	if err != nil {
		return store.FailedList(err)
	}
	_, prefix := Split(dir)
	root := strings.TrimSuffix(dir, prefix)
	return func(yield func(store.Info, error) bool) {
		for token := ""; ; {
			page, err := l.Page(ctx, recursive, token)
			if err == nil && token != "" && page.Next == token {
				err = store.Failed("list", dir, ErrNoNextPage)
			}
			if err != nil {
				yield(store.Info{}, err)
				return
			}
			for _, info := range page.Entries {
				key, slash := strings.CutSuffix(info.Path, "/")
				if info.Dir {
					info.Path = key
				} else if slash && info.Size == 0 {
					continue
				}
				if info.Path = root + info.Path; !yield(info, nil) {
					return
				}
			}
			if token = page.Next; token == "" {
				return
			}
		}
	}
}

// ErrNoNextPage is for a page that is not the last, and does not lead to another.
var ErrNoNextPage = errors.New("the server cut the listing short without saying where it goes on")
