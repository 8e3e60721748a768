package merge

import (
	"io"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge/rowmap"
	"github.com/nilas-io/nilas/internal/data/parquet"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
)

// Run is sorted rows on disk: a Parquet file inside a spill file, chunks that lie anywhere in one, or a draft.
type Run struct {
	// Origin is as a File's.
	Origin *rowmap.Rows

	draft        *parquet.Draft
	file         *budget.SpillFile
	offset, size int64
	// bytes is what the rows should take in the table's files.
	bytes float64
	// footer locates the chunks of a run that is not a file, and cost is the memory that it takes in a merge.
	footer *footer.File
	cost   int64
}

// Spill holds runs until it is closed. The zero value is ready, and safe for concurrent use.
type Spill struct {
	mu   sync.Mutex
	file *budget.SpillFile
	// lastRatio is how far the latest sample was compressed, and has served so many runs.
	lastRatio float64
	served    int
	tinyRatio recentRatio
	drafts    []*parquet.Draft
	others    []*budget.SpillFile
}

// another returns a spill file for one writer, which lasts until Close.
func (s *Spill) another(b *budget.Budget) (*budget.SpillFile, error) {
	file, err := b.Spill()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.others = append(s.others, file)
	return file, err
}

// runsPerSample is how many runs are taken to compress alike.
const runsPerSample = 8

// recentRatio is how far a recent run was compressed. It is safe for concurrent use.
type recentRatio struct {
	mu    sync.Mutex
	ratio float64
	left  int
}

func (r *recentRatio) set(ratio float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ratio, r.left = ratio, runsPerSample
}

// reuse returns 0 when it is time for another sample.
func (r *recentRatio) reuse() float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.left == 0 {
		return 0
	}
	r.left--
	return r.ratio
}

// ratio returns how far rows compress, which it measures only now and then.
func (s *Spill) ratio(measure func() (float64, error)) (ratio float64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.served%runsPerSample == 0 {
		s.lastRatio, err = measure()
	}
	s.served++
	return s.lastRatio, err
}

// Close frees the runs' disk space.
func (s *Spill) Close() {
	s.file.Close()
	for _, draft := range s.drafts {
		draft.Close()
	}
	for _, file := range s.others {
		file.Close()
	}
	s.file, s.drafts, s.others = nil, nil, nil
}

// keep takes over a new draft, so that it can serve as a run without being copied into a file. Each holds
// a file descriptor and a record of every page, so only the first few are kept.
func (s *Spill) keep(draft *parquet.Draft) bool {
	const few = 32
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.drafts) == few {
		return false
	}
	draft.SpillAll()
	s.drafts = append(s.drafts, draft)
	return true
}

// spaceMatters reports whether so much has spilled that runs are worth compressing, quickly.
func (m *Merger) spaceMatters(b *budget.Budget) bool { return b.Spilled() > m.cheapSpill }

// runOptions returns the options for the next run. It is read once, beside as many others as possible, so
// its pages are small.
func (m *Merger) runOptions(b *budget.Budget) *parquet.Options {
	o := &parquet.Options{PageBytes: 128 << 10, PageRows: 16 << 10, DictionaryBytes: 128 << 10}
	if m.spaceMatters(b) {
		o.Codec.ID = footer.Snappy
	}
	return o
}

func (m *Merger) storeRun(b *budget.Budget, s *Spill, draft *parquet.Draft, options *parquet.Options, stretches []parquet.Stretch) (run Run, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = b.Spill(); err != nil {
			return run, err
		}
	}
	run = Run{file: s.file, offset: s.file.Size(), bytes: total(stretches).Bytes}
	w := parquet.NewFileWriter(s.file, m.layout, options, true)
	for _, g := range draft.Groups() {
		if err := w.Add(g); err != nil {
			return run, err
		}
	}
	written, err := w.Close()
	run.size = written.Size
	return run, err
}

func (r Run) data() *io.SectionReader { return io.NewSectionReader(r.file, r.offset, r.size) }
