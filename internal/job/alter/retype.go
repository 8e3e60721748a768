package alter

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// retypeColumns gives the retyped columns their new types and ids, and makes the key, the order and the clustering follow.
func (p *plan) retypeColumns(lastID *int) error {
	p.stored, p.retypes = p.schema, props.Retypes{}
	renew := map[int]bool{}
	for _, text := range p.RetypeColumns {
		if err := p.retype(text, renew); err != nil {
			return fmt.Errorf("%s %s: %w", errs.Spell("{AlterOptions.RetypeColumns}"), syntax.Excerpt(text), err)
		}
	}
	if len(renew) == 0 {
		return nil
	}
	if p.version != p.table.Metadata.Version() {
		return errs.Invalid("{AlterOptions.RetypeColumns} writes files, so it cannot share a commit with {AlterOptions.FormatVersion}: upgrade the table first")
	}
	fields := schema.EditFields(p.schema.Fields(), func(f *iceberg.NestedField) {
		if renew[f.ID] {
			for _, child := range schema.Children(f.Type) {
				renew[child.ID] = true
			}
			*lastID++
			p.retypes[f.ID], f.ID = *lastID, *lastID
		}
	})
	key := slices.Clone(p.schema.IdentifierFieldIDs)
	for i, id := range key {
		key[i] = p.retypes.Latest(id)
	}
	p.schema = iceberg.NewSchemaWithIdentifiers(p.schema.ID, key, fields...)
	if _, err := schema.WithKey(schema.FormatKey(p.schema), p.schema); err != nil {
		return errs.Errorf("{AlterOptions.RetypeColumns}: %w", err)
	}

	retyped := func(id int) bool { return renew[id] }
	if p.SortBy == nil && slices.ContainsFunc(p.order.SourceIDs(), retyped) {
		p.SortBy = new(schema.FormatSortBy(p.order, p.stored))
		if _, err := schema.ParseSortBy(*p.SortBy, p.schema); err != nil {
			return errs.Errorf("the sort order does not suit the new type: %w; change {AlterOptions.SortBy} as well", err)
		}
	}
	// As in changeClustering, a list of cluster columns that cannot be read stays as it is.
	m := p.table.Metadata
	clustering, _ := props.ClusterKeys(m.Properties(), p.table.Schema(), m.Schemas()...)
	if _, given := p.clusterBy(); !given && slices.ContainsFunc(clustering.SourceIDs(), retyped) {
		p.ClusterBy = new(schema.FormatSortBy(clustering, p.stored))
	}
	return nil
}

// retype changes the type of one column, and adds to renew the field that needs a new id because of that.
func (p *plan) retype(text string, renew map[int]bool) error {
	path, to, err := schema.ParseColumn(text)
	if err != nil {
		return err
	}
	c, _, err := find(p.schema, path)
	was, _ := p.stored.FindFieldByID(c.ID)
	switch {
	case err != nil:
		return err
	case to.Required && !c.Required || schema.Comment(to) != "":
		return errs.Invalid("only the type can be changed; leave out the rest")
	case !was.Equals(c.NestedField):
		return errs.Invalid("column %s is retyped twice", c.FullName())
	case widens(c.NestedField, to):
		return p.widen(text)
	}
	next, err := withType(c.NestedField, to)
	if err != nil || schema.FieldTypeName(next) == schema.FieldTypeName(c.NestedField) {
		return err
	}
	p.edit(c.ID, func(iceberg.NestedField) []iceberg.NestedField { return []iceberg.NestedField{next} })
	p.note("convert column %s from %s to %s", c.FullName(), schema.FieldTypeName(c.NestedField), schema.FieldTypeName(next))
	// A list or map is known by the ids inside it, so the outermost one is replaced as a whole.
	for c.Repeated {
		if c, err = schema.Find(p.schema, c.Path[:len(c.Path)-1]...); err != nil {
			return err
		}
	}
	renew[c.ID] = true
	return nil
}

// checkConvertible refuses a branch whose files the commit could not convert.
func (p *plan) checkConvertible(ctx context.Context, branch string, head *metadata.Snapshot) error {
	if len(p.retypes) == 0 {
		return nil
	}
	tree := manifest.New(p.table.Store, p.table.Metadata)
	manifests, err := tree.List(ctx, head)
	if err != nil {
		return err
	}
	data, _ := manifest.ByContent(manifests)
	for _, m := range data {
		if m.LiveFiles() == 0 {
			continue
		}
		if branch != metadata.MainBranch {
			return errs.Invalid("{AlterOptions.RetypeColumns} converts the rows of main, and the branch %q would lose the column's values: "+
				"publish or tag the branch, and delete it", branch)
		}
		spec, err := tree.Spec(m.SpecID)
		if err == nil {
			err = p.checkUnpartitioned(spec)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkUnpartitioned refuses a spec that rests on a retyped column.
func (p *plan) checkUnpartitioned(spec iceberg.PartitionSpec) error {
	for _, f := range spec.Fields() {
		if c, found := schema.ColumnByID(p.stored, f.SourceID()); found && p.retypes[c.ID] != 0 {
			upgrade := ""
			if p.version == 1 {
				upgrade = errs.Spell("upgrade with {AlterOptions.FormatVersion} 2, ")
			}
			return errs.Invalid("column %s cannot be retyped while the table or its files are partitioned by it: first %s"+
				"change {AlterOptions.PartitionBy} and rewrite the files with {compact CompactOptions.RewriteAll}", c.FullName(), upgrade)
		}
	}
	return nil
}

// withType returns a field with the type of another. It keeps the ids and comments, and converts the defaults.
func withType(f, to iceberg.NestedField) (_ iceberg.NestedField, err error) {
	children, wanted := slices.Clone(schema.Children(f.Type)), schema.Children(to.Type)
	sameNames := slices.EqualFunc(children, wanted, func(a, b iceberg.NestedField) bool { return a.Name == b.Name })
	switch _, isMap := f.Type.(*iceberg.MapType); {
	case f.Type.Equals(to.Type) && len(children) == 0:
		return f, nil
	case columns.Convertible(f.Type, to.Type):
		return withPrimitive(f, to.Type)
	case !schema.NestAlike(f.Type, to.Type) || !sameNames:
		return f, errs.Invalid("%s does not convert to %s: add a column of that type, and fill it with backfill", schema.FieldTypeName(f), schema.FieldTypeName(to))
	case isMap && schema.TypeName(children[0].Type) != schema.TypeName(wanted[0].Type):
		return f, errs.Invalid("the keys of a map cannot be changed")
	}
	for i := range children {
		children[i].Required = children[i].Required || wanted[i].Required
		if children[i], err = withType(children[i], wanted[i]); err != nil {
			return f, err
		}
	}
	f.Doc, f.Type = schema.Comment(f), schema.WithChildren(f.Type, children)
	if length := schema.VectorLength(to); length > 0 {
		f = schema.AsVector(f, length)
	}
	return f, nil
}

func withPrimitive(f iceberg.NestedField, to iceberg.Type) (next iceberg.NestedField, err error) {
	next = iceberg.NestedField{ID: f.ID, Name: f.Name, Required: f.Required, Type: to}
	if next.Doc = f.Doc; f.Doc == schema.Untyped {
		next.Doc = ""
	}
	bare := next
	if next.InitialDefault, err = convertDefault(f, bare, f.InitialDefault); err == nil {
		next.WriteDefault, err = convertDefault(f, bare, f.WriteDefault)
	}
	return next, err
}

// convertDefault converts a default of a primitive field, in the form in which table metadata holds it.
func convertDefault(from, to iceberg.NestedField, value any) (any, error) {
	v, err := schema.ParseDefault(from.Type, value)
	if err != nil || v == nil {
		return nil, err
	}
	form, err := schema.ArrowType(from.Type)
	if err != nil {
		return nil, err
	}
	retyper, err := columns.NewRetyper(from, to, nil)
	if err != nil {
		return nil, err
	}
	b := array.NewBuilder(memory.DefaultAllocator, form)
	schema.AppendValue(b, v)
	converted, err := retyper.Convert(b.NewArray(), func(_ int, fault *columns.Error) error {
		return errs.Invalid("its default %s does not convert: %w", syntax.Excerpt(string(fault.Value)), fault.Err)
	})
	if err != nil {
		return nil, err
	}
	value, _ = schema.DefaultOf(to.Type, schema.Format(to.Type, schema.ValueAt(nil, converted, 0)))
	return value, nil
}

// recordRetypes adds the plan's retypes to those that the table's next properties hold.
func (p *plan) recordRetypes(next iceberg.Properties) {
	if len(p.retypes) > 0 {
		all := props.RetypesOf(next)
		maps.Copy(all, p.retypes)
		next[props.RetypedKey] = all.String()
	}
}
