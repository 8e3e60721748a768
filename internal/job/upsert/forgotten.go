package upsert

import (
	"cmp"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/debezium"
)

// A note ends with its snapshot, which erase or an expiry may remove between the halves of a key change. The new row's
// values cannot be known then. The Position outlasts the notes, and has enough to refuse the second half:
//
//   - A create finds neither its delete nor a departure, and is no later than a departure of the snapshots that are gone.
//     It goes on if debezium.LSNColumn shows that its old key's row has yet to be deleted.
//   - A delete is among those that the debts of such a snapshot awaited.
//
// The loss of a note stops nothing by itself, since many notes are for a second half that never comes.

// span is the lowest and the highest of some LSNs. The zero value has none.
type span [2]int64

// with returns the span of some more LSNs, among which 0 counts as none.
func (s span) with(lsns ...int64) span {
	for _, lsn := range lsns {
		if lsn != 0 {
			s = span{min(cmp.Or(s[0], lsn), lsn), max(s[1], lsn)}
		}
	}
	return s
}

// checkDelete refuses a delete that a forgotten debt may have awaited. If the loss is accepted, it is so for all such debts.
func (e *events) checkDelete(r *record) error {
	lsn, lost := r.at.LSN, e.trail.Forgotten
	if r.op != "d" && r.op != debezium.Left || lsn == 0 || lsn < lost[0] || lsn > lost[1] || e.awaited[lsn] || r.at.Before(e.trail.Truncated) {
		return nil
	}
	if !e.acceptsLoss {
		return errForgotten(lsn)
	}
	e.trail.Forgotten, e.missed = span{}, e.missed+1
	return nil
}

func errForgotten(lsn int64) error {
	return errs.Invalid("the other half of the key change at LSN %d may be in a snapshot that erase or an expiry has removed, or that is over %d commits old, "+
		"so the large values that it left unchanged cannot be known: add {WriteOptions.UnsafeTrustOffsets} for one run, "+
		"and then have Debezium take an incremental snapshot of the source table", lsn, maxLookBack)
}
