package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/partstats"
	"github.com/nilas-io/nilas/internal/store"
)

// Expiry drops old snapshots and deletes the files that only they used.
//
// It reads first, so that a table whose kept snapshots are damaged does not lose those that could repair it. It then
// commits, and keeps whatever the committed version reaches, which covers all that other writers did meanwhile.
type Expiry struct {
	Table *catalog.Table
	Retention
	// DeleteFirst allows deleting the files before the commit, if a full disk leaves no other way.
	DeleteFirst bool
	// DropStatistics removes the statistics of the kept snapshots too, even if no snapshot expires.
	DropStatistics bool
	DryRun         bool

	Budget *budget.Budget
	// Progress may be nil.
	Progress func(stage string, done, total int64)
	Warn     func(message string)
}

// Expired is what an expiry did, or in a dry run would do.
type Expired struct {
	// Table is the latest version that the expiry saw.
	Table *catalog.Table
	Choice
	Tally
}

// expiry is one run of an Expiry.
type expiry struct {
	*Expiry
	Choice
	Tally
	latest *catalog.Table
	now    time.Time
	guard  *catalog.Guard
	ledger *ledger
	// unswept are the entries of the table's note that this run deals with, and planned those that its plan found.
	unswept, planned []string
	// damage is why the files of the expired snapshots cannot be told.
	damage error
	refs   refCheck
	status status
}

// Run expires. After an error that matches errs.ErrPartlyDone, the result says what was committed.
func (j *Expiry) Run(ctx context.Context) (Expired, error) { return j.run(ctx, longestSilence) }

func (j *Expiry) run(ctx context.Context, silence time.Duration) (Expired, error) {
	ctx, meter := store.Measure(ctx)
	e := &expiry{Expiry: j, now: time.Now(), status: status{Expiry: j, meter: meter, silence: silence, spoke: time.Now()}}
	defer func() {
		if e.ledger != nil {
			e.ledger.close()
		}
	}()
	if err := cmp.Or(j.Table.Writable(), j.Table.Deletable(ctx)); err != nil {
		return Expired{}, err
	}
	current, err := reread(ctx, j.Table, func(t *catalog.Table) error { return e.plan(ctx, t) })
	if err != nil {
		return Expired{}, err
	}
	base := current
	if j.DryRun {
		current, err = e.pretend(ctx, current)
	} else {
		base, current, err = e.commit(ctx, current)
	}
	if errors.Is(err, errs.ErrPartlyDone) {
		return Expired{Table: base, Tally: e.Tally}, err
	} else if err != nil {
		return Expired{}, err
	}
	e.latest = current
	if j.DryRun {
		e.latest = base
	}
	if err := e.sweep(ctx, current); err != nil && j.DryRun {
		return Expired{}, err
	} else if err != nil {
		return Expired{e.latest, e.Choice, e.Tally}, errs.Mark(errs.ErrPartlyDone, "the snapshots of %s have expired, but files of theirs are left: %w", current.Name, err)
	}
	return Expired{e.latest, e.Choice, e.Tally}, nil
}

// reread runs read on the table's current version, and again if metadata went missing because another process expired it.
func reread(ctx context.Context, t *catalog.Table, read func(*catalog.Table) error) (*catalog.Table, error) {
	const attempts = 4
	var failed error
	for range attempts {
		current, err := t.RefreshSame(ctx)
		if err != nil {
			return nil, err
		} else if failed != nil && current.MetadataFile == t.MetadataFile {
			break
		}
		if t, failed = current, read(current); !errors.Is(failed, manifest.ErrMissing) {
			break
		}
	}
	return t, failed
}

func (e *expiry) choose(t *catalog.Table) (Choice, error) {
	if err := t.Collectable(); err != nil {
		return Choice{}, fmt.Errorf("nothing was changed: %w", err)
	}
	c, err := e.Choose(t.Metadata, e.now)
	if err != nil {
		return c, fmt.Errorf("table %s: %w", t.Name, err)
	}
	return c, nil
}

// releases reports whether the commit frees any files of a table.
func (e *expiry) releases(t *catalog.Table) bool {
	return len(e.Expired) > 0 || e.DropStatistics && len(t.Metadata.DropStatistics()) > 0
}

// plan chooses the snapshots and fills the ledger. It leaves that nil if no file can be deleted.
func (e *expiry) plan(ctx context.Context, t *catalog.Table) (err error) {
	if e.ledger != nil {
		e.ledger.close()
	}
	e.ledger, e.damage, e.unswept = nil, nil, unswept(t.Metadata)
	e.planned, e.refs = e.unswept, refCheck{budget: e.Budget}
	if e.Choice, err = e.choose(t); err != nil || !e.releases(t) && len(e.unswept) == 0 {
		return err
	}
	if len(e.Expired) > 0 && !e.DryRun && !e.DropStatistics {
		// Partition statistics are renewed before their snapshots go, in case another engine's rewrite has outdated
		// them. The expiry's commit catches up with this commit as it does with any other writer's.
		partstats.Renew(ctx, t, e.Budget, e.Warn)
	}
	if e.guard, err = t.Guard(ctx, e.Budget); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	e.ledger = newLedger(e.Budget, t.Owner())
	read, all := 0, t.Metadata.SnapshotCount()
	e.ledger.listed = func() {
		read++
		e.status.report("reading", "it has read the manifest lists of %d of %d snapshots", read, max(read, all))
	}
	if err = e.ledger.keep(ctx, t, e.Kept); err == nil {
		err = e.ledger.release(ctx, t, e.Expired, e.tolerate)
	}
	for _, note := range e.unswept {
		if err == nil {
			err = e.releaseUnswept(ctx, t, note)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot expire the snapshots of %s, so nothing was changed: %w", t.Name, err)
	}
	return nil
}

// tolerate lets a damaged snapshot expire, which is how a table gets rid of it. A missing file is not counted as
// damage: an earlier or a concurrent expiry has deleted it, after the files that it led to.
func (e *expiry) tolerate(_ string, err error) error {
	if !errors.Is(err, manifest.ErrMissing) {
		e.damage = err
	}
	return nil
}

// updates drops what has been chosen.
func (e *expiry) updates(ctx context.Context, t *catalog.Table) ([]metadata.Update, error) {
	var updates []metadata.Update
	for _, name := range e.Refs {
		updates = append(updates, metadata.RemoveRef{Name: name})
	}
	if !e.releases(t) {
		return updates, nil
	} else if len(e.Expired) == 0 {
		return append(append(updates, t.Metadata.DropStatistics()...), noteUnswept(t)), nil
	}
	ids := make([]int64, len(e.Expired))
	for i, s := range e.Expired {
		ids[i] = s.SnapshotID
	}
	// Streams' offsets and idempotency keys outlive the snapshots that carry them.
	checkpoints, err := checkpoint.ReconcileAll(ctx, t, e.Refs...)
	// The places where branches left main outlive them too, as do the statistics that later snapshots can use.
	statistics := t.Metadata.HandOnStatistics(ids)
	if e.DropStatistics {
		statistics = t.Metadata.DropStatistics()
	}
	updates = slices.Concat(updates, checkpoints, t.Metadata.NoteForks(), statistics)
	return append(updates, metadata.RemoveSnapshots{IDs: ids}, noteUnswept(t)), err
}

// pretend returns the version that a commit would make.
func (e *expiry) pretend(ctx context.Context, t *catalog.Table) (*catalog.Table, error) {
	updates, err := e.updates(ctx, t)
	if err != nil || len(updates) == 0 {
		return t, err
	}
	next := *t
	next.Metadata, err = t.Metadata.Apply(updates, "")
	return &next, err
}

// commit drops those of the planned snapshots that the table's current version can still do without.
func (e *expiry) commit(ctx context.Context, planned *catalog.Table) (base, next *catalog.Table, err error) {
	if !e.releases(planned) && len(e.Refs) == 0 {
		return planned, planned, nil
	}
	attempt, chosen := 0, planned.Metadata
	plan := func(t *catalog.Table) ([]metadata.Update, error) {
		attempt++
		e.status.report("committing", "it is at attempt %d to commit, between the commits of other writers", attempt)
		if base = t; !onlyGrew(chosen, t.Metadata) {
			if err := e.chooseAgain(t); err != nil {
				return nil, err
			}
		} else {
			e.Kept = append(e.Kept, t.Metadata.SnapshotsFrom(chosen.SnapshotCount())...)
		}
		chosen = t.Metadata
		return e.updates(ctx, t)
	}
	base = planned
	try := func() (err error) {
		next, err = commit.Metadata(ctx, base, plan)
		return err
	}
	if err = e.commitWithRoom(ctx, func() *catalog.Table { return base }, try); DiskFull(err) {
		err = e.commitAfterDeleting(ctx, base, err, try)
	}
	if err == nil && e.releases(base) {
		e.unswept = append(e.unswept, noteOf(base))
	}
	return base, next, err
}

// chooseAgain chooses among the snapshots that were to expire so far, since only their files are in the ledger.
func (e *expiry) chooseAgain(t *catalog.Table) (err error) {
	read := make(map[int64]bool, len(e.Expired))
	for _, s := range e.Expired {
		read[s.SnapshotID] = true
	}
	e.Choice, err = e.choose(t)
	e.Expired = slices.DeleteFunc(e.Expired, func(s metadata.Snapshot) bool {
		if !read[s.SnapshotID] {
			e.Kept = append(e.Kept, s)
		}
		return !read[s.SnapshotID]
	})
	return err
}

// sweep deletes what the committed version does not reach.
func (e *expiry) sweep(ctx context.Context, current *catalog.Table) (err error) {
	files := store.DryRunIf(e.DryRun, current.Store)
	if e.ledger != nil {
		if err := e.checkNewNotes(ctx, current); err != nil {
			return err
		}
		switch {
		case e.refs.lost != nil:
		case e.refs.untraced:
			e.Warn("no file of the expired snapshots is deleted, because the metadata log no longer shows whether the catalog dropped a new branch or tag with them; 'nilas orphans' finds them")
		case e.damage != nil:
			e.Warn(fmt.Sprintf("no file of the expired snapshots is deleted, because one of them is unreadable; 'nilas orphans' finds them: %v", e.damage))
		default:
			if err := e.deleteReleased(ctx, current, files); err != nil {
				return fmt.Errorf("%w; run it again to delete them", err)
			}
		}
		if !e.DryRun {
			err := e.commitWithRoom(ctx, func() *catalog.Table { return current }, func() error {
				cleared, err := clearUnswept(ctx, current, e.unswept, e.refs.lost != nil)
				current = cmp.Or(cleared, current)
				return err
			})
			if err != nil {
				return errors.Join(e.refs.lost, err)
			}
			e.latest = current
		}
		if e.refs.lost != nil {
			return fmt.Errorf("%w; gc.enabled=false now protects those files: copy the rows out before you set it to true again", e.refs.lost)
		}
	}
	n, err := e.deleteOldMetadata(ctx, current, files)
	e.Files += n
	return err
}

func (e *expiry) deleteReleased(ctx context.Context, current *catalog.Table, files store.Store) error {
	if err := e.guard.Confirm(ctx, current, time.Time{}); err != nil {
		return err
	}
	if err := e.ledger.keepAll(ctx, current); err != nil {
		return err
	}
	s := newSweep(e.Budget)
	defer s.close()
	if err := s.take(ctx, e.ledger); err != nil {
		return err
	}
	var deleted int64
	err := s.run(ctx, files, func(string, int64) {
		deleted++
		e.status.report("deleting", "it has committed, and is at file %d of the %d to delete", deleted, s.Files)
	})
	if err != nil {
		return err
	}
	e.Tally = Tally{e.Files + s.Files, e.ContentFiles + s.ContentFiles, e.Bytes + s.Bytes, e.Foreign + s.Foreign}
	return nil
}
