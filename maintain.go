package nilas

import (
	"context"
	"time"

	"github.com/nilas-io/nilas/internal/job/cleanup"
	"github.com/nilas-io/nilas/internal/maintain"
	"github.com/nilas-io/nilas/internal/outage"
	"github.com/nilas-io/nilas/internal/secret"
)

// MaintainOptions describe one pass of maintenance. Exactly one of Tables, Namespace and AllTables selects the tables.
type MaintainOptions struct {
	Tables []string
	// Namespace takes the tables in it and below it.
	Namespace string
	AllTables bool
	// Shard and Shards, unless both are 0, divide the tables among several processes by a hash of their names.
	// Count Shard from 0 or from 1: 0 and Shards are the same shard.
	Shard, Shards int

	// Skip names steps to leave out: "compact", "rewrite-manifests", "expire" or "orphans".
	Skip []string
	// DeleteOrphans adds the step "orphans", which deletes unreferenced files that are three days old.
	DeleteOrphans bool
	// MaxDuration, if not 0, is the time after which nothing more is started. What is under way is finished.
	MaxDuration time.Duration
	DryRun      bool

	// Done, if set, hears of each table as the pass finishes with it. Calls do not overlap.
	Done func(MaintainReport)
}

// MaintainReport says what a pass did to one table. FilesAdded and FilesRemoved are those of its compaction.
type MaintainReport struct {
	Report
	// Status is "healthy", "maintained", "skipped", "deferred" (time ran out) or "failed".
	Status string `json:"status"`
	// Steps names the steps that changed something. A table that is deferred or failed may have some.
	Steps []string `json:"steps"`
	// BytesRewritten is the size of the files that compaction replaced.
	BytesRewritten int64 `json:"bytes_rewritten"`
	// ManifestsMerged and SnapshotsExpired count the manifests and the snapshots that went.
	ManifestsMerged  int `json:"manifests_merged"`
	SnapshotsExpired int `json:"snapshots_expired"`
	// FilesDeleted counts the files that expiry and the removal of orphans deleted from storage.
	FilesDeleted int64 `json:"files_deleted"`
	// DeleteFilesCompacted counts the delete files among FilesRemoved that went without a rewrite of data.
	// DeleteFilesAdded counts the delete files that took their place.
	DeleteFilesCompacted int64 `json:"delete_files_compacted"`
	// Health is the table's state afterwards, with only such advice as the next pass would follow. It is nil
	// if the table was not inspected.
	Health *Health `json:"health"`
	// Waiting says why a table that was maintained has not been compacted.
	Waiting string `json:"waiting,omitempty"`
	// Err is why the table failed.
	Err error `json:"-"`
}

// Maintain compacts, rewrites manifests and expires snapshots where that is needed, one table at a time and the
// worst first. Its compaction is size-tiered, so it can be called after every few commits. A table that needs
// nothing costs only reads of metadata.
//
// It goes on past a table that fails, and then returns an error that matches ErrPartlyDone if anything was changed.
// Finding no table is ErrNotFound.
func (c *Catalog) Maintain(ctx context.Context, opts MaintainOptions) error {
	pass := maintain.Pass{
		Catalog: c.inner, Tables: opts.Tables, Namespace: opts.Namespace, All: opts.AllTables, Shard: opts.Shard, Shards: opts.Shards,
		Skip: opts.Skip, DeleteOrphans: opts.DeleteOrphans, OrphanAge: cleanup.DefaultOrphanAge, MaxDuration: opts.MaxDuration, DryRun: opts.DryRun,
		NewBudget: c.newBudget, Now: time.Now, Warn: c.warn,
		Progress: func(table string, done, total int64) {
			(&call{cat: c, table: table}).progress("compacting", done, total)
		},
		Done: func(o *maintain.Outcome) {
			if opts.Done != nil {
				opts.Done(maintainReport(o, opts.DryRun))
			}
		},
	}
	return pass.Run(outage.Job(ctx, c.warn))
}

func maintainReport(o *maintain.Outcome, dryRun bool) MaintainReport {
	measured := call{table: o.Table, budget: o.Budget, meter: o.Meter, start: time.Now().Add(-o.Elapsed)}
	rep := MaintainReport{
		Report: measured.report(), Status: o.Status, Steps: o.Steps, BytesRewritten: o.BytesRewritten, ManifestsMerged: o.ManifestsMerged,
		SnapshotsExpired: o.SnapshotsExpired, FilesDeleted: o.FilesDeleted, Health: newHealth(o.Health), Err: secret.Error(o.Err),
	}
	rep.SnapshotID, rep.FilesAdded, rep.FilesRemoved, rep.DryRun, rep.IO.Restarts = o.SnapshotID, o.FilesAdded, o.FilesRemoved, dryRun, int64(o.Restarts)
	rep.DeleteFilesAdded, rep.DeleteFilesCompacted = o.DeleteFilesAdded, o.DeleteFilesCompacted
	if len(o.Steps) == 0 && o.Err == nil {
		rep.NothingToDo = o.Why
	} else if o.Status == maintain.Maintained {
		rep.Waiting = o.Why
	}
	return rep
}
