// Package merge turns rows into sorted Parquet files of the right size, in bounded memory.
//
// Rows in memory are sorted and written at once (Write), or spilled as a Run. Sorted files and runs are
// merged without being decoded into rows (Merge): the sort columns alone give the order, which names the
// input of each output row, and every column is then gathered by it, page by page. A merge takes each
// input's rows as they are stored, so an input whose sort columns come first is read once, front to back.
//
// For example, with inputs A = (1,x) (4,y) and B = (2,p) (3,q), the first column gives the order A B B A,
// by which the second is gathered as x p q y.
package merge

import (
	"context"
	"io"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/sortkey"
)

// Merger writes the files of one table. It holds no rows, and is safe for concurrent use.
type Merger struct {
	layout *parquet.Layout
	limits Limits
	keys   []Key
	// inline is set if key i is simply column i, so that it can be written while it is compared.
	inline bool
	// final is for the table's files.
	final *parquet.Options
	thresholds
}

// Expansion is how many times the size of their files a merge needs to sort rows in memory, usually.
const Expansion = 16

// thresholds choose between the ways of sorting.
type thresholds struct {
	// Presorted runs shorter than leastRun cost a merge more than decoding their rows would. One of usualRun rows is
	// permuted mostly within the processor's cache.
	leastRun, usualRun int64
	// cheapSpill is how many bytes spill before runs are compressed.
	cheapSpill int64
	expansion  int64
}

// Output creates one file, has write fill it and takes note of the result. It may be
// called concurrently, with the file's position among those of the same call of Write or Merge.
type Output func(ctx context.Context, position int, write func(io.Writer) (schema.DataFile, error)) error

// New returns a merger whose files hold at most rowCap rows, or any number if that is 0.
func New(sc *iceberg.Schema, order schema.SortOrder, settings props.Write, rowCap int64) (*Merger, error) {
	layout, err := parquet.NewLayout(sc, order, settings.SortFirst)
	if err != nil {
		return nil, err
	}
	final, err := parquet.NewOptions(settings, sc, order)
	if err != nil {
		return nil, err
	}
	m := &Merger{layout: layout, limits: NewLimits(settings, rowCap), inline: true, final: final}
	m.thresholds = thresholds{leastRun: 2 << 10, usualRun: 256 << 10, cheapSpill: 2 << 30, expansion: Expansion}
	// Sizes are known page by page, so a row group can only be cut well if it has several.
	const pagesPerGroup, leastPage = 16, 4 << 10
	final.PageBytes = int(min(int64(final.PageBytes), max(m.limits.groupBytes/pagesPerGroup, leastPage)))
	for i, field := range order.Fields {
		key, err := m.NewKey(field.SourceID, field.Transform)
		if err != nil {
			return nil, err
		}
		key.order.Descending, key.order.NullsFirst = field.Descending, field.NullsFirst
		m.keys = append(m.keys, key)
		m.inline = m.inline && key.column == i && key.transform == nil && sc.Field(key.leaf.Field).ID == key.leaf.ID
	}
	return m, nil
}

// MaxRows is the most rows that a merge within a budget should have. Pages spill, but a record of each
// stays in memory.
func (m *Merger) MaxRows(memory int64) int64 {
	const pageRecord, part = 80, 8
	return max(memory/part/pageRecord/int64(len(m.layout.Leaves)), 1) * int64(m.final.PageRows)
}

// Key derives a sort key or a partition value from a column. It has scratch space, so each goroutine,
// and each value that has to last, needs its own copy.
type Key struct {
	order  sortkey.Key
	column int
	leaf   *parquet.Leaf
	// transform is nil for the identity.
	transform func(dst []byte, v schema.Value) schema.Value

	decimal [16]byte
	result  [32]byte
}

// NewKey returns the key that applies a transform to the column with an id.
func (m *Merger) NewKey(id int, transform iceberg.Transform) (key Key, err error) {
	if key.column = m.layout.Find(id); key.column < 0 {
		return key, errs.Invalid("the table is sorted or partitioned by column %d, which is missing or not a primitive outside lists and maps", id)
	}
	key.leaf = m.layout.Leaves[key.column]
	key.order.Kind = key.leaf.Kind
	if _, identity := transform.(iceberg.IdentityTransform); identity {
		return key, nil
	}
	if key.transform, err = schema.Transformer(transform, key.leaf.Type); err == nil {
		key.order.Kind = sortkey.KindOf(transform.ResultType(key.leaf.Type))
	}
	return key, err
}

// apply turns a stored value, nil for a null, into the one that is compared.
func (k *Key) apply(stored []byte) []byte {
	if k.transform == nil || stored == nil {
		return stored
	}
	return k.transform(k.result[:0], k.leaf.Value(&k.decimal, stored))
}

// Column is the position of the leaf that the key reads.
func (k *Key) Column() int { return k.column }

// Value returns the key of a stored value in its one canonical form.
func (k *Key) Value(stored []byte) schema.Value {
	if k.transform != nil || stored == nil {
		return k.apply(stored)
	}
	return schema.Widen(k.leaf.Type, k.leaf.Value(&k.decimal, stored))
}
