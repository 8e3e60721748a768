package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
)

func TestMergePlan(t *testing.T) {
	const mib = 1 << 20
	sized := func(names string, sizes ...int64) (files []File) {
		for i, size := range sizes {
			files = append(files, File{Path: names[i : i+1], Length: size * mib})
		}
		return files
	}
	tiny := func(old int) []File {
		return append([]File{{Path: "N", Length: 10 << 10}}, slices.Repeat([]File{{Path: "o", Length: 10 << 10}}, old)...)
	}
	for _, c := range []struct {
		files    []File
		minCount int
		want     string
	}{
		{sized("Nabcde", 1, 1, 3, 5, 2, 7), 100, "N a b cd e"},
		{sized("Nabcde", 1, 1, 3, 5, 2, 7), 3, "Nab cd e"},
		{sized("Nab", 3, 3, 3), 2, "N ab"},
		{tiny(98), 100, "N" + strings.Repeat(" o", 98)},
		{tiny(99), 100, "N" + strings.Repeat("o", 99)},
		{sized("Nxyz", 1, 9, 1, 1), 100, "N x yz"},
		{[]File{{Path: "N", SpecID: 1}, {Path: "p"}, {Path: "q", SpecID: 1}, {Path: "r"}}, 100, "N q pr"},
		{nil, 0, ""},
	} {
		var groups []string
		for _, group := range (&Merger{TargetSize: 8 * mib, MinCount: c.minCount}).Plan(c.files) {
			var names string
			for _, f := range group {
				names += f.Path
			}
			groups = append(groups, names)
		}
		assert.Equal(t, c.want, strings.Join(groups, " "))
	}
}

func TestMergedEntriesKeepTheirOwnNumbers(t *testing.T) {
	o := newOutput(t, 2, "int")
	earlier := o
	earlier.SnapshotID = 20
	b := entry(Existing, "B", 10, 1, nil)
	old, _ := listed(t, earlier, 2, write(t, earlier, entry(Added, "A", 20, Unassigned, nil), b, entry(Deleted, "C", 20, 1, nil)))

	f, err := o.NewFilter(Criteria{Paths: []string{"B"}})
	require.NoError(t, err)
	hits, err := f.Find(t.Context(), old, nil, nil)
	require.NoError(t, err)
	filtered, err := o.Apply(t.Context(), hits)
	require.NoError(t, err)
	inputs := append([]File{write(t, o, entry(Added, "D", 30, Unassigned, nil))}, filtered...)
	merger := Merger{TargetSize: 8 << 20, MinCount: 2}
	merged, err := merger.Merge(t.Context(), o, inputs)
	require.NoError(t, err)
	require.Len(t, merged, 1)
	assert.Equal(t, []Entry{entry(Added, "D", 30, Unassigned, nil), entry(Existing, "A", 20, 2, nil), entry(Deleted, "B", 30, 1, nil)}, read(t, o, merged[0]))
	assert.Equal(t, int64(2), merged[0].MinSequenceNumber, "the deleted entry does not count")

	again, err := merger.Merge(t.Context(), o, inputs)
	require.NoError(t, err)
	assert.Equal(t, merged, again, "a later attempt writes nothing")

	later := o
	later.SnapshotID = 40
	merged, _ = listed(t, o, 3, merged...)
	merged, err = merger.Merge(t.Context(), later, append([]File{write(t, later, entry(Added, "E", 40, Unassigned, nil))}, merged...))
	require.NoError(t, err)
	assert.Equal(t, []Entry{entry(Added, "E", 40, Unassigned, nil), entry(Existing, "D", 30, 3, nil), entry(Existing, "A", 20, 2, nil)}, read(t, o, merged[0]))
}

func TestClusteringGivesEachManifestItsOwnRange(t *testing.T) {
	const target = 100 << 10
	o, entries := newOutput(t, 2, "int"), manyEntries(3000)
	var inputs []File
	for chunk := range slices.Chunk(entries, 100) {
		inputs = append(inputs, write(t, o, chunk...))
	}
	inputs, _ = listed(t, o, 7, inputs...)
	plan, err := o.PlanClustering(t.Context(), inputs, target)
	require.NoError(t, err)
	outputs, err := o.Cluster(t.Context(), plan, budget.New(8<<20, 1, t.TempDir()))
	require.NoError(t, err)
	require.Greater(t, len(outputs), 2)

	paths := map[string]bool{}
	for i, f := range outputs {
		assert.InDelta(t, target, f.Length, target*0.35)
		assert.Len(t, content(t, o, f.Path), int(f.Length))
		if i > 0 {
			assert.LessOrEqual(t, (*outputs[i-1].Partitions[0].UpperBound)[0], (*f.Partitions[0].LowerBound)[0])
		}
		for _, e := range read(t, o, f) {
			paths[e.File.Path] = true
			require.Equal(t, fmt.Sprint(Existing, 30, 7, 20), fmt.Sprint(e.Status, e.SnapshotID, e.SequenceNumber, len(e.File.Columns)))
		}
	}
	assert.Len(t, paths, len(entries))

	plan, err = o.PlanClustering(t.Context(), outputs, target)
	require.NoError(t, err)
	assert.Zero(t, plan.Outputs, "a second run has nothing to do")

	unclustered, err := o.Write(t.Context(), 0, iceberg.ManifestContentData, target, each(entries))
	require.NoError(t, err)
	plan, err = o.PlanClustering(t.Context(), unclustered, target)
	require.NoError(t, err)
	assert.NotZero(t, plan.Outputs, "well-sized manifests that overlap are work too")
}
