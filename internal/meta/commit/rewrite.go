package commit

import (
	"context"
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
)

// Rewrite is what RewriteManifests did, or in a dry run would do.
type Rewrite struct {
	Result
	// Before and After count all the table's manifests.
	Before, After int
	// Entries is the number of files in the rewritten manifests.
	Entries int64
	// Changed is false if there was nothing to do.
	Changed bool
}

// clustered is a group's plan, with the manifests that were written for it.
type clustered struct {
	*manifest.Clustering
	outputs []manifest.File
	// again is set if an earlier plan for the group had to be given up.
	again bool
}

// RewriteManifests merges the manifests of each spec and content and clusters their entries by partition. It changes no
// rows, so it never conflicts. Manifests that other writers add meanwhile are kept. If another writer replaces a
// manifest, the group of that manifest is rewritten again. If that keeps happening, the manifests that the other writer
// has made are left as they are, so that each attempt has less to lose.
func RewriteManifests(ctx context.Context, t *catalog.Table, b *budget.Budget, dryRun bool) (*Rewrite, error) {
	var r Rewrite
	done := map[group]*clustered{}
	committed, snapshot, err := produce(ctx, t, func(a *attempt) (*draft, error) {
		r = Rewrite{Result: Result{Parent: a.parent}, Before: len(a.manifests)}
		groups := map[group][]manifest.File{}
		// erases is set if dropping a manifest that has no live entry is worth a commit by itself.
		erases := false
		for _, m := range a.manifests {
			if g := (group{m.Content, m.SpecID}); m.LiveFiles() > 0 {
				groups[g] = append(groups[g], m)
			} else {
				erases = erases || a.ShowsRemovedValues(m)
			}
		}
		var manifests []manifest.File
		for _, g := range slices.SortedFunc(maps.Keys(groups), group.compare) {
			earlier := done[g]
			planned, added := earlier.split(groups[g])
			if earlier == nil || len(planned) < len(earlier.Inputs) {
				if earlier == nil || !earlier.again {
					planned, added = groups[g], nil
				}
				c, err := cluster(ctx, a, g, planned, b, dryRun)
				if err != nil {
					return nil, err
				}
				done[g], c.again = c, earlier != nil
			}
			c := done[g]
			if c.Outputs == 0 {
				manifests, r.After = append(manifests, groups[g]...), r.After+len(groups[g])
				continue
			}
			manifests = slices.Concat(manifests, added, c.outputs)
			r.After, r.Entries = r.After+len(added)+c.Outputs, r.Entries+c.Entries
		}
		if r.Changed = r.Entries > 0 || erases; !r.Changed {
			r.After = r.Before
		}
		if !r.Changed || dryRun {
			return nil, nil
		}
		summary := baseSummary(a, manifest.Tally{}, manifest.Tally{})
		summary["entries-processed"] = number(r.Entries)
		return &draft{manifests: manifests, operation: metadata.OpReplace, summary: summary}, nil
	})
	if err != nil {
		return nil, err
	}
	r.Table, r.Snapshot = committed, snapshot
	return &r, nil
}

// cluster plans the manifests of one group and, unless this is a dry run, writes them. It returns no partial result
// with an error, because a later attempt would take that result for a complete one.
func cluster(ctx context.Context, a *attempt, g group, inputs []manifest.File, b *budget.Budget, dryRun bool) (*clustered, error) {
	if len(inputs) == 0 || !a.CanWrite(g.specID) {
		return &clustered{Clustering: &manifest.Clustering{Inputs: inputs}}, nil
	}
	plan, err := a.PlanClustering(ctx, inputs, a.settings.ManifestTargetSize)
	if err != nil {
		return nil, err
	}
	c := &clustered{Clustering: plan}
	if plan.Outputs > 0 && !dryRun {
		if c.outputs, err = a.Cluster(ctx, plan, b); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// split divides the manifests of a group into those that an earlier attempt saw and those that are new.
func (c *clustered) split(current []manifest.File) (seen, added []manifest.File) {
	if c == nil {
		return nil, current
	}
	inputs := map[string]bool{}
	for _, m := range c.Inputs {
		inputs[m.Key()] = true
	}
	for _, m := range current {
		if inputs[m.Key()] {
			seen = append(seen, m)
		} else {
			added = append(added, m)
		}
	}
	return seen, added
}
