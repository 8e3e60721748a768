package deletes

import (
	"context"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

const (
	// A Puffin file ends at either limit whatever the target size, since some readers fetch all of it for one vector.
	puffinBytes, puffinVectors = 16 << 20, 1000
	// rowPositionID is the reserved id of _pos, the column that a vector is about.
	rowPositionID = 2147483645
)

// vectorFile is a Puffin file that is being written.
type vectorFile struct {
	path  string
	file  store.Writer
	blobs *puffin.Writer
	size  int64
	// first is where its vectors start among the writer's added files.
	first int
}

func (f *vectorFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	f.size += int64(n)
	return n, err
}

// writeVector adds a deletion vector to the open Puffin file, and returns its manifest entry. finishVectors sets the
// entry's Size, which is that of the whole file.
func (w *Writer) writeVector(ctx context.Context, data schema.DataFile, positions *roaring64.Bitmap) (schema.DataFile, error) {
	if err := w.openVectors(ctx); err != nil {
		return schema.DataFile{}, err
	}
	bitmap := dv.NewRoaringPositionBitmap()
	for it := positions.Iterator(); it.HasNext(); {
		bitmap.Set(it.Next())
	}
	encoded, err := dv.SerializeDV(bitmap)
	if err != nil {
		return schema.DataFile{}, err
	}
	rows := bitmap.Cardinality()
	blob, err := w.vectors.blobs.AddBlob(puffin.BlobMetadataInput{
		Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{rowPositionID},
		Properties: map[string]string{ReferencedFileKey: data.Path, "cardinality": strconv.FormatInt(rows, 10)},
	}, encoded)
	return schema.DataFile{Path: w.vectors.path, Format: iceberg.PuffinFile, Rows: rows, ContentOffset: blob.Offset, ContentSize: blob.Length}, err
}

// openVectors makes sure that a file with room for another vector is open.
func (w *Writer) openVectors(ctx context.Context) error {
	if f := w.vectors; f != nil && f.size < min(puffinBytes, w.settings.TargetFileSize) && len(w.added)-f.first < puffinVectors {
		return nil
	}
	if err := w.finishVectors(); err != nil {
		return err
	}
	path := w.newPath("", "puffin")
	file, err := w.config.Store.Create(ctx, path)
	if err != nil {
		return err
	}
	w.vectors = &vectorFile{path: path, file: file, first: len(w.added)}
	if w.vectors.blobs, err = puffin.NewWriter(w.vectors); err != nil {
		return err
	}
	return w.vectors.blobs.SetCreatedBy("nilas")
}

func (w *Writer) finishVectors() error {
	f := w.vectors
	if f == nil {
		return nil
	}
	if err := f.blobs.Finish(); err != nil {
		return err
	}
	if err := f.file.Commit(); err != nil {
		return err
	}
	for i := f.first; i < len(w.added); i++ {
		w.added[i].Size = f.size
	}
	w.vectors = nil
	return nil
}
