package alter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

func (p *plan) changeColumns() error {
	old, lastID := p.table.Schema(), p.table.Metadata.LastColumnID()
	var beforeStep *iceberg.Schema
	for _, step := range []struct {
		option errs.Text
		texts  []string
		apply  func(text string) error
	}{
		{errs.Text("{AlterOptions.DropColumns}"), p.DropColumns, p.drop},
		// All renames name the columns as they were before any, so that two can swap.
		{errs.Text("{AlterOptions.RenameColumns}"), p.RenameColumns, func(text string) error { return p.rename(beforeStep, text) }},
		{errs.Text("{AlterOptions.AddColumns}"), p.AddColumns, func(text string) error { return p.add(text, &lastID) }},
		{errs.Text("{AlterOptions.WidenColumns}"), p.WidenColumns, p.widen},
		{errs.Text("{AlterOptions.Comments}"), p.Comments, p.comment},
	} {
		beforeStep = p.schema
		for _, text := range step.texts {
			if err := step.apply(text); err != nil {
				return fmt.Errorf("%s %s: %w", errs.Spell(step.option), syntax.Excerpt(text), err)
			}
		}
	}
	if err := cmp.Or(schema.CheckNewNames(p.schema, p.table.Schema()), p.changeKey()); err != nil {
		return err
	}
	if err := p.retypeColumns(&lastID); err != nil {
		return err
	}
	if p.schema.Equals(old) {
		return nil
	}
	if err := schema.Check(p.schema, p.version); err != nil {
		return err
	}
	schema.WarnOfNewTypes(p.schema, old, func(text string) { p.warnings = append(p.warnings, text) })
	// A REST catalog does not add a schema that it has, so that "the last added" would name none.
	for _, earlier := range p.table.Metadata.Schemas() {
		if sameKey(earlier, p.schema) && slices.EqualFunc(earlier.Fields(), p.schema.Fields(), func(a, b iceberg.NestedField) bool { return a.Equals(b) }) {
			p.updates = append(p.updates, metadata.SetCurrentSchema{ID: earlier.ID})
			return nil
		}
	}
	p.updates = append(p.updates, metadata.AddSchema{Schema: p.schema}, metadata.SetCurrentSchema{ID: metadata.LastAdded})
	return nil
}

// edit replaces the field with an id by what change returns, and removes it if that is nothing.
func (p *plan) edit(id int, change func(iceberg.NestedField) []iceberg.NestedField) {
	var rewrite func([]iceberg.NestedField) []iceberg.NestedField
	rewrite = func(fields []iceberg.NestedField) (out []iceberg.NestedField) {
		for _, f := range fields {
			if f.ID == id {
				out = append(out, change(f)...)
			} else {
				f.Type = schema.WithChildren(f.Type, rewrite(schema.Children(f.Type)))
				out = append(out, f)
			}
		}
		return out
	}
	p.setFields(rewrite(p.schema.Fields()))
}

func (p *plan) setFields(fields []iceberg.NestedField) {
	p.schema = iceberg.NewSchemaWithIdentifiers(p.schema.ID, p.schema.IdentifierFieldIDs, fields...)
}

// find returns a column that may be changed, and whether it is a field of a struct or of the table itself.
func find(sc *iceberg.Schema, path []string) (c schema.Column, inStruct bool, err error) {
	if c, err = schema.Find(sc, path...); err != nil {
		return c, false, err
	}
	inStruct = true
	for depth := 1; depth < len(c.Path); depth++ {
		parent, err := schema.Find(sc, c.Path[:depth]...)
		if err != nil {
			return c, false, err
		}
		if _, isMap := parent.Type.(*iceberg.MapType); isMap && c.Path[depth] == "key" {
			return c, false, errs.Invalid("the keys of the map %s cannot be changed", parent.FullName())
		}
		_, inStruct = parent.Type.(*iceberg.StructType)
	}
	return c, inStruct, nil
}

// findNamed is find for a change that only a field with a name of its own can undergo.
func findNamed(sc *iceberg.Schema, path []string) (schema.Column, error) {
	c, inStruct, err := find(sc, path)
	if err == nil && !inStruct {
		err = errs.Invalid("%s is a fixed part of its list or map", c.FullName())
	}
	return c, err
}

func (p *plan) drop(text string) error {
	s := syntax.NewScanner("column", text)
	path := s.Path()
	if err := s.Finish("the end"); err != nil {
		return err
	}
	c, err := findNamed(p.schema, path)
	if err != nil {
		return err
	}
	p.edit(c.ID, func(iceberg.NestedField) []iceberg.NestedField { return nil })
	p.note("drop column %s", c.FullName())
	return nil
}

func (p *plan) rename(before *iceberg.Schema, text string) error {
	s := syntax.NewScanner("old=new", text)
	path := s.Path()
	s.Expect("=")
	to := s.Path()
	if err := s.Finish("the end"); err != nil {
		return err
	}
	c, err := findNamed(before, path)
	if err != nil {
		return err
	}
	name := to[len(to)-1]
	if len(to) > 1 && !slices.Equal(to[:len(to)-1], path[:len(path)-1]) {
		return errs.Invalid("a rename cannot move a column; put a name that has dots in \"double quotes\"")
	}
	if now, _ := p.schema.FindFieldByID(c.ID); now.Name != c.Name {
		return errs.Invalid("column %s is renamed twice", c.FullName())
	}
	if name != c.Name {
		p.edit(c.ID, func(f iceberg.NestedField) []iceberg.NestedField {
			f.Name = name
			return []iceberg.NestedField{f}
		})
		p.note("rename column %s to %s", c.FullName(), syntax.Quote(name))
	}
	return nil
}

func (p *plan) add(text string, lastID *int) error {
	path, field, err := schema.ParseColumn(text)
	if err != nil {
		return err
	}
	added := schema.Renumber([]iceberg.NestedField{field}, lastID)
	if len(path) == 1 {
		p.setFields(append(p.schema.Fields(), added...))
	} else {
		parent, _, err := find(p.schema, path[:len(path)-1])
		if err != nil {
			return err
		}
		st, ok := parent.Type.(*iceberg.StructType)
		if !ok {
			return errs.Invalid("%s is not a struct; inside a list or map, add to its .element or .value", parent.FullName())
		}
		p.edit(parent.ID, func(f iceberg.NestedField) []iceberg.NestedField {
			f.Type = &iceberg.StructType{FieldList: slices.Concat(st.FieldList, added)}
			return []iceberg.NestedField{f}
		})
	}
	p.note("add column %s %s", syntax.QuotePath(path), schema.FieldTypeName(field))
	return nil
}

func (p *plan) widen(text string) error {
	path, to, err := schema.ParseColumn(text)
	if err != nil {
		return err
	}
	c, _, err := find(p.schema, path)
	switch {
	case err != nil:
		return err
	case (to.Required && !c.Required) || schema.Comment(to) != "":
		return errs.Invalid("only the type can be widened; leave out the rest")
	case schema.FieldTypeName(c.NestedField) == schema.FieldTypeName(to):
		return nil
	case !widens(c.NestedField, to):
		return errs.Invalid("column %s is %s; Nilas widens only int to long, float to double, and a decimal to more digits at the same scale; "+
			"{alter AlterOptions.RetypeColumns} converts it to another type", c.FullName(), schema.FieldTypeName(c.NestedField))
	case schema.VectorLength(c.NestedField) > 0:
		p.edit(c.ID, func(f iceberg.NestedField) []iceberg.NestedField {
			f.Doc = schema.Comment(f)
			return []iceberg.NestedField{f}
		})
		p.note("widen column %s from %s to %s", c.FullName(), schema.FieldTypeName(c.NestedField), schema.TypeName(c.Type))
		return nil
	}
	p.edit(c.ID, func(f iceberg.NestedField) []iceberg.NestedField {
		return []iceberg.NestedField{schema.Promote(f, to.Type)}
	})
	p.note("widen column %s from %s to %s", c.FullName(), schema.TypeName(c.Type), schema.TypeName(to.Type))
	return nil
}

// widens reports whether the files of a column can be read as another type as they are.
func widens(from, to iceberg.NestedField) bool {
	return schema.Widens(from.Type, to.Type) || schema.VectorLength(from) > 0 && schema.FieldTypeName(to) == schema.TypeName(from.Type)
}

func (p *plan) comment(text string) error {
	name, comment, found := strings.Cut(text, "=")
	s := syntax.NewScanner("column", name)
	path := s.Path()
	if s.Finish("=") != nil || !found {
		return errs.Invalid("write it as COLUMN=TEXT")
	}
	c, err := findNamed(p.schema, path)
	if err != nil || schema.Comment(c.NestedField) == comment {
		return err
	}
	p.edit(c.ID, func(f iceberg.NestedField) []iceberg.NestedField {
		length := schema.VectorLength(f)
		if f.Doc = comment; length > 0 {
			f = schema.AsVector(f, length)
		}
		return []iceberg.NestedField{f}
	})
	p.note("set the comment of column %s to %q", c.FullName(), comment)
	return nil
}

func (p *plan) changeKey() error {
	if p.Key == nil {
		return nil
	}
	keyed, err := schema.WithKey(*p.Key, p.schema)
	if err != nil {
		return errs.Errorf("{AlterOptions.Key}: %w", err)
	}
	if sameKey(keyed, p.schema) {
		return nil
	}
	p.schema = keyed
	p.noteSetting("key", schema.FormatKey(keyed))
	if len(keyed.IdentifierFieldIDs) > 0 {
		p.warnings = append(p.warnings, "ingest does not append to a table with a key; upsert does")
		if clusterBy, _ := p.clusterBy(); p.SortBy == nil && len(p.order.Fields) == 0 && clusterBy == "" {
			p.SortBy = p.Key
		}
	}
	return nil
}

// sameKey compares keys as sets, since Java does not keep their order.
func sameKey(a, b *iceberg.Schema) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.IdentifierFieldIDs)), slices.Sorted(slices.Values(b.IdentifierFieldIDs)))
}
