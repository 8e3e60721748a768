package ingest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// write turns the input into data files. If it fails, it leaves none.
func (j *Job) write(ctx context.Context, p plan) ([]schema.DataFile, *Result, error) {
	t := p.table
	files := t.Store
	if j.DryRun {
		files = store.DryRun(files)
	}
	var runs runProgress
	w, err := write.New(write.Config{
		Schema: p.columns, Spec: t.Spec(), Order: t.Order(),
		Location: t.Metadata.Location(), Props: t.Metadata.Properties(), Store: files, Budget: j.Budget,
		Progress: func(read, more int64) { runs.read.Add(read); runs.total.Add(more) },
	})
	if err != nil {
		return nil, nil, err
	}
	defer w.Abort()

	res := &Result{ColumnsAdded: p.added}
	err = j.read(ctx, p.columns, res, func(batch arrow.RecordBatch, _ func(source.Reject) error) error {
		if err := checkInside(p, batch, res.Rows); err != nil {
			return err
		}
		return w.Write(ctx, batch)
	})
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := j.showWriting(ctx, &runs)
	defer stop()
	written, err := w.Close(ctx)
	return written, res, err
}

// read hands every good row to take, which may reject more, and counts the good and the bad in res.
func (j *Job) read(ctx context.Context, sc *iceberg.Schema, res *Result, take func(arrow.RecordBatch, func(source.Reject) error) error) (err error) {
	var reject func(source.Reject) error
	if j.Rejects.Path != "" {
		var rejects *rejectFile
		if rejects, err = j.Rejects.create(ctx); err != nil {
			return err
		}
		reject = rejects.add
		defer func() {
			if res.Rejected = rejects.count; err == nil {
				err = rejects.commit()
			}
			rejects.abort()
		}()
	}
	if sc, err = j.sieve.columns(ctx, j.Input, sc); err != nil {
		return err
	}
	var origins source.Origins
	if in, plain := j.Input.(files); plain && j.Upserter != nil {
		in.Trace(func(o source.Origins) { origins = o })
	}
	fresh := func(batch arrow.RecordBatch, from int) error {
		refuse := reject
		if origins != nil {
			// An upsert numbers its records from 1, over all the batches that it has taken.
			refuse = func(bad source.Reject) error {
				origins.Locate(&bad, from+int(bad.Row-1-res.Rows))
				if reject == nil {
					return badRecord{bad}
				}
				return reject(bad)
			}
		}
		err := take(batch, refuse)
		res.Rows += batch.NumRows()
		return err
	}
	for batch, err := range j.Input.Read(ctx, sc, reject) {
		if err == nil {
			err = j.sieve.sift(batch, fresh)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkInside refuses a row outside the filter of an overwrite: running it again would double that row.
func checkInside(p plan, batch arrow.RecordBatch, rowsBefore int64) error {
	if p.where == nil {
		return nil
	}
	inside, err := p.where.Eval(batch)
	if err != nil {
		return err
	}
	for i := range inside.Len() {
		if !inside.Value(i) {
			return errs.Invalid("row %d of the input%s does not match --where %s: an overwrite may write only the rows that it replaces",
				rowsBefore+int64(i)+1, filteredValues(p, batch, i), p.where)
		}
	}
	return nil
}

// filteredValues shows the values of a row that a filter looks at.
func filteredValues(p plan, batch arrow.RecordBatch, row int) string {
	var values []string
	for _, id := range p.where.IDs() {
		column, _ := schema.ColumnByID(p.columns, id)
		arrays, text := schema.Locate(batch, id), "null"
		if len(arrays) > 0 && !slices.ContainsFunc(arrays, func(a arrow.Array) bool { return a.IsNull(row) }) {
			text = arrays[0].ValueStr(row)
		}
		values = append(values, fmt.Sprintf("%s is %.60s", column.FullName(), text))
	}
	if len(values) == 0 {
		return ""
	}
	return ", where " + strings.Join(values, " and ") + ","
}

// runProgress is how far the merge of sorted runs has come, in bytes.
type runProgress struct{ read, total atomic.Int64 }

// showWriting reports on the making of files until stop is called. Without runs to merge there is no total, and
// it shows the bytes written under the returned context.
func (j *Job) showWriting(ctx context.Context, runs *runProgress) (_ context.Context, stop func()) {
	ctx, meter := store.Measure(ctx)
	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
				if total := runs.total.Load(); total > 0 {
					j.Progress("merging", runs.read.Load(), total)
				} else {
					j.Progress("writing", meter.Counts().BytesWritten, -1)
				}
			}
		}
	})
	return ctx, func() {
		close(done)
		reporter.Wait()
	}
}
