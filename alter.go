package nilas

import (
	"context"
	"fmt"

	"github.com/nilas-io/nilas/internal/job/alter"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// AlterOptions list changes to a table's definition. Columns are dropped, renamed, added, widened and retyped in that
// order, and the other fields speak of the result. A field of a struct is "a.b", and an unusual name goes in double quotes.
type AlterOptions struct {
	// DropColumns holds names.
	DropColumns []string
	// RenameColumns holds "old=new". The renames happen at once, so two columns can swap names.
	RenameColumns []string
	// AddColumns holds "name type".
	AddColumns []string
	// WidenColumns holds "name type": int to long, float to double, or a decimal to more digits.
	WidenColumns []string
	// RetypeColumns holds "name type", for a change that Iceberg cannot promote. The column's values are converted in every
	// data file, under a new field id. If one of them would lose anything, nothing is changed.
	RetypeColumns []string
	// Comments holds "name=text". Empty text removes the column's comment.
	Comments []string

	// Key, PartitionBy, SortBy and ClusterBy replace the table's own if they are not nil. Empty text removes it.
	// Files that exist stay as they are until they are compacted.
	Key, PartitionBy, SortBy, ClusterBy *string
	// FormatVersion, if not 0, is the version to upgrade to.
	FormatVersion int
	// Set and Unset change table properties.
	Set   map[string]string
	Unset []string

	DryRun bool
}

// AlterReport is the outcome of Table.Alter.
type AlterReport struct {
	Report
	// Changes describes each change for people.
	Changes []string `json:"changes"`
}

// Alter changes the table's definition in one commit, which makes a snapshot only to retype columns. Dropping, renaming,
// widening or retyping fails with ErrConflict if another writer has changed the columns since this Table was loaded.
func (t *Table) Alter(ctx context.Context, opts AlterOptions) (AlterReport, error) {
	ctx, call := t.beginWhole(ctx)
	res, err := alter.Run(ctx, t.whole(), alter.Request(opts), call.budget, call.progress)
	if err != nil {
		return AlterReport{}, err
	}
	t.advance(res.Table)
	for _, warning := range res.Warnings {
		t.cat.warn(warning)
	}
	rep := AlterReport{call.committed(res.Converted, opts.DryRun), append([]string{}, res.Changes...)}
	if rep.RowsAdded, rep.RowsRemoved = 0, 0; len(res.Changes) == 0 {
		rep.NothingToDo = "it is already defined that way"
	}
	return rep, nil
}

// RollbackOptions say where a rollback leads.
type RollbackOptions struct {
	// SnapshotID is an ancestor of the current snapshot or, to undo a rollback, one that was current before.
	SnapshotID int64
	DryRun     bool
}

// RollbackReport is the outcome of Table.Rollback. Its rows are the net change, so either added or removed.
type RollbackReport struct {
	Report
	// CurrentSnapshotID is the snapshot that is current afterwards.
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

// TagOptions say what to do with a tag.
type TagOptions struct {
	// SnapshotID is the snapshot to name; the default is the current one.
	SnapshotID *int64
	// Delete removes the tag instead.
	Delete bool
	DryRun bool
}

// TagReport is the outcome of Table.Tag.
type TagReport struct {
	Report
	// Tag is the tag's name.
	Tag string `json:"tag"`
	// TaggedSnapshotID is the snapshot that the tag names or named, or nil if there was no tag to delete.
	TaggedSnapshotID *int64 `json:"tagged_snapshot_id,string"`
}

// Tag gives a snapshot a name, by which it can be read and which keeps it from expiring. A tag that names another
// snapshot is not moved.
func (t *Table) Tag(ctx context.Context, name string, opts TagOptions) (TagReport, error) {
	ctx, call := t.begin(ctx)
	request := alter.RefRequest{Name: name, Type: metadata.TagRef, SnapshotID: opts.SnapshotID, Delete: opts.Delete, DryRun: opts.DryRun}
	res, err := alter.Ref(ctx, t.current(), request, call.budget)
	if err != nil {
		return TagReport{}, err
	}
	t.advance(res.Table)
	rep := TagReport{call.report(), name, res.SnapshotID}
	rep.DryRun, rep.NothingToDo = opts.DryRun, res.NothingToDo
	return rep, nil
}
