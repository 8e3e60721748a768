package commit

import (
	"context"
	"slices"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest"
)

// findings are what the manifest filter finds in the parent's manifests.
type findings struct {
	data, deletes []*manifest.Hit
	duplicates    int64
}

// check validates the change against the current version, and finds what it removes. It writes nothing.
func (d *drafter) check(ctx context.Context, a *attempt, c *Change) (*findings, error) {
	v := validation{attempt: a, change: c, base: d.base, cleared: d.cleared, firstSequenceNumber: d.planned.Metadata.LastSequenceNumber() + 1}
	if err := v.checkHistory(ctx); err != nil {
		return nil, err
	}
	rows, err := a.Select(c.RemoveWhere, c.RemovePartitions)
	if err != nil {
		return nil, err
	}
	f, err := a.NewFilter(manifest.Criteria{Rows: rows, Files: c.Removed, Paths: c.RemovePaths, Watch: c.watched()})
	if err != nil {
		return nil, err
	}
	var found findings
	data, deletes := manifest.ByContent(a.manifests)
	if found.data, err = f.Find(ctx, data, nil, d.hits); err != nil {
		return nil, err
	}
	for _, hit := range found.data {
		d.hits[hit.Manifest.Key()] = hit
		d.result.Removed.Merge(hit.Removed)
	}
	hasDeletes := slices.ContainsFunc(deletes, func(m manifest.File) bool { return m.LiveFiles() > 0 })
	var dead *manifest.Dead
	if hasDeletes && d.result.Removed.DataFiles > 0 {
		if dead, err = d.dead(ctx, &v, found.data); err != nil {
			return nil, err
		}
	}
	if found.deletes, err = f.Find(ctx, deletes, dead, nil); err != nil {
		return nil, err
	}
	for _, hit := range found.deletes {
		d.result.Removed.Merge(hit.Removed)
	}
	all := slices.Concat(found.data, found.deletes)
	for _, hit := range all {
		found.duplicates += hit.Duplicates
	}
	if err := v.checkPresence(all); err != nil {
		return nil, err
	}
	if c.Operation == Replace {
		if err := v.checkMoves(d.result); err != nil {
			return nil, err
		}
		if err := checkRows(c, d.result, hasDeletes); err != nil {
			return nil, err
		}
	}
	return &found, nil
}

// dead checks each removed data file for newer deletes, and works out which delete files no longer apply.
func (d *drafter) dead(ctx context.Context, v *validation, hits []*manifest.Hit) (*manifest.Dead, error) {
	c := v.change
	dead := &manifest.Dead{Before: v.current.Metadata.LastSequenceNumber(), Removed: map[string]bool{}, Thorough: c.Operation == Replace || len(c.Carried) > 0}
	for _, hit := range hits {
		dead.Before = min(dead.Before, hit.MinSequenceNumber)
	}
	for i := range c.Added {
		if n := d.sequenceNumber(c, &c.Added[i]); n != manifest.Unassigned {
			dead.Before = min(dead.Before, n)
		}
	}
	var again []*manifest.Hit
	for _, hit := range hits {
		// The hit's manifest is read again, unless the change names every file that is removed from it and none of
		// those files has to be checked for newer deletes.
		unchecked := func(id manifest.FileID) bool { return v.newDeletes != nil && !c.Carried[id.Path] }
		if int64(len(hit.Named)) < hit.Removed.DataFiles || slices.ContainsFunc(hit.Named, unchecked) {
			again = append(again, hit)
		}
		for _, id := range hit.Named {
			dead.Removed[id.Path] = true
		}
	}
	for e, err := range v.Removed(ctx, again) {
		if err == nil {
			err = v.checkDeletesOn(e)
		}
		if err != nil {
			return nil, err
		}
		dead.Removed[e.File.Path] = true
	}
	return dead, nil
}

// checkRows refuses a rewrite whose outputs have more or fewer rows than its inputs allow.
func checkRows(c *Change, r *Result, hasDeletes bool) error {
	if added, removed := r.Added.Rows, r.Removed.Rows; added > removed || added < removed && !hasDeletes {
		return errs.Invalid("refusing to replace %d files of %d rows by %d files of %d rows", r.Removed.DataFiles, removed, r.Added.DataFiles, added)
	}
	if !c.removes() {
		return errs.Invalid("a rewrite must remove files")
	}
	return nil
}
