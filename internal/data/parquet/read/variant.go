package read

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/variant"
)

// A variant is read as two leaves, its metadata and its value. A writer may have shredded the value: taken parts of it
// out into typed columns, in another way in each file. Such a value is rebuilt from all of those columns, so nothing
// beyond this package sees how a file was shredded.

// shredding says how a variant's value is stored.
type shredding struct {
	root *shred
	// columns are the leaves that are read for it, as they are stored or as their typed values are wanted.
	columns []*leaf
}

// shred is a group that holds a value, or a member of one, in its columns "value" and "typed_value". It may lack either.
type shred struct {
	// key is the name of an object's member, and number counts the members of the whole shredding.
	key    []byte
	number int
	// encoded is the position of "value" among the shredding's columns, or -1.
	encoded int
	// typed is "typed_value", or nil. Its columns are those at the positions of within.
	typed  *node
	within span
	// primitive is the type of a typed value that is no object or array. Those have members: an array only one.
	primitive variant.Type
	members   []*shred
}

// child returns the field of a struct with a name, or nil.
func (n *node) child(name string) *node {
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.name == name }); i >= 0 && n.kind == structKind {
		return n.children[i]
	}
	return nil
}

func (n *node) isBytes() bool {
	return n != nil && n.kind == primitiveKind && n.element.Type == format.ByteArray
}

// markedVariant reports whether the file says that n is a variant.
func (n *node) markedVariant() bool {
	return n.kind == structKind && n.element.Logical.Kind == format.Variant
}

// shredded reports whether the value of a variant has to be rebuilt.
func (n *node) shredded() bool {
	value := n.child("value")
	return !value.isBytes() || value.optional || len(n.children) != len(schema.VariantFields)
}

// variantField does for a variant what present does for other fields. Spark 4.0 does not mark its variants, so the
// names of the columns decide.
func (p *projection) variantField(n *node, want iceberg.NestedField, at nesting) (*field, error) {
	metadata := n.child("metadata")
	if !metadata.isBytes() {
		return nil, p.mismatch(n, want, at)
	}
	if p.found != nil {
		p.found[n] = want.ID
	}
	f := &field{want: want.Type, node: n, leaf: len(p.leaves), slotDef: at.slotDef}
	add := func(id int, from *node, how *shredding) {
		f.children = append(f.children, &field{node: from, leaf: len(p.leaves), slotDef: at.slotDef})
		p.leaves = append(p.leaves, &leaf{id: id, path: at.path, node: from, out: column.LeafOf(want.Type, from.def, from.rep), shredding: how})
	}
	add(want.ID, metadata, nil)
	if !n.shredded() {
		add(noID, n.child("value"), nil)
		return f, nil
	}
	how := new(shredding)
	var err error
	if how.root, err = how.add(n, at.path, new(int)); err != nil {
		return nil, errs.Unsupported("%s: the variant %q is shredded in a way that Parquet's format does not describe: %w", p.file.in.Path, at.path, err)
	}
	add(noID, metadata, how)
	return f, nil
}

// add takes in the columns of a group. count numbers the groups.
func (s *shredding) add(group *node, path string, count *int) (_ *shred, err error) {
	value, typed := group.child("value"), group.child("typed_value")
	if value == nil && typed == nil || value != nil && !value.isBytes() {
		return nil, fmt.Errorf("%q has neither a binary value nor a typed_value", group.name)
	}
	for _, c := range group.children {
		// The format lets a writer add columns whose names start with an underscore.
		if c != value && c != typed && (c.name != "metadata" || *count > 0) && (c.name == "" || c.name[0] != '_') {
			return nil, fmt.Errorf("%q has the unknown column %q", group.name, c.name)
		}
	}
	h := &shred{key: []byte(group.name), number: *count, encoded: -1, typed: typed}
	if *count++; value != nil {
		h.encoded, s.columns = len(s.columns), append(s.columns, &leaf{path: path, node: value, out: value.stored})
	}
	if typed == nil {
		return h, nil
	}
	h.within.from = int64(len(s.columns))
	if typed.kind == primitiveKind {
		l := &leaf{path: path, node: typed, out: typed.stored}
		if h.primitive = shreddedType(typed.element.Element); h.primitive == variant.Null {
			return nil, fmt.Errorf("the typed_value of %q is %s, which a variant cannot hold", group.name, typed.describe())
		}
		if h.primitive == variant.Decimal16 {
			l.out = column.LeafOf(ownType(typed.element.Element), typed.def, typed.rep)
			l.convert = decimalConverter(typed.stored, l.out)
		}
		s.columns = append(s.columns, l)
	} else if typed.kind == mapKind || len(typed.children) == 0 {
		return nil, fmt.Errorf("the typed_value of %q is a map or has no columns", group.name)
	}
	for _, c := range typed.children {
		member, err := s.add(c, path, count)
		if err != nil {
			return nil, err
		}
		h.members = append(h.members, member)
	}
	h.within.to = int64(len(s.columns))
	return h, nil
}

// shreddedType returns the type in a variant of a typed column's values, or Null if there is none. True stands for both
// booleans, and Decimal16 for all decimals.
func shreddedType(el *format.Element) variant.Type {
	l, own := el.Logical, ownType(el)
	switch kind := schema.KindOf(own); {
	case l.Unsigned || l.Unit == format.Millis || el.Type == format.Int96 || l.Kind == format.Float16:
		return variant.Null
	case kind == schema.Int:
		return cmp.Or(map[int32]variant.Type{8: variant.Int8, 16: variant.Int16}[l.Bits], variant.Int32)
	case kind == schema.Time && (l.Unit != format.Micros || el.Type != format.Int64), kind == schema.Binary && l.Kind != 0:
		return variant.Null
	case kind == schema.Decimal:
		return variant.Decimal16
	}
	types := iceberg.PrimitiveTypes
	return map[iceberg.Type]variant.Type{
		types.Bool: variant.True, types.Int64: variant.Int64, types.Float32: variant.Float, types.Float64: variant.Double,
		types.Date: variant.Date, types.Time: variant.Time, types.Timestamp: variant.Timestamp, types.TimestampTz: variant.TimestampTz,
		types.TimestampNs: variant.TimestampNs, types.TimestampTzNs: variant.TimestampTzNs,
		types.String: variant.String, types.Binary: variant.Binary, types.UUID: variant.UUID,
	}[own]
}

// auditVariants checks the encoding of an array of variants.
func auditVariants(arr *array.Struct) error {
	metadata, values := arr.Field(0).(*array.Binary), arr.Field(1).(*array.Binary)
	for i := range arr.Len() {
		if arr.IsNull(i) {
			continue
		}
		if _, _, err := variant.Check(metadata.Value(i), values.Value(i)); err != nil {
			return valueError{err}
		}
	}
	return nil
}

// nodes returns all the columns that are read for a leaf.
func (l *leaf) nodes() (nodes []*node) {
	if l.node != nil {
		nodes = append(nodes, l.node)
	}
	if l.shredding != nil {
		for _, c := range l.shredding.columns {
			nodes = append(nodes, c.node)
		}
	}
	return nodes
}
