package nilas_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/nilas-io/nilas"

// floors lists the packages from the bottom up. A package imports only lower floors and what lies in its own
// directory.
var floors = [][]string{
	{"internal/secret", "internal/retry", "internal/seq"},
	{"internal/errs", "internal/display", "internal/losertree"},
	{"internal/ordered", "internal/outage"},
	{"internal/store", "internal/budget", "internal/binpack", "internal/demodata", "internal/htmlpage"},
	{"internal/schema"},
	{"internal/filter", "internal/sortkey", "internal/props"},
	{"internal/meta/metadata"},
	{"internal/data/parquet", "internal/data/rowmap", "internal/meta/manifest", "internal/meta/catalog"},
	{"internal/data/rowcodec", "internal/data/sort", "internal/data/curve"},
	{"internal/data/merge", "internal/data/deletes"},
	{"internal/rows/scan", "internal/meta/commit"},
	{"internal/meta/checkpoint", "internal/rows/deletecarry", "internal/rows/partstats", "internal/rows/lookup", "internal/rows/write", "internal/rows/source", "internal/rows/sink"},
	{"internal/rows/input", "internal/rows/refill"},
	{"internal/job/*"},
	{"internal/job/erase", "internal/job/load"},
	{"internal/inspect"},
	{"internal/maintain"},
	{"internal/replicate"},
	{"."},
	{"cmd/nilas", "bench"},
}

// place returns the entry of floors that a package directory belongs to, and its height. Of two entries that
// match, the higher one counts.
func place(dir string) (unit string, floor int, ok bool) {
	for unit = dir; ; unit = filepath.Dir(unit) {
		for floor, patterns := range slices.Backward(floors) {
			if slices.ContainsFunc(patterns, func(pattern string) bool {
				match, _ := filepath.Match(pattern, unit)
				return match
			}) {
				return unit, floor, unit != "." || dir == "."
			}
		}
	}
}

// violation says why one package may not import another, or nothing if it may.
func violation(from, to string) string {
	fromUnit, fromFloor, fromKnown := place(from)
	toUnit, toFloor, toKnown := place(to)
	across := func(a, b string) bool { return strings.HasPrefix(from, a) && strings.HasPrefix(to, b) }
	switch {
	case !fromKnown || !toKnown:
		return "every package needs a floor"
	case fromUnit == toUnit:
		return ""
	case toFloor >= fromFloor:
		return "imports must point to a lower floor"
	case across("internal/data/", "internal/meta/") || across("internal/meta/", "internal/data/"):
		return "data and meta must not know each other"
	case from == "cmd/nilas" && to != "." && toFloor > 3 && to != "internal/schema": // which parses the values of flags
		return "the command must do its table work through the root package"
	}
	return ""
}

func TestImportsPointDown(t *testing.T) {
	imports := map[string][]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return filepath.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			target, _ := strconv.Unquote(spec.Path.Value)
			if dir, ours := strings.CutPrefix(target, module); ours {
				imports[filepath.Dir(path)] = append(imports[filepath.Dir(path)], filepath.Clean("."+dir))
			}
		}
		return nil
	}))
	require.Contains(t, imports["cmd/nilas"], ".")
	for _, from := range slices.Sorted(maps.Keys(imports)) {
		for _, to := range slices.Compact(slices.Sorted(slices.Values(imports[from]))) {
			assert.Empty(t, violation(from, to), "%s imports %s", from, to)
		}
	}
}

func TestTheFloorRuleRefusesWhatItShould(t *testing.T) {
	for _, pair := range [][2]string{
		{"internal/store", "internal/schema"},
		{"internal/job/ingest", "internal/job/compact"},
		{"internal/meta/commit", "internal/data/parquet/read"},
		{"cmd/nilas", "internal/meta/catalog"},
		{"internal/unplaced", "internal/errs"},
	} {
		assert.NotEmpty(t, violation(pair[0], pair[1]), pair)
	}
}
