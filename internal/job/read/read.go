// Package read reads the rows that a user selects from a table, from plain files or from one split of either, and
// writes them out.
//
// A Scanner's result is fixed: it stays on one version of a table, and the columns of plain files do not change once
// the caller has seen them.
package read

import (
	"cmp"
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/store"
)

// Scanner reads one source. It is safe for concurrent use. The caller closes it, and applies the limit to its
// batches and its count.
type Scanner interface {
	Query(ctx context.Context, c Call) (*scan.Query, error)
	Batches(ctx context.Context, c Call) scan.Batches
	Count(ctx context.Context, c Call) (int64, error)
	Splits(ctx context.Context, c Call) iter.Seq2[Split, error]
	Explain(ctx context.Context, c Call) (Explanation, error)
	Close()
}

// Call is what one call of a scanner may use.
type Call struct {
	Catalog  *catalog.Catalog
	Budget   *budget.Budget
	Progress input.Progress
	Warn     func(string)
}

// NoteSpill adds what the call has spilled to the measurements of its context.
func (c Call) NoteSpill(ctx context.Context) { store.NoteSpill(ctx, c.Budget.Spilled()) }

// Options choose what is read.
type Options struct {
	Selection scan.Selection
	Version   scan.Version
	Limit     *int64
	// SplitSize and OpenFileCost, where set, replace a table's properties.
	SplitSize    int64
	OpenFileCost *int64
}

// Explanation is the root package's, which describes the fields.
type Explanation struct {
	SnapshotID *int64
	Filter     string

	PathsPruned, Manifests, ManifestsPruned                                                      int64
	Files, FilesPrunedByManifest, FilesPrunedByPartition, FilesPrunedByStatistics                int64
	DeleteFiles, RowGroups, RowGroupsPruned, RowGroupsPrunedByBloom, RowGroupsPrunedByDictionary int64
	Pages, PagesPruned, Rows, Bytes                                                              int64
}

func (o *Options) check() error {
	if o.SplitSize < 0 || o.OpenFileCost != nil && *o.OpenFileCost < 0 || o.Limit != nil && *o.Limit < 0 {
		return errs.Invalid("{ScanOptions.Limit}, {ScanOptions.SplitSize} and {ScanOptions.OpenFileCost} must not be negative")
	}
	return nil
}

func (o *Options) packing(properties map[string]string) (props.Split, error) {
	p, err := props.ForSplit(properties)
	p.TargetSize = cmp.Or(o.SplitSize, p.TargetSize)
	if o.OpenFileCost != nil {
		p.OpenFileCost = *o.OpenFileCost
	}
	return p, err
}

// Limit ends a stream after limit rows, if limit is set.
func Limit(all scan.Batches, limit *int64) scan.Batches {
	if limit == nil {
		return all
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		left := *limit
		if left == 0 {
			return
		}
		for batch, err := range all {
			if err == nil && batch.NumRows() >= left {
				yield(batch.NewSlice(0, left), nil)
				return
			}
			if !yield(batch, err) || err != nil {
				return
			}
			left -= batch.NumRows()
		}
	}
}

func countRows(batches scan.Batches) (n int64, _ error) {
	for batch, err := range batches {
		if err != nil {
			return 0, err
		}
		n += batch.NumRows()
	}
	return n, nil
}
