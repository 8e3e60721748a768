package rowdelete

import (
	"context"
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/store"
)

// Files prepares the removal of data files. A path may be spelled otherwise than the table spells it. One that
// the table does not have fails the commit, unless ignoreMissing.
func (j *Job) Files(ctx context.Context, paths []string, ignoreMissing bool) (Removal, error) {
	var first []scan.Identity
	looked := false
	return j.follow(ctx, nil, func(ctx context.Context, at *scan.Table) (Removal, error) {
		r, live, err := j.named(ctx, at, paths, ignoreMissing)
		if err != nil {
			return Removal{}, err
		}
		if !looked {
			first, looked = slices.Collect(maps.Keys(live)), true
		}
		// A file that has been compacted meanwhile is a conflict and not merely missing: its rows are still there.
		if i := slices.IndexFunc(first, func(id scan.Identity) bool { return !live[id] }); i >= 0 {
			return Removal{}, commit.Conflict(at.Table, "it removed or replaced %s; nothing was changed: look at the table's files again", first[i].Path)
		}
		return r, nil
	})
}

// named works out the removal of some files from one version of the table, and returns those that are live there.
func (j *Job) named(ctx context.Context, at *scan.Table, paths []string, ignoreMissing bool) (_ Removal, _ map[scan.Identity]bool, err error) {
	live := map[scan.Identity]bool{}
	r := Removal{Change: commit.Change{Operation: commit.Overwrite, IgnoreMissing: ignoreMissing}}
	namer, found := store.FileNamer{}, map[string]bool{}
	for _, path := range paths {
		found[namer.Name(path)] = false
	}
	var withDeletes []*file
	for task, err := range at.Plan(ctx, nil, nil) {
		if err != nil {
			return Removal{}, nil, err
		}
		name := namer.Name(task.File.Path)
		if _, wanted := found[name]; !wanted {
			continue
		}
		found[name] = true
		id := task.Identity()
		id.HasRowIDs = false // Getting row ids does not make it another file here.
		live[id] = true
		if r.Removed = append(r.Removed, slim(task).File); len(task.Deletes) > 0 {
			withDeletes = append(withDeletes, j.file(task))
		}
	}
	for _, path := range paths {
		if !found[namer.Name(path)] {
			r.RemovePaths = append(r.RemovePaths, path)
		}
	}
	r.Hidden, err = j.countHidden(ctx, at, withDeletes)
	return r, live, err
}
