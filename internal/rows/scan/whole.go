package scan

import (
	"context"
	"iter"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/filter"
)

// pieceSize is the size to which the files of a whole scan are cut, at row groups, for its readers.
const pieceSize = 32 << 20

// Progress is told how many bytes of data files have been dealt with so far.
type Progress func(done int64)

// All reads the query's rows on all cores, in the order of Plan. It starts before planning has ended.
func (r *Reader) All(ctx context.Context, t *Table, q *Query, progress Progress) Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		pass := NewReader(r.store, r.whole)
		defer pass.Close()
		pass.ReadTasks(ctx, t, q, t.Plan(ctx, q.Filter, nil), progress)(yield)
	}
}

// ReadTasks is All for chosen tasks. A task whose Match is All is not tested against the query's filter.
func (r *Reader) ReadTasks(ctx context.Context, t *Table, q *Query, tasks iter.Seq2[Task, error], progress Progress) Batches {
	return inOrder(ctx, r.reading(), t.singles(q, tasks, r.reading().Threads()), progress, func(ctx context.Context, s Split, out outlet) error {
		return r.read(ctx, q, s, out)
	})
}

// Count counts the query's rows. It opens no file that has no deletes and in which every row is known to match.
func (r *Reader) Count(ctx context.Context, t *Table, q *Query, progress Progress) (int64, error) {
	q = q.Counting()
	pass := NewReader(r.store, r.whole)
	defer pass.Close()
	var total int64
	toRead := func(yield func(Task, error) bool) {
		for task, err := range t.Plan(ctx, q.Filter, nil) {
			if err == nil && task.Match == filter.All && len(task.Deletes) == 0 {
				total += task.File.Rows
			} else if !yield(task, err) {
				return
			}
		}
	}
	// Each piece emits a single batch with its count, so that no reader waits for its turn.
	counts := inOrder(ctx, pass.reading(), t.singles(q, toRead, pass.reading().Threads()), progress, func(ctx context.Context, s Split, out outlet) error {
		var rows int64
		err := pass.read(ctx, q, s, outlet{reserved: out.reserved, grow: out.grow, emit: func(batch arrow.RecordBatch) bool {
			rows += batch.NumRows()
			return true
		}})
		out.emit(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, rows))
		return err
	})
	for batch, err := range counts {
		if err != nil {
			return 0, err
		}
		total += batch.NumRows()
	}
	return total, nil
}

// Explain prunes as reading would, down to pages, but reads no data page.
func (r *Reader) Explain(ctx context.Context, t *Table, q *Query) (plan Tally, files read.Tally, err error) {
	pass := NewReader(r.store, r.whole)
	defer pass.Close()
	var mutex sync.Mutex
	prune := func(ctx context.Context, s Split, _ outlet) error {
		f, q := &s.Files[0], q
		if f.AllMatch {
			q = q.Where(nil)
		}
		file, err := pass.open(ctx, f, nil)
		if err != nil {
			return err
		}
		defer file.Close()
		var keyIDs []int
		for _, d := range s.Table.Deletes {
			keyIDs = append(keyIDs, d.EqualityIDs...)
		}
		o := options(q, s.Table, f, keyIDs)
		o.Tally = new(read.Tally)
		err = file.Prune(ctx, o)
		mutex.Lock()
		defer mutex.Unlock()
		files.Add(*o.Tally)
		return err
	}
	for _, err := range inOrder(ctx, pass.reading(), t.singles(q, t.Plan(ctx, q.Filter, &plan), 1), nil, prune) {
		if err != nil {
			return Tally{}, read.Tally{}, err
		}
	}
	return plan, files, nil
}

// singles yields a split for each piece of each task. A large file that has fewer pieces than there are cores is
// divided further, by rows.
func (t *Table) singles(q *Query, tasks iter.Seq2[Task, error], cores int) iter.Seq2[Split, error] {
	return func(yield func(Split, error) bool) {
		for task, err := range tasks {
			var pieces []piece
			if err == nil {
				pieces, err = t.pieces(&task, q, pieceSize)
			}
			if err != nil {
				yield(Split{}, err)
				return
			}
			if len(pieces) < cores && q.positions == nil {
				pieces = divide(pieces, int64((cores-1)/len(pieces)+1))
			}
			for i := range pieces {
				if s, err := t.split(q, task.File.SpecID, task.File.Partition, pieces[i:i+1]); !yield(s, err) || err != nil {
					return
				}
			}
		}
	}
}

// divide returns each piece in up to most parts, none of which is much smaller than pieceSize.
func divide(pieces []piece, most int64) (divided []piece) {
	for _, p := range pieces {
		p.parts = max(min(most, 2*p.Length/pieceSize), 1)
		for p.part = range p.parts {
			divided = append(divided, p)
		}
	}
	return divided
}
