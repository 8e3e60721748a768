package deletes

import (
	"bufio"
	"context"
	"io"
	"math/bits"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go/bloom"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/sort"
)

// segment is a hash table on disk of the keys of some delete files: one run, cut into buckets by hash.
// It never changes.
type segment struct {
	// users counts the index, plans and sets that hold it. The last one closes the spill file.
	users atomic.Int64

	spill *budget.SpillFile
	files *roaring.Bitmap
	keys  int64
	// Bucket i lies between starts[i] and starts[i+1].
	starts []int64
	// bloom spares most absent keys a read. It is empty if there are too many keys for it to help.
	bloom bloom.SplitBlockFilter
}

func release(segments ...*segment) {
	for _, s := range segments {
		if s.users.Add(-1) == 0 {
			s.spill.Close()
		}
	}
}

// slot maps hashes evenly, and in their order, to n places.
func slot(hash uint64, n int) int {
	high, _ := bits.Mul64(hash, uint64(n))
	return int(high)
}

// mayHold reports false for most absent keys, if the segment has a filter.
func (s *segment) mayHold(hash uint64) bool {
	return len(s.bloom) == 0 || s.bloom.Check(hash)
}

// resident is the memory that a segment holds.
func (s *segment) resident() int64 { return int64(8*len(s.starts) + bloom.BlockSize*len(s.bloom)) }

// fill writes a segment whose files and keys are set, within memory bytes of resident memory.
func (s *segment) fill(ctx context.Context, b *budget.Budget, memory int64, added *sorter, absorbed []*segment) (err error) {
	const keysPerBucket, bitsPerKey, leastBitsPerKey = 16, 12, 4
	blocks := min(int64(bloom.NumSplitBlocksOf(s.keys, bitsPerKey)), memory*3/4/bloom.BlockSize)
	if 8*bloom.BlockSize*blocks >= s.keys*leastBitsPerKey {
		s.bloom, memory = make(bloom.SplitBlockFilter, blocks), memory-bloom.BlockSize*blocks
	}
	buckets := int(min(s.keys/keysPerBucket, memory/8) + 1)
	s.starts = make([]int64, 0, buckets+1)
	if s.spill, err = b.Spill(); err != nil {
		return err
	}
	for _, old := range absorbed {
		added.AddRun(io.NewSectionReader(old.spill, 0, old.spill.Size()))
	}
	w, size := bufio.NewWriterSize(s.spill, sort.RunBuffer), int64(0)
	err = added.Drain(ctx, func(hash uint64, record []byte) error {
		for bucket := slot(hash, buckets); len(s.starts) <= bucket; {
			s.starts = append(s.starts, size)
		}
		if len(s.bloom) > 0 {
			s.bloom.Insert(hash)
		}
		n, err := sort.WriteRecord(w, record)
		size += int64(n)
		return err
	})
	for len(s.starts) <= buckets {
		s.starts = append(s.starts, size)
	}
	if err == nil {
		err = w.Flush()
	}
	if err != nil {
		s.spill.Close()
	}
	return err
}
