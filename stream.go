package nilas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/rows/source"
)

// StreamOptions make an append or an upsert commit as its input arrives, and last at the input's end. The call's
// report then sums all commits. If it fails after one, its error matches ErrPartlyDone.
type StreamOptions struct {
	// CommitEvery is how long the first record of a commit waits for others, whether or not any come. Without it,
	// two seconds without input start a commit.
	CommitEvery time.Duration
	// CommitRows is how many records of the input start a commit. One of the two must be set.
	CommitRows int64
	// Stop, once closed, ends the stream with a commit of what has arrived. Cancelling the context ends it without.
	// Either way the call may return while a read of its input is waiting, and then drops what that read brings.
	Stop <-chan struct{}
	// Committed hears of each commit, on the caller's goroutine.
	Committed func(StreamCommit)
}

// StreamCommit is the report of one commit of a stream. It includes the records since the commit before that needed
// none, such as replayed ones. Records and keys are counted only by an upsert.
type StreamCommit UpsertReport

// StreamInfo is how far a table holds a stream.
type StreamInfo struct {
	// OffsetColumn and OffsetBy identify the stream, as in WriteOptions.
	OffsetColumn string   `json:"offset_column"`
	OffsetBy     []string `json:"offset_by"`
	// Offsets has the highest offset of each partition. That is named by its values of OffsetBy, joined by "/", in
	// which "%" and "/" are written as %25 and %2F. Without OffsetBy the name is empty.
	Offsets map[string]int64 `json:"offsets"`
}

// Offsets returns the offsets of the streams that have been written to the table. A stream resumes after them.
func (t *Table) Offsets(ctx context.Context) ([]StreamInfo, error) {
	state, err := checkpoint.Read(ctx, t.current())
	if err != nil {
		return nil, err
	}
	var all []StreamInfo
	for _, o := range state.Streams {
		all = append(all, StreamInfo{OffsetColumn: o.Column, OffsetBy: append([]string{}, o.By...), Offsets: o.Highest})
	}
	return all, nil
}

func (o *StreamOptions) check(job *ingest.Job) error {
	switch {
	case o == nil:
		return nil
	case o.CommitEvery < 0 || o.CommitRows < 0 || o.CommitEvery == 0 && o.CommitRows == 0:
		return errs.Invalid("a stream needs a positive CommitEvery or CommitRows")
	case job.Mode != ingest.Append:
		return errs.Invalid("an overwrite is one commit, and so cannot be a stream")
	case job.IdempotencyKey != "":
		return errs.Invalid("an idempotency key stands for one commit; a stream is made safe to repeat by an offset column")
	}
	return nil
}

func (o *StreamOptions) pace() source.Pace {
	return source.Pace{Every: o.CommitEvery, Rows: o.CommitRows, Stop: o.Stop}
}

// stream runs a job for each segment of its input. A quarter of the budget cuts them, and a quarter reads them.
type stream struct {
	*call
	*StreamOptions
	job *ingest.Job
	// upserter is nil for an append.
	upserter *upserter
	// advanced, if set, hears of the table's new versions.
	advanced func(*catalog.Table)

	// total is all segments so far, and pending those since the last commit.
	total, pending UpsertReport
}

func (s *stream) run(ctx context.Context, segments iter.Seq2[*source.Source, error]) (IngestReport, error) {
	job, warned := s.job, map[string]bool{}
	s.total.ColumnsAdded = []string{}
	job.Budget, job.Rejects.Extend = s.budget.Share(s.budget.Limit()/2), true
	job.Warn = func(text string) {
		if !warned[text] {
			warned[text] = true
			s.cat.warn(text)
		}
	}
	if err := job.Check(ctx); err != nil {
		return IngestReport{}, err
	}
	for segment, err := range segments {
		if err != nil {
			return s.end(err, "all that could be read")
		}
		if err := s.commit(ctx, segment); err != nil {
			return s.end(err, "what comes before "+segment.Start())
		}
	}
	return s.end(nil, "")
}

func (s *stream) commit(ctx context.Context, segment *source.Source) error {
	ctx, step := s.cat.begin(ctx, s.table)
	step.budget = s.budget
	spilled := s.total.IO.BytesSpilled
	s.upserter.attach(s.job)
	s.job.Input = ingest.Files(segment, s.progress)
	written, version, err := step.runIngest(ctx, s.job, s.job.RunSegment)
	if err != nil {
		return err
	}
	if s.advanced != nil {
		s.advanced(version)
	}
	rep := UpsertReport{IngestReport: written}
	if s.upserter != nil {
		rep, _ = s.upserter.report(written, nil)
	}
	s.total.add(&rep)
	if s.pending.add(&rep); rep.NothingToDo != "" {
		return nil
	}
	s.total.Commits++
	s.pending.NothingToDo = ""
	s.pending.Commits, s.pending.Table, s.pending.DryRun, s.pending.Seconds, s.pending.IO = 1, rep.Table, rep.DryRun, rep.Seconds, rep.IO
	s.pending.IO.BytesSpilled, s.total.IO.BytesSpilled = rep.IO.BytesSpilled-spilled, rep.IO.BytesSpilled
	if s.Committed != nil {
		s.Committed(StreamCommit(s.pending))
	}
	s.pending = UpsertReport{}
	return nil
}

// add takes in the report of a later segment.
func (r *UpsertReport) add(o *UpsertReport) {
	if r.NothingToDo == "" || o.Records > 0 || r.Records == 0 && o.RowsRejected > 0 {
		r.NothingToDo = o.NothingToDo // the most telling reason
	}
	r.SnapshotID = cmp.Or(o.SnapshotID, r.SnapshotID)
	if o.Created && !r.Created {
		r.Created, r.Definition = true, o.Definition
	}
	r.ColumnsAdded, r.Offsets = append(append([]string{}, r.ColumnsAdded...), o.ColumnsAdded...), o.Offsets
	for to, n := range map[*int64]int64{
		&r.RowsAdded: o.RowsAdded, &r.RowsRemoved: o.RowsRemoved, &r.FilesAdded: o.FilesAdded, &r.FilesRemoved: o.FilesRemoved,
		&r.RowsRejected: o.RowsRejected, &r.RowsSkipped: o.RowsSkipped, &r.Records: o.Records,
		&r.KeysInserted: o.KeysInserted, &r.KeysUpdated: o.KeysUpdated, &r.KeysDeleted: o.KeysDeleted, &r.KeysUnchanged: o.KeysUnchanged,
	} {
		*to += n
	}
}

// end completes the total. committed says how much of the input the commits before a failure hold.
func (s *stream) end(err error, committed string) (IngestReport, error) {
	whole, t := s.report(), &s.total
	t.Table, t.DryRun, t.Seconds, t.IO = whole.Table, s.job.DryRun, whole.Seconds, whole.IO
	if t.Commits > 0 || err != nil {
		t.NothingToDo = ""
	} else if t.RowsSkipped > 0 && t.Records == 0 {
		t.NothingToDo = ingest.Replayed(t.RowsSkipped)
	}
	if s.upserter != nil {
		s.upserter.streamed = t
	}
	if err == nil || t.Commits == 0 || t.DryRun {
		return t.IngestReport, err
	}
	if errors.Is(err, ErrConflict) {
		err = fmt.Errorf("%s", err.Error()) // ErrConflict would promise that the call changed nothing
	}
	return t.IngestReport, errs.Mark(ErrPartlyDone, "%w; the earlier commits of the stream (%d) stand, and hold %s", err, t.Commits, committed)
}
