package budget

import (
	"slices"
	"sync"
)

// Loan is memory beyond the limit of a budget, for a stage that cannot go on without it. It comes first from what the
// budget's ancestors have not split off, then from what lenders do not hold, and last from what lenders free for it.
// Nobody ever waits for a loan to end, so the borrower may hold it while it waits for a lender's owner.
type Loan struct {
	budget *Budget

	mu sync.Mutex
	// size is the number of bytes borrowed. reach is the most that could have been borrowed when Resize last refused.
	size, reach int64
}

// debt is a piece of a loan, and the budget that it is owed to.
type debt struct {
	loan *Loan
	to   *Budget
	size int64
}

// Loan returns an empty loan. It ends with its own Close or with that of b.
func (b *Budget) Loan() *Loan { return &Loan{budget: b} }

// Borrow returns a loan of the bytes by which n exceeds b's limit, or nil if n fits. If the loan is refused, the error
// names the work as what.
func (b *Budget) Borrow(what string, n int64) (*Loan, error) {
	if n <= b.limit {
		return nil, nil
	}
	l := b.Loan()
	if !l.Resize(n - b.limit) {
		return nil, TooSmall(what, n, b.limit+l.Reach())
	}
	return l, nil
}

// Resize makes the loan n bytes large, or reports that it cannot and leaves it as it was. It may wait for a lender to
// spill, so it must not be called within Compute or Use.
func (l *Loan) Resize(n int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.size
	if n = max(n, 0); n > before {
		l.raise(n)
	}
	granted := l.size >= n
	if !granted {
		l.reach, n = l.size, before
	}
	l.repay(n)
	return granted
}

// Reach is the largest size that the loan could have had when Resize last refused. It is 0 for a nil loan.
func (l *Loan) Reach() int64 {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reach
}

// Close repays the loan. It may be called again, and on nil.
func (l *Loan) Close() {
	if l != nil {
		l.Resize(0)
	}
}

// raise brings the loan as near to n bytes as it can.
func (l *Loan) raise(n int64) {
	m := l.budget.machine
	m.mu.Lock()
	lenders := slices.Clone(m.lenders)
	for b := l.budget.parent; b != nil; b = b.parent {
		if !b.kept && !slices.ContainsFunc(lenders, func(lender *Lender) bool { return lender.budget == b }) {
			l.take(b, n, 0)
		}
	}
	m.mu.Unlock()
	for _, pressing := range []bool{false, true} {
		for _, lender := range lenders {
			if l.size < n && lender.budget != l.budget {
				lender.lend(l, n, pressing)
			}
		}
	}
}

// take grows the loan towards n bytes from the room of a budget, and leaves that budget held bytes. The caller holds
// the machine's mutex.
func (l *Loan) take(from *Budget, n, held int64) {
	if size := min(n-l.size, from.room()-held); size > 0 {
		from.debts, l.size = append(from.debts, debt{l, from, size}), l.size+size
	}
}

// repay lowers the loan to n bytes. What was taken last, and so was the hardest to spare, goes back first.
func (l *Loan) repay(n int64) {
	m := l.budget.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := len(m.debts) - 1; i >= 0 && l.size > n; i-- {
		if d := &m.debts[i]; d.loan == l {
			size := min(d.size, l.size-n)
			d.size, l.size = d.size-size, l.size-size
		}
	}
	m.debts, l.size = slices.DeleteFunc(m.debts, func(d debt) bool { return d.size == 0 }), n
}

// room is the memory that is neither split off nor on loan. The caller has the machine's mutex.
func (b *Budget) room() int64 {
	room := b.left
	for _, d := range b.debts {
		if d.to == b {
			room -= d.size
		}
	}
	return room
}

// Lender offers the memory of a stage that can do with less, such as a buffer or a cache, to every other stage of the
// call. It is safe for concurrent use.
type Lender struct {
	budget *Budget
	least  int64
	free   func(room int64)

	// mu is held while the owner works, and while a borrower is served.
	mu   sync.Mutex
	held int64
}

// Lend offers the memory that b has not split off. The lender keeps least bytes, or what Use last reported as held if
// that is more. The offer ends with the lender's Close or with that of b.
//
// If free is not nil, a borrower may call it to make the stage release all that it holds, for example by spilling. free
// may use up to room bytes meanwhile. It runs on the borrower's goroutine, and never during Use.
func (b *Budget) Lend(least int64, free func(room int64)) *Lender {
	l := &Lender{budget: b, least: least, free: free}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lenders = append(b.lenders, l)
	return l
}

// Use runs f, which may use room bytes: all the memory that is not on loan. f returns how much it still holds
// afterwards. Borrowers wait meanwhile, so f must neither borrow nor wait for a borrower.
func (l *Lender) Use(f func(room int64) (held int64)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	room, _ := l.state()
	l.held = f(room)
}

// Close ends the offer, and returns the memory that is not on loan. After it, free is not called any more.
func (l *Lender) Close() (room int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lenders = slices.DeleteFunc(b.lenders, func(other *Lender) bool { return other == l })
	return b.room()
}

func (l *Lender) state() (room int64, open bool) {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	return l.budget.room(), slices.Contains(l.budget.lenders, l)
}

// lend brings a loan nearer to n bytes. If it is pressing, the lender frees what it holds first.
func (l *Lender) lend(loan *Loan, n int64, pressing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if room, open := l.state(); open && pressing && l.free != nil && l.held > l.least {
		l.free(room)
		l.held = 0
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Contains(b.lenders, l) {
		loan.take(b, n, max(l.held, l.least))
	}
}
