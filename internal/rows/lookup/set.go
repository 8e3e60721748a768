package lookup

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/bloom"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/filter"
)

const (
	// bitsPerKey sizes the Bloom filter for about one false match in a million rows, since each may cost a page of
	// every column. Once the keys outgrow the memory, false matches become more frequent.
	bitsPerKey = 64
	// hashChunk is the number of hashes that are stashed at a time.
	hashChunk = 16 << 10
)

// Set sums up keys as a filter, which rules out files and pages, and as a Bloom filter, which rules out rows. It
// is filled by Add, on one goroutine, and ended by Finish.
type Set struct {
	key     Key
	memory  int64
	extents []*Extent

	// The hashes wait in the stash until their number is known.
	stash   *budget.Stash
	chunks  []budget.Piece
	tail    []uint64
	scratch []uint64
	count   int64

	// bounds selects at least the keys. If exact, it lists the values of each column one by one.
	bounds *filter.Filter
	exact  bool
	bloom  bloom.SplitBlockFilter
}

// NewSet returns an empty set that keeps to b's limit. The caller closes it.
func NewSet(key Key, b *budget.Budget) *Set {
	s := &Set{key: key, memory: b.Limit() / 2, stash: b.Stash(b.Limit() / 4)}
	for _, c := range key {
		s.extents = append(s.extents, NewExtent(c, b.Limit()/4/int64(len(key))))
	}
	return s
}

// Add takes the keys of a canonical batch.
func (s *Set) Add(batch arrow.RecordBatch) error {
	keys := s.key.In(batch)
	for column, e := range s.extents {
		for row := range int(batch.NumRows()) {
			if v := keys.value(column, row); v != nil {
				e.Add(v)
			}
		}
	}
	s.scratch = keys.hashes(s.scratch)
	if s.tail, s.count = append(s.tail, s.scratch...), s.count+batch.NumRows(); len(s.tail) < hashChunk {
		return nil
	}
	piece, err := s.stash.Put(unsafecast.Slice[byte](s.tail))
	s.chunks, s.tail = append(s.chunks, piece), s.tail[:0]
	return err
}

// Finish makes the set ready for a Search.
func (s *Set) Finish() error {
	var bounds []*filter.Filter
	for _, e := range s.extents {
		bounds = append(bounds, e.Filter())
	}
	s.bounds, s.exact = filter.And(bounds...), !slices.ContainsFunc(s.extents, func(e *Extent) bool { return !e.Exact() })
	s.bloom = make(bloom.SplitBlockFilter, max(1, min(bloom.NumSplitBlocksOf(s.count, bitsPerKey), int(s.memory/bloom.BlockSize))))
	var scratch []byte
	for _, piece := range s.chunks {
		hashes, err := piece.Bytes(&scratch)
		if err != nil {
			return err
		}
		s.bloom.InsertBulk(unsafecast.Slice[uint64](hashes))
	}
	s.bloom.InsertBulk(s.tail)
	s.extents, s.chunks, s.tail, s.scratch = nil, nil, nil, nil
	return nil
}

// Close frees what was spilled.
func (s *Set) Close() { s.stash.Close() }
