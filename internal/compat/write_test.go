package compat

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
)

var newSet = flag.String("write", "", "a new directory of testdata, which has its input, to write a set into")

// writers says how each set was made. A later set holds what has become new since the one before.
var writers = map[string]func(*lake){"1": (*lake).writeSet1, "2": (*lake).writeSet2}

func TestWriteASet(t *testing.T) {
	if *newSet == "" {
		t.Skip("it runs only with -write")
	}
	l := emptyLake(t, filepath.Join("testdata", *newSet))
	require.NoFileExists(t, filepath.Join(l.set, "catalog.db"), "a set is never written again")
	require.Contains(t, writers, *newSet)
	writers[*newSet](l)

	require.NoError(t, l.Close())
	database, err := os.ReadFile(filepath.Join(l.warehouse, "catalog.db"))
	require.NoError(t, err)
	l.keep("catalog.db", database)
	for file, err := range l.files.List(t.Context(), bucket, true) {
		require.NoError(t, err)
		data, err := store.ReadAll(t.Context(), l.files, file.Path)
		require.NoError(t, err)
		l.keep("bucket/"+strings.TrimPrefix(file.Path, bucket), data)
	}
}

func (l *lake) keep(name string, data []byte) {
	require.NoError(l.t, store.WriteAll(l.t.Context(), local.Store{}, filepath.Join(l.set, name), data))
}

func save[T any](l *lake, name string, items []T) {
	var lines []byte
	for _, item := range items {
		line, err := json.Marshal(item)
		require.NoError(l.t, err)
		lines = append(append(lines, line...), '\n')
	}
	l.keep("saved/"+name+".jsonl", lines)
}

var (
	byOffsets = nilas.WriteOptions{OffsetColumn: "offset", OffsetBy: []string{"part"}}
	byKey     = nilas.WriteOptions{IdempotencyKey: "delivery-1"}
)

func (l *lake) writeSet1() {
	l.writeEvents(2)
	l.writeEvents(3)
	l.writeTotals()
	l.writePlainSplit()
}

// writeEvents makes a table with two files in each of two partitions. The files with odd ids came from a stream and
// have been backfilled. Those with even ids came with an idempotency key, and the backfill died before them. One of
// each kind has a deleted row. A compaction has been planned and run, but not committed.
func (l *lake) writeEvents(version int) {
	t, ctx, name := l.t, l.t.Context(), fmt.Sprint("events_v", version)
	_, _, err := l.CreateTable(ctx, "db."+name, nilas.CreateOptions{Definition: nilas.Definition{
		Schema:      "id long not null, region string, at timestamptz, price decimal(8,2), tags list<string>, emb vector(3)",
		PartitionBy: "region", SortBy: "id", FormatVersion: version,
		Properties: map[string]string{"write.delete.mode": "merge-on-read", "write.metadata.previous-versions-max": "1"},
	}})
	require.NoError(t, err)
	_, err = l.Ingest(ctx, "db."+name, l.source("stream.jsonl"), nilas.IngestOptions{WriteOptions: byOffsets})
	require.NoError(t, err)
	_, err = l.Ingest(ctx, "db."+name, l.source("delivery.jsonl"), nilas.IngestOptions{WriteOptions: byKey})
	require.NoError(t, err)
	table := l.table(name)
	_, err = table.Tag(ctx, "loaded", nilas.TagOptions{})
	require.NoError(t, err)
	_, err = table.Delete(ctx, nilas.DeleteOptions{Where: "id IN (3, 8)"})
	require.NoError(t, err)

	died := errors.New("died")
	opts := fillWith("first", func(id int64) error {
		if id%2 == 1 {
			return nil
		}
		// It dies once the odd ids are committed.
		for len(l.export(l.table(name).Scan(nilas.ScanOptions{Where: "run = 'first'"}))) < 4 {
			time.Sleep(10 * time.Millisecond)
		}
		return died
	})
	opts.CommitEvery = time.Millisecond
	_, err = table.Backfill(ctx, opts)
	require.ErrorIs(t, err, died)

	l.saveSplits(name+"-splits", "table:db."+name, nilas.ScanOptions{Select: []string{"id", "region", "emb"}, Where: "price < 9"})
	l.runCompaction(name, nilas.CompactOptions{})
}

// fillWith returns a backfill that sets the column run to a text. It first shows each row's id to see.
func fillWith(text string, see func(id int64) error) nilas.BackfillOptions {
	answer := arrow.NewSchema([]arrow.Field{{Name: "run", Type: arrow.BinaryTypes.String, Nullable: true}}, nil)
	return nilas.BackfillOptions{Select: []string{"id"}, Where: "id < 10", Func: func(_ context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		texts := array.NewStringBuilder(memory.DefaultAllocator)
		for _, id := range batch.Column(0).(*array.Int64).Int64Values() {
			if err := see(id); err != nil {
				return nil, err
			}
			texts.Append(text)
		}
		return array.NewRecordBatch(answer, []arrow.Array{texts.NewArray()}, batch.NumRows()), nil
	}}
}

func (l *lake) saveSplits(name, source string, opts nilas.ScanOptions) {
	scan, err := l.Scan(l.t.Context(), source, opts)
	require.NoError(l.t, err)
	defer scan.Close()
	var splits []nilas.Split
	for split, err := range scan.Splits(l.t.Context()) {
		require.NoError(l.t, err)
		splits = append(splits, split)
	}
	save(l, name, splits)
}

// runCompaction saves the tasks of a table's compaction and their results, whose files and row maps stay in the bucket.
func (l *lake) runCompaction(table string, opts nilas.CompactOptions) []nilas.TaskResult {
	plan, err := l.table(table).PlanCompaction(l.t.Context(), opts)
	require.NoError(l.t, err)
	var tasks []nilas.Task
	for task, err := range plan.Tasks() {
		require.NoError(l.t, err)
		tasks = append(tasks, task)
	}
	results := l.run(tasks)
	save(l, table+"-tasks", tasks)
	save(l, table+"-results", results)
	return results
}

func (l *lake) run(tasks []nilas.Task) (results []nilas.TaskResult) {
	for _, task := range tasks {
		result, err := l.RunTask(l.t.Context(), task)
		require.NoError(l.t, err)
		results = append(results, result)
	}
	return results
}

// writeTotals makes a keyed table that sums. Its compaction has been committed. An expiry has then dropped the
// snapshot that holds the idempotency key, and failed to delete the files.
func (l *lake) writeTotals() {
	t, ctx := l.t, l.t.Context()
	_, _, err := l.CreateTable(ctx, "db.totals", nilas.CreateOptions{Definition: nilas.Definition{
		Schema: "shop string, sold long", Key: "shop", MaxRowsPerFile: 100,
		Properties: map[string]string{"nilas.merge-engine": "aggregation", "nilas.aggregate.sold": "sum", "write.metadata.previous-versions-max": "1"},
	}})
	require.NoError(t, err)
	l.addSales(byKey)
	l.addSales(nilas.WriteOptions{})
	_, err = l.table("totals").CommitTasks(ctx, l.runCompaction("totals", nilas.CompactOptions{}), nilas.CommitTasksOptions{})
	require.NoError(t, err)

	l.server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.Method == http.MethodDelete || r.URL.Query().Has("delete") {
			w.WriteHeader(http.StatusForbidden)
		} else {
			s3.ServeHTTP(w, r)
		}
	})
	defer l.server.Intercept(nil)
	_, err = l.table("totals").Expire(ctx, nilas.ExpireOptions{OlderThan: new(time.Duration(0)), RetainLast: 2})
	require.ErrorIs(t, err, nilas.ErrPartlyDone)
}

func (l *lake) addSales(opts nilas.WriteOptions) nilas.UpsertReport {
	report, err := l.Upsert(l.t.Context(), "db.totals", l.source("sales.csv"), nilas.UpsertSourceOptions{IngestOptions: nilas.IngestOptions{WriteOptions: opts}})
	require.NoError(l.t, err)
	return report
}

// writePlainSplit saves the splits of two CSV files. Only one of them settles how dates and numbers are written, so
// the other is read right only by what its split says.
func (l *lake) writePlainSplit() {
	eachFile(l.t, filepath.Join(l.set, "input", "plain"), func(name string, data []byte) {
		require.NoError(l.t, store.WriteAll(l.t.Context(), l.files, bucket+"plain/"+name, data))
	})
	l.saveSplits("plain-splits", bucket+"plain", nilas.ScanOptions{Input: nilas.InputOptions{Null: []string{"NA"}}})
}
