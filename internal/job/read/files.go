package read

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// fileScanner reads plain files. Their types are certain only after a survey of every row. A count, or a limited result
// that can be held in memory, tries the types of a sample first, and surveys only if a row does not fit them.
type fileScanner struct {
	opts Options
	zone *time.Location
	// result is set once the columns have been shown to the caller, and cannot change any more.
	result atomic.Pointer[settled]

	// turn guards src.
	turn *semaphore.Weighted
	src  *source.Source
	// memory is the size of the budget for a pass.
	memory int64
}

type settled struct {
	schema *iceberg.Schema
	query  *scan.Query
	// held is the whole result, if complete.
	held     []arrow.RecordBatch
	complete bool
}

// Files prepares to read plain files, which takes half of b.
func Files(ctx context.Context, opener input.Opener, path string, opts Options, b *budget.Budget) (Scanner, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	if opts.Version != (scan.Version{}) {
		return nil, errs.Invalid("%s is not a table, so it has no snapshots, branches or tags", path)
	}
	zone, err := schema.Zone(opener.Timezone)
	if err != nil {
		return nil, err
	}
	opener.Where, opener.Showing = opts.Selection.Where, true
	b = b.Split(b.Limit() / 2)
	src, err := opener.Files(ctx, b, true, path)
	if err != nil {
		return nil, err
	}
	return &fileScanner{opts: opts, zone: zone, turn: semaphore.NewWeighted(1), src: src, memory: b.Limit()}, nil
}

func (s *fileScanner) Close() { s.src.Close() }

// exclusive runs f while nothing else uses the source.
func (s *fileScanner) exclusive(ctx context.Context, f func() error) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	return f()
}

func (s *fileScanner) bind(ctx context.Context) (*settled, error) {
	sc, err := s.src.Infer(ctx, nil)
	if err != nil {
		return nil, err
	}
	q, err := scan.Bind(sc, s.opts.Selection, s.zone)
	return &settled{schema: sc, query: q}, err
}

func (s *fileScanner) survey(ctx context.Context) (*settled, error) {
	if err := s.src.Survey(ctx); err != nil {
		return nil, err
	}
	return s.bind(ctx)
}

// trySample runs try on the types of a sample and, if they do not do, again on those of a survey.
func (s *fileScanner) trySample(ctx context.Context, try func(*settled) error) (*settled, error) {
	// A name or a literal that does not bind may belong to a column that the sample missed.
	guess, err := s.bind(ctx)
	if err == nil {
		if err = try(guess); !errors.Is(err, source.ErrRetry) {
			return guess, err
		}
	}
	known, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	return known, try(known)
}

func (s *fileScanner) settle(ctx context.Context, c Call) (*settled, error) {
	if result := s.result.Load(); result != nil {
		return result, nil
	}
	err := s.exclusive(ctx, func() (err error) {
		result := s.result.Load()
		// A limit of 0 asks only for the columns. It reads no row that could show a sample to be wrong, so it needs the
		// survey.
		if result == nil && s.opts.Limit != nil && *s.opts.Limit > 0 {
			result, err = s.trySample(ctx, func(r *settled) error { return s.hold(ctx, c, r) })
		}
		if err == nil && s.result.Load() == nil && (result == nil || !result.complete) {
			result, err = s.survey(ctx)
		}
		if err == nil {
			s.result.Store(result)
		}
		return err
	})
	return s.result.Load(), err
}

// hold reads a limited result into r, unless it proves too large.
func (s *fileScanner) hold(ctx context.Context, c Call, r *settled) error {
	var size int64
	for batch, err := range Limit(s.rows(ctx, c, r.schema, r.query), s.opts.Limit) {
		if err != nil {
			return err
		}
		if size += scan.Size(batch); size > c.Budget.Limit()/8 {
			r.held = nil
			return nil
		}
		r.held = append(r.held, batch)
	}
	r.complete = true
	return nil
}

func (s *fileScanner) rows(ctx context.Context, c Call, sc *iceberg.Schema, q *scan.Query) scan.Batches {
	return q.Refine(func(yield func(arrow.RecordBatch, error) bool) {
		// The rows are read within the budget of this call, beside its output.
		reading := c.Budget.Split(min(s.memory, c.Budget.Limit()))
		defer reading.Close()
		defer s.src.Use(s.src.Use(reading))
		s.src.Read(ctx, source.ReadOptions{Schema: sc, Columns: q.Columns(), Progress: c.Progress.Reading(s.src)})(yield)
	})
}

func (s *fileScanner) Query(ctx context.Context, c Call) (*scan.Query, error) {
	result, err := s.settle(ctx, c)
	if err != nil {
		return nil, err
	}
	return result.query, nil
}

func (s *fileScanner) Batches(ctx context.Context, c Call) scan.Batches {
	result, err := s.settle(ctx, c)
	if err != nil {
		return seq.Fail[arrow.RecordBatch](err)
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		if result.complete {
			seq.Of(result.held...)(yield)
			return
		}
		err := s.exclusive(ctx, func() error {
			s.rows(ctx, c, result.schema, result.query)(yield)
			return nil
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

func (s *fileScanner) Count(ctx context.Context, c Call) (n int64, err error) {
	err = s.exclusive(ctx, func() error {
		_, err := s.trySample(ctx, func(r *settled) (err error) {
			n, err = countRows(Limit(s.rows(ctx, c, r.schema, r.query.Counting()), s.opts.Limit))
			return err
		})
		return err
	})
	return n, err
}

func (s *fileScanner) Splits(ctx context.Context, c Call) iter.Seq2[Split, error] {
	packing, err := s.opts.packing(nil)
	if err != nil {
		return seq.Fail[Split](err)
	}
	var splits []scan.Split
	err = s.exclusive(ctx, func() error {
		known, err := s.survey(ctx)
		if err != nil {
			return err
		}
		splits, err = s.src.Splits(ctx, known.schema, packing.TargetSize, packing.OpenFileCost)
		for i := range splits {
			splits[i].Selection = known.query.Selection
		}
		return err
	})
	if err != nil {
		return seq.Fail[Split](err)
	}
	return located(seq.Of(splits...), func(path string) (catalog.Storage, error) { return catalog.StorageOf(ctx, c.Catalog.Store(), path) })
}

func (s *fileScanner) Explain(ctx context.Context, _ Call) (e Explanation, err error) {
	err = s.exclusive(ctx, func() error {
		bound, err := s.trySample(ctx, func(*settled) error { return nil })
		if err == nil {
			e = Explanation{Filter: bound.query.Selection.Where, Files: int64(len(s.src.List())), PathsPruned: int64(s.src.RuledOut()), Bytes: max(s.src.Size(), 0)}
		}
		return err
	})
	return e, err
}
