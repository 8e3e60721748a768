package merge

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/ordered"
)

// While files are sorted, the budget is divided into these hundredths.
const (
	sortShare = 88
	// Out of that come deleteShare, for File.Deleted if a file has deletes, and heldShare, for the runs of a task so
	// small that they need not touch the disk. The merge that follows takes heldShare out of pageShare.
	deleteShare = 30
	heldShare   = 30
)

// usualSorter is the memory that each of the sorts that run side by side should have.
const usualSorter = 40 << 20

// sortFiles turns the unsorted files into runs, with one GET each. open counts the rows of the other inputs.
func (j *job) sortFiles(ctx context.Context, open int64) ([]sort.Run, error) {
	files, rows, size := j.unsorted, open, int64(0)
	j.unsorted, j.Sorted = nil, j.Sorted+len(files)
	for _, f := range files {
		rows, size = rows+f.Rows, size+f.Size
	}
	var held int64
	if open == 0 && j.spill.held() == 0 && size <= j.budget.Limit()/j.expansion {
		held = share(j.budget, heldShare)
	}
	memory := share(j.budget, sortShare) - held - j.spill.held() - j.stash.Held() - j.draft.Stash().Held()
	if slices.ContainsFunc(j.Files, func(f *File) bool { return f.Deleted != nil }) {
		memory -= share(j.budget, deleteShare)
	}
	workers := min(mostSorters(j.budget.Threads()), max(memory/usualSorter, 1))

	// Each run gets its rows' share of the merge's memory, so that all fit in one pass.
	const fewRuns, leastPages = 256, 32 << 10
	perRow := float64(j.pageMemory()-held-share(j.budget, 2)) / float64(max(rows, 1))
	longest := max(j.usualRun, rows/fewRuns)
	shortest := min(max(j.usualRun/4, int64(float64(leastPages+j.runOverhead())/perRow)), longest/2)
	batches := j.batch(files, shortest, memory/workers)
	workers = min(workers, int64(len(batches)))

	// A sorter has a stash to itself while it runs, so that the pages of a chunk lie side by side.
	stashes := make(chan *budget.Stash, workers)
	for range workers {
		stashes <- j.spill.own(j.budget, held/workers)
	}
	runs, tried := make([][]sort.Run, len(batches)), make([]bool, len(batches))
	var again atomic.Int64
	needs := slices.Repeat([]int64{memory / workers}, len(batches))
	sorting := j.budget.Split(memory)
	defer sorting.Close()
	err := sorting.SideBySide(ctx, needs, func(ctx context.Context, i int, b *budget.Budget) (err error) {
		if tried[i] {
			again.Add(1)
		}
		stash := <-stashes
		defer func() { stashes <- stash }()
		tried[i] = true
		runs[i], err = j.sortBatch(ctx, batches[i], b, &sort.Columns{
			Layout: j.layout, Sorter: sort.Sorter{Keys: j.keys, Threads: max(b.Threads()/int(workers), 1)},
			Stash: stash, Compress: j.spaceMatters(b), Longest: longest, Progress: j.advance,
			RunMemory: func(rows int64) int64 { return int64(perRow*float64(rows)) - j.runOverhead() },
		})
		return err
	})
	j.Restarts += int(again.Load())
	return slices.Concat(runs...), err
}

// batch groups consecutive files that are to be sorted together. A group ends once it has worthRun rows, or when a
// sorter's memory has no room for another file or its footer.
func (j *job) batch(files []*File, worthRun, memory int64) (batches [][]*File) {
	most := min(maxFiles, memory/8/read.Footprint(len(j.layout.Elements), 1))
	var rows, size int64
	for _, f := range files {
		if n := len(batches); n == 0 || rows >= worthRun || size+f.Size > memory || int64(len(batches[n-1])) >= most {
			batches, rows, size = append(batches, nil), 0, 0
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], f)
		rows, size = rows+f.Rows, size+f.Size
	}
	return batches
}

// sortBatch sorts the rows of files, taken end to end, within b.
func (j *job) sortBatch(ctx context.Context, files []*File, b *budget.Budget, sorter *sort.Columns) ([]sort.Run, error) {
	stash := b.Stash(b.Limit() / 8)
	defer stash.Close()
	inputs, err := ordered.Map(ctx, sideBySide, files, func(ctx context.Context, f *File) (*input, error) {
		return j.openWhole(ctx, f, stash)
	})
	if err != nil {
		return nil, err
	}
	all := sort.Unsorted{Name: files[0].Path, Sizes: make([]read.Size, len(j.layout.Leaves))}
	if len(files) > 1 {
		all.Name += fmt.Sprintf(" or one of the %d files after it", len(files)-1)
	}
	var (
		sources []column.Source
		origins []*rowmap.Rows
	)
	memory := b.Limit() - stash.Held()
	for _, in := range inputs {
		sources, origins, memory = append(sources, in.pages), append(origins, in.origin), memory-in.projection.Footprint()
		all.Rows, all.Stored, all.Bytes = all.Rows+in.rows, all.Stored+in.file.Rows, all.Bytes+in.bytes
		for position := range all.Sizes {
			all.Sizes[position].Add(in.projection.Size(position))
		}
	}
	all.Pages, all.Origin, sorter.Budget = column.Concat(sources...), rowmap.Join(origins...), b.Split(max(memory, b.Limit()/2))
	j.addPlaces(&all)
	return sorter.Sort(ctx, all)
}
