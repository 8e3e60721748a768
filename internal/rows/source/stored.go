package source

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/data/parquet/format"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/ordered"
	"github.com/nilas-io/nilas/internal/rows/source/columns"
	"github.com/nilas-io/nilas/internal/rows/source/parquet"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Stored is a Parquet file whose pages, matched by name, are its rows as Read would give them.
type Stored struct {
	Path       string
	Size, Rows int64
	// Constants has the values of its k=v directories, by column id.
	Constants map[int]schema.Value
	Codec     format.Codec
}

var errConverted = errors.New("the file's rows have to be converted")

// Stored describes the source's files to a caller that moves their pages. It returns none unless all are Parquet files
// that need no conversion to have the columns sc, which Infer gave. It may fail with ErrRetry.
func (s *Source) Stored(ctx context.Context, sc *iceberg.Schema) ([]Stored, error) {
	other := func(f *file) bool {
		return f.stream != nil || f.size == 0 || cmp.Or(s.formats.chosen, s.formats.named(extension(f.path))) != s.formats.named("parquet")
	}
	if c := s.config; len(c.Rename) > 0 || len(c.Ignore) > 0 || c.TruncateNanos || slices.ContainsFunc(s.files, other) {
		return nil, nil
	}
	files, err := ordered.Map(ctx, listsAtOnce, s.files, func(ctx context.Context, f *file) (Stored, error) { return s.stored(ctx, f, sc) })
	if errors.Is(err, errConverted) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	builder, err := s.keyBuilder(sc, s.hints(sc, true))
	for i := 0; i < len(files) && err == nil; i++ {
		var fit bool
		if files[i].Constants, fit = keyValues(sc, builder, s.files[i].constants); !fit {
			return nil, nil // Read says what is wrong.
		}
	}
	return files, err
}

// keyBuilder returns a builder of the columns that directories give.
func (s *Source) keyBuilder(sc *iceberg.Schema, hints map[int]columns.Hint) (*columns.Builder, error) {
	keys := []string{}
	for _, field := range sc.Fields() {
		if indexOfShape(s.keys.Fields, field.Name) >= 0 {
			keys = append(keys, field.Name)
		}
	}
	return columns.New(columns.Config{Schema: sc, Columns: keys, Style: s.style, Hints: hints, Null: s.config.Null})
}

func (s *Source) stored(ctx context.Context, f *file, sc *iceberg.Schema) (Stored, error) {
	from := read.Stored(s.config.Store, f.path, f.size)
	_, from.AtHand = store.LocalPath(f.path) // A second read of a local file is cheaper than a large first one.
	footer, err := read.Open(ctx, from, s.config.Budget)
	if err != nil {
		return Stored{}, err
	}
	defer footer.Close()
	meant, err := parquet.Of(footer, f.path, s.config.Timezone)
	if err != nil || !meant.AsStored() {
		return Stored{}, errConverted // Read names what is wrong, if anything is.
	}
	fields, err := meant.Fields(s.config.Showing)
	fits := err == nil && fitsByName(fields, sc.Fields())
	if !fits && !s.surveyed {
		return Stored{}, ErrRetry
	}
	// Read checks a file's own column against its directory, and fills a missing one from a directory above the source.
	needsRead := func(c columns.Constant) bool {
		named := func(f iceberg.NestedField) bool { return columns.Fold(f.Name) == columns.Fold(c.Name) }
		return slices.ContainsFunc(sc.Fields(), named) && slices.ContainsFunc(fields, named) != c.Above
	}
	if !fits || slices.ContainsFunc(f.constants, needsRead) {
		return Stored{}, errConverted
	}
	return Stored{Path: f.path, Size: f.size, Rows: footer.Rows(), Codec: footer.Codec()}, nil
}

// fitsByName reports whether each of a file's fields is among the wanted ones, with the same type or a narrower one.
func fitsByName(own, wanted []iceberg.NestedField) bool {
	for i, f := range own {
		if i >= len(wanted) || wanted[i].Name != f.Name {
			if i = slices.IndexFunc(wanted, func(w iceberg.NestedField) bool { return w.Name == f.Name }); i < 0 {
				return false
			}
		}
		from, to := f.Type, wanted[i].Type
		nested := schema.NestAlike(from, to) && fitsByName(schema.Children(from), schema.Children(to))
		if !nested && (schema.Children(from) != nil || !from.Equals(to) && !schema.Widens(from, to)) {
			return false
		}
	}
	return true
}
