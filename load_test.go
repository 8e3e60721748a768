package nilas

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/demodata"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
	"github.com/nilas-io/nilas/internal/store/router"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

// lake is an embedded catalog whose storage can be made to fail.
type lake struct {
	*Catalog
	t      *testing.T
	dir    string
	faults *storetest.Faulty
}

func newLake(t *testing.T, opts Options) *lake {
	l := &lake{t: t, dir: filepath.Join(t.TempDir(), "warehouse"), faults: storetest.Faulting(router.New(store.Config{}))}
	inner, err := catalog.Open(t.Context(), catalog.Config{Warehouse: l.dir, NewStore: func(store.Config) store.Store { return l.faults }})
	require.NoError(t, err)
	l.Catalog = &Catalog{inner: inner, opts: opts, files: local.Store{}}
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

// load ingests CSV into the table "t".
func (l *lake) load(ctx context.Context, csv string, opts IngestOptions) (IngestReport, error) {
	if opts.Input.Stdin == nil {
		opts.Input.Stdin = strings.NewReader(csv)
	}
	return l.Ingest(ctx, "t", []string{"-"}, opts)
}

func (l *lake) rows() int64 {
	l.t.Helper()
	scan, err := l.Scan(l.t.Context(), "t", ScanOptions{})
	require.NoError(l.t, err)
	var n int64
	for batch, err := range scan.Batches(l.t.Context()) {
		require.NoError(l.t, err)
		n += batch.NumRows()
	}
	return n
}

func (l *lake) stored() (paths []string) {
	for info, err := range (local.Store{}).List(l.t.Context(), l.dir, true) {
		require.NoError(l.t, err)
		paths = append(paths, info.Path)
	}
	return paths
}

func TestAFailureAtAnyStorageCallLeavesTheTableAsItWas(t *testing.T) {
	for name, c := range map[string]struct {
		exists bool
		opts   IngestOptions
		want   int64
	}{
		"create":    {false, IngestOptions{Definition: Definition{PartitionBy: "k"}}, 2},
		"append":    {true, IngestOptions{WriteOptions: WriteOptions{EvolveSchema: true}}, 4},
		"overwrite": {true, IngestOptions{WriteOptions: WriteOptions{EvolveSchema: true}, Overwrite: &OverwriteOptions{Where: "n > 1"}}, 3},
	} {
		for _, cause := range []error{syscall.ENOSPC, context.Canceled} {
			t.Run(fmt.Sprint(name, " ", cause), func(t *testing.T) {
				l := newLake(t, Options{})
				if c.exists {
					_, err := l.load(t.Context(), "k,n\na,1\na,2\n", IngestOptions{Definition: Definition{PartitionBy: "k"}})
					require.NoError(t, err)
				}
				before, failures := l.stored(), 0
				for ; ; failures++ {
					ctx, cancel := context.WithCancel(t.Context())
					fault := storetest.Fault{Nth: failures + 1, Err: cause}
					if errors.Is(cause, context.Canceled) {
						fault.Do = cancel
					}
					l.faults.Set(fault)
					_, err := l.load(ctx, "k,n,extra\na,8,x\nb,9,y\n", c.opts)
					cancel()
					if err == nil {
						break
					}
					require.ErrorIs(t, err, cause, "call %d", fault.Nth)
					require.Equal(t, before, l.stored(), "call %d: %v", fault.Nth, err)
					if !c.exists {
						require.NoDirExists(t, l.dir, "call %d: %v", fault.Nth, err)
					}
				}
				assert.Zero(t, l.faults.Fired(), "a fault was swallowed")
				assert.GreaterOrEqual(t, failures, 15, "five files each have three calls to fail")
				l.faults.Set()
				assert.Equal(t, c.want, l.rows())
			})
		}
	}
}

func TestAFullDiskAfterSpillingLeavesNoFile(t *testing.T) {
	spillDir := t.TempDir()
	l := newLake(t, Options{Memory: 32 << 20, SpillDir: spillDir})
	table, _, err := l.CreateTable(t.Context(), "t", CreateOptions{Definition: Definition{Schema: demodata.Columns, SortBy: demodata.SortBy, MaxRowsPerFile: 40_000}})
	require.NoError(t, err)
	before, rows := l.stored(), demodata.Options{Rows: 100_000}

	l.faults.Set(storetest.Fault{Op: storetest.OpWrite, Nth: 2, After: 100_000, Err: syscall.ENOSPC})
	_, err = table.Append(t.Context(), demodata.NewReader(rows), WriteOptions{})
	require.ErrorContains(t, err, ".parquet: no space left on device")
	assert.Equal(t, before, l.stored())

	rep, err := table.Append(t.Context(), demodata.NewReader(rows), WriteOptions{})
	require.NoError(t, err)
	assert.Positive(t, rep.IO.BytesSpilled)
	assert.EqualValues(t, 3, rep.FilesAdded)
	assert.Equal(t, rows.Rows, l.rows())
	left, err := os.ReadDir(spillDir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestWritersThatCreateOneTableTogetherAllLand(t *testing.T) {
	l := newLake(t, Options{})
	reports := make([]IngestReport, 6)
	var writers errgroup.Group
	for i := range reports {
		writers.Go(func() (err error) {
			reports[i], err = l.load(t.Context(), fmt.Sprintf("id\n%d\n", i), IngestOptions{Definition: Definition{SortBy: "id"}})
			return err
		})
	}
	require.NoError(t, writers.Wait())
	creators := 0
	for _, rep := range reports {
		if rep.Created {
			creators++
		}
	}
	assert.Equal(t, 1, creators)
	assert.EqualValues(t, len(reports), l.rows())
}

// interloper runs a function just before its reader ends.
type interloper func()

func (f interloper) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestLosingTheRaceToCreate(t *testing.T) {
	for theirs, wantErr := range map[string]error{"id\n1\n": nil, "name\na\n": ErrConflict} {
		l := newLake(t, Options{})
		var won []string
		rival := interloper(func() {
			if won == nil {
				_, err := l.load(t.Context(), theirs, IngestOptions{})
				assert.NoError(t, err)
				won = l.stored()
			}
		})
		_, err := l.load(t.Context(), "", IngestOptions{Input: InputOptions{Stdin: io.MultiReader(strings.NewReader("id\n2\n"), rival)}})
		require.ErrorIs(t, err, wantErr)
		if err == nil {
			assert.EqualValues(t, 2, l.rows())
		} else {
			assert.Equal(t, won, l.stored())
		}
	}
}

func jsonReader(t *testing.T, rows string, fields ...arrow.Field) array.RecordReader {
	t.Helper()
	sc := arrow.NewSchema(fields, nil)
	batch, _, err := array.RecordFromJSON(memory.NewGoAllocator(), sc, strings.NewReader(rows))
	require.NoError(t, err)
	reader, err := array.NewRecordReader(sc, []arrow.RecordBatch{batch})
	require.NoError(t, err)
	return reader
}

// failingReader ends with an error after its rows.
type failingReader struct{ array.RecordReader }

func (failingReader) Err() error { return io.ErrUnexpectedEOF }

func TestAppendTakesAnyArrowThatConvertsWithoutLoss(t *testing.T) {
	l, ctx := newLake(t, Options{}), t.Context()
	table, _, err := l.CreateTable(ctx, "t", CreateOptions{Definition: Definition{Schema: "id long not null, name string"}})
	require.NoError(t, err)
	id := arrow.Field{Name: "ID", Type: arrow.PrimitiveTypes.Uint8, Nullable: true}
	extra := arrow.Field{Name: "extra", Type: arrow.BinaryTypes.LargeString}

	_, err = table.Append(ctx, jsonReader(t, `[{"ID": 1}, {"ID": null}]`, id), WriteOptions{})
	require.ErrorIs(t, err, ErrInvalidInput)
	require.ErrorContains(t, err, "row 2")
	_, err = table.Append(ctx, jsonReader(t, `[{"ID": 1, "extra": "x"}]`, id, extra), WriteOptions{})
	require.ErrorIs(t, err, ErrInvalidInput)
	_, err = table.Append(ctx, failingReader{jsonReader(t, `[{"ID": 1}]`, id)}, WriteOptions{})
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	rep, err := table.Append(ctx, jsonReader(t, `[{"ID": 1, "extra": "x"}]`, id, extra), WriteOptions{EvolveSchema: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"extra"}, rep.ColumnsAdded)
	assert.Equal(t, "id long not null, name string, extra string", table.Definition().Schema)
	assert.EqualValues(t, 1, l.rows())
}

func TestAnOverwriteConflictsWithRowsItNeverSaw(t *testing.T) {
	l, ctx := newLake(t, Options{}), t.Context()
	table, _, err := l.CreateTable(ctx, "t", CreateOptions{Definition: Definition{Schema: "id long"}})
	require.NoError(t, err)
	_, err = l.load(ctx, "id\n1\n2\n", IngestOptions{})
	require.NoError(t, err)
	before := l.stored()
	overwrite := func() (Report, error) {
		return table.Overwrite(ctx, jsonReader(t, `[{"id": 3}]`, arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64}), OverwriteOptions{}, WriteOptions{})
	}

	_, err = overwrite()
	require.ErrorIs(t, err, ErrConflict)
	assert.Equal(t, before, l.stored())

	require.NoError(t, table.Refresh(ctx))
	rep, err := overwrite()
	require.NoError(t, err)
	assert.EqualValues(t, 2, rep.RowsRemoved)
	assert.EqualValues(t, 1, l.rows())
}

func TestATableThatWasDroppedDoesNotWriteIntoItsSuccessor(t *testing.T) {
	for _, opts := range []WriteOptions{{}, {IdempotencyKey: "k"}, {OffsetColumn: "id"}, {OffsetColumn: "id", Stream: &StreamOptions{CommitRows: 1}}} {
		for _, key := range []string{"", "id"} {
			l, create := newLake(t, Options{}), CreateOptions{Definition: Definition{Schema: "id long", Key: key}}
			_, _, err := l.CreateTable(t.Context(), "t", create)
			require.NoError(t, err)
			old := l.streamed()
			_, err = l.Drop(t.Context(), "t", DropOptions{})
			require.NoError(t, err)
			_, _, err = l.CreateTable(t.Context(), "t", create)
			require.NoError(t, err)
			rows := jsonReader(t, `[{"id":1}]`, arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64})
			if key == "" {
				_, err = old.Append(t.Context(), rows, opts)
			} else {
				_, err = old.Upsert(t.Context(), rows, UpsertOptions{WriteOptions: opts})
			}
			assert.ErrorIs(t, err, ErrConflict)
			assert.Empty(t, l.sortedLines())
		}
	}
}
