package merge_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

// plainPages makes pages of so many rows, and gives up dictionaries at once.
func plainPages(rows int, codec string) iceberg.Properties {
	return iceberg.Properties{
		"write.parquet.page-row-limit": fmt.Sprint(rows), "write.parquet.dict-size-bytes": "1", "write.parquet.compression-codec": codec,
		"write.parquet.bloom-filter-enabled.column.k": "true",
	}
}

// onDisk gives a store's files the way to be read in place that local ones have.
type onDisk struct{ store.Store }

func (s onDisk) Get(ctx context.Context, path string, r store.Range) (*store.Object, error) {
	object, err := s.Store.Get(ctx, path, r)
	if err == nil {
		var data []byte
		data, err = store.ReadAll(context.Background(), s.Store, path)
		object.At = bytes.NewReader(data)
	}
	return object, err
}

// writeForeign writes rows with arrow-go, which gives them no checksums.
func (tb *table) writeForeign(rows []rowtest.Row, options ...parquet.WriterProperty) *merge.File {
	batch := rowtest.Batch(tb.schema, rows)
	var data bytes.Buffer
	w, err := pqarrow.NewFileWriter(batch.Schema(), &data, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	require.NoError(tb.t, err)
	require.NoError(tb.t, w.Write(batch))
	require.NoError(tb.t, w.Close())
	tb.made++
	f := &merge.File{Path: fmt.Sprint("/foreign/", tb.made), Size: int64(data.Len()), Rows: int64(len(rows)), Sorted: true}
	require.NoError(tb.t, store.WriteAll(tb.t.Context(), tb.store, f.Path, data.Bytes()))
	return f
}

// deleteSome deletes about one in so many of the rows of some of the files, and returns the others.
func deleteSome(r *rand.Rand, files []*merge.File, rows []rowtest.Row, oneIn int) (live []rowtest.Row) {
	for _, f := range files {
		deleted, touched := roaring64.New(), r.IntN(2) == 0
		for i, row := range rows[:f.Rows] {
			if touched && r.IntN(oneIn) == 0 {
				deleted.AddInt(i)
			} else {
				live = append(live, row)
			}
		}
		rows, f.Deleted = rows[f.Rows:], deleting(deleted)
	}
	return live
}

// requireCopyingAgrees merges inputs with and without copying, and returns the copy. Both must hold the live rows, and
// have the same metrics in all.
func (tb *table) requireCopyingAgrees(inputs []*merge.File, live []rowtest.Row) ([]*merge.File, store.Counts) {
	tb.t.Helper()
	tb.copyPages = false
	encoded, _, counts := tb.merge(inputs)
	require.Zero(tb.t, counts.BytesKept)
	tb.copyPages = true
	copied, stats, counts := tb.merge(inputs)
	require.Equal(tb.t, merge.Stats{}, stats)
	require.LessOrEqual(tb.t, counts.DataGets, int64(2*len(inputs)))
	tb.requireRows(live, copied)
	require.Len(tb.t, copied, len(encoded))
	for i, f := range encoded {
		for c, want := range tb.described[f].Columns {
			got := tb.described[copied[i]].Columns[c]
			got.Size = want.Size
			require.Equal(tb.t, want, got)
		}
	}
	return copied, counts
}

func TestCopyingPagesGivesWhatEncodingThemAnewDoes(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 17))
			sortBy, codec := []string{"", "k", "k desc, s"}[seed%3], pick(r, "zstd", "zstd", "snappy", "uncompressed")
			columns := ", " + rowtest.Primitives + ", li list<string>, st struct<x: long, y: string not null>"
			tb := newTable(t, "k long"+columns, sortBy, nil)
			if r.IntN(2) == 0 {
				tb.store = onDisk{tb.store}
			}
			// Dictionaries are given up at once, overflow in an input, overflow in the output, or last.
			dictionary, distinct := pick(r, "1", "300", "1000", "2097152"), pick(r, 3, 60, 5000)
			settings := func(rows int, codec string) iceberg.Properties {
				p := plainPages(rows, codec)
				p["write.parquet.dict-size-bytes"] = dictionary
				return p
			}
			var (
				inputs []*merge.File
				all    []rowtest.Row
			)
			for file, first, odd := 0, 0, r.IntN(2); file < 5; file++ {
				// Some files have pages that are too small or too large to be copied, another codec, or a required column.
				from := newTable(t, pick(r, "k long", "k long not null")+columns, sortBy, nil)
				from.store, from.made = tb.store, 100+file
				from.set(settings([]int{40, 40, 25, 5, 90}[r.IntN(5)*odd*min(file, 1)], []string{codec, codec, "gzip"}[r.IntN(3)*odd*min(file, 1)]))
				rows := rowtest.Random(r, tb.schema, 200+r.IntN(200), distinct)
				for i, row := range rows {
					row[0] = long((first + i) / 2)
				}
				// Each file reaches a little into the next.
				first += len(rows) - r.IntN(20)
				f := from.write(rows)[0]
				f.Bounds = from.described[f].Columns[0]
				inputs, all = append(inputs, f), append(all, tb.sorted(rows)...)
			}
			live := deleteSome(r, inputs, all, 150)
			output := settings(40, codec)
			switch seed % 4 {
			case 0:
				output["write.target-row-num-per-file"] = "555"
			case 1:
				output["write.parquet.row-group-size-bytes"] = fmt.Sprint(2 * inputs[0].Size)
			}
			tb.set(output)
			tb.merger.TreatAsLarge(pick[int64](r, 1<<20, 12<<10, 6<<10))
			copied, counts := tb.requireCopyingAgrees(inputs, live)
			// Row groups whose size was misjudged are cut again, and so encoded anew.
			require.True(t, counts.BytesKept > 0 || seed%4 == 1)
			// The next merge checks the checksums, which arrow-go does not, and takes its metrics from the page indexes.
			tb.requireCopyingAgrees(copied, deleteSome(r, copied, tb.sorted(live), 50))
		})
	}
}

func TestCopiedPagesKeepBoundsThatAreLongerThanAPageIndexHas(t *testing.T) {
	for _, mode := range []string{"full", "truncate(90)"} {
		settings := plainPages(50, "uncompressed")
		settings["write.metadata.metrics.default"] = mode
		tb := newTable(t, "k long, s string", "", settings)
		rows := makeRows(400, func(i int) rowtest.Row { return rowtest.Row{long(i), fmt.Appendf(nil, "%080d", i)} })
		_, counts := tb.requireCopyingAgrees(append(tb.write(rows[:200]), tb.write(rows[200:])...), rows)
		require.Greater(t, counts.BytesKept, int64(80*len(rows)/2))
	}
}

func TestThePagesOfOtherWritersAreCopied(t *testing.T) {
	codecs := map[string]compress.Compression{"zstd": compress.Codecs.Zstd, "snappy": compress.Codecs.Snappy, "uncompressed": compress.Codecs.Uncompressed}
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 18))
			codec, version := []string{"zstd", "snappy", "uncompressed"}[seed%3], []parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2}[seed%2]
			tb := newTable(t, "k long, s string, d double, b boolean, li list<string>", "", iceberg.Properties{
				"write.parquet.page-size-bytes": "1000", "write.parquet.dict-size-bytes": pick(r, "1", "3000"), "write.parquet.compression-codec": codec,
			})
			var (
				inputs []*merge.File
				all    []rowtest.Row
			)
			for file := range 3 {
				from := newTable(t, pick(r, "k long, s string", "k long not null, s string not null")+", d double, b boolean, li list<string>", "", nil)
				from.store, from.made = tb.store, 100+file
				rows := rowtest.Random(r, from.schema, 1000, pick(r, 20, 5000))
				for i, row := range numbered(1000*file, len(rows)) {
					rows[i][0] = row[0]
				}
				inputs, all = append(inputs, from.writeForeign(rows,
					parquet.WithCompression(codecs[codec]), parquet.WithDataPageVersion(version), parquet.WithDataPageSize(600), parquet.WithBatchSize(20),
					parquet.WithDictionaryDefault(file == 1), parquet.WithPageIndexEnabled(r.IntN(2) == 0), parquet.WithMaxRowGroupLength(pick[int64](r, 600, 1000)),
					parquet.WithCreatedBy(pick(r, "parquet-cpp-arrow version 27.0.0", "someone version 1.0.0")),
				)), append(all, rows...)
			}
			live := deleteSome(r, inputs, all, 500)
			copied, counts := tb.requireCopyingAgrees(inputs, live)
			require.Positive(t, counts.BytesKept)
			tb.requireCopyingAgrees(copied, live)
		})
	}
}

func TestManyInputsThatFollowOneAnotherFlowWithoutSpilling(t *testing.T) {
	for _, sortBy := range []string{"", "k"} {
		settings := plainPages(1000, "uncompressed")
		tb := newTable(t, "k long, s string", sortBy, settings)
		var (
			inputs []*merge.File
			all    []rowtest.Row
			size   int64
		)
		for file := range 24 {
			rows := numbered(file*9990, 10_000)
			f := tb.write(rows)[0]
			f.Bounds = tb.described[f].Columns[0]
			inputs, all, size = append(inputs, f), append(all, rows...), size+f.Size
		}
		settings["write.parquet.row-group-size-bytes"], settings["write.target-file-size-bytes"] = "1000000", "2000000"
		tb.set(settings)
		tb.merger.TreatAsLarge(4 << 10)
		tb.setMemory(16 << 20)
		tb.store, tb.copyPages = onDisk{tb.store}, true
		outputs, stats, counts := tb.merge(inputs)
		require.Equal(t, merge.Stats{}, stats)
		require.EqualValues(t, 2*len(inputs), counts.DataGets)
		require.Zero(t, tb.budget.Spilled(), sortBy)
		require.Greater(t, counts.BytesKept, size/10*7, "two of the ten pages of a file reach into its neighbours")
		require.Len(t, outputs, 3)
		for _, f := range outputs[:2] {
			require.InEpsilon(t, 2_000_000, f.Size, 0.1)
			require.Equal(t, 2, tb.open(f).NumRowGroups())
		}
		tb.requireRows(all, outputs)
	}
}

func TestStreamsFlowWithTwoGetsAndAFailureEndsTheFlow(t *testing.T) {
	settings := plainPages(500, "uncompressed")
	tb := newTable(t, "k long, s string", "k", settings)
	var (
		inputs []*merge.File
		all    []rowtest.Row
	)
	for file := range 7 {
		rows := numbered(file*4990, 5000)
		f := tb.write(rows)[0]
		f.Bounds = tb.described[f].Columns[0]
		inputs, all = append(inputs, f), append(all, rows...)
	}
	// Every row group ends inside an input.
	settings["write.parquet.row-group-size-bytes"] = "300000"
	tb.set(settings)
	tb.merger.TreatAsLarge(4 << 10)
	tb.copyPages = true
	outputs, _, counts := tb.merge(inputs)
	require.EqualValues(t, 2*len(inputs), counts.DataGets)
	require.Equal(t, 3, tb.open(outputs[0]).NumRowGroups())
	tb.requireRows(all, outputs)

	// This is too little memory for an early file, so only a flow opens one before the inputs have been read.
	tb.setMemory(32 << 20)
	var read, atStart atomic.Int64
	closed, w := io.Pipe()
	require.NoError(t, closed.Close())
	_, err := tb.merger.Merge(t.Context(), tb.budget, merge.Task{
		Files: inputs, Store: tb.store, CopyPages: true, Progress: func(n, _ int64) { read.Add(n) },
		Output: func(_ context.Context, _ int, fill func(io.Writer) (schema.DataFile, error)) error {
			atStart.Store(read.Load())
			_, err := fill(w)
			return err
		},
	})
	require.ErrorIs(t, err, io.ErrClosedPipe)
	require.Less(t, atStart.Load(), outputs[0].Size/2)

	tb.store = storetest.Faulting(tb.store, storetest.Fault{Op: storetest.OpRead, Path: inputs[5].Path, Nth: 2, After: 80_000})
	outputs, _, err = tb.tryMerge(t.Context(), inputs)
	require.ErrorIs(t, err, storetest.ErrInjected)
	require.ErrorContains(t, err, inputs[5].Path)
	require.Empty(t, outputs)
}

func TestOneReaderServesManySmallInputsThatTouch(t *testing.T) {
	tb := newTable(t, "k long, s string", "k", nil)
	var (
		inputs []*merge.File
		all    []rowtest.Row
	)
	for file := range 60 {
		rows := numbered(file*25, 30)
		inputs, all = append(inputs, tb.write(rows)...), append(all, rows...)
	}
	outputs, _, _ := tb.merge(inputs)
	tb.requireRows(all, outputs)
}

func TestFilesThatLieApartKeepTheirOrderWhateverTheirBoundsSay(t *testing.T) {
	for seed := range uint64(24) {
		r := rand.New(rand.NewPCG(seed, 19))
		tb := newTable(t, pick(r, "k long", "k string")+", n long", pick(r, "k", "k desc", "k, n desc"), plainPages(8, "uncompressed"))
		key := func(i int) schema.Value {
			if tb.schema.Field(0).Type.Equals(iceberg.PrimitiveTypes.String) {
				return fmt.Appendf(nil, "key number %05d", i)
			}
			return long(i)
		}
		var (
			inputs []*merge.File
			all    []rowtest.Row
		)
		// The files' ages are not in the order of their keys, which tie within files and between them.
		for _, file := range r.Perm(40) {
			rows := makeRows(24, func(i int) rowtest.Row { return rowtest.Row{key(10*file + i/2), long(r.IntN(1000))} })
			f := tb.write(rows)[0]
			f.Bounds = tb.described[f].Columns[0]
			inputs, all = append(inputs, f), append(all, rows...)
		}
		lies := seed%2 == 1
		for i := 0; lies && i < 3; i++ {
			bounds, first := &inputs[i].Bounds, r.IntN(400)
			bounds.Lower, bounds.Upper = key(first), key(first)
		}
		tb.copyPages = true
		outputs, stats, _ := tb.merge(inputs)
		tb.requireRows(all, outputs)
		require.Zero(t, stats.Sorted)
		require.True(t, lies || stats.Restarts == 0)
	}
}

func TestTheLastRowGroupIsStreamedAndALocalFileIsReadInPlace(t *testing.T) {
	settings := maps.Clone(smallPages)
	settings["write.parquet.row-group-size-bytes"] = "400000"
	tb := newTable(t, keyAndPayload, "k", settings)
	inputs, rows := overlapping(tb, 8, 15_000)
	require.Equal(t, 2, tb.open(inputs[0]).NumRowGroups())
	tb.set(iceberg.Properties{"write.parquet.page-size-bytes": "16384"})
	// Both budgets hold the compressed output, but only the first holds half of the inputs.
	for memory, s := range map[int64]store.Store{32 << 20: tb.store, 24 << 20: onDisk{tb.store}} {
		tb.setMemory(memory)
		tb.store = s
		outputs, _, counts := tb.merge(inputs)
		require.EqualValues(t, 2*len(inputs), counts.DataGets)
		require.Zero(t, tb.budget.Spilled())
		tb.requireRows(rows, outputs)
	}
}

func TestADeletedValueDoesNotStayInADictionary(t *testing.T) {
	tb := newTable(t, "s string", "", iceberg.Properties{"write.parquet.page-row-limit": "100", "write.parquet.compression-codec": "uncompressed"})
	rows := makeRows(1000, func(i int) rowtest.Row { return rowtest.Row{fmt.Appendf(nil, "value %d", i%7)} })
	rows[550][0] = schema.Value("value 3 is secret")
	inputs := tb.write(rows)
	tb.copyPages, inputs[0].Deleted = true, deleting(roaring64.BitmapOf(550))
	outputs, _, _ := tb.merge(inputs)
	require.True(t, bytes.Contains(tb.bytes(inputs[0]), []byte("secret")))
	require.False(t, bytes.Contains(tb.bytes(outputs[0]), []byte("secret")))
}

func TestAValueIsInTheDictionaryOfOnlyTheFileThatHasItsRow(t *testing.T) {
	tb := newTable(t, "s string", "", iceberg.Properties{"write.parquet.page-row-limit": "100", "write.parquet.compression-codec": "uncompressed"})
	rows := makeRows(1000, func(i int) rowtest.Row { return rowtest.Row{fmt.Appendf(nil, "value %d", i%7)} })
	rows[950][0] = schema.Value("value 3 is secret")
	inputs := tb.write(rows)
	tb.set(iceberg.Properties{"write.target-row-num-per-file": "700"})
	tb.copyPages = true
	outputs, _, _ := tb.merge(inputs)
	tb.requireRows(rows, outputs)
	require.False(t, bytes.Contains(tb.bytes(outputs[0]), []byte("secret")))
	require.True(t, bytes.Contains(tb.bytes(outputs[1]), []byte("secret")))
}

// numbered returns rows with a key and a text that no other row has.
func numbered(first, n int) []rowtest.Row {
	return makeRows(n, func(i int) rowtest.Row {
		return rowtest.Row{long(first + i), schema.Value(fmt.Sprintf("row %07d", first+i))}
	})
}

func TestNearlyAllPagesOfLongFilesAreCopied(t *testing.T) {
	for _, sortBy := range []string{"", "k"} {
		// The pages do not end where the parts of an order do.
		tb := newTable(t, "k long, s string", sortBy, plainPages(3000, "uncompressed"))
		rows := append(numbered(0, 70_000), numbered(69_900, 70_000)...)
		inputs := append(tb.write(rows[:70_000]), tb.write(rows[70_000:])...)
		tb.copyPages = true
		outputs, _, counts := tb.merge(inputs)
		tb.requireRows(rows, outputs)
		require.Greater(t, float64(counts.BytesKept), 0.9*float64(len(rows)*len("\x00\x00\x00\x00row 0000000")), sortBy)
	}
}

func TestADeletedValueAndADamagedPageAreNotCopied(t *testing.T) {
	tb := newTable(t, "k long, s string", "", plainPages(100, "uncompressed"))
	inputs := append(tb.write(numbered(0, 1000)), tb.write(numbered(1000, 1000))...)
	tb.copyPages = true
	inputs[1].Deleted = deleting(roaring64.BitmapOf(550))
	outputs, _, _ := tb.merge(inputs)
	require.True(t, bytes.Contains(tb.bytes(outputs[0]), []byte("row 0001551")))
	require.False(t, bytes.Contains(tb.bytes(outputs[0]), []byte("row 0001550")))

	damaged := bytes.Replace(tb.bytes(inputs[1]), []byte("row 0001750"), []byte("row 0001751"), 1)
	inputs[1].Path = "/damaged"
	require.NoError(t, store.WriteAll(t.Context(), tb.store, inputs[1].Path, damaged))
	_, _, err := tb.tryMerge(t.Context(), inputs)
	require.ErrorContains(t, err, "checksum")
}
