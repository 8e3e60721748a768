package sort

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/nilas-io/nilas/internal/losertree"
)

// cursor is at one record of a run, or done.
type cursor struct {
	run  *bufio.Reader
	done bool
	// record lies in the run's buffer or, if it straddles the end of that, in scratch.
	record, scratch []byte
}

// advance moves to the next record and returns its rank, which is the highest at the end of the run.
func (s *Records) advance(c *cursor) (rank uint64, err error) {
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
		return 0, err
	}
	c.record = c.scratch
	return s.rank(c.record), nil
}

// merge emits the distinct records of runs, of which there is at least one.
func (s *Records) merge(ctx context.Context, runs []*io.SectionReader, emit emitFunc) (err error) {
	// A player's tag is the position of its cursor.
	cursors := make([]cursor, len(runs))
	tree := losertree.Tree{Before: func(a, b losertree.Player) bool {
		x, y := &cursors[a.Tag], &cursors[b.Tag]
		return !x.done && (y.done || bytes.Compare(x.record, y.record) < 0)
	}}
	leaves := tree.Reset(len(runs))
	for i, run := range runs {
		cursors[i].run = bufio.NewReaderSize(io.NewSectionReader(run, 0, run.Size()), RunBuffer)
		rank, err := s.advance(&cursors[i])
		if err != nil {
			return err
		}
		leaves[i] = losertree.Player{Rank: rank, Tag: uint64(i)}
	}
	var (
		last     []byte
		lastRank uint64
	)
	for n, w := 0, tree.Build(); !cursors[w.Tag].done; n, w = n+1, tree.Replay(int(w.Tag), w) {
		c := &cursors[w.Tag]
		if n%(1<<16) == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if n == 0 || w.Rank != lastRank || !bytes.Equal(c.record, last) {
			if err := emit(w.Rank, c.record); err != nil {
				return err
			}
			last, lastRank = append(last[:0], c.record...), w.Rank
		}
		if w.Rank, err = s.advance(c); err != nil {
			return err
		}
	}
	return nil
}
