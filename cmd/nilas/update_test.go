package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sortedCSV returns the rows that a scan or changes prints, without the header.
func (c *cli) sortedCSV(args ...string) []string {
	c.t.Helper()
	lines := strings.Split(strings.TrimSuffix(c.ok(append(args, "--output-format", "csv")...), "\n"), "\n")
	return slices.Sorted(slices.Values(lines[1:]))
}

// loadJSON makes the table db.t of some rows, and returns its snapshot.
func (c *cli) loadJSON(columns, rows string, flags ...string) string {
	c.t.Helper()
	c.ok(append([]string{"create", "db.t", "--schema", columns}, flags...)...)
	verb := "ingest"
	if c.stdin = rows; slices.Contains(flags, "--key") {
		verb = "upsert"
	}
	return c.json(verb, "db.t", "-", "--input-format", "jsonl")["snapshot_id"].(string)
}

func numberedRows(n int) (rows string) {
	for id := range n {
		rows += fmt.Sprintf(`{"id": %d, "part": "p", "note": "n%d"}`+"\n", id, id)
	}
	return rows
}

func TestAnUpdateWritesWhatTheModeAndTheColumnsAllow(t *testing.T) {
	const reading = "write.update.mode=merge-on-read"
	for name, test := range map[string]struct {
		flags                       []string
		changed                     int
		spliced, rewritten, deletes float64
	}{
		"copy-on-write":         {nil, 1, 1, 0, 0},
		"few rows":              {[]string{"--set", reading}, 1, 0, 0, 1},
		"most rows":             {[]string{"--set", reading}, 9, 1, 0, 0},
		"a partition column":    {[]string{"--partition-by", "part"}, 1, 0, 1, 0},
		"a sort column":         {[]string{"--sort-by", "part"}, 1, 0, 1, 0},
		"a cluster column":      {[]string{"--cluster-by", "part, id"}, 1, 1, 0, 0},
		"rows that move":        {[]string{"--partition-by", "part", "--set", reading}, 9, 0, 0, 1},
		"a whole file of those": {[]string{"--partition-by", "part", "--set", reading}, 10, 0, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCLI(t)
			first := c.loadJSON("id long, part string, note string", numberedRows(10), append(test.flags, "--format-version", "3")...)
			update := []string{"update", "db.t", "part='q'", "--where", fmt.Sprint("id < ", test.changed)}
			for _, report := range []map[string]any{c.json(append(update, "--dry-run")...), c.json(update...)} {
				deletes, _ := report["delete_files_added"].(float64)
				assert.Equal(t, []any{float64(test.changed), test.spliced, test.rewritten, test.deletes},
					[]any{report["rows_changed"], report["files_spliced"], report["files_rewritten"], deletes})
			}
			var rows, changes []string
			for id := range 10 {
				if id >= test.changed {
					rows = append(rows, fmt.Sprintf("%d,p,n%[1]d,%[1]d,1", id))
					continue
				}
				rows = append(rows, fmt.Sprintf("%d,q,n%[1]d,%[1]d,2", id))
				changes = append(changes, fmt.Sprintf("update_before,%d,p,n%[1]d", id), fmt.Sprintf("update_after,%d,q,n%[1]d", id))
			}
			assert.Equal(t, rows, c.sortedCSV("scan", "db.t", "--select", "id,part,note,_row_id,_last_updated_sequence_number"))
			assert.Len(t, c.sortedCSV("scan", "db.t", "--where", "part = 'q'"), test.changed)
			assert.ElementsMatch(t, changes, c.sortedCSV("changes", "db.t", "--from-snapshot", first))
			assert.NotEmpty(t, c.json(update...)["nothing_to_do"])
			c.ok("verify", "db.t", "--deep")
		})
	}
}

func TestAnUpdateKeepsDeletedRowsDeleted(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		c := newCLI(t)
		c.loadJSON("id long, part string, note string", numberedRows(4), "--format-version", version, "--set", "write.update.mode=merge-on-read")
		c.ok("alter", "db.t", "--set", "write.delete.mode=merge-on-read")
		c.ok("delete", "db.t", "--where", "id = 1")
		assert.InDelta(t, 3, c.json("update", "db.t", "note=null", "--where", "true")["rows_changed"], 0)
		c.ok("update", "db.t", "note='x'", "--where", "id in (1, 2)")
		assert.Equal(t, []string{"0,p,", "2,p,x", "3,p,"}, c.sortedCSV("scan", "db.t"))
	}
}

func TestAnUpdateKeepsKeysUnique(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id long, part string, note string", numberedRows(3), "--key", "id")
	assert.Contains(t, c.fails(1, "update", "db.t", "id=2", "--where", "id = 0"), `id="2"`)
	assert.Contains(t, c.fails(1, "update", "db.t", "id=7", "--where", "id < 2"), `id="7"`)
	assert.Contains(t, c.fails(1, "update", "db.t", "id=1", "--where", "id < 2"), `id="1"`)
	c.ok("update", "db.t", "id=7", "--where", "id = 0")
	c.ok("update", "db.t", "id=1", "note='same key'", "--where", "id = 1")
	assert.Equal(t, []string{"1,p,same key", "2,p,n2", "7,p,n0"}, c.sortedCSV("scan", "db.t"))
}

func TestAnUpdateSetsFieldsOfStructs(t *testing.T) {
	for _, mode := range []string{"copy-on-write", "merge-on-read"} {
		c := newCLI(t)
		c.loadJSON("id long, a struct<x int, b struct<u uuid, v string>, tags list<string>>, r struct<n int not null, m int>",
			`{"id": 0}`+"\n"+`{"id": 1, "a": {"x": 1, "b": {"v": "v"}, "tags": ["t"]}, "r": {"n": 1}}`+"\n"+`{"id": 2}`+"\n"+`{"id": 3}`+"\n"+`{"id": 4}`,
			"--set", "write.update.mode="+mode)
		assert.NotEmpty(t, c.json("update", "db.t", "a.x=null", "--where", "id = 0")["nothing_to_do"])
		assert.Contains(t, c.fails(1, "update", "db.t", "r.m=1", "--where", "id < 2"), "required field n")
		const id = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
		c.ok("update", "db.t", "a.b.u='"+id+"'", "a.tags=null", "r.m=2", "r.n=3", "--where", "id < 2")
		assert.Equal(t, `{"id":0,"a":{"x":null,"b":{"u":"`+id+`","v":null},"tags":null},"r":{"n":3,"m":2}}`+"\n", c.ok("scan", "db.t", "--where", "id = 0", "--output-format", "jsonl"))
		assert.Equal(t, `{"id":1,"a":{"x":1,"b":{"u":"`+id+`","v":"v"},"tags":null},"r":{"n":3,"m":2}}`+"\n", c.ok("scan", "db.t", "--where", "id = 1", "--output-format", "jsonl"))
		c.ok("update", "db.t", "a=null", "--where", "id = 1")
		assert.Equal(t, []string{"1", "2", "3", "4"}, c.sortedCSV("scan", "db.t", "--where", "a is null", "--select", "id"))
	}
}

func TestAnUpdateOnABranchLeavesMainAlone(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id long, at timestamptz", `{"id": 1}`)
	c.ok("update", "db.t", "at='2026-01-02 12:00'", "--where", "true", "--timezone", "Europe/Oslo", "--branch", "fix")
	assert.Equal(t, []string{"1,"}, c.sortedCSV("scan", "db.t"))
	assert.Len(t, c.sortedCSV("scan", "db.t", "--ref", "fix", "--where", "at = '2026-01-02 11:00'"), 1)
}

func TestAnUpdateRefusesWhatTheColumnsCannotHold(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id long not null, n int, s string, a struct<x int>, l list<int>", `{"id": 1}`)
	for set, want := range map[string]string{
		"n=1.5": "alter --retype", "n=3000000000": "out of range", "id=null": "required", "s=paid": "a shell removes", "s=1": "single quotes",
		"n=id": "expected a value", "n=1, s=2": "single literal", "n": "=", "nope=1": "no column", "l='[1]'": "not a single value",
		"l.element=1": "inside a list", "n=1|n=2": "set twice", "a.x=1|a=null": "column a is set twice",
	} {
		assert.Contains(t, c.fails(1, append([]string{"update", "db.t", "--where", "true"}, strings.Split(set, "|")...)...), want, set)
	}
	require.Contains(t, c.fails(2, "update", "db.t", "n=1"), "--where")
	c.fails(2, "update", "db.t", "--where", "true")
}

func TestAnUpdateCarriesAndClearsVariants(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id long, s struct<v variant, n int>, u unknown", `{"id": 1, "s": {"v": {"a": 1}, "n": 1}}`+"\n"+`{"id": 2, "s": {"v": 5}}`+"\n"+`{"id": 3}`,
		"--format-version", "3", "--sort-by", "id")
	c.ok("update", "db.t", "s.v=null", "s.n=2", "--where", "id > 1")
	c.ok("update", "db.t", "id=4", "--where", "id = 3")
	c.ok("alter", "db.t", "--retype", "s.n string")
	assert.Equal(t, `{"id":1,"s":{"v":{"a":1},"n":"1"}}`+"\n"+`{"id":2,"s":{"v":null,"n":"2"}}`+"\n"+`{"id":4,"s":{"v":null,"n":"2"}}`+"\n",
		c.ok("scan", "db.t", "--select", "id,s", "--output-format", "jsonl"))
}
