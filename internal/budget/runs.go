package budget

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/bits"
	"slices"
)

// cursor is at one record of a sorter's run, or done.
type cursor struct {
	run  *bufio.Reader
	done bool
	// record lies in the run's buffer or, if it straddles the end of that, in scratch.
	record, scratch []byte
}

// advance moves to the next record and returns its rank, which is the highest at the end of the run.
func (s *Sorter) advance(c *cursor) (rank uint64, err error) {
	buffered, _ := c.run.Peek(c.run.Buffered())
	if size, n := binary.Uvarint(buffered); n > 0 && size <= uint64(len(buffered)-n) {
		c.record = slices.Clip(buffered[n : n+int(size)])
		_, _ = c.run.Discard(n + int(size)) // what is buffered
		return s.rank(c.record), nil
	}
	size, err := binary.ReadUvarint(c.run)
	if c.done = errors.Is(err, io.EOF); c.done {
		return math.MaxUint64, nil
	} else if err == nil {
		c.scratch = slices.Grow(c.scratch[:0], int(size))[:size]
		_, err = io.ReadFull(c.run, c.scratch)
	}
	if err != nil {
		return 0, s.budget.spillError(err)
	}
	c.record = c.scratch
	return s.rank(c.record), nil
}

// tournament is a tree of losers, with the leaf of cursor i at len(cursors)+i.
type tournament struct {
	cursors []cursor
	tree    []player
}

type player struct{ rank, cursor uint64 }

func (t *tournament) less(a, b player) bool {
	if a.rank != b.rank {
		return a.rank < b.rank
	}
	x, y := &t.cursors[a.cursor], &t.cursors[b.cursor]
	return !x.done && (y.done || bytes.Compare(x.record, y.record) < 0)
}

// build fills the subtree at i with its losers and returns its winner.
func (t *tournament) build(i int) player {
	if i >= len(t.cursors) {
		return t.tree[i]
	}
	a, b := t.build(2*i), t.build(2*i+1)
	if t.less(b, a) {
		a, b = b, a
	}
	t.tree[i] = b
	return a
}

// replay returns the winner after the last one's cursor has moved on to w. It swaps by masks, as branches would be
// unpredictable.
func (t *tournament) replay(w player) player {
	for i := (len(t.cursors) + int(w.cursor)) >> 1; i > 0; i >>= 1 {
		other := t.tree[i]
		_, wins := bits.Sub64(other.rank, w.rank, 0)
		if other.rank == w.rank && t.less(other, w) {
			wins = 1
		}
		rank, cursor := (other.rank^w.rank)&-wins, (other.cursor^w.cursor)&-wins
		t.tree[i], w = player{other.rank ^ rank, other.cursor ^ cursor}, player{w.rank ^ rank, w.cursor ^ cursor}
	}
	return w
}

// merge emits the distinct records of runs, of which there is at least one.
func (s *Sorter) merge(ctx context.Context, runs []*io.SectionReader, emit emitFunc) (err error) {
	t := tournament{cursors: make([]cursor, len(runs)), tree: make([]player, 2*len(runs))}
	for i, run := range runs {
		t.cursors[i].run = bufio.NewReaderSize(io.NewSectionReader(run, 0, run.Size()), runBuffer)
		rank, err := s.advance(&t.cursors[i])
		if err != nil {
			return err
		}
		t.tree[len(runs)+i] = player{rank, uint64(i)}
	}
	var (
		last     []byte
		lastRank uint64
	)
	for n, w := 0, t.build(1); !t.cursors[w.cursor].done; n, w = n+1, t.replay(w) {
		c := &t.cursors[w.cursor]
		if n%(1<<16) == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if n == 0 || w.rank != lastRank || !bytes.Equal(c.record, last) {
			if err := emit(w.rank, c.record); err != nil {
				return err
			}
			last, lastRank = append(last[:0], c.record...), w.rank
		}
		if w.rank, err = s.advance(c); err != nil {
			return err
		}
	}
	return nil
}
