package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScanSelectsFiltersAndLimits(t *testing.T) {
	c := newCLI(t)
	file := c.file("in.csv", "id,\"a,b\",Cost Total $,ts\n1,x,1.5,2026-01-01T23:30:00Z\n2,\"\",,2026-01-02T00:30:00Z\n3,,2.0,\n")
	c.ok("ingest", "t", file)
	for _, source := range []string{"t", file} {
		assert.Equal(t, "Cost Total $,\"a,b\"\n1.5,x\n,\"\"\n2.0,\n", c.ok("scan", source, "--select", `Cost Total $, "a,b"`))
		assert.Equal(t, "id\n2\n", c.ok("scan", source, "--select", "id", "--where", "id > 1", "--limit", "1"))
		assert.Equal(t, "id\n", c.ok("scan", source, "--select", "id", "--limit", "0"))
		assert.Equal(t, "{\"id\":3}\n", c.ok("scan", source, "--select", "id", "--where", "ts IS NULL", "--json"))
		assert.Equal(t, "3\n", c.ok("scan", source, "--count"))
		assert.Equal(t, "2\n", c.ok("scan", source, "--count", "--limit", "2"))
		assert.Equal(t, "1\n", c.ok("scan", source, "--count", "--where", "ts >= '2026-01-02'"))
		assert.Equal(t, "2\n", c.ok("scan", source, "--count", "--where", "ts >= '2026-01-02'", "--timezone", "Europe/Oslo"))
		assert.EqualValues(t, 1, c.json("scan", source, "--explain")["files"])
		assert.Contains(t, c.fails(1, "scan", source, "--select", "nope"), `there is no column "nope"`)
	}
	assert.Contains(t, c.ok("scan", "t", "--where", "id > 9", "--explain"), "0 of 1 (pruned: 0 by manifest, 0 by partition, 1 by statistics)")
	assert.Equal(t, "3\n", c.ok("scan", "t", "--count", "--as-of", "2999-01-01"))
	assert.Contains(t, c.fails(1, "scan", "t", "--as-of", "0001-01-01"), "its history starts at")
	assert.Contains(t, c.fails(1, "scan", file, "--ref", "main"), "not a table")

	c.adjust = func(p *process) { p.stdoutTerminal = true }
	assert.Equal(t, "id\n--\n 1\n", c.ok("scan", "t", "--select", "id", "--limit", "1"))
	assert.Contains(t, c.fails(1, "scan", "t", "--output-format", "parquet"), "not for a terminal")
}

func TestScanRefusesFlagsThatClash(t *testing.T) {
	c := newCLI(t)
	for _, args := range []string{
		"", "t --count --explain", "t --count -o x.csv", "t --snapshot 1 --ref main", "t --snapshot x", "t --as-of yesterday",
		"t --limit -1", "t --select a,,b", "t --output-format xml", "t --split -", "t --json --output-format csv",
	} {
		c.fails(2, append([]string{"scan"}, strings.Fields(args)...)...)
	}
}

func TestScanReplacesItsOutputOnlyWhenComplete(t *testing.T) {
	c := newCLI(t)
	const rows = "id,name\n1,a\n2,\n"
	c.ok("ingest", "t", c.file("in.csv", rows))
	for name, start := range map[string]string{"o.csv": "id,", "o.jsonl": `{"id"`, "o.parquet": "PAR1", "o.arrow": "ARROW1", "o.arrows": "\xff\xff\xff\xff"} {
		out := c.file("out/"+name, "before")
		assert.EqualValues(t, 2, c.json("scan", "t", "-o", out)["rows"])
		data, err := os.ReadFile(out)
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(string(data), start), name)
		assert.Equal(t, rows, c.ok("scan", out), name)
	}
	assert.Contains(t, c.fails(1, "scan", "t", "-o", filepath.Join(c.dir, "o.csv.gz")), "--output-format")

	c.ok("ingest", "t", c.file("in.csv", "id,name\n3,c\n"))
	last := strings.Fields(c.ok("scan", "t", "--select", "_file", "--where", "id = 3"))[1]
	require.NoError(t, os.Truncate(strings.TrimPrefix(last, "file://"), 100))
	out := c.file("alone/o.csv", "before")
	assert.Contains(t, c.fails(1, "scan", "t", "-o", out), last)
	data, err := os.ReadFile(out)
	require.NoError(t, err)
	assert.Equal(t, "before", string(data))
	entries, err := os.ReadDir(filepath.Dir(out))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestScanOfTextSeesWhatASampleMisses(t *testing.T) {
	c := newCLI(t)
	text := strings.Repeat(`{"v":1,"padding":"`+strings.Repeat("x", 200)+"\"}\n", 30_000) + `{"v":"late","extra":true}` + "\n"
	file := c.file("in.jsonl", text)
	assert.Equal(t, "1\n", c.ok("scan", file, "--count", "--where", "extra = true"))
	assert.Equal(t, "1\n", c.ok("scan", file, "--count", "--where", "v != '1'"))
	c.stdin = text
	assert.Equal(t, "v\nlate\n", c.ok("scan", "-", "--select", "v", "--where", "v != '1'", "--limit", "5"))
	assert.True(t, strings.HasSuffix(c.ok("scan", "-", "--select", "v"), "\n1\nlate\n"))
}

func TestSplitsAreReadOneByOneWithoutACatalog(t *testing.T) {
	c := newCLI(t)
	for i := range 3 {
		c.ok("ingest", "t", c.file(fmt.Sprintf("dir/day=1/%d.csv", i), fmt.Sprintf("id,v\n%d,a\n%d,b\n", i, i)), "--config", "s3.secret-access-key=hush")
	}
	for _, source := range []string{"t", filepath.Join(c.dir, "dir")} {
		args := []string{"splits", source, "--select", "id", "--where", "v = 'b'", "--config", "s3.secret-access-key=hush"}
		assert.Contains(t, c.ok(args...), "split 1: 3 files")
		one := c.json(args...)["splits"].([]any)
		require.Len(t, one, 1)
		size := one[0].(map[string]any)["files"].([]any)[0].(map[string]any)["size"].(float64)
		three := c.json(append(args, "--split-size", fmt.Sprint(size))...)["splits"].([]any)
		require.Len(t, three, 3)

		elsewhere := newCLI(t)
		for _, splits := range [][]any{one, three} {
			var ids []string
			for _, split := range splits {
				data, err := json.Marshal(split)
				require.NoError(t, err)
				assert.NotContains(t, string(data), "hush")
				elsewhere.stdin = string(data)
				ids = append(ids, strings.Fields(elsewhere.ok("scan", "--split", "-"))[1:]...)
			}
			assert.ElementsMatch(t, []string{"0", "1", "2"}, ids)
		}
		assert.Equal(t, "1\n", elsewhere.ok("scan", "--split", elsewhere.file("split.json", elsewhere.stdin), "--count"))
		assert.Contains(t, elsewhere.fails(1, "scan", "--split", "-", "--where", "id = 1"), "when planning")
		elsewhere.stdin = c.ok(append(args, "--json")...)
		assert.Contains(t, elsewhere.fails(1, "scan", "--split", "-"), "one element")
	}
}
