package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/variant"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (c *cli) createV3(columns string, flags ...string) {
	c.ok(append([]string{"create", "t", "--format-version", "3", "--schema", columns}, flags...)...)
}

// jsonRows returns the lines of a scan, sorted.
func (c *cli) jsonRows(args ...string) []string {
	out := c.ok(append([]string{"scan", "--output-format", "jsonl"}, args...)...)
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSuffix(out, "\n"), "\n")))
}

func TestAVariantKeepsEveryDigit(t *testing.T) {
	c := newCLI(t)
	c.createV3("v variant not null")
	var given, want []string
	for _, pair := range [][2]string{
		{"0"}, {"-128"}, {"32768"}, {"-9223372036854775808"}, {"9223372036854775808"}, {"9007199254740993"}, {"1.50"}, {"0.000"},
		{strings.Repeat("9", 38)}, {"-0." + strings.Repeat("123", 12) + "45"}, {"-0.0"}, {"-0", "-0.0"}, {"1e3", "1000.0"},
		{"5e-324"}, {"1.7976931348623157e+308"}, {"1" + strings.Repeat("0", 40), "1e+40"}, {"NaN", `"NaN"`},
		{"1.0000000000000001e-5", "0.000010000000000000001"}, {"12345678901234567891e1", "123456789012345678910"},
		{"null"}, {`""`}, {`"` + strings.Repeat("é", 32) + `\n"`}, {`{"b":[],"":{},"a":[null,true,false]}`, `{"":{},"a":[null,true,false],"b":[]}`},
	} {
		if pair[1] == "" {
			pair[1] = pair[0]
		}
		given, want = append(given, `{"v":`+pair[0]+"}"), append(want, `{"v":`+pair[1]+"}")
	}
	c.ok("ingest", "t", c.file("in.jsonl", strings.Join(given, "\n")))
	slices.Sort(want)
	assert.Equal(t, want, c.jsonRows("t"))
	for _, name := range []string{"out.csv", "out.parquet", "out.arrows"} {
		c.ok("scan", "t", "-o", c.dir+"/"+name)
		c.ok("ingest", "t", c.dir+"/"+name, "--overwrite")
		assert.Equal(t, want, c.jsonRows("t"), name)
	}
}

func TestWhatAnOpaqueColumnCannotHoldIsABadRow(t *testing.T) {
	c := newCLI(t)
	c.createV3("id int, v variant, g geometry, u unknown")
	const point = "0101000000000000000000f03f0000000000000040"
	var bad []string
	for field, message := range map[string]string{
		`"v":{"a":[1,{"k":1,"k":2}]}`:             `the key "k" twice`,
		`"v":[0.` + strings.Repeat("7", 39) + `]`: "write it as a string",
		`"v":1e400`:                "write it as a string",
		`"g":"` + point[:40] + `"`: "well-known binary",
		`"g":"` + point + `00"`:    "well-known binary",
		`"g":"0107000000ffffffff"`: "well-known binary",
		`"g":"POINT (1 2)"`:        "hexadecimal",
		`"u":1`:                    "only nulls",
		`"u":"00"`:                 "only nulls",
	} {
		bad = append(bad, "{"+field+"}")
		assert.Contains(t, c.fails(1, "ingest", "t", c.file("in.jsonl", bad[len(bad)-1])), message, field)
	}
	assert.Contains(t, c.fails(1, "ingest", "t", c.file("in.csv", "v\nhello\n")), "text needs double quotes")
	assert.Contains(t, c.fails(1, "ingest", "t", c.file("in.csv", "v\n1 2\n")), "the end of the field")
	assert.Contains(t, c.fails(1, "ingest", "t", c.typedFile("in.arrows", arrow.BinaryTypes.Binary, `"MQ=="`)), "as a string of JSON")
	storage := extensions.NewDefaultVariantType().StorageType()
	assert.Contains(t, c.fails(1, "ingest", "t", c.typedFile("in.arrows", storage, `{"metadata":"AQAA","value":"AgEAAAEA"}`)), "malformed")

	good := `{"id":1,"v":{"k":1},"g":"` + point + `","u":null}`
	c.ok("ingest", "t", c.file("in.jsonl", good+"\n"+strings.Join(bad, "\n"+good+"\n")), "--rejects", c.dir+"/rejects.jsonl")
	assert.Equal(t, slices.Repeat([]string{good}, len(bad)), c.jsonRows("t"))
}

// encodedVariants returns an Arrow file of variants, each given as its metadata and its value.
func (c *cli) encodedVariants(parts ...string) string {
	var rows []string
	for pair := range slices.Chunk(parts, 2) {
		row, err := json.Marshal(map[string][]byte{"metadata": []byte(pair[0]), "value": []byte(pair[1])})
		require.NoError(c.t, err)
		rows = append(rows, string(row))
	}
	return c.typedFile("in.arrows", extensions.NewDefaultVariantType().StorageType(), rows...)
}

func TestALoadStoresOnlyVariantsThatOtherEnginesCanRead(t *testing.T) {
	c := newCLI(t)
	c.createV3("v variant")
	const keysBA = "\x01\x02\x00\x01\x02ba"
	for value, message := range map[string]string{
		"\x02\x03\x00\x01\x00\x00\x01\x02\x03\x00\x00\x00": `the key "b" twice`,
		"\x44" + strings.Repeat("\xff", 8):                 "not within a day",
		"\x28\x00" + strings.Repeat("\x00", 15) + "\x80":   "more than 38 digits",
	} {
		said := c.fails(1, "ingest", "t", c.encodedVariants(keysBA, value))
		assert.Contains(t, said, message)
		assert.NotContains(t, said, "retype")
	}
	assert.NotContains(t, c.fails(1, "ingest", "t", c.file("in.jsonl", `{"v":1e400}`)), "retype")

	c.ok("ingest", "t", c.encodedVariants(keysBA, "\x02\x02\x00\x01\x00\x01\x02\x04\x08"))
	assert.Equal(t, []string{`{"v":{"a":false,"b":true}}`}, c.jsonRows("t"))
}

func TestASmallVariantCannotFillTheMemoryWithItsJSON(t *testing.T) {
	var b variant.Builder
	require.NoError(t, b.Append(slices.Repeat([]any{map[string]any{strings.Repeat("k", 50_000): nil}}, 2000)))
	v, err := b.Build()
	require.NoError(t, err)
	c := newCLI(t)
	c.createV3("v variant")
	c.ok("ingest", "t", c.encodedVariants(string(v.Metadata().Bytes()), string(v.Bytes())))
	assert.Contains(t, c.fails(1, "scan", "t", "--output-format", "jsonl"), "write parquet or arrow")
	c.ok("scan", "t", "-o", c.dir+"/out.parquet")
}

func TestGeometriesAreNotLoadedIntoAColumnOfAnotherCRS(t *testing.T) {
	c := newCLI(t)
	row := c.file("in.csv", "g\n0101000000000000000000f03f0000000000000040\n")
	for name, crs := range map[string]string{"web": "EPSG:3857", "same": "srid:3857", "degrees": "OGC:CRS84", "gps": "EPSG:4326", "own": "projjson:p"} {
		c.ok("ingest", name, row, "--format-version", "3", "--schema", "g geometry('"+crs+"')")
	}
	for _, extension := range []string{".parquet", ".arrows"} {
		web, gps := c.dir+"/web"+extension, c.dir+"/gps"+extension
		c.ok("scan", "web", "-o", web)
		c.ok("scan", "gps", "-o", gps)
		assert.Contains(t, c.fails(1, "ingest", "degrees", web), "in EPSG:3857, but the table's column is in OGC:CRS84")
		assert.Contains(t, c.fails(1, "ingest", "same", gps), "in EPSG:4326, but the table's column is in srid:3857")
		c.ok("ingest", "same", web)
		c.ok("ingest", "own", web)
		c.ok("ingest", "degrees", gps)
	}
	assert.Contains(t, c.ok("ingest", "plain", c.dir+"/web.parquet"), "g binary")
}

func TestNestedGeometriesKeepTheirCRSInPlainFiles(t *testing.T) {
	const point = `"0101000000000000000000f03f0000000000000040"`
	for shape, value := range map[string]string{
		"%s": point, "struct<a int, g %s>": `{"a":1,"g":` + point + "}", "list<%s>": "[" + point + "]", "map<string, %s>": `{"k":` + point + "}",
	} {
		c := newCLI(t)
		row := `{"v":` + value + "}"
		for name, kind := range map[string]string{"t": "geography('EPSG:4269', 'karney')", "other": "geography"} {
			c.ok("ingest", name, c.file("in.jsonl", row), "--format-version", "3", "--schema", "v "+strings.Replace(shape, "%s", kind, 1))
		}
		c.ok("export", "t", c.dir+"/plain")
		c.ok("export", c.dir+"/plain", c.dir+"/merged")
		c.ok("export", c.dir+"/plain", c.dir+"/filtered", "--where", "v is not null")
		for _, name := range []string{"/out.parquet", "/out.arrows"} {
			c.ok("scan", c.dir+"/plain", "-o", c.dir+name)
		}
		for _, name := range []string{"/merged", "/filtered", "/out.parquet", "/out.arrows"} {
			assert.Contains(t, c.fails(1, "ingest", "other", c.dir+name), "in EPSG:4269, but the table's column is in OGC:CRS84", shape+name)
			assert.Equal(t, []string{row}, c.jsonRows(c.dir+name))
		}
		c.ok("add-files", "t", c.dir+"/merged") // It takes only the very same type.
		c.ok("scan", "other", "-o", c.dir+"/plain/other.parquet")
		assert.Equal(t, []string{row, row}, c.jsonRows(c.dir+"/plain"))
	}
}

func TestAScanOfAPlainFileDoesNotCheckItsGeometries(t *testing.T) {
	c := newCLI(t)
	const point, curve = "0101000000000000000000f03f0000000000000040", "0108000000000000000000f03f0000000000000040"
	c.ok("ingest", "t", c.file("in.csv", "g\n"+point+"\n"), "--format-version", "3", "--schema", "g geometry")
	c.ok("scan", "t", "-o", c.dir+"/point.arrows")
	data, err := os.ReadFile(c.dir + "/point.arrows")
	require.NoError(t, err)
	arrows := c.file("curve.arrows", strings.Replace(string(data), "\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0", "\x01\x08\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0", 1))
	c.ok("scan", arrows, "-o", c.dir+"/curve.parquet")
	assert.Equal(t, []string{curve}, c.sortedCSV("scan", c.dir+"/curve.parquet"))
	assert.Contains(t, c.fails(1, "ingest", "t", c.dir+"/curve.parquet"), "WKB")
}

func TestABooleanOfOneByteStaysABooleanInAVariant(t *testing.T) {
	c := newCLI(t)
	c.createV3("v variant")
	c.ok("ingest", "t", c.typedFile("in.arrows", extensions.NewBool8Type(), "true", "null"))
	assert.ElementsMatch(t, []string{`{"v":true}`, `{"v":null}`}, c.jsonRows("t"))
}

func TestPlainValuesLoadIntoAVariant(t *testing.T) {
	c := newCLI(t)
	c.createV3("id int, v variant")
	c.ok("ingest", "plain", c.file("in.jsonl", `{"id":1,"v":{"s":"[1]","n":-9007199254740993,"f":0.5,"d":"12.50","day":"2024-02-29",`+
		`"at":"2024-02-29T01:02:03Z","m":{"y":[true,null],"x":[]},"no":null}}`+"\n"+`{"id":2}`),
		"--schema", "id int, v struct<s string, n long, f float, d decimal(9,2), day date, at timestamptz, m map<string, list<boolean>>, no int>")
	want := []string{
		`{"id":1,"v":{"at":"2024-02-29T01:02:03+00:00","d":12.50,"day":"2024-02-29","f":0.5,"m":{"x":[],"y":[true,null]},"n":-9007199254740993,"no":null,"s":"[1]"}}`,
		`{"id":2,"v":null}`,
	}
	for _, name := range []string{"/in.parquet", "/in.arrows"} {
		c.ok("scan", "plain", "-o", c.dir+name)
		c.ok("ingest", "t", c.dir+name)
		assert.Equal(t, want, c.jsonRows("t"))
		c.ok("verify", "t", "--deep")
		c.ok("delete", "t", "--where", "true")
	}
	refusal := c.fails(1, "ingest", "t", c.typedFile("in.arrows", arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int32), `[{"key":1,"value":2}]`))
	assert.Contains(t, refusal, "as a string of JSON")
	assert.NotContains(t, refusal, "retype")
}

func TestOpaqueColumnsGoThroughEveryVerb(t *testing.T) {
	c := newCLI(t)
	c.createV3("id int, s struct<v variant, u unknown>, m map<string, list<variant>>, g geography, u unknown", "--key", "id")
	const point = "0101000000000000000000f03f0000000000000040"
	first := c.json("upsert", "t", c.file("a.jsonl", `{"id":1,"s":{"v":[1]},"m":{"k":[{"a":1},null,"x"]},"g":"`+point+`"}`+"\n"+`{"id":2,"s":{}}`+"\n"+`{"id":3}`))
	c.ok("alter", "t", "--add-column", "v variant")
	c.ok("backfill", "t", "--from", c.file("v.csv", "id,v\n1,null\n2,\"{\"\"n\"\":2}\"\n"), "--on", "id")
	c.ok("upsert", "t", c.file("b.jsonl", `{"id":4,"v":"four"}`))
	ids := func(where string) []string { return c.jsonRows("t", "--select", "id", "--where", where) }
	want := []string{
		`{"id":1,"s":{"v":[1],"u":null},"m":{"k":[{"a":1},null,"x"]},"g":"` + point + `","u":null,"v":null}`,
		`{"id":2,"s":{"v":null,"u":null},"m":null,"g":null,"u":null,"v":{"n":2}}`,
		`{"id":3,"s":null,"m":null,"g":null,"u":null,"v":null}`,
		`{"id":4,"s":null,"m":null,"g":null,"u":null,"v":"four"}`,
	}
	for range 2 {
		assert.Equal(t, want, c.jsonRows("t"))
		assert.Equal(t, []string{`{"id":3}`}, ids("v is null"), "the null of JSON is a value")
		assert.Equal(t, []string{`{"id":1}`}, ids("s.v is not null and g is not null and u is null"))
		c.ok("compact", "t", "--rewrite-all")
		c.ok("verify", "t", "--deep")
	}
	c.ok("backfill", "t", "--from", c.file("v.jsonl", `{"id":2,"v":[2]}`+"\n"+`{"id":4,"v":"four"}`), "--on", "id")
	c.ok("delete", "t", "--where", "v is null")
	assert.Equal(t, []string{`{"id":1,"v":null}`, `{"id":2,"v":[2]}`, `{"id":4,"v":"four"}`}, c.jsonRows("t", "--select", "id,v"))
	assert.Contains(t, c.ok("changes", "t", "--from-snapshot", first["snapshot_id"].(string), "--output-format", "jsonl"), `"v":[2]`)

	c.ok("update", "t", "v=null", "g=null", "--where", "id = 2")
	c.ok("erase", "t", "--where", "id = 4")
	assert.Equal(t, []string{want[0], `{"id":2,"s":{"v":null,"u":null},"m":null,"g":null,"u":null,"v":null}`}, c.jsonRows("t"))

	assert.Contains(t, c.run("update", "t", "v=1", "--where", "true").stderr, "has no literals")
	assert.Contains(t, c.fails(1, "scan", "t", "--where", "v = 1"), "IS NULL")
	for _, flag := range []string{"--sort-by", "--partition-by", "--cluster-by"} {
		for _, name := range []string{"v", "g"} {
			assert.NotZero(t, c.run("alter", "t", flag, name).code, "%s %s", flag, name)
		}
	}
}

func TestAVariantThatIsOnlyEncodedInAnotherWayIsNoChange(t *testing.T) {
	c := newCLI(t)
	c.createV3("id int, v variant")
	first := c.json("ingest", "t", c.file("a.jsonl", `{"id":1,"v":{"a":1,"b":[{"c":"x"}]}}`+"\n"+`{"id":2,"v":{"a":1}}`))
	c.ok("backfill", "t", "--on", "id", "--from", c.file("b.jsonl", `{"id":1,"v":{"b":[{"c":"x"}],"a":1}}`+"\n"+`{"id":2,"v":{"b":1}}`))
	changes := c.ok("changes", "t", "--from-snapshot", first["snapshot_id"].(string), "--select", "id,v", "--output-format", "jsonl")
	assert.Equal(t, `{"_change":"update_before","id":2,"v":{"a":1}}`+"\n"+`{"_change":"update_after","id":2,"v":{"b":1}}`+"\n", changes)
}

func TestDebeziumsJSONGoesIntoAVariant(t *testing.T) {
	c := newCLI(t)
	c.createV3("id int, v variant", "--key", "id", "--set", "nilas.merge-engine=partial-update")
	c.ok(c.applying([]string{
		changeEvent("c", "null", `{"id":1,"v":"{\"a\":\n[1.10]}"}`, 1),
		changeEvent("c", "null", `{"id":2,"v":"plain"}`, 2),
		changeEvent("c", "null", `{"id":3,"v":[{"scale":1,"value":"AQ=="}]}`, 3),
	})...)
	c.ok(c.applying([]string{changeEvent("u", "null", `{"id":1,"v":"__debezium_unavailable_value"}`, 4)})...)
	assert.Equal(t, []string{`{"id":1,"v":{"a":[1.10]}}`, `{"id":2,"v":"plain"}`, `{"id":3,"v":[{"scale":1,"value":"AQ=="}]}`}, c.jsonRows("t"))
}

// randomJSON returns a value that fits a shredding of keys a, b and c in part.
func randomJSON(r *rand.Rand, depth int) any {
	switch kind := r.IntN(8 - 2*depth); {
	case depth < 3 && kind >= 4 || depth == 0 && kind > 1:
		object := map[string]any{}
		for range r.IntN(5) {
			object[string(rune('a'+r.IntN(4)))] = randomJSON(r, depth+1)
		}
		return object
	case depth < 3 && kind >= 2:
		list := make([]any, 1+r.IntN(3)) // arrow-go shreds an empty array as two.
		for i := range list {
			list[i] = randomJSON(r, depth+1)
		}
		return list
	}
	return []any{nil, true, r.IntN(1 << 20), strings.Repeat("x", r.IntN(200))}[r.IntN(4)]
}

// shreddedRows has arrow-go shred random variants, at the top level and inside a list, and returns them as JSON too.
func shreddedRows(t *testing.T, shape arrow.DataType, first, count int) (arrow.RecordBatch, []string) {
	r, shredded := rand.New(rand.NewPCG(1, uint64(first))), extensions.NewShreddedVariantType(shape)
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "v", Type: shredded, Nullable: true}, {Name: "l", Type: arrow.ListOf(shredded), Nullable: true},
	}, nil))
	add := func(to array.Builder) string {
		if r.IntN(10) == 0 {
			to.AppendNull()
			return "null"
		}
		text, err := json.Marshal(randomJSON(r, 0))
		require.NoError(t, err)
		v, err := variant.ParseJSONBytes(text, false)
		require.NoError(t, err)
		to.(*extensions.VariantBuilder).Append(v)
		return string(text)
	}
	var rows []string
	for _, n := range r.Perm(count) {
		b.Field(0).(*array.Int64Builder).Append(int64(first + n))
		v, list, elements := add(b.Field(1)), b.Field(2).(*array.ListBuilder), make([]string, r.IntN(3))
		list.Append(true)
		for i := range elements {
			elements[i] = add(list.ValueBuilder())
		}
		rows = append(rows, fmt.Sprintf(`{"id":%d,"v":%s,"l":[%s]}`, first+n, v, strings.Join(elements, ",")))
	}
	return b.NewRecordBatch(), rows
}

func TestAVariantWhoseColumnsDoNotFitTogetherIsReadThroughASpillFile(t *testing.T) {
	const keys, count = 40, 300
	var fields []arrow.Field
	for k := range keys {
		fields = append(fields, arrow.Field{Name: fmt.Sprintf("k%02d", k), Type: arrow.ListOf(arrow.BinaryTypes.String)})
	}
	shredded := extensions.NewShreddedVariantType(arrow.StructOf(fields...))
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "v", Type: shredded, Nullable: true}}, nil))
	var want []string
	for row := range count {
		var members []string
		for k, f := range fields {
			members = append(members, fmt.Sprintf(`%q:["%01000d",%d]`, f.Name, row*keys+k, row))
		}
		text := "{" + strings.Join(members, ",") + "}"
		v, err := variant.ParseJSON(text, false)
		require.NoError(t, err)
		b.Field(0).(*extensions.VariantBuilder).Append(v)
		want = append(want, `{"v":`+text+"}")
	}
	c := newCLI(t)
	c.createV3("v variant", "--set", "write.parquet.shred-variants=true")
	c.ok("add-files", "t", c.parquetOf("in.parquet", b.NewRecordBatch(), parquet.WithDictionaryDefault(false)))
	c.adjust = func(p *process) { p.confine = func(int64, int) int64 { return 40 << 20 } }
	require.True(t, slices.Equal(want, c.jsonRows("t")))
	c.ok("compact", "t", "--rewrite-all")
	require.True(t, slices.Equal(want, c.jsonRows("t")))
}

func (c *cli) parquetOf(name string, batch arrow.RecordBatch, settings ...parquet.WriterProperty) string {
	var file bytes.Buffer
	w, err := pqarrow.NewFileWriter(batch.Schema(), &file, parquet.NewWriterProperties(settings...), pqarrow.DefaultWriterProps())
	require.NoError(c.t, err)
	require.NoError(c.t, w.Write(batch))
	require.NoError(c.t, w.Close())
	return c.file(name, file.String())
}

func TestFilesThatAreShreddedInDifferentWaysAreReadAndCompacted(t *testing.T) {
	field := func(name string, t arrow.DataType) arrow.Field { return arrow.Field{Name: name, Type: t} }
	long, text := arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String
	shapes := []arrow.DataType{
		arrow.StructOf(field("a", long), field("b", arrow.ListOf(arrow.StructOf(field("c", text)))), field("c", arrow.StructOf(field("a", text)))),
		arrow.ListOf(arrow.ListOf(arrow.FixedWidthTypes.Boolean)), text, nil,
	}
	const count = 1500
	for _, flags := range [][]string{nil, {"--sort-by", "id"}} {
		c := newCLI(t)
		c.createV3("id long, v variant, l list<variant>", flags...)
		var all, paths []string
		for i, shape := range shapes {
			batch, rows := shreddedRows(t, shape, i*count, count)
			path := c.parquetOf(fmt.Sprint("in", i, ".parquet"), batch,
				parquet.WithDataPageSize(2<<10), parquet.WithBatchSize(64), parquet.WithMaxRowGroupLength(1000), parquet.WithPageIndexEnabled(true))
			all, paths = append(all, rows...), append(paths, path)

			var stream bytes.Buffer
			s := ipc.NewWriter(&stream, ipc.WithSchema(batch.Schema()))
			require.NoError(t, s.Write(batch))
			require.NoError(t, s.Close())
			require.Equal(t, slices.Sorted(slices.Values(rows)), c.jsonRows(c.file("in.arrows", stream.String())))
		}
		assert.Contains(t, c.fails(1, append([]string{"add-files", "t"}, paths...)...), "write.parquet.shred-variants=true")
		c.ok("alter", "t", "--set", "write.parquet.shred-variants=true", "--set", "write.delete.mode=merge-on-read")
		c.ok(append([]string{"add-files", "t"}, paths...)...)
		one := func(id int) []string {
			return []string{all[slices.IndexFunc(all, func(row string) bool { return strings.HasPrefix(row, fmt.Sprintf(`{"id":%d,`, id)) })]}
		}
		for id := 7; id < len(all); id += 499 {
			require.Equal(t, one(id), c.jsonRows("t", "--where", fmt.Sprint("id = ", id)))
		}
		c.ok("delete", "t", "--where", "id in (5, 1505, 3005)")
		gone := slices.Concat(one(5), one(1505), one(3005))
		all = slices.DeleteFunc(all, func(row string) bool { return slices.Contains(gone, row) })
		slices.Sort(all)
		require.Equal(t, all, c.jsonRows("t"))
		c.ok("verify", "t", "--deep")
		c.ok("compact", "t")
		require.Equal(t, all, c.jsonRows("t"))
	}
}
