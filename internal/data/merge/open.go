package merge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/merge/rowmap"
	"github.com/nilas-io/nilas/internal/data/parquet"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// File is a stored Parquet file to be merged.
type File struct {
	Path string
	// Size may be stale, as tools that rewrite files leave it and other engines allow. Rows must be right.
	Size, Rows int64
	// Sorted is the file's claim to be in the table's order, which is checked.
	Sorted bool
	// Deleted returns the positions of the deleted rows, and is nil if there are none. It is given the
	// whole file if NeedsData is set.
	Deleted   func(ctx context.Context, data *io.SectionReader) (*roaring64.Bitmap, error)
	NeedsData bool
	// NotNull reports whether a column that the file lacks has a value all the same. It may be nil.
	NotNull func(id int) bool
	// Lineage, if set, gives the values of the row lineage columns where the file has none.
	Lineage *Lineage
	// Bounds are the manifest's metrics of the first sort column.
	Bounds schema.ColumnStats
	// Groups is the number of row groups, if they may be copied as they are: no value is NaN, which the
	// footer would not tell. Otherwise it is 0.
	Groups int
	// Origin is the file's live rows, for a caller that wants to know where they go. It is set for all of a
	// task's files and runs, or for none.
	Origin *rowmap.Rows

	// data is the whole file, in a copy of a File that is at hand already.
	data *io.SectionReader
}

// Lineage is what the rows of a file inherit.
type Lineage struct{ FirstRowID, SequenceNumber int64 }

// tailGuess is how much of a file's end should hold its footer. A file up to twice that comes whole.
func (m *Merger) tailGuess() int64 { return max(256<<10, int64(len(m.layout.Leaves))<<10) }

// openFile reads a file's footer with one GET, and prepares for a second to bring the rest: as a stream
// if that serves, else now.
func (j *job) openFile(ctx context.Context, f *File) (*input, error) {
	in := &input{name: f.Path, file: f, origin: f.Origin}
	var (
		tail    []byte
		version string
		err     error
	)
	switch {
	case f.data != nil:
		in.readFrom(f.data, j.advance)
	case f.Size <= 2*j.tailGuess():
		err = j.spool(ctx, in)
	default:
		tail, version, err = j.readTail(ctx, f)
		// If the footer is not where it was expected, the second GET has to take the whole file.
		if length, _ := footer.Length(tail, f.Size); err == nil && (tail == nil || length > int64(len(tail))) {
			err = j.spool(ctx, in)
		}
	}
	if err != nil {
		return nil, err
	}
	if in.data != nil {
		in.footer, err = j.readFooter(in.data)
	} else {
		in.footer, err = footer.Decode(tail, f.Size)
	}
	if err != nil {
		return nil, in.fail(err)
	}
	return in, j.prepare(ctx, in, version)
}

// readTail returns nothing if the file does not have the size recorded.
func (j *job) readTail(ctx context.Context, f *File) (tail []byte, version string, err error) {
	object, err := j.Store.Get(store.ForData(ctx), f.Path, store.Range{Offset: f.Size - j.tailGuess()})
	if err != nil {
		return nil, "", err
	}
	defer object.Close()
	if object.Size != f.Size {
		return nil, "", nil
	}
	tail = make([]byte, j.tailGuess())
	if _, err := io.ReadFull(object, tail); err != nil {
		return nil, "", fmt.Errorf("%s: %w", f.Path, err)
	}
	return tail, object.Version, nil
}

// fetch brings a whole file into a stash with one GET.
func fetch(ctx context.Context, s store.Store, f *File, stash *budget.Stash) (budget.Piece, error) {
	object, err := s.Get(store.ForData(ctx), f.Path, store.Range{})
	if err != nil {
		return budget.Piece{}, err
	}
	defer object.Close()
	piece, err := stash.Copy(object, object.Size)
	if err != nil {
		return piece, fmt.Errorf("%s: %w", f.Path, err)
	}
	return piece, nil
}

func (j *job) spool(ctx context.Context, in *input) error {
	piece, err := fetch(ctx, j.Store, in.file, j.stash)
	if err == nil {
		in.readFrom(piece.Reader(), j.advance)
	}
	return err
}

func (j *job) readFooter(data *io.SectionReader) (*footer.File, error) {
	tail := func(n int64) ([]byte, error) {
		b := make([]byte, min(n, data.Size()))
		_, err := data.ReadAt(b, data.Size()-int64(len(b)))
		return b, err
	}
	b, err := tail(8)
	if err != nil {
		return nil, err
	}
	length, err := footer.Length(b, data.Size())
	if err != nil {
		return nil, err
	}
	if length > share(j.budget, spoolShare) {
		return nil, j.budget.Share(share(j.budget, spoolShare)).TooSmall("the footer", length)
	}
	if b, err = tail(length); err != nil {
		return nil, err
	}
	return footer.Decode(b, data.Size())
}

// prepare decides how the kernel gets at a file, or leaves its columns nil if it cannot.
func (j *job) prepare(ctx context.Context, in *input, version string) (err error) {
	f := in.file
	if in.footer.Rows != f.Rows {
		return fmt.Errorf("%s has %d rows, but the table records %d", f.Path, in.footer.Rows, f.Rows)
	}
	if in.columns = j.match(in); in.columns == nil {
		return nil
	}
	if in.data == nil {
		// Finding out that a stream is not sorted costs every other stream a GET, so only files that
		// were checked as they were written are streamed into a merge by keys.
		trusted := len(j.keys) == 0 || j.inline && in.ours()
		if r, ok := in.forwardRange(); ok && trusted && !f.NeedsData {
			r.Version = version
			in.streamFrom(j.Store, r, j.advance)
		} else if err := j.spool(ctx, in); err != nil {
			return err
		}
	}
	in.rows, in.lineage = f.Rows, f.Lineage
	if f.Rows == 0 {
		return nil
	}
	if f.Deleted != nil {
		if in.deleted, err = f.Deleted(ctx, in.data); err != nil {
			return err
		}
		if in.deleted != nil {
			in.rows -= int64(in.deleted.Rank(uint64(f.Rows - 1)))
		}
	}
	for _, g := range in.footer.Groups {
		for _, column := range in.columns {
			if column != parquet.Absent {
				in.bytes += float64(g.Chunks[column].CompressedSize) * float64(in.rows) / float64(f.Rows)
			}
		}
	}
	return nil
}

// ours reports whether Nilas wrote the file, and so checked its order.
func (in *input) ours() bool { return strings.HasPrefix(in.footer.CreatedBy, parquet.Application) }

func (j *job) match(in *input) []int {
	columns, ok := j.layout.Match(in.footer)
	if !ok {
		return nil
	}
	for i, column := range columns {
		leaf := j.layout.Leaves[i]
		if column == parquet.Absent && in.file.NotNull != nil && in.file.NotNull(j.layout.Schema.Field(leaf.Field).ID) {
			return nil
		}
	}
	return columns
}

func (j *job) openRun(run Run) (*input, error) {
	if run.footer != nil {
		return j.chunksInput(run, j.advance), nil
	}
	if run.draft != nil {
		in := j.draftInput("spilled run", run.draft, j.advance)
		in.bytes, in.origin = run.bytes, run.Origin
		return in, nil
	}
	in := &input{name: "spilled run", bytes: run.bytes, run: &run, origin: run.Origin}
	in.readFrom(run.data(), j.advance)
	f, err := j.readFooter(in.data)
	if err != nil {
		return nil, in.fail(err)
	}
	columns, ok := j.layout.Match(f)
	if !ok {
		return nil, in.fail(errors.New("its columns are not the table's"))
	}
	in.footer, in.columns, in.rows = f, columns, f.Rows
	return in, nil
}
