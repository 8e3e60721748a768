// Package splice gives a Parquet file of any writer new top-level columns, without decoding those that it has.
//
// The new columns are first written as a file of their own, with the same row groups, which waits in memory or in a
// spill file. The output then takes each column's chunks from the file that has them, byte for byte, and each one's
// entries from that file's footer, changed only in names, ids and offsets.
//
// For example, with a stored file (id, text) and a new column score in a table sorted by id, every row group of the
// output is id, score, text.
package splice

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/column"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/data/parquet/write"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Config describes a file, its table and the columns to be put into it.
type Config struct {
	Store store.Store
	// Budget bounds the splice's buffers, the store's writer among them if the limit is at least 64 MiB.
	Budget *budget.Budget
	// File is the manifest's entry. The statistics of the columns that stay are taken from it.
	File schema.DataFile

	// Schema is the table's, with the new columns and without row lineage. Top-level columns that it does not have
	// are left out, and those that only it has are filled in as a reader would fill them.
	Schema *iceberg.Schema
	Order  schema.SortOrder
	Props  iceberg.Properties
	// Constants are the file's identity partition values, by the id of their column.
	Constants map[int]schema.Value
	// Retyped means the same as in read.Options.
	Retyped map[int]int

	// Columns are what Write is given, in its order: top-level fields of Schema, or row lineage.
	Columns []iceberg.NestedField
}

// Splice is one file that is being given new columns. It stores nothing before Finish.
type Splice struct {
	config  Config
	options *write.Options
	// order has the output's top-level fields as the table lays them out.
	order   []iceberg.NestedField
	mapping iceberg.NameMapping
	source  *pinned
	stored  *origin
	// derived are the columns that have to be written from what a reader of the stored file sees.
	derived []iceberg.NestedField

	// reading is the budget for the footers and the stored columns. writing is the budget for given, which writes
	// Config.Columns, and for filled, which writes the derived columns.
	reading, writing *budget.Budget
	given, filled    *write.GroupWriter
	rows             int64
}

// Open reads the file's footer, and refuses a file that cannot be spliced. The caller closes the result.
func Open(ctx context.Context, config Config) (_ *Splice, err error) {
	file := &config.File
	if len(file.KeyMetadata) > 0 {
		return nil, errs.Unsupported("%s is encrypted, which Nilas does not support", file.Path)
	}
	if file.Format != iceberg.ParquetFile {
		return nil, errs.Unsupported("%s is an %s file; only Parquet files can be given new columns", file.Path, file.Format)
	}
	s := &Splice{config: config, source: &pinned{Store: config.Store}}
	s.reading, s.writing = config.Budget.Split(config.Budget.Limit()/5*2), config.Budget.Rest()
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	settings, err := props.ForWrite(config.Props)
	if err != nil {
		return nil, err
	}
	if s.options, err = write.NewOptions(settings, config.Schema, config.Order); err != nil {
		return nil, err
	}
	if s.mapping, err = props.NameMapping(config.Props); err != nil {
		return nil, err
	}
	if err := s.plan(ctx, settings.SortFirst); err != nil {
		return nil, err
	}
	if s.given, err = s.newWriter(config.Columns, s.writing); err != nil {
		return nil, err
	}
	return s, nil
}

// plan decides where each column of the output comes from.
func (s *Splice) plan(ctx context.Context, sortFirst bool) (err error) {
	c := &s.config
	lineage := schema.Lineage(c.Schema)
	all := slices.Concat(c.Schema.Fields(), lineage)
	for i, f := range c.Columns {
		if !has(all, f.ID) || has(c.Columns[:i], f.ID) {
			return errs.Invalid("column %q is not a top-level column of the table, or is given twice", f.Name)
		}
	}
	others := slices.DeleteFunc(slices.Clone(all), func(f iceberg.NestedField) bool { return has(c.Columns, f.ID) })
	in := read.Recorded(s.source, c.File.Path, c.File.Size)
	if s.stored, err = openOrigin(ctx, in, s.reading, s.readOptions(others)); err != nil {
		return err
	}
	if err := s.stored.file.CheckRows(c.File.Rows); err != nil {
		return err
	}
	for _, f := range others {
		if _, stays := s.stored.places[f.ID]; !stays && !has(lineage, f.ID) && !schema.IsUnknown(f.Type) {
			s.derived = append(s.derived, f)
		}
	}
	for _, i := range column.ColumnOrder(all, c.Order, sortFirst) {
		s.order = append(s.order, all[i])
	}
	return nil
}

func has(fields []iceberg.NestedField, id int) bool {
	return slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.ID == id })
}

func (s *Splice) readOptions(fields []iceberg.NestedField) read.Options {
	return read.Options{Schema: iceberg.NewSchema(0, fields...), Mapping: s.mapping, Retyped: s.config.Retyped, Constants: s.config.Constants}
}

func (s *Splice) newWriter(fields []iceberg.NestedField, b *budget.Budget) (*write.GroupWriter, error) {
	layout, err := column.NewLayout(iceberg.NewSchema(0, fields...), schema.SortOrder{}, false)
	if err != nil {
		return nil, err
	}
	return write.NewGroupWriter(layout, *s.options, b, s.stored.rows)
}

// Write takes Config.Columns of the next rows, deleted ones too, in their canonical Arrow form. After an error,
// only Close is of use.
func (s *Splice) Write(ctx context.Context, batch arrow.RecordBatch) error {
	if s.rows += batch.NumRows(); s.rows > s.config.File.Rows {
		return s.wrongRows()
	}
	return s.given.Write(ctx, batch)
}

func (s *Splice) wrongRows() error {
	return fmt.Errorf("%s has %d rows, but its new columns were given %d", s.config.File.Path, s.config.File.Rows, s.rows)
}

// Finish stores the new file, which is durable when it returns, and describes it for a manifest, without a first
// row id. If it fails, it leaves nothing.
func (s *Splice) Finish(ctx context.Context, path string) (schema.DataFile, error) {
	if s.rows != s.config.File.Rows {
		return schema.DataFile{}, s.wrongRows()
	}
	fresh, stats, err := s.finishWriters(ctx)
	if err != nil {
		return schema.DataFile{}, err
	}
	a := newAssembly(s.stored, arrange(s.order, s.stored, fresh))
	if err := a.build(ctx); err != nil {
		return schema.DataFile{}, err
	}
	err = store.Compose(ctx, s.config.Store, path, s.config.File.Path, s.source.version(), a.parts)
	if err != nil {
		return schema.DataFile{}, err
	}
	return s.describe(path, a, stats), nil
}

// finishWriters returns the files that hold the given and the derived columns, and the statistics of those.
func (s *Splice) finishWriters(ctx context.Context) (fresh []*origin, stats []schema.ColumnStats, err error) {
	finish := func(w *write.GroupWriter, fields []iceberg.NestedField) error {
		data, described, err := w.Finish(ctx)
		if err != nil {
			return err
		}
		in := read.Spooled("the new columns of "+s.config.File.Path, data, data.Size())
		o, err := openOrigin(ctx, in, s.reading, read.Options{Schema: iceberg.NewSchema(0, fields...)})
		if err == nil {
			o.data, fresh, stats = data, append(fresh, o), append(stats, described.Columns...)
		}
		return err
	}
	if err = finish(s.given, s.config.Columns); err != nil || len(s.derived) == 0 {
		return fresh, stats, err
	}
	// A writer that has finished holds only its pages, at most a fifth of its budget.
	if s.filled, err = s.newWriter(s.derived, s.writing.Split(s.writing.Limit()/3*2)); err != nil {
		return nil, nil, err
	}
	for batch, err := range s.stored.file.Read(ctx, s.readOptions(s.derived)) {
		if err == nil {
			err = s.filled.Write(ctx, batch.RecordBatch)
		}
		if errors.Is(err, errs.ErrInvalidInput) && batch.RecordBatch != nil {
			err = fmt.Errorf("%s: %w", s.config.File.Path, err)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	err = finish(s.filled, s.derived)
	return fresh, stats, err
}

// describe adds to the statistics of the columns that were written what the manifest knew of those that stay.
func (s *Splice) describe(path string, a *assembly, stats []schema.ColumnStats) schema.DataFile {
	old := &s.config.File
	stays := map[int]bool{}
	for _, place := range s.stored.places {
		for _, id := range place.IDs {
			stays[id] = true
		}
	}
	for _, c := range old.Columns {
		if stays[c.ID] {
			stats = append(stats, c)
		}
	}
	slices.SortFunc(stats, func(a, b schema.ColumnStats) int { return a.ID - b.ID })
	file := schema.DataFile{
		Path: path, Format: iceberg.ParquetFile, SpecID: old.SpecID, Partition: old.Partition,
		Rows: old.Rows, Size: a.size, Columns: stats, SplitOffsets: a.groupOffsets,
	}
	// The file keeps its sort order only if that is the table's and no sort column was replaced. The columns of any
	// other order are not known here.
	order, given := s.config.Order, iceberg.NewSchema(0, s.config.Columns...)
	if old.SortOrderID != nil && *old.SortOrderID == order.ID && !slices.ContainsFunc(order.Fields, func(key schema.SortField) bool {
		_, replaced := given.FindFieldByID(key.SourceID)
		return replaced
	}) {
		file.SortOrderID = new(order.ID)
	}
	return file
}

// Close frees the new columns' pages.
func (s *Splice) Close() {
	s.given.Close()
	s.filled.Close()
	s.reading.Close()
	s.writing.Close()
}
