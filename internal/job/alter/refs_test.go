package alter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/meta/metadata"
	"github.com/nilas-io/nilas/internal/schema"
)

func (f *fixture) rollback(id int64, dryRun bool) (Rolled, error) {
	r, err := Rollback(f.t.Context(), f.Table, id, budget.New(1<<26, 1, f.t.TempDir()), dryRun)
	if err == nil {
		f.Table = r.Table
	}
	return r, err
}

func (f *fixture) tag(r RefRequest) (RefResult, error) {
	r.Type = metadata.TagRef
	res, err := Ref(f.t.Context(), f.Table, r, budget.New(64<<20, 1, f.t.TempDir()))
	if err == nil {
		f.Table = res.Table
	}
	return res, err
}

func TestRollbackAndItsUndoing(t *testing.T) {
	f := newFixture(t, 2)
	gone := f.file(0)
	first := f.append(f.file(0), gone)
	second := f.commit(commit.Change{Operation: commit.Overwrite, Added: []schema.DataFile{f.file(0), f.file(0)}, RemovePaths: list(gone.Path)})
	f.update(metadata.SetRef{Name: metadata.MainBranch, Ref: metadata.Ref{SnapshotID: second, Type: metadata.BranchRef, MinSnapshotsToKeep: new(7), MaxSnapshotAgeMs: new(int64(1234))}})

	for _, dryRun := range []bool{true, false} {
		f.unchanged()
		r, err := f.rollback(first, dryRun)
		require.NoError(t, err)
		assert.Equal(t, Rolled{Table: r.Table, From: &second, Rows: -10, FilesAdded: 1, FilesRemoved: 2}, r)
	}
	assert.Equal(t, metadata.Ref{SnapshotID: first, Type: metadata.BranchRef, MaxSnapshotAgeMs: new(int64(1234)), MinSnapshotsToKeep: new(7)},
		f.Metadata.Refs()[metadata.MainBranch], "retention settings stay")

	before := f.MetadataFile
	_, err := f.rollback(first, false)
	require.NoError(t, err)
	assert.Equal(t, before, f.MetadataFile)

	r, err := f.rollback(second, false)
	require.NoError(t, err)
	assert.EqualValues(t, 10, r.Rows)
	assert.Equal(t, second, f.Metadata.CurrentSnapshot().SnapshotID)
}

func TestRollbackDiscardsNoCommitThatItHasNotSeen(t *testing.T) {
	f := newFixture(t, 2)
	first := f.append(f.file(0))
	f.append(f.file(0))
	stale := *f
	f.append(f.file(0))
	_, err := stale.rollback(first, false)
	require.ErrorIs(t, err, errs.ErrConflict)
	f.unchanged()
}

func TestRollbackLeavesButNeverEntersADamagedSnapshot(t *testing.T) {
	f := newFixture(t, 2)
	first := f.append(f.file(0))
	damaged := f.append(f.file(0))
	require.NoError(t, f.Store.Delete(t.Context(), f.Metadata.CurrentSnapshot().ManifestList))
	r, err := f.rollback(first, false)
	require.NoError(t, err)
	require.Error(t, r.Uncounted)
	assert.Equal(t, first, f.Metadata.CurrentSnapshot().SnapshotID)

	_, err = f.rollback(damaged, false)
	require.ErrorContains(t, err, f.Metadata.SnapshotByID(damaged).ManifestList)
	f.unchanged()
}

func TestRollbackStaysOnMain(t *testing.T) {
	f := newFixture(t, 2)
	f.append(f.file(0))
	_, err := f.rollback(42, false)
	require.ErrorIs(t, err, errs.ErrNotFound)

	staged := *f.Metadata.CurrentSnapshot()
	staged.ParentSnapshotID, staged.SnapshotID, staged.SequenceNumber = new(staged.SnapshotID), 42, staged.SequenceNumber+1
	f.update(metadata.AddSnapshot{Snapshot: &staged})
	_, err = f.rollback(42, false)
	require.ErrorContains(t, err, "never on its main branch")
}

func TestTags(t *testing.T) {
	f := newFixture(t, 2)
	_, err := f.tag(RefRequest{Name: "v1"})
	require.ErrorContains(t, err, "no snapshot to tag")
	first, second := f.append(f.file(0)), f.append(f.file(0))
	f.update(metadata.SetRef{Name: "audit", Ref: metadata.Ref{SnapshotID: first, Type: metadata.BranchRef}})

	for _, c := range []struct {
		request RefRequest
		names   *int64
		outcome string
	}{
		{RefRequest{Name: "v1", DryRun: true}, nil, ""},
		{RefRequest{Name: "v1", SnapshotID: new(int64(42))}, nil, "no snapshot 42"},
		{RefRequest{Name: "v1", SnapshotID: &first}, &first, ""},
		{RefRequest{Name: "v1", SnapshotID: &first}, &first, "already names"},
		{RefRequest{Name: "v1"}, &first, "remove it with TagOptions.Delete first"},
		{RefRequest{Name: "v1", Delete: true, DryRun: true}, &first, ""},
		{RefRequest{Name: "v1", Delete: true}, nil, ""},
		{RefRequest{Name: "v1", Delete: true}, nil, "there is no tag"},
		{RefRequest{Name: "v1"}, &second, ""},
		{RefRequest{Name: "main", Delete: true}, &second, "is a branch"},
		{RefRequest{Name: "audit", Delete: true}, &first, "is a branch"},
		{RefRequest{Name: " "}, nil, "needs a name"},
	} {
		res, err := f.tag(c.request)
		switch {
		case c.outcome == "":
			require.NoError(t, err)
			assert.Empty(t, res.NothingToDo)
		case err != nil:
			require.ErrorContains(t, err, c.outcome)
		default:
			assert.Contains(t, res.NothingToDo, c.outcome)
		}
		var names *int64
		if s := f.Metadata.SnapshotByName(c.request.Name); s != nil {
			names = &s.SnapshotID
		}
		assert.Equal(t, c.names, names, "%+v", c.request)
	}
}

func TestPublishTakesNoCommitThatItHasNotSeen(t *testing.T) {
	f := newFixture(t, 2)
	f.append(f.file(0))
	f.Table = f.OnBranch("audit")
	f.append(f.file(0))
	audited := f.Table
	f.append(f.file(0))
	f.Table = f.OnBranch(metadata.MainBranch)
	// A moved main makes Publish read the branch's snapshots again.
	f.append(f.file(0))
	_, err := Publish(t.Context(), audited, "audit", budget.New(1<<26, 1, t.TempDir()), false)
	require.ErrorIs(t, err, errs.ErrConflict)
	require.ErrorContains(t, err, "another writer has committed to it")
	f.unchanged()
}
