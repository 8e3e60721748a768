package merge

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge/rowmap"
)

// While files are decoded, these hundredths of the budget are for Task.Decode and for Task.Rows. Rows
// wait to be sorted in the rest.
const (
	decodeShare = 30
	fetchShare  = 8
)

// setAside leaves an opened file for Decode, without fetching it again if it is at hand.
func (j *job) setAside(in *input) {
	f := *in.file
	f.data = in.data
	j.undecoded = append(j.undecoded, &f)
}

// decode sorts the rows of the undecoded files into runs, which will be merged with the open inputs. If they are all
// there is (alone) and fit in memory, it may write the files instead.
func (j *job) decode(ctx context.Context, open []*input, alone bool) (runs []Run, err error) {
	if runs, err = j.presort(ctx, total(j.stretches(open)).Rows, alone); err != nil || len(j.undecoded) == 0 {
		return runs, err
	}
	task := j.Task
	task.Files, j.undecoded = j.undecoded, nil
	j.Decoded += len(task.Files)
	buffer, writing := j.NewBuffer(j.budget.Share(share(j.budget, 100-decodeShare-fetchShare) - j.stash.Held() - j.draft.Stash().Held()))
	added := task.Origin()
	spill := func() error {
		rows := buffer.Rows()
		run, err := j.Spill(ctx, writing, buffer, rows, &j.spill)
		if err == nil {
			run.Origin, err = Trace(added, buffer, rows)
		}
		runs = append(runs, run)
		return err
	}
	for batch, err := range task.Rows(ctx, j.budget.Share(share(j.budget, fetchShare))) {
		if err == nil {
			err = buffer.Add(batch, spill)
		}
		if err != nil {
			return nil, err
		}
	}
	switch {
	case buffer.Len() == 0:
	case alone && len(runs) == 0:
		rows := buffer.Rows()
		if err = j.Write(ctx, writing, buffer, rows, j.Output); err == nil {
			j.origins = make([]*rowmap.Rows, 1)
			j.origins[0], err = Trace(added, buffer, rows)
		}
	default:
		err = spill()
	}
	return runs, err
}

// Origin is that of what Rows yields.
func (t Task) Origin() *rowmap.Rows {
	origins := make([]*rowmap.Rows, len(t.Files))
	for i, f := range t.Files {
		origins[i] = f.Origin
	}
	return rowmap.Join(origins...)
}

// Rows decodes the task's files one after another, with one GET each. It fetches ahead and decodes ahead
// of the caller. b is for the files that have been fetched, and what does not fit there is spooled to disk.
func (t Task) Rows(ctx context.Context, b *budget.Budget) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		batches := make(chan arrow.RecordBatch, 2)
		var decoding errgroup.Group
		decoding.Go(func() error {
			defer close(batches)
			return t.decodeAll(ctx, b, batches)
		})
		wanted := true
		for batch := range batches {
			if wanted = wanted && yield(batch, nil); !wanted {
				stop()
			}
		}
		stop()
		if err := decoding.Wait(); err != nil && wanted {
			yield(nil, err)
		}
	}
}

// decodeAll fetches as many files at once as fit in memory, or one that does not, and decodes them.
func (t Task) decodeAll(ctx context.Context, b *budget.Budget, batches chan<- arrow.RecordBatch) error {
	for left := t.Files; len(left) > 0; {
		n, size := 1, left[0].Size
		for ; n < min(len(left), sideBySide) && size+left[n].Size <= b.Limit(); n++ {
			size += left[n].Size
		}
		if err := t.decodeSome(ctx, left[:n], b.Stash(b.Limit()), batches); err != nil {
			return err
		}
		left = left[n:]
	}
	return nil
}

func (t Task) decodeSome(ctx context.Context, files []*File, stash *budget.Stash, batches chan<- arrow.RecordBatch) error {
	defer stash.Close()
	var sources []source
	for _, f := range files {
		sources = append(sources, func(ctx context.Context) (*input, error) {
			if f.data != nil {
				return &input{file: f, data: f.data}, nil
			}
			piece, err := fetch(ctx, t.Store, f, stash)
			return &input{file: f, data: piece.Reader()}, err
		})
	}
	inputs, err := openAll(ctx, sources)
	if err != nil {
		return err
	}
	for _, in := range inputs {
		var reported, rows int64
		for batch, err := range t.Decode(ctx, in.file, in.data) {
			if err != nil {
				return err
			}
			select {
			case batches <- batch:
			case <-ctx.Done():
				return ctx.Err()
			}
			rows += batch.NumRows()
			read := int64(float64(in.file.Size) * float64(rows) / float64(max(in.file.Rows, 1)))
			t.advance(read - reported)
			reported = read
		}
		if rows > in.file.Rows || rows < in.file.Rows && in.file.Deleted == nil {
			return fmt.Errorf("%s gave %d rows, but the table records %d", in.file.Path, rows, in.file.Rows)
		}
		t.advance(in.file.Size - reported)
	}
	return nil
}
