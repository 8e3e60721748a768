package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/nilas-io/nilas/internal/store"
)

// writeBackStep is how much is written between requests to start flushing. The disk then works while
// the job computes, and the final fsync has little left to wait for.
const writeBackStep = 4 << 20

// descriptorName matches the names of files that the process already has open. One may lead to a log file,
// which must not be replaced.
var descriptorName = regexp.MustCompile(`^/dev/(stdout|stderr|fd/\d+)$|^/proc/self/fd/\d+$`)

// Create implements store.Store. The file has a hidden name in its directory until Commit renames it. A symbolic
// link is followed, and a pipe or device such as /dev/null is written to, never replaced.
func (Store) Create(ctx context.Context, path string) (store.Writer, error) {
	name, err := resolve(ctx, "write", path)
	if err != nil {
		return nil, err
	}
	old, _ := os.Stat(name)
	if isDevice(name, old) {
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return nil, store.Failed("write", path, err)
		}
		return device{f}, nil
	}
	if old != nil {
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return nil, store.Failed("write", path, err)
		}
	}
	w := &writer{ctx: ctx, path: path, name: name, staged: old == nil && ctx.Value(stagingKey{}) != nil}
	dir, mode := filepath.Dir(name), fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm() // A private file stays private.
	}
	temp := unfinishedIn(dir)
	if w.staged {
		temp = name
	}
	// Another writer that aborts may remove the directory again between the two steps.
	for range 8 {
		if w.file, err = os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err := w.makeDirs(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, w.fail(err)
		}
	}
	if err != nil {
		return nil, w.fail(err)
	}
	_ = lock(w.file, syscall.LOCK_EX) // Some file systems have no locks.
	return w, nil
}

func isDevice(name string, info fs.FileInfo) bool {
	return info != nil && (!info.Mode().IsRegular() || descriptorName.MatchString(name))
}

// IsDevice reports whether a path is a pipe, a device or an open descriptor, which Create appends to.
func IsDevice(path string) bool {
	name, isLocal := store.LocalPath(path)
	info, _ := os.Stat(name)
	return isLocal && isDevice(name, info)
}

// device is a pipe or device, which cannot take back what it was given.
type device struct{ *os.File }

func (d device) Copy(_ string, r store.Range) (int64, error) { return r.Length, nil }
func (d device) Commit() error                               { return d.Close() }
func (d device) Abort()                                      { _ = d.Close() }

type writer struct {
	ctx        context.Context
	path, name string
	file       *os.File
	made       []string // directories created for this file, outermost first
	staged     bool     // set under a context of Staging
	written    int64
	flushed    int64
	err        error // why nothing more can be written
}

// makeDirs creates dir and its parents durably.
func (w *writer) makeDirs(dir string) error {
	parent := filepath.Dir(dir)
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = w.makeDirs(parent); err == nil {
			err = os.Mkdir(dir, 0o777)
		}
	}
	if err == nil {
		w.made = append(w.made, dir)
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncPath(parent)
}

func (w *writer) Write(p []byte) (int, error) {
	if err := w.usable(); err != nil {
		return 0, err
	}
	n, err := w.file.Write(p)
	if err != nil {
		return n, w.fail(err)
	}
	w.advance(int64(n))
	return n, nil
}

func (w *writer) advance(n int64) {
	if w.written += n; w.written-w.flushed >= writeBackStep {
		startWriteBack(w.file, w.flushed, w.written-w.flushed)
		w.flushed = w.written
	}
}

// Copy writes a long range straight to the disk where that is faster, and leaves the rest to the kernel.
func (w *writer) Copy(source string, r store.Range) (int64, error) {
	name, local := store.LocalPath(source)
	if err := w.usable(); err != nil || !local {
		return r.Length, err
	}
	from, err := os.Open(name)
	if err != nil {
		return 0, w.fail(readError(source, err))
	}
	defer func() { _ = from.Close() }()
	info, err := from.Stat()
	if err == nil && r.Version != "" && r.Version != versionOf(info) {
		err = store.Changed(source)
	}
	if err == nil {
		err = store.ShortRead(source, w.copyRange(from, r.Offset, r.Length))
	}
	if err != nil {
		return 0, w.fail(err)
	}
	return 0, nil
}

// A range of at least leastDirect is worth a direct copy. Such a copy starts and ends at multiples of directBlock in
// the new file, which is aligned for every size of memory page.
const leastDirect, directBlock = 8 << 20, 64 << 10

func (w *writer) copyRange(from *os.File, offset, length int64) error {
	if length < leastDirect {
		return w.copyCached(from, offset, length)
	}
	head := -w.written & (directBlock - 1)
	if err := w.copyCached(from, offset, head); err != nil {
		return err
	}
	offset, length = offset+head, length-head
	blocks := length &^ (directBlock - 1)
	copied, err := copyDirect(w.ctx, w.file, w.written, from, offset, blocks)
	if copied && err == nil {
		offset, length, w.written = offset+blocks, length-blocks, w.written+blocks
		_, err = w.file.Seek(w.written, io.SeekStart)
	}
	if err != nil {
		return err
	}
	return w.copyCached(from, offset, length)
}

func (w *writer) copyCached(from *os.File, offset, length int64) error {
	_, err := from.Seek(offset, io.SeekStart)
	for left := length; left > 0 && err == nil; left -= writeBackStep {
		var n int64
		n, err = io.CopyN(w.file, from, min(left, writeBackStep))
		w.advance(n)
		err = cmp.Or(err, w.ctx.Err())
	}
	return err
}

func (w *writer) Commit() error {
	if err := w.usable(); err != nil {
		return err
	}
	if err := w.finish(); err != nil {
		return w.fail(err)
	}
	w.err = store.Failed("write", w.path, fs.ErrClosed)
	return nil
}

func (w *writer) finish() error {
	if w.staged {
		startWriteBack(w.file, w.flushed, w.written-w.flushed)
		return w.file.Close()
	}
	if err := cmp.Or(w.file.Sync(), w.file.Close()); err != nil {
		return err
	}
	_, absent := os.Lstat(w.name)
	if err := os.Rename(w.file.Name(), w.name); err != nil {
		return err
	}
	err := syncPath(filepath.Dir(w.name))
	if err != nil && errors.Is(absent, fs.ErrNotExist) { // A file that has replaced another is the only copy left.
		_ = os.Remove(w.name)
	}
	return err
}

func (w *writer) Abort() {
	if w.err == nil {
		_ = w.fail(fs.ErrClosed)
	}
}

func (w *writer) usable() error {
	if w.err == nil && w.ctx.Err() != nil {
		return w.fail(w.ctx.Err())
	}
	return w.err
}

// fail removes what the writer made and keeps err for every later call.
func (w *writer) fail(err error) error {
	if w.file != nil {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name())
	}
	for _, dir := range slices.Backward(w.made) {
		_ = os.Remove(dir) // refused if another file has come to live there
	}
	w.err = store.Failed("write", w.path, err)
	return w.err
}

func syncPath(name string) error {
	d, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = d.Close() }()
	// Some network file systems cannot sync a directory, and say so.
	if err := d.Sync(); err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
