package load

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/ingest"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/store"
)

// errStale is matched by a conflict that running the same rows again cannot resolve.
var errStale = errors.New("the table is no longer the one that the stream has written to")

// maxReruns bounds how often a segment is run again after a conflict.
const maxReruns = 20

// Pace says when a stream commits.
type Pace source.Pace

// Check refuses a stream's pace, definition or offsets that no table could make right.
func (j *Job) Check(ctx context.Context) error {
	blank := Job{Offsets: j.Offsets, Mode: j.Mode}
	_, offsets := blank.stored(ctx)
	_, definition := j.Definition.Parse()
	return cmp.Or(j.Pace.check(), definition, offsets)
}

// check may be called on nil.
func (p *Pace) check() error {
	if p != nil && (p.Every < 0 || p.Rows < 0 || p.Every == 0 && p.Rows == 0) {
		return errs.Invalid("a stream needs a positive {StreamOptions.CommitEvery} or {StreamOptions.CommitRows}")
	}
	return nil
}

// stream commits an input as it arrives, one segment after another, and returns the sum of the commits. If it fails
// after a commit, its error matches errs.ErrPartlyDone.
func (j *Job) stream(ctx context.Context, segments iter.Seq2[*source.Source, error]) (Result, error) {
	if err := j.checkStream(ctx); err != nil {
		return Result{}, err
	}
	return j.commitSegments(ctx, segments)
}

func (j *Job) commitSegments(ctx context.Context, segments iter.Seq2[*source.Source, error]) (Result, error) {
	for segment, err := range segments {
		if err != nil {
			return j.end(err, "all that could be read")
		}
		if err := j.commitSegment(ctx, segment); err != nil {
			return j.end(err, "what comes before "+segment.Start())
		}
	}
	return j.end(nil, "")
}

// sums add up the segments of a stream.
type sums struct {
	// pending sums the segments since the last commit, and spilled is the count of spilled bytes at that commit.
	total, pending Result
	spilled        int64
}

func (j *Job) commitSegment(ctx context.Context, segment *source.Source) error {
	measured, meter := store.Measure(ctx)
	start, s := time.Now(), &j.sums
	res, err := j.runSegment(measured, segment)
	if err != nil {
		return err
	}
	s.total.add(res)
	if s.pending.add(res); res.Commits > 0 {
		s.pending.NothingToDo = ""
		j.Committed(s.pending, Cost{Time: time.Since(start), IO: meter.Counts(), Spilled: j.Budget.Spilled() - s.spilled})
		s.pending, s.spilled = Result{}, j.Budget.Spilled()
	}
	return nil
}

// checkStream refuses, before any input is read, a stream that could not succeed. From here on the job gives each
// warning once, and adds to its file of rejects.
func (j *Job) checkStream(ctx context.Context) error {
	switch {
	case j.Mode.overwrites():
		return errs.Invalid("an overwrite is one commit, and so cannot be a stream")
	case j.IdempotencyKey != "":
		return errs.Invalid("an idempotency key stands for one commit; a stream is made safe to repeat by an offset column")
	}
	warn, warned := j.Warn, map[string]bool{}
	j.Rejects.Extend()
	j.Warn = func(text string) {
		if !warned[text] {
			warned[text] = true
			warn(text)
		}
	}
	d, state, err := j.begin(ctx)
	if err != nil {
		return err
	}
	if j.Mode == Append && d.Key != "" {
		return errs.Invalid("a stream appends, and so could repeat the key (%s): to change rows by key, use 'nilas upsert'; "+
			"to append, leave {Definition.Key} out", d.Key)
	}
	if j.topics != nil {
		j.topics.open(j.Table, state, j.Offsets.Column == "")
	}
	_, err = j.newSieve(state)
	return err
}

// Total returns the sum of a stream's segments so far.
func (j *Job) Total() Result {
	total := j.sums.total
	if total.Commits > 0 {
		total.NothingToDo = ""
	} else if total.Skipped > 0 && total.Records == 0 {
		total.NothingToDo = replayed(total.Skipped)
	}
	return total
}

// end completes a stream's total. held says how much of the input the commits before a failure hold.
func (j *Job) end(err error, held string) (Result, error) {
	total := j.Total()
	if err != nil {
		total.NothingToDo = ""
	}
	return total, j.AfterPreparing(j.AfterCommits(err, total.Commits, held))
}

// AfterCommits returns the error, if any, of a stream that has made so many commits. held says what those hold.
func (j *Job) AfterCommits(err error, commits int64, held string) error {
	if err == nil || commits == 0 || j.DryRun {
		return err
	}
	if errors.Is(err, errs.ErrConflict) {
		err = errors.New(err.Error()) // ErrConflict would promise that the call changed nothing.
	}
	return errs.Mark(errs.ErrPartlyDone, "%w; the earlier commits of the stream (%d) stand, and hold %s", commit.OfLaterStep(err), commits, held)
}

// runSegment loads one segment, which can be read again. It starts from the table as it then is, and again after a
// conflict, so a stream follows an alteration, and two writers of one stream skip each other's rows.
func (j *Job) runSegment(ctx context.Context, segment *source.Source) (res Result, err error) {
	in := input.Files(segment, j.Progress)
	j.messages = segment.Messages()
	defer func() { j.messages = nil }()
	for range maxReruns {
		if err := j.reload(ctx); err != nil {
			return Result{}, err
		}
		if res, err = j.run(ctx, in); !errors.Is(err, errs.ErrConflict) || errors.Is(err, errStale) {
			break
		}
	}
	if err != nil {
		return Result{}, err
	}
	if j.Rejects.tentative = 0; res.NothingToDo == "" {
		res.Commits = 1
	}
	if j.Table != nil {
		// The table has agreed with the definition, and may be altered from now on.
		kept := ingest.Definition{}
		if j.EvolveSchema {
			kept.Schema = j.Definition.Schema
		}
		j.Definition = kept
	}
	return res, nil
}

func (j *Job) reload(ctx context.Context) (err error) {
	var current *catalog.Table
	if j.Table != nil {
		j.uuid = j.Table.Metadata.TableUUID()
		current, err = j.Table.Refresh(ctx)
	} else if current, err = j.Catalog.Load(ctx, j.Name); err == nil {
		current = current.OnBranch(j.Branch)
	} else if j.uuid == uuid.Nil && errors.Is(err, errs.ErrNotFound) {
		return nil
	}
	switch {
	case err != nil:
		return err
	case j.uuid != uuid.Nil && current.Metadata.TableUUID() != j.uuid:
		return errs.Mark(errs.ErrConflict, "table %s was dropped and created again: start the stream again", j.Name)
	}
	j.Table = current
	return nil
}

// shelve lets go of the table's metadata until the next reload, since a replication could not hold the metadata of all
// its tables in memory.
func (j *Job) shelve() {
	if j.Table != nil {
		j.uuid, j.Table = j.Table.Metadata.TableUUID(), nil
	}
}
