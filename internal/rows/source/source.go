// Package source reads files, directories and streams of CSV, JSON, Parquet and Arrow as batches in
// the canonical Arrow form of an Iceberg schema, and infers such schemas. It lists, opens and splits the files, and runs
// the passes over them. Each format is a package of its own behind the interface of package format.
//
// Types, decimal separators and the order of day and month come from a sample. Reading checks every
// value against what the sample suggested, and fails with ErrRetry where it misled:
//
//	sc, err := src.Infer(ctx, nil)
//	err = load(src.Read(ctx, source.ReadOptions{Schema: sc}))
//	if errors.Is(err, source.ErrRetry) {
//		// Drop what was loaded, call src.Survey, and do both steps again.
//	}
//
// So the usual source is read once, and the result is as if every row had been looked at first.
package source

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/avro"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/infer"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
	"github.com/nilas-io/nilas/internal/store"
)

var (
	// ErrRetry is matched by an error of Read that Survey may cure. The error can be shown as it is, without a retry.
	ErrRetry = errors.New("the sample did not show everything")
	// ErrEmpty is matched by the error of Infer when there are no columns.
	ErrEmpty = errors.New("the input is empty")
)

// Config is what a source needs to be read.
type Config struct {
	Store store.Store
	// Budget bounds one pass. Passes that run at once need a part each.
	Budget *budget.Budget
	// Stdin is the source named "-".
	Stdin io.Reader
	Options
	// Where is a filter that rules out k=v directories and parts of Parquet files. The caller still has to filter the rows.
	Where string
	// Nanoseconds lets Infer keep the nanosecond timestamps of Parquet and Arrow, which tables take
	// from format version 3 on.
	Nanoseconds bool
	// Showing means that the rows are only shown and no table keeps the inferred types, so text is safe for any column,
	// and the geometries of Parquet files keep their type.
	Showing bool
	// Own is the location of an Iceberg table below which files may be listed all the same.
	Own string
	// Kafka holds the settings that start with "kafka.", without that prefix. It is set only for messages.
	Kafka map[string]string
	// Registry, if set, has the schemas of messages in Avro.
	Registry *avro.Registry
	// Warn, if set, is told of guesses that the user may want to check.
	Warn func(string)
}

// Source is a list of files. It is not safe for concurrent use.
type Source struct {
	config Config
	settings
	buffers *textio.Buffers

	listing
	// shape describes the values of a sample or, if surveyed, of all rows. fault is the first bad row among them.
	shape    *infer.Shape
	surveyed bool
	fault    error
	// doubt records the last call of Infer.
	doubt  infer.Doubt
	warned map[string]bool
	// earlier is the shape of a stream's earlier segments, so that all spell numbers and dates alike.
	earlier *infer.Shape
	// applied means that ApplyTo has been called.
	applied bool
	// rest is nil unless Divert has been called.
	rest *columns.Rest
	// trace, if set, is told where rows came from.
	trace func(Origins)
	// messages is set in a segment of an Inbox.
	messages *Messages
}

// file is one input.
type file struct {
	path string
	size int64
	// constants holds the values of the k=v levels of the path.
	constants []columns.Constant
	// stream is set if the file can be opened only once.
	stream *stream
	// part is set in a segment, and holds its records of the file.
	part *part
	// restricted means that a survey found that the file cannot be sliced at just any offset, as plain lines of text
	// can. Its slices start only at starts.
	restricted bool
	starts     []int64
}

// piece is a file or, if sliced, the records that a range of it owns.
type piece struct {
	*file
	sliced         bool
	offset, length int64
}

// Open lists the files that paths name: files, directories, globs, and "-".
func Open(ctx context.Context, c Config, paths ...string) (*Source, error) {
	s, err := newSource(c)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, errs.Invalid("no source is named")
	}
	if err := s.list(ctx, paths); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// blocksPerTask is the memory of one task, in blocks: its input, its builder, and a batch that waits.
const blocksPerTask = 6

// OpenBytes is Open for input that the caller holds. Errors call it by name.
func OpenBytes(ctx context.Context, c Config, name string, data []byte) (*Source, error) {
	c.Stdin = bytes.NewReader(data)
	s, err := Open(ctx, c, "-")
	if err == nil {
		s.files[0].path = name
	}
	return s, err
}

func newSource(c Config) (*Source, error) {
	settings, err := c.parse(c.Showing)
	if err != nil {
		return nil, err
	}
	c.Nanoseconds = c.Nanoseconds && !c.TruncateNanos
	limit := c.Budget.Limit()
	size := int(max(64<<10, min(1<<20, limit/int64(blocksPerTask*(2*c.Budget.Threads()+1)))))
	buffers := &textio.Buffers{Size: size, Limit: max(size, int(min(textio.MaxRecord, limit/4)))}
	buffers.BorrowFor(c.Budget)
	return &Source{config: c, settings: settings, buffers: buffers, warned: map[string]bool{}}, nil
}

// Use makes later passes read within b, which must be as large as the budget that it replaces and returns.
func (s *Source) Use(b *budget.Budget) (earlier *budget.Budget) {
	earlier, s.config.Budget = s.config.Budget, b
	s.buffers.BorrowFor(b)
	return earlier
}

// Size is the number of bytes to read, or -1 if some come from a stream.
func (s *Source) Size() (size int64) {
	for _, f := range s.files {
		if f.stream != nil {
			return -1
		}
		size += f.size
	}
	return size
}

// RuledOut is the number of files and directories that Where ruled out.
func (s *Source) RuledOut() int { return s.ruledOut }

// File is one file of a source.
type File struct {
	Path string
	Size int64
	// Keys names the columns that its directories add.
	Keys []string
}

// List returns the files to read, in order. A stream has no size.
func (s *Source) List() []File {
	files := make([]File, len(s.files))
	for i, f := range s.files {
		files[i] = File{Path: f.path, Size: f.size}
		for _, c := range f.constants {
			if !c.Above {
				files[i].Keys = append(files[i].Keys, c.Name)
			}
		}
	}
	return files
}

// Close frees what was kept of streams.
func (s *Source) Close() {
	if s.messages != nil {
		s.messages.close(s.shape)
	}
	for _, f := range s.files {
		if f.stream != nil {
			f.stream.close()
		}
	}
}

func whole(files []*file) []piece {
	pieces := make([]piece, len(files))
	for i, f := range files {
		pieces[i] = piece{file: f, length: f.size}
	}
	return pieces
}

// maxWarnings keeps a directory of like files from filling the screen.
const maxWarnings = 5

func (s *Source) warn(text string) {
	if s.config.Warn == nil || s.warned[text] || len(s.warned) > maxWarnings {
		return
	}
	if s.warned[text] = true; len(s.warned) > maxWarnings {
		text = "further warnings about the input are not shown"
	}
	s.config.Warn(text)
}
