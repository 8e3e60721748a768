package nilas_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
)

// exporter is a catalog in a test's own working directory.
type exporter struct {
	*testing.T
	cat      *nilas.Catalog
	warnings []string
}

func newExporter(t *testing.T) *exporter {
	t.Chdir(t.TempDir())
	e := &exporter{T: t}
	cat, err := nilas.Open(t.Context(), nilas.Options{Warehouse: "wh", Warn: func(text string) { e.warnings = append(e.warnings, text) }})
	require.NoError(t, err)
	t.Cleanup(func() { _ = cat.Close() })
	e.cat = cat
	return e
}

func (e *exporter) put(name, text string) string {
	require.NoError(e, os.MkdirAll(filepath.Dir(name), 0o777))
	require.NoError(e, os.WriteFile(name, []byte(text), 0o666))
	return "./" + name
}

func (e *exporter) export(source, dir string, opts nilas.ExportDirOptions) nilas.ExportDirReport {
	e.Helper()
	rep, err := e.cat.ExportDir(e.Context(), source, dir, opts)
	require.NoError(e, err)
	return rep
}

// refuses checks that an export fails with some words, and changes no file.
func (e *exporter) refuses(source, dir string, opts nilas.ExportDirOptions, words string) {
	e.Helper()
	before := e.tree(".")
	_, err := e.cat.ExportDir(e.Context(), source, dir, opts)
	require.ErrorIs(e, err, nilas.ErrInvalidInput, dir)
	assert.ErrorContains(e, err, words, dir)
	assert.Equal(e, before, e.tree("."), dir)
}

// tree lists the files and the empty directories below dir.
func (e *exporter) tree(dir string) (paths []string) {
	require.NoError(e, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if below, _ := os.ReadDir(path); err == nil && (!entry.IsDir() || len(below) == 0) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// rows returns some columns of a source as lines of CSV, in the source's order.
func (e *exporter) rows(source string, columns ...string) []string {
	e.Helper()
	scan, err := e.cat.Scan(e.Context(), source, nilas.ScanOptions{Select: columns})
	require.NoError(e, err)
	defer scan.Close()
	var text bytes.Buffer
	_, err = scan.Export(e.Context(), nilas.ExportOptions{Writer: &text})
	require.NoError(e, err)
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")[1:]
}

// numberedRows returns CSV with the columns id, k and noise, whose k takes three values in turn.
func numberedRows(from, to int) string {
	random, text := rand.New(rand.NewPCG(uint64(from), 1)), []byte("id,k,noise\n")
	for id := from; id < to; id++ {
		text = fmt.Appendf(text, "%d,%c,x%016x\n", id, 'a'+id%3, random.Uint64())
	}
	return string(text)
}

func TestExportedPartitionValuesStayInTheDirectoryAndReadBack(t *testing.T) {
	values := []string{
		"..", "../../x", "/abs", `a\b`, "a=b", "50%", "%2F", " x ", "a+b c", "é中", "line\nbreak", "nul\x00", "NULL", "null", `\N`,
		"__HIVE_DEFAULT_PARTITION__", "__DEFAULT_PARTITION__", "''", "_hidden", "*?[", "a:b#c",
	}
	for _, format := range []string{"parquet", "csv", "jsonl"} {
		e := newExporter(t)
		var text bytes.Buffer
		for id, v := range values {
			fmt.Fprintf(&text, "{\"id\":%d,\"k\":%s}\n", id, strings.ReplaceAll(fmt.Sprintf("%q", v), `\x00`, `\u0000`))
		}
		source := e.put("in.jsonl", text.String()+`{"id":99,"k":null}`)
		rep := e.export(source, "a/out", nilas.ExportDirOptions{PartitionBy: "k", Format: format})
		assert.EqualValues(t, len(values)+1, rep.Partitions)
		for _, path := range e.tree("a") {
			assert.Regexp(t, `^a/out/k=[^/=\\]+/part-[0-9a-f-]+\.`+format+`$`, path)
		}
		assert.ElementsMatch(t, e.rows(source), e.rows("./a/out"), format)
		assert.Empty(t, e.warnings)
	}
}

func TestAnEmptyPartitionValueNeverBecomesNull(t *testing.T) {
	for _, format := range []string{"parquet", "csv"} {
		e := newExporter(t)
		source := e.put("in.csv", "id,k\n1,\"\"\n2,\n3,''\n")
		e.refuses(source, "out", nilas.ExportDirOptions{PartitionBy: "k", Format: format}, "'k as k_dir'")
		opts := nilas.ExportDirOptions{PartitionBy: "k as k_dir", Format: format, OverwritePartitions: true}
		assert.EqualValues(t, 3, e.export(source, "out", opts).Partitions)
		for _, opts.Where = range []string{"id = 1", "id = 2", "id = 3"} {
			assert.EqualValues(t, 1, e.export(source, "out", opts).FilesRemoved)
			assert.ElementsMatch(t, e.rows(source), e.rows("./out", "id", "k"))
		}

		theirs := e.put("theirs/k=/data."+format, "rows with the empty string")
		e.export(source, "theirs", nilas.ExportDirOptions{PartitionBy: "k", Format: format, Where: "k is null", OverwritePartitions: true})
		assert.FileExists(t, theirs)
	}
}

func TestADirectoryIsNotNamedAsAFieldThatTheFilesKeep(t *testing.T) {
	e := newExporter(t)
	source := e.put("in.jsonl", `{"s":{"a":"x"}}`)
	e.refuses(source, "out", nilas.ExportDirOptions{PartitionBy: "s.a"}, "add AS")
	e.export(source, "out", nilas.ExportDirOptions{PartitionBy: "s.a as a", Format: "jsonl"})
	assert.Equal(t, []string{"x,x"}, e.rows("./out", "s.a", "a"))
}

func TestAnOverwriteSparesTheFilesThatATableHasAdopted(t *testing.T) {
	e := newExporter(t)
	source, opts := e.put("in.csv", "id,k\n1,a\n2,b\n"), nilas.ExportDirOptions{PartitionBy: "k as dir", Overwrite: true}
	e.export(source, "out", opts)
	e.export(source, "out", opts) // There is no catalog yet.
	assert.NoDirExists(t, "wh")
	table, _, err := e.cat.CreateTable(e.Context(), "db.t", nilas.CreateOptions{Like: source})
	require.NoError(t, err)
	_, err = table.AddFiles(e.Context(), []string{"./out/dir=a"}, nilas.AddFilesOptions{})
	require.NoError(t, err)
	require.NoError(t, os.Symlink("out", "link"))
	e.refuses(source, "link", opts, "a file of the table db.t")

	partial := nilas.ExportDirOptions{PartitionBy: "k as dir", OverwritePartitions: true}
	e.refuses(source, "out", partial, "a file of the table db.t")
	partial.Where = "k = 'b'"
	assert.EqualValues(t, 1, e.export(source, "out", partial).FilesRemoved)

	_, err = table.Delete(e.Context(), nilas.DeleteOptions{Where: "id = 1"})
	require.NoError(t, err)
	e.refuses(source, "out", opts, "expire every snapshot")
	assert.Empty(t, e.warnings)
}

func TestExportedFilesAreSortedAndRolledExactlyByRows(t *testing.T) {
	e := newExporter(t)
	source := e.put("in.csv", numberedRows(0, 75))
	e.export(source, "small", nilas.ExportDirOptions{PartitionBy: "k", MaxRowsPerFile: 4})
	for i, c := range [][2]string{{source, "parquet"}, {source, "csv"}, {source, "jsonl"}, {"./small", "parquet"}} {
		dir := fmt.Sprint("out", i)
		e.export(c[0], dir, nilas.ExportDirOptions{Format: c[1], PartitionBy: "k", SortBy: "k, id desc", MaxRowsPerFile: 10})
		var lengths []int
		var ids, want []string
		for _, file := range e.tree(dir + "/k=b") {
			rows := e.rows(file, "id")
			lengths, ids = append(lengths, len(rows)), append(ids, rows...)
			assert.Len(t, strings.Split(e.rows(file)[0], ","), 2, "the partition's column is not in the file")
		}
		for id := 73; id > 0; id -= 3 {
			want = append(want, fmt.Sprint(id))
		}
		assert.Equal(t, []int{10, 10, 5}, lengths, c)
		assert.Equal(t, want, ids, c)
	}
}

func TestExportedTextEndsAtTheLastRowThatFits(t *testing.T) {
	e := newExporter(t)
	text := "id,note\n" + strings.Repeat("1,\"a\nb\"\n", 7) + "2," + strings.Repeat("x", 100) + "\n3,y\n"
	e.export(e.put("in.csv", text), "out", nilas.ExportDirOptions{Format: "csv", FileSize: 8 + 3*8})
	var lengths []int
	for _, file := range e.tree("out") {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		records, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
		require.NoError(t, err)
		assert.Equal(t, []string{"id", "note"}, records[0])
		lengths = append(lengths, len(records)-1)
	}
	assert.Equal(t, []int{3, 3, 1, 1, 1}, lengths)
}

func TestExportedParquetRollsBySize(t *testing.T) {
	e := newExporter(t)
	const size = 64 << 10
	e.export(e.put("in.csv", numberedRows(0, 30_000)), "out", nilas.ExportDirOptions{FileSize: size})
	files := e.tree("out")
	require.Greater(t, len(files), 3)
	for _, file := range files[:len(files)-1] {
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.InEpsilon(t, size, info.Size(), 0.25)
	}
}

func TestAnExportCopiesThePagesOfWholeFiles(t *testing.T) {
	e := newExporter(t)
	source := e.put("in.csv", numberedRows(0, 120_000))
	_, err := e.cat.Ingest(e.Context(), "db.t", []string{source}, nilas.IngestOptions{Definition: nilas.Definition{PartitionBy: "k", MaxRowsPerFile: 30_000}})
	require.NoError(t, err)
	e.export(source, "small", nilas.ExportDirOptions{PartitionBy: "k", MaxRowsPerFile: 30_000, Compression: "snappy"})
	for i, c := range []struct {
		source, partitionBy string
		files               int64
	}{{"./small", "", 1}, {"./small", "k", 3}, {"db.t", "", 1}, {"db.t", "k", 3}} {
		dir := fmt.Sprint("./big", i)
		rep := e.export(c.source, dir, nilas.ExportDirOptions{PartitionBy: c.partitionBy})
		assert.Equal(t, c.files, rep.FilesAdded, c)
		assert.Greater(t, rep.IO.BytesKept, rep.Bytes/2, c)
		assert.True(t, slices.Equal(e.rows(c.source, "id", "k", "noise"), e.rows(dir, "id", "k", "noise")), c)
	}
	rep := e.export("./small", "one", nilas.ExportDirOptions{Where: "k = 'b'", Select: []string{"noise"}})
	assert.EqualValues(t, 40_000, rep.Rows)
	assert.Positive(t, rep.IO.BytesKept)
}

func TestAMergeTakesTheColumnsThatASampleMisses(t *testing.T) {
	e := newExporter(t)
	var want []string
	for i := range 40 {
		text, row := fmt.Sprintf("id,v\n%d,1\n", i), fmt.Sprintf("%d,1.0,", i)
		if i == 5 {
			text, row = "v,extra,id\n2.5,x,5\n", "5,2.5,x"
		}
		e.export(e.put("in.csv", text), fmt.Sprintf("small/%02d", i), nilas.ExportDirOptions{})
		want = append(want, row)
	}
	e.export("./small", "big", nilas.ExportDirOptions{})
	assert.Equal(t, want, e.rows("./big"))
}

func TestAnExportOfATableHeedsDeletesFiltersAndSnapshots(t *testing.T) {
	e := newExporter(t)
	definition := nilas.Definition{Properties: map[string]string{"write.delete.mode": "merge-on-read"}}
	loaded, err := e.cat.Ingest(e.Context(), "db.t", []string{e.put("in.csv", numberedRows(0, 5))}, nilas.IngestOptions{Definition: definition})
	require.NoError(t, err)
	table, err := e.cat.Table(e.Context(), "db.t")
	require.NoError(t, err)
	_, err = table.Delete(e.Context(), nilas.DeleteOptions{Where: "id = 1"})
	require.NoError(t, err)
	for want, opts := range map[string]nilas.ExportDirOptions{
		"0 2 3 4":   {},
		"0 1 2 3 4": {SnapshotID: loaded.SnapshotID},
		"0 1":       {SnapshotID: loaded.SnapshotID, Where: "id < 2"},
	} {
		opts.Overwrite = true
		e.export("db.t", "out", opts)
		assert.Equal(t, strings.Fields(want), e.rows("./out", "id"))
	}
	e.export("db.t", "out", nilas.ExportDirOptions{SnapshotID: loaded.SnapshotID, Select: []string{"_pos"}, Overwrite: true})
	assert.Equal(t, strings.Fields("0 1 2 3 4"), e.rows("./out"))
}

func TestADirectoryThatHasFilesNeedsAMode(t *testing.T) {
	e := newExporter(t)
	first, second := e.put("1.csv", "id,m\n1,1\n2,2\n"), e.put("2.csv", "id,m\n3,2\n4,3\n")
	e.put("out/_SUCCESS", "")
	e.put("out/.nilas-export-killed/part.tmp", "x")
	e.export(first, "out", nilas.ExportDirOptions{PartitionBy: "m"})
	assert.Len(t, e.tree("out"), 3)
	e.refuses(second, "out", nilas.ExportDirOptions{PartitionBy: "m"}, "has files already")
	e.refuses(second, "out", nilas.ExportDirOptions{Append: true}, "could not take together")
	e.refuses(second, "out", nilas.ExportDirOptions{PartitionBy: "m", Format: "csv", OverwritePartitions: true}, "could not take together")
	e.refuses(second, "out", nilas.ExportDirOptions{Where: "id > 9", Overwrite: true}, "AllowEmpty")
	e.refuses(e.put("bad.csv", "id,m\n1,1\n2,"+strings.Repeat("x", 300)), "out", nilas.ExportDirOptions{PartitionBy: "m", Overwrite: true}, "limit is 255")

	e.export(second, "out", nilas.ExportDirOptions{PartitionBy: "m", Append: true})
	assert.Equal(t, []string{"1,1", "2,2", "3,2", "4,3"}, e.rows("./out"))

	require.NoError(t, os.Rename("out/m=2", "out/m=02")) // as another writer may spell it
	before, replace := e.tree("."), nilas.ExportDirOptions{PartitionBy: "m", OverwritePartitions: true, DryRun: true}
	assert.EqualValues(t, 3, e.export(second, "out", replace).FilesRemoved)
	assert.Equal(t, before, e.tree("."))
	replace.DryRun = false
	assert.EqualValues(t, 3, e.export(second, "out", replace).FilesRemoved)
	assert.Equal(t, []string{"1,1", "3,2", "4,3"}, e.rows("./out"))

	e.put("out/notes.txt", "mine")
	e.put("out/m=9/000000_0", "Hive's")
	rep := e.export(first, "out", nilas.ExportDirOptions{PartitionBy: "m", Where: "id > 9", Overwrite: true, AllowEmpty: true})
	assert.EqualValues(t, 4, rep.FilesRemoved)
	assert.Equal(t, []string{"out/_SUCCESS", "out/notes.txt"}, e.tree("out"))
	assert.Contains(t, e.warnings[len(e.warnings)-1], "notes.txt")
}

func TestAnExportWithoutRowsKeepsTheColumns(t *testing.T) {
	e := newExporter(t)
	source := e.put("in.csv", "id,k\n1,a\n")
	e.export(source, "flat", nilas.ExportDirOptions{Where: "id > 1"})
	assert.Empty(t, e.rows("./flat", "id", "k"))
	assert.NotEmpty(t, e.export(source, "parts", nilas.ExportDirOptions{Where: "id > 1", PartitionBy: "k"}).NothingToDo)
	assert.NoDirExists(t, "parts")
}

func TestAnExportRefusesToOverlapItsSourceOrATable(t *testing.T) {
	e := newExporter(t)
	source, overwrite := e.put("data/in/a.csv", "id,k\n1,a\n"), nilas.ExportDirOptions{PartitionBy: "k", Overwrite: true}
	_, err := e.cat.Ingest(e.Context(), "db.t", []string{source}, nilas.IngestOptions{})
	require.NoError(t, err)
	e.export(source, "adopted", nilas.ExportDirOptions{})
	adopter, _, err := e.cat.CreateTable(e.Context(), "db.adopter", nilas.CreateOptions{Like: "./adopted"})
	require.NoError(t, err)
	_, err = adopter.AddFiles(e.Context(), []string{"./adopted"}, nilas.AddFilesOptions{})
	require.NoError(t, err)
	e.put("lake/d/_delta_log/00000000000000000000.json", "{}")
	e.put("hive/delta_0000001_0000001/bucket_00000", "x")
	e.put("elsewhere/old.csv", "id\n1\n")
	require.NoError(t, os.Mkdir("empty", 0o777))
	for link, to := range map[string]string{
		"to-data": "data", "to-table": "wh/db/t/data", "links/a.csv": "../data/in/a.csv", "far/sub": "../data/in",
		"leaky/k=b": "../elsewhere", "leaky2/k=a": "../empty",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(link), 0o777))
		require.NoError(t, os.Symlink(to, link))
	}
	for _, c := range [][3]string{
		{source, "data", "holds the source"}, {"./data/in", "data/in/", "holds the source"}, {source, "to-data/in", "holds the source"},
		{"./links", "data", "holds the source"}, {"db.adopter", "adopted", "holds the source"}, {"db.t", "wh", "holds the source"},
		{"./data", "to-data/new/out", "inside the source"}, {"./data/**/*", "data/out", "inside the source"},
		{"./far", "data/in/out", "inside the source"}, {"db.t", "to-table/out", "inside the source"},
		{source, "wh", "an Iceberg table"}, {source, "wh/db/t", "an Iceberg table"}, {source, "to-table/new", "an Iceberg table"},
		{source, "lake", "Delta Lake"}, {source, "lake/d/k=1", "Delta Lake"}, {source, "hive", "Hive table"},
		{source, "leaky", "through links"}, {source, "leaky2", "through links"}, {source, "elsewhere/old.csv", "is a file"},
	} {
		e.refuses(c[0], c[1], overwrite, c[2])
	}
	e.export("./data/in/*.csv", "data/in/out", overwrite)
}
