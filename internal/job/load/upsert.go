package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/upsert"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// upsert applies the input's records to a keyed table.
func (a *attempt) upsert(ctx context.Context) (err error) {
	position, err := a.eventsPosition(ctx)
	if err != nil {
		return err
	}
	u, err := upsert.New(upsert.Config{
		Table: a.target.Table, Schema: a.inputColumns(), OpColumn: a.opColumn(), Events: a.in.HasEvents(), Position: position,
		AcceptLoss: a.TrustOffsets, DryRun: a.DryRun, Budget: a.writing, Progress: a.Progress,
	})
	if err != nil {
		return err
	}
	var res *commit.Result
	defer func() { u.Close(ctx, res, err) }()
	err = a.read(ctx, u.Columns(), func(ctx context.Context, batch arrow.RecordBatch, reject func(source.Reject) error) error {
		return cmp.Or(u.Write(ctx, batch, reject), a.checkPositions(u))
	})
	if err != nil {
		return a.blameOpColumn(ctx, err)
	}
	r := &a.result
	if r.Records = u.Records(); r.Records == 0 && !a.commitsEmpty() {
		return a.empty()
	}
	if err := a.checkTombstones(); err != nil {
		return err
	}
	truncated, err := a.admitTruncate(ctx, u)
	if err != nil {
		return err
	}
	change, err := u.Change(ctx)
	if err != nil {
		return err
	}
	a.events = u.Trail().Stored()
	if a.target.IsNew && len(change.Added) == 0 && !a.commitsEmpty() {
		r.NothingToDo = "the input only deletes, so the table was not created"
	} else if res, err = a.commit(ctx, change); err != nil {
		return err
	} else if !a.target.Created && res.Empty() && truncated == 0 {
		r.NothingToDo = "no record changes a row"
	}
	if a.trail = nil; res == nil || res.Snapshot == nil {
		a.trail = u.Trail()
	}
	a.warnOf(u.Lost())
	keys, marked := u.Counts()
	if res != nil && res.Removed.DataFiles > 0 {
		truncated = max(res.Removed.Rows-res.Removed.PositionDeletes, 0)
	}
	if r.RowsRemoved = truncated; r.FilesAdded == 0 {
		r.KeysUnchanged = keys.Inserted + keys.Updated + keys.Deleted + keys.Unchanged
		return nil
	}
	r.KeysInserted, r.KeysUpdated, r.KeysDeleted, r.KeysUnchanged = keys.Inserted, keys.Updated, keys.Deleted, keys.Unchanged
	r.RowsRemoved += marked
	return nil
}

// warnOf tells of the unchanged values that an upsert could not keep.
func (a *attempt) warnOf(lost upsert.Lost) {
	const way = "have Debezium take an incremental snapshot of the source table"
	if lost.Rows > 0 {
		unless := ""
		if lost.Awaited {
			unless = "that row's key has changed, so it gets the value if its old key's events are still to come from another partition; otherwise "
		}
		a.Warn(fmt.Sprintf("column %s is null in rows whose updates left it unchanged, because the table had no earlier version of them (%d, such as %s): %s",
			syntax.Quote(lost.Column), lost.Rows, lost.Key, unless+way))
	}
	if lost.Unsure > 0 {
		a.Warn(fmt.Sprintf("rows whose key has changed (%d) can wait no longer for their old keys' events from other partitions, "+
			"and may have older large values than the source: %s", lost.Unsure, way))
	}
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
func (a *attempt) blameOpColumn(ctx context.Context, err error) error {
	bad, _ := errors.AsType[badRecord](err)
	noOp := a.OpColumn != "" && bad.Column == a.OpColumn && bad.Value == ""
	if !noOp && !errors.Is(err, columns.ErrUnknown) || errors.Is(err, source.ErrRetry) || a.in.HasEvents() {
		return err
	}
	own, failed := a.in.Peek(ctx)
	if failed != nil {
		return err
	}
	var names []string
	for _, f := range own.Fields() {
		if columns.Fold(f.Name) == columns.Fold(a.OpColumn) {
			return err
		}
		_, unknown := columns.NewNames(a.target.Columns.Fields()).Find(f.Name)
		if word := strings.ToLower(strings.Trim(f.Name, "_")); a.OpColumn == "" && unknown != nil && (word == "op" || word == "operation") {
			return errs.Errorf("%w; if %q says what each record does, pass {UpsertOptions.OpColumn} %s instead", err, f.Name, f.Name)
		}
		names = append(names, syntax.Quote(f.Name))
	}
	if a.OpColumn == "" {
		return err
	}
	return errs.Invalid("{UpsertOptions.OpColumn}: the input has no column %q; choose from %.500s", a.OpColumn, strings.Join(names, ", "))
}

// columnSource is the input as far as the table's columns are inferred from it.
func (a *attempt) columnSource() input.Input {
	if a.OpColumn == "" {
		return a.in
	}
	return withoutOp{a.in, a.OpColumn}
}

// withoutOp is an input whose op column does not become one of the table's, unless it is known to be.
type withoutOp struct {
	input.Input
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
