package catalog

import (
	"context"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
	"github.com/nilas-io/nilas/internal/meta/catalog/rest"
	"github.com/nilas-io/nilas/internal/store"
	"github.com/nilas-io/nilas/internal/store/s3"
)

// Some hosted catalogs delete a table's files themselves, and let no client do it. This file recognizes them.

// InS3Tables reports whether the table is one of Amazon's S3 Tables. That service alone deletes the table's files.
func (t *Table) InS3Tables() bool { return s3.InTableBucket(t.Metadata.Location()) }

// CatalogPurges reports whether only the catalog can delete the files of a dropped table. That is so in S3 Tables, and
// where the client has no keys and relies on a remote signer, which signs nothing for a table that is gone.
func (t *Table) CatalogPurges(ctx context.Context) bool {
	settings, _ := t.Store.Settings(ctx, store.Join(t.Metadata.Location(), "")) // Any other use of the store reports the error.
	return t.InS3Tables() || settings.SignsRemotely() && settings["s3.access-key-id"]+settings["client.access-key-id"] == ""
}

// Purge drops the table, and has the catalog delete its files.
func (t *Table) Purge(ctx context.Context) error {
	r, ok := t.backend.(*rest.Catalog)
	if !ok {
		return errs.Unsupported("only a REST catalog can purge %s: drop it through that of S3 Tables", t.Name)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := driver.Detach(ctx)
	defer cancel()
	return r.Purge(ctx, t.id)
}
