package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/router"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func TestNothingThatErasePrintsHasTheValues(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "t", c.file("a.csv", "id,mail\n1,ann\n2,zzsecret\n"), "--partition-by", "mail")
	keys := c.file("keys.csv", "id\nzzsecret\n")
	for _, args := range [][]string{
		{"--where", "id = 'zzsecret'"}, {"--where", "mail = zzsecret"}, {"--where", "mail", "=", "zzsecret"}, {"--where", "zzsecret"},
		{"--from", keys, "--on", "id"}, {"--from", c.file("bare.csv", "zzsecret\nother\n"), "--on", "mail"},
	} {
		r := c.run(append([]string{"erase", "t", "--json"}, args...)...)
		assert.NotZero(t, r.code, args)
		assert.NotContains(t, r.stdout+r.stderr, "zzsecret", args)
	}
	for _, flags := range [][]string{{"--dry-run"}, {"--dry-run", "--json"}, {}} {
		out := c.ok(append([]string{"erase", "t", "--where", "mail = 'zzsecret'"}, flags...)...)
		assert.Contains(t, out, "append")
		assert.NotContains(t, out, "zzsecret")
	}
	assert.Equal(t, []string{"1,ann"}, c.sortedRows("t"))
}

func TestErasingOnS3(t *testing.T) {
	c, server := newCLI(t), storetest.StartS3(t)
	flags := []string{"--config", "warehouse=s3://one/lake"}
	for key, value := range server.Props {
		flags = append(flags, "--config", key+"="+value)
	}
	c.ok(append(flags, "ingest", "t", c.file("a.csv", "id,mail\n1,ann\n2,zzsecret\n"), "--partition-by", "mail")...)
	assert.Subset(t, c.json(append(flags, "erase", "t", "--where", "id = 2")...), map[string]any{"complete": true, "rows_removed": 1.0})
	var paths []string
	for file, err := range router.New(store.Config{Props: server.Props}).List(t.Context(), "s3://one/lake/default/t/data/", true) {
		require.NoError(t, err)
		paths = append(paths, file.Path)
	}
	require.Len(t, paths, 1)
	assert.Contains(t, paths[0], "mail=ann")
}

func TestAStreamOfEventsStillKnowsItsTruncateAfterAnErasure(t *testing.T) {
	c, s := newCLI(t), newConnector(2, false)
	s.set(1, `"old"`)
	s.truncate(0, 1)
	s.set(2, `"stays"`)
	s.set(4, `"zzsecret"`)
	c.consume(s.partitions[0])
	c.ok("erase", "t", "--where", "id = 4")
	delete(s.rows, 4)
	// The other partition has an event from before the truncate, and a copy of the truncate.
	c.consume(s.partitions[1])
	s.check(c)
}

func TestACompactionThatBeganBeforeAnErasureDoesNotBringTheRowsBack(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "t", c.file("a.csv", "id,mail\n1,ann\n"))
	c.ok("ingest", "t", c.file("b.csv", "id,mail\n2,zzsecret\n"))
	plan := c.file("plan.jsonl", "")
	c.ok("compact", "t", "--rewrite-all", "--write-plan", plan)
	tasks, err := os.ReadFile(plan)
	require.NoError(t, err)
	c.stdin = string(tasks)
	results := c.ok("task", "run")
	assert.Contains(t, c.fails(exitPartlyDone, "erase", "t", "--where", "id = 2"), "may belong to a running write")
	c.stdin = results
	c.fails(exitConflict, "task", "commit", "t")
	assert.Equal(t, true, c.json("erase", "t", "--where", "id = 2", "--unsafe-recent")["complete"])
	assert.Equal(t, []string{"1,ann"}, c.sortedRows("t"))
}

func TestEraseSaysThatARequestLacksItsHeaderWithoutQuotingIt(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "t", c.file("a.csv", "id,mail\n1,ann\n2,zzsecret\n"))
	message := c.fails(1, "erase", "t", "--from", c.file("bare.csv", "zzsecret\nzzother\n"), "--on", "mail")
	assert.Contains(t, message, "a column that --on names is missing")
	assert.NotContains(t, message, "zzsecret")

	request := c.file("request.csv", "address\nzzsecret\n")
	assert.Contains(t, c.fails(1, "delete", "t", "--from", request, "--on", "mail"), "pass --rename OLD=NEW")
	assert.Contains(t, c.fails(1, "erase", "t", "--from", request, "--on", "mail"), "pass --rename OLD=NEW")
	c.ok("erase", "t", "--from", request, "--on", "mail", "--rename", "address=mail")
	assert.Equal(t, []string{"1,ann"}, c.sortedRows("t"))
}
