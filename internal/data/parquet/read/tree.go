package read

import (
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

type kind int

const (
	primitiveKind kind = iota
	structKind
	listKind
	mapKind
)

func (k kind) String() string { return [...]string{"primitive", "struct", "list", "map"}[k] }

const noID = schema.NoID

// element is an entry of the footer's schema, with its children.
type element struct {
	*format.Element
	id int
	// place is where the element and those below it lie in the footer's schema, and leaves are its columns.
	place, leaves span
	children      []*element
}

// node is a field of the file, whichever of Parquet's spellings of lists and maps it was written in.
type node struct {
	name     string
	id       int
	kind     kind
	optional bool
	// The value is not null from definition level def on; a list or map has entries from def+1 on.
	// rep counts the lists and maps around it.
	def, rep uint8
	// children are a struct's fields, a list's element, or a map's key and value.
	children []*node

	// A primitive has a position among the file's columns, and a leaf that describes its pages.
	position int
	stored   *column.Leaf

	// element is nil for a list that has none of its own, or that is written as a map.
	element *element
}

// parseSchema sets f.root from the footer's schema, which is known to be a tree.
func (f *File) parseSchema() error {
	var position, columns int64
	var parse func(depth int) (*element, error)
	parse = func(depth int) (*element, error) {
		if depth > column.MaxDepth {
			return nil, external{errs.Unsupported("%s nests its columns more than %d levels deep", f.in.Path, column.MaxDepth)}
		}
		e := &element{Element: &f.footer.Schema[position], id: noID, place: span{from: position}, leaves: span{from: columns}}
		if position++; depth > 0 && e.IsLeaf() {
			columns++
		}
		if depth > 0 && e.HasID && e.ID >= 0 {
			e.id, f.hasIDs = int(e.ID), true
		}
		for range e.Children {
			child, err := parse(depth + 1)
			if err != nil {
				return nil, err
			}
			e.children = append(e.children, child)
		}
		e.place.to, e.leaves.to = position, columns
		return e, nil
	}
	root, err := parse(0)
	if err != nil {
		return err
	}
	f.root = &node{id: noID, kind: structKind, element: root}
	for _, child := range root.children {
		f.root.children = append(f.root.children, child.field(0, 0))
	}
	return nil
}

// field reads e as a field of a group whose levels are def and rep.
func (e *element) field(def, rep uint8) *node {
	switch e.Repetition {
	case format.Repeated:
		return &node{name: e.Name, id: e.id, kind: listKind, def: def, rep: rep, children: []*node{e.value(def+1, rep+1)}}
	case format.Optional:
		n := e.value(def+1, rep)
		n.optional = true
		return n
	default:
		return e.value(def, rep)
	}
}

// value reads e apart from its own repetition, which def and rep include.
func (e *element) value(def, rep uint8) *node {
	n := &node{name: e.Name, id: e.id, def: def, rep: rep, element: e}
	if e.IsLeaf() {
		n.position, n.stored = int(e.leaves.from), column.StoredLeaf(*e.Element, def, rep)
		return n
	}
	fields := e.children
	n.kind = structKind
	if len(fields) == 1 && fields[0].Repetition == format.Repeated {
		switch entry := fields[0]; {
		case e.Logical.Kind == format.List && entry.isElementOf(e):
			n.kind, n.children = listKind, []*node{entry.value(def+1, rep+1)}
			return n
		case e.Logical.Kind == format.List, e.Logical.Kind == format.Map && len(entry.children) == 1:
			// A map without values is the list of its keys.
			n.kind, fields, def, rep = listKind, entry.children, def+1, rep+1
			if e.Logical.Kind == format.Map {
				n.element = nil
			}
		case e.Logical.Kind == format.Map && len(entry.children) == 2:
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
	return len(e.children) != 1 || e.children[0].Repetition == format.Repeated ||
		e.Name == "array" || e.Name == list.Name+"_tuple"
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
