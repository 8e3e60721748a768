package backfill

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
)

// targets are the columns that a run fills.
type targets struct {
	// table is the table's schema with the added columns.
	table *iceberg.Schema
	// fields are top-level fields of table, and added those of them that it does not have yet.
	fields, added []iceberg.NestedField
	// keys are the input's other columns, which name its rows. input is the keys and then the fields.
	keys  []iceberg.NestedField
	input *iceberg.Schema
	// form is that of a patch.
	form *arrow.Schema
}

// chooseTargets takes every column of the input for a target, but for those among keys, and every declared one.
func (r *run) chooseTargets(ctx context.Context, in Input, keys []iceberg.NestedField) error {
	old, m := r.at.Columns, r.Table.Metadata
	reserved := r.metadataColumns()
	known := slices.Concat(old.Fields(), reserved, r.fresh)
	text, err := schema.New(known)
	if err != nil {
		return err
	}
	own, err := in.columns(ctx, text, m.Version())
	if err != nil {
		return err
	}
	t, names, lastID := &targets{}, columns.NewNames(known), m.LastColumnID()
	add := func(f iceberg.NestedField) {
		f.Required = false // The rows that it does not reach have no value.
		f = schema.Renumber([]iceberg.NestedField{f}, &lastID)[0]
		t.fields, t.added = append(t.fields, f), append(t.added, f)
	}
	seen := map[int]bool{}
	for _, f := range own {
		i, err := names.Find(f.Name)
		switch {
		case err == columns.ErrUnknown: //nolint:errorlint // Find returns it bare
			add(f)
			continue
		case err != nil:
			return errs.Invalid("column %q: %w", f.Name, err)
		case seen[i]:
			return errs.Invalid("it has the column %q twice", known[i].Name)
		}
		f, seen[i] = known[i], true
		switch key := indexOf(keys, f.ID); {
		case i >= old.NumFields()+len(reserved):
			add(f)
		case key >= 0:
			t.keys = append(t.keys, keys[key])
		case i >= old.NumFields():
			return errs.Invalid("%s is not a column that can be backfilled: leave it out", f.Name)
		case holds(f, old.IdentifierFieldIDs):
			return errs.Invalid("%s is a key column of %s, and cannot be backfilled: to change a key, delete the row and upsert it", f.Name, r.Table.Name)
		default:
			t.fields = append(t.fields, f)
		}
	}
	for i, f := range r.fresh {
		if !seen[old.NumFields()+len(reserved)+i] {
			return errs.Invalid("it has no column %q, which {BackfillOptions.Schema} names", f.Name)
		}
	}
	if len(t.fields) == 0 {
		return errs.Invalid("it has no column to fill, and key columns cannot be backfilled")
	}
	if r.stored != "" && !slices.Equal(t.ids(), r.state.Columns) {
		return errs.Invalid("it has other columns than the run to resume, which fills %s; to start a new run, leave out {BackfillOptions.Resume}",
			r.state.columnNames(old))
	}
	t.table = iceberg.NewSchemaWithIdentifiers(0, old.IdentifierFieldIDs, slices.Concat(old.Fields(), t.added)...)
	if err := cmp.Or(schema.Check(t.table, m.Version()), schema.CheckNewNames(t.table, old), schema.CheckPartitionNames(t.table, old, m.PartitionSpecs())); err != nil {
		return err
	}
	t.input = iceberg.NewSchema(0, slices.Concat(t.keys, t.fields)...)
	t.form, err = schema.ToArrow(iceberg.NewSchema(0, slices.Insert(slices.Clone(t.fields), 0, schema.Unclaimed(t.table, scan.PositionColumn))...))
	if err == nil {
		r.targets = t
	}
	return err
}

// declare sets fresh to the declared columns that the table lacks. The others must agree with it.
func (r *run) declare() error {
	if r.Declared == nil {
		return nil
	}
	have := r.at.Columns.Fields()
	names := columns.NewNames(have)
	for _, f := range r.Declared.Fields() {
		switch i, err := names.Find(f.Name); {
		case err != nil && f.Required:
			return errs.Invalid("{BackfillOptions.Schema}: the new column %s cannot be not null, since the table's rows have no value in it yet", f.Name)
		case err != nil:
			r.fresh = append(r.fresh, f)
		case schema.FieldTypeName(have[i]) != schema.FieldTypeName(f):
			return errs.Invalid("{BackfillOptions.Schema} says that %s is %s, but in %s it is %s: change the column's type with {alter AlterOptions.RetypeColumns}",
				f.Name, schema.FieldTypeName(f), r.Table.Name, schema.FieldTypeName(have[i]))
		}
	}
	return nil
}

// metadataColumns returns those that a scan offers, under names that the table does not use.
func (r *run) metadataColumns() []iceberg.NestedField {
	all := []iceberg.NestedField{scan.FileColumn, scan.PositionColumn, iceberg.RowID(), iceberg.LastUpdatedSequenceNumber()}
	for i, f := range all {
		all[i] = schema.Unclaimed(r.at.Columns, f)
	}
	return all
}

// checkColumns refuses a later answer that has a column which the first did not.
func (t *targets) checkColumns(ctx context.Context, in Input) error {
	const anyVersion = 3
	own, err := in.columns(ctx, t.input, anyVersion)
	names := columns.NewNames(t.input.Fields())
	for _, f := range own {
		if _, err := names.Find(f.Name); err != nil {
			return errs.Invalid("it has the column %q, which the first answer did not", f.Name)
		}
	}
	return err
}

func (t *targets) patch(positions arrow.Array, values []arrow.Array) arrow.RecordBatch {
	return array.NewRecordBatch(t.form, slices.Concat([]arrow.Array{positions}, values), int64(positions.Len()))
}

// ids returns those of the fields, in rising order.
func (t *targets) ids() (ids []int) {
	for _, f := range t.fields {
		ids = append(ids, f.ID)
	}
	slices.Sort(ids)
	return ids
}

// holds reports whether f is or contains one of the fields with these ids.
func holds(f iceberg.NestedField, ids []int) bool {
	return schema.Narrow([]iceberg.NestedField{f}, ids) != nil
}

func indexOf(fields []iceberg.NestedField, id int) int {
	return slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.ID == id })
}

func namesOf(fields []iceberg.NestedField) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}
