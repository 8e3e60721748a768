package cleanup

import (
	"context"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/display"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
)

// Purge is the plan to delete every file of a table. The caller closes it.
type Purge struct {
	*sweep
	table *catalog.Table
}

// PlanPurge finds the files that a table's metadata refers to.
func PlanPurge(ctx context.Context, t *catalog.Table, b *budget.Budget) (*Purge, error) {
	p := &Purge{sweep: newSweep(b), table: t}
	if err := p.plan(ctx, b); err != nil {
		p.Close()
		return nil, errs.Errorf("cannot purge %s, so it was not dropped; it can be dropped without {DropOptions.Purge}: %w", t.Name, err)
	}
	return p, nil
}

// checkUnchanged fails if the name has moved on during the walk, which can be long. The table may have been renamed,
// and so still need its files, and another put in its place.
func checkUnchanged(ctx context.Context, t *catalog.Table) error {
	current, err := t.Refresh(ctx)
	if err == nil && current.MetadataFile != t.MetadataFile {
		return errs.Mark(errs.ErrConflict, "another writer changed it meanwhile: stop its writers and run it again")
	}
	return err
}

func (p *Purge) plan(ctx context.Context, b *budget.Budget) error {
	if err := p.table.Deletable(ctx); err != nil {
		return err
	}
	guard, err := p.table.Guard(ctx, b)
	if err != nil {
		return err
	}
	if others, err := p.table.Neighbours(ctx); err != nil {
		return err
	} else if len(others) > 0 {
		return errs.Invalid("it shares its location with %s, which may use the same files", strings.Join(others, ", "))
	}
	l := newLedger(b, p.table.Owner())
	defer l.close()
	if err := l.release(ctx, p.table, p.table.Metadata.Snapshots(), nil); err != nil {
		return err
	}
	for _, path := range p.table.History() {
		if err := l.add(path, metadataFile, 0); err != nil {
			return err
		}
	}
	if p.table.OwnsMarker(ctx) {
		if err := l.add(p.table.Marker(), metadataFile, 0); err != nil {
			return err
		}
	}
	if err := p.take(ctx, l); err != nil {
		return err
	}
	if err := checkUnchanged(ctx, p.table); err != nil {
		return err
	}
	return guard.Confirm(ctx, p.table, time.Time{})
}

// Run calls drop, which removes the table from its catalog, and then deletes the files.
//
// If the catalog's disk is too full for that, the earlier metadata files go first, and if need be the data and delete
// files. The table keeps all that leads to its files until it has been dropped, so the purge can be repeated.
func (p *Purge) Run(ctx context.Context, drop func() error) error {
	t := p.table
	_, err := withRoom(ctx, t.Store, drop, func() ([]string, error) { return earlierVersions(t), nil })
	dropped := err == nil
	if !dropped && !DiskFull(err) {
		return err
	} else if !dropped {
		if err := checkUnchanged(ctx, t); err != nil {
			return errs.Errorf("cannot purge %s, so it was not dropped: %w", t.Name, err)
		}
		p.afterContent = func() error {
			err := drop()
			dropped = err == nil
			return err
		}
	}
	if err = p.run(ctx, t.Store, nil); err == nil && !dropped {
		err = drop()
	}
	switch {
	case err == nil:
		return nil
	case dropped:
		return errs.Mark(errs.ErrPartlyDone, "table %s was dropped, but some of its files are left in %s: %w", t.Name, t.Metadata.Location(), err)
	default:
		return errs.Mark(errs.ErrPartlyDone, "the disk of the catalog was full, so the purge began with the data files of %s, but the table "+
			"is still in the catalog: %w; with %s free on that disk, run it again", t.Name, err, display.Size(commitRoom))
	}
}

// Close frees the plan's spill file.
func (p *Purge) Close() { p.close() }
