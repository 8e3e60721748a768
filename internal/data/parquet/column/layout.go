// Package column is the one decoded form of a Parquet column, and the ways into and out of it.
//
// A Page holds whole rows of one Leaf: their levels, and their values as PLAIN bytes or as indices into a Dictionary.
// Values stay in that form from the file that they are read from to the file that they are written to.
//
//   - A ChunkReader decodes stored pages of any encoding into Pages, and Leaf.Encode turns a Page into a stored one.
//   - A Buffer shreds Arrow batches into Pages, and Leaf.Buffers turns a Page's values into Arrow's.
//   - A Cursor reads Pages forwards, and Blocks reach their rows in any order.
//   - A Run is Pages that wait in a spill file.
//
// For example, the rows "a", null, "b", "a" of an optional string are the definition levels 1 0 1 1 and the indices
// 0 1 0 into the dictionary "a", "b".
//
// Only the ChunkReader sees bytes from outside. It checks all that the rest of the package relies on, so damage is an
// error there and never a panic later.
package column

import (
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// Layout is the physical schema of the files written for a table.
type Layout struct {
	Schema *iceberg.Schema
	// Leaves are in file order.
	Leaves []*Leaf

	// Elements is the schema as a footer lists it, and Sorting what a footer can say of the table's order.
	Elements []format.Element
	Sorting  []format.SortingColumn
}

// NewLayout lays a schema out. With sortFirst, a sorted table's sort columns come first, then the other
// columns by name, then row lineage; otherwise the schema's order stands.
func NewLayout(sc *iceberg.Schema, order schema.SortOrder, sortFirst bool) (*Layout, error) {
	fields := sc.Fields()
	if len(fields) == 0 {
		return nil, errs.Invalid("a table needs at least one column")
	} else if storedFields(fields) == 0 {
		return nil, errs.Unsupported("column %q has the type unknown, which Parquet files leave out, and no other column is written", fields[0].Name)
	}
	l := &Layout{Schema: sc, Elements: []format.Element{{Name: "table", Children: storedFields(fields)}}}
	for _, i := range ColumnOrder(fields, order, sortFirst) {
		if err := l.add(fields[i], i, nil, fields[i].Name); err != nil {
			return nil, err
		}
	}
	for _, leaf := range l.Leaves {
		leaf.Key = slices.Contains(sc.IdentifierFieldIDs, leaf.ID) ||
			slices.ContainsFunc(order.Fields, func(key schema.SortField) bool { return key.SourceID == leaf.ID })
	}
	for _, key := range order.Fields {
		// Parquet has no way to say that rows are sorted by a function of a column.
		i := l.Find(key.SourceID)
		if _, identity := key.Transform.(iceberg.IdentityTransform); !identity || i < 0 {
			break
		}
		l.Sorting = append(l.Sorting, format.SortingColumn{Column: int32(i), Descending: key.Descending, NullsFirst: key.NullsFirst})
	}
	return l, nil
}

// ColumnOrder returns the positions of top-level fields in the order in which NewLayout stores them.
func ColumnOrder(fields []iceberg.NestedField, order schema.SortOrder, sortFirst bool) []int {
	positions, ranks := make([]int, len(fields)), make([]int, len(fields))
	for i, f := range fields {
		positions[i] = i
		ranks[i] = slices.IndexFunc(order.Fields, func(key schema.SortField) bool { return holds(f, key.SourceID) })
		if f.ID == iceberg.RowIDFieldID || f.ID == iceberg.LastUpdatedSequenceNumberFieldID {
			ranks[i] = len(order.Fields) + 1 + i
		} else if ranks[i] < 0 {
			ranks[i] = len(order.Fields)
		}
	}
	if sortFirst && len(order.Fields) > 0 {
		slices.SortFunc(positions, func(a, b int) int {
			if ranks[a] != ranks[b] {
				return ranks[a] - ranks[b]
			}
			return strings.Compare(fields[a].Name, fields[b].Name)
		})
	}
	return positions
}

func holds(f iceberg.NestedField, id int) bool {
	return f.ID == id || slices.ContainsFunc(schema.Children(f.Type), func(child iceberg.NestedField) bool { return holds(child, id) })
}

// Find returns the position of the leaf with a field id, or -1 if there is none outside lists and maps.
func (l *Layout) Find(id int) int {
	return slices.IndexFunc(l.Leaves, func(leaf *Leaf) bool { return leaf.ID == id && leaf.MaxRep == 0 })
}

// storedFields counts the fields of a struct that a file has. Those of the type unknown are left out.
func storedFields(fields []iceberg.NestedField) (n int32) {
	for _, f := range fields {
		n += int32(One(!schema.IsUnknown(f.Type)))
	}
	return n
}

// MaxDepth is the longest path to a leaf that is written or read. A list or a map takes two steps of it. It lets every
// level fit in a byte.
const MaxDepth = math.MaxUint8

func (l *Layout) add(f iceberg.NestedField, child int, path []Node, name string) error {
	if schema.IsUnknown(f.Type) && (len(path) == 0 || path[len(path)-1].Repetition != format.Repeated) {
		return nil
	}
	if _, variant := f.Type.(iceberg.VariantType); len(path)+One(variant) >= MaxDepth {
		return errs.Unsupported("column %q is nested too deeply", name)
	}
	el := format.Element{Name: f.Name, Repetition: format.Optional, ID: int32(f.ID), HasID: true}
	if f.Required {
		el.Repetition = format.Required
	}
	push := func(el format.Element) {
		l.Elements = append(l.Elements, el)
		path = append(slices.Clip(path), Node{el, child, name})
	}
	var children []iceberg.NestedField
	switch t := f.Type.(type) {
	case *iceberg.StructType:
		if children, el.Children = t.FieldList, storedFields(t.FieldList); el.Children == 0 {
			return errs.Unsupported("column %q is a struct without fields of a known type, which Parquet cannot store", name)
		}
		push(el)
	case iceberg.VariantType:
		el.Children, el.Logical.Kind = int32(len(schema.VariantFields)), format.Variant
		push(el)
		for i, part := range schema.VariantFields {
			el := format.Element{Name: part.Name, Type: format.ByteArray}
			l.Elements = append(l.Elements, el)
			l.Leaves = append(l.Leaves, newLeaf(f, name, append(slices.Clip(path), Node{el, i, name})))
			f.ID = schema.NoID
		}
	case *iceberg.ListType:
		children, el.Children, el.Logical.Kind = t.Fields(), 1, format.List
		push(el)
		push(format.Element{Name: "list", Repetition: format.Repeated, Children: 1})
	case *iceberg.MapType:
		children, el.Children, el.Logical.Kind = t.Fields(), 1, format.Map
		push(el)
		push(format.Element{Name: "key_value", Repetition: format.Repeated, Children: 2})
	default:
		if !setType(&el, t) {
			return errs.Unsupported("column %q has the type %s, which Nilas cannot write", name, t)
		}
		push(el)
		l.Leaves = append(l.Leaves, newLeaf(f, name, path))
	}
	for i, c := range children {
		if err := l.add(c, i, path, name+"."+c.Name); err != nil {
			return err
		}
	}
	if schema.VectorLength(f) > 0 {
		l.Leaves[len(l.Leaves)-1].Vector = true
	}
	return nil
}

func setType(el *format.Element, t iceberg.Type) bool {
	timestamp := func(unit format.Unit, utc bool) {
		el.Type, el.Logical = format.Int64, format.Logical{Kind: format.Timestamp, Unit: unit, UTC: utc}
	}
	switch t := t.(type) {
	case iceberg.BooleanType:
		el.Type = format.Boolean
	case iceberg.Int32Type:
		el.Type = format.Int32
	case iceberg.Int64Type:
		el.Type = format.Int64
	case iceberg.Float32Type:
		el.Type = format.Float
	case iceberg.Float64Type:
		el.Type = format.Double
	case iceberg.DateType:
		el.Type, el.Logical.Kind = format.Int32, format.Date
	case iceberg.TimeType:
		el.Type, el.Logical = format.Int64, format.Logical{Kind: format.Time, Unit: format.Micros}
	case iceberg.TimestampType:
		timestamp(format.Micros, false)
	case iceberg.TimestampTzType:
		timestamp(format.Micros, true)
	case iceberg.TimestampNsType:
		timestamp(format.Nanos, false)
	case iceberg.TimestampTzNsType:
		timestamp(format.Nanos, true)
	case iceberg.StringType:
		el.Type, el.Logical.Kind = format.ByteArray, format.String
	case iceberg.BinaryType, iceberg.VariantType:
		el.Type = format.ByteArray
	case iceberg.GeometryType:
		el.Type, el.Logical = format.ByteArray, format.Logical{Kind: format.Geometry, CRS: t.CRS()}
	case iceberg.GeographyType:
		edges := int32(slices.Index(format.EdgeAlgorithms, t.Algorithm()))
		el.Type, el.Logical = format.ByteArray, format.Logical{Kind: format.Geography, CRS: t.CRS(), Edges: edges}
	case iceberg.UUIDType:
		el.Type, el.Length, el.Logical.Kind = format.FixedLenByteArray, 16, format.UUID
	case iceberg.FixedType:
		el.Type, el.Length = format.FixedLenByteArray, int32(t.Len())
		return t.Len() > 0
	case iceberg.DecimalType:
		el.Logical = format.Logical{Kind: format.Decimal, Precision: int32(t.Precision()), Scale: int32(t.Scale())}
		switch {
		case t.Precision() <= 9:
			el.Type = format.Int32
		case t.Precision() <= 18:
			el.Type = format.Int64
		default:
			bits := float64(t.Precision())*math.Log2(10) + 1
			el.Type, el.Length = format.FixedLenByteArray, int32(math.Ceil(bits/8))
		}
	default:
		return false
	}
	return true
}

func newLeaf(f iceberg.NestedField, name string, path []Node) *Leaf {
	var maxDef, maxRep uint8
	for _, n := range path {
		if n.Repetition != format.Required {
			maxDef++
		}
		if n.Repetition == format.Repeated {
			maxRep++
		}
	}
	leaf := LeafOf(f.Type, maxDef, maxRep)
	leaf.ID, leaf.Name, leaf.Field, leaf.Path, leaf.Element = f.ID, name, path[0].Child, path, path[len(path)-1].Element
	return leaf
}
