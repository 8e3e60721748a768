package merge

import (
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
)

// Spill holds runs until it is closed. The zero value is ready, and safe for concurrent use.
type Spill struct {
	mu      sync.Mutex
	common  *budget.Stash
	stashes []*budget.Stash
	// releases give back the descriptors that admit has reserved.
	releases []func()
	// The ratios say how far recent large and tiny runs compress.
	largeRatio, tinyRatio recentRatio
}

// shared returns the stash, on disk, that any run may be copied to.
func (s *Spill) shared(b *budget.Budget) *budget.Stash {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.common == nil {
		s.common = b.Stash(0)
		s.stashes = append(s.stashes, s.common)
	}
	return s.common
}

// own returns a stash for one writer. It holds up to memory bytes in memory, and the rest on disk.
func (s *Spill) own(b *budget.Budget, memory int64) *budget.Stash {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stashes = append(s.stashes, b.Stash(memory))
	return s.stashes[len(s.stashes)-1]
}

// admit reports whether another run may be written to a stash of its own, where it need not be copied. Each such
// stash holds a record of every page, and a file descriptor, which admit reserves until Close.
func (s *Spill) admit() bool {
	const few = 32
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.stashes) > few {
		return false
	}
	release, ok := SpareFile()
	if ok {
		s.releases = append(s.releases, release)
	}
	return ok
}

// held is the memory that the runs take.
func (s *Spill) held() (memory int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stash := range s.stashes {
		memory += stash.Held()
	}
	return memory
}

// Close frees the runs' disk space.
func (s *Spill) Close() {
	for _, stash := range s.stashes {
		stash.Close()
	}
	for _, release := range s.releases {
		release()
	}
	s.common, s.stashes, s.releases = nil, nil, nil
}

// recentRatio is how far a recent run was compressed. It is safe for concurrent use. A nil one remembers nothing.
type recentRatio struct {
	mu    sync.Mutex
	ratio float64
	left  int
}

// set notes a ratio for the next few runs, and returns it.
func (r *recentRatio) set(ratio float64) float64 {
	const runsPerSample = 8
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ratio, r.left = ratio, runsPerSample
	}
	return ratio
}

// reuse returns 0 when it is time for another sample.
func (r *recentRatio) reuse() float64 {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.left == 0 {
		return 0
	}
	r.left--
	return r.ratio
}

// spaceMatters reports whether so much has spilled that runs are worth compressing, quickly.
func (m *Merger) spaceMatters(b *budget.Budget) bool { return b.Spilled() > m.cheapSpill }

// runOptions returns the options for the next run. It is read once, beside as many others as possible, so
// its pages are small.
func (m *Merger) runOptions(b *budget.Budget) *write.Options {
	o := &write.Options{PageBytes: 128 << 10, PageRows: 16 << 10, DictionaryBytes: 128 << 10, Habits: m.runHabits}
	if m.spaceMatters(b) {
		o.Codec.ID = format.Snappy
	}
	return o
}
