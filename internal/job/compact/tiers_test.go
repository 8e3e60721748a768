package compact

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/data/merge"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// tieredChooser chooses among files as parseFiles makes them.
func tieredChooser(t *testing.T, target int64) *chooser {
	sc, err := schema.ParseSchema("constant long, k long")
	require.NoError(t, err)
	order, err := schema.ParseSortBy("constant, k", sc)
	require.NoError(t, err)
	return &chooser{
		limits: merge.NewLimits(props.Write{TargetFileSize: target, RowGroupSize: target}, 0), tiered: true,
		maxBytes: math.MaxInt64, maxRows: math.MaxInt64, schema: sc, order: order,
	}
}

func TestTheTieredPolicyWaitsForFilesOfLikeSize(t *testing.T) {
	times := func(n int, file string) string { return strings.Repeat(file+" ", n) }
	distinct := func(n int) (files string) {
		for i := range n {
			files += fmt.Sprintf("%c:1000:0-9 ", 'a'+i)
		}
		return files
	}
	for _, c := range []struct {
		name, files, want string
		quiet             bool
	}{
		{"seven alike", times(7, "a:10:0-9"), "", false},
		{"eight alike", times(8, "a:10:0-9"), "aaaaaaaa", false},
		{"a larger file is left out", "b:100:0-9 " + times(8, "a:10:0-9"), "aaaaaaaa", false},
		{"two tiers at once", times(7, "b:80:0-9") + times(8, "a:10:0-9"), "bbbbbbbaaaaaaaa", false},
		{"enough for a full file", "a:600:0-9 b:300:0-9 c:200:0-9", "abc", false},
		{"many deleted rows", "a:1000:0-9:30 b:10:0-9", "a", false},
		{"three full files that overlap", distinct(3), "", false},
		{"ten full files that overlap", distinct(10), "abcdefghij", false},
		{"full files beside a merge of small ones", "b:1000:0-9 c:1000:0-9 " + times(12, "a:100:0-9"), "aaaaaaaaaaaa", false},
		{"a quiet partition is finished", "b:100:0-9 c:80:0-9 a:10:0-9", "bca", true},
		{"but not for a crumb", "b:100:0-9 a:10:0-9", "", true},
	} {
		files, names := parseFiles(t, c.files)
		files[0].fresh = !c.quiet
		got := ""
		for _, g := range tieredChooser(t, 1000).choose(files) {
			for _, f := range g.files {
				got += names[f]
			}
		}
		assert.Equal(t, c.want, got, c.name)
	}
}

// simulate commits files of about 1,000 bytes, and compacts after every ten. It returns the bytes rewritten for each
// one ingested, and the most small files and the deepest overlap after a compaction.
func simulate(c *chooser, target int64, commits int, overlapping bool, spread float64) (amplification float64, small, depth int) {
	var (
		random              = rand.New(rand.NewPCG(uint64(target), uint64(commits)))
		files               []*file
		ingested, rewritten int64
		runs                int
	)
	add := func(bytes, lower, upper int64) {
		runs++
		at := func(offset int64) schema.Value {
			return schema.LongValue(nil, lower+int64(float64(upper-lower)*float64(offset)/float64(bytes)))
		}
		for offset := int64(0); offset < bytes; offset += target {
			f := &file{age: runs, fresh: true}
			f.Path, f.Size = fmt.Sprintf("/%036d-00000-%05d.parquet", runs, offset/target), min(target, bytes-offset)
			f.Rows, f.Columns = f.Size, []schema.ColumnStats{{}, {Lower: at(offset), Upper: at(offset + f.Size)}}
			files = append(files, f)
		}
	}
	for i := range int64(commits) {
		bytes := int64(1000 * math.Exp(spread*random.NormFloat64()))
		if ingested += bytes; overlapping {
			add(bytes, 0, 1<<40)
		} else {
			add(bytes, i<<20, (i+1)<<20)
		}
		if i%10 < 9 {
			continue
		}
		for _, g := range c.choose(files) {
			lower, upper := int64(math.MaxInt64), int64(0)
			for _, f := range g.files {
				lower, upper = min(lower, schema.AsLong(f.Columns[1].Lower)), max(upper, schema.AsLong(f.Columns[1].Upper))
			}
			files = slices.DeleteFunc(files, func(f *file) bool { return slices.Contains(g.files, f) })
			rewritten += g.Bytes
			add(g.Bytes, lower, upper)
		}
		n := 0
		for _, f := range files {
			if c.limits.Small(f.Rows, f.Size) {
				n++
			}
		}
		if small = max(small, n); i%100 == 99 {
			depth = max(depth, c.ranges(files).depth(files))
		}
	}
	return float64(rewritten) / float64(ingested), small, depth
}

func TestRowsAreNotRewrittenAgainAndAgain(t *testing.T) {
	for _, c := range []struct {
		commits int
		targets []int64
		spreads []float64
	}{
		{1000, []int64{30e3, 100e3, 300e3, 870e3, 1e9}, []float64{0, 0.1, 1}},
		{10000, []int64{1e6, 1e9}, []float64{0.1, 1}},
	} {
		for _, target := range c.targets {
			for _, spread := range c.spreads {
				for _, overlapping := range []bool{false, true} {
					amplification, small, depth := simulate(tieredChooser(t, target), target, c.commits, overlapping, spread)
					name := fmt.Sprintf("%d commits, target %d, spread %g, overlapping %t", c.commits, target, spread, overlapping)
					assert.LessOrEqual(t, amplification, 4.0, name)
					assert.LessOrEqual(t, small, 30, name)
					assert.LessOrEqual(t, depth, 40, name)
				}
			}
		}
	}
	eager := tieredChooser(t, 1e9)
	eager.tiered = false
	amplification, _, _ := simulate(eager, 1e9, 1000, true, 0)
	assert.Greater(t, amplification, 50.0, "without tiers")
}

func TestDepthCountsRuns(t *testing.T) {
	c := tieredChooser(t, 1000)
	for text, want := range map[string]int{
		"a:1:0-9":                            1,
		"a:1:0-5 b:1:5-9":                    1,
		"a:1:0-9 b:1:1-3 c:1:4-6":            2,
		"a:1:0-9 b:1:3-3 c:1:3-3":            3,
		"A1:1:0-9 A2:1:0-9 A3:1:0-9 b:1:2-3": 2,
	} {
		files, _ := parseFiles(t, text)
		layout := Batch(files).Layout(c.schema, c.order)
		assert.Equal(t, want, layout.Depth, text)
		assert.Equal(t, 1, layout.Key, text)
	}
}
