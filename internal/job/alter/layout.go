package alter

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

// specs returns the table's specs, oldest first.
func (p *plan) specs() []iceberg.PartitionSpec {
	return slices.SortedFunc(slices.Values(p.table.Metadata.PartitionSpecs()), func(a, b iceberg.PartitionSpec) int { return a.ID() - b.ID() })
}

func (p *plan) changeSpec() error {
	if p.PartitionBy == nil {
		return nil
	}
	wanted, err := schema.ParsePartitionBy(*p.PartitionBy, p.schema)
	if err != nil {
		return errs.Errorf("{AlterOptions.PartitionBy}: %w", err)
	}
	fields := p.identify(schema.PartitionFields(wanted))
	if p.version == 1 {
		fields = keepPlaces(schema.PartitionFields(p.spec), fields)
	}
	same := func(spec iceberg.PartitionSpec) bool {
		return slices.EqualFunc(schema.PartitionFields(spec), fields, iceberg.PartitionField.Equals)
	}
	if same(p.spec) {
		return nil
	}
	specs := p.specs()
	if i := slices.IndexFunc(specs, same); i >= 0 {
		p.spec, p.updates = specs[i], append(p.updates, metadata.SetDefaultSpec{ID: specs[i].ID()})
	} else {
		p.spec = iceberg.NewPartitionSpecID(specs[len(specs)-1].ID()+1, fields...)
		if err := checkFieldNames(append(specs, p.spec), p.spec); err != nil {
			return err
		}
		p.updates = append(p.updates, metadata.AddSpec{Spec: p.spec}, metadata.SetDefaultSpec{ID: metadata.LastAdded})
	}
	p.noteSetting("partitioning", schema.FormatPartitionBy(p.spec, p.schema))
	return nil
}

// identify gives each field the id of the same field in an earlier spec, and its name unless one was chosen. The others
// get new ids. In format version 1 a field that was removed cannot come back.
func (p *plan) identify(fields []iceberg.PartitionField) []iceberg.PartitionField {
	earlier, lastID := schema.PartitionFields(p.spec), p.table.Metadata.LastPartitionID()
	for _, spec := range slices.Backward(p.specs()) {
		if p.version > 1 {
			earlier = append(earlier, schema.PartitionFields(spec)...)
		}
	}
	for i, f := range fields {
		at := slices.IndexFunc(earlier, func(e iceberg.PartitionField) bool {
			return e.SourceID() == f.SourceID() && e.Transform.Equals(f.Transform)
		})
		if at < 0 {
			lastID++
			fields[i] = partitionField(f, lastID, f.Name)
			continue
		}
		name := f.Name
		if usual, _ := iceberg.GeneratePartitionFieldName(p.schema, partitionField(f, 0, "")); name == usual {
			name = earlier[at].Name
		}
		fields[i] = partitionField(f, earlier[at].FieldID, name)
	}
	return fields
}

func partitionField(like iceberg.PartitionField, id int, name string) iceberg.PartitionField {
	return iceberg.PartitionField{SourceIDs: like.SourceIDs, Transform: like.Transform, FieldID: id, Name: name}
}

// keepPlaces evolves a spec of format version 1, whose fields are known by position: one that goes becomes void, and
// new ones come last.
func keepPlaces(old, wanted []iceberg.PartitionField) []iceberg.PartitionField {
	for i, f := range old {
		if at := slices.IndexFunc(wanted, func(w iceberg.PartitionField) bool { return w.FieldID == f.FieldID }); at >= 0 {
			old[i] = wanted[at]
			wanted = slices.Delete(wanted, at, at+1)
			continue
		}
		if f.Transform = (iceberg.VoidTransform{}); slices.ContainsFunc(wanted, func(w iceberg.PartitionField) bool { return w.Name == f.Name }) {
			f.Name = fmt.Sprintf("%s_%d", f.Name, f.FieldID)
		}
		old[i] = partitionField(f, f.FieldID, f.Name)
	}
	return append(old, wanted...)
}

// checkFieldNames refuses a name that another field has. Readers unite all specs' fields, under their latest names.
func checkFieldNames(specs []iceberg.PartitionSpec, added iceberg.PartitionSpec) error {
	names := map[int]string{}
	for _, spec := range specs {
		for _, f := range spec.Fields() {
			names[f.FieldID] = f.Name
		}
	}
	for _, f := range added.Fields() {
		for id, name := range names {
			if name == f.Name && id != f.FieldID {
				return errs.Invalid("{AlterOptions.PartitionBy}: the table has had another partition field named %q; add AS and a new name", name)
			}
		}
	}
	return nil
}

func (p *plan) changeOrder() error {
	if p.SortBy == nil {
		return nil
	}
	order, err := schema.ParseSortBy(*p.SortBy, p.schema)
	if err != nil {
		return errs.Errorf("{AlterOptions.SortBy}: %w", err)
	}
	text := schema.FormatSortBy(order, p.schema)
	if text == schema.FormatSortBy(p.order, p.schema) {
		return nil
	}
	p.order = order
	p.noteSetting("sort order", text)
	// Going back to an earlier order takes its id, so that the files written in it count as sorted again.
	for _, earlier := range p.table.Metadata.SortOrders() {
		if text == schema.FormatSortBy(earlier, p.schema) {
			p.updates = append(p.updates, metadata.SetDefaultSortOrder{ID: earlier.ID})
			return nil
		}
	}
	p.updates = append(p.updates, metadata.AddSortOrder{Order: order}, metadata.SetDefaultSortOrder{ID: metadata.LastAdded})
	return nil
}

// checkSources refuses changes to columns that would leave the key, the order or a spec unusable.
func (p *plan) checkSources() error {
	if err := p.checkUnpartitioned(p.spec); err != nil {
		return err
	}
	old := p.table.Schema()
	uses := map[int]string{}
	for _, id := range p.schema.IdentifierFieldIDs {
		uses[id] = errs.Spell("key; change {AlterOptions.Key}")
	}
	for _, f := range p.order.Fields {
		uses[f.SourceID] = errs.Spell("sort order; change {AlterOptions.SortBy}")
	}
	for _, f := range p.spec.Fields() {
		if uses[f.SourceID()] = errs.Spell("partitioning; change {AlterOptions.PartitionBy}"); p.version == 1 {
			uses[f.SourceID()] = errs.Spell("partitioning; give {AlterOptions.FormatVersion} 2 and change {AlterOptions.PartitionBy}")
		}
	}
	for c := range schema.Columns(old) {
		if _, kept := p.schema.FindFieldByID(c.ID); !kept && uses[c.ID] != "" {
			return errs.Invalid("cannot drop column %s: it is part of the table's %s as well", c.FullName(), uses[c.ID])
		}
	}
	return schema.CheckPartitionNames(p.schema, old, append(p.specs(), p.spec))
}
