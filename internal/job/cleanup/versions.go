package cleanup

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/checkpoint"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
)

// deleteOldMetadata deletes the metadata files that have fallen out of the table's log, and counts them. A table
// that sets write.metadata.delete-after-commit.enabled has either none or wants them.
func (e *expiry) deleteOldMetadata(ctx context.Context, t *catalog.Table, files store.Store) (int64, error) {
	if _, set := t.Metadata.Properties()[props.DeleteOldMetadataKey]; set {
		return 0, nil
	}
	old, err := unloggedVersions(ctx, t, e.Budget)
	if err != nil || len(old) == 0 {
		return 0, err
	}
	slices.Reverse(old)
	return deleteVersions(ctx, t, e.Budget, files, old)
}

// ForgetExpired deletes the earlier metadata files that still hold the summary of an expired snapshot, and all that are
// older than those. It returns the table's latest version and the number of files.
func ForgetExpired(ctx context.Context, t *catalog.Table, b *budget.Budget, dryRun bool) (*catalog.Table, int64, error) {
	var old []string
	for _, file := range slices.Backward(earlierVersions(t)) {
		var version *catalog.Table
		var err error
		if len(old) == 0 {
			version, err = t.OpenVersion(ctx, file, b)
		} else {
			_, err = t.Store.Stat(ctx, file)
		}
		switch {
		case errors.Is(err, errs.ErrNotFound):
		case err != nil && !errors.Is(err, metadata.ErrDamaged):
			return t, 0, err
		case version == nil || t.ExpiredSince(version):
			old = slices.Insert(old, 0, file)
		}
	}
	if len(old) == 0 || dryRun {
		return t, int64(len(old)), nil
	}
	// After another engine's expiry, only those files may tie a stream's offsets to the table's history.
	t, err := commit.Metadata(ctx, t, func(t *catalog.Table) ([]metadata.Update, error) { return checkpoint.ReconcileAll(ctx, t) })
	if err != nil {
		return nil, 0, err
	}
	n, err := deleteVersions(ctx, t, b, t.Store, old)
	return t, n, err
}

// deleteVersions takes the oldest first, so that the newer still lead to what is left after a failure.
func deleteVersions(ctx context.Context, t *catalog.Table, b *budget.Budget, files store.Store, old []string) (int64, error) {
	guard, err := t.Guard(ctx, b)
	if err == nil {
		err = guard.Confirm(ctx, t, time.Time{})
	}
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(old, 100) {
		if err := files.Delete(ctx, batch...); err != nil {
			return 0, err
		}
	}
	return int64(len(old)), nil
}

// unloggedVersions follows the log of the oldest logged metadata file back, and so on, and returns the newest first.
func unloggedVersions(ctx context.Context, t *catalog.Table, b *budget.Budget) ([]string, error) {
	namer, owns, seen := store.FileNamer{}, t.Owner(), map[string]bool{}
	history := t.History()
	for _, file := range history {
		seen[namer.Name(file)] = true
	}
	var old []string
	for oldest := history[0]; oldest != t.MetadataFile; oldest = old[len(old)-1] {
		version, err := t.OpenVersion(ctx, oldest, b)
		if errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrInvalidInput) || errors.Is(err, errs.ErrBudget) {
			break // What lies beyond is for orphans to find.
		} else if err != nil {
			return nil, err
		}
		log := slices.DeleteFunc(version.History(), func(file string) bool { return seen[namer.Name(file)] || !owns(file) })
		// Files are deleted oldest first, so those that are gone already are a prefix of the log.
		log = log[sort.Search(len(log), func(i int) bool {
			_, failed := t.Store.Stat(ctx, log[i])
			if failed != nil && !errors.Is(failed, errs.ErrNotFound) {
				err = failed
			}
			return failed == nil
		}):]
		if err != nil || len(log) == 0 {
			return old, err
		}
		for _, file := range slices.Backward(log) {
			old, seen[namer.Name(file)] = append(old, file), true
		}
	}
	return old, nil
}
