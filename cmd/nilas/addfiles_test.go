package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func optional(name string, t arrow.DataType, id ...string) arrow.Field {
	field := arrow.Field{Name: name, Type: t, Nullable: true}
	if len(id) > 0 {
		field.Metadata = arrow.NewMetadata([]string{"PARQUET:field_id"}, id)
	}
	return field
}

var (
	idField   = optional("id", arrow.PrimitiveTypes.Int64)
	nameField = optional("name", arrow.BinaryTypes.String)
)

// foreignParquet writes rows, given as JSON, with arrow-go and in row groups of two rows.
func (c *cli) foreignParquet(name, rows string, fields []arrow.Field, options ...parquet.WriterProperty) string {
	c.t.Helper()
	table, err := array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), []string{rows})
	require.NoError(c.t, err)
	var file bytes.Buffer
	require.NoError(c.t, pqarrow.WriteTable(table, &file, 2, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps()))
	return c.file(name, file.String())
}

func TestAddFilesMatchesColumnsByName(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "id long not null, name string, note string")
	swapped := []arrow.Field{nameField, optional("id", arrow.PrimitiveTypes.Int32)}
	path := c.foreignParquet("in/a.parquet", `[{"name": "c", "id": 3}, {"id": 4}, {"name": "a", "id": 1}, {"name": "b", "id": 2}]`, swapped)
	c.foreignParquet("in/empty.parquet", `[]`, swapped)
	c.file("in/_SUCCESS", "")

	stored := c.storedFiles()
	assert.Contains(t, c.ok("add-files", "t", filepath.Dir(path), "--dry-run"), "Would add 1 file with 4 rows")
	require.Equal(t, stored, c.storedFiles())
	assert.EqualValues(t, 4, c.json("add-files", "t", filepath.Dir(path))["rows_added"])
	assert.Equal(t, "id,name,note\n3,c,\n4,,\n1,a,\n2,b,\n", c.ok("scan", "t"))

	c.ok("alter", "t", "--rename-column", "name=label")
	c.ok("add-files", "t", c.foreignParquet("old.parquet", `[{"name": "e", "id": 5}]`, swapped))
	assert.Equal(t, []string{"a", "e"}, c.column("label", "--where", "id IN (1, 5)"))

	// The bounds span both row groups, and decide a delete without a look at the rows.
	rep := c.json("delete", "t", "--where", "id BETWEEN 1 AND 4")
	assert.EqualValues(t, 4, rep["rows_removed"])
	assert.EqualValues(t, 0, rep["io"].(map[string]any)["data_gets"])
	c.ok("drop", "t", "--purge")
	assert.FileExists(t, path)
}

func TestAddFilesProvesPartitions(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "id long, name string, city string", "--partition-by", "city, truncate(10, id) as tens, bucket(4, name)")
	fields := []arrow.Field{idField, nameField}
	c.foreignParquet("in/city=A%2FB+C/a.parquet", `[{"id": 19, "name": "x"}, {"id": 10, "name": "x"}, {"id": 12, "name": "x"}]`, fields)
	c.foreignParquet("in/city=__HIVE_DEFAULT_PARTITION__/a.parquet", `[{"id": 1}, {"id": 2}, {"id": 3}]`, fields)
	c.ok("add-files", "t", filepath.Join(c.dir, "in"))
	c.ok("add-files", "t", c.foreignParquet("in/city=Oslo/later.parquet", `[{"id": -1, "name": "y"}]`, fields))

	assert.Equal(t, []string{"10", "12", "19"}, c.column("id", "--where", "city = 'A/B+C' AND name = 'x'"))
	assert.Equal(t, []string{"1", "2", "3"}, c.column("id", "--where", "city IS NULL AND name IS NULL"))
	assert.EqualValues(t, 1, c.json("delete", "t", "--partition", "city=Oslo,tens=-10")["rows_removed"])
}

func TestAddFilesRefusesWhatItCannotProve(t *testing.T) {
	type fields = []arrow.Field
	both, one := fields{idField, nameField}, `[{"id": 1}]`
	for _, test := range []struct {
		columns, partitionBy, rows string
		fields                     fields
		want                       string
	}{
		{"id long", "", one, both, `column "name" that table default.t lacks`},
		{"ID long", "", one, fields{idField}, "letter case"},
		{"id int", "", one, fields{idField}, `"id" is long, but int`},
		{"id long", "", one, fields{optional("id", arrow.PrimitiveTypes.Uint32)}, "unsigned"},
		{"id timestamptz", "", one, fields{optional("id", &arrow.TimestampType{Unit: arrow.Microsecond})}, "is timestamp, but timestamptz"},
		{"id timestamp", "", one, fields{optional("id", &arrow.TimestampType{Unit: arrow.Nanosecond})}, "timestamp_ns"},
		{"id list<long>", "", `[{"id": ["a"]}]`, fields{optional("id", arrow.ListOf(arrow.BinaryTypes.String))}, `"id.element" is string`},
		{"id long, name string not null", "", one, both, "name is required"},
		{"id long, name string not null", "", one, fields{idField}, "required"},
		{"id long, name string", "", one, fields{optional("id", idField.Type, "2"), optional("name", nameField.Type, "1")}, "field id 2, but 1"},
		{"id long, name string", "", one, fields{optional("id", idField.Type, "1"), nameField}, "no field id"},
		{"id long, dir string", "", one, fields{idField}, "only its directory"},
		{"id long, dir int", "dir", one, fields{idField}, "its directory for the column dir"},
		{"id long, name string", "name", one, fields{idField}, "neither it nor its directory"},
		{"id long", "id", `[{"id": 1}, {"id": 1}, {"id": 2}]`, fields{idField}, "from 1 to 2"},
		{"id long", "id", `[{"id": 1}, {"id": 1}, {}]`, fields{idField}, "only some are null"},
		{"id long", "truncate(10, id)", `[{"id": 9}, {"id": 10}]`, fields{idField}, "from 9 to 10"},
		// 1 and 4 fall into one bucket, and 3 into the other.
		{"id long", "bucket(2, id)", `[{"id": 1}, {"id": 3}, {"id": 4}]`, fields{idField}, "from 1 to 4"},
		{"id double", "id", `[{"id": 1}, {"id": "NaN"}]`, fields{optional("id", arrow.PrimitiveTypes.Float64)}, "NaN"},
	} {
		c := newCLI(t)
		c.ok("create", "t", "--schema", test.columns)
		if test.partitionBy != "" {
			c.ok("alter", "t", "--partition-by", test.partitionBy)
		}
		stored := c.storedFiles()
		message := c.fails(1, "add-files", "t", c.foreignParquet("dir=x/a.parquet", test.rows, test.fields))
		assert.Contains(t, message, test.want)
		assert.Contains(t, message, "a.parquet")
		assert.Equal(t, stored, c.storedFiles())
	}
}

func TestAddFilesWithoutStatistics(t *testing.T) {
	c := newCLI(t)
	path := c.foreignParquet("a.parquet", `[{"id": 1}, {}]`, []arrow.Field{idField}, parquet.WithStats(false))
	c.ok("create", "p", "--schema", "id long", "--partition-by", "id")
	assert.Contains(t, c.fails(1, "add-files", "p", path), "no statistics")

	c.ok("create", "t", "--schema", "id long")
	c.ok("add-files", "t", path)
	for _, where := range []string{"id = 1", "id IS NULL"} {
		assert.Equal(t, "1\n", c.ok("scan", "t", "--count", "--where", where))
	}
}

func TestAddFilesRefusesDuplicatesAndOtherFiles(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "t", c.file("a.csv", "id\n0\n"))
	path := c.foreignParquet("in/a.parquet", `[{"id": 1}]`, []arrow.Field{idField})
	require.NoError(t, os.Symlink("in", filepath.Join(c.dir, "link")))
	t.Chdir(c.dir)

	assert.Contains(t, c.fails(1, "add-files", "t", path, "link"), "named twice")
	c.ok("add-files", "t", "in")
	for _, again := range []string{path, "file:" + path, "link/a.parquet", "in/*.parquet", strings.TrimPrefix(c.column("_file")[1], "file://")} {
		assert.Contains(t, c.fails(1, "add-files", "t", again), "already has")
	}
	assert.Contains(t, c.fails(1, "add-files", "t", "a.csv"), "not a Parquet file")
	assert.Contains(t, c.fails(1, "add-files", "t", "-"), "standard input")
	assert.Equal(t, []string{"0", "1"}, c.column("id"))
}

func TestAddFilesDoesNotFeedANewColumnFromAnOldName(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "id long, name string")
	fields := []arrow.Field{idField, nameField}
	c.ok("add-files", "t", c.foreignParquet("a.parquet", `[{"id": 1, "name": "old"}]`, fields))
	c.ok("alter", "t", "--drop-column", "name")
	c.ok("alter", "t", "--add-column", "name string")
	assert.Contains(t, c.fails(1, "add-files", "t", c.foreignParquet("b.parquet", `[{"id": 2, "name": "new"}]`, fields)), "earlier column")
	assert.Equal(t, "id,name\n1,\n", c.ok("scan", "t"))
}
