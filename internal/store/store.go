// Package store is the one interface through which all bytes move, and the wrappers that count, resume and route
// its requests. Each back end is a package below it, and package router puts them together.
//
// A path is a location as Iceberg metadata spells it: s3://bucket/key, file:///dir/name or a bare local path. It is
// taken literally; percent signs are never decoded.
//
// A new file appears under its name only when its writer commits, and is durable once Commit has returned. The
// exceptions are local: a pipe or device, and a file that is written under local.Staging.
package store

import (
	"context"
	"io"
	"iter"
	"time"
)

// Store holds immutable files. A missing file is an error that matches errs.ErrNotFound, and every
// error names its path. Implementations are safe for concurrent use.
type Store interface {
	// Get streams a range of a file with one request. A range that ends past the file is cut short.
	Get(ctx context.Context, path string, r Range) (*Object, error)
	// Create starts a file, which exists only once its writer commits.
	Create(ctx context.Context, path string) (Writer, error)
	// Stat describes a file.
	Stat(ctx context.Context, path string) (Info, error)
	// List yields what lies below dir, in no set order: every file at any depth if recursive, else
	// the files and directories one level down. A missing directory is empty.
	List(ctx context.Context, dir string, recursive bool) iter.Seq2[Info, error]
	// Delete removes files. One that is already gone is no error.
	Delete(ctx context.Context, paths ...string) error
	// Settings returns the storage settings that are in effect for a path, or nil for a local one.
	Settings(ctx context.Context, path string) (Settings, error)
}

// Range selects bytes of a file. The zero value is the whole file.
type Range struct {
	Offset int64
	// Length 0 reads to the end.
	Length int64
	// Version, if set, fails the request unless the file still has this Object.Version.
	Version string
}

// Object is an open range of a file. The caller closes it.
type Object struct {
	io.ReadCloser
	// Size is that of the whole file.
	Size int64
	// Version changes when the file is replaced.
	Version string
	// At is set for a file on a local disk. Until Close it reads any part of the whole file, without a further request.
	At io.ReaderAt
}

// Writer writes one new file.
type Writer interface {
	io.Writer
	// Copy tries to append a range of another file of the store without reading it into this process. The range's
	// Length is positive. A lead of 0 means that the whole range was appended. Any other lead means that nothing was:
	// the caller has to pass that many of the range's first bytes through Write, and may then call Copy for the rest.
	// Compose follows these steps.
	Copy(source string, r Range) (lead int64, err error)
	// Commit makes the file durable and visible. If it fails, no part of a file is left behind. The whole file may
	// be, if an object store's reply was lost or if the file had already replaced another.
	Commit() error
	// Abort discards the file, also when the context is cancelled. After Commit it does nothing,
	// so it can be deferred.
	Abort()
}

// WriterMemory is the most that one open Writer of any back end buffers, for files of up to 8 GB.
const WriterMemory = 24 << 20

// Info describes a file or, in a listing that is not recursive, a directory.
type Info struct {
	Path     string
	Size     int64
	Modified time.Time
	Dir      bool
}
