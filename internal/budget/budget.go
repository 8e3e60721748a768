// Package budget shares out what a job may use: memory, cores and the spill directory.
package budget

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/errs"
)

// Budget grants bytes of buffer memory up to a limit. It is safe for concurrent use.
//
// Acquire waits for other holders, so a goroutine that already holds memory uses TryAcquire, and spills
// when that fails. A job with several stages gives each a Share, so that none can starve another.
type Budget struct {
	limit  int64
	memory *semaphore.Weighted
	*machine
}

// machine is what all shares of one budget have in common.
type machine struct {
	cores    chan struct{}
	spillDir string
	spilled  atomic.Int64
}

// New returns a budget of limit bytes. Zero threads means every core, and an empty spillDir the
// system's temporary directory.
func New(limit int64, threads int, spillDir string) *Budget {
	m := &machine{
		cores:    make(chan struct{}, cmp.Or(threads, runtime.GOMAXPROCS(0))),
		spillDir: cmp.Or(spillDir, os.TempDir()),
	}
	return &Budget{limit: limit, memory: semaphore.NewWeighted(limit), machine: m}
}

// Share returns a budget of limit bytes with the same cores and spill directory. Its memory is counted
// apart from b's: the caller divides b's limit among its shares, or acquires limit from b first.
func (b *Budget) Share(limit int64) *Budget {
	return &Budget{limit: limit, memory: semaphore.NewWeighted(limit), machine: b.machine}
}

// Limit is the most that can be held at once.
func (b *Budget) Limit() int64 { return b.limit }

// Threads is the number of cores to keep busy.
func (b *Budget) Threads() int { return cap(b.cores) }

// Spilled is the number of bytes written to spill files so far, by all shares.
func (b *Budget) Spilled() int64 { return b.spilled.Load() }

// Acquire waits until n bytes are free. If they never can be, it fails with TooSmall(what, n).
func (b *Budget) Acquire(ctx context.Context, n int64, what string) error {
	if n > b.limit {
		return b.TooSmall(what, n)
	}
	return b.memory.Acquire(ctx, n)
}

// TryAcquire takes n bytes if they are free now.
func (b *Budget) TryAcquire(n int64) bool { return b.memory.TryAcquire(n) }

// Release gives back n bytes.
func (b *Budget) Release(n int64) { b.memory.Release(n) }

// TooSmall reports that what, which needs n bytes in one piece, does not fit.
func (b *Budget) TooSmall(what string, n int64) error {
	return errs.Mark(errs.ErrBudget, "%s needs %s, but the memory budget leaves %s for it: make the budget (--memory) at least %d times as large",
		what, humanize.IBytes(uint64(n)), humanize.IBytes(uint64(b.limit)), max(2, (n-1)/max(b.limit, 1)+1))
}

// Compute runs f once a core is free. f must not wait for anything, I/O included.
func (b *Budget) Compute(f func()) {
	b.cores <- struct{}{}
	defer func() { <-b.cores }()
	f()
}
