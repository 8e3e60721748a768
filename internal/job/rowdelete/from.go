package rowdelete

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
)

// from chooses the rows whose keys are in a source.
func (j *Job) from(ctx context.Context, r Request) (Choice, error) {
	key, err := lookup.KeyColumns(j.Table.Schema(), r.On)
	if err != nil {
		return Choice{}, err
	}
	var names []string
	for _, f := range key.Fields() {
		names = append(names, f.Name)
	}
	opener, reading := r.Opener, j.Budget.Split(j.Budget.Limit()/4)
	defer reading.Close()
	// choose hands the source's memory on to the removal, once all keys have been read.
	choose := func(keys scan.Batches) (Choice, error) {
		return j.Keys(ctx, key, func(yield func(arrow.RecordBatch, error) bool) {
			for batch, err := range keys {
				if !yield(batch, err) {
					return
				}
			}
			reading.Close()
		})
	}
	t, err := opener.Table(ctx, r.From)
	if err != nil {
		return Choice{}, err
	}
	if t != nil {
		// Only the key's columns are read, under the names that the source has for them.
		opener.Options = source.Options{Rename: map[string]string{}}
		for from, to := range r.Opener.Rename {
			if i, err := columns.NewNames(key.Fields()).Find(to); err == nil {
				names[i], opener.Rename[from] = from, to
			}
		}
		sc, batches, err := opener.Rows(ctx, reading, t, names...)
		if err != nil {
			return Choice{}, fmt.Errorf("%s: %w", r.From, err)
		}
		return choose(input.Batches(sc, batches, 0).Read(ctx, key, nil))
	}

	src, err := opener.Files(ctx, reading, true, r.From)
	if err != nil {
		return Choice{}, err
	}
	defer src.Close()
	chosen, err := choose(j.readKeys(ctx, src, r.From, key, names))
	if !errors.Is(err, source.ErrRetry) {
		return chosen, err
	}
	j.Progress("checking every row", 0, -1)
	if err := src.Survey(ctx); err != nil {
		return Choice{}, err
	}
	return choose(j.readKeys(ctx, src, r.From, key, names))
}

// readKeys reads the key's columns of plain files. A column that one of them lacks would read as nulls and silently
// match nothing, so it is an error. JSON has no header, and there the column has to appear in some object.
func (j *Job) readKeys(ctx context.Context, src *source.Source, name string, key *iceberg.Schema, names []string) scan.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		var rows int64
		nulls := make([]int64, len(names))
		options := source.ReadOptions{Schema: key, Columns: names, Complete: true, Progress: input.Progress(j.Progress).Reading(src)}
		for batch, err := range src.Read(ctx, options) {
			if !yield(batch, err) || err != nil {
				return
			}
			rows += batch.NumRows()
			for i := range nulls {
				nulls[i] += int64(batch.Column(i).NullN())
			}
		}
		for i, column := range names {
			if nulls[i] == 0 {
				continue
			}
			if nulls[i] == rows {
				if err := requireColumn(ctx, src, name, column); err != nil {
					yield(nil, err)
					return
				}
			}
			j.Warn(fmt.Sprintf("%s has no %s in %d of its %d rows; those match nothing", name, column, nulls[i], rows))
		}
	}
}

func requireColumn(ctx context.Context, src *source.Source, name, column string) error {
	sc, err := src.Peek(ctx)
	if err != nil || slices.ContainsFunc(sc.Fields(), func(f iceberg.NestedField) bool { return columns.Fold(f.Name) == columns.Fold(column) }) {
		return err
	}
	return errs.Invalid("%s has no column %q: the source must name the key's columns as the table does", name, column)
}
