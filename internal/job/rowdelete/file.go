package rowdelete

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// file is what a job has found out about a data file, and written for it. It lasts from one look to the next.
type file struct {
	// Task is that of the latest look.
	scan.Task
	// matches are bitmaps of the chosen rows, deleted or not. They are complete once searched is set.
	searched bool
	matches  []budget.Piece
	// renew is set if the file is to be copied whatever it holds.
	renew bool

	// deleted is a bitmap of the rows that Deletes remove, and hidden is their number. chosen counts the matches that are
	// not among them. All three are up to date while counted is set.
	counted        bool
	deleted        budget.Piece
	hidden, chosen int64

	// marks are the delete files that hide the chosen rows, in place of superseded. They too depend on Deletes.
	marks, superseded []schema.DataFile
	// rewrite has copied the rows that stay, or is nil.
	rewrite *rewrite
}

// file returns what is known of a task's file, less what a change of its deletes has outdated.
func (j *Job) file(task scan.Task) *file {
	f := j.files[task.Identity()]
	if f == nil {
		f = new(file)
		j.files[task.Identity()] = f
	} else if !manifest.SameFiles(f.Deletes, task.Deletes) {
		f.counted, f.marks, f.superseded = false, nil, nil
	}
	f.Task = slim(task)
	return f
}

// slim drops a task's column metrics, which are most of its size and have served their purpose.
func slim(task scan.Task) scan.Task {
	task.File.Columns = nil
	return task
}

func tasksOf(files []*file) []scan.Task {
	tasks := make([]scan.Task, len(files))
	for i, f := range files {
		tasks[i] = f.Task
	}
	return tasks
}

// count reads the deletes of the files that have not been counted with the deletes that they have now.
func (j *Job) count(ctx context.Context, at *scan.Table, files []*file) error {
	files = slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.counted })
	reading := j.Budget.Rest()
	defer reading.Close()
	reader := scan.NewReader(at.Store, reading)
	defer reader.Close()
	return at.EachDeleted(ctx, reader, tasksOf(files), func(i int, deleted *roaring64.Bitmap) error {
		f := files[i]
		matches, err := budget.Bitmap(f.matches...)
		if err != nil {
			return err
		}
		f.hidden, f.chosen = int64(deleted.GetCardinality()), int64(matches.GetCardinality()-matches.AndCardinality(deleted))
		if len(f.matches) > 0 || f.renew {
			f.deleted, err = j.stash.PutBitmap(deleted)
		}
		f.counted = err == nil
		return err
	})
}

// countHiddenIn is countHidden for those files that f does not rule out and for which goes is true.
func (j *Job) countHiddenIn(ctx context.Context, at *scan.Table, f *filter.Filter, goes func(*scan.Task) bool) (int64, error) {
	var withDeletes []*file
	for task, err := range at.Plan(ctx, f, nil) {
		if err != nil {
			return 0, err
		}
		if goes(&task) && len(task.Deletes) > 0 {
			withDeletes = append(withDeletes, j.file(task))
		}
	}
	return j.countHidden(ctx, at, withDeletes)
}

// countHidden counts the rows that delete files hide in files that go as a whole. The count is only reported, so
// a file that cannot be read, which is a good reason to remove it, is no failure.
func (j *Job) countHidden(ctx context.Context, at *scan.Table, files []*file) (hidden int64, _ error) {
	if err := j.count(ctx, at, files); err != nil && ctx.Err() == nil && !j.warned {
		j.warned = true
		j.Warn("the count of removed rows includes some that were deleted already: " + err.Error())
	}
	for _, f := range files {
		hidden += f.hidden
	}
	return hidden, ctx.Err()
}
