// Package local is the store for the local file system. A file is written under a hidden name, and is synced before
// Commit renames it, so a crash never leaves part of a file under its name. Staging lets a caller do without that.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"syscall"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Store is the local file system. Listings follow symbolic links.
type Store struct{}

// resolve starts every call: it checks the context and resolves the path.
func resolve(ctx context.Context, verb, path string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", store.Failed(verb, path, err)
	}
	name, ok := store.LocalPath(path)
	if !ok {
		return "", errs.Invalid("%s is not a local path; a file URL is written file:///dir/name", path)
	}
	return name, nil
}

// Get implements store.Store. A pipe or device can be read from its start; its size is 0.
func (Store) Get(ctx context.Context, path string, r store.Range) (*store.Object, error) {
	name, err := resolve(ctx, "read", path)
	if err != nil {
		return nil, err
	}
	if err := r.Check(path); err != nil {
		return nil, err
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, readError(path, err)
	}
	obj := &store.Object{ReadCloser: store.NewBody(ctx, path, f, f)}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = syscall.EISDIR
	}
	if err != nil {
		obj.Close()
		return nil, readError(path, err)
	}
	obj.Size, obj.Version = sizeOf(info), versionOf(info)
	if r.Version != "" && r.Version != obj.Version {
		obj.Close()
		return nil, store.Changed(path)
	}
	if info.Mode().IsRegular() || r != (store.Range{}) {
		obj.ReadCloser = store.NewBody(ctx, path, io.NewSectionReader(f, r.Offset, r.Within(obj.Size)), f)
	}
	if info.Mode().IsRegular() {
		obj.At = f
	}
	return obj, nil
}

// sizeOf returns 0 for a pipe, which tells readers to open it only once. macOS would report the bytes waiting in it.
func sizeOf(info fs.FileInfo) int64 {
	if info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket|fs.ModeDevice) != 0 {
		return 0
	}
	return info.Size()
}

func versionOf(info fs.FileInfo) string {
	return fmt.Sprintf("%x-%x", info.ModTime().UnixNano(), info.Size())
}

// Stat implements store.Store. As on S3, a directory is not a file and so is not found.
func (Store) Stat(ctx context.Context, path string) (store.Info, error) {
	name, err := resolve(ctx, "read", path)
	if err != nil {
		return store.Info{}, err
	}
	info, err := os.Stat(name)
	if err != nil {
		return store.Info{}, readError(path, err)
	}
	if info.IsDir() {
		return store.Info{}, store.NotAFile(path)
	}
	return store.Info{Path: path, Size: sizeOf(info), Modified: info.ModTime()}, nil
}

// List implements store.Store.
func (Store) List(ctx context.Context, dir string, recursive bool) iter.Seq2[store.Info, error] {
	return func(yield func(store.Info, error) bool) {
		w := walker{ctx: ctx, recursive: recursive, yield: yield}
		w.walk(dir, nil)
	}
}

type walker struct {
	ctx       context.Context
	recursive bool
	yield     func(store.Info, error) bool
}

// walk lists dir and reports whether to go on. Knowing the directories above stops it at a link that
// leads back to one of them.
func (w *walker) walk(dir string, above []fs.FileInfo) bool {
	name, err := resolve(w.ctx, "list", dir)
	if err != nil {
		w.yield(store.Info{}, err)
		return false
	}
	self, err := os.Stat(name)
	if missing(err) || err == nil && !self.IsDir() || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, self) }) {
		return true
	}
	for entry, err := range readDir(w.ctx, name) {
		if missing(err) {
			break
		} else if err != nil {
			w.yield(store.Info{}, store.Failed("list", dir, err))
			return false
		}
		if !w.visit(store.Join(dir, entry.Name()), store.Join(name, entry.Name()), entry, append(above, self)) {
			return false
		}
	}
	return true
}

// readDir reads a directory a page at a time, as it may have millions of entries.
func readDir(ctx context.Context, name string) iter.Seq2[fs.DirEntry, error] {
	const pageSize = 4096
	return func(yield func(fs.DirEntry, error) bool) {
		dir, err := os.Open(name)
		if err == nil {
			defer dir.Close()
		}
		for err == nil {
			var page []fs.DirEntry
			page, err = dir.ReadDir(pageSize)
			slices.SortFunc(page, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
			for _, entry := range page {
				if !yield(entry, nil) {
					return
				}
			}
			err = cmp.Or(err, ctx.Err())
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}

func (w *walker) visit(path, name string, entry fs.DirEntry, above []fs.FileInfo) bool {
	info, err := os.Stat(name)
	if err != nil {
		// A dangling link is listed, so that reading it fails instead of rows going missing.
		info, err = entry.Info()
	}
	switch {
	case missing(err):
		return true
	case err != nil:
		w.yield(store.Info{}, store.Failed("list", path, err))
		return false
	case !info.IsDir():
		return w.yield(store.Info{Path: path, Size: sizeOf(info), Modified: info.ModTime()}, nil)
	case w.recursive:
		return w.walk(path, above)
	}
	return w.yield(store.Info{Path: path, Dir: true}, nil)
}

// Delete implements store.Store. It goes on past a failure and reports the first.
func (Store) Delete(ctx context.Context, paths ...string) error {
	var first error
	for _, path := range paths {
		name, err := resolve(ctx, "delete", path)
		if err == nil {
			if err = os.Remove(name); err == nil || missing(err) {
				continue
			}
			err = store.Failed("delete", path, err)
		}
		if first == nil {
			first = err
		}
	}
	return first
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func readError(path string, err error) error {
	if missing(err) {
		return store.NotFound(path)
	}
	return store.Failed("read", path, err)
}

// Settings implements store.Store.
func (Store) Settings(context.Context, string) (store.Settings, error) { return nil, nil }
