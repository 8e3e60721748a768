package merge

import (
	"context"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/store"
)

// NewBuffer returns a buffer of limit bytes for rows that are yet to be sorted, and written with Write or Spill. The
// layout is the merger's, and may have further leaves after those.
func NewBuffer(layout *column.Layout, limit int64) *column.Buffer {
	return column.NewBuffer(layout, limit, sort.RowCost)
}

func (m *Merger) sortRows(ctx context.Context, b *budget.Budget, buffer *column.Buffer, rows []column.Row) error {
	sorter := sort.Sorter{Keys: m.keys, Threads: b.Threads()}
	return sorter.Sort(ctx, buffer.Columns(), rows)
}

// Write sorts rows of buffer, in place, and writes them as files.
func (m *Merger) Write(ctx context.Context, b *budget.Budget, buffer *column.Buffer, rows []column.Row, out Output) error {
	if err := m.sortRows(ctx, b, buffer, rows); err != nil {
		return err
	}
	groups, err := m.cutRows(ctx, b, buffer, rows)
	if err != nil {
		return err
	}
	draft, forColumns := write.NewDraft(m.layout, m.tableFiles, b, b.Limit()/2), b.Limit()/2
	draft.Begin(groups)
	// A large file goes out while its later columns are written, if that leaves memory for two columns at a time.
	var early *earlyFile
	if rawSize(buffer, rows) > store.WriterMemory && forColumns-store.WriterMemory >= 2*m.tableFiles.ColumnMemory() {
		early, forColumns = m.emitEarly(ctx, draft.Groups(), out), forColumns-store.WriterMemory
	}
	if err := draft.Fill(ctx, buffer, rows, forColumns); err != nil {
		early.drop()
		draft.Close()
		return err
	}
	return m.finish(ctx, b, draft, early, out)
}

// cutRows returns the lengths of the row groups for sorted rows.
func (m *Merger) cutRows(ctx context.Context, b *budget.Budget, buffer *column.Buffer, rows []column.Row) ([]int64, error) {
	if raw := rawSize(buffer, rows); raw <= m.limits.groupBytes || raw < worthSampling {
		// Without an estimate, the rows are cut by their number alone.
		return m.limits.cut([]write.Stretch{{Rows: int64(len(rows))}}), nil
	}
	// Few rows compress worse than many, so a small sample overestimates. If it says that all rows fit one row group,
	// they do, and no larger sample is needed.
	const glance = 2048
	stretches, err := m.sample(ctx, b, buffer, rows, min(glance, m.tableFiles.PageRows))
	if err == nil && total(stretches).Bytes > float64(m.limits.groupBytes) && len(rows)/32 > glance {
		stretches, err = m.sample(ctx, b, buffer, rows, m.tableFiles.PageRows)
	}
	return m.limits.cut(stretches), err
}

// Spill sorts rows of buffer, in place, and adds them to spill as a run.
func (m *Merger) Spill(ctx context.Context, b *budget.Budget, buffer *column.Buffer, rows []column.Row, spill *Spill) (sort.Run, error) {
	if err := m.sortRows(ctx, b, buffer, rows); err != nil {
		return sort.Run{}, err
	}
	// The run has to say how far its rows will compress. A large one is sampled. A small one is compressed as the table's
	// files are, which makes it its own sample. Both take time, so the next few runs reuse the ratio.
	const tiny = 128 << 10
	raw := rawSize(buffer, rows)
	var recent *recentRatio
	if raw >= worthSampling {
		recent = &spill.largeRatio
	} else if (raw < tiny || m.runHabits != nil) && !m.spaceMatters(b) {
		recent = &spill.tinyRatio
	}
	ratio := recent.reuse()
	if ratio == 0 && raw >= worthSampling {
		sampled, err := m.sample(ctx, b, buffer, rows, m.tableFiles.PageRows)
		if err != nil {
			return sort.Run{}, err
		}
		ratio = recent.set(total(sampled).Bytes / float64(raw))
	}
	if ratio != 0 && m.runHabits != nil && len(m.keys) == 0 && !m.spaceMatters(b) {
		// Dictionaries and statistics would not speed up a merge that has nothing to compare.
		run, err := buffer.SetAside(spill.shared(b), rows, len(m.layout.Leaves))
		return sort.Run{Run: run, Bytes: ratio * float64(max(raw, 1))}, err
	}
	options := m.runOptions(b)
	if ratio == 0 {
		options = m.tableFiles
	}
	draft, stash := write.NewDraft(m.layout, options, b, b.Limit()/2), spill.shared(b)
	defer draft.Close()
	if raw >= worthSampling && spill.admit() {
		stash = spill.own(b, 0)
		draft.StashIn(stash)
	}
	draft.Begin([]int64{int64(len(rows))})
	if err := draft.Fill(ctx, buffer, rows, b.Limit()/2); err != nil {
		return sort.Run{}, err
	}
	if ratio == 0 {
		ratio = recent.set(float64(draft.Groups()[0].Size()) / float64(max(raw, 1)))
	}
	run, err := draft.Run(stash)
	return sort.Run{Run: run, Bytes: ratio * float64(max(raw, 1))}, err
}

// Trace returns the origin of rows of buffer, which Write or Spill has sorted. added is the origin of all
// the rows that the buffer has ever been given.
func Trace(added *rowmap.Rows, buffer *column.Buffer, rows []column.Row) (*rowmap.Rows, error) {
	if added == nil {
		return nil, nil
	}
	dropped, number := buffer.Numbers()
	return added.Pick(dropped, len(rows), func(i int) uint32 { return number(rows[i]) })
}

// worthSampling is the size before encoding from which rows are sampled to estimate their size in a file.
const worthSampling = 2 << 20

// rawSize guesses the size of rows before they are encoded.
func rawSize(buffer *column.Buffer, rows []column.Row) int64 {
	return int64(float64(buffer.Footprint()) * float64(len(rows)) / float64(buffer.Len()))
}

// sample estimates the size of sorted rows in a file by writing up to three windows of them, none longer than most
// rows.
func (m *Merger) sample(
	ctx context.Context, b *budget.Budget, buffer *column.Buffer, rows []column.Row, most int,
) ([]write.Stretch, error) {
	parts := min(3, len(rows))
	window := max(1, min(len(rows)/32, most))
	var (
		sampled   []column.Row
		groups    []int64
		stretches []write.Stretch
	)
	for i := range parts {
		part := rows[len(rows)*i/parts : len(rows)*(i+1)/parts]
		sampled = append(sampled, part[(len(part)-window)/2:][:window]...)
		groups, stretches = append(groups, int64(window)), append(stretches, write.Stretch{Rows: int64(len(part))})
	}
	draft := write.NewDraft(m.layout, m.tableFiles, b, b.Limit()/2)
	defer draft.Close()
	draft.Begin(groups)
	if err := draft.Fill(ctx, buffer, sampled, b.Limit()/2); err != nil {
		return nil, err
	}
	for i, g := range draft.Groups() {
		stretches[i].Bytes = float64(g.Size()) / float64(window) * float64(stretches[i].Rows)
	}
	return stretches, nil
}
