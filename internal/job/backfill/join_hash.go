package backfill

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

const (
	// hashRowCost is what a row takes in a keyIndex, and to note that it matched.
	hashRowCost = 2*8 + 1
	// mostHashed keeps the rows within what one Arrow batch can address.
	mostHashed = 1 << 30
)

// keyIndex finds rows by their keys, with open addressing.
//
// Its memory is mostly not in the processor's cache. So it takes many keys at once, in short loops whose rounds do not
// depend on each other, and the waits overlap.
type keyIndex struct {
	keys  *array.Binary
	seed  maphash.Seed
	slots []slot
	// hashes and rows are those of the keys at hand.
	hashes []uint32
	rows   []int32
}

// slot is an entry of the hash table. Its row is the row's index plus one, so that 0 means empty.
type slot struct{ hash, row uint32 }

// hash sets hashes to those of some keys.
func (x *keyIndex) hash(keys *array.Binary, from, to int) {
	x.hashes = x.hashes[:0]
	for i := from; i < to; i++ {
		x.hashes = append(x.hashes, uint32(maphash.Bytes(x.seed, keys.Value(i))))
	}
}

// search returns the first slot that is empty or has the hash and, unless that is nil, the key.
func (x *keyIndex) search(hash uint32, key []byte) *slot {
	size := uint64(len(x.slots))
	for i := uint64(hash) * size >> 32; ; {
		s := &x.slots[i]
		if s.row == 0 || s.hash == hash && (key == nil || bytes.Equal(x.keys.Value(int(s.row-1)), key)) {
			return s
		}
		if i++; i == size {
			i = 0
		}
	}
}

// newKeyIndex also returns the first key that comes twice, or nil.
func newKeyIndex(keys *array.Binary) (_ *keyIndex, twice []byte) {
	const step = 4 << 10
	x := &keyIndex{keys: keys, seed: maphash.MakeSeed(), slots: make([]slot, 2*keys.Len())}
	for from := 0; from < keys.Len(); from += step {
		x.hash(keys, from, min(from+step, keys.Len()))
		for i, hash := range x.hashes {
			if keys.IsNull(from + i) {
				continue
			}
			s := x.search(hash, keys.Value(from+i))
			if s.row != 0 {
				return nil, keys.Value(from + i)
			}
			*s = slot{hash, uint32(from + i + 1)}
		}
	}
	return x, nil
}

// find returns the row that has each key, or -1. The result lasts until the next call.
func (x *keyIndex) find(keys *array.Binary) []int32 {
	x.hash(keys, 0, keys.Len())
	x.rows = x.rows[:0]
	for _, hash := range x.hashes {
		x.rows = append(x.rows, int32(x.search(hash, nil).row)-1)
	}
	for i, row := range x.rows {
		switch {
		case row < 0 || keys.IsNull(i):
			x.rows[i] = -1
		case !bytes.Equal(x.keys.Value(int(row)), keys.Value(i)):
			x.rows[i] = int32(x.search(x.hashes[i], keys.Value(i)).row) - 1
		}
	}
	return x.rows
}

// hashJoin looks the table's keys up among all the batches of the keyed source.
func (j *joiner) hashJoin(ctx context.Context, batches []arrow.RecordBatch) (spilled, error) {
	matches := newPatch(j.working)
	if len(batches) == 0 {
		return matches, nil
	}
	source, err := concat(batches)
	if clear(batches); err != nil {
		return nil, err
	}
	keys := source.Column(0).(*array.Binary)
	index, twice := newKeyIndex(keys)
	if twice != nil {
		return nil, j.twice(twice)
	}

	matched := make([]bool, keys.Len())
	p := picker{values: source.Columns()[1:], add: func(columns []arrow.Array) error {
		return matches.add(j.targets.patch(columns[0], columns[1:]))
	}}
	err = j.tableKeys(ctx, func(columns []arrow.Array, number func(int) int64) error {
		for row, found := range index.find(keysOf(columns)) {
			if found < 0 {
				continue
			}
			matched[found] = true
			if err := p.pick(number(row), int(found)); err != nil {
				return err
			}
		}
		return nil
	})
	if err = cmp.Or(err, p.flush()); err != nil {
		matches.close()
		return nil, err
	}
	for _, met := range matched {
		if !met {
			j.result.Unmatched++
		}
	}
	return matches, nil
}
