package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/schema"
)

// restoreDefaults puts the exact digits of large defaults back into parsed metadata. iceberg-go reads every number
// as a float64, so a reader would get another value, and the next commit would store that.
func restoreDefaults(metadata table.Metadata, data []byte) error {
	if !bytes.Contains(data, []byte(`-default"`)) {
		return nil
	}
	var raw struct{ Schemas []any }
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&raw); err != nil {
		return err
	}
	// The accessors return copies, so the schemas themselves are reached through the struct.
	var schemas []*iceberg.Schema
	if list := reflect.ValueOf(metadata).Elem().FieldByName("SchemaList"); list.IsValid() {
		schemas, _ = list.Interface().([]*iceberg.Schema)
	}
	for i, tree := range raw.Schemas {
		large := map[string]map[string]any{}
		if findLargeDefaults(tree, large); len(large) == 0 {
			continue
		}
		if len(schemas) < len(raw.Schemas) {
			return errors.New("a column's default is too large to be read exactly")
		}
		sc := schemas[i]
		exact := iceberg.NewSchemaWithIdentifiers(sc.ID, sc.IdentifierFieldIDs, withDefaults(sc.Fields(), large)...)
		reflect.ValueOf(sc).Elem().Set(reflect.ValueOf(exact).Elem())
	}
	return nil
}

// findLargeDefaults gathers by id the fields whose defaults hold an integer that a float64 may round.
func findLargeDefaults(node any, fields map[string]map[string]any) (large bool) {
	switch node := node.(type) {
	case json.Number:
		n, err := node.Int64()
		return err == nil && (n >= 1<<53 || n <= -1<<53)
	case []any:
		for _, item := range node {
			large = findLargeDefaults(item, fields) || large
		}
	case map[string]any:
		for key, value := range node {
			found := findLargeDefaults(value, fields)
			if id, ok := node["id"].(json.Number); ok && found && (key == "initial-default" || key == "write-default") {
				fields[id.String()] = node
			}
			large = large || found
		}
	}
	return large
}

func withDefaults(fields []iceberg.NestedField, exact map[string]map[string]any) []iceberg.NestedField {
	out := make([]iceberg.NestedField, len(fields))
	for i, f := range fields {
		if node := exact[strconv.Itoa(f.ID)]; node != nil {
			f.InitialDefault, f.WriteDefault = node["initial-default"], node["write-default"]
		}
		if children := schema.Children(f.Type); len(children) > 0 {
			f.Type = schema.WithChildren(f.Type, withDefaults(children, exact))
		}
		out[i] = f
	}
	return out
}

// unsignedIDs is metadata whose snapshot ids did not fit a long and were wrapped around. Writing it back would
// change them, so it is read-only.
type unsignedIDs struct{ table.Metadata }

var longSnapshotID = regexp.MustCompile(`(snapshot-id"\s*:\s*)(\d{19,20})\b`)

func wrapSnapshotIDs(data []byte) []byte {
	return longSnapshotID.ReplaceAllFunc(data, func(match []byte) []byte {
		parts := longSnapshotID.FindSubmatch(match)
		id, err := strconv.ParseUint(string(parts[2]), 10, 64)
		if err != nil {
			return match
		}
		return strconv.AppendInt(bytes.Clone(parts[1]), int64(id), 10)
	})
}
