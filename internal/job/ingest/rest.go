package ingest

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
)

// restField returns the rest column of a table that lacks it: as it was declared, or else a string.
func (d Declared) restField() iceberg.NestedField {
	if d.Columns != nil {
		if i, err := columns.NewNames(d.Columns.Fields()).Find(d.Rest); err == nil {
			return d.Columns.Field(i)
		}
	}
	return iceberg.NestedField{Name: d.Rest, Type: iceberg.PrimitiveTypes.String}
}

// withRest gives the columns of a new table their rest column. A field of the input that has its name has no say in it.
func (d Declared) withRest(sc *iceberg.Schema) (*iceberg.Schema, error) {
	if d.Rest == "" {
		return sc, nil
	}
	fields := sc.Fields()
	if i, err := columns.NewNames(fields).Find(d.Rest); err == nil {
		fields = slices.Delete(fields, i, i+1)
		return schema.New(slices.Insert(fields, i, d.restField()))
	}
	return schema.New(append(fields, d.restField()))
}

// lackingRest returns the rest column if there is to be one and sc lacks it.
func (d Declared) lackingRest(sc *iceberg.Schema) []iceberg.NestedField {
	if _, err := columns.NewNames(sc.Fields()).Find(d.Rest); d.Rest == "" || err == nil {
		return nil
	}
	return []iceberg.NestedField{d.restField()}
}

// RestColumn returns the table's own spelling of the name of its rest column, and checks that the column can serve.
func (t *Target) RestColumn(name string) (string, error) {
	i, err := columns.NewNames(t.Columns.Fields()).Find(name)
	if err != nil {
		return "", errs.Invalid("{IngestOptions.Rest} %q: %w", name, err)
	}
	f := t.Columns.Field(i)
	if _, variant := f.Type.(iceberg.VariantType); f.Required || !variant && schema.KindOf(f.Type) != schema.String {
		return "", errs.Invalid("{IngestOptions.Rest} needs a string or variant column that may be null, but names '%s': "+
			"give another name, and that column is added", formatColumn(f))
	}
	return f.Name, nil
}
