package addfiles

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/parquet"
	"github.com/nilas-io/nilas/internal/schema"
)

// columns is how a file's fields line up with the table's.
type columns struct {
	*target
	path string
	file *parquet.File
	// hasIDs is whether any field has an id. Readers then ignore the name mapping for the whole file.
	hasIDs bool

	// present has the table's id of each field in the file.
	present map[int]bool
	// doubtful are the required fields that are optional in the file.
	doubtful []iceberg.NestedField
}

func (t *target) match(ctx context.Context, path string, stored *read.File) (*columns, error) {
	file, err := parquet.Of(stored, path, "")
	if err != nil {
		return nil, err
	}
	c := &columns{target: t, path: path, file: file, present: map[int]bool{}}
	for _, s := range file.Storage {
		c.hasIDs = c.hasIDs || s.HasID
	}
	for _, field := range file.Own.Fields() {
		if c.misreadList(field, false, false) {
			return nil, c.refuse("column %q has a legacy list (unmarked, or of two levels and nested), which Iceberg's Java reader gets wrong", field.Name)
		}
	}
	if err := c.matchStruct(file.Own.Fields(), t.schema.Fields(), t.mapping, ""); err != nil {
		return nil, err
	}
	old, err := file.OldColumn(ctx)
	if old != "" {
		err = c.refuse("column %q has early dates in the legacy Julian calendar of Spark or Hive, which Iceberg's readers would show as other dates", old)
	}
	return c, err
}

// misreadList reports whether a field has a list that is not marked as one, or a two-level list inside or around
// another list or a map. The flags say what lies around the field.
func (c *columns) misreadList(field iceberg.NestedField, repeated, twoLevel bool) bool {
	storage := c.file.Storage[field.ID]
	switch field.Type.(type) {
	case *iceberg.ListType, *iceberg.MapType:
		if twoLevel = twoLevel || storage.TwoLevel; storage.Unmarked || repeated && twoLevel {
			return true
		}
		repeated = true
	}
	return slices.ContainsFunc(schema.Children(field.Type), func(f iceberg.NestedField) bool { return c.misreadList(f, repeated, twoLevel) })
}

func (c *columns) matchStruct(stored, wanted []iceberg.NestedField, mapping iceberg.NameMapping, prefix string) error {
	for _, field := range stored {
		name := prefix + field.Name
		byName := slices.IndexFunc(wanted, func(f iceberg.NestedField) bool { return f.Name == field.Name })
		at := byName
		if !c.hasIDs {
			entry := slices.IndexFunc(mapping, func(m iceberg.MappedField) bool { return slices.Contains(m.Names, field.Name) })
			at = slices.IndexFunc(wanted, func(f iceberg.NestedField) bool { return entry >= 0 && mapping[entry].ID() == f.ID })
		}
		switch {
		case byName >= 0 && at != byName:
			return c.refuse("the name %q stands for an earlier column in the table's name mapping", name)
		case at < 0:
			return errs.Invalid("%s has a column %q that table %s lacks (letter case counts): add it with {alter AlterOptions.AddColumns}, or copy the rows with ingest",
				c.path, name, c.name)
		}
		if err := c.matchField(field, wanted[at], mapping, name); err != nil {
			return err
		}
	}
	return nil
}

// matchField checks a field of the file against the table's. siblings is the mapping of the level that holds it.
func (c *columns) matchField(stored, wanted iceberg.NestedField, siblings iceberg.NameMapping, name string) error {
	storage, meant := c.file.Storage[stored.ID], c.file.Meant[stored.ID]
	switch {
	case c.hasIDs && !storage.HasID:
		return c.refuse("column %q has no field id, though others do", name)
	case c.hasIDs && storage.ID != wanted.ID:
		return c.refuse("column %q has the field id %d, but %d in the table", name, storage.ID, wanted.ID)
	case storage.Foreign:
		return c.refuse("column %q holds unsigned or half-precision numbers, or times in nanoseconds, which Iceberg does not have", name)
	case !keepsMeaning(meant, wanted):
		return c.refuse("column %q is %s, which Iceberg does not have", name, meant)
	case !readable(stored.Type, wanted.Type, storage):
		return c.refuse("column %q is %s, but %s in the table (%s)", name, schema.TypeName(cmp.Or(storage.Spatial, stored.Type)), schema.TypeName(wanted.Type),
			errs.Spell("{alter AlterOptions.RetypeColumns} changes a column's type"))
	case storage.Shredded && !c.shreds:
		return errs.Invalid("cannot add %s as it is: column %q is a shredded variant, which Spark reads only in a table that expects those; "+
			"say so with {alter AlterOptions.Set} %s=true, or copy its rows with ingest", c.path, name, props.ShredVariantsKey)
	}
	c.present[wanted.ID] = true
	if wanted.Required && !stored.Required {
		c.doubtful = append(c.doubtful, wanted)
	}

	var mapping iceberg.NameMapping
	if entry := slices.IndexFunc(siblings, func(m iceberg.MappedField) bool { return m.ID() == wanted.ID }); entry >= 0 {
		mapping = siblings[entry].Fields
	}
	children := schema.Children(wanted.Type)
	if _, isStruct := wanted.Type.(*iceberg.StructType); isStruct {
		return c.matchStruct(schema.Children(stored.Type), children, mapping, name+".")
	}
	for i, child := range schema.Children(stored.Type) {
		if err := c.matchField(child, children[i], mapping, name+"."+children[i].Name); err != nil {
			return err
		}
	}
	return nil
}

// keepsMeaning reports whether stored values mean in a column of the table what their writer meant.
func keepsMeaning(meant arrow.DataType, wanted iceberg.NestedField) bool {
	switch meant := meant.(type) {
	case nil, *arrow.NullType, *arrow.TimestampType:
		return true
	case *arrow.DurationType:
		unit, noted := schema.DurationUnit(wanted)
		return noted && unit == meant.Unit
	}
	return false
}

// readable reports whether Iceberg's readers take a stored type for the table's. Nested types need only be of one kind.
func readable(stored, wanted iceberg.Type, storage read.Storage) bool {
	types := iceberg.PrimitiveTypes
	switch {
	case schema.IsSpatial(wanted):
		return storage.Spatial != nil && storage.Spatial.Equals(wanted)
	case schema.IsUnknown(wanted):
		return storage.Null
	case schema.KindOf(stored) == schema.Other:
		return stored.Type() == wanted.Type()
	case storage.Int96:
		return schema.KindOf(wanted) == schema.Timestamp
	case stored.Equals(types.Binary) && wanted.Equals(types.String), stored.Equals(iceberg.FixedTypeOf(16)) && wanted.Equals(types.UUID):
		return true // Old writers do not annotate these.
	}
	return stored.Equals(wanted) || schema.Widens(stored, wanted)
}

// checkRequired fails unless the statistics prove that no required field is null. Many writers mark every column
// as optional.
func (c *columns) checkRequired(stats map[int]schema.ColumnStats) error {
	// A primitive without any null shows that nothing above it is null.
	var neverNull func(iceberg.NestedField) bool
	neverNull = func(f iceberg.NestedField) bool {
		s, stored := stats[f.ID]
		return stored && s.Nulls == 0 || slices.ContainsFunc(schema.Children(f.Type), neverNull)
	}
	for _, f := range c.doubtful {
		if !neverNull(f) {
			column, _ := schema.ColumnByID(c.schema, f.ID)
			return c.refuse("column %s is required, and the footer does not prove that it has no nulls", column.FullName())
		}
	}
	return nil
}

func (c *columns) refuse(format string, args ...any) error { return refuse(c.path, format, args...) }

func refuse(path, format string, args ...any) error {
	return errs.Invalid("cannot add %s as it is: "+format+"; copy its rows with ingest instead", append([]any{path}, args...)...)
}
