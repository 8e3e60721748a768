package compat

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

// onEvents runs a test on a copy of set 1 for the table of each format version.
func onEvents(t *testing.T, test func(t *testing.T, l *lake, name string)) {
	for _, name := range []string{"events_v2", "events_v3"} {
		t.Run(name, func(t *testing.T) { test(t, copyOf(t, "1"), name) })
	}
}

func TestTablesAndSplitsGiveTheirRows(t *testing.T) {
	l := copyOf(t, "1")
	names, err := l.Tables(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, []string{"db.events_v2", "db.events_v3", "db.totals"}, names)

	splitRows := func(name string) (rows []string) {
		for _, split := range saved[nilas.Split](l, name) {
			rows = append(rows, l.export(l.ScanSplit(split, nilas.ScanOptions{}))...)
		}
		return rows
	}
	assert.ElementsMatch(t, l.expected("plain-splits"), splitRows("plain-splits"))
	for name, deletes := range map[string]string{"events_v2": "position-deletes", "events_v3": "deletion-vector"} {
		assert.Equal(t, l.expected("events"), l.rows(name))
		assert.ElementsMatch(t, l.expected("events-splits"), splitRows(name+"-splits"))
		assert.Len(t, l.export(l.table(name).Scan(nilas.ScanOptions{Ref: "loaded"})), 10)
		l.assertSound(name)

		contents := map[string]int{}
		for file, err := range l.table(name).InspectFiles(t.Context()) {
			require.NoError(t, err)
			contents[file.Content]++
		}
		assert.Equal(t, map[string]int{"data": 4, deletes: 2}, contents)
	}
}

func TestReplaysAndShortVectorsStayOut(t *testing.T) {
	onEvents(t, func(t *testing.T, l *lake, name string) {
		ingest := func(file string, opts nilas.WriteOptions) nilas.IngestReport {
			report, err := l.Ingest(t.Context(), "db."+name, l.source(file), nilas.IngestOptions{WriteOptions: opts})
			require.NoError(t, err)
			return report
		}
		assert.Nil(t, ingest("delivery.jsonl", byKey).SnapshotID)
		again := ingest("stream-again.jsonl", byOffsets)
		assert.EqualValues(t, 4, again.RowsSkipped)
		assert.EqualValues(t, 1, again.RowsAdded)
		assert.Equal(t, map[string]int64{"0": 102, "1": 42}, again.Offsets)

		short := nilas.InputOptions{Stdin: strings.NewReader(`{"id": 12, "emb": [1.5, 2.5]}`)}
		_, err := l.Ingest(t.Context(), "db."+name, []string{"-"}, nilas.IngestOptions{Input: short})
		require.ErrorIs(t, err, nilas.ErrInvalidInput)
		assert.ErrorContains(t, err, "vector(3)")

		// Undoing the old commits takes what their summaries say.
		table := l.table(name)
		for first, err := range table.InspectSnapshots(t.Context()) {
			require.NoError(t, err)
			_, err = table.Rollback(t.Context(), nilas.RollbackOptions{SnapshotID: first.SnapshotID})
			require.NoError(t, err)
			break
		}
		assert.EqualValues(t, 5, ingest("delivery.jsonl", byKey).RowsAdded)
	})
}

func TestTheBackfillResumesWhereItDied(t *testing.T) {
	onEvents(t, func(t *testing.T, l *lake, name string) {
		var asked []int64
		opts := fillWith("second", func(id int64) error {
			asked = append(asked, id)
			return nil
		})
		opts.Resume = true
		_, err := l.table(name).Backfill(t.Context(), opts)
		require.NoError(t, err)
		assert.ElementsMatch(t, []int64{2, 4, 6}, asked)
		assert.Equal(t, l.expected("events-resumed"), l.rows(name, "id", "run"))
		health, err := l.table(name).Inspect(t.Context())
		require.NoError(t, err)
		assert.Zero(t, health.UnfinishedBackfills)
	})
}

// commit commits the results of both tasks, which must leave the rows and their ids as they are.
func (l *lake) commit(name string, results []nilas.TaskResult, rows []string) {
	ids := l.rows(name, "id", "_row_id")
	report, err := l.table(name).CommitTasks(l.t.Context(), results, nilas.CommitTasksOptions{})
	require.NoError(l.t, err)
	assert.Equal(l.t, 2, report.TasksCommitted)
	assert.EqualValues(l.t, 2, report.FilesAdded-report.DeleteFilesAdded)
	assert.Equal(l.t, rows, l.rows(name))
	assert.Equal(l.t, ids, l.rows(name, "id", "_row_id"))
	l.assertSound(name)
}

func TestSavedTasksRunAndCommit(t *testing.T) {
	onEvents(t, func(_ *testing.T, l *lake, name string) {
		l.commit(name, l.run(saved[nilas.Task](l, name+"-tasks")), l.expected("events"))
	})
}

func TestSavedResultsCarryALaterDeleteByTheirRowMaps(t *testing.T) {
	onEvents(t, func(t *testing.T, l *lake, name string) {
		_, err := l.table(name).Delete(t.Context(), nilas.DeleteOptions{Where: "id IN (4, 9)"})
		require.NoError(t, err)
		left := slices.DeleteFunc(l.expected("events"), func(row string) bool {
			return strings.HasPrefix(row, `{"id":4,`) || strings.HasPrefix(row, `{"id":9,`)
		})
		require.Len(t, left, 6)
		l.commit(name, saved[nilas.TaskResult](l, name+"-results"), left)
	})
}

func TestAKeyedTableRemembersItsKeyItsTasksAndItsExpiry(t *testing.T) {
	l := copyOf(t, "1")
	assert.Equal(t, l.expected("totals"), l.rows("totals"))
	assert.Nil(t, l.addSales(byKey).SnapshotID)

	committed, err := l.table("totals").CommitTasks(t.Context(), saved[nilas.TaskResult](l, "totals-results"), nilas.CommitTasksOptions{})
	require.NoError(t, err)
	assert.Equal(t, 1, committed.TasksAlreadyCommitted)

	expired, err := l.table("totals").Expire(t.Context(), nilas.ExpireOptions{OlderThan: new(time.Duration(0)), RetainLast: 2})
	require.NoError(t, err)
	assert.Zero(t, expired.SnapshotsExpired)
	assert.Positive(t, expired.FilesRemoved)

	l.addSales(nilas.WriteOptions{})
	assert.Equal(t, sortedLines(`{"shop":"oslo","sold":9}`+"\n"+`{"shop":"turku","sold":15}`+"\n"), l.rows("totals"))
	l.assertSound("totals")
}
