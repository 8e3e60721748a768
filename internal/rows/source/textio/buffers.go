package textio

import (
	"sync"

	"github.com/nilas-io/nilas/internal/budget"
)

// Buffers recycles the memory of blocks. It is safe for concurrent use.
type Buffers struct {
	// Size is that of a block, which grows up to Limit for a record that needs more, and further with a loan.
	Size, Limit int
	pool, zstds sync.Pool

	mu     sync.Mutex
	budget *budget.Budget
	// loan covers records of up to covered bytes. large counts the buffers beyond Limit, and the loan ends with the
	// last.
	loan           *budget.Loan
	covered, large int
}

// BorrowFor lets records that are longer than Limit borrow on behalf of a budget.
func (b *Buffers) BorrowFor(owner *budget.Budget) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loan.Close()
	b.budget, b.loan, b.covered, b.large = owner, owner.Loan(), 0, 0
}

// borrow returns a larger size for a block that has reached Limit, or the same if there is no memory for one.
func (b *Buffers) borrow(size int) int {
	// The loan has to cover the next record, which is read meanwhile, and the copies that later stages make.
	const copies = 5
	b.mu.Lock()
	defer b.mu.Unlock()
	larger := max(min(size+size/4, MaxRecord), size)
	if larger > b.covered {
		if larger == size || b.loan == nil || !b.loan.Resize(copies*int64(larger)-b.budget.Limit()) {
			return size
		}
		b.covered = larger
	}
	return larger
}

// count notes that a large buffer has come or gone.
func (b *Buffers) count(change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.large += change; b.large <= 0 {
		b.loan.Close()
		b.covered, b.large = 0, 0
	}
}

func (b *Buffers) get(size int) *[]byte {
	if size <= b.Size {
		if buf, ok := b.pool.Get().(*[]byte); ok {
			return buf
		}
	} else if size > b.Limit {
		b.count(1)
	}
	return new(make([]byte, max(size, b.Size)))
}

func (b *Buffers) put(buf *[]byte) {
	switch {
	case buf == nil:
	case len(*buf) == b.Size:
		b.pool.Put(buf)
	case len(*buf) > b.Limit:
		b.count(-1)
	}
}
