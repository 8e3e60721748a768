package write

import (
	"bytes"
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema"
)

// GroupWriter writes batches as they come into row groups of given lengths. However long those are, it holds only
// a page of each column: finished pages spill.
type GroupWriter struct {
	draft   *Draft
	buffer  *column.Buffer
	columns []*ColumnWriter
}

// rowAddress is the memory that a writer needs to address one buffered row.
const rowAddress = 4

// NewGroupWriter returns a writer of row groups with the given numbers of rows, all positive. To stay within b's
// limit it may make smaller pages, dictionaries and Bloom filters than options allow. The caller closes it.
func NewGroupWriter(layout *column.Layout, options Options, b *budget.Budget, rows []int64) (*GroupWriter, error) {
	const leastPage, largestBuffer = 1 << 10, 8 << 20
	for leaves := int64(len(layout.Leaves)); leaves*options.ColumnMemory() > b.Limit()/2; {
		switch {
		case options.BloomBytes > options.DictionaryBytes:
			options.BloomBytes /= 2
		case options.DictionaryBytes > max(options.PageBytes/4, leastPage):
			options.DictionaryBytes /= 2
		case options.PageBytes > leastPage:
			options.PageBytes /= 2
			options.PageRows = min(options.PageRows, options.PageBytes/4)
		default:
			return nil, b.TooSmall("a page of every new column", 2*leaves*options.ColumnMemory())
		}
	}
	w := &GroupWriter{
		draft:  NewDraft(layout, &options, b, b.Limit()*3/8),
		buffer: column.NewBuffer(layout, min(b.Limit()/8, largestBuffer), rowAddress),
	}
	w.draft.Begin(rows)
	for i := range layout.Leaves {
		w.columns = append(w.columns, w.draft.Column(i))
	}
	return w, nil
}

// Write appends a batch in the canonical Arrow form of the layout's schema. After an error, only Close is of use.
func (w *GroupWriter) Write(ctx context.Context, batch arrow.RecordBatch) error {
	return w.buffer.Add(batch, func() error { return w.flush(ctx) })
}

func (w *GroupWriter) flush(ctx context.Context) error {
	rows := w.buffer.Rows()
	for i, c := range w.columns {
		if err := c.pick(ctx, w.buffer.Columns()[i], rows); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Finish returns the row groups as a Parquet file, which can be read until Close, and what that says of a manifest entry.
func (w *GroupWriter) Finish(ctx context.Context) (*io.SectionReader, schema.DataFile, error) {
	err := w.flush(ctx)
	for _, c := range w.columns {
		err = c.Close(err)
	}
	w.buffer.Reset()
	if w.columns = nil; err != nil {
		return nil, schema.DataFile{}, err
	}
	var (
		file budget.Rope
		rest bytes.Buffer
	)
	file.Add(budget.InMemory([]byte(format.Magic)))
	out := NewFileWriter(&rest, w.draft.layout, w.draft.options, false)
	out.refer = file.Add
	for _, g := range w.draft.groups {
		if err := out.Add(g); err != nil {
			return nil, schema.DataFile{}, err
		}
	}
	described, err := out.Close()
	file.Add(budget.InMemory(rest.Bytes()[len(format.Magic):]))
	return io.NewSectionReader(&file, 0, file.Size()), described, err
}

// Close frees the pages. It may be called on nil.
func (w *GroupWriter) Close() {
	if w == nil {
		return
	}
	for _, c := range w.columns {
		_ = c.jobs.Wait() // the pages are not wanted
	}
	w.draft.Close()
}
