package verify

import (
	"context"
	"math"
	"strconv"
	"sync"

	"github.com/apache/iceberg-go/puffin"

	"github.com/nilas-io/nilas/internal/budget"
	"github.com/nilas-io/nilas/internal/data/deletes"
	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/schema"
)

// blobs are those of a Puffin file, by offset.
type blobs = map[int64]puffin.BlobMetadata

// puffins keeps the latest footers, since the vectors of one file lie close together in the manifests.
type puffins struct {
	mu      sync.Mutex
	footers map[string]func() (blobs, error)
}

func (p *puffins) footer(path string, read func() (blobs, error)) (blobs, error) {
	const mostFooters = 16
	p.mu.Lock()
	once := p.footers[path]
	if once == nil {
		if once = sync.OnceValues(read); p.footers == nil || len(p.footers) >= mostFooters {
			p.footers = map[string]func() (blobs, error){}
		}
		p.footers[path] = once
	}
	p.mu.Unlock()
	return once()
}

func (c *checker) readBlobs(ctx context.Context, f *schema.DataFile) (blobs, error) {
	if err := c.checkSize(ctx, f.Path, f.Size); err != nil {
		return nil, err
	}
	footer, err := deletes.ReadBlobs(ctx, c.Table.Store, f.Path, f.Size)
	if err != nil {
		return nil, err
	}
	all := blobs{}
	for _, blob := range footer {
		all[blob.Offset] = blob
	}
	return all, nil
}

func (c *checker) checkVector(ctx context.Context, f *schema.DataFile, b *budget.Budget) error {
	all, err := c.puffins.footer(f.Path, func() (blobs, error) { return c.readBlobs(ctx, f) })
	if err != nil {
		return err
	}
	blob := all[f.ContentOffset]
	if blob.Length != f.ContentSize || blob.Properties[deletes.ReferencedFileKey] != f.ReferencedFile || blob.Properties["cardinality"] != strconv.FormatInt(f.Rows, 10) {
		return errs.Invalid("%s has no deletion vector of %d rows for %s at byte %d: it is damaged or was replaced", f.Path, f.Rows, f.ReferencedFile, f.ContentOffset)
	}
	if !c.Deep {
		return nil
	}
	// Loading checks the vector's checksum and its number of rows.
	loader := deletes.NewLoader(c.Table.Store, b, b.Split(0))
	defer loader.Close()
	set, err := loader.Load(ctx, deletes.Request{Path: f.ReferencedFile, Rows: math.MaxInt64, Deletes: []schema.DataFile{*f}})
	if err == nil {
		set.Close()
	}
	return err
}
