package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/resttest"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
)

func TestOversizedMetadataNamesTheBudgetThatItNeeds(t *testing.T) {
	for _, c := range []struct {
		cfg   Config
		codec string
	}{{Config{Warehouse: t.TempDir()}, "none"}, {Config{Warehouse: t.TempDir()}, "gzip"}, {named(resttest.Start(t).URL), "none"}} {
		c.cfg.Budget = budget.New(2<<20, 1, "")
		small := open(t, c.cfg)
		first := commit(t, create(t, small, "t"), set(props.MetadataCodecKey, c.codec))
		commit(t, first, set("note", strings.Repeat("x", 5<<18)))
		_, err := first.Refresh(t.Context())
		require.NoError(t, err, "a running command can still settle its commit")
		_, err = small.Load(t.Context(), "t")
		require.ErrorIs(t, err, errs.ErrBudget)
		require.ErrorContains(t, err, "at least 6 times as large")

		c.cfg.Budget = budget.New(12<<20, 1, "")
		_, err = open(t, c.cfg).Load(t.Context(), "t")
		require.NoError(t, err)
	}
}

func TestACommitStopsShortOfWhatItsBudgetCanRead(t *testing.T) {
	for _, cfg := range []Config{{Warehouse: t.TempDir()}, named(resttest.Start(t).URL)} {
		cfg.Budget = budget.New(8<<20, 1, "")
		c := open(t, cfg)
		grow := func(table *Table) (*Table, error) {
			id := table.Metadata.LastSequenceNumber() + 1
			s := &metadata.Snapshot{SnapshotID: id, SequenceNumber: id, TimestampMs: table.Metadata.Now(), ManifestList: "list",
				Summary: metadata.NewSummary(metadata.OpAppend, map[string]string{"note": strings.Repeat("x", 1<<20)})}
			return table.Commit(t.Context(), []metadata.Update{metadata.AddSnapshot{Snapshot: s}, table.Metadata.MoveMain(id)})
		}
		table, err := grow(create(t, c, "t"))
		for err == nil {
			require.Less(t, table.Metadata.SnapshotCount(), 7)
			table, err = grow(table)
		}
		require.ErrorIs(t, err, errs.ErrBudget)
		require.ErrorContains(t, err, "its 6 snapshots")
		require.ErrorContains(t, err, "history.expire.max-snapshot-age-ms")

		table, err = c.Load(t.Context(), "t")
		require.NoError(t, err)
		table = commit(t, table, set(props.SnapshotAgeKey, "1"))
		_, err = grow(commit(t, table, []metadata.Update{metadata.RemoveSnapshots{IDs: []int64{1}}}))
		require.NoError(t, err)
	}
}
