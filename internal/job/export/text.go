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

// textOutput takes a partition's one Parquet file, and stages its rows as text. Partitions take turns with b.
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

// writeText stages the rows of one partition.
func (t *target) writeText(ctx context.Context, b *budget.Budget, p schema.Partition, batches scan.Batches) error {
	r := &roller{series: t.newSeries(), ctx: local.Staging(ctx)}
	defer r.abort()
	if _, err := sink.Copy(ctx, r, sink.Config{Format: t.Format, Schema: t.written, Budget: b}, batches); err != nil {
		return err
	}
	if err := r.commit(); err != nil {
		return err
	}
	return t.keep(p, r.files...)
}

// roller is a sink.Lines that ends a file before the row that would take it past a limit. A file has at least one row.
type roller struct {
	series
	ctx    context.Context
	header []byte
	files  []file
	// open, unless nil, writes the last file.
	open store.Writer
}

func (r *roller) Write(header []byte) (int, error) {
	r.header = append(r.header, header...)
	return len(header), nil
}

func (r *roller) WriteLines(text []byte, ends []int) error {
	mostRows, mostBytes := cmp.Or(r.MaxRowsPerFile, math.MaxInt64), cmp.Or(r.FileSize, defaultFileSize)
	for from := 0; len(ends) > 0; {
		if err := r.begin(); err != nil {
			return err
		}
		f := &r.files[len(r.files)-1]
		fit, _ := slices.BinarySearch(ends, from+int(min(mostBytes-f.size, int64(len(text))))+1)
		if n := max(min(int64(fit), mostRows-f.rows), 1-f.rows); n > 0 {
			if _, err := r.open.Write(text[from:ends[n-1]]); err != nil {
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
	f := file{name: r.name(len(r.files)), size: int64(len(r.header))}
	w, err := r.store.Create(r.ctx, r.staged(f.name))
	if err == nil {
		r.open, r.files = w, append(r.files, f)
		_, err = w.Write(r.header)
	}
	return err
}

func (r *roller) commit() (err error) {
	if r.open != nil {
		err, r.open = r.open.Commit(), nil
	}
	return err
}

func (r *roller) abort() {
	if r.open != nil {
		r.open.Abort()
	}
}
