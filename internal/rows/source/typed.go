package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/schema"
)

// batches opens a file that states its types. It returns nil for a placeholder: a file of no bytes and no extension
// among other files, such as an empty bucket of Hive or the folder marker of an object store.
func (in *input) batches(ctx context.Context) (format.Batches, error) {
	contents, err := in.contents(ctx)
	switch s := in.source; {
	case !errors.Is(err, format.ErrNoBytes):
		return contents.Batches, err
	case s.formats.named(extension(in.path)) == nil && len(s.files) != 1:
		return nil, nil
	}
	return nil, errs.Invalid("%s has no bytes, so its writer failed or is still at work: "+
		"write it again, or remove it if it should have no rows", in.path)
}

func (w *surveyor) typed(t *task, in *input) error {
	f, err := in.batches(t.ctx)
	if err != nil || f == nil {
		return err
	}
	fields, err := f.Fields()
	if err != nil {
		return err
	}
	w.reader.Declare(&w.shape, &iceberg.StructType{FieldList: fields})
	t.pending.cuts = append(t.pending.cuts, cuts{in.file, f.Cuts()})
	return nil
}

func (w *converter) typed(t *task, in *input) error {
	f, err := in.batches(t.ctx)
	if err != nil || f == nil {
		return err
	}
	if err := w.flush(t); err != nil {
		return err
	}
	if fault := w.builder.SetConstants(in.constants); fault != nil {
		return w.refuse("the path of "+in.path, fault)
	}
	sc, err := f.Schema()
	if err != nil {
		return err
	}
	bindings, fault := w.builder.BindArrow(sc)
	if fault != nil {
		return w.refuse(in.path, fault)
	}
	selection := w.selection(in, sc, bindings)
	bindings = slices.DeleteFunc(bindings, func(b columns.Binding) bool { return !wanted(b) })
	var reported int64
	for batch, err := range f.Read(t.ctx, selection) {
		if err != nil {
			return err
		}
		if t.pending.batch, err = w.conform(t, in, batch, bindings); err != nil {
			return err
		}
		done := min(in.length, cmp.Or(batch.Reached, in.stored.n)-in.offset)
		t.pending.bytes, reported = max(0, done-reported), max(done, reported)
		if err := t.emit(); err != nil {
			return err
		}
	}
	t.pending.bytes += max(in.length, in.stored.n) - reported
	return nil
}

func wanted(b columns.Binding) bool { return b.Column != nil || b.Constant != nil }

// selection says what to read of a file whose columns, those of sc, have these bindings.
func (r *reading) selection(in *input, sc *arrow.Schema, bindings []columns.Binding) (s format.Selection) {
	for i, b := range bindings {
		if wanted(b) {
			s.Columns = append(s.Columns, i)
		}
		if b.Column != nil && b.Column.HoldsNanoseconds() {
			s.Nanoseconds = append(s.Nanoseconds, i)
		}
	}
	if in.sliced {
		s.Offset, s.Length = in.offset, in.length
	}
	if r.source.config.Where == "" {
		return s
	}
	// A file's statistics answer only for the columns that it has by the very name and type that the filter means.
	s.Filter = func(own []iceberg.NestedField) *filter.Filter {
		byName := map[string][]iceberg.NestedField{}
		for _, f := range r.Schema.Fields() {
			byName[columns.Fold(f.Name)] = append(byName[columns.Fold(f.Name)], f)
		}
		var same []iceberg.NestedField
		names := r.source.renaming.Apply(columns.ArrowNames(sc))
		for _, i := range s.Columns {
			f, alike := own[i], byName[columns.Fold(own[i].Name)]
			if names[i] == f.Name && !hasKey(in.constants, f.Name) && len(alike) == 1 && alike[0].Name == f.Name &&
				schema.KindOf(f.Type) != schema.Other && alike[0].Type.Equals(f.Type) {
				same = append(same, f)
			}
		}
		where, err := filter.ParsePartial(r.source.config.Where, iceberg.NewSchema(0, same...), r.source.style.Zone)
		if err != nil {
			return nil // the caller reports what is wrong with its filter
		}
		return where
	}
	return s
}

// conform converts a batch to the schema, and sets its bad rows aside. It returns nil if no row is left.
func (w *converter) conform(t *task, in *input, batch format.Batch, bindings []columns.Binding) (out arrow.RecordBatch, err error) {
	first, refused := in.rowsBefore+batch.First+1, 0
	t.pending.origins = Origins{{file: in.path, number: first, typed: true}}
	w.source.config.Budget.Compute(func() {
		out, err = w.builder.Conform(batch.RecordBatch, bindings, func(i int, fault *columns.Error) error {
			row := first + int64(i)
			t.pending.origins.add(origin{first: i - refused, file: in.path, number: row + 1, typed: true})
			refused++
			if err := w.fatal(fmt.Sprintf("%s, row %d", in.path, row), fault); err != nil {
				return err
			}
			t.pending.rejects = append(t.pending.rejects, newReject(Reject{File: in.path, Row: row}, rowAsJSON(batch.RecordBatch, i), fault))
			return nil
		})
	})
	if err != nil || out.NumRows() == 0 {
		return nil, err
	}
	return out, nil
}

// rowAsJSON writes each value as text, since JSON's numbers do not hold them all.
func rowAsJSON(batch arrow.RecordBatch, row int) []byte {
	values := map[string]*string{}
	for i, column := range batch.Columns() {
		if values[batch.ColumnName(i)] = nil; column.IsValid(row) {
			values[batch.ColumnName(i)] = new(columns.ValueText(column, row))
		}
	}
	text, _ := json.Marshal(values) // strings always marshal
	return text
}
