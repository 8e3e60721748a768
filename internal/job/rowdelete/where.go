package rowdelete

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/scan"
)

// Where prepares the removal of the rows for which f is true; a nil f selects every row. Where metadata cannot
// decide a file, the filter's columns are read, so that only the files which do hold such a row are cut.
func (j *Job) Where(ctx context.Context, f *filter.Filter) (Removal, error) {
	at, err := j.snapshot()
	if err != nil {
		return Removal{}, err
	}
	var undecided, withDeletes []scan.Task
	for task, err := range at.Plan(ctx, f, nil) {
		if err != nil {
			return Removal{}, err
		}
		if task.Match == filter.Some {
			undecided = append(undecided, slim(task))
		} else if len(task.Deletes) > 0 {
			withDeletes = append(withDeletes, slim(task))
		}
	}
	if err := j.checkDistinct(undecided); err != nil {
		return Removal{}, err
	}
	matches, err := j.countMatches(ctx, at, f, undecided)
	if err != nil {
		return Removal{}, err
	}

	r := Removal{Change: commit.Change{Operation: commit.Overwrite}}
	candidates := len(undecided)
	undecided = slices.DeleteFunc(undecided, func(task scan.Task) bool { return matches[task.File.Path] == 0 })
	if r.Hidden, err = j.countHidden(ctx, at, withDeletes); err != nil {
		return Removal{}, err
	}
	live, err := j.countLive(ctx, at, undecided)
	if err != nil {
		return Removal{}, err
	}
	var cut []scan.Task
	for _, task := range undecided {
		path := task.File.Path
		kept := live[path] - matches[path]
		if kept > 0 {
			cut = append(cut, task)
		}
		if kept == 0 || !j.MergeOnRead {
			r.Removed = append(r.Removed, task.File)
			r.Kept, r.Hidden = r.Kept+kept, r.Hidden+task.File.Rows-live[path]
		}
	}
	if len(r.Removed) == candidates {
		r.RemoveWhere = []*filter.Filter{f}
	} else if err := r.nameWholeFiles(at.Plan(ctx, f, nil), f); err != nil {
		return Removal{}, err
	}
	switch {
	case len(cut) == 0:
	case j.MetadataOnly:
		err = errs.Invalid("the filter matches only some rows of %s, which metadata alone cannot remove: make the filter follow the partitions, or leave out --metadata-only", cut[0].File.Path)
	case j.MergeOnRead:
		err = j.mark(ctx, at, f, cut, &r)
	default:
		r.Added, err = j.rewrite(ctx, at, f, cut, r.Kept)
	}
	return r, err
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
func (j *Job) checkDistinct(tasks []scan.Task) error {
	seen := make(map[string]bool, len(tasks))
	for _, task := range tasks {
		if seen[task.File.Path] {
			return errs.Invalid("table %s lists %s twice, so its rows are doubled: remove it with delete --file and add it once with add-files", j.Table.Name, task.File.Path)
		}
		seen[task.File.Path] = true
	}
	return nil
}

func (j *Job) snapshot() (*scan.Table, error) {
	if err := j.Table.Writable(); err != nil {
		return nil, err
	}
	return scan.At(j.Table, scan.Version{})
}

// slim drops a task's column metrics, which are most of its size and have served their purpose.
func slim(task scan.Task) scan.Task {
	task.File.Columns = nil
	return task
}

// countMatches returns how many live rows of each file match, by path.
func (j *Job) countMatches(ctx context.Context, at *scan.Table, f *filter.Filter, tasks []scan.Task) (map[string]int64, error) {
	path := unclaimed(at.Columns, scan.FileColumn)
	q, err := scan.Bind(at.Columns, scan.Selection{Select: []string{path.Name}}, nil, path)
	if err != nil {
		return nil, err
	}
	matches := map[string]int64{}
	reader := scan.NewReader(at.Store, j.Budget)
	defer reader.Close()
	for batch, err := range reader.ReadTasks(ctx, at, q.Where(f), all(tasks), j.stage("searching", tasks)) {
		if err != nil {
			return nil, err
		}
		// A batch comes from one file. The path is copied so that the batch can be freed.
		matches[strings.Clone(batch.Column(0).(*array.String).Value(0))] += batch.NumRows()
	}
	return matches, nil
}

// countLive returns how many rows of each file are not deleted, by path. It reads only the files that have deletes.
func (j *Job) countLive(ctx context.Context, at *scan.Table, tasks []scan.Task) (map[string]int64, error) {
	live, err := j.countMatches(ctx, at, nil, slices.DeleteFunc(slices.Clone(tasks), func(task scan.Task) bool { return len(task.Deletes) == 0 }))
	if err != nil {
		return nil, err
	}
	for _, task := range tasks {
		if len(task.Deletes) == 0 {
			live[task.File.Path] = task.File.Rows
		}
	}
	return live, nil
}

// countHidden counts the rows that delete files hide in files that go as a whole. The count is only reported, so
// a file that cannot be read, which is a good reason to remove it, is no failure.
func (j *Job) countHidden(ctx context.Context, at *scan.Table, tasks []scan.Task) (int64, error) {
	live, err := j.countLive(ctx, at, tasks)
	if err != nil {
		if ctx.Err() == nil {
			j.Warn("the count of removed rows includes some that were deleted already: " + err.Error())
		}
		return 0, ctx.Err()
	}
	var hidden int64
	for _, task := range tasks {
		hidden += task.File.Rows - live[task.File.Path]
	}
	return hidden, nil
}

// unclaimed returns a metadata column under a name that none of the table's has.
func unclaimed(sc *iceberg.Schema, column iceberg.NestedField) iceberg.NestedField {
	for {
		if _, taken := sc.FindFieldByName(column.Name); !taken {
			return column
		}
		column.Name += "_"
	}
}

func all(tasks []scan.Task) iter.Seq2[scan.Task, error] {
	return func(yield func(scan.Task, error) bool) {
		for _, task := range tasks {
			if !yield(task, nil) {
				return
			}
		}
	}
}

func (j *Job) stage(name string, tasks []scan.Task) scan.Progress {
	var total int64
	for _, task := range tasks {
		total += task.File.Size
	}
	return func(done int64) { j.Progress(name, done, total) }
}
