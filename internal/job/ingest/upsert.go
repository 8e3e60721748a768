package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Changes takes the records of an upsert, and turns them into a change.
type Changes interface {
	// Columns are what the input is to be read as.
	Columns() *iceberg.Schema
	Write(ctx context.Context, batch arrow.RecordBatch, reject func(source.Reject) error) error
	// Records counts those that were not rejected.
	Records() int64
	// Change writes the files. Its Prepare makes it fit any version of the table.
	Change(ctx context.Context) (commit.Change, error)
	// Close deletes the files that the commit did not take, or all if an error rules it out.
	Close(ctx context.Context, res *commit.Result, err error)
}

// upsert is the rest of an attempt in that mode.
func (j *Job) upsert(ctx context.Context, p plan, d declared) (_ *Result, err error) {
	changes, err := j.Upserter(p.table, p.columns)
	if err != nil {
		return nil, err
	}
	res := &Result{ColumnsAdded: p.added}
	defer func() { changes.Close(ctx, res.Commit, err) }()
	err = j.read(ctx, changes.Columns(), res, func(batch arrow.RecordBatch, reject func(source.Reject) error) error {
		return changes.Write(ctx, batch, reject)
	})
	if err != nil {
		return nil, j.blameOpColumn(ctx, p.columns, err)
	}
	if res.Rows = changes.Records(); res.Rows == 0 && !j.commitsEmpty(p, d) {
		return j.empty(p, res)
	}
	change, err := changes.Change(ctx)
	switch {
	case err != nil:
		return nil, err
	case p.isNew && len(change.Added) == 0 && !j.commitsEmpty(p, d):
		res.NothingToDo = "the input only deletes, so the table was not created"
		return res, nil
	case p.isNew:
		err = j.commitNew(ctx, p, change, res)
	default:
		err = j.commitTo(ctx, p, change, res)
	}
	if err != nil {
		return nil, err
	}
	if !res.Created && res.Commit.Empty() {
		res.ColumnsAdded, res.NothingToDo = nil, "no record changes a row"
	}
	if res.Created && len(change.Added) > 0 {
		j.warnOfUnusedColumns(d, p.columns, change.Added)
	}
	return res, nil
}

// badRecord is the error of a record that was read, and that the upsert refused.
type badRecord struct{ source.Reject }

func (badRecord) Unwrap() error { return errs.ErrInvalidInput }

func (b badRecord) Error() string {
	if b.Column == "" {
		return fmt.Sprintf("%s: %s", b.Place(), b.Reason)
	}
	return fmt.Sprintf("%s, column %q: %s", b.Place(), b.Column, b.Reason)
}

// blameOpColumn names the cause of an unknown column or a missing op, if that is a wrong or forgotten --op-column.
// Following the advice for an unknown column would then store the ops, and write the rows that were to be deleted.
func (j *Job) blameOpColumn(ctx context.Context, table *iceberg.Schema, err error) error {
	bad, _ := errors.AsType[badRecord](err)
	noOp := j.OpColumn != "" && bad.Column == j.OpColumn && bad.Value == ""
	if !noOp && !errors.Is(err, columns.ErrUnknown) || errors.Is(err, source.ErrRetry) || j.Input.HasEvents() {
		return err
	}
	own, failed := j.Input.Peek(ctx)
	if failed != nil {
		return err
	}
	var names []string
	for _, f := range own.Fields() {
		if columns.Fold(f.Name) == columns.Fold(j.OpColumn) {
			return err
		}
		_, unknown := columns.NewNames(table.Fields()).Find(f.Name)
		if word := strings.ToLower(strings.Trim(f.Name, "_")); j.OpColumn == "" && unknown != nil && (word == "op" || word == "operation") {
			return fmt.Errorf("%w; if %q says what each record does, pass --op-column %s instead", err, f.Name, f.Name)
		}
		names = append(names, syntax.Quote(f.Name))
	}
	if j.OpColumn == "" {
		return err
	}
	return errs.Invalid("--op-column: the input has no column %q; choose from %.500s", j.OpColumn, strings.Join(names, ", "))
}

// columnSource is the input as far as the table's columns are inferred from it.
func (j *Job) columnSource() Input {
	if j.OpColumn == "" {
		return j.Input
	}
	return withoutOp{j.Input, j.OpColumn}
}

// withoutOp is an input whose op column does not become one of the table's, unless it is known to be.
type withoutOp struct {
	Input
	name string
}

func (in withoutOp) Infer(ctx context.Context, known *iceberg.Schema) (*iceberg.Schema, error) {
	sc, err := in.Input.Infer(ctx, known)
	if err != nil {
		return nil, err
	}
	if known != nil {
		if _, err := columns.NewNames(known.Fields()).Find(in.name); !errors.Is(err, columns.ErrUnknown) {
			return sc, nil
		}
	}
	fields := sc.Fields()
	if i, err := columns.NewNames(fields).Find(in.name); err == nil {
		fields = slices.Delete(fields, i, i+1)
	}
	return schema.New(fields)
}
