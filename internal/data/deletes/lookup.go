package deletes

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
)

// Lookup is a set of any number of keys, which are stored in the same way as the keys of equality deletes. Unlike
// those, a key with a null equals nothing, as in SQL. One goroutine fills the set with Add, calls Finish, and then
// tests rows with Apply.
type Lookup struct {
	group  keyGroup
	budget *budget.Budget
	size   int64
	// sorter is set once the keys have outgrown memory, and sorted counts what it was given.
	sorter *sorter
	sorted int64
}

// NewLookup returns an empty set of keys of the given primitive columns. It keeps to b's limit, and to twice
// that for the moment in which it moves to disk. The caller closes it.
func NewLookup(columns *iceberg.Schema, b *budget.Budget) *Lookup {
	l := &Lookup{group: keyGroup{columns: columns, sets: []keySet{{}}}, budget: b}
	for _, f := range columns.Fields() {
		l.group.ids = append(l.group.ids, f.ID)
	}
	return l
}

// Add takes the rows of a batch that has the key's columns and no others. It calls added with each that has no null.
func (l *Lookup) Add(batch arrow.RecordBatch, added func(row int)) error {
	encode, err := keyEncoder(l.group.columns, batch, l.group.ids)
	if err != nil {
		return err
	}
	for row := range int(batch.NumRows()) {
		if slices.ContainsFunc(batch.Columns(), func(column arrow.Array) bool { return column.IsNull(row) }) {
			continue
		}
		if err := l.add(encode(row)); err != nil {
			return err
		}
		added(row)
	}
	return nil
}

func (l *Lookup) add(key []byte) error {
	if l.sorter != nil {
		l.sorted++
		return l.sorter.add(0, key)
	}
	held := l.group.sets[0]
	if _, known := held[string(key)]; known {
		return nil
	}
	held[string(key)] = struct{}{}
	if l.size += int64(len(key)) + keyOverhead; l.size <= l.budget.Limit() {
		return nil
	}
	l.sorter = newSorter(l.budget, min(l.budget.Limit()/2, sorterMemoryCap))
	l.group.sets = nil
	for key := range held {
		if err := l.add([]byte(key)); err != nil {
			return err
		}
	}
	return nil
}

// Finish makes the set ready for Apply.
func (l *Lookup) Finish(ctx context.Context) error {
	if l.sorter == nil {
		return nil
	}
	s := &segment{files: roaring.BitmapOf(0), keys: l.sorted}
	if err := s.fill(ctx, l.budget, l.budget.Limit()/2, l.sorter, nil); err != nil {
		return err
	}
	l.sorter.Close()
	l.sorter, l.group.spilled = nil, &spilledKeys{segments: []*segment{s}, files: s.files}
	return nil
}

// Apply clears keep[i] for each row i of a batch whose key is in the set. It finds the columns by field id.
func (l *Lookup) Apply(batch arrow.RecordBatch, keep []bool) error {
	return l.group.apply(l.group.columns, batch, keep)
}

// Close frees what was spilled.
func (l *Lookup) Close() {
	if l.sorter != nil {
		l.sorter.Close()
	}
	if l.group.spilled != nil {
		l.group.spilled.segments[0].spill.Close()
	}
}
