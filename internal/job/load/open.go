package load

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/kafka"
	"github.com/nilas-io/nilas/internal/store"
)

// Sources loads what users name as sources into the table Name. A missing table is created if create is set.
func (j *Job) Sources(ctx context.Context, opener input.Opener, names []string, create bool) (_ Result, err error) {
	if err := j.Pace.check(); err != nil {
		return Result{}, err
	}
	if err := j.loadTable(ctx, create); err != nil {
		return Result{}, err
	}
	version := j.Definition.FormatVersion
	if j.Table != nil {
		version, j.Budget = j.Table.Metadata.Version(), j.Table.Metadata.Beside(j.Budget)
	}
	opener.ByValue = append(j.Definition.ColumnNames(), opener.ByValue...)
	if slices.ContainsFunc(names, kafka.IsURL) {
		opener.Nanoseconds = version >= 3
		return j.fromKafka(ctx, opener.Config, names)
	}
	in, err := opener.Open(ctx, j.Budget, version, names...)
	if err != nil {
		return Result{}, err
	}
	defer in.Close()
	if err := j.Rejects.Spare(in.Source); err != nil {
		return Result{}, err
	}
	if err := j.suit(in.HasEvents()); err != nil {
		return Result{}, err
	}
	switch {
	case j.Pace == nil:
		defer j.divide(in.Budget)()
		res, err := j.run(ctx, in.Input)
		return res, j.AfterPreparing(err)
	case in.Source == nil:
		return Result{}, errs.Invalid("a table cannot be the source of a stream: load it in one commit, or pipe 'nilas scan' in")
	}
	// One part cuts the segments, and another of the same size reads them.
	defer j.divide(j.Budget.Split(in.Budget.Limit()))()
	return j.stream(ctx, in.Source.Cut(ctx, source.Pace(*j.Pace), j.reading))
}

// loadTable sets Table, which stays nil if the table is missing and may be created.
func (j *Job) loadTable(ctx context.Context, create bool) (err error) {
	if j.Table, err = j.Catalog.Load(ctx, j.Name); err == nil {
		j.Table = j.Table.OnBranch(j.Branch)
	} else if create && errors.Is(err, errs.ErrNotFound) {
		return nil
	}
	return err
}

// Spare refuses a file of rejects that is one of the input's. src may be nil.
func (r Rejects) Spare(src *source.Source) error {
	if src == nil {
		return nil
	}
	name, _ := store.LocalPath(r.Path)
	target, _ := os.Stat(name)
	for _, file := range src.List() {
		same := file.Path == r.Path
		if local, _ := store.LocalPath(file.Path); target != nil {
			info, _ := os.Stat(local)
			same = os.SameFile(info, target)
		}
		if same {
			return errs.Invalid("{IngestOptions.Rejects} %s would replace a file of the input: name another", r.Path)
		}
	}
	return nil
}

// Reader loads the batches of a reader into Table. It does not release the reader.
func (j *Job) Reader(ctx context.Context, rows array.RecordReader) (_ Result, err error) {
	if rows == nil {
		return Result{}, errs.Invalid("there is no reader to take rows from")
	}
	if err := j.Pace.check(); err != nil {
		return Result{}, err
	}
	if j.Mode == Upsert || j.IdempotencyKey != "" || j.Offsets.Column != "" {
		// What was found or skipped by an older version would only have to be looked at again.
		current, err := j.Table.RefreshSame(ctx)
		if err != nil {
			return Result{}, err
		}
		j.Table = current
	}
	batches := func(yield func(arrow.RecordBatch, error) bool) {
		for rows.Next() {
			if !yield(rows.RecordBatch(), nil) {
				return
			}
		}
		// Some of Arrow's readers report their normal end as io.EOF.
		if err := rows.Err(); err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut stream
			yield(nil, err)
		}
	}
	version := j.Table.Metadata.Version()
	if j.Pace == nil {
		defer j.divide(j.Budget.Split(j.Budget.Limit() / 8))() // for converting one batch at a time
		return j.run(ctx, input.Batches(rows.Schema(), batches, version))
	}
	config := source.Config{Budget: j.Budget.Split(j.Budget.Limit() / 4), Nanoseconds: version >= 3, Warn: j.Warn}
	defer config.Budget.Close()
	defer j.divide(j.Budget.Split(config.Budget.Limit()))()
	segments, err := source.CutBatches(ctx, config, batches, source.Pace(*j.Pace), j.reading)
	if err != nil {
		return Result{}, err
	}
	return j.stream(ctx, segments)
}
