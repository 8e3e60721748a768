package rowdelete

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
)

// KeyColumns returns the columns of sc that names choose, as a source is to be read: optional and without defaults.
func KeyColumns(sc *iceberg.Schema, names []string) (*iceberg.Schema, error) {
	var fields []iceberg.NestedField
	for _, name := range names {
		c, err := schema.Find(sc, name)
		if err != nil {
			return nil, err
		}
		switch kind := schema.KindOf(c.Type); {
		case len(c.Path) > 1:
			return nil, errs.Invalid("column %s lies inside another, and a key is made of top-level columns: use --where", c.FullName())
		case kind == schema.Other || kind.Floating():
			return nil, errs.Invalid("column %s is a %s, which cannot be part of a key: use --where", c.FullName(), schema.TypeName(c.Type))
		case slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.ID == c.ID }):
			return nil, errs.Invalid("the key names column %s twice", c.FullName())
		}
		fields = append(fields, iceberg.NestedField{ID: c.ID, Name: c.Name, Type: c.Type})
	}
	return iceberg.NewSchema(0, fields...), nil
}

// Keys prepares the removal of the rows that equal one of source in all columns, which are from KeyColumns. A
// null equals nothing. The source is read to its end first, and may use a quarter of the job's budget meanwhile.
func (j *Job) Keys(ctx context.Context, columns *iceberg.Schema, source scan.Batches) (Removal, error) {
	at, err := j.snapshot()
	if err != nil {
		return Removal{}, err
	}
	share := j.Budget.Limit() / 4
	keys := deletes.NewLookup(columns, j.Budget.Share(share))
	defer keys.Close()
	var names []string
	var extents []*extent
	for _, f := range columns.Fields() {
		c, _ := schema.ColumnByID(at.Columns, f.ID)
		names = append(names, f.Name)
		extents = append(extents, &extent{column: c, compare: schema.Compare(c.Type), values: map[string]bool{}})
	}
	var scratch []byte
	for batch, err := range source {
		if err == nil {
			err = keys.Add(batch, func(row int) {
				for i, e := range extents {
					scratch = schema.ValueAt(scratch, batch.Column(i), row)
					e.add(scratch)
				}
			})
		}
		if err != nil {
			return Removal{}, err
		}
	}
	if err := keys.Finish(ctx); err != nil {
		return Removal{}, err
	}
	bounds := make([]*filter.Filter, len(extents))
	for i, e := range extents {
		bounds[i] = e.filter()
	}
	rest := *j
	rest.Budget = j.Budget.Share(j.Budget.Limit() - share)
	chosen := choice{filter: filter.And(bounds...)}
	// A list of all the values of a single column says everything, and lets whole files go unread.
	if len(extents) > 1 || extents[0].values == nil {
		chosen.keys, chosen.columns = keys, names
	}
	return rest.remove(ctx, at, chosen)
}

// An extent lists values up to this number and size. A list also prunes buckets, and files between its values.
const mostListed, longestListed = 1024, 256

// extent is what pruning knows of one column of the keys.
type extent struct {
	column       schema.Column
	compare      func(a, b schema.Value) int
	lower, upper schema.Value
	// values is nil once they are too many.
	values map[string]bool
}

func (e *extent) add(v schema.Value) {
	v = schema.Widen(e.column.Type, v)
	if e.lower == nil || e.compare(v, e.lower) < 0 {
		e.lower = bytes.Clone(v)
	}
	if e.upper == nil || e.compare(v, e.upper) > 0 {
		e.upper = bytes.Clone(v)
	}
	if e.values == nil || e.values[string(v)] {
		return
	}
	if e.values[string(v)] = true; len(e.values) > mostListed || len(v) > longestListed {
		e.values = nil
	}
}

// filter selects at least the values that were added.
func (e *extent) filter() *filter.Filter {
	if e.values == nil {
		return filter.Between(e.column, e.lower, e.upper)
	}
	var values []schema.Value
	for v := range e.values {
		values = append(values, schema.BytesValue(nil, v))
	}
	return filter.In(e.column, values)
}
