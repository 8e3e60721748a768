// Package rowmap remembers where the rows of a rewrite went, so that rows which are deleted from its inputs
// later can be found in its outputs.
//
// The map is the list of steps that made the output, and not a table of positions. Recording a step costs a
// byte or two a row for a merge and four for a sort, before compression. The steps are composed only when a
// position has to be followed.
//
// For example, with inputs A of three rows, of which row 1 is deleted, and B of two, the merge B A A B puts
// row 2 of A, its second live one, at position 2.
package rowmap

import (
	"encoding/binary"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/klauspost/compress/s2"

	"github.com/nilas-io/nilas/internal/budget"
)

// Rows is a sequence of rows, known by the step that made it. A nil Rows is one that nobody follows: every
// step that starts from it records nothing and gives nil. Steps may be recorded concurrently.
type Rows struct {
	step
	stash   *budget.Stash
	sources []*Rows
	chunks  []budget.Piece
}

type step struct {
	Kind kind `json:"kind"`
	// Count is the number of rows, except in a join.
	Count int64 `json:"count,omitempty"`
	// Input is the number of an input, and Stored counts its rows with the deleted ones.
	Input  int   `json:"input,omitempty"`
	Stored int64 `json:"stored,omitempty"`
	// A pick is from the Span rows of its source that start at First.
	First int64 `json:"first,omitempty"`
	Span  int64 `json:"span,omitempty"`
}

type kind string

const (
	// The one chunk of an input, if it has any, is the bitmap of its deleted rows.
	input kind = "input"
	join  kind = "join"
	// A chunk of a weave has two bytes for each source, which count its rows in the chunk. Then come, compressed,
	// the low byte of each row's source and, if there are that many sources, the high ones.
	weave kind = "weave"
	// A chunk of a pick has, compressed, four bytes for each row: its position less that of the row before.
	pick kind = "pick"
)

// chunkRows is the most rows in a chunk.
const chunkRows = 32 << 10

// Input returns the live rows of input file number, which stores the given number of rows. The steps that start from it
// are kept in stash.
func Input(stash *budget.Stash, number int, rows int64) *Rows {
	return &Rows{step: step{Kind: input, Count: rows, Input: number, Stored: rows}, stash: stash}
}

// Drop says which rows of an input are deleted. It may be called until the map is first used.
func (r *Rows) Drop(deleted *roaring64.Bitmap) error {
	if r == nil || deleted.IsEmpty() {
		return nil
	}
	data, err := deleted.ToBytes()
	if err != nil {
		return err
	}
	r.Count, r.chunks = r.Stored-int64(deleted.GetCardinality()), nil
	return r.put(data)
}

func (r *Rows) put(chunk []byte) error {
	piece, err := r.stash.Put(chunk)
	r.chunks = append(r.chunks, piece)
	return err
}

// Len is the number of rows.
func (r *Rows) Len() int64 {
	if r == nil {
		return 0
	}
	n := r.Count
	if r.Kind == join {
		for _, source := range r.sources {
			n += source.Len()
		}
	}
	return n
}

// Join returns the rows of parts, end to end.
func Join(parts ...*Rows) *Rows {
	switch {
	case len(parts) == 0 || parts[0] == nil:
		return nil
	case len(parts) == 1:
		return parts[0]
	}
	return &Rows{step: step{Kind: join}, stash: parts[0].stash, sources: parts}
}

// Weave returns the rows of sources interleaved, with each source's rows in their own order. order calls its argument
// with an entry for each row, some at a time. The bits of mask in an entry are the number of the row's source.
func Weave(sources []*Rows, mask uint16, order func(func([]uint16) error) error) (*Rows, error) {
	if len(sources) < 2 || sources[0] == nil {
		return Join(sources...), nil
	}
	r := &Rows{step: step{Kind: weave}, stash: sources[0].stash, sources: sources}
	var plain, packed, chunk []byte
	counts := make([]uint16, len(sources))
	return r, order(func(entries []uint16) error {
		for len(entries) > 0 {
			some := entries[:min(len(entries), chunkRows)]
			entries, r.Count = entries[len(some):], r.Count+int64(len(some))
			clear(counts)
			plain, chunk = plain[:0], chunk[:0]
			for _, e := range some {
				counts[e&mask]++
				plain = append(plain, byte(e&mask))
			}
			if r.wide() {
				for _, e := range some {
					plain = append(plain, byte(e&mask>>8))
				}
			}
			for _, n := range counts {
				chunk = binary.LittleEndian.AppendUint16(chunk, n)
			}
			packed = s2.EncodeSnappy(packed[:cap(packed)], plain)
			chunk = append(chunk, packed...)
			if err := r.put(chunk); err != nil {
				return err
			}
		}
		return nil
	})
}

// wide reports whether a weave takes two bytes to name a source.
func (r *Rows) wide() bool { return len(r.sources) > 1<<8 }

// Pick returns count of the rows from position first on, in any order. Its row i is the one at first+at(i).
func (r *Rows) Pick(first int64, count int, at func(i int) uint32) (*Rows, error) {
	if r == nil {
		return nil, nil
	}
	picked := &Rows{step: step{Kind: pick, Count: int64(count), First: first}, stash: r.stash, sources: []*Rows{r}}
	var plain, packed []byte
	for from := 0; from < count; from += chunkRows {
		plain = plain[:0]
		var last uint32
		for i := from; i < min(from+chunkRows, count); i++ {
			position := at(i)
			plain, last = binary.LittleEndian.AppendUint32(plain, position-last), position
			picked.Span = max(picked.Span, int64(position)+1)
		}
		packed = s2.EncodeSnappy(packed[:cap(packed)], plain)
		if err := picked.put(packed); err != nil {
			return nil, err
		}
	}
	return picked, nil
}
