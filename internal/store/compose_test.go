package store

import (
	"bytes"
	"maps"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store/s3test"
)

const mib = 1 << 20

func literal(text string) Part {
	return Part{Length: int64(len(text)), Data: bytes.NewReader([]byte(text))}
}

// composed checks what Compose makes of a source that holds data, and returns what that cost.
func composed(t *testing.T, s Store, source string, data []byte, parts ...Part) Counts {
	t.Helper()
	ctx, meter := Measure(t.Context())
	require.NoError(t, Compose(ctx, s, source+".new", source, "", parts))
	var want []byte
	for _, p := range parts {
		piece := make([]byte, p.Length)
		if p.Data == nil {
			p.Data = bytes.NewReader(data)
		}
		_, _ = p.Data.ReadAt(piece, p.Offset)
		want = append(want, piece...)
	}
	got, err := ReadAll(t.Context(), s, source+".new")
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%d bytes, want %d", len(got), len(want))
	return meter.Counts()
}

func TestComposeJoinsRangesAndNewBytes(t *testing.T) {
	data := randomBytes(300_000)
	everyBackend(t, func(t *testing.T, s Store, dir string) {
		source := Join(dir, "source")
		put(t, s, source, string(data))
		composed(t, s, source, data, Part{Length: 4}, Part{Offset: 4, Length: 100_000}, literal("new"), Part{Offset: 200_000, Length: 10},
			Part{Offset: 7}, Part{Offset: 50, Length: 250_000}, Part{Offset: 60, Length: 5}, literal("end"))

		for _, length := range []int64{10, 200_000} {
			err := Compose(t.Context(), s, Join(dir, "out"), source, "stale", []Part{{Length: length}})
			require.ErrorIs(t, err, ErrChanged)
			err = Compose(t.Context(), s, Join(dir, "out"), source, "", []Part{{Offset: 299_995, Length: length}})
			require.ErrorContains(t, err, "shorter than expected")
			err = Compose(t.Context(), s, Join(dir, "out"), source+"?", "", []Part{{Length: length}})
			require.ErrorIs(t, err, errs.ErrNotFound)
		}
		assert.Equal(t, []string{"source", "source.new"}, listed(t, s, dir, true))
	})
}

func TestALocalCopyIsNeitherReadNorWritten(t *testing.T) {
	s, dir, data := New(Config{}), t.TempDir(), randomBytes(9*mib)
	source, parts := Join(dir, "source"), []Part{literal("new"), {Offset: 1, Length: 9*mib - 1}}
	put(t, s, source, string(data))
	assert.Equal(t, Counts{Puts: 1, BytesWritten: 3, BytesCopied: 9*mib - 1}, composed(t, s, source, data, parts...))

	for _, fault := range []Fault{{Op: OpCopy}, {Op: OpWrite, After: mib, Err: syscall.ENOSPC}} {
		faulty := Faulting(s, fault)
		require.Error(t, Compose(t.Context(), faulty, Join(dir, "out"), source, "", parts))
		assert.Equal(t, 1, faulty.Fired())
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, left, 2)
}

func TestLongLocalRangesAreCopiedWhereverTheyLie(t *testing.T) {
	s, dir, data := New(Config{}), t.TempDir(), randomBytes(leastDirect+mib+77)
	source := Join(dir, "source")
	put(t, s, source, string(data))
	composed(t, s, source, data, Part{Length: leastDirect}, literal("new"), Part{Offset: 70, Length: leastDirect + mib + 7}, literal("end"))

	err := Compose(t.Context(), s, Join(dir, "out"), source, "", []Part{{Offset: 3 * mib, Length: leastDirect}})
	require.ErrorContains(t, err, "shorter than expected")
	assert.Equal(t, []string{"source", "source.new"}, listed(t, s, dir, true))
}

func TestS3CopiesWhereverAPartFits(t *testing.T) {
	server, data := s3test.Start(t), randomBytes(17*mib)
	s, source := New(Config{Props: server.Props}), "s3://one/a=b+c %41/ü"
	put(t, s, source, string(data))

	// The three new bytes need a part of the least size, which the next range has to fill.
	n := composed(t, s, source, data, Part{Length: 4}, Part{Offset: 4, Length: 6*mib - 4}, literal("new"), Part{Offset: 6 * mib, Length: 11 * mib})
	assert.Equal(t, Counts{DataGets: 1, Puts: 1, Stats: 1, BytesRead: 5*mib - 3, BytesWritten: 5 * mib, BytesCopied: 12*mib + 3}, n)

	var small []Part
	for i := range int64(50) {
		small = append(small, Part{Offset: i * 100_000, Length: 90_000}, literal("new"))
	}
	n = composed(t, s, source, data, small...)
	assert.Equal(t, [2]int64{1, 0}, [2]int64{n.DataGets, n.BytesCopied}, "small ranges share a request")

	err := Compose(t.Context(), s, "s3://two/out", source, `"stale"`, []Part{{Length: 6 * mib}})
	require.ErrorIs(t, err, ErrChanged)
	assert.Equal(t, http.MethodDelete, methods(server)[len(server.Requests())-1], "the upload is aborted")
}

func TestCopiedPartsStayWithinS3sLimits(t *testing.T) {
	for _, size := range []int64{leastPartSize, copyPartSize + 1, 700 * mib, 5 << 40} {
		parts := 0
		for left := size; left > 0; parts++ {
			n := nextCopy(left, parts)
			require.True(t, n >= leastPartSize && n <= largestPartSize, "a part of %d bytes", n)
			left -= n
		}
		assert.LessOrEqual(t, parts, maxParts)
	}
}

func TestAServerThatCannotCopy(t *testing.T) {
	server, data := s3test.Start(t), randomBytes(6*mib)
	put(t, New(Config{Props: server.Props}), "s3://one/f", string(data))
	parts := []Part{{Offset: 10, Length: 5 * mib}, literal("end")}
	onCopy := func(f s3test.Interceptor) {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
			if r.Header.Get("X-Amz-Copy-Source") == "" {
				s3.ServeHTTP(w, r)
			} else {
				f(w, r, s3)
			}
		})
	}
	for name, answer := range map[string]s3test.Interceptor{
		"refuses": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			refuse(w, r, http.StatusNotImplemented, "NotImplemented")
		},
		"copies nothing": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = w.Write([]byte("<CopyPartResult/>"))
		},
	} {
		onCopy(answer)
		assert.Zero(t, composed(t, New(Config{Props: server.Props}), "s3://one/f", data, parts...).BytesCopied, name)
	}

	onCopy(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		r.Header.Del("X-Amz-Copy-Source-Range")
		s3.ServeHTTP(w, r)
	})
	s := New(Config{Props: server.Props})
	require.ErrorContains(t, Compose(t.Context(), s, "s3://two/out", "s3://one/f", "", parts), "s3.server-side-copy=false")
	assert.Empty(t, listed(t, s, "s3://two", true))

	props := maps.Clone(server.Props)
	props["s3.server-side-copy"] = "false"
	assert.Zero(t, composed(t, New(Config{Props: props}), "s3://one/f", data, parts...).BytesCopied)
}
