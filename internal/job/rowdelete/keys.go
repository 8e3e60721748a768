package rowdelete

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// Keys chooses the rows that equal one of source in all columns, which are from lookup.KeyColumns. A
// null equals nothing. The source is read to its end first, and may use a quarter of the job's budget meanwhile.
func (j *Job) Keys(ctx context.Context, columns *iceberg.Schema, source scan.Batches) (_ Choice, err error) {
	if err := j.Table.Writable(); err != nil {
		return Choice{}, err
	}
	keys := deletes.NewLookup(columns, j.hold(j.Budget.Limit()/4))
	j.release = append(j.release, keys.Close)
	defer func() {
		if err != nil {
			j.Close(ctx, nil, err)
		}
	}()
	var ids []int
	var names []string
	var extents []*lookup.Extent
	for _, f := range columns.Fields() {
		c, _ := schema.ColumnByID(j.Table.Schema(), f.ID)
		ids, names = append(ids, f.ID), append(names, f.Name)
		extents = append(extents, lookup.NewExtent(c, lookup.RowExtent))
	}
	var scratch []byte
	for batch, err := range source {
		if err == nil {
			err = keys.Add(batch, func(row int) {
				for i, e := range extents {
					scratch = schema.ValueAt(scratch, batch.Column(i), row)
					e.Add(scratch)
				}
			})
		}
		if err != nil {
			return Choice{}, err
		}
	}
	if err := keys.Finish(ctx); err != nil {
		return Choice{}, err
	}
	bounds := make([]*filter.Filter, len(extents))
	for i, e := range extents {
		bounds[i] = e.Filter()
	}
	chosen := choice{filter: filter.And(bounds...)}
	// A list of all the values of a single column says everything, and lets whole files go unread.
	if len(extents) > 1 || !extents[0].Exact() {
		chosen.keys, chosen.columns = keys, names
	}
	return Choice{chosen, ids}, nil
}
