// Package budget shares out what a job may use: memory, cores and the spill directory.
//
// A call has one budget, and gives each of its stages a part of it, so that none can starve another. A stage keeps to
// the limit of its part and spills the rest. Only a stage that cannot go on in any other way takes a Loan.
package budget

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Budget is an amount of buffer memory. It is safe for concurrent use.
//
// Once a budget has been split, its owner normally uses only the parts. The memory that is left counts as idle, and the
// parts may borrow it. An owner that does use that memory calls Keep.
type Budget struct {
	limit  int64
	parent *Budget
	*machine
	// turns is the semaphore on which Await waits. awaited is how much of its parent's semaphore this part holds.
	turns   *semaphore.Weighted
	awaited int64

	// The machine's mutex guards the rest. left is the limit less the open parts.
	left         int64
	kept, closed bool
}

// machine is what all parts of one budget have in common.
type machine struct {
	cores    chan struct{}
	spillDir string
	spilled  atomic.Int64

	mu      sync.Mutex
	lenders []*Lender
	debts   []debt
}

// Affordable returns how many of the wanted threads a budget of limit bytes keeps busy. Zero means every core. Each thread
// holds memory that no budget grants, such as a compressor's tables and the pooled buffers of its core.
func Affordable(threads int, limit int64) int {
	const threadMemory, always = 12 << 20, 4
	return min(cmp.Or(threads, runtime.GOMAXPROCS(0)), int(max(limit/threadMemory, always)))
}

// New returns a budget of limit bytes, for as many of the threads as are Affordable. An empty spillDir means the
// system's temporary directory.
func New(limit int64, threads int, spillDir string) *Budget {
	m := &machine{
		cores:    make(chan struct{}, Affordable(threads, limit)),
		spillDir: cmp.Or(spillDir, os.TempDir()),
	}
	return m.newBudget(limit, nil)
}

func (m *machine) newBudget(limit int64, parent *Budget) *Budget {
	return &Budget{limit: limit, left: limit, parent: parent, machine: m, turns: semaphore.NewWeighted(limit)}
}

// Limit is the size of the budget. It never changes.
func (b *Budget) Limit() int64 { return b.limit }

// Threads is the number of cores to keep busy.
func (b *Budget) Threads() int { return cap(b.cores) }

// Spilled is the number of bytes written to spill files so far, by all parts.
func (b *Budget) Spilled() int64 { return b.spilled.Load() }

// Split takes n bytes out of b as a budget of their own, with the same cores and spill directory. The caller closes the
// part, or a budget that contains it.
//
// If some of that memory is on loan, the part is smaller than n, but it gets at least n/4 so that a stage can still
// work. Asking for more than b has left is a bug. It panics in Nilas's own tests, and elsewhere the part gets what
// there is.
func (b *Budget) Split(n int64) *Budget {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.split(n)
}

// Rest splits off all that b has left.
func (b *Budget) Rest() *Budget {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.split(max(b.left, min(b.limit, 1)))
}

func (b *Budget) split(n int64) *Budget {
	if n > b.left && underTest() {
		panic(fmt.Sprintf("overdraft: %d bytes were asked of a budget that has %d of %d left", n, b.left, b.limit))
	}
	n = max(min(n, b.left, max(b.room(), n/4)), 0)
	b.left -= n
	return b.newBudget(n, b)
}

// underTest reports whether the program is a test of this module, as opposed to one of a program that uses it.
func underTest() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && strings.HasPrefix(info.Path, "github.com/nilas-io/nilas") && strings.HasSuffix(info.Path, ".test")
}

// Await is Split for workers that take turns with a budget: it waits until earlier callers have closed enough parts.
// b must have no other parts. If n bytes can never be free, it fails with TooSmall(what, n).
func (b *Budget) Await(ctx context.Context, n int64, what string) (*Budget, error) {
	if n > b.limit {
		return nil, b.TooSmall(what, n)
	}
	if err := b.Keep().turns.Acquire(ctx, n); err != nil {
		return nil, err
	}
	part := b.Split(n)
	part.awaited = n
	return part, nil
}

// Keep says that the owner of b uses the memory that it has not split off, so that no part may borrow it. It returns b.
func (b *Budget) Keep() *Budget {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept = true
	return b
}

// Close gives a part back to its parent, together with every part that was split from it. The loans that they have
// taken end, and what they have lent is owed to the parent from then on. Close may be called again, and on nil.
func (b *Budget) Close() {
	if b == nil || b.parent == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.closed = true
	b.parent.left += b.limit
	b.parent.turns.Release(b.awaited)
	b.lenders = slices.DeleteFunc(b.lenders, func(l *Lender) bool { return b.contains(l.budget) })
	b.debts = slices.DeleteFunc(b.debts, func(d debt) bool { return b.contains(d.loan.budget) })
	for i, d := range b.debts {
		if b.contains(d.to) {
			b.debts[i].to = b.parent
		}
	}
}

// contains reports whether other is b, or was split from it in any number of steps.
func (b *Budget) contains(other *Budget) bool {
	for other != nil && other != b {
		other = other.parent
	}
	return other == b
}

// Compute runs f once a core is free. f must not wait for anything, I/O and loans included.
func (b *Budget) Compute(f func()) {
	b.cores <- struct{}{}
	defer func() { <-b.cores }()
	f()
}
