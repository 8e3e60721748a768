package read

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

const (
	defaultBatchBytes = 1 << 20
	maxBatchRows      = 16384
)

// Batch is rows of a file, in its order. The garbage collector owns it, so it needs no Release.
type Batch struct {
	arrow.RecordBatch
	// First is the position in the file of the first row. The others follow it without a gap, unless the options have
	// Positions, Deleted or Tested.
	First int64
}

// Read yields rows in the file's order. It stops after an error.
func (f *File) Read(ctx context.Context, o Options) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		r, err := f.newReader(o)
		if err != nil {
			yield(Batch{}, err)
			return
		}
		for _, g := range r.groups() {
			more, err := r.readGroup(ctx, g, func(b Batch) bool { return yield(b, nil) })
			if err != nil {
				yield(Batch{}, r.advise(ctx, err))
			}
			if err != nil || !more {
				return
			}
		}
	}
}

// Prune fills o.Tally as Read would, but fetches no data page.
func (f *File) Prune(ctx context.Context, o Options) error {
	r, err := f.newReader(o)
	if err != nil {
		return err
	}
	leaves := r.leaves
	if r.tested != nil {
		leaves = slices.Concat(leaves, slices.DeleteFunc(slices.Clone(r.tested.leaves), func(l *leaf) bool { return r.leaf(l.id) != nil }))
	}
	for _, g := range r.groups() {
		m := r.newMeter(false)
		c, err := r.choose(ctx, g, m, true)
		if err == nil && len(c.runs) > 0 {
			_, err = r.cover(ctx, g, c, leaves, m, r.options.Tally)
		}
		if err != nil {
			return f.explain(err)
		}
	}
	return nil
}

// reader assembles batches from a queue for each leaf, one row group at a time.
type reader struct {
	*projection
	// tested is nil unless the reader applies the filter.
	tested *projection
	schema *arrow.Schema
	// rows is the number of rows to try for the next batch.
	rows int
	// blanks has the latest array of only nulls of each type.
	blanks map[arrow.DataType]arrow.ArrayData

	// The rest belongs to the current row group. The runs of its choice are those that are yet to be read.
	group *rowGroup
	*choice
	meter  *column.Meter
	queues []queue
	// spill is set once the row group has proved too wide to be read at once.
	spill *budget.Stash
}

func (f *File) newReader(o Options) (*reader, error) {
	o.BatchBytes = cmp.Or(o.BatchBytes, int(min(defaultBatchBytes, f.budget.Limit()/16+1)))
	if o.Tally == nil {
		o.Tally = new(Tally)
	}
	var fields []arrow.Field
	for _, want := range o.wanted() {
		field, err := schema.ArrowField(want)
		if err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	r := &reader{schema: arrow.NewSchema(fields, nil), blanks: map[arrow.DataType]arrow.ArrayData{}}
	var err error
	if r.projection, err = f.project(&o, nil); err == nil && len(o.Tested) > 0 {
		r.tested, err = f.projectTested(o)
	}
	return r, err
}

// groups returns the row groups that the options choose.
func (p *projection) groups() (chosen []*rowGroup) {
	for i, g := range p.file.groups {
		if o := p.options; g.offset >= o.Offset && (o.Length == 0 || g.offset-o.Offset < o.Length) {
			chosen = append(chosen, &p.file.groups[i])
		}
	}
	return chosen
}

// newMeter returns a meter for the reading of one row group. With borrows, it takes a loan for what exceeds its limit.
// Callers allow that only if there is no other way left to read the row group.
func (p *projection) newMeter(borrows bool) *column.Meter {
	b := p.file.budget
	m := &column.Meter{Limit: b.Limit() - p.options.Reserved, Spill: b}
	if borrows {
		m.Loan = b.Loan()
	}
	m.Refuse = func(_, total int64) error {
		has := m.Limit + m.Loan.Reach()
		return external{meterError{budget.Outgrown("reading "+p.file.in.Path, has), total, has}}
	}
	if grow := p.options.Grow; grow != nil {
		m.Grow = func(total int64) error { return asExternal(grow(total)) }
	}
	return m
}

// readGroup yields the wanted rows of a row group, and reports whether the caller wants more.
func (r *reader) readGroup(ctx context.Context, g *rowGroup, yield func(Batch) bool) (more bool, err error) {
	r.group, r.meter, r.spill = g, r.newMeter(len(r.leaves) <= 1), nil
	defer func() { r.meter.Loan.Close() }()
	if r.choice, err = r.choose(ctx, g, r.meter, false); err != nil || len(r.runs) == 0 {
		return err == nil, err
	}
	defer r.selected.release()
	defer r.close()
	for err = r.start(ctx); ; {
		if _, full := errors.AsType[meterError](err); full && len(r.leaves) > 1 && r.spill == nil {
			err = r.startWide(ctx)
		}
		if err = cmp.Or(err, asExternal(ctx.Err())); err != nil || len(r.runs) == 0 {
			return err == nil, err
		}
		var batch Batch
		if batch, err = r.next(); err == nil && !yield(batch) {
			return false, nil
		}
	}
}

func asExternal(err error) error {
	if err == nil {
		return nil
	}
	return external{err}
}

// start opens a queue for each leaf.
func (r *reader) start(ctx context.Context) error {
	if r.rows == 0 {
		r.aim(r.guessRowSize())
	}
	// This memory is for the batch that is being built.
	if err := r.meter.Take(2 * int64(r.options.BatchBytes)); err != nil {
		return err
	}
	streams, err := r.openStreams(ctx, r.leaves)
	if err != nil {
		return err
	}
	r.enqueue(streams)
	for i, s := range streams {
		// Requests for the chunks that were not fetched go out side by side.
		if s.source != nil && slices.ContainsFunc(s.source.windows, func(w *window) bool { return w.data == nil }) {
			r.queues[i].loadAhead()
		}
	}
	return nil
}

func (r *reader) enqueue(streams []*stream) {
	m, b := r.meter, r.file.budget
	ahead := func() bool { return b.Threads() > 1 && m.Held() < m.Limit/4 }
	r.queues = make([]queue, len(streams))
	for i, s := range streams {
		r.queues[i] = queue{stream: s, ahead: ahead, busy: r.options.Busy}
	}
}

// openStreams returns streams of the selected rows of some leaves, and fetches the small ones.
func (r *reader) openStreams(ctx context.Context, leaves []*leaf) ([]*stream, error) {
	chunks, err := r.cover(ctx, r.group, r.choice, leaves, r.meter, r.options.Tally)
	audited := r.options.Audit && r.selected == nil
	if err == nil && audited {
		err = r.file.loadIndexes(ctx, r.group, r.meter, leaves, false, r.indexes)
	}
	if err != nil {
		return nil, err
	}
	windows := make([][]*window, len(leaves))
	for i, c := range chunks {
		windows[i] = windowsOf(c.bytes)
	}
	if err := r.file.fetch(ctx, slices.Concat(windows...), r.meter); err != nil {
		return nil, err
	}
	streams := make([]*stream, len(leaves))
	for i, l := range leaves {
		streams[i] = r.file.open(ctx, r.group, l, windows[i], chunks[i].rows, r.meter)
		streams[i].only(r.selected)
		if index := r.indexes[l.node]; audited && index != nil {
			check := index.audit()
			streams[i].chunk.Before = func(first, _ int64) (bool, error) { return true, check(first) }
		}
	}
	return streams, nil
}

func (r *reader) guessRowSize() (size float64) {
	for _, l := range r.leaves {
		for _, n := range l.nodes() {
			c := &r.group.chunks[n.position]
			size += max(float64(c.UncompressedSize), float64(c.Values)*float64(max(l.out.Width, column.LengthSize)))
		}
	}
	return size / float64(r.group.rows.len())
}

// aim sizes the next batch to be a little under the bound, so that few rows are left queued.
func (r *reader) aim(bytesPerRow float64) {
	r.rows = int(min(max(0.9*float64(r.options.BatchBytes)/max(bytesPerRow, 1), 1), maxBatchRows))
}

// next returns the first rows of the first run as a batch. If it fails, the runs are as they were.
func (r *reader) next() (Batch, error) {
	run := r.runs[0]
	if r.selected != nil {
		run.from = r.selected.skip(run.from, 0)
	}
	first := r.group.rows.from + run.from
	rows, size, err := r.peek(run)
	if err != nil {
		return Batch{}, err
	}
	// Only one enormous row is larger than a batch.
	excess := int64(max(size-r.options.BatchBytes, 0))
	if r.meter.Held()+excess > r.meter.Limit {
		// The limit is also what keeps rows small enough for the next stage, so a loan has to cover the copies that it makes.
		excess *= 3
	}
	if err := r.meter.Take(excess); err != nil {
		return Batch{}, err
	}
	defer r.meter.Give(excess)
	arrays := make([]arrow.Array, len(r.fields))
	for i, f := range r.fields {
		data, err := r.buildShared(f, r.schema.Field(i).Type, rows)
		if bad, ok := errors.AsType[valueError](err); ok {
			err = external{errs.Invalid("%s, rows %d to %d: column %q: %w", r.file.in.Path, first+1, first+int64(rows), r.schema.Field(i).Name, bad.error)}
		}
		if err != nil {
			return Batch{}, err
		}
		arrays[i] = array.MakeFromData(data)
	}
	if err := r.advance(run, rows); err != nil {
		return Batch{}, err
	}
	return Batch{RecordBatch: array.NewRecordBatch(r.schema, arrays, int64(rows)), First: first}, nil
}

// peek gives every queue a view of the next batch, and returns its rows and size.
func (r *reader) peek(run span) (rows, size int, err error) {
	if len(r.fields) == 0 {
		return int(min(r.count(run), math.MaxInt32)), 0, nil
	}
	limit := r.options.BatchBytes
	if r.selected != nil {
		run.to = min(run.to, r.selected.skip(run.from, int64(r.rows)))
	}
	rows = int(min(int64(r.rows), r.count(run)))
	for i := range r.queues {
		if rows, err = r.queues[i].fill(rows, limit); err != nil {
			return 0, 0, err
		}
	}
	for {
		size = 0
		for i := range r.queues {
			if own := r.queues[i].peek(rows); r.queues[i].blank() {
				size += rows
			} else {
				size += own
			}
		}
		r.aim(float64(size) / float64(rows))
		if size <= limit || rows == 1 {
			return rows, size, nil
		}
		rows = min(r.rows, rows-1)
	}
}

// advance moves past the first rows of the first run.
func (r *reader) advance(run span, rows int) (err error) {
	if r.selected != nil {
		run.from = r.selected.skip(run.from, int64(rows))
	} else {
		run.from += int64(rows)
	}
	last := run.len() <= 0 && len(r.runs) == 1
	for i := 0; i < len(r.queues) && err == nil; i++ {
		if err = r.queues[i].drop(); err == nil && last {
			err = r.queues[i].finish()
		}
	}
	if err != nil {
		return err
	}
	if r.runs[0] = run; run.len() <= 0 {
		r.runs = r.runs[1:]
	}
	return nil
}

func (r *reader) close() {
	for i := range r.queues {
		r.queues[i].close()
	}
	if r.queues = nil; r.spill != nil {
		r.spill.Close()
	}
}
