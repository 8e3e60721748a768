package infer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
	"github.com/nilas-io/nilas/internal/schema"
)

// Judge draws conclusions from the shapes of a source's columns.
type Judge struct {
	given literal.Style
	// mark is the decimal separator of the columns that do not show their own.
	mark literal.Mark
}

// NewJudge returns a judge of the columns of records, which follows what the user chose in given.
func NewJudge(records *Shape, given literal.Style) Judge {
	var numbers literal.Kinds
	for _, f := range records.Fields {
		if f.Kinds.Numeric() {
			numbers |= f.Kinds
		}
	}
	j := Judge{given: given, mark: numbers.Mark()}
	if j.mark == literal.Unsettled && records.Semicolons {
		j.mark = literal.Torn
	}
	return j
}

// style returns how to read a column that has these spellings.
func (j Judge) style(k literal.Kinds) literal.Style {
	style := j.given
	style.Mark = cmp.Or(style.Mark, k.Mark(), j.mark)
	style.Order = cmp.Or(style.Order, k.Order())
	return style
}

func (j Judge) typeOf(k literal.Kinds) iceberg.Type { return k.Type(j.style(k).Mark) }

// Fields returns a field for each shape, and then those of known that have no shape. A shape that
// matches a known field takes its name and, unless that is schema.Untyped, its type; a struct gains the fields that it lacks.
func (j Judge) Fields(shapes []*Shape, known []iceberg.NestedField, prefix string) ([]iceberg.NestedField, error) {
	var out []iceberg.NestedField
	names, taken := columns.NewNames(known), make([]bool, len(known))
	for _, s := range shapes {
		f := iceberg.NestedField{Name: s.Name}
		i, err := names.Find(s.Name)
		switch {
		case errors.Is(err, columns.ErrUnknown):
		case err != nil:
			return nil, errs.Invalid("column %q: %w", prefix+s.Name, err)
		case known[i].Name != s.Name && slices.ContainsFunc(shapes, func(o *Shape) bool { return o.Name == known[i].Name }):
			// Another shape is spelled exactly so, and this one is a column of its own.
		case taken[i]:
			continue // reading says that the column is given twice
		default:
			f, taken[i] = known[i], true
		}
		if f.Doc == schema.Untyped && !s.valueless() {
			f.Type, f.Doc = nil, ""
		}
		inferred := f.Type == nil
		if inferred && s.valueless() {
			f.Doc = schema.Untyped
		}
		if f.Type, err = j.extend(s, f.Type, prefix+f.Name); err != nil {
			return nil, err
		}
		if vector := schema.AsVector(f, s.length); inferred && s.length > 0 && vector.Type.Equals(f.Type) {
			f = vector
		}
		out = append(out, f)
	}
	for i, f := range known {
		if !taken[i] {
			out = append(out, f)
		}
	}
	return out, nil
}

// extend infers the type of s or, if t is not nil, adds to t.
func (j Judge) extend(s *Shape, t iceberg.Type, path string) (_ iceberg.Type, err error) {
	if t == nil {
		if t, err = j.outline(s); err != nil {
			return nil, errs.Invalid("column %q has no one type: %w; load those apart, or give {Schema} a type that holds both", path, err)
		}
	}
	children := slices.Clone(schema.Children(t))
	if _, ok := t.(*iceberg.StructType); ok {
		fields, err := j.Fields(s.Columns(), children, path+".")
		// Known fields keep their places.
		slices.SortStableFunc(fields, func(a, b iceberg.NestedField) int { return place(children, a) - place(children, b) })
		return &iceberg.StructType{FieldList: fields}, err
	}
	if len(children) == 0 {
		return t, nil
	}
	for i, inner := range s.inner(len(children)) {
		if children[i].Type, err = j.extend(inner, children[i].Type, path+"."+children[i].Name); err != nil {
			return nil, err
		}
	}
	return schema.WithChildren(t, children), nil
}

func place(fields []iceberg.NestedField, f iceberg.NestedField) int {
	if i := slices.IndexFunc(fields, func(o iceberg.NestedField) bool { return o.Name == f.Name }); i >= 0 {
		return i
	}
	return len(fields)
}

// inner returns the shapes of the n children of a list or map. An object's values are a map's.
func (s *Shape) inner(n int) []*Shape {
	values := &Shape{}
	for _, from := range append([]*Shape{s.element}, s.Fields...) {
		if from != nil {
			values.Merge(from)
		}
	}
	return []*Shape{cmp.Or(s.key, &Shape{}), values}[2-n:]
}

// outline returns the type of s, with nested types still empty.
func (j Judge) outline(s *Shape) (iceberg.Type, error) {
	switch {
	case len(s.declared) > 0:
		return j.declaredType(s)
	case s.key != nil:
		return &iceberg.MapType{}, nil
	case s.Kinds == 0 && s.element != nil && !s.object:
		return &iceberg.ListType{}, nil
	case s.Kinds == 0 && s.element == nil && len(s.Fields) > 0 && s.groups[""] == nil:
		return &iceberg.StructType{}, nil
	}
	return j.typeOf(s.spellings()), nil
}

// valueless reports whether nothing but null, [] and {} was seen.
func (s *Shape) valueless() bool {
	return s.Kinds == 0 && len(s.declared) == 0 && len(s.Fields) == 0 && s.key == nil && !s.crowded &&
		(s.element == nil || s.element.valueless())
}

// spellings is Kinds, with objects and arrays as the text that they become in a primitive column.
func (s *Shape) spellings() literal.Kinds {
	if s.object && s.Kinds == 0 && s.element == nil && len(s.Fields) == 0 && !s.crowded {
		return literal.Hollow
	}
	if s.object || s.element != nil {
		return s.Kinds | literal.Nested | literal.Text
	}
	return s.Kinds
}

func (j Judge) declaredType(s *Shape) (t iceberg.Type, err error) {
	if s.object || s.element != nil {
		return nil, errors.New("it is nested in one file and not in another")
	}
	t = s.declared[0]
	for _, other := range s.declared[1:] {
		if t, err = unite(t, other); err != nil {
			return nil, err
		}
	}
	// Text files that have the column too may need more; if they need something else, reading says where.
	if wider, err := unite(t, j.typeOf(s.Kinds)); s.Kinds != 0 && err == nil {
		return wider, nil
	}
	return t, nil
}

// unite returns the narrowest type for both a and b. Reading refuses the odd long that a double cannot hold.
func unite(a, b iceberg.Type) (iceberg.Type, error) {
	for range 2 {
		ka, kb := schema.KindOf(a), schema.KindOf(b)
		whole := ka == schema.Int || ka == schema.Long
		switch {
		case a.Equals(b), schema.Widens(a, b),
			(ka == schema.String || ka == schema.Fixed) && kb == schema.Binary,
			(ka == schema.Date || ka == schema.Timestamp) && (kb == schema.Timestamp || kb == schema.TimestampNs) && schema.Zoned(a) == schema.Zoned(b):
			return b, nil
		case schema.IsSpatial(a) && (schema.IsSpatial(b) || kb == schema.Binary):
			return iceberg.PrimitiveTypes.Binary, nil // No one CRS is true of all the values.
		case whole && kb.Floating():
			return iceberg.PrimitiveTypes.Float64, nil
		case (whole || ka == schema.Decimal) && kb == schema.Decimal:
			x, ok := a.(iceberg.DecimalType)
			if !ok {
				x = iceberg.DecimalTypeOf(19, 0)
			}
			y := b.(iceberg.DecimalType)
			scale := max(x.Scale(), y.Scale())
			return iceberg.DecimalTypeOf(min(38, scale+max(x.Precision()-x.Scale(), y.Precision()-y.Scale())), scale), nil
		}
		a, b = b, a
	}
	return nil, fmt.Errorf("it is %s in one file and %s in another", schema.TypeName(a), schema.TypeName(b))
}
