package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"testing/fstest"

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

func TestLinksAndPipesAreWrittenThroughNotReplaced(t *testing.T) {
	dir := t.TempDir()
	target, link, pipe := Join(dir, "target"), Join(dir, "link"), Join(dir, "pipe")
	put(t, Local{}, target, "old")
	require.NoError(t, errors.Join(os.Chmod(target, 0o600), os.Symlink(target, link)))
	put(t, Local{}, link, "new")
	got, err := os.ReadFile(target)
	require.NoError(t, err)
	assert.Equal(t, "new", string(got))

	log, err := os.OpenFile(target, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer log.Close()
	put(t, Local{}, "/dev/fd/"+strconv.Itoa(int(log.Fd())), " and more")
	got, err = os.ReadFile(target)
	require.NoError(t, err)
	assert.Equal(t, "new and more", string(got))
	info, err := log.Stat()
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())

	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	var g errgroup.Group
	g.Go(func() error { return WriteAll(t.Context(), Local{}, pipe, []byte("rows")) })
	got, err = os.ReadFile(pipe)
	require.NoError(t, errors.Join(err, g.Wait()))
	assert.Equal(t, "rows", string(got))
}

func TestAPipeHasNoSizeWhateverWaitsInIt(t *testing.T) {
	files := fstest.MapFS{"pipe": {Data: []byte("rows"), Mode: fs.ModeNamedPipe}, "file": {Data: []byte("rows")}}
	for name, want := range map[string]int64{"pipe": 0, "file": 4} {
		info, err := files.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, want, localSize(info), name)
	}
}

func TestTidyRemovesOnlyNewEmptyDirectories(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(Join(root, "old"), 0o777))
	tidyFailed, tidyUsed := Tidy("file://"+Join(root, "old/ns/failed")), Tidy(Join(root, "new/used"))
	require.NoError(t, os.MkdirAll(Join(root, "old/ns/failed/data/k=1"), 0o777))
	put(t, Local{}, Join(root, "new/used/data/f"), "x")
	tidyFailed()
	tidyUsed()
	assert.Equal(t, []string{"new/", "old/"}, listed(t, Local{}, root, false))
	assert.Empty(t, listed(t, Local{}, Join(root, "old"), false))
	assert.Equal(t, []string{"new/used/data/f"}, listed(t, Local{}, root, true))
}
