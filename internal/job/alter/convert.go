package alter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/deletecarry"
	"github.com/nilas-io/nilas/internal/rows/refill"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
	"github.com/nilas-io/nilas/internal/seq"
)

// conversion is an alteration that retypes columns. It splices their converted values into every data file, and commits
// those files with the new definition. Each attempt to commit converts only the files that are new since the one before,
// and carries the deletes of all files over. It also converts the files that an earlier conversion has missed.
type conversion struct {
	*job
	names   refill.Names
	carrier *deletecarry.Carrier
	// files has what the attempts have made, and latest those files that the last attempt needs.
	files  map[scan.Identity]*converted
	latest []*converted
	// keys has the converted equality deletes by the paths of their originals, and latestKeys those that the last attempt
	// needs.
	keys       map[string]schema.DataFile
	latestKeys []schema.DataFile
	// stash holds the positions of the files' misfits.
	stash *budget.Stash

	mutex   sync.Mutex
	written map[string]bool
}

// converted is a data file and the file that takes its place.
type converted struct {
	deletecarry.Rewrite
	done bool
	// misfits is a bitmap of the rows whose values did not convert. All of them must be deleted rows, which was last
	// checked against the delete files in checkedWith.
	misfits     budget.Piece
	checkedWith []schema.DataFile
}

// retype commits a request that converts columns. It returns nil if the request needs no conversion, as when every new type
// is a promotion.
func (j *job) retype(ctx context.Context) (res *commit.Result, err error) {
	if err := j.planned.Writable(); err != nil {
		return nil, err
	}
	first, err := j.planned.RefreshSame(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := j.decide(ctx, first); err != nil {
		return nil, err
	}
	if mayHaveMissed := j.plan.former() != nil && j.plan.version == first.Metadata.Version(); len(j.plan.retypes) == 0 && !mayHaveMissed {
		return nil, nil
	}
	carrying, stashing := j.budget.Split(j.budget.Limit()/6), j.budget.Split(j.budget.Limit()/32)
	defer carrying.Close()
	defer stashing.Close()
	c := &conversion{
		job: j, files: map[scan.Identity]*converted{}, written: map[string]bool{}, stash: stashing.Stash(stashing.Limit()),
		keys: map[string]schema.DataFile{},
	}
	c.carrier = deletecarry.New(deletecarry.Config{All: true, Skip: c.outlasts, Budget: carrying})
	defer func() { c.close(ctx, res, err) }()
	j.budget = j.budget.Rest()
	defer j.budget.Close()

	var restarts commit.Restarts
	prepare := func(ctx context.Context, current *catalog.Table, change *commit.Change) error {
		// The files that are already converted carry the field ids that the first plan gave out, so no other writer may
		// have taken those ids.
		if current.Metadata.LastColumnID() != first.Metadata.LastColumnID() {
			return changedColumns(current)
		}
		return restarts.Judge(ctx, current, c.prepare(ctx, current, change))
	}
	// Most of the work comes before the commit, whose time is limited.
	if err := prepare(ctx, first, &commit.Change{DryRun: j.DryRun}); err != nil && !errors.Is(err, catalog.ErrLost) {
		return nil, err
	}
	return commit.Snapshot(ctx, first, commit.Change{Operation: commit.Overwrite, Prepare: prepare, DryRun: j.DryRun})
}

// prepare makes change the alteration of one version of the table.
func (c *conversion) prepare(ctx context.Context, current *catalog.Table, change *commit.Change) (err error) {
	if change.Updates, err = c.decide(ctx, current); err != nil {
		return err
	}
	altered := *current
	if altered.Metadata, err = current.Metadata.Apply(change.Updates, ""); err != nil {
		return errs.Invalid("cannot change table %s: %w", current.Name, err)
	}
	at, err := scan.At(&altered, scan.Version{})
	if err != nil {
		return err
	}
	if err := c.catchUp(ctx, at); err != nil {
		return err
	}
	var rewrites []*deletecarry.Rewrite
	for _, f := range c.latest {
		rewrites = append(rewrites, &f.Rewrite)
		change.Added, change.Removed = append(change.Added, f.Outputs...), append(change.Removed, f.Inputs[0].File)
	}
	if len(c.plan.retypes) > 0 {
		// Every delete file goes with the data files. An equality delete that stayed could name a column that is gone.
		if err := removeDeletes(ctx, at, change); err != nil {
			return err
		}
	} else if err := c.repair(ctx, at, change); err != nil {
		return err
	}
	change.PlannedOn = at.Snapshot
	return c.carrier.Prepare(ctx, current, change, rewrites)
}

// removeDeletes has a change remove all delete files of a snapshot.
func removeDeletes(ctx context.Context, at *scan.Table, change *commit.Change) error {
	return eachDelete(ctx, at, func(e manifest.Entry) error {
		change.Removed = append(change.Removed, e.File)
		return nil
	})
}

// eachDelete visits the delete files of a snapshot.
func eachDelete(ctx context.Context, at *scan.Table, visit func(manifest.Entry) error) error {
	tree := manifest.New(at.Store, at.Metadata)
	manifests, err := tree.List(ctx, at.Snapshot)
	if err != nil {
		return err
	}
	_, deletes := manifest.ByContent(manifests)
	return seq.Each(tree.Live(ctx, deletes...), visit)
}

// catchUp converts the files of a snapshot for which that is still to do, and sets latest to those that are replaced.
func (c *conversion) catchUp(ctx context.Context, at *scan.Table) error {
	var (
		todo        []scan.Task
		names       []string
		done, total int64
	)
	c.latest = nil
	seen := map[string]bool{}
	for task, err := range at.Plan(ctx, nil, nil) {
		if err != nil {
			return err
		}
		if seen[task.File.Path] {
			return at.ListedTwice(task.File.Path)
		}
		task.Deletes = slices.DeleteFunc(task.Deletes, c.outlasts)
		f := c.files[task.Identity()]
		// A file is converted again if a rollback has brought back a row whose value did not convert, which then fails.
		if f == nil || !f.done || f.misfits.Len() > 0 && !manifest.SameFiles(f.checkedWith, task.Deletes) && !c.stillDeleted(ctx, at, task, f) {
			f = new(converted)
			c.files[task.Identity()] = f
			todo, names, total = append(todo, task), append(names, c.names.Next(task.File.Path)), total+task.File.Size
		}
		seen[task.File.Path], c.latest = true, append(c.latest, f)
	}
	former := c.plan.former()
	err := refill.SideBySide(ctx, c.budget, len(todo), func(ctx context.Context, i int, share *budget.Budget) error {
		task := todo[i]
		f := c.files[task.Identity()]
		filler, err := c.plan.filler(ctx, at, &task.File, former, share)
		if err == nil && len(filler.Fields) > 0 {
			err = c.convertFile(ctx, at, filler, task, names[i], f, share)
		}
		if err != nil {
			return err
		}
		f.done = true
		c.mutex.Lock()
		defer c.mutex.Unlock()
		for _, output := range f.Outputs {
			c.written[output.Path] = true
		}
		done += task.File.Size
		c.progress("converting", done, total)
		return nil
	})
	c.latest = slices.DeleteFunc(c.latest, func(f *converted) bool { return f.Inputs == nil })
	return err
}

// stillDeleted reports whether a file's misfits are known to be among the rows that a task's deletes remove.
func (c *conversion) stillDeleted(ctx context.Context, at *scan.Table, task scan.Task, f *converted) bool {
	misfits, errStash := budget.Bitmap(f.misfits)
	deleted, errRead := deletedIn(ctx, at, task, c.budget.Rest())
	f.checkedWith = task.Deletes
	return errStash == nil && errRead == nil && misfits.AndCardinality(deleted) == misfits.GetCardinality()
}

// deletedIn returns the deleted rows of a task's file. It closes the budget.
func deletedIn(ctx context.Context, at *scan.Table, task scan.Task, b *budget.Budget) (*roaring64.Bitmap, error) {
	defer b.Close()
	if len(task.Deletes) == 0 {
		return roaring64.New(), nil
	}
	reader := scan.NewReader(at.Store, b)
	defer reader.Close()
	return at.Deleted(ctx, reader, task)
}

func (c *conversion) convertFile(
	ctx context.Context, at *scan.Table, filler *refill.Filler, task scan.Task, name string, f *converted, b *budget.Budget,
) error {
	deleted, err := deletedIn(ctx, at, task, b.Rest())
	if err != nil {
		return err
	}
	retypers, misfits := make([]*columns.Retyper, len(filler.Fields)), roaring64.New()
	for i, to := range filler.Fields {
		if retypers[i], err = columns.NewRetyper(filler.Sources[i], to, filler.Schema.IdentifierFieldIDs); err != nil {
			return err
		}
	}
	res, err := filler.Fill(ctx, at, task, name, func(rows scan.Batches, slots []int, emit func([]arrow.Array, []int) error) error {
		return seq.Each(rows, func(batch arrow.RecordBatch) (err error) {
			values, positions := slices.Clone(batch.Columns()), batch.Column(0).(*array.Int64)
			for i, slot := range slots {
				values[slot], err = retypers[i].Convert(values[slot], func(row int, fault *columns.Error) error {
					if position := uint64(positions.Value(row)); deleted.Contains(position) {
						misfits.Add(position)
						return nil
					}
					return misfit(at.Name, task.File.Path, positions.Value(row), fault, !c.plan.stores(filler.Sources[i]))
				})
				if err != nil {
					return err
				}
			}
			return emit(values, nil)
		})
	}, b)
	if err != nil {
		return err
	}
	task.File.Columns = nil // They are most of an entry's size, and have served their purpose.
	if f.Inputs, f.Outputs, f.checkedWith = []manifest.Entry{task.Entry}, res.Outputs, task.Deletes; c.DryRun {
		f.Outputs = []schema.DataFile{refill.StandIn(task.File, name)}
	}
	if !misfits.IsEmpty() {
		f.misfits, err = c.stash.PutBitmap(misfits)
	}
	return err
}

// misfit returns the error for a live row whose value does not convert. missed is set if an earlier conversion missed its file.
func misfit(table, path string, position int64, fault *columns.Error, missed bool) error {
	advice := "update or delete the rows that have such a value, or choose another type"
	if missed {
		advice = "this file has the column's earlier type, so convert the column back to that, correct such rows, and convert it again"
	}
	value := "a value"
	if fault.Value != nil {
		value = "the value " + syntax.Excerpt(string(fault.Value))
	}
	return errs.Invalid("column %s of %s has %s, which does not convert: %w (position %d in %s); nothing was changed: %s",
		fault.Column, table, value, fault.Err, position, path, advice)
}

// close is given the outcome of the commit, and deletes the files that are surely not in the table.
func (c *conversion) close(ctx context.Context, res *commit.Result, err error) {
	c.carrier.Close(ctx, res, err)
	c.stash.Close()
	if c.DryRun || errors.Is(err, errs.ErrCommitUnknown) || err == nil && !res.Certain() {
		return
	}
	for _, f := range c.latest {
		if err == nil {
			delete(c.written, f.Outputs[0].Path)
		}
	}
	for _, f := range c.latestKeys {
		if err == nil {
			delete(c.written, f.Path)
		}
	}
	if len(c.written) > 0 {
		c.planned.Discard(ctx, slices.Sorted(maps.Keys(c.written))...)
	}
}
