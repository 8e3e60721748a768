package modeltest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas"
	"github.com/nilas-io/nilas/internal/schema"
)

// sameBytes has the retypes after which a value is the same cell. A column keeps its name through those, so the model
// expects the values of a writer that still knows the old type, and finds out if they are lost.
var sameBytes = map[string]string{
	"string": "binary", "binary": "string", "uuid": "binary", "fixed[3]": "binary", "timestamp": "timestamptz", "timestamptz": "timestamp",
	"list<long>": "list<long not null>", "list<list<boolean>>": "list<list<boolean> not null>",
	schema.TypeName(iceberg.DecimalTypeOf(20, 2)): "decimal(19,2)", schema.TypeName(iceberg.DecimalTypeOf(38, 10)): "decimal(37,10)",
}

// retype converts a column. One that becomes text gets a new stem too, since its cells change.
func (w *writer) retype(r *rand.Rand) *operation {
	fields := slices.DeleteFunc(w.fields(), func(f iceberg.NestedField) bool {
		return f.Name[0] != 'c' || sameBytes[schema.TypeName(f.Type)] == "" && schema.KindOf(f.Type) == schema.Other
	})
	if len(fields) == 0 {
		return nil
	}
	var opts nilas.AlterOptions
	f := pick(r, fields...)
	name, to := f.Name, sameBytes[schema.TypeName(f.Type)]
	if to == "" {
		name, to = fmt.Sprint("c", w.next()), "string"
		opts.RenameColumns = []string{f.Name + "=" + name}
	}
	opts.RetypeColumns = []string{name + " " + to}
	return &operation{
		text:     fmt.Sprintf("%s to %s", declare([]iceberg.NestedField{f}), opts.RetypeColumns),
		refusals: []string{"which does not convert", "partitioned by it", "would lose the column's values"},
		call: func(ctx context.Context) error {
			_, err := w.table.Alter(ctx, opts)
			return err
		},
		land: func(s *state, _ *landing) {
			delete(s.columns, stem(f.Name))
			s.setColumns(opts.RetypeColumns[0])
			for ver, row := range s.rows {
				if v, valid := row.cells[stem(f.Name)].(schema.Value); valid && name != f.Name {
					row.cells = maps.Clone(row.cells)
					row.cells[name] = schema.Value(schema.Format(f.Type, schema.Widen(f.Type, v)))
					s.rows[ver] = row
				}
			}
		},
	}
}
