package deletes

import (
	"context"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/nilas-io/nilas/internal/data/parquet/records"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

func isVector(f schema.DataFile) bool { return f.Format == iceberg.PuffinFile }

func (l *Loader) addVector(ctx context.Context, s *Set, file schema.DataFile, r Request) error {
	// A blob is its length and magic number, the bitmap, and a checksum.
	const head, tail = 8, 4
	if file.ContentOffset < 0 || file.ContentSize <= head+tail {
		return errs.Invalid("the manifest does not say where in %s the deletion vector of %s lies", file.Path, r.Path)
	}
	if err := l.expect(s, 3*file.ContentSize, r); err != nil {
		return err
	}
	blob, err := store.ReadRange(store.ForData(ctx), l.store, file.Path, store.Range{Offset: file.ContentOffset, Length: file.ContentSize})
	if err != nil {
		return err
	}
	positions := roaring64.New()
	// iceberg-go checks the blob, but its bitmap cannot be searched by range.
	if _, err = dv.DeserializeDV(blob, file.Rows); err == nil {
		err = positions.UnmarshalBinary(blob[head : len(blob)-tail])
	}
	if err != nil {
		return errs.Invalid("%s is damaged: the deletion vector at byte %d: %w", file.Path, file.ContentOffset, err)
	}
	s.positions.Or(positions)
	s.size += file.ContentSize
	return nil
}

// positionsByFile is a position delete file.
type positionsByFile map[string]*roaring64.Bitmap

func (l *Loader) addPositions(ctx context.Context, s *Set, file schema.DataFile, r Request) error {
	// A bitmap takes at most two bytes a position, unless it is very sparse.
	if err := l.expect(s, min(2*file.Rows, 4*file.Size), r); err != nil {
		return err
	}
	byFile, _, err := cached(ctx, &l.cache, file.Path, func() (positionsByFile, int64, error) { return l.readPositions(ctx, file) })
	if positions := byFile[r.Path]; positions != nil {
		before := s.positions.GetSizeInBytes()
		s.positions.Or(positions)
		s.size += int64(s.positions.GetSizeInBytes()) - int64(before)
	}
	return err
}

var positionMapping = iceberg.PositionalDeleteSchema.NameMapping()

func (l *Loader) readPositions(ctx context.Context, file schema.DataFile) (positionsByFile, int64, error) {
	f, err := l.open(ctx, file)
	if err != nil {
		return nil, 0, err
	}
	byFile := positionsByFile{}
	for batch, err := range f.Read(ctx, records.Options{Schema: iceberg.PositionalDeleteSchema, Mapping: positionMapping}) {
		if err != nil {
			return nil, 0, err
		}
		paths, positions := batch.Column(0).(*array.String), batch.Column(1).(*array.Int64)
		var current *roaring64.Bitmap
		for i, position := range positions.Int64Values() {
			if position < 0 || paths.IsNull(i) || positions.IsNull(i) {
				return nil, 0, errs.Invalid("%s is damaged: row %d does not name a file and a position in it", file.Path, batch.First+int64(i)+1)
			}
			if path := paths.Value(i); i == 0 || path != paths.Value(i-1) {
				if current = byFile[path]; current == nil {
					current = roaring64.New()
					byFile[strings.Clone(path)] = current
				}
			}
			current.Add(uint64(position))
		}
	}
	var size int64
	for path, positions := range byFile {
		const overhead = 256
		size += int64(len(path)) + int64(positions.GetSizeInBytes()) + overhead
	}
	return byFile, size, nil
}
