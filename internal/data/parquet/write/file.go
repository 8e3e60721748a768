package write

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/schema"
)

// createdBy has the form that parquet-java parses before it trusts a file's statistics.
const createdBy = format.Application + "version 1.0.0 (build go)"

// FileWriter emits finished row groups as one Parquet file. Chunks are stored in the order of the
// schema's leaves: some readers silently lose rows otherwise.
type FileWriter struct {
	out     *bufio.Writer
	layout  *column.Layout
	options *Options
	sorted  bool

	offset  int64
	footer  format.File
	columns []stats
	sizes   []int64
	// The page indexes of every chunk so far. They follow the last row group.
	columnIndexes, offsetIndexes [][]byte
	scratch                      []byte
	// refer, if set, is given the pages in place of out.
	refer func(budget.Piece)
}

// NewFileWriter starts a file. If sorted, the caller vouches that its rows follow the layout's order.
func NewFileWriter(w io.Writer, layout *column.Layout, options *Options, sorted bool) *FileWriter {
	f := &FileWriter{
		out: bufio.NewWriterSize(w, 64<<10), layout: layout, options: options, sorted: sorted,
		footer:  format.File{Schema: layout.Elements, CreatedBy: createdBy},
		columns: make([]stats, len(layout.Leaves)), sizes: make([]int64, len(layout.Leaves)),
	}
	_ = f.write([]byte(format.Magic)) // into the empty buffer
	return f
}

// write adds bytes to the file. After one failure every later call fails too, so checking the last call is enough.
func (f *FileWriter) write(p []byte) error {
	f.offset += int64(len(p))
	_, err := f.out.Write(p)
	return err
}

// Add emits a row group, whose draft is not needed for it afterwards.
func (f *FileWriter) Add(g *Group) error { return f.add(g, func(*chunk) error { return nil }) }

// Follow is Add for a watched row group. It emits each chunk once that is finished.
func (f *FileWriter) Follow(ctx context.Context, g *Group) error {
	return f.add(g, func(c *chunk) error { return c.wait(ctx) })
}

func (f *FileWriter) add(g *Group, wait func(*chunk) error) error {
	group := format.RowGroup{Rows: g.Rows}
	if f.sorted {
		group.Sorting = f.layout.Sorting
	}
	for i, leaf := range f.layout.Leaves {
		c := &g.chunks[i]
		if err := wait(c); err != nil {
			return err
		}
		described := c.describe(leaf, f.options.Codec.ID, f.offset)
		if err := f.addChunk(c, g.sent); err != nil {
			return err
		}
		group.Chunks = append(group.Chunks, described)
		f.columns[i].add(leaf, c.stats)
		f.sizes[i] += described.CompressedSize
	}
	// Bloom filters follow their row group, so that none has to be held.
	for i := range g.chunks {
		if bloom := g.chunks[i].bloom; bloom.Len() > 0 {
			group.Chunks[i].Bloom = format.Span{Offset: f.offset, Length: int32(bloom.Len())}
			if err := f.emit(bloom); err != nil {
				return err
			}
		}
	}
	f.footer.Rows += g.Rows
	f.footer.Groups = append(f.footer.Groups, group)
	return nil
}

func (f *FileWriter) addChunk(c *chunk, sent bool) error {
	locations := make([]format.PageLocation, len(c.pages))
	offset, row := f.offset+int64(c.dictionary.Len()), int64(0)
	for i, p := range c.pages {
		locations[i] = format.PageLocation{Span: format.Span{Offset: offset, Length: int32(p.Len())}, FirstRow: row}
		offset, row = offset+int64(p.Len()), row+int64(p.rows)
	}
	for _, piece := range c.pieces() {
		if sent {
			f.offset += int64(piece.Len())
		} else if err := f.emit(piece); err != nil {
			return err
		}
	}
	index, err := c.columnIndex.Bytes(new([]byte))
	f.columnIndexes = append(f.columnIndexes, index)
	f.offsetIndexes = append(f.offsetIndexes, format.AppendOffsetIndex(nil, locations))
	return err
}

func (f *FileWriter) emit(piece budget.Piece) error {
	if f.offset += int64(piece.Len()); f.refer != nil {
		f.refer(piece)
		return nil
	}
	return f.send(piece)
}

// send writes a piece without advancing the offset. The caller counts it, before or afterwards.
func (f *FileWriter) send(piece budget.Piece) error {
	data, err := piece.Bytes(&f.scratch)
	if err == nil {
		_, err = f.out.Write(data)
	}
	return err
}

// Close writes the page indexes and the footer. It returns the fields of a manifest entry that the file's content
// decides: its format, rows, size, split offsets and statistics.
func (f *FileWriter) Close() (schema.DataFile, error) {
	leaves := f.layout.Leaves
	place := func(indexes [][]byte, span func(*format.Chunk) *format.Span) {
		for i, index := range indexes {
			*span(&f.footer.Groups[i/len(leaves)].Chunks[i%len(leaves)]) = format.Span{Offset: f.offset, Length: int32(len(index))}
			_ = f.write(index)
		}
	}
	place(f.columnIndexes, func(c *format.Chunk) *format.Span { return &c.ColumnIndex })
	place(f.offsetIndexes, func(c *format.Chunk) *format.Span { return &c.OffsetIndex })
	_ = f.write(f.footer.Append(nil))
	if err := f.out.Flush(); err != nil {
		return schema.DataFile{}, err
	}

	file := schema.DataFile{Format: iceberg.ParquetFile, Rows: f.footer.Rows, Size: f.offset}
	for _, g := range f.footer.Groups {
		file.SplitOffsets = append(file.SplitOffsets, g.Chunks[0].Start())
	}
	for i, leaf := range leaves {
		if m := f.options.Metrics[leaf.ID]; m.Counts {
			size := f.sizes[i]
			if i+1 < len(leaves) && leaves[i+1].ID == schema.NoID {
				size += f.sizes[i+1] // the value of a variant
			}
			file.Columns = append(file.Columns, f.columns[i].forManifest(leaf, size, m))
		}
	}
	slices.SortFunc(file.Columns, func(a, b schema.ColumnStats) int { return cmp.Compare(a.ID, b.ID) })
	return file, nil
}
