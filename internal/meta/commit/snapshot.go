package commit

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// Snapshot commits a change that was planned on the current snapshot of planned. If one plan has several changes, each
// call gets the same planned, and not the result of the call before. A staged table is created by its commit.
func Snapshot(ctx context.Context, planned *catalog.Table, change Change) (*Result, error) {
	ctx = new(manifest.Cache).Context(ctx)
	d := drafter{planned: planned}
	committed, snapshot, err := produce(ctx, planned, d.builder(ctx, change))
	if err != nil {
		return nil, err
	}
	d.result.Table, d.result.Snapshot = committed, snapshot
	return d.result, nil
}

// EmptyBranch creates the branch that t is on, in a table that has no snapshot to start it from. As in Java, the branch
// gets a snapshot without files. Nothing is committed if another writer has created the branch or written to main.
func EmptyBranch(ctx context.Context, t *catalog.Table) (*catalog.Table, error) {
	committed, _, err := produce(ctx, t, func(a *attempt) (*draft, error) {
		if a.parent != nil {
			return nil, nil
		}
		return &draft{operation: metadata.OpAppend, summary: baseSummary(a, manifest.Tally{}, manifest.Tally{})}, nil
	})
	return committed, err
}

// drafter turns a change into a snapshot. It keeps the work of one attempt that the next attempt can reuse.
type drafter struct {
	planned *catalog.Table
	// base is the planning snapshot, or nil.
	base   *metadata.Snapshot
	result *Result

	// previous is the change of the last attempt. The fields below were computed for it.
	previous *Change
	schemaID int
	added    map[group]addedManifests
	hits     map[string]*manifest.Hit // Only hits in data manifests: those in delete manifests change with each attempt.
	cleared  map[int64]bool           // The snapshots that have changed no guarded data file.
	merger   manifest.Merger
}

// addedManifests are the manifests that were written for some added files.
type addedManifests struct {
	files     []manifest.FileID
	manifests []manifest.File
}

// builder returns the function that drafts a change in each attempt.
func (d *drafter) builder(ctx context.Context, change Change) func(*attempt) (*draft, error) {
	return func(a *attempt) (*draft, error) {
		c := change.clone()
		c.SnapshotID = a.SnapshotID
		if c.Prepare != nil {
			if err := c.Prepare(ctx, a.current, &c); err != nil {
				return nil, err
			}
		}
		if err := c.normalize(a.Tree, a.current.Metadata.Version()); err != nil {
			return nil, err
		}
		return d.draft(ctx, a, &c)
	}
}

func (d *drafter) draft(ctx context.Context, a *attempt, c *Change) (*draft, error) {
	d.forget(a, c)
	r := &Result{Parent: a.parent}
	d.result = r
	if len(c.Added) == 0 && !c.removes() && !c.Always {
		if len(c.Updates) == 0 || c.DryRun {
			return nil, nil
		}
		return &draft{updates: c.Updates}, nil
	}
	for i := range c.Added {
		r.Added.Add(&c.Added[i])
	}
	updates, err := d.tableUpdates(a, c)
	if err != nil {
		return nil, err
	}
	found, err := d.check(ctx, a, c)
	if err != nil || r.Empty() && !c.Always || c.DryRun {
		return nil, err
	}
	added, err := d.writeAdded(ctx, a, c)
	if err != nil {
		return nil, err
	}
	filtered, err := a.Apply(ctx, slices.Concat(found.data, found.deletes))
	if err != nil {
		return nil, err
	}
	manifests := slices.Concat(added, filtered)
	if a.settings.MergeManifests {
		if manifests, err = d.merge(ctx, a, manifests); err != nil {
			return nil, err
		}
	}
	summary := summarize(a, c, r, found.duplicates)
	return &draft{manifests: manifests, operation: c.label(r.Added.Counts), summary: summary, updates: updates}, nil
}

// forget drops the work of earlier attempts that is not valid for this attempt.
func (d *drafter) forget(a *attempt, c *Change) {
	// Widening a column changes the bytes of its partition values, and so the keys of the partitions.
	schemaID := a.current.Schema().ID
	if d.previous == nil || !c.removesLike(d.previous) || schemaID != d.schemaID {
		d.hits, d.cleared = map[string]*manifest.Hit{}, map[int64]bool{}
	} else if !slices.Equal(c.Guard, d.previous.Guard) {
		clear(d.cleared)
	}
	base := cmp.Or(c.PlannedOn, d.planned.Metadata.CurrentSnapshot())
	if d.previous == nil || c.Operation != d.previous.Operation || c.Operation == Replace && base != d.base {
		d.added = map[group]addedManifests{}
	}
	d.previous, d.schemaID, d.base = c, schemaID, base
}

// tableUpdates returns the updates that accompany the snapshot: the change's own, its schema and its properties. It is
// a conflict if a column has changed since planning in a way that the new rows may not fit.
func (d *drafter) tableUpdates(a *attempt, c *Change) ([]metadata.Update, error) {
	updates := slices.Clone(c.Updates)
	was, is := d.planned.Metadata, a.current.Metadata
	written := cmp.Or(c.Schema, was.CurrentSchema())
	if name := newlyRequired(written, was, is); name != "" && len(c.Added) > 0 && c.Operation != Replace {
		return nil, conflict(a.current, "its column %s is now required, and the new rows were not checked for that", name)
	}
	if name := props.RetypesOf(is.Properties()).Between(written, is.CurrentSchema()); name != "" && d.result.Added.DataFiles > 0 {
		return nil, conflict(a.current, "its column %s was converted to another type, which the new rows do not have", name)
	}
	if c.Schema != nil {
		added, err := SetSchema(was, a.current, c.Schema)
		if err != nil {
			return nil, err
		}
		updates = append(updates, added...)
	}
	if len(c.Properties) > 0 {
		updates = append(updates, metadata.SetProperties{Updates: c.Properties})
	}
	return updates, nil
}

// SetSchema returns the updates that give a table a schema and extend its name mapping. The schema must have been
// derived from the schema of planned. There are no updates if the table already has it, and it is a conflict if the
// table's columns have changed in another way.
func SetSchema(planned *metadata.Table, current *catalog.Table, sc *iceberg.Schema) ([]metadata.Update, error) {
	is := current.Metadata
	if is.CurrentSchema().Equals(sc) {
		return nil, nil
	}
	// A column that was added and dropped again has still used up its id.
	if is.CurrentSchema().ID != planned.CurrentSchema().ID || is.LastColumnID() != planned.LastColumnID() {
		return nil, conflict(current, "its columns were altered")
	}
	updates := []metadata.Update{metadata.AddSchema{Schema: sc}, metadata.SetCurrentSchema{ID: metadata.LastAdded}}
	mapping, err := props.ExtendedMapping(is.Properties(), is.CurrentSchema(), sc)
	if mapping != nil {
		updates = append(updates, metadata.SetProperties{Updates: mapping})
	}
	return updates, err
}

// sequenceNumber is the data sequence number of an added file.
func (d *drafter) sequenceNumber(c *Change, f *schema.DataFile) int64 {
	if n, kept := c.Sequences[f.Path]; kept {
		return n
	}
	if c.Operation == Replace && f.Content == iceberg.EntryContentData && d.base != nil {
		return d.base.SequenceNumber
	}
	return manifest.Unassigned
}

// writeAdded writes the manifests of the added files. It reuses those of an earlier attempt for each group whose files
// have not changed.
func (d *drafter) writeAdded(ctx context.Context, a *attempt, c *Change) ([]manifest.File, error) {
	groups := map[group][]*schema.DataFile{}
	for i := range c.Added {
		f := &c.Added[i]
		g := group{manifest.ContentOf(f), f.SpecID}
		groups[g] = append(groups[g], f)
	}
	var manifests []manifest.File
	for _, g := range slices.SortedFunc(maps.Keys(groups), group.compare) {
		ids := make([]manifest.FileID, len(groups[g]))
		for i, f := range groups[g] {
			ids[i] = manifest.IDOf(f)
		}
		if slices.Equal(ids, d.added[g].files) {
			manifests = append(manifests, d.added[g].manifests...)
			continue
		}
		var entries iter.Seq2[manifest.Entry, error] = func(yield func(manifest.Entry, error) bool) {
			for _, f := range groups[g] {
				e := manifest.Entry{Status: manifest.Added, SnapshotID: a.SnapshotID, SequenceNumber: d.sequenceNumber(c, f), FileSequenceNumber: manifest.Unassigned, File: *f}
				if !yield(e, nil) {
					return
				}
			}
		}
		written, err := a.Write(ctx, g.specID, g.content, a.settings.ManifestTargetSize, entries)
		if err != nil {
			return nil, err
		}
		manifests, d.added[g] = append(manifests, written...), addedManifests{ids, written}
	}
	return manifests, nil
}

func (d *drafter) merge(ctx context.Context, a *attempt, manifests []manifest.File) ([]manifest.File, error) {
	d.merger.TargetSize, d.merger.MinCount = a.settings.ManifestTargetSize, a.settings.ManifestMinCount
	data, deletes := manifest.ByContent(manifests)
	data, err := d.merger.Merge(ctx, a.Output, data)
	if err != nil {
		return nil, err
	}
	deletes, err = d.merger.Merge(ctx, a.Output, deletes)
	return append(data, deletes...), err
}
