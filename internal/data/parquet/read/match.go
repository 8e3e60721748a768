package read

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// projection says where each wanted field comes from.
type projection struct {
	file    *File
	options *Options
	fields  []*field
	// leaves are the columns that have to be read for the fields. Their pages keep the file's levels.
	leaves []*leaf
	// constants holds the value of each primitive that the file lacks and that is the same in every row.
	constants map[int]schema.Value
	// found, unless nil, records the id of the wanted field that each node is read as.
	found map[*node]int
}

// field is a wanted field, at any depth.
type field struct {
	want iceberg.Type
	// node is the field in the file. If that lacks it, node is nil and fill gives its value.
	node *node
	fill filler
	// children are those of a struct, list or map that the file has.
	children []*field
	// leaf is the position, in the projection, of a column at or below the field, whose levels tell the field's slots.
	leaf int
	// slotDef is the definition level from which the field has a slot: that of the nearest list's entries.
	slotDef uint8
	// filled is the longest array of fill so far, which the batches share.
	filled arrow.ArrayData
}

// nesting says where a field lies among the file's nested fields.
type nesting struct {
	path    string
	slotDef uint8
	mapping []iceberg.MappedField
}

func (o *Options) wanted() []iceberg.NestedField { return slices.Concat(o.Schema.Fields(), o.Extra) }

// project matches the wanted fields with the file's. found may be nil.
func (f *File) project(o *Options, found map[*node]int) (p *projection, err error) {
	p = &projection{file: f, options: o, constants: map[int]schema.Value{}, found: found}
	wanted := o.wanted()
	if !f.hasIDs && !o.ByName && o.Mapping == nil && len(wanted) > 0 {
		return nil, errs.Invalid("%s has no field ids and the table has no name mapping, so its columns cannot be told apart: "+
			"set the table's property schema.name-mapping.default", f.in.Path)
	}
	p.fields, err = p.structFields(f.root, wanted, nesting{mapping: o.Mapping})
	return p, err
}

// structFields matches wanted fields with the children of a struct in the file: by id, by the name mapping or, with
// ByName, by name.
func (p *projection) structFields(parent *node, wanted []iceberg.NestedField, at nesting) ([]*field, error) {
	byID, byName, mappings := map[int]*node{}, map[string]*node{}, map[string]*iceberg.MappedField{}
	for i, mapped := range at.mapping {
		for _, name := range mapped.Names {
			mappings[name] = &at.mapping[i]
		}
	}
	earlierIDs := map[int]int{}
	for _, child := range parent.children {
		byName[child.name] = child
		id := child.id
		if mapped := mappings[child.name]; id == noID && mapped != nil && mapped.FieldID != nil {
			// A partition's value comes before the name mapping.
			if _, constant := p.options.Constants[*mapped.FieldID]; !constant {
				id = *mapped.FieldID
			}
		}
		if other := byID[id]; other != nil && id != noID && !p.options.ByName {
			return nil, errs.Invalid("%s: columns %q and %q both stand for field %d", p.file.in.Path, other.name, child.name, id)
		}
		byID[id] = child
		if now, retyped := p.options.Retyped[id]; retyped {
			earlierIDs[now] = id
		}
	}

	fields := make([]*field, len(wanted))
	for i, want := range wanted {
		n, inner := byID[want.ID], nesting{path: join(at.path, want.Name), slotDef: at.slotDef}
		if p.options.ByName {
			n = byName[want.Name]
			// A top-level name may repeat. The ids that File.Schema gives those columns are their positions.
			if at := want.ID - 1; parent == p.file.root && at >= 0 && at < len(parent.children) && parent.children[at].name == want.Name {
				n = parent.children[at]
			}
		}
		var err error
		switch counter := p.options.Counters[want.ID]; {
		case n != nil && n.anyLeaf() != nil && !schema.IsUnknown(want.Type):
			if mapped := mappings[n.name]; mapped != nil {
				inner.mapping = mapped.Fields
			}
			fields[i], err = p.present(n, want, inner)
		case counter != nil:
			fields[i] = p.counted(want, counter)
		case earlierIDs[want.ID] != 0:
			fields[i], err = p.unconverted(want, earlierIDs[want.ID], inner.path)
		default:
			fields[i], err = p.missing(want, inner.path, parent == p.file.root)
		}
		if err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// Unconverted maps the id of each wanted field that the file has only under an earlier id in o.Retyped to that id.
func (f *File) Unconverted(o Options) (map[int]int, error) {
	o.unconverted = map[int]int{}
	_, err := f.project(&o, nil)
	return o.unconverted, err
}

func (p *projection) unconverted(want iceberg.NestedField, earlierID int, path string) (*field, error) {
	if p.options.unconverted != nil {
		p.options.unconverted[want.ID] = earlierID
		return &field{want: want.Type}, nil
	}
	return nil, errs.Invalid("%s has column %q in the type from before it was converted, as happens if another engine was writing at that time: "+
		"convert the file by repeating {alter AlterOptions.RetypeColumns} with the column's present type, %s", p.file.in.Path, path, schema.FieldTypeName(want))
}

// counted returns a top-level field that the file lacks, and whose nulls a counter fills.
func (p *projection) counted(want iceberg.NestedField, counter *Counter) *field {
	p.leaves = append(p.leaves, &leaf{
		id: want.ID, path: want.Name, out: column.LeafOf(want.Type, 1, 0), counter: counter,
		within: p.file.root, constant: &column.Page{Rows: 1, Def: []uint8{0}},
	})
	return &field{want: want.Type, node: &node{optional: true, def: 1}, leaf: len(p.leaves) - 1}
}

// present returns a wanted field that the file has as n, and adds the leaves that have to be read for it.
func (p *projection) present(n *node, want iceberg.NestedField, at nesting) (_ *field, err error) {
	if schema.IsVariant(want.Type) {
		return p.variantField(n, want, at)
	}
	var out *column.Leaf
	if kindOf(want.Type) == primitiveKind {
		if out = column.LeafOf(want.Type, n.def, n.rep); out == nil {
			return nil, errs.Unsupported("column %q: the type %v is not supported", at.path, want.Type)
		}
	}
	if n.kind != kindOf(want.Type) {
		return nil, p.mismatch(n, want, at)
	}
	if p.found != nil {
		p.found[n] = want.ID
	}
	f := &field{want: want.Type, node: n, leaf: len(p.leaves), slotDef: at.slotDef}
	if n.kind == primitiveKind {
		convert, ok := newConverter(n.stored, out, p.options.ByName && !p.options.CutNanos)
		if !ok {
			return nil, p.mismatch(n, want, at)
		}
		p.leaves = append(p.leaves, &leaf{id: want.ID, path: at.path, node: n, out: out, convert: convert, counter: p.options.Counters[want.ID]})
		return f, nil
	}
	if f.children, err = p.children(n, want, at); err != nil {
		return nil, err
	}
	if len(p.leaves) == f.leaf {
		// No wanted field of the struct is in the file, but any other tells where the struct is null.
		lender := n.anyLeaf()
		p.leaves = append(p.leaves, &leaf{path: at.path, node: lender, out: lender.stored})
	}
	return f, nil
}

func (p *projection) children(n *node, want iceberg.NestedField, at nesting) ([]*field, error) {
	wanted := schema.Children(want.Type)
	if n.kind == structKind {
		return p.structFields(n, wanted, at)
	}
	fields := make([]*field, len(wanted))
	for i, child := range wanted {
		inner := nesting{path: join(at.path, child.Name), slotDef: n.def + 1}
		for _, mapped := range at.mapping {
			if slices.Contains(mapped.Names, child.Name) || mapped.FieldID != nil && *mapped.FieldID == child.ID {
				inner.mapping = mapped.Fields
			}
		}
		if n.children[i].anyLeaf() == nil {
			return nil, p.mismatch(n.children[i], child, inner)
		}
		var err error
		if fields[i], err = p.present(n.children[i], child, inner); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func (p *projection) mismatch(n *node, want iceberg.NestedField, at nesting) error {
	return errs.Invalid("%s: column %q is %s in the file, which cannot be read as %s", p.file.in.Path, at.path, n.describe(), schema.TypeName(want.Type))
}
