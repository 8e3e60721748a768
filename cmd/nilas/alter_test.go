package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAlterChangesWhatAScanShows(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "t", c.file("a.csv", "id,name\n1,one\n"))
	change := []string{"alter", "t", "--rename-column", "name=word", "--add-column", "price decimal(9,2)", "--set", "token=hunter2"}
	const changes = "  rename column name to word\n  add column price decimal(9,2)\n  set token\n"

	assert.Equal(t, "Would alter default.t:\n"+changes+"This was a dry run: nothing was changed.\n", c.ok(append(change, "--dry-run")...))
	assert.Equal(t, "id,name\n1,one\n", c.ok("scan", "t"))
	assert.Equal(t, "Altered default.t:\n"+changes, c.ok(change...))
	assert.Equal(t, "id,word,price\n1,one,\n", c.ok("scan", "t"))

	assert.Equal(t, []any{"set the sort order to id desc"}, c.json("alter", "t", "--sort-by", "id desc")["changes"])
	assert.Equal(t, []any{"remove the sort order"}, c.json("alter", "t", "--sort-by", "")["changes"])
	again := c.json("alter", "t", "--sort-by", "")
	assert.Equal(t, []any{}, again["changes"])
	assert.NotEmpty(t, again["nothing_to_do"])

	assert.Contains(t, c.fails(2, "alter", "t", "--dry-run"), "say what to change")
	assert.Contains(t, c.fails(1, "alter", "t", "--drop-column", "name"), `there is no column "name"; choose from id, word, price`)
}

func TestRollbackToATaggedSnapshot(t *testing.T) {
	c := newCLI(t)
	first := c.json("ingest", "t", c.file("a.csv", "id\n1\n"))["snapshot_id"].(string)
	assert.Equal(t, "Tagged snapshot "+first+" of default.t as \"v1\".\n", c.ok("tag", "t", "v1"))
	second := c.json("ingest", "t", c.file("b.csv", "id\n2\n3\n"))["snapshot_id"].(string)
	assert.Equal(t, first, c.json("tag", "t", "v1", "--snapshot", first)["tagged_snapshot_id"])
	assert.Equal(t, "1\n", c.ok("scan", "t", "--ref", "v1", "--count"))

	assert.Subset(t, c.json("rollback", "t", "--snapshot", first, "--dry-run"), map[string]any{
		"snapshot_id": nil, "current_snapshot_id": first, "previous_snapshot_id": second, "rows_removed": 2.0, "files_removed": 1.0, "dry_run": true,
	})
	assert.Equal(t, "3\n", c.ok("scan", "t", "--count"))
	assert.Equal(t, "Rolled default.t back to snapshot "+first+", which has 2 rows fewer.\n  to undo this, roll back to snapshot "+second+"\n",
		c.ok("rollback", "t", "--snapshot", first))
	assert.Equal(t, "id\n1\n", c.ok("scan", "t"))
	assert.Contains(t, c.ok("rollback", "t", "--snapshot", first), "Nothing to do")

	assert.Contains(t, c.ok("tag", "t", "v1", "--delete"), "Removed the tag")
	assert.Contains(t, c.ok("tag", "t", "v1", "--delete"), "Nothing to do")
	assert.Contains(t, c.fails(2, "tag", "t", "v1", "--delete", "--snapshot", first), "cannot be used together")
	assert.Contains(t, c.fails(2, "rollback", "t"), "--snapshot is missing")
	assert.Contains(t, c.fails(1, "rollback", "t", "--snapshot", "7"), "has no snapshot 7")
}
