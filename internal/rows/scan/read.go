package scan

import (
	"context"
	"io"
	"iter"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Batches is a stream of batches that the garbage collector owns. It ends after an error.
type Batches = iter.Seq2[arrow.RecordBatch, error]

// Reader reads splits of one table, and shares delete files among them. It is safe for concurrent use.
type Reader struct {
	store store.Store
	// whole is what NewReader was given. All, Count and Explain hand it to a reader of their own.
	whole *budget.Budget

	// started sets the fields below when the reader is first used.
	started       sync.Once
	budget, cache *budget.Budget
	deletes       *deletes.Loader
}

// NewReader returns a reader whose cache takes a quarter of b and whose reading takes the rest. The caller
// closes it, unless it uses only All, Count and Explain, which keep nothing once they end.
func NewReader(s store.Store, b *budget.Budget) *Reader { return &Reader{store: s, whole: b} }

// NewReaderIn returns a reader that takes over two parts of a budget. All, Count and Explain must not be called on it.
func NewReaderIn(s store.Store, reading, cache *budget.Budget) *Reader {
	r := &Reader{store: s}
	r.started.Do(func() { r.take(reading, cache) })
	return r
}

func (r *Reader) take(reading, cache *budget.Budget) {
	r.budget, r.cache, r.deletes = reading, cache, deletes.NewLoader(r.store, reading, cache)
}

// reading returns the budget for reading files.
func (r *Reader) reading() *budget.Budget {
	r.started.Do(func() {
		cache := r.whole.Limit() / 4
		r.take(r.whole.Split(r.whole.Limit()-cache), r.whole.Split(cache))
	})
	return r.budget
}

// Close frees the reader's memory and what was spilled of delete files, once all reading has ended.
func (r *Reader) Close() {
	if r.deletes != nil {
		r.deletes.Close()
		r.budget.Close()
		r.cache.Close()
	}
}

// BindSplit returns the query that a split of a table was planned for.
func BindSplit(s Split) (*Query, error) {
	return Bind(s.Table.Schema, s.Selection, nil, metadataColumns...)
}

// Read reads the pieces of a split one after another. No batch is empty. q may ask for other columns
// than the split was planned for, or drop the filter, but must not have another filter.
func (r *Reader) Read(ctx context.Context, q *Query, s Split) Batches {
	return batches(func(emit func(arrow.RecordBatch) bool) error {
		return r.read(ctx, q, s, outlet{emit: emit})
	})
}

// batches turns a producer, which stops when emit returns false, into a stream.
func batches(produce func(emit func(arrow.RecordBatch) bool) error) Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		more := true
		err := produce(func(batch arrow.RecordBatch) bool {
			more = more && yield(batch, nil)
			return more
		})
		if err != nil && more {
			yield(nil, err)
		}
	}
}

func (r *Reader) read(ctx context.Context, q *Query, s Split, out outlet) error {
	for i := range s.Files {
		if more, err := r.readPiece(ctx, q, s.Table, &s.Files[i], out); err != nil || !more {
			return err
		}
	}
	return nil
}

func (r *Reader) readPiece(ctx context.Context, q *Query, c *TableContext, f *File, out outlet) (more bool, err error) {
	if f.AllMatch {
		q = q.Where(nil)
	}
	// The file's reader applies the filter where it can.
	rest := q
	if q.testedWhileRead() {
		rest = q.Where(nil)
	}
	refiner, err := rest.Refiner()
	if err != nil {
		return false, err
	}
	file, err := r.open(ctx, f, nil)
	if err != nil {
		return false, err
	}
	defer file.Recycle()
	if err := c.checkKeys(f, file); err != nil {
		return false, err
	}
	deleted, err := r.loadDeletes(ctx, c, f, out)
	if err != nil {
		return false, err
	}
	defer deleted.Close()
	o := options(q, c, f, deleted.KeyIDs())
	if o.Deleted = deleted.Positions(); out.grow != nil {
		o.Reserved = out.reserved + deleted.Size()
		o.Grow = func(total int64) error { return out.grow(total + deleted.Size()) }
	}
	// Decoding a remote file ahead also hides the wait for its bytes.
	if _, local := store.LocalPath(f.Path); local {
		o.Busy = out.busy
	}
	byKey := len(deleted.KeyIDs()) > 0
	for batch, err := range file.Read(ctx, o) {
		if err != nil {
			return false, err
		}
		var keep []bool
		if byKey {
			keep = slices.Repeat([]bool{true}, int(batch.NumRows()))
			if err := deleted.ApplyKeys(batch.RecordBatch, keep); err != nil {
				return false, err
			}
		}
		result, err := refiner.Refine(batch.RecordBatch, keep)
		if err != nil {
			return false, err
		}
		if result.NumRows() > 0 && !out.emit(result) {
			return false, nil
		}
	}
	return true, nil
}

func (r *Reader) loadDeletes(ctx context.Context, c *TableContext, f *File, out outlet) (*deletes.Set, error) {
	request := deletes.Request{Path: f.Path, Rows: f.Rows, Keys: c.Keys, Mapping: c.Mapping}
	if has := r.reading().Limit() - out.reserved; out.grow != nil {
		request.Grow = func(total int64) error {
			if total > has {
				return budget.Outgrown("applying the delete files of "+f.Path, has)
			}
			return out.grow(total)
		}
	}
	for _, i := range f.Deletes {
		request.Deletes = append(request.Deletes, c.Deletes[i])
	}
	return r.deletes.Load(ctx, request)
}

// open reads the file from held, unless that is nil.
func (r *Reader) open(ctx context.Context, f *File, held io.ReaderAt) (*read.File, error) {
	in := read.Recorded(r.store, f.Path, f.Size)
	if held != nil {
		in = read.Spooled(f.Path, held, f.Size)
	}
	file, err := read.Open(ctx, in, r.reading())
	if err != nil {
		return nil, err
	}
	if err := file.CheckRows(f.Rows); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// options returns how to read a piece: with the columns that the query needs, and the keys of its equality deletes.
func options(q *Query, c *TableContext, f *File, keyIDs []int) read.Options {
	var fields, tested, extra []iceberg.NestedField
	if q.testedWhileRead() {
		fields, tested = q.Where(nil).Needs(), schema.Narrow(q.input.Fields(), q.Filter.IDs())
	} else {
		fields = q.Needs()
	}
	if keyIDs = slices.DeleteFunc(keyIDs, func(id int) bool { return schema.Narrow(fields, []int{id}) != nil }); len(keyIDs) > 0 {
		extra = schema.Narrow(c.Keys.Fields(), keyIDs)
	}
	constants := map[int]schema.Value{fileID: []byte(f.Path)}
	maps.Copy(constants, c.Constants)
	o := read.Options{
		Schema: iceberg.NewSchema(0, fields...), Extra: extra, Mapping: c.Mapping, Retyped: c.Retyped, Constants: constants, Counters: counters(f),
		Offset: f.Offset, Length: f.Length, Part: f.part, Parts: f.parts, Filter: q.Filter, Tested: tested, Positions: q.positions,
		Amend: func(stats schema.ColumnStats) schema.ColumnStats {
			if slices.Contains(f.NoNaN, stats.ID) {
				stats.NaNs = 0
			}
			return stats
		},
	}
	switch {
	case f.Offset+f.Length == f.Size:
		o.Length = 0 // Read to the real end, in case the recorded size is stale.
	case f.Length == 0:
		o.Offset = math.MaxInt64
	}
	return o
}
