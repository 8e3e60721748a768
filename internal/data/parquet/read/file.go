// Package read is the one Parquet reader. It reads the files of any writer as the columns of a wanted Iceberg schema.
//
// It matches columns by field id, chooses which bytes to fetch, and turns each column's pages into pages of the wanted
// type with only the wanted rows. A merge takes those pages as they are (Project). Everything else takes them assembled
// into Arrow batches (Read).
//
// For example, a table's column "n long" may be an int in one file and missing from another. The first file gives its
// pages widened, with its dictionary converted once, and the second gives pages of the column's default.
package read

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/errs"
)

const (
	// A file up to smallFile is fetched whole with its footer; of a larger one, the last footerGuess bytes.
	smallFile    = 256 << 10
	footerGuess  = 64 << 10
	smallestFile = int64(len(format.Magic) + format.TrailerSize)
	// footerExpansion is about how much larger a footer is once decoded.
	footerExpansion = 6
)

// File is a Parquet file whose footer has been read. It holds nothing open, and is safe for concurrent use.
type File struct {
	in     Input
	budget *budget.Budget
	loan   *budget.Loan
	// tail is the end of the file, if that came with the footer.
	tail []byte

	// encoded is where the footer lies.
	encoded span
	footer  *format.File
	root    *node
	// hasIDs is whether any field has an id.
	hasIDs bool
	// groups are the row groups that have rows.
	groups []rowGroup
}

type rowGroup struct {
	// index is the position in the footer, and offset that of the first byte in the file.
	index  int
	offset int64
	rows   span
	chunks []format.Chunk
}

// all is the row group's rows, counted from its first.
func (g *rowGroup) all() span { return span{0, g.rows.len()} }

// bytes locates a column chunk.
func (g *rowGroup) bytes(position int) span {
	c := &g.chunks[position]
	return span{c.Start(), c.End()}
}

// Open reads the footer. A reader of the file keeps to b's limit, and borrows only for a footer or a row that is
// larger than that, or for a page that cannot spill.
func Open(ctx context.Context, in Input, b *budget.Budget) (*File, error) {
	f := &File{in: in, budget: b}
	err := f.readFooter(ctx)
	if err != nil {
		f.Close()
	}
	if wrong, ok := errors.AsType[sizeError](err); ok && in.resize != nil {
		return Open(ctx, in.resize(wrong.actual), b)
	}
	if err != nil {
		return nil, f.explain(err)
	}
	return f, nil
}

// Close repays what a large footer has borrowed. Without it, that loan lasts until the file's budget is closed.
func (f *File) Close() { f.loan.Close() }

// Rows is the number of rows in the file.
func (f *File) Rows() int64 { return f.footer.Rows }

// Ours reports whether Nilas wrote the file.
func (f *File) Ours() bool { return strings.HasPrefix(f.footer.CreatedBy, format.Application) }

// Codec is that of the file's first chunk. A file without rows is uncompressed.
func (f *File) Codec() format.Codec {
	if len(f.groups) == 0 || len(f.groups[0].chunks) == 0 {
		return format.Uncompressed
	}
	return f.groups[0].chunks[0].Codec
}

// KeyValues returns the notes that the writer left in the footer. Some keys have an empty value.
func (f *File) KeyValues() map[string]string { return f.footer.KeyValues }

// CheckRows fails unless the file has as many rows as its manifest says.
func (f *File) CheckRows(recorded int64) error {
	if f.Rows() != recorded {
		return errs.Invalid("%s has %d rows, but the table recorded %d: it is damaged or was replaced", f.in.Path, f.Rows(), recorded)
	}
	return nil
}

// Offsets lists where the row groups that have rows start.
func (f *File) Offsets() []int64 {
	offsets := make([]int64, len(f.groups))
	for i, g := range f.groups {
		offsets[i] = g.offset
	}
	return offsets
}

func (f *File) readFooter(ctx context.Context) (err error) {
	size := f.in.Size
	if size < smallestFile {
		return fmt.Errorf("it has only %d bytes", size)
	}
	guess := span{0, size}
	if f.in.AtHand {
		guess.from = size - format.TrailerSize
	} else if size > smallFile {
		guess.from = size - footerGuess
	}
	if f.tail, err = f.load(ctx, guess); err != nil {
		return err
	}
	length, err := format.Length(f.tail, size)
	if err != nil {
		return err
	}
	if f.loan, err = f.budget.Borrow("the footer of "+f.in.Path, length*footerExpansion); err != nil {
		return external{err}
	}
	f.encoded = span{size - length, size - format.TrailerSize}
	data, err := f.load(ctx, span{size - length, size})
	if err != nil {
		return err
	}
	if f.footer, err = format.Decode(data, size); err != nil {
		return err
	}
	var rows int64
	for i, stored := range f.footer.Groups {
		if stored.Rows == 0 {
			continue
		}
		g := rowGroup{index: i, offset: size, rows: span{rows, rows + stored.Rows}, chunks: stored.Chunks}
		for j := range g.chunks {
			g.offset = min(g.offset, g.chunks[j].Start())
		}
		f.groups, rows = append(f.groups, g), g.rows.to
	}
	return f.parseSchema()
}

// external marks an error that is complete and is not the fault of the file's bytes.
type external struct{ error }

func (e external) Unwrap() error { return e.error }

// explain completes an error of reading, which may be nil. One of no known kind is damage to the file.
func (f *File) explain(err error) error {
	_, bug := errors.AsType[*errs.Panic](err)
	switch e, isExternal := errors.AsType[external](err); {
	case err == nil:
		return nil
	case isExternal:
		return e.error
	case errors.Is(err, format.ErrEncrypted):
		return errs.Unsupported("%s is encrypted, which Nilas does not support", f.in.Path)
	case bug, errors.Is(err, errs.ErrBudget), errors.Is(err, budget.ErrSpill), errors.Is(err, errors.ErrUnsupported):
		return fmt.Errorf("%s: %w", f.in.Path, err)
	default:
		return errs.Invalid("%s is damaged or is not a Parquet file: %w", f.in.Path, err)
	}
}
