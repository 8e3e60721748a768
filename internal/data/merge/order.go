package merge

import (
	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
)

// groupStart marks an entry of an order whose keys, as far as they have been compared, differ from
// those of the entry before it.
const groupStart = write.InputMask + 1

// orderChunk is the number of entries that are stored, and handed on, at a time.
const orderChunk = 32 << 10

// order names the input of each output row. It is written once and then read front to back any number of
// times, so it can spill, and a merge has no limit on its rows.
type order struct {
	stash  *budget.Stash
	chunks []budget.Piece
	// tail holds the entries after the chunks.
	tail []uint16
}

func newOrder(stash *budget.Stash) *order {
	return &order{stash: stash, tail: make([]uint16, 0, orderChunk)}
}

// store moves the tail to the stash.
func (o *order) store() error {
	piece, err := o.stash.Put(unsafecast.Slice[byte](o.tail))
	o.chunks, o.tail = append(o.chunks, piece), o.tail[:0]
	return err
}

// each calls f with all entries, some at a time.
func (o *order) each(f func([]uint16) error) error {
	return o.within(0, int64(len(o.chunks))*orderChunk+int64(len(o.tail)), f)
}

// within calls f with the entries of a range of rows, some at a time.
func (o *order) within(from, to int64, f func([]uint16) error) error {
	var scratch []byte
	for from < to {
		chunk, first := int(from/orderChunk), from%orderChunk
		n := min(to-from, orderChunk-first)
		if chunk == len(o.chunks) {
			return f(o.tail[first:][:n])
		}
		entries, err := o.chunks[chunk].Slice(2*first, 2*n).Bytes(&scratch)
		if err == nil {
			err = f(unsafecast.Slice[uint16](entries))
		}
		if from += n; err != nil {
			return err
		}
	}
	return nil
}

// steps divides the order into stretches from one input, each of least rows or more, and the mixed rows between them.
func (o *order) steps(least int64) (steps []step, err error) {
	// The rows before covered have their steps, and those from start on all come from input.
	var covered, start, row int64
	var input uint16
	stretch := func(end int64) {
		if covered < start {
			steps = append(steps, step{covered, start, mixed})
		}
		steps, covered = append(steps, step{start, end, int(input)}), end
	}
	err = o.each(func(entries []uint16) error {
		for len(entries) > 0 {
			if next := entries[0] & write.InputMask; next != input {
				if row-start >= least {
					stretch(row)
				}
				input, start = next, row
			}
			n := together(entries)
			entries, row = entries[n:], row+int64(n)
		}
		return nil
	})
	if row-start >= least {
		stretch(row)
	} else {
		steps = append(steps, step{covered, row, mixed})
	}
	return steps, err
}

// together counts the entries at the start of an order that name the same input.
func together(entries []uint16) int {
	for n, e := range entries {
		if (e^entries[0])&write.InputMask != 0 {
			return n
		}
	}
	return len(entries)
}
