package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/inspect"
	"github.com/nilas-io/nilas/internal/job/cleanup"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
)

// What can become of a table in a pass.
const (
	Healthy    = "healthy"
	Maintained = "maintained"
	Skipped    = "skipped"
	Deferred   = "deferred"
	Failed     = "failed"
)

// Outcome is what a pass did to a table, or in a dry run would do.
type Outcome struct {
	Table, Status string
	// Why explains a status other than Maintained and Failed, or says what a maintained table still waits for.
	Why string
	Err error
	// Health is from after the steps, if the table could be read then. It is nil if it was never inspected.
	Health *inspect.Health
	// Steps names those that changed something.
	Steps []string

	SnapshotID               *int64
	FilesAdded, FilesRemoved int64
	BytesRewritten           int64
	ManifestsMerged          int
	SnapshotsExpired         int
	// FilesDeleted counts what expire and orphans removed from storage.
	FilesDeleted int64
	Restarts     int
	// DeleteFilesAdded and DeleteFilesCompacted are the parts of FilesAdded and FilesRemoved that took no rewrite of data.
	DeleteFilesAdded, DeleteFilesCompacted int64

	Meter  *store.Meter
	Budget *budget.Budget
	// Elapsed leaves out the time spent on other tables.
	Elapsed time.Duration
}

// visit is a table's part of a pass.
type visit struct {
	Outcome
	pass *pass
	// ctx carries the meter from the survey to the work.
	ctx context.Context
	// table is held only during an attempt.
	table       *catalog.Table
	collectable bool
}

func (p *pass) begin(ctx context.Context, name string) *visit {
	v := &visit{Outcome: Outcome{Table: name, Steps: []string{}, Budget: p.NewBudget()}, pass: p}
	v.ctx, v.Meter = store.Measure(ctx)
	return v
}

// attempt loads the table and runs one phase on it. Whatever goes wrong stays with the table.
func (v *visit) attempt(phase func() error) {
	start := time.Now()
	err := errs.Catch(func() error { return v.loadAndRun(phase) })
	v.table, v.Elapsed = nil, v.Elapsed+time.Since(start)
	switch {
	case err == nil:
	case errors.Is(err, errLate):
		v.Status, v.Why = Deferred, err.Error()
	case v.ctx.Err() != nil && !errors.Is(err, errs.ErrCommitUnknown):
		v.Status, v.Why = Deferred, "the pass was interrupted"
	default:
		v.Status, v.Err = Failed, err
	}
}

var errLate = errors.New("the time was up")

func (v *visit) loadAndRun(phase func() error) (err error) {
	if v.pass.late() {
		return errLate
	}
	v.table, err = v.pass.Catalog.Load(v.ctx, v.Table)
	if errors.Is(err, errs.ErrNotFound) && len(v.pass.Tables) == 0 {
		v.Status, v.Why = Skipped, "it has been dropped"
		return nil
	} else if err != nil {
		return err
	}
	if enabled, err := props.MaintainEnabled(v.table.Metadata.Properties()); err != nil {
		return err
	} else if !enabled {
		v.Status, v.Why = Skipped, props.MaintainKey+" is false"
		return nil
	}
	whole := v.Budget
	v.Budget = v.table.Metadata.Beside(whole)
	defer func() {
		if v.Budget != whole {
			v.Budget.Close()
			v.Budget = whole
		}
	}()
	v.collectable = inspect.Collectable(v.ctx, v.table)
	return phase()
}

// survey leaves the status empty if there is work to do.
func (v *visit) survey() error {
	if err := v.inspect(); err != nil {
		return err
	}
	if !slices.ContainsFunc(steps, v.due) {
		v.conclude()
	}
	return nil
}

func (v *visit) inspect() error {
	return v.afresh(func() error {
		h, err := inspect.Inspect(v.ctx, v.table, inspect.Options{Budget: v.Budget, Tiered: true})
		if err == nil {
			v.Health = h
		}
		return err
	})
}

// afresh runs do. If that fails and another process has expired snapshots meanwhile, the missing files are no sign of
// damage, so it runs do again on the table's latest version.
func (v *visit) afresh(do func() error) error {
	const attempts = 4
	for attempt := 1; ; attempt++ {
		before := v.table
		err := do()
		missed := errors.Is(err, manifest.ErrMissing) || errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrConflict)
		if !missed || attempt == attempts || v.stops(err) || v.pass.late() {
			return err
		}
		latest, failed := before.Refresh(v.ctx)
		if failed != nil || !latest.ExpiredSince(before) {
			return err
		}
		v.table = latest
	}
}

func (v *visit) allowed(s step) bool {
	return !slices.Contains(v.pass.Skip, s.name) && (v.collectable || !s.deletes) && (s.topic != "" || v.pass.DeleteOrphans)
}

func (v *visit) due(s step) bool {
	return v.allowed(s) && (s.topic == "" || inspect.Due(v.Health, s.topic))
}

// backlog ranks tables. A snapshot counts for less than a file or manifest, since it slows no query.
func (v *visit) backlog() int {
	const snapshotsPerFile = 10
	h := v.Health
	return h.FilesToCompact + h.DeleteFilesToCompact + h.ManifestsToMerge + h.SnapshotsToExpire/snapshotsPerFile
}

// work runs the steps. Each looks at the table as the one before left it.
func (v *visit) work() error {
	var failures []error
	for _, s := range steps {
		if !v.due(s) && (len(v.Steps) == 0 || !v.allowed(s)) {
			continue
		}
		if v.pass.late() {
			failures = append(failures, errLate)
			break
		}
		err := v.afresh(func() error {
			changed, err := s.run(v)
			if changed && !slices.Contains(v.Steps, s.name) {
				v.Steps = append(v.Steps, s.name)
			}
			return err
		})
		if errors.Is(err, errLate) {
			failures = append(failures, err)
			break
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
			// Any other failure may mean damage, and then old snapshots and files are the way back.
			harmless := errors.Is(err, errs.ErrConflict) || errors.Is(err, errors.ErrUnsupported) || needsRoom(err)
			if errors.Is(err, errs.ErrCommitUnknown) || !harmless {
				break
			}
		}
	}
	if len(v.Steps) > 0 && !v.pass.DryRun {
		if err := v.inspect(); err != nil && v.ctx.Err() == nil {
			v.pass.Warn(fmt.Sprintf("%s could not be inspected after its maintenance: %v", v.Table, err))
		}
	}
	if len(failures) > 1 && errors.Is(failures[len(failures)-1], errLate) {
		failures = failures[:len(failures)-1]
	}
	v.conclude()
	return errors.Join(failures...)
}

// needsRoom reports whether an error is one that an expiry may cure.
func needsRoom(err error) bool {
	return errors.Is(err, metadata.ErrHistoryFull) || cleanup.DiskFull(err)
}

func (v *visit) conclude() {
	for _, f := range v.Health.Findings {
		if f.Topic == inspect.TopicHistory {
			v.pass.Warn(v.Table + ": " + f.Text)
		}
	}
	var waiting string
	if h := v.Health; len(h.AwaitedBranches) > 0 && h.FilesToCompact+h.DeleteFilesToCompact+h.ManifestsToMerge > 0 {
		waiting = "its compaction waits for " + inspect.DescribeAwaited(h.AwaitedBranches)
	}
	switch left := slices.ContainsFunc(steps, func(s step) bool { return inspect.Due(v.Health, s.topic) && !v.allowed(s) }); {
	case len(v.Steps) > 0:
		v.Status, v.Why = Maintained, waiting
	case waiting != "":
		v.Status, v.Why = Skipped, waiting
	case v.Health.UnfinishedBackfills > 0 && v.Health.FilesToCompact > 0:
		v.Status, v.Why = Skipped, "its compaction waits for an unfinished backfill"
	case left:
		v.Status, v.Why = Skipped, "it needs only steps that are skipped"
	default:
		v.Status, v.Why = Healthy, "it is healthy"
	}
}
