package s3

import (
	"maps"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

const mib = 1 << 20

func TestS3CopiesWhereverAPartFits(t *testing.T) {
	server, data := storetest.StartS3(t), storetest.RandomBytes(17*mib)
	s, source := counted(store.Config{Props: server.Props}), "s3://one/a=b+c %41/ü"
	storetest.Put(t, s, source, string(data))

	// The three new bytes need a part of the least size, which the next range has to fill.
	n := storetest.Composed(t, s, source, data, store.Part{Length: 4}, store.Part{Offset: 4, Length: 6*mib - 4}, storetest.Literal("new"), store.Part{Offset: 6 * mib, Length: 11 * mib})
	assert.Equal(t, store.Counts{DataGets: 1, Puts: 1, Stats: 1, BytesRead: 5*mib - 3, BytesWritten: 5 * mib, BytesCopied: 12*mib + 3}, n)

	var small []store.Part
	for i := range int64(50) {
		small = append(small, store.Part{Offset: i * 100_000, Length: 90_000}, storetest.Literal("new"))
	}
	n = storetest.Composed(t, s, source, data, small...)
	assert.Equal(t, [2]int64{1, 0}, [2]int64{n.DataGets, n.BytesCopied}, "small ranges share a request")

	err := store.Compose(t.Context(), s, "s3://two/out", source, `"stale"`, []store.Part{{Length: 6 * mib}})
	require.ErrorIs(t, err, store.ErrChanged)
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
		assert.LessOrEqual(t, parts, object.MaxParts)
	}
}

func TestAServerThatCannotCopy(t *testing.T) {
	server, data := storetest.StartS3(t), storetest.RandomBytes(6*mib)
	storetest.Put(t, counted(store.Config{Props: server.Props}), "s3://one/f", string(data))
	parts := []store.Part{{Offset: 10, Length: 5 * mib}, storetest.Literal("end")}
	onCopy := func(f storetest.Interceptor) {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
			if r.Header.Get("X-Amz-Copy-Source") == "" {
				s3.ServeHTTP(w, r)
			} else {
				f(w, r, s3)
			}
		})
	}
	for name, answer := range map[string]storetest.Interceptor{
		"refuses": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			refuse(w, r, http.StatusNotImplemented, "NotImplemented")
		},
		"copies nothing": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = w.Write([]byte("<CopyPartResult/>"))
		},
	} {
		onCopy(answer)
		assert.Zero(t, storetest.Composed(t, counted(store.Config{Props: server.Props}), "s3://one/f", data, parts...).BytesCopied, name)
	}

	onCopy(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.Header.Get("X-Amz-Copy-Source-If-Match") != "" {
			refuse(w, r, http.StatusPreconditionFailed, "PreconditionFailed")
		} else {
			s3.ServeHTTP(w, r)
		}
	})
	strict := counted(store.Config{Props: server.Props})
	source, err := strict.Get(t.Context(), "s3://one/f", store.Range{Length: 1})
	require.NoError(t, err)
	require.NoError(t, source.Close())
	require.NoError(t, store.Compose(t.Context(), strict, "s3://one/out", "s3://one/f", source.Version, parts), "the version still matches")

	onCopy(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		r.Header.Del("X-Amz-Copy-Source-Range")
		s3.ServeHTTP(w, r)
	})
	s := counted(store.Config{Props: server.Props})
	require.ErrorContains(t, store.Compose(t.Context(), s, "s3://two/out", "s3://one/f", "", parts), "s3.server-side-copy=false")
	assert.Empty(t, storetest.Listed(t, s, "s3://two", true))

	props := maps.Clone(server.Props)
	props["s3.server-side-copy"] = "false"
	assert.Zero(t, storetest.Composed(t, counted(store.Config{Props: props}), "s3://one/f", data, parts...).BytesCopied)
}
