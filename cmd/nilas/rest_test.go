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

// restsOf returns a table's rows as JSON without their column rest, and that column's values.
func restsOf(c *cli, table string) (rows, rests []string) {
	for line := range strings.Lines(c.ok("scan", table, "--json")) {
		var row struct{ Rest string }
		require.NoError(c.t, json.Unmarshal([]byte(line), &row))
		rows, rests = append(rows, line[:strings.LastIndex(line, `,"rest":`)]+"}"), append(rests, row.Rest)
	}
	return rows, rests
}

func TestTheRestKeepsWhatNoColumnHoldsAsItWasWritten(t *testing.T) {
	const columns = "id long not null, n long, s struct<x: long, y: date>, l list<struct<a: long>>, m map<int, long>, r struct<k: long not null>"
	cases := []struct{ record, row, rest string }{
		{`"n":1`, `"n":1`, ``},
		{`"n":9.90`, ``, `{"n":9.90}`},
		{`"n":2`, `"n":2`, ``},
		{`"N": "x\u00e9" , "new" : [1, 1e400],"nil":null`, ``, `{"N":"x\u00e9","new" :[1, 1e400],"nil":null}`},
		{`"n":123456789012345678901234567890`, ``, `{"n":123456789012345678901234567890}`},
		{`"s":{"x":"?","y":"2024-01-02","z":{}}`, `"s":{"x":null,"y":"2024-01-02"}`, `{"s":{"x":"?","z":{}}}`},
		{`"s":{"x":1,"y":"01/02/2024"}`, `"s":{"x":1,"y":null}`, `{"s":{"y":"01/02/2024"}}`},
		{`"s":7,"l":{"a":1},"n":{"a":1}`, ``, `{"s":7,"l":{"a":1},"n":{"a":1}}`},
		{`"l":[{"a":1,"b":2},{"a":0.5},3]`, `"l":[{"a":1},{"a":null},null]`, `{"l":[{"a":1,"b":2},{"a":0.5},3]}`},
		{`"m":{"1":2,"3":"x"}`, `"m":{"1":2,"3":null}`, `{"m":{"1":2,"3":"x"}}`},
		{`"m":{"1":2,"x":3}`, ``, `{"m":{"1":2,"x":3}}`},
		{`"r":{"j":1,"k":"x"}`, ``, `{"r":{"j":1,"k":"x"}}`},
		{`"r":{}`, ``, `{"r":{}}`},
		{`"r":{"k":1},"n":1,"n":2`, `"r":{"k":1},"n":1`, `{"n":2}`},
		{`"rest":null,"secret":1`, ``, ``},
		{`"rest":5`, ``, `{"rest":5}`},
		{`"old":"x"`, ``, `{"n":"x"}`},
	}
	c := newCLI(t)
	c.ok("create", "t", "--schema", columns, "--sort-by", "id")
	for i, tc := range cases {
		c.stdin += fmt.Sprintf(`{"id":%d,%s}`+"\n", i, tc.record)
	}
	assert.Regexp(t, `cannot load "9.90": long cannot hold all of its digits.*; or pass --rest COLUMN`, c.fails(exitFailed, "ingest", "t", "-"))
	r := c.run("ingest", "t", "-", "--rest", "rest", "--ignore", "secret", "--rename", "old=n")
	require.Zero(t, r.code, r.stderr)
	assert.Contains(t, r.stderr, `values that do not fit "n" are null there, and are kept in the column "rest"`)
	rows, rests := restsOf(c, "t")
	require.Len(t, rows, len(cases))
	for i, tc := range cases {
		want := map[string]any{"id": i, "n": nil, "s": nil, "l": nil, "m": nil, "r": nil}
		require.NoError(t, json.Unmarshal([]byte("{"+tc.row+"}"), &want))
		text, _ := json.Marshal(want)
		assert.JSONEq(t, string(text), rows[i], tc.record)
		assert.Equal(t, tc.rest, rests[i], tc.record)
	}
}

func TestTheRestOfCSVHasItsFieldsAsStrings(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "id long, n long, rest string", "--sort-by", "id")
	file := c.file("a.csv", "id,n,note,rest\n1,5,,\n2,9.90,\"a \"\"<b>\"\"\",\n3,n/a,NA,x\n4,6,\"\",\n")
	assert.Contains(t, c.fails(exitFailed, "ingest", "t", file), "or pass --rest COLUMN")
	c.ok("ingest", "t", file, "--rest", "rest", "--null", "NA")
	rows, rests := restsOf(c, "t")
	assert.Equal(t, []string{`{"id":1,"n":5}`, `{"id":2,"n":null}`, `{"id":3,"n":null}`, `{"id":4,"n":6}`}, rows)
	assert.Equal(t, []string{``, `{"n":"9.90","note":"a \"<b>\""}`, `{"n":"n/a","rest":"x"}`, `{"note":""}`}, rests)

	c.ok("create", "bare", "--schema", "id long, rest string, n long")
	c.ok("ingest", "bare", c.file("b.csv", "1,2,3\n"), "--no-header", "--rest", "rest")
	assert.Equal(t, `{"id":1,"rest":"{\"column_3\":\"3\"}","n":2}`+"\n", c.ok("scan", "bare", "--json"))

	assert.Contains(t, c.fails(exitFailed, "ingest", "t", c.file("e.csv", "Ada,Oslo\nBo,Rome\n"), "--rest", "rest"), "names none of the table's columns")
	assert.Contains(t, c.fails(exitFailed, "ingest", "t", c.file("c.csv", "id,n\n5,\\N\n"), "--rest", "rest"), "databases write null")
	assert.Contains(t, c.fails(exitFailed, "ingest", "t", c.file("d.csv", "id,x\n5,\xe9\n"), "--rest", "rest"), "not valid UTF-8")
}

func TestARestColumnMayBeAVariant(t *testing.T) {
	c := newCLI(t)
	c.stdin = `{"id":1,"n":1,"v":{"a":1}}`
	c.ok("ingest", "t", "-", "--rest", "rest", "--schema", "rest variant, v variant", "--format-version", "3")
	c.stdin = `{"id":2,"n":9.90,"v":{"b":[1]},"x":{"big":123456789012345678901234567890,"s":"é"}}` + "\n" + `{"id":4,"x":1e999}`
	c.ok("ingest", "t", "-", "--rest", "rest")
	c.ok("ingest", "t", c.file("a.csv", "id,n\n3,many\n"), "--rest", "rest")
	assert.ElementsMatch(t, []string{
		`{"id":1,"n":1,"v":{"a":1},"rest":null}`,
		`{"id":2,"n":null,"v":{"b":[1]},"rest":{"n":9.90,"x":{"big":123456789012345678901234567890,"s":"é"}}}`,
		`{"id":4,"n":null,"v":null,"rest":"{\"x\":1e999}"}`,
		`{"id":3,"n":null,"v":null,"rest":{"n":"many"}}`,
	}, strings.Fields(c.ok("scan", "t", "--select", "id,n,v,rest", "--json")))

	c.ok("create", "old", "--schema", "id long", "--format-version", "3")
	c.ok("ingest", "old", "-", "--rest", "rest", "--schema", "rest variant")
	assert.Contains(t, c.ok("scan", "old", "--json"), `"rest":{"n":9.90,`)
}

func TestTheRestTakesNothingThatATypeFromAllRowsWouldHold(t *testing.T) {
	c := newCLI(t)
	file := c.file("a.jsonl", strings.Repeat(`{"n":1,"pad":"`+strings.Repeat("x", 200)+"\"}\n", 6000)+`{"n":0.5,"late":true,"rest":1}`+"\n")
	c.ok("ingest", "t", file, "--rest", "rest")
	assert.Equal(t, `{"n":0.5,"late":true,"rest":"{\"rest\":1}"}`+"\n", c.ok("scan", "t", "--where", "rest IS NOT NULL", "--select", "n,late,rest", "--json"))
}

func TestAStreamWithARestOutlivesDriftAndReplays(t *testing.T) {
	c := newCLI(t)
	stream := []string{"ingest", "t", "-", "--rest", "rest", "--commit-rows", "1", "--offset-column", "id", "--sort-by", "id"}
	c.stdin = `{"id":1,"n":10,"u":null}` + "\n" + `{"id":2,"n":"timeout","u":5,"x":1}` + "\n"
	c.ok(stream...)
	c.stdin += `{"id":3,"n":9.99,"x":2}` + "\n"
	c.ok(append(stream, "--evolve-schema")...)
	assert.ElementsMatch(t, []string{`1,10,,,`, `2,,5,"{""n"":""timeout"",""x"":1}",`, `3,,,"{""n"":9.99}",2`}, strings.Fields(c.ok("scan", "t"))[1:])
}

func TestANullNeverStandsForAMisfitThatPlacesItsRow(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "id long, seq long, name date not null, n long, rest string", "--key", "id", "--set", "nilas.sequence-field=seq")
	bad := []string{
		`{"op":"u","id":"a","seq":1,"name":"2024-01-01"}`,
		`{"op":"u","id":1.5,"seq":1,"name":"2024-01-01"}`,
		`{"op":"u","id":1,"id":2,"seq":9,"name":"2024-01-01"}`,
		`{"op":"u","id":1,"seq":"late","name":"2024-01-01"}`,
		`{"op":"u","id":1,"seq":9,"name":"never"}`,
	}
	c.stdin = `{"op":"u","id":1,"seq":1,"name":"2024-01-01","n":"x"}` + "\n" + strings.Join(bad, "\n") + "\n"
	upsert := []string{"upsert", "t", "-", "--op-column", "op", "--rest", "rest"}
	assert.Contains(t, c.fails(exitFailed, upsert...), "--rest does not take it, but --rejects sets the row aside")
	rejects := filepath.Join(c.dir, "bad.jsonl")
	c.ok(append(upsert, "--rejects", rejects)...)
	_, rests := restsOf(c, "t")
	assert.Equal(t, []string{`{"n":"x"}`}, rests)
	text, err := os.ReadFile(rejects)
	require.NoError(t, err)
	var records []string
	for line := range strings.Lines(string(text)) {
		var reject struct{ Record string }
		require.NoError(t, json.Unmarshal([]byte(line), &reject))
		records = append(records, reject.Record)
	}
	assert.Equal(t, bad, records)

	c.stdin = `{"op":"u","id":1,"seq":2,"name":"2024-01-01","n":3}`
	c.ok(upsert...)
	_, rests = restsOf(c, "t")
	assert.Equal(t, []string{""}, rests)

	c.ok("create", "p", "--schema", "at struct<day: date>", "--partition-by", "at.day")
	c.stdin = `{"at":{"day":"soon"}}`
	assert.Contains(t, c.fails(exitFailed, "ingest", "p", "-", "--rest", "rest", "--overwrite-partitions"), "--rest does not take it")
}

func TestARestThatCannotServeIsRefused(t *testing.T) {
	c := newCLI(t)
	c.stdin = `{"id":"a","n":1}`
	c.ok("upsert", "t", "-", "--key", "id", "--set", "nilas.merge-engine=partial-update")
	assert.Contains(t, c.fails(exitFailed, "upsert", "t", "-", "--rest", "rest"), "cannot go with the merge engine partial-update")
	c.stdin = `{"id":"a","n":"x"}`
	assert.NotContains(t, c.fails(exitFailed, "upsert", "t", "-"), "--rest")
	c.stdin = `{"id":"a","n":1}`
	c.ok("upsert", "u", "-", "--key", "id")
	for _, column := range []string{"id", "n"} {
		assert.Contains(t, c.fails(exitFailed, "upsert", "u", "-", "--rest", column), "needs a string or variant column that may be null")
	}
	c.stdin = `{"op":"c","after":{"id":"b"}}`
	assert.Contains(t, c.fails(exitFailed, "upsert", "u", "-", "--rest", "rest", "--input-format", "debezium-json"), "is for plain records")
}
