package rowdelete

import (
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func (f *fixture) upgrade(version int) *fixture {
	if version > 2 {
		f.table = must(commit.Metadata(f.Context(), f.table, func(*catalog.Table) ([]metadata.Update, error) {
			return []metadata.Update{metadata.UpgradeFormat{Version: version}}, nil
		}))
	}
	return f
}

func (f *fixture) set(key, value string) *fixture {
	f.table = must(commit.Metadata(f.Context(), f.table, func(*catalog.Table) ([]metadata.Update, error) {
		return []metadata.Update{metadata.SetProperties{Updates: iceberg.Properties{key: value}}}, nil
	}))
	return f
}

func (f *fixture) marking() *Job {
	j := f.job()
	j.MergeOnRead = true
	return j
}

func (f *fixture) keys(j *Job, ids ...int64) (Removal, error) {
	columns := must(lookup.KeyColumns(f.table.Schema(), []string{"id"}))
	b := array.NewRecordBuilder(memory.DefaultAllocator, must(schema.ToArrow(columns)))
	b.Field(0).(*array.Int64Builder).AppendValues(ids, nil)
	b.Field(0).AppendNull()
	chosen, err := j.Keys(f.Context(), columns, func(yield func(arrow.RecordBatch, error) bool) { yield(b.NewRecordBatch(), nil) })
	require.NoError(f, err)
	return j.Remove(f.Context(), chosen)
}

// beyond returns n ids that no fixture holds, and which are too many to list in a filter.
func beyond(n int) (ids []int64) {
	for i := range int64(n) {
		ids = append(ids, -1-i)
	}
	return ids
}

func TestPositionDeletesAreScopedToTheirDataFile(t *testing.T) {
	f := newFixture(t, 1, 2, 11, 12)
	data := f.fileOf(11)
	r := must(f.marking().Where(t.Context(), f.filter("id = 12")))
	require.Len(t, r.Added, 1)
	file := r.Added[0]
	path := file.Column(iceberg.PositionalDeleteSchema.Field(0).ID)
	assert.Equal(t, []string{data.Path, data.Path, data.Path}, []string{string(path.Lower), string(path.Upper), file.ReferencedFile})
	assert.Equal(t, data.Partition, file.Partition)
	assert.Contains(t, file.Path, "/tens=10/")
	assert.Equal(t, must(f.files.Stat(t.Context(), file.Path)).Size, file.Size)
}

func TestPositionDeleteFilesRollAtTheirTargetSize(t *testing.T) {
	f := newFixture(t, 1, 2, 3, 4, 5, 6, 7).set("write.delete.target-file-size-bytes", "16")
	for _, step := range []struct {
		ids, left []int64
		files     int
	}{{[]int64{1, 2, 3}, []int64{4, 5, 6, 7}, 2}, {[]int64{4, 6}, []int64{5, 7}, 3}} {
		j := f.marking()
		r := must(f.keys(j, step.ids...))
		assert.Len(t, r.Added, step.files)
		f.table = must(j.Commit(t.Context(), r)).Table
		assert.Equal(t, step.left, f.ids())
	}
}

func TestATableThatAsksForADeleteFileForEachPartitionGetsOneForEachDataFile(t *testing.T) {
	f := newFixture(t, 1, 2).set("write.delete.granularity", "partition")
	added := must(f.keys(f.marking(), 1)).Added
	require.Len(t, added, 1)
	assert.NotEmpty(t, added[0].ReferencedFile)
}

func TestVersionOneTakesNoDeleteFiles(t *testing.T) {
	_, err := deletes.NewWriter(deletes.WriterConfig{FormatVersion: 1})
	assert.ErrorContains(t, err, "AlterOptions.FormatVersion 2")
}

func TestKeysBeyondMemoryMatchAndPrune(t *testing.T) {
	for _, marks := range []bool{false, true} {
		f := newFixture(t, 0, 1, 3, 5, 11, 13, 21, 22)
		f.faults.Set(storetest.Fault{Op: storetest.OpGet, Path: "tens=20"})
		j := f.job()
		j.MergeOnRead, j.Budget = marks, budget.New(48<<20, 2, t.TempDir())
		r := must(f.keys(j, slices.Concat([]int64{3}, beyond(200_000), []int64{11, 13, 3})...))
		assert.Positive(t, j.Budget.Spilled())
		must(j.Commit(t.Context(), r))
		f.faults.Set()
		assert.Equal(t, []int64{0, 1, 5, 21, 22}, f.ids())
	}
}

func TestAFaultWhileMarkingLeavesNoTrace(t *testing.T) {
	for _, version := range []int{2, 3} {
		for _, op := range []storetest.Op{storetest.OpGet, storetest.OpCreate} {
			f := newFixture(t, 1, 2, 11, 12, 13, 21).upgrade(version)
			f.delete(f.marking(), "id = 13")
			before := f.files.Paths()
			for nth := 1; ; nth++ {
				f.faults.Set(storetest.Fault{Op: op, Nth: nth})
				j := f.marking()
				r, err := f.keys(j, 1, 11, 21)
				if err == nil {
					_, err = j.Commit(t.Context(), r)
				}
				if f.faults.Set(); err == nil {
					assert.Greater(t, nth, 3)
					assert.Equal(t, []int64{2, 12}, f.ids())
					break
				}
				require.ErrorIs(t, err, storetest.ErrInjected)
				require.Equal(t, before, f.files.Paths(), "after request %d failed", nth)
			}
		}
	}
}
