package sort

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"iter"
	"math/bits"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/seq"
)

const (
	// RunBuffer is the size of the buffer through which a run is written or read.
	RunBuffer = 32 << 10
	itemSize  = 16
	// largestSort keeps a sorter's offsets within 32 bits.
	largestSort = 1 << 30
)

// Records puts any number of byte records in order and drops the repeated ones. What fits its memory never touches
// the disk. It is for one goroutine at a time.
type Records struct {
	budget *budget.Budget
	// lender is set if the budget is the sorter's own.
	lender *budget.Lender
	memory int
	rank   func(record []byte) uint64

	arena []byte
	items []item
	spill *budget.SpillFile
	runs  []*io.SectionReader
	// longest is the size of the longest record that was added. A merge holds a record of every run.
	longest int
}

type item struct {
	rank     uint64
	from, to uint32
}

// NewRecords returns an empty sorter that holds up to memory bytes, which the caller has set aside. Records are ordered
// by rank, unless that is nil, and then by their bytes. The caller closes it.
func NewRecords(b *budget.Budget, memory int64, rank func(record []byte) uint64) *Records {
	if rank == nil {
		rank = firstBytes
	}
	return &Records{budget: b, memory: int(min(memory, largestSort)), rank: rank}
}

// SplitRecords is NewRecords for a sorter that splits its memory from b until it is closed, and lends what it has not
// come to need.
func SplitRecords(b *budget.Budget, memory int64, rank func(record []byte) uint64) *Records {
	own := b.Split(memory)
	s := NewRecords(own, own.Limit(), rank)
	s.lender = own.Lend(own.Limit()/8, nil)
	return s
}

// claim limits the sorter to the memory that is not on loan, and withholds up to n bytes of that from borrowers.
func (s *Records) claim(n int) {
	if s.lender != nil {
		s.lender.Use(func(room int64) int64 {
			s.memory = int(min(room, largestSort))
			return int64(min(n, s.memory))
		})
	}
}

// firstBytes is a rank that agrees with the order of the bytes.
func firstBytes(record []byte) uint64 {
	var head [8]byte
	copy(head[:], record)
	return binary.BigEndian.Uint64(head[:])
}

// Add stores a copy of a record.
func (s *Records) Add(record []byte) error {
	if len(s.items) == cap(s.items) || len(s.arena)+len(record) > cap(s.arena) {
		s.claim(grown(cap(s.arena)) + len(record) + grown(cap(s.items))*itemSize)
	}
	mostBytes, mostItems := s.memory/2, s.memory/2/itemSize+1
	if len(s.items) >= mostItems || len(s.arena)+len(record) > mostBytes {
		if err := s.flush(); err != nil {
			return err
		}
	}
	from := len(s.arena)
	s.longest = max(s.longest, len(record))
	s.arena = append(grow(s.arena, len(record), mostBytes), record...)
	s.items = append(grow(s.items, 1, mostItems), item{s.rank(record), uint32(from), uint32(len(s.arena))})
	return nil
}

// grow makes room for n more elements, in few steps and without overshooting the limit as append would.
func grow[T any](s []T, n, limit int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return append(make([]T, 0, max(min(grown(cap(s)), limit), len(s)+n)), s...)
}

func grown(capacity int) int { return 4*capacity + 1024 }

// AddRun adds distinct records that are in order already, each preceded by its length as a uvarint.
func (s *Records) AddRun(run *io.SectionReader) { s.runs = append(s.runs, run) }

// emitFunc receives a record, which is valid only during the call.
type emitFunc = func(rank uint64, record []byte) error

// emitHeld sorts what is in memory.
func (s *Records) emitHeld(emit emitFunc) error {
	s.sort(s.items)
	s.items = slices.CompactFunc(s.items, func(a, b item) bool { return s.compare(a, b) == 0 })
	for _, it := range s.items {
		if err := emit(it.rank, s.arena[it.from:it.to]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Records) compare(a, b item) int {
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	return bytes.Compare(s.arena[a.from:a.to], s.arena[b.from:b.to])
}

// sort distributes items, in place, on the highest eight bits in which their ranks differ, and then sorts each part.
func (s *Records) sort(items []item) {
	const few = 24
	var differ uint64
	for _, it := range items {
		differ |= it.rank ^ items[0].rank
	}
	if len(items) <= few || differ == 0 {
		slices.SortFunc(items, s.compare)
		return
	}
	shift := max(bits.Len64(differ)-8, 0)
	var next, ends [256]int
	for _, it := range items {
		ends[byte(it.rank>>shift)]++
	}
	end := 0
	for digit, count := range ends {
		next[digit], ends[digit], end = end, end+count, end+count
	}
	start := 0
	for digit, end := range ends {
		// Each swap puts one item in its part. The loop moves on without looking at the item that it got back, so a
		// swap does not have to wait for the one before.
		for next[digit] < end {
			for i := next[digit]; i < end; i++ {
				to := &next[byte(items[i].rank>>shift)]
				items[i], items[*to] = items[*to], items[i]
				*to++
			}
		}
		if end-start > 1 {
			s.sort(items[start:end])
		}
		start = end
	}
}

func (s *Records) flush() error {
	if len(s.items) == 0 {
		return nil
	}
	err := s.writeRun(s.emitHeld)
	s.arena, s.items = s.arena[:0], s.items[:0]
	return err
}

func (s *Records) writeRun(fill func(emitFunc) error) (err error) {
	if s.spill == nil {
		if s.spill, err = s.budget.Spill(); err != nil {
			return err
		}
	}
	from, w := s.spill.Size(), bufio.NewWriterSize(s.spill, RunBuffer)
	err = fill(func(_ uint64, record []byte) error {
		_, err := WriteRecord(w, record)
		return err
	})
	if err = cmp.Or(err, w.Flush()); err == nil {
		s.AddRun(io.NewSectionReader(s.spill, from, s.spill.Size()-from))
	}
	return err
}

// WriteRecord writes a record as a run holds it, after its length, and returns how many bytes that took.
func WriteRecord(w *bufio.Writer, record []byte) (int, error) {
	n, _ := w.Write(binary.AppendUvarint(w.AvailableBuffer(), uint64(len(record)))) // The next write fails too.
	_, err := w.Write(record)
	return n + len(record), err
}

// Drain passes every record to emit, in order, and leaves the sorter empty. A record is valid only during the call.
func (s *Records) Drain(ctx context.Context, emit func(rank uint64, record []byte) error) error {
	defer func() { s.arena, s.items, s.runs = nil, nil, nil }()
	return s.emitAll(ctx, emit)
}

// All yields every record in order, each valid until the next, and keeps them. Afterwards more may be added.
func (s *Records) All(ctx context.Context) iter.Seq2[[]byte, error] {
	return seq.From(func(emit func([]byte) error) error {
		return s.emitAll(ctx, func(_ uint64, record []byte) error { return emit(record) })
	})
}

func (s *Records) emitAll(ctx context.Context, emit emitFunc) error {
	if len(s.runs) == 0 {
		return cmp.Or(s.emitHeld(emit), ctx.Err())
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.arena, s.items = nil, nil
	s.claim(largestSort)
	for fanIn := max(s.memory/(RunBuffer+s.longest), 2); len(s.runs) > fanIn; {
		some := s.runs[:min(fanIn, len(s.runs)-fanIn+1)]
		s.runs = s.runs[len(some):]
		if err := s.writeRun(func(emit emitFunc) error { return s.merge(ctx, some, emit) }); err != nil {
			return err
		}
	}
	return s.merge(ctx, s.runs, emit)
}

// Close frees the sorter's memory and disk space. It may be called on nil.
func (s *Records) Close() {
	if s == nil {
		return
	}
	s.arena, s.items = nil, nil
	if s.spill.Close(); s.lender != nil {
		s.budget.Close()
	}
}
