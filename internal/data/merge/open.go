package merge

import (
	"context"
	"io"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/rowmap"
	"github.com/nilas-io/nilas/internal/schema"
)

// File is a stored Parquet file to be merged.
type File struct {
	Path string
	// Size may be stale: some tools rewrite a file without updating it, and other engines accept that. Rows must be
	// right.
	Size, Rows int64
	// Sorted is the file's claim to be in the table's order, which is checked.
	Sorted bool
	// Deleted returns the positions of the deleted rows, and is nil if there are none. It is given the
	// whole file if NeedsData is set.
	Deleted   func(ctx context.Context, data *io.SectionReader) (*roaring64.Bitmap, error)
	NeedsData bool
	// ByName, Mapping, Retyped, Constants and Counters say how the file's columns are read as the table's: see
	// read.Options.
	ByName    bool
	Mapping   iceberg.NameMapping
	Retyped   map[int]int
	Constants map[int]schema.Value
	Counters  map[int]*read.Counter
	// Bounds are the manifest's metrics of the first sort column.
	Bounds schema.ColumnStats
	// Groups is the number of row groups if they may be copied as they are, and 0 otherwise. The caller sets it only if
	// it knows that no value is NaN, which the footer would not tell.
	Groups int
	// Origin is the file's live rows, for a caller that wants to know where they go. It is set for all of a
	// task's files and runs, or for none.
	Origin *rowmap.Rows

	// data is the whole file once it has been fetched. Such a file is said to be at hand.
	data *io.SectionReader
}

// heldAs returns a copy of f that is at hand as data, if that is not nil.
func (f *File) heldAs(data *io.SectionReader) *File {
	held := *f
	held.data = data
	return &held
}

func (f *File) options() read.Options {
	return read.Options{ByName: f.ByName, Mapping: f.Mapping, Retyped: f.Retyped, Constants: f.Constants, Counters: f.Counters}
}

// open reads the footer of a file that is at hand, or of its tail.
func (f *File) open(ctx context.Context, from read.Input, b *budget.Budget) (*read.File, error) {
	file, err := read.Open(ctx, from, b)
	if err != nil {
		return nil, err
	}
	return file, file.CheckRows(f.Rows)
}

func (f *File) spooled() read.Input { return read.Spooled(f.Path, f.data, f.data.Size()) }

// tailGuess is how much of a file's end should hold its footer. A file up to twice that comes whole.
func (m *Merger) tailGuess() int64 {
	return max(m.leastTail, m.leastTail/256*int64(len(m.layout.Leaves)))
}

// openFile reads a file's footer with one GET, and arranges a second GET for the rest. If the file can be streamed,
// that GET is sent when its first page is needed. Otherwise it is sent now. It uses the context lasting, since it may
// outlive ctx.
func (j *job) openFile(ctx, lasting context.Context, f *File) (in *input, err error) {
	var end *tail
	if f.data == nil && f.Size > 2*j.tailGuess() {
		if end, err = fetchTail(ctx, j.Store, f, j.tailGuess()); err != nil {
			return nil, err
		}
	}
	// If the footer is not where it was expected, the second GET has to take the whole file.
	if end == nil || !end.hasFooter() {
		if in, err = j.openWhole(ctx, f, j.stash); err != nil {
			return nil, err
		}
		return in, j.prepareCopies(ctx, in, in.data.Size()-j.tailGuess())
	}
	if in, err = j.project(ctx, f, read.Spooled(f.Path, end, f.Size)); err != nil {
		return nil, err
	}
	in.body = &body{ctx: lasting, store: j.Store, stash: j.stash, path: f.Path, version: end.version, to: f.Size, local: end.local}
	j.bodies.Store(in.body, nil)
	// Finding out that a stream is not sorted costs every other stream a GET, so only files that
	// were checked as they were written are streamed into a merge by keys.
	trusted := len(j.keys) == 0 || j.inline && in.ours
	if from, last, to, ok := in.projection.Forward(); ok && trusted && !f.NeedsData {
		in.body.from, in.body.keep, in.body.to = from, last, to
	} else {
		in.body.keep, in.data = f.Size, io.NewSectionReader(in.body, 0, f.Size)
		if err := in.body.reach(0); err != nil {
			return nil, err
		}
	}
	if err = j.measure(ctx, in); err == nil {
		err = j.prepareCopies(ctx, in, f.Size-int64(len(end.bytes)))
	}
	in.projection = in.projection.Through(read.Spooled(f.Path, in.body, f.Size))
	in.pages = in.projection.Pages
	return in, err
}

// prepareCopies keeps the page indexes that lie from an offset on, if the file's pages may be copied.
func (j *job) prepareCopies(ctx context.Context, in *input, from int64) error {
	if !j.CopyPages || in.rows == 0 || in.rows < j.tableFiles.LeastCopied(in.bytes/float64(in.rows)) {
		return nil
	}
	p := in.projection
	in.hasFullPages, in.copyable = true, float64(p.CopyableBytes(j.tableFiles.Codec.ID))*float64(in.rows)/float64(in.file.Rows)
	before := p.Footprint()
	err := p.KeepIndexes(ctx, from)
	in.cost += p.Footprint() - before
	return err
}

// openWhole opens a file that is at hand, or that it brings into a stash with one GET.
func (j *job) openWhole(ctx context.Context, f *File, stash *budget.Stash) (in *input, err error) {
	if f, err = fetch(ctx, j.Store, f, stash); err != nil {
		return nil, err
	}
	if in, err = j.project(ctx, f, f.spooled()); err != nil {
		return nil, err
	}
	in.data, in.pages = f.data, in.projection.Pages
	return in, j.measure(ctx, in)
}

// project reads a file's footer and matches its columns with the table's.
func (j *job) project(ctx context.Context, f *File, from read.Input) (*input, error) {
	file, err := f.open(ctx, from, j.budget)
	if err != nil {
		return nil, err
	}
	in := &input{name: f.Path, file: f, origin: f.Origin, rows: f.Rows, ours: file.Ours()}
	if in.projection, err = file.Project(j.layout, f.options()); err != nil {
		return nil, err
	}
	if needs, has := in.projection.Footprint(), share(j.budget, pageShare); needs > has {
		return nil, budget.TooSmall("the footer of "+f.Path, needs, has)
	}
	return in, nil
}

// measure finds a file's deleted rows, and estimates what the others take.
func (j *job) measure(ctx context.Context, in *input) error {
	const perInput = 64 << 10 // a goroutine, a connection and their buffers, or all the pages of a small input
	f, p := in.file, in.projection
	if f.Rows == 0 {
		return nil
	}
	if f.Deleted != nil {
		err := request(ctx, func() (err error) {
			p.Deleted, err = f.Deleted(ctx, in.data)
			return err
		})
		if err != nil {
			return err
		}
	}
	if p.Deleted != nil {
		in.rows -= int64(p.Deleted.Rank(uint64(f.Rows - 1)))
		in.cost = int64(p.Deleted.GetSizeInBytes())
	}
	// A decoded level takes up to perLevel bytes, and the buffers of a chunk at least perChunk.
	const perLevel, perChunk = 8, 2 << 10
	var decoded int64
	for position := range j.layout.Leaves {
		size := p.Size(position)
		decoded += size.Decoded + perLevel*size.Levels + perChunk
		in.pageCost, in.bytes = max(in.pageCost, size.Cost), in.bytes+float64(size.Stored)*float64(in.rows)/float64(f.Rows)
	}
	in.cost, in.small = in.cost+perInput+p.Footprint(), decoded <= perInput && in.body == nil
	return nil
}

// hasFooter reports whether the tail has all of the file's footer, or enough to tell that there is none.
func (t *tail) hasFooter() bool {
	length, _ := format.Length(t.bytes, t.size)
	return length <= int64(len(t.bytes))
}
