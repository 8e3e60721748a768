package rowdelete

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// choice is the rows to remove: those that filter selects or, if keys is set, those of them whose columns hold one
// of the keys. The filter then selects at least those, and serves to prune. The zero value is every row.
type choice struct {
	filter  *filter.Filter
	keys    keySet
	columns []string
	// skip, if set, leaves files out. Only a choice by keys can have it.
	skip func(*scan.Task) bool
	// renew has every file that skip does not leave out copied, although it has no chosen row.
	renew bool
	// set is nil unless the rows are updated. It is then also keys, and chooses the rows that it would change.
	set assignments
}

// keySet clears keep for the rows of a batch that have one of its keys.
type keySet interface {
	Apply(batch arrow.RecordBatch, keep []bool) error
}

// spares tells which rows of a batch stay: those for which the filter is false or, as for a null, unknown.
func (c choice) spares(batch arrow.RecordBatch) ([]bool, error) {
	keep := slices.Repeat([]bool{true}, int(batch.NumRows()))
	if c.keys != nil {
		return keep, c.keys.Apply(batch, keep)
	}
	matches, err := c.filter.Eval(batch)
	if err != nil {
		return nil, err
	}
	for i := range keep {
		keep[i] = !matches.Value(i)
	}
	return keep, nil
}

// search finds the matches of the files that have not been searched. It leaves deletes aside, so that what it finds
// holds for as long as the file does.
func (j *Job) search(ctx context.Context, at *scan.Table, c choice, files []*file) error {
	files = slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.searched })
	if len(files) == 0 {
		return nil
	}
	tasks, byPath := tasksOf(files), map[string]*file{}
	for i, f := range files {
		tasks[i].Deletes, f.matches, f.renew, byPath[f.File.Path] = nil, nil, c.renew, f
	}
	path, position := schema.Unclaimed(at.Columns, scan.FileColumn), schema.Unclaimed(at.Columns, scan.PositionColumn)
	q, err := scan.Bind(at.Columns, scan.Selection{Select: append([]string{path.Name, position.Name}, c.columns...)}, nil, path, position)
	if err != nil {
		return err
	}
	reading := j.Budget.Rest()
	defer reading.Close()
	reader := scan.NewReader(at.Store, reading)
	defer reader.Close()

	// Only the positions of the latest file have to fit in memory.
	var latest *file
	found := roaring64.New()
	flush := func() error {
		if found.IsEmpty() {
			return nil
		}
		piece, err := j.stash.PutBitmap(found)
		latest.matches, found = append(latest.matches, piece), roaring64.New()
		return err
	}
	for batch, err := range reader.ReadTasks(ctx, at, q.Where(c.filter), seq.Of(tasks...), j.stage("searching", files)) {
		var keep []bool
		if err == nil && c.keys != nil {
			keep, err = c.spares(batch)
		}
		if err != nil {
			return err
		}
		// A batch comes from one file.
		if f := byPath[batch.Column(0).(*array.String).Value(0)]; f != latest {
			if err := flush(); err != nil {
				return err
			}
			latest = f
		}
		for i, position := range batch.Column(1).(*array.Int64).Int64Values() {
			if keep == nil || !keep[i] {
				found.Add(uint64(position))
			}
		}
	}
	err = flush()
	for _, f := range files {
		f.searched = err == nil
	}
	return err
}
