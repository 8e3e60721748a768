// Package router puts the back ends together as the one store that jobs use. A path's scheme alone decides which back
// end gets it. A new back end is one more entry here.
package router

import (
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/azure"
	"github.com/nilas-io/nilas/internal/store/gcs"
	"github.com/nilas-io/nilas/internal/store/local"
	"github.com/nilas-io/nilas/internal/store/s3"
)

// stallTimeout is how long a remote read may bring nothing before it is reopened.
const stallTimeout = 30 * time.Second

// New returns a store that picks local disk or a cloud by each path's scheme, counts its requests, and resumes broken
// remote streams. It reads no cloud's configuration until a path in that cloud is used.
func New(cfg store.Config) store.Store {
	remote := func(s store.Store) store.Store { return store.Resuming(store.Counting(s), stallTimeout) }
	disk := store.Counting(local.Store{})
	clouds := map[store.Cloud]store.Store{store.S3: remote(s3.New(cfg)), store.GCS: remote(gcs.New(cfg)), store.Azure: remote(azure.New(cfg))}
	return store.Routing(func(path string) (store.Store, error) {
		scheme := store.Scheme(path)
		if scheme == "" || scheme == "file" {
			return disk, nil
		}
		if s := clouds[store.CloudOf(path)]; s != nil {
			return s, nil
		}
		return nil, errs.Unsupported("%s: %s storage is not supported; locations must be local, s3://, gs:// or abfss://", path, scheme)
	})
}

// Ignored returns the keys of props that look like the settings of a cloud but have no effect.
func Ignored(props map[string]string) []string {
	return slices.Concat(s3.Keys.Ignored(props), gcs.Keys.Ignored(props), azure.Keys.Ignored(props))
}
