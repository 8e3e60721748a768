package rowdelete

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/seq"
)

// checkKeys fails if the new values give a changed row the key of another row.
func (j *Job) checkKeys(ctx context.Context, at *scan.Table, c choice, files []*file) error {
	key, err := lookup.KeyOf(at.Columns)
	if err != nil {
		return err
	}
	b := j.Budget.Rest()
	defer b.Close()
	distinct := lookup.NewDistinct(key, b, true)
	defer distinct.Close()
	if err = addNewKeys(ctx, at, c, files, distinct, b.Split(b.Limit()/2)); err == nil {
		err = distinct.Check(ctx)
	}
	if err == nil {
		err = distinct.CheckIn(ctx, at, lookup.Leaving{IDs: c.ids(), Spares: func(batch arrow.RecordBatch) ([]bool, error) {
			mask, _, err := c.changes(batch)
			for row, changed := range mask {
				mask[row] = !changed
			}
			return mask, err
		}})
	}
	if errors.Is(err, lookup.ErrRepeated) {
		return fmt.Errorf("the update would repeat a key of %s, as %w; nothing was changed", at.Name, err)
	}
	return err
}

// addNewKeys gives distinct the changed rows of some files, with their new values. It closes the budget for reading.
func addNewKeys(ctx context.Context, at *scan.Table, c choice, files []*file, distinct *lookup.Distinct, reading *budget.Budget) error {
	defer reading.Close()
	needed := schema.Narrow(at.Columns.Fields(), append(c.ids(), at.Columns.IdentifierFieldIDs...))
	q, err := scan.Bind(iceberg.NewSchema(0, needed...), scan.Selection{}, nil)
	if err != nil {
		return err
	}
	refiner, err := q.Refiner()
	if err != nil {
		return err
	}
	reader := scan.NewReader(at.Store, reading)
	defer reader.Close()
	return seq.Each(reader.ReadTasks(ctx, at, q.Where(c.filter), seq.Of(tasksOf(files)...), nil), func(batch arrow.RecordBatch) error {
		batch, changed, err := c.edit(batch, false)
		if err == nil {
			batch, err = refiner.Refine(batch, changed)
		}
		if err != nil {
			return err
		}
		return distinct.Add(batch)
	})
}
