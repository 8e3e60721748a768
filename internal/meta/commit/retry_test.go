package commit

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/manifest"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func TestARetryChecksOnlyTheSnapshotsThatAreNew(t *testing.T) {
	t.Parallel()
	for day, want := range map[int32]error{2: nil, 1: errs.ErrConflict} {
		f := newFixture(t, 2)
		f.append(data("old", 1))
		planned := f.load()
		early := f.append(data("a", 2)).Snapshot
		f.append(data("b", 2))
		change := Change{Operation: Overwrite, RemoveWhere: f.where("ts < '1970-01-02'")}
		f.store.before("/snap-", func() {
			f.append(data("c", day))
			f.store.Set(storetest.Fault{Op: storetest.OpGet, Path: early.ManifestList})
		})
		_, err := Snapshot(uncached(t.Context()), planned, change)
		require.ErrorIs(t, err, want)
	}
}

// uncached makes each read of a manifest reach the store, as it does for those of a large table.
func uncached(ctx context.Context) context.Context { return (*manifest.Cache)(nil).Context(ctx) }

func TestARetryWithOtherDeleteFilesReadsNoDataManifestAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	a := data("a", 1)
	f.append(a)
	_, manifests := f.manifests()
	attempts := 0
	f.store.before("/snap-", func() {
		f.append(data("b", 2))
		f.store.Set(storetest.Fault{Op: storetest.OpGet, Path: manifests[0].Path})
	})
	prepare := func(_ context.Context, _ *catalog.Table, c *Change) error {
		attempts++
		c.Added = files{vector(fmt.Sprint("v", attempts), 4, a)}
		return nil
	}
	_, err := Snapshot(uncached(t.Context()), f.load(), Change{Operation: Overwrite, Prepare: prepare})
	require.NoError(t, err)
	assert.Equal(t, 2, attempts)
}

func TestOvertakenWorkRestartsThreeTimes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2)
	old := f.load()
	f.append(data("a", 1))
	restartsAfter := func(version *catalog.Table, cause error) (n int) {
		var r Restarts
		for range 10 {
			err := r.Judge(t.Context(), version, cause)
			require.ErrorIs(t, err, cause)
			if errors.Is(err, catalog.ErrLost) {
				n++
			}
		}
		return n
	}
	for _, cause := range []error{errs.ErrNotFound, manifest.ErrMissing, manifest.ErrDamaged} {
		assert.Equal(t, 3, restartsAfter(old, cause), cause)
		assert.Zero(t, restartsAfter(f.load(), cause), "the latest version is damaged")
		assert.Zero(t, restartsAfter(old, errors.Join(cause, errs.ErrCommitUnknown)))
	}
	assert.Zero(t, restartsAfter(old, errs.ErrBudget))
}
