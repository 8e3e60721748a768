package budget

import (
	"bytes"
	"io"
	"sync"
)

// Stash keeps pieces of bytes for later: in memory up to a limit, and in a spill file beyond it.
// It is safe for concurrent use.
type Stash struct {
	budget *Budget
	limit  int64

	mu   sync.Mutex
	held int64
	file *SpillFile
}

// Piece is a handle on stashed bytes.
type Piece struct {
	memory []byte
	file   *SpillFile
	offset int64
	size   int
}

// Stash returns an empty stash that keeps up to limit bytes in memory, which the caller has set aside.
// The caller closes it.
func (b *Budget) Stash(limit int64) *Stash { return &Stash{budget: b, limit: limit} }

// Put stores a copy of p.
func (s *Stash) Put(p []byte) (Piece, error) {
	file, err := s.place(int64(len(p)))
	if err != nil {
		return Piece{}, err
	}
	if file == nil {
		return Piece{memory: bytes.Clone(p), size: len(p)}, nil
	}
	offset, err := file.Append(p)
	return Piece{file: file, offset: offset, size: len(p)}, err
}

// Copy stores the next n bytes of r.
func (s *Stash) Copy(r io.Reader, n int64) (Piece, error) {
	file, err := s.place(n)
	if err != nil {
		return Piece{}, err
	}
	p := Piece{file: file, size: int(n)}
	if file == nil {
		p.memory = make([]byte, n)
		_, err = io.ReadFull(r, p.memory)
		return p, err
	}
	p.offset = file.Reserve(n)
	copied, err := io.CopyBuffer(io.NewOffsetWriter(file, p.offset), io.LimitReader(r, n), make([]byte, 256<<10))
	if err == nil && copied < n {
		err = io.ErrUnexpectedEOF
	}
	return p, err
}

// place returns the file that n bytes go to, or nil for memory.
func (s *Stash) place(n int64) (file *SpillFile, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n <= s.limit-s.held {
		s.held += n
		return nil, nil
	}
	if s.file == nil {
		s.file, err = s.budget.Spill()
	}
	return s.file, err
}

// Held is the memory that the pieces take.
func (s *Stash) Held() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

// Close frees the spill file. No piece of the stash may be read afterwards.
func (s *Stash) Close() { s.file.Close() }

// Len is the number of bytes in the piece.
func (p Piece) Len() int { return p.size }

// Slice returns the n bytes at an offset, which must lie within the piece.
func (p Piece) Slice(offset, n int64) Piece {
	if p.offset, p.size = p.offset+offset, int(n); p.file == nil {
		p.memory = p.memory[offset : offset+n]
	}
	return p
}

// Emptied returns a piece that has the length of p but no bytes, so that p's memory can be freed. It must not be read.
func (p Piece) Emptied() Piece { return Piece{size: p.size} }

// Bytes returns the piece, which must not be changed. One on disk is read into *scratch, which grows to fit.
func (p Piece) Bytes(scratch *[]byte) ([]byte, error) {
	if p.file == nil {
		return p.memory, nil
	}
	if cap(*scratch) < p.size {
		*scratch = make([]byte, p.size+p.size/4)
	}
	b := (*scratch)[:p.size]
	if _, err := p.file.file.ReadAt(b, p.offset); err != nil {
		return nil, p.file.machine.spillError(err)
	}
	return b, nil
}

// Reader reads the piece.
func (p Piece) Reader() *io.SectionReader {
	if p.file == nil {
		return io.NewSectionReader(bytes.NewReader(p.memory), 0, int64(p.size))
	}
	return io.NewSectionReader(p.file, p.offset, int64(p.size))
}
