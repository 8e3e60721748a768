package ingest

import (
	"context"
	"errors"
	"maps"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/schema"
)

// commit puts the files into the table and completes res. If that surely failed, it deletes them.
func (j *Job) commit(ctx context.Context, p plan, files []schema.DataFile, res *Result) (err error) {
	defer func() {
		if err != nil && !errors.Is(err, errs.ErrCommitUnknown) && !j.DryRun {
			paths := make([]string, len(files))
			for i := range files {
				paths[i] = files[i].Path
			}
			p.table.Discard(ctx, paths...)
		}
	}()
	if p.isNew {
		change := commit.Change{Operation: commit.Append, Added: files}
		if j.Mode != Append || len(p.table.Schema().IdentifierFieldIDs) > 0 {
			// A REST catalog may have created the table by now, and others may have written to it.
			change.Operation, change.Guard = commit.Overwrite, []*filter.Filter{nil}
		}
		return j.commitNew(ctx, p, change, res)
	}
	change, err := j.removal(ctx, p, files)
	if err != nil {
		return err
	}
	files = append(files, change.Added...)
	change.Added = files
	if err = j.commitTo(ctx, p, change, res); err == nil && res.Commit.Empty() {
		res.ColumnsAdded, res.NothingToDo = nil, "the input has no rows, and neither has what it would replace"
	}
	return err
}

// commitTo commits to a table that exists, together with any new columns.
func (j *Job) commitTo(ctx context.Context, p plan, change commit.Change, res *Result) (err error) {
	if change.DryRun = j.DryRun; len(p.added) > 0 {
		change.Schema = p.columns
	}
	if res.Commit, err = commit.Snapshot(ctx, p.table, j.prepared(change)); err == nil {
		res.Table = res.Commit.Table
	}
	return err
}

// prepared has every attempt check and store the key and the offsets, once the change's own Prepare has run.
func (j *Job) prepared(change commit.Change) commit.Change {
	own := change.Prepare
	change.Prepare = func(ctx context.Context, current *catalog.Table, c *commit.Change) error {
		if own != nil {
			if err := own(ctx, current, c); err != nil {
				return err
			}
		}
		return j.sieve.Prepare(ctx, current, c)
	}
	return change
}

// removal returns the part of the change that concerns the rows already there.
func (j *Job) removal(ctx context.Context, p plan, files []schema.DataFile) (commit.Change, error) {
	switch j.Mode {
	case Append:
		return commit.Change{Operation: commit.Append}, nil
	case OverwritePartitions:
		return j.Remover.Partitions(ctx, p.table, files)
	}
	return j.Remover.Where(ctx, p.table, p.where)
}

// commitNew creates the table together with its first snapshot.
func (j *Job) commitNew(ctx context.Context, p plan, change commit.Change, res *Result) (err error) {
	res.Created, res.Table, res.Commit = true, p.table, &commit.Result{}
	if j.DryRun {
		for i := range change.Added {
			res.Commit.Added.Add(&change.Added[i])
		}
		return nil
	}
	if change = j.prepared(change); len(change.Added) == 0 {
		res.Commit.Table, err = j.Catalog.Publish(ctx, p.table)
	} else {
		res.Commit, err = commit.Snapshot(ctx, p.table, change)
	}
	if errors.Is(err, catalog.ErrExists) {
		res.Created = false
		res.Commit, err = j.joinWinner(ctx, p.table, change)
	}
	if err == nil {
		res.Table = res.Commit.Table
	}
	return err
}

// joinWinner appends or upserts to the table that another writer created while ours was staged, provided that our
// files are what would have been written for it. Writers that start together thus all succeed.
func (j *Job) joinWinner(ctx context.Context, ours *catalog.Table, change commit.Change) (*commit.Result, error) {
	theirs, err := j.Catalog.Load(ctx, j.Name)
	if err != nil {
		return nil, err
	}
	spec, want, have := ours.Spec(), Describe(ours).Properties, Describe(theirs).Properties
	delete(want, createdAtKey)
	delete(have, createdAtKey)
	alike := theirs.Schema().Equals(ours.Schema()) && spec.Equals(theirs.Spec()) &&
		theirs.Metadata.SortOrder().Equals(ours.Metadata.SortOrder()) &&
		theirs.Metadata.Location() == ours.Metadata.Location() && theirs.Metadata.Version() == ours.Metadata.Version() &&
		maps.Equal(have, want)
	if !alike || change.Operation != commit.Append && j.Upserter == nil {
		return nil, j.forestalled()
	}
	return commit.Snapshot(ctx, theirs, change)
}

// createdAtKey is the property in which Java's REST servers note when a table was staged.
const createdAtKey = "created-at"

func (j *Job) forestalled() error {
	return errs.Mark(errs.ErrConflict, "another writer created %s meanwhile; nothing was changed: run it again", j.Name)
}
