package nilas

import (
	"context"

	"github.com/nilas-io/nilas/internal/meta/commit"
)

// RewriteManifestsOptions adjust RewriteManifests.
type RewriteManifestsOptions struct {
	DryRun bool
}

// RewriteManifestsReport says what RewriteManifests did.
type RewriteManifestsReport struct {
	Report
	// ManifestsBefore and ManifestsAfter count all manifests of the current snapshot.
	ManifestsBefore int `json:"manifests_before"`
	ManifestsAfter  int `json:"manifests_after"`
	// Entries counts the data and delete files that the rewritten manifests list.
	Entries int64 `json:"entries"`
}

// RewriteManifests merges the table's manifests to commit.manifest.target-size-bytes and gives each its own range of
// partitions, so that planning opens few. It touches no data file, and other writers may commit meanwhile.
func (t *Table) RewriteManifests(ctx context.Context, opts RewriteManifestsOptions) (RewriteManifestsReport, error) {
	ctx, call := t.begin(ctx)
	res, err := commit.RewriteManifests(ctx, t.current(), call.budget, opts.DryRun)
	if err != nil {
		return RewriteManifestsReport{}, err
	}
	t.advance(res.Table)
	rep := RewriteManifestsReport{call.committed(&res.Result, opts.DryRun), res.Before, res.After, res.Entries}
	if res.Before == 0 {
		rep.NothingToDo = "it has no manifests"
	} else if !res.Changed {
		rep.NothingToDo = "its manifests are already merged and clustered by partition"
	}
	return rep, nil
}
