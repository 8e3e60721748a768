package catalog

import (
	"encoding/json"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// recommitted registers metadata, commits to it twice, and returns the fields of what was written.
func recommitted(t *testing.T, fields string) (written map[string]json.RawMessage) {
	c := open(t, Config{Warehouse: t.TempDir()})
	host := create(t, c, "host")
	file := host.MetadataPath("foreign.metadata.json")
	text := `{"format-version": 1, "location": "` + t.TempDir() + `", "last-updated-ms": 1, "last-column-id": 1,
		"schema": {"type": "struct", "fields": [{"id": 1, "name": "a", "type": "int", "required": false}]},` + fields + `}`
	require.NoError(t, store.WriteAll(t.Context(), host.Store, file, []byte(text)))
	tbl, err := c.Register(t.Context(), "t", file)
	require.NoError(t, err)
	commit(t, tbl, set("note", `"properties":null`))
	tbl, err = c.Load(t.Context(), "t")
	require.NoError(t, err)
	tbl = commit(t, tbl, set("k", "v"))
	data, err := store.ReadAll(t.Context(), tbl.Store, tbl.MetadataFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &written))
	assert.JSONEq(t, `{"k": "v", "note": "\"properties\":null"}`, string(written["properties"]))
	return written
}

func TestStatisticsWithoutPropertiesGetNoNull(t *testing.T) {
	const file = `{"snapshot-id": 7, "statistics-path": "s", "file-size-in-bytes": 9, "file-footer-size-in-bytes": 8,
		"blob-metadata": [{"type": "some", "snapshot-id": 7, "sequence-number": 0, "fields": [1]`
	written := recommitted(t, `"partition-spec": [], "statistics": [`+file+`}]}]`)
	assert.JSONEq(t, `[`+file+`, "properties": {}}]}]`, string(written["statistics"]))
}

func TestTheOldestMetadataKeepsItsForm(t *testing.T) {
	for _, spec := range []string{`[]`, `[{"source-id": 1, "field-id": 1000, "name": "a", "transform": "identity"}]`} {
		written := recommitted(t, `"partition-spec": `+spec)
		assert.JSONEq(t, spec, string(written["partition-spec"]))
		assert.NotContains(t, written, "table-uuid")
	}
}

func TestARelativeDirectoryLiesBelowTheTable(t *testing.T) {
	tbl := create(t, open(t, Config{Warehouse: t.TempDir()}), "t")
	tbl = commit(t, commit(t, tbl, set("write.metadata.path", "meta")), set("write.data.path", "rows"))
	assert.Equal(t, tbl.Metadata.Location()+"/meta/f", tbl.MetadataPath("f"))
	assert.Contains(t, tbl.MetadataFile, tbl.Metadata.Location()+"/meta/")
	assert.False(t, tbl.Owner()("rows/f"), "that is below the working directory")
}

func TestASortKeyOfSeveralColumnsIsNotTakenForItsFirst(t *testing.T) {
	var order table.SortOrder
	require.NoError(t, json.Unmarshal([]byte(`{"order-id": 1, "fields": [
		{"source-ids": [1, 2], "transform": "bucket[4]", "direction": "asc", "null-order": "nulls-first"}]}`), &order))
	_, err := schema.Transformer(Order(order).Fields[0].Transform, iceberg.PrimitiveTypes.Int32)
	assert.EqualError(t, err, "the transform multi-argument bucket[4] is not supported")
}
