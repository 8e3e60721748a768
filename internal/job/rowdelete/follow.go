package rowdelete

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// follow returns the removal that look works out for the job's table. Each attempt to commit that removal calls look
// again if the table has another snapshot by then. ids are the columns by which look chooses rows.
func (j *Job) follow(ctx context.Context, ids []int, look func(context.Context, *scan.Table) (Removal, error)) (_ Removal, err error) {
	first, err := j.begin()
	if err == nil {
		j.latest, err = look(ctx, first)
	}
	if err != nil {
		j.Close(ctx, nil, err)
		return Removal{}, err
	}
	// looked is the version of the latest look that came to its end, and broken is set if a later one did not.
	looked, broken, restarts := first, false, commit.Restarts{}
	catchUp := func(ctx context.Context, current *catalog.Table, c *commit.Change) error {
		at, err := scan.At(current, scan.Version{})
		if err != nil {
			return err
		}
		// Without a new look, the commit checks the latest one against what has happened since.
		moved := at.Snapshot != nil && (looked.Snapshot == nil || at.Snapshot.SnapshotID != looked.Snapshot.SnapshotID)
		if (moved || broken) && SameColumns(first.Columns, at.Columns, ids) {
			r, err := look(ctx, at)
			if broken = err != nil; broken {
				return err
			}
			j.latest, looked = r, at
		}
		if broken {
			return commit.Conflict(current, "its columns were altered; nothing was changed: run it again")
		}
		r := j.latest
		c.Added, c.Removed, c.Guard = slices.Concat(j.Replacement, r.Added), r.Removed, r.Guard
		c.RemovePaths, c.RemoveWhere, c.RemovePartitions = r.RemovePaths, r.RemoveWhere, r.RemovePartitions
		c.PlannedOn = looked.Snapshot
		return j.carry(ctx, current, c)
	}
	r := j.latest
	r.Prepare = func(ctx context.Context, current *catalog.Table, c *commit.Change) error {
		return restarts.Judge(ctx, current, catchUp(ctx, current, c))
	}
	return r, nil
}

// SameColumns reports whether some columns have kept their names and types, so that what was bound to them still holds.
func SameColumns(was, is *iceberg.Schema, ids []int) bool {
	return !slices.ContainsFunc(ids, func(id int) bool {
		old, _ := schema.ColumnByID(was, id)
		now, kept := schema.ColumnByID(is, id)
		return !kept || now.FullName() != old.FullName() || !now.Type.Equals(old.Type)
	})
}
