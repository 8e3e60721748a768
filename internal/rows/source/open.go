package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/rows/source/textio"
	"github.com/nilas-io/nilas/internal/store"
)

// header is what the start of a piece says about its records. Only its quotes change once it is read.
type header struct {
	piece
	kind *kind
	// layout is set for text.
	layout format.Layout
	// rowsBefore counts the rows of an Arrow stream that went into earlier segments.
	rowsBefore int64
	// line is the line of the column names. adrift means that lines are counted from the start of a slice.
	line   int64
	adrift bool
	// indirect means that offsets in the text are not those in the file.
	indirect bool
	warnings []string
	// quotes is what the blocks so far have shown. The segments of a stream share it.
	quotes *format.Quotes
}

// input is an open piece.
type input struct {
	*header
	source *Source
	body   io.Closer
	text   *textio.Reader
	repay  func()
	// stored counts the bytes that came from storage, and reported is how many of them progress has returned.
	stored   counter
	reported int64
	// started is set once a block has been fed to a segment.
	started bool
}

type counter struct {
	io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += int64(n)
	if err != nil && err != io.EOF { // A wrapped EOF is a failure.
		err = format.Placed{Err: err}
	}
	return n, err
}

// open reads text as far as its first record, and any other file as far as it takes to tell its format. The caller
// closes the result.
func (s *Source) open(ctx context.Context, p piece) (*input, error) {
	if p.part != nil {
		return p.part.open(s, p)
	}
	in := &input{source: s, header: &header{piece: p, kind: cmp.Or(s.formats.chosen, s.formats.named(extension(p.path)))}}
	if in.kind != nil && in.kind.seeks {
		return in, nil
	}
	err := in.start(ctx)
	if err == nil && (in.kind == nil || in.kind.isText()) {
		if err = in.readHeader(ctx); err == nil && p.sliced {
			err = in.seek(ctx)
		}
	}
	if err != nil {
		err = in.wrap(err)
		in.close()
		return nil, err
	}
	return in, nil
}

// contents opens the file with its format.
func (in *input) contents(ctx context.Context) (format.Contents, error) {
	s := in.source
	f := format.File{Path: in.path, Size: in.size, Start: in.text, Budget: s.config.Budget, Renaming: s.renaming}
	if in.stream == nil {
		f.Store = s.config.Store
	}
	f.Seek = func(ctx context.Context) (*io.SectionReader, error) {
		if in.close(); in.stream != nil {
			return in.stream.all(ctx)
		}
		return store.NewReaderAt(store.ForData(ctx), s.config.Store, in.path, in.size), nil
	}
	contents, err := in.kind.Open(ctx, f)
	in.repay = contents.Close
	return contents, err
}

func (in *input) get(ctx context.Context, offset int64) error {
	obj, err := in.source.config.Store.Get(store.ForData(ctx), in.path, store.Range{Offset: offset})
	if err != nil {
		return format.Placed{Err: err}
	}
	in.body, in.stored = obj, counter{Reader: obj}
	if in.sliced && obj.Size != in.size {
		return fmt.Errorf("it had %d bytes when the split was planned, and now has %d: plan again", in.size, obj.Size)
	}
	return nil
}

func (in *input) start(ctx context.Context) (err error) {
	var live textio.Live
	if in.stream == nil {
		err = in.get(ctx, 0)
	} else {
		var r *replay
		r, err = in.stream.rewind(ctx)
		in.stored.Reader, live = r, r
	}
	if err != nil {
		return err
	}
	if in.text, err = textio.Open(&in.stored, live, in.source.buffers); err != nil {
		return err
	}
	if in.source.formats.chosen != nil {
		return nil
	}
	head, _ := in.text.Head()
	shown, err := in.source.formats.byMagic(head)
	in.kind = cmp.Or(shown, in.kind)
	return err
}

func (in *input) readHeader(ctx context.Context) error {
	s, text := in.source, in.text
	if err := text.Decode(s.encoding); err != nil {
		return err
	}
	if head, _ := text.Head(); bytes.IndexByte(head[:min(len(head), 4)], 0) >= 0 {
		return format.ErrNotText
	}
	if s.config.SkipRows != nil {
		if err := text.SkipLines(*s.config.SkipRows); err != nil {
			return err
		}
	}
	head, whole := text.Head()
	for !whole && !bytes.ContainsAny(bytes.TrimLeft(head, " \t\r\n"), "\r\n{") {
		if err := text.More(); err != nil {
			return err
		}
		head, whole = text.Head()
	}
	in.indirect = text.Compressed || text.Recoded
	if in.kind == nil {
		in.kind = s.formats.find(func(k *kind) bool { return k.starts != nil && k.starts(head) })
	}
	in.quotes = new(format.Quotes)
	contents, err := in.contents(ctx)
	if in.layout, in.line = contents.Layout, contents.Line; contents.Warning != "" {
		in.warnings = []string{in.path + ": " + contents.Warning}
	}
	return err
}

// seek moves to the first record of a slice. A slice that overlaps the header starts right after the header, so that no
// row is taken for one.
func (in *input) seek(ctx context.Context) error {
	if in.indirect || !in.layout.ByLine() {
		return errs.Invalid("it cannot be read in slices: plan again")
	}
	start, line := in.text.Offset, in.text.Line
	aligned := in.offset < start || in.offset == 0
	if !aligned {
		start, line, in.adrift, in.warnings = in.offset, 2, true, nil
	}
	in.close()
	if err := in.get(ctx, start); err != nil {
		return err
	}
	in.text = textio.Resume(textio.Slice(&in.stored, in.offset+in.length-start, aligned), in.source.buffers)
	in.text.Line = line
	return nil
}

// next returns the next block, and a result with its warnings and the stored bytes that were read for it.
func (in *input) next() (textio.Block, result, error) {
	block, err := in.text.Next(in.layout.Cut)
	if err != nil {
		return block, result{}, in.wrap(err)
	}
	r := result{bytes: in.progress()}
	if block.First {
		r.warnings = slices.Clip(in.warnings)
	}
	// A file that has a footer is never sliced, and a segment's file has lost its footer already.
	if block.Last && in.part == nil && !in.sliced {
		n, err := in.layout.Footer(&block)
		if err != nil {
			block.Release()
			return textio.Block{}, r, in.wrap(err)
		}
		if n < len(block.Data) {
			block.Data, r.cuts = block.Data[:n], []cuts{{file: in.file}}
		}
	}
	return block, r, nil
}

func (in *input) progress() int64 {
	n := in.stored.n
	if in.sliced {
		n = min(n, in.length)
	}
	n -= in.reported
	in.reported += n
	return n
}

func (in *input) close() {
	if in.text != nil {
		in.text.Close()
	}
	if in.body != nil {
		in.body.Close()
	}
	if in.repay != nil {
		in.repay()
	}
	in.text, in.body = nil, nil
}

// place names a line of the piece.
func (h *header) place(line int64) string {
	if h.adrift {
		return fmt.Sprintf("%s, line %d counted from byte %d", h.path, line, h.offset)
	}
	return fmt.Sprintf("%s, line %d", h.path, line)
}

// wrap names the file in an error of reading it.
func (in *input) wrap(err error) error {
	if long, ok := errors.AsType[*textio.TooLongError](err); ok {
		if in.source.messages != nil {
			return errs.Mark(errs.ErrBudget, "%s has a message of more than %d KiB: raise {Options.Memory}; the limit is %d MiB", in.path, long.Size>>10, textio.MaxRecord>>20)
		}
		cause := "a quote or bracket may never be closed"
		if long.Size < textio.MaxRecord {
			return errs.Mark(errs.ErrBudget, "%s: %w: %s; if the row is that long, raise {Options.Memory}", in.place(in.text.Line), err, cause)
		}
		return errs.Invalid("%s: %w, which is the limit: %s", in.place(in.text.Line), err, cause)
	}
	return in.locate(err)
}

// locate names the file, and the line if it is known, in a fault of the file's contents.
func (h *header) locate(err error) error {
	if at, ok := errors.AsType[*format.LineError](err); ok {
		return errs.Invalid("%s: %w", h.place(at.Line), at.Err)
	}
	if complete, ok := errors.AsType[format.Placed](err); ok {
		return complete.Err
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("%s: %w", h.path, err)
	}
	return errs.Invalid("%s: %w", h.path, err)
}
