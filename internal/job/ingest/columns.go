package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/input"
	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/schema"
)

// newColumns returns the columns of a new table: the input's, typed as declared where they were.
func newColumns(ctx context.Context, in input.Input, d Declared) (*iceberg.Schema, error) {
	sc, err := in.Infer(ctx, d.Columns)
	if d.Columns != nil && (isEmpty(err) || err == nil && sc.NumFields() == d.Columns.NumFields()) {
		return d.Columns, nil // a full declaration also gives the order
	}
	if err != nil {
		return nil, err
	}
	return sc, checkCase(sc, nil)
}

// checkCase is schema.CheckNewNames for columns whose names came from an input.
func checkCase(sc, old *iceberg.Schema) error {
	if err := schema.CheckNewNames(sc, old); err != nil {
		return errs.Errorf("%w with {InputOptions.Rename} OLD=NEW, or leave it out with {InputOptions.Ignore}", err)
	}
	return nil
}

// Unused names the declared columns that got no value in a new table's files, if other columns were inferred. A
// misspelt name makes such a column, and leaves the one that was meant to inference.
func (d Declared) Unused(sc *iceberg.Schema, files []schema.DataFile) (names []string) {
	count := sc.NumFields()
	if d.Positions {
		count--
	}
	if d.Columns == nil || d.Columns.NumFields() == count || len(files) == 0 {
		return nil
	}
	for _, said := range d.Columns.Fields() {
		field, _ := sc.FindFieldByName(said.Name)
		if !slices.ContainsFunc(files, func(f schema.DataFile) bool { return f.Column(field.ID).Nulls != f.Rows }) {
			names = append(names, said.Name)
		}
	}
	return names
}

// evolve gives the target the columns that only the input has, and the types that the input shows for untyped columns.
// If that is not allowed, it refuses an input whose values an untyped column would turn into text.
func (t *Target) evolve(ctx context.Context, in input.Input, d Declared, allowed bool) error {
	current, metadata := t.Table.Schema(), t.Table.Metadata
	open := untyped(t.Table, d)
	lacking := d.lackingRest(current)
	if !allowed && (len(open) == 0 || d.Rest != "") {
		return t.add(lacking)
	}
	if d.Columns != nil {
		// Declared columns that the table lacks say what type to add.
		lacking = append(lacking, slices.DeleteFunc(d.Columns.Fields(), func(f iceberg.NestedField) bool {
			_, err := schema.Find(current, f.Name)
			return err == nil || d.Rest != "" && f.Name == d.restField().Name
		})...)
	}
	known := (&union{lastID: metadata.LastColumnID()}).schema(current, lacking)
	seen, err := t.inferAnew(ctx, in, known, open)
	switch {
	case isEmpty(err):
		return t.add(d.lackingRest(current))
	case err != nil || !allowed && len(t.retyped) == 0:
		return err
	case !allowed:
		c := t.retyped[0]
		shown, _ := schema.Find(seen, c.Path...)
		top, _ := schema.Find(current, c.Path[0])
		return errs.Invalid("column %s has had no values to show its type, and would store the input's as text: "+
			"pass {WriteOptions.EvolveSchema} to make it %s or, with CSV and JSON, {Definition.Schema} '%s' to keep it as it is",
			c.FullName(), schema.TypeName(shown.Type), formatColumn(top.NestedField))
	}
	return t.add(seen.Fields())
}

// add gives the target those of some columns, and of their fields, that the table lacks or that are retyped.
func (t *Target) add(fields []iceberg.NestedField) error {
	current, metadata := t.Table.Schema(), t.Table.Metadata
	u := union{lastID: metadata.LastColumnID(), retyped: t.retyped}
	evolved := u.schema(current, fields)
	if len(u.added) == 0 {
		return nil
	}
	t.Columns, t.Added = evolved, u.added
	return cmp.Or(schema.Check(evolved, metadata.Version()), checkCase(evolved, current),
		schema.CheckPartitionNames(evolved, current, metadata.PartitionSpecs()))
}

// union adds fields to a schema by name, at any depth. What is there keeps its id, type and place, unless it is retyped.
type union struct {
	lastID int
	// retyped lists the columns that give their place to a new one.
	retyped []schema.Column
	added   []string
}

func (u *union) schema(sc *iceberg.Schema, others []iceberg.NestedField) *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(sc.ID, sc.IdentifierFieldIDs, u.fields("", sc.Fields(), others)...)
}

func (u *union) fields(prefix string, have, others []iceberg.NestedField) []iceberg.NestedField {
	out := slices.Clone(have)
	for _, other := range others {
		i := slices.IndexFunc(have, func(f iceberg.NestedField) bool { return f.Name == other.Name })
		if i < 0 {
			other.Required = false // older rows have no value for it
			out = append(out, schema.Renumber([]iceberg.NestedField{other}, &u.lastID)...)
			u.added = append(u.added, prefix+other.Name)
			continue
		}
		if slices.ContainsFunc(u.retyped, func(c schema.Column) bool { return c.ID == have[i].ID }) {
			out[i] = schema.Renumber([]iceberg.NestedField{other}, &u.lastID)[0]
			u.added = append(u.added, prefix+other.Name)
		} else if children := schema.Children(have[i].Type); schema.NestAlike(have[i].Type, other.Type) {
			out[i].Type = schema.WithChildren(have[i].Type, u.fields(prefix+other.Name+".", children, schema.Children(other.Type)))
		}
	}
	return out
}

// ColumnNames returns the names of the declared columns. Parse reports a schema that cannot be read.
func (d Definition) ColumnNames() (names []string) {
	if sc, err := schema.ParseSchema(d.Schema); err == nil {
		for _, f := range sc.Fields() {
			names = append(names, f.Name)
		}
	}
	return names
}

func isEmpty(err error) bool { return errors.Is(err, source.ErrEmpty) }
