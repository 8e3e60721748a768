package main

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	unavailable = `"__debezium_unavailable_value"`
	keyField    = `{"field":"id","type":"int32"}`
	noteFields  = keyField + `,{"field":"n","type":"int32","optional":true},{"field":"big","type":"string","optional":true}`
)

// connector writes the messages that Debezium sends for a PostgreSQL table (id, n, big), whose big values are TOASTed.
type connector struct {
	headers    bool
	partitions [][]string
	lsn        int
	rows       map[int][2]string
}

func newConnector(partitions int, headers bool) *connector {
	return &connector{headers: headers, partitions: make([][]string, partitions), rows: map[int][2]string{}}
}

// send adds a message to the partition of a key. An empty op makes a tombstone.
func (s *connector) send(id int, op, before, after, header string) {
	p, payload, key := id%len(s.partitions), "", fmt.Sprintf(`{"id":%d}`, id)
	if op != "" {
		payload = withSchema(noteFields, changeEvent(op, before, after, s.lsn))
	}
	message := kcatMessage(p, len(s.partitions[p]), key, payload)
	if s.headers {
		message = `{"headers":["__debezium.context.taskId","0"` + header + "]," + message[1:]
	}
	s.partitions[p] = append(s.partitions[p], message)
}

func (s *connector) write(op string, id int, big, header string) {
	n, row := strconv.Itoa(s.lsn), s.rows[id]
	if row[0] = n; big != unavailable {
		row[1] = big
	} else if row[1] == "null" {
		big = "null"
	}
	s.rows[id] = row
	s.send(id, op, "null", fmt.Sprintf(`{"id":%d,"n":%s,"big":%s}`, id, n, big), header)
}

func (s *connector) remove(id int, header string) {
	delete(s.rows, id)
	s.send(id, "d", fmt.Sprintf(`{"id":%d,"n":null,"big":null}`, id), "null", header)
	s.send(id, "", "", "", "")
}

func (s *connector) set(id int, big string) {
	op := "c"
	if _, exists := s.rows[id]; exists {
		op = "u"
	}
	s.lsn++
	s.write(op, id, big, "")
}

func (s *connector) move(from, to int) {
	s.lsn++
	s.rows[to] = s.rows[from]
	s.remove(from, fmt.Sprintf(`,"__debezium.newkey","{\"id\":%d}"`, to))
	s.write("c", to, unavailable, fmt.Sprintf(`,"__debezium.oldkey","{\"id\":%d}"`, from))
}

func (s *connector) truncate(partitions ...int) {
	s.lsn++
	clear(s.rows)
	for _, p := range partitions {
		s.send(p, "t", "null", "null", "")
	}
}

func (s *connector) churn(r *rand.Rand, steps int) {
	for range steps {
		id, other := r.IntN(8), r.IntN(8)
		_, exists := s.rows[id]
		_, taken := s.rows[other]
		switch dice := r.IntN(40); {
		case dice == 0:
			s.truncate(r.Perm(len(s.partitions))[:1+r.IntN(len(s.partitions))]...)
		case !exists || dice < 8:
			s.set(id, fmt.Sprintf(`"text %d"`, s.lsn))
		case dice < 10:
			s.set(id, "null")
		case dice < 16:
			s.lsn++
			s.remove(id, "")
		case dice < 32 && !taken:
			s.move(id, other)
		default:
			s.set(id, unavailable)
		}
	}
}

func (s *connector) check(c *cli) {
	c.t.Helper()
	var want []string
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		want = append(want, fmt.Sprintf("%d,%s,%s", id, s.rows[id][0], strings.Trim(strings.TrimSuffix(s.rows[id][1], "null"), `"`)))
	}
	require.ElementsMatch(c.t, want, c.sortedRows("t", "--select", "id,n,big"))
}

// consume applies messages with their offsets, and expects no warning.
func (c *cli) consume(messages []string, flags ...string) {
	c.t.Helper()
	res := c.run(c.applying(messages, append(flags, "--key", "id", "--offset-column", "offset", "--offset-by", "partition")...)...)
	require.Equal(c.t, 0, res.code, res.stderr)
	require.NotContains(c.t, res.stderr, "warning")
}

func TestATableEqualsItsSourceWhereverTheStreamIsCut(t *testing.T) {
	for seed := range uint64(6) {
		r, c, s := rand.New(rand.NewPCG(seed, 0)), newCLI(t), newConnector(1, seed%2 == 0)
		flags := [][]string{nil, {"--format-version", "3"}, {"--set", "nilas.sequence-field=__source_lsn"}}[seed%3]
		for range 4 {
			s.churn(r, 15)
			// Each run replays the topic, and the first ends anywhere.
			topic, pace := s.partitions[0], append(flags, "--commit-rows", strconv.Itoa(2+r.IntN(8)))
			c.consume(topic[:len(topic)-r.IntN(12)], pace...)
			c.consume(topic, pace...)
			s.check(c)
		}
	}
}

// mixed returns the messages of all partitions, which take turns of any length.
func (s *connector) mixed(r *rand.Rand) (messages []string) {
	for left := slices.Clone(s.partitions); slices.ContainsFunc(left, func(p []string) bool { return len(p) > 0 }); {
		p := r.IntN(len(left))
		n := min(len(left[p]), r.IntN(20))
		messages, left[p] = append(messages, left[p][:n]...), left[p][n:]
	}
	return messages
}

func TestPartitionsMayInterleaveInAnyWayWithinACommit(t *testing.T) {
	for seed := range uint64(6) {
		r, c, s := rand.New(rand.NewPCG(seed, 1)), newCLI(t), newConnector(3, seed%2 == 0)
		for range 3 {
			s.churn(r, 40)
			c.consume(s.mixed(r))
			s.check(c)
		}
	}
}

func TestPartitionsMayInterleaveInAnyWayAcrossCommits(t *testing.T) {
	for seed := range uint64(6) {
		r, c, s := rand.New(rand.NewPCG(seed, 2)), newCLI(t), newConnector(3, true)
		flags := [][]string{nil, {"--format-version", "3", "--partition-by", "bucket(2, n)"}, {"--set", "nilas.sequence-field=__source_lsn"}}[seed%3]
		flags = append(flags, "--key", "id", "--offset-column", "offset", "--offset-by", "partition", "--schema", "__source_lsn long")
		for range 3 {
			s.churn(r, 25)
			topic, pace := s.mixed(r), append(flags, "--commit-rows", strconv.Itoa(2+r.IntN(12)))
			c.ok(c.applying(topic[:len(topic)-r.IntN(20)], pace...)...)
			c.run("compact", "t", "--rewrite-all")
			assert.NotContains(t, c.run(c.applying(topic, pace...)...).stderr, "no longer", seed)
			s.check(c)
		}
		c.ok("verify", "t")
	}
}

func TestAKeyChangeGetsTheLastValuesOfItsOldKeyFromALaterCommit(t *testing.T) {
	for _, headers := range []bool{true, false} {
		c, s := newCLI(t), newConnector(2, headers)
		s.set(0, `"older"`)
		s.set(2, `"older"`)
		c.consume(s.partitions[0])
		s.set(0, `"newer"`)
		s.set(2, `"newer"`)
		s.move(0, 1)
		s.move(2, 3)
		s.set(1, unavailable)
		s.set(3, `"older"`)
		for _, partition := range []int{1, 0} {
			c.ok(c.applying(s.partitions[partition], "--offset-column", "offset", "--offset-by", "partition", "--commit-rows", "1")...)
		}
		s.check(c)
	}
}

func TestAKeyChangeTakesNothingFromARowThatALateTruncateEnds(t *testing.T) {
	for _, rows := range []string{"1", "9"} {
		c, s := newCLI(t), newConnector(2, true)
		s.set(1, `"truncated"`)
		s.truncate(0)
		s.set(3, `"moved"`)
		s.move(3, 1)
		c.consume(s.partitions[1], "--commit-rows", rows)
		c.consume(s.partitions[0])
		s.check(c)
	}
}

func TestAKeyChangeThatIsSentAgainKeepsItsValues(t *testing.T) {
	c, s := newCLI(t), newConnector(1, true)
	s.set(0, `"moved"`)
	s.move(0, 1)
	s.set(0, `"another"`)
	for _, messages := range [][]string{s.partitions[0], s.partitions[0][1:]} {
		c.ok(c.applying(messages, "--key", "id", "--schema", "__source_lsn long")...)
		s.check(c)
	}
}

func TestARowThatDepartsInItsFirstCommitIsOnlyInAFileThatEraseFinds(t *testing.T) {
	const secret = "a private matter"
	for _, version := range []string{"2", "3"} {
		for _, erased := range []bool{false, true} {
			c, s := newCLI(t), newConnector(2, true)
			s.set(2, `"stays"`)
			s.set(0, strconv.Quote(secret))
			s.move(0, 1)
			c.consume(s.partitions[0], "--format-version", version)
			assert.Equal(t, []string{"2"}, c.sortedRows("t", "--select", "id"))
			if erased {
				c.ok("erase", "t", "--where", "id = 0")
			}
			require.NoError(t, filepath.WalkDir(c.warehouse, func(path string, _ fs.DirEntry, err error) error {
				if data, _ := os.ReadFile(path); erased || strings.HasSuffix(path, ".json") {
					assert.NotContains(t, string(data), secret, path)
					assert.NotContains(t, string(data), base64.StdEncoding.EncodeToString([]byte(secret)), path)
				}
				return err
			}))
			if !erased {
				c.consume(s.partitions[1])
				s.check(c)
			}
		}
	}
}

func TestAKeyChangeKeepsItsValuesWhicheverPartitionIsCommittedFirst(t *testing.T) {
	for first := range 2 {
		c, s := newCLI(t), newConnector(2, true)
		s.set(0, `"long"`)
		c.consume(s.partitions[0])
		s.move(0, 1)
		c.consume(s.partitions[first])
		c.ok("compact", "t", "--rewrite-all")
		c.consume(s.partitions[1-first])
		s.check(c)
	}
}

func TestAnUpdateOfATablesOwnKeyKeepsUnchangedValues(t *testing.T) {
	c := newCLI(t)
	events := []string{
		changeEvent("c", "null", `{"id":1,"big":"long text"}`, 1),
		changeEvent("u", `{"id":1}`, `{"id":2,"big":`+unavailable+`}`, 1),
		changeEvent("u", `{"id":2}`, `{"id":3,"big":`+unavailable+`}`, 1),
	}
	c.ok(c.applying(events, "--key", "id", "--commit-rows", "2")...)
	assert.Equal(t, []string{"3,long text"}, c.sortedRows("t"))
}

func TestAnUnchangedValueThatTheTableNeverHadIsNullWithAWarning(t *testing.T) {
	events := []string{withSchema(noteFields, changeEvent("u", "null", `{"id":1,"n":2,"big":`+unavailable+`}`, 1))}
	c := newCLI(t)
	assert.Regexp(t, `column big is null .*\(1, such as id="1"\)`, c.run(c.applying(events, "--key", "id")...).stderr)
	assert.Equal(t, []string{"1,2,"}, c.sortedRows("t"))
	c = newCLI(t)
	assert.Contains(t, c.fails(exitFailed, c.applying(events, "--key", "id", "--schema", "big string not null")...), "no earlier row to keep one from")
}

func TestATruncateAcrossPartitionsAndCommits(t *testing.T) {
	history := func(copies ...int) *connector {
		s := newConnector(2, false)
		s.set(0, `"old"`)
		s.set(1, `"old"`)
		s.truncate(copies...)
		s.set(2, `"new"`)
		s.set(3, `"new"`)
		return s
	}
	// The other partition's earlier events come late, and so does its copy of the truncate.
	for _, s := range []*connector{history(0), history(0, 1)} {
		c := newCLI(t)
		c.consume(slices.Concat(s.partitions...), "--commit-rows", "1")
		s.check(c)
	}

	// The other partition's later events come early, and one is a read without a position of its own.
	c, s := newCLI(t), history(0)
	s.set(5, `"read"`)
	early := slices.Clone(s.partitions[1])
	read := strings.NewReplacer(`"op":"c"`, `"op":"r"`, `"lsn":6`, `"lsn":null,"sequence":"[\"5\",\"6\"]"`)
	early[2] = kcatMessage(1, 2, `{"id":5}`, withSchema(noteFields, read.Replace(changeEvent("c", "null", `{"id":5,"n":6,"big":"read"}`, 6))))
	c.consume(slices.Concat(early, s.partitions[0]), "--commit-rows", "1")
	s.check(c)

	// Rows that were written before the table had the column cannot be told apart, even once it has.
	c, s = newCLI(t), history(0)
	c.ok("create", "t", "--key", "id", "--schema", "id int, n int, big string")
	c.consume(s.partitions[1], "--commit-rows", "1")
	var refusal string
	for _, evolve := range []string{"--evolve-schema=false", "--evolve-schema"} {
		refusal = c.fails(exitFailed, c.applying(s.partitions[0], "--offset-column", "offset", "--offset-by", "partition", evolve)...)
		c.run("alter", "t", "--add-column", "__source_lsn long")
	}
	_, snapshot, _ := strings.Cut(refusal, "back to snapshot ")
	require.Equal(t, []string{"1", "3"}, c.sortedRows("t", "--select", "id"), refusal)
	c.ok("rollback", "t", "--snapshot", strings.Fields(snapshot)[0])
	c.consume(slices.Concat(s.partitions[1], s.partitions[0]), "--commit-rows", "1", "--evolve-schema", "--schema", "__source_lsn long")
	s.check(c)

	// A table that may evolve gets the column when a second partition shows.
	c, s = newCLI(t), history(0)
	c.consume(s.partitions[0][:1])
	require.Equal(t, []string{"0,1,old"}, c.sortedRows("t"))
	c.consume(slices.Concat(s.partitions[1], s.partitions[0]), "--commit-rows", "1", "--evolve-schema")
	s.check(c)
}

func TestATruncateWithoutAPositionActsWhereItArrives(t *testing.T) {
	event := func(table, op, after string) string {
		return fmt.Sprintf(`{"after":%s,"source":{"connector":"mysql","db":"shop","table":%q},"op":%q}`, after, table, op)
	}
	c := newCLI(t)
	c.ok(c.applying([]string{event("a", "c", `{"id":1}`), event("a", "c", `{"id":2}`)}, "--key", "id")...)
	c.ok(c.applying([]string{event("a", "u", `{"id":2}`)})...)
	rep := c.json(c.applying([]string{event("a", "c", `{"id":3}`), event("a", "t", "null"), event("a", "c", `{"id":2}`)})...)
	assert.Equal(t, []any{2.0, 1.0}, []any{rep["rows_removed"], rep["keys_inserted"]})
	assert.Equal(t, []string{"2"}, c.sortedRows("t"))

	c.ok("alter", "t", "--set", "nilas.debezium.source-tables=shop.a,shop.b")
	assert.Contains(t, c.fails(exitFailed, c.applying([]string{event("b", "t", "null")})...), "takes the events of several")
	c.ok("alter", "t", "--set", "nilas.debezium.source-tables=shop.a")
	c.ok(c.applying([]string{event("a", "t", "null")})...)
	assert.Equal(t, "0\n", c.ok("scan", "t", "--count"))
}

func TestAReadWithoutAPositionIsCurrentWhereItArrives(t *testing.T) {
	event := func(op string, id, n int, big, lsn string) string {
		after := fmt.Sprintf(`{"id":%d,"n":%d,"big":%s}`, id, n, big)
		return withSchema(noteFields, strings.Replace(changeEvent(op, "null", after, 0), `"lsn":0`, `"lsn":`+lsn, 1))
	}
	events := []string{
		event("r", 1, 1, `"read"`, "null"),
		event("c", 2, 1, `"made"`, "20"),
		event("r", 2, 2, `"read"`, "null"),
		event("u", 2, 9, `"stale"`, "10"),
		event("c", 3, 1, `"made"`, "30"),
		event("r", 3, 2, `"read"`, "null"),
		event("u", 3, 3, unavailable, "31"),
	}
	for _, rows := range []string{"1", "2", "9"} {
		c := newCLI(t)
		c.ok(c.applying(events, "--key", "id", "--set", "nilas.sequence-field=__source_lsn", "--commit-rows", rows)...)
		assert.Equal(t, []string{"1,1,read,", "2,2,read,20", "3,3,read,31"}, c.sortedRows("t"))
		assert.Contains(t, c.fails(exitFailed, c.applying([]string{event("u", 1, 1, "null", "null")})...), "no value for the sequence field")
	}
}

func TestValuesThatIcebergLacks(t *testing.T) {
	named := func(typ, name string) string { return fmt.Sprintf(`"type":%q,"name":"io.debezium.time.%s"`, typ, name) }
	const text, latest, earliest = `"type":"string"`, "9999-12-31T23:59:59.999999", "0001-01-01T00:00:00"
	for _, group := range []struct {
		from, column string
		values       map[string]string
	}{
		{named("int32", "Date"), "date", map[string]string{
			"2146033979": "9999-12-31", "-2147472692": "9999-12-31", "-622191234": "9999-12-31", "-2147472691": "0001-01-01", "-625821272": "0001-01-01",
			"3000000": "+10183-09-21", "-800000": "-0221-09-04",
		}},
		{named("int64", "Timestamp"), "timestamp", map[string]string{"9223372036825200000": latest, "-9223372036832400000": earliest}},
		{named("int64", "MicroTimestamp"), "timestamp", map[string]string{"9223372036854775807": latest, "-9223372036854775808": earliest}},
		{named("int64", "NanoTimestamp"), "timestamp", map[string]string{"1000000999": "1970-01-01T00:00:01", "-100": "1969-12-31T23:59:59.999999"}},
		{named("int64", "NanoTimestamp"), "timestamp_ns", map[string]string{
			"100": "1970-01-01T00:00:00.0000001", "9223372036854775807": "2262-04-11T23:47:16.854775", "-9223372036854775808": "1677-09-22T00:00:00",
		}},
		{named("string", "ZonedTimestamp"), "timestamptz", map[string]string{
			`"infinity"`: latest + "+00:00", `"-infinity"`: earliest + "+00:00", `"2024-01-01T01:00:00.1234567+01:00"`: "2024-01-01T00:00:00.123456+00:00",
		}},
		{named("string", "IsoDate"), "date", map[string]string{`"-5877611-06-21Z"`: "9999-12-31", `"-5877611-06-22Z"`: "0001-01-01"}},
		{named("int64", "MicroTime"), "time", map[string]string{"86400000000": "23:59:59.999999"}},
		{named("string", "IsoTime"), "time", map[string]string{`"01:00:00.1234567Z"`: "01:00:00.123456"}},
		{text, "decimal(5,2)", map[string]string{`"NAN"`: "", `"POSITIVE_INFINITY"`: "999.99", `"NEGATIVE_INFINITY"`: "-999.99"}},
		{text, "string", map[string]string{`"NAN"`: "NAN", `"infinity"`: "infinity"}},
		{`"type":"double"`, "double", map[string]string{`"NaN"`: "NaN", `"-Infinity"`: "-Infinity"}},
	} {
		var events, want []string
		for value, spelled := range group.values {
			events = append(events, withSchema(keyField+`,{"field":"v",`+group.from+`}`, changeEvent("c", "null", fmt.Sprintf(`{"id":%d,"v":%s}`, len(want), value), 1)))
			want = append(want, fmt.Sprintf("%d,%s", len(want), spelled))
		}
		c := newCLI(t)
		c.ok(c.applying(events, "--key", "id", "--format-version", "3", "--schema", "v "+group.column)...)
		assert.Equal(t, want, c.sortedRows("t"), group.from)
	}

	// The seventh digit of a key may be all that tells two rows apart.
	c := newCLI(t)
	event := withSchema(`{"field":"at",`+named("int64", "NanoTimestamp")+`}`, changeEvent("c", "null", `{"at":100}`, 1))
	assert.Contains(t, c.fails(exitFailed, c.applying([]string{event}, "--key", "at")...), "cannot hold all of its digits")
}

// altered returns the inserts of rows, each with its own fields, as one partition.
func altered(fieldsAndRows ...string) (messages []string) {
	for pair := range slices.Chunk(fieldsAndRows, 2) {
		messages = append(messages, kcatMessage(0, len(messages), "", withSchema(pair[0], changeEvent("c", "null", pair[1], 1+len(messages)))))
	}
	return messages
}

func TestTheTableFollowsTheTypesOfItsSource(t *testing.T) {
	fields := func(id, n, price, day string) string {
		scale, precision, _ := strings.Cut(price, "/")
		return fmt.Sprintf(`{"field":"id","type":%q},{"field":"l","type":"array","items":{"type":%q}},{"field":"price","type":"bytes",`+
			`"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":%q,"connect.decimal.precision":%q}},`+
			`{"field":"day","type":"int64","name":"io.debezium.time.%s"}`, id, n, scale, precision, day)
	}
	messages := altered(
		fields("int32", "float", "2/5", "Date"), `{"id":1,"l":[0.1],"price":"MDk=","day":1}`,
		fields("int32", "float", "2/5", "Date"), `{"id":2,"l":[],"price":"AQ==","day":1}`,
		fields("int64", "double", "0/6", "Date"), `{"id":5000000000,"l":[0.1],"price":"MDk=","day":2}`,
		fields("int64", "double", "4/6", "Timestamp"), `{"id":2,"l":[],"price":"MDk=","day":1}`,
	)
	for _, flags := range [][]string{{"1", "--partition-by", "bucket(2, id)"}, {"1", "--format-version", "3"}, {"2", "--partition-by", "id"}, {"9"}} {
		c := newCLI(t)
		for range 2 {
			c.consume(messages, append([]string{"--evolve-schema", "--commit-rows"}, flags...)...)
			assert.Equal(t, []string{
				"1,[0.10000000149011612],123.4500,1970-01-02T00:00:00", "2,[],1.2345,1970-01-01T00:00:00.001", "5000000000,[0.1],12345.0000,1970-01-03T00:00:00",
			}, c.sortedRows("t"), flags)
		}
		c.ok("verify", "t")
	}
}

func TestARealInADoubleColumnKeepsItsDigitsUnlessTheSourceWidensIt(t *testing.T) {
	const single, double = keyField + `,{"field":"x","type":"float"}`, keyField + `,{"field":"x","type":"double"}`
	messages := altered(single, `{"id":1,"x":0.1}`, double, `{"id":2,"x":0.1}`, single, `{"id":3,"x":0.1}`)
	for _, rows := range []string{"1", "2", "3"} {
		for want, schema := range map[string]string{"0.1": "id int, x double", "0.10000000149011612": "id int"} {
			c := newCLI(t)
			for _, rows := range []string{rows, "1"} {
				c.consume(messages, "--evolve-schema", "--schema", schema, "--commit-rows", rows)
				assert.Equal(t, []string{"1," + want, "2,0.1", "3," + want}, c.sortedRows("t"), rows)
			}
		}
	}
}

func TestANewRequiredColumnsDefaultReachesEarlierRows(t *testing.T) {
	const added = keyField + `,{"field":"tier","type":"string","default":"basic"},{"field":"ok","type":"boolean","default":true},` +
		`{"field":"rate","type":"double","default":1},{"field":"at","type":"int64","name":"io.debezium.time.Timestamp","default":1000},` +
		`{"field":"maybe","type":"int32","optional":true,"default":7}`
	messages := altered(keyField, `{"id":1}`, keyField, `{"id":2}`, added, `{"id":3,"tier":"gold","ok":false,"rate":2,"at":2000,"maybe":8}`, keyField, `{"id":4}`)
	for _, version := range []string{"2", "3"} {
		for _, rows := range []string{"1", "9"} {
			c := newCLI(t)
			for range 2 {
				c.consume(messages, "--evolve-schema", "--format-version", version, "--commit-rows", rows)
				const usual = ",basic,true,1.0,1970-01-01T00:00:01,"
				assert.Equal(t, []string{"1" + usual, "2" + usual, "3,gold,false,2.0,1970-01-01T00:00:02,8", "4" + usual}, c.sortedRows("t"))
				c.ok("compact", "t", "--rewrite-all")
			}
		}
	}
}

func TestALoadThatStartsOverDoesNotConflictWithItsOwnChangeOfColumns(t *testing.T) {
	const wider = `{"field":"id","type":"int64"},{"field":"tier","type":"string","default":"basic"}`
	message := func(partition, offset, id int, fields, more string) string {
		return kcatMessage(partition, offset, fmt.Sprintf(`{"id":%d}`, id), withSchema(fields, changeEvent("c", "null", fmt.Sprintf(`{"id":%d%s}`, id, more), id)))
	}
	for _, version := range []string{"2", "3"} {
		c := newCLI(t)
		c.consume([]string{message(0, 0, 1, keyField, "")}, "--format-version", version)
		// A second partition makes the load start over, with a column for the rows' positions.
		c.consume([]string{message(1, 0, 3, wider, `,"tier":"gold"`)}, "--evolve-schema")
		c.consume([]string{message(0, 1, 2, keyField, "")}, "--evolve-schema")
		assert.Equal(t, []string{"1,basic", "2,basic", "3,gold"}, c.sortedRows("t", "--select", "id,tier"))
	}
}

func TestColumnsThatAreDroppedRenamedOrFilledByAFunction(t *testing.T) {
	const a, b = `,{"field":"a","type":"int32","default":1}`, `,{"field":"b","type":"string"}`
	c := newCLI(t)
	c.ok("create", "t", "--key", "id", "--schema", "id int, a int not null, b string not null")
	res := c.run(c.applying(altered(
		keyField+a+b, `{"id":1,"a":5,"b":"x"}`,
		keyField+strings.Replace(a, `"a"`, `"z"`, 1)+strings.Replace(b, `}`, `,"optional":true}`, 1), `{"id":2,"z":6,"b":null}`,
		keyField+`,{"field":"at","type":"int64","name":"io.debezium.time.Timestamp","default":0}`, `{"id":3,"at":1000}`,
	), "--evolve-schema", "--commit-rows", "1")...)
	assert.Regexp(t, "(?s)new column z in the place of a.*required column at without a constant default", res.stderr)
	assert.Equal(t, []string{"1,5,x,,", "2,,,6,", "3,,,,1970-01-01T00:00:01"}, c.sortedRows("t"))
}

func TestADryRunOfEventsAltersNothing(t *testing.T) {
	c := newCLI(t)
	messages := altered(keyField, `{"id":1}`, `{"field":"id","type":"int64"},{"field":"n","type":"int32","default":1}`, `{"id":5000000000,"n":2}`)
	c.consume(messages[:1])
	before := c.storedFiles()
	c.consume(messages, "--evolve-schema", "--dry-run")
	assert.Equal(t, before, c.storedFiles())
}

// expireEvents leaves only a compaction's snapshot.
func (c *cli) expireEvents() {
	c.t.Helper()
	c.ok("compact", "t", "--rewrite-all")
	c.ok("expire", "t", "--older-than", "0s", "--retain-last", "1")
	require.Len(c.t, c.json("inspect", "t", "snapshots")["snapshots"], 1)
}

func TestATruncateIsRememberedAfterItsSnapshotHasExpired(t *testing.T) {
	s := newConnector(2, false)
	s.set(1, `"old"`)
	s.truncate(0, 1)
	s.set(2, `"new"`)
	for _, offsets := range [][]string{{"--offset-column", "offset", "--offset-by", "partition"}, nil} {
		c := newCLI(t)
		c.ok(c.applying(s.partitions[0], append(offsets, "--key", "id")...)...)
		c.expireEvents()
		c.ok(c.applying(s.partitions[1], offsets...)...)
		s.check(c)
	}
}

func TestATruncateThatWasRolledBackIsAppliedAgainAfterAnExpiry(t *testing.T) {
	c, s := newCLI(t), newConnector(1, false)
	s.set(1, `"old"`)
	c.consume(s.partitions[0])
	first := c.json("inspect", "t", "snapshots")["snapshots"].([]any)[0].(fields)["snapshot_id"].(string)
	s.truncate(0)
	s.set(2, `"new"`)
	c.consume(s.partitions[0])
	c.ok("rollback", "t", "--snapshot", first)
	c.expireEvents()
	c.consume(s.partitions[0])
	s.check(c)
}

func TestAnOvertakenTruncateSparesRowsWithoutPositionsAfterAnExpiry(t *testing.T) {
	c, s := newCLI(t), newConnector(2, false)
	s.truncate(0)
	s.set(1, `"new"`)
	c.ok("create", "t", "--key", "id", "--schema", "id int, n int, big string")
	c.consume(s.partitions[1])
	c.ok("alter", "t", "--add-column", "__source_lsn long")
	s.set(3, `"new"`)
	c.consume(s.partitions[1])
	c.expireEvents()
	assert.Contains(t, c.fails(exitFailed, c.applying(s.partitions[0], "--offset-column", "offset", "--offset-by", "partition")...), "was truncated at LSN 1")
	s.check(c)
}

func TestAFailureAfterAChangeOfColumnsIsPartlyDone(t *testing.T) {
	const n = keyField + `,{"field":"n","optional":true,"type":%q}`
	first := altered(fmt.Sprintf(n, "int32"), `{"id":1,"n":1}`)
	for name, fields := range map[string]string{
		"widened": fmt.Sprintf(n, "int64"), "retyped": fmt.Sprintf(n, "double"),
		"filled": fmt.Sprintf(n, "int32") + `,{"field":"tier","type":"string","default":"basic"}`,
	} {
		for _, flags := range [][]string{{"--evolve-schema"}, {"--evolve-schema", "--commit-rows", "5"}} {
			c, bad := newCLI(t), altered(fields, `{"id":null,"n":2}`)
			c.ok(c.applying(first, "--key", "id", "--format-version", "2")...)
			c.fails(exitFailed, c.applying(bad, append(flags, "--dry-run")...)...)
			assert.Contains(t, c.fails(exitPartlyDone, c.applying(bad, flags...)...), "has changed its columns", name)
			// The table has those columns now, so the same failure changes nothing.
			c.fails(exitFailed, c.applying(bad, flags...)...)
		}
	}
}

func TestAReplayedKeyChangeIsSkippedOnce(t *testing.T) {
	c, s := newCLI(t), newConnector(1, true)
	s.set(1, `"text"`)
	s.move(1, 2)
	s.send(3, "u", `{"id":2}`, `{"id":3,"n":3,"big":"text"}`, "")
	c.consume(s.partitions[0])
	assert.EqualValues(t, len(s.partitions[0]), c.json(c.applying(s.partitions[0], "--offset-column", "offset", "--offset-by", "partition")...)["rows_skipped"])
}

func TestAFailureAfterAnOvertakenTruncateIsPartlyDone(t *testing.T) {
	c, s := newCLI(t), newConnector(2, false)
	s.set(1, `"old"`)
	s.truncate(0)
	s.set(3, `"new"`)
	s.lsn++
	s.write("u", 2, unavailable, "")
	c.consume(s.partitions[1], "--schema", "big string not null")
	failure := c.fails(exitPartlyDone, c.applying(s.partitions[0], "--offset-column", "offset", "--offset-by", "partition")...)
	assert.Contains(t, failure, "has removed the rows before a truncate")
	assert.Equal(t, []string{"3"}, c.sortedRows("t", "--select", "id"))
}

func TestAKeyChangeStopsIfTheNoteOfItsFirstHalfIsGone(t *testing.T) {
	offsets := []string{"--offset-column", "offset", "--offset-by", "partition"}
	for _, run := range []struct {
		first   int
		erase   bool
		offsets []string
	}{{0, false, offsets}, {0, true, offsets}, {1, true, offsets}, {1, false, nil}} {
		c, s := newCLI(t), newConnector(2, true)
		s.set(0, `"older"`)
		s.set(8, `"erased"`)
		c.ok(c.applying(s.partitions[0], append(run.offsets, "--key", "id")...)...)
		s.set(0, `"newer"`)
		s.move(0, 1)
		s.set(0, `"another"`)
		halves := [][]string{s.partitions[0][2:], s.partitions[1]}
		c.ok(c.applying(halves[run.first], run.offsets...)...)
		if run.erase {
			c.ok("erase", "t", "--where", "id = 8")
		} else {
			c.expireEvents()
		}
		// Other events go on, and their commit does not hide the loss.
		s.set(4+run.first, `"unrelated"`)
		c.ok(c.applying(s.partitions[run.first][len(s.partitions[run.first])-1:], run.offsets...)...)
		before, second := c.sortedRows("t"), c.applying(halves[1-run.first], run.offsets...)
		assert.Regexp(t, "key change at LSN 4 .* --unsafe-trust-offsets", c.fails(exitFailed, second...), run)
		assert.Equal(t, before, c.sortedRows("t"))
		res := c.run(append(second, "--unsafe-trust-offsets")...)
		assert.Equal(t, 0, res.code, res.stderr)
		assert.Contains(t, res.stderr, "take an incremental snapshot")
	}
}

func TestAnExpiredNoteStopsNoKeyChangeWhoseOldRowIsStillThere(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		c, s := newCLI(t), newConnector(3, true)
		s.set(0, `"older"`)
		s.set(2, "null")
		c.consume(slices.Concat(s.partitions...), "--schema", "__source_lsn long")
		s.set(0, `"newer"`)
		s.move(0, 1)
		s.set(0, `"another"`)
		// The partition that is ahead gets a note for a row without a large value, whose create needs none.
		s.move(2, 4)
		c.consume(s.partitions[2])
		if deleted {
			c.consume(s.partitions[0])
		}
		c.expireEvents()
		if deleted { // The old key's row is a later one.
			assert.Contains(t, c.fails(exitFailed, c.applying(s.partitions[1])...), "key change at LSN 4")
			continue
		}
		c.consume(s.partitions[1])
		c.consume(s.partitions[0])
		s.check(c)
	}
}

func TestAnExpiryBetweenWholeKeyChangesStopsNothing(t *testing.T) {
	c, s := newCLI(t), newConnector(2, true)
	s.set(0, `"long"`)
	for id := range 4 {
		s.move(id, id+1)
		if id > 0 { // A dry run stores no notes, which is no loss.
			c.ok(c.applying(slices.Concat(s.partitions...), "--offset-column", "offset", "--offset-by", "partition", "--commit-rows", "1", "--dry-run")...)
		}
		c.consume(s.partitions[0])
		c.consume(s.partitions[1])
		s.check(c)
		c.expireEvents()
	}
}

func TestATruncateStopsIfAReadWithoutASequenceValueHasOvertakenIt(t *testing.T) {
	read := func(s *connector, id int) {
		s.set(id, `"read"`)
		event := strings.NewReplacer(`"op":"c"`, `"op":"r"`, fmt.Sprintf(`"lsn":%d`, s.lsn), fmt.Sprintf(`"lsn":null,"sequence":"[\"1\",\"%d\"]"`, s.lsn)).
			Replace(changeEvent("c", "null", fmt.Sprintf(`{"id":%d,"n":%d,"big":"read"}`, id, s.lsn), s.lsn))
		last := len(s.partitions[1]) - 1
		s.partitions[1][last] = kcatMessage(1, last, fmt.Sprintf(`{"id":%d}`, id), withSchema(noteFields, event))
	}
	s := newConnector(2, false)
	read(s, 1)
	s.truncate(0)
	s.set(3, `"new"`)
	read(s, 5)
	flags := []string{"--commit-rows", "1", "--set", "nilas.sequence-field=__source_lsn"}

	// A read from before the truncate, and one in its own commit, are no obstacle.
	c := newCLI(t)
	c.consume(s.partitions[1][:2], flags...)
	c.consume(slices.Concat(s.partitions[1], s.partitions[0]))
	s.check(c)

	c = newCLI(t)
	c.consume(s.partitions[1], flags...)
	refusal := c.fails(exitFailed, c.applying(s.partitions[0], "--offset-column", "offset", "--offset-by", "partition")...)
	require.Contains(t, refusal, "--unset nilas.sequence-field")
	_, snapshot, _ := strings.Cut(refusal, "back to snapshot ")
	c.ok("rollback", "t", "--snapshot", strings.Fields(snapshot)[0])
	c.ok("alter", "t", "--unset", "nilas.sequence-field")
	c.consume(slices.Concat(s.partitions[1], s.partitions[0]), "--commit-rows", "1")
	s.check(c)
}
