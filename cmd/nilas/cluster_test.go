package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const accounts = "https://accounts.example.com/customers/"

// payments loads rows into files of 100. Half of their amounts are below a thousandth of the largest, and their accounts
// share more than the 16 characters that bounds usually have.
func (c *cli) payments(seed uint64, rows int, flags ...string) {
	c.t.Helper()
	r, text := rand.New(rand.NewPCG(seed, 0)), []byte("amount,account\n")
	for range rows {
		text = fmt.Appendf(text, "%d,%s%06d\n", int64(math.Exp(7+14*r.Float64())), accounts, r.IntN(1+r.IntN(1e6)))
	}
	c.stdin = string(text)
	c.ok(append([]string{"ingest", "t", "-", "--max-rows-per-file", "100"}, flags...)...)
}

func (c *cli) dataFiles() (paths []string) {
	for _, f := range c.json("inspect", "t", "files")["files"].([]any) {
		if f := f.(map[string]any); f["content"] == "data" {
			paths = append(paths, f["path"].(string))
		}
	}
	return paths
}

func TestALookupByEitherClusterColumnOpensAQuarterOfTheFilesAtMost(t *testing.T) {
	c := newCLI(t)
	c.payments(1, 6400, "--cluster-by", "amount,account")
	rows := c.sortedRows("t")
	assert.Contains(t, c.ok("inspect", "t"), "are not clustered")
	assert.Subset(t, c.json("inspect", "t"), map[string]any{"cluster_by": "amount, account", "unclustered_files": 64.0})

	assert.EqualValues(t, 64, c.json("compact", "t")["files_added"])
	assert.Equal(t, rows, c.sortedRows("t"))
	h := c.json("inspect", "t")
	assert.Zero(t, h["unclustered_files"])
	assert.Regexp(t, `Clustered by +amount, account\n(?s:.*)Lookups +by account open up to 1\d files of a partition`, c.ok("inspect", "t"))
	most := h["lookup_files"].(map[string]any)
	for i := 0; i < len(rows); i += 400 {
		amount, account, _ := strings.Cut(rows[i], ",")
		for column, value := range map[string]string{"amount": amount, "account": "'" + account + "'"} {
			found := c.json("scan", "t", "--where", column+" = "+value, "-o", c.dir+"/found.csv")
			require.Positive(t, found["rows"])
			// A file this small takes one GET.
			require.LessOrEqual(t, found["io"].(map[string]any)["data_gets"], most[column])
			require.LessOrEqual(t, most[column], 16.0)
		}
	}
	assert.NotEmpty(t, c.json("compact", "t")["nothing_to_do"])
	assert.EqualValues(t, 64, c.json("compact", "t", "--rewrite-all")["files_added"])
	assert.LessOrEqual(t, c.json("inspect", "t")["lookup_files"].(map[string]any)["account"], 16.0)
}

func TestMaintainClustersNewFilesAndMergesRunsOnlyOnceTheyHaveGrown(t *testing.T) {
	c := newCLI(t)
	c.payments(0, 3200, "--cluster-by", "amount, account")
	c.ok("maintain", "t")
	settled, rewritten := c.dataFiles(), []int{}
	for seed := range uint64(8) {
		c.payments(1+seed, 200)
		before := c.dataFiles()
		c.ok("maintain", "t")
		after := c.dataFiles()
		assert.Subset(t, after, settled)
		gone := 0
		for _, path := range before {
			if !slices.Contains(after, path) {
				gone++
			}
		}
		rewritten = append(rewritten, gone)
		assert.Zero(t, c.json("inspect", "t")["unclustered_files"])
		c.ok("maintain", "t")
		assert.Equal(t, after, c.dataFiles(), "a second pass")
	}
	// New files go alone, until four or five runs of two, as their sizes fall, have outgrown the largest of them.
	assert.Contains(t, [][]int{{2, 2, 2, 8, 2, 2, 2, 8}, {2, 2, 2, 8, 2, 2, 2, 2}, {2, 2, 2, 2, 10, 2, 2, 2}}, rewritten)

	// A small file waits for others, as it does in any table. Compact does not wait, and merges all runs of similar size.
	c.payments(9, 10)
	c.ok("maintain", "t")
	assert.EqualValues(t, 1, c.json("inspect", "t")["unclustered_files"])
	c.payments(10, 800)
	assert.EqualValues(t, 57, c.json("compact", "t")["files_removed"])
	assert.NotEmpty(t, c.json("compact", "t")["nothing_to_do"])
}

func TestRunsThatDoNotOverlapAreNotMerged(t *testing.T) {
	c := newCLI(t)
	for i := range 6 {
		c.stdin = fmt.Sprintf("id,day\n%d,%d\n%d,%d\n", 2*i+1, i, 2*i, i)
		c.ok("ingest", "t", "-", "--cluster-by", "id, day", "--max-rows-per-file", "2")
		assert.EqualValues(t, 1, c.json("compact", "t")["files_removed"])
	}
}

func TestAPartitionThatIsTooLargeForOneTaskSettlesInSeveralRuns(t *testing.T) {
	c := newCLI(t)
	c.payments(1, 2000, "--cluster-by", "amount, account")
	size := fmt.Sprint(int64(c.json("inspect", "t")["data_bytes"].(float64) * 0.27))
	plan := c.dir + "/plan.jsonl"
	c.ok("compact", "t", "--task-size", size, "--write-plan", plan)
	tasks, err := os.ReadFile(plan)
	require.NoError(t, err)
	c.stdin = string(tasks)
	c.stdin = c.ok("task", "run")
	assert.EqualValues(t, 4, c.json("task", "commit", "t")["tasks_committed"])
	assert.Zero(t, c.json("inspect", "t")["unclustered_files"])
	assert.NotEmpty(t, c.json("compact", "t", "--task-size", size)["nothing_to_do"])
}

func TestOtherClusterColumnsMakeFilesUnclusteredButOtherNamesDoNot(t *testing.T) {
	c := newCLI(t)
	c.payments(1, 400, "--cluster-by", "amount, account")
	c.ok("compact", "t")
	assert.Equal(t, []any{"rename column amount to sum", "set the clustering to sum, account"},
		c.json("alter", "t", "--rename-column", "amount=sum")["changes"])
	c.ok("alter", "t", "--cluster-by", "account, sum", "--add-column", "note string")
	assert.NotEmpty(t, c.json("compact", "t")["nothing_to_do"])

	assert.Contains(t, c.fails(1, "alter", "t", "--drop-column", "sum"), "the table is clustered by it; change --cluster-by as well")
	c.ok("alter", "t", "--drop-column", "sum", "--cluster-by", "account, note")
	assert.EqualValues(t, 4, c.json("compact", "t")["files_removed"])
	assert.Equal(t, []any{"remove the clustering"}, c.json("alter", "t", "--cluster-by", "")["changes"])
	assert.Subset(t, c.json("inspect", "t"), map[string]any{"cluster_by": "", "unclustered_files": 0.0, "lookup_files": map[string]any{}})
}

func TestABackfillKeepsFilesClusteredUnlessItFillsAClusterColumn(t *testing.T) {
	c := newCLI(t)
	c.ok("ingest", "t", c.file("rows.csv", "id,a,b\n1,5,6\n2,7,8\n"), "--cluster-by", "a, b")
	c.ok("compact", "t")
	assert.EqualValues(t, 1, c.json("backfill", "t", "--from", c.file("new.csv", "id,note\n1,x\n"), "--on", "id")["files_added"])
	assert.Zero(t, c.json("inspect", "t")["unclustered_files"])
	c.ok("backfill", "t", "--from", c.file("fix.csv", "id,b\n1,9\n"), "--on", "id")
	assert.EqualValues(t, 1, c.json("inspect", "t")["unclustered_files"])
}

func TestATableIsSortedOrClustered(t *testing.T) {
	c := newCLI(t)
	create := func(table string, flags ...string) []string {
		return append([]string{"create", table, "--schema", "id long, a int, b string, tags list<int>"}, flags...)
	}
	for want, flags := range map[string][]string{
		"give --sort-by or --cluster-by":  {"--sort-by", "id", "--cluster-by", "a, b"},
		"cannot be both sorted":           {"--sort-by", "id", "--set", "nilas.cluster-by=a, b"},
		"give one of them":                {"--cluster-by", "a", "--set", "nilas.cluster-by=b"},
		`there is no column "c"`:          {"--cluster-by", "a, c"},
		"a is listed twice":               {"--cluster-by", "a, a"},
		"by columns, not transforms":      {"--cluster-by", "bucket(2, a)"},
		"is not a single primitive value": {"--cluster-by", "tags"},
		`"," or the end`:                  {"--cluster-by", "a desc"},
		"did you mean nilas.cluster-by?":  {"--set", "nilas.cluster_by=a"},
	} {
		assert.Contains(t, c.fails(1, create("t", flags...)...), want)
	}

	// A key is not the default order of a clustered table.
	clustered := map[string]any{"key": "id", "sort_by": "", "cluster_by": "a, b"}
	assert.Subset(t, c.json(create("t", "--key", "id", "--cluster-by", "a,b")...)["definition"], clustered)
	assert.Subset(t, c.json("create", "like", "--like", "t")["definition"], clustered)
	assert.Subset(t, c.json("create", "sorted", "--like", "t", "--sort-by", "a")["definition"], map[string]any{"sort_by": "a", "cluster_by": ""})
	c.ok(create("later", "--set", "nilas.cluster-by=a,b")...)
	c.ok("alter", "later", "--key", "id")
	assert.Subset(t, c.json("inspect", "later")["definition"], clustered)

	c.ok(create("t", "--cluster-by", "A , b")...)
	assert.Contains(t, c.fails(1, create("t", "--cluster-by", "b")...), "--cluster-by 'b' disagrees with table default.t, which has 'a, b'")
	assert.Contains(t, c.fails(1, "alter", "t", "--sort-by", "id"), "with --cluster-by '' in the same command")
	assert.Contains(t, c.fails(1, "alter", "sorted", "--cluster-by", "a, b"), "with --sort-by '' in the same command")
	assert.Contains(t, c.fails(1, "alter", "sorted", "--set", "nilas.cluster-by=a"), "with --sort-by '' in the same command")
	assert.Contains(t, c.fails(1, "alter", "t", "--set", "nilas.cluster-by=c"), `there is no column "c"`)
	c.ok("alter", "sorted", "--cluster-by", "a, b", "--sort-by", "")
	c.ok("alter", "t", "--cluster-by", "", "--sort-by", "id")
}
