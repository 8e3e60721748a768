package source

import (
	"context"
	"iter"
	"path"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
	"github.com/nilas-io/nilas/internal/store"
)

// result is one piece of a task's output. Results are taken in the order of the source.
type result struct {
	bytes    int64
	warnings []string
	// held is set in the last result of a task. It is the task's memory, which is free once that result has been taken.
	held int64
	// checks depend on all earlier results, so they run when this result is taken.
	checks []func() error

	// Reading sets these fields.
	batch   arrow.RecordBatch
	origins Origins
	rejects []Reject
	// skipped counts the records that were no rows, by the warning about them.
	skipped map[errs.Text]int64

	// A survey sets these fields.
	shape *infer.Shape
	fault error
	cuts  []cuts
	// partial means that rows were left unread.
	partial bool
}

func (r *result) skip(warning errs.Text, n int64) {
	if r.skipped == nil {
		r.skipped = map[errs.Text]int64{}
	}
	r.skipped[warning] += n
}

// cuts says that the slices of a file may start only at these offsets.
type cuts struct {
	file   *file
	starts []int64
}

// worker turns input into results. It serves one task at a time.
type worker interface {
	// text takes a block. It may hold rows back until flush.
	text(t *task, h *header, b *textio.Block) error
	// typed takes a Parquet or Arrow file.
	typed(t *task, in *input) error
	flush(t *task) error
}

// task is one block of a large file, a run of small files, or one Parquet or Arrow file.
type task struct {
	ctx context.Context
	// pending gathers what the next result says.
	pending result
	send    func(result) error
	// streamed is set if the task reads on while its batches are in use. Its memory is then free once its last batch has
	// been taken, so that the next file is read as this one's next batch would have been.
	streamed bool
}

// emit passes the pending result on, and waits if the one before has not been taken.
func (t *task) emit() error {
	r := t.pending
	t.pending = result{}
	return t.send(r)
}

func (t *task) note(r result) {
	t.pending.bytes += r.bytes
	t.pending.warnings = append(t.pending.warnings, r.warnings...)
	t.pending.cuts = append(t.pending.cuts, r.cuts...)
}

// pass is one reading of some pieces. One goroutine cuts them into tasks, the tasks run at once, and
// their results are taken in order. A task holds its memory until its last result has been taken, unless it is streamed.
type pass struct {
	source *Source
	// sample stops each piece after its first block.
	sample    bool
	newWorker func() (worker, error)

	ctx    context.Context
	memory *semaphore.Weighted
	idle   chan worker
	launch func(ordered.Task[result]) error
}

// Small files are read in runs, so that a batch is not made for each. A remote one takes long to
// arrive, so its runs are short and many.
const (
	localRun, remoteRun = 128, 4
	remoteTasks         = 32
)

func (p *pass) results(ctx context.Context, pieces []piece) iter.Seq2[result, error] {
	return func(yield func(result, error) bool) {
		b := p.source.config.Budget
		window, run := 2*b.Threads(), localRun
		if len(pieces) > 1 && remote(pieces[0].path) {
			window, run = max(window, remoteTasks), remoteRun
		}
		run = max(1, min(run, len(pieces)/window))
		p.memory, p.idle = semaphore.NewWeighted(b.Limit()), make(chan worker, window+1)
		produce := func(ctx context.Context, launch func(ordered.Task[result]) error) error {
			p.ctx, p.launch = ctx, launch
			return p.produce(pieces, run)
		}
		for r, err := range ordered.Run(ctx, ordered.Limits{Tasks: window, Results: 1}, produce) {
			for i := 0; i < len(r.checks) && err == nil; i++ {
				err = r.checks[i]()
			}
			if !yield(r, err) || err != nil {
				return
			}
			p.memory.Release(r.held)
		}
	}
}

func remote(location string) bool {
	_, local := store.LocalPath(location)
	return !local
}

func (p *pass) produce(pieces []piece, run int) error {
	for len(pieces) > 0 {
		n, size, room := 0, int64(0), int64(p.source.buffers.Size)
		for ; n < len(pieces) && n < run && pieces[n].stream == nil && size+pieces[n].size < room; n++ {
			size += pieces[n].size
		}
		var err error
		if small := pieces[:n]; n > 0 {
			err = p.start(p.weigh(small, size), func(t *task, w worker) error { return p.readAll(t, w, small) })
		} else {
			n, err = 1, p.divide(pieces[0])
		}
		if err != nil {
			return err
		}
		pieces = pieces[n:]
	}
	return nil
}

// weigh returns the memory for a run of small files of size bytes in all. Any file but plain text may expand.
func (p *pass) weigh(pieces []piece, size int64) int64 {
	room := int64(p.source.buffers.Size)
	for _, piece := range pieces {
		if k := p.source.formats.named(strings.ToLower(strings.TrimPrefix(path.Ext(piece.path), "."))); k == nil || !k.isText() {
			return blocksPerTask*room + textio.ZstdWindow
		}
	}
	return blocksPerTask*max(size, room/4) + room
}

// start runs a task once there is memory for it. If it fails, do is never called.
func (p *pass) start(weight int64, do func(*task, worker) error) error {
	weight = min(weight, p.source.config.Budget.Limit())
	if err := p.memory.Acquire(p.ctx, weight); err != nil {
		return err
	}
	var w worker
	select {
	case w = <-p.idle:
	default:
		var err error
		if w, err = p.newWorker(); err != nil {
			return err
		}
	}
	return p.launch(func(emit func(result) error) error {
		t := &task{ctx: p.ctx, send: emit}
		if err := do(t, w); err != nil {
			return err
		}
		if t.streamed {
			defer p.memory.Release(weight)
		} else {
			t.pending.held = weight
		}
		err := w.flush(t)
		select {
		case p.idle <- w:
		default:
		}
		return err
	})
}

// readAll reads small files, one after another.
func (p *pass) readAll(t *task, w worker, pieces []piece) error {
	for _, piece := range pieces {
		in, err := p.source.open(t.ctx, piece)
		if err != nil {
			return err
		}
		if in.layout == nil {
			err = w.typed(t, in)
		} else {
			err = p.blocks(in, func(b *textio.Block, r result) error { return p.take(t, w, in.header, b, r) })
		}
		if in.close(); err != nil {
			return err
		}
	}
	return nil
}

// divide makes a task of each block of a large file.
func (p *pass) divide(piece piece) error {
	in, err := p.source.open(p.ctx, piece)
	if err != nil {
		return err
	}
	if in.layout == nil {
		// How much its reader will need is not known beforehand, so it runs alone.
		err := p.start(p.source.config.Budget.Limit(), func(t *task, w worker) error {
			defer in.close()
			t.streamed = true
			return w.typed(t, in)
		})
		if err != nil {
			in.close()
		}
		return err
	}
	defer in.close()
	return p.blocks(in, func(b *textio.Block, r result) error {
		weight := blocksPerTask * int64(max(len(b.Data), p.source.buffers.Size))
		return p.start(weight, func(t *task, w worker) error { return p.take(t, w, in.header, b, r) })
	})
}

func (p *pass) blocks(in *input, each func(*textio.Block, result) error) error {
	for {
		b, r, err := in.next()
		if err != nil {
			return err
		}
		last := b.Last
		if err := each(&b, r); err != nil || last || p.sample {
			return err
		}
	}
}

func (p *pass) take(t *task, w worker, h *header, b *textio.Block, r result) error {
	defer b.Release()
	t.note(r)
	t.pending.partial = t.pending.partial || p.sample && !b.Last
	if layout, ok := h.layout.(format.Quoter); ok {
		var shown format.Quotes
		p.source.config.Budget.Compute(func() { shown = layout.Quotes(b) })
		t.pending.checks = append(t.pending.checks, func() error {
			if err := h.quotes.Add(shown); err != nil {
				return h.locate(err)
			}
			return nil
		})
	}
	return w.text(t, h, b)
}
