package nilas

import (
	"context"

	"github.com/nilas-io/nilas/internal/job/addfiles"
)

// AddFilesOptions adjust AddFiles.
type AddFilesOptions struct {
	// Ignore lists the keys of k=v directories whose values are to be left out.
	Ignore []string
	// UnsafePlainFiles is as in InputOptions.
	UnsafePlainFiles bool
	DryRun           bool
}

// AddFiles adopts Parquet files in one commit, without copying them. A source is a file, a directory, a glob or
// a storage URL. The files must stay where they are, unchanged; Nilas never deletes one that lies outside the
// table's own locations.
//
// Nothing is added if the table already has one of the files, or if a footer does not prove that the file fits
// the table's columns and lies in one partition. Ingest copies the rows of such files.
func (t *Table) AddFiles(ctx context.Context, sources []string, opts AddFilesOptions) (Report, error) {
	ctx, call := t.begin(ctx)
	job := addfiles.Job{
		Table: t.current(), Sources: sources, Ignore: opts.Ignore, UnsafePlainFiles: opts.UnsafePlainFiles,
		DryRun: opts.DryRun, Budget: call.budget, Progress: call.progress,
	}
	res, err := job.Run(ctx)
	if err != nil {
		return Report{}, err
	}
	t.advance(res.Table)
	rep := call.committed(res, opts.DryRun)
	if res.Empty() {
		rep.NothingToDo = "the files have no rows"
	}
	return rep, nil
}
