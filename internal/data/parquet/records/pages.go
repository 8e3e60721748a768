package records

import (
	"errors"

	"github.com/apache/arrow-go/v18/parquet/file"
)

// largePage is the size from which a page is worth a goroutine.
const largePage = 32 << 10

// pages feeds a column chunk to arrow-go's column reader. Unlike arrow-go's own page reader it verifies
// checksums, loads the next page on another core, and keeps pages alive while decoded values point into them.
type pages struct {
	// PageReader is nil. It stands for the methods that seek, which are never called.
	file.PageReader

	// loader belongs to another goroutine while coming is not nil.
	loader  pageLoader
	coming  chan page
	current page
	// used holds the data pages that values may point into, the current one last; free those that none does.
	used, free [][]byte
	// turns counts the data pages so far.
	turns int
}

func (p *pages) Page() file.Page { return p.current.Page }
func (p *pages) Err() error      { return p.current.err }

// GetDictionaryPage is asked only when Next has met no dictionary.
func (p *pages) GetDictionaryPage() (*file.DictionaryPage, error) {
	return nil, errors.New("a page needs a dictionary that the column lacks")
}

func (p *pages) Next() bool {
	if p.coming != nil {
		p.current, p.coming = <-p.coming, nil
	} else {
		p.current = p.loader.load(p.spare())
	}
	if p.current.Page == nil {
		return false
	}
	if p.current.Type() != file.PageTypeDictionaryPage {
		p.used = append(p.used, p.current.buffer)
		p.turns++
	}
	if len(p.current.Data()) >= largePage {
		p.loadAhead()
	}
	return true
}

// loadAhead starts on the next page if there is a core and memory to spare.
func (p *pages) loadAhead() {
	if m := p.loader.meter; m.budget.Threads() > 1 && m.held.Load() < m.budget.Limit()/4 && p.loader.levels > 0 {
		coming, buffer := make(chan page, 1), p.spare()
		p.coming = coming
		go func() { coming <- p.loader.load(buffer) }()
	}
}

func (p *pages) spare() (buffer []byte) {
	if n := len(p.free) - 1; n >= 0 {
		buffer, p.free = p.free[n], p.free[:n]
	}
	return buffer
}

// recycle frees all data pages but the current one.
func (p *pages) recycle() {
	if n := len(p.used) - 1; n > 0 {
		p.free = append(p.free, p.used[:n]...)
		p.used = shift(p.used, n)
	}
}

func (p *pages) pinnedBytes() (n int) {
	for _, data := range p.used {
		n += len(data)
	}
	return n
}

func (p *pages) Close() error {
	if p.coming != nil {
		<-p.coming
	}
	for _, w := range p.loader.windows {
		w.close()
	}
	return nil
}
