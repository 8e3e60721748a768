package rowdelete

import (
	"context"
	"hash/maphash"
	"iter"
	"slices"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
)

// Where prepares the removal of the rows for which f is true; a nil f selects every row. Where metadata cannot
// decide a file, the filter's columns are read, so that only the files which do hold such a row are cut.
func (j *Job) Where(ctx context.Context, f *filter.Filter) (Removal, error) {
	c := choice{filter: f}
	r, err := j.follow(ctx, f.IDs(), func(ctx context.Context, at *scan.Table) (Removal, error) { return j.remove(ctx, at, c) })
	r.Leaving = lookup.Leaving{IDs: f.IDs(), Spares: c.spares, File: func(task *scan.Task) bool {
		spec := j.Table.Metadata.PartitionSpecByID(task.File.SpecID)
		return spec != nil && f.File(*spec, &task.File) == filter.All
	}}
	return r, err
}

// remove works out the removal of the chosen rows from one version of the table.
func (j *Job) remove(ctx context.Context, at *scan.Table, c choice) (Removal, error) {
	found, err := j.find(ctx, at, c)
	if err != nil {
		return Removal{}, err
	}
	if j.digest == nil {
		j.digest = &found.digest
	} else if j.Overwrites && found.digest != *j.digest {
		return Removal{}, commit.Conflict(at.Table, "it added, deleted or moved rows that this overwrite replaces; nothing was changed: run it again")
	}

	r := Removal{Change: commit.Change{Operation: commit.Overwrite}, Hidden: found.hidden}
	if r.rewrites, err = standing(found.matching); err != nil {
		return Removal{}, err
	}
	var cut []*file
	var goes int
	for _, f := range found.matching {
		switch {
		case f.rewrite != nil:
			goes++
		case f.chosen == 0 && !f.renew:
		case f.chosen+f.hidden == f.File.Rows:
			r.Removed, r.Hidden, goes = append(r.Removed, f.File), r.Hidden+f.hidden, goes+1
		case j.MergeOnRead:
			cut = append(cut, f)
		default:
			cut, goes = append(cut, f), goes+1
		}
	}
	switch {
	case c.keys != nil:
		r.Guard = []*filter.Filter{c.filter}
	case goes == found.undecided:
		r.RemoveWhere = []*filter.Filter{c.filter}
	case found.whole == 0:
		r.Guard = []*filter.Filter{c.filter}
	default:
		err = r.nameWholeFiles(at.Plan(ctx, c.filter, nil), c.filter)
	}
	if err == nil && len(cut) > 0 && j.ApproveCut != nil {
		err = j.ApproveCut(cut[0].File.Path)
	}
	switch {
	case err != nil:
	case j.MergeOnRead:
		err = j.mark(ctx, at, cut, &r)
	default:
		err = j.copy(ctx, at, c, without, cut, &r)
		r.replace()
	}
	return r, err
}

// findings say where the chosen rows are in one version of the table.
type findings struct {
	// whole counts the files in which metadata shows that every row is chosen, and hidden their deleted rows.
	whole  int
	hidden int64
	// undecided counts the files that metadata cannot decide. matching are those of them that have a chosen row, if
	// only a deleted one.
	undecided int
	matching  []*file
	// digest is a hash of the files that have live chosen rows, and of how many each has.
	digest uint64
}

var seed = maphash.MakeSeed()

func (s *findings) note(task *scan.Task, rows int64) {
	type entry struct {
		path             string
		snapshotID, rows int64
	}
	if rows > 0 {
		s.digest += maphash.Comparable(seed, entry{task.File.Path, task.SnapshotID, rows})
	}
}

func (j *Job) find(ctx context.Context, at *scan.Table, c choice) (s findings, err error) {
	var undecided, withDeletes []*file
	for task, err := range at.Plan(ctx, c.filter, nil) {
		switch {
		case err != nil:
			return s, err
		case c.skip != nil && c.skip(&task):
		case task.Match == filter.Some || c.keys != nil:
			undecided = append(undecided, j.file(task))
		case len(task.Deletes) > 0:
			s.whole, withDeletes = s.whole+1, append(withDeletes, j.file(task))
		default:
			s.whole++
			s.note(&task, task.File.Rows)
		}
	}
	if err := checkDistinct(at, undecided); err != nil {
		return s, err
	}
	if err := j.search(ctx, at, c, undecided); err != nil {
		return s, err
	}
	if s.hidden, err = j.countHidden(ctx, at, withDeletes); err != nil {
		return s, err
	}
	s.undecided = len(undecided)
	s.matching = slices.DeleteFunc(undecided, func(f *file) bool { return len(f.matches) == 0 && !f.renew })
	if err := j.count(ctx, at, s.matching); err != nil {
		return s, err
	}
	for _, f := range withDeletes {
		s.note(&f.Task, f.File.Rows-f.hidden)
	}
	for _, f := range s.matching {
		s.note(&f.Task, f.chosen)
	}
	return s, nil
}

// nameWholeFiles lists the files in which every row matches. The commit cannot be left to find them by the filter
// when some file stays that metadata alone does not rule out.
func (r *Removal) nameWholeFiles(tasks iter.Seq2[scan.Task, error], f *filter.Filter) error {
	r.Guard = []*filter.Filter{f}
	for task, err := range tasks {
		if err != nil {
			return err
		}
		if task.Match == filter.All {
			r.Removed = append(r.Removed, slim(task).File)
		}
	}
	return nil
}

// checkDistinct refuses a file that is listed twice. A commit removes all entries of a path, whichever were read.
func checkDistinct(at *scan.Table, files []*file) error {
	seen := make(map[string]bool, len(files))
	for _, f := range files {
		if seen[f.File.Path] {
			return at.ListedTwice(f.File.Path)
		}
		seen[f.File.Path] = true
	}
	return nil
}
