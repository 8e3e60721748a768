package addfiles

import (
	"context"
	"errors"
	"fmt"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// readKeys refuses files that repeat a key among themselves. It returns nil for a table without a key. The caller
// closes the result.
func (j *Job) readKeys(ctx context.Context, files []schema.DataFile, e *extension) (*lookup.Distinct, error) {
	at, err := scan.At(j.Table, scan.Version{})
	if err != nil {
		return nil, err
	}
	if e != nil {
		at.SetMapping(e.mapping)
	}
	keys, err := lookup.NewDistinctFiles(ctx, at, files, j.Budget)
	return keys, advise(j.Table, err)
}

// checkNewKeys refuses a version of the table that has one of the keys, which may be nil.
func checkNewKeys(ctx context.Context, keys *lookup.Distinct, t *catalog.Table) error {
	if keys == nil {
		return nil
	}
	at, err := scan.At(t, scan.Version{})
	if err != nil {
		return err
	}
	return advise(t, keys.CheckIn(ctx, at, lookup.Leaving{}))
}

func advise(t *catalog.Table, err error) error {
	if errors.Is(err, lookup.ErrRepeated) {
		return fmt.Errorf("%w, but %s takes one row for each key: copy the rows with 'nilas upsert', which keeps the last", err, t.Name)
	}
	return err
}
