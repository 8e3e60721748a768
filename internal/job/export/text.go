package export

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

// textOutput takes a sorted partition's one Parquet file, and stages its rows as text. Partitions take turns with b.
func (t *target) textOutput(b *budget.Budget, p schema.Partition) merge.Output {
	const enough = 48 << 20
	return func(ctx context.Context, _ int, fill func(io.Writer) (schema.DataFile, error)) error {
		share, err := b.Await(ctx, b.Limit()/max(b.Limit()/enough, 1), "writing text")
		if err != nil {
			return err
		}
		defer share.Close()
		held := spool{stash: share.Stash(share.Split(share.Limit() / 4).Limit())}
		defer held.stash.Close()
		if _, err := fill(&held); err != nil {
			return err
		}
		parquet, err := read.Open(ctx, read.Spooled("the rows of a partition", &held, held.Size()), share.Split(share.Limit()/4))
		if err != nil {
			return err
		}
		batches := seq.Map(parquet.Read(ctx, read.Options{Schema: t.written}), func(b read.Batch) (arrow.RecordBatch, error) { return b.RecordBatch, nil })
		return t.writeText(ctx, share.Rest(), p, batches)
	}
}

// spool is a file in a stash.
type spool struct {
	budget.Rope
	stash *budget.Stash
}

func (s *spool) Write(p []byte) (int, error) {
	piece, err := s.stash.Put(p)
	if err != nil {
		return 0, err
	}
	s.Add(piece)
	return len(p), nil
}

// writeText stages the rows of one partition, which have only the written columns.
func (t *target) writeText(ctx context.Context, b *budget.Budget, p schema.Partition, batches scan.Batches) error {
	r := t.newRoller(ctx, p, nil)
	defer r.abort()
	if _, err := sink.Copy(ctx, r, sink.Config{Format: t.Format, Schema: t.written, Budget: b}, batches); err != nil {
		return err
	}
	return r.commit()
}

// roller is the sink.Lines of one partition. It ends a file before the row that would take it past a limit. A file has
// at least one row.
type roller struct {
	series
	ctx       context.Context
	partition schema.Partition
	header    []byte
	// open, unless nil, writes current, which follows the done files.
	open    store.Writer
	current file
	done    int
}

func (t *target) newRoller(ctx context.Context, p schema.Partition, header []byte) *roller {
	return &roller{series: t.newSeries(), ctx: local.Staging(ctx), partition: p, header: header}
}

func (r *roller) Write(header []byte) (int, error) {
	r.header = append(r.header, header...)
	return len(header), nil
}

func (*roller) Keys(batch arrow.RecordBatch) (arrow.RecordBatch, func([]byte, int) ([]byte, error)) {
	return batch, nil
}

func (r *roller) WriteLines(p *sink.Piece) error {
	mostRows, mostBytes := cmp.Or(r.MaxRowsPerFile, math.MaxInt64), cmp.Or(r.FileSize, defaultFileSize)
	for from, ends, f := 0, p.Ends, &r.current; len(ends) > 0; {
		if err := r.begin(); err != nil {
			return err
		}
		fit, _ := slices.BinarySearch(ends, from+int(min(mostBytes-f.size, int64(len(p.Text))))+1)
		if n := max(min(int64(fit), mostRows-f.rows), 1-f.rows); n > 0 {
			if _, err := r.open.Write(p.Text[from:ends[n-1]]); err != nil {
				return err
			}
			f.rows, f.size = f.rows+n, f.size+int64(ends[n-1]-from)
			from, ends = ends[n-1], ends[n:]
		} else if err := r.commit(); err != nil {
			return err
		}
	}
	return nil
}

func (r *roller) begin() error {
	if r.open != nil {
		return nil
	}
	r.current = file{name: r.name(r.done), size: int64(len(r.header))}
	w, err := r.store.Create(r.ctx, r.staged(r.current.name))
	if err == nil {
		r.open = w
		_, err = w.Write(r.header)
	}
	return err
}

// commit ends the open file, if there is one.
func (r *roller) commit() error {
	w := r.open
	if w == nil {
		return nil
	}
	r.open, r.done = nil, r.done+1
	if err := w.Commit(); err != nil {
		return err
	}
	return r.keep(r.partition, r.current)
}

func (r *roller) abort() {
	if r.open != nil {
		r.open.Abort()
	}
}
