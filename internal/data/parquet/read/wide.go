package read

import (
	"cmp"
	"context"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
)

// startWide goes on with a row group whose leaves do not fit in memory together, since reading a row takes a page and a
// dictionary of every one. It writes the rows that are left to a spill file, one leaf after another, in pages so small
// that one of every leaf fits, and opens the queues on those. A page that does not fit even alone is read with a loan.
func (r *reader) startWide(ctx context.Context) error {
	r.close()
	if r.selected == nil {
		r.selected = selectRuns(r.group.all(), r.runs)
	}
	r.selected.drop(span{0, r.runs[0].from})
	// The pages of this row group have been counted already.
	defer func(counted Tally) { *r.options.Tally = counted }(*r.options.Tally)
	r.meter, r.spill = r.newMeter(true), r.file.budget.Stash(0)

	w := column.NewRunWriter(r.spill, r.count(r.group.all()))
	for done := 0; done < len(r.leaves); {
		streams, err := r.openStreams(ctx, r.panel(r.leaves[done:]))
		for _, s := range streams {
			if err == nil {
				err = spillLeaf(ctx, s, w.Chunk(done, s.out, r.meter.Limit/2/int64(len(r.leaves)), false))
			}
			s.close()
			done++
		}
		if err != nil {
			return err
		}
	}
	streams, err := r.file.openSpilled(w, r.group, r.leaves, r.meter)
	if err != nil {
		return err
	}
	r.enqueue(streams)
	return r.meter.Take(2 * int64(r.options.BatchBytes))
}

// openSpilled ends a run that has a chunk for each of some leaves, and returns their streams.
func (f *File) openSpilled(w *column.RunWriter, g *rowGroup, leaves []*leaf, m *column.Meter) ([]*stream, error) {
	run, err := w.Close()
	if err != nil {
		return nil, external{err}
	}
	outs := make([]*column.Leaf, len(leaves))
	for i, l := range leaves {
		outs[i] = l.out
	}
	spilled, err := run.Open(outs)
	if err != nil {
		return nil, external{err}
	}
	streams := make([]*stream, len(leaves))
	for i, l := range leaves {
		streams[i] = &stream{
			leaf: &leaf{path: l.path, out: l.out}, file: f, group: g, meter: m,
			chunk: spilled.Chunk(i, 0, m), rows: []span{{0, run.Rows}}, end: run.Rows,
		}
	}
	return streams, nil
}

// panel returns as many of the first leaves, at least one, as can be fetched together.
func (r *reader) panel(leaves []*leaf) []*leaf {
	var size int64
	for i, l := range leaves {
		for _, s := range wholeChunk(r.group, l).bytes {
			size += s.len() + maxGap
		}
		if i > 0 && size > r.meter.Limit/4 {
			return leaves[:i]
		}
	}
	return leaves
}

func spillLeaf(ctx context.Context, s *stream, out *column.ChunkWriter) error {
	for {
		p, err := s.next()
		if p == nil {
			return cmp.Or(err, asExternal(out.Close()))
		}
		err = cmp.Or(out.Write(p), ctx.Err())
		if p.Release(); err != nil {
			return external{err}
		}
	}
}
