package maintain

import (
	"cmp"
	"errors"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/inspect"
	"github.com/nilas-io/nilas/internal/job/backfill"
	"github.com/nilas-io/nilas/internal/job/cleanup"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/partstats"
)

// step is one of the jobs that a table may need.
type step struct {
	name string
	// topic is that of the findings which call for the step. Metadata does not show orphans, so they have none.
	topic   string
	deletes bool
	// run does nothing unless that is worth it. It may report both a change and an error.
	run func(*visit) (changed bool, err error)
}

var steps = []step{
	{"compact", inspect.TopicFiles, false, (*visit).compact},
	// The deletes come second, so that none is converted for a file that is rewritten anyway.
	{"compact", inspect.TopicDeletes, false, (*visit).compactDeletes},
	{"rewrite-manifests", inspect.TopicManifests, false, (*visit).rewriteManifests},
	{"expire", inspect.TopicSnapshots, true, (*visit).expire},
	{"orphans", "", true, (*visit).orphans},
}

// partBytes is about how much is compacted for one commit, and so between two looks at the clock.
const partBytes = 4 << 30

func (v *visit) compact() (changed bool, err error) {
	if len(backfill.Unfinished(v.table)) > 0 || v.awaitsBranch() { // either may have begun since the survey
		return false, nil
	}
	plan, err := compact.NewPlan(v.ctx, v.table, compact.Options{Budget: v.Budget, Tiered: true})
	if err != nil {
		return false, err
	}
	defer plan.Close()
	if v.pass.DryRun {
		for _, g := range plan.Groups {
			v.FilesAdded, v.FilesRemoved, v.BytesRewritten = v.FilesAdded+g.Outputs, v.FilesRemoved+int64(g.Inputs), v.BytesRewritten+g.Bytes
		}
		return len(plan.Groups) > 0, nil
	}
	if changed, err = v.runParts(plan); changed && err == nil && plan.GivesRowIDs() { // only its first part has run
		_, err = v.compact()
	}
	v.renewStatistics(changed)
	return changed, err
}

// renewStatistics follows a compaction, which may have committed nothing.
func (v *visit) renewStatistics(committed bool) {
	if committed {
		v.table = partstats.Renew(v.ctx, v.table, v.Budget, v.pass.Warn)
	}
}

func (v *visit) compactDeletes() (changed bool, err error) {
	if v.awaitsBranch() {
		return false, nil
	}
	plan, err := compact.PlanDeletes(v.ctx, v.table, compact.Options{Budget: v.Budget, Tiered: true})
	switch {
	case errors.Is(err, errors.ErrUnsupported): // Compaction deals with the deletes of such a table.
		return false, nil
	case err != nil:
		return false, err
	case v.pass.DryRun:
		v.countDeletes(int64(plan.DataFiles), int64(plan.DeleteFiles))
		return plan.DeleteFiles > 0, nil
	}
	out, err := plan.Run(v.ctx, v.Budget, func(done, total int64) { v.pass.Progress(v.Table, done, total) })
	for _, c := range out.Commits {
		v.table, v.SnapshotID, changed = c.Table, new(c.Snapshot.SnapshotID), true
		v.countDeletes(c.Added.Files(), c.Removed.Files())
	}
	if err == nil && v.DeleteFilesAdded > 0 {
		// Each file's deleted rows are now known, and may be enough for it to be rewritten.
		_, err = v.compact()
	}
	v.renewStatistics(changed)
	return changed, err
}

func (v *visit) countDeletes(added, removed int64) {
	v.FilesAdded, v.DeleteFilesAdded = v.FilesAdded+added, v.DeleteFilesAdded+added
	v.FilesRemoved, v.DeleteFilesCompacted = v.FilesRemoved+removed, v.DeleteFilesCompacted+removed
}

// awaitsBranch reports whether a new snapshot on main would keep it from being fast-forwarded to a branch in use.
func (v *visit) awaitsBranch() bool { return len(inspect.AwaitedBranches(v.table, time.Now())) > 0 }

func (v *visit) runParts(plan *compact.Plan) (changed bool, err error) {
	progress := func(done, total int64) { v.pass.Progress(v.Table, done, total) }
	var failed error
	for part := range plan.Parts(partBytes) {
		if v.pass.late() {
			return changed, cmp.Or(failed, errLate)
		}
		// One commit keeps the history short. Only if that fails do the groups go separately, so that one bad
		// partition does not hold up the others for good.
		out, err := part.Run(v.ctx, v.Budget, false, progress)
		if err != nil && len(part.Groups) > 1 && len(out.Commits) == 0 && !v.stops(err) && !v.pass.late() {
			out, err = part.Run(v.ctx, v.Budget, true, progress)
		}
		v.Restarts += out.Restarts
		for _, c := range out.Commits {
			v.table, v.SnapshotID, changed = c.Table, new(c.Snapshot.SnapshotID), true
			v.FilesAdded, v.FilesRemoved, v.BytesRewritten = v.FilesAdded+c.Added.Files(), v.FilesRemoved+c.Removed.Files(), v.BytesRewritten+c.Removed.Size
		}
		if err != nil && v.stops(err) {
			return changed, err
		}
		failed = cmp.Or(failed, err)
	}
	return changed, failed
}

func (v *visit) stops(err error) bool {
	return v.ctx.Err() != nil || errors.Is(err, errs.ErrCommitUnknown) || needsRoom(err)
}

func (v *visit) rewriteManifests() (changed bool, err error) {
	manifests, err := manifest.New(v.table.Store, v.table.Metadata).List(v.ctx, v.table.Metadata.CurrentSnapshot())
	if err != nil || inspect.ManifestsToMerge(v.table, manifests) == 0 || v.awaitsBranch() {
		return false, err
	}
	r, err := commit.RewriteManifests(v.ctx, v.table, v.Budget, v.pass.DryRun)
	if err != nil || r.Entries == 0 {
		return false, err
	}
	if v.table, v.ManifestsMerged = r.Table, r.Before; r.Snapshot != nil {
		v.SnapshotID = new(r.Snapshot.SnapshotID)
	}
	return true, nil
}

func (v *visit) expire() (changed bool, err error) {
	job := cleanup.Expiry{Table: v.table, DryRun: v.pass.DryRun, Budget: v.Budget, Warn: v.pass.Warn}
	r, err := job.Run(v.ctx)
	if r.Table == nil {
		return false, err
	}
	v.table, v.SnapshotsExpired, v.FilesDeleted = r.Table, len(r.Expired), v.FilesDeleted+r.Files
	return len(r.Expired)+len(r.Refs) > 0 || r.Files > 0, err
}

func (v *visit) orphans() (changed bool, err error) {
	job := cleanup.Orphans{
		Table: v.table, Before: v.pass.Now().Add(-v.pass.OrphanAge), Delete: !v.pass.DryRun,
		Budget: v.Budget, Warn: v.pass.Warn,
	}
	found, err := job.Run(v.ctx)
	if err != nil && !errors.Is(err, errs.ErrPartlyDone) {
		return false, err
	}
	v.FilesDeleted += found.Files
	return found.Files > 0, err
}
