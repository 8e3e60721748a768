package commit

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/schema"
)

// model gives a fixture's files rows: each data and delete file holds some ids. No id is ever added twice.
type model struct {
	*fixture
	random  *rand.Rand
	version int
	ids     map[string][]int // by path
	days    map[int]int32    // of the rows that should be in the table
	next    int
}

// visible is a data file as a reader finds it.
type visible struct {
	file    schema.DataFile
	rows    []int
	deletes []manifest.Entry
}

func (m *model) read() (all []visible) {
	tree, _ := m.manifests()
	index, entries := tree.NewDeleteIndex(), m.entries()
	for _, e := range entries {
		if e.File.Content != iceberg.EntryContentData {
			index.Add(e)
		}
	}
	for _, e := range entries {
		if e.File.Content == iceberg.EntryContentData {
			v := visible{e.File, slices.Clone(m.ids[e.File.Path]), index.For(e)}
			for _, d := range v.deletes {
				v.rows = slices.DeleteFunc(v.rows, func(id int) bool { return slices.Contains(m.ids[d.File.Path], id) })
			}
			all = append(all, v)
		}
	}
	return all
}

func (m *model) holding(f schema.DataFile, ids ...int) schema.DataFile {
	f.Path, f.Rows = fmt.Sprintf("f%03d", len(m.ids)), int64(len(ids))
	m.ids[f.Path] = ids
	return f
}

// plan returns a change to the current version, and what it does to the rows if it commits.
func (m *model) plan() (Change, func()) {
	day := 1 + m.random.Int32N(2)
	here := slices.DeleteFunc(m.read(), func(v visible) bool {
		return len(v.rows) == 0 || v.file.Partition.Key() != data("", day).Partition.Key()
	})
	m.random.Shuffle(len(here), func(i, j int) { here[i], here[j] = here[j], here[i] })
	kind := m.random.IntN(9)
	if len(here) == 0 || kind < 3 {
		ids := []int{m.next, m.next + 1, m.next + 2}
		m.next += len(ids)
		c := Change{Added: files{m.holding(data("", day), ids...)}}
		if m.random.IntN(5) == 0 {
			c.Operation = ReplacePartitions
		}
		return c, func() {
			maps.DeleteFunc(m.days, func(_ int, d int32) bool { return d == day && c.Operation == ReplacePartitions })
			for _, id := range ids {
				m.days[id] = day
			}
		}
	}
	victim, c := here[0], Change{Operation: Overwrite}
	switch {
	case kind < 6:
		c.Operation = Replace
		var rows []int
		for _, v := range here[:min(len(here), 3)] {
			c.Removed, rows = append(c.Removed, v.file), append(rows, v.rows...)
		}
		c.Added = files{m.holding(data("", day), rows...)}
		return c, func() {}
	case kind == 6:
		c.Removed, c.Added = files{victim.file}, files{m.holding(data("", day), victim.rows[1:]...)}
	case kind == 7:
		c.Added = files{m.holding(equality("", day), victim.rows[0])}
	case m.version == 2:
		c.Added = files{m.holding(positions("", victim.file), victim.rows[0])}
	default:
		ids := []int{victim.rows[0]}
		for _, d := range victim.deletes {
			if manifest.IsVector(&d.File) {
				c.Removed, ids = files{d.File}, append(ids, m.ids[d.File.Path]...)
			}
		}
		c.Added = files{m.holding(vector("", 4, victim.file), ids...)}
	}
	return c, func() { delete(m.days, victim.rows[0]) }
}

func TestStalePlansNeverLoseDoubleOrBringBackARow(t *testing.T) {
	t.Parallel()
	for seed := range 6 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{random: rand.New(rand.NewPCG(uint64(seed), 0)), version: 2 + seed%2, ids: map[string][]int{}, days: map[int]int32{}}
			m.fixture = newFixture(t, m.version, fmt.Sprint("commit.manifest.min-count-to-merge=", 1+2*seed))
			var pending []func()
			landed := 0
			for step := range 40 {
				planned := m.load()
				change, apply := m.plan()
				pending = append(pending, func() {
					if _, err := Snapshot(t.Context(), planned, change); !errors.Is(err, errs.ErrConflict) {
						require.NoError(t, err)
						apply()
						landed++
					}
				})
				if len(pending) > 3 {
					i := m.random.IntN(len(pending))
					pending[i]()
					pending = slices.Delete(pending, i, i+1)
				}
				if step%13 == 12 {
					_, err := RewriteManifests(t.Context(), planned, budget.New(8<<20, 1, t.TempDir()), false)
					require.NoError(t, err)
				}
				var rows []int
				for _, v := range m.read() {
					rows = append(rows, v.rows...)
				}
				require.ElementsMatch(t, slices.Collect(maps.Keys(m.days)), rows, "step %d", step)
			}
			require.Greater(t, landed, 15)
			m.assertTidy()
		})
	}
}
