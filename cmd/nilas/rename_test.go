package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestCleaningUpATableThatAnotherEngineMadeInARenamedTablesDirectory(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "db.t", c.file("a.csv", "id\n1\n"))
	c.ok("rename", "db.t", "old.t")
	// Like a REST catalog or Glue, the catalog now cannot tell who else is in the directory.
	renamed := c.json("drop", "old.t")["metadata_file"].(string)
	marker := filepath.Join(strings.TrimPrefix(renamed, "file://"), "..", "..", "_nilas-renamed")
	// Other engines do not see the marker.
	require.NoError(t, os.Rename(marker, marker+".away"))
	c.ok("ingest", "db.t", c.file("b.csv", "id\n2\n"))
	require.NoError(t, os.Rename(marker+".away", marker))

	const shared = "another table shares its location"
	assert.Contains(t, c.fails(exitFailed, "orphans", "db.t", "--delete", "--older-than", "0s", "--unsafe-recent"), shared)
	erased := c.run("erase", "db.t", "--where", "id > 0", "--unsafe-recent")
	assert.NotZero(t, erased.code)
	assert.Contains(t, erased.stderr, shared)
	c.ok("drop", "db.t", "--purge")
	assert.FileExists(t, marker)
	c.ok("register", "old.t", renamed)
	c.ok("verify", "old.t", "--deep")
	assert.Equal(t, []string{"1"}, c.sortedRows("old.t"))
}
