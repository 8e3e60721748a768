package source

import (
	"fmt"
	"unicode/utf8"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
)

// maxRejects bounds the rejects that one result holds.
const maxRejects = 256

// converter is the worker that builds batches.
type converter struct {
	*reading
	builder *columns.Builder
	// stride is the number of records that are converted between two checks of the builder's size.
	stride int

	task   *task
	header *header
	block  *textio.Block
	record format.Record
	// line is the line of offset in the block. The lines of later offsets are counted on from there.
	line   int64
	offset int
}

func (r *reading) newConverter() (worker, error) {
	s := r.source
	builder, err := columns.New(columns.Config{
		Schema: r.Schema, Columns: r.Columns, Style: s.style, Hints: r.hints, Null: s.config.Null,
		Complete: r.Complete, Renaming: s.renaming, ByValue: s.config.ByValue, AnyWKB: s.config.Showing,
	})
	if err == nil && s.restColumn() != "" {
		builder.Divert(*s.rest, r.curable)
	}
	// Checking the builder's size takes time for every field, and a record may add to every field.
	fields := max(1, r.Schema.HighestFieldID())
	return &converter{reading: r, builder: builder, stride: max(1, 8192/fields, min(16, 128<<10/fields))}, err
}

func (w *converter) flush(t *task) error {
	if w.builder.Rows() > 0 {
		t.pending.batch = w.builder.Batch()
	}
	w.warnOfMisfits(t)
	return t.emit()
}

func (w *converter) text(t *task, h *header, b *textio.Block) (err error) {
	w.task, w.header, w.block, w.line, w.offset = t, h, b, b.Line, 0
	if fault := w.builder.SetConstants(h.constants); fault != nil {
		return w.refuse("the path of "+h.path, fault)
	}
	cursor, fault := h.layout.Convert(b, w.builder)
	if fault != nil {
		return w.adviseRest(w.refuse(h.place(h.line), fault), fault)
	}
	for more := true; more && err == nil; {
		full := false
		w.source.config.Budget.Compute(func() {
			for more && err == nil && !full {
				more, err = w.records(cursor)
				w.builder.Pad()
				full = w.builder.Size() >= 2*w.source.buffers.Size || len(t.pending.rejects) >= maxRejects
			}
		})
		if err == nil && full {
			err = w.flush(t)
		}
	}
	return err
}

// records converts some records, and reports whether there may be more. The rows of one record share a batch.
func (w *converter) records(cursor format.Cursor) (bool, error) {
	r, pending := &w.record, &w.task.pending
	done := 0
	if bulk, ok := cursor.(format.Bulk); ok && w.source.trace == nil {
		done = bulk.Many(w.stride)
	}
	for ; done < w.stride && len(pending.rejects) < maxRejects; done++ {
		before := w.builder.Rows()
		if *r = (format.Record{}); !cursor.Next(r) {
			return false, nil
		}
		switch {
		case r.Fault != nil:
			w.builder.Undo(before)
			if err := w.reject(r); err != nil {
				return false, err
			}
		case r.Skipped != "":
			pending.skip(r.Skipped, 1)
		case w.source.trace != nil:
			for row := before; row < w.builder.Rows(); row++ {
				pending.origins.add(w.originAt(row, r.Offset))
			}
		}
	}
	return true, nil
}

// originAt returns the origin of a row whose record is at an offset in the block.
func (w *converter) originAt(row, offset int) origin {
	o := origin{first: row, file: w.header.path}
	if m := w.source.messages; m == nil {
		o.number = w.lineAt(offset)
	} else if o.partition, o.number = m.Place(w.block, offset); o.partition.Topic == "" {
		o.file, o.partition = o.partition.File, nil
	}
	return o
}

func (w *converter) lineAt(offset int) int64 {
	if offset > w.offset {
		w.line, w.offset = w.line+textio.Lines(w.block.Data[w.offset:offset]), offset
	}
	return w.line
}

// reject sets a bad record aside, or returns the error that ends the reading.
func (w *converter) reject(r *format.Record) error {
	var bad Reject
	w.originAt(0, r.Offset).locate(&bad)
	place := w.header.place(bad.Line)
	if bad.MessagePlace != nil {
		place = bad.Place()
	}
	if r.Fatal {
		return w.refuse(place, r.Fault)
	}
	if err := w.fatal(place, r.Fault); err != nil {
		return w.adviseRest(err, r.Fault)
	}
	w.task.pending.rejects = append(w.task.pending.rejects, newReject(bad, r.Text, r.Fault))
	return nil
}

// newReject completes r. JSON cannot hold bytes that are not UTF-8, so text that has them is written as
// a Go string literal.
func newReject(r Reject, raw []byte, fault *columns.Error) Reject {
	text := func(b []byte) string {
		if utf8.Valid(b) {
			return string(b)
		}
		return fmt.Sprintf("%q", b)
	}
	r.Column, r.Value, r.Reason, r.Record = fault.Column, text(fault.Value), fault.Err.Error(), text(raw)
	return r
}
