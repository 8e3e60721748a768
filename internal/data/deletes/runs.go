package deletes

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
)

// A record is one key of one delete file: the length of the rest, the file's number, and the key. A run
// is a list of distinct records in the order of their keys' hashes, and then of their bytes.

var seed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) }

func appendRecord(dst []byte, file uint32, key []byte) []byte {
	var number [binary.MaxVarintLen32]byte
	n := binary.PutUvarint(number[:], uint64(file))
	return append(append(binary.AppendUvarint(dst, uint64(n+len(key))), number[:n]...), key...)
}

// cutRecord splits the first record off data.
func cutRecord(data []byte) (file uint32, key, rest []byte) {
	size, n := binary.Uvarint(data)
	body := data[n : n+int(size)]
	number, m := binary.Uvarint(body)
	return uint32(number), body[m:], data[n+int(size):]
}

const runBuffer = 32 << 10

// sorter turns any number of records into runs in one spill file.
type sorter struct {
	spill  *budget.SpillFile
	memory int
	runs   []*io.SectionReader

	arena []byte
	items []item
}

type item struct {
	hash     uint64
	from, to uint32
}

func newSorter(b *budget.Budget, memory int) (*sorter, error) {
	const itemSize = 16
	spill, err := b.Spill()
	return &sorter{spill: spill, memory: memory, arena: make([]byte, 0, memory/2), items: make([]item, 0, memory/2/itemSize+1)}, err
}

func (s *sorter) add(file uint32, key []byte) error {
	if len(s.items) == cap(s.items) || len(s.arena)+len(key)+2*binary.MaxVarintLen32 > cap(s.arena) {
		if err := s.flush(); err != nil {
			return err
		}
	}
	from := len(s.arena)
	s.arena = appendRecord(s.arena, file, key)
	s.items = append(s.items, item{hashOf(key), uint32(from), uint32(len(s.arena))})
	return nil
}

func (s *sorter) flush() error {
	record := func(it item) []byte { return s.arena[it.from:it.to] }
	order := func(a, b item) int {
		if a.hash != b.hash {
			return cmp.Compare(a.hash, b.hash)
		}
		return bytes.Compare(record(a), record(b))
	}
	slices.SortFunc(s.items, order)
	err := s.write(func(w io.Writer) error {
		for _, it := range slices.CompactFunc(s.items, func(a, b item) bool { return order(a, b) == 0 }) {
			if _, err := w.Write(record(it)); err != nil {
				return err
			}
		}
		return nil
	})
	s.arena, s.items = s.arena[:0], s.items[:0]
	return err
}

// write adds a run.
func (s *sorter) write(fill func(io.Writer) error) error {
	from, w := s.spill.Size(), bufio.NewWriterSize(s.spill, runBuffer)
	if err := cmp.Or(fill(w), w.Flush()); err != nil {
		return err
	}
	s.runs = append(s.runs, io.NewSectionReader(s.spill, from, s.spill.Size()-from))
	return nil
}

// finish merges what was added with further runs, in as many passes as memory requires.
func (s *sorter) finish(ctx context.Context, more []*io.SectionReader, emit func(hash uint64, record []byte) error) error {
	if err := s.flush(); err != nil {
		return err
	}
	s.runs, s.arena, s.items = append(s.runs, more...), nil, nil
	for fanIn := max(s.memory/runBuffer, 2); len(s.runs) > fanIn; {
		some := s.runs[:min(fanIn, len(s.runs)-fanIn+1)]
		s.runs = s.runs[len(some):]
		err := s.write(func(w io.Writer) error {
			return merge(ctx, some, func(_ uint64, record []byte) error {
				_, err := w.Write(record)
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	return merge(ctx, s.runs, emit)
}

// cursor is at one record of a run.
type cursor struct {
	run    *bufio.Reader
	hash   uint64
	record []byte
}

// advance returns io.EOF at the end of the run.
func (c *cursor) advance() error {
	size, err := binary.ReadUvarint(c.run)
	if err != nil {
		return err
	}
	head := binary.AppendUvarint(c.record[:0], size)
	c.record = slices.Grow(head, int(size))[:len(head)+int(size)]
	if _, err := io.ReadFull(c.run, c.record[len(head):]); err != nil {
		return fmt.Errorf("reading a spill file: %v", err) //nolint:errorlint // io.EOF must not pass for the run's end.
	}
	_, key, _ := cutRecord(c.record)
	c.hash = hashOf(key)
	return nil
}

type cursors []*cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h cursors) Less(i, j int) bool {
	return h[i].hash < h[j].hash || h[i].hash == h[j].hash && bytes.Compare(h[i].record, h[j].record) < 0
}
func (h *cursors) Push(c any) { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func merge(ctx context.Context, runs []*io.SectionReader, emit func(hash uint64, record []byte) error) error {
	var open cursors
	for _, run := range runs {
		c := &cursor{run: bufio.NewReaderSize(run, runBuffer)}
		if err := c.advance(); err == nil {
			heap.Push(&open, c)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	var last []byte
	for n := 0; len(open) > 0; n++ {
		c := open[0]
		if n%(1<<16) == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if !bytes.Equal(c.record, last) {
			if err := emit(c.hash, c.record); err != nil {
				return err
			}
			last = append(last[:0], c.record...)
		}
		switch err := c.advance(); {
		case err == nil:
			heap.Fix(&open, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		default:
			return err
		}
	}
	return nil
}
