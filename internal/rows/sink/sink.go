// Package sink writes batches in the output formats.
package sink

import (
	"io"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// The output formats.
const (
	Table   = "table"
	CSV     = "csv"
	JSONL   = "jsonl"
	Parquet = "parquet"
	// Arrow is the IPC stream, and ArrowFile the IPC file, which adds a footer.
	Arrow     = "arrow"
	ArrowFile = "arrow-file"
)

// Writer takes batches in the canonical Arrow form of its schema. Output is complete only after Close,
// which does not close the destination.
type Writer interface {
	Write(batch arrow.RecordBatch) error
	Close() error
}

// Config describes an output.
type Config struct {
	Format string
	Schema *iceberg.Schema
	// Terminal escapes in CSV what a terminal would obey. Tables and JSON always do.
	Terminal bool
	// Budget holds Parquet's row groups.
	Budget *budget.Budget
}

// FormatOf returns the format that a file's extension stands for, or "".
func FormatOf(path string) string {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".csv":
		return CSV
	case ".jsonl", ".ndjson", ".json":
		return JSONL
	case ".parquet", ".pq":
		return Parquet
	case ".arrow", ".feather", ".ipc":
		return ArrowFile
	case ".arrows":
		return Arrow
	default:
		return ""
	}
}

// New starts an output. It writes nothing before the first Write or Close.
func New(out io.Writer, c Config) (Writer, error) {
	sc, err := schema.ToArrow(c.Schema)
	if err != nil {
		return nil, err
	}
	switch c.Format {
	case Table:
		return &tableWriter{out: out, fields: c.Schema.Fields()}, nil
	case CSV:
		return newCSV(out, c.Schema.Fields(), c.Terminal), nil
	case JSONL:
		return newJSONL(out, c.Schema.Fields()), nil
	case Arrow:
		return ipc.NewWriter(out, ipc.WithSchema(sc)), nil
	case ArrowFile:
		return ipc.NewFileWriter(out, ipc.WithSchema(sc))
	default:
		return nil, errs.Invalid("unknown output format %q: use table, csv, jsonl, parquet or arrow", c.Format)
	}
}
