// Package compat proves that this version works with what earlier ones stored.
//
// Each directory of testdata is a set that one release wrote, and that is never changed afterwards:
//
//	catalog.db   the embedded catalog
//	bucket/      the tables, whose locations start with s3://one/
//	saved/       splits, tasks, the results of tasks, and the ids of topics
//	input/       what was loaded, and is replayed
//	expected/    the rows that must be read, which do not come from Nilas
//
// Iceberg's locations are absolute. Those in a bucket are the same on every machine, so a test copies a set to an S3
// server of its own, and uses only the public API on it.
package compat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/router"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

// digests has one entry for each set. An entry never changes.
var digests = map[string]string{"1": "e6d2f2a105506358", "2": "fc5138d633409eb6"}

const bucket = "s3://one/"

// eachFile visits the files below a directory in the order of their names, but for what a file manager leaves there.
func eachFile(t *testing.T, dir string, visit func(name string, data []byte)) {
	files := os.DirFS(dir)
	require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		data, err := fs.ReadFile(files, name)
		visit(name, data)
		return err
	}))
}

func TestNoSetHasChanged(t *testing.T) {
	entries, err := os.ReadDir("testdata")
	require.NoError(t, err)
	found := map[string]string{}
	for _, set := range entries {
		if set.IsDir() {
			sum := sha256.New()
			eachFile(t, filepath.Join("testdata", set.Name()), func(name string, data []byte) { fmt.Fprintf(sum, "%q %q", name, data) })
			found[set.Name()] = fmt.Sprintf("%x", sum.Sum(nil)[:8])
		}
	}
	assert.Equal(t, digests, found, "a set is never written again: restore it, and add another for a new format")
}

// lake is a catalog with a bucket, and the set that says what to load into it and to expect.
type lake struct {
	*nilas.Catalog
	t              *testing.T
	set, warehouse string
	server         *storetest.Server
	files          store.Store
}

func emptyLake(t *testing.T, set string) *lake {
	l := &lake{t: t, set: set, warehouse: t.TempDir(), server: storetest.StartS3(t)}
	l.files = router.New(store.Config{Props: l.server.Props})
	config := maps.Clone(l.server.Props)
	config["warehouse"] = bucket
	var err error
	l.Catalog, err = nilas.Open(t.Context(), nilas.Options{Warehouse: l.warehouse, Config: config})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

// copyOf returns a lake that holds a copy of a set. Each edit may change the files of its bucket first.
func copyOf(t *testing.T, set string, edits ...func(l *lake, files map[string][]byte)) *lake {
	l := emptyLake(t, filepath.Join("testdata", set))
	require.NoError(t, os.WriteFile(filepath.Join(l.warehouse, "catalog.db"), l.read("catalog.db"), 0o600))
	files := map[string][]byte{}
	eachFile(t, filepath.Join(l.set, "bucket"), func(name string, data []byte) { files[name] = data })
	backdate(files)
	for _, edit := range edits {
		edit(l, files)
	}
	for name, data := range files {
		require.NoError(t, store.WriteAll(t.Context(), l.files, bucket+name, data))
	}
	return l
}

var metadataTime = regexp.MustCompile(`(?:timestamp|last-updated)-ms\\?":(\d+)`)

// backdate moves the times in metadata files into the past, if this machine's clock is behind them. Iceberg refuses a
// commit that is older than the table.
func backdate(files map[string][]byte) {
	change := func(to func(ms int64) int64) {
		for name, data := range files {
			if strings.HasSuffix(name, ".metadata.json") {
				files[name] = metadataTime.ReplaceAllFunc(data, func(field []byte) []byte {
					key, digits, _ := strings.Cut(string(field), ":")
					ms, _ := strconv.ParseInt(digits, 10, 64) // they are digits
					return fmt.Appendf(nil, "%s:%d", key, to(ms))
				})
			}
		}
	}
	now, lead := time.Now().UnixMilli(), int64(0)
	change(func(ms int64) int64 {
		lead = max(lead, ms-now)
		return ms
	})
	change(func(ms int64) int64 { return ms - lead })
}

func (l *lake) read(name string) []byte {
	data, err := os.ReadFile(filepath.Join(l.set, name))
	require.NoError(l.t, err)
	return data
}

// saved decodes a file of JSON Lines.
func saved[T any](l *lake, name string) (items []T) {
	for line := range strings.Lines(string(l.read("saved/" + name + ".jsonl"))) {
		var item T
		require.NoError(l.t, json.Unmarshal([]byte(line), &item))
		items = append(items, item)
	}
	require.NotEmpty(l.t, items)
	return items
}

// table loads TABLE, or TABLE@BRANCH.
func (l *lake) table(name string) *nilas.Table {
	name, branch, onBranch := strings.Cut(name, "@")
	table, err := l.Table(l.t.Context(), "db."+name)
	require.NoError(l.t, err)
	if onBranch {
		table, err = table.OnBranch(branch, nilas.OnBranchOptions{})
		require.NoError(l.t, err)
	}
	return table
}

// source names a file of the set's input.
func (l *lake) source(name string) []string { return []string{filepath.Join(l.set, "input", name)} }

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

// export returns the rows of a scan as sorted JSON Lines, and closes it.
func (l *lake) export(scan *nilas.Scan, err error) []string {
	require.NoError(l.t, err)
	defer scan.Close()
	var out strings.Builder
	_, err = scan.Export(l.t.Context(), nilas.ExportOptions{Writer: &out, Format: "jsonl"})
	require.NoError(l.t, err)
	return sortedLines(out.String())
}

func (l *lake) rows(table string, columns ...string) []string {
	return l.export(l.table(table).Scan(nilas.ScanOptions{Select: columns}))
}

func (l *lake) expected(name string) []string {
	return sortedLines(string(l.read("expected/" + name + ".jsonl")))
}

func (l *lake) assertSound(table string) {
	l.t.Helper()
	report, err := l.Verify(l.t.Context(), "db."+table, nilas.VerifyOptions{Deep: true})
	require.NoError(l.t, err)
	assert.Empty(l.t, report.Problems)
	assert.Zero(l.t, report.FilesUnread)
}
