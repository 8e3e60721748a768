package deletes

import (
	"context"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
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

// positionFile is a position delete file, by the path of the data file.
type positionFile struct {
	held    map[string]*roaring64.Bitmap
	spilled map[string][]budget.Piece
}

// pathOverhead is about what a positionFile spends on a data file beyond its path and positions.
const pathOverhead = 160

func (l *Loader) addPositions(ctx context.Context, s *Set, file schema.DataFile, r Request) error {
	// A bitmap takes about two bytes a position at most.
	if err := l.expect(s, min(2*file.Rows, l.cache.limit/2), r); err != nil {
		return err
	}
	f, _, err := cached(ctx, &l.cache, file.Path, func() (*positionFile, int64, error) { return l.readPositions(ctx, file) })
	if err != nil {
		return err
	}
	before := s.positions.GetSizeInBytes()
	if err := f.collect(r.Path, s.positions); err != nil {
		return err
	}
	s.size += int64(s.positions.GetSizeInBytes()) - int64(before)
	return l.expect(s, 0, r)
}

// collect adds the positions of one data file to a bitmap.
func (f *positionFile) collect(path string, into *roaring64.Bitmap) error {
	if positions := f.held[path]; positions != nil {
		into.Or(positions)
	}
	spilled, err := budget.Bitmap(f.spilled[path]...)
	if err == nil {
		into.Or(spilled)
	}
	return err
}

var positionMapping = iceberg.PositionalDeleteSchema.NameMapping()

// readPositions reads a position delete file, and returns it with the memory that it takes. If several data files share
// it and it would crowd other files out of the cache, its positions are spilled.
func (l *Loader) readPositions(ctx context.Context, file schema.DataFile) (*positionFile, int64, error) {
	f, err := l.open(ctx, file)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	out := &positionFile{held: map[string]*roaring64.Bitmap{}, spilled: map[string][]budget.Piece{}}
	var rows int64 // held
	for batch, err := range f.Read(ctx, read.Options{Schema: iceberg.PositionalDeleteSchema, Mapping: positionMapping}) {
		if err != nil {
			return nil, 0, err
		}
		err = out.add(file.Path, batch)
		if rows += batch.NumRows(); err == nil && 2*rows > l.cache.limit/4 && len(out.held)+len(out.spilled) > 1 {
			rows, err = 0, l.spillPositions(out)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	if len(out.spilled) > 0 || len(out.held) > 1 && 2*rows > l.cache.room() {
		if err := l.spillPositions(out); err != nil {
			return nil, 0, err
		}
	}
	var size int64
	for path, positions := range out.held {
		size += int64(len(path)) + int64(positions.GetSizeInBytes()) + pathOverhead
	}
	for path := range out.spilled {
		size += int64(len(path)) + pathOverhead
	}
	return out, size, nil
}

func (f *positionFile) add(name string, batch read.Batch) error {
	paths, positions := batch.Column(0).(*array.String), batch.Column(1).(*array.Int64)
	var current *roaring64.Bitmap
	for i, position := range positions.Int64Values() {
		if position < 0 || paths.IsNull(i) || positions.IsNull(i) {
			return errs.Invalid("%s is damaged: row %d does not name a file and a position in it", name, batch.First+int64(i)+1)
		}
		if path := paths.Value(i); i == 0 || path != paths.Value(i-1) {
			if current = f.held[path]; current == nil {
				current = roaring64.New()
				f.held[strings.Clone(path)] = current
			}
		}
		current.Add(uint64(position))
	}
	return nil
}

func (l *Loader) spillPositions(f *positionFile) error {
	for path, positions := range f.held {
		piece, err := l.positions.PutBitmap(positions)
		if err != nil {
			return err
		}
		f.spilled[path] = append(f.spilled[path], piece)
	}
	clear(f.held)
	return nil
}
