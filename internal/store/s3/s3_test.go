package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/object"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

func methods(server *storetest.Server) []string {
	var all []string
	for _, r := range server.Requests() {
		all = append(all, r.Method)
	}
	return all
}

func refuse(w http.ResponseWriter, r *http.Request, status int, code string) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused</Message></Error>", code)
}

func counted(cfg store.Config) store.Store {
	return store.Resuming(store.Counting(New(cfg)), time.Minute)
}

func smallParts(server *storetest.Server) *Store {
	s := New(store.Config{Props: server.Props})
	s.partSize = 1000
	return s
}

func TestABrokenS3StreamResumesWithoutAHead(t *testing.T) {
	for name, stalls := range map[string]bool{"cut": false, "stalled": true} {
		t.Run(name, func(t *testing.T) {
			server, data := storetest.StartS3(t), storetest.RandomBytes(100_000)
			s := store.Resuming(store.Counting(New(store.Config{Props: server.Props})), time.Second)
			storetest.Put(t, s, "s3://one/f", string(data))
			server.Intercept(storetest.First(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
				whole := httptest.NewRecorder()
				s3.ServeHTTP(whole, r)
				maps.Copy(w.Header(), whole.Header())
				_, _ = w.Write(whole.Body.Bytes()[:40_000])
				_ = http.NewResponseController(w).Flush()
				if stalls {
					<-r.Context().Done()
				}
			}))
			ctx, meter := store.Measure(t.Context())
			got, err := store.ReadAll(ctx, s, "s3://one/f")
			require.NoError(t, err)
			assert.Equal(t, data, got)
			require.Equal(t, []string{"GET", "GET"}, methods(server))
			assert.Equal(t, "bytes=40000-99999", server.Requests()[1].Header.Get("Range"))
			assert.NotEmpty(t, server.Requests()[1].Header.Get("If-Match"))
			assert.Equal(t, store.Counts{OtherGets: 1, Resumes: 1, BytesRead: 100_000}, meter.Counts())
		})
	}
}

func TestAServerThatIgnoresRangeIsCaught(t *testing.T) {
	server := storetest.StartS3(t)
	s := counted(store.Config{Props: server.Props})
	storetest.Put(t, s, "s3://one/f", "0123456789")
	server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		r.Header.Del("Range")
		s3.ServeHTTP(w, r)
	})
	_, err := store.ReadRange(t.Context(), s, "s3://one/f", store.Range{Offset: 5})
	require.ErrorContains(t, err, "did not send the range")
}

func TestUploadsAreCutIntoEqualCheckedParts(t *testing.T) {
	server := storetest.StartS3(t)
	s := smallParts(server)
	for size, wantParts := range map[int][]int64{
		0: {0}, 1000: {1000}, 1001: {1, 1000}, 3000: {1000, 1000, 1000}, 5500: {500, 1000, 1000, 1000, 1000, 1000},
	} {
		server.Intercept(nil)
		data := storetest.RandomBytes(size)
		w, err := s.Create(t.Context(), "s3://one/f")
		require.NoError(t, err)
		for chunk := range slices.Chunk(data, 1700) {
			_, err := w.Write(chunk)
			require.NoError(t, err)
		}
		require.NoError(t, w.Commit())

		var parts []int64
		for _, r := range server.Requests() {
			if r.Method == http.MethodPut {
				parts = append(parts, r.ContentLength)
				assert.NotEmpty(t, r.Header.Get("Content-MD5"))
			}
		}
		assert.ElementsMatch(t, wantParts, parts)
		got, err := store.ReadAll(t.Context(), s, "s3://one/f")
		require.NoError(t, err)
		assert.True(t, bytes.Equal(data, got), size)
	}
}

func TestPartsGrowSoThatAnyFileFits(t *testing.T) {
	server := storetest.StartS3(t)
	s := smallParts(server)
	s.partSize = 1
	require.NoError(t, store.WriteAll(t.Context(), s, "s3://one/f", storetest.RandomBytes(object.PartsPerSize+20)))
	assert.Len(t, server.Requests(), 1+object.PartsPerSize+10+1)
}

func TestAnUnfinishedUploadIsAborted(t *testing.T) {
	for _, cause := range []string{"abort", "cancel", "refused part"} {
		t.Run(cause, func(t *testing.T) {
			server := storetest.StartS3(t)
			server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
				if cause == "refused part" && r.URL.Query().Get("partNumber") == "2" {
					refuse(w, r, http.StatusForbidden, "AccessDenied")
					return
				}
				s3.ServeHTTP(w, r)
			})
			s := smallParts(server)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			w, err := s.Create(ctx, "s3://one/f")
			require.NoError(t, err)
			_, _ = w.Write(storetest.RandomBytes(2500)) // a refusal shows here or at the commit
			switch cause {
			case "abort":
				w.Abort()
			case "cancel":
				cancel()
				require.ErrorIs(t, w.Commit(), context.Canceled)
			default:
				require.ErrorContains(t, w.Commit(), "cannot write s3://one/f: api error AccessDenied")
			}
			assert.Contains(t, methods(server), http.MethodDelete)
			assert.Empty(t, storetest.Listed(t, s, "s3://one", true))
		})
	}
}

func TestListingsArePagedAndDeletesBatched(t *testing.T) {
	server := storetest.StartS3(t)
	s := counted(store.Config{Props: server.Props})
	var names, paths []string
	for i := range 7 {
		names = append(names, fmt.Sprint(i))
		storetest.Put(t, s, "s3://one/d/"+names[i], "x")
	}
	server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		r.URL.RawQuery += "&max-keys=3"
		s3.ServeHTTP(w, r)
	})
	assert.Equal(t, names, storetest.Listed(t, s, "s3://one/d", true))
	assert.Len(t, server.Requests(), 3)

	for i := range maxDeleteBatch + 1 {
		paths = append(paths, fmt.Sprint("s3://one/d/", maxDeleteBatch-i))
	}
	server.Intercept(nil)
	require.NoError(t, s.Delete(t.Context(), append(paths, "s3n://two/f")...))
	assert.Equal(t, []string{"POST", "POST", "POST"}, methods(server))
	assert.Empty(t, storetest.Listed(t, s, "s3://one/d", true))
}

func TestAKeyThatABatchCouldNotDeleteIsAnError(t *testing.T) {
	server := storetest.StartS3(t)
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, "<DeleteResult><Error><Key>b</Key><Code>AccessDenied</Code><Message>no</Message></Error></DeleteResult>")
	})
	err := counted(store.Config{Props: server.Props}).Delete(t.Context(), "s3://one/a", "s3://one/b")
	require.EqualError(t, err, "cannot delete s3://one/b: AccessDenied: no")
}

func TestKeysThatABatchWasThrottledOnAreSentAgain(t *testing.T) {
	server := storetest.StartS3(t)
	s := counted(store.Config{Props: server.Props})
	storetest.Put(t, s, "s3://one/d/a", "x")
	storetest.Put(t, s, "s3://one/d/b", "x")
	server.Intercept(storetest.First(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, "<DeleteResult><Error><Key>d/b</Key><Code>SlowDown</Code></Error></DeleteResult>")
	}))
	require.NoError(t, s.Delete(t.Context(), "s3://one/d/a", "s3://one/d/b"))
	assert.Equal(t, []string{"a"}, storetest.Listed(t, s, "s3://one/d", true), "only the key that failed is sent again")
}

func TestAKeyThatXMLCannotCarryIsDeletedAlone(t *testing.T) {
	s := counted(store.Config{Props: storetest.StartS3(t).Props})
	storetest.Put(t, s, "s3://one/d/a\x01", "x")
	storetest.Put(t, s, "s3://one/d/a\uFFFD", "x")
	require.NoError(t, s.Delete(t.Context(), "s3://one/d/a\x01"))
	assert.Equal(t, []string{"a\uFFFD"}, storetest.Listed(t, s, "s3://one/d", true))
}

func TestListingsAreDecodedAndChecked(t *testing.T) {
	server := storetest.StartS3(t)
	s := counted(store.Config{Props: server.Props})
	answer := func(text string) {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			assert.Equal(t, "url", r.URL.Query().Get("encoding-type"))
			fmt.Fprint(w, text)
		})
	}
	const page = "<ListBucketResult><Name>one</Name>%s<Contents><Key>d/a+b%%2B%%01</Key></Contents></ListBucketResult>"
	answer(fmt.Sprintf(page, "<EncodingType>url</EncodingType>"))
	assert.Equal(t, []string{"a b+\x01"}, storetest.Listed(t, s, "s3://one/d", true))
	answer(fmt.Sprintf(page, ""))
	assert.Equal(t, []string{"a+b%2B%01"}, storetest.Listed(t, s, "s3://one/d", true), "a server may ignore the wish")

	for text, want := range map[string]string{
		"<html>Sign in</html>": "not a listing",
		fmt.Sprintf(page, "<IsTruncated>true</IsTruncated><NextContinuationToken>same</NextContinuationToken>"): "where it goes on",
	} {
		answer(text)
		var last error
		for _, last = range s.List(t.Context(), "s3://one/d", true) {
			require.Less(t, len(server.Requests()), 3)
		}
		require.ErrorContains(t, last, want)
	}
}

func TestAnErrorInA200AnswerIsTriedAgain(t *testing.T) {
	server := storetest.StartS3(t)
	s := smallParts(server)
	failOnce := func(parameter string) {
		fail := storetest.First(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			refuse(w, r, http.StatusOK, "InternalError")
		})
		server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
			if r.Method != http.MethodPut && r.URL.Query().Has(parameter) {
				fail(w, r, s3)
			} else {
				s3.ServeHTTP(w, r)
			}
		})
	}
	failOnce("uploadId")
	storetest.Put(t, s, "s3://one/d/f", string(storetest.RandomBytes(1500)))
	failOnce("list-type")
	assert.Equal(t, []string{"f"}, storetest.Listed(t, s, "s3://one/d", true))
	failOnce("delete")
	require.NoError(t, s.Delete(t.Context(), "s3://one/d/f"))
	assert.Empty(t, storetest.Listed(t, s, "s3://one/d", true))
}

func TestAnUploadThatIsGoneCountsOnlyIfItWasCompleted(t *testing.T) {
	server, data := storetest.StartS3(t), storetest.RandomBytes(1500)
	one, two := md5.Sum(data[:1000]), md5.Sum(data[1000:])
	ours := fmt.Sprintf(`"%x-2"`, md5.Sum(append(one[:], two[:]...)))
	for _, etag := range []string{ours, `"another-2"`} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
			switch {
			case r.Method == http.MethodHead:
				w.Header().Set("ETag", etag)
			case r.Method == http.MethodPost && r.URL.Query().Has("uploadId"):
				refuse(w, r, http.StatusNotFound, "NoSuchUpload")
			default:
				s3.ServeHTTP(w, r)
			}
		})
		err := store.WriteAll(t.Context(), smallParts(server), "s3://one/f", data)
		assert.Equal(t, etag == ours, err == nil, err)
	}
}

func TestPartsAreSentWithoutAskingFirst(t *testing.T) {
	server := storetest.StartS3(t)
	s := New(store.Config{Props: server.Props})
	s.partSize = 2 << 20
	require.NoError(t, store.WriteAll(t.Context(), s, "s3://one/f", make([]byte, s.partSize+1)))
	for _, r := range server.Requests() {
		assert.Empty(t, r.Header.Get("Expect"))
	}
}

func TestThrottlingIsRetriedAndCounted(t *testing.T) {
	server := storetest.StartS3(t)
	server.Intercept(storetest.First(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		refuse(w, r, http.StatusServiceUnavailable, "SlowDown")
	}))
	ctx, meter := store.Measure(t.Context())
	require.NoError(t, store.WriteAll(ctx, counted(store.Config{Props: server.Props}), "s3://one/f", []byte("rows")))
	assert.Equal(t, store.Counts{Puts: 1, Retries: 1, BytesWritten: 4}, meter.Counts())
}

func TestABucketInAnotherRegionIsFollowedOnce(t *testing.T) {
	server := storetest.StartS3(t)
	server.Intercept(storetest.First(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		refuse(w, r, http.StatusMovedPermanently, "PermanentRedirect")
	}))
	s := counted(store.Config{Props: server.Props})
	storetest.Put(t, s, "s3://one/a", "x")
	storetest.Put(t, s, "s3://one/b", "x")
	storetest.Put(t, s, "s3://two/c", "x")
	require.Len(t, server.Requests(), 4)
	for i, region := range []string{"us-east-1", "eu-north-1", "eu-north-1", "us-east-1"} {
		assert.Contains(t, server.Requests()[i].Header.Get("Authorization"), region)
	}
}

func TestCredentialsAreRenewedWhenS3SaysTheyExpired(t *testing.T) {
	server, issued := storetest.StartS3(t), 0
	s := counted(store.Config{Props: server.Props, Vendors: map[store.Cloud]store.Vendor{store.S3: func(context.Context) (store.Settings, time.Time, error) {
		issued++
		return store.Settings{"s3.access-key-id": fmt.Sprint("key-", issued), "s3.secret-access-key": "dummy"}, time.Now().Add(time.Hour), nil
	}}})
	server.Intercept(storetest.First(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		refuse(w, r, http.StatusBadRequest, "ExpiredToken")
	}))
	storetest.Put(t, s, "s3://one/a", "x")
	storetest.Put(t, s, "s3://one/b", "x")
	assert.Contains(t, server.Requests()[2].Header.Get("Authorization"), "key-2")
	assert.Equal(t, 2, issued)
}

func TestSettingsReachTheRequest(t *testing.T) {
	key := base64.StdEncoding.EncodeToString(storetest.RandomBytes(32))
	for _, c := range []struct {
		props         map[string]string
		header, value string
	}{
		{map[string]string{"s3.session-token": "tok"}, "X-Amz-Security-Token", "^tok$"},
		{map[string]string{"s3.anonymous": "True"}, "Authorization", "^$"},
		{map[string]string{"s3.region": "", "client.region": "ap-south-1"}, "Authorization", "/ap-south-1/"},
		{map[string]string{"s3.sse.type": "kms", "s3.sse.key": "alias/k"}, "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", "alias/k"},
		{map[string]string{"s3.sse.type": "custom", "s3.sse.key": key}, "X-Amz-Server-Side-Encryption-Customer-Algorithm", "AES256"},
		{map[string]string{"s3.acl": "bucket-owner-full-control"}, "X-Amz-Acl", "bucket-owner-full-control"},
	} {
		server := storetest.StartS3(t)
		maps.Copy(server.Props, c.props)
		storetest.Put(t, counted(store.Config{Props: server.Props}), "s3://one/f", "x")
		assert.Regexp(t, c.value, server.Requests()[0].Header.Get(c.header), c.props)
	}
}

func TestBadSettingsAreNamedButNotQuoted(t *testing.T) {
	server := storetest.StartS3(t)
	for key, value := range map[string]string{
		"s3.connect-timeout": "hunter2", "s3.path-style-access": "hunter2", "s3.sse.type": "hunter2",
		"s3.proxy-uri": "http://user:hunter2@", "s3.secret-access-key": "",
	} {
		props := maps.Clone(server.Props)
		props[key] = value
		_, err := store.ReadAll(t.Context(), counted(store.Config{Props: props}), "s3://one/f")
		require.ErrorIs(t, err, errs.ErrInvalidInput, key)
		assert.Contains(t, err.Error(), key)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	props := map[string]string{"s3.endpoint": server.Props["s3.endpoint"], "s3.remote-signing-enabled": "true"}
	_, err := store.ReadAll(t.Context(), counted(store.Config{Props: props}), "s3://one/f")
	require.ErrorContains(t, err, "remote signing")
	assert.Empty(t, server.Requests())
}

func TestOnlyALackOfRightsIsErrPermission(t *testing.T) {
	server := storetest.StartS3(t)
	s := New(store.Config{Props: server.Props})
	for code, denied := range map[string]bool{"AccessDenied": true, "InvalidAccessKeyId": false, "SignatureDoesNotMatch": false} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { refuse(w, r, http.StatusForbidden, code) })
		_, err := store.ReadAll(t.Context(), s, "s3://one/f")
		require.ErrorContains(t, err, code)
		assert.Equal(t, denied, errors.Is(err, fs.ErrPermission), code)
	}
	_, err := s.Stat(t.Context(), "s3://one/f")
	assert.ErrorIs(t, err, fs.ErrPermission)
}
