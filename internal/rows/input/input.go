// Package input opens what users name as a source of rows, whether plain files or a table, behind one interface.
// Whatever the source, its rows arrive in the canonical Arrow form of the schema that the caller asks for.
package input

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/rows/source"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
)

// Progress is told how many bytes of a stage are done. A negative total means that the total is unknown.
type Progress func(stage string, done, total int64)

// Input supplies rows for a table.
type Input interface {
	// Infer returns the input's columns united with known, which may be nil and whose types win.
	Infer(ctx context.Context, known *iceberg.Schema) (*iceberg.Schema, error)
	// Read yields the rows in the canonical Arrow form of sc. A bad row goes to reject, or fails if that is nil.
	Read(ctx context.Context, sc *iceberg.Schema, reject func(source.Reject) error) iter.Seq2[arrow.RecordBatch, error]
	// Survey looks at every row, so that Infer no longer guesses and Read no longer fails with source.ErrRetry.
	Survey(ctx context.Context) error
	// Peek returns the input's own columns, without any effect on Read.
	Peek(ctx context.Context) (*iceberg.Schema, error)
	// HasEvents reports whether the records are change events, which Read turns into rows for the table of ApplyTo.
	HasEvents() bool
	ApplyTo(debezium.Table)
	// Versions returns the schemas that change events and Avro messages state for their rows, as far as Infer has seen them.
	Versions() []*iceberg.StructType
	// Divert names the column in which Read keeps what no other can hold of a record of text.
	Divert(columns.Rest)
	// Trace has Read say where the rows of each batch came from, if the input can tell.
	Trace(func(source.Origins))
}

// Files is the input of plain files.
func Files(src *source.Source, progress Progress) Input {
	return files{src, progress}
}

type files struct {
	*source.Source
	progress Progress
}

func (f files) Read(ctx context.Context, sc *iceberg.Schema, reject func(source.Reject) error) iter.Seq2[arrow.RecordBatch, error] {
	return f.Source.Read(ctx, source.ReadOptions{Schema: sc, Reject: reject, Progress: f.progress.Reading(f.Source)})
}
