package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/rows/source/kafka/kafkatest"
)

// captured is a message of Debezium. An empty key or value is null.
type captured struct{ topic, key, value string }

// sourceTable is a table (id, n) of a source database.
type sourceTable struct {
	schema, name string
	keyless      bool
	// topic is by default the table's own.
	topic string
}

func (s sourceTable) event(op string, id int, before, after string) captured {
	row := `{"type":"struct","optional":true,"fields":[{"type":"int32","field":"id"},{"type":"int32","optional":true,"field":"n"}],"field":`
	source, _ := json.Marshal(map[string]any{"connector": "postgresql", "name": "pg", "db": "shop", "schema": s.schema, "table": s.name, "ts_ms": 1000})
	c := captured{topic: s.topic, value: fmt.Sprintf(`{"schema":{"type":"struct","fields":[%s"before"},%[1]s"after"}]},`+
		`"payload":{"before":%s,"after":%s,"source":%s,"op":%q}}`, row, before, after, source, op)}
	if c.topic == "" {
		c.topic = fmt.Sprintf("pg.%x", s.schema+s.name)
	}
	if !s.keyless && op != "t" {
		c.key = fmt.Sprintf(`{"schema":{"type":"struct","name":"%x.Key","fields":[{"type":"int32","field":"id"}]},"payload":{"id":%d}}`, s.name, id)
	}
	return c
}

func sourceRow(id, n int) string { return fmt.Sprintf(`{"id":%d,"n":%d}`, id, n) }

func (s sourceTable) insert(id, n int) captured { return s.event("c", id, "null", sourceRow(id, n)) }
func (s sourceTable) remove(id int) captured    { return s.event("d", id, sourceRow(id, 0), "null") }
func (s sourceTable) truncate() captured        { return s.event("t", 0, "null", "null") }

func (s sourceTable) tombstone(id int) captured {
	c := s.remove(id)
	c.value = ""
	return c
}

// printed returns messages as kcat -J prints them.
func printed(messages ...captured) string {
	var text strings.Builder
	offsets := map[string]int{}
	orNull := func(s string) any {
		if s == "" {
			return nil
		}
		return s
	}
	for _, m := range messages {
		line, _ := json.Marshal(map[string]any{"topic": m.topic, "partition": 0, "offset": offsets[m.topic], "key": orNull(m.key), "payload": orNull(m.value)})
		offsets[m.topic]++
		text.WriteString(string(line) + "\n")
	}
	return text.String()
}

func (m captured) record(partition int) *kgo.Record {
	r := &kgo.Record{Topic: m.topic, Partition: int32(partition)}
	if m.key != "" {
		r.Key = []byte(m.key)
	}
	if m.value != "" {
		r.Value = []byte(m.value)
	}
	return r
}

var (
	sourceOrders = sourceTable{schema: "public", name: "orders", topic: "pg.orders"}
	sourceItems  = sourceTable{schema: "public", name: "items", topic: "pg.items"}
	sourceAudit  = sourceTable{schema: "public", name: "audit", topic: "pg.audit", keyless: true}
)

func TestReplicateMakesATableForEachSourceTable(t *testing.T) {
	c, orders, items, audit := newCLI(t), sourceOrders, sourceItems, sourceAudit
	messages := []captured{
		{"heartbeat", `{"serverName":"pg"}`, `{"schema":{"type":"struct"},"payload":{"ts_ms":5}}`},
		{"pg.transaction", `{"id":"7"}`, `{"status":"BEGIN","id":"7","event_count":null,"data_collections":null}`},
		{"pg", `{"databaseName":"shop"}`, `{"source":{"table":"orders"},"databaseName":"shop","ddl":"ALTER TABLE orders","tableChanges":[]}`},
		{"pg.message", `{"prefix":"p"}`, `{"op":"m","source":{"table":""},"message":{"prefix":"p","content":""}}`},
		orders.tombstone(9), orders.truncate(), orders.insert(1, 10), orders.insert(2, 20), orders.remove(1), orders.tombstone(1),
		items.remove(5), audit.insert(1, 1), audit.event("u", 1, sourceRow(1, 1), sourceRow(1, 2)), audit.remove(1), audit.tombstone(1), audit.truncate(),
	}
	c.stdin = printed(messages...)
	assert.Contains(t, c.ok("replicate", "db", "-", "--dry-run"), "Would add 5 rows to db.audit")
	assert.NoDirExists(t, c.warehouse)
	assert.Contains(t, c.ok("replicate", "db", "-", "--format-version", "3"), "Applied 5 records to db.orders: 1 row inserted")
	assert.Equal(t, "db.audit\ndb.items\ndb.orders\n", c.ok("tables"))
	assert.Equal(t, "id,n\n", c.ok("scan", "db.items"))

	// The first tombstone and truncate came before the table. The last tombstone is all that is left of a delete.
	c.stdin = printed(append(messages, orders.insert(3, 30), orders.tombstone(2))...)
	c.ok("replicate", "db", "-")
	assert.Equal(t, []string{"3,30"}, c.sortedRows("db.orders"))
	assert.Equal(t, "__offset,__op,id,n\n0,c,1,1\n1,-U,1,1\n1,u,1,2\n2,d,1,0\n4,t,,\n", c.ok("scan", "db.audit", "--select", "__offset,__op,id,n"))

	c.stdin = printed(messages[:4]...)
	assert.Equal(t, "the input has no change of a table", c.json("replicate", "db", "-")["nothing_to_do"])
}

func TestOddSourceNamesStayNames(t *testing.T) {
	c := newCLI(t)
	var messages []captured
	for i, name := range []string{"../up", "a.b", "a_b", "a,b", " ", "{db}", "a*", "x\n", "[é]"} {
		s := sourceTable{schema: "public", name: name}
		messages = append(messages, s.insert(1, 0), s.truncate(), s.insert(2, i))
	}
	c.stdin = printed(messages...)
	c.ok("replicate", "db", "-", "--commit-rows", "2", "--no-maintain")
	assert.NotContains(t, c.ok("replicate", "db", "-"), "Applied")
	for i, name := range []string{"_x2E_x2E_x2Fup", "a_x2Eb", "a_b", "a,b", "_x20", "{db}", "a*", "x_x0A", "[é]"} {
		assert.Equal(t, []string{fmt.Sprint("2,", i)}, c.sortedRows("table:db."+name))
	}
}

func TestTwoSourceTablesNeverLandInOneTable(t *testing.T) {
	for _, pair := range [][2]sourceTable{
		{{schema: "eu", name: "t"}, {schema: "us", name: "t"}},
		{{schema: "e*", name: "t"}, {schema: "eu", name: "t"}},
	} {
		c := newCLI(t)
		c.stdin = printed(pair[0].insert(1, 1), pair[1].insert(1, 2))
		assert.Contains(t, c.fails(exitPartlyDone, "replicate", "db", "-"), "line 2: the source tables")
		c.stdin = printed(pair[1].insert(1, 2))
		assert.Contains(t, c.fails(exitFailed, "replicate", "db", "-"), "would both become db.t, and their rows would replace each other. Tell them apart with --table-name")
		assert.Equal(t, []string{"1,1"}, c.sortedRows("db.t"))
		c.ok("alter", "db.t", "--set", "nilas.debezium.source-tables=pg.shop.*.t")
		c.ok("replicate", "db", "-")
		assert.Equal(t, []string{"1,2"}, c.sortedRows("db.t"))
	}
}

func TestReplicateTakesTablesAsTheyAreOrSaysWhyNot(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "db.orders", "--schema", "id long, n long")
	c.stdin = printed(sourceOrders.insert(1, 1))
	assert.Contains(t, c.fails(exitFailed, "replicate", "db", "-"), "has neither a key nor the column __op")
	c.ok("alter", "db.orders", "--key", "id")

	// The table's lack of a key makes it a log.
	c.ok("create", "log.orders", "--schema", "__op string")
	c.stdin = printed(sourceOrders.insert(1, 1), sourceOrders.remove(1), sourceOrders.tombstone(1))
	assert.Empty(t, c.run("replicate", "log", "-").stderr)
	assert.Equal(t, []string{"c,1,1", "d,1,0"}, c.sortedRows("log.orders"))

	// An event alone has neither a key nor an offset.
	c.stdin = sourceOrders.insert(1, 1).value + "\n" + sourceItems.insert(1, 1).value
	stderr := c.fails(exitPartlyDone, "replicate", "db", "-", "--schema", "__source_table string")
	assert.Contains(t, stderr, "the events come without Kafka's offsets")
	assert.Contains(t, stderr, "the key of db.items is unknown")
	assert.Equal(t, []string{"1,1,orders"}, c.sortedRows("db.orders"))
	c.ok("create", "bare.orders", "--schema", "__op string")
	c.stdin = sourceOrders.insert(1, 1).value
	assert.Contains(t, c.fails(exitFailed, "replicate", "bare", "-"), "each replay would double its rows")
	for range 2 {
		c.ok("replicate", "bare", "-", "--offset-column", "source.ts_ms")
	}
	assert.Equal(t, []string{"c,1,1"}, c.sortedRows("bare.orders"))

	// The source table has lost its key.
	c.ok("create", "keyed.audit", "--schema", "id int", "--key", "id")
	c.stdin = printed(sourceAudit.insert(1, 1))
	assert.Contains(t, c.run("replicate", "keyed", "-").stderr, "is (none), but that of keyed.audit is (id)")

	rekeyed := sourceOrders.insert(1, 3)
	rekeyed.key = `{"id":1,"n":3}`
	c.stdin = printed(sourceOrders.insert(1, 2), rekeyed)
	assert.Contains(t, c.fails(exitPartlyDone, "replicate", "db", "-"), "has the key (id, n), but db.orders has (id)")
	assert.Equal(t, []string{"1,2,orders"}, c.sortedRows("db.orders"))

	rekeyed.key = "Struct{id=1}"
	c.stdin = printed(rekeyed)
	assert.Contains(t, c.fails(exitFailed, "replicate", "other", "-"), "the key of the event cannot be read")
	for flags, want := range map[string]string{
		"db --table-name {schema}": "--table-name", "db --table-name {table}{tabel}": "--table-name", "db --table-name a/{table}": "--table-name",
		"a/b": "is not a namespace", "db --input-format csv": "only Debezium's events", "db --set nilas.merge-engine=odd": "odd",
	} {
		assert.Contains(t, c.fails(exitFailed, slices.Concat([]string{"replicate"}, strings.Fields(flags), []string{"-"})...), want)
	}
	assert.Contains(t, c.fails(exitFailed, "replicate", "db", "-", "--schema", "id long"), "takes only fields of the event")
	c.fails(exitUsage, "replicate", "db", "-", "--until-end")
}

func TestReplicateSaysHowToDeclareTheTypesOfEventsWithoutASchema(t *testing.T) {
	for _, key := range []string{"null", `{"id": 1}`} {
		c := newCLI(t)
		for offset, step := range [][2]string{{`{"id": 1, "n": 2}`, "nilas create db.orders"}, {`{"id": 1, "n": 2, "a b": 3}`, "nilas alter db.orders"}} {
			c.stdin += fmt.Sprintf(`{"topic": "orders", "partition": 0, "offset": %d, "key": %s, "payload": `+
				`{"op": "c", "before": null, "after": %s, "source": {"db": "shop", "table": "orders"}}}`+"\n", offset, key, step[0])
			_, advice, found := strings.Cut(c.fails(exitFailed, "replicate", "db", "-"), step[1])
			require.True(t, found)
			args := strings.Fields(step[1])[1:]
			for i, part := range strings.Split(strings.Split(advice, "\n")[0], "'") {
				if i%2 == 1 {
					args = append(args, part)
				} else {
					args = append(args, strings.Fields(part)...)
				}
			}
			c.ok(args...)
			c.ok("replicate", "db", "-")
		}
		assert.Contains(t, c.sortedRows("db.orders", "--select", `id,n,"a b"`), "1,2,3")
	}
}

func TestReplicateSetsBadMessagesOfAllTablesAsideInOneFile(t *testing.T) {
	c := newCLI(t)
	var messages []captured
	for i := range 6 {
		s := sourceTable{schema: "public", name: fmt.Sprint("t", i)}
		messages = append(messages, s.insert(1, 1), s.event("c", 2, "null", `{"id":2,"n":"x"}`))
	}
	events, rejects := c.file("events.jsonl", printed(messages...)+"{\"id\":1}\n{\"op\":\n"), filepath.Join(c.dir, "bad.jsonl")
	assert.Contains(t, c.fails(exitFailed, "replicate", "strict", events), "6 tables failed, among them strict.t0: "+events+`, line 2, column "n"`)
	assert.Contains(t, c.fails(exitFailed, "replicate", "db", events, "--rejects", events), "would replace a file of the input")
	c.ok("replicate", "db", events, "--rejects", rejects)
	text, err := os.ReadFile(rejects)
	require.NoError(t, err)
	var lines []float64
	for line := range strings.Lines(string(text)) {
		var bad map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &bad))
		lines = append(lines, bad["line"].(float64))
	}
	assert.ElementsMatch(t, []float64{2, 4, 6, 8, 10, 12, 13, 14}, lines)
	assert.Contains(t, c.fails(exitPartlyDone, "replicate", "few", events, "--rejects", rejects, "--max-rejects", "7"), "more than 7 rows are bad")
	c.stdin = "{\"id\":1}\n"
	assert.Contains(t, c.fails(exitFailed, "replicate", "db", "-"), "standard input, line 1: it is not a Debezium change event")
}

func TestReplicateMaintainsItsTablesUnlessToldNotTo(t *testing.T) {
	c := newCLI(t)
	var messages []captured
	for id := range 12 {
		messages = append(messages, sourceOrders.insert(id, id))
	}
	c.stdin = printed(messages...)
	c.ok("replicate", "left", "-", "--commit-rows", "1", "--no-maintain")
	assert.EqualValues(t, 12, c.json("inspect", "left.orders")["data_files"])
	assert.Contains(t, c.ok("replicate", "kept", "-", "--commit-rows", "1"), "kept.orders: compacted")
	assert.Less(t, c.json("inspect", "kept.orders")["data_files"], 8.0)
	assert.Equal(t, c.sortedRows("left.orders"), c.sortedRows("kept.orders"))
}

// Each run is cancelled after a few commits, and so between those of two tables. A log shows every repeat and every loss.
func TestEachEventIsAppliedOnceWhereverAReplicationEnds(t *testing.T) {
	for _, topics := range []int{1, 2, 4} {
		rng := rand.New(rand.NewPCG(uint64(topics), 0))
		c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(2, "t0", "t1", "t2", "t3"))
		tables, want := make([]sourceTable, 4), make([]map[int]string, 4)
		for i := range tables {
			tables[i] = sourceTable{schema: "public", name: fmt.Sprint("t", i), keyless: i > 0, topic: fmt.Sprint("t", i%topics)}
			want[i] = map[int]string{}
		}
		var records []*kgo.Record
		for n := range 60 {
			i, id := rng.IntN(len(tables)), rng.IntN(6)
			if i > 0 {
				id = n
			}
			if s := tables[i]; i == 0 && rng.IntN(3) == 0 {
				records = append(records, s.remove(id).record(id%2), s.tombstone(id).record(id%2))
				delete(want[i], id)
			} else {
				records, want[i][id] = append(records, s.insert(id, n).record(id%2)), fmt.Sprint(id, ",", n)
			}
		}
		cluster.Send(records...)
		// So little memory loads one table at a time.
		cat, err := nilas.Open(t.Context(), nilas.Options{Warehouse: c.warehouse, Memory: 64 << 20, SpillDir: t.TempDir()})
		require.NoError(t, err)
		runs := 0
		for done := false; !done; runs++ {
			ctx, cancel := context.WithCancel(t.Context())
			left, opts := 1+rng.IntN(2), nilas.ReplicateOptions{Kafka: nilas.KafkaOptions{UntilEnd: true}, NoMaintain: true}
			opts.Stream = nilas.StreamOptions{CommitRows: 25, Committed: func(nilas.StreamCommit) {
				if left--; left == 0 {
					cancel()
				}
			}}
			_, err := cat.Replicate(ctx, "db", []string{cluster.URL("t*")}, opts)
			if cancel(); err != nil {
				require.ErrorIs(t, err, context.Canceled)
			}
			done = err == nil
		}
		require.NoError(t, cat.Close())
		assert.Greater(t, runs, 2)
		for i, s := range tables {
			var rows []string
			for _, row := range want[i] {
				rows = append(rows, row)
			}
			assert.ElementsMatch(t, rows, strings.Fields(c.ok("scan", "db."+s.name, "--select", "id,n"))[1:], "%d topics, table %s", topics, s.name)
		}
	}
}

func TestATopicIsReadFromWhereItsOwnTablesAre(t *testing.T) {
	c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(1, sourceOrders.topic))
	args := []string{"replicate", "db", cluster.URL("pg.*"), "--until-end"}
	cluster.Send(sourceOrders.insert(1, 1).record(0), sourceOrders.insert(2, 2).record(0))
	c.ok(args...)
	// The first message of this run names no table.
	cluster.Send(sourceOrders.tombstone(1).record(0))
	assert.EqualValues(t, 0, c.json(args...)["rows_skipped"])
	assert.Equal(t, []string{"2,2"}, c.sortedRows("db.orders"))

	// The offsets of db.orders say nothing of a table with another name, unless that is the same table.
	c.ok(append(args, "--table-name", "{schema}_{table}")...)
	assert.Equal(t, []string{"2,2"}, c.sortedRows("db.public_orders"))
	cluster.Expire(sourceOrders.topic, 0, 3)
	c.ok("rename", "db.public_orders", "db.shop_orders")
	cluster.Send(sourceOrders.insert(3, 3).record(0), sourceOrders.insert(4, 4).record(0))
	c.ok(append(args, "--table-name", "{db}_{table}")...)
	assert.Equal(t, []string{"2,2", "3,3", "4,4"}, c.sortedRows("db.shop_orders"))

	cluster.Expire(sourceOrders.topic, 0, 4)
	assert.Contains(t, c.fails(exitFailed, args...), "were removed, as by retention")
	c.ok("alter", "db.orders", "--set", "nilas.debezium.source-tables=*")
	assert.Contains(t, c.fails(exitFailed, args...), "up to offset 2, but the reading began at 4")

	cluster.Delete(sourceOrders.topic)
	cluster.Create(sourceOrders.topic, 1)
	cluster.Send(sourceOrders.insert(5, 5).record(0))
	assert.Contains(t, c.fails(exitFailed, args...), "the topic was created anew")
	c.ok(append(args, "--new-stream")...)
	assert.Equal(t, []string{"2,2", "5,5"}, c.sortedRows("db.orders"))
}

func TestReplicateLosesNoTruncate(t *testing.T) {
	c := newCLI(t)
	event := func(op string, id, lsn, partition, offset int) string {
		row := fmt.Sprintf(`{"id":%d}`, id)
		if op == "t" {
			row = "null"
		}
		return fmt.Sprintf(`{"topic":"t","partition":%d,"offset":%d,"key":%s,"payload":{"op":%q,"after":%[3]s,`+
			`"source":{"connector":"postgresql","table":"t","lsn":%[5]d}}}`+"\n", partition, offset, row, op, lsn)
	}
	// The truncate overtakes the table's first row.
	c.stdin = event("t", 0, 20, 0, 0) + event("c", 1, 10, 1, 0) + event("c", 2, 30, 1, 1)
	for _, rows := range []string{"1", "2", "9"} {
		for range 2 {
			c.ok("replicate", "by"+rows, "-", "--commit-rows", rows)
			assert.Equal(t, "id\n2\n", c.ok("scan", "by"+rows+".t", "--select", "id"))
		}
	}
	// The stored offset is not Kafka's, and so says nothing of that.
	for _, c.stdin = range []string{event("c", 1, 10, 0, 0), event("t", 0, 20, 0, 1)} {
		c.ok("replicate", "lsn", "-", "--offset-column", "source.lsn", "--offset-by", "topic,partition")
	}
	assert.Equal(t, "id\n", c.ok("scan", "lsn.t"))
}

func TestATruncateWithoutAPositionStopsATopicOfSeveralPartitions(t *testing.T) {
	orders := sourceOrders
	for _, command := range []string{"upsert", "replicate"} {
		for _, piped := range []bool{false, true} {
			c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(2, orders.topic))
			args := []string{"replicate", "db", "--no-maintain"}
			if command == "upsert" {
				args = []string{"upsert", "db.orders", "--key", "id", "--input-format", "debezium-json"}
			}
			if piped {
				args = append(args, "-", "--offset-column", "offset", "--offset-by", "topic,partition")
			} else {
				args = append(args, cluster.URL(orders.topic), "--until-end")
			}
			// A pipe shows one partition in each run.
			var sent [2][]captured
			send := func(partition int, messages ...captured) {
				sent[partition] = append(sent[partition], messages...)
				c.stdin = strings.ReplaceAll(printed(sent[partition]...), `"partition":0`, fmt.Sprint(`"partition":`, partition))
				for _, m := range messages {
					cluster.Send(m.record(partition))
				}
			}
			rows := func() []string { return c.sortedRows("db.orders", "--select", "id") }

			// Row 2 is from after the truncate. The brokers tell of a second partition even while it is empty.
			if piped {
				send(1, orders.insert(2, 2))
			} else {
				send(0, orders.insert(2, 2))
			}
			c.ok(args...)
			send(0, orders.truncate())
			for range 2 {
				assert.Regexp(t, "several partitions.*--unsafe-trust-offsets.*nilas delete", c.fails(exitFailed, args...), args)
				require.Equal(t, []string{"2"}, rows(), args)
			}

			res := c.run(append(args, "--unsafe-trust-offsets")...)
			require.Equal(t, 0, res.code, res.stderr)
			assert.Contains(t, res.stderr, "may leave wrong rows")
			// Row 1 is from before the truncate, and comes late.
			send(1, orders.insert(1, 1))
			c.ok(args...)
			require.Equal(t, []string{"1"}, rows(), args)
			c.ok("delete", "db.orders", "--where", "true")
			send(0, orders.event("r", 2, "null", sourceRow(2, 2)))
			c.ok(args...)
			assert.Equal(t, []string{"2"}, rows(), args)
		}
	}
}

func TestAnEarlyTruncateWithoutAPositionStopsAtItsTablesFirstRow(t *testing.T) {
	c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(2, "all"))
	orders, items := sourceOrders, sourceItems
	orders.topic, items.topic = "all", "all"
	args := []string{"replicate", "db", cluster.URL("all"), "--until-end", "--no-maintain"}
	cluster.Send(items.truncate().record(0), orders.insert(1, 1).record(0))
	c.ok(args...)
	cluster.Send(items.insert(1, 1).record(1))
	for range 2 {
		assert.Contains(t, c.fails(exitFailed, args...), "several partitions")
	}
	require.Equal(t, 0, c.run(append(args, "--unsafe-trust-offsets")...).code)
	cluster.Send(items.insert(2, 2).record(1))
	c.ok(args...)
	assert.Equal(t, []string{"1", "2"}, c.sortedRows("db.items", "--select", "id"))
}

func TestATruncateBeforeATablesFirstRowOutlastsARestart(t *testing.T) {
	orders, items, audit := sourceOrders, sourceItems, sourceAudit
	orders.topic, items.topic, audit.topic = "all", "all", "all"
	at := func(lsn int, m captured) captured {
		m.value = strings.Replace(m.value, `"ts_ms"`, fmt.Sprintf(`"lsn":%d,"ts_ms"`, lsn), 1)
		return m
	}
	// Each run has the messages of one partition. The truncates overtake the first rows of their tables.
	runs := [][]captured{
		{at(20, items.truncate()), at(21, audit.truncate()), at(22, orders.insert(1, 1))},
		{at(23, orders.insert(2, 2))},
		{at(10, items.insert(1, 1)), at(11, audit.insert(1, 1)), at(30, items.insert(2, 2))},
		{at(31, orders.insert(3, 3)), at(32, items.insert(3, 3)), at(33, audit.insert(3, 3))},
		{at(34, orders.insert(4, 4))},
	}
	for _, piped := range []bool{false, true} {
		c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(int32(len(runs)), "all"))
		for partition, messages := range runs {
			if piped {
				c.stdin = strings.ReplaceAll(printed(messages...), `"partition":0`, fmt.Sprint(`"partition":`, partition))
				c.ok("replicate", "db", "-", "--no-maintain")
				continue
			}
			for _, m := range messages {
				cluster.Send(m.record(partition))
			}
			c.ok("replicate", "db", cluster.URL("all"), "--until-end", "--no-maintain")
		}
		assert.Equal(t, []string{"2,2", "3,3"}, c.sortedRows("db.items", "--select", "id,n"), piped)
		assert.Equal(t, []string{"c,1", "c,3", "t,"}, c.sortedRows("db.audit", "--select", "__op,id"), piped)
		assert.Regexp(t, `early-truncates\W+\[\]`, c.ok("inspect", "db.orders"), piped)
	}
}

func TestATruncateIsKeptWhenARunEndsJustBeforeItsTableIsCreated(t *testing.T) {
	c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(1, "all"))
	orders, audit := sourceOrders, sourceAudit
	orders.topic, audit.topic = "all", "all"
	cluster.Send(orders.insert(1, 1).record(0), audit.truncate().record(0), audit.insert(1, 1).record(0))
	cat, err := nilas.Open(t.Context(), nilas.Options{Warehouse: c.warehouse, SpillDir: t.TempDir()})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	opts := nilas.ReplicateOptions{Kafka: nilas.KafkaOptions{UntilEnd: true}, NoMaintain: true}
	opts.Stream.Committed = func(nilas.StreamCommit) { cancel() }
	_, err = cat.Replicate(ctx, "db", []string{cluster.URL("all")}, opts)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, cat.Close())
	require.Equal(t, "db.orders\n", c.ok("tables"))
	c.ok("replicate", "db", cluster.URL("all"), "--until-end", "--no-maintain")
	assert.Equal(t, "__op\nt\nc\n", c.ok("scan", "db.audit", "--select", "__op"))
}

func TestADroppedTableIsLoadedAgainFromASharedTopic(t *testing.T) {
	c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(1, "all"))
	orders, audit := sourceOrders, sourceAudit
	orders.topic, audit.topic = "all", "all"
	args := []string{"replicate", "db", cluster.URL("all"), "--until-end", "--no-maintain"}
	cluster.Send(audit.insert(1, 1).record(0), orders.insert(1, 1).record(0), audit.insert(2, 2).record(0), orders.insert(2, 2).record(0))
	assert.Empty(t, c.run(args...).stderr)
	for _, name := range []string{"db.orders", "db.audit"} {
		c.ok("drop", name)
		assert.Contains(t, c.run(args...).stderr, "fed 2 tables and now feeds 1")
		assert.Equal(t, []string{"1,1", "2,2"}, c.sortedRows("db.orders"))
		assert.Equal(t, "id,n\n1,1\n2,2\n", c.ok("scan", "db.audit", "--select", "id,n"))
		assert.Empty(t, c.run(args...).stderr)
	}

	c.ok("drop", "db.orders")
	cluster.Expire("all", 0, 4)
	cluster.Send(audit.insert(3, 3).record(0))
	assert.Contains(t, c.fails(exitFailed, args...), "were removed, as by retention")
	c.ok(append(args, "--unsafe-trust-offsets")...)
	assert.Empty(t, c.run(args...).stderr)
	assert.Len(t, c.sortedRows("db.audit"), 3)

	c.ok("drop", "db.audit")
	assert.Contains(t, c.run(args...).stderr, "no longer has its first messages, so db.audit may lack older rows")
}

func TestATableThatIsCreatedLateStillCountsTheTablesOfItsTopic(t *testing.T) {
	c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(1, "all"))
	orders, items := sourceOrders, sourceItems
	orders.topic, items.topic = "all", "all"
	bad := items.insert(1, 1)
	bad.value = `{"before":null,"after":7,"source":{"connector":"postgresql","name":"pg","db":"shop","schema":"public","table":"items"},"op":"c"}`
	cluster.Send(orders.insert(1, 1).record(0), bad.record(0), items.insert(2, 2).record(0))
	args := []string{"replicate", "db", cluster.URL("all"), "--until-end", "--no-maintain", "--rejects", filepath.Join(c.dir, "bad.jsonl")}
	c.ok(append(args, "--commit-rows", "2")...)
	c.ok("drop", "db.orders")
	assert.Contains(t, c.run(args...).stderr, "fed 2 tables and now feeds 1")
	assert.Equal(t, []string{"1,1"}, c.sortedRows("db.orders"))
}

func TestAReplicationThatFailsAfterAChangeOfColumnsIsPartlyDone(t *testing.T) {
	c, bad := newCLI(t), sourceOrders.event("c", 2, "null", `{"id":2,"n":"x"}`)
	c.stdin = printed(sourceOrders.insert(1, 1))
	c.ok("replicate", "db", "-")
	bad.value = strings.ReplaceAll(bad.value, `"int32","optional"`, `"int64","optional"`)
	c.stdin = printed(sourceOrders.insert(1, 1), bad)
	assert.Contains(t, c.fails(exitPartlyDone, "replicate", "db", "-"), "The load of db.orders has changed its columns")
}

func TestReplicateServesTheLagOfEachTableAndCommitsOnASignal(t *testing.T) {
	c, cluster := newCLI(t), kafkatest.Start(t, kfake.SeedTopics(1, sourceOrders.topic))
	cluster.Send(sourceOrders.insert(1, 1).record(0), sourceOrders.insert(2, 2).record(0), sourceOrders.insert(3, 3).record(0))
	daemon, signals, exited := *c, make(chan os.Signal, 1), make(chan int, 1)
	logs, stderr := io.Pipe()
	daemon.adjust = func(p *process) { p.signals, p.stderr = signals, stderr }
	go func() {
		exited <- daemon.run("replicate", "db", cluster.URL("pg.*"), "--commit-every", "1h", "--commit-rows", "2", "--listen", ":0", "--log-format", "json").code
		_ = stderr.Close()
	}()
	first, err := bufio.NewReader(logs).ReadBytes('\n')
	require.NoError(t, err)
	go func() { _, _ = io.Copy(io.Discard, logs) }()
	var listening struct{ URL string }
	require.NoError(t, json.Unmarshal(first, &listening))
	shows := func(t assert.TestingT, path string, wanted ...string) {
		response, err := http.Get(listening.URL + path) //nolint:noctx // the server is the test's own
		if assert.NoError(t, err) {
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			for _, want := range wanted {
				assert.Regexp(t, want, string(body))
			}
		}
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		shows(t, "/metrics", `nilas_replicate_lag_records{table="db.orders"} 1\n`, `nilas_replicate_lag_seconds{table="db.orders"} [\d.]+e\+09`,
			`nilas_table_data_files{table="db.orders"} 1\n`)
	}, time.Minute, 50*time.Millisecond)
	shows(t, "/healthz", "^ok")
	signals <- syscall.SIGTERM
	assert.Equal(t, 143, <-exited)
	assert.Equal(t, []string{"1,1", "2,2", "3,3"}, c.sortedRows("db.orders"))
}

func TestASignalEndsAReplicatedPipeWithItsWholeRecords(t *testing.T) {
	c, signals := newCLI(t), make(chan os.Signal, 1)
	text := printed(sourceOrders.insert(1, 1), sourceOrders.insert(2, 2))
	c.adjust = func(p *process) {
		p.signals, p.stdin = signals, signalling{strings.NewReader(text[:len(text)-9]), func() { signals <- syscall.SIGTERM }, t.Context().Done()}
	}
	c.fails(143, "replicate", "db", "-")
	c.adjust = nil
	assert.Equal(t, []string{"1,1"}, c.sortedRows("db.orders"))
}
