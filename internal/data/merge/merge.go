// Package merge turns rows into sorted Parquet files of the right size, in bounded memory.
//
// Rows in memory are sorted and written at once (Write), or spilled as a run. Sorted files and runs are
// merged without being decoded into rows (Merge): the sort columns alone give the order, which names the
// input of each output row, and every column is then gathered by it, page by page. A merge takes each
// input's rows as they are stored, so an input whose sort columns come first is read once, front to back.
//
// Where the order stays with one input for long, that input's pages are copied without being decoded.
//
// For example, with inputs A = (1,x) (4,y) and B = (2,p) (3,q), the first column gives the order A B B A,
// by which the second is gathered as x p q y.
package merge

import (
	"context"
	"io"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/data/sort"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// Merger writes the files of one table. It holds no rows, and is safe for concurrent use.
type Merger struct {
	layout *column.Layout
	limits Limits
	keys   []sort.Key
	// inline is set if, for every i, key i is the value of leaf i itself. The keys can then be written while they are
	// compared.
	inline bool
	// tableFiles are the writer options for files that join the table, as opposed to spilled runs.
	tableFiles *write.Options
	// runHabits is nil unless FormHabits was called.
	runHabits *write.Habits
	thresholds
}

// Expansion is how many times the size of their files a merge needs to sort rows without touching the disk, usually.
const Expansion = 16

// Need is the memory to give the merge of files that have so many bytes, where several merges run side by side.
func Need(bytes int64) int64 {
	const least = 32 << 20
	return least + Expansion*bytes
}

// thresholds say how files are fetched, sorted and written. Tests lower them.
type thresholds struct {
	// A run of usualRun rows is permuted mostly within the processor's cache.
	usualRun int64
	// cheapSpill is how many bytes spill before runs are compressed.
	cheapSpill int64
	expansion  int64
	// leastTail is how much of a file's end is fetched for its footer, at least.
	leastTail int64
	// Files of more than leastFlow bytes may flow, even if the draft has memory for one.
	leastFlow int64
	// The columns of leastShared rows or more may be gathered side by side.
	leastShared int64
}

// Output creates one file, has fill write it and takes note of the result. It may be
// called concurrently, with the file's position among those of the same call of Write or Merge.
type Output func(ctx context.Context, position int, fill func(io.Writer) (schema.DataFile, error)) error

// New returns a merger whose files hold at most rowCap rows, or any number if that is 0.
func New(sc *iceberg.Schema, order schema.SortOrder, settings props.Write, rowCap int64) (*Merger, error) {
	layout, err := column.NewLayout(sc, order, settings.SortFirst)
	if err != nil {
		return nil, err
	}
	options, err := write.NewOptions(settings, sc, order)
	if err != nil {
		return nil, err
	}
	m := &Merger{layout: layout, limits: NewLimits(settings, rowCap), inline: true, tableFiles: options}
	m.thresholds = thresholds{
		usualRun: 256 << 10, cheapSpill: 2 << 30, expansion: Expansion, leastTail: 256 << 10, leastFlow: 32 << 20, leastShared: 100_000,
	}
	// Sizes are known page by page, so a row group can only be cut well if it has several.
	const pagesPerGroup, leastPage = 16, 4 << 10
	options.PageBytes = int(min(int64(options.PageBytes), max(m.limits.groupBytes/pagesPerGroup, leastPage)))
	if m.keys, err = sort.Keys(layout, order); err != nil {
		return nil, err
	}
	for i, key := range m.keys {
		m.inline = m.inline && key.Position == i && key.Identity() && len(key.Leaf.Path) == 1
	}
	return m, nil
}

// MaxRows is the most rows that a merge within a budget should have. Pages spill, but a record of each
// stays in memory.
func (m *Merger) MaxRows(memory int64) int64 {
	const pageRecord, part = 80, 8
	return max(memory/part/pageRecord/int64(len(m.layout.Leaves)), 1) * int64(m.tableFiles.PageRows)
}

// FormHabits makes files and runs reuse earlier choices, as write.Habits describes. Call it before writing any rows.
func (m *Merger) FormHabits() {
	m.tableFiles.Habits, m.runHabits = new(write.Habits), new(write.Habits)
}

// Layout is that of the files that the merger writes.
func (m *Merger) Layout() *column.Layout { return m.layout }
