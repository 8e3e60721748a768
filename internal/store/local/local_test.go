package local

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

	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func TestEverySpellingOfALocalPath(t *testing.T) {
	for path, want := range map[string]string{
		"/a/b": "/a/b", "a/b": "a/b", "12:30.csv": "12:30.csv", "k=v:/f": "k=v:/f", "file:/a/b": "/a/b", "file:///a/b": "/a/b",
		"FILE:///a": "/a", "file://localhost/a": "/a", "file:///a%20b": "/a%20b",
	} {
		got, ok := store.LocalPath(path)
		assert.True(t, ok, path)
		assert.Equal(t, want, got)
	}
	for _, path := range []string{"s3://b/k", "file://host/a", "file://localhost2/a", "hdfs:/a"} {
		_, ok := store.LocalPath(path)
		assert.False(t, ok, path)
	}
}

func TestListingFollowsLinksButNotLoops(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	storetest.Put(t, Store{}, store.Join(elsewhere, "f"), "x")
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(dir, "linked")))
	require.NoError(t, os.Symlink(dir, filepath.Join(elsewhere, "loop")))
	require.NoError(t, os.Symlink("nowhere", filepath.Join(dir, "dangling")))
	assert.Equal(t, []string{"dangling", "linked/f"}, storetest.Listed(t, Store{}, dir, true))
}

func TestAbortsDoNotDisturbWritersInTheSameNewDirectory(t *testing.T) {
	root := t.TempDir()
	for round := range 20 {
		dir := store.Join(root, strconv.Itoa(round), "a/b")
		var g errgroup.Group
		for range 3 {
			g.Go(func() error {
				w, err := Store{}.Create(t.Context(), store.Join(dir, "aborted"))
				if err == nil {
					w.Abort()
				}
				return err
			})
		}
		g.Go(func() error { return store.WriteAll(t.Context(), Store{}, store.Join(dir, "kept"), nil) })
		require.NoError(t, g.Wait())
		assert.Equal(t, []string{"kept"}, storetest.Listed(t, Store{}, dir, true))
	}
}

func TestALargeFileSurvivesEarlyWriteBack(t *testing.T) {
	path, data := store.Join(t.TempDir(), "f"), storetest.RandomBytes(writeBackStep+1)
	require.NoError(t, store.WriteAll(t.Context(), Store{}, path, data))
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, data, got)
}

func TestLinksAndPipesAreWrittenThroughNotReplaced(t *testing.T) {
	dir := t.TempDir()
	target, link, pipe := store.Join(dir, "target"), store.Join(dir, "link"), store.Join(dir, "pipe")
	storetest.Put(t, Store{}, target, "old")
	require.NoError(t, errors.Join(os.Chmod(target, 0o600), os.Symlink(target, link)))
	storetest.Put(t, Store{}, link, "new")
	got, err := os.ReadFile(target)
	require.NoError(t, err)
	assert.Equal(t, "new", string(got))

	log, err := os.OpenFile(target, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer log.Close()
	storetest.Put(t, Store{}, "/dev/fd/"+strconv.Itoa(int(log.Fd())), " and more")
	got, err = os.ReadFile(target)
	require.NoError(t, err)
	assert.Equal(t, "new and more", string(got))
	info, err := log.Stat()
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())

	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	var g errgroup.Group
	g.Go(func() error { return store.WriteAll(t.Context(), Store{}, pipe, []byte("rows")) })
	got, err = os.ReadFile(pipe)
	require.NoError(t, errors.Join(err, g.Wait()))
	assert.Equal(t, "rows", string(got))
}

func TestAPipeHasNoSizeWhateverWaitsInIt(t *testing.T) {
	files := fstest.MapFS{"pipe": {Data: []byte("rows"), Mode: fs.ModeNamedPipe}, "file": {Data: []byte("rows")}}
	for name, want := range map[string]int64{"pipe": 0, "file": 4} {
		info, err := files.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, want, sizeOf(info), name)
	}
}

func TestTidyRemovesOnlyNewEmptyDirectories(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(store.Join(root, "old"), 0o777))
	tidyFailed, tidyUsed := Tidy("file://"+store.Join(root, "old/ns/failed")), Tidy(store.Join(root, "new/used"))
	require.NoError(t, os.MkdirAll(store.Join(root, "old/ns/failed/data/k=1"), 0o777))
	storetest.Put(t, Store{}, store.Join(root, "new/used/data/f"), "x")
	tidyFailed()
	tidyUsed()
	assert.Equal(t, []string{"new/", "old/"}, storetest.Listed(t, Store{}, root, false))
	assert.Empty(t, storetest.Listed(t, Store{}, store.Join(root, "old"), false))
	assert.Equal(t, []string{"new/used/data/f"}, storetest.Listed(t, Store{}, root, true))
}

const mib = 1 << 20

func TestALocalCopyIsNeitherReadNorWritten(t *testing.T) {
	s, dir, data := store.Counting(Store{}), t.TempDir(), storetest.RandomBytes(9*mib)
	source, parts := store.Join(dir, "source"), []store.Part{storetest.Literal("new"), {Offset: 1, Length: 9*mib - 1}}
	storetest.Put(t, s, source, string(data))
	assert.Equal(t, store.Counts{Puts: 1, BytesWritten: 3, BytesCopied: 9*mib - 1}, storetest.Composed(t, s, source, data, parts...))

	for _, fault := range []storetest.Fault{{Op: storetest.OpCopy}, {Op: storetest.OpWrite, After: mib, Err: syscall.ENOSPC}} {
		faulty := storetest.Faulting(s, fault)
		require.Error(t, store.Compose(t.Context(), faulty, store.Join(dir, "out"), source, "", parts))
		assert.Equal(t, 1, faulty.Fired())
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, left, 2)
}

func TestLongLocalRangesAreCopiedWhereverTheyLie(t *testing.T) {
	s, dir, data := store.Counting(Store{}), t.TempDir(), storetest.RandomBytes(leastDirect+mib+77)
	source := store.Join(dir, "source")
	storetest.Put(t, s, source, string(data))
	storetest.Composed(t, s, source, data, store.Part{Length: leastDirect}, storetest.Literal("new"), store.Part{Offset: 70, Length: leastDirect + mib + 7}, storetest.Literal("end"))

	err := store.Compose(t.Context(), s, store.Join(dir, "out"), source, "", []store.Part{{Offset: 3 * mib, Length: leastDirect}})
	require.ErrorContains(t, err, "shorter than expected")
	assert.Equal(t, []string{"source", "source.new"}, storetest.Listed(t, s, dir, true))
}

func TestAFailedSyncOfTheDirectoryRemovesOnlyANewFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(dir+"/real/sub", 0o700))
	require.NoError(t, os.Symlink(dir+"/real/sub", dir+"/link"))
	require.NoError(t, os.WriteFile(dir+"/real/sub/old", []byte("x"), 0o600))
	for _, name := range []string{"old", "new"} {
		w, err := Store{}.Create(t.Context(), dir+"/real/sub/"+name)
		require.NoError(t, err)
		// The rename follows the link. The sync cleans the path first, and so finds no directory, even as root.
		w.(*writer).name = dir + "/link/../sub/" + name
		require.ErrorIs(t, w.Commit(), fs.ErrNotExist)
	}
	assert.FileExists(t, dir+"/real/sub/old")
	assert.NoFileExists(t, dir+"/real/sub/new")
}
