package compat

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/rows/source/kafka/kafkatest"
)

func (l *lake) writeSet2() {
	l.writeOrders()
	l.writeDrafts()
	l.writePoints()
	l.writeStock()
	l.writeNotes()
	l.writeClicks()
	l.writeReplicas()
}

// create makes a table that keeps few metadata files.
func (l *lake) create(table string, definition nilas.Definition) {
	definition.Properties = map[string]string{"write.metadata.previous-versions-max": "1", "write.metadata.delete-after-commit.enabled": "true"}
	_, _, err := l.CreateTable(l.t.Context(), "db."+table, nilas.CreateOptions{Definition: definition})
	require.NoError(l.t, err)
}

var byID = nilas.WriteOptions{OffsetColumn: "id"}

// idRows returns the rows of a table that has only the column id.
func idRows(ids ...int) (rows []string) {
	for _, id := range ids {
		rows = append(rows, fmt.Sprintf("{\"id\":%d}\n", id))
	}
	return rows
}

// load ingests JSON Lines into TABLE or TABLE@BRANCH.
func (l *lake) load(name string, opts nilas.WriteOptions, rows ...string) (nilas.IngestReport, error) {
	table, branch, _ := strings.Cut(name, "@")
	input := nilas.InputOptions{Stdin: strings.NewReader(strings.Join(rows, ""))}
	return l.Ingest(l.t.Context(), "db."+table, []string{"-"}, nilas.IngestOptions{WriteOptions: opts, Branch: branch, Input: input})
}

// addIDs loads a row for each id, and returns how many were added.
func (l *lake) addIDs(name string, opts nilas.WriteOptions, ids ...int) int {
	report, err := l.load(name, opts, idRows(ids...)...)
	require.NoError(l.t, err)
	return int(report.RowsAdded)
}

func (l *lake) publish(table, branch string) nilas.PublishReport {
	report, err := l.table(table).Publish(l.t.Context(), branch, nilas.PublishOptions{})
	require.NoError(l.t, err)
	return report
}

// writeOrders makes a table whose branch has offsets and a key that main lacks. Main has moved on, and an expiry has
// dropped the snapshots that linked the two. A compaction of the branch has been run, but not committed.
func (l *lake) writeOrders() {
	l.create("orders", nilas.Definition{Schema: "id long", FormatVersion: 3})
	l.addIDs("orders", byID, 1)
	l.addIDs("orders@audit", byID, 2, 3)
	l.addIDs("orders@audit", byKey, 5)
	l.addIDs("orders", nilas.WriteOptions{}, 7)
	l.addIDs("orders", nilas.WriteOptions{}, 8)
	_, err := l.table("orders").Expire(l.t.Context(), nilas.ExpireOptions{OlderThan: new(time.Duration(0))})
	require.NoError(l.t, err)
	l.runCompaction("orders@audit", nilas.CompactOptions{RewriteAll: true})
}

// writeDrafts makes a table whose branch "first" was written before main. The branch "second" has been published by
// appending.
func (l *lake) writeDrafts() {
	l.create("drafts", nilas.Definition{Schema: "id long"})
	l.addIDs("drafts@first", byKey, 1)
	l.addIDs("drafts", nilas.WriteOptions{}, 2)
	l.addIDs("drafts@second", byID, 3)
	l.addIDs("drafts", nilas.WriteOptions{}, 4)
	require.False(l.t, l.publish("drafts", "second").FastForward)
}

// writePoints makes a table with one clustered run of four files.
func (l *lake) writePoints() {
	l.create("points", nilas.Definition{Schema: "x long, y long", ClusterBy: "x, y", MaxRowsPerFile: 4})
	_, err := l.Ingest(l.t.Context(), "db.points", l.source("points.jsonl"), nilas.IngestOptions{})
	require.NoError(l.t, err)
	plan, err := l.table("points").PlanCompaction(l.t.Context(), nilas.CompactOptions{})
	require.NoError(l.t, err)
	_, err = plan.Run(l.t.Context())
	require.NoError(l.t, err)
}

// writeStock makes a table that was renamed from db.inventory. Its column left was a long until after the tag "counted".
func (l *lake) writeStock() {
	t, ctx := l.t, l.t.Context()
	l.create("inventory", nilas.Definition{Schema: "item string, left long"})
	_, err := l.Ingest(ctx, "db.inventory", l.source("stock.jsonl"), nilas.IngestOptions{})
	require.NoError(t, err)
	_, err = l.table("inventory").Tag(ctx, "counted", nilas.TagOptions{})
	require.NoError(t, err)
	_, err = l.table("inventory").Alter(ctx, nilas.AlterOptions{RetypeColumns: []string{"left decimal(21,2)"}})
	require.NoError(t, err)
	_, err = l.Rename(ctx, "db.inventory", "db.stock", nilas.RenameOptions{})
	require.NoError(t, err)
}

// writeNotes makes a table of change events whose partitions are at different points. The source has widened a float and
// added a column with a default. Of its key change from 0 to 1 only the delete has come, and of 2 to 5 only the create.
func (l *lake) writeNotes() {
	l.create("notes", nilas.Definition{Schema: "id int, n float, big string", Key: "id"})
	l.applyEvents("notes-first.jsonl")
	l.applyEvents("notes-altered.jsonl")
}

func (l *lake) applyEvents(file string) nilas.UpsertReport {
	report, err := l.Upsert(l.t.Context(), "db.notes", l.source(file), nilas.UpsertSourceOptions{IngestOptions: nilas.IngestOptions{
		WriteOptions: nilas.WriteOptions{OffsetColumn: "offset", OffsetBy: []string{"partition"}, EvolveSchema: true},
		Input:        nilas.InputOptions{Format: "debezium-json"},
	}})
	require.NoError(l.t, err)
	return report
}

// writeClicks makes a table that has read a topic to its end, and saves the topic's id.
func (l *lake) writeClicks() {
	l.create("clicks", nilas.Definition{Schema: "id long"})
	cluster := kafkatest.Start(l.t)
	save(l, "clicks-topic", []string{createClicks(cluster)})
	_, err := l.readClicks(cluster)
	require.NoError(l.t, err)
}

// createClicks makes a topic whose third partition is empty, and returns its id.
func createClicks(cluster *kafkatest.Cluster) string {
	cluster.Create("clicks", 3)
	cluster.Produce("clicks", 0, idRows(1, 2)...)
	cluster.Produce("clicks", 1, idRows(3)...)
	return topicID(cluster, "clicks")
}

func topicID(cluster *kafkatest.Cluster, topic string) string {
	return base64.RawURLEncoding.EncodeToString(cluster.TopicInfo(topic).TopicID[:])
}

func (l *lake) readClicks(cluster *kafkatest.Cluster) (nilas.IngestReport, error) {
	return l.Ingest(l.t.Context(), "db.clicks", []string{cluster.URL("clicks")}, nilas.IngestOptions{Kafka: nilas.KafkaOptions{UntilEnd: true}})
}

// writeReplicas makes the tables db.staff and db.rooms from one topic that they share, and saves the topic's id.
func (l *lake) writeReplicas() {
	cluster := kafkatest.Start(l.t)
	save(l, "shared-topic", []string{createShared(cluster)})
	l.replicate(cluster)
}

// createShared makes a topic with an event for each of two tables, and returns its id.
func createShared(cluster *kafkatest.Cluster) string {
	cluster.Create("shared", 1)
	insert(cluster, "staff", 1)
	insert(cluster, "rooms", 2)
	return topicID(cluster, "shared")
}

func insert(cluster *kafkatest.Cluster, table string, id int) {
	row := `{"type":"struct","field":"after","fields":[{"type":"int32","field":"id"}]}`
	event := kafkatest.Records("shared", 0, fmt.Sprintf(
		`{"schema":{"type":"struct","fields":[%s]},"payload":{"op":"c","source":{"table":%q},"after":{"id":%d}}}`, row, table, id))[0]
	event.Key = fmt.Appendf(nil, `{"id":%d}`, id)
	cluster.Send(event)
}

func (l *lake) replicate(cluster *kafkatest.Cluster) {
	_, err := l.Replicate(l.t.Context(), "db", []string{cluster.URL("shared")}, nilas.ReplicateOptions{
		Kafka: nilas.KafkaOptions{UntilEnd: true}, NoMaintain: true,
	})
	require.NoError(l.t, err)
}
