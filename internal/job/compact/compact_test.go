package compact_test

import (
	"context"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/job/compact"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/schema/rowtest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func TestEachPartitionIsMergedAndASecondRunFindsNothing(t *testing.T) {
	for version := 1; version <= 3; version++ {
		tb := newTable(t, "p", version, nil)
		tb.add(30, 10, 11, 2)
		tb.add(20, 1)
		require.Len(t, tb.compact(compact.Options{}).Commits, 1)
		require.ElementsMatch(t, []string{"10 20 30", "1 11", "2"}, tb.files())
		require.Equal(t, metadata.OpReplace, tb.Metadata.CurrentSnapshot().Summary.Operation)
		require.Empty(t, tb.compact(compact.Options{}).Commits)
	}
}

func TestASecondRunFindsNothingWhateverTheSizes(t *testing.T) {
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 0))
		tb := newTable(t, "", 2, nil)
		for range 2 + r.IntN(6) {
			keys := make([]int, 1+r.IntN(3000))
			for i := range keys {
				keys[i] = r.IntN(1 << 40)
			}
			tb.add(keys...)
		}
		o := compact.Options{FileSize: 4000 + r.Int64N(30_000)}
		tb.compact(o)
		require.Empty(t, tb.plan(o).Groups, "seed %d", seed)
	}
}

func TestOnlyCompactionsOwnRowCapBinds(t *testing.T) {
	tb := newTable(t, "", 2, iceberg.Properties{"write.target-row-num-per-file": "1", "nilas.compact.target-row-num-per-file": "3"})
	tb.add(7, 5, 3, 1)
	tb.add(2, 4, 6)
	tb.compact(compact.Options{})
	require.Equal(t, []string{"1 2 3", "4 5 6", "7"}, tb.files())
	require.Empty(t, tb.plan(compact.Options{}).Groups)
}

func TestOptionsSelectFilesAndNeverRows(t *testing.T) {
	tb := newTable(t, "p", 2, nil)
	tb.add(10, 30, 1)
	size := tb.add(20, 11)[0].Size
	require.Empty(t, tb.plan(compact.Options{MinAge: time.Hour}).Groups)
	limited := tb.plan(compact.Options{MaxBytes: 3 * size})
	require.Len(t, limited.Groups, 1)
	require.Equal(t, 2, limited.Deferred)
	require.Equal(t, 4, tb.plan(compact.Options{MaxBytes: size + size/2}).Deferred)
	tb.compact(compact.Options{Where: "k >= 20"})
	require.ElementsMatch(t, []string{"10 20 30", "1", "11"}, tb.files())
}

func TestDeletesAreAppliedAndRetired(t *testing.T) {
	tb := newTable(t, "", 2, nil)
	first := tb.add(1, 3, 5, 7)
	tb.deleteKey(3)
	tb.add(2, 3, 4)
	tb.deletePosition(first[0], 2)
	tb.compact(compact.Options{})
	require.Equal(t, []string{"1 2 3 4 7"}, tb.files())
	require.Equal(t, "0", tb.summary("total-delete-files"))
}

func TestASharedDeleteLeavesNothingForASecondRun(t *testing.T) {
	tb := newTable(t, "", 2, iceberg.Properties{"nilas.compact.target-row-num-per-file": "3"})
	first := tb.add(1, 2, 3)
	tb.add(4, 5, 6)
	tb.deleteKey(3)
	tb.deletePosition(first[0], 0)
	tb.deleteKey(4)
	tb.compact(compact.Options{})
	require.Empty(t, tb.plan(compact.Options{}).Groups)
}

func TestGroupsTooLargeForTheirShareRunAloneAfterwards(t *testing.T) {
	tb := newTable(t, "p", 2, iceberg.Properties{"write.parquet.dict-size-bytes": "1"})
	wider := iceberg.NewSchema(1, append(tb.Schema().Fields(), iceberg.NestedField{ID: 3, Name: "v", Type: iceberg.PrimitiveTypes.Binary})...)
	var err error
	tb.Table, err = commit.Metadata(t.Context(), tb.Table, func(*catalog.Table) ([]metadata.Update, error) {
		return []metadata.Update{metadata.AddSchema{Schema: wider}, metadata.SetCurrentSchema{ID: metadata.LastAdded}}, nil
	})
	require.NoError(t, err)
	tb.rest, tb.budget = rowtest.Row{make([]byte, 18<<20)}, budget.New(512<<20, 1, t.TempDir())
	tb.add(0, 1, 2, 3, 4)
	tb.add(10, 11, 12, 13, 14)
	require.Equal(t, 5, tb.compact(compact.Options{}).Restarts)
	require.ElementsMatch(t, []string{"0 10", "1 11", "2 12", "3 13", "4 14"}, tb.files())
}

func TestAFileWhoseRowsAreAllDeletedLeavesNoOutput(t *testing.T) {
	tb := newTable(t, "", 2, nil)
	tb.deletePosition(tb.add(1)[0], 0)
	tb.compact(compact.Options{})
	require.Equal(t, "0", tb.summary("total-data-files"))
}

func TestAnEqualityDeleteThatLandsMeanwhileStillApplies(t *testing.T) {
	tb := newTable(t, "", 2, iceberg.Properties{"commit.manifest.min-count-to-merge": "1"})
	tb.add(1, 3)
	tb.add(2)
	plan := tb.plan(compact.Options{})
	tb.deleteKey(2)
	tb.add(4)
	_, err := tb.run(t.Context(), plan, false)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"1 3", "4"}, tb.files())
	tb.compact(compact.Options{})
	require.Equal(t, []string{"1 3 4"}, tb.files())
}

func TestRowsKeepTheirLineage(t *testing.T) {
	tb := newTable(t, "", 3, nil)
	tb.add(1, 3)
	tb.add(2)
	tb.compact(compact.Options{})
	tb.add(0)
	want := append(tb.files("k", "_row_id", "_last_updated_sequence_number"), "")
	require.Equal(t, "1/0/1 2/2/2 3/1/1", want[0])
	tb.compact(compact.Options{})
	require.Equal(t, []string{want[1] + " " + want[0]}, tb.files("k", "_row_id", "_last_updated_sequence_number"))
}

func TestFilesOfAnOlderSpecStayInItUnlessAllIsRewritten(t *testing.T) {
	tb := newTable(t, "", 2, nil)
	tb.add(10, 1)
	tb.add(11)
	spec, err := schema.ParsePartitionBy("p", tb.Schema())
	require.NoError(t, err)
	tb.Table, err = commit.Metadata(t.Context(), tb.Table, func(*catalog.Table) ([]metadata.Update, error) {
		return []metadata.Update{metadata.AddSpec{Spec: spec}, metadata.SetDefaultSpec{ID: metadata.LastAdded}}, nil
	})
	require.NoError(t, err)
	tb.add(0)
	tb.compact(compact.Options{})
	require.ElementsMatch(t, []string{"1 10 11", "0"}, tb.files())
	tb.compact(compact.Options{RewriteAll: true})
	require.ElementsMatch(t, []string{"0 10", "1 11"}, tb.files())
}

func TestARemovedInputIsAConflictForItsGroupAlone(t *testing.T) {
	for _, partial := range []bool{false, true} {
		tb := newTable(t, "p", 2, nil)
		tb.add(0, 1)
		removed := tb.add(10, 11)[0]
		plan := tb.plan(compact.Options{})
		tb.commit(commit.Change{Operation: commit.Overwrite, Removed: []schema.DataFile{removed}})
		before := tb.stored()
		_, err := tb.run(t.Context(), plan, partial)
		require.ErrorIs(t, err, errs.ErrConflict)
		if partial {
			require.ErrorIs(t, err, errs.ErrPartlyDone)
			require.NotContains(t, err.Error(), "nothing was changed")
			require.ErrorContains(t, err, "; run it again")
			require.ElementsMatch(t, []string{"0", "1 11"}, tb.files())
		} else {
			require.ErrorContains(t, err, "nothing was changed")
			require.NotErrorIs(t, err, errs.ErrPartlyDone)
			require.Equal(t, before, tb.stored())
		}
	}
}

func TestAFaultAtAnyRequestLeavesTheTableAsItWas(t *testing.T) {
	for _, op := range []storetest.Op{storetest.OpGet, storetest.OpRead, storetest.OpCreate, storetest.OpWrite, storetest.OpCommit} {
		tb := newTable(t, "p", 2, nil)
		first := tb.add(0, 1, 20)
		tb.add(10, 11)
		tb.deletePosition(first[0], 1)
		plan, files, stored := tb.plan(compact.Options{}), tb.files(), tb.stored()
		for nth := 1; ; nth++ {
			tb.faults.Set(storetest.Fault{Op: op, Nth: nth})
			_, err := tb.run(t.Context(), plan, false)
			if tb.faults.Set(); err == nil {
				require.Greater(t, nth, 2)
				require.ElementsMatch(t, []string{"0 10", "1 11"}, tb.files())
				break
			}
			require.ErrorIs(t, err, storetest.ErrInjected)
			require.ErrorContains(t, err, tb.dir)
			require.Equal(t, files, tb.files())
			require.Equal(t, stored, tb.stored(), "%v %d", op, nth)
		}
	}
}

func TestCancellingLeavesTheTableAsItWas(t *testing.T) {
	tb := newTable(t, "p", 2, nil)
	tb.add(0, 1, 2)
	tb.add(10, 11, 12)
	plan, stored := tb.plan(compact.Options{}), tb.stored()
	for nth := 1; nth <= 4; nth++ {
		ctx, cancel := context.WithCancel(t.Context())
		tb.faults.Set(storetest.Fault{Op: storetest.OpCreate, Nth: nth, Err: context.Canceled, Do: cancel})
		_, err := tb.run(ctx, plan, false)
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, stored, tb.stored())
		cancel()
	}
}

func TestAMissingOrTruncatedInputIsNamed(t *testing.T) {
	tb := newTable(t, "", 2, nil)
	tb.add(1)
	path := tb.add(2)[0].Path
	local, _ := store.LocalPath(path)
	for _, damage := range []func() error{func() error { return os.Truncate(local, 100) }, func() error { return os.Remove(local) }} {
		require.NoError(t, damage())
		out, err := tb.run(t.Context(), tb.plan(compact.Options{}), false)
		require.ErrorContains(t, err, path)
		require.Empty(t, out.Commits)
	}
}
