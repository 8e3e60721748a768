package merge

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/data/merge/rowmap"
	"github.com/nilas-io/nilas/internal/data/parquet"
	"github.com/nilas-io/nilas/internal/data/parquet/footer"
	"github.com/nilas-io/nilas/internal/store"
)

// input is a Parquet file or a run whose footer has been read.
type input struct {
	name   string
	footer *footer.File
	// columns has the file's column for each leaf. It is nil if the kernel cannot read the file.
	columns []int
	// rows counts those that are not deleted, and bytes is what they should take in the output.
	rows  int64
	bytes float64
	// deleted and lineage may be nil.
	deleted *roaring64.Bitmap
	lineage *Lineage
	// origin is nil unless the rows are followed.
	origin *rowmap.Rows
	// open starts a read of the chunks.
	open func(context.Context) chunkSource

	// file is set for a stored file, and run for a run inside a spill file.
	file *File
	run  *Run
	// knownCost is set if cost does not have to be estimated.
	knownCost int64
	// data is nil unless the whole file is at hand.
	data *io.SectionReader
}

func (in *input) fail(err error) error { return fmt.Errorf("%s: %w", in.name, err) }

// readBuffer only has to hold page headers and small pages: larger reads go past it.
const readBuffer = 16 << 10

// headerBuffer is for inputs of which so many may be open that only a page header is buffered.
const headerBuffer = 64

// perChunk is the memory that a footer takes for each column chunk.
const perChunk = 350

// runOverhead is the memory that a presorted run takes in a merge beside its pages: a goroutine and its footer.
func (m *Merger) runOverhead() int64 { return 12<<10 + perChunk*int64(len(m.layout.Leaves)) }

// readCost estimates the memory with which the leaf at a position is read.
func (in *input) readCost(layout *parquet.Layout, leaf int) (cost int64) {
	if column := in.columns[leaf]; column != parquet.Absent {
		for _, g := range in.footer.Groups {
			cost = max(cost, layout.Leaves[leaf].ReadCost(&g.Chunks[column]))
		}
	}
	return cost
}

// cost is the memory that the input takes in a merge.
func (in *input) cost(layout *parquet.Layout) int64 {
	const perInput = readBuffer + 48<<10 // a goroutine and a connection
	if in.knownCost > 0 {
		return in.knownCost
	}
	var pages int64
	for leaf := range in.columns {
		pages = max(pages, in.readCost(layout, leaf))
	}
	cost := perInput + pages + perChunk*int64(len(in.footer.Groups)*len(in.footer.Schema))
	if in.deleted != nil {
		cost += int64(in.deleted.GetSizeInBytes())
	}
	return cost
}

// chunkSource is where the kernel gets an input's column chunks, one at a time.
type chunkSource interface {
	// chunk returns a reader that stands at the start of a chunk.
	chunk(group, column int) (footer.Reader, error)
	close()
}

// anyOrder serves chunks that can each be opened apart.
type anyOrder struct {
	open   func(group, column int) io.Reader
	buffer *bufio.Reader
}

func newAnyOrder(buffer int, open func(group, column int) io.Reader) func(context.Context) chunkSource {
	return func(context.Context) chunkSource { return &anyOrder{open, bufio.NewReaderSize(nil, buffer)} }
}

func (s *anyOrder) chunk(group, column int) (footer.Reader, error) {
	s.buffer.Reset(s.open(group, column))
	return s.buffer, nil
}

func (*anyOrder) close() {}

// draftInput reads a finished draft.
func (m *Merger) draftInput(name string, draft *parquet.Draft, progress func(int64)) *input {
	in := &input{name: name, footer: draft.Footer(), open: newAnyOrder(readBuffer, func(group, column int) io.Reader {
		return &countingReader{r: draft.Open(group, column), progress: progress}
	})}
	in.rows = in.footer.Rows
	for column := range m.layout.Leaves {
		in.columns = append(in.columns, column)
	}
	return in
}

// chunksInput reads a run that is not a file.
func (m *Merger) chunksInput(run Run, progress func(int64)) *input {
	in := &input{name: "spilled run", footer: run.footer, rows: run.footer.Rows, bytes: run.bytes, origin: run.Origin, knownCost: run.cost}
	for column := range m.layout.Leaves {
		in.columns = append(in.columns, column)
	}
	in.open = newAnyOrder(headerBuffer, func(_, column int) io.Reader {
		c := &run.footer.Groups[0].Chunks[column]
		return &countingReader{r: io.NewSectionReader(run.file, c.Start(), c.CompressedSize), progress: progress}
	})
	return in
}

// readFrom makes in read its chunks from data, the whole file.
func (in *input) readFrom(data *io.SectionReader, progress func(int64)) {
	in.data = data
	in.open = newAnyOrder(readBuffer, func(group, column int) io.Reader {
		c := &in.footer.Groups[group].Chunks[column]
		return &countingReader{r: io.NewSectionReader(data, c.Start(), c.CompressedSize), progress: progress}
	})
}

// forward serves the chunks of a file's only row group, in the order in which they are stored, with one GET.
type forward struct {
	get    func() (*store.Object, error)
	chunks []footer.Chunk
	start  int64

	object *store.Object
	read   countingReader
	buffer *bufio.Reader
}

// forwardRange returns the bytes of the file that hold the input's columns, if they lie in the order needed.
func (in *input) forwardRange() (r store.Range, ok bool) {
	if len(in.footer.Groups) != 1 {
		return r, false
	}
	for _, column := range in.columns {
		if column == parquet.Absent {
			continue
		}
		c := &in.footer.Groups[0].Chunks[column]
		if r.Length == 0 {
			r.Offset = c.Start()
		}
		if c.Start() < r.Offset+r.Length {
			return r, false
		}
		r.Length = c.Start() + c.CompressedSize - r.Offset
	}
	return r, true
}

// streamFrom makes in read its chunks from the range that forwardRange gave.
func (in *input) streamFrom(s store.Store, r store.Range, progress func(int64)) {
	in.open = func(ctx context.Context) chunkSource {
		return &forward{
			get:    func() (*store.Object, error) { return s.Get(store.ForData(ctx), in.name, r) },
			chunks: in.footer.Groups[0].Chunks, start: r.Offset, read: countingReader{progress: progress},
		}
	}
}

func (s *forward) chunk(_, column int) (r footer.Reader, err error) {
	if s.object == nil {
		if s.object, err = s.get(); err != nil {
			return nil, err
		}
		s.read.r, s.buffer = s.object, bufio.NewReaderSize(&s.read, readBuffer)
	}
	position := s.start + s.read.count - int64(s.buffer.Buffered())
	_, err = s.buffer.Discard(int(s.chunks[column].Start() - position))
	return s.buffer, err
}

func (s *forward) close() {
	if s.object != nil {
		s.object.Close()
	}
}

type countingReader struct {
	r        io.Reader
	count    int64
	progress func(int64)
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.count += int64(n)
	c.progress(int64(n))
	return n, err
}
