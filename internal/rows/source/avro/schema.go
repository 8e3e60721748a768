package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	twmb "github.com/twmb/avro"

	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/schema"
)

// kind says how a value is encoded, and what it means.
type kind uint8

const (
	nullKind kind = iota
	booleanKind
	intKind
	longKind
	floatKind
	doubleKind
	stringKind
	bytesKind
	enumKind
	recordKind
	arrayKind
	mapKind
	unionKind
	// againKind is a record inside itself.
	againKind

	decimalKind
	uuidKind
	dateKind
	timeKind
	// localKind is a timestamp without a zone, and instantKind one in UTC.
	localKind
	instantKind
)

var kinds = map[string]kind{
	"null": nullKind, "boolean": booleanKind, "int": intKind, "long": longKind, "float": floatKind, "double": doubleKind,
	"string": stringKind, "bytes": bytesKind, "fixed": bytesKind, "enum": enumKind, "record": recordKind, "error": recordKind,
	"array": arrayKind, "map": mapKind, "union": unionKind,
}

// logicalTypes goes by a type and its logical type. Avro asks readers to ignore any other pair.
var logicalTypes = map[[2]string]struct {
	kind      kind
	perSecond int64
}{
	{"bytes", "decimal"}:               {kind: decimalKind},
	{"fixed", "decimal"}:               {kind: decimalKind},
	{"string", "uuid"}:                 {kind: uuidKind},
	{"fixed", "uuid"}:                  {kind: uuidKind},
	{"int", "date"}:                    {kind: dateKind},
	{"int", "time-millis"}:             {timeKind, 1e3},
	{"long", "time-micros"}:            {timeKind, 1e6},
	{"long", "timestamp-millis"}:       {instantKind, 1e3},
	{"long", "timestamp-micros"}:       {instantKind, 1e6},
	{"long", "timestamp-nanos"}:        {instantKind, 1e9},
	{"long", "local-timestamp-millis"}: {localKind, 1e3},
	{"long", "local-timestamp-micros"}: {localKind, 1e6},
	{"long", "local-timestamp-nanos"}:  {localKind, 1e9},
}

// node is a type at one place in a schema. A named type that is used twice has two nodes.
type node struct {
	*twmb.SchemaNode
	kind      kind
	perSecond int64
	// members are the fields of a record, or the branches of a union.
	members []member
	// inner is the item of an array, the value of a map, or the record that againKind repeats.
	inner *node
	// symbols are those of an enum, as JSON.
	symbols [][]byte
	// sole is the one branch of a union beside null, or nil if it has several.
	sole *node
	// connect is set if Kafka Connect or Debezium has named the type, and so says what its values mean.
	connect *debezium.Type
}

type member struct {
	*node
	name string
	// key is the name as JSON, with its colon.
	key []byte
	// field is nil for the branch of a union.
	field *twmb.SchemaField
}

// maxDepth is how deep records, arrays, maps and unions may nest. It leaves room for the wrappings of an event.
const maxDepth = 90

// parse compiles the last of some schemas. Each may refer to the types of those before it.
func parse(texts []string) (*node, error) {
	var cache twmb.SchemaCache
	var parsed *twmb.Schema
	for _, text := range texts {
		var tree any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&tree); err != nil {
			return nil, err
		}
		relax(tree)
		relaxed, err := json.Marshal(tree)
		if err == nil {
			parsed, err = cache.Parse(string(relaxed), twmb.WithLaxNames(nil))
		}
		if err != nil {
			return nil, err
		}
	}
	c := compiler{named: map[string]*twmb.SchemaNode{}, open: map[*twmb.SchemaNode]*node{}}
	return c.compile(parsed.Root(), "", 0)
}

// relax hides from the parser what registries take, although Avro's specification does not: a default of the wrong
// type, an alias that is another field's name, and Kafka Connect's decimal whose scale is negative or exceeds its precision.
func relax(tree any) {
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			relax(item)
		}
	case map[string]any:
		switch value := tree["default"].(type) {
		case string, bool, json.Number:
			tree[defaultProperty] = fmt.Sprint(value)
		}
		if aliases, given := tree["aliases"]; given {
			tree[aliasesProperty] = aliases
		}
		delete(tree, "default")
		delete(tree, "aliases")
		if tree[nameProperty] == connectDecimal {
			delete(tree, "logicalType")
		}
		for _, key := range [...]string{"type", "fields", "items", "values"} {
			relax(tree[key])
		}
	}
}

type compiler struct {
	// named has the definitions so far by their full names, and open the records that enclose the current place.
	named map[string]*twmb.SchemaNode
	open  map[*twmb.SchemaNode]*node
	nodes int
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (c *compiler) compile(s *twmb.SchemaNode, namespace string, depth int) (_ *node, err error) {
	if c.nodes++; c.nodes > schema.MaxColumns || depth > maxDepth {
		return nil, fmt.Errorf("it has more than %d fields or nests more than %d deep, which is the limit", schema.MaxColumns, maxDepth)
	}
	if _, builtIn := kinds[s.Type]; !builtIn {
		if s, err = c.resolve(s.Type, namespace); err != nil {
			return nil, err
		}
	}
	if record := c.open[s]; record != nil {
		return &node{SchemaNode: s, kind: againKind, inner: record}, nil
	}
	if s.Name != "" && slices.Contains([]string{"record", "error", "enum", "fixed"}, s.Type) {
		name := fullName(s.Name, s.Namespace)
		c.named[name], namespace = s, name[:max(0, strings.LastIndexByte(name, '.'))]
	}
	n := &node{SchemaNode: s, kind: kinds[s.Type]}
	logical, ok := logicalTypes[[2]string{s.Type, s.LogicalType}]
	if ok && !n.namedByConnect() && (logical.kind != uuidKind || s.Type == "string" || s.Size == 16) {
		n.kind, n.perSecond = logical.kind, logical.perSecond
	}
	switch n.kind {
	case enumKind:
		for _, symbol := range s.Symbols {
			n.symbols = append(n.symbols, jsonscan.AppendString(nil, []byte(symbol)))
		}
	case arrayKind:
		n.inner, err = c.compile(s.Items, namespace, depth+1)
	case mapKind:
		n.inner, err = c.compile(s.Values, namespace, depth+1)
	case recordKind:
		err = c.fields(n, namespace, depth)
	case unionKind:
		err = c.branches(n, namespace, depth)
	default:
	}
	if err == nil && n.namedByConnect() {
		n.connect, err = debezium.ParseType(n.connectSchema())
	}
	return n, err
}

func (c *compiler) resolve(name, namespace string) (*twmb.SchemaNode, error) {
	for _, name := range [...]string{fullName(name, namespace), name} {
		if s := c.named[name]; s != nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("the type %q is used before it is defined", name)
}

func (n *node) add(name string, of *node, field *twmb.SchemaField) {
	n.members = append(n.members, member{of, name, append(jsonscan.AppendString(nil, []byte(name)), ':'), field})
}

func (c *compiler) fields(n *node, namespace string, depth int) error {
	c.open[n.SchemaNode] = n
	defer delete(c.open, n.SchemaNode)
	for i := range n.Fields {
		f := &n.Fields[i]
		of, err := c.compile(&f.Type, namespace, depth+1)
		if err != nil {
			return err
		}
		n.add(f.Name, of, f)
	}
	return nil
}

// branches names each branch for its type: by the last part of its name, unless another has that too.
func (c *compiler) branches(n *node, namespace string, depth int) error {
	var all, values []*node
	short := func(b *node) string {
		if b.Name == "" {
			return b.Type
		}
		return b.Name[strings.LastIndexByte(b.Name, '.')+1:]
	}
	uses := map[string]int{}
	for i := range n.Branches {
		b, err := c.compile(&n.Branches[i], namespace, depth+1)
		if err != nil {
			return err
		}
		if all = append(all, b); b.kind != nullKind {
			values = append(values, b)
			uses[strings.ToLower(short(b))]++
		}
	}
	for _, b := range all {
		name := short(b)
		if uses[strings.ToLower(name)] > 1 && b.Name != "" {
			name = strings.ReplaceAll(fullName(b.Name, b.Namespace), ".", "_")
		}
		n.add(name, b, nil)
	}
	switch {
	case len(all) == 0:
		return errors.New("it has a union without branches")
	case len(values) == 0:
		n.sole = all[0]
	case len(values) == 1:
		n.sole = values[0]
	}
	return nil
}

// value returns the type of the values other than null.
func (n *node) value() *node {
	if n.sole != nil {
		return n.sole
	}
	return n
}

// optional reports whether a value may be null.
func (n *node) optional() bool {
	return n.kind == nullKind || n.kind == unionKind && slices.ContainsFunc(n.members, func(m member) bool { return m.kind == nullKind })
}

// columns returns the members that are fields of a struct. There are none unless the values are JSON objects.
func (n *node) columns() []member {
	return slices.DeleteFunc(slices.Clone(n.members), func(m member) bool { return n.kind == unionKind && m.kind == nullKind })
}
