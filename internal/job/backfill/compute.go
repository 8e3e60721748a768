package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// Function computes new columns from a batch: a Func or a Program.
type Function interface {
	// call may run on several goroutines. The answer has to fit b.
	call(ctx context.Context, sc *iceberg.Schema, batch arrow.RecordBatch, b *budget.Budget) (answer, error)
	// finish follows the last call of a run that has not failed, and close ends any run.
	finish(ctx context.Context) error
	close()
}

// answer is what a function returned for one batch.
type answer struct {
	Input
	// explain adds to a fault in the answer what is known of its author.
	explain func(error) error
}

// Func is a Function in Go.
type Func func(context.Context, arrow.RecordBatch) (arrow.RecordBatch, error)

func (f Func) call(ctx context.Context, sc *iceberg.Schema, batch arrow.RecordBatch, _ *budget.Budget) (answer, error) {
	batch, err := export(ctx, sc, batch)
	if err != nil {
		return answer{}, err
	}
	batch.Retain() // The function may release what it is given, or return it.
	out, err := f(ctx, batch)
	if err == nil && out == nil {
		err = errs.Invalid("the function returned no batch")
	}
	if err != nil {
		return answer{}, err
	}
	return answer{Batches(out.Schema(), seq.Of(out)), func(err error) error { return err }}, nil
}

func (Func) finish(context.Context) error { return nil }
func (Func) close()                       {}

// export gives a batch the Arrow form in which rows leave Nilas.
func export(ctx context.Context, sc *iceberg.Schema, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	parts, err := collect(ctx, schema.Export(sc, seq.Of(batch)))
	if err != nil {
		return nil, err
	}
	return concat(parts)
}

// question is some rows of one file on their way through the function. Without rows, it only says that the files
// before that one have no more.
type question struct {
	file      int
	positions arrow.Array
	rows      arrow.RecordBatch
	answer    answer
}

// compute passes the selected rows through the function, several batches at a time, and emits the answers in order.
func (r *run) compute(ctx context.Context, b *budget.Budget, emit func(file int, batch arrow.RecordBatch) error) error {
	defer r.Function.close()
	// The batches in flight are one for each worker, one that is being cut and one whose answer is being checked. Each
	// may be as large as share, so that one budget serves as the limit of them all.
	cutting, answers := b.Split(b.Limit()/2), b.Rest().Keep()
	share, workers := answers.Split(answers.Limit()/int64(r.Workers+2)), semaphore.NewWeighted(int64(r.Workers))
	ask := func(ctx context.Context, start func(ordered.Task[*question]) error) error {
		return r.cut(ctx, cutting, share.Limit()/2, func(q *question) error {
			if err := workers.Acquire(ctx, 1); err != nil {
				return err
			}
			return start(func(answered func(*question) error) (err error) {
				defer workers.Release(1)
				if q.rows != nil {
					if q.answer, err = r.Function.call(ctx, r.selected, q.rows, share); err != nil {
						return err
					}
				}
				return answered(q)
			})
		})
	}
	for q, err := range ordered.Run(ctx, ordered.Limits{Tasks: r.Workers + 1, Results: 1}, ask) {
		if err != nil {
			return err
		}
		var batch arrow.RecordBatch
		if q.rows != nil {
			if batch, err = r.accept(ctx, q); err != nil {
				rows := display.Count(q.rows.NumRows(), "row")
				return q.answer.explain(fmt.Errorf("the answer for %s of %s is wrong: %w", rows, r.files[q.file].File.Path, err))
			}
		}
		if err := emit(q.file, batch); err != nil {
			return err
		}
	}
	return r.Function.finish(ctx)
}

// cut reads the selected rows, and cuts each file's into batches of at most BatchRows rows and about most bytes.
func (r *run) cut(ctx context.Context, b *budget.Budget, most int64, ask func(*question) error) error {
	form, err := schema.ToArrow(r.selected)
	if err != nil {
		return err
	}
	var (
		current     int
		parts       []arrow.RecordBatch
		rows, bytes int64
	)
	flush := func() error {
		if rows == 0 {
			return nil
		}
		batch, err := concat(parts)
		if parts, rows, bytes = nil, 0, 0; err != nil {
			return err
		}
		chosen := array.NewRecordBatch(form, batch.Columns()[:form.NumFields()], batch.NumRows())
		return ask(&question{file: current, positions: batch.Column(r.positionAt), rows: chosen})
	}
	err = r.search(ctx, b, nil, func(file int, batch arrow.RecordBatch) error {
		if file != current {
			if err := flush(); err != nil {
				return err
			}
			if current = file; ask(&question{file: file}) != nil {
				return ctx.Err()
			}
		}
		for from := int64(0); from < batch.NumRows(); {
			to := min(from+int64(r.BatchRows)-rows, batch.NumRows())
			parts = append(parts, batch.NewSlice(from, to))
			rows, bytes, from = rows+to-from, bytes+weigh(batch.Columns()[:form.NumFields()], int(from), int(to)), to
			if rows == int64(r.BatchRows) || bytes >= most {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// accept checks an answer and returns it as a batch of a patch. The first one decides which columns are filled.
func (r *run) accept(ctx context.Context, q *question) (arrow.RecordBatch, error) {
	first := r.targets == nil
	if first {
		// A column that names the row may come back, as it does from a program that appends to its batch.
		echoes := slices.DeleteFunc(r.selected.Fields(), func(f iceberg.NestedField) bool {
			return f.ID <= iceberg.MaxStructFieldID && !slices.Contains(r.Table.Schema().IdentifierFieldIDs, f.ID)
		})
		if err := r.checkNoInnerField(ctx, q.answer); err != nil {
			return nil, err
		}
		if err := r.chooseTargets(ctx, q.answer, echoes); err != nil {
			return nil, err
		}
	} else if err := r.targets.checkColumns(ctx, q.answer); err != nil {
		return nil, err
	}
	t := r.targets
	parts, err := collect(ctx, q.answer.read(ctx, t.input))
	var rows int64
	for _, part := range parts {
		rows += part.NumRows()
	}
	switch {
	case errors.Is(err, errs.ErrInvalidInput) && len(t.added) > 0 && r.Declared == nil:
		return nil, errs.Errorf("%w (a new column has the type that the first answer suggests, unless {BackfillOptions.Schema} gives it one)", err)
	case err != nil:
		return nil, err
	case rows != q.rows.NumRows():
		return nil, errs.Invalid("it has %d rows, and must have one for each", rows)
	}
	batch, err := concat(parts)
	if err != nil {
		return nil, err
	}
	for i, f := range t.keys {
		asked := indexOf(r.selected.Fields(), f.ID)
		equal := equality(q.rows.Column(asked), batch.Column(i))
		for row := range int(rows) {
			if !equal(row, row) {
				return nil, errs.Invalid("its row %d has %s = %s where %s was sent: rows must keep their order, and a key column cannot be backfilled",
					row+1, f.Name, batch.Column(i).ValueStr(row), q.rows.Column(asked).ValueStr(row))
			}
		}
	}
	values := batch.Columns()[len(t.keys):]
	if _, untyped := q.answer.Input.(jsonInput); untyped && first {
		for _, f := range t.added {
			declared := slices.ContainsFunc(r.fresh, func(d iceberg.NestedField) bool { return d.Name == f.Name })
			if !declared && blank(values[indexOf(t.fields, f.ID)]) {
				return nil, errs.Invalid("its nulls or empty lists do not show the type of the new column %q: give that with {BackfillOptions.Schema}", f.Name)
			}
		}
	}
	return t.patch(q.positions, values), nil
}

// checkNoInnerField refuses an answer that repeats a selected field of a struct, which was sent as a column "a.b".
func (r *run) checkNoInnerField(ctx context.Context, in Input) error {
	for _, f := range r.selected.Fields() {
		if c, ok := schema.ColumnByID(r.at.Columns, f.ID); ok && len(c.Path) > 1 {
			own, _ := in.columns(ctx, r.selected, r.Table.Metadata.Version()) // chooseTargets reports a failure
			if slices.Contains(namesOf(own), f.Name) {
				return errs.Invalid("it repeats %s, but only whole columns can be filled: leave it out of the answer or, to change it, select and answer all of %s", f.Name, c.Path[0])
			}
		}
	}
	return nil
}

// blank reports whether a column, or one inside it, has nothing but nulls.
func blank(column arrow.Array) bool {
	switch c := column.(type) {
	case array.ListLike:
		return blank(c.ListValues())
	case *array.Struct:
		for i := range c.NumField() {
			if blank(c.Field(i)) {
				return true
			}
		}
	}
	return column.NullN() == column.Len()
}
