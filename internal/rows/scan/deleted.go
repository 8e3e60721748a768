package scan

import (
	"context"
	"io"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/data/parquet/read"
	"github.com/nilas-io/nilas/internal/schema"
)

// Held is a split of one file, with the file's bytes unless they are to come from the store.
type Held struct {
	Split
	Data io.ReaderAt
}

// Deleted returns the positions of the deleted rows in a split of one file. The file itself is read only
// for equality deletes: from held, or from the store if that is nil.
func (r *Reader) Deleted(ctx context.Context, s Split, held io.ReaderAt) (deleted *roaring64.Bitmap, err error) {
	err = r.DeletedTogether(ctx, []Held{{s, held}}, func(_ int, found *roaring64.Bitmap) error {
		deleted = found
		return nil
	})
	return deleted, err
}

// Spills reports whether a split of one file has more equality deletes than the reader can hold in memory.
func (r *Reader) Spills(s Split) bool {
	r.reading()
	var files []schema.DataFile
	for _, i := range s.Files[0].Deletes {
		files = append(files, s.Table.Deletes[i])
	}
	return r.deletes.Spills(files)
}

// DeletedTogether is Deleted for several files, which share their passes over spilled equality deletes. It calls found
// for each in turn.
func (r *Reader) DeletedTogether(ctx context.Context, files []Held, found func(i int, deleted *roaring64.Bitmap) error) error {
	for done := 0; done < len(files); {
		some, err := r.joinSome(ctx, files[done:])
		for ; err == nil && len(some) > 0; some, done = some[1:], done+1 {
			err = found(done, some[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// joinSome returns the deleted rows of the first files, for as many of them as one join has room for.
func (r *Reader) joinSome(ctx context.Context, files []Held) (all []*roaring64.Bitmap, _ error) {
	r.reading()
	join := r.deletes.NewJoin()
	defer join.Close()
	for len(all) == 0 || len(all) < len(files) && !join.Full() {
		deleted, err := r.enter(ctx, join, files[len(all)])
		if err != nil {
			return nil, err
		}
		all = append(all, deleted)
	}
	return all, join.Finish(ctx)
}

// enter adds a file to the join if it has equality deletes. The bitmap that it returns is complete only once the join
// has finished.
func (r *Reader) enter(ctx context.Context, join *deletes.Join, h Held) (*roaring64.Bitmap, error) {
	c, f := h.Table, &h.Files[0]
	set, err := r.loadDeletes(ctx, c, f, outlet{})
	if err != nil {
		return nil, err
	}
	if len(set.KeyIDs()) == 0 {
		set.Close()
		return set.Positions(), nil
	}
	file, err := r.open(ctx, f, h.Data)
	if err != nil {
		set.Close()
		return nil, err
	}
	defer file.Close()
	if err := c.checkKeys(f, file); err != nil {
		set.Close()
		return nil, err
	}
	return join.Add(ctx, set, file, read.Options{Mapping: c.Mapping, Constants: c.Constants})
}
