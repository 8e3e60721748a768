package addfiles_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/props"
)

// plainFile writes a row without field ids. It has the columns a, b, c and l, a list of structs, as far as they are named.
func plainFile(t *testing.T, row string) string {
	long := arrow.PrimitiveTypes.Int64
	named := func(all ...arrow.Field) (fields []arrow.Field) {
		for _, f := range all {
			if f.Nullable = true; strings.Contains(row, `"`+f.Name+`"`) {
				fields = append(fields, f)
			}
		}
		return fields
	}
	list := arrow.ListOf(arrow.StructOf(named(arrow.Field{Name: "x", Type: long}, arrow.Field{Name: "y", Type: long})...))
	columns := arrow.NewSchema(named(arrow.Field{Name: "a", Type: long}, arrow.Field{Name: "b", Type: long}, arrow.Field{Name: "c", Type: long}, arrow.Field{Name: "l", Type: list}), nil)
	rows, err := array.TableFromJSON(memory.DefaultAllocator, columns, []string{"[" + row + "]"})
	require.NoError(t, err)
	var out bytes.Buffer
	require.NoError(t, pqarrow.WriteTable(rows, &out, 10, nil, pqarrow.DefaultWriterProps()))
	path := filepath.Join(t.TempDir(), "f.parquet")
	require.NoError(t, os.WriteFile(path, out.Bytes(), 0o600))
	return path
}

func TestAddingFilesNeverChangesTheRowsOfEarlierOnes(t *testing.T) {
	ctx := t.Context()
	cat, err := nilas.Open(ctx, nilas.Options{Warehouse: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cat.Close()) })
	table, _, err := cat.CreateTable(ctx, "t", nilas.CreateOptions{Definition: nilas.Definition{Schema: "a long, b long, c long, l list<struct<x long, y long>>"}})
	require.NoError(t, err)
	add := func(row string) error {
		_, err := table.AddFiles(ctx, []string{plainFile(t, row)}, nilas.AddFilesOptions{})
		return err
	}
	require.NoError(t, add(`{"a": 1, "b": 1, "l": [{"x": 1, "y": 1}]}`))
	// Another engine adopted the file when the table had neither b, c nor y.
	_, err = table.Alter(ctx, nilas.AlterOptions{Set: map[string]string{props.NameMappingKey: `[{"names": ["a"], "field-id": 1},
		{"names": ["l"], "field-id": 4, "fields": [{"names": ["element"], "field-id": 5, "fields": [{"names": ["x"], "field-id": 6}]}]}]`}})
	require.NoError(t, err)

	require.NoError(t, add(`{"a": 2, "l": [{"x": 2}]}`))
	require.NoError(t, add(`{"a": 3, "c": 3}`))
	require.ErrorContains(t, add(`{"a": 4, "b": 4}`), `would then show its column "b"`)
	require.ErrorContains(t, add(`{"a": 5, "l": [{"y": 5}]}`), `would then show its column "l.element.y"`)

	scan, err := cat.Scan(ctx, "t", nilas.ScanOptions{})
	require.NoError(t, err)
	var rows bytes.Buffer
	for batch, err := range scan.Batches(ctx) {
		require.NoError(t, err)
		require.NoError(t, array.RecordToJSON(batch, &rows))
	}
	assert.ElementsMatch(t, []string{
		`{"a":1,"b":null,"c":null,"l":[{"x":1,"y":null}]}`, `{"a":2,"b":null,"c":null,"l":[{"x":2,"y":null}]}`, `{"a":3,"b":null,"c":3,"l":null}`,
	}, strings.Fields(rows.String()))
}
