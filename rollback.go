package nilas

import (
	"context"
	"fmt"

	"github.com/nilas-io/nilas/internal/job/alter"
)

// RollbackOptions say where a rollback leads.
type RollbackOptions struct {
	// SnapshotID is an ancestor of the current snapshot or, to undo a rollback, one that was current before.
	SnapshotID int64
	DryRun     bool
}

// RollbackReport is the outcome of Table.Rollback. Its rows are the net change, so either added or removed.
type RollbackReport struct {
	Report
	CurrentSnapshotID int64 `json:"current_snapshot_id,string"`
	// PreviousSnapshotID is the snapshot to go back to in order to undo the rollback.
	PreviousSnapshotID *int64 `json:"previous_snapshot_id,string"`
}

// Rollback makes an earlier snapshot current. It deletes nothing and leaves the table's definition as it is. It fails
// with ErrConflict if another writer has committed rows since this Table was loaded.
func (t *Table) Rollback(ctx context.Context, opts RollbackOptions) (RollbackReport, error) {
	ctx, call := t.begin(ctx)
	res, err := alter.Rollback(ctx, t.current(), opts.SnapshotID, call.budget, opts.DryRun)
	if err != nil {
		return RollbackReport{}, err
	}
	t.advance(res.Table)
	if res.Uncounted != nil {
		t.cat.warn("the rows and files that the rollback changes could not be counted: " + res.Uncounted.Error())
	}
	rep := RollbackReport{call.report(), opts.SnapshotID, res.From}
	rep.RowsAdded, rep.RowsRemoved = max(res.Rows, 0), max(-res.Rows, 0)
	rep.FilesAdded, rep.FilesRemoved, rep.DryRun = res.FilesAdded, res.FilesRemoved, opts.DryRun
	if res.From != nil && *res.From == opts.SnapshotID {
		rep.NothingToDo = fmt.Sprintf("snapshot %d is already the current one", opts.SnapshotID)
	}
	return rep, nil
}
