package alter

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/refill"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// former maps the ids that earlier retypes have replaced to those of the stored columns. A writer of another engine does not
// notice a retype, and may commit files with such ids after it.
func (p *plan) former() map[int]int {
	m := p.table.Metadata
	return props.RetypesOf(m.Properties()).Former(p.stored, m.Schemas())
}

// filler returns a Filler for the top-level columns that a file needs converted, as a whole or in part: those that the
// plan retypes, and those that the file has under an id in former.
func (p *plan) filler(ctx context.Context, at *scan.Table, file *schema.DataFile, former map[int]int, b *budget.Budget) (*refill.Filler, error) {
	unconverted, err := p.unconverted(ctx, at, file, former, b)
	if err != nil {
		return nil, err
	}
	filler := &refill.Filler{Schema: p.schema, DryRun: p.DryRun}
	ids, fields := slices.Concat(slices.Collect(maps.Keys(p.retypes)), slices.Collect(maps.Keys(unconverted))), p.schema.Fields()
	for i, stored := range p.stored.Fields() {
		if schema.Narrow([]iceberg.NestedField{stored}, ids) == nil {
			continue
		}
		source := schema.EditFields([]iceberg.NestedField{stored}, func(f *iceberg.NestedField) {
			if id, earlier := unconverted[f.ID]; earlier {
				old := p.lastDefinition(id)
				*f = iceberg.NestedField{ID: id, Name: f.Name, Type: old.Type, Required: old.Required, Doc: old.Doc}
			}
		})[0]
		if _, err := withType(source, fields[i]); err != nil && !p.stores(source) {
			return nil, errs.Invalid("%s has column %s as %s, which does not convert to %s: convert the column back to that type first",
				file.Path, source.Name, schema.FieldTypeName(source), schema.FieldTypeName(fields[i]))
		}
		filler.Fields, filler.Sources = append(filler.Fields, fields[i]), append(filler.Sources, source)
	}
	return filler, nil
}

// unconverted maps the id of each stored column that a file has only under an id in former to that id.
func (p *plan) unconverted(ctx context.Context, at *scan.Table, file *schema.DataFile, former map[int]int, b *budget.Budget) (map[int]int, error) {
	if former == nil || file.Format != iceberg.ParquetFile {
		return nil, nil
	}
	footer, err := read.Open(ctx, read.Recorded(at.Store, file.Path, file.Size), b)
	if err != nil {
		return nil, err
	}
	defer footer.Close()
	o := at.Options(p.stored, file)
	o.Retyped = former
	return footer.Unconverted(o)
}

// lastDefinition returns a field as the newest schema that has its id defines it.
func (p *plan) lastDefinition(id int) (field iceberg.NestedField) {
	newest := -1
	for _, sc := range p.table.Metadata.Schemas() {
		if f, found := sc.FindFieldByID(id); found && sc.ID > newest {
			field, newest = f, sc.ID
		}
	}
	return field
}

// stores reports whether a field is one of the stored schema, with no earlier id in it.
func (p *plan) stores(f iceberg.NestedField) bool {
	stored, found := p.stored.FindFieldByID(f.ID)
	return found && stored.Equals(f)
}
