package maintain_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/store"
)

// lengthen adds snapshots that take a given number of bytes each.
func (f *fixture) lengthen(name string, snapshots, bytes int, age string) {
	tb, err := f.Catalog.Load(f.t.Context(), name)
	require.NoError(f.t, err)
	_, err = commit.Metadata(f.t.Context(), tb, func(tb *catalog.Table) (updates []metadata.Update, _ error) {
		head := tb.Metadata.CurrentSnapshot()
		for range snapshots {
			s := *head
			s.SequenceNumber, s.SnapshotID, s.ParentSnapshotID = s.SequenceNumber+1, s.SequenceNumber+1, &head.SnapshotID
			s.Summary = metadata.NewSummary(metadata.OpAppend, map[string]string{"note": strings.Repeat("x", bytes)})
			head, updates = &s, append(updates, metadata.AddSnapshot{Snapshot: &s}, tb.Metadata.MoveMain(s.SnapshotID))
		}
		return append(updates, metadata.SetProperties{Updates: map[string]string{props.SnapshotAgeKey: age}}), nil
	})
	require.NoError(f.t, err)
}

func TestAPassSaysWhenHistorySlowsCommits(t *testing.T) {
	f := newFixture(t)
	var warnings []string
	f.Warn = func(message string) { warnings = append(warnings, message) }
	for name, age := range map[string]string{"db.kept": "432000000", "db.expired": "0"} {
		f.create(name, 1, 1)
		f.lengthen(name, 4999, 700, age)
	}
	got, err := f.run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "db.kept healthy, db.expired maintained", got)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "db.kept: History slows commits: the table keeps 5,000 snapshots")
	assert.Contains(t, warnings[0], "lower history.expire.max-snapshot-age-ms")
}

func TestAPassExpiresAHistoryThatIsTooFullForItsCompaction(t *testing.T) {
	f, dir := newFixture(t), t.TempDir()
	files := f.Catalog.Store()
	open := func(b *budget.Budget) {
		c, err := catalog.Open(t.Context(), catalog.Config{Warehouse: dir, Budget: b, NewStore: func(store.Config) store.Store { return files }})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, c.Close()) })
		f.Catalog = c
	}
	open(nil)
	f.create("db.t", 10, 1)
	f.lengthen("db.t", 7, 1e6, "0")
	open(budget.New(8<<20, 1, ""))
	_, err := f.run(t.Context())
	require.ErrorContains(t, err, "compact: cannot commit to db.t: its 8 snapshots are as many as the memory budget can hold")
	assert.Equal(t, 7, f.outcomes[0].SnapshotsExpired)
	got, err := f.run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "db.t maintained", got)
}
