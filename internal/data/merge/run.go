package merge

import (
	"io"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet"
)

// Run is sorted rows on disk: a Parquet file inside a spill file.
type Run struct {
	file         *budget.SpillFile
	offset, size int64
	// bytes is what the rows should take in the table's files.
	bytes float64
}

// Spill holds runs until it is closed. The zero value is ready, and safe for concurrent use.
type Spill struct {
	mu   sync.Mutex
	file *budget.SpillFile
}

// Close frees the runs' disk space.
func (s *Spill) Close() {
	s.file.Close()
	s.file = nil
}

func (m *Merger) storeRun(b *budget.Budget, s *Spill, draft *parquet.Draft, options *parquet.Options, stretches []parquet.Stretch) (run Run, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = b.Spill(); err != nil {
			return run, err
		}
	}
	run = Run{file: s.file, offset: s.file.Size()}
	for _, stretch := range stretches {
		run.bytes += stretch.Bytes
	}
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
