package merge

import (
	"context"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/curve"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/schema"
)

// placeID is the field id of a row's place on a curve. Iceberg reserves it, so no file has it.
const placeID = math.MaxInt32 - 199

// sampleShare is the hundredths of the budget for the sample of a curve, which is taken before anything is sorted.
const sampleShare = 20

// Cluster writes the rows of a task's files along a curve through the columns of some keys, with one GET for each file. The
// merger must have no sort order, and the task no runs.
//
// It is a merge of unsorted files whose only key is one more column: each row's place on the curve. The runs have that
// column last, and the final pass leaves it out. A curve through one column is that column's order.
func (m *Merger) Cluster(ctx context.Context, b *budget.Budget, task Task, by schema.SortOrder) (Stats, error) {
	keys, err := sort.Keys(m.layout, by)
	if err != nil {
		return Stats{}, err
	}
	forRuns := *m
	if forRuns.keys, forRuns.inline = keys, false; len(keys) > 1 {
		if forRuns.layout, forRuns.keys, err = withPlace(m.layout.Schema); err != nil {
			return Stats{}, err
		}
	}
	j := forRuns.newJob(b, task, m)
	defer j.draft.Close()
	defer j.spill.Close()
	runs, err := j.sortAlong(ctx, keys)
	if err == nil {
		err = j.mergeAll(ctx, nil, runs, true)
	}
	if err != nil {
		return j.Stats, err
	}
	return j.end(ctx)
}

// withPlace returns the layout of a schema with one more column, each row's place on the curve, and the key that sorts
// by that column.
func withPlace(sc *iceberg.Schema) (*column.Layout, []sort.Key, error) {
	place := schema.Unclaimed(sc, iceberg.NestedField{ID: placeID, Name: "_place", Type: iceberg.PrimitiveTypes.Int64})
	order := schema.SortOrder{Fields: []schema.SortField{{SourceID: placeID, Transform: iceberg.IdentityTransform{}}}}
	layout, err := column.NewLayout(iceberg.NewSchema(sc.ID, append(sc.Fields(), place)...), order, false)
	if err != nil {
		return nil, nil, err
	}
	keys, err := sort.Keys(layout, order)
	return layout, keys, err
}

// sortAlong turns the task's files into runs. A curve needs a sample of them all, so they wait in a stash meanwhile.
func (j *job) sortAlong(ctx context.Context, keys []sort.Key) (runs []sort.Run, err error) {
	j.stash, j.unsorted = j.budget.Stash(share(j.budget, spoolShare)), j.Files
	defer j.stash.Close()
	if len(keys) > 1 {
		j.unsorted, err = ordered.Map(ctx, sideBySide, j.Files, func(ctx context.Context, f *File) (*File, error) {
			return fetch(ctx, j.Store, f, j.stash)
		})
		for _, key := range keys {
			j.axes = append(j.axes, key.Position)
		}
		if err == nil {
			j.curve, err = j.fitCurve(ctx, j.unsorted)
		}
		if err != nil {
			return nil, err
		}
	}
	return j.sortFiles(ctx, 0)
}

// fitCurve makes the curve from a sample of files that have been fetched. Deleted rows are sampled too, so that the
// deletes do not have to be read twice.
func (j *job) fitCurve(ctx context.Context, files []*File) (*curve.Curve, error) {
	firsts := make([]int64, len(files)+1)
	for i, f := range files {
		firsts[i+1] = firsts[i] + f.Rows
	}
	sample := curve.NewSample(j.layout, j.axes, firsts[len(files)], share(j.budget, sampleShare))
	reading := j.budget.Split(share(j.budget, pageShare))
	defer reading.Close()
	needs := slices.Repeat([]int64{reading.Limit() / mostSorters(reading.Threads())}, len(files))
	err := reading.SideBySide(ctx, needs, func(ctx context.Context, i int, b *budget.Budget) error {
		in, err := j.project(ctx, files[i], files[i].spooled())
		if err != nil {
			return err
		}
		meter := &column.Meter{Limit: b.Limit(), Cores: b, Spill: b, Refuse: func(page, total int64) error {
			return b.RowTooLarge("sampling "+in.name, page, total, b.Limit())
		}}
		return sample.Add(ctx, in.projection.Pages, firsts[i], firsts[i+1], meter)
	})
	if err != nil {
		return nil, err
	}
	return sample.Curve(), nil
}

// addPlaces gives rows that are about to be sorted their places, if the job has a curve.
func (j *job) addPlaces(rows *sort.Unsorted) {
	if j.curve == nil {
		return
	}
	place := j.keys[0].Position
	rows.Pages, rows.Sizes[place].Cost = j.curve.Source(rows.Pages, rows.Rows, place), curve.PageMemory
	for _, position := range j.axes {
		rows.Sizes[place].Cost += rows.Sizes[position].Cost
		j.report(0, rows.Sizes[position].Stored)
	}
}
