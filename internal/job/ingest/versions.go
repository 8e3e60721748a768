package ingest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Versions are the schemas that change events state for their rows. An ALTER TABLE in the source has no event, and shows
// only as another version. They may come in any order, since partitions interleave and streams are replayed, so the
// table only ever grows to hold them all.
type Versions []*iceberg.StructType

// Follow gives the target what the versions ask for beyond new columns: wider types, dropped NOT NULL and defaults. A
// change that concerns the table's existing rows is committed at once, since it is right even if the events then fail
// to load.
func (t *Target) Follow(ctx context.Context, versions Versions, d Declared, b *budget.Budget, warn func(string)) error {
	if t.findWidened(versions, d); t.IsNew {
		t.findDefaults(versions, warn)
		return nil
	}
	if err := t.loosen(ctx, versions, d); err != nil {
		return err
	}
	added := t.findDefaults(versions, warn)
	filled := withDefaults(t.Columns, added, func(f *iceberg.NestedField) *any { return &f.InitialDefault })
	if t.Table.Metadata.Version() >= 3 {
		t.Columns = filled
	} else if len(added) > 0 && !t.dryRun {
		if err := t.rewrite(ctx, filled, b); err != nil {
			return fmt.Errorf("giving the rows of %s the default of a new column: %w", t.Table.Name, err)
		}
	}
	return nil
}

// FollowRecords is Follow for the schemas of plain records. Any field's default stands in where a record lacks the field.
// No file is rewritten for one, since a table of plain records may be a log of any size.
func (t *Target) FollowRecords(ctx context.Context, versions Versions, d Declared, warn func(string)) error {
	if !t.IsNew {
		if err := t.loosen(ctx, versions, d); err != nil {
			return err
		}
	}
	added := map[int]string{}
	versions.each(t.Columns, Declared{}, func(f, stated *iceberg.NestedField) {
		if _, noted := t.defaults[f.ID]; noted || stated == nil || f.WriteDefault != nil {
			return
		}
		text, given := stated.InitialDefault.(string)
		value, err := schema.ParseValue(f.Type, text, nil)
		if !given || err != nil {
			return
		}
		t.defaults[f.ID] = schema.Format(f.Type, value)
		switch _, had := t.Table.Schema().FindFieldByID(f.ID); {
		case had || t.Table.Metadata.CurrentSnapshot() == nil:
		case t.Table.Metadata.Version() >= 3:
			added[f.ID] = t.defaults[f.ID]
		default:
			warn(fmt.Sprintf("the new field %s has a default, but before format version 3 the earlier rows are null in a new column: "+
				"'nilas update' can give them the value", syntax.Quote(f.Name)))
		}
	})
	t.Columns = withDefaults(t.Columns, added, func(f *iceberg.NestedField) *any { return &f.InitialDefault })
	return nil
}

// loosen is the part of Follow that touches no file.
func (t *Target) loosen(ctx context.Context, versions Versions, d Declared) error {
	t.Columns = versions.loosen(t.Columns, d)
	return t.alter(ctx, versions.loosen(t.Table.Schema(), d))
}

// alter commits sc as the table's schema, unless the table has it already.
func (t *Target) alter(ctx context.Context, sc *iceberg.Schema) error {
	if t.dryRun || sc.Equals(t.Table.Schema()) {
		return nil
	}
	altered, err := commit.Metadata(ctx, t.Table, func(current *catalog.Table) ([]metadata.Update, error) {
		updates, err := commit.SetSchema(t.Table.Metadata, current, sc)
		// A new column's id is not recorded as widened yet, since another writer may take that id before the column is
		// committed.
		if widened := slices.DeleteFunc(slices.Clone(t.widened), func(id int) bool { return id > t.Table.Metadata.LastColumnID() }); len(widened) > 0 {
			text, _ := json.Marshal(widened) // numbers always encode
			updates = append(updates, metadata.SetProperties{Updates: iceberg.Properties{props.WidenedKey: string(text)}})
		}
		return updates, err
	})
	if err == nil {
		t.Table, t.Altered = altered, true
	}
	return err
}

// findWidened notes the floats that the versions make doubles, and the new doubles that are floats in some of them.
func (t *Target) findWidened(versions Versions, d Declared) {
	var visit func(f iceberg.NestedField, stated iceberg.Type)
	visit = func(f iceberg.NestedField, stated iceberg.Type) {
		_, had := t.Table.Schema().FindFieldByID(f.ID)
		own, given := schema.KindOf(f.Type), schema.KindOf(stated)
		if (own == schema.Float && given == schema.Double || own == schema.Double && given == schema.Float && (t.IsNew || !had)) && !slices.Contains(t.widened, f.ID) {
			t.widened = append(t.widened, f.ID)
		}
		for _, child := range schema.Children(f.Type) {
			if other, found := find(schema.Children(stated), child.Name); found {
				visit(child, other.Type)
			}
		}
	}
	versions.each(t.Columns, d, func(f, stated *iceberg.NestedField) {
		if stated != nil {
			visit(*f, stated.Type)
		}
	})
}

// find returns the field of a version that fills a column.
func find(version []iceberg.NestedField, name string) (iceberg.NestedField, bool) {
	i, err := columns.NewNames(version).Find(name)
	if err != nil {
		return iceberg.NestedField{}, false
	}
	return version[i], true
}

// declares reports whether the user has given a column's type.
func (d Declared) declares(name string) bool {
	if d.Columns == nil {
		return false
	}
	_, err := schema.Find(d.Columns, name)
	return err == nil
}

// each calls edit for every top-level column that the user has not declared and every version, with the version's field
// if it has one.
func (v Versions) each(sc *iceberg.Schema, d Declared, edit func(f, stated *iceberg.NestedField)) *iceberg.Schema {
	fields := sc.Fields()
	for _, version := range v {
		names := columns.NewNames(version.FieldList)
		for i := range fields {
			if f := &fields[i]; !d.declares(f.Name) && !debezium.IsExtra(f.Name) {
				var stated *iceberg.NestedField
				if place, err := names.Find(f.Name); err == nil {
					stated = &version.FieldList[place]
				}
				edit(f, stated)
			}
		}
	}
	return iceberg.NewSchemaWithIdentifiers(sc.ID, sc.IdentifierFieldIDs, fields...)
}

// loosen makes the changes that Iceberg allows without touching a file.
func (v Versions) loosen(sc *iceberg.Schema, d Declared) *iceberg.Schema {
	return v.each(sc, d, func(f, stated *iceberg.NestedField) {
		if stated != nil {
			*f = widen(*f, stated.Type)
		}
		if isKey := schema.Narrow([]iceberg.NestedField{*f}, sc.IdentifierFieldIDs) != nil; !isKey && (stated == nil || !stated.Required) {
			f.Required = false
		}
	})
}

// widen promotes a field, at any depth, as far as a stated type asks for.
func widen(f iceberg.NestedField, stated iceberg.Type) iceberg.NestedField {
	if wider := holding(f.Type, stated); schema.Widens(f.Type, wider) {
		return schema.Promote(f, wider)
	}
	if schema.NestAlike(f.Type, stated) && schema.VectorLength(f) == 0 {
		children := slices.Clone(schema.Children(f.Type))
		_, isMap := f.Type.(*iceberg.MapType)
		for i, child := range children {
			if other, found := find(schema.Children(stated), child.Name); found && (!isMap || i > 0) {
				children[i] = widen(child, other.Type)
			}
		}
		f.Type = schema.WithChildren(f.Type, children)
	}
	return f
}

// holding returns the type for the values of a column and those of a stated type. That is the column's own if it holds
// them, and also if it may be the user's choice for them, such as a long for a timestamp.
func holding(own, stated iceberg.Type) iceberg.Type {
	from, to := schema.KindOf(own), schema.KindOf(stated)
	digits, whole := map[schema.Kind]int{schema.Int: 10, schema.Long: 19}[from]
	x, isDecimal := own.(iceberg.DecimalType)
	switch y, _ := stated.(iceberg.DecimalType); {
	case to == schema.Decimal && (isDecimal || whole && y.Scale() > 0):
		if whole {
			x = iceberg.DecimalTypeOf(digits, 0)
		}
		scale := max(x.Scale(), y.Scale())
		return iceberg.DecimalTypeOf(min(38, scale+max(x.Precision()-x.Scale(), y.Precision()-y.Scale())), scale)
	case from == schema.Int && to == schema.Decimal && y.Precision() >= digits:
		return iceberg.PrimitiveTypes.Int64
	case whole && to.Floating():
		return iceberg.PrimitiveTypes.Float64
	case schema.Widens(own, stated), from == schema.Date && to == schema.Timestamp:
		return stated
	}
	return own
}

// Retypes returns the columns that need a type which Iceberg cannot promote them to, each as its name and that type. A
// column that the table is partitioned by cannot be converted, and is left out.
func (v Versions) Retypes(t *catalog.Table, d Declared) (texts []string) {
	spec, own := t.Spec(), t.Schema()
	needed := v.each(own, d, func(f, stated *iceberg.NestedField) {
		if stated != nil && len(spec.FieldsBySourceID(f.ID)) == 0 {
			f.Type = holding(f.Type, stated.Type)
		}
	})
	for i, f := range needed.Fields() {
		if was := own.Field(i).Type; !was.Equals(f.Type) && !schema.Widens(was, f.Type) {
			texts = append(texts, syntax.Quote(f.Name)+" "+schema.TypeName(f.Type))
		}
	}
	return texts
}

// renamedFrom returns the column of the table that a new one of a version seems to be another name for, or "". Such a
// column has the same type and place, and the version lacks it. followed is set if an older column comes after the
// new one, which ADD COLUMN rarely leads to.
func renamedFrom(table, version []iceberg.NestedField, place int) (name string, followed bool) {
	own, start := columns.NewNames(table), 0
	for i, f := range version {
		if at, err := own.Find(f.Name); err == nil && i < place {
			start = at + 1
		} else if err == nil {
			followed = true
		}
	}
	for _, f := range table[start:] {
		if _, kept := find(version, f.Name); kept {
			break
		}
		if f.Type.Equals(version[place].Type) && !debezium.IsExtra(f.Name) {
			return f.Name, followed
		}
	}
	return "", false
}

// findDefaults notes the defaults of the required columns that the source table has gained, and returns them. It warns
// of each new column whose values in the earlier rows cannot be known.
func (t *Target) findDefaults(versions Versions, warn func(string)) map[int]string {
	old := t.Table.Schema().Fields()
	if t.Table.Metadata.CurrentSnapshot() == nil && len(versions) > 0 { // Only the events have earlier rows.
		old = slices.MinFunc(versions, func(a, b *iceberg.StructType) int { return len(a.FieldList) - len(b.FieldList) }).FieldList
	}
	had, added, seen := columns.NewNames(old), map[int]string{}, map[int]bool{}
	for _, version := range versions {
		for place, stated := range version.FieldList {
			if _, err := had.Find(stated.Name); err == nil {
				continue
			}
			f, found := find(t.Columns.Fields(), stated.Name)
			if !found || seen[f.ID] {
				continue
			}
			seen[f.ID] = true
			former, followed := renamedFrom(old, version.FieldList, place)
			if former != "" {
				warn(fmt.Sprintf("the source table has a new column %s in the place of %s; if it was renamed, the rows that have not changed since "+
					"have their values under the old name", syntax.Quote(f.Name), syntax.Quote(former)))
			}
			text, given := stated.InitialDefault.(string)
			switch value, err := schema.ParseValue(f.Type, text, nil); {
			case !stated.Required || followed:
			case given && err == nil:
				added[f.ID] = schema.Format(f.Type, value)
				t.defaults[f.ID] = added[f.ID]
			default:
				warn(fmt.Sprintf("the source table has a new required column %s without a constant default, so its earlier rows are null in it here: "+
					"have Debezium take an incremental snapshot", syntax.Quote(f.Name)))
			}
		}
	}
	return added
}
