package write

import (
	"cmp"
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// StreamWriter writes batches to one file as they come, with the columns in the schema's order.
type StreamWriter struct {
	file   *FileWriter
	buffer *column.Buffer
	budget *budget.Budget
	// groupSize is the most that the buffer should hold.
	groupSize int64

	// lender guards the buffer, ctx and err. A borrower may flush the buffer: ctx is the context of the latest Write,
	// which that flush uses, and err is its error, which the next Write or Close returns.
	lender *budget.Lender
	ctx    context.Context
	err    error
}

// NewStreamWriter starts a file with the settings in a table's properties, which may be nil. It stays
// within b's limit, and so may make smaller row groups than they allow. It lends what it does not hold, and ends a row
// group early to lend more, until it or b is closed.
func NewStreamWriter(w io.Writer, sc *iceberg.Schema, properties iceberg.Properties, b *budget.Budget) (*StreamWriter, error) {
	settings, err := props.ForWrite(properties)
	if err != nil {
		return nil, err
	}
	options, err := NewOptions(settings, sc, schema.SortOrder{})
	if err != nil {
		return nil, err
	}
	layout, err := column.NewLayout(sc, schema.SortOrder{}, false)
	if err != nil {
		return nil, err
	}
	s := &StreamWriter{
		file: NewFileWriter(w, layout, options, false), buffer: column.NewBuffer(layout, 0, rowAddress), budget: b, groupSize: settings.RowGroupSize,
	}
	s.lender = b.Lend(b.Limit()/4, func(room int64) {
		s.err = cmp.Or(s.err, s.flush(s.ctx, room))
		s.buffer.Reset()
	})
	return s, nil
}

// Write appends a batch in the canonical Arrow form of the schema.
func (s *StreamWriter) Write(ctx context.Context, batch arrow.RecordBatch) (err error) {
	s.lender.Use(func(room int64) int64 {
		// Half is for the rows, and the other half for writing them.
		s.buffer.SetLimit(min(room/2, s.groupSize))
		if s.ctx, err = ctx, s.err; err == nil {
			err = s.buffer.Add(batch, func() error { return s.flush(ctx, room) })
		}
		return 2 * s.buffer.Size()
	})
	return err
}

func (s *StreamWriter) flush(ctx context.Context, room int64) error {
	if s.buffer.Len() == 0 {
		return nil
	}
	draft := NewDraft(s.file.layout, s.file.options, s.budget, room/4)
	defer draft.Close()
	draft.Begin([]int64{int64(s.buffer.Len())})
	if err := draft.Fill(ctx, s.buffer, s.buffer.Rows(), room/4); err != nil {
		return err
	}
	return s.file.Add(draft.groups[0])
}

// Abort ends the writer's loan and drops its rows, so that it writes no more. It may follow Close.
func (s *StreamWriter) Abort() {
	s.lender.Close()
	s.buffer.Reset()
}

// Close finishes the file. A writer that is neither closed nor aborted ends with its budget.
func (s *StreamWriter) Close(ctx context.Context) (schema.DataFile, error) {
	room := s.lender.Close()
	if s.err != nil {
		return schema.DataFile{}, s.err
	}
	if err := s.flush(ctx, room); err != nil {
		return schema.DataFile{}, err
	}
	return s.file.Close()
}
