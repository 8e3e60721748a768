// Package cleanup deletes files that a table no longer needs. It works out all that it will delete before it deletes
// anything, and deletes nothing if any metadata is unreadable.
//
// Every job enters the files that are kept and those that may go in a ledger, and sweeps what only the latter have.
// Both steps sort on disk, so memory does not depend on the number of files.
package cleanup

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// role is what the ledger knows of a file.
type role byte

// The roles that may be deleted come in the order of deletion: a file goes before the metadata that leads to it, so
// that a second run finds what is left.
const (
	// needed is reached by a kept snapshot.
	needed role = iota
	// spared is kept, but no harm is done if it does not exist.
	spared
	// recent is listed, and too young to be an orphan.
	recent

	// stored is listed, and old enough.
	stored
	// checksum is listed and old enough, and is Hadoop's checksum of the file under whose name it is entered.
	checksum
	contentFile
	statisticsFile
	manifestFile
	listFile
	metadataFile
)

const unknownSize = -1

// ledger collects files, and brings together what is known of each. It is for one goroutine at a time.
type ledger struct {
	namer store.FileNamer
	// within tests a name for whether the job may delete the file.
	within  func(name string) bool
	entries *sort.Records
	kept    manifest.Walker
	scratch []byte
	// listed, if set, is called for each manifest list that has been read.
	listed func()
}

// sorterMemory is ample: a larger sort saves little time.
func sorterMemory(b *budget.Budget) int64 { return min(b.Limit()/4, 64<<20) }

func newLedger(b *budget.Budget, within func(name string) bool) *ledger {
	l := &ledger{namer: store.FileNamer{}, within: within, entries: sort.NewRecords(b, sorterMemory(b), nil)}
	l.kept.List = func(s *metadata.Snapshot, _ []manifest.File) error { return l.addList(s, needed, unknownSize) }
	l.kept.Manifest = func(f *manifest.File) error { return l.add(f.Path, needed, unknownSize) }
	l.kept.Live = func(_ *manifest.File, e *manifest.Entry) error {
		return l.add(e.File.Path, needed, trustedSize(&e.File))
	}
	return l
}

// trustedSize leaves out the sizes of position deletes, which go stale when a tool moves a table.
func trustedSize(f *schema.DataFile) int64 {
	if f.Content == iceberg.EntryContentPosDeletes {
		return unknownSize
	}
	return f.Size
}

func (l *ledger) close() { l.entries.Close() }

func (l *ledger) addList(s *metadata.Snapshot, r role, size int64) error {
	if l.listed != nil {
		l.listed()
	}
	return l.add(s.ManifestList, r, size)
}

// add enters a file. If one that is kept is a symbolic link, what it leads to is kept too.
func (l *ledger) add(path string, r role, size int64) error {
	const mostLinks = 40
	for links := 0; path != "" && links < mostLinks; links++ {
		name := l.namer.Name(path)
		if err := l.enter(name, r, size); err != nil || r > spared || store.Scheme(name) != "" {
			return err
		}
		if path, _ = os.Readlink(name); path != "" && !filepath.IsAbs(path) {
			path = filepath.Dir(name) + "/" + path
		}
	}
	return nil
}

// enter adds a record for a file. Records sort by base name, then with the files that the job may not delete first,
// then by directory and role. So settle has seen a file's lookalikes before it reaches the file.
func (l *ledger) enter(name string, r role, size int64) error {
	if strings.ContainsRune(name, 0) {
		return nil // It would garble the record. No listing has such a file, and so none is ever deleted.
	}
	dir, base := splitName(name)
	var inside byte
	if l.within(name) {
		inside = 1
	}
	b := append(append(l.scratch[:0], base...), 0, inside)
	b = append(append(b, dir...), 0, byte(r))
	l.scratch = binary.AppendVarint(b, size)
	return l.entries.Add(l.scratch)
}

func splitName(name string) (dir, base string) {
	cut := strings.LastIndexByte(name, '/') + 1
	return name[:cut], name[cut:]
}

// keep enters all that some snapshots of a table need, and its metadata files. A second call reads only what is new.
func (l *ledger) keep(ctx context.Context, t *catalog.Table, snapshots []metadata.Snapshot) error {
	for _, path := range t.History() {
		if err := l.add(path, spared, unknownSize); err != nil {
			return err
		}
	}
	return l.kept.Walk(ctx, manifest.New(t.Store, t.Metadata), snapshots)
}

// keepAll enters all that a version of a table refers to.
func (l *ledger) keepAll(ctx context.Context, t *catalog.Table) error {
	if err := l.addStatistics(t.Metadata, spared); err != nil {
		return err
	}
	return l.keep(ctx, t, t.Metadata.Snapshots())
}

func (l *ledger) addStatistics(m *metadata.Table, r role) error {
	for s := range m.Statistics() {
		if err := l.add(s.Path, r, s.Size); err != nil {
			return err
		}
	}
	return nil
}

// release enters what some snapshots reach, and the table's statistics, as free to go unless they are kept.
func (l *ledger) release(ctx context.Context, t *catalog.Table, snapshots []metadata.Snapshot, damaged func(path string, err error) error) error {
	w := manifest.Walker{
		List:     func(s *metadata.Snapshot, _ []manifest.File) error { return l.addList(s, listFile, 0) },
		Manifest: func(f *manifest.File) error { return l.add(f.Path, manifestFile, 0) },
		Live:     func(_ *manifest.File, e *manifest.Entry) error { return l.add(e.File.Path, contentFile, e.File.Size) },
		Damaged:  damaged,
		Skip:     &l.kept,
	}
	if err := w.Walk(ctx, manifest.New(t.Store, t.Metadata), snapshots); err != nil {
		return err
	}
	return l.addStatistics(t.Metadata, statisticsFile)
}

// account is all that was entered under one name.
type account struct {
	name   string
	inside bool
	roles  uint16
	sizes  [metadataFile + 1]int64
	// lookalike names a kept file outside the job's reach that has the same base name, and no size that differs. The
	// two may be one file, reached through another mount or an alias of the bucket, so this one must not be deleted.
	lookalike string
}

func (a *account) has(r role) bool { return a.roles&(1<<r) != 0 }
func (a *account) kept() bool      { return a.has(needed) || a.has(spared) }

// released returns the first role in which the file may go.
func (a *account) released() (r role, ok bool) {
	for r = stored; r <= metadataFile; r++ {
		if a.has(r) {
			return r, true
		}
	}
	return 0, false
}

// settle visits every account, and leaves the ledger empty.
func (l *ledger) settle(ctx context.Context, visit func(*account) error) error {
	const mostLookalikes = 1 << 12
	var (
		key, base []byte
		a         account
		outside   = map[int64]string{} // the kept files outside that have the current base name, by size
	)
	finish := func() error {
		if a.roles == 0 {
			return nil
		}
		if r, ok := a.released(); ok && a.inside {
			if a.lookalike = outside[unknownSize]; a.lookalike == "" && r != checksum {
				a.lookalike = outside[a.sizes[r]]
			}
		} else if !a.inside && a.kept() {
			size := a.sizes[needed]
			if !a.has(needed) || len(outside) >= mostLookalikes {
				size = unknownSize
			}
			outside[size] = a.name
		}
		return visit(&a)
	}
	err := l.entries.Drain(ctx, func(_ uint64, record []byte) error {
		baseEnd := bytes.IndexByte(record, 0)
		dir := record[baseEnd+2:]
		dir = dir[:bytes.IndexByte(dir, 0)]
		keyEnd := baseEnd + 2 + len(dir) + 1
		if !bytes.Equal(record[:keyEnd], key) {
			if err := finish(); err != nil {
				return err
			}
			if !bytes.Equal(record[:baseEnd], base) {
				clear(outside)
			}
			key = append(key[:0], record[:keyEnd]...)
			base = key[:baseEnd]
			a = account{name: string(dir) + string(base), inside: record[baseEnd+1] == 1}
		}
		r := role(record[keyEnd])
		a.roles |= 1 << r
		a.sizes[r], _ = binary.Varint(record[keyEnd+1:])
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}
