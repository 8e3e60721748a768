package nilas

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

// Every value of the person to erase has this word in it.
const secretWord = "zzsecret"

const (
	contacts    = "id,mail,name\n1,ann,Ann\n2,zzsecret-mail,zzsecret-name\n3,bob,Bob\n"
	byMail      = "mail = 'zzsecret-mail'"
	withoutThem = "1,ann,Ann 3,bob,Bob"
)

// people loads CSV into a table whose Parquet files can be searched as they are.
func (l *lake) people(d Definition, csv string) *Table {
	l.t.Helper()
	d.Properties = map[string]string{"write.parquet.compression-codec": "uncompressed", "write.delete.mode": "merge-on-read", "write.summary.partition-limit": "10"}
	_, err := l.load(l.t.Context(), csv, IngestOptions{Definition: d})
	require.NoError(l.t, err)
	table, err := l.Table(l.t.Context(), "t")
	require.NoError(l.t, err)
	return table
}

// traces returns the files and directories of a table that have the secret word in their names or contents.
func traces(t *testing.T, table *Table) (found []string) {
	dir, _ := store.LocalPath(table.Location())
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		if bytes.HasPrefix(data, []byte("Obj\x01")) { // The blocks of an Avro file lie between copies of its last 16 bytes.
			for _, block := range bytes.Split(data, data[len(data)-16:])[1:] {
				r := bytes.NewReader(block)
				_, _ = binary.ReadVarint(r)
				_, _ = binary.ReadVarint(r)
				plain, _ := io.ReadAll(flate.NewReader(r))
				data = append(data, plain...)
			}
		}
		if strings.Contains(path+string(data), secretWord) {
			found = append(found, path)
		}
		return err
	}))
	return found
}

func (l *lake) requireErased(table *Table, opts EraseOptions, rows string) EraseReport {
	l.t.Helper()
	receipt, err := table.Erase(l.t.Context(), opts)
	require.NoError(l.t, err)
	require.True(l.t, receipt.Complete)
	require.Empty(l.t, traces(l.t, table))
	require.Equal(l.t, rows, strings.Join(l.sortedLines("id", "mail", "name"), " "))
	verified, err := l.Verify(l.t.Context(), "t", VerifyOptions{Deep: true})
	require.NoError(l.t, err)
	require.Empty(l.t, verified.Problems)
	return receipt
}

func TestErasingLeavesNoTrace(t *testing.T) {
	for name, d := range map[string]Definition{
		"plain": {}, "partitioned by the value": {PartitionBy: "mail"}, "partitioned by another value": {PartitionBy: "truncate(8, name)", FormatVersion: 3},
	} {
		for _, deletedBefore := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", deletedBefore), func(t *testing.T) {
				l := newLake(t, Options{})
				table := l.people(d, contacts)
				if deletedBefore {
					_, err := table.Delete(t.Context(), DeleteOptions{Where: "id = 2"})
					require.NoError(t, err)
				}
				before := l.stored()
				plan, err := table.Erase(t.Context(), EraseOptions{Where: byMail, DryRun: true})
				require.NoError(t, err)
				require.ElementsMatch(t, before, l.stored())
				require.NotEmpty(t, traces(t, table))

				receipt := l.requireErased(table, EraseOptions{Where: byMail}, withoutThem)
				assert.Subset(t, receipt.Snapshots, plan.Snapshots)
				assert.NotEmpty(t, plan.Snapshots)
				assert.Equal(t, [2]int64{plan.RowsRemoved, 1}, [2]int64{receipt.RowsRemoved, receipt.RowsStored})
				assert.Equal(t, deletedBefore, receipt.RowsRemoved == 0)
				assert.NotEmpty(t, l.requireErased(table, EraseOptions{Where: byMail}, withoutThem).NothingToDo)
			})
		}
	}
}

func TestErasingFindsWhatADeleteAndAnExpiryHaveLeft(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{PartitionBy: "mail"}, contacts)
	_, err := table.Delete(t.Context(), DeleteOptions{Where: byMail})
	require.NoError(t, err)
	_, err = table.Expire(t.Context(), ExpireOptions{OlderThan: new(time.Duration)})
	require.NoError(t, err)
	require.NotEmpty(t, traces(t, table))
	keys := InputOptions{Stdin: strings.NewReader("id,mail\n2,zzsecret-mail\n")}
	l.requireErased(table, EraseOptions{From: "-", On: []string{"id", "mail"}, Input: keys}, withoutThem)
}

func TestErasingTakesTheOlderVersionsOfARow(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{Key: "id"}, "id,mail,name\n1,ann,Ann\n2,zzsecret-old,zzsecret-maiden\n3,zzsecret-mail,Bob\n")
	_, err := l.Upsert(t.Context(), "t", []string{"-"}, UpsertSourceOptions{IngestOptions: IngestOptions{Input: InputOptions{Stdin: strings.NewReader(contacts)}}})
	require.NoError(t, err)
	// The key 3 had the address once, and its row of today stays.
	assert.EqualValues(t, 3, l.requireErased(table, EraseOptions{Where: byMail}, withoutThem).RowsStored)
}

func TestErasingRewritesAPuffinFileThatStillNamesThePartition(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{PartitionBy: "mail", FormatVersion: 3}, contacts+"4,ann,gone\n5,zzsecret-mail,gone\n")
	_, err := table.Delete(t.Context(), DeleteOptions{Where: "name = 'gone'"})
	require.NoError(t, err)
	require.Contains(t, strings.Join(traces(t, table), " "), ".puffin")
	l.requireErased(table, EraseOptions{Where: "id in (2, 5)"}, withoutThem)
}

func TestOnlyARefThatHoldsTheRowsStopsAnErasure(t *testing.T) {
	l, ctx := newLake(t, Options{}), t.Context()
	table := l.people(Definition{}, "id,mail,name\n0,eve,Eve\n")
	_, err := table.Tag(ctx, "early", TagOptions{})
	require.NoError(t, err)
	table = l.people(Definition{}, contacts)
	_, err = table.Tag(ctx, "audit", TagOptions{})
	require.NoError(t, err)
	_, err = table.Branch(ctx, "dev", BranchOptions{})
	require.NoError(t, err)

	before := l.stored()
	_, err = table.Erase(ctx, EraseOptions{Where: byMail})
	require.ErrorIs(t, err, ErrInvalidInput)
	require.ErrorContains(t, err, `the tag "audit" and the branch "dev":`)
	require.ElementsMatch(t, before, l.stored())

	_, err = table.Tag(ctx, "audit", TagOptions{Delete: true})
	require.NoError(t, err)
	_, err = table.Branch(ctx, "dev", BranchOptions{Delete: true})
	require.NoError(t, err)
	assert.Len(t, l.requireErased(table, EraseOptions{Where: byMail}, "0,eve,Eve "+withoutThem).Snapshots, 1)
	assert.NotNil(t, table.current().Metadata.SnapshotByName("early"))
}

func TestErasingObeysTheGuard(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{}, contacts)
	_, err := l.Register(t.Context(), "twin", table.current().MetadataFile, RegisterOptions{})
	require.NoError(t, err)
	before := l.stored()
	_, err = table.Erase(t.Context(), EraseOptions{Where: byMail})
	require.ErrorContains(t, err, "also registered as default.twin")
	require.ElementsMatch(t, before, l.stored())
}

func TestErasingKeepsTheOffsetsOfNilasAndFlink(t *testing.T) {
	l, ctx := newLake(t, Options{}), t.Context()
	const records = "p,o,id,mail,name\n0,1,1,ann,Ann\n0,2,3,bob,Bob\n0,3,2,zzsecret-mail,zzsecret-name\n"
	_, err := l.load(ctx, records, streaming(2))
	require.NoError(t, err)
	table, err := l.Table(ctx, "t")
	require.NoError(t, err)
	for _, job := range []string{"first", "second"} {
		_, err = commit.Restate(ctx, table.current(), nil, func(*metadata.Table) iceberg.Properties {
			return iceberg.Properties{"flink.job-id": job, "flink.max-committed-checkpoint-id": "7"}
		})
		require.NoError(t, err)
	}
	l.requireErased(table, EraseOptions{Where: byMail}, withoutThem)

	var jobs []string
	m := table.current().Metadata
	for s := range m.Ancestry(m.CurrentSnapshot()) {
		jobs = append(jobs, s.Summary.Get("flink.job-id")+s.Summary.Get("flink.max-committed-checkpoint-id"))
	}
	assert.Equal(t, []string{"second7", "first7", ""}, jobs)
	replay, err := l.load(ctx, records, streaming(2))
	require.NoError(t, err)
	assert.EqualValues(t, 3, replay.RowsSkipped)
}

func TestErasingDeletesOnlyTheOrphansThatNoWriterCanNeed(t *testing.T) {
	l, ctx := newLake(t, Options{}), t.Context()
	table := l.people(Definition{}, "id,mail,name\n0,eve,Eve\n")
	dir, _ := store.LocalPath(table.Location())
	dataFile := func(with string) []byte {
		for _, path := range l.stored() {
			if data, _ := os.ReadFile(path); strings.HasSuffix(path, ".parquet") && bytes.Contains(data, []byte(with)) {
				return data
			}
		}
		return nil
	}
	put := func(name string, data []byte, age time.Duration) string {
		path := filepath.Join(dir, "data", name)
		require.NoError(t, os.WriteFile(path, data, 0o666))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		return path
	}
	table = l.people(Definition{}, contacts)
	theirs := dataFile(secretWord)
	put("old.parquet", theirs, 25*time.Hour)
	put(".nilas-killed.tmp", theirs[:len(theirs)/2], time.Minute)
	young, other := put("young.parquet", theirs, time.Hour), put("other.parquet", dataFile("Eve"), 99*time.Hour)
	running, err := local.Store{}.Create(ctx, filepath.Join(dir, "data", "running.parquet"))
	require.NoError(t, err)
	defer running.Abort()

	receipt, err := table.Erase(ctx, EraseOptions{Where: byMail})
	require.ErrorIs(t, err, ErrPartlyDone)
	assert.False(t, receipt.Complete)
	assert.Equal(t, []string{young}, receipt.FilesLeft)
	assert.Equal(t, []string{young}, traces(t, table))
	require.NoError(t, running.Commit())

	l.requireErased(table, EraseOptions{Where: byMail, UnsafeRecent: true}, "0,eve,Eve "+withoutThem)
	assert.FileExists(t, other)
}

func TestErasingNamesAnAdoptedFileThatItMayNotDelete(t *testing.T) {
	l, outside := newLake(t, Options{}), filepath.Join(t.TempDir(), secretWord+".parquet")
	table := l.people(Definition{}, contacts)
	l.export("t", ExportOptions{Path: outside})
	_, err := table.AddFiles(t.Context(), []string{outside}, AddFilesOptions{})
	require.NoError(t, err)
	receipt, err := table.Erase(t.Context(), EraseOptions{Where: byMail})
	require.ErrorIs(t, err, ErrPartlyDone)
	assert.Equal(t, []string{outside}, receipt.FilesLeft)
	assert.FileExists(t, outside)
	assert.Empty(t, traces(t, table))
}

// From its nth write or deletion on, the process can do nothing more, not even clean up.
func TestAnErasureThatCrashedIsFinishedByTheNext(t *testing.T) {
	for _, op := range []storetest.Op{storetest.OpCommit, storetest.OpDelete} {
		for nth, crashed := 1, true; crashed; nth++ {
			l := newLake(t, Options{})
			table := l.people(Definition{PartitionBy: "name"}, contacts)
			crashed = false
			l.faults.Set(storetest.Fault{Op: op, Nth: nth, Do: func() {
				crashed = true
				l.faults.Set(storetest.Fault{Op: storetest.OpAny})
			}})
			if _, err := table.Erase(t.Context(), EraseOptions{Where: byMail}); crashed {
				require.Error(t, err)
				require.NotContains(t, err.Error(), secretWord)
			}
			l.faults.Set()
			l.requireErased(table, EraseOptions{Where: byMail}, withoutThem)
		}
	}
}

func TestErasingInARESTCatalogDropsTheStatistics(t *testing.T) {
	l, _ := newRESTLake(t)
	table := l.people(Definition{}, contacts)
	_, err := table.Delete(t.Context(), DeleteOptions{Where: byMail})
	require.NoError(t, err)
	plan, err := table.PlanCompaction(t.Context(), CompactOptions{RewriteAll: true})
	require.NoError(t, err)
	_, err = plan.Run(t.Context())
	require.NoError(t, err)
	// The current snapshot is clean, and stays.
	table = l.addSecretStatistics(table)
	assert.Nil(t, l.requireErased(table, EraseOptions{Where: byMail}, withoutThem).SnapshotID)
}

func TestErasingTakesTheHistoryOfAnEarlierColumnOfTheName(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{}, contacts)
	_, err := table.Delete(t.Context(), DeleteOptions{Where: "true"})
	require.NoError(t, err)
	for _, change := range []AlterOptions{{DropColumns: []string{"mail"}}, {AddColumns: []string{"mail string"}}} {
		_, err = table.Alter(t.Context(), change)
		require.NoError(t, err)
	}
	l.requireErased(l.people(Definition{}, "id,mail,name\n1,ann,Ann\n3,bob,Bob\n"), EraseOptions{Where: byMail}, withoutThem)
}

func (l *lake) applyUpdates(table *Table, updates ...metadata.Update) *Table {
	l.t.Helper()
	_, err := commit.Metadata(l.t.Context(), table.current(), func(*catalog.Table) ([]metadata.Update, error) { return updates, nil })
	require.NoError(l.t, err)
	table, err = l.Table(l.t.Context(), "t")
	require.NoError(l.t, err)
	return table
}

// addSecretStatistics gives the current snapshot partition statistics that have the secret word.
func (l *lake) addSecretStatistics(table *Table) *Table {
	l.t.Helper()
	file := table.current().MetadataPath("partitions.stats")
	require.NoError(l.t, store.WriteAll(l.t.Context(), table.current().Store, file, []byte(secretWord)))
	entry := fmt.Appendf(nil, `{"snapshot-id":%d,"statistics-path":%q,"file-size-in-bytes":8}`, *table.SnapshotID(), file)
	return l.applyUpdates(table, metadata.SetPartitionStatistics{File: entry})
}

func TestErasingChoosesByTheDefaultOfAColumnThatAFileLacks(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{FormatVersion: 3}, contacts)
	tenant := iceberg.NestedField{ID: 4, Name: "tenant", Type: iceberg.PrimitiveTypes.String, InitialDefault: "first"}
	wider := iceberg.NewSchema(1, append(table.current().Schema().Fields(), tenant)...)
	table = l.applyUpdates(table, metadata.AddSchema{Schema: wider}, metadata.SetCurrentSchema{ID: metadata.LastAdded})

	receipt, err := table.Erase(t.Context(), EraseOptions{Where: "tenant IS NULL"})
	require.NoError(t, err)
	assert.NotEmpty(t, receipt.NothingToDo)
	l.requireErased(table, EraseOptions{Where: "tenant = 'first' AND id = 2"}, withoutThem)
}

// Java's partition statistics go on listing a partition whose files have all been removed.
func TestErasingDropsPartitionStatisticsThatOutlastedTheRows(t *testing.T) {
	l := newLake(t, Options{})
	table := l.addSecretStatistics(l.people(Definition{PartitionBy: "mail"}, "id,mail,name\n1,ann,Ann\n3,bob,Bob\n"))
	receipt, err := table.Erase(t.Context(), EraseOptions{Where: "id = 2"})
	require.NoError(t, err)
	assert.NotEmpty(t, receipt.NothingToDo, "no partition shows an id")
	assert.Empty(t, l.requireErased(table, EraseOptions{Where: byMail}, withoutThem).Snapshots)
	assert.NotEmpty(t, l.requireErased(table, EraseOptions{Where: byMail}, withoutThem).NothingToDo)
}

func TestErasingDoesNotExpireAWriteThatWaitsToBePublished(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{}, contacts)
	base := *table.SnapshotID()
	summarized := func(key, value string) int64 {
		res, err := commit.Restate(t.Context(), table.current(), nil, func(*metadata.Table) iceberg.Properties { return iceberg.Properties{key: value} })
		require.NoError(t, err)
		return res.Snapshot.SnapshotID
	}
	staged := summarized("wap.id", "nightly")
	table = l.applyUpdates(table, table.current().Metadata.MoveMain(base))
	before := l.stored()
	_, err := table.Erase(t.Context(), EraseOptions{Where: byMail})
	require.ErrorIs(t, err, ErrInvalidInput)
	require.ErrorContains(t, err, fmt.Sprint("the staged snapshot ", staged))
	require.ElementsMatch(t, before, l.stored())

	summarized(metadata.SourceSnapshotKey, fmt.Sprint(staged))
	l.requireErased(table, EraseOptions{Where: byMail}, withoutThem)
}

// A file of partition statistics is Parquet, but its field ids are not those of the table.
func TestErasingDoesNotReadOrphanedPartitionStatisticsAsRows(t *testing.T) {
	l := newLake(t, Options{})
	table := l.people(Definition{PartitionBy: "mail"}, "id,mail,name\n1,ann,Ann\n3,bob,Bob\n")
	rows := filepath.Join(t.TempDir(), "rows.parquet")
	l.export("t", ExportOptions{Path: rows})
	orphan, _ := store.LocalPath(table.current().MetadataPath("partition-stats-1-a.parquet"))
	require.NoError(t, os.Rename(rows, orphan))
	l.requireErased(table, EraseOptions{Where: byMail, UnsafeRecent: true}, withoutThem)
	assert.NoFileExists(t, orphan)
}
