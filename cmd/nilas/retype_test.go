package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/schema"
)

func TestRetypeConvertsWithoutLossOrNamesTheValue(t *testing.T) {
	for _, test := range []struct{ from, to, value, want, refusal string }{
		{"long", "double", "9007199254740992", "9007199254740992", ""},
		{"long", "double", "9007199254740993", "", "9007199254740993"},
		{"long", "decimal(12,2)", "-7", "-7.00", ""},
		{"long", "int", "3000000000", "", "3000000000"},
		{"long", "string", "-7", `"-7"`, ""},
		{"int", "boolean", "1", "true", ""},
		{"int", "boolean", "2", "", `"2"`},
		{"boolean", "int", "true", "1", ""},
		{"double", "long", "2.5", "", "2.5"},
		{"double", "long", "-0.0", "", "sign"},
		{"double", "float", "0.1", "", "0.1"},
		{"double", "decimal(9,2)", "19.99", "19.99", ""},
		{"decimal(9,2)", "double", "19.99", "19.99", ""},
		{"decimal(38,2)", "double", "12345678901234567.89", "", "12345678901234567.89"},
		{"decimal(9,2)", "decimal(9,1)", "0.25", "", "0.25"},
		{"string", "date", `"2026-01-02"`, `"2026-01-02"`, ""},
		{"string", "date", `"2026-02-30"`, "", "2026-02-30"},
		{"string", "date", `"01/02/2026"`, "", "two ways"},
		{"string", "date", `"2026-01-02 10:00"`, "", "time of day"},
		{"string", "long", `"007"`, "", "leading zeros"},
		{"string", "long", `""`, "", `""`},
		{"string", "long", `" 7"`, "", "spaces"},
		{"string", "long", `"1,234"`, "", "comma"},
		{"string", "double", `"1.50"`, "1.5", ""},
		{"string", "double", `"0.12345678901234567891"`, "", "digits"},
		{"string", "timestamp", `"2026-01-02T10:00:00+02:00"`, "", "offset"},
		{"uuid", "string", `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, ""},
		{"binary", "string", `"ff"`, "", "UTF-8"},
		{"timestamp", "date", `"2026-01-02T00:00:00"`, `"2026-01-02"`, ""},
		{"long", "timestamp", "1", "", "does not convert to timestamp"},
		{"list<string>", "list<long>", `["1", null]`, "[1,null]", ""},
		{"list<double>", "vector(2)", "[0.5, 1.5]", "[0.5,1.5]", ""},
		{"list<double>", "vector(2)", "[0.5]", "", "vector(2)"},
		{"map<string, long>", "map<string, string>", `{"k": 1}`, `{"k":"1"}`, ""},
		{"map<string, long>", "map<long, long>", `{"1": 1}`, "", "keys of a map"},
	} {
		t.Run(test.from+" to "+test.to+" "+test.value, func(t *testing.T) {
			c := newCLI(t)
			c.loadJSON("v "+test.from+", id long", fmt.Sprintf(`{"v": %s, "id": 1}`+"\n"+`{"id": 2}`, test.value))
			if test.refusal != "" {
				before := c.storedFiles()
				assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "v "+test.to), test.refusal)
				assert.Equal(t, before, c.storedFiles())
				return
			}
			c.ok("alter", "db.t", "--retype", "v "+test.to)
			assert.JSONEq(t, fmt.Sprintf(`{"v": %s, "id": 1}`, test.want), c.ok("scan", "db.t", "--where", "id = 1", "--output-format", "jsonl"))
			assert.Equal(t, []string{"2"}, c.sortedCSV("scan", "db.t", "--where", "v is null", "--select", "id"))
			assert.NotEmpty(t, c.json("alter", "db.t", "--retype", "v "+test.to)["nothing_to_do"])
		})
	}
}

func TestOneBadValueInALaterFileChangesNothingUnlessItsRowIsDeleted(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id long, day string not null", `{"id": 0, "day": "2026-01-01"}`, "--format-version", "3", "--set", "write.delete.mode=merge-on-read")
	c.stdin = "id,day\n1,soon\n2,2026-01-03\n"
	c.ok("ingest", "db.t", "-")
	before := c.storedFiles()
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "day date", "--dry-run"), `"soon"`)
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "day date"), `"soon"`)
	assert.Equal(t, before, c.storedFiles())

	c.ok("delete", "db.t", "--where", "day = 'soon'")
	before = c.storedFiles()
	assert.InDelta(t, 3, c.json("alter", "db.t", "--retype", "day date", "--dry-run")["files_added"], 0)
	assert.Equal(t, before, c.storedFiles())
	c.ok("alter", "db.t", "--retype", "day date")
	assert.Equal(t, []string{"0,2026-01-01,0,1", "2,2026-01-03,2,2"}, c.sortedCSV("scan", "db.t", "--select", "id,day,_row_id,_last_updated_sequence_number"))
	c.ok("verify", "db.t", "--deep")
}

func TestTheDefinitionFollowsARetypedColumn(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id string, n long, s struct<a string, b int>", `{"id": "10", "n": 1, "s": {"a": "5", "b": 6}}`+"\n"+`{"id": "9", "n": 2}`,
		"--key", "id", "--set", "write.parquet.bloom-filter-enabled.column.id=true", "--set", "nilas.sequence-field=n")
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "id double"), "cannot be part of a key")
	c.ok("alter", "db.t", "--rename-column", "id=k", "--retype", "k long", "--retype", "n decimal(9,1)", "--retype", "s.a int", "--add-column", "s.c int")
	assert.Contains(t, c.ok("inspect", "db.t"), "bloom-filter-enabled.column.k")
	c.stdin = "k,n\n9,2.5\n10,0.5\n"
	c.ok("upsert", "db.t", "-")
	c.ok("compact", "db.t", "--rewrite-all")
	assert.Equal(t, "k,n,s.a,s.b\n9,2.5,,\n10,1.0,5,6\n", c.ok("scan", "db.t", "--select", "k,n,s.a,s.b", "--output-format", "csv"))

	c.ok("alter", "db.t", "--sort-by", "", "--cluster-by", "k, n")
	c.ok("alter", "db.t", "--retype", "n double")
	assert.Contains(t, c.ok("inspect", "db.t"), "k, n")
}

func TestTwoSpellingsDoNotBecomeOneKey(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id string", `{"id": "1.0"}`+"\n"+`{"id": "1"}`, "--key", "id")
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "id long"), `"1.0"`)
}

func TestHistoryKeepsTheOldTypeAndIsNotMixedWithTheNew(t *testing.T) {
	c := newCLI(t)
	first := c.loadJSON("id long, n long", `{"id": 1, "n": 7}`)
	c.ok("tag", "db.t", "before")
	c.ok("branch", "db.t", "side")
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "n decimal(9,2)"), `branch "side"`)
	c.ok("branch", "db.t", "side", "--delete")
	second := c.json("alter", "db.t", "--retype", "n decimal(9,2)")["snapshot_id"].(string)
	c.ok("alter", "db.t", "--rename-column", "n=m")

	assert.Equal(t, []string{"1,7"}, c.sortedCSV("scan", "db.t", "--snapshot", first))
	assert.Equal(t, []string{"1,7"}, c.sortedCSV("scan", "db.t", "--ref", "before"))
	assert.Equal(t, []string{"1,7.00"}, c.sortedCSV("scan", "db.t"))
	assert.Contains(t, c.fails(1, "rollback", "db.t", "--snapshot", first), "converted to another type")
	assert.Contains(t, c.fails(1, "branch", "db.t", "side", "--snapshot", first), "converted to another type")
	assert.Contains(t, c.fails(1, "changes", "db.t", "--from-snapshot", first), "converted to another type")
	assert.Empty(t, c.sortedCSV("changes", "db.t", "--from-snapshot", first, "--select", "id"))
	assert.Empty(t, c.sortedCSV("changes", "db.t", "--from-snapshot", second))
}

func TestAPartitionColumnIsRetypedByTheStepsThatTheRefusalGives(t *testing.T) {
	c := newCLI(t)
	c.loadJSON("id long, day string", `{"id": 1, "day": "2026-01-02"}`, "--partition-by", "day")
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "day date"), "--partition-by")
	c.ok("alter", "db.t", "--partition-by", "")
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "day date"), "--rewrite-all")
	c.ok("compact", "db.t", "--rewrite-all")
	c.ok("alter", "db.t", "--retype", "day date", "--partition-by", "month(day)")
	c.ok("compact", "db.t", "--rewrite-all")
	assert.Equal(t, []string{"1,2026-01-02"}, c.sortedCSV("scan", "db.t", "--where", "day < '2026-02-01'"))
}

func TestRetypeWritesNoFileWhereItNeedNot(t *testing.T) {
	c := newCLI(t)
	c.ok("create", "db.t", "--schema", "a string, b int")
	assert.Nil(t, c.json("alter", "db.t", "--retype", "a date")["snapshot_id"])
	c.stdin = "a,b\n2026-01-02,1\n"
	c.ok("ingest", "db.t", "-")
	assert.Nil(t, c.json("alter", "db.t", "--retype", "b long")["snapshot_id"])
	assert.Equal(t, []string{"2026-01-02,1"}, c.sortedCSV("scan", "db.t", "--where", "a < '2027-01-01' and b < 3000000000"))

	c.stdin = "a,b\n2026-01-02,1.5\n"
	assert.Contains(t, c.fails(1, "ingest", "db.t", "-"), "alter --retype")
	assert.Contains(t, c.fails(1, "alter", "db.t", "--widen", "b double"), "alter --retype")
}

func TestEraseReachesTheFilesFromBeforeARetype(t *testing.T) {
	for _, where := range []string{"email = 'a@x'", "k = '1'"} {
		c := newCLI(t)
		first := c.loadJSON("id long, email string", `{"id": 1, "email": "a@x"}`+"\n"+`{"id": 2, "email": "b@x"}`, "--key", "id")
		c.ok("tag", "db.t", "before")
		c.ok("alter", "db.t", "--rename-column", "id=k", "--retype", "k string")
		assert.Contains(t, c.fails(1, "erase", "db.t", "--where", where), `tag "before"`)
		c.ok("tag", "db.t", "before", "--delete")
		c.ok("erase", "db.t", "--where", where)
		assert.Equal(t, []string{"2,b@x"}, c.sortedCSV("scan", "db.t"))
		assert.Contains(t, c.fails(1, "scan", "db.t", "--snapshot", first), "no snapshot")
	}
}

func TestAStreamIsReplayedAcrossARetype(t *testing.T) {
	c := newCLI(t)
	c.stdin = "seq,n\n1,10\n2,20\n"
	c.ok("ingest", "db.t", "-", "--offset-column", "seq")
	c.ok("alter", "db.t", "--retype", "n decimal(9,1)")
	c.stdin += "3,30.5\n"
	c.ok("ingest", "db.t", "-", "--offset-column", "seq")
	assert.Equal(t, []string{"1,10.0", "2,20.0", "3,30.5"}, c.sortedCSV("scan", "db.t"))
}

// missRetype retypes a table, and then brings the files of a snapshot from before that back, as another engine could.
func (c *cli) missRetype(snapshot, retyped string, flags ...string) {
	c.ok(append([]string{"alter", "db.t"}, flags...)...)
	c.ok("alter", "db.t", "--unset", "nilas.retyped-fields")
	c.ok("rollback", "db.t", "--snapshot", snapshot)
	c.ok("alter", "db.t", "--set", "nilas.retyped-fields="+retyped)
}

func TestAFileThatMissedARetypeKeepsItsValuesUntilItIsConverted(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		c := newCLI(t)
		c.loadJSON("id long, n string, s struct<a string>", `{"id": 1, "n": "10", "s": {"a": "5"}}`+"\n"+`{"id": 2, "n": "x"}`+"\n"+`{"id": 3}`,
			"--format-version", version, "--set", "write.delete.mode=merge-on-read")
		before := c.json("delete", "db.t", "--where", "id = 2")["snapshot_id"].(string)
		c.missRetype(before, `{"2":5,"4":6}`, "--retype", "n long", "--retype", "s.a int")
		c.stdin = "id,n\n4,40\n5,50\n"
		c.ok("ingest", "db.t", "-")
		c.ok("delete", "db.t", "--where", "id = 5")

		for _, args := range [][]string{
			{"scan", "db.t"}, {"compact", "db.t", "--rewrite-all"}, {"update", "db.t", "id=7", "--where", "id = 1"},
			{"delete", "db.t", "--where", "n is null"}, {"export", "db.t", t.TempDir()},
		} {
			assert.Contains(t, c.fails(1, args...), "repeating alter --retype", args)
		}
		damage := c.run("verify", "db.t")
		assert.Equal(t, 6, damage.code)
		assert.Contains(t, damage.stdout+damage.stderr, "repeating alter --retype")
		assert.Equal(t, []string{"1", "3", "4"}, c.sortedCSV("scan", "db.t", "--select", "id"))

		for _, flag := range []string{"--dry-run=true", "--dry-run=false"} {
			assert.Equal(t, []any{"convert 1 file that still had an earlier type"}, c.json("alter", "db.t", "--retype", "n long", flag)["changes"])
		}
		assert.Equal(t, []string{"1,10,5", "3,,", "4,40,"}, c.sortedCSV("scan", "db.t", "--select", "id,n,s.a"))
		assert.NotEmpty(t, c.json("alter", "db.t", "--retype", "n long")["nothing_to_do"])
		c.ok("verify", "db.t", "--deep")
	}
}

func TestAMissedValueThatDoesNotConvertIsReachedByConvertingBack(t *testing.T) {
	c := newCLI(t)
	first := c.loadJSON("id long, n string", `{"id": 1, "n": "ten"}`)
	c.ok("update", "db.t", "n='10'", "--where", "true")
	c.missRetype(first, `{"2":3}`, "--retype", "n long")
	assert.Contains(t, c.fails(1, "alter", "db.t", "--retype", "n long"), "convert the column back")
	c.ok("alter", "db.t", "--retype", "n string")
	assert.Equal(t, []string{"1,ten"}, c.sortedCSV("scan", "db.t"))
}

func TestEraseReachesAFileThatMissedARetype(t *testing.T) {
	c := newCLI(t)
	first := c.loadJSON("id long, n string", `{"id": 1, "n": "10"}`)
	c.missRetype(first, `{"2":3}`, "--retype", "n long")
	c.stdin = "id,n\n2,20\n"
	missed := c.json("ingest", "db.t", "-")["snapshot_id"].(string)
	c.ok("delete", "db.t", "--where", "id = 1")
	c.ok("erase", "db.t", "--where", "n = 10")
	assert.Contains(t, c.fails(1, "scan", "db.t", "--snapshot", missed), "no snapshot")
}

func TestOnlyATablesColumnIsSaidToBeRetyped(t *testing.T) {
	c := newCLI(t)
	c.file("d/k=NULL/a.csv", "id\n1\n")
	c.ok("create", "t", "--schema", "id long, k string")
	for _, args := range [][]string{{"scan", c.dir + "/d"}, {"ingest", "t", c.dir + "/d"}} {
		refusal := c.fails(1, args...)
		assert.Contains(t, refusal, "--null 'NULL'")
		assert.NotContains(t, refusal, "retype")
	}
}

func TestNoVerbPassesOverAnEqualityDeleteThatMissedARetype(t *testing.T) {
	c, ctx := newCLI(t), t.Context()
	c.loadJSON("id long, n string", `{"id": 1, "n": "10"}`+"\n"+`{"id": 2, "n": "20"}`+"\n"+`{"id": 3, "n": "30"}`)
	keys := c.dir + "/keys.parquet"
	c.ok("scan", "db.t", "--where", "id = 2", "-o", keys)
	c.ok("alter", "db.t", "--retype", "n long")
	retyped := c.json("update", "db.t", "id=4", "--where", "id = 3")["snapshot_id"].(string)

	cat, err := catalog.Open(ctx, catalog.Config{Warehouse: c.warehouse})
	require.NoError(t, err)
	defer func() { assert.NoError(t, cat.Close()) }()
	table, err := cat.Load(ctx, "db.t")
	require.NoError(t, err)
	info, err := os.Stat(keys)
	require.NoError(t, err)
	_, err = commit.Snapshot(ctx, table, commit.Change{Operation: commit.Overwrite, Added: []schema.DataFile{{
		Content: iceberg.EntryContentEqDeletes, Format: iceberg.ParquetFile, Path: keys, Size: info.Size(), Rows: 1, EqualityIDs: []int{2},
	}}})
	require.NoError(t, err)

	for _, args := range [][]string{
		{"scan", "db.t"}, {"scan", "db.t", "--count"}, {"compact", "db.t", "--rewrite-all"}, {"compact", "db.t", "--deletes-only"},
		{"update", "db.t", "id=7", "--where", "id = 1"}, {"export", "db.t", t.TempDir()}, {"changes", "db.t", "--from-snapshot", retyped},
	} {
		assert.Contains(t, c.fails(1, args...), "repeating alter --retype", args)
	}
	assert.Equal(t, 6, c.run("verify", "db.t").code)
	c.ok("alter", "db.t", "--retype", "n long")
	c.ok("verify", "db.t", "--deep")
	assert.Equal(t, []string{"1,10", "4,30"}, c.sortedCSV("scan", "db.t"))
	c.ok("compact", "db.t", "--rewrite-all")
	c.ok("erase", "db.t", "--where", "id = 4")
	assert.Equal(t, []string{"1,10"}, c.sortedCSV("scan", "db.t"))
}
