package verify

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// layout is what the files of any snapshot may hold.
type layout struct {
	rows, positions columns
	current         *scan.Table
	specs           map[int]iceberg.PartitionSpec
	orders          map[int]schema.SortOrder
}

// columns says how to read one kind of file.
type columns struct {
	options read.Options
	// leaves has the primitives and variants that files store, in the schema's order.
	leaves []schema.Column
}

func newColumns(fields []iceberg.NestedField, mapping iceberg.NameMapping) columns {
	c := columns{options: read.Options{Schema: iceberg.NewSchema(0, fields...), Mapping: mapping, Audit: true}}
	for column := range schema.Columns(c.options.Schema) {
		if schema.KindOf(column.Type) != schema.Other || schema.IsOpaque(column.Type) && !schema.IsUnknown(column.Type) {
			c.leaves = append(c.leaves, column)
		}
	}
	return c
}

func newLayout(t *catalog.Table) (*layout, error) {
	m := t.Metadata
	mapping, err := props.NameMapping(m.Properties())
	if err != nil {
		return nil, err
	}
	fields := unite(nil, t.Schema().Fields())
	for _, sc := range slices.SortedFunc(slices.Values(m.Schemas()), func(a, b *iceberg.Schema) int { return b.ID - a.ID }) {
		fields = unite(fields, sc.Fields())
	}
	if m.Version() > 2 {
		fields = unite(fields, []iceberg.NestedField{iceberg.RowID(), iceberg.LastUpdatedSequenceNumber()})
	}
	positions := iceberg.PositionalDeleteSchema
	l := &layout{
		rows: newColumns(fields, mapping), positions: newColumns(positions.Fields(), positions.NameMapping()),
		specs: map[int]iceberg.PartitionSpec{}, orders: map[int]schema.SortOrder{},
	}
	if l.current, err = scan.At(t, scan.Version{}); err != nil {
		return nil, err
	}
	for _, spec := range m.PartitionSpecs() {
		l.specs[spec.ID()] = spec
	}
	for _, order := range m.SortOrders() {
		l.orders[order.ID] = order
	}
	return l, nil
}

// unite adds to fields those of an older schema that they lack, at any depth, as optional ones without a default: a
// file that was written before or after a column existed lacks it, and is not damaged for that.
func unite(fields, older []iceberg.NestedField) []iceberg.NestedField {
	for _, f := range older {
		i := slices.IndexFunc(fields, func(known iceberg.NestedField) bool { return known.ID == f.ID })
		var children []iceberg.NestedField
		if i >= 0 {
			children = slices.Clone(schema.Children(fields[i].Type))
		} else {
			if slices.ContainsFunc(fields, func(known iceberg.NestedField) bool { return known.Name == f.Name }) {
				f.Name = fmt.Sprintf("%s (field %d)", f.Name, f.ID)
			}
			i, fields = len(fields), append(fields, iceberg.NestedField{ID: f.ID, Name: f.Name, Type: f.Type})
		}
		if inner := schema.Children(f.Type); len(inner) > 0 {
			fields[i].Type = schema.WithChildren(fields[i].Type, unite(children, inner))
		}
	}
	return fields
}
