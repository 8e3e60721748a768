package merge

import (
	"context"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge/rowmap"
	"github.com/nilas-io/nilas/internal/data/parquet"
)

// NewBuffer returns a buffer for rows that are yet to be sorted, and the part of b that is left for
// writing them with Write or Spill.
func (m *Merger) NewBuffer(b *budget.Budget) (*parquet.Buffer, *budget.Budget) {
	writing := min(b.Limit()/5*2, int64(b.Threads()+2)*(16<<20)+32<<20)
	return parquet.NewBuffer(m.layout, b.Limit()-writing, sortRowCost), b.Share(writing)
}

// Write sorts rows of buffer, in place, and writes them as files.
func (m *Merger) Write(ctx context.Context, b *budget.Budget, buffer *parquet.Buffer, rows []parquet.Row, out Output) error {
	if err := m.sortRows(ctx, buffer, rows, b.Threads()); err != nil {
		return err
	}
	// Without an estimate, the rows are cut by their number alone.
	stretches := []parquet.Stretch{{Rows: int64(len(rows))}}
	if raw := rawSize(buffer, rows); raw > m.limits.groupBytes && raw >= worthSampling {
		var err error
		if stretches, err = m.sample(ctx, b, buffer, rows); err != nil {
			return err
		}
	}
	draft, err := m.fill(ctx, b, buffer, rows, m.limits.cut(stretches))
	if err != nil {
		return err
	}
	return m.finish(ctx, b, draft, nil, out)
}

// Spill sorts rows of buffer, in place, and adds them to spill as a run.
func (m *Merger) Spill(ctx context.Context, b *budget.Budget, buffer *parquet.Buffer, rows []parquet.Row, spill *Spill) (Run, error) {
	if err := m.sortRows(ctx, buffer, rows, b.Threads()); err != nil {
		return Run{}, err
	}
	// A small run is compressed as the table's files are, which makes it its own sample. A tiny one would spend its
	// time on setting the codec up, so only some are, and the others go by those.
	const tiny = 128 << 10
	options, stretches, raw := m.final, []parquet.Stretch(nil), rawSize(buffer, rows)
	if raw < tiny && !m.spaceMatters(b) {
		if ratio := spill.tinyRatio.reuse(); ratio > 0 {
			options, stretches = m.runOptions(b), []parquet.Stretch{{Rows: int64(len(rows)), Bytes: ratio * float64(raw)}}
		}
	} else if raw >= worthSampling {
		ratio, err := spill.ratio(func() (float64, error) {
			sampled, err := m.sample(ctx, b, buffer, rows)
			return total(sampled).Bytes / float64(raw), err
		})
		if err != nil {
			return Run{}, err
		}
		options, stretches = m.runOptions(b), []parquet.Stretch{{Rows: int64(len(rows)), Bytes: ratio * float64(raw)}}
	}
	draft := parquet.NewDraft(m.layout, options, b.Share(b.Limit()/2))
	kept := raw >= worthSampling && spill.keep(draft)
	if !kept {
		defer draft.Close()
	}
	draft.Begin([]int64{int64(len(rows))})
	if err := draft.Fill(ctx, buffer, rows, b.Limit()/2); err != nil {
		return Run{}, err
	}
	if kept {
		return Run{draft: draft, size: draft.Groups()[0].Size(), bytes: total(stretches).Bytes}, nil
	}
	if stretches == nil {
		if stretches = draft.Groups()[0].Stretches(); raw < tiny {
			spill.tinyRatio.set(total(stretches).Bytes / float64(max(raw, 1)))
		}
	}
	return m.storeRun(b, spill, draft, options, stretches)
}

// Trace returns the origin of rows of buffer, which Write or Spill has sorted. added is that of all the rows
// that the buffer has ever been given.
func Trace(added *rowmap.Rows, buffer *parquet.Buffer, rows []parquet.Row) (*rowmap.Rows, error) {
	if added == nil {
		return nil, nil
	}
	dropped, number := buffer.Numbers()
	return added.Pick(dropped, len(rows), func(i int) uint32 { return number(rows[i]) })
}

const worthSampling = 2 << 20

// rawSize guesses the size of rows before they are encoded.
func rawSize(buffer *parquet.Buffer, rows []parquet.Row) int64 {
	return int64(float64(buffer.Footprint()) * float64(len(rows)) / float64(buffer.Len()))
}

// sample estimates the size of sorted rows by writing a few windows of them.
func (m *Merger) sample(ctx context.Context, b *budget.Budget, buffer *parquet.Buffer, rows []parquet.Row) ([]parquet.Stretch, error) {
	parts := min(3, len(rows))
	window := max(1, min(len(rows)/32, m.final.PageRows))
	var (
		sampled   []parquet.Row
		groups    []int64
		stretches []parquet.Stretch
	)
	for i := range parts {
		part := rows[len(rows)*i/parts : len(rows)*(i+1)/parts]
		sampled = append(sampled, part[(len(part)-window)/2:][:window]...)
		groups, stretches = append(groups, int64(window)), append(stretches, parquet.Stretch{Rows: int64(len(part))})
	}
	draft, err := m.fill(ctx, b, buffer, sampled, groups)
	if err != nil {
		return nil, err
	}
	defer draft.Close()
	for i, g := range draft.Groups() {
		stretches[i].Bytes = float64(g.Size()) / float64(window) * float64(stretches[i].Rows)
	}
	return stretches, nil
}

// fill writes rows into row groups of the given sizes. The caller closes the draft.
func (m *Merger) fill(ctx context.Context, b *budget.Budget, buffer *parquet.Buffer, rows []parquet.Row, groups []int64) (*parquet.Draft, error) {
	draft := parquet.NewDraft(m.layout, m.final, b.Share(b.Limit()/2))
	draft.Begin(groups)
	if err := draft.Fill(ctx, buffer, rows, b.Limit()/2); err != nil {
		draft.Close()
		return nil, err
	}
	return draft, nil
}
