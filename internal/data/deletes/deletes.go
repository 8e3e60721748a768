// Package deletes reads and writes a table's delete files: position delete files, deletion vectors and, for reading
// only, equality delete files.
//
// A Loader turns the delete files of one data file into a Set, which says which of its rows are deleted. The caller
// decides which delete files apply to which data file. Deletes that do not fit in memory are spilled, so only the
// bitmap of one data file has to fit. A Writer stores new deletes by position.
package deletes

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Loader reads one table's delete files and keeps those that several data files may share. It is safe
// for concurrent use.
type Loader struct {
	store  store.Store
	budget *budget.Budget
	cache  cache
	index  index
	// positions holds, on disk, the position deletes that the cache has no room for.
	positions *budget.Stash
}

// NewLoader returns a loader that reads within b and caches within keep. It lends the part of keep that the cache does
// not use. Deletes that fit in neither budget are spilled, except for the bitmap of one data file. The caller closes
// the loader.
func NewLoader(s store.Store, b, keep *budget.Budget) *Loader {
	l := &Loader{
		store: s, budget: b, positions: b.Stash(0),
		cache: cache{limit: keep.Limit(), entries: map[string]*entry{}},
		index: index{building: semaphore.NewWeighted(1), numbers: map[string]uint32{}},
	}
	l.cache.lender = keep.Lend(0, func(int64) { l.cache.trim(0, 0) })
	return l
}

// Close frees the loader's spill files; those that a set still uses go when it is closed. No Load may be
// running, or follow.
func (l *Loader) Close() {
	l.cache.lender.Close()
	l.index.close()
	l.positions.Close()
}

// Request names a data file and the delete files that apply to it.
type Request struct {
	Path    string
	Rows    int64
	Deletes []schema.DataFile
	// Keys has every column that the equality deletes compare: see KeySchema.
	Keys    *iceberg.Schema
	Mapping iceberg.NameMapping
	// Grow, if set, is told what the set is about to hold in all. It may wait, or refuse with an error.
	Grow func(total int64) error
}

// Set is what is deleted from one data file. It is for one goroutine.
type Set struct {
	positions *roaring64.Bitmap
	keys      *iceberg.Schema
	groups    []*keyGroup
	size      int64
}

// Load reads the delete files, or takes them from the cache. The caller closes the set.
func (l *Loader) Load(ctx context.Context, r Request) (*Set, error) {
	s := &Set{positions: roaring64.New(), keys: r.Keys}
	hasVector := slices.ContainsFunc(r.Deletes, isVector)
	for _, file := range r.Deletes {
		var err error
		switch {
		case isVector(file):
			err = l.addVector(ctx, s, file, r)
		case file.Content == iceberg.EntryContentPosDeletes && hasVector:
			// A vector holds all earlier position deletes of its file.
		case file.Format != iceberg.ParquetFile:
			err = notParquet(file)
		case file.Content == iceberg.EntryContentPosDeletes:
			err = l.addPositions(ctx, s, file, r)
		case file.Content == iceberg.EntryContentEqDeletes:
			err = s.group(file)
		default:
			err = errs.Invalid("%s is not a delete file", file.Path)
		}
		if err != nil {
			return nil, err
		}
	}
	// A position past the end deletes nothing, and must not be counted.
	if !s.positions.IsEmpty() && s.positions.Maximum() >= uint64(r.Rows) {
		rows := roaring64.New()
		rows.AddRange(0, uint64(r.Rows))
		s.positions.And(rows)
	}
	for _, g := range s.groups {
		if err := l.loadKeys(ctx, s, g, r); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close gives up the set's share in spill files. After it, only what Positions returned may be used.
func (s *Set) Close() {
	for _, g := range s.groups {
		if g.spilled != nil {
			release(g.spilled.segments...)
			g.spilled.segments = nil
		}
	}
}

// expect checks that s may grow by n bytes.
func (l *Loader) expect(s *Set, n int64, r Request) error {
	if s.size+n > l.budget.Limit() {
		return budget.Outgrown("applying the delete files of "+r.Path, l.budget.Limit())
	}
	if r.Grow != nil {
		return r.Grow(s.size + n)
	}
	return nil
}

// open opens a delete file and checks that it is all there.
func (l *Loader) open(ctx context.Context, file schema.DataFile) (*read.File, error) {
	f, err := read.Open(ctx, read.Recorded(l.store, file.Path, file.Size), l.budget)
	if err != nil {
		return nil, err
	}
	return f, f.CheckRows(file.Rows)
}

// Size is about how many bytes the set holds.
func (s *Set) Size() int64 { return s.size }

// Positions returns the rows that are deleted by position.
func (s *Set) Positions() *roaring64.Bitmap { return s.positions }

// KeyIDs lists the columns that a batch must have for ApplyKeys: none without equality deletes.
func (s *Set) KeyIDs() (ids []int) {
	for _, g := range s.groups {
		ids = append(ids, g.ids...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// ApplyKeys clears keep[i] for each row i of a batch that an equality delete removes. It finds the key columns by field id.
func (s *Set) ApplyKeys(batch arrow.RecordBatch, keep []bool) error {
	for _, g := range s.groups {
		if err := g.apply(s.keys, batch, keep); err != nil {
			return err
		}
	}
	return nil
}

func notParquet(file schema.DataFile) error {
	return errs.Unsupported("%s is a delete file in %s format: Nilas reads Parquet only", file.Path, file.Format)
}
