package budget

import (
	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas/internal/errs"
)

// A budget that is rowCopies times the size of a row is large enough for that row in every stage of every job. The
// merge needs the most: six pages, in half of its budget.
const rowCopies = 16

// Refusal is the one error that advises a size for the budget. It matches errs.ErrBudget.
type Refusal struct {
	what       string
	needs, has int64
	// Times is the factor by which the call's budget has to grow.
	Times int64
}

func (r *Refusal) Error() string { return r.Unwrap().Error() }

func (r *Refusal) Unwrap() error {
	return errs.Mark(errs.ErrBudget, "%s needs %s, but the memory budget leaves %s for it: make the budget ({Options.Memory}) at least %d times as large",
		r.what, humanize.IBytes(uint64(r.needs)), humanize.IBytes(uint64(r.has)), r.Times)
}

// TooSmall returns the error for work that needs n bytes in all and does not fit b. what names the work.
func (b *Budget) TooSmall(what string, n int64) error { return TooSmall(what, n, b.limit) }

// TooSmall returns the error for work, named by what, that needs more memory than it has. The error advises a budget,
// which is large enough only if needs is the work's whole need. Work that stops counting when it passes its limit
// therefore reports Outgrown instead.
func TooSmall(what string, needs, has int64) error {
	has = max(has, 1)
	return &Refusal{what: what, needs: needs, has: has, Times: max(2, (needs-1)/has+1)}
}

// RowTooLarge is TooSmall for a stage that fails because a row has up to row bytes. It advises a budget in which the
// later stages, and later jobs, can take such rows too.
func (b *Budget) RowTooLarge(what string, row, needs, has int64) error {
	whole := b
	for whole.parent != nil {
		whole = whole.parent
	}
	has = max(has, 1)
	times := max(2, (needs-1)/has+1, row/max(whole.limit/rowCopies, 1)+1)
	return &Refusal{what: what, needs: needs, has: has, Times: times}
}

// Outgrown returns the error for work, named by what, that has exceeded its memory and does not know how much more it
// needs. The error advises no size.
func Outgrown(what string, has int64) error {
	return errs.Mark(errs.ErrBudget, "%s needs more than the %s that the memory budget leaves for it: raise {Options.Memory}",
		what, humanize.IBytes(uint64(max(has, 0))))
}
