package deletes

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// WriterConfig describes the table that deletes are written for, and what writing them may use.
type WriterConfig struct {
	FormatVersion int
	Location      string
	Props         iceberg.Properties
	Schema        *iceberg.Schema
	// Specs are all that the table has had: a delete is filed under its data file's own.
	Specs []iceberg.PartitionSpec

	Store  store.Store
	Budget *budget.Budget
}

// Metadata is the part of a table's metadata that a Writer needs.
type Metadata interface {
	Version() int
	Location() string
	Properties() iceberg.Properties
	CurrentSchema() *iceberg.Schema
	PartitionSpecs() []iceberg.PartitionSpec
}

// ConfigFor describes a version of a table.
func ConfigFor(m Metadata, s store.Store, b *budget.Budget) WriterConfig {
	return WriterConfig{
		FormatVersion: m.Version(), Location: m.Location(), Props: m.Properties(), Schema: m.CurrentSchema(), Specs: m.PartitionSpecs(),
		Store: s, Budget: b,
	}
}

// Writer marks rows of data files as deleted. In format version 2, each data file gets position delete files of its
// own. From version 3 on, each gets one deletion vector, and many vectors share a Puffin file. A Writer is for one
// goroutine.
type Writer struct {
	config   WriterConfig
	settings props.Write
	// own is all the writer's memory. earlier, which reads the existing deletes, has half of it, and config.Budget is
	// the rest.
	own     *budget.Budget
	earlier *Loader
	id      uuid.UUID
	created int
	vectors *vectorFile

	added, superseded []schema.DataFile
}

// NewWriter returns a writer, or refuses a table that it cannot write deletes for. The caller ends it with Close.
func NewWriter(config WriterConfig) (*Writer, error) {
	if config.FormatVersion < 2 {
		return nil, errs.Unsupported("format version 1 has no delete files: upgrade the table with {alter AlterOptions.FormatVersion} 2, or {alter AlterOptions.Set} write.delete.mode=copy-on-write")
	}
	var err error
	if config.Props, err = props.ForDeleteFiles(config.Props, config.FormatVersion); err != nil {
		return nil, err
	}
	settings, err := props.ForWrite(config.Props)
	if err != nil {
		return nil, err
	}
	quarter := config.Budget.Limit() / 4
	w := &Writer{config: config, settings: settings, id: uuid.New(), own: config.Budget.Split(config.Budget.Limit())}
	w.earlier, w.config.Budget = NewLoader(config.Store, w.own.Split(quarter), w.own.Split(quarter)), w.own.Rest()
	return w, nil
}

// Write deletes the rows of a data file at positions, which must not be empty. It may be called once for each data
// file. current lists the delete files that apply to the file now.
//
// The new deletes include and supersede the position deletes that refer to this data file alone. A deletion vector also
// includes those that the file shares with others, since readers ignore them once the file has a vector.
func (w *Writer) Write(ctx context.Context, data schema.DataFile, current []schema.DataFile, positions *roaring64.Bitmap) error {
	asVector := w.config.FormatVersion >= 3
	var carried []schema.DataFile
	for _, file := range current {
		own := file.ReferencedFile == data.Path
		if file.Content != iceberg.EntryContentPosDeletes || !own && !asVector {
			continue
		}
		if carried = append(carried, file); own {
			w.superseded = append(w.superseded, file)
		}
	}
	set, err := w.earlier.Load(ctx, Request{Path: data.Path, Rows: data.Rows, Deletes: carried})
	if err != nil {
		return err
	}
	defer set.Close()
	positions = roaring64.Or(positions, set.Positions())

	add := func(file schema.DataFile, err error) error {
		if err == nil {
			file.Content, file.ReferencedFile = iceberg.EntryContentPosDeletes, data.Path
			file.SpecID, file.Partition = data.SpecID, data.Partition
			w.added = append(w.added, file)
		}
		return err
	}
	if asVector {
		return add(w.writeVector(ctx, data, positions))
	}
	for rest := positions.Iterator(); rest.HasNext(); {
		if err := add(w.writePositions(ctx, data, rest)); err != nil {
			return err
		}
	}
	return nil
}

// Close returns the new delete files, which are durable, and those that they supersede, which the same commit
// has to remove. It must be called also after a failure, which it is given as err. With any error, added has
// the files that the caller is to discard.
func (w *Writer) Close(err error) (added, superseded []schema.DataFile, _ error) {
	if err == nil {
		err = w.finishVectors()
	}
	w.earlier.Close()
	w.own.Close()
	if w.vectors != nil {
		w.vectors.file.Abort()
	}
	return w.added, w.superseded, err
}

func (w *Writer) newPath(dir, extension string) string {
	w.created++
	return w.settings.FilePath(w.config.Location, dir, fmt.Sprintf("%s-%05d-deletes.%s", w.id, w.created, extension))
}

// writePositions writes as many of the positions as fit the target size before compression.
func (w *Writer) writePositions(ctx context.Context, data schema.DataFile, positions roaring64.IntIterable64) (file schema.DataFile, err error) {
	i := slices.IndexFunc(w.config.Specs, func(spec iceberg.PartitionSpec) bool { return spec.ID() == data.SpecID })
	if i < 0 {
		return file, errs.Invalid("%s has the partition spec %d, which the table lacks", data.Path, data.SpecID)
	}
	path := w.newPath(schema.PartitionPath(w.config.Specs[i], w.config.Schema, data.Partition), "parquet")
	out, err := w.config.Store.Create(ctx, path)
	if err != nil {
		return file, err
	}
	defer out.Abort()
	rows, err := newPositionWriter(out, w.config.Props, w.config.Budget)
	if err != nil {
		return file, err
	}
	const positionSize = 8
	if err := rows.add(ctx, data.Path, positions, max(w.settings.TargetFileSize/positionSize, 1)); err != nil {
		return file, err
	}
	if file, err = rows.stream.Close(ctx); err != nil {
		return file, err
	}
	file.Path = path
	return file, out.Commit()
}

// positionWriter writes the rows of one position delete file.
type positionWriter struct {
	stream *write.StreamWriter
	rows   *array.RecordBuilder
}

func newPositionWriter(out io.Writer, properties iceberg.Properties, b *budget.Budget) (*positionWriter, error) {
	columns, err := schema.ToArrow(iceberg.PositionalDeleteSchema)
	if err != nil {
		return nil, err
	}
	stream, err := write.NewStreamWriter(out, iceberg.PositionalDeleteSchema, properties, b)
	return &positionWriter{stream, array.NewRecordBuilder(memory.DefaultAllocator, columns)}, err
}

// add writes up to room positions of one data file.
func (w *positionWriter) add(ctx context.Context, path string, positions roaring64.IntIterable64, room int64) error {
	const batchRows = 2048
	paths, numbers := w.rows.Field(0).(*array.StringBuilder), w.rows.Field(1).(*array.Int64Builder)
	for room > 0 && positions.HasNext() {
		for ; room > 0 && positions.HasNext() && numbers.Len() < batchRows; room-- {
			paths.Append(path)
			numbers.Append(int64(positions.Next()))
		}
		if err := w.stream.Write(ctx, w.rows.NewRecordBatch()); err != nil {
			return err
		}
	}
	return nil
}
