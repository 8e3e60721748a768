package nilas

import (
	"cmp"
	"context"
	"io"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/rows/sink"
	"github.com/nilas-io/nilas/internal/store"
)

// ExportOptions say where and how Export writes. Exactly one of Path and Writer is set.
type ExportOptions struct {
	// Path is a local file or an s3:// URL. The file appears, or is replaced, only once it is complete.
	Path   string
	Writer io.Writer
	// Format is table, csv, jsonl, parquet or arrow. It defaults to what Path's extension says, else to
	// table on a terminal, else to csv. Arrow is the IPC stream, but the IPC file for a Path that ends in
	// .arrow, .feather or .ipc.
	Format string
	// Terminal says that Writer is a terminal. Control characters are then escaped, and binary formats refused.
	Terminal bool
}

// ExportReport says what Export wrote.
type ExportReport struct {
	Rows    int64   `json:"rows"`
	Seconds float64 `json:"seconds"`
	IO      IO      `json:"io"`
}

// Export writes the scan's rows.
func (s *Scan) Export(ctx context.Context, opts ExportOptions) (ExportReport, error) {
	format, err := opts.format()
	if err != nil {
		return ExportReport{}, err
	}
	ctx, c := s.cat.begin(ctx, s.name)
	q, err := s.rows.query(ctx, c)
	if err != nil {
		return ExportReport{}, err
	}
	return c.export(ctx, opts, format, q.Output, func(ctx context.Context, c *call) scan.Batches {
		return limited(s.rows.batches(ctx, c), s.opts.Limit)
	})
}

// export writes what read yields, which is given the call with the budget that is left for it.
func (c *call) export(ctx context.Context, opts ExportOptions, format string, columns *iceberg.Schema, read func(context.Context, *call) scan.Batches) (ExportReport, error) {
	defer c.noteSpill(ctx)
	// Half for reading, and half for a row group or an upload's parts.
	half := c.budget.Limit() / 2
	c.budget = c.budget.Share(half)
	config := sink.Config{Format: format, Schema: columns, Terminal: opts.Terminal, Budget: c.budget.Share(half)}
	n, err := c.copyOut(ctx, opts, config, read(ctx, c))
	cost := c.report()
	return ExportReport{Rows: n, Seconds: cost.Seconds, IO: cost.IO}, err
}

func (c *call) copyOut(ctx context.Context, opts ExportOptions, config sink.Config, rows scan.Batches) (int64, error) {
	if opts.Writer != nil {
		return sink.Copy(ctx, opts.Writer, config, rows)
	}
	file, err := c.cat.files.Create(ctx, opts.Path)
	if err != nil {
		return 0, err
	}
	defer file.Abort()
	n, err := sink.Copy(ctx, file, config, rows)
	if err != nil {
		return 0, err
	}
	return n, file.Commit()
}

func (o *ExportOptions) format() (string, error) {
	if (o.Path == "") == (o.Writer == nil) {
		return "", errs.Invalid("set either Path or Writer")
	}
	byName, fallback := sink.FormatOf(o.Path), sink.CSV
	if o.Terminal {
		fallback = sink.Table
	}
	switch format := cmp.Or(o.Format, byName, fallback); {
	case format == sink.Arrow && byName == sink.ArrowFile:
		return sink.ArrowFile, nil
	case o.Terminal && (format == sink.Arrow || format == sink.Parquet):
		return "", errs.Invalid("%s is not for a terminal: write it to a file (-o) or a pipe", format)
	case o.Format == "" && byName == "" && sink.Misleading(o.Path):
		return "", errs.Invalid("Nilas does not write the format that the name %s suggests: end it in .csv, .jsonl, .parquet or .arrow, or name the format (--output-format)", o.Path)
	default:
		return format, nil
	}
}

func (c *call) noteSpill(ctx context.Context) { store.NoteSpill(ctx, c.budget.Spilled()) }
