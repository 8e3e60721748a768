package deletes

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/schema"
)

const (
	// largestProbes is the most memory in which the keys of data files are sorted.
	largestProbes = 4 << 20
	// A probe is a record of probeHead bytes followed by a row's key. The low positionBits of the head are the row's
	// position, and the bits above them are the number of its asker.
	probeHead, positionBits = 8, 40
	// mostJoined bounds the data files of a join, whose sets it keeps.
	mostJoined = 1024
)

func probeMemory(b *budget.Budget) int64 { return min(b.Limit()/8, largestProbes) }

// Join finds the positions of the deleted rows in some data files. It sorts the rows' keys into the order in which the
// spilled deletes lie, so that one pass over those serves all the files. It is for one goroutine.
type Join struct {
	budget *budget.Budget
	sets   []*Set
	rows   int64

	// probes has a record for each row that spilled keys may delete, and count is their number.
	probes *sort.Records
	count  int64
	askers []asker
	record []byte
}

// asker is a data file with the spilled keys of one group of its delete files.
type asker struct {
	keys    *spilledKeys
	deleted *roaring64.Bitmap
}

// NewJoin returns a join of no files. The caller closes it.
func (l *Loader) NewJoin() *Join {
	rank := func(record []byte) uint64 { return hashOf(record[probeHead:]) }
	return &Join{budget: l.budget, probes: sort.NewRecords(l.budget, probeMemory(l.budget), rank)}
}

// Close frees what was spilled, and closes the sets.
func (j *Join) Close() {
	j.probes.Close()
	for _, s := range j.sets {
		s.Close()
	}
}

// Full reports whether the join should take no more files: it has mostJoined, or their bitmaps may take an eighth of
// the budget.
func (j *Join) Full() bool { return j.rows/8 >= j.budget.Limit()/8 || len(j.sets) >= mostJoined }

// Add takes a set over, and returns the bitmap that has the data file's deleted rows once Finish has returned. It reads
// the columns of the equality deletes from the file, with the mapping and constants of o. Positions, Deleted and Tested
// must not be set in o, since a row's position is counted from the start of its batch.
func (j *Join) Add(ctx context.Context, s *Set, data *read.File, o read.Options) (*roaring64.Bitmap, error) {
	j.sets, j.rows = append(j.sets, s), j.rows+data.Rows()
	deleted, first := s.positions, len(j.askers)
	for _, g := range s.groups {
		j.askers = append(j.askers, asker{g.spilled, deleted})
	}
	o.Schema = iceberg.NewSchema(0, schema.Narrow(s.keys.Fields(), s.KeyIDs())...)
	for batch, err := range data.Read(ctx, o) {
		if err != nil {
			return nil, err
		}
		keep := slices.Repeat([]bool{true}, int(batch.NumRows()))
		for i, g := range s.groups {
			if g.spilled != nil {
				err = j.probe(first+i, s.keys, g, batch)
			} else {
				err = g.apply(s.keys, batch.RecordBatch, keep)
			}
			if err != nil {
				return nil, err
			}
		}
		for i, kept := range keep {
			if !kept {
				deleted.Add(uint64(batch.First) + uint64(i))
			}
		}
	}
	for _, g := range s.groups {
		g.sets, g.directory = nil, nil
	}
	return deleted, nil
}

func (j *Join) probe(asker int, keys *iceberg.Schema, g *keyGroup, batch read.Batch) error {
	encode, err := keyEncoder(keys, batch.RecordBatch, g.ids)
	for i := 0; err == nil && i < int(batch.NumRows()); i++ {
		key := encode(i)
		if hash := hashOf(key); slices.ContainsFunc(g.spilled.segments, func(s *segment) bool { return s.mayHold(hash) }) {
			head := uint64(asker)<<positionBits | uint64(batch.First+int64(i))
			j.record, j.count = append(binary.BigEndian.AppendUint64(j.record[:0], head), key...), j.count+1
			err = j.probes.Add(j.record)
		}
	}
	return err
}

// Finish completes the bitmaps.
func (j *Join) Finish(ctx context.Context) error {
	shared := map[*segment]*window{}
	for _, a := range j.askers {
		if a.keys != nil {
			a.keys.readThrough(shared)
		}
	}
	return j.probes.Drain(ctx, func(hash uint64, record []byte) error {
		head := binary.BigEndian.Uint64(record)
		a := j.askers[head>>positionBits]
		deleted, err := a.keys.contains(record[probeHead:], hash, j.count)
		if deleted {
			a.deleted.Add(head & (1<<positionBits - 1))
		}
		return err
	})
}
