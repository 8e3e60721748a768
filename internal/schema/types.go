package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/schema/syntax"
)

const maxPrecision = 38

// plainTypes holds the types without parameters, by their Iceberg names and by SQL's.
var plainTypes = map[string]iceberg.Type{
	"boolean": iceberg.BooleanType{}, "bool": iceberg.BooleanType{},
	"int": iceberg.Int32Type{}, "integer": iceberg.Int32Type{},
	"long": iceberg.Int64Type{}, "bigint": iceberg.Int64Type{},
	"float": iceberg.Float32Type{}, "double": iceberg.Float64Type{},
	"date": iceberg.DateType{}, "time": iceberg.TimeType{},
	"timestamp": iceberg.TimestampType{}, "timestamptz": iceberg.TimestampTzType{},
	"timestamp_ns": iceberg.TimestampNsType{}, "timestamptz_ns": iceberg.TimestampTzNsType{},
	"string": iceberg.StringType{}, "uuid": iceberg.UUIDType{}, "binary": iceberg.BinaryType{},
	"variant": iceberg.VariantType{}, "unknown": iceberg.UnknownType{},
}

// ParseSchema reads a list of columns such as "id long not null, tags list<string>".
func ParseSchema(text string) (*iceberg.Schema, error) {
	s := syntax.NewScanner("schema", text)
	fields := parseFields(s)
	if err := s.Finish(`"," or the end`); err != nil {
		return nil, err
	}
	return New(fields)
}

// ParseColumn reads one column that may lie inside another, such as "address.zip string". The field has no ids.
func ParseColumn(text string) (path []string, field iceberg.NestedField, err error) {
	s := syntax.NewScanner("column", text)
	path = s.Path()
	field = parseField(s, path[len(path)-1])
	return path, field, s.Finish("the end")
}

func parseFields(s *syntax.Scanner) []iceberg.NestedField {
	var fields []iceberg.NestedField
	seen := map[string]bool{}
	for more := true; more; more = s.Accept(",") {
		pos := s.Token.Pos
		name := s.Name()
		if seen[name] {
			s.Fail(pos, "two columns are named %s", syntax.Excerpt(name))
		}
		if len(fields) == MaxColumns {
			s.Fail(pos, "more than %d columns", MaxColumns)
		}
		seen[name] = true
		fields = append(fields, parseField(s, name))
	}
	return fields
}

func parseField(s *syntax.Scanner, name string) iceberg.NestedField {
	s.Accept(":")
	f := iceberg.NestedField{Name: name}
	length := 0
	if s.Accept("vector") {
		s.Expect("(")
		length = s.Int("a length", 1, MaxVectorLength)
		s.Expect(")")
		f.Required = parseNulls(s)
	} else {
		f.Type, f.Required = parseTypeAndNulls(s)
	}
	if s.Accept("comment") {
		if s.Token.Kind != syntax.String {
			s.Unexpected("a comment in single quotes")
		}
		f.Doc = s.Take().Text
	}
	if length > 0 {
		return AsVector(f, length)
	}
	return f
}

func parseTypeAndNulls(s *syntax.Scanner) (t iceberg.Type, required bool) {
	return parseType(s), parseNulls(s)
}

func parseNulls(s *syntax.Scanner) (required bool) {
	if required = s.Accept("not"); required {
		s.Expect("null")
	}
	return required
}

func parseType(s *syntax.Scanner) iceberg.Type {
	if s.Token.Kind != syntax.Word {
		s.Unexpected("a type")
		return nil
	}
	word := s.Take()
	name := strings.ToLower(word.Text)
	switch name {
	case "decimal":
		s.Expect("(")
		precision, scale := s.Int("a precision", 1, maxPrecision), 0
		if s.Accept(",") {
			scale = s.Int("a scale", 0, precision)
		}
		s.Expect(")")
		return iceberg.DecimalTypeOf(precision, scale)
	case "fixed":
		closing := "]"
		if !s.Accept("[") {
			s.Expect("(")
			closing = ")"
		}
		length := s.Int("a length", 1, math.MaxInt32)
		s.Expect(closing)
		return iceberg.FixedTypeOf(length)
	case "list", "array", "map", "struct":
		return parseNested(s, name)
	case "vector":
		s.Fail(word.Pos, "a vector needs a name to keep its length under: use struct<v vector(N)> or list<float> here")
	case "geometry", "geography":
		return parseSpatial(s, word, name == "geography")
	}
	t, ok := plainTypes[name]
	if !ok {
		s.Fail(word.Pos, "%s is not a type; use boolean, int, long, float, double, decimal(P,S), date, time, timestamp, "+
			"timestamptz, timestamp_ns, timestamptz_ns, string, uuid, fixed[N], binary, variant, geometry, geography, vector(N), "+
			"list<T>, map<K,V> or struct<name T>",
			syntax.Excerpt(word.Text))
	}
	return t
}

func parseNested(s *syntax.Scanner, name string) iceberg.Type {
	s.Enter()
	defer s.Leave()
	s.Expect("<")
	defer s.Expect(">")
	switch name {
	case "struct":
		return &iceberg.StructType{FieldList: parseFields(s)}
	case "map":
		m := &iceberg.MapType{KeyType: parseType(s)}
		s.Expect(",")
		m.ValueType, m.ValueRequired = parseTypeAndNulls(s)
		return m
	}
	l := &iceberg.ListType{}
	l.Element, l.ElementRequired = parseTypeAndNulls(s)
	return l
}

// FormatSchema writes a schema as ParseSchema reads it, without its comments.
func FormatSchema(sc *iceberg.Schema) string { return formatFields(sc.Fields()) }

// TypeName writes a type as ParseSchema reads it.
func TypeName(t iceberg.Type) string {
	switch t := t.(type) {
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	case spatialType:
		return spatialName(t)
	case *iceberg.StructType:
		return "struct<" + formatFields(t.FieldList) + ">"
	case *iceberg.ListType:
		return "list<" + formatTypeAndNulls(t.ElementField()) + ">"
	case *iceberg.MapType:
		return "map<" + TypeName(t.KeyType) + ", " + formatTypeAndNulls(t.ValueField()) + ">"
	}
	return fmt.Sprint(t)
}

func formatFields(fields []iceberg.NestedField) string {
	parts := make([]string, len(fields))
	for i, f := range fields {
		parts[i] = syntax.Quote(f.Name) + " " + formatTypeAndNulls(f)
	}
	return strings.Join(parts, ", ")
}

func formatTypeAndNulls(f iceberg.NestedField) string {
	if f.Required {
		return FieldTypeName(f) + " not null"
	}
	return FieldTypeName(f)
}

// Widens reports whether a column of one type may be promoted to another in every format version: int to long, float
// to double, or a decimal to more digits at the same scale.
func Widens(from, to iceberg.Type) bool {
	if narrow, ok := from.(iceberg.DecimalType); ok {
		wide, ok := to.(iceberg.DecimalType)
		return ok && wide.Scale() == narrow.Scale() && wide.Precision() > narrow.Precision()
	}
	return (KindOf(from) == Int && KindOf(to) == Long) || (KindOf(from) == Float && KindOf(to) == Double)
}

// Promote returns a field with a type that its own Widens to. Its defaults keep their values: the float 0.1 is not
// the double 0.1.
func Promote(f iceberg.NestedField, to iceberg.Type) iceberg.NestedField {
	for _, value := range []*any{&f.InitialDefault, &f.WriteDefault} {
		n, err := strconv.ParseFloat(fmt.Sprint(*value), 32)
		if _, text := (*value).(string); text || err != nil || KindOf(f.Type) != Float {
			continue
		}
		// Java refuses a floating-point default that is written as an integer.
		if *value = n; n == math.Trunc(n) {
			*value = json.Number(strconv.FormatFloat(n, 'f', 1, 64))
		}
	}
	f.Type = to
	return f
}
