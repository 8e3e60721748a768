package store

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/errs"
)

func TestEverySpellingOfALocalPath(t *testing.T) {
	for path, want := range map[string]string{
		"/a/b": "/a/b", "a/b": "a/b", "12:30.csv": "12:30.csv", "k=v:/f": "k=v:/f", "file:/a/b": "/a/b", "file:///a/b": "/a/b",
		"FILE:///a": "/a", "file://localhost/a": "/a", "file:///a%20b": "/a%20b",
	} {
		got, ok := LocalPath(path)
		assert.True(t, ok, path)
		assert.Equal(t, want, got)
	}
	for _, path := range []string{"s3://b/k", "file://host/a", "file://localhost2/a", "hdfs:/a"} {
		_, ok := LocalPath(path)
		assert.False(t, ok, path)
	}
}

func TestOtherStorageIsRefusedByName(t *testing.T) {
	s := New(Config{})
	_, err := s.Get(t.Context(), "gs://bucket/key", Range{})
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "gs storage")
	_, err = s.Create(t.Context(), "file://host/key")
	require.ErrorIs(t, err, errs.ErrInvalidInput)
}

func TestLocalUseIgnoresS3Settings(t *testing.T) {
	s, path := New(Config{Props: map[string]string{"s3.connect-timeout": "soon"}}), Join(t.TempDir(), "f")
	put(t, s, path, "x")
	require.NoError(t, s.Delete(t.Context(), path))
}

func TestListingFollowsLinksButNotLoops(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	put(t, Local{}, Join(elsewhere, "f"), "x")
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(dir, "linked")))
	require.NoError(t, os.Symlink(dir, filepath.Join(elsewhere, "loop")))
	require.NoError(t, os.Symlink("nowhere", filepath.Join(dir, "dangling")))
	assert.Equal(t, []string{"dangling", "linked/f"}, listed(t, Local{}, dir, true))
}

func TestAbortsDoNotDisturbWritersInTheSameNewDirectory(t *testing.T) {
	root := t.TempDir()
	for round := range 20 {
		dir := Join(root, strconv.Itoa(round), "a/b")
		var g errgroup.Group
		for range 3 {
			g.Go(func() error {
				w, err := Local{}.Create(t.Context(), Join(dir, "aborted"))
				if err == nil {
					w.Abort()
				}
				return err
			})
		}
		g.Go(func() error { return WriteAll(t.Context(), Local{}, Join(dir, "kept"), nil) })
		require.NoError(t, g.Wait())
		assert.Equal(t, []string{"kept"}, listed(t, Local{}, dir, true))
	}
}

func TestALargeFileSurvivesEarlyWriteBack(t *testing.T) {
	path, data := Join(t.TempDir(), "f"), randomBytes(writeBackStep+1)
	require.NoError(t, WriteAll(t.Context(), Local{}, path, data))
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, data, got)
}
