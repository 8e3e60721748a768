// Package rowdelete removes rows from a table: whole files by changing metadata alone, and part of a file by
// writing its other rows anew or by writing a delete file for it.
//
// Where, Keys, Partitions and Files each prepare a Removal, and Commit applies one. A removal takes effect as if it had
// run alone at the moment of its commit. Each attempt to commit looks at the table as it then is, and does only what
// the earlier looks left undone: it searches the files that are new, and reads the deletes that have changed. Rows that
// another writer has deleted from a file since it was copied are deleted from the copy, by a delete file.
//
// Update prepares a Removal that also adds the removed rows again, with other values.
package rowdelete

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/deletecarry"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/refill"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Job is the table to delete from, and what deleting may use. It makes one removal, and is ended by Commit or Close.
type Job struct {
	Table *catalog.Table
	// ApproveCut, if set, is asked before any file is written, with the path of one that has to be cut. Its error
	// ends the job.
	ApproveCut func(path string) error
	// MergeOnRead cuts a file with a delete file instead of rewriting it.
	MergeOnRead bool
	// Overwrites makes it a conflict if another writer changes the rows that the job is about, because Replacement may
	// have been made from those rows. Replacement are files that the same commit adds, and that a failure deletes.
	Overwrites  bool
	Replacement []schema.DataFile
	// DryRun does all the work but stores and commits nothing.
	DryRun bool

	Budget   *budget.Budget
	Progress func(stage string, done, total int64)
	Warn     func(string)

	// latest is the result of the latest look, and files has what all looks have learnt.
	latest Removal
	files  map[scan.Identity]*file
	// digest stands for the rows that the first look chose. It is nil until then.
	digest *uint64
	// stash holds bitmaps and row maps. release frees it, and all else that lasts until Close.
	stash   *budget.Stash
	release []func()
	// carrier is nil until a copied file has new deletes.
	carrier *deletecarry.Carrier
	// written has the path of every file that a look wrote.
	written map[string]bool
	names   refill.Names
	// copied is set for a way once a file has been copied in it, and warned once a count has failed.
	copied [ways]bool
	warned bool
}

// Removal is a change that is ready to be committed. The files that it adds have been written.
type Removal struct {
	commit.Change
	// Kept counts the rows of the removed files that were copied to the added ones. Hidden counts those that were not
	// copied because delete files had removed them already.
	Kept, Hidden int64
	// Marked is how many rows the added delete files newly hide in files that stay.
	Marked int64
	// Leaving tells the removed rows in any version of the table. Only Where and Replaced set it.
	Leaving lookup.Leaving

	// rewrites made the added data files.
	rewrites []*rewrite
	updated  Updated
}

// Rows returns the rows that the job's commit added and removed, as a reader sees them.
func (j *Job) Rows(res *commit.Result) (added, removed int64) {
	r := &j.latest
	return res.Added.Rows - r.Kept, res.Removed.Rows + r.Marked - r.Kept - r.Hidden
}

// Commit applies the job's removal, and closes the job.
func (j *Job) Commit(ctx context.Context, r Removal) (*commit.Result, error) {
	r.DryRun = j.DryRun
	res, err := commit.Snapshot(ctx, j.Table, r.Change)
	j.Close(ctx, res, err)
	return res, err
}

// Close frees the job's memory and spill files. Given the outcome of the commit, or the error that prevented it, it
// deletes the files that are surely not in the table. It may be called again.
func (j *Job) Close(ctx context.Context, res *commit.Result, err error) {
	if j.carrier != nil {
		j.carrier.Close(ctx, res, err)
	}
	for _, release := range slices.Backward(j.release) {
		release()
	}
	if err != nil {
		j.wrote(j.Replacement)
	} else {
		for _, f := range j.latest.Added {
			delete(j.written, f.Path)
		}
	}
	if !j.DryRun && !errors.Is(err, errs.ErrCommitUnknown) && len(j.written) > 0 && (err != nil || res.Certain()) {
		j.Table.Discard(ctx, slices.Sorted(maps.Keys(j.written))...)
	}
	j.carrier, j.release, j.written, j.Replacement = nil, nil, nil, nil
}

func (j *Job) wrote(files []schema.DataFile) {
	if j.written == nil {
		j.written = map[string]bool{}
	}
	for i := range files {
		j.written[files[i].Path] = true
	}
}

// hold splits off a part of the budget until Close.
func (j *Job) hold(size int64) *budget.Budget {
	part := j.Budget.Split(size)
	j.release = append(j.release, part.Close)
	return part
}

// begin readies the job for its first look, and returns the snapshot to look at.
func (j *Job) begin() (*scan.Table, error) {
	if err := j.Table.Writable(); err != nil {
		return nil, err
	}
	b := j.hold(j.Budget.Limit() / 16)
	j.files, j.stash = map[scan.Identity]*file{}, b.Stash(b.Limit())
	j.release = append(j.release, j.stash.Close)
	return scan.At(j.Table, scan.Version{})
}

func (j *Job) stage(name string, files []*file) scan.Progress {
	var total int64
	for _, f := range files {
		total += f.File.Size
	}
	return func(done int64) { j.Progress(name, done, total) }
}
