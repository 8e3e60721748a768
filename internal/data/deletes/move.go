package deletes

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"

	"github.com/nilas-io/nilas/internal/props"
	"github.com/nilas-io/nilas/internal/schema"
	"github.com/nilas-io/nilas/internal/store"
)

// Move writes a position delete file or a Puffin file of deletion vectors again at the path to, with each data file
// under the path that rename gives it. For a position delete file, it returns the new file's path, size, rows and
// statistics. For a Puffin file it returns only the path and size, since the vectors keep their offsets.
func Move(ctx context.Context, config WriterConfig, file schema.DataFile, to string, rename func(string) string) (moved schema.DataFile, err error) {
	move := movePositions
	if isVector(file) {
		move = moveVectors
	} else if file.Format != iceberg.ParquetFile {
		return moved, notParquet(file)
	}
	err = store.Write(ctx, config.Store, to, func(out store.Writer) (err error) {
		moved, err = move(ctx, config, file, out, rename)
		return err
	})
	moved.Path = to
	return moved, err
}

func movePositions(ctx context.Context, config WriterConfig, file schema.DataFile, out io.Writer, rename func(string) string) (none schema.DataFile, err error) {
	b := config.Budget.Split(config.Budget.Limit())
	defer b.Close()
	loader := NewLoader(config.Store, b.Split(b.Limit()/4), b.Split(b.Limit()/4))
	defer loader.Close()
	read, _, err := loader.readPositions(ctx, file)
	if err != nil {
		return none, err
	}
	// The rows are sorted by path, and renaming may change that order.
	oldPaths := map[string][]string{}
	for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(read.held)), maps.Keys(read.spilled)) {
		renamed := rename(path)
		oldPaths[renamed] = append(oldPaths[renamed], path)
	}
	properties, err := props.ForDeleteFiles(config.Props, config.FormatVersion)
	if err != nil {
		return none, err
	}
	w, err := newPositionWriter(out, properties, b.Rest())
	if err != nil {
		return none, err
	}
	for _, path := range slices.Sorted(maps.Keys(oldPaths)) {
		positions := roaring64.New()
		for _, old := range oldPaths[path] {
			if err := read.collect(old, positions); err != nil {
				return none, err
			}
		}
		if err := w.add(ctx, path, positions.Iterator(), math.MaxInt64); err != nil {
			return none, err
		}
	}
	return w.stream.Close(ctx)
}

// moveVectors copies the blobs as they lie, and writes a new footer, which alone names the data files.
func moveVectors(ctx context.Context, config WriterConfig, file schema.DataFile, out io.Writer, rename func(string) string) (none schema.DataFile, err error) {
	const magic = "PFA1"
	in := store.NewReaderAt(store.ForData(ctx), config.Store, file.Path, file.Size)
	r, err := openPuffin(in, file.Path)
	if err != nil {
		return none, err
	}
	footer, end := puffin.Footer{Blobs: r.Blobs(), Properties: r.Properties()}, int64(len(magic))
	for _, blob := range footer.Blobs {
		if path, ok := blob.Properties[ReferencedFileKey]; ok {
			blob.Properties[ReferencedFileKey] = rename(path)
		}
		end = max(end, blob.Offset+blob.Length)
	}
	payload, err := json.Marshal(footer)
	if err != nil {
		return none, err
	}
	const noFlags = "\x00\x00\x00\x00"
	tail := slices.Concat([]byte(magic), payload, binary.LittleEndian.AppendUint32(nil, uint32(len(payload))), []byte(noFlags+magic))
	size, err := io.Copy(out, io.MultiReader(io.NewSectionReader(in, 0, end), bytes.NewReader(tail)))
	return schema.DataFile{Size: size}, err
}
