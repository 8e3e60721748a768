package deletes

import (
	"context"
	"io"

	"github.com/apache/iceberg-go/puffin"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/store"
)

// ReferencedFileKey is the property of a deletion vector's blob that names its data file.
const ReferencedFileKey = "referenced-data-file"

// ReadBlobs reads the footer of a Puffin file.
func ReadBlobs(ctx context.Context, s store.Store, path string, size int64) ([]puffin.BlobMetadata, error) {
	r, err := openPuffin(store.NewReaderAt(store.ForData(ctx), s, path, size), path)
	if err != nil {
		return nil, err
	}
	return r.Blobs(), nil
}

func openPuffin(in *io.SectionReader, path string) (*puffin.Reader, error) {
	file := &watchedFile{SectionReader: in}
	r, err := puffin.NewReader(file)
	if file.err != nil {
		return nil, file.err
	} else if err != nil {
		return nil, errs.Invalid("%s is damaged or is not a Puffin file: %w", path, err)
	}
	return r, nil
}

// watchedFile tells a failure of storage from damage.
type watchedFile struct {
	*io.SectionReader
	err error
}

func (f *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.SectionReader.ReadAt(p, offset)
	if err != nil && err != io.EOF {
		f.err = err
	}
	return n, err
}
