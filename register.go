package nilas

import (
	"context"
	"errors"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
)

// RegisterOptions adjust Register.
type RegisterOptions struct {
	// DryRun checks the name and reads the metadata, and changes nothing.
	DryRun bool
}

// Register adds an existing table to the catalog by the location of its newest metadata file. It copies nothing, so
// no other catalog should go on writing the same table. A name that is taken is ErrInvalidInput.
func (c *Catalog) Register(ctx context.Context, name, metadataFile string, opts RegisterOptions) (Report, error) {
	name, err := catalog.FullName(name)
	if err != nil {
		return Report{}, err
	}
	ctx, call := c.begin(ctx, name)
	if !opts.DryRun {
		_, err = c.inner.Register(ctx, name, metadataFile)
	} else if _, err = c.inner.Load(ctx, name); err == nil {
		err = catalog.Taken(name)
	} else if errors.Is(err, ErrNotFound) {
		_, err = c.inner.OpenFile(ctx, metadataFile)
	}
	if errors.Is(err, catalog.ErrExists) {
		err = errs.Invalid("%w", err)
	}
	return call.committed(nil, opts.DryRun), err
}
