package store

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store/s3test"
)

// everyBackend runs a test on each kind of store, with an empty directory to work in.
func everyBackend(t *testing.T, test func(t *testing.T, s Store, dir string)) {
	t.Run("local", func(t *testing.T) { test(t, New(Config{}), t.TempDir()) })
	t.Run("file URL", func(t *testing.T) { test(t, New(Config{}), "file://"+t.TempDir()) })
	t.Run("memory", func(t *testing.T) { test(t, NewMemory(), "mem://root") })
	t.Run("healthy faulting", func(t *testing.T) { test(t, Faulting(NewMemory()), "mem://root") })
	t.Run("s3", func(t *testing.T) { test(t, New(Config{Props: s3test.Start(t).Props}), "s3://one/root") })
	t.Run("s3a bucket root", func(t *testing.T) { test(t, New(Config{Props: s3test.Start(t).Props}), "s3a://two") })
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func put(t *testing.T, s Store, path, text string) {
	t.Helper()
	require.NoError(t, WriteAll(t.Context(), s, path, []byte(text)))
}

// listed returns a listing relative to dir, sorted, with a slash after each directory.
func listed(t *testing.T, s Store, dir string, recursive bool) []string {
	t.Helper()
	var names []string
	for info, err := range s.List(t.Context(), dir, recursive) {
		require.NoError(t, err)
		name, below := strings.CutPrefix(info.Path, Join(dir, ""))
		require.True(t, below, "%s keeps the spelling of %s", info.Path, dir)
		if info.Dir {
			name += "/"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func TestRangesAreCutToTheFile(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		path := Join(dir, "digits")
		put(t, s, path, "0123456789")
		for r, want := range map[Range]string{
			{}: "0123456789", {Length: 1}: "0", {Offset: 7}: "789", {Offset: 2, Length: 3}: "234",
			{Offset: 8, Length: 50}: "89", {Offset: 8, Length: math.MaxInt64}: "89", {Offset: 10}: "", {Offset: 99, Length: 1}: "",
		} {
			obj, err := s.Get(t.Context(), path, r)
			require.NoError(t, err, r)
			got, err := io.ReadAll(obj)
			require.NoError(t, err, r)
			assert.Equal(t, want, string(got), r)
			assert.EqualValues(t, 10, obj.Size, r)
			require.NoError(t, obj.Close())
		}
		_, err := s.Get(t.Context(), path, Range{Offset: -1})
		require.ErrorIs(t, err, errs.ErrInvalidInput)

		put(t, s, path, "")
		got, err := ReadRange(t.Context(), s, path, Range{Length: 4})
		require.NoError(t, err)
		assert.Empty(t, got)
	})
}

func TestPathsAreLiteral(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		names := []string{"k=a b/f", "k=a%20b/f", "k=a+b/f", "k=x%3Ay/f", "k=x:y/f", "k=é?#&/f"}
		for _, name := range names {
			put(t, s, Join(dir, name), name)
		}
		assert.Equal(t, names, listed(t, s, dir, true))
		for _, name := range names {
			got, err := ReadAll(t.Context(), s, Join(dir, name))
			require.NoError(t, err)
			assert.Equal(t, name, string(got))
			require.NoError(t, s.Delete(t.Context(), Join(dir, name)))
		}
		assert.Empty(t, listed(t, s, dir, true))
	})
}

func TestWhatIsMissingIsNotFound(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		put(t, s, Join(dir, "d/file"), "x")
		for _, name := range []string{"absent", "d/file/below"} {
			path := Join(dir, name)
			_, err := s.Get(t.Context(), path, Range{})
			require.ErrorIs(t, err, errs.ErrNotFound)
			require.ErrorContains(t, err, path)
			_, err = s.Stat(t.Context(), path)
			require.ErrorIs(t, err, errs.ErrNotFound)
			assert.Empty(t, listed(t, s, path, true))
			require.NoError(t, s.Delete(t.Context(), path))
		}
		_, err := s.Stat(t.Context(), Join(dir, "d"))
		require.ErrorIs(t, err, errs.ErrNotFound, "a directory is no file")
	})
}

func TestListings(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		all := []string{"a", "t/b", "t/p/c", "t/p/d", "t/q/r/e", "t2/f"}
		for _, name := range all {
			put(t, s, Join(dir, name), name)
		}
		assert.Equal(t, all, listed(t, s, dir, true))
		assert.Equal(t, []string{"b", "p/", "q/"}, listed(t, s, Join(dir, "t"), false))
		assert.Equal(t, []string{"b", "p/c", "p/d", "q/r/e"}, listed(t, s, Join(dir, "t/"), true))
		for info, err := range s.List(t.Context(), Join(dir, "t/q"), true) {
			require.NoError(t, err)
			stat, err := s.Stat(t.Context(), info.Path)
			require.NoError(t, err)
			assert.EqualValues(t, len("t/q/r/e"), stat.Size)
			assert.Equal(t, stat.Size, info.Size)
			assert.False(t, info.Modified.IsZero())
		}
		for range s.List(t.Context(), dir, true) {
			break // the runtime panics if the iterator goes on
		}
	})
}

func TestAFileExistsOnlyOnceCommitted(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		path := Join(dir, "new/file")
		start := func(ctx context.Context) Writer {
			w, err := s.Create(ctx, path)
			require.NoError(t, err)
			_, err = w.Write([]byte("rows"))
			require.NoError(t, err)
			_, err = s.Stat(t.Context(), path)
			require.ErrorIs(t, err, errs.ErrNotFound)
			return w
		}

		w := start(t.Context())
		w.Abort()
		require.Error(t, w.Commit())
		assert.Empty(t, listed(t, s, dir, false), "not even a directory is left")

		ctx, cancel := context.WithCancel(t.Context())
		w = start(ctx)
		cancel()
		require.ErrorIs(t, w.Commit(), context.Canceled)
		assert.Empty(t, listed(t, s, dir, false))

		w = start(t.Context())
		require.NoError(t, w.Commit())
		w.Abort()
		_, err := w.Write([]byte("late"))
		require.Error(t, err)
		assert.Equal(t, []string{"new/file"}, listed(t, s, dir, true))
	})
}

func TestAReplacedFileIsNoticed(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		path := Join(dir, "f")
		put(t, s, path, "first")
		obj, err := s.Get(t.Context(), path, Range{})
		require.NoError(t, err)
		require.NoError(t, obj.Close())
		rest := Range{Offset: 1, Version: obj.Version}
		got, err := ReadRange(t.Context(), s, path, rest)
		require.NoError(t, err)
		assert.Equal(t, "irst", string(got))

		put(t, s, path, "second")
		_, err = s.Get(t.Context(), path, rest)
		require.ErrorIs(t, err, ErrChanged)
	})
}

func TestCancelledCallsFail(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		path := Join(dir, "f")
		put(t, s, path, "rows")
		ctx, cancel := context.WithCancel(t.Context())
		obj, err := s.Get(ctx, path, Range{})
		require.NoError(t, err)
		defer obj.Close()
		cancel()
		_, readErr := io.ReadAll(obj)
		_, getErr := s.Get(ctx, path, Range{})
		_, statErr := s.Stat(ctx, path)
		_, createErr := s.Create(ctx, path)
		var listErr error
		for _, err := range s.List(ctx, dir, true) {
			listErr = err
		}
		for i, err := range []error{readErr, getErr, statErr, createErr, listErr, s.Delete(ctx, path)} {
			require.ErrorIs(t, err, context.Canceled, i)
		}
	})
}

func TestReaderAt(t *testing.T) {
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		path := Join(dir, "f")
		put(t, s, path, "0123456789")
		buf := make([]byte, 4)
		n, err := NewReaderAt(t.Context(), s, path, 10).ReadAt(buf, 8)
		require.ErrorIs(t, err, io.EOF)
		assert.Equal(t, "89", string(buf[:n]))

		_, err = NewReaderAt(t.Context(), s, path, 20).ReadAt(buf, 8)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "a file shorter than its recorded size is damaged")
		require.ErrorContains(t, err, path)
	})
}
