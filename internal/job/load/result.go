package load

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/store"
)

// Result is what a job did, or one commit of a stream.
type Result struct {
	Counts
	// SnapshotID is the last snapshot that was made, or nil.
	SnapshotID *int64
	// Created is the definition of the table, if the job created it.
	Created      *ingest.Definition
	ColumnsAdded []string
	NothingToDo  string
	// Offsets are the offsets that the table has stored for the stream afterwards.
	Offsets map[string]int64
}

// Counts are the parts of a result that add up over the commits of a stream.
type Counts struct {
	// RowsAdded and RowsRemoved count rows as a reader sees them.
	RowsAdded, RowsRemoved                     int64
	FilesAdded, FilesRemoved, DeleteFilesAdded int64
	// Rejected rows were set aside, and Skipped ones were replayed.
	Rejected, Skipped int64
	// Records and keys are counted only by an upsert.
	Records, KeysInserted, KeysUpdated, KeysDeleted, KeysUnchanged int64
	// Commits are counted only by a stream.
	Commits int64
}

// Cost is what one commit of a stream took.
type Cost struct {
	Time    time.Duration
	IO      store.Counts
	Spilled int64
}

// count takes the rows and files of a commit. The caller corrects the rows for those that were rewritten or hidden.
func (r *Result) count(res *commit.Result) {
	if res.Snapshot != nil {
		r.SnapshotID = new(res.Snapshot.SnapshotID)
	}
	r.RowsAdded, r.RowsRemoved = res.Added.Rows, res.Removed.Rows
	r.FilesAdded, r.FilesRemoved, r.DeleteFilesAdded = res.Added.Files(), res.Removed.Files(), res.Added.DeleteFiles()
}

// add takes in the result of a later segment.
func (r *Result) add(o Result) {
	if r.NothingToDo == "" || o.Records > 0 || r.Records == 0 && o.Rejected > 0 {
		r.NothingToDo = o.NothingToDo // the most telling reason
	}
	r.SnapshotID, r.Created = cmp.Or(o.SnapshotID, r.SnapshotID), cmp.Or(r.Created, o.Created)
	r.ColumnsAdded, r.Offsets = append(r.ColumnsAdded, o.ColumnsAdded...), o.Offsets
	others := o.all()
	for i, count := range r.all() {
		*count += *others[i]
	}
}

func (c *Counts) all() []*int64 {
	return []*int64{
		&c.RowsAdded, &c.RowsRemoved, &c.FilesAdded, &c.FilesRemoved, &c.DeleteFilesAdded, &c.Rejected, &c.Skipped,
		&c.Records, &c.KeysInserted, &c.KeysUpdated, &c.KeysDeleted, &c.KeysUnchanged, &c.Commits,
	}
}

// replayed says why an input of nothing but replayed rows needs no commit.
func replayed(rows int64) string {
	return fmt.Sprintf("it has the input's rows already, by their offsets (%d skipped)", rows)
}
