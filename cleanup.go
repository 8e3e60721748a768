package nilas

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/cleanup"
)

// ExpireOptions say which snapshots expire: those that are both old enough and beyond the count. A branch that has
// retention settings of its own goes by those.
type ExpireOptions struct {
	// OlderThan is how long ago a snapshot was replaced by the next. It defaults to the table's
	// history.expire.max-snapshot-age-ms, which defaults to five days.
	OlderThan *time.Duration
	// RetainLast counts snapshots on each branch. It defaults to history.expire.min-snapshots-to-keep, or 1.
	RetainLast int
	// UnsafeDeleteFirst is for a disk that is too full for the commit even without the table's earlier metadata files. The
	// files of the expiring snapshots are then deleted before the commit, which breaks a tag or a rollback that
	// another writer makes to one of them meanwhile.
	UnsafeDeleteFirst bool
	DryRun            bool
}

// ExpireReport says what Expire did. FilesRemoved counts deleted files of all kinds.
type ExpireReport struct {
	Report
	// SnapshotsExpired and SnapshotsKept count the snapshots that went and that stay.
	SnapshotsExpired int `json:"snapshots_expired"`
	SnapshotsKept    int `json:"snapshots_kept"`
	// RefsRemoved names the branches and tags that had outlived their maximum age.
	RefsRemoved []string `json:"refs_removed"`
	// DataFilesRemoved counts the data and delete files among FilesRemoved, and BytesRemoved is their size.
	DataFilesRemoved int64 `json:"data_files_removed"`
	BytesRemoved     int64 `json:"bytes_removed"`
	// FilesOutside counts the files that are no longer needed, but stay because they lie outside the table's locations.
	FilesOutside int64 `json:"files_outside"`
}

// Expire drops old snapshots and then deletes the files that no other snapshot needs. It keeps what a branch or tag
// names, and other writers may commit meanwhile. After ErrPartlyDone the snapshots are gone, and a second call deletes
// the files that are left.
func (t *Table) Expire(ctx context.Context, opts ExpireOptions) (ExpireReport, error) {
	if opts.RetainLast < 0 || opts.OlderThan != nil && *opts.OlderThan < 0 {
		return ExpireReport{}, errs.Invalid("{ExpireOptions.OlderThan} and {ExpireOptions.RetainLast} must not be negative")
	}
	ctx, call := t.beginWhole(ctx)
	job := cleanup.Expiry{
		Table: t.whole(), DryRun: opts.DryRun, Budget: call.budget, Progress: call.progress, Warn: t.cat.warn,
		Retention: cleanup.Retention{OlderThan: opts.OlderThan, RetainLast: opts.RetainLast}, DeleteFirst: opts.UnsafeDeleteFirst,
	}
	res, err := job.Run(ctx)
	if err != nil && !errors.Is(err, ErrPartlyDone) {
		return ExpireReport{}, err
	}
	t.advance(res.Table)
	for _, reason := range slices.Sorted(maps.Keys(res.Held)) {
		t.cat.warn(fmt.Sprintf("%s keeps %d of its old snapshots, because %s", t.Name(), res.Held[reason], reason))
	}
	rep := ExpireReport{
		Report: call.committed(nil, opts.DryRun), SnapshotsExpired: len(res.Expired), SnapshotsKept: len(res.Kept),
		RefsRemoved: append([]string{}, res.Refs...), DataFilesRemoved: res.ContentFiles, BytesRemoved: res.Bytes, FilesOutside: res.Foreign,
	}
	if rep.FilesRemoved = res.Files; err == nil && res.Files == 0 && len(res.Expired)+len(res.Refs) == 0 {
		rep.NothingToDo = "no snapshot is both old enough and beyond the number to retain"
	}
	return rep, err
}

// OrphansOptions adjust Orphans.
type OrphansOptions struct {
	// OlderThan is how long ago an orphan was last modified; the default is three days. Less than 24 hours needs
	// UnsafeRecent, because the files of a write that has not committed yet look like orphans.
	OlderThan    *time.Duration
	UnsafeRecent bool
	// Delete removes the orphans, unless DryRun is set too.
	Delete, DryRun bool
	// Found, if set, hears of each orphan in the order of their paths, before it is deleted.
	Found func(Orphan)
}

// Orphan is a file that no metadata of its table refers to.
type Orphan struct {
	// Path is a URL in an object store, or an absolute local path without links to directories.
	Path string `json:"path"`
	// Bytes is the file's size.
	Bytes int64 `json:"bytes"`
}

// OrphansReport says what Orphans found. FilesRemoved is 0 without OrphansOptions.Delete.
type OrphansReport struct {
	Report
	// Orphans counts the files that no metadata refers to, and OrphanBytes is their size.
	Orphans     int64 `json:"orphans"`
	OrphanBytes int64 `json:"orphan_bytes"`
	// RecentFiles counts the unreferenced files that are too young to be orphans.
	RecentFiles int64 `json:"recent_files"`
}

// Orphans finds the old files below the table's location that nothing refers to, such as those of a writer that was
// killed. It fails and deletes nothing if any metadata is unreadable, a needed file is missing, or there is a sign
// of another table in that location. After ErrPartlyDone, a second call deletes what is left.
func (t *Table) Orphans(ctx context.Context, opts OrphansOptions) (OrphansReport, error) {
	age, err := cleanup.OrphanAge(opts.OlderThan, opts.UnsafeRecent)
	if err != nil {
		return OrphansReport{}, err
	}
	ctx, call := t.beginWhole(ctx)
	job := cleanup.Orphans{
		Table: t.whole(), Before: time.Now().Add(-age), Delete: opts.Delete && !opts.DryRun,
		Budget: call.budget, Warn: t.cat.warn,
	}
	if opts.Found != nil {
		job.Found = func(name string, size int64) { opts.Found(Orphan{name, size}) }
	}
	found, err := job.Run(ctx)
	rep := OrphansReport{call.committed(nil, opts.DryRun), found.Files, found.Bytes, found.Recent}
	switch {
	case err != nil:
	case found.Files == 0:
		rep.NothingToDo = "it has no orphans that are old enough"
	case opts.Delete:
		rep.FilesRemoved = found.Files
	}
	return rep, err
}
