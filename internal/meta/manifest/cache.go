package manifest

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/nilas-io/nilas/internal/store"
)

// Cache keeps the first small manifests and lists that are read, so that the steps of one change need not fetch
// them again. Such a file never changes. The zero value is ready, and safe for concurrent use.
type Cache struct {
	mu    sync.Mutex
	files map[string][]byte
	size  int64
}

// Only small files are kept, because reading one costs mostly the request. A large manifest costs mostly decoding,
// which the cache would not save.
const cacheBytes, cachedFileBytes = 4 << 20, 256 << 10

type cacheKey struct{}

// Context returns a context under which every Tree reads through c, unless ctx has a cache already.
func (c *Cache) Context(ctx context.Context) context.Context {
	if ctx.Value(cacheKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, cacheKey{}, c)
}

// get opens a whole file.
func (t *Tree) get(ctx context.Context, path string) (*store.Object, error) {
	c, _ := ctx.Value(cacheKey{}).(*Cache)
	if c == nil || ctx.Err() != nil {
		return t.store.Get(ctx, path, store.Range{})
	}
	data := c.find(path)
	if data == nil {
		object, err := t.store.Get(ctx, path, store.Range{})
		if err != nil || !c.reserve(object.Size) {
			return object, err
		}
		defer object.Close()
		buffer := bytes.NewBuffer(make([]byte, 0, object.Size+bytes.MinRead))
		if _, err := buffer.ReadFrom(object); err != nil {
			return nil, err
		}
		data = buffer.Bytes()
		c.add(path, data)
	}
	return &store.Object{ReadCloser: io.NopCloser(bytes.NewReader(data)), Size: int64(len(data))}, nil
}

func (c *Cache) find(path string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.files[path]
}

func (c *Cache) reserve(size int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	fits := size <= cachedFileBytes && c.size+size <= cacheBytes
	if fits {
		c.size += size
	}
	return fits
}

func (c *Cache) add(path string, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files == nil {
		c.files = map[string][]byte{}
	}
	c.files[path] = data
}
