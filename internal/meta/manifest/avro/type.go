package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Kind is one of Avro's types.
type Kind int

// Long stands for int and enum too, and Bytes for string: they are encoded alike.
const (
	Null Kind = iota
	Boolean
	Long
	Float
	Double
	Bytes
	Fixed
	Record
	Array
	Map
	Union
)

// Type is a parsed schema.
type Type struct {
	Kind Kind
	// Size is the length of a Fixed.
	Size int
	// Date marks a Long that counts days.
	Date bool
	// Fields are those of a Record.
	Fields []Field
	// Of holds a Union's branches, or the one type of an Array's items or a Map's values.
	Of []*Type
}

// Field is a field of a record.
type Field struct {
	Name string
	// ID is Iceberg's field id, or -1 if the file has none.
	ID   int
	Type *Type
}

// Parse parses a schema. It refuses a recursive one, and one that repeats named types until it has more types than
// bytes: a short schema could otherwise take years to walk.
func Parse(schema string) (*Type, error) {
	var tree any
	if err := json.Unmarshal([]byte(schema), &tree); err != nil {
		return nil, fmt.Errorf("its schema is not JSON: %w", err)
	}
	t, err := parse(tree, map[string]*Type{
		"null": {Kind: Null}, "boolean": {Kind: Boolean}, "int": {Kind: Long}, "long": {Kind: Long},
		"float": {Kind: Float}, "double": {Kind: Double}, "bytes": {Kind: Bytes}, "string": {Kind: Bytes},
	})
	if err == nil && t.spend(len(schema)) < 0 {
		return nil, errors.New("its schema repeats named types too often")
	}
	return t, err
}

// spend subtracts the number of types in t from left, and stops once the result is negative.
func (t *Type) spend(left int) int {
	left--
	for i := 0; i < len(t.Fields) && left >= 0; i++ {
		left = t.Fields[i].Type.spend(left)
	}
	for i := 0; i < len(t.Of) && left >= 0; i++ {
		left = t.Of[i].spend(left)
	}
	return left
}

func parse(tree any, named map[string]*Type) (*Type, error) {
	switch node := tree.(type) {
	case string:
		if t := named[node[strings.LastIndexByte(node, '.')+1:]]; t != nil {
			return t, nil
		}
	case []any:
		return parseOf(Union, named, node...)
	case map[string]any:
		t, err := parseObject(node, named)
		if name, ok := node["name"].(string); ok && err == nil {
			if name = name[strings.LastIndexByte(name, '.')+1:]; named[name] == nil {
				named[name] = t
			}
		}
		return t, err
	}
	return nil, fmt.Errorf("its schema has the unknown type %v", tree)
}

func parseOf(kind Kind, named map[string]*Type, nodes ...any) (*Type, error) {
	t := &Type{Kind: kind}
	for _, node := range nodes {
		of, err := parse(node, named)
		if err != nil {
			return nil, err
		}
		t.Of = append(t.Of, of)
	}
	return t, nil
}

func parseObject(node map[string]any, named map[string]*Type) (*Type, error) {
	switch node["type"] {
	case "array":
		return parseOf(Array, named, node["items"])
	case "map":
		return parseOf(Map, named, node["values"])
	case "enum":
		return named["int"], nil
	case "int":
		return &Type{Kind: Long, Date: node["logicalType"] == "date"}, nil
	case "fixed":
		size, _ := node["size"].(float64)
		return &Type{Kind: Fixed, Size: int(size)}, nil
	case "record":
		t := &Type{Kind: Record}
		fields, _ := node["fields"].([]any)
		for _, item := range fields {
			field, _ := item.(map[string]any)
			of, err := parse(field["type"], named)
			if err != nil {
				return nil, err
			}
			name, _ := field["name"].(string)
			id, ok := field["field-id"].(float64)
			if !ok {
				id = -1
			}
			t.Fields = append(t.Fields, Field{Name: name, ID: int(id), Type: of})
		}
		return t, nil
	}
	return parse(node["type"], named)
}

// Walk visits every field at every depth.
func (t *Type) Walk(visit func(f *Field)) {
	for i := range t.Fields {
		visit(&t.Fields[i])
		t.Fields[i].Type.Walk(visit)
	}
	for _, of := range t.Of {
		of.Walk(visit)
	}
}
