package column

import (
	"sync"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/budget"
)

// Meter grants the memory of the pages that are read at one time. A footer does not tell the sizes of pages, so each
// is granted from its header, before anything is allocated for it. It is safe for concurrent use.
type Meter struct {
	Limit int64
	// Loan, if set, is asked for what passes the limit. Cores must not be set then.
	Loan *budget.Loan
	// Spill, if set, is the budget that the limit is part of. Large pages that do not fit go to its spill directory.
	Spill *budget.Budget
	// Refuse returns the error for a request of n bytes, with which the total would pass the limit.
	Refuse func(n, total int64) error
	// Grow, if set, is told the new total before memory is granted. It may wait, or refuse with an error.
	Grow func(total int64) error
	// Cores, if set, lets each page be decoded once one of its cores is free. Grow must not wait then.
	Cores *budget.Budget
	// Progress, if set, is told the stored size of each page that is read.
	Progress func(bytes int64)

	held atomic.Int64
	// settling is held while the loan is brought in line with held.
	settling sync.Mutex
}

// Take grants n bytes.
func (m *Meter) Take(n int64) (err error) {
	total := m.held.Add(n)
	if m.Grow != nil {
		err = m.Grow(total)
	}
	if err == nil && total > m.Limit && !m.settle() {
		err = m.Refuse(n, total)
	}
	if err != nil {
		m.Give(n)
	}
	return err
}

// Give takes back n bytes.
func (m *Meter) Give(n int64) {
	if m.held.Add(-n)+n > m.Limit {
		m.settle()
	}
}

// settle makes the loan as large as what is held beyond the limit, and reports whether it could.
func (m *Meter) settle() bool {
	if m.Loan == nil {
		return false
	}
	m.settling.Lock()
	defer m.settling.Unlock()
	return m.Loan.Resize(m.Held() - m.Limit)
}

// Held is the number of bytes that are granted.
func (m *Meter) Held() int64 { return m.held.Load() }

// Hold grants p n more bytes, until it is released.
func (m *Meter) Hold(p *Page, n int64) error {
	err := m.Take(n)
	if err == nil {
		p.meter, p.held = m, p.held+n
	}
	return err
}

// Cover makes the grant of a page that has grown as large as its footprint.
func (m *Meter) Cover(p *Page) error {
	if more := p.Footprint() - p.held; more > 0 {
		return m.Hold(p, more)
	}
	return nil
}

func (m *Meter) compute(f func()) {
	if m.Cores == nil {
		f()
	} else {
		m.Cores.Compute(f)
	}
}
