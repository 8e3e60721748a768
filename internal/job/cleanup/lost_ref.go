package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
)

// refCheck looks for branches and tags that were lost to an expiry.
//
// A REST catalog cannot be asked to refuse a commit because a new branch or tag has appeared. If one was put on an
// expiring snapshot after the version that an expiry chose from, the catalog drops both. The expiry's note names that
// version, so whichever run comes to delete the files can look for such a loss first.
type refCheck struct {
	budget *budget.Budget
	// lost describes a ref that was dropped with its snapshot. untraced is set if the metadata log no longer shows
	// whether one was.
	lost     error
	untraced bool
}

// checkNewNotes checks the expiries that were committed since the plan was made, this one's included.
func (e *expiry) checkNewNotes(ctx context.Context, current *catalog.Table) error {
	notes := slices.Concat(e.unswept, unswept(current.Metadata))
	slices.Sort(notes)
	for _, note := range slices.Compact(notes) {
		if e.DryRun || slices.Contains(e.planned, note) {
			continue
		}
		if err := e.refs.check(ctx, current, note); err != nil {
			return err
		}
	}
	return nil
}

// check looks at the expiry that left a note. It sets lost if that expiry dropped a ref which it had not seen, and
// untraced if that can no longer be told.
func (c *refCheck) check(ctx context.Context, t *catalog.Table, note string) error {
	history := t.History()
	if !t.InREST() || len(history) == 1 {
		return nil // A catalog that keeps no log leaves nothing to go by.
	}
	err := errs.ErrNotFound
	if at := slices.Index(history, noted(t, note)); at >= 0 {
		err = c.trace(ctx, t, note, history[at:])
	}
	if errors.Is(err, errs.ErrNotFound) {
		c.untraced = true
		return nil
	}
	return err
}

// trace finds the expiry's commit among the versions from the noted one on: it is the first to have the note.
func (c *refCheck) trace(ctx context.Context, t *catalog.Table, note string, files []string) error {
	open := func(file string) (*catalog.Table, error) {
		if file == t.MetadataFile {
			return t, nil
		}
		return t.OpenVersion(ctx, file, c.budget)
	}
	var before *catalog.Table
	for _, file := range files[1:] {
		after, err := open(file)
		switch {
		case err != nil:
			return err
		case !slices.Contains(unswept(after.Metadata), note):
			before = after
			continue
		case before == nil:
			return nil // Nothing came in between.
		}
		seen, err := open(files[0])
		if err != nil {
			return err
		}
		refs := before.Metadata.Refs()
		for _, name := range slices.Sorted(maps.Keys(refs)) {
			if id := refs[name].SnapshotID; after.Metadata.SnapshotByID(id) == nil && seen.Metadata.SnapshotByName(name) == nil {
				c.lost = errs.Errorf("%q was set to snapshot %d at the moment that it expired, and the catalog dropped both; no file was deleted, and '{nilas scan %[3]s ScanOptions.Ref} %[4]s' reads it",
					name, id, before.MetadataFile, name)
			}
		}
		return nil
	}
	return errs.ErrNotFound
}

// checkNoLostRef refuses a table that has lost a ref which no expiry has reported yet. Its files would pass for orphans.
func checkNoLostRef(ctx context.Context, t *catalog.Table, b *budget.Budget) error {
	c := refCheck{budget: b}
	for _, note := range unswept(t.Metadata) {
		if err := c.check(ctx, t, note); err != nil {
			return err
		}
	}
	if c.lost != nil {
		return fmt.Errorf("%w; to go on, run 'nilas expire'", c.lost)
	}
	return nil
}
