package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// joiner matches a source to the table: by a hash table if the source fits in memory, and otherwise by sorting both.
//
// It knows a row of the table by its number among those of all the run's files, laid end to end. The matches are
// batches of such a number and the targets, by rising number.
type joiner struct {
	*run
	// starts has the number of each file's first row.
	starts []int64
	// extents cover the source's keys, and so rule out files and rows. There are none for a large source.
	extents []*lookup.Extent
	// working is the two thirds of the budget that reading leaves. The source and the table are read in turn.
	working *budget.Budget
}

// spilled is batches that wait outside the budget.
type spilled interface {
	read(context.Context, *budget.Budget) scan.Batches
	close()
}

// fromSource finds all matches before it fills any, so that a fault in the source commits nothing.
func (r *run) fromSource(ctx context.Context) error {
	if r.reading == nil {
		r.reading = r.Budget.Split(r.Budget.Limit() / 3)
	}
	j := &joiner{run: r, starts: make([]int64, len(r.files)+1), working: r.Budget.Rest()}
	for i, f := range r.files {
		j.starts[i+1] = j.starts[i] + f.File.Rows
	}
	matches, err := j.join(ctx)
	if files, plain := r.Source.(fileInput); plain && errors.Is(err, source.ErrRetry) {
		r.Progress("checking every row", 0, -1)
		if err = files.Survey(ctx); err == nil {
			matches, err = j.join(ctx)
		}
	}
	j.reading.Close()
	if j.working.Close(); err != nil {
		return err
	}
	defer matches.close()
	return r.flow(ctx, func(ctx context.Context, b *budget.Budget, emit func(int, arrow.RecordBatch) error) error {
		return j.deal(ctx, matches, b, emit)
	})
}

func (j *joiner) join(ctx context.Context) (spilled, error) {
	// Until one of the joins begins, only the source's rows that are collected below take memory. The rest is lent out.
	idle := j.working.Lend(j.working.Limit()/5*2, nil)
	defer idle.Close()
	if err := j.chooseTargets(ctx, j.Source, j.On.Fields()); err != nil {
		return nil, fmt.Errorf("%s: %w", j.SourceName, err)
	}
	rest := newCursor(j.keyedSource(ctx))
	defer rest.stop()
	var held []arrow.RecordBatch
	// The hash join holds the rows twice while it makes one batch of them.
	for room := min(j.working.Limit()/5*2, mostHashed); room > 0; {
		batch, err, more := rest.pull()
		if err != nil {
			return nil, err
		}
		if !more {
			idle.Close()
			return j.hashJoin(ctx, held)
		}
		held, room = append(held, batch), room-scan.Size(batch)-hashRowCost*batch.NumRows()
	}
	idle.Close()
	return j.sortJoin(ctx, func(yield func(arrow.RecordBatch, error) bool) {
		for i, batch := range held {
			if held[i] = nil; !yield(batch, nil) {
				return
			}
		}
		for batch, err, more := rest.pull(); more && yield(batch, err); {
			batch, err, more = rest.pull()
		}
	})
}

// keyedSource reads the source as batches of the key, in bytes, and the targets. The key is null if a part of it is.
func (j *joiner) keyedSource(ctx context.Context) scan.Batches {
	return seq.From(func(emit func(arrow.RecordBatch) error) error {
		t, on := j.targets, j.On.Fields()
		j.extents = nil
		for _, f := range on {
			if indexOf(t.keys, f.ID) < 0 {
				return errs.Invalid("%s has no column %q: the source must name the columns to match on as the table does", j.SourceName, f.Name)
			}
			column, _ := schema.ColumnByID(j.On, f.ID)
			j.extents = append(j.extents, lookup.NewExtent(column, lookup.RowExtent))
		}
		var (
			form        = arrow.NewSchema(slices.Concat([]arrow.Field{{Type: arrow.BinaryTypes.Binary, Nullable: true}}, t.form.Fields()[1:]), nil)
			rows, nulls int64
			value       []byte
		)
		err := each(ctx, j.Source.read(ctx, t.input), func(batch arrow.RecordBatch) error {
			// Beyond this share of the table, reading all its keys costs little more than covering the source's.
			const share, few = 16, 4 << 10
			if rows += batch.NumRows(); rows > max(j.starts[len(j.files)]/share, few) {
				j.extents = nil
			}
			columns := make([]arrow.Array, len(on))
			for i, f := range on {
				columns[i] = batch.Column(indexOf(t.keys, f.ID))
			}
			keys := keysOf(columns)
			nulls += int64(keys.NullN())
			for i, extent := range j.extents {
				for row := range keys.Len() {
					if keys.IsValid(row) {
						value = schema.ValueAt(value, columns[i], row)
						extent.Add(value)
					}
				}
			}
			return emit(array.NewRecordBatch(form, slices.Concat([]arrow.Array{keys}, batch.Columns()[len(on):]), -1))
		})
		if err == nil && nulls > 0 {
			j.Warn(fmt.Sprintf("%s has a null in %s in %d rows; those match nothing", j.SourceName, strings.Join(namesOf(on), " or "), nulls))
		}
		return err
	})
}

// tableKeys reads the key's columns of the selected rows, and those rows' numbers. It leaves out the rows that the
// extents of the source's keys rule out.
func (j *joiner) tableKeys(ctx context.Context, use func(columns []arrow.Array, number func(row int) int64) error) error {
	var within *filter.Filter
	for i, extent := range j.extents {
		// Statistics say nothing of the row ids that a file inherits.
		if !iceberg.IsMetadataColumn(j.On.Field(i).ID) {
			within = filter.And(within, extent.Filter())
		}
	}
	return j.search(ctx, j.reading, within, func(file int, batch arrow.RecordBatch) error {
		j.Progress("searching", j.offsets[file], j.offsets[len(j.files)])
		positions := longs(batch.Column(j.positionAt))
		return use(batch.Columns()[:j.On.NumFields()], func(row int) int64 { return j.starts[file] + positions[row] })
	})
}

// newKeyBuilder returns a builder with about the room for the keys of some columns.
func newKeyBuilder(columns []arrow.Array) *array.BinaryBuilder {
	b, rows := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary), columns[0].Len()
	b.Reserve(rows)
	b.ReserveData(int(weigh(columns, 0, rows)) + rows*len(columns))
	return b
}

// keysOf returns the key of every row as bytes. It is null if a part of it is.
func keysOf(columns []arrow.Array) *array.Binary {
	keys := newKeyBuilder(columns)
	eachKey(columns, func(_ int, key []byte) {
		if key == nil {
			keys.AppendNull()
		} else {
			keys.Append(key)
		}
	})
	return keys.NewBinaryArray()
}

// eachKey calls use with the key of every row as bytes, which are nil if it has a null and last until the next call.
func eachKey(columns []arrow.Array, use func(row int, key []byte)) {
	var w rowcodec.Writer
	var key []byte
	for row := range columns[0].Len() {
		var whole bool
		if key, whole = w.AppendRow(key[:0], columns, row); whole {
			use(row, key)
		} else {
			use(row, nil)
		}
	}
}

// twice is the error for a key that the source repeats.
func (j *joiner) twice(key []byte) error {
	var parts []string
	for _, f := range j.On.Fields() {
		var v schema.Value
		v, key = schema.CutKey(key)
		parts = append(parts, fmt.Sprintf("%s = %.100s", f.Name, schema.Format(f.Type, v)))
	}
	return errs.Invalid("%s has %s twice, so it does not say which values that row gets", j.SourceName, strings.Join(parts, ", "))
}

// picker makes batches of matches, of a bounded size, from rows of one batch of the source.
type picker struct {
	values []arrow.Array
	add    func([]arrow.Array) error

	numbers []int64
	rows    []int32
	size    int64
}

// pick gives a row of the table, by its number, the values of a row of the source.
func (p *picker) pick(number int64, row int) error {
	const mostBytes, numberSize = 1 << 20, 8
	p.numbers, p.rows = append(p.numbers, number), append(p.rows, int32(row))
	if p.size += numberSize + weigh(p.values, row, row+1); p.size < mostBytes {
		return nil
	}
	return p.flush()
}

func (p *picker) flush() (err error) {
	if len(p.rows) == 0 {
		return nil
	}
	out, rows := make([]arrow.Array, 1+len(p.values)), p.rows
	out[0], p.numbers, p.rows, p.size = longArray(p.numbers), p.numbers[:0], p.rows[:0], 0
	for i, column := range p.values {
		if out[1+i], err = schema.Take(column, rows); err != nil {
			return err
		}
	}
	return p.add(out)
}

// deal cuts the matches into batches of each file's patch.
func (j *joiner) deal(ctx context.Context, matches spilled, b *budget.Budget, emit func(file int, batch arrow.RecordBatch) error) error {
	file := 0
	return each(ctx, matches.read(ctx, b), func(batch arrow.RecordBatch) error {
		for batch.NumRows() > 0 {
			numbers := longs(batch.Column(0))
			for j.starts[file+1] <= numbers[0] {
				file++
			}
			n, _ := slices.BinarySearch(numbers, j.starts[file+1])
			positions := make([]int64, n)
			for i := range positions {
				positions[i] = numbers[i] - j.starts[file]
			}
			if err := emit(file, j.targets.patch(longArray(positions), batch.NewSlice(0, int64(n)).Columns()[1:])); err != nil {
				return err
			}
			batch = batch.NewSlice(int64(n), batch.NumRows())
		}
		return nil
	})
}
