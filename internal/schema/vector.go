package schema

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
)

// Iceberg has no list of a fixed length. A vector is a list<float> whose comment is "vector(N)", or starts with that
// and ": ". The comment belongs to the field, so the length follows it through renames, older schemas and splits, and
// other engines show it.

// MaxVectorLength is the largest N of vector(N).
const MaxVectorLength = 1 << 20

// AsVector returns f with the type vector(length).
func AsVector(f iceberg.NestedField, length int) iceberg.NestedField {
	mark := vectorName(length)
	if comment := Comment(f); comment != "" {
		mark += ": " + comment
	}
	if f.Doc = mark; !holdsFloats(f.Type) {
		f.Type = &iceberg.ListType{Element: iceberg.PrimitiveTypes.Float32}
	}
	return f
}

func vectorName(length int) string { return fmt.Sprintf("vector(%d)", length) }

func holdsFloats(t iceberg.Type) bool {
	list, ok := t.(*iceberg.ListType)
	return ok && KindOf(list.Element) == Float
}

// VectorLength returns the N of a field whose type is vector(N), or 0.
func VectorLength(f iceberg.NestedField) int {
	if !holdsFloats(f.Type) {
		return 0
	}
	mark, _, _ := strings.Cut(f.Doc, ": ")
	length, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(mark, "vector("), ")"))
	if length < 1 || length > MaxVectorLength || mark != vectorName(length) {
		return 0
	}
	return length
}

// Comment returns a field's comment without the mark of a vector.
func Comment(f iceberg.NestedField) string {
	if VectorLength(f) == 0 {
		return f.Doc
	}
	_, comment, _ := strings.Cut(f.Doc, ": ")
	return comment
}

// FieldTypeName is TypeName of a field's type, or "vector(N)".
func FieldTypeName(f iceberg.NestedField) string {
	if length := VectorLength(f); length > 0 {
		return vectorName(length)
	}
	return TypeName(f.Type)
}
