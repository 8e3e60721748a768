package scan_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/store"
)

// distant takes a second for each read, on the simulated clock of synctest.
type distant struct{ store.Store }

func (d distant) Get(ctx context.Context, path string, r store.Range) (*store.Object, error) {
	time.Sleep(time.Second)
	return d.Store.Get(ctx, path, r)
}

func TestRoundTripsForSmallRemoteFilesOverlap(t *testing.T) {
	const commits = 30
	f := newFixture(t, 2, "id long", "", nil)
	var want []row
	for i := range commits {
		want = append(want, row{long(i)})
		file := f.data(want[i])[0]
		content, err := store.ReadAll(t.Context(), f.files, file.Path)
		require.NoError(t, err)
		file.Path = "s3://bucket/" + string(rune('A'+i))
		require.NoError(t, store.WriteAll(t.Context(), f.files, file.Path, content))
		f.commit(file)
	}
	f.table.Store = distant{f.files}
	at, q := f.bind(scan.Version{}, "")
	spill := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		got, err := collect(at.Columns, scan.NewReader(at.Store, budget.New(256<<20, 2, spill)).All(t.Context(), at, q, nil))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		// The list, all manifests at once, and the files in waves of 1, 3, 9 and the rest.
		assert.LessOrEqual(t, time.Since(start), 6*time.Second)
	})
}
