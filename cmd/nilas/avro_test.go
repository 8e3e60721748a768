package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/nilas-io/nilas/internal/rows/source/kafka/kafkatest"
)

// avroTopic is the topic t, with a registry.
type avroTopic struct {
	*cli
	cluster  *kafkatest.Cluster
	registry *srfake.Registry
}

func newAvroTopic(t *testing.T) *avroTopic {
	a := &avroTopic{newCLI(t), kafkatest.Start(t), srfake.New()}
	t.Cleanup(a.registry.Close)
	a.cluster.Create("t", 1)
	return a
}

func avroRecord(name string, fields ...string) string {
	for i, f := range fields {
		name, of, _ := strings.Cut(f, " ")
		fields[i] = fmt.Sprintf(`{"name":%q,"type":%s}`, name, of)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

// encoder registers a schema, and returns what puts values into the wire format.
func (a *avroTopic) encoder(schema string) func(value any) []byte {
	id, _, err := a.registry.RegisterSchema(fmt.Sprint(len(schema)), sr.Schema{Schema: schema})
	require.NoError(a.t, err)
	return func(value any) []byte {
		// The encoder refuses some aliases that registries take.
		data, err := avro.MustParse(strings.ReplaceAll(schema, `"aliases"`, `"other"`)).AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), value)
		require.NoError(a.t, err)
		return data
	}
}

func (a *avroTopic) send(key, value []byte) {
	a.cluster.Send(&kgo.Record{Topic: "t", Key: key, Value: value})
}

func (a *avroTopic) load(verb, table string, flags ...string) []string {
	return append([]string{verb, table, a.cluster.URL("t"), "--until-end", "--config", "schema.registry.url=" + a.registry.URL()}, flags...)
}

func (a *avroTopic) rows(table string) []string { return strings.Fields(a.ok("scan", table, "--json")) }

type fields = map[string]any

func TestAvroGivesATableItsTypesAndEvolvesThem(t *testing.T) {
	a := newAvroTopic(t)
	first := a.encoder(avroRecord("R", `id "int"`, `code "string"`, `f "float"`, `day ["null",{"type":"int","logicalType":"date"}]`, `secret "string"`))
	a.send(a.encoder(`"string"`)("k"), first(fields{"id": 1, "code": "2024-01-01", "f": float32(3e30), "day": nil, "secret": "x"}))
	assert.Contains(t, a.fails(exitFailed, "ingest", "t", a.cluster.URL("t"), "--until-end"), "--config schema.registry.url=URL")
	flags := []string{"--ignore", "secret", "--rename", "code=label", "--schema", "__key string"}
	created := a.json(a.load("ingest", "t", flags...)...)
	assert.Equal(t, "id int, label string, f float, day date, __key string", created["definition"].(fields)["schema"])

	second := a.encoder(avroRecord("R", `id "long"`, `f "double"`, `day {"type":"int","logicalType":"date"}`, `tags {"type":"array","items":"string"}`))
	a.send([]byte("plain"), second(fields{"id": math.MaxInt64, "f": 0.1, "day": 1, "tags": []string{"a"}}))
	a.send(nil, first(fields{"id": 3, "code": "c", "f": float32(0.5), "day": nil, "secret": "x"}))
	a.ok(a.load("ingest", "t", append(flags, "--evolve-schema")...)...)
	assert.ElementsMatch(t, []string{
		`{"id":1,"label":"2024-01-01","f":2.999999894026671e+30,"day":null,"__key":"k","tags":null}`,
		`{"id":9223372036854775807,"label":null,"f":0.1,"day":"1970-01-02","__key":"plain","tags":["a"]}`,
		`{"id":3,"label":"c","f":0.5,"day":null,"__key":null,"tags":null}`,
	}, a.rows("t"))

	a.ok("create", "fixed", "--schema", "id int, f double")
	a.ok(a.load("ingest", "fixed", "--rest", "rest", "--ignore", "secret,code,day")...)
	assert.Contains(t, a.rows("fixed"), `{"id":null,"f":0.1,"rest":"{\"id\":9223372036854775807,\"tags\":[\"a\"]}"}`)
}

func TestATombstoneWithABareAvroKeyRemovesItsRow(t *testing.T) {
	a := newAvroTopic(t)
	key, value := a.encoder(`"string"`), a.encoder(avroRecord("V", `name "string"`))
	a.send(key("Ada"), value(fields{"name": "Ada"}))
	a.send(key("Bo"), value(fields{"name": "Bo"}))
	a.send(key("Bo"), nil)
	a.ok(a.load("upsert", "t", "--key", "name")...)
	assert.Equal(t, []string{`{"name":"Ada"}`}, a.rows("t"))
}

func TestDamagedAvroIsABadRecordAndATombstoneRemovesItsKey(t *testing.T) {
	a := newAvroTopic(t)
	key, value := a.encoder(avroRecord("K", `id "long"`)), a.encoder(avroRecord("V", `id "long"`, `name "string"`))
	good := value(fields{"id": 1, "name": "Ada"})
	a.send(nil, good)
	a.send(nil, good[:len(good)-1])
	a.send(nil, append(a.encoder(avroRecord("Other", `other "boolean"`))(fields{"other": true}), 0))
	a.send(nil, []byte{0, 0, 0, 1, 0, 2})
	a.send(nil, value(fields{"id": 2, "name": "Bo"}))
	a.send(key(fields{"id": 2}), nil)
	assert.Regexp(t, `offset 1: it is not Avro of schema \d: it ends too soon`, a.fails(exitFailed, a.load("upsert", "t", "--key", "id")...))
	rejects := filepath.Join(a.dir, "bad.jsonl")
	a.ok(a.load("upsert", "t", "--key", "id", "--rejects", rejects)...)
	assert.Equal(t, []string{`{"id":1,"name":"Ada"}`}, a.rows("t"))
	text, err := os.ReadFile(rejects)
	require.NoError(t, err)
	var offsets []int
	for line := range strings.Lines(string(text)) {
		var reject struct{ Offset int }
		require.NoError(t, json.Unmarshal([]byte(line), &reject))
		offsets = append(offsets, reject.Offset)
	}
	assert.Equal(t, []int{1, 2, 3}, offsets)
	assert.Contains(t, string(text), "has no schema 256")
}

func TestChangeEventsMayBeAvro(t *testing.T) {
	a := newAvroTopic(t)
	row := avroRecord("shop.public.t.Value", `id "int"`, `day ["null",{"type":"int","connect.name":"io.debezium.time.Date"}]`,
		`at ["null",{"type":"long","logicalType":"timestamp-micros"}]`,
		`price ["null",{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}]`)
	source := avroRecord("Source", `name "string"`, `db "string"`, `table "string"`)
	key := a.encoder(avroRecord("shop.public.t.Key", `id "int"`))
	event := a.encoder(avroRecord("shop.public.t.Envelope", `before ["null",`+row+`]`, `after ["null","Value"]`, `source `+source, `op "string"`))
	from := fields{"name": "shop", "db": "shop", "table": "t"}
	for id := range 3 {
		after := fields{"id": id, "day": 19723, "at": 1, "price": []byte{0xfb}}
		a.send(key(fields{"id": id}), event(fields{"before": nil, "after": after, "source": from, "op": "c"}))
	}
	a.send(key(fields{"id": 1}), event(fields{"before": nil, "after": nil, "source": from, "op": "d"}))
	a.send(key(fields{"id": 2}), nil)
	a.ok(a.load("upsert", "t", "--key", "id", "--input-format", "debezium-json")...)
	assert.Equal(t, []string{`{"id":0,"day":"2024-01-01","at":"1970-01-01T00:00:00.000001+00:00","price":-0.05}`}, a.rows("t"))
	a.ok(a.load("replicate", "db")...)
	assert.Equal(t, a.rows("t"), a.rows("db.t"))
}

func TestAnEarlyTruncateInAvroOutlastsARestartThatNeverSeesItsSchema(t *testing.T) {
	a := newAvroTopic(t)
	send := func(table, op string, after any, columns ...string) {
		event := a.encoder(avroRecord("Envelope", `before ["null",`+avroRecord("Value", columns...)+`]`, `after ["null","Value"]`,
			`source `+avroRecord("Source", `db "string"`, `table "string"`), `op "string"`))
		a.send(nil, event(fields{"before": nil, "after": after, "source": fields{"db": "shop", "table": table}, "op": op}))
		a.ok(a.load("replicate", "db", "--no-maintain")...)
	}
	send("a", "c", fields{"other": 1}, `other "int"`)
	send("b", "t", nil, `id "int"`)
	send("b", "c", fields{"id": 1, "n": 2}, `id "int"`, `n ["null","int"]`)
	assert.Equal(t, []string{"c,1", "t,"}, a.sortedRows("db.b", "--select", "__op,id"))
}

func TestAvroSchemasThatDisagreeAskForTheColumnsType(t *testing.T) {
	a := newAvroTopic(t)
	a.send(nil, a.encoder(avroRecord("R", `x "int"`))(fields{"x": 1}))
	a.send(nil, a.encoder(avroRecord("R", `x "string"`))(fields{"x": "a"}))
	assert.Contains(t, a.fails(exitFailed, a.load("ingest", "t")...), "--schema")
	a.ok(a.load("ingest", "t", "--schema", "x string")...)
	assert.Equal(t, []string{`{"x":"1"}`, `{"x":"a"}`}, a.rows("t"))
}

func TestAFlattenedEventInAvroNeedsNoGuesses(t *testing.T) {
	a := newAvroTopic(t)
	row := a.encoder(avroRecord("R", `id "int"`, `token "string"`, `day {"type":"int","connect.name":"io.debezium.time.Date"}`, `__op "string"`))
	a.send(nil, row(fields{"id": 1, "token": "AA==", "day": 1, "__op": "c"}))
	a.ok(a.load("upsert", "t", "--key", "id", "--op-column", "__op")...)
	assert.Equal(t, []string{`{"id":1,"token":"AA==","day":"1970-01-02"}`}, a.rows("t"))

	// This is how Debezium states a default of now().
	stamped := a.encoder(avroRecord("R", `id "int"`, `day {"type":"int","connect.name":"io.debezium.time.Date"},"default":0`))
	a.send(nil, stamped(fields{"id": 2, "day": 2}))
	a.send(nil, a.encoder(avroRecord("R", `id "int"`))(fields{"id": 3}))
	a.ok(a.load("ingest", "log")...)
	assert.Contains(t, a.rows("log"), `{"id":3,"token":null,"day":null,"__op":null}`)
}

func TestAMessageThatLacksAFieldGetsItsDefault(t *testing.T) {
	a := newAvroTopic(t)
	first := a.encoder(avroRecord("R", `id "int"`, `gone "long","default":-7`))
	second := a.encoder(avroRecord("R", `id "int"`, `plan ["string","null"],"default":"a\"b"`, `none "string","default":""`,
		`day {"type":"int","logicalType":"date"},"default":1`, `on "boolean","default":true`, `f "float","default":0.5`, `raw "bytes","default":"\u00ff"`,
		`price {"type":"bytes","logicalType":"decimal","precision":4,"scale":2},"default":"\u00fb"`,
		`size {"type":"enum","name":"E","symbols":["S","M"]},"default":"M"`))
	const defaults = `"plan":"a\"b","none":"","day":"1970-01-02","on":true,"f":0.5,"raw":"ff","price":-0.05,"size":"M"}`
	loads := map[string][]string{
		"two": a.load("ingest", "two"), "three": a.load("ingest", "three", "--format-version", "3"),
		"keyed": a.load("upsert", "keyed", "--key", "id", "--format-version", "3"),
	}
	a.send(nil, first(fields{"id": 1, "gone": 1}))
	for _, load := range loads {
		a.ok(load...)
	}
	a.send(nil, second(fields{"id": 2, "plan": nil, "none": "x", "day": 0, "on": false, "f": float32(1), "raw": []byte{1}, "price": []byte{1}, "size": "S"}))
	for table, load := range loads {
		assert.Equal(t, table == "two", strings.Contains(a.run(append(load, "--evolve-schema")...).stderr, "the new field plan has a default"), table)
	}
	a.send(nil, first(fields{"id": 3, "gone": 3}))
	for table, load := range loads {
		a.ok(load...)
		earlier := defaults
		if table == "two" {
			earlier = `"plan":null,"none":null,"day":null,"on":null,"f":null,"raw":null,"price":null,"size":null}`
		}
		assert.ElementsMatch(t, []string{
			`{"id":1,"gone":1,` + earlier, `{"id":3,"gone":3,` + defaults,
			`{"id":2,"gone":-7,"plan":null,"none":"x","day":"1970-01-01","on":false,"f":1.0,"raw":"01","price":0.01,"size":"S"}`,
		}, a.rows(table), table)
	}
}

func TestAFieldThatWasRenamedWithAnAliasKeepsItsColumn(t *testing.T) {
	a := newAvroTopic(t)
	a.send(nil, a.encoder(avroRecord("R", `a "int"`, `x "int"`))(fields{"a": 1, "x": 1}))
	a.ok(a.load("ingest", "early")...)
	a.send(nil, a.encoder(avroRecord("R", `b "int","aliases":["a"]`, `x "int"`))(fields{"b": 2, "x": 2}))
	a.send(nil, a.encoder(avroRecord("R", `c "int","aliases":["b"]`, `x "int"`, `y "int","aliases":["x"]`))(fields{"c": 3, "x": 3, "y": 4}))
	a.ok(a.load("ingest", "early", "--evolve-schema")...)
	a.ok(a.load("ingest", "late")...)
	a.ok(a.load("ingest", "without", "--ignore", "a")...)
	for table, header := range map[string]string{"early": "a,x,y", "late": "c,x,y"} {
		assert.ElementsMatch(t, []string{header, "1,1,", "2,2,", "3,3,4"}, strings.Fields(a.ok("scan", table)))
	}
	assert.Equal(t, []string{"1,", "2,", "3,4"}, a.sortedRows("without"))
}
