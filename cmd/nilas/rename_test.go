package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCleaningUpUnderTheOldNameSparesARenamedTable(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "db.t", c.file("a.csv", "id\n1\n"))
	assert.Subset(t, c.json("rename", "db.t", "old.t"), map[string]any{"from": "db.t", "table": "old.t"})
	c.ok("ingest", "db.t", c.file("b.csv", "id\n2\n"))
	assert.Contains(t, c.fails(exitFailed, "rename", "db.t", "old.t"), "already exists")
	for _, name := range []string{"db.t", "old.t"} {
		assert.Zero(t, c.json("orphans", name, "--delete", "--older-than", "0s", "--unsafe-recent")["orphans"])
	}
	c.ok("drop", "db.t", "--purge")
	c.ok("verify", "old.t", "--deep")
	assert.Equal(t, []string{"1"}, c.sortedRows("old.t"))

	// A purge frees the directory.
	c.ok("drop", "old.t", "--purge")
	c.ok("ingest", "db.t", c.file("c.csv", "id\n3\n"))
	assert.Contains(t, c.json("drop", "db.t")["metadata_file"], "/db/t/metadata/")
}
