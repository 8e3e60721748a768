package deletes

import (
	"container/list"
	"context"
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
)

// cache keeps the most recently used delete files up to a limit, and loads each once however many ask.
type cache struct {
	limit  int64
	lender *budget.Lender

	mutex   sync.Mutex
	entries map[string]*entry
	// recent lists the loaded entries, the last used first.
	recent list.List
	size   int64
}

type entry struct {
	key string
	// value and size are set before ready is closed, unless loading failed.
	ready   chan struct{}
	value   any
	size    int64
	element *list.Element
}

// cached returns the value under key, which must always stand for the same T.
func cached[T any](ctx context.Context, c *cache, key string, load func() (T, int64, error)) (value T, size int64, err error) {
	for {
		e, first := c.claim(key)
		if first {
			if value, size, err = load(); err == nil {
				e.value, e.size = value, size
			}
			c.lender.Use(func(room int64) int64 {
				c.settle(e)
				// The newest stays even if it alone is over the limit: its user holds it anyway.
				return c.trim(room, 1)
			})
			return value, size, err
		}
		select {
		case <-ctx.Done():
			return value, 0, ctx.Err()
		case <-e.ready:
		}
		// A failure may have been that of the other caller's context, so try again.
		if e.value != nil {
			return e.value.(T), e.size, nil
		}
	}
}

// room is how much more the cache takes before it is half full.
func (c *cache) room() int64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return max(c.limit/2-c.size, 0)
}

// claim returns the entry under key. If first is true the entry is new, and the caller must load it and call settle.
func (c *cache) claim(key string) (e *entry, first bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if e = c.entries[key]; e == nil {
		e = &entry{key: key, ready: make(chan struct{})}
		c.entries[key] = e
		return e, true
	}
	if e.element != nil {
		c.recent.MoveToFront(e.element)
	}
	return e, false
}

// settle wakes the callers that wait for an entry. It keeps the entry if it was loaded, and forgets it otherwise.
func (c *cache) settle(e *entry) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	defer close(e.ready)
	if e.value == nil {
		delete(c.entries, e.key)
		return
	}
	e.element = c.recent.PushFront(e)
	c.size += e.size
}

// trim drops the oldest entries until the others fit in room or only least are left, and returns their size.
func (c *cache) trim(room int64, least int) int64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for c.size > room && c.recent.Len() > least {
		oldest := c.recent.Remove(c.recent.Back()).(*entry)
		delete(c.entries, oldest.key)
		c.size -= oldest.size
	}
	return c.size
}
