package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/job/rowdelete"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// insert appends the input's rows, or overwrites rows with them.
func (a *attempt) insert(ctx context.Context) (err error) {
	t := a.target.Table
	if spec := t.Spec(); a.Mode == OverwritePartitions && spec.IsUnpartitioned() {
		return errs.Invalid("table %s is not partitioned, so there are no partitions to overwrite: replace all its rows with {IngestOptions.Overwrite}, "+
			"or some of them with {--overwrite OverwriteOptions.Where} FILTER", a.Name)
	}
	where, err := filter.Parse(a.Where, t.Schema(), a.Zone)
	if err != nil {
		return errs.Errorf("{OverwriteOptions.Where}: %w", err)
	}
	key, err := lookup.KeyOf(a.target.Columns)
	if err != nil {
		return err
	}
	var keys *lookup.Distinct
	if len(key) > 0 {
		keys = lookup.NewDistinct(key, a.writing, where != nil || a.Mode == OverwritePartitions)
		defer keys.Close()
	}
	files, err := a.write(ctx, where, keys)
	if err != nil {
		return err
	}
	if a.rows == 0 && !a.commitsEmpty() {
		return a.empty()
	}
	remover := &rowdelete.Job{Table: t, Overwrites: true, Replacement: files, DryRun: a.DryRun, Budget: a.writing, Progress: a.Progress, Warn: a.Warn}
	var res *commit.Result
	defer func() { remover.Close(ctx, res, err) }()
	r := rowdelete.Removal{Change: commit.Change{Operation: commit.Append}}
	switch {
	case a.target.IsNew && (a.Mode != Append || len(t.Schema().IdentifierFieldIDs) > 0):
		// A REST catalog may have created the table by now, and others may have written to it.
		r.Operation, r.Guard = commit.Overwrite, []*filter.Filter{nil}
	case a.Mode == OverwritePartitions:
		r, err = remover.Replaced(ctx, files)
	case a.Mode == Overwrite:
		r, err = remover.Where(ctx, where)
	}
	if err != nil {
		return err
	}
	r.Added = slices.Concat(files, r.Added)
	if res, err = a.commit(ctx, r.Change, a.keepKeys(keys, r.Leaving)); err != nil {
		return err
	}
	if a.result.RowsAdded, a.result.RowsRemoved = remover.Rows(res); res.Empty() && !a.target.Created {
		a.result.NothingToDo = "the input has no rows, and neither has what it would replace"
	}
	return nil
}

// write turns the input into data files. If it fails, it leaves none. keys is nil for a table without a key.
func (a *attempt) write(ctx context.Context, where *filter.Filter, keys *lookup.Distinct) ([]schema.DataFile, error) {
	t := a.target.Table
	files := store.DryRunIf(a.DryRun, t.Store)
	var runs runProgress
	writing := a.writing.Rest()
	defer writing.Close()
	w, err := write.New(write.Config{
		Schema: a.target.Columns, Spec: t.Spec(), Order: t.Order(),
		Location: t.Metadata.Location(), Props: t.Metadata.Properties(), Store: files, Budget: writing,
		Progress: func(read, more int64) { runs.read.Add(read); runs.total.Add(more) },
	})
	if err != nil {
		return nil, err
	}
	defer w.Abort()

	err = a.read(ctx, a.inputColumns(), func(ctx context.Context, batch arrow.RecordBatch, _ func(source.Reject) error) error {
		if err := a.checkInside(where, batch); err != nil {
			return err
		}
		if keys != nil {
			if err := keys.Add(batch); err != nil {
				return err
			}
		}
		return w.Write(ctx, batch)
	})
	if err == nil && keys != nil {
		err = a.advise(keys.Check(ctx))
	}
	if err != nil {
		return nil, err
	}
	written, err := a.showWriting(ctx, &runs, w.Close)
	if err != nil {
		return nil, write.Discard(ctx, files, written, err)
	}
	return written, nil
}

// checkInside refuses a row outside the filter of an overwrite: running it again would double that row.
func (a *attempt) checkInside(where *filter.Filter, batch arrow.RecordBatch) error {
	if where == nil {
		return nil
	}
	inside, err := where.Eval(batch)
	if err != nil {
		return err
	}
	for i := range inside.Len() {
		if !inside.Value(i) {
			return errs.Invalid("row %d of the input%s does not match {OverwriteOptions.Where} %s: an overwrite may write only the rows that it replaces",
				a.rows+int64(i)+1, filteredValues(where, a.target.Columns, batch, i), where)
		}
	}
	return nil
}

// filteredValues shows the values of a row that a filter looks at.
func filteredValues(where *filter.Filter, sc *iceberg.Schema, batch arrow.RecordBatch, row int) string {
	var values []string
	for _, id := range where.IDs() {
		column, _ := schema.ColumnByID(sc, id)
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

// showWriting reports on the making of files while finish runs. Without runs to merge there is no total, and it shows
// the bytes written. If the report panics, it returns the files together with that error.
func (j *Job) showWriting(ctx context.Context, runs *runProgress, finish func(context.Context) ([]schema.DataFile, error)) (_ []schema.DataFile, err error) {
	ctx, meter := store.Measure(ctx)
	done := make(chan struct{})
	var reporter errs.Group
	reporter.Go(func() error {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				return nil
			case <-tick:
				if total := runs.total.Load(); total > 0 {
					j.Progress("merging", runs.read.Load(), total)
				} else {
					j.Progress("writing", meter.Counts().BytesWritten, -1)
				}
			}
		}
	})
	defer func() {
		close(done)
		err = cmp.Or(reporter.Wait(), err)
	}()
	return finish(ctx)
}
