package nilas

import (
	"context"

	"github.com/nilas-io/nilas/internal/errs"
)

func newFileScanner(_ context.Context, _ *Catalog, source string, _ ScanOptions) (scanner, error) {
	return nil, errs.Unsupported("%s is not a table, and plain files cannot be scanned", source)
}
