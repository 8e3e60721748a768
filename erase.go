package nilas

import (
	"context"
	"errors"
	"time"

	"github.com/nilas-io/nilas/internal/job/erase"
	"github.com/nilas-io/nilas/internal/job/rowdelete"
)

// EraseOptions choose the rows to erase by either Where or From, as DeleteOptions do.
type EraseOptions struct {
	Where string
	From  string
	On    []string
	Input InputOptions
	// UnsafeRecent also deletes the orphans with such rows that are younger than 24 hours. A writer that is running may be
	// about to commit one of those, so all writers have to be stopped.
	UnsafeRecent bool
	DryRun       bool
}

// EraseReport is the receipt of an erasure. The receipt holds none of the erased values. RowsRemoved counts the rows that readers
// saw, and FilesRemoved the files of all kinds that were deleted from storage.
type EraseReport struct {
	Report
	// Complete is true if the last check found no trace in the table or its storage. Finished is when that check ended.
	Complete bool      `json:"complete"`
	Finished time.Time `json:"finished"`
	// RowsStored counts the rows in the data files of all snapshots. Deleted rows, older versions and copies count too.
	RowsStored int64 `json:"rows_stored"`
	// FilesSearched counts the data and delete files of all snapshots, and FilesHolding those that had a trace of the rows.
	FilesSearched int64 `json:"files_searched"`
	FilesHolding  int64 `json:"files_holding"`
	// Snapshots lists the snapshots that expired, oldest first.
	Snapshots []ErasedSnapshot `json:"snapshots"`
	// FilesLeft are the paths of the files that may still hold the rows. Partition values in them are hidden.
	FilesLeft []string `json:"files_left"`
}

// ErasedSnapshot is a snapshot that an erasure has expired.
type ErasedSnapshot struct {
	// SnapshotID, Time and Operation are the snapshot's id, when it was made, and its kind, such as "append".
	SnapshotID int64     `json:"snapshot_id,string"`
	Time       time.Time `json:"time"`
	Operation  string    `json:"operation"`
}

// Erase removes rows from the table, its history and its storage, for good. It expires the snapshots that hold them and all
// before those, and ends by checking storage. A tag or a branch other than main that holds them is ErrInvalidInput.
//
// Other writers may commit meanwhile. After ErrPartlyDone the report says what was done, and a second call does the rest.
// The text of no error and no warning holds the erased values.
func (t *Table) Erase(ctx context.Context, opts EraseOptions) (EraseReport, error) {
	ctx, call := t.beginWhole(ctx)
	job := erase.Job{
		Table: t.whole(), Request: rowdelete.Request{Where: opts.Where, From: opts.From, On: opts.On, Opener: call.opener(opts.Input)},
		UnsafeRecent: opts.UnsafeRecent, DryRun: opts.DryRun, Budget: call.budget, Progress: call.progress, Warn: t.cat.warn,
	}
	res, err := job.Run(ctx)
	if err != nil && !errors.Is(err, ErrPartlyDone) {
		return EraseReport{}, err
	}
	t.advance(res.Table)
	rep := EraseReport{
		Report: call.committed(nil, opts.DryRun), Complete: err == nil && !opts.DryRun, Finished: time.Now().UTC(), RowsStored: res.Stored,
		FilesSearched: res.Checked, FilesHolding: res.Holding, Snapshots: []ErasedSnapshot{}, FilesLeft: append([]string{}, res.Left...),
	}
	for _, c := range res.Commits {
		rep.add(c)
	}
	for _, s := range res.Expired {
		rep.Snapshots = append(rep.Snapshots, ErasedSnapshot{s.SnapshotID, time.UnixMilli(s.TimestampMs).UTC(), string(s.Summary.Operation)})
	}
	rep.RowsRemoved, rep.FilesRemoved = res.Live, res.Deleted
	if err == nil && res.Deleted == 0 && len(res.Commits)+len(res.Expired)+len(res.Left) == 0 {
		rep.NothingToDo = "neither its snapshots nor its storage have a trace of such rows"
	}
	return rep, err
}
