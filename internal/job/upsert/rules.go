package upsert

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/rowcodec"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/lookup"
	"github.com/nilas-io/nilas/internal/schema"
)

// rules are what a table says about its rows and how to fold them.
type rules struct {
	props.Keyed
	key lookup.Key
	// fields are the top-level columns, in the order of a row's cells.
	fields []iceberg.NestedField
	// sequence is the place of the sequence field among them, or -1.
	sequence int
	// budget is the upsert's, which bounds the size of a row.
	budget *budget.Budget
}

func rulesOf(t *catalog.Table, sc *iceberg.Schema) (r rules, err error) {
	if t.Metadata.Version() < 2 {
		return r, errs.Unsupported("table %s has format version 1, without the delete files that an upsert writes: upgrade it with '{nilas alter %[1]s AlterOptions.FormatVersion} 2'",
			t.Name)
	}
	if r.key, err = lookup.KeyOf(sc); err != nil {
		return r, err
	}
	if len(r.key) == 0 {
		return r, errs.Invalid("table %s has no key, so an upsert cannot tell which row a record changes: give it one with '{nilas alter %[1]s AlterOptions.Key} COLUMNS'",
			t.Name)
	}
	r.Keyed, err = props.ForKeyed(t.Metadata.Properties(), sc)
	r.fields = sc.Fields()
	r.sequence = slices.IndexFunc(r.fields, func(f iceberg.NestedField) bool { return r.Sequence != nil && f.ID == *r.Sequence })
	return r, err
}

// combines reports whether a row is made from several records, rather than chosen among them.
func (r *rules) combines() bool {
	return r.Engine == props.PartialUpdate || r.Engine == props.Aggregation
}

// function says how an engine that combines folds a column.
func (r *rules) function(f iceberg.NestedField) string {
	if function, named := r.Aggregates[f.ID]; named && r.Engine == props.Aggregation {
		return function
	}
	return props.LastNonNull
}

func (r *rules) holdsKey(f iceberg.NestedField) bool {
	return schema.Narrow([]iceberg.NestedField{f}, r.key.IDs()) != nil
}

// batchOf returns the cells of a row as a batch.
func (r *rules) batchOf(cells []byte) (arrow.RecordBatch, error) {
	columns, err := schema.ToArrow(iceberg.NewSchema(0, r.fields...))
	if err != nil {
		return nil, err
	}
	row := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	rowcodec.BuildRow(row.Fields(), cells)
	return row.NewRecordBatch(), nil
}

// describeRow shows the key of a row.
func (r *rules) describeRow(cells []byte) string {
	batch, err := r.batchOf(cells)
	if err != nil {
		return err.Error()
	}
	return r.key.In(batch).Describe(0)
}

// follow adapts to what another writer did to the table's definition, or returns a conflict. It reports whether rows
// have more columns now: their values, such as a backfill's, must survive an engine that keeps what a record omits.
func (r *rules) follow(t *catalog.Table) (grown bool, err error) {
	conflict := func(what string) (bool, error) {
		return false, errs.Mark(errs.ErrConflict, "another writer changed the %s of %s meanwhile; nothing was changed: run it again", what, t.Name)
	}
	now, err := rulesOf(t, t.Schema())
	switch {
	case err != nil || !slices.Equal(slices.Sorted(slices.Values(r.key.IDs())), slices.Sorted(slices.Values(now.key.IDs()))):
		return conflict("key or the merge settings")
	case r.Engine != now.Engine || !maps.Equal(r.Aggregates, now.Aggregates) || (r.Sequence == nil) != (now.Sequence == nil),
		r.Sequence != nil && *r.Sequence != *now.Sequence:
		return conflict("merge settings")
	}
	added := map[int]iceberg.NestedField{}
	for _, f := range now.fields {
		added[f.ID] = f
	}
	fields := slices.Clone(r.fields)
	for i, old := range r.fields {
		f, kept := added[old.ID]
		if !kept || !f.Type.Equals(old.Type) {
			return conflict("columns")
		}
		fields[i].Name = f.Name
		delete(added, f.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(added)) {
		f := added[id]
		if f.Required || f.WriteDefault != nil || f.InitialDefault != nil {
			return conflict("columns")
		}
		fields = append(fields, f)
	}
	if grown = len(added) > 0 && r.combines(); grown {
		r.fields = fields
	}
	return grown, nil
}
