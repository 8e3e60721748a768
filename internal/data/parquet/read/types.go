package read

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

const maxPrecision = 38

// Schema returns the file's own columns, each in the narrowest Iceberg type that holds its values, with
// fresh ids. Read it with Options.ByName.
func (f *File) Schema() (*iceberg.Schema, error) { return f.schema(false) }

// SchemaWithRepeats is Schema for a caller that tells top-level columns of one name apart by their positions.
func (f *File) SchemaWithRepeats() (*iceberg.Schema, error) { return f.schema(true) }

func (f *File) schema(repeats bool) (*iceberg.Schema, error) {
	lastID := 0
	var convert func(n *node, path string) (iceberg.Type, error)
	convert = func(n *node, path string) (iceberg.Type, error) {
		if n.markedVariant() {
			return iceberg.VariantType{}, nil
		}
		if n.kind == primitiveKind {
			if t := ownType(n.element.Element); t != nil {
				return t, nil
			}
			return nil, errs.Unsupported("%s: column %q is %s, which no Iceberg type can hold", f.in.Path, path, n.describe())
		}
		fields := make([]iceberg.NestedField, len(n.children))
		names := make(map[string]bool, len(fields))
		for i, child := range n.children {
			if n.kind == structKind && names[child.name] && (!repeats || n != f.root) {
				return nil, errs.Invalid("%s has two columns named %q: write the file again with another name for one of them",
					f.in.Path, join(path, child.name))
			}
			names[child.name] = true
			lastID++
			fields[i] = iceberg.NestedField{ID: lastID, Name: child.name, Required: !child.optional}
		}
		for i, child := range n.children {
			var err error
			if fields[i].Type, err = convert(child, join(path, child.name)); err != nil {
				return nil, err
			}
		}
		shapes := map[kind]iceberg.Type{structKind: &iceberg.StructType{}, listKind: &iceberg.ListType{}, mapKind: &iceberg.MapType{}}
		return schema.WithChildren(shapes[n.kind], fields), nil
	}
	root, err := convert(f.root, "")
	if err != nil {
		return nil, err
	}
	return iceberg.NewSchema(0, schema.Children(root)...), nil
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func kindOf(t iceberg.Type) kind {
	switch t.(type) {
	case *iceberg.StructType:
		return structKind
	case *iceberg.ListType:
		return listKind
	case *iceberg.MapType:
		return mapKind
	default:
		return primitiveKind
	}
}

func (n *node) describe() string {
	if n.markedVariant() {
		return "a variant"
	}
	if n.kind != primitiveKind {
		return "a " + n.kind.String()
	}
	if t := ownType(n.element.Element); t != nil {
		return t.String()
	}
	if l := n.element.Logical; l.Kind == format.Decimal {
		return fmt.Sprintf("a decimal of precision %d and scale %d", l.Precision, l.Scale)
	}
	return fmt.Sprintf("the logical type %d on the physical type %d", n.element.Logical.Kind, n.element.Type)
}

// ownType returns the narrowest Iceberg type for a column. It returns nil if there is none, or if the column's logical
// type cannot have its physical one.
func ownType(el *format.Element) iceberg.Type {
	types, l, physical := iceberg.PrimitiveTypes, el.Logical, el.Type
	when := func(valid bool, t iceberg.Type) iceberg.Type {
		if !valid {
			return nil
		}
		return t
	}
	knownUnit := l.Unit >= format.Millis && l.Unit <= format.Nanos
	switch l.Kind {
	case format.String, format.Enum, format.JSON:
		return when(physical == format.ByteArray, types.String)
	case format.UUID:
		return when(physical == format.FixedLenByteArray && el.Length == 16, types.UUID)
	case format.Float16:
		return when(physical == format.FixedLenByteArray && el.Length == 2, types.Float32)
	case format.Date:
		return when(physical == format.Int32, types.Date)
	case format.Time:
		return when(knownUnit && isInteger(physical), types.Time)
	case format.Timestamp:
		return when(knownUnit && physical == format.Int64, timestampType(l))
	case format.Decimal:
		if l.Precision > maxPrecision && physical >= format.ByteArray {
			break // The bytes stand, and Storage tells what they mean.
		}
		if l.Precision < 1 || l.Precision > maxPrecision || l.Scale < 0 || l.Scale > l.Precision {
			return nil
		}
		return when(isInteger(physical) || physical >= format.ByteArray, iceberg.DecimalTypeOf(int(l.Precision), int(l.Scale)))
	default:
	}
	switch {
	case wideUnsigned(el) && physical == format.Int32:
		return types.Int64
	case wideUnsigned(el):
		return iceberg.DecimalTypeOf(20, 0)
	case physical == format.FixedLenByteArray:
		return iceberg.FixedTypeOf(int(el.Length))
	}
	// INT96 is read as microseconds, since nanoseconds would not reach the year 9999, which such files often hold.
	return [...]iceberg.Type{
		format.Boolean: types.Bool, format.Int32: types.Int32, format.Int64: types.Int64, format.Int96: types.Timestamp,
		format.Float: types.Float32, format.Double: types.Float64, format.ByteArray: types.Binary,
	}[physical]
}

func isInteger(t format.Type) bool { return t == format.Int32 || t == format.Int64 }

// wideUnsigned reports whether a column has unsigned numbers that its physical type, taken as signed, cannot hold.
func wideUnsigned(el *format.Element) bool {
	return el.Logical.Unsigned && el.Logical.Bits >= 32 && isInteger(el.Type)
}

func timestampType(l format.Logical) iceberg.Type {
	types := iceberg.PrimitiveTypes
	switch nanos := l.Unit == format.Nanos; {
	case nanos && l.UTC:
		return types.TimestampTzNs
	case nanos:
		return types.TimestampNs
	case l.UTC:
		return types.TimestampTz
	default:
		return types.Timestamp
	}
}
