package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// branched is a table db.t with the columns id and v.
type branched struct{ *cli }

func newBranched(t *testing.T, flags ...string) branched {
	c := branched{newCLI(t)}
	c.ok(append([]string{"create", "db.t", "--schema", "id long not null, v string"}, flags...)...)
	return c
}

// load runs ingest or upsert on rows with some ids.
func (c branched) load(verb string, ids []int, flags ...string) map[string]any {
	c.t.Helper()
	c.stdin = "id,v\n"
	for _, id := range ids {
		c.stdin += fmt.Sprintf("%d,x\n", id)
	}
	return c.json(append([]string{verb, "db.t", "-"}, flags...)...)
}

func (c branched) column(ref, name string) []string {
	c.t.Helper()
	return slices.Sorted(slices.Values(strings.Fields(c.ok("scan", "db.t", "--ref", ref, "--select", name, "--output-format", "csv"))[1:]))
}

func (c branched) ids(ref string) string {
	c.t.Helper()
	return strings.Join(c.column(ref, "id"), " ")
}

// standing returns the columns AHEAD and PUBLISH of a branch.
func (c branched) standing(branch string) string {
	c.t.Helper()
	for _, ref := range c.json("inspect", "db.t", "refs")["refs"].([]any) {
		if ref := ref.(map[string]any); ref["name"] == branch {
			return fmt.Sprint(ref["ahead"], " ", ref["publish"])
		}
	}
	return ""
}

func (c branched) cleanUp() {
	c.t.Helper()
	c.ok("expire", "db.t", "--older-than", "0s")
	c.ok("verify", "db.t", "--deep")
}

func TestWriteAuditPublish(t *testing.T) {
	c := newBranched(t)
	c.load("ingest", []int{1, 2})
	assert.Contains(t, c.ok("branch", "db.t", "audit"), `Created the branch "audit" of db.t`)
	assert.Contains(t, c.ok("branch", "db.t", "audit"), "Nothing to do")
	assert.Equal(t, "audit", c.load("ingest", []int{3, 4}, "--branch", "audit")["branch"])
	assert.Contains(t, c.ok("delete", "db.t", "--where", "id = 1", "--branch", "audit"), `on the branch "audit"`)
	c.ok("backfill", "db.t", "--from", c.file("w.csv", "id,w\n3,7\n"), "--on", "id", "--branch", "audit")
	c.ok("compact", "db.t", "--rewrite-all", "--branch", "audit")
	c.cleanUp()
	assert.Equal(t, "1 2", c.ids("main"))
	assert.Equal(t, "2 3 4", c.ids("audit"))
	assert.Equal(t, "3\n", c.ok("scan", "db.t", "--branch", "audit", "--count"))
	assert.Equal(t, "4 fast-forward", c.standing("audit"))

	assert.Contains(t, c.ok("publish", "db.t", "audit", "--dry-run"), "Would publish 4 snapshots")
	assert.Equal(t, "1 2", c.ids("main"))
	rep := c.json("publish", "db.t", "audit")
	assert.Subset(t, rep, map[string]any{"fast_forward": true, "rows_added": 1.0, "snapshot_id": nil})
	assert.Equal(t, "2 3 4", c.ids("main"))
	assert.Contains(t, c.column("main", "w"), "7")
	assert.Contains(t, c.ok("publish", "db.t", "audit"), "Nothing to do")

	c.ok("rollback", "db.t", "--snapshot", rep["previous_snapshot_id"].(string))
	assert.Equal(t, "1 2", c.ids("main"))
	assert.Contains(t, c.ok("branch", "db.t", "audit", "--delete"), "main lacks 4 snapshots")
	c.cleanUp()
	assert.Len(t, c.json("inspect", "db.t", "snapshots")["snapshots"], 1)
}

func TestATableCanStartOnABranch(t *testing.T) {
	created, loaded := newBranched(t), branched{newCLI(t)}
	created.ok("branch", "db.t", "audit")
	assert.Contains(t, created.ok("branch", "db.t", "audit"), "Nothing to do")
	assert.Empty(t, created.ids("audit"))
	for _, c := range []branched{created, loaded} {
		c.load("ingest", []int{1}, "--branch", "audit", "--idempotency-key", "k")
		assert.Empty(t, c.ids("main"))
	}
	created.load("ingest", []int{2}, "--idempotency-key", "other")
	for c, want := range map[branched]string{created: "1 2", loaded: "1"} {
		c.ok("publish", "db.t", "audit")
		assert.Contains(t, c.load("ingest", []int{1}, "--idempotency-key", "k"), "nothing_to_do")
		assert.Equal(t, want, c.ids("main"))
	}
}

func TestAppendsArePublishedOnAMainThatHasMovedAndExpired(t *testing.T) {
	c := newBranched(t, "--format-version", "3")
	stream := []string{"--offset-column", "id"}
	c.load("ingest", []int{1}, stream...)
	c.load("ingest", []int{1, 2}, append(stream, "--branch", "audit")...)
	c.load("ingest", []int{2, 3}, append(stream, "--branch", "audit", "--idempotency-key", "k")...)
	c.load("ingest", []int{7})
	c.load("ingest", []int{8})
	c.ok("compact", "db.t", "--rewrite-all")
	c.cleanUp()
	assert.Len(t, c.json("inspect", "db.t", "snapshots")["snapshots"], 3, "main keeps only its head")
	assert.Equal(t, "2 append", c.standing("audit"))
	before := c.column("main", "_row_id")

	rep := c.json("publish", "db.t", "audit")
	assert.Subset(t, rep, map[string]any{"fast_forward": false, "rows_added": 2.0, "files_added": 2.0})
	assert.Equal(t, "1 2 3 7 8", c.ids("main"))
	assert.Equal(t, "1 2 3 7 8", c.ids("audit"))
	assert.Subset(t, c.column("main", "_row_id"), before)
	assert.Len(t, slices.Compact(c.column("main", "_row_id")), 5)
	assert.Contains(t, c.ok("publish", "db.t", "audit"), "Nothing to do")
	assert.Contains(t, c.load("ingest", []int{9}, "--idempotency-key", "k"), "nothing_to_do")
	assert.EqualValues(t, 3, c.load("ingest", []int{1, 2, 3}, stream...)["rows_skipped"])

	// A rollback takes the offsets and the key back with the rows.
	c.ok("rollback", "db.t", "--snapshot", rep["previous_snapshot_id"].(string))
	assert.EqualValues(t, 2, c.load("ingest", []int{1, 2, 3}, append(stream, "--idempotency-key", "k")...)["rows_added"])
	c.ok("branch", "db.t", "audit", "--delete")
	assert.NotContains(t, c.ok("inspect", "db.t", "--json"), "@audit")
}

func TestPublishRefusesWhatWouldLoseOrDoubleRows(t *testing.T) {
	keyed := []string{"--key", "id"}
	for want, test := range map[string]struct {
		definition []string
		write      func(c branched, flags ...string)
	}{
		"did more than append": {nil, func(c branched, flags ...string) {
			c.ok(append([]string{"delete", "db.t", "--where", "id = 1"}, flags...)...)
		}},
		`idempotency key "k"`: {nil, func(c branched, flags ...string) {
			c.load("ingest", []int{5}, append(flags, "--idempotency-key", "k")...)
		}},
		"no longer at the offsets": {nil, func(c branched, flags ...string) {
			c.load("ingest", []int{5}, append(flags, "--offset-column", "id")...)
		}},
		"has the key": {keyed, func(c branched, flags ...string) { c.load("upsert", []int{5}, flags...) }},
		"would be doubled": {nil, func(c branched, flags ...string) {
			file := c.dir + "/adopted.parquet"
			if len(flags) > 0 {
				c.ok("scan", "db.t", "-o", file)
			}
			c.ok(append([]string{"add-files", "db.t", file}, flags...)...)
		}},
	} {
		c := newBranched(t, test.definition...)
		c.load("ingest", []int{1, 2}, "--overwrite")
		test.write(c, "--branch", "audit")
		test.write(c)
		before := c.ids("main")
		assert.Contains(t, c.fails(exitConflict, "publish", "db.t", "audit"), want)
		assert.Equal(t, before, c.ids("main"))
	}
}

// Main would claim the offsets in between, and skip their records when they come.
func TestABranchIsNotPublishedOnAMainWhoseOffsetsWereMovedBack(t *testing.T) {
	c, stream := newBranched(t), []string{"--offset-column", "id"}
	c.load("ingest", []int{1, 2}, stream...)
	c.load("ingest", []int{3}, append(stream, "--branch", "audit")...)
	c.load("ingest", []int{8})
	c.ok("alter", "db.t", "--set", `nilas.checkpoint={"version":1,"snapshot":"`+c.json("inspect", "db.t")["snapshot_id"].(string)+
		`","streams":[{"column":"id","highest":{"":1}}]}`)
	assert.Contains(t, c.fails(exitConflict, "publish", "db.t", "audit"), "no longer at the offsets")
}

func TestPublishCarriesTheFingerprintsOfAStream(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "t", "--schema", "p long, o long, v string")
	c.ok(c.streaming(topic("a", 0, 2), "--branch", "audit")...)
	c.ok(c.piping("v\nother\n", "ingest", "t", "-")...)
	c.ok("publish", "t", "audit")
	assert.Contains(t, c.fails(exitFailed, c.streaming(topic("b", 2, 3))...), "offset 2 of p 0 is not the one")
}

func TestAKeyThatCameAfterTheBranchIsChecked(t *testing.T) {
	c := newBranched(t)
	c.load("ingest", []int{1})
	c.load("ingest", []int{1}, "--branch", "audit")
	c.ok("alter", "db.t", "--key", "id")
	assert.Contains(t, c.fails(exitConflict, "publish", "db.t", "audit"), "has the key")
}

func TestCommitsThatTwoBranchesShareArePublishedOnce(t *testing.T) {
	// The first expiry takes the history of main, and the second only the old head of the published branch.
	for _, retained := range []string{"1", "10"} {
		c := newBranched(t)
		c.load("ingest", []int{1})
		shared := c.load("ingest", []int{2}, "--branch", "a")["snapshot_id"].(string)
		c.ok("branch", "db.t", "b", "--snapshot", shared)
		first := c.load("ingest", []int{3}, "--branch", "a")["snapshot_id"].(string)
		c.load("ingest", []int{4}, "--branch", "b")
		c.load("ingest", []int{5})
		c.ok("publish", "db.t", "a")
		retry := fmt.Sprintf("retry-%s-after-%s", first, shared)
		for _, branch := range []string{"a", "main"} {
			assert.Contains(t, c.load("ingest", []int{3}, "--branch", branch, "--idempotency-key", retry), "nothing_to_do")
		}
		c.ok("compact", "db.t", "--rewrite-all")
		c.ok("expire", "db.t", "--older-than", "0s", "--retain-last", retained)
		c.ok("publish", "db.t", "b")
		assert.Equal(t, "1 2 3 4 5", c.ids("main"))
	}
}

// Java's incremental expiry deletes the files of a snapshot off main unless one on main names it as its source.
func TestMainNamesEverySnapshotWhoseFilesItTakes(t *testing.T) {
	c := newBranched(t)
	stream := []string{"--offset-column", "id"}
	c.load("ingest", []int{1}, stream...)
	var sources []any
	for id := 2; id <= 4; id++ {
		sources = append(sources, c.load("ingest", []int{id}, append(stream, "--branch", "audit")...)["snapshot_id"])
	}
	moved := c.load("ingest", []int{8})["snapshot_id"].(string)
	c.load("ingest", []int{9})
	// publish returns the ids of the last three snapshots.
	publish := func(rows int) (ids []string) {
		assert.EqualValues(t, rows, c.json("publish", "db.t", "audit", "--dry-run")["rows_added"])
		assert.EqualValues(t, rows, c.json("publish", "db.t", "audit")["rows_added"])
		snapshots := c.json("inspect", "db.t", "snapshots")["snapshots"].([]any)
		for i, s := range snapshots[len(snapshots)-len(sources):] {
			s := s.(map[string]any)
			assert.Equal(t, sources[i], s["summary"].(map[string]any)["source-snapshot-id"])
			ids = append(ids, s["snapshot_id"].(string))
		}
		return ids
	}
	ids := publish(3)

	// Each of the new snapshots has the offsets of its own rows.
	c.ok("rollback", "db.t", "--snapshot", ids[0])
	assert.EqualValues(t, 2, c.load("ingest", []int{1, 2, 3, 4}, append(stream, "--dry-run")...)["rows_added"])

	// Files that are published a second time still name the snapshot that wrote them.
	c.ok("rollback", "db.t", "--snapshot", moved)
	c.load("ingest", []int{7})
	publish(4)
	c.cleanUp()
	assert.Equal(t, "1 2 3 4 7 8 9", c.ids("main"))
}

func TestMaintainWaitsForABranchThatIsAhead(t *testing.T) {
	c := newBranched(t)
	for id := range 12 {
		c.load("ingest", []int{id})
	}
	c.load("ingest", []int{20}, "--branch", "audit")
	const waits = `compaction waits for the branch "audit"`
	assert.Contains(t, c.ok("maintain", "db.t"), waits)
	assert.Contains(t, c.ok("inspect", "db.t"), `wait for the branch "audit"`)
	c.ok("alter", "db.t", "--set", "history.expire.max-snapshot-age-ms=0")
	assert.Regexp(t, "expired.*"+waits, c.ok("maintain", "db.t"))
	assert.Equal(t, true, c.json("publish", "db.t", "audit")["fast_forward"])
	assert.NotContains(t, c.ok("maintain", "db.t"), waits)
	assert.EqualValues(t, 1, c.json("inspect", "db.t")["data_files"])
}

func TestTasksCommitToTheBranchThatWasPlannedOn(t *testing.T) {
	c := newBranched(t)
	c.load("ingest", []int{1})
	c.load("ingest", []int{2}, "--branch", "audit")
	head := c.json("inspect", "db.t")["snapshot_id"]
	plan := c.file("plan.jsonl", "")
	c.ok("compact", "db.t", "--branch", "audit", "--rewrite-all", "--write-plan", plan)
	tasks, err := os.ReadFile(plan)
	require.NoError(t, err)
	c.stdin = string(tasks)
	c.stdin = c.ok("task", "run")
	assert.Equal(t, "audit", c.json("task", "commit", "db.t")["branch"])
	assert.Equal(t, head, c.json("inspect", "db.t")["snapshot_id"])
	assert.EqualValues(t, 1, c.json("inspect", "db.t", "--branch", "audit")["data_files"])

	c.ok("rollback", "db.t", "--branch", "audit", "--snapshot", head.(string))
	assert.Equal(t, "0 nothing", c.standing("audit"))
}

func TestMistakesWithBranches(t *testing.T) {
	c := newBranched(t)
	c.load("ingest", []int{1})
	c.ok("tag", "db.t", "v1")
	c.load("ingest", []int{2}, "--branch", "audit")
	for command, want := range map[string]string{
		"ingest db.t - --branch v1":               "has a tag named v1",
		"delete db.t --where id=1 --branch v1":    "is a tag",
		"compact db.t --branch audti":             `no branch "audti"`,
		"publish db.t audti":                      `no branch "audti"`,
		"publish db.t v1":                         "is a tag",
		"publish db.t main":                       "name another branch",
		"branch db.t v1 --delete":                 "is a tag",
		"branch db.t main --delete":               "neither created nor deleted",
		"branch db.t audit":                       "remove it with --delete first",
		"branch db.t other --snapshot 4711471147": "no snapshot",
	} {
		assert.Contains(t, c.fails(exitFailed, strings.Fields(command)...), want, command)
	}
}

func TestTheFirstKeyOfATableLeavesItsOtherBranchesWritable(t *testing.T) {
	for _, order := range [][2]string{{"main", "side"}, {"side", "main"}} {
		c := newBranched(t, "--set", "write.metadata.previous-versions-max=1")
		c.load("ingest", []int{1})
		c.load("ingest", []int{2}, "--branch", "side")
		c.ok("delete", "db.t", "--where", "id = 1", "--branch", "side")
		c.load("ingest", []int{3})
		c.load("ingest", []int{4})
		c.cleanUp()
		for _, branch := range order {
			c.load("ingest", []int{5}, "--branch", branch, "--idempotency-key", "k")
			c.load("ingest", []int{5}, "--branch", branch, "--idempotency-key", "k")
		}
		assert.Equal(t, "1 3 4 5", c.ids("main"))
		assert.Equal(t, "2 5", c.ids("side"))
	}
}
