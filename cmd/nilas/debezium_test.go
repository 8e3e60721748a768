package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func changeEvent(op, before, after string, lsn int) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":1700000000000,"lsn":%d},"op":%q,"ts_ms":1}`, before, after, lsn, op)
}

func withSchema(fields, event string) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":[%s]},{"type":"string","field":"op"}]},"payload":%s}`, fields, event)
}

// kcatMessage is what kcat -J prints. An empty payload is a tombstone.
func kcatMessage(partition, offset int, key, payload string) string {
	if payload = strconv.Quote(payload); payload == `""` {
		payload = "null"
	}
	return fmt.Sprintf(`{"topic":"shop","partition":%d,"offset":%d,"tstype":"create","ts":1700000000001,"broker":1,"key":%q,"payload":%s}`, partition, offset, key, payload)
}

func (c *cli) applying(events []string, flags ...string) []string {
	c.stdin = strings.Join(events, "\n") + "\n"
	return append([]string{"upsert", "t", "-", "--input-format", "debezium-json"}, flags...)
}

func TestDebeziumEventsAreApplied(t *testing.T) {
	events := []string{
		"null",
		changeEvent("r", "null", `{"id":1,"v":"a"}`, 5),
		changeEvent("r", "null", `{"id":2,"v":"b"}`, 5),
		changeEvent("c", "null", `{"id":3,"v":"c"}`, 6),
		changeEvent("u", "null", `{"id":1,"v":null}`, 7),
		changeEvent("d", `{"id":2,"v":"__debezium_unavailable_value"}`, "null", 8),
		`{"schema":null,"payload":null}`,
		`{"op":"m","message":{"prefix":"x"}}`,
		changeEvent("u", `{"id":3,"v":"c"}`, `{"id":4,"v":"c"}`, 9),
	}
	indented := strings.Split(strings.ReplaceAll(strings.Join(events, "\n"), `{"`, "{\n  \""), "\n")
	for _, events := range [][]string{events, indented, {"[" + strings.Join(events, ",") + "]"}} {
		for _, flags := range [][]string{nil, {"--commit-rows", "3"}} {
			c := newCLI(t)
			c.ok(c.applying(events, append(flags, "--key", "id")...)...)
			assert.Equal(t, []string{"1,", "4,c"}, c.sortedRows("t"))
		}
	}
}

func TestDebeziumSchemasGiveTypesAndEncodings(t *testing.T) {
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":`
	named := func(typ, name string) string { return fmt.Sprintf(`"type":%q,"name":"io.debezium.%s"`, typ, name) }
	var fields, values, types, want []string
	for i, col := range [][4]string{
		{`"type":"int16"`, `1`, "int not null", `1`},
		{`"type":"float"`, `0.5`, "float", `0.5`},
		{`"type":"string"`, `"2024-01-01"`, "string", `"2024-01-01"`},
		{`"type":"bytes"`, `"AP8="`, "binary", `"00ff"`},
		{decimal + `{"scale":"2","connect.decimal.precision":"10"}`, `"MDk="`, "decimal(10,2)", `123.45`},
		{decimal + `{"scale":"3"}`, `"+w=="`, "decimal(38,3)", `-0.005`},
		{decimal + `{"scale":"-2","connect.decimal.precision":"3"}`, `"DA=="`, "decimal(5,0)", `1200`},
		{decimal + `{"scale":"1","connect.decimal.precision":"4"}`, `2.5`, "decimal(4,1)", `2.5`},
		{named("struct", "data.VariableScaleDecimal"), `{"scale":1,"value":"AIA="}`, "string", `"12.8"`},
		{named("int32", "time.Date"), `-1`, "date", `"1969-12-31"`},
		{named("int32", "time.Time"), `1500`, "time", `"00:00:01.5"`},
		{named("int64", "time.MicroTime"), `86399999999`, "time", `"23:59:59.999999"`},
		{named("int64", "time.Timestamp"), `-1`, "timestamp", `"1969-12-31T23:59:59.999"`},
		{named("int64", "time.MicroTimestamp"), `1529507596945104`, "timestamp", `"2018-06-20T15:13:16.945104"`},
		{named("int64", "time.NanoTimestamp"), `1000`, "timestamp", `"1970-01-01T00:00:00.000001"`},
		{named("string", "time.ZonedTimestamp"), `"2024-01-01T01:00:00+01:00"`, "timestamptz", `"2024-01-01T00:00:00+00:00"`},
		{named("string", "time.IsoDate"), `"2024-02-29Z"`, "date", `"2024-02-29"`},
		{named("string", "data.Uuid"), `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, "uuid", `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`},
		{`"type":"array","items":{` + named("int32", "time.Date") + `}`, `[1,null]`, "list<date>", `["1970-01-02",null]`},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"bytes"}`, `{"k\n":"AQ=="}`, "map<string, binary>", `{"k\n":"01"}`},
		{`"type":"struct","fields":[{"field":"at",` + named("int64", "time.Timestamp") + `}]`, `{"at":1000}`, "struct<at timestamp>", `{"at":"1970-01-01T00:00:01"}`},
	} {
		fields, values = append(fields, fmt.Sprintf(`{"field":"c%d",%s}`, i, col[0])), append(values, fmt.Sprintf(`"c%d":%s`, i, col[1]))
		types, want = append(types, fmt.Sprintf("c%d %s", i, col[2])), append(want, fmt.Sprintf(`"c%d":%s`, i, col[3]))
	}
	c := newCLI(t)
	event := withSchema(strings.Join(fields, ","), changeEvent("c", "null", "{"+strings.Join(values, ",")+"}", 1))
	rep := c.json(c.applying([]string{event}, "--key", "c0", "--timezone", "Asia/Tokyo")...)
	assert.Equal(t, strings.Join(types, ", "), rep["definition"].(map[string]any)["schema"])
	assert.Equal(t, "{"+strings.Join(want, ",")+"}\n", c.ok("scan", "t", "--output-format", "jsonl"))
}

func TestWithoutASchemaTheColumnSaysWhatIsMeantOrTheUserMust(t *testing.T) {
	for _, col := range []struct{ typ, value, encoding, want string }{
		{"date", `19723`, "", "2024-01-01"},
		{"timestamp", `1704067200000`, "", "error: .*--debezium-encoding v=us"},
		{"timestamp", `1704067200000`, "ms", "2024-01-01T00:00:00"},
		{"timestamptz", `1704067200000001`, "us", "2024-01-01T00:00:00.000001+00:00"},
		{"timestamp", `86400000`, "ms", "1970-01-02T00:00:00"},
		{"timestamp", `9223372036825200000`, "us", "9999-12-31T23:59:59.999999"},
		{"timestamp", `1704067200000000`, "ms", "error: .*outside the years"},
		{"time", `3600000000`, "us", "01:00:00"},
		{"time", `3600000000`, "", "error: .*--debezium-encoding v=us"},
		{"decimal(9,4)", `"MDk="`, "", "error: .*--debezium-encoding v=base64:4"},
		{"decimal(9,4)", `"MDk="`, "base64:2", "123.4500"},
		{"decimal(9,2)", `"MDk="`, "base64", "123.45"},
		{"float", `0.1`, "", "0.1"},
		{"float", `0.1234567891`, "", "error: .*--widen"},
		{"decimal(9,2)", `"1.25"`, "", "1.25"},
		{"decimal(9,2)", `{"scale":1,"value":"AIA="}`, "", "12.80"},
		{"decimal(9,0)", `"1234"`, "", "error: .*text or base64"},
		{"decimal(9,0)", `"1234"`, "text", "1234"},
		{"decimal(9,0)", `"1234"`, "base64", "-2658824"},
		{"binary", `"AP8="`, "", "00ff"},
	} {
		c := newCLI(t)
		args := c.applying([]string{changeEvent("c", "null", `{"id":1,"v":`+col.value+`}`, 1)}, "--key", "id", "--schema", "id int, v "+col.typ)
		if col.encoding != "" {
			args = append(args, "--debezium-encoding", "v="+col.encoding)
		}
		if strings.HasPrefix(col.want, "error") {
			assert.Regexp(t, col.want, c.fails(exitFailed, args...))
		} else {
			c.ok(args...)
			assert.Equal(t, []string{"1," + col.want}, c.sortedRows("t"))
		}
	}
}

func TestDebeziumThroughKcatIsAppliedOnce(t *testing.T) {
	messages := []string{
		kcatMessage(0, 0, `{"id":1}`, changeEvent("r", "null", `{"id":1,"offset":"a"}`, 5)),
		kcatMessage(1, 0, `{"id":2}`, changeEvent("r", "null", `{"id":2,"offset":"b"}`, 5)),
		kcatMessage(1, 1, `{"id":2}`, changeEvent("u", `{"id":2,"offset":"b"}`, `{"id":3,"offset":"b"}`, 6)),
		kcatMessage(0, 1, `{"id":1}`, changeEvent("u", "null", `{"id":1,"offset":"late"}`, 4)),
		kcatMessage(0, 2, `{"id":4}`, changeEvent("c", "null", `{"id":4,"offset":"d"}`, 7)),
		kcatMessage(0, 3, `{"schema":{"type":"struct"},"payload":{"id":4}}`, changeEvent("d", "null", "null", 8)),
		kcatMessage(0, 4, `{"id":4}`, ""),
		kcatMessage(1, 2, `{"id":5}`, changeEvent("c", "null", `{"id":5,"offset":"e"}`, 9)),
	}
	c := newCLI(t)
	flags := []string{"--key", "id", "--set", "nilas.sequence-field=__source_lsn", "--commit-rows", "2", "--offset-column", "offset", "--offset-by", "partition"}
	c.ok(c.applying(messages[:3], flags...)...)
	assert.Contains(t, c.ok(c.applying(messages, flags...)...), "skipped 3 replayed rows")
	assert.Equal(t, []string{"1,a,5", "3,b,6", "5,e,9"}, c.sortedRows("t"))

	// In a compacted topic, a tombstone may be all that is left of a delete.
	c = newCLI(t)
	c.ok(c.applying([]string{messages[0], messages[4], messages[6]}, "--key", "id", "--schema", "__ts timestamptz")...)
	assert.Equal(t, []string{"1,a,2023-11-14T22:13:20.001+00:00"}, c.sortedRows("t"))
}

func TestAnUnavailableValueIsKept(t *testing.T) {
	events := []string{
		changeEvent("c", "null", `{"id":1,"n":1,"text":"long","data":"AQ==","tags":["x"],"numbers":[7]}`, 1),
		changeEvent("u", "null", `{"id":1,"n":2,"text":"__debezium_unavailable_value","data":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",`+
			`"tags":[ "__debezium_unavailable_value" ],"numbers":[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]}`, 2),
	}
	flags := []string{"--key", "id", "--schema", "n long, text string, data binary, numbers list<long>", "--set"}
	for _, engine := range []string{"deduplicate", "partial-update"} {
		c := newCLI(t)
		c.ok(c.applying(events, append(flags, "nilas.merge-engine="+engine)...)...)
		assert.Equal(t, []string{`1,2,long,01,"[""x""]",[7]`}, c.sortedRows("t"))

		const flattened = `{"id":1,"n":3,"text":"__debezium_unavailable_value","data":"01","tags":["__debezium_unavailable_value"],"numbers":[7],"__op":"u"}`
		c.ok(c.piping(flattened, "upsert", "t", "-", "--op-column", "__op")...)
		assert.Equal(t, []string{`1,3,long,01,"[""x""]",[7]`}, c.sortedRows("t"))
	}
	c := newCLI(t)
	assert.Regexp(t, `line 2, column "text".*placeholder`, c.fails(exitFailed, c.applying(events, append(flags, "nilas.merge-engine=first-row")...)...))
}

func TestADeleteThatMayCarryADefaultAsItsSequenceFieldIsNotLostSilently(t *testing.T) {
	const fields = `{"field":"id","type":"int32"},{"field":"version","type":"int32","default":1},{"field":"note","type":"string","optional":true}`
	event := func(op, before, after string) string { return withSchema(fields, changeEvent(op, before, after, 1)) }
	c := newCLI(t)
	c.ok(c.applying([]string{event("c", "null", `{"id":1,"version":3}`), event("c", "null", `{"id":2,"version":0,"note":"a"}`)},
		"--key", "id", "--set", "nilas.sequence-field=version")...)
	keyOnly := `{"id":1,"version":1,"note":null}`
	assert.Contains(t, c.fails(exitFailed, c.applying([]string{event("d", keyOnly, "null")})...), "may be a default")
	assert.Contains(t, c.fails(exitFailed, c.applying([]string{changeEvent("d", keyOnly, "null", 1)})...), "replica-identity=full")
	c.ok(c.applying([]string{event("d", `{"id":1,"version":3}`, "null"), event("d", `{"id":2,"version":0,"note":"a"}`, "null")})...)
	assert.Equal(t, "0\n", c.ok("scan", "t", "--count"))
}

func TestWhatDebeziumSaysThatCannotBeHonoured(t *testing.T) {
	c := newCLI(t)
	c.ok(c.applying([]string{changeEvent("c", "null", `{"id":1,"version":3}`, 1)}, "--key", "id", "--schema", "version long", "--set", "nilas.sequence-field=version")...)
	for want, event := range map[string]string{
		`invalid JSON: expected a name`: `{"op":"c","after":{"id":1,"version":4,}}`,
		`the op "x" is unknown`:         changeEvent("x", "null", "null", 2),
		`lacks the key \(id\)`:          changeEvent("d", "null", "null", 2),
		`no value of the sequence`:      changeEvent("d", `{"id":1,"version":0}`, "null", 2),
		`REPLICA IDENTITY FULL`:         changeEvent("d", `{"id":1}`, "null", 2),
		`no row in "after"`:             changeEvent("u", "null", `"{}"`, 2),
		`not a Debezium change event`:   `{"id":1,"__deleted":"true"}`,
		`not a JSON object`:             kcatMessage(0, 0, "", "Struct{id=1}"),
		`"blob" is unknown`:             withSchema(`{"field":"id","type":"blob"}`, changeEvent("c", "null", `{"id":1}`, 2)),
		`--evolve-schema`:               changeEvent("c", "null", `{"id":1,"version":4,"new":1}`, 2),
	} {
		assert.Regexp(t, "line 1.*"+want, c.fails(exitFailed, c.applying([]string{event})...))
	}
	c.ok("alter", "t", "--set", "nilas.debezium.replica-identity=full")
	good := []string{changeEvent("d", `{"id":1,"version":3}`, "null", 2)}
	assert.Contains(t, c.fails(exitFailed, c.applying(good, "--offset-column", "offset")...), `the event has no field "offset"`)
	assert.Contains(t, c.fails(exitFailed, "ingest", "u", "-", "--input-format", "debezium-json"), "nilas upsert")
	assert.Contains(t, c.fails(exitFailed, "scan", "-", "--input-format", "debezium-json"), "only upsert")
	assert.Equal(t, []string{"1,3"}, c.sortedRows("t"))
	assert.Equal(t, 1.0, c.json(c.applying(good, "--offset-column", "source.lsn")...)["keys_deleted"])
}

func TestTypesThatOnlyASchemaCouldTellAreNotInferred(t *testing.T) {
	c := newCLI(t)
	events := []string{
		changeEvent("c", "null", `{"id":1,"price":"MDk=","due":20514,"city":"Oslo","paid":true}`, 1),
		changeEvent("c", "null", `{"id":2,"price":"AeJA","due":20515,"city":"Bergen","paid":true}`, 2),
	}
	assert.Contains(t, c.fails(exitFailed, c.applying(events, "--key", "id")...), "--schema 'price string, due long'")
	c.ok(c.applying(events, "--key", "id", "--schema", "price decimal(9,2), due date", "--debezium-encoding", "price=base64:2")...)
	assert.Equal(t, []string{"1,123.45,2026-03-02,Oslo,true", "2,1234.56,2026-03-03,Bergen,true"}, c.sortedRows("t"))
	more := []string{changeEvent("c", "null", `{"id":3,"seen":1704067200000}`, 3)}
	assert.Contains(t, c.fails(exitFailed, c.applying(more, "--evolve-schema")...), "--schema 'seen long'")

	flattened := c.piping(`{"id":1,"n":2,"price":"MDk=","city":"Oslo","__op":"c"}`, "upsert", "u", "-", "--key", "id", "--op-column", "__op")
	assert.Regexp(t, "decimal.handling.mode=string.*--schema 'price string'", c.fails(exitFailed, flattened...))
}

func TestAFloatColumnDoesNotRoundTheDoublesOfAWidenedSource(t *testing.T) {
	event := func(typ string) []string {
		return []string{withSchema(`{"field":"id","type":"int32"},{"field":"v","type":"`+typ+`"}`, changeEvent("c", "null", `{"id":1,"v":0.1}`, 1))}
	}
	c := newCLI(t)
	c.ok(c.applying(event("float"), "--key", "id")...)
	assert.Contains(t, c.fails(exitFailed, c.applying(event("double"))...), "--widen")
	c.ok("alter", "t", "--widen", "v double")
	c.ok(c.applying(event("double"))...)
	assert.Equal(t, []string{"1,0.1"}, c.sortedRows("t"))
}

func TestAFillerInTheOldRowIsNotTakenForTheKey(t *testing.T) {
	const fields = `{"field":"id","type":"int32"},{"field":"door","type":"int32"},{"field":"label","type":"string","optional":true}`
	event := func(op, before, after string) string { return withSchema(fields, changeEvent(op, before, after, 1)) }
	rows := []string{event("c", "null", `{"id":0,"door":7}`), event("c", "null", `{"id":1,"door":0,"label":"a"}`), event("c", "null", `{"id":2,"door":8}`)}
	c := newCLI(t)
	c.ok(c.applying(rows, "--key", "door")...)
	for _, unsure := range []string{
		event("d", `{"id":2,"door":0,"label":null}`, "null"),
		event("u", `{"id":2,"door":0,"label":null}`, `{"id":2,"door":8}`),
		kcatMessage(0, 0, `{"id":2}`, event("u", "null", `{"id":2,"door":9}`)),
		kcatMessage(0, 0, `{"id":2}`, changeEvent("d", `{"id":2,"door":7}`, "null", 1)),
	} {
		assert.Contains(t, c.fails(exitFailed, c.applying([]string{unsure})...), "may be a filler")
	}
	c.ok(c.applying([]string{event("d", `{"id":1,"door":0,"label":"a"}`, "null")})...)
	assert.Equal(t, []string{"0,7,", "2,8,"}, c.sortedRows("t"))

	// Zero is a fine value of the primary key.
	c.ok("alter", "t", "--key", "id")
	c.ok(c.applying([]string{kcatMessage(0, 0, `{"id":0}`, event("d", `{"id":0,"door":0}`, "null"))})...)
	assert.Equal(t, []string{"2,8,"}, c.sortedRows("t"))
}

func TestATableTakesTheEventsOfOneSourceTable(t *testing.T) {
	from := func(table string, id int) string {
		return fmt.Sprintf(`{"after":{"id":%d},"source":{"name":"eu","db":"shop","schema":"public","table":%q},"op":"c"}`, id, table)
	}
	c := newCLI(t)
	assert.Contains(t, c.fails(exitFailed, c.applying([]string{from("a", 1), from("b", 1)}, "--key", "id")...), "source table eu.shop.public.b,")
	c.ok(c.applying([]string{from("a", 1)}, "--key", "id")...)
	assert.Contains(t, c.fails(exitFailed, c.applying([]string{from("b", 2)})...), "nilas.debezium.source-tables=eu.shop.public.a,eu.shop.public.b")
	c.ok("alter", "t", "--set", "nilas.debezium.source-tables=eu.shop.public.*")
	c.ok(c.applying([]string{from("b", 2)})...)
	assert.Equal(t, []string{"1", "2"}, c.sortedRows("t"))

	c = newCLI(t)
	c.ok(c.applying([]string{from("a", 1), from("b", 1)}, "--key", "__source_table,id", "--schema", "id long, __source_table string")...)
	assert.Equal(t, []string{"1,a", "1,b"}, c.sortedRows("t"))

	// Offsets for each topic do not keep the keys of two shards apart.
	shard := func(db string) string {
		return fmt.Sprintf(`{"topic":%q,"partition":0,"offset":0,"payload":%q}`, db, strings.Replace(from("a", 1), "shop", db, 1))
	}
	c = newCLI(t)
	byTopic := c.applying([]string{shard("north"), shard("south")}, "--key", "id", "--offset-column", "offset", "--offset-by", "topic,partition")
	assert.Contains(t, c.fails(exitFailed, byTopic...), "source table eu.south.public.a,")
}
