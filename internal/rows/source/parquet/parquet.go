package parquet

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/format"
	"github.com/nilas-io/nilas/internal/store"
)

// Magic is how a Parquet file starts.
const Magic = "PAR1\x15"

// Format opens Parquet files.
type Format struct {
	// Timezone is the zone that the user named, or "".
	Timezone      string
	TruncateNanos bool
	// Spatial keeps the types of geometries and geographies, which are otherwise binary.
	Spatial bool
}

// Open implements format.Format.
func (p Format) Open(ctx context.Context, in format.File) (c format.Contents, err error) {
	if in.Start != nil && in.Start.Compressed {
		return c, errs.Unsupported("%s is a compressed Parquet file; decompress it first", in.Path)
	}
	all, err := in.Seek(ctx)
	if err != nil {
		return c, fmt.Errorf("%s: %w", in.Path, err)
	}
	if all.Size() == 0 {
		return c, format.ErrNoBytes
	}
	from := read.Spooled(in.Path, all, all.Size())
	if in.Store != nil {
		from = read.Stored(in.Store, in.Path, in.Size)
	}
	stored, err := read.Open(store.ForData(ctx), from, in.Budget)
	if err != nil {
		return c, err
	}
	var file *File
	own, err := stored.SchemaWithRepeats()
	if err == nil {
		file, err = newFile(stored, own, in.Path, p.Timezone), checkRepeats(in, own.Fields())
	}
	return format.Contents{Batches: batches{p, in, file}, Close: stored.Close}, err
}

// checkRepeats refuses two columns of one name, unless the renaming tells them apart.
func checkRepeats(in format.File, fields []iceberg.NestedField) error {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	seen := map[[2]string]bool{}
	for i, to := range in.Renaming.Apply(names) {
		both := [2]string{names[i], to}
		if seen[both] {
			return errs.Invalid("%s has two columns named %q; pass {InputOptions.Rename} '#%d=NAME' or {InputOptions.Ignore} '#%[3]d'", in.Path, names[i], i+1)
		}
		seen[both] = to != columns.Ignored
	}
	return nil
}

// batches implements format.Batches.
type batches struct {
	Format
	in   format.File
	file *File
}

func (b batches) Fields() ([]iceberg.NestedField, error) {
	fields, err := b.file.Fields(b.Spatial)
	return columns.Renamed(b.in.Renaming, fields, func(f *iceberg.NestedField) *string { return &f.Name }), err
}

func (b batches) Schema() (*arrow.Schema, error) { return b.file.ArrowSchema() }

func (b batches) Cuts() []int64 { return append([]int64{}, b.file.Offsets()...) }

func (b batches) Read(ctx context.Context, s format.Selection) iter.Seq2[format.Batch, error] {
	f, fields := b.file, make([]iceberg.NestedField, len(s.Columns))
	for i, index := range s.Columns {
		if fields[i] = f.Own.Field(index); slices.Contains(s.Nanoseconds, index) {
			fields[i] = f.InNanoseconds(fields[i])
		}
	}
	o := read.Options{Schema: iceberg.NewSchema(0, fields...), CutNanos: b.TruncateNanos, Offset: s.Offset, Length: s.Length}
	if s.Filter != nil {
		o.Filter = s.Filter(f.Own.Fields())
	}
	return func(yield func(format.Batch, error) bool) {
		for batch, err := range f.Read(store.ForData(ctx), o) {
			out := format.Batch{RecordBatch: batch.RecordBatch, First: batch.First}
			if err == nil {
				out.Reached = int64(float64(b.in.Size) * float64(batch.First+batch.NumRows()) / float64(f.Rows()))
			}
			if !yield(out, err) {
				return
			}
		}
	}
}
