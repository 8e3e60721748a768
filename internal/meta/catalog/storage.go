package catalog

import (
	"context"
	"maps"
	"net/url"
	"strings"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/gcs"
)

// Storage is what a task or a split tells another process about where its files are and how new ones are protected.
// It holds no secret. Its zero value is for local files.
type Storage struct {
	// Table and TableUUID let a worker that has the catalog ask it for the table's settings and credentials.
	Table     string `json:"table,omitempty"`
	TableUUID string `json:"table_uuid,omitempty"`
	// Endpoint is the server that the planner used. A worker only compares it, and never connects to it.
	Endpoint string `json:"endpoint,omitempty"`
	// Settings say how files are written and deleted.
	Settings store.Settings `json:"settings,omitempty"`
}

// travelling are the settings, beside those for S3's encryption, that a task takes to its worker.
var travelling = []string{"s3.acl", "s3.write.storage-class", store.WriteTagPrefix, store.DeleteTagPrefix, gcs.KeyDigest}

// StorageOf describes how a store reaches and writes a path.
func StorageOf(ctx context.Context, s store.Store, path string) (Storage, error) {
	settings, err := s.Settings(ctx, path)
	if settings == nil {
		return Storage{}, err
	}
	encryption, err := settings.Encryption()
	described := Storage{Settings: settings.Only(travelling...)}
	maps.Copy(described.Settings, encryption.Public())
	if settings.DeletesDisabled() {
		described.Settings[store.DeleteEnabledKey] = "false"
	}
	if u, _ := url.Parse(settings[store.CloudOf(path).EndpointKey()]); u != nil {
		described.Endpoint = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	return described, err
}

// Storage describes how the table reaches and writes a path.
func (t *Table) Storage(ctx context.Context, path string) (Storage, error) {
	described, err := StorageOf(ctx, t.Store, path)
	if t.InREST() && described.Settings != nil {
		described.Table, described.TableUUID = t.Name, t.Metadata.TableUUID().String()
	}
	return described, err
}

// Encryption returns the settings that choose the encryption of new files, or none if that is left to the bucket.
func (s Storage) Encryption() store.Settings {
	return s.Settings.Only(store.SSETypeKey, store.SSEKeyKey, store.SSEDigestKey, gcs.KeyDigest)
}

// StoreFor returns the store with which a worker reaches path, one of the files of a task or split. The argument
// planned comes from that task or split, which anyone may have written. The endpoint and the credentials are therefore
// always the worker's own, or those that its catalog gives.
func (c *Catalog) StoreFor(ctx context.Context, planned Storage, path string) (store.Store, error) {
	s := c.store
	if isREST(c.backend) && planned.Table != "" {
		// A worker that may not load the table, or comes after it was renamed, still has the plan's settings.
		if t, err := c.Load(ctx, planned.Table); err == nil && t.Metadata.TableUUID().String() == planned.TableUUID {
			return t.Store, nil
		}
	}
	own, err := s.Settings(ctx, path)
	if err != nil {
		return nil, err
	}
	endpointKey := store.CloudOf(path).EndpointKey()
	if own != nil && own[endpointKey] == "" && planned.Endpoint != "" && !isAWS(planned.Endpoint) {
		return nil, errs.Invalid("%s is on the server %s, and a task or split cannot choose where this process sends its credentials: "+
			"if you trust that server, pass {Options.Config} %[3]s=%[2]s, or name the table's catalog with {Options.Catalog}",
			path, planned.Endpoint, endpointKey)
	}
	// A plan can add protection, and cannot take the worker's own away.
	settings := planned.Settings.Only(travelling...)
	if kind := planned.Settings[store.SSETypeKey]; kind != "" && !strings.EqualFold(kind, "none") {
		maps.Copy(settings, planned.Encryption())
	}
	if planned.Settings.DeletesDisabled() {
		settings[store.DeleteEnabledKey] = "false"
	}
	return store.Protected(s, settings), nil
}

// isAWS reports whether an endpoint is one of Amazon's, which a worker without any endpoint finds by itself.
func isAWS(endpoint string) bool {
	u, err := url.Parse(endpoint)
	return err == nil && strings.HasSuffix(u.Hostname(), ".amazonaws.com") && strings.Contains("."+u.Hostname(), ".s3")
}
