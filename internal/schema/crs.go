package schema

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
)

// WithCRS adds to a field's metadata the coordinate reference system (CRS) of a Parquet column, if that is a geometry or
// geography. It leaves out the default, since writers that do not know the CRS of their data state none either.
func WithCRS(m arrow.Metadata, stored iceberg.Type) arrow.Metadata {
	if t, ok := stored.(spatialType); ok && t.CRS() != iceberg.DefaultGeoCRS {
		return withGeoArrow(m, t)
	}
	return m
}

// StandsAlone reports whether t is a geometry or geography whose CRS does not refer to a property of its file or table.
func StandsAlone(t iceberg.Type) bool {
	spatial, ok := t.(spatialType)
	return ok && !strings.HasPrefix(spatial.CRS(), "projjson:")
}

// CheckCRS refuses a GeoArrow input whose CRS differs from that of the table's column, since its coordinates would then
// mean other places. One system has many names, so only systems that have an EPSG code are compared.
func CheckCRS(input arrow.Field, column iceberg.Type) error {
	t, spatial := column.(spatialType)
	if !spatial {
		return nil
	}
	text, _ := input.Metadata.GetValue(extensionMetadataKey)
	if extension, ok := input.Type.(arrow.ExtensionType); ok {
		text = extension.Serialize()
	}
	var described geoArrow
	_ = json.Unmarshal([]byte(text), &described) // Malformed metadata states no CRS.
	if from, to := epsgCode(described.CRS), epsgCode(t.CRS()); from != 0 && to != 0 && from != to {
		return errs.Invalid("its coordinates are in EPSG:%d, but the table's column is in %s: convert them, "+
			"or load them into a column of the type geometry('srid:%[1]d')", from, t.CRS())
	}
	return nil
}

// epsgCode returns the code of a CRS that is a name or PROJJSON, as an object or as text. It returns 0 if there is none.
func epsgCode(crs any) (code int) {
	name, _ := crs.(string)
	_ = json.Unmarshal([]byte(name), &crs) // A name is not JSON, and leaves crs as it is.
	if id, ok := crsID(crs); ok {
		name = id
	}
	if strings.EqualFold(name, iceberg.DefaultGeoCRS) {
		return 4326 // WKB has the longitude first under either name.
	}
	if authority, number, _ := strings.Cut(strings.ToLower(name), ":"); authority == "epsg" || authority == "srid" {
		code, _ = strconv.Atoi(number)
	}
	return code
}

// crsID returns the authority and code of a PROJJSON object as a name.
func crsID(crs any) (name string, ok bool) {
	object, _ := crs.(map[string]any)
	id, ok := object["id"].(map[string]any)
	return fmt.Sprintf("%v:%v", id["authority"], id["code"]), ok
}
