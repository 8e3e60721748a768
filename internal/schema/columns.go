package schema

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// MaxColumns is the most fields, at all depths, that a new schema may have.
const MaxColumns = 100_000

// Column is a field together with its place in a schema.
type Column struct {
	iceberg.NestedField
	// Path holds the names from the top level down.
	Path []string
	// Repeated is set inside a list or map.
	Repeated bool
	// Nullable is set if the field or anything around it is optional.
	Nullable bool
}

// FullName returns the column's path as definitions and filters spell it.
func (c Column) FullName() string { return syntax.QuotePath(c.Path) }

func (c Column) child(f iceberg.NestedField) Column {
	_, inStruct := c.Type.(*iceberg.StructType)
	return Column{f, append(slices.Clip(c.Path), f.Name), c.Repeated || !inStruct, c.Nullable || !f.Required}
}

func root(fields []iceberg.NestedField) Column {
	return Column{NestedField: iceberg.NestedField{Type: &iceberg.StructType{FieldList: fields}}}
}

// Children returns the fields of a struct, the element of a list, or the key and value of a map.
func Children(t iceberg.Type) []iceberg.NestedField {
	if nested, ok := t.(iceberg.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

// WithChildren returns a copy of t with other children, given as Children returns them.
func WithChildren(t iceberg.Type, c []iceberg.NestedField) iceberg.Type {
	switch t.(type) {
	case *iceberg.StructType:
		return &iceberg.StructType{FieldList: c}
	case *iceberg.ListType:
		return &iceberg.ListType{ElementID: c[0].ID, Element: c[0].Type, ElementRequired: c[0].Required}
	case *iceberg.MapType:
		return &iceberg.MapType{KeyID: c[0].ID, KeyType: c[0].Type, ValueID: c[1].ID, ValueType: c[1].Type, ValueRequired: c[1].Required}
	}
	return t
}

// EditFields returns a copy of fields in which edit has changed each field at every depth, parents first.
func EditFields(fields []iceberg.NestedField, edit func(*iceberg.NestedField)) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		f := &fields[i]
		edit(f)
		f.Type = WithChildren(f.Type, EditFields(Children(f.Type), edit))
	}
	return fields
}

// Columns visits every field at every depth, parents first.
func Columns(sc *iceberg.Schema) iter.Seq[Column] {
	return func(yield func(Column) bool) { root(sc.Fields()).walk(yield) }
}

func (c Column) walk(yield func(Column) bool) bool {
	for _, f := range Children(c.Type) {
		if child := c.child(f); !yield(child) || !child.walk(yield) {
			return false
		}
	}
	return true
}

// ColumnByID returns the column with an id.
func ColumnByID(sc *iceberg.Schema, id int) (Column, bool) {
	for c := range Columns(sc) {
		if c.ID == id {
			return c, true
		}
	}
	return Column{}, false
}

// Find returns the column at a path. Letter case is forgiven unless that is ambiguous, and so is leaving out the
// quotes around a top-level name that has dots in it.
func Find(sc *iceberg.Schema, path ...string) (Column, error) {
	top := root(sc.Fields())
	c, err := top.find(path)
	if err != nil && len(path) > 1 {
		if dotted, err := top.find([]string{strings.Join(path, ".")}); err == nil {
			return dotted, nil
		}
	}
	return c, err
}

func (c Column) find(path []string) (Column, error) {
	if len(path) == 0 {
		return c, nil
	}
	children := Children(c.Type)
	var alike []iceberg.NestedField
	for _, f := range children {
		if f.Name == path[0] {
			return c.child(f).find(path[1:])
		}
		if strings.EqualFold(f.Name, path[0]) {
			alike = append(alike, f)
		}
	}
	name := syntax.Excerpt(strings.Join(append(slices.Clip(c.Path), path[0]), "."))
	switch {
	case len(alike) == 1:
		return c.child(alike[0]).find(path[1:])
	case len(alike) > 1:
		return Column{}, errs.Invalid("column %s could be any of %s; match the letter case", name, listNames(alike))
	case len(children) == 0:
		return Column{}, errs.Invalid("there is no column %s: %s has no fields", name, c.FullName())
	}
	for _, f := range children {
		// Without quotes, a name such as "User Id" is read only up to its space.
		if quoted := syntax.Quote(f.Name); len(path) == 1 && path[0] != "" && strings.HasPrefix(quoted, `"`+path[0]) {
			return Column{}, errs.Invalid("there is no column %s; choose from %s; a name such as %s needs its double quotes",
				name, listNames(children), quoted)
		}
	}
	return Column{}, errs.Invalid("there is no column %s; choose from %s", name, listNames(children))
}

func listNames(fields []iceberg.NestedField) string {
	const most = 20
	var names []string
	for _, f := range fields[:min(len(fields), most)] {
		names = append(names, syntax.Quote(f.Name))
	}
	if len(fields) > most {
		names = append(names, fmt.Sprintf("and %d more", len(fields)-most))
	}
	return strings.Join(names, ", ")
}

// Renumber returns a copy of fields with the ids that follow *last, which it advances. As in Java, the fields of a
// struct are numbered before anything inside them.
func Renumber(fields []iceberg.NestedField, last *int) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		*last++
		fields[i].ID = *last
	}
	for i, f := range fields {
		fields[i].Type = WithChildren(f.Type, Renumber(Children(f.Type), last))
	}
	return fields
}

// New numbers fields from 1 and checks their names.
func New(fields []iceberg.NestedField) (*iceberg.Schema, error) {
	var last int
	if fields = Renumber(fields, &last); last > MaxColumns {
		return nil, errs.Invalid("the schema has %d fields; the limit is %d", last, MaxColumns)
	}
	sc := iceberg.NewSchema(0, fields...)
	if err := checkNames(sc); err != nil {
		return nil, err
	}
	return sc, nil
}

// checkNames refuses what other engines cannot load: they index a schema by its dotted names.
func checkNames(sc *iceberg.Schema) error {
	if sc.NumFields() == 0 {
		return errs.Invalid("a table needs at least one column")
	}
	seen := map[string]bool{}
	for c := range Columns(sc) {
		name := strings.Join(c.Path, ".")
		st, isStruct := c.Type.(*iceberg.StructType)
		switch {
		case c.Name == "":
			return errs.Invalid("a column has no name")
		case seen[name]:
			return errs.Invalid("two columns are named %s", syntax.Excerpt(name))
		case isStruct && len(st.FieldList) == 0:
			return errs.Invalid("column %s is a struct without fields, which Parquet cannot store", c.FullName())
		}
		seen[name] = true
	}
	return nil
}

// Check reports why a table of a format version should not be given the schema sc.
func Check(sc *iceberg.Schema, formatVersion int) error {
	for c := range Columns(sc) {
		switch {
		case (KindOf(c.Type) == TimestampNs || IsOpaque(c.Type)) && formatVersion < 3:
			return errs.Invalid("column %s: the type %s needs {FormatVersion} 3", c.FullName(), TypeName(c.Type))
		case IsUnknown(c.Type) && c.Required:
			return errs.Invalid("column %s: the type unknown holds only nulls, so it cannot be required", c.FullName())
		}
	}
	return checkNames(sc)
}

// NestAlike reports whether both types are structs, both lists or both maps.
func NestAlike(a, b iceberg.Type) bool {
	_, nested := a.(iceberg.NestedType)
	return nested && a.Type() == b.Type()
}
