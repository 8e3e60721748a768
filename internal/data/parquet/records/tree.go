package records

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	pq "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/nilas-io/nilas/internal/errs"
)

// maxDepth bounds the nesting of a file's schema, in Parquet's groups.
const maxDepth = 200

type kind int

const (
	primitiveKind kind = iota
	structKind
	listKind
	mapKind
)

func (k kind) String() string { return [...]string{"primitive", "struct", "list", "map"}[k] }

const noID = -1

// element is an entry of the footer's schema, with its children.
type element struct {
	name string
	id   int
	// place is where the element and those below it lie in the footer's schema, and leaves are its columns.
	place, leaves span
	repetition    parquet.Repetition
	// kind is what a group's annotation claims.
	kind     kind
	children []*element

	primitive *pq.PrimitiveNode
	column    int
}

// node is a field of the file, whichever of Parquet's spellings of lists and maps it was written in.
type node struct {
	name     string
	id       int
	kind     kind
	optional bool
	// The value is not null from definition level def on; a list or map has entries from def+1 on.
	// rep counts the lists and maps around it.
	def, rep int16
	// children are a struct's fields, a list's element, or a map's key and value.
	children []*node

	column     int
	descriptor *pq.Column

	// element is nil for a list that has none of its own, or that is written as a map.
	element *element
}

// parseSchema sets f.root and returns the number of primitive columns.
func (f *File) parseSchema() (columns int, err error) {
	rest := f.footer.GetSchema()
	var parse func(depth int) (*element, error)
	parse = func(depth int) (*element, error) {
		if len(rest) == 0 {
			return nil, errors.New("its schema ends too early")
		}
		if depth > maxDepth {
			return nil, external{errs.Unsupported("%s nests its columns more than %d levels deep", f.in.Path, maxDepth)}
		}
		raw, position := rest[0], func() int64 { return int64(len(f.footer.GetSchema()) - len(rest)) }
		place, leaves := span{from: position()}, span{from: int64(columns)}
		rest = rest[1:]
		e := &element{name: raw.Name, id: noID, repetition: parquet.Repetition(raw.GetRepetitionType())}
		defer func() { e.place, e.leaves = span{place.from, position()}, span{leaves.from, int64(columns)} }()
		if depth > 0 && raw.IsSetFieldID() && raw.GetFieldID() >= 0 {
			e.id, f.hasIDs = int(raw.GetFieldID()), true
		}
		if raw.LogicalType != nil && raw.LogicalType.CountSetFieldsLogicalType() == 0 {
			// Newer than this reader: the physical values stand, but bounds follow an order that is not known.
			if raw.LogicalType = nil; raw.IsSetType() && columns < len(f.footer.ColumnOrders) {
				f.footer.ColumnOrders[columns].TYPE_ORDER = nil
			}
		}
		if depth > 0 && raw.GetNumChildren() == 0 && raw.IsSetType() {
			e.column = columns
			columns++
			e.primitive, err = pq.PrimitiveNodeFromThrift(raw)
			return e, err
		}
		switch converted := pq.ConvertedType(raw.GetConvertedType()); {
		case converted == pq.ConvertedTypes.List, raw.LogicalType != nil && raw.LogicalType.IsSetLIST():
			e.kind = listKind
		case converted == pq.ConvertedTypes.Map, converted == pq.ConvertedTypes.MapKeyValue, raw.LogicalType != nil && raw.LogicalType.IsSetMAP():
			e.kind = mapKind
		}
		for range raw.GetNumChildren() {
			child, err := parse(depth + 1)
			if err != nil {
				return nil, err
			}
			e.children = append(e.children, child)
		}
		return e, nil
	}
	root, err := parse(0)
	if err != nil {
		return 0, err
	}
	if len(rest) > 0 {
		return 0, errors.New("its schema has columns outside the root")
	}
	root.kind = structKind
	f.root = root.value(0, 0)
	return columns, nil
}

// field reads e as a field of a group whose levels are def and rep.
func (e *element) field(def, rep int16) *node {
	switch e.repetition {
	case parquet.Repetitions.Repeated:
		return &node{name: e.name, id: e.id, kind: listKind, def: def, rep: rep, children: []*node{e.value(def+1, rep+1)}}
	case parquet.Repetitions.Optional:
		n := e.value(def+1, rep)
		n.optional = true
		return n
	default:
		return e.value(def, rep)
	}
}

// value reads e apart from its own repetition, which def and rep include.
func (e *element) value(def, rep int16) *node {
	n := &node{name: e.name, id: e.id, def: def, rep: rep, element: e}
	if e.primitive != nil {
		n.column, n.descriptor = e.column, pq.NewColumn(e.primitive, def, rep)
		return n
	}
	fields := e.children
	n.kind = structKind
	if len(fields) == 1 && fields[0].repetition == parquet.Repetitions.Repeated {
		switch entry := fields[0]; {
		case e.kind == listKind && entry.isElementOf(e):
			n.kind, n.children = listKind, []*node{entry.value(def+1, rep+1)}
			return n
		case e.kind == listKind, e.kind == mapKind && len(entry.children) == 1:
			// A map without values is the list of its keys.
			n.kind, fields, def, rep = listKind, entry.children, def+1, rep+1
			if e.kind == mapKind {
				n.element = nil
			}
		case e.kind == mapKind && len(entry.children) == 2:
			n.kind, fields, def, rep = mapKind, entry.children, def+1, rep+1
		}
	}
	for _, child := range fields {
		n.children = append(n.children, child.field(def, rep))
	}
	return n
}

// isElementOf tells whether e, the repeated child of list, is the element itself, as in the format's
// rules for old two-level lists, rather than a wrapper around it.
func (e *element) isElementOf(list *element) bool {
	return len(e.children) != 1 || e.children[0].repetition == parquet.Repetitions.Repeated ||
		e.name == "array" || e.name == list.name+"_tuple"
}

// anyLeaf returns a primitive below n, or nil if it has none.
func (n *node) anyLeaf() *node {
	if n.kind == primitiveKind {
		return n
	}
	for _, child := range n.children {
		if leaf := child.anyLeaf(); leaf != nil {
			return leaf
		}
	}
	return nil
}

func (n *node) describe() string {
	if n.kind != primitiveKind {
		return "a " + n.kind.String()
	}
	if t := ownType(n.descriptor); t != nil {
		return t.String()
	}
	return fmt.Sprint(n.descriptor.LogicalType())
}
