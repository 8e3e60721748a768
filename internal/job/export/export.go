// Package export writes the rows of a table or of plain files as a directory of plain files.
//
// Files are written under hidden names, moved to their places once all are complete, and only then are old ones
// deleted. Rows get there in one of three ways: Parquet files whose rows all go to one partition each are merged page by
// page, text that is not sorted is written as it is read, and all else passes through package write.
package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/seq"
)

// Job is one export. The root package's ExportDirOptions describe the options.
type Job struct {
	Source, Dir string
	Selection   scan.Selection
	Version     scan.Version

	Format, Compression      string
	PartitionBy, SortBy      string
	MaxRowsPerFile, FileSize int64

	Append, Overwrite, OverwritePartitions bool
	AllowEmpty, DryRun                     bool

	// Opener opens the source. Its store reaches Dir too.
	Opener input.Opener
	Budget *budget.Budget
}

// Result counts what was written and deleted.
type Result struct{ Rows, Files, Bytes, Partitions, FilesRemoved int64 }

// Run exports the rows. If it fails, the directory is as it was, unless the error matches errs.ErrPartlyDone.
func (j *Job) Run(ctx context.Context) (Result, error) {
	if err := j.check(); err != nil {
		return Result{}, err
	}
	from, err := j.open(ctx)
	if err != nil {
		return Result{}, err
	}
	defer from.close()
	res, err := j.attempt(ctx, from)
	if errors.Is(err, source.ErrRetry) {
		if err = from.survey(ctx); err == nil {
			res, err = j.attempt(ctx, from)
		}
	}
	return res, err
}

func (j *Job) check() error {
	switch {
	case j.Dir == "" || j.Dir == "-":
		return errs.Invalid("an export needs a directory to write to; a scan writes to a stream or to one file")
	case j.Format != sink.Parquet && j.Format != sink.CSV && j.Format != sink.JSONL:
		return errs.Invalid("{ExportDirOptions.Format} is %q; use parquet, csv or jsonl", j.Format)
	case j.Compression != "" && j.Format != sink.Parquet:
		return errs.Invalid("{ExportDirOptions.Compression} applies only to Parquet")
	case j.Compression != "" && !slices.Contains(codecs, j.Compression):
		return errs.Invalid("{ExportDirOptions.Compression} is %q; use zstd, snappy, gzip or none", j.Compression)
	case j.MaxRowsPerFile < 0 || j.FileSize < 0:
		return errs.Invalid("{ExportDirOptions.MaxRowsPerFile} and {ExportDirOptions.FileSize} must not be negative")
	case j.Append && j.Overwrite || j.OverwritePartitions && (j.Append || j.Overwrite):
		return errs.Invalid("choose only one of {ExportDirOptions.Append}, {ExportDirOptions.Overwrite} and {ExportDirOptions.OverwritePartitions}")
	case j.OverwritePartitions && strings.TrimSpace(j.PartitionBy) == "":
		return errs.Invalid("{ExportDirOptions.OverwritePartitions} needs {ExportDirOptions.PartitionBy}; {ExportDirOptions.Overwrite} replaces all files")
	}
	return nil
}

// attempt exports the rows in the types that the source is known to have so far.
func (j *Job) attempt(ctx context.Context, from origin) (Result, error) {
	q, err := from.bind(ctx)
	if err != nil {
		return Result{}, err
	}
	l, err := j.newLayout(q.Output)
	if err != nil {
		return Result{}, from.doubt(err)
	}
	t, err := j.newTarget(l)
	if err != nil {
		return Result{}, err
	}
	defer t.close(ctx)
	if err := from.checkApart(ctx, t); err != nil {
		return Result{}, err
	}
	if err := t.list(ctx); err != nil {
		return Result{}, err
	}
	if err := t.findAdopted(ctx); err != nil {
		return Result{}, err
	}
	rows, err := t.fill(ctx, from, q)
	switch {
	case err != nil:
		return Result{}, err
	case rows != t.result.Rows:
		return Result{}, fmt.Errorf("%d rows were written for the %d of %s", t.result.Rows, rows, j.Source)
	case rows > 0 || j.Append || j.OverwritePartitions:
	case t.occupied && !j.AllowEmpty:
		return Result{}, errs.Invalid("there are no rows to export, so the overwrite would empty %s; pass {ExportDirOptions.AllowEmpty} if it should", j.Dir)
	case !l.partitioned():
		err = t.writeEmpty(ctx)
	}
	if err == nil {
		err = t.checkAdoptedStay(ctx)
	}
	if err == nil {
		err = t.publish(ctx)
	}
	return t.result, err
}

// fill stages the files, and returns the number of rows that the source gave.
func (t *target) fill(ctx context.Context, from origin, q *scan.Query) (rows int64, err error) {
	t.begun = true
	if t.Format == sink.Parquet {
		if whole, err := from.wholeFiles(ctx, q, t.layout); err != nil {
			return 0, err
		} else if whole != nil {
			from.close()
			return t.mergeFiles(ctx, whole)
		}
	}
	batches := seq.Map(from.batches(ctx, q), func(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		rows += batch.NumRows()
		return batch, nil
	})
	err = t.writeRows(ctx, batches)
	return rows, err
}
