package rowmap

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/klauspost/compress/s2"

	"github.com/nilas-io/nilas/internal/budget"
)

var errInconsistent = errors.New("the row map does not fit the files that it is about")

// Follow returns the positions in r of some rows of the inputs. positions has a bitmap of those rows, or nil, for each
// input. r must hold all live rows of the inputs. Rows that were deleted before the rewrite have no position, and are
// left out.
func (r *Rows) Follow(ctx context.Context, positions []*roaring64.Bitmap) (*roaring64.Bitmap, error) {
	f := &follower{ctx: ctx, positions: positions, shared: map[*Rows]*roaring64.Bitmap{}}
	found, err := f.follow(r)
	if err == nil && found.GetCardinality() != f.live {
		err = fmt.Errorf("%w: it leads %d rows to %d", errInconsistent, f.live, found.GetCardinality())
	}
	return found, err
}

// follower finds marked rows in a sequence from those in its sources.
type follower struct {
	ctx       context.Context
	positions []*roaring64.Bitmap
	// live counts the marked rows that went into the rewrite.
	live uint64
	// shared caches the marks of the sources of picks, since several picks may have the same source.
	shared        map[*Rows]*roaring64.Bitmap
	stored, plain []byte
}

func (f *follower) follow(r *Rows) (*roaring64.Bitmap, error) {
	found := roaring64.New()
	err := f.ctx.Err()
	switch {
	case err != nil:
	case r.Kind == input:
		err = f.input(r, found)
	case r.Kind == join:
		err = f.join(r, found)
	case r.Kind == weave:
		err = f.weave(r, found)
	default:
		err = f.pick(r, found)
	}
	return found, err
}

// cursor goes through a bitmap. next is the largest number once that has ended.
type cursor struct {
	next uint64
	rest roaring64.IntPeekable64
}

func newCursor(b *roaring64.Bitmap, from uint64) cursor {
	c := cursor{rest: b.Iterator()}
	c.rest.AdvanceIfNeeded(from)
	c.advance()
	return c
}

func (c *cursor) advance() {
	if c.next = math.MaxUint64; c.rest.HasNext() {
		c.next = c.rest.Next()
	}
}

func (f *follower) input(r *Rows, found *roaring64.Bitmap) error {
	if r.Input >= len(f.positions) {
		return errInconsistent
	}
	if f.positions[r.Input] == nil {
		return nil
	}
	deleted, err := budget.Bitmap(r.chunks...)
	if err != nil {
		return err
	}
	var before uint64
	gone := newCursor(deleted, 0)
	for marked := newCursor(f.positions[r.Input], 0); marked.next < uint64(r.Stored); marked.advance() {
		for ; gone.next < marked.next; gone.advance() {
			before++
		}
		if gone.next != marked.next {
			found.Add(marked.next - before)
			f.live++
		}
	}
	return nil
}

func (f *follower) join(r *Rows, found *roaring64.Bitmap) error {
	var offset uint64
	for _, source := range r.sources {
		marked, err := f.follow(source)
		if err != nil {
			return err
		}
		for it := marked.Iterator(); it.HasNext(); {
			found.Add(offset + it.Next())
		}
		offset += uint64(source.Len())
	}
	return nil
}

// weave decodes only the chunks that hold a marked row, so that a few late deletes cost little in a large merge.
func (f *follower) weave(r *Rows, found *roaring64.Bitmap) error {
	marks, left := make([]cursor, len(r.sources)), uint64(0)
	for i, source := range r.sources {
		marked, err := f.follow(source)
		if err != nil {
			return err
		}
		marks[i], left = newCursor(marked, 0), left+marked.GetCardinality()
	}
	// For each source, taken counts its rows up to the end of the chunk, and at counts its rows before the current row.
	taken, at := make([]uint64, len(marks)), make([]uint64, len(marks))
	head := 2 * int64(len(marks))
	var first uint64
	for _, chunk := range r.chunks {
		if left == 0 {
			break
		}
		counts, err := chunk.Slice(0, head).Bytes(&f.stored)
		if err != nil {
			return err
		}
		copy(at, taken)
		rows, hit := 0, false
		for i := range marks {
			n := binary.LittleEndian.Uint16(counts[2*i:])
			taken[i] += uint64(n)
			rows, hit = rows+int(n), hit || marks[i].next < taken[i]
		}
		if first += uint64(rows); !hit {
			continue
		}
		if err := f.unpack(chunk.Slice(head, int64(chunk.Len())-head)); err != nil {
			return err
		}
		wide := r.wide()
		if !wide && len(f.plain) != rows || wide && len(f.plain) != 2*rows {
			return errInconsistent
		}
		for row, low := range f.plain[:rows] {
			i := int(low)
			if wide {
				i |= int(f.plain[rows+row]) << 8
			}
			if i >= len(at) {
				return errInconsistent
			}
			if at[i] == marks[i].next {
				found.Add(first - uint64(rows-row))
				marks[i].advance()
				left--
			}
			at[i]++
		}
	}
	return nil
}

// unpack decompresses a chunk into f.plain.
func (f *follower) unpack(chunk budget.Piece) error {
	packed, err := chunk.Bytes(&f.stored)
	if err != nil {
		return err
	}
	if n, err := s2.DecodedLen(packed); err != nil || n > 4*chunkRows {
		return errInconsistent
	}
	if f.plain, err = s2.Decode(f.plain[:cap(f.plain)], packed); err != nil {
		return err
	}
	return f.ctx.Err()
}

func (f *follower) pick(r *Rows, found *roaring64.Bitmap) (err error) {
	source := r.sources[0]
	if f.shared[source] == nil {
		if f.shared[source], err = f.follow(source); err != nil {
			return err
		}
	}
	marked := within(f.shared[source], r)
	if marked == nil {
		return nil
	}
	var row uint64
	for _, chunk := range r.chunks {
		if err := f.unpack(chunk); err != nil {
			return err
		}
		var position uint32
		for steps := f.plain; len(steps) >= 4; steps, row = steps[4:], row+1 {
			if position += binary.LittleEndian.Uint32(steps); marked(position) {
				found.Add(row)
			}
		}
	}
	return nil
}

// within returns a test for the marks in the span of a pick, or nil if it has none.
func within(marks *roaring64.Bitmap, r *Rows) func(position uint32) bool {
	first, span := uint64(r.First), uint64(r.Span)
	c := newCursor(marks, first)
	// Plain bits are far quicker to look up, but not worth setting for one of many partitions.
	const sparse = 16
	switch {
	case c.next >= first+span:
		return nil
	case r.Count*sparse < r.Span:
		return func(position uint32) bool { return marks.Contains(first + uint64(position)) }
	}
	bits := make([]byte, span/8+1)
	for ; c.next < first+span; c.advance() {
		bits[(c.next-first)/8] |= 1 << ((c.next - first) % 8)
	}
	return func(position uint32) bool { return uint64(position) < span && bits[position/8]>>(position%8)&1 != 0 }
}
