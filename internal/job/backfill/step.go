package backfill

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/deletecarry"
	"github.com/nilas-io/nilas/internal/rows/write"
	"github.com/nilas-io/nilas/internal/schema"
)

// begin commits the new columns, so that their ids are safe before any file has them, and the run's state.
func (r *run) begin(ctx context.Context) error {
	t := r.targets
	schema.WarnOfNewTypes(t.table, r.Table.Schema(), r.Warn)
	if r.begun = true; r.DryRun || r.stored != "" {
		return nil
	}
	r.state.Columns = t.ids()
	was, stored := r.Table.Metadata, r.state.encode()
	next, err := commit.Metadata(ctx, r.Table, func(current *catalog.Table) ([]metadata.Update, error) {
		updates := []metadata.Update{metadata.SetProperties{Updates: iceberg.Properties{r.property(): stored}}}
		if len(t.added) == 0 {
			return updates, nil
		}
		added, err := commit.SetSchema(was, current, t.table)
		if len(added) > 0 && err == nil {
			err = schema.CheckPartitionNames(t.table, current.Schema(), current.Metadata.PartitionSpecs())
		}
		return append(updates, added...), err
	})
	if err != nil {
		r.begun = false
		return err
	}
	r.stored, r.result.Table, r.result.Added = stored, next, namesOf(t.added)
	_, err = r.look(ctx, next)
	return err
}

// mostTries bounds how often a step is made again because other writers changed its files. Lost races that leave
// them alone, or only delete rows of them, do not count.
const mostTries = 8

// commitStep replaces the changed files among the next of the work, and records that all of them are done. last
// tells that no more follow. It disposes of the outputs whatever happens.
func (r *run) commitStep(ctx context.Context, step []*work, last bool) (err error) {
	if r.DryRun {
		r.count(step)
		return nil
	}
	for range mostTries {
		var v *view
		if v, err = r.catchUp(ctx, step); err != nil {
			break
		}
		if err = r.tryStep(ctx, v, step, last); !errors.Is(err, errs.ErrConflict) {
			break
		}
	}
	if err != nil && !errors.Is(err, errs.ErrCommitUnknown) {
		r.discard(ctx, step...)
	}
	if err != nil || last {
		return err
	}
	_, err = r.look(ctx, r.result.Table)
	return err
}

// catchUp fits a step to the table's latest version: it gives up files that have left, and writes stale ones again.
func (r *run) catchUp(ctx context.Context, step []*work) (*view, error) {
	latest, err := r.result.Table.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	v, err := r.look(ctx, latest)
	if err != nil {
		return nil, err
	}
	for _, w := range step {
		switch now, live := v.tasks[w.File.Path]; {
		case len(w.Outputs) == 0:
		case !live:
			r.discard(ctx, w)
			w.missed.Store(true)
		case w.stale(v, now):
			r.discard(ctx, w)
			if err := r.fillInTurn(ctx, w); err != nil {
				return nil, err
			}
		}
	}
	return v, nil
}

func (r *run) tryStep(ctx context.Context, v *view, step []*work, last bool) error {
	next, err := r.advance(ctx, v, step)
	if err != nil {
		return err
	}
	var (
		change     = commit.Change{Operation: commit.Overwrite}
		rewrites   []*deletecarry.Rewrite
		unnumbered bool
	)
	for _, w := range step {
		if len(w.Outputs) == 0 {
			continue
		}
		now := v.tasks[w.File.Path].Entry
		change.Added, change.Removed = append(change.Added, w.Outputs...), append(change.Removed, now.File)
		rewrite := &deletecarry.Rewrite{Inputs: []manifest.Entry{now}, Outputs: w.Outputs}
		if w.Origin != nil {
			rewrite.Follow = w.Origin.Follow
		}
		rewrites = append(rewrites, rewrite)
		unnumbered = unnumbered || v.Metadata.Version() >= 3 && now.File.FirstRowID == nil
	}
	if len(change.Added) == 0 {
		// Files in which nothing changed are recorded as done too, so that a resumed run does not compute them again.
		if !last {
			err = r.record(ctx, metadata.SetProperties{Updates: iceberg.Properties{r.property(): next.encode()}})
			r.stored = r.result.Table.Metadata.Properties()[r.property()]
		}
		if err == nil {
			r.state = next
		}
		return err
	}
	next.Steps++
	stored := next.encode()
	change.Properties = iceberg.Properties{r.property(): stored}
	change.Summary = iceberg.Properties{runKey: next.ID, stepKey: strconv.Itoa(next.Steps), requestKey: r.request.key()}
	carrier := deletecarry.New(deletecarry.Config{All: true, Budget: r.committing})
	change.Prepare = func(ctx context.Context, current *catalog.Table, c *commit.Change) error {
		if err := r.check(current); err != nil {
			return err
		}
		if unnumbered && headOf(current) != headOf(v.Table.Table) {
			return commit.Conflict(current, "its rows were given ids")
		}
		return carrier.Prepare(ctx, current, c, rewrites)
	}
	res, err := commit.Snapshot(ctx, v.Table.Table, change)
	if carrier.Close(ctx, res, err); err != nil {
		return err
	}
	r.state, r.stored = next, stored
	r.result.Table, r.result.Snapshot = res.Table, res.Snapshot
	r.result.Steps++
	r.result.FilesAdded += res.Added.Files()
	r.result.FilesRemoved += res.Removed.Files()
	r.count(step)
	for _, w := range step {
		w.Outputs = nil // They are the table's now.
	}
	return nil
}

// advance returns the state after a step.
func (r *run) advance(ctx context.Context, v *view, step []*work) (state, error) {
	next := r.state
	next.Done, next.Pending = new(placeOf(step[len(step)-1].Entry)), next.Pending-len(step)
	if !slices.ContainsFunc(step, func(w *work) bool { return w.missed.Load() }) {
		return next, nil
	}
	dropped, err := r.dropped(ctx, v.Table.Table)
	for _, w := range step {
		if w.missed.Load() && !dropped[w.File.Path] {
			next.lose(w.File.Path)
		}
	}
	return next, err
}

// record commits a change of the run's state alone.
func (r *run) record(ctx context.Context, update metadata.Update) error {
	next, err := commit.Metadata(ctx, r.result.Table, func(current *catalog.Table) ([]metadata.Update, error) {
		if current.Metadata.Properties()[r.property()] != r.stored {
			return nil, takenOver(current)
		}
		return []metadata.Update{update}, nil
	})
	if err == nil {
		r.result.Table = next
	}
	return err
}

func (r *run) count(step []*work) {
	for _, w := range step {
		if w.Updated == 0 || w.missed.Load() {
			continue
		}
		r.result.Rows += w.Updated
		r.result.Bytes += w.File.Size
		if w.Rewritten {
			r.result.Rewritten++
		} else {
			r.result.Spliced++
		}
	}
}

// discard deletes outputs that no commit has named.
func (r *run) discard(ctx context.Context, works ...*work) {
	var files []schema.DataFile
	for _, w := range works {
		files, w.Outputs = append(files, w.Outputs...), nil
	}
	_ = write.Discard(ctx, r.Table.Store, files, nil)
}
