// Package sink writes batches in the output formats. Rows keep their order, and a value that a format cannot hold is an
// error, never a silent change. Only the table format, which is for people, may show a value inexactly.
package sink

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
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

// writer is one format. Close completes the output and does not close the destination.
type writer interface {
	Write(batch arrow.RecordBatch) error
	Close() error
}

// Config describes an output.
type Config struct {
	Format string
	Schema *iceberg.Schema
	// Terminal escapes in CSV what a terminal would obey. Tables and JSON always do.
	Terminal bool
	// Budget holds Parquet's row groups, and text on its way out.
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

// Misleading reports whether a file's extension stands for a well-known format that this package does not write.
func Misleading(path string) bool {
	others := []string{".tsv", ".gz", ".zst", ".bz2", ".xz", ".zip", ".xls", ".xlsx", ".orc", ".avro"}
	return slices.Contains(others, strings.ToLower(filepath.Ext(path)))
}

// Copy writes batches in the canonical Arrow form of c.Schema, and returns the number of rows. If the
// stream fails before its first batch, nothing is written.
func Copy(ctx context.Context, out io.Writer, c Config, batches iter.Seq2[arrow.RecordBatch, error]) (rows int64, err error) {
	w, err := newWriter(ctx, out, c)
	if err != nil {
		return 0, err
	}
	switch w := w.(type) {
	case *lineWriter:
		defer w.wait()
	case parquetWriter:
		defer w.stream.Abort()
	}
	if c.Format == Arrow || c.Format == ArrowFile {
		batches = schema.Export(c.Schema, batches)
	}
	for batch, err := range batches {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = w.Write(batch)
		}
		if err != nil {
			return 0, err
		}
		rows += batch.NumRows()
	}
	return rows, w.Close()
}

func newWriter(ctx context.Context, out io.Writer, c Config) (writer, error) {
	sc, err := schema.ExportSchema(c.Schema)
	if err != nil {
		return nil, err
	}
	switch c.Format {
	case Table:
		return &tableWriter{out: out, fields: c.Schema.Fields()}, nil
	case CSV:
		return newCSV(out, c.Budget, c.Schema.Fields(), c.Terminal), nil
	case JSONL:
		return newJSONL(out, c.Budget, c.Schema.Fields()), nil
	case Parquet:
		w, err := write.NewStreamWriter(out, c.Schema, nil, c.Budget)
		return parquetWriter{ctx, w, c.Budget}, err
	case Arrow:
		buffered := bufio.NewWriterSize(out, arrowBuffer)
		return arrowWriter{ipc.NewWriter(buffered, ipc.WithSchema(sc)), buffered}, nil
	case ArrowFile:
		buffered := bufio.NewWriterSize(out, arrowBuffer)
		w, err := ipc.NewFileWriter(buffered, ipc.WithSchema(sc))
		return arrowWriter{w, buffered}, err
	default:
		return nil, errs.Invalid("unknown output format %q: use table, csv, jsonl, parquet or arrow", c.Format)
	}
}

const arrowBuffer = 32 << 10

// arrowWriter joins the small buffers of a batch, of which a wide table has thousands, into fewer writes.
type arrowWriter struct {
	ipc writer
	out *bufio.Writer
}

func (w arrowWriter) Write(batch arrow.RecordBatch) error {
	return cmp.Or(w.ipc.Write(batch), w.out.Flush())
}

func (w arrowWriter) Close() error { return cmp.Or(w.ipc.Close(), w.out.Flush()) }

type parquetWriter struct {
	ctx    context.Context
	stream *write.StreamWriter
	budget *budget.Budget
}

func (w parquetWriter) Write(batch arrow.RecordBatch) error {
	// A page cannot end within a row, so a large row is held twice: in the buffer and as a page. Picking and
	// compressing it make further copies, but only for a moment, and the reader of such a row has borrowed memory for
	// them.
	const copies = 2
	all := array.RecordToStructArray(batch)
	defer all.Release()
	if copies*int64(all.Data().SizeInBytes()) > w.budget.Limit() {
		for row := range all.Len() {
			if need := copies * valueSize(all, row); need > w.budget.Limit() {
				return w.budget.RowTooLarge("writing one row as Parquet", need/copies, need, w.budget.Limit())
			}
		}
	}
	return w.stream.Write(w.ctx, batch)
}

// valueSize returns about how many bytes value i of an array has.
func valueSize(arr arrow.Array, i int) (size int64) {
	switch a := arr.(type) {
	case interface{ ValueLen(int) int }:
		size = int64(a.ValueLen(i))
	case *array.Struct:
		for field := range a.NumField() {
			size += valueSize(a.Field(field), i)
		}
	case array.ListLike:
		for j, end := a.ValueOffsets(i); j < end; j++ {
			size += valueSize(a.ListValues(), int(j))
		}
	default:
		if t, ok := arr.DataType().(arrow.FixedWidthDataType); ok {
			size = int64(t.Bytes())
		}
	}
	return size
}

func (w parquetWriter) Close() error {
	_, err := w.stream.Close(w.ctx)
	return err
}
