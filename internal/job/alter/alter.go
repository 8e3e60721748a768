// Package alter changes what a table's metadata says: its columns, layout and properties, the snapshot that is current,
// and its tags and branches. Only the conversion of a column to another type writes data files.
//
// A change is one commit. Each attempt checks it against the version that it commits to, and refuses it if the table's
// files could not be read afterwards.
package alter

import (
	"cmp"
	"context"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// Request lists changes in the words of the command's flags. Columns are dropped, renamed, added, widened and retyped
// in that order, and everything else speaks of the result.
type Request struct {
	DropColumns, RenameColumns, AddColumns, WidenColumns, RetypeColumns, Comments []string
	// Nil leaves a setting as it is, and empty text removes it.
	Key, PartitionBy, SortBy, ClusterBy *string
	FormatVersion                       int
	Set                                 map[string]string
	Unset                               []string
	DryRun                              bool
}

// Result is the table afterwards, and a line for each thing that changed. Without changes there was no commit.
type Result struct {
	Table    *catalog.Table
	Changes  []string
	Warnings []string
	// Converted is the commit that retyped columns, or nil.
	Converted *commit.Result
}

// Run makes all the changes of a request in one commit.
func Run(ctx context.Context, planned *catalog.Table, r Request, b *budget.Budget, progress func(stage string, done, total int64)) (res Result, err error) {
	j := &job{Request: r, planned: planned, budget: b, progress: progress}
	if len(r.RetypeColumns) > 0 {
		if res.Converted, err = j.retype(ctx); err != nil {
			return Result{}, err
		}
	}
	if res.Converted != nil {
		res.Table = res.Converted.Table
	} else if res.Table, err = apply(ctx, planned, r.DryRun, func(t *catalog.Table) ([]metadata.Update, error) { return j.decide(ctx, t) }); err != nil {
		return Result{}, err
	}
	res.Changes, res.Warnings = j.plan.changes, j.plan.warnings
	return res, nil
}

// job is one call of Run.
type job struct {
	Request
	planned  *catalog.Table
	budget   *budget.Budget
	progress func(stage string, done, total int64)
	// plan is that of the latest attempt.
	plan *plan
}

// decide plans the request for one version of the table, and returns the updates.
func (j *job) decide(ctx context.Context, t *catalog.Table) ([]metadata.Update, error) {
	// After another writer has changed the schema, a name in the request may stand for another column than was meant.
	if len(j.DropColumns)+len(j.RenameColumns)+len(j.WidenColumns)+len(j.RetypeColumns)+len(j.Comments) > 0 && !t.Schema().Equals(j.planned.Schema()) {
		return nil, changedColumns(t)
	}
	passed := map[string]bool{}
	if j.plan != nil && j.plan.table.Schema().ID == t.Schema().ID {
		passed = j.plan.passed
	}
	p := &plan{Request: j.Request, table: t, passed: passed, version: t.Metadata.Version(), schema: t.Schema(), spec: t.Spec(), order: t.Order()}
	j.plan = p
	if err := p.build(ctx); err != nil {
		return nil, err
	}
	return p.updates, checkKey(ctx, t, t.Metadata.CurrentSnapshot(), t.Schema(), p.stored, j.budget,
		"add a column to the key, or upsert the rows into a new table with that key, which keeps one of each")
}

func changedColumns(t *catalog.Table) error {
	return errs.Mark(errs.ErrConflict, "another writer changed the columns of %s; look at them and try again", t.Name)
}

// apply commits what decide makes of the table's latest version. A dry run only tries it on the given one.
func apply(ctx context.Context, t *catalog.Table, dryRun bool, decide func(*catalog.Table) ([]metadata.Update, error)) (*catalog.Table, error) {
	if err := t.Writable(); err != nil {
		return nil, err
	}
	if !dryRun {
		return commit.Metadata(ctx, t, decide)
	}
	updates, err := decide(t)
	if err != nil || len(updates) == 0 {
		return t, err
	}
	if _, err := t.Metadata.Apply(updates, t.MetadataFile); err != nil {
		return nil, errs.Invalid("cannot change table %s: %w", t.Name, err)
	}
	return t, nil
}

// plan is a request applied to one version of a table.
type plan struct {
	Request
	table *catalog.Table
	// passed has the manifests whose files are known to suit the new schema.
	passed map[string]bool

	// What the table is to become.
	version int
	schema  *iceberg.Schema
	spec    iceberg.PartitionSpec
	order   schema.SortOrder
	// stored is schema before its retypes, and so has the ids and types by which the files that exist are read.
	stored  *iceberg.Schema
	retypes props.Retypes

	updates           []metadata.Update
	changes, warnings []string
}

func (p *plan) build(ctx context.Context) error {
	for _, step := range []func() error{p.upgrade, p.changeColumns, p.changeSpec, p.changeOrder, p.checkSources, p.changeProperties} {
		if err := step(); err != nil {
			return err
		}
	}
	if p.schema.Equals(p.table.Schema()) {
		return nil
	}
	for name, ref := range p.table.Metadata.Refs() {
		// A branch is read with the current schema, but a tag with its snapshot's.
		if ref.Type != metadata.BranchRef {
			continue
		}
		head := p.table.Metadata.SnapshotByID(ref.SnapshotID)
		if err := cmp.Or(checkFiles(ctx, p.table, head, p.table.Schema(), p.stored, p.passed), p.checkConvertible(ctx, name, head)); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) note(format string, args ...any) {
	p.changes = append(p.changes, fmt.Sprintf(format, args...))
}

// noteSetting notes a new key, partitioning, sort order or clustering.
func (p *plan) noteSetting(name, text string) {
	if text == "" {
		p.note("remove the %s", name)
	} else {
		p.note("set the %s to %s", name, text)
	}
}

func (p *plan) upgrade() error {
	switch to := p.FormatVersion; {
	case to == 0 || to == p.version:
	case to < 1 || to > 3:
		return errs.Invalid("there is no format version %d to upgrade to; choose 2 or 3", to)
	case to < p.version:
		return errs.Invalid("table %s has format version %d, which cannot be lowered", p.table.Name, p.version)
	default:
		p.note("upgrade from format version %d to %d", p.version, to)
		p.version, p.updates = to, append(p.updates, metadata.UpgradeFormat{Version: to})
	}
	return nil
}
