package load

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/meta/commit"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
)

// keepKeys returns the check of a change that adds rows without folding them by key. It refuses a table that has
// got another key than the one that the rows were checked for. It also refuses a row that stays in the table and has
// the key of a new one, unless keys is nil.
func (a *attempt) keepKeys(keys *lookup.Distinct, leaving lookup.Leaving) preparer {
	checked := a.target.Columns.IdentifierFieldIDs
	// The overwrite chooses the rows that leave by some columns. If those are all part of the key, every old row that
	// has a new row's key leaves too, so there is nothing to check.
	implied := !slices.ContainsFunc(leaving.IDs, func(id int) bool { return !slices.Contains(checked, id) })
	return func(ctx context.Context, current *catalog.Table, _ *commit.Change) error {
		key := current.Schema().IdentifierFieldIDs
		if len(key) > 0 && !slices.Equal(slices.Sorted(slices.Values(key)), slices.Sorted(slices.Values(checked))) {
			return commit.Conflict(current, "it has a new key, which the rows were not checked for; nothing was changed: run it again")
		}
		if keys == nil || implied {
			return nil
		}
		at, err := scan.At(current, scan.Version{})
		if err != nil {
			return err
		}
		at.Columns = a.target.Table.Schema()
		return a.advise(keys.CheckIn(ctx, at, leaving))
	}
}

// advise adds the way out to the error of a repeated key.
func (a *attempt) advise(err error) error {
	if errors.Is(err, lookup.ErrRepeated) {
		return fmt.Errorf("%w, but %s takes one row for each key: correct the input, or use 'nilas upsert', which keeps the last", err, a.Name)
	}
	return err
}
