package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/curve"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/store"
)

// Task is the rows of one partition. Where keys tie, rows keep the order of their inputs, except that files which have
// to be sorted come last. In a table without a sort order, files whose row groups may be copied come first.
type Task struct {
	Runs   []sort.Run
	Files  []*File
	Store  store.Store
	Output Output
	// CopyPages lets pages whose rows stay together go to the output without being compressed again.
	CopyPages bool
	// Progress, if set, is told how many more bytes were read, and how many more have to be read because runs were
	// made. It is called concurrently.
	Progress func(read, more int64)
}

// Stats tell how a merge differed from one pass over every input, and where the rows went.
type Stats struct {
	// Copied counts the files whose row groups were taken as they are, Sorted those that had to be sorted, and
	// Restarts the passes that were given up.
	Copied, Sorted, Restarts int
	// Origin is the rows of the files that were output, end to end. It is nil if the inputs had none, or no row.
	Origin *rowmap.Rows
}

const (
	// maxFiles bounds the files that are read at once, and maxFanIn the depth of the tree of losers.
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
	// final writes the output. It is the job's own merger, except in Cluster, where that merger has one more column:
	// each row's place on the curve.
	final *Merger
	// curve, if set, gives those places, from the leaves at the positions in axes.
	curve *curve.Curve
	axes  []int
	// draft receives the output, and stash the inputs that are held whole.
	draft *write.Draft
	stash *budget.Stash
	spill Spill
	fanIn int
	// frugal is set once a pass has run out of memory by reading ahead. Every later kernel inherits it.
	frugal bool
	// apart is what findApart returned.
	apart map[*File]*extent
	// The keys of bodies are the *body of every file that was opened, so that mergeAll can close them.
	bodies sync.Map
	// unsorted are the files that wait to be sorted into runs.
	unsorted []*File
	// origins are the row maps of the output so far.
	origins []*rowmap.Rows
	// early, if set, is the first output file, which is being written already. No further pass follows then.
	early *earlyFile
}

// Merge writes the rows of a task as files. It sends at most two GETs for each stored file, barring
// restarts. If it fails, some files may have been output.
func (m *Merger) Merge(ctx context.Context, b *budget.Budget, task Task) (Stats, error) {
	j := m.newJob(b, task, m)
	defer j.draft.Close()
	j.apart = j.findApart()
	// Files wait here while they may have neighbours to be merged with.
	var waiting []*File
	for _, set := range j.disjointSets() {
		rest, groups, err := j.tryCopy(ctx, set)
		if waiting = append(waiting, rest...); err == nil && len(groups) > 0 {
			err = j.mergeAll(ctx, waiting, nil, false)
			j.draft.Add(groups)
			waiting, j.Copied, j.origins = nil, j.Copied+1, append(j.origins, set[0].Origin)
		}
		if err != nil {
			return j.Stats, err
		}
	}
	if err := j.mergeAll(ctx, waiting, task.Runs, j.Copied == 0); err != nil {
		return j.Stats, err
	}
	return j.end(ctx)
}

// newJob returns a job whose draft the caller closes.
func (m *Merger) newJob(b *budget.Budget, task Task, final *Merger) *job {
	return &job{Merger: m, Task: task, final: final, budget: b.Keep(), draft: final.newDraft(b, final.tableFiles), fanIn: maxFanIn}
}

// end outputs the draft.
func (j *job) end(ctx context.Context) (Stats, error) {
	j.Stats.Origin = rowmap.Join(j.origins...)
	return j.Stats, j.final.finish(ctx, j.budget, j.draft, j.early, j.Output)
}

// mergeAll adds the rows of files and runs to the draft. only says that these are all the rows of the task, in which
// case mergeAll may begin to output them.
func (j *job) mergeAll(ctx context.Context, files []*File, runs []sort.Run, only bool) (err error) {
	j.stash = j.budget.Stash(share(j.budget, spoolShare))
	defer j.stash.Close()
	defer j.spill.Close()
	defer j.bodies.Clear()
	defer j.bodies.Range(func(b, _ any) bool {
		b.(*body).close()
		return true
	})
	var openers []opener
	for _, run := range runs {
		openers = append(openers, j.runOpener(run, false))
	}
	for _, f := range files {
		if f.Sorted || len(j.keys) == 0 {
			openers = append(openers, func(opening context.Context) (*input, error) { return j.openFile(opening, ctx, f) })
		} else {
			j.unsorted = append(j.unsorted, f)
		}
	}
	for err == nil && len(openers)+len(j.unsorted) > 0 {
		openers, err = j.round(ctx, openers, only)
	}
	return err
}

// runOpener returns the opener of a run. A run that the job made itself (own) is freed once it has been merged. The
// task's runs are kept, because the task may be tried again.
func (j *job) runOpener(run sort.Run, own bool) opener {
	j.report(0, run.Size())
	return func(context.Context) (*input, error) {
		in, err := j.openRun(run)
		if own && err == nil {
			in.free = run.Free
		}
		return in, err
	}
}

// pageMemory is what the inputs of a pass may take.
func (j *job) pageMemory() int64 { return share(j.budget, pageShare) - j.spill.held() }

// load sums up the costs of some inputs.
type load struct {
	open, pages, largest int64
	files, runs          int
}

var noLoad load

func (l load) with(in *input) load {
	l.open, l.pages, l.largest = l.open+in.cost, l.pages+in.pageCost, max(l.largest, in.pageCost)
	if in.file != nil {
		l.files++
	} else {
		l.runs++
	}
	return l
}

// fits reports whether one pass can take some inputs. Of those that follow one another, only a few are read at a time.
func (j *job) fits(l load) bool {
	pages := l.pages
	switch {
	case len(j.keys) == 0:
		pages = min(pages, 2*l.largest)
	case j.apart != nil && l.runs == 0:
		pages = min(pages, (fewOverlap+1)*l.largest)
	case l.files > maxFiles:
		return false
	}
	return l.open+pages <= j.pageMemory()
}

// round opens the inputs, and merges them into the output if they fit in one pass. Otherwise it merges some of them
// into runs, sorts the unsorted files, and returns the openers of the next round.
func (j *job) round(ctx context.Context, openers []opener, only bool) (next []opener, err error) {
	var (
		batch []*input
		load  = noLoad
	)
	left := len(openers)
	for window := range slices.Chunk(openers, sideBySide) {
		inputs, err := ordered.Map(ctx, sideBySide, window, func(ctx context.Context, open opener) (*input, error) {
			return open(ctx)
		})
		if err != nil {
			return nil, err
		}
		for _, in := range inputs {
			if left--; in.rows == 0 {
				continue
			}
			if len(batch) >= j.fanIn || len(batch) >= 2 && !j.fits(load.with(in)) {
				// One pass has room for about len(batch) inputs. Merge only as many into a run as it takes to get all
				// inputs down to that number. Take the last ones, since the runs of earlier rounds come first and are
				// larger.
				keep := max(0, len(batch)-(len(next)+left+2))
				merged, err := j.toRun(ctx, batch[keep:])
				if err != nil {
					return nil, err
				}
				next, batch, load = slices.Concat(next, opened(batch[:keep]), merged), nil, noLoad
			}
			batch, load = append(batch, in), load.with(in)
		}
	}
	if len(next) == 0 && len(j.unsorted) == 0 {
		return j.toDraft(ctx, batch, only)
	}
	next = append(next, opened(batch)...)
	if len(j.unsorted) == 0 {
		return next, nil
	}
	runs, err := j.sortFiles(ctx, total(j.stretches(batch)).Rows)
	for _, run := range runs {
		next = append(next, j.runOpener(run, true))
	}
	return next, err
}

// stretches estimates the output's size. Inputs that are merged by keys may interleave in any way, unless they lie apart.
func (j *job) stretches(inputs []*input) (all []write.Stretch) {
	apart := j.lieApart(inputs)
	if apart {
		inputs = slices.SortedFunc(slices.Values(inputs), func(a, b *input) int { return j.apart[a.file].rank - j.apart[b.file].rank })
	}
	for _, in := range inputs {
		all = append(all, write.Stretch{Rows: in.rows, Bytes: in.bytes})
	}
	if len(j.keys) > 0 && !apart {
		all = []write.Stretch{total(all)}
	}
	return all
}

// toRun merges inputs into a run, and returns its opener. If the pass has to be tried again, it returns the openers
// that restart gives instead.
func (j *job) toRun(ctx context.Context, inputs []*input) ([]opener, error) {
	stretches := j.stretches(inputs)
	draft := j.newDraft(j.budget, j.runOptions(j.budget))
	defer draft.Close()
	draft.Begin([]int64{total(stretches).Rows})
	k := j.kernel(inputs)
	origin, err := k.pass(ctx, draft)
	if err != nil {
		return j.restart(k, err)
	}
	for _, in := range inputs {
		if in.free != nil {
			in.free()
		}
	}
	run, err := draft.Run(j.spill.shared(j.budget))
	return []opener{j.runOpener(sort.Run{Run: run, Bytes: total(stretches).Bytes, Origin: origin}, true)}, err
}

func (j *job) lieApart(inputs []*input) bool {
	return j.apart != nil && !slices.ContainsFunc(inputs, func(in *input) bool { return j.apart[in.file] == nil })
}

func (j *job) kernel(inputs []*input) *kernel {
	k := &kernel{
		Merger: j.Merger, budget: j.budget, pageMemory: j.pageMemory(), inputs: inputs, progress: j.advance,
		keys: j.keys, inline: j.inline && len(j.keys) > 0, frugal: j.frugal,
	}
	// The keys of files that lie apart are read twice, so that their pages can be copied too.
	if j.lieApart(inputs) {
		k.extents, k.inline = j.apart, false
	}
	return k
}

// toDraft merges inputs into the output. It returns openers only if the pass has to be tried again.
func (j *job) toDraft(ctx context.Context, inputs []*input, only bool) ([]opener, error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	k := j.kernel(inputs)
	k.Merger = j.final
	defer k.close()
	k.copies = j.CopyPages
	files, err := j.write(ctx, k, only)
	if err != nil && files == 0 {
		j.early.drop()
		j.early = nil
		j.draft.Undo()
		return j.restart(k, err)
	} else if err != nil {
		return nil, err
	}
	origin, err := k.origin()
	j.origins = append(j.origins, origin)
	return nil, err
}

// write runs the last pass of some rows. If they flow, it returns how many files it has output.
func (j *job) write(ctx context.Context, k *kernel, only bool) (files int, err error) {
	groups := j.limits.cut(j.stretches(k.inputs))
	j.draft.Begin(groups)
	if !k.inline {
		if err := k.findOrder(ctx, nil); err != nil {
			return 0, err
		}
		if only && j.flows(k) {
			j.draft.Undo()
			return j.flow(ctx, k, groups)
		}
	}
	// An open file takes the memory that held inputs have left.
	if only && j.stash.Held()+store.WriterMemory <= share(j.budget, spoolShare) {
		j.early = j.final.emitEarly(ctx, j.draft.Groups(), j.Output)
	}
	if k.inline {
		if err := k.findOrder(ctx, j.draft); err != nil {
			return 0, err
		}
	}
	return 0, k.gatherAll(ctx, j.draft, groups)
}

// restart returns the inputs of a failed pass for another attempt, after changing what made it fail. If nothing can be
// changed, it returns the error.
func (j *job) restart(k *kernel, err error) ([]opener, error) {
	inputs := k.inputs
	unsorted, isUnsorted := errors.AsType[unsortedError](err)
	switch {
	case isUnsorted && inputs[unsorted.input].file == nil:
		return nil, fmt.Errorf("%s: %w", inputs[unsorted.input].name, err)
	case isUnsorted:
		// After a few files have falsely claimed to be sorted, every file that is not streamed is sorted.
		const patience = 2
		culprit := inputs[unsorted.input]
		inputs = slices.DeleteFunc(slices.Clone(inputs), func(in *input) bool {
			distrusted := in == culprit || j.Restarts >= patience && in.file != nil && in.data != nil
			if distrusted {
				j.unsorted, j.apart = append(j.unsorted, in.file.heldAs(in.data)), nil
			}
			return distrusted
		})
	case errors.Is(err, errMisplaced):
		j.apart = nil
	case errors.Is(err, errs.ErrBudget) && k.lavish:
		j.frugal = true
	case errors.Is(err, errs.ErrBudget) && len(inputs) > 2:
		// Footers only hint at the size of pages.
		j.fanIn = max(2, len(inputs)/2)
	default:
		return nil, err
	}
	j.Restarts++
	return opened(inputs), nil
}
