package write

import (
	"bytes"
	"context"
	"maps"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/rows/scan"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// positionBatch is how many positions go to the Parquet writer at once.
const positionBatch = 4096

// Deletes writes position deletes, each for one data file: as Parquet files, or as deletion vectors that each
// have a Puffin file of their own.
type Deletes struct {
	config   Config
	settings props.Write
	vectors  bool
	files    []schema.DataFile
}

// NewDeletes returns a writer for the table that config describes. The caller defers Abort.
func NewDeletes(config Config, vectors bool) (*Deletes, error) {
	settings, err := props.ForWrite(config.Props)
	// Readers without referenced_data_file learn the data file from equal, uncut bounds of its path.
	properties := iceberg.Properties{}
	maps.Copy(properties, config.Props)
	properties[table.MetricsModeColumnConfPrefix+".file_path"] = "full"
	config.Schema, config.Spec, config.Order, config.Props = iceberg.PositionalDeleteSchema, iceberg.NewPartitionSpec(), schema.SortOrder{}, properties
	return &Deletes{config: config, settings: settings, vectors: vectors}, err
}

// Add durably writes the deleted positions of a data file.
func (d *Deletes) Add(ctx context.Context, data schema.DataFile, positions *roaring64.Bitmap) error {
	write := d.writeParquet
	if d.vectors {
		write = d.writeVector
	}
	files, err := write(ctx, data.Path, positions)
	for _, f := range files {
		f.Content, f.ReferencedFile, f.SpecID, f.Partition, f.SortOrderID = iceberg.EntryContentPosDeletes, data.Path, data.SpecID, data.Partition, nil
		d.files = append(d.files, f)
	}
	return err
}

// Close hands the files over to the caller.
func (d *Deletes) Close() []schema.DataFile {
	files := d.files
	d.files = nil
	return files
}

// Abort deletes the files that have not been handed over, also after ctx is cancelled.
func (d *Deletes) Abort(ctx context.Context) {
	for _, f := range d.Close() {
		_ = d.config.Store.Delete(context.WithoutCancel(ctx), f.Path) // What stays is only an orphan.
	}
}

func (d *Deletes) writeParquet(ctx context.Context, dataPath string, positions *roaring64.Bitmap) ([]schema.DataFile, error) {
	columns, err := schema.ToArrow(d.config.Schema)
	if err != nil {
		return nil, err
	}
	w, err := New(d.config)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	b := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	for next := positions.Iterator(); next.HasNext(); {
		for n := 0; n < positionBatch && next.HasNext(); n++ {
			b.Field(0).(*array.StringBuilder).Append(dataPath)
			b.Field(1).(*array.Int64Builder).Append(int64(next.Next()))
		}
		if err := w.Write(ctx, b.NewRecordBatch()); err != nil {
			return nil, err
		}
	}
	return w.Close(ctx)
}

func (d *Deletes) writeVector(ctx context.Context, dataPath string, positions *roaring64.Bitmap) ([]schema.DataFile, error) {
	bitmap := dv.NewRoaringPositionBitmap()
	for next := positions.Iterator(); next.HasNext(); {
		bitmap.Set(next.Next())
	}
	blob, err := dv.SerializeDV(bitmap)
	if err != nil {
		return nil, err
	}
	f := schema.DataFile{
		Path:   d.settings.FilePath(d.config.Location, "", uuid.NewString()+"-deletes.puffin"),
		Format: iceberg.PuffinFile, Rows: int64(positions.GetCardinality()),
	}
	var file bytes.Buffer
	w, err := puffin.NewWriter(&file)
	if err != nil {
		return nil, err
	}
	placed, err := w.AddBlob(puffin.BlobMetadataInput{
		Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{int32(scan.PositionColumn.ID)},
		Properties: map[string]string{"referenced-data-file": dataPath, "cardinality": strconv.FormatInt(f.Rows, 10)},
	}, blob)
	if err == nil {
		err = w.Finish()
	}
	if err == nil {
		err = store.WriteAll(ctx, d.config.Store, f.Path, file.Bytes())
	}
	if err != nil {
		return nil, err
	}
	f.Size, f.ContentOffset, f.ContentSize = int64(file.Len()), placed.Offset, placed.Length
	return []schema.DataFile{f}, nil
}
