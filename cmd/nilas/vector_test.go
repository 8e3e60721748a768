package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// typedFile writes a column "v" of JSON values as an Arrow or Parquet file.
func (c *cli) typedFile(name string, t arrow.DataType, values ...string) string {
	sc := arrow.NewSchema([]arrow.Field{{Name: "v", Type: t, Nullable: true}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, sc, strings.NewReader(`[{"v":`+strings.Join(values, `},{"v":`)+`}]`))
	require.NoError(c.t, err)
	var out bytes.Buffer
	var w interface {
		Write(arrow.RecordBatch) error
		Close() error
	} = ipc.NewWriter(&out, ipc.WithSchema(sc))
	if filepath.Ext(name) == ".parquet" {
		w, err = pqarrow.NewFileWriter(sc, &out, nil, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
		require.NoError(c.t, err)
	}
	require.NoError(c.t, w.Write(batch))
	require.NoError(c.t, w.Close())
	return c.file(name, out.String())
}

// arrowOutput returns the type of a scan's first column, and its values as JSON.
func (c *cli) arrowOutput(args ...string) (arrow.DataType, string) {
	reader, err := ipc.NewReader(strings.NewReader(c.ok(append([]string{"scan", "--output-format", "arrow"}, args...)...)))
	require.NoError(c.t, err)
	var values []any
	for reader.Next() {
		column := reader.RecordBatch().Column(0)
		require.NoError(c.t, array.ValidateFull(column))
		for i := range column.Len() {
			values = append(values, column.GetOneForMarshal(i))
		}
	}
	require.NoError(c.t, reader.Err())
	text, err := json.Marshal(values)
	require.NoError(c.t, err)
	return reader.Schema().Field(0).Type, string(text)
}

func TestAVectorsLengthIsCheckedInEveryFormat(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "old vector(2) comment 'from a model'")
	c.ok("alter", "t", "--rename-column", "old=v")
	floats := arrow.PrimitiveTypes.Float32
	inputs := func(second string, fixed int32) []string {
		return []string{
			c.file("in.jsonl", `{"v":null}`+"\n"+`{"v":`+second+"}\n"),
			c.file("in.csv", "v\nnull\n\""+second+"\"\n"),
			c.typedFile("list.parquet", arrow.ListOf(floats), "null", second),
			c.typedFile("list.arrows", arrow.ListOf(floats), "null", second),
			c.typedFile("large.arrows", arrow.LargeListOf(floats), "null", second),
			c.typedFile("doubles.arrows", arrow.ListOf(arrow.PrimitiveTypes.Float64), "null", second),
			c.typedFile("fixed.arrows", arrow.FixedSizeListOf(fixed, floats), "null", second),
		}
	}
	for _, input := range inputs("[1,2,3]", 3) {
		assert.Contains(t, c.fails(1, "ingest", "t", input), "it has 3 values, but the column is a vector(2)", input)
	}
	assert.Contains(t, c.fails(1, "ingest", "t", c.file("empty.jsonl", `{"v":[]}`)), "it has 0 values")
	for _, input := range inputs("[1,2.5]", 2) {
		c.ok("ingest", "t", input)
	}
	c.ok("compact", "t", "--rewrite-all")
	kind, values := c.arrowOutput("t")
	assert.EqualValues(t, 2, kind.(*arrow.FixedSizeListType).Len())
	assert.Equal(t, "["+strings.Repeat("null,[1,2.5],", 6)+"null,[1,2.5]]", values)

	c.ok("alter", "t", "--widen", "v list<float>")
	c.ok("ingest", "t", c.file("longer.jsonl", `{"v":[1,2,3]}`))
	kind, _ = c.arrowOutput("t")
	assert.Equal(t, arrow.LIST, kind.ID())
	assert.Contains(t, c.fails(1, "alter", "t", "--widen", "v vector(3)"), "Nilas widens only")
}

func TestFixedSizeListsOfFloatsBecomeVectors(t *testing.T) {
	c := newCLI(t)
	two, three := arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), arrow.FixedSizeListOf(3, arrow.PrimitiveTypes.Float32)
	for i, name := range []string{"a.arrows", "a.parquet"} {
		table := fmt.Sprint("t", i)
		c.ok("ingest", table, c.typedFile(name, two, "[1,2]"))
		assert.Contains(t, c.fails(1, "ingest", table, c.typedFile(name, three, "[1,2,3]")), "vector(2)")
		c.ok("ingest", table, c.typedFile(name, two, "[3,4]"), "--schema", "v vector(2)")
	}
	c.ok("ingest", "ragged", c.typedFile("two.arrows", two, "[1,2]"), c.typedFile("three.arrows", three, "[1,2,3]"))
	kind, values := c.arrowOutput("ragged")
	assert.Equal(t, arrow.LIST, kind.ID())
	assert.Contains(t, values, "[1,2,3]")
}

func TestVectorsInsideOtherTypes(t *testing.T) {
	c := newCLI(t)
	assert.Contains(t, c.fails(1, "create", "t", "--schema", "v list<vector(2)>"), "struct<v vector(N)>")
	assert.Contains(t, c.fails(1, "create", "t", "--schema", "v vector(0)"), "a length")
	rows := []string{`{"a":[{"e":[1,2]},null,{"e":[3,null]}],"m":null}`, `null`, `{"a":[],"m":{"k":{"e":null},"l":{"e":[5,6]}}}`}
	c.ok("ingest", "t", c.file("in.jsonl", `{"v":`+strings.Join(rows, "}\n{\"v\":")+"}"),
		"--schema", "v struct<a list<struct<e vector(2) not null>>, m map<string, struct<e vector(2)>>>")
	kind, values := c.arrowOutput("t")
	assert.Equal(t, 2, strings.Count(kind.String(), "fixed_size_list"))
	assert.Equal(t, `[`+rows[0]+`,null,{"a":[],"m":[{"key":"k","value":{"e":null}},{"key":"l","value":{"e":[5,6]}}]}]`, values)
}

func TestAnotherWritersShortVectorSurvives(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "v vector(2)")
	c.ok("add-files", "t", c.typedFile("short.parquet", arrow.ListOf(arrow.PrimitiveTypes.Float32), "[1,2]", "[3]"))
	c.ok("compact", "t", "--rewrite-all")
	assert.Equal(t, "{\"v\":[1.0,2.0]}\n{\"v\":[3.0]}\n", c.ok("scan", "t", "--json"))
	assert.Contains(t, c.fails(1, "scan", "t", "--output-format", "arrow"), "another writer gave a row 1 values")
}

func TestArrowColumnsOfOnlyNulls(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "v vector(1)")
	c.ok("ingest", "t", c.typedFile("null.arrows", arrow.Null, "null"), c.typedFile("inner.arrows", arrow.ListOf(arrow.Null), "[null]"))
	assert.Equal(t, "{\"v\":null}\n{\"v\":[null]}\n", c.ok("scan", "t", "--json"))
}
