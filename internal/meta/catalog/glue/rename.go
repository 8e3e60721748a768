package glue

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog/driver"
)

// The parameters of a table that is being renamed.
const (
	// closedType replaces the table's type, so that no engine takes it for an Iceberg table and commits to it.
	closedType = "NILAS_RENAMING"
	// renamingTo, on the old entry, has the new name.
	renamingTo = "nilas.renaming-to"
	// renamedAt, on the new entry, has the metadata file at which the old one was closed.
	renamedAt = "nilas.renamed-at"
)

// renaming returns the error for an entry that a rename has closed, and nil for any other.
func renaming(id driver.Name, t *types.Table) error {
	to, err := driver.ParseName(t.Parameters[renamingTo])
	if err != nil || t.Parameters[glueType] != closedType {
		return nil
	}
	return &driver.Renaming{From: id, To: to}
}

// Move takes three requests, because Glue cannot rename. It closes the old entry under the version check, creates
// the new one and deletes the old one. No commit can land on the old entry once the new one has been copied from it.
// A second call finishes a first that stopped halfway.
func (g *Catalog) Move(ctx context.Context, from, to driver.Name) error {
	old, err := g.close(ctx, from, to)
	if err != nil {
		return err
	}
	pointer := old.Parameters[gluePointer]
	_, err = g.client.CreateTable(ctx, &glue.CreateTableInput{
		CatalogId: g.catalogID, DatabaseName: &to.Namespace, TableInput: entry(old, to.Table, map[string]string{renamedAt: pointer}),
	}, once)
	_, refused := errors.AsType[*driver.Refusal](classify(err))
	if err != nil {
		// The entry may be that of an earlier call, or of this request whose answer was lost.
		switch found, missing := g.entryOf(ctx, to); {
		case missing == nil && found.Parameters[renamedAt] == pointer:
		case missing == nil:
			return g.reopen(ctx, from, old, driver.Taken(to.String()))
		case refused && errors.Is(missing, errs.ErrNotFound):
			return g.reopen(ctx, from, old, err)
		default:
			return halfway(from, to, err)
		}
	}
	_, err = g.client.DeleteTable(ctx, &glue.DeleteTableInput{CatalogId: g.catalogID, DatabaseName: &from.Namespace, Name: &from.Table}, once)
	if err != nil && glueCode(err) != glueMissing {
		return halfway(from, to, err)
	}
	return nil
}

func halfway(from, to driver.Name, cause error) error {
	return errs.Mark(errs.ErrPartlyDone, "%s (%s)", (&driver.Renaming{From: from, To: to}).Error(), cause.Error())
}

// close stops all commits to a table, and returns its entry as it then is. It tries again after a lost race.
func (g *Catalog) close(ctx context.Context, from, to driver.Name) (*types.Table, error) {
	const attempts = 20
	var failed error
	for attempt := 0; ; attempt++ {
		t, err := g.fetch(ctx, from)
		if closed, ok := errors.AsType[*driver.Renaming](err); ok && closed.To == to {
			return t, nil
		} else if err != nil && attempt > 0 {
			return nil, err
		} else if err != nil {
			return nil, &driver.Refusal{Cause: err, Certain: true}
		}
		if refusal, ok := errors.AsType[*driver.Refusal](failed); failed != nil && (!ok || !refusal.Passing) || attempt == attempts {
			return nil, failed
		}
		failed = g.update(ctx, from, t, entry(t, from.Table, map[string]string{glueType: closedType, renamingTo: to.String()}))
	}
}

// reopen undoes close, and returns why the table was not renamed.
func (g *Catalog) reopen(ctx context.Context, id driver.Name, closed *types.Table, cause error) error {
	if err := g.update(ctx, id, closed, entry(closed, id.Table, nil)); err != nil {
		return errs.Mark(errs.ErrPartlyDone, "%s (%s, and then %s)", renaming(id, closed).Error(), cause.Error(), err.Error())
	}
	return &driver.Refusal{Cause: fmt.Errorf("cannot rename %s: %w", id, cause), Certain: true}
}

// entry returns an open copy of a table's entry under a name, with further parameters.
func entry(t *types.Table, name string, more map[string]string) *types.TableInput {
	parameters := maps.Clone(t.Parameters)
	parameters[glueType] = "ICEBERG"
	delete(parameters, renamingTo)
	maps.Copy(parameters, more)
	return &types.TableInput{
		Name: &name, TableType: t.TableType, Parameters: parameters, StorageDescriptor: t.StorageDescriptor, PartitionKeys: t.PartitionKeys,
		Description: t.Description, Owner: t.Owner, Retention: t.Retention,
	}
}
