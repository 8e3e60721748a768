package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDemoRunsTwiceAndCompactionHelpsItsQuery(t *testing.T) {
	c := newCLI(t)
	assert.Contains(t, c.ok("demo", "--rows", "3"), "nilas --warehouse "+c.warehouse+" scan demo.telemetry")

	var d demo
	require.NoError(t, json.Unmarshal([]byte(c.ok("demo", "--rows", "30001", "--json")), &d))
	assert.Equal(t, "30001\n", c.ok("scan", demoTable, "--count"))
	assert.EqualValues(t, demoCommits, d.Before.Pruning.Files)
	assert.EqualValues(t, 1, d.After.Pruning.Files)
	assert.LessOrEqual(t, d.Compaction.IO.DataGets, int64(2*demoCommits))
	assert.Positive(t, d.Before.Rows)
	assert.Equal(t, d.Before.Rows, d.After.Rows)
	assert.Less(t, d.After.DataGets, d.Before.DataGets)
}

func TestTheDemoLeavesAUsersTableAlone(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", demoTable, c.file("a.csv", "id\n1\n"))
	assert.Contains(t, c.fails(exitFailed, "demo"), "was not made by the demo")
	assert.Equal(t, []string{"1"}, c.sortedRows(demoTable))
}
