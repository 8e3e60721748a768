package schema

import (
	"encoding/json"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema/syntax"
)

// Variant, geometry, geography and unknown are the opaque types. Their values have no order and no fields that a schema
// names, so their Kind is Other. In a canonical batch a variant is a struct of the two byte strings of its encoding, and
// the other three are binary: well-known binary (WKB), or nothing but nulls.

// VariantFields are the two byte strings of a variant that is not shredded. Files give them no ids.
var VariantFields = []iceberg.NestedField{
	{ID: NoID, Name: "metadata", Type: iceberg.PrimitiveTypes.Binary, Required: true},
	{ID: NoID, Name: "value", Type: iceberg.PrimitiveTypes.Binary, Required: true},
}

// NoID stands for the id of a field that has none.
const NoID = -1

// ArrowVariant is the canonical Arrow form of a variant.
var ArrowVariant = arrow.StructOf(
	arrow.Field{Name: VariantFields[0].Name, Type: arrow.BinaryTypes.Binary},
	arrow.Field{Name: VariantFields[1].Name, Type: arrow.BinaryTypes.Binary},
)

// IsVariant reports whether t is variant.
func IsVariant(t iceberg.Type) bool { return t == iceberg.VariantType{} }

// IsUnknown reports whether t is unknown, whose only value is null and which no data file stores.
func IsUnknown(t iceberg.Type) bool { return t == iceberg.UnknownType{} }

// IsSpatial reports whether t is a geometry or a geography.
func IsSpatial(t iceberg.Type) bool {
	_, ok := t.(spatialType)
	return ok
}

type spatialType interface{ CRS() string }

// IsOpaque reports whether t is variant, unknown, a geometry or a geography.
func IsOpaque(t iceberg.Type) bool { return IsVariant(t) || IsUnknown(t) || IsSpatial(t) }

// Spatial returns a geometry or, if it has an algorithm for its edges, a geography. An empty crs is the default one.
func Spatial(crs, algorithm string) (iceberg.Type, error) {
	if crs == "" {
		crs = iceberg.DefaultGeoCRS
	}
	if algorithm == "" {
		return iceberg.GeometryTypeOf(crs)
	}
	t, err := iceberg.GeographyTypeOf(crs, algorithm)
	if err != nil {
		return nil, errs.Invalid("%s is no algorithm for edges; use spherical, vincenty, thomas, andoyer or karney", syntax.Excerpt(algorithm))
	}
	return t, nil
}

// parseSpatial reads what may follow the word geometry, ('CRS'), or geography, ('CRS', 'ALGORITHM').
func parseSpatial(s *syntax.Scanner, word syntax.Token, geography bool) iceberg.Type {
	text := func(what string) string {
		if s.Token.Kind != syntax.String {
			s.Unexpected(what + " in single quotes")
		}
		return s.Take().Text
	}
	var crs, algorithm string
	if geography {
		algorithm = iceberg.GeographyType{}.Algorithm()
	}
	if s.Accept("(") {
		if crs = text("a coordinate reference system"); geography && s.Accept(",") {
			if algorithm = text("an algorithm"); algorithm == "" {
				s.Fail(word.Pos, "a geography needs an algorithm for its edges, such as 'spherical'")
			}
		}
		s.Expect(")")
	}
	t, err := Spatial(crs, algorithm)
	if err != nil {
		s.Fail(word.Pos, "%w", err)
	}
	return t
}

// spatialName writes a geometry or a geography as parseSpatial reads it.
func spatialName(t spatialType) string {
	g, geography := t.(iceberg.GeographyType)
	switch {
	case t == iceberg.GeometryType{}, t == iceberg.GeographyType{}:
		return fmt.Sprint(t)
	case geography:
		return "geography(" + syntax.QuoteText(t.CRS()) + ", " + syntax.QuoteText(g.Algorithm()) + ")"
	}
	return "geometry(" + syntax.QuoteText(t.CRS()) + ")"
}

// geoArrowName is the name of GeoArrow's extension type for WKB.
const geoArrowName = "geoarrow.wkb"

// geoArrow is the metadata of a GeoArrow type. Its CRS is a string or a PROJJSON object.
type geoArrow struct {
	CRS   any    `json:"crs,omitempty"`
	Edges string `json:"edges,omitempty"`
}

// withGeoArrow returns a field's metadata with the keys that make it a GeoArrow column of a type.
func withGeoArrow(m arrow.Metadata, t spatialType) arrow.Metadata {
	described := geoArrow{CRS: t.CRS()}
	if g, ok := t.(iceberg.GeographyType); ok {
		described.Edges = g.Algorithm()
	}
	text, _ := json.Marshal(described) // It has only strings.
	all := m.ToMap()
	all[extensionNameKey], all[extensionMetadataKey] = geoArrowName, string(text)
	return arrow.MetadataFrom(all)
}

// fromGeoArrow returns the type of a GeoArrow column of WKB, given its metadata.
func fromGeoArrow(metadata string) (iceberg.Type, error) {
	var described geoArrow
	if err := json.Unmarshal([]byte(metadata), &described); err != nil && metadata != "" {
		return nil, errs.Invalid("its GeoArrow metadata is malformed: %w", err)
	}
	crs, named := described.CRS.(string)
	if !named && described.CRS != nil {
		if crs, named = crsID(described.CRS); !named {
			return nil, errs.Unsupported("its coordinate reference system has no authority and code, by which an Iceberg type could name it")
		}
	}
	if described.Edges == "planar" {
		described.Edges = ""
	}
	return Spatial(crs, described.Edges)
}
