package write

import (
	"math/bits"
	"sync"

	"github.com/nilas-io/nilas/internal/data/parquet/column/codec"
)

// Habits remembers whether a dictionary paid for a chunk and how hard its pages were worth compressing. The next chunks
// of the same column and about the same length reuse those choices, since in a small chunk the trials take longer than
// writing it. Which chunk is tried depends on timing, so the same rows may give files of slightly different sizes.
// Habits put speed first in two more ways: zstd never searches deeply, and a small draft is filled on one goroutine.
//
// The zero value is ready, and safe for concurrent use. A nil *Habits carries nothing over.
type Habits struct {
	mu sync.Mutex
	of map[habitKey]*habit
}

// habitChunks is how many chunks follow one that was tried.
const habitChunks = 15

type habitKey struct{ position, length int }

// pageKind tells apart the pages of a chunk that compress differently.
type pageKind int

const (
	plainPage pageKind = iota
	indexPage
	dictionaryPage
)

type habit struct {
	// plain is how many more chunks go without a dictionary.
	plain   int
	efforts [dictionaryPage + 1]struct {
		*codec.Effort
		left int
	}
}

// habitOf returns the key of a chunk. Lengths within a factor of four count as alike, and so do all that fill a page.
func (o *Options) habitOf(position int, rows int64) habitKey {
	return habitKey{position, bits.Len64(uint64(min(rows, int64(o.PageRows)))) / 2}
}

func (h *Habits) use(key habitKey, f func(*habit)) {
	if h == nil {
		f(new(habit))
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.of == nil {
		h.of = map[habitKey]*habit{}
	}
	if h.of[key] == nil {
		h.of[key] = new(habit)
	}
	f(h.of[key])
}

// noteDistinct records that a dictionary did not pay.
func (h *Habits) noteDistinct(key habitKey) { h.use(key, func(at *habit) { at.plain = habitChunks }) }

func (h *Habits) triesDictionary(key habitKey) (tries bool) {
	h.use(key, func(at *habit) { tries, at.plain = at.plain == 0, max(at.plain-1, 0) })
	return tries
}

func (h *Habits) effort(key habitKey, kind pageKind) (effort *codec.Effort) {
	h.use(key, func(at *habit) {
		e := &at.efforts[kind]
		if e.left--; e.left < 0 {
			e.Effort, e.left = &codec.Effort{Shallow: h != nil}, habitChunks
		}
		effort = e.Effort
	})
	return effort
}
