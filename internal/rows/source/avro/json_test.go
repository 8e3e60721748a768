package avro

import (
	"encoding/hex"
	"fmt"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/rows/source/debezium"
	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/schema"
)

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

func named(base, name string) string { return fmt.Sprintf(`{"type":%q,"connect.name":%q}`, base, name) }

const (
	linked = `{"type":"record","name":"a.L","fields":[{"name":"next","type":["null","L"]}]}`
	nulls  = `{"type":"array","items":"null"}`
)

// samples has a value in hex for each kind of type, with its column's type, its JSON and, if that differs, Kafka Connect's.
var samples = []struct{ schema, data, column, plain, connect string }{
	{`"boolean"`, "01", "boolean", `true`, ``},
	{`"int"`, "ffffffff0f", "int", `-2147483648`, ``},
	{`"long"`, "feffffffffffffffff01", "long", `9223372036854775807`, ``},
	{`"float"`, "cdcccc3d", "float", `0.10000000149011612`, `0.1`},
	{`"double"`, "0000000000000080", "double", `-0.0`, ``},
	{`"double"`, "000000000000f0ff", "double", `"-Infinity"`, ``},
	{`"string"`, "0a220a5cc3a9", "string", `"\"\u000a\\é"`, ``},
	{`"bytes"`, "0400ff", "binary", `"00ff"`, `"AP8="`},
	{`{"type":"fixed","name":"F","size":2}`, "00ff", "fixed[2]", `"00ff"`, `"AP8="`},
	{`{"type":"enum","name":"E","symbols":["A","B"],"default":"A"}`, "02", "string", `"B"`, ``},
	{`{"type":"array","items":"int"}`, "030402040206" + "00", "list<int>", `[1,2,3]`, ``},
	{`{"type":"map","values":["long","null"]}`, "0402610002026202" + "00", "map<string, long>", `{"a":1,"b":null}`, ``},
	{`["null","int","string"]`, "040278", "struct<int int, string string>", `{"string":"x"}`, ``},
	{`[{"type":"fixed","name":"a.N","size":1},{"type":"enum","name":"b.N","symbols":["X"]}]`, "0200", "struct<a_N fixed[1], b_N string>", `{"b_N":"X"}`, ``},
	{linked, "020200", "struct<next string>", `{"next":{"next":{"next":null}}}`, ``},
	{`{"type":"record","name":"Empty","fields":[]}`, "", "string", `{}`, ``},
	{`{"type":"record","name":"R","fields":[{"name":"a-b","type":["null","int"],"default":"wrong"}]}`, "00", `struct<"a-b" int>`, `{"a-b":null}`, ``},

	{`{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`, "02fb", "decimal(5,2)", `-0.05`, `"+w=="`},
	{`{"type":"fixed","name":"D","size":2,"logicalType":"decimal","precision":4,"scale":1}`, "0100", "decimal(4,1)", `25.6`, `"AQA="`},
	{`{"type":"bytes","logicalType":"decimal","precision":60,"scale":1}`, "020a", "string", `1.0`, `"Cg=="`},
	{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, strings.Repeat("ab", 16), "uuid", `"abababab-abab-abab-abab-abababababab"`, ``},
	{logical("int", "date"), "01", "date", `"1969-12-31"`, ``},
	{logical("int", "time-millis"), "02", "time", `"00:00:00.001"`, ``},
	{logical("long", "time-micros"), "01", "time", `-1`, ``},
	{logical("long", "timestamp-millis"), "01", "timestamptz", `"1969-12-31T23:59:59.999Z"`, ``},
	{logical("long", "timestamp-nanos"), "02", "timestamptz_ns", `"1970-01-01T00:00:00.000000001Z"`, ``},
	{logical("long", "local-timestamp-micros"), "02", "timestamp", `"1970-01-01T00:00:00.000001"`, ``},
	{logical("long", "date"), "02", "long", `1`, ``},

	{named("long", "io.debezium.time.MicroTimestamp"), "02", "timestamp", `"1970-01-01T00:00:00.000001Z"`, `1`},
	{named("long", "io.debezium.time.MicroTimestamp"), "feffffffffffffffff01", "timestamp", `"9999-12-31T23:59:59.999999Z"`, `9223372036854775807`},
	{named("string", "io.debezium.time.ZonedTimestamp"), "1069" + "6e66696e697479", "timestamptz", `"9999-12-31T23:59:59.999999Z"`, `"infinity"`},
	{`{"type":"bytes","logicalType":"decimal","precision":2,"scale":-3,"connect.name":"` + connectDecimal + `",` +
		`"connect.parameters":{"scale":"-3","connect.decimal.precision":"2"}}`, "020c", "decimal(5,0)", `12000`, `"DA=="`},
	{`{"type":"record","name":"` + variableScale + `","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`,
		"02020f", "string", `"1.5"`, `{"scale":1,"value":"Dw=="}`},
}

func transcode(t *testing.T, text, data string, connect bool) (string, error) {
	root, err := parse([]string{text})
	require.NoError(t, err, text)
	raw, err := hex.DecodeString(data)
	require.NoError(t, err)
	out, err := (&transcoder{connect: connect}).append(nil, root, raw, math.MaxInt32)
	assert.Less(t, len(out), 2*spareBytes+mostGrowth*len(raw))
	return string(out), err
}

func TestEachTypeHasItsColumnAndItsJSON(t *testing.T) {
	for _, s := range samples {
		root, err := parse([]string{s.schema})
		require.NoError(t, err, s.schema)
		assert.Equal(t, strings.ReplaceAll(s.column, " ", ""), strings.NewReplacer(" not null", "", " ", "").Replace(schema.TypeName(root.iceberg())), s.schema)
		_, err = debezium.ParseType(root.connectSchema())
		assert.NoError(t, err, s.schema)
		if s.connect == "" {
			s.connect = s.plain
		}
		for connect, want := range map[bool]string{false: s.plain, true: s.connect} {
			got, err := transcode(t, s.schema, s.data, connect)
			assert.NoError(t, err, s.schema)
			assert.Equal(t, want, got, s.schema)
		}
	}
}

func TestAValueThatIsCutOrPaddedIsRefused(t *testing.T) {
	for _, s := range samples {
		for end := 0; end < len(s.data); end += 2 {
			_, err := transcode(t, s.schema, s.data[:end], false)
			assert.ErrorIs(t, err, errShort, "%s: %s", s.schema, s.data[:end])
		}
		_, err := transcode(t, s.schema, s.data+"00", false)
		assert.ErrorContains(t, err, "bytes are left over", s.schema)
	}
}

func TestDamageIsNamedAndCostsLittle(t *testing.T) {
	const huge = "feffffffffffffffff01"
	for _, c := range []struct{ schema, data, want string }{
		{`"string"`, huge, "ends too soon"},
		{`"bytes"`, "01", "ends too soon"},
		{`"string"`, "02ff", "not valid UTF-8"},
		{`"boolean"`, "02", "a boolean is 2"},
		{`"int"`, huge, "more than 32 bits"},
		{`"long"`, strings.Repeat("ff", 11), "more than 64 bits"},
		{`["null","int"]`, "04", "number 2 of 2 branches"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, "01", "number -1 of 1 symbols"},
		{`{"type":"array","items":"int"}`, huge + "00", "ends too soon"},
		{nulls, huge, "too large"},
		{nulls, "ffffffffffffffffff0100", "too large"},
		{linked, strings.Repeat("02", 200), "nests more than 90 deep"},
		{`{"type":"bytes","logicalType":"decimal","precision":5}`, "808010" + strings.Repeat("11", 128<<10), "a decimal has 131072 bytes"},
	} {
		_, err := transcode(t, c.schema, c.data, false)
		assert.ErrorContains(t, err, c.want, c.schema)
	}
}

func TestShortDecimalsAreSpelledAsLongOnes(t *testing.T) {
	for _, data := range [][]byte{{}, {0}, {5}, {0xff}, {0x80}, {0, 0x80}, {0xfe, 0}, {0x80, 0, 0, 0, 0, 0, 0, 0}, {0x7f, 1, 2, 3, 4, 5, 6, 7}} {
		for scale := range 22 {
			assert.Equal(t, "x"+schema.FormatUnscaled(schema.AsBigInt(data), scale), string(appendDecimal([]byte("x"), data, scale)))
		}
	}
}

func TestASchemaThatDoublesAtEachLevelIsRefused(t *testing.T) {
	text := `{"type":"record","name":"R0","fields":[{"name":"x","type":"int"}]}`
	for i := range 20 {
		text = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, i+1, text, i)
	}
	_, err := parse([]string{text})
	assert.ErrorContains(t, err, "which is the limit")
}

func TestADefaultOfKafkaConnectKeepsItsBytes(t *testing.T) {
	root, err := parse([]string{`[{"type":"bytes","connect.default":"\u0000\u00ff"},"null"]`})
	require.NoError(t, err)
	assert.JSONEq(t, `{"type":"bytes","optional":true,"default":"AP8="}`, string(root.connectSchema()))
}

// FuzzTranscode checks that any bytes under any schema give an error, or else valid JSON of bounded size.
func FuzzTranscode(f *testing.F) {
	for _, s := range samples {
		data, _ := hex.DecodeString(s.data)
		f.Add(s.schema, data)
	}
	f.Add(nulls, []byte{0xfe, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		w := newWriter(schemaID{}, []string{text})
		if w.err != nil {
			return
		}
		for _, connect := range []bool{false, true} {
			const limit = 64 << 10
			out, err := (&transcoder{connect: connect}).append(nil, w.root, data, limit)
			require.Less(t, len(out), 4*limit+8*(len(data)+len(text)))
			if err == nil {
				var s jsonscan.Scanner
				s.Reset(out, 0)
				s.Value()
				require.True(t, s.Err == nil && s.AtEnd() && utf8.Valid(out), "%s", out)
			}
		}
	})
}
