package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	credentialsEndpoint = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
	// assumedLife is how long credentials are used if the catalog does not say: the least that AWS issues them for.
	assumedLife = 15 * time.Minute
	// expiryKey is Lakekeeper's key for the end of any cloud's credentials.
	expiryKey = "expiration-time"
)

// credentialKeys are the settings that make up one cloud's credentials. A key that ends in a dot is a prefix.
type credentialKeys struct {
	// A catalog has vended credentials if it sets one of the keys in vended. The keys in rest accompany those, and the
	// keys in expiry say when the credentials end, in Unix milliseconds.
	vended, rest, expiry []string
	// own are the other settings with which a caller chooses credentials.
	own []string
	// secret is the key in rest that a caller may keep off the command line, and anonymous is the flag for no credentials.
	secret, anonymous string
}

var clouds = map[store.Cloud]credentialKeys{
	store.S3: {
		vended: []string{"s3.access-key-id"}, rest: []string{"s3.secret-access-key", "s3.session-token"}, expiry: []string{"s3.session-token-expires-at-ms"},
		own:    []string{"client.access-key-id", "s3.profile-name", "client.profile-name", "s3.role-arn", "client.role-arn", "client.assume-role.arn"},
		secret: "s3.secret-access-key", anonymous: "s3.anonymous",
	},
	store.GCS: {
		vended: []string{"gcs.oauth2.token"}, expiry: []string{"gcs.oauth2.token-expires-at"}, anonymous: "gcs.no-auth",
	},
	store.Azure: {
		vended: []string{"adls.sas-token", "adls.sas-token."}, expiry: []string{"adls.sas-token-expires-at-ms", "adls.sas-token-expires-at-ms."},
		own:       []string{"adls.account-key", "adls.auth.shared-key.account.key", "adls.connection-string", "adls.token", "adls.client-secret"},
		anonymous: "adls.anon",
	},
}

// in reports whether s holds credentials of the kind that a catalog vends for this cloud.
func (k credentialKeys) in(s store.Settings) bool { return len(s.Only(k.vended...)) > 0 }

// chosenIn reports whether a caller's settings choose credentials of any kind for this cloud.
func (k credentialKeys) chosenIn(s store.Settings) bool {
	anonymous, _ := strconv.ParseBool(strings.ToLower(s[k.anonymous])) // The store refuses a value that is no flag.
	return anonymous || k.in(s) || len(s.Only(k.own...)) > 0
}

// remove takes the credentials out of s, so that no part of them is mixed with others.
func (k credentialKeys) remove(s store.Settings) {
	for key := range s.Only(slices.Concat(k.vended, k.rest, k.expiry, []string{expiryKey})...) {
		delete(s, key)
	}
}

// end returns when the first of the credentials in s expires.
func (k credentialKeys) end(s store.Settings) time.Time {
	var ends []int64
	for _, keys := range [][]string{k.expiry, {expiryKey}} {
		for _, text := range s.Only(keys...) {
			if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
				ends = append(ends, ms)
			}
		}
		if len(ends) > 0 {
			return time.UnixMilli(slices.Min(ends))
		}
	}
	return time.Now().Add(assumedLife)
}

// access is what a REST catalog says about reaching a table's files.
type access struct {
	Config      map[string]string `json:"config"`
	Credentials []scope           `json:"storage-credentials"`
	Signing     signingConfig     `json:"remote-signing-config"`
}

// scope holds the settings for the locations that start with a prefix.
type scope struct {
	Prefix string            `json:"prefix"`
	Config map[string]string `json:"config"`
}

// settings returns the table's settings, with those of the longest prefix that covers a location on top.
func (a access) settings(location string) map[string]string {
	best := scope{}
	for _, s := range a.Credentials {
		if strings.HasPrefix(store.PlainPath(location), store.PlainPath(s.Prefix)) && (best.Config == nil || len(s.Prefix) > len(best.Prefix)) {
			best = s
		}
	}
	common := maps.Clone(a.Config)
	for _, keys := range clouds {
		if keys.in(best.Config) {
			keys.remove(common)
		}
	}
	return store.Layer(common, best.Config)
}

// openStore returns a table's store, with the settings and credentials that the catalog gave for it.
func (r *Catalog) openStore(id driver.Name, a access) store.Store {
	signer := &signer{catalog: r, id: id, access: a}
	open := func(prefix string) store.Store {
		vended := a.settings(prefix)
		given := store.Layer(r.settings, vended)
		cfg := store.Config{Overrides: r.Overrides, Vendors: map[store.Cloud]store.Vendor{}, Sign: signer.sign}
		for cloud, keys := range clouds {
			if keys.chosenIn(r.Overrides) {
				keys.remove(given)
				if keys.in(r.Overrides) {
					maps.Copy(given, store.Settings(r.settings).Only(keys.secret))
				}
			} else if keys.in(vended) {
				cfg.Vendors[cloud] = (&renewer{catalog: r, id: id, prefix: prefix, keys: keys, held: vended, expires: keys.end(vended)}).vend
			}
		}
		cfg.Props = store.Layer(given, r.Overrides)
		return r.NewStore(cfg)
	}
	if len(a.Credentials) == 0 {
		return open("")
	}
	stores := []prefixed{{"", open("")}}
	for _, s := range a.Credentials {
		stores = append(stores, prefixed{store.PlainPath(s.Prefix), open(s.Prefix)})
	}
	slices.SortStableFunc(stores, func(a, b prefixed) int { return len(b.prefix) - len(a.prefix) })
	return store.Routing(func(path string) (store.Store, error) {
		longest := slices.IndexFunc(stores, func(p prefixed) bool { return strings.HasPrefix(store.PlainPath(path), p.prefix) })
		return stores[longest].Store, nil
	})
}

// prefixed is the store for the paths that start with a prefix.
type prefixed struct {
	prefix string
	store.Store
}

// renewer gives out the credentials that came with a table, and fresh ones whenever it is asked again.
type renewer struct {
	catalog *Catalog
	id      driver.Name
	prefix  string
	keys    credentialKeys

	mu      sync.Mutex
	held    store.Settings
	expires time.Time
	asked   bool
}

// vend is a store.Vendor.
func (r *renewer) vend(ctx context.Context) (store.Settings, time.Time, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := !r.asked
	if r.asked = true; first && time.Now().Before(r.expires) {
		return r.held, r.expires, nil
	}
	r.catalog.publishStaged(ctx)
	path := r.catalog.accessPath(r.id)
	if slices.Contains(r.catalog.endpoints, credentialsEndpoint) {
		path = r.catalog.tablePath(r.id) + "/credentials"
	}
	var fresh access
	err := r.catalog.call(ctx, http.MethodGet, path, nil, &fresh)
	if err == nil && !r.keys.in(fresh.settings(r.prefix)) && strings.HasSuffix(path, "/credentials") {
		err = r.catalog.call(ctx, http.MethodGet, r.catalog.accessPath(r.id), nil, &fresh)
	}
	if settings := fresh.settings(r.prefix); err == nil && r.keys.in(settings) {
		r.held, r.expires = settings, r.keys.end(settings)
	} else if !time.Now().Before(r.expires) {
		return nil, r.expires, fmt.Errorf("cannot renew the storage credentials of table %s: %w", r.id, cmp.Or(err, errors.New("the catalog gave none")))
	}
	return r.held, r.expires, nil
}

// accessPath returns the path that loads a table without its history, which may be long.
func (r *Catalog) accessPath(id driver.Name) string { return r.tablePath(id) + "?snapshots=refs" }

// publishStaged creates the table if it is only staged, since access can be renewed only for a table that exists. If
// that fails, so does the renewal.
func (r *Catalog) publishStaged(ctx context.Context) {
	if r.staged != nil {
		if t := r.staged.Load(); t != nil {
			r.Publish(ctx, t)
		}
	}
}
