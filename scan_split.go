package nilas

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/scan"
)

// splitScanner reads one split.
type splitScanner struct {
	split scan.Split
	bound *scan.Query
}

func newSplitScanner(split scan.Split) (*splitScanner, error) {
	if split.Table == nil {
		return nil, errs.Unsupported("plain files cannot be scanned")
	}
	q, err := scan.BindSplit(split)
	return &splitScanner{split: split, bound: q}, err
}

func (s *splitScanner) query(context.Context, *call) (*scan.Query, error) { return s.bound, nil }

func (s *splitScanner) rows(ctx context.Context, c *call, q *scan.Query) scan.Batches {
	return scan.NewReader(c.cat.files, c.budget).Read(ctx, q, s.split)
}

func (s *splitScanner) batches(ctx context.Context, c *call) scan.Batches {
	return s.rows(ctx, c, s.bound)
}

func (s *splitScanner) count(ctx context.Context, c *call) (int64, error) {
	return countRows(s.rows(ctx, c, s.bound.Counting()))
}

func (s *splitScanner) splits(context.Context, *call) iter.Seq2[scan.Split, error] {
	return func(yield func(scan.Split, error) bool) { yield(s.split, nil) }
}

func (s *splitScanner) read(ctx context.Context, c *call, split scan.Split) scan.Batches {
	other, err := newSplitScanner(split)
	if err != nil {
		return failed[arrow.RecordBatch](err)
	}
	return other.batches(ctx, c)
}

func (s *splitScanner) explain(context.Context, *call) (Explanation, error) {
	return Explanation{Filter: s.split.Where, Files: int64(s.split.FileCount), Bytes: s.split.TotalSize}, nil
}

func (*splitScanner) close() {}
