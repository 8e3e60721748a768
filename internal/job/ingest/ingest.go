// Package ingest makes a table ready for an input's rows. It creates the table or adds columns to it where asked, and
// does so in the same commit as the rows: until that commit nothing is visible, and after a failure nothing is left.
package ingest

import (
	"context"
	"errors"
	"maps"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
)

// Target is the table that the rows of one commit go to.
type Target struct {
	Table *catalog.Table
	// Columns are the table's, together with those that the commit adds. Added names the added ones.
	Columns *iceberg.Schema
	Added   []string
	// IsNew is set if Table is only staged, and does not exist yet. Created is set once Commit has created it.
	IsNew, Created bool
	// Altered is set once a change of columns has been committed ahead of the rows.
	Altered bool

	catalog *catalog.Catalog
	dryRun  bool
	// retyped lists the untyped columns that the commit replaces, and budget is for looking into them.
	retyped []schema.Column
	budget  *budget.Budget
	// defaults has the values of the columns that earlier change events lack, by field id.
	defaults map[int]string
	// widened has the ids of the doubles that the source of change events has widened from floats.
	widened []int
	// unstage removes the directories of a staged table.
	unstage func()
}

var positionField = iceberg.NestedField{Name: debezium.LSNColumn, Type: iceberg.PrimitiveTypes.Int64}

// New stages a table with the input's columns. If the input has none, the error matches source.ErrEmpty.
// The caller closes the target.
func New(ctx context.Context, cat *catalog.Catalog, name string, d Declared, in input.Input, dryRun bool) (*Target, error) {
	sc, err := newColumns(ctx, in, d)
	if err == nil {
		sc, err = d.withRest(sc)
	}
	if err == nil && d.Positions {
		sc, err = schema.New(append(sc.Fields(), positionField))
	}
	if err != nil {
		return nil, err
	}
	t := &Target{IsNew: true, catalog: cat, dryRun: dryRun}
	if t.Table, t.unstage, err = stage(ctx, cat, name, d, sc, dryRun); errors.Is(err, errs.ErrExists) {
		return nil, forestalled(name)
	} else if err != nil {
		return nil, err
	}
	t.Columns, t.defaults, t.widened = t.Table.Schema(), storedDefaults(t.Table), storedWidened(t.Table)
	return t, nil
}

// Existing checks a table against what was declared. With evolve, the input's unknown columns are to be added.
func Existing(ctx context.Context, table *catalog.Table, d Declared, in input.Input, b *budget.Budget, evolve, dryRun bool) (*Target, error) {
	t := &Target{Table: table, Columns: table.Schema(), dryRun: dryRun, budget: b, defaults: storedDefaults(table), widened: storedWidened(table)}
	if err := t.evolve(ctx, in, d, evolve); err != nil {
		return nil, err
	}
	if d.Positions {
		if err := t.add(append(t.Columns.Fields(), positionField)); err != nil {
			return nil, err
		}
	}
	return t, d.agrees(table, t.Columns)
}

// Close removes what staging left, unless the table was created or, going by err, may have been.
func (t *Target) Close(err error) {
	if t.IsNew && !t.Created && !errors.Is(err, errs.ErrCommitUnknown) {
		t.unstage()
	}
}

// Commit applies a change together with the new table or the new columns. If another writer has created the table
// meanwhile, a joinable change goes to that table instead.
func (t *Target) Commit(ctx context.Context, change commit.Change, joinable bool) (res *commit.Result, err error) {
	if properties := t.newProperties(); len(properties) > 0 {
		maps.Copy(properties, change.Properties)
		change.Properties = properties
	}
	if !t.IsNew {
		if change.DryRun = t.dryRun; !t.Columns.Equals(t.Table.Schema()) {
			change.Schema = t.Columns
		}
		return commit.Snapshot(ctx, t.Table, t.guarded(change))
	}
	res = &commit.Result{Table: t.Table}
	switch {
	case t.dryRun:
		for i := range change.Added {
			res.Added.Add(&change.Added[i])
		}
	case len(change.Added) == 0:
		res.Table, err = t.catalog.Publish(ctx, t.Table)
	default:
		res, err = commit.Snapshot(ctx, t.Table, change)
	}
	if t.Created = err == nil; !errors.Is(err, errs.ErrExists) {
		return res, err
	}
	if !joinable {
		return nil, forestalled(t.Table.Name)
	}
	return t.joinWinner(ctx, change)
}

// joinWinner commits to the table that another writer created while ours was staged, provided that our files are
// what would have been written for it. Writers that start together thus all succeed.
func (t *Target) joinWinner(ctx context.Context, change commit.Change) (*commit.Result, error) {
	ours := t.Table
	theirs, err := t.catalog.Load(ctx, ours.Name)
	if err != nil {
		return nil, err
	}
	theirs = theirs.OnBranch(ours.Metadata.Branch())
	spec, want, have := ours.Spec(), Describe(ours).Properties, Describe(theirs).Properties
	delete(want, createdAtKey)
	delete(have, createdAtKey)
	if want[props.SourceTablesKey] == "" {
		delete(have, props.SourceTablesKey) // The winner's commit set it, and ours is checked against it.
	}
	alike := theirs.Schema().Equals(ours.Schema()) && spec.Equals(theirs.Spec()) &&
		theirs.Metadata.SortOrder().SameKeys(ours.Metadata.SortOrder()) &&
		theirs.Metadata.Location() == ours.Metadata.Location() && theirs.Metadata.Version() == ours.Metadata.Version() &&
		maps.Equal(have, want)
	if !alike {
		return nil, forestalled(ours.Name)
	}
	return commit.Snapshot(ctx, theirs, change)
}

// createdAtKey is the property in which Java's REST servers note when a table was staged.
const createdAtKey = "created-at"

func forestalled(name string) error {
	return errs.Mark(errs.ErrConflict, "another writer created %s meanwhile; nothing was changed: run it again", name)
}
