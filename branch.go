package nilas

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/inspect"
	"github.com/nilas-io/nilas/internal/job/alter"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

var errNoBranchName = errs.Invalid("a branch needs a name")

// OnBranchOptions adjust Table.OnBranch.
type OnBranchOptions struct {
	// Create accepts a branch that does not exist yet. It reads as main does, until the first commit creates it.
	Create bool
}

// OnBranch returns the table as one of its branches has it: calls on the result read the branch's head, and commit to the
// branch. Columns, layout and properties belong to the whole table, and so do Alter, Expire and Orphans. Neither value
// sees the other's commits before a Refresh. A missing branch is ErrNotFound.
func (t *Table) OnBranch(name string, opts OnBranchOptions) (*Table, error) {
	version := t.current()
	if strings.TrimSpace(name) == "" {
		return nil, errNoBranchName
	}
	if err := version.CheckBranch(name); err != nil && (!opts.Create || version.Metadata.SnapshotByName(name) != nil) {
		return nil, err
	}
	return t.cat.table(version.OnBranch(name)), nil
}

// BranchOptions say what to do with a branch.
type BranchOptions struct {
	// SnapshotID is where the branch starts; the default is the current snapshot.
	SnapshotID *int64
	// Delete removes the branch instead. Its snapshots stay until they expire.
	Delete bool
	DryRun bool
}

// BranchReport is the outcome of Table.Branch. Its Branch is the one that was named.
type BranchReport struct {
	Report
	// HeadSnapshotID is where the branch is or was. It is nil if there was no branch to delete, and in a dry run on a
	// table without a snapshot.
	HeadSnapshotID *int64 `json:"head_snapshot_id,string"`
	// SnapshotsUnpublished counts the snapshots of a deleted branch whose changes main lacks.
	SnapshotsUnpublished int `json:"snapshots_unpublished"`
}

// Branch creates a branch, to which [Table.OnBranch] commits without changing what readers of main see. A branch that is
// at another snapshot is not moved.
func (t *Table) Branch(ctx context.Context, name string, opts BranchOptions) (BranchReport, error) {
	ctx, call := t.begin(ctx)
	request := alter.RefRequest{Name: name, Type: metadata.BranchRef, SnapshotID: opts.SnapshotID, Delete: opts.Delete, DryRun: opts.DryRun}
	res, err := alter.Ref(ctx, t.current(), request, call.budget)
	if err != nil {
		return BranchReport{}, err
	}
	t.advance(res.Table)
	rep := BranchReport{call.report(), res.SnapshotID, res.Unpublished}
	rep.Branch, rep.DryRun, rep.NothingToDo = name, opts.DryRun, res.NothingToDo
	return rep, nil
}

// PublishOptions adjust Table.Publish.
type PublishOptions struct {
	DryRun bool
}

// PublishReport is the outcome of Table.Publish. Its Branch is the one that was published, and its rows are the net
// change of main. A fast-forward makes no snapshot.
type PublishReport struct {
	Report
	// FastForward is true if main was moved to the head of the branch.
	FastForward bool `json:"fast_forward"`
	// SnapshotsPublished counts the branch's snapshots whose changes main received.
	SnapshotsPublished int `json:"snapshots_published"`
	// CurrentSnapshotID is the head of main afterwards. It is nil in a dry run of a commit that would make a snapshot.
	CurrentSnapshotID *int64 `json:"current_snapshot_id,string"`
	// PreviousSnapshotID is the snapshot to roll back to in order to undo the call.
	PreviousSnapshotID *int64 `json:"previous_snapshot_id,string"`
}

// Publish gives main the changes of a branch, with their offsets and idempotency keys, in one commit. It fast-forwards
// main or, if main has moved and the branch has only appended, appends the same files to main. Afterwards both are at
// the same snapshot.
//
// It fails with ErrConflict if neither is possible, if main has loaded the same input or has a row with one of the same
// keys, or if another writer has committed to the branch since this Table was loaded.
func (t *Table) Publish(ctx context.Context, branch string, opts PublishOptions) (PublishReport, error) {
	ctx, call := t.begin(ctx)
	res, err := alter.Publish(ctx, t.current(), branch, call.budget, opts.DryRun)
	if err != nil {
		return PublishReport{}, err
	}
	t.advance(res.Table)
	if res.Uncounted != nil {
		t.cat.warn("the rows and files that were published could not be counted: " + res.Uncounted.Error())
	}
	rep := PublishReport{Report: call.committed(res.Appended, opts.DryRun), SnapshotsPublished: res.Snapshots, PreviousSnapshotID: res.From}
	rep.Branch, rep.RowsAdded, rep.RowsRemoved = branch, max(res.Rows, 0), max(-res.Rows, 0)
	rep.FilesAdded, rep.FilesRemoved = res.FilesAdded, res.FilesRemoved
	switch {
	case res.Snapshots == 0:
		rep.CurrentSnapshotID, rep.NothingToDo = res.From, fmt.Sprintf("main has all that the branch %q has", branch)
	case res.Appended == nil:
		rep.CurrentSnapshotID, rep.FastForward = &res.Head, true
	default:
		rep.CurrentSnapshotID = rep.SnapshotID
	}
	return rep, nil
}

// RefInfo is a branch or a tag.
type RefInfo struct {
	// Name is the name of the branch or tag.
	Name string `json:"name"`
	// Type is "branch" or "tag".
	Type string `json:"type"`
	// SnapshotID is the snapshot that it points at.
	SnapshotID int64 `json:"snapshot_id,string"`
	// Time is when that snapshot was made.
	Time time.Time `json:"time"`
	// Ahead counts the snapshots of a branch whose changes main lacks.
	Ahead int `json:"ahead"`
	// Publish says what publishing the branch would try, as far as the history tells: "nothing", "fast-forward", "append" or
	// "conflict", or "unknown" if the link to main has expired. It is empty for main and for a tag.
	Publish string `json:"publish,omitempty"`
	// MinSnapshotsToKeep, MaxSnapshotAgeMs and MaxRefAgeMs are its own retention settings. They are unset where the
	// table's properties apply.
	MinSnapshotsToKeep *int   `json:"min_snapshots_to_keep,omitempty"`
	MaxSnapshotAgeMs   *int64 `json:"max_snapshot_age_ms,omitempty"`
	MaxRefAgeMs        *int64 `json:"max_ref_age_ms,omitempty"`
}

// InspectRefs yields the branches and tags, by name. It ends after an error.
func (t *Table) InspectRefs(ctx context.Context) iter.Seq2[RefInfo, error] {
	list := func() ([]inspect.Ref, error) { return inspect.Refs(t.current()), ctx.Err() }
	return listed(list, func(r inspect.Ref) RefInfo { return RefInfo(r) })
}
