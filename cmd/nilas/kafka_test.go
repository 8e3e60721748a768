package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/rows/source/kafka/kafkatest"
)

// onTopic returns a cluster with the topic t, and a command that loads it to its end into the table t.
func onTopic(t *testing.T, partitions int32, verb string, flags ...string) (*cli, *kafkatest.Cluster, []string) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(partitions, "t"))
	args := append([]string{verb, "t", cluster.URL("t"), "--until-end"}, flags...)
	return newCLI(t), cluster, args[:len(args):len(args)]
}

func keyed(key, value string) *kgo.Record {
	r := &kgo.Record{Topic: "t", Key: []byte(key)}
	if value != "" {
		r.Value = []byte(value)
	}
	return r
}

// runAdvice runs the command that sets the offsets, which ends an error.
func (c *cli) runAdvice(stderr string) {
	c.t.Helper()
	advice := regexp.MustCompile(`nilas alter (\S+) --set '(.*)'`).FindStringSubmatch(stderr)
	require.NotNil(c.t, advice, stderr)
	c.ok("alter", advice[1], "--set", advice[2])
}

func TestATopicIsResumedFromTheTablesOffsets(t *testing.T) {
	c, cluster, load := onTopic(t, 2, "ingest")
	assert.Contains(t, c.ok(load...), "the table was not created")
	cluster.Produce("t", 0, `{"id":1}`, "{\n  \"id\": 2\n}\n", `{"id":3}`)
	assert.Contains(t, c.ok(append(load, "--dry-run")...), "Would add 3 rows")
	assert.Regexp(t, `Added 2 rows .*; offsets t/0:1 t/1:-1\nAdded 1 row .*; offsets t/0:2 t/1:-1\nIn 2 commits`, c.ok(append(load, "--commit-rows", "2")...))
	assert.Contains(t, c.ok(load...), "Nothing to do")
	cluster.Produce("t", 1, `{"id":4}`)
	assert.Equal(t, map[string]any{"t/0": 2.0, "t/1": 0.0}, c.json(append(load, "--start", "latest")...)["offsets"])
	assert.Equal(t, []string{"1", "2", "3", "4"}, c.sortedRows("t"))
}

// A crash leaves the table as some commit left it, so each snapshot must have exactly the rows of its offsets.
func TestALoadGoesOnFromEverySnapshotWithEachCommittedRecordOnce(t *testing.T) {
	c, cluster, load := onTopic(t, 2, "ingest")
	cluster.Produce("t", 0, `{"id":1}`, `{"id":2}`, `{"id":3}`)
	cluster.Begin("a", kafkatest.Records("t", 0, `{"id":0}`)...)(false)
	cluster.Begin("a", kafkatest.Records("t", 1, `{"id":4}`, `{"id":5}`)...)(true)
	cluster.Produce("t", 0, `{"id":6}`)
	c.ok(append(load, "--commit-rows", "2")...)
	history := c.json("inspect", "t", "snapshots")["snapshots"].([]any)
	require.GreaterOrEqual(t, len(history), 3)
	for _, snapshot := range slices.Backward(history) {
		c.ok("rollback", "t", "--snapshot", snapshot.(fields)["snapshot_id"].(string))
		c.ok(load...)
		assert.Equal(t, []string{"1", "2", "3", "4", "5", "6"}, c.sortedRows("t"))
	}
}

func TestAPartitionThatWasAddedBetweenTwoRunsIsReadWhole(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest", "--start", "latest")
	c.ok("create", "t", "--schema", "id long")
	cluster.Produce("t", 0, `{"id":0}`)
	c.ok(load...)
	cluster.Grow("t", 2)
	cluster.Produce("t", 0, `{"id":1}`)
	cluster.Produce("t", 1, `{"id":2}`)
	c.ok(load...)
	assert.Equal(t, []string{"1", "2"}, c.sortedRows("t"))
}

// The fake broker cannot cut a log, so the test gives the answer that a real one gives to a fetch after the lost epoch.
func TestALogThatWasCutBetweenTwoRunsAndHasGrownBackStopsTheStream(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest")
	cluster.Produce("t", 0, `{"id":1}`, `{"id":2}`)
	c.ok(load...)
	cluster.Produce("t", 0, `{"id":3}`)
	cluster.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		asked, resp, p := req.(*kmsg.FetchRequest).Topics[0], req.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		p.DivergingEpoch.EndOffset = 1
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return resp, nil, asked.Partitions[0].LastFetchedEpoch == 0
	})
	stderr := c.fails(exitFailed, load...)
	assert.Contains(t, stderr, "was read up to offset 1, but has lost its messages from offset 1 on")
	c.runAdvice(stderr)
	assert.Equal(t, 2.0, c.json(load...)["rows_added"])
}

func TestBadMessagesAreNamedOrSetAsideOnce(t *testing.T) {
	c, cluster, load := onTopic(t, 2, "ingest")
	rejects := filepath.Join(c.dir, "bad.jsonl")
	lenient := append(load, "--rejects", rejects)
	cluster.Produce("t", 1, `{"id":`)
	assert.Contains(t, c.fails(exitFailed, load...), "topic t, partition 1, offset 0: invalid JSON")
	assert.Contains(t, c.ok(lenient...), "every row of the input was rejected")
	require.NoError(t, os.Remove(rejects))

	cluster.Produce("t", 1, `{"id":1}`, "", `[{"id":2}]`, "\xff", `{"id":2} {"id":3}`, " \n")
	cluster.Send(&kgo.Record{Topic: "t", Partition: 1})
	r := c.run(lenient...)
	assert.Contains(t, r.stderr, "empty messages were skipped (2)")
	assert.Contains(t, r.stderr, "tombstones were skipped (1)")
	cluster.Produce("t", 0, `{"id":"x"}`)
	assert.Contains(t, c.fails(exitFailed, load...), `topic t, partition 0, offset 0, column "id"`)
	assert.Contains(t, c.ok(lenient...), "Added 0 rows")
	assert.Contains(t, c.ok(load...), "Nothing to do")

	text, err := os.ReadFile(rejects)
	require.NoError(t, err)
	var got []string
	for line := range strings.Lines(string(text)) {
		var bad map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &bad))
		got = append(got, fmt.Sprintf("%v/%v@%v %v", bad["topic"], bad["partition"], bad["offset"], bad["record"]))
	}
	assert.Equal(t, []string{`t/1@0 {"id":`, `t/1@3 [{"id":2}]`, `t/1@4 "\xff"`, `t/1@5 {"id":2} {"id":3}`, `t/0@0 {"id":"x"}`}, got)
	assert.Equal(t, []string{"1"}, c.sortedRows("t"))
	c.ok("verify", "t")
}

func TestTheMessageFillsColumns(t *testing.T) {
	const columns = "__offset long not null, id long, __topic string, __partition int, __ts timestamptz, __key string, __headers map<string, string>"
	for format, values := range map[string][]string{"json": {`{"id":7}`, `{"id":"x"}`}, "csv": {"7\n", "x"}} {
		c, cluster, load := onTopic(t, 2, "ingest", "--input-format", format, "--schema", columns, "--rest", "rest")
		at := time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.UTC)
		headers := []kgo.RecordHeader{{Key: "a", Value: []byte("old")}, {Key: "b"}, {Key: "a", Value: []byte(`"new"`)}}
		cluster.Send(&kgo.Record{Topic: "t", Partition: 1, Key: []byte("k"), Value: []byte(values[0]), Timestamp: at, Headers: headers},
			&kgo.Record{Topic: "t", Partition: 1, Value: []byte(values[1]), Timestamp: at})
		c.ok(load...)
		rows := strings.Split(c.ok("scan", "t", "--output-format", "jsonl"), "\n")
		const same = `"__topic":"t","__partition":1,"__ts":"2030-01-02T03:04:05.006+00:00"`
		assert.JSONEq(t, `{"id":7,"__offset":0,`+same+`,"__key":"k","__headers":{"a":"\"new\"","b":null},"rest":null}`, rows[0], format)
		assert.JSONEq(t, `{"id":null,"__offset":1,`+same+`,"__key":null,"__headers":{},"rest":"{\"id\":\"x\"}"}`, rows[1], format)
	}
}

func TestAKeyThatIsNotTextNeedsABinaryColumn(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest")
	cluster.Send(&kgo.Record{Topic: "t", Key: []byte{0xff, 1}, Value: []byte(`{"id":1}`), Timestamp: time.UnixMilli(5)})
	assert.Contains(t, c.fails(exitFailed, append(load, "--schema", "__key string")...), "make the column binary")
	c.ok(append(load, "--schema", "__key binary, __ts long")...)
	assert.Equal(t, []string{"1,ff01,5"}, c.sortedRows("t"))
}

func TestMessagesOfCSVHaveNoHeader(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest", "--input-format", "csv", "--schema", "id long, name string")
	cluster.Produce("t", 0, "1,\"a\nb\"", "2", "3,c\r\n\r\n4,d\n", `5,"open`, "6,f\n7,g,extra", "8,h,extra", "9,i")
	c.ok("create", "t", "--schema", "id long, name string")
	assert.Equal(t, 3.0, c.json(append(load, "--rejects", filepath.Join(c.dir, "bad"))...)["rows_rejected"])
	assert.Equal(t, "id,name\n1,\"a\nb\"\n2,\n3,c\n4,d\n9,i\n", c.ok("scan", "t"))
}

func TestATombstoneRemovesTheRowThatItsKeyNames(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "upsert", "--key", "id")
	cluster.Send(keyed(`{"id":1}`, `{"id":1,"v":"a"}`), keyed("2", `{"id":2,"v":"b"}`), keyed("", `{"id":3,"v":"c"}`))
	c.ok(load...)
	cluster.Send(keyed(`{"id":1}`, ""), keyed("2", ""), keyed(`{"id":3,"v":"other"}`, ""), keyed("x", ""), keyed("", ""), keyed("", `{"id":4,"v":"d"}`))
	assert.Regexp(t, `offset 5: the tombstone .* does not give the table's key \(id\).*nilas.kafka.tombstones=skip`, c.fails(exitFailed, load...))
	assert.Equal(t, 2.0, c.json(append(load, "--rejects", filepath.Join(c.dir, "bad"))...)["rows_rejected"])
	assert.Equal(t, []string{"3,c", "4,d"}, c.sortedRows("t"))

	c, cluster, load = onTopic(t, 1, "upsert", "--key", "__key", "--schema", "__key string, v string, n long", "--input-format", "csv")
	cluster.Send(keyed("x", "a,1"), keyed("y", "b,2"), keyed("x", ""), keyed("z", "c,3"), keyed("y", "d,4"))
	c.ok(load...)
	assert.Equal(t, []string{"y,d,4", "z,c,3"}, c.sortedRows("t"))
}

func TestABareKeyRemovesItsRowOnceTheTopicHasShownThatItIsTheTablesKey(t *testing.T) {
	for _, keys := range [][4]string{{"7", "7", "8", "8"}, {"alice", `"alice"`, "bob", `"bob"`}, {`"a\"b"`, `"a\"b"`, `"c"`, `"c"`}} {
		c, cluster, load := onTopic(t, 1, "upsert", "--key", "id", "--rename", "user=id")
		cluster.Send(keyed(keys[0], `{"v":"a", "user": `+keys[1]+`}`), keyed(keys[0], ""), keyed(keys[2], `{"v":"b","user":`+keys[3]+`}`))
		c.ok(load...)
		assert.Equal(t, []string{"b"}, c.sortedRows("t", "--select", "v"))
		cluster.Send(keyed(keys[2], ""))
		c.ok(load[:len(load)-2]...)
		assert.Empty(t, c.sortedRows("t"))
	}
}

func TestABareKeyThatMayNotBeTheTablesStopsTheStream(t *testing.T) {
	// The key 1 is the id of another row than its own, and the message that shows so is in an earlier run.
	c, cluster, load := onTopic(t, 1, "upsert", "--key", "id")
	cluster.Send(keyed("1", `{"id":2}`))
	c.ok(load...)
	cluster.Send(keyed("1", `{"id":1}`), keyed("1", ""))
	assert.Regexp(t, "have keys that are not the values .* nilas alter default.t --set nilas.kafka.tombstones=trust", c.fails(exitFailed, load...))
	c.ok("alter", "t", "--set", "nilas.kafka.tombstones=skip")
	assert.Contains(t, c.run(load...).stderr, "tombstones were skipped (1)")
	assert.Equal(t, []string{"1", "2"}, c.sortedRows("t"))

	c, cluster, load = onTopic(t, 1, "upsert", "--key", "id", "--schema", "id long, v string", "--input-format", "csv")
	cluster.Send(keyed("9", ""))
	c.ok(load...)
	cluster.Send(keyed("1", "1,a"), keyed("1", ""), keyed("2", "2,b"))
	assert.Regexp(t, "no message has shown .* add --set nilas.kafka.tombstones=trust", c.fails(exitFailed, load...))
	c.ok(append(load, "--set", "nilas.kafka.tombstones=trust")...)
	assert.Equal(t, []string{"2,b"}, c.sortedRows("t"))

	c, cluster, load = onTopic(t, 1, "upsert", "--key", "a,b")
	cluster.Send(keyed("1", `{"a":1,"b":1}`), keyed("1", ""))
	assert.Contains(t, c.fails(exitFailed, load...), "does not give the table's key (a, b)")
}

func TestDebeziumsEventsComeFromATopic(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "upsert", "--key", "id", "--input-format", "debezium-json", "--schema", "id long, v string, __offset long")
	event := func(id int) *kgo.Record {
		return keyed(fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf("{\n\"op\":\"c\",\"after\":{\"id\":%d,\"v\":\"a b\"}}", id))
	}
	cluster.Send(event(1), event(2), event(3), keyed(`{"id":1}`, ""), keyed(`{"id":2}`, `{"op":"d","before":null}`))
	c.ok(load...)
	assert.Equal(t, []string{"3,a b,2"}, c.sortedRows("t"))
	cluster.Send(keyed(`{"id":3}`, `{"op":"d","before":null`), keyed(`{"id":3}`, `"`), keyed(`{"id":3}`, `null,`), keyed(`{"id":3}`, " "))
	assert.Contains(t, c.fails(exitFailed, load...), "topic t, partition 0, offset 5: invalid JSON")
	assert.Equal(t, 3.0, c.json(append(load, "--rejects", filepath.Join(c.dir, "bad"))...)["rows_rejected"])
	assert.Equal(t, []string{"3,a b,2"}, c.sortedRows("t"))
}

func TestATopicThatWasCreatedAnewOrHasLostMessagesStopsTheStream(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest")
	cluster.Produce("t", 0, `{"id":1}`)
	c.ok(load...)
	cluster.Delete("t")
	cluster.Create("t", 1)
	cluster.Produce("t", 0, `{"id":2}`, `{"id":3}`)
	assert.Regexp(t, "was created anew.* add --new-stream", c.fails(exitFailed, load...))
	c.ok(append(load, "--new-stream")...)
	c.ok(append(load, "--new-stream")...)

	// That retention removes an aborted transaction which the stream has passed is no loss.
	cluster.Begin("a", kafkatest.Records("t", 0, `{"id":0}`)...)(false)
	c.ok(load...)
	cluster.Expire("t", 0, 4)
	cluster.Produce("t", 0, `{"id":4}`)
	c.ok(load...)

	cluster.Produce("t", 0, `{"id":5}`, `{"id":6}`)
	cluster.Expire("t", 0, 6)
	assert.Regexp(t, "from offset 5 to 5 were removed.* add --unsafe-trust-offsets", c.fails(exitFailed, load...))
	c.ok(append(load, "--unsafe-trust-offsets")...)
	c.ok(load...)
	assert.Equal(t, []string{"1", "2", "3", "4", "6"}, c.sortedRows("t"))
}

func TestOffsetsFromAPipeAreCarriedOverAndThoseBeyondTheEndMovedBack(t *testing.T) {
	c, cluster, load := onTopic(t, 2, "ingest")
	cluster.Produce("t", 0, `{"id":1}`, `{"id":2}`)
	c.ok("create", "t", "--schema", "id long")
	c.stdin = "partition,offset,id\n0,0,1\n1,5,9\n"
	pipe := []string{"ingest", "t", "-", "--offset-column", "offset", "--offset-by", "partition"}
	c.ok(pipe...)
	c.runAdvice(c.fails(exitFailed, load...))
	r := c.run(load...)
	assert.Contains(t, r.stderr, "partition 1 was read up to offset 5, but has lost its messages from offset 0 on")
	c.runAdvice(r.stderr)
	cluster.Produce("t", 1, `{"id":3}`)
	c.ok(load...)
	assert.Equal(t, []string{"1", "2", "3", "9"}, c.sortedRows("t"))
	assert.Contains(t, c.fails(exitFailed, pipe...), "has offsets for a kafka:// source")
}

func TestABranchWithACommitOfOnlyOffsetsIsPublished(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest")
	cluster.Produce("t", 0, `{"id":1}`)
	c.ok(load...)
	for _, value := range []string{"", `{"id":2}`, ""} {
		cluster.Produce("t", 0, value)
		c.ok(append(load, "--branch", "audit")...)
	}
	c.stdin = "id\n9\n"
	c.ok("ingest", "t", "-")
	c.ok("publish", "t", "audit")
	assert.Contains(t, c.ok(load...), "Nothing to do")
	assert.Equal(t, []string{"1", "2", "9"}, c.sortedRows("t"))
}

// commitLines is the stdout of a stream that runs beside its test.
type commitLines chan map[string]any

func (lines commitLines) Write(line []byte) (int, error) {
	var commit map[string]any
	err := json.Unmarshal(line, &commit)
	lines <- commit
	return len(line), err
}

func (c *cli) inBackground(args ...string) (commits commitLines, signals chan os.Signal, ended chan result) {
	commits, signals, ended = make(commitLines, 100), make(chan os.Signal, 1), make(chan result, 1)
	other := *c
	other.adjust = func(p *process) { p.stdout, p.signals = commits, signals }
	go func() {
		defer close(commits)
		ended <- other.run(append(args, "--json")...)
	}()
	return commits, signals, ended
}

func TestARunningStreamSkipsWhatAnotherWriterAddedAndStopsAtARollback(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest")
	cluster.Produce("t", 0, `{"id":1}`, `{"id":2}`)
	commits, _, ended := c.inBackground("ingest", "t", cluster.URL("t"), "--commit-rows", "2")
	first := <-commits
	cluster.Produce("t", 0, `{"id":3}`)
	c.ok(load...)
	cluster.Produce("t", 0, `{"id":4}`)
	second := <-commits
	assert.Equal(t, []any{1.0, 1.0}, []any{second["rows_added"], second["rows_skipped"]})

	c.ok("rollback", "t", "--snapshot", first["snapshot_id"].(string))
	cluster.Produce("t", 0, `{"id":5}`, `{"id":6}`)
	assert.Contains(t, (<-ended).stderr, "was rolled back and no longer has the messages up to offset 3")
	c.ok(load...)
	assert.Equal(t, []string{"1", "2", "3", "4", "5", "6"}, c.sortedRows("t"))
}

func TestAStreamOfATopicCommitsInTimeAndEndsOnASignal(t *testing.T) {
	c, cluster, _ := onTopic(t, 1, "ingest")
	commits, signals, ended := c.inBackground("ingest", "t", cluster.URL("t"), "--commit-every", "20ms")
	for id := range 2 {
		cluster.Produce("t", 0, fmt.Sprintf(`{"id":%d}`, id))
		assert.Equal(t, 1.0, (<-commits)["rows_added"])
	}
	signals <- syscall.SIGTERM
	assert.Equal(t, 143, (<-ended).code)
}

func TestKafkasSettingsComeFromTheFileTheEnvironmentAndTheFlag(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "me", "right"))
	c := newCLI(t)
	c.file(".pyiceberg.yaml", "kafka:\n  security.protocol: SASL_PLAINTEXT\n  sasl:\n    mechanism: SCRAM-SHA-256\n    username: me\n    password: hunter1\n")
	t.Setenv("PYICEBERG_HOME", c.dir)
	load := []string{"ingest", "t", cluster.URL("t"), "--until-end"}
	assert.NotContains(t, c.fails(exitFailed, load...), "hunter1")
	t.Setenv("NILAS_KAFKA_SASL_PASSWORD", "right")
	assert.Contains(t, c.run(append(load, "--config", "kafka.group.id=g")...).stderr, "kafka.group.id is unknown or does not apply")
	c.ok(load...)
	assert.NotContains(t, c.fails(exitFailed, append(load, "--config", "kafka.sasl.password=hunter2")...), "hunter2")
}

func TestFlagsThatDoNotGoWithATopic(t *testing.T) {
	c, cluster, load := onTopic(t, 1, "ingest")
	for _, flags := range []string{"--offset-column o", "--idempotency-key k", "--overwrite"} {
		c.fails(exitUsage, append(load, strings.Fields(flags)...)...)
	}
	c.fails(exitUsage, "ingest", "t", "-", "--until-end")
	for flags, want := range map[string]string{
		"--start soon": "use earliest, latest", "--input-format parquet": "messages are read as", "--encoding latin1": "read as UTF-8",
		cluster.URL("t"): "must be the only one", "--key id": "use 'nilas upsert'",
	} {
		assert.Contains(t, c.fails(exitFailed, append(load, strings.Fields(flags)...)...), want)
	}
}
