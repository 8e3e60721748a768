package erase

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/meta/catalog"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
)

// The reserved ids of two columns of a position delete file. Some writers store the whole deleted row in the second.
const (
	deletedPositionID = 2147483545
	deletedRowID      = 2147483544
)

// parquetFile is a data file, a delete file or an orphan, read without a manifest.
type parquetFile struct {
	*read.File
	*subject
	mapping iceberg.NameMapping
}

func (s *subject) open(ctx context.Context, t *catalog.Table, b *budget.Budget, path string, size int64) (parquetFile, error) {
	mapping, err := props.NameMapping(t.Metadata.Properties())
	if err != nil {
		return parquetFile{}, err
	}
	if mapping == nil {
		mapping = s.columns.NameMapping()
	}
	file, err := read.Open(ctx, read.Recorded(t.Store, path, size), b)
	return parquetFile{file, s, mapping}, err
}

// fields returns the columns that the subject reads, in a form in which a file that lacks one has its default or nulls there.
func (s *subject) fields() []iceberg.NestedField {
	return nullable(schema.Narrow(s.columns.Fields(), s.ids))
}

func nullable(fields []iceberg.NestedField) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i, f := range fields {
		fields[i].Required = false
		if parent, ok := f.Type.(*iceberg.StructType); ok {
			fields[i].Type = &iceberg.StructType{FieldList: nullable(parent.FieldList)}
		}
	}
	return fields
}

// inRows looks for the subject among the rows of a file. With partly, a row is a hint if the file has only some of the
// chosen columns and the row agrees with those.
func (f parquetFile) inRows(ctx context.Context, partly bool) (trace, error) {
	has, fields := f.IDs(), f.fields()
	lacks := func(id int) bool { return len(has) > 0 && !has[id] }
	switch {
	case has[deletedPositionID] && !has[deletedRowID]:
		return clean, nil
	case len(fields) == 0: // The filter is a constant.
		if f.chosen.Filter().Stats(nil) == filter.None {
			return clean, nil
		}
		return held, nil
	case !slices.ContainsFunc(f.ids, func(id int) bool { return !lacks(id) }):
		return clean, nil
	case has[deletedRowID]:
		fields = []iceberg.NestedField{{ID: deletedRowID, Name: "row", Type: &iceberg.StructType{FieldList: fields}}}
	}
	found, some := clean, f.chosen.Filter().On(slices.DeleteFunc(slices.Clone(f.chosen.IDs), lacks)...)
	partly = partly && slices.ContainsFunc(f.chosen.IDs, lacks)
	for batch, err := range f.Read(ctx, read.Options{Schema: iceberg.NewSchema(0, fields...), Mapping: f.mapping}) {
		if err != nil {
			return clean, err
		}
		if keep, err := f.spares(batch); err != nil || slices.Contains(keep, false) {
			return held, err
		}
		if !partly {
			continue
		}
		matches, err := some.Eval(batch)
		if err != nil {
			return clean, err
		}
		for i := range matches.Len() {
			if matches.Value(i) {
				found = hinted
			}
		}
	}
	return found, nil
}

// textIDs returns the chosen columns that hold strings or bytes.
func (s *subject) textIDs() []int {
	return slices.DeleteFunc(slices.Clone(s.chosen.IDs), func(id int) bool {
		t, _ := s.columns.FindTypeByID(id)
		return schema.KindOf(t) != schema.String && schema.KindOf(t) != schema.Binary
	})
}

func (s *subject) hasText() bool { return len(s.textIDs()) > 0 }

// inDictionaries looks for the subject's values among the entries that no row uses. Arrow's writers store all of a
// categorical column's strings in each file, whichever rows that has, and its statistics do not cover them.
func (f parquetFile) inDictionaries(ctx context.Context) (trace, error) {
	fields := schema.Narrow(f.fields(), f.textIDs())
	found, err := f.HasUnusedEntry(ctx, read.Options{Tested: fields, Filter: f.chosen.Filter(), Mapping: f.mapping})
	if !found {
		return clean, err
	}
	return f.part(), err
}
