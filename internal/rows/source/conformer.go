package source

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source/columns"
)

// Conformer gives a caller's batches the canonical form of a schema. It matches columns by name and
// casts only without loss. It is not safe for concurrent use.
type Conformer struct {
	schema  *iceberg.Schema
	builder *columns.Builder
	// bound is the schema of the last batch, and bindings match its columns to the table's.
	bound    *arrow.Schema
	bindings []columns.Binding
	rows     int64
}

// NewConformer returns a conformer to sc.
func NewConformer(sc *iceberg.Schema) (*Conformer, error) {
	builder, err := columns.New(columns.Config{Schema: sc})
	return &Conformer{schema: sc, builder: builder}, err
}

// Conform returns the rows of batch. The result needs no Release, and is valid as long as batch is.
// An error counts rows from the first batch on.
func (c *Conformer) Conform(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	if batch.Schema() != c.bound {
		bindings, fault := c.builder.BindArrow(batch.Schema())
		if fault != nil {
			return nil, describe("the Arrow input", fault, c.schema)
		}
		c.bound, c.bindings = batch.Schema(), bindings
	}
	first := c.rows + 1
	c.rows += batch.NumRows()
	return c.builder.Conform(batch, c.bindings, func(row int, fault *columns.Error) error {
		return describe(fmt.Sprintf("row %d", first+int64(row)), fault, c.schema)
	})
}
