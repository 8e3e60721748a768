package compat

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/rows/source/kafka/kafkatest"
)

func TestABranchWhoseForkHasExpiredGoesOnAndIsPublished(t *testing.T) {
	l := copyOf(t, "2")
	assert.Equal(t, idRows(1, 7, 8), l.rows("orders"))
	assert.Equal(t, idRows(1, 2, 3, 5), l.rows("orders@audit"))
	_, err := l.load("orders@audit", nilas.WriteOptions{OffsetColumn: "id", DryRun: true}, idRows(0)...)
	require.ErrorContains(t, err, "from 1 on", "the mark says where the stream began")
	assert.Zero(t, l.addIDs("orders@audit", byKey, 5))
	assert.Equal(t, 1, l.addIDs("orders@audit", byID, 1, 2, 3, 4))

	assert.Equal(t, 3, l.publish("orders", "audit").SnapshotsPublished)
	assert.Zero(t, l.addIDs("orders", byKey, 5))
	assert.Zero(t, l.addIDs("orders", byID, 1, 2, 3, 4))
	assert.Equal(t, idRows(1, 2, 3, 4, 5, 7, 8), l.rows("orders"))
	l.assertSound("orders")
}

func TestSavedTasksAndResultsOfABranchCommitToIt(t *testing.T) {
	for _, results := range []func(*lake) []nilas.TaskResult{
		func(l *lake) []nilas.TaskResult { return saved[nilas.TaskResult](l, "orders@audit-results") },
		func(l *lake) []nilas.TaskResult { return l.run(saved[nilas.Task](l, "orders@audit-tasks")) },
	} {
		l := copyOf(t, "2")
		main := l.table("orders").SnapshotID()
		report, err := l.table("orders@audit").CommitTasks(t.Context(), results(l), nilas.CommitTasksOptions{})
		require.NoError(t, err)
		assert.Equal(t, 1, report.TasksCommitted)
		assert.Equal(t, idRows(1, 2, 3, 5), l.rows("orders@audit"))
		assert.Equal(t, main, l.table("orders").SnapshotID())
		l.assertSound("orders")
	}
}

func TestABranchThatIsOlderThanMainIsPublishedAndNoneTwice(t *testing.T) {
	l := copyOf(t, "2")
	assert.Zero(t, l.publish("drafts", "second").SnapshotsPublished)
	assert.Zero(t, l.addIDs("drafts", byID, 3))
	assert.Equal(t, idRows(2, 3, 4), l.rows("drafts"))
	assert.Equal(t, 1, l.publish("drafts", "first").SnapshotsPublished)
	assert.Zero(t, l.addIDs("drafts", byKey, 1))
	assert.Equal(t, idRows(1, 2, 3, 4), l.rows("drafts"))
	l.assertSound("drafts")
}

func TestClusteredFilesAreKnownByTheirNames(t *testing.T) {
	l := copyOf(t, "2")
	assert.Equal(t, l.expected("points"), l.rows("points"))
	plan, err := l.table("points").PlanCompaction(t.Context(), nilas.CompactOptions{})
	require.NoError(t, err)
	for range plan.Tasks() {
		t.Error("a settled run is rewritten")
	}
	_, err = l.load("points", nilas.WriteOptions{}, `{"x":9,"y":9}`)
	require.NoError(t, err)
	health, err := l.table("points").Inspect(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []any{"x, y", int64(5), int64(1)}, []any{health.ClusterBy, health.DataFiles, health.UnclusteredFiles})
	l.assertSound("points")
}

func TestARetypedColumnKeepsItsHistoryAndIsNotRolledBack(t *testing.T) {
	l := copyOf(t, "2")
	assert.Equal(t, sortedLines(string(l.read("input/stock.jsonl"))), l.export(l.table("stock").Scan(nilas.ScanOptions{Ref: "counted"})))
	assert.Len(t, l.export(l.table("stock").Scan(nilas.ScanOptions{Where: "left > 7.5"})), 1)
	for first, err := range l.table("stock").InspectSnapshots(t.Context()) {
		require.NoError(t, err)
		_, err = l.table("stock").Rollback(t.Context(), nilas.RollbackOptions{SnapshotID: first.SnapshotID})
		require.ErrorContains(t, err, "left", "its files have no values under the new id")
		break
	}
	l.assertSound("stock")
}

func TestARenamedTableKeepsItsFilesWhenItsOldNameIsUsedAgain(t *testing.T) {
	l := copyOf(t, "2")
	assert.Equal(t, 1, l.addIDs("inventory", nilas.WriteOptions{}, 1))
	_, err := l.Drop(t.Context(), "db.inventory", nilas.DropOptions{Purge: true})
	require.NoError(t, err)
	_, err = l.load("stock", nilas.WriteOptions{}, `{"item":"wire","left":2.25}`)
	require.NoError(t, err)
	assert.Len(t, l.rows("stock"), 3)
	l.assertSound("stock")
}

func TestLateEventsGetTheDefaultTheWideningAndTheValuesOfTheirOldKey(t *testing.T) {
	l := copyOf(t, "2")
	assert.Nil(t, l.applyEvents("notes-altered.jsonl").SnapshotID, "a replay commits nothing")
	l.applyEvents("notes-late.jsonl")
	assert.Equal(t, l.expected("notes"), l.rows("notes", "id", "n", "big", "plan"))
	l.assertSound("notes")
}

// withTopicID gives a saved topic another id in the tables, since a test's broker chooses its own.
func withTopicID(topic, id string) func(*lake, map[string][]byte) {
	return func(l *lake, files map[string][]byte) {
		was := []byte(saved[string](l, topic)[0])
		for name, data := range files {
			if strings.HasSuffix(name, ".metadata.json") {
				files[name] = bytes.ReplaceAll(data, was, []byte(id))
			}
		}
	}
}

func TestATopicResumesUnlessItWasCreatedAnew(t *testing.T) {
	cluster := kafkatest.Start(t)
	id := createClicks(cluster)
	cluster.Produce("clicks", 0, idRows(4)...)
	cluster.Produce("clicks", 2, idRows(5)...)
	_, err := copyOf(t, "2").readClicks(cluster)
	require.ErrorContains(t, err, "anew")

	l := copyOf(t, "2", withTopicID("clicks-topic", id))
	report, err := l.readClicks(cluster)
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"clicks/0": 2, "clicks/1": 0, "clicks/2": 0}, report.Offsets)
	assert.Equal(t, idRows(1, 2, 3, 4, 5), l.rows("clicks"))
	l.assertSound("clicks")
}

func TestATableThatIsDroppedFromASharedTopicIsLoadedAgain(t *testing.T) {
	cluster := kafkatest.Start(t)
	l := copyOf(t, "2", withTopicID("shared-topic", createShared(cluster)))
	_, err := l.Drop(t.Context(), "db.staff", nilas.DropOptions{Purge: true})
	require.NoError(t, err)
	insert(cluster, "staff", 3)
	insert(cluster, "rooms", 4)
	l.replicate(cluster)
	assert.Equal(t, idRows(1, 3), l.rows("staff", "id"))
	assert.Equal(t, idRows(2, 4), l.rows("rooms", "id"))
	l.assertSound("rooms")
}
