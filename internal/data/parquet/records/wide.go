package records

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
)

// Reading a row takes a page and a dictionary of every column. Where those do not fit together, a row
// group is decoded a panel of columns at a time into a spill file, in batches so short that one of every
// panel fits, and those are then joined side by side.

// panel is some of the columns of a row group, spilled.
type panel struct {
	batches *ipc.Reader
	// rest is what has not been joined of the current batch.
	rest arrow.RecordBatch
}

// readWide yields the rows of the current row group from a position in the file on, without pruning them.
// It reports whether the caller wants more.
func (r *reader) readWide(ctx context.Context, from int64, yield func(Batch, error) bool) (more bool, err error) {
	spill, err := r.file.budget.Spill()
	if err != nil {
		return false, err
	}
	defer spill.Close()
	var panels []*panel
	fields := slices.Concat(r.options.Schema.Fields(), r.options.Extra)
	for left, width := fields, len(fields)/2; len(left) > 0; {
		width = min(width, len(left))
		p, err := r.spillPanel(ctx, left[:width], len(fields), spill)
		if _, full := errors.AsType[meterError](err); full && width > 1 {
			width /= 2
			continue
		}
		if err != nil {
			return false, err
		}
		panels, left = append(panels, p), left[width:]
	}

	for position := r.group.rows.from; position < r.group.rows.to; {
		rows := r.group.rows.to - position
		if position < from {
			rows = from - position
		}
		for _, p := range panels {
			if p.rest == nil || p.rest.NumRows() == 0 {
				if !p.batches.Next() {
					return false, cmp.Or(p.batches.Err(), io.ErrUnexpectedEOF)
				}
				p.rest = p.batches.RecordBatch()
			}
			rows = min(rows, p.rest.NumRows())
		}
		var columns []arrow.Array
		for _, p := range panels {
			columns, p.rest = append(columns, p.rest.NewSlice(0, rows).Columns()...), p.rest.NewSlice(rows, p.rest.NumRows())
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
		if position >= from && !yield(Batch{array.NewRecordBatch(r.schema, columns, rows), position}, nil) {
			return false, nil
		}
		position += rows
	}
	return true, nil
}

// spillPanel decodes fields, which are some of all that are wanted.
func (r *reader) spillPanel(ctx context.Context, fields []iceberg.NestedField, all int, spill *budget.SpillFile) (*panel, error) {
	o := *r.options
	o.Schema, o.Extra, o.Filter, o.Tally = iceberg.NewSchema(0), fields, nil, nil
	joined := r.file.budget.Limit() / 8
	o.BatchBytes = int(joined*int64(len(fields))/int64(all)) + 1
	part, err := r.file.newReader(o)
	if err != nil {
		return nil, err
	}
	defer part.close()
	// Panels that are cut at the same rows join without being sliced. Sixteen bytes a value is a guess.
	part.groups, part.stride = []rowGroup{r.group}, 1<<bits.Len64(uint64(joined/int64(32*len(r.columns))))

	start, out := spill.Size(), bufio.NewWriterSize(spill, 256<<10)
	w := ipc.NewWriter(out, ipc.WithSchema(part.schema))
	for {
		batch, err := part.guardedNext(ctx)
		if err != nil {
			return nil, err
		}
		if batch.RecordBatch == nil {
			break
		}
		if err := w.Write(batch.RecordBatch); err != nil {
			return nil, cmp.Or(out.Flush(), err)
		}
	}
	if err := cmp.Or(w.Close(), out.Flush()); err != nil {
		return nil, err
	}
	batches, err := ipc.NewReader(io.NewSectionReader(spill, start, spill.Size()-start))
	return &panel{batches: batches}, err
}
