package catalog

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/store"
)

func TestLargeDefaultsSurviveACommit(t *testing.T) {
	const least, odd = json.Number("-9223372036854775808"), json.Number("9007199254740993")
	c := open(t, Config{Warehouse: t.TempDir()})
	inner := iceberg.NestedField{ID: 3, Name: "b", Type: iceberg.PrimitiveTypes.Int64, WriteDefault: odd}
	_, err := c.Create(t.Context(), "t", Definition{FormatVersion: 3, Schema: iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "a", Type: iceberg.PrimitiveTypes.Int64, InitialDefault: least},
		iceberg.NestedField{ID: 2, Name: "s", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{inner}}})})
	require.NoError(t, err)
	for range 2 {
		tbl, err := c.Load(t.Context(), "t")
		require.NoError(t, err)
		b, _ := tbl.Schema().FindFieldByName("s.b")
		assert.Equal(t, []any{least, odd}, []any{tbl.Schema().Field(0).InitialDefault, b.WriteDefault})
		commit(t, tbl, set("k", "v"))
	}
}

func TestTableWithAnUnsignedSnapshotIDIsReadOnly(t *testing.T) {
	c := open(t, Config{Warehouse: t.TempDir()})
	tbl := create(t, c, "t")
	tbl = commit(t, tbl, addSnapshot(tbl, 1234567890123456789))
	text, err := store.ReadAll(t.Context(), tbl.Store, tbl.MetadataFile)
	require.NoError(t, err)
	file := tbl.MetadataPath("unsigned.metadata.json")
	require.NoError(t, store.WriteAll(t.Context(), tbl.Store, file, []byte(strings.ReplaceAll(string(text), "1234567890123456789", "9876543210123456789"))))
	tbl, err = c.Register(t.Context(), "u", file)
	require.NoError(t, err)
	assert.Equal(t, "list.avro", tbl.Metadata.CurrentSnapshot().ManifestList)
	require.ErrorIs(t, tbl.Writable(), errors.ErrUnsupported)
}
