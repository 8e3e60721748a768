package merge

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge/rowmap"
	"github.com/nilas-io/nilas/internal/data/parquet"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// Task is the rows of one partition. Where keys tie, rows keep the order of their inputs, except that
// files which have to be sorted or converted come last: first those that are presorted, then those that are decoded.
type Task struct {
	Runs  []Run
	Files []*File
	Store store.Store
	// Decode returns the live rows of a file that is not sorted or whose pages cannot be moved as they
	// are, in the canonical Arrow form of the table's schema. It may take 30% of the budget.
	Decode func(ctx context.Context, f *File, data *io.SectionReader) iter.Seq2[arrow.RecordBatch, error]
	Output Output
	// Progress, if set, is told of more bytes read and of more bytes to read: those of runs made on the
	// way. It is called concurrently.
	Progress func(read, more int64)
}

// Stats tell how a merge differed from one pass over every input, and where the rows went.
type Stats struct {
	// Copied counts the files whose row groups were taken as they are, Decoded those that were sorted or
	// converted, and Restarts the passes that were given up.
	Copied, Decoded, Restarts int
	// Origin is the rows of the files that were output, end to end. It is nil if the inputs had none, or no row.
	Origin *rowmap.Rows
}

const (
	// maxFiles keeps the number of connections reasonable, and maxFanIn the depth of the tree of losers.
	maxFiles, maxFanIn = 512, 4096
	// sideBySide is how many files are opened or emitted at once. Each mostly waits for the disk or the network.
	sideBySide = 16
)

// job is one call of Merge. It works in rounds: each merges just enough inputs into runs for the rest to
// fit in one pass, and the round in which they all do writes the output.
type job struct {
	*Merger
	Task
	Stats
	budget *budget.Budget
	// draft receives the output, and stash the inputs that are held whole.
	draft *parquet.Draft
	stash *budget.Stash
	spill Spill
	fanIn int
	// undecoded are the files that wait for Decode.
	undecoded []*File
	// origins are those of the output so far.
	origins []*rowmap.Rows
	// early, if set, is on its way out already. Only finish is left to do then.
	early *earlyFile
}

// source is an input that is yet to be opened.
type source func(context.Context) (*input, error)

// Merge writes the rows of a task as files. It sends at most two GETs for each stored file, barring
// restarts. If it fails, some files may have been output.
func (m *Merger) Merge(ctx context.Context, b *budget.Budget, task Task) (Stats, error) {
	j := &job{Merger: m, Task: task, budget: b, draft: m.newDraft(b, m.final), fanIn: maxFanIn}
	defer j.draft.Close()
	// Files wait here while they may have neighbours to be merged with.
	var waiting []*File
	for _, cluster := range j.clusters() {
		rest, groups, err := j.tryCopy(ctx, cluster)
		if waiting = append(waiting, rest...); err == nil && len(groups) > 0 {
			err = j.mergeAll(ctx, waiting, nil, false)
			j.draft.Add(groups)
			waiting, j.Copied, j.origins = nil, j.Copied+1, append(j.origins, cluster[0].Origin)
		}
		if err != nil {
			return j.Stats, err
		}
	}
	if err := j.mergeAll(ctx, waiting, task.Runs, j.Copied == 0); err != nil {
		return j.Stats, err
	}
	j.Stats.Origin = rowmap.Join(j.origins...)
	return j.Stats, m.finish(ctx, b, j.draft, j.early, task.Output)
}

// mergeAll adds the rows of files and runs to the draft. If they are the only ones, it may output them instead.
func (j *job) mergeAll(ctx context.Context, files []*File, runs []Run, only bool) (err error) {
	j.stash = j.budget.Stash(share(j.budget, spoolShare))
	defer j.stash.Close()
	defer j.spill.Close()
	var sources []source
	for _, run := range runs {
		sources = append(sources, j.runSource(run))
	}
	for _, f := range files {
		if f.Sorted || len(j.keys) == 0 {
			sources = append(sources, func(ctx context.Context) (*input, error) { return j.openFile(ctx, f) })
		} else {
			j.undecoded = append(j.undecoded, f)
		}
	}
	for err == nil && len(sources)+len(j.undecoded) > 0 {
		sources, err = j.round(ctx, sources, only)
	}
	return err
}

func (t Task) report(read, more int64) {
	if t.Progress != nil {
		t.Progress(read, more)
	}
}

func (t Task) advance(read int64) { t.report(read, 0) }

func (j *job) runSource(run Run) source {
	j.report(0, run.size)
	return func(context.Context) (*input, error) { return j.openRun(run) }
}

func opened(inputs []*input) (sources []source) {
	for _, in := range inputs {
		sources = append(sources, func(context.Context) (*input, error) { return in, nil })
	}
	return sources
}

// round returns the sources of the next round, or none if it has written the output.
func (j *job) round(ctx context.Context, sources []source, only bool) (next []source, err error) {
	var (
		batch []*input
		cost  int64
	)
	left := len(sources)
	for window := range slices.Chunk(sources, sideBySide) {
		inputs, err := openAll(ctx, window)
		if err != nil {
			return nil, err
		}
		for _, in := range inputs {
			left--
			if in.columns == nil {
				j.setAside(in)
				continue
			}
			if in.rows == 0 {
				continue
			}
			need := in.cost(j.layout)
			if len(batch) >= j.fanIn || in.file != nil && len(batch) >= maxFiles || len(batch) >= 2 && cost+need > share(j.budget, pageShare) {
				// As many inputs fit as the batch has. Merge no more than it takes to get down to that,
				// and the last ones, since the runs of earlier rounds come first and are larger.
				keep := max(0, len(batch)-(len(next)+left+2))
				merged, err := j.toRun(ctx, batch[keep:])
				if err != nil {
					return nil, err
				}
				next, batch, cost = slices.Concat(next, opened(batch[:keep]), merged), nil, 0
			}
			batch, cost = append(batch, in), cost+need
		}
	}
	if len(next) == 0 && len(j.undecoded) == 0 {
		return j.toDraft(ctx, batch, only)
	}
	next = append(next, opened(batch)...)
	runs, err := j.decode(ctx, batch, only && len(next) == 0)
	for _, run := range runs {
		next = append(next, j.runSource(run))
	}
	return next, err
}

func openAll(ctx context.Context, sources []source) ([]*input, error) {
	inputs := make([]*input, len(sources))
	opening, ctx := errgroup.WithContext(ctx)
	for i, open := range sources {
		opening.Go(func() (err error) {
			inputs[i], err = open(ctx)
			return err
		})
	}
	return inputs, opening.Wait()
}

// stretches estimates the output's size. Inputs that are merged by keys may interleave in any way.
func (j *job) stretches(inputs []*input) (all []parquet.Stretch) {
	for _, in := range inputs {
		all = append(all, parquet.Stretch{Rows: in.rows, Bytes: in.bytes})
	}
	if len(j.keys) > 0 {
		all = []parquet.Stretch{total(all)}
	}
	return all
}

// toRun returns what takes the place of inputs in the next round.
func (j *job) toRun(ctx context.Context, inputs []*input) ([]source, error) {
	stretches := j.stretches(inputs)
	options := j.runOptions(j.budget)
	draft := j.newDraft(j.budget, options)
	defer draft.Close()
	draft.Begin([]int64{total(stretches).Rows})
	origin, err := j.pass(ctx, j.budget, inputs, j.keys, draft)
	if err != nil {
		return j.restart(inputs, err)
	}
	for _, in := range inputs {
		// The task's own runs have to last, in case it is tried again.
		if in.run != nil && in.run.file == j.spill.file {
			in.run.file.Free(in.run.offset, in.run.size)
		}
	}
	run, err := j.storeRun(j.budget, &j.spill, draft, options, stretches)
	run.Origin = origin
	return []source{j.runSource(run)}, err
}

// toDraft returns nothing, unless the pass has to be tried again.
func (j *job) toDraft(ctx context.Context, inputs []*input, only bool) ([]source, error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	j.draft.Begin(j.limits.cut(j.stretches(inputs)))
	// An open file takes the memory that held inputs have left.
	if only && j.stash.Held()+store.WriterMemory <= share(j.budget, spoolShare) {
		j.early = j.emitEarly(ctx, j.draft.Groups(), j.Output)
	}
	origin, err := j.pass(ctx, j.budget, inputs, j.keys, j.draft)
	if err != nil {
		j.early.drop()
		j.early = nil
		return j.restart(inputs, err)
	}
	j.origins = append(j.origins, origin)
	return nil, nil
}

// restart returns the inputs of a failed pass for another, if something can be done about its error.
func (j *job) restart(inputs []*input, err error) ([]source, error) {
	unsorted, isUnsorted := errors.AsType[unsortedError](err)
	switch {
	case isUnsorted && inputs[unsorted.input].file == nil:
		return nil, inputs[unsorted.input].fail(err)
	case isUnsorted:
		// After a few false claims, no more are believed.
		const patience = 2
		culprit := inputs[unsorted.input]
		inputs = slices.DeleteFunc(slices.Clone(inputs), func(in *input) bool {
			distrusted := in == culprit || j.Restarts >= patience && in.file != nil && in.data != nil
			if distrusted {
				j.setAside(in)
			}
			return distrusted
		})
	case errors.Is(err, errs.ErrBudget) && len(inputs) > 2:
		// Footers only hint at the size of pages.
		j.fanIn = max(2, len(inputs)/2)
	default:
		return nil, err
	}
	j.Restarts++
	return opened(inputs), nil
}
