package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/meta/catalog/resttest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/local"
	"github.com/nilas-io/nilas/internal/store/storetest"
)

// TestMain keeps the tests from reading this machine's configuration or asking an instance for credentials.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "AWS_") || strings.HasPrefix(key, "PYICEBERG_") {
			_ = os.Unsetenv(key)
		}
	}
	_ = errors.Join(os.Setenv("AWS_EC2_METADATA_DISABLED", "true"), os.Unsetenv("HOME"),
		os.Setenv("AWS_CONFIG_FILE", os.DevNull), os.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull))
	m.Run()
}

func named(uri string, pairs ...string) Config {
	cfg := Config{Name: "test", Settings: map[string]string{"uri": uri}}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		cfg.Settings[key] = value
	}
	return cfg
}

func TestRESTCatalog(t *testing.T) {
	behavesAsACatalog(t, open(t, named(resttest.Start(t).URL)))
}

func TestRESTListsNestedNamespacesAndOddNames(t *testing.T) {
	c := open(t, named(resttest.Start(t).URL+"/", "rest-page-size=2"))
	want := []string{"a.b.c.deep", "a.b.x", "a.t+1 ?#%2F", "b&c=d.e.t", "c.t"}
	for _, name := range want {
		loaded, err := create(t, c, name).Refresh(t.Context())
		require.NoError(t, err)
		assert.Equal(t, name, loaded.Name)
	}
	for namespace, want := range map[string][]string{"": want, "a.b": want[:2], "none": nil} {
		names, err := c.List(t.Context(), namespace)
		require.NoError(t, err)
		assert.Equal(t, want, names)
	}
}

func TestRESTReadsRideOutPassingFaults(t *testing.T) {
	server := resttest.Start(t)
	c := open(t, named(server.URL))
	create(t, c, "t")
	var calls atomic.Int32
	server.Intercept(func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		if n := calls.Add(1); n <= 2 {
			w.WriteHeader([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable}[n-1])
		} else {
			catalog.ServeHTTP(w, r)
		}
	})
	_, err := c.Load(t.Context(), "t")
	require.NoError(t, err)

	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, `{"next-page-token":"same"}`)
	})
	_, err = c.List(t.Context(), "")
	require.ErrorContains(t, err, "circle")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, "<html>") })
	_, err = c.Load(t.Context(), "t")
	require.ErrorContains(t, err, "does not answer like a REST catalog")
}

// demand refuses requests that allowed does not accept, and echoes their credentials as a careless server would.
func demand(server *resttest.Server, allowed func(*http.Request) bool, tokens http.HandlerFunc) {
	server.Intercept(func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/tokens"):
			tokens(w, r)
		case allowed(r):
			catalog.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":{"message":"bad %s"}}`, r.Header.Get("Authorization"))
		}
	})
}

func TestRESTBearerTokenAndBasicAuth(t *testing.T) {
	server := resttest.Start(t)
	demand(server, func(r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		return r.Header.Get("Authorization") == "Bearer right" && r.Header.Get("X-Realm") == "r" || user == "me" && password == "pw"
	}, nil)
	create(t, open(t, named(server.URL, "token=right", "header.x-realm=r")), "t")
	create(t, open(t, named(server.URL, "auth.type=basic", "auth.basic.username=me", "auth.basic.password=pw")), "u")
	_, err := Open(t.Context(), named(server.URL, "token=hunter2"))
	require.ErrorContains(t, err, "401")
	assert.NotContains(t, err.Error(), "hunter2")
	_, err = Open(t.Context(), named(server.URL, "auth.type=google"))
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestRESTOAuthTokenIsReusedAndRenewed(t *testing.T) {
	server := resttest.Start(t)
	var issued, valid atomic.Int32
	demand(server, func(r *http.Request) bool {
		return r.Header.Get("Authorization") == fmt.Sprint("Bearer t", valid.Load())
	},
		func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			id, secret, basic := r.BasicAuth()
			if !basic {
				id, secret = r.FormValue("client_id"), r.FormValue("client_secret")
			}
			if id != "id" || secret != "se:cret" && secret != "se%3Acret" || r.FormValue("scope") != "catalog" || r.FormValue("grant_type") != "client_credentials" {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
				return
			}
			valid.Store(issued.Add(1))
			fmt.Fprintf(w, `{"access_token":"t%d","token_type":"bearer","expires_in":3600}`, valid.Load())
		})
	for _, cfg := range []Config{
		named(server.URL, "credential=id:se:cret"),
		named(server.URL, "auth.type=oauth2", "auth.oauth2.client_id=id", "auth.oauth2.client_secret=se:cret", "auth.oauth2.scope=catalog", "auth.oauth2.token_url="+server.URL+"/idp/tokens"),
	} {
		before := issued.Load()
		tbl := create(t, open(t, cfg), fmt.Sprint("t", before))
		assert.Equal(t, before+1, issued.Load())
		valid.Store(-1)
		commit(t, tbl, addSnapshot(tbl, 1))
		assert.Equal(t, before+2, issued.Load())
	}
	_, err := Open(t.Context(), named(server.URL, "credential=id:hunter2"))
	require.ErrorContains(t, err, "invalid_client")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestRESTSignatureCoversWhatArrives(t *testing.T) {
	server := resttest.Start(t)
	demand(server, func(r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		again, _ := http.NewRequest(r.Method, server.URL+r.RequestURI, bytes.NewReader(body))
		_, signed, _ := strings.Cut(r.Header.Get("Authorization"), "SignedHeaders=")
		signed, _, _ = strings.Cut(signed, ",")
		for name := range strings.SplitSeq(signed, ";") {
			if name != "host" && name != "content-length" {
				again.Header.Set(name, r.Header.Get(name))
			}
		}
		at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		err := v4.NewSigner().SignHTTP(r.Context(), aws.Credentials{AccessKeyID: "key", SecretAccessKey: "secret"}, again,
			fmt.Sprintf("%x", sha256.Sum256(body)), "glue", "eu-north-1", at)
		return err == nil && again.Header.Get("Authorization") == r.Header.Get("Authorization") && r.Header.Get("Original-Authorization") == "Bearer t"
	}, nil)
	settings := []string{"rest.sigv4-enabled=True", "rest.signing-name=glue", "rest.signing-region=eu-north-1", "token=t", "warehouse=1:s3tables/a b", "client.access-key-id=key"}
	tbl := create(t, open(t, named(server.URL, append(settings, "client.secret-access-key=secret")...)), "a.b.t 1")
	commit(t, tbl, addSnapshot(tbl, 1))
	_, err := Open(t.Context(), named(server.URL, append(settings, "client.secret-access-key=wrong")...))
	require.ErrorContains(t, err, "401")
}

func TestRESTTrustsACABundle(t *testing.T) {
	plain, err := url.Parse(resttest.Start(t).URL)
	require.NoError(t, err)
	secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(plain))
	defer secure.Close()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	create(t, open(t, named(secure.URL, "ssl.cabundle="+bundle)), "t")
	_, err = Open(t.Context(), named(secure.URL))
	require.ErrorContains(t, err, "certificate")
}

func TestVendedCredentialsServeTheirPrefixAndRenew(t *testing.T) {
	const tables = "/v1/{prefix}/namespaces/{namespace}/tables"
	server, s3 := resttest.Start(t), storetest.StartS3(t)
	var (
		mu         sync.Mutex
		used       string
		generation int
		life       = time.Minute // within the margin in which credentials are renewed
	)
	s3.Intercept(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		mu.Lock()
		used = r.Header.Get("X-Amz-Security-Token")
		mu.Unlock()
		s3.ServeHTTP(w, r)
	})
	vend := func() map[string]any {
		mu.Lock()
		defer mu.Unlock()
		generation++
		keys := func(name string) map[string]string {
			return map[string]string{"s3.access-key-id": "vended", "s3.secret-access-key": "dummy", "s3.endpoint": s3.Props["s3.endpoint"], "s3.region": "us-east-1",
				"s3.session-token": fmt.Sprint(name, generation), "s3.session-token-expires-at-ms": strconv.FormatInt(time.Now().Add(life).UnixMilli(), 10)}
		}
		return map[string]any{"config": keys("config"), "storage-credentials": []any{
			map[string]any{"prefix": "s3://one/t", "config": keys("table")}, map[string]any{"prefix": "s3://one/t/data", "config": keys("data")}}}
	}
	server.Vend(vend)
	tokenFor := func(tbl *Table, path string) string {
		require.NoError(t, store.WriteAll(t.Context(), tbl.Store, path, []byte("x")))
		mu.Lock()
		defer mu.Unlock()
		return used
	}
	tbl := create(t, open(t, named(server.URL)), "t")
	assert.Equal(t, "data1", tokenFor(tbl, "s3://one/t/data/a"))
	assert.Equal(t, "table1", tokenFor(tbl, "s3a://one/t/metadata/a"))
	assert.Equal(t, "config1", tokenFor(tbl, "s3://one/elsewhere"))
	assert.Equal(t, "data2", tokenFor(tbl, "s3://one/t/data/b"))

	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) })
	assert.Equal(t, "data2", tokenFor(tbl, "s3://one/t/data/c"), "what has not yet expired outlasts a failed renewal")

	life = time.Hour
	server.Intercept(func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		switch {
		case r.URL.Path == "/v1/config":
			fmt.Fprintf(w, `{"overrides":{"prefix":"lake"},"endpoints":[%q,%q,%q]}`, "GET "+tables+"/{table}/credentials", "POST "+tables, "POST "+tables+"/{table}")
		case strings.HasSuffix(r.URL.Path, "/credentials"):
			fmt.Fprint(w, `{"storage-credentials":[{"prefix":"s3://one/","config":{"s3.access-key-id":"k","s3.secret-access-key":"s","s3.session-token":"endpoint"}}]}`)
		default:
			catalog.ServeHTTP(w, r)
		}
	})
	assert.Equal(t, "data3", tokenFor(tbl, "s3://one/t/data/d"))
	assert.Equal(t, "data3", tokenFor(tbl, "s3://one/t/data/e"), "long-lived ones are kept")

	life = -time.Minute
	tbl = create(t, open(t, named(server.URL)), "expired")
	assert.Equal(t, "endpoint", tokenFor(tbl, "s3://one/t/data/f"))

	tbl = create(t, open(t, named(server.URL, "s3.access-key-id=mine", "s3.secret-access-key=dummy")), "own")
	assert.Empty(t, tokenFor(tbl, "s3://one/t/data/g"), "the caller's keys win")
}

func TestTablePropertiesCannotRedirectStorage(t *testing.T) {
	var endpoints []string
	cfg := named(resttest.Start(t).URL)
	cfg.NewStore = func(c store.Config) store.Store {
		endpoints = append(endpoints, c.Props["s3.endpoint"])
		return storetest.NewMemory()
	}
	def := definition()
	def.Properties = map[string]string{"s3.endpoint": "http://127.0.0.1:1"}
	_, err := open(t, cfg).Create(t.Context(), "t", def)
	require.NoError(t, err)
	assert.Equal(t, []string{"", ""}, endpoints)
}

func TestRESTErrorsHideSecretHeaders(t *testing.T) {
	server := resttest.Start(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"message":"bad %s%s"}`, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"))
	})
	for setting, want := range map[string]string{"header.Authorization=Basic c2VjcmV0": `"bad Basic (hidden)"`, "header.x-api-key=hunter2": `"bad (hidden)"`} {
		_, err := Open(t.Context(), named(server.URL, setting))
		require.ErrorContains(t, err, want)
	}
}

func TestEveryKindOfOwnCredentialsWinsOverVendedOnes(t *testing.T) {
	server := resttest.Start(t)
	vended := store.Settings{"s3.access-key-id": "id", "s3.secret-access-key": "secret", "gcs.oauth2.token": "token", "adls.sas-token": "sig=x"}
	server.Vend(func() map[string]any { return map[string]any{"config": vended} })
	create(t, open(t, named(server.URL)), "t")
	given := func(setting string) (last store.Config) {
		cfg := named(server.URL, setting)
		cfg.NewStore = func(c store.Config) store.Store {
			last = c
			return local.Store{}
		}
		_, err := open(t, cfg).Load(t.Context(), "t")
		require.NoError(t, err)
		return last
	}
	for _, setting := range []string{"s3.access-key-id=a", "client.access-key-id=a", "s3.profile-name=a", "s3.role-arn=a", "s3.anonymous=true"} {
		cfg := given(setting)
		assert.NotContains(t, cfg.Vendors, store.S3, setting)
		assert.NotContains(t, cfg.Props, "s3.secret-access-key", setting)
	}
	assert.NotContains(t, given("adls.anon=true").Vendors, store.Azure)
	assert.NotContains(t, given("gcs.no-auth=true").Vendors, store.GCS)
	assert.Contains(t, given("gcs.no-auth=false").Vendors, store.GCS)
}
