// Package format is the interface between package source and the packages that read one input format each.
//
// Package source lists files, undoes their compression and encoding, and reads them on all cores. A Format opens one
// file, and gives its rows in one of two forms. Text, such as CSV, has a Layout: source cuts it into blocks of whole
// records and has the blocks converted side by side. A file that states its types, such as Parquet, has Batches, which
// source casts to the wanted schema.
package format

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/filter"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
	"github.com/nilas-io/nilas/internal/store"
)

// MaxColumns is the most top-level columns that an input may have.
const MaxColumns = 10_000

// Format opens files of one kind. It is safe for concurrent use.
type Format interface {
	// Open reads a file as far as its first record.
	Open(ctx context.Context, f File) (Contents, error)
}

// File is an input for a Format to open.
type File struct {
	Path string
	// Store has the file, in Size bytes. It is nil for a pipe.
	Store store.Store
	Size  int64
	// Start reads the file from its start, decompressed and, if it is text, as UTF-8. It is nil if the format only seeks
	// and the file's name showed the format.
	Start *textio.Reader
	// Seek closes Start, and returns the file for reading in any order.
	Seek     func(context.Context) (*io.SectionReader, error)
	Budget   *budget.Budget
	Renaming columns.Renaming
}

// Contents has either a Layout or Batches.
type Contents struct {
	Layout Layout
	// Line is that of the column names, if the text has any. Warning tells the user of a guess about them.
	Line    int64
	Warning string

	Batches Batches
	// Close, if set, frees the memory that the batches hold or have borrowed.
	Close func()
}

// Layout reads the records of one text file. It does not change, so blocks can be read at the same time.
type Layout interface {
	// Cut returns how much of a text is whole records. first says that the text starts the file.
	Cut(text []byte, first bool) int
	// ByLine reports whether a line end ends a record, except where Survey reports otherwise.
	ByLine() bool
	// Footer returns how much of a file's last block is records, and not a summary of them.
	Footer(b *textio.Block) (int, error)
	// Survey notes the columns and values of a block in shape, and passes over bad records. It reports whether a line
	// end is part of a value. It may return the first bad record's fault, to explain why no columns were found.
	Survey(b *textio.Block, r *infer.Reader, shape *infer.Shape) (multiline bool, fault error)
	// Convert starts on the records of a block. A fault that it returns concerns the file's column names.
	Convert(b *textio.Block, to *columns.Builder) (Cursor, *columns.Error)

	// The other methods serve a stream, which is cut into segments between any two records.

	// Loosen blanks out what ties the records of a block to the rest of the file, such as the brackets of a JSON array.
	// It returns how much of the block is good. Loose is the layout of the result.
	Loosen(b *textio.Block) (good int, fault error)
	Loose() Layout
	// Unfinished returns the offset of a last record that its writer may not have finished, or the length of the text.
	// looksWhole says that reading would not notice if the record had been cut short.
	Unfinished(text []byte) (start int, looksWhole bool)
	// Take returns the length of up to limit records at the start of a text, and how many those are.
	Take(text []byte, limit int64) (length int, n int64)
}

// Quoter is a Layout whose quotes may be plain text, which only all the blocks of a file together can show.
type Quoter interface {
	Quotes(b *textio.Block) Quotes
}

// Quotes has the first line on which quotes enclose a field, and the first on which one is plain text, or 0.
type Quotes struct{ Enclosing, Plain int64 }

// Add takes in the Quotes of a later block. It fails once the file has both kinds: a quote as plain text suggests that
// the writer quotes nothing, and then the enclosed field would wrongly lose its quotes.
func (q *Quotes) Add(later Quotes) error {
	if *q = (Quotes{cmp.Or(q.Enclosing, later.Enclosing), cmp.Or(q.Plain, later.Plain)}); q.Enclosing == 0 || q.Plain == 0 {
		return nil
	}
	return &LineError{Line: max(q.Enclosing, q.Plain), Err: errs.New(`some fields are enclosed in quotes, while others have a quote as plain text: ` +
		`pass {InputOptions.Quote} none if all quotes are plain text in this file, or {InputOptions.Quote} '"' if they enclose fields`)}
}

// Cursor converts the records of one block.
type Cursor interface {
	// Next appends the rows of the next record to the builder, describes the record in r, and reports whether there was
	// one. r is zero on entry. After a fault, the caller undoes what was appended.
	Next(r *Record) bool
}

// Bulk is a Cursor that converts ordinary records faster together.
type Bulk interface {
	// Many appends up to limit records, each as one row, and returns how many. It stops before a record that needs Next,
	// and may stop sooner.
	Many(limit int) int
}

// Record says what became of one record.
type Record struct {
	// Offset is where in its block the record starts, or where its fault is.
	Offset int
	// Skipped is set if the record is no row. It is a warning, with %d for the number of such records.
	Skipped errs.Text
	// Fault is set if the record is bad, and Text is then the record as written.
	Fault *columns.Error
	Text  []byte
	// Fatal means that the records after the bad one cannot be found or used.
	Fatal bool
}

// Batches is an open file that states its types.
type Batches interface {
	// Fields returns the file's columns in Iceberg's types, as the File's Renaming leaves them.
	Fields() ([]iceberg.NestedField, error)
	// Schema is that of the batches if all columns are read. It has the file's own names.
	Schema() (*arrow.Schema, error)
	// Cuts returns the offsets at which the file's slices may start, or nil if it can only be read whole.
	Cuts() []int64
	Read(ctx context.Context, s Selection) iter.Seq2[Batch, error]
}

// Selection says what to read of Batches.
type Selection struct {
	// Columns are indexes into the Schema. Nanoseconds lists those that go into a column which keeps nanoseconds.
	Columns, Nanoseconds []int
	// Offset and Length are the slice to read. A Length of 0 is the whole file.
	Offset, Length int64
	// Filter, if set, returns a filter on the file's own columns, or nil. Rows that it rules out may be left out.
	Filter func(own []iceberg.NestedField) *filter.Filter
}

// Batch is some rows of a file.
type Batch struct {
	arrow.RecordBatch
	// First is the number of rows before these. Reached is about how many bytes of the file have been dealt with, or 0
	// if that is what has been read from the File's Start.
	First, Reached int64
}

// The faults of a file that several formats share.
var (
	ErrNoBytes        = errors.New("the file has no bytes")
	ErrNotUTF8        = errs.New("the text is not valid UTF-8; if the file has another encoding, name it with {InputOptions.Encoding}")
	ErrMessageNotUTF8 = errors.New("the message is not UTF-8 text")
	ErrNoRegistry     = errs.New("the message is not JSON, and starts as Avro does: name its schema registry with {Options.Config} schema.registry.url=URL")
	ErrNotText        = errs.New("it is neither text nor Parquet nor Arrow, or it is text without a byte-order mark " +
		"that is not UTF-8; pass {InputOptions.Format}, or an {InputOptions.Encoding} such as utf-16le")
)

// LineError is a fault at a line of text.
type LineError struct {
	Line int64
	Err  error
}

func (e *LineError) Error() string { return e.Err.Error() }
func (e *LineError) Unwrap() error { return e.Err }

// Placed marks an error that names its file already, as those of storage do.
type Placed struct{ Err error }

func (p Placed) Error() string { return p.Err.Error() }
func (p Placed) Unwrap() error { return p.Err }
