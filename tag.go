package nilas

import (
	"context"

	"github.com/nilas-io/nilas/internal/job/alter"
)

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
	Tag string `json:"tag"`
	// TaggedSnapshotID is the snapshot that the tag names or named, or nil if there was no tag to delete.
	TaggedSnapshotID *int64 `json:"tagged_snapshot_id,string"`
}

// Tag gives a snapshot a name, by which it can be read and which keeps it from expiring. A tag that names another
// snapshot is not moved.
func (t *Table) Tag(ctx context.Context, name string, opts TagOptions) (TagReport, error) {
	ctx, call := t.begin(ctx)
	res, err := alter.Tag(ctx, t.current(), alter.TagRequest{Name: name, SnapshotID: opts.SnapshotID, Delete: opts.Delete, DryRun: opts.DryRun})
	if err != nil {
		return TagReport{}, err
	}
	t.advance(res.Table)
	rep := TagReport{call.report(), name, res.SnapshotID}
	rep.DryRun, rep.NothingToDo = opts.DryRun, res.NothingToDo
	return rep, nil
}
